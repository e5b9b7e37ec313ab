// The charts of a source, or of one episode. Each is drawn in a box of 100 by 100, which the style stretches.
//
// A chart has a `title`, a `format` for its figures, the `least` top of its scale, a `headline` for a point, and `series`.
// A series is a point's field, its label, and its classes. A `rare` one is left out while it has stayed at zero.

const SHORTEST_SPAN_SECONDS = 30;

/** The moment that the reader is looking at, as `{key, time}` with the key of the charts. */
let cursor = null;
/** Whether the mouse put the cursor where it is. One that keys or a tap put there stays when the mouse moves. */
let isPointing = false;
/** The points of the charts that are on the page, by key. */
const chartedPoints = new Map();
/** What the service's record has of earlier episodes, by their `recordId`. */
const recordedPoints = new Map();

function timeSpan(points) {
  const end = points.at(-1).time;
  return { end, span: Math.max(end - points[0].time, SHORTEST_SPAN_SECONDS) };
}

function nearest(points, time) {
  return points.reduce((best, point) => (Math.abs(point.time - time) < Math.abs(best.time - time) ? point : best));
}

function liveCharts(source) {
  const { kind, name, points, episodes } = source;
  const now = points.length > 0 && KINDS[kind].present(source);
  const view = { key: sourceKey(source), name, points, episodes, now };
  return now && charts(view, KINDS[kind], source);
}

/** They span the episode and a little on each side, however long ago it was. `source` is as for its fold. */
function episodeCharts(episode, source) {
  const { start, points: seen, recordId } = episode;
  const margin = Math.max(SHORTEST_SPAN_SECONDS, (lastKnown(episode) ?? start) - start) / 2;
  const points = around(episode, spliced(seen, recordedPoints.get(recordId) ?? []), margin);
  const during = around(episode, points, 1);
  if (during.length === 0) return el("p.faint", "There are no charts of this episode.");
  const kind = KINDS[episode.source.kind];
  const isWorse = (a, b) =>
    kind
      .harm(a)
      .map((value, at) => value - kind.harm(b)[at])
      .find(Boolean) > 0;
  const worst = during.reduce((best, point) => (isWorse(point, best) ? point : best));
  const view = {
    key: episodeKey(episode),
    name: `the episode of ${episode.source.name}`,
    points,
    episodes: [episode],
    worst,
  };
  return charts(view, kind, source);
}

/** Until the reader picks a second, the figures are of `now`, or else of the `worst` second. */
function charts({ key, name, points: plain, episodes, now, worst }, kind, source) {
  const points = plain.map((point) => kind.charted(point, source));
  chartedPoints.set(key, points);
  const { end, span } = timeSpan(points);
  const x = (time) => Math.min(Math.max(100 * (1 - (end - time) / span), 0), 100);
  const isPicked = cursor?.key === key;
  const past = (isPicked || worst) && nearest(points, isPicked ? cursor.time : worst.time);
  const shown = past || kind.charted(now, source);
  const marked = episodes.filter((episode) => (episode.end ?? end) > end - span);
  // An episode of a moment still gets a mark that can be seen.
  const band = (episode) => {
    const right = Math.max(x(episode.end ?? end), 1);
    const left = Math.min(x(episode.start), right - 1);
    return el("path.band", { d: `M${left} 0H${right}V100H${left}Z` });
  };

  const chart = ({ title, format, least, headline, series }) => {
    const values = (field) => [...points, shown].map((point) => point[field] ?? 0);
    const lines = series.flatMap(([field, label, classes]) => {
      if (values(field).some(Boolean)) return [[field, label, classes]];
      return /rare|limit/.test(classes) ? [] : [[field, label, `${classes}.flat`]];
    });
    const top = scaleTop(lines, values, least);
    const [figure, note] = headline(shown);
    const entry = ([field, label, classes]) => {
      const [sizeLabel, remark] = field === "size" && source?.stats ? sizeWords(source) : [];
      return el(`li.${classes}`, sizeLabel ?? label, " ", el("b", format(shown[field])), !past && remark);
    };
    return el(
      "figure.chart",
      el("figcaption", el("h3", title), el("b", figure), " ", el("span", note)),
      // On a phone the caption above the charts is out of view, so each says for itself that it shows the past.
      el("div.scale", format(top), past && el("time", `at ${TIME_OF_DAY.format(past.time * 1000)}`)),
      el(
        "svg.plot",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        marked.map(band),
        el("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        lines.map(([field, , classes]) => paths(runs(points, field, x, top), classes)),
        past && el("path.cursor", { d: `M${x(past.time)} 0V100` }),
      ),
      timeAxis(end, span),
      el("ul.legend", lines.map(entry)),
    );
  };

  const moment = past ? `${isPicked ? "At" : "At its worst,"} ${clock(past.time)}` : "Now";
  const reading = kind.charts.map(({ title, headline }) => line([title, headline(shown)], " "));
  const slider = {
    "data-key": key,
    role: "slider",
    tabindex: 0,
    "aria-label": `The moment shown in the charts of ${name}`,
    "aria-valuemin": -Math.round(span),
    "aria-valuemax": 0,
    "aria-valuenow": past ? Math.round(past.time - end) : 0,
    "aria-valuetext": `${moment}: ${reading.join(", ")}`,
  };
  const caption = el(
    "p.moment",
    el("b", moment),
    el("span", past ? "figures for that second" : `${kind.recentFigures} of the last ${RECENT_SECONDS} s`),
    marked.length > 0 && el("span.swatch", "episode"),
    el("span.hint", `point, tap or use ← → for ${now ? "the past" : "another second"}`),
    isPicked && now && !isPointing && el("button.back", { type: "button" }, "Back to now"),
  );
  return el(`div.history.${past ? "is-past" : ""}`, caption, el("div.charts", slider, kind.charts.map(chart)));
}

/** What the limit on a pool's threads is called, and why it is not `max_threads`. */
function sizeWords({ stats, config }) {
  if (stats.effective_threads != null) return ["effective size"];
  return ["limit", stats.max_threads < config?.max_threads && ` (max_threads ${config.max_threads} cannot be reached)`];
}

function timeAxis(end, span) {
  return el(
    "div.axis",
    [span, span / 2, 0].map((ago) => el("span", TIME_OF_DAY.format((end - ago) * 1000))),
  );
}

/** A limit is the top, unless it is so far off that it would flatten the data. Then it is only in the legend. */
function scaleTop(lines, values, least) {
  const highest = (isLimit) =>
    Math.max(
      0,
      ...lines.filter(([, , classes]) => (classes === "limit") === isLimit).flatMap(([field]) => values(field)),
    );
  const [data, limit] = [highest(false), highest(true)];
  if (limit > 0 && data <= limit && limit <= 20 * Math.max(data, least)) return limit;
  const needed = Math.max(data, least);
  const power = 10 ** Math.floor(Math.log10(needed));
  return power * ([1, 1.5, 2, 3, 4, 6, 8].find((step) => step * power >= needed) ?? 10);
}

/** The stretches of one series that have no gap, as coordinates. */
function runs(points, field, x, top) {
  const found = [[]];
  points.forEach(({ time, [field]: value }, index) => {
    const isMissing = value == null || value > top;
    if (isMissing || time - points[index - 1]?.time > GAP_SECONDS) found.push([]);
    if (!isMissing) found.at(-1).push([x(time).toFixed(2), (100 - 100 * (value / top)).toFixed(1)]);
  });
  return found.filter((run) => run.length);
}

function paths(runs, classes) {
  // `h0` gives a lone point a length, so that it is drawn as a dot.
  const outline = runs.map((run) => `M${run.join("L")}h0`).join("");
  const area = runs.map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`).join("");
  return [
    classes.includes("filled") && el(`path.area.${classes}`, { d: area }),
    el(`path.line.${classes}`, { d: outline }),
  ];
}

/** The cursor for a pointer at `across` of a chart's width, from 0 to 1. */
function cursorAt(key, across) {
  const points = chartedPoints.get(key);
  const { end, span } = timeSpan(points);
  return { key, time: nearest(points, end - (1 - across) * span).time };
}

/** The cursor after a keystroke, or `undefined` if that does not move it. */
function cursorAfter(key, { key: pressed, shiftKey }) {
  const points = chartedPoints.get(key);
  const stride = shiftKey ? 10 : 1;
  const steps = { ArrowLeft: -stride, ArrowRight: stride, PageDown: -60, PageUp: 60, Home: -Infinity };
  const step = { ...steps, End: Infinity, Escape: Infinity }[pressed];
  if (step == null) return undefined;
  const from = cursor?.key === key ? points.indexOf(nearest(points, cursor.time)) : points.length;
  const point = points[Math.max(from + step, 0)];
  return point ? { key, time: point.time } : null;
}
