// A pool's five charts. Each is drawn in a box of 100 by 100, which the style stretches.

/**
 * A series is a point's field, its label, and its classes. `least` is the smallest top of the scale.
 * A `rare` series is left out while it has stayed at zero.
 */
const CHARTS = [
  {
    title: "Threads",
    format: amount,
    least: 1,
    headline: (point) => [amount(point.busy), `of ${amount(point.size)} busy`],
    series: [
      ["busy", "busy", "blue.filled"],
      ["threads", "alive", "teal"],
      ["size", "limit", "limit"],
    ],
  },
  {
    title: "Queue",
    format: amount,
    least: 4,
    headline: (point) => [amount(point.queued), point.capacity ? `of ${amount(point.capacity)} queued` : "queued"],
    series: [
      ["queued", "queued", "amber.filled"],
      ["held", "held by a limit or key", "violet.rare"],
      ["capacity", "capacity", "limit"],
    ],
  },
  {
    title: "Throughput",
    format: rate,
    least: 1,
    headline: (point) => [rate(point.finished), "finished"],
    series: [
      ["finished", "finished", "teal.filled"],
      ["failed", "of them failed", "red.rare"],
      ["diverted", "left to the submitter", "violet.rare"],
    ],
  },
  {
    title: "Lost work",
    format: rate,
    least: 1,
    headline: ({ rejected, dropped, finished, diverted }) => {
      const lost = rejected == null ? null : rejected + dropped;
      return [rate(lost), lost > 0 && `${percent(lost / sum([lost, finished, diverted]))} of tasks`];
    },
    series: [
      ["rejected", "rejected", "red.filled"],
      ["dropped", "evicted or expired", "amber.filled.rare"],
    ],
  },
  {
    title: "Wait for a worker",
    format: duration,
    least: 1e-3,
    headline: (point) => [duration(point.wait_seconds), "longest"],
    series: [["wait_seconds", "longest wait", "violet.filled"]],
  },
];
const SHORTEST_SPAN_SECONDS = 30;

/** The moment that the reader is looking at, as `{name, time}` with the pool's name. `null` is the present. */
let cursor = null;

function timeSpan(points) {
  const end = points.at(-1).time;
  return { end, span: Math.max(end - points[0].time, SHORTEST_SPAN_SECONDS) };
}

function nearest(points, time) {
  return points.reduce((best, point) => (Math.abs(point.time - time) < Math.abs(best.time - time) ? point : best));
}

function charts(pool) {
  const { name, stats, episodes } = pool;
  const capacity = stats.queue_capacity;
  // A second's busy time is sampled, and can come to a little more than its workers had.
  const points = pool.points.map((point) => ({
    ...point,
    capacity,
    busy: Math.min(point.busy, Math.max(point.size, point.threads)),
  }));
  const { end, span } = timeSpan(points);
  const x = (time) => Math.min(Math.max(100 * (1 - (end - time) / span), 0), 100);
  const past = cursor?.name === name && nearest(points, cursor.time);
  const shown = past || { ...present(pool), capacity };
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
      const [sizeLabel, remark] = field === "size" ? sizeWords(pool) : [];
      return el(`li.${classes}`, sizeLabel ?? label, " ", el("b", format(shown[field])), remark);
    };
    return el(
      "figure.chart",
      el("figcaption", el("h3", title), el("b", figure), " ", el("span", note)),
      el("div.scale", format(top)),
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

  const moment = past ? `At ${clock(past.time)}` : "Now";
  const reading = CHARTS.map(({ title, headline }) => line([title, headline(shown)], " "));
  const slider = {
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
    el("span", past ? "one second's figures" : `rates and the longest wait are of the last ${RECENT_SECONDS} s`),
    marked.length > 0 && el("span.swatch", "episode"),
    el("span.hint", "point, tap or use ← → for the past"),
  );
  return el("div.history", caption, el("div.charts", slider, CHARTS.map(chart)));
}

/** What the limit on a pool's threads is called, and why it is not `max_threads`. */
function sizeWords({ stats, config }) {
  if (stats.effective_threads != null) return ["effective size"];
  return ["limit", stats.max_threads < config?.max_threads && ` (max_threads ${config.max_threads} is out of reach)`];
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
function cursorAt({ name, points }, across) {
  const { end, span } = timeSpan(points);
  return { name, time: nearest(points, end - (1 - across) * span).time };
}

/** The cursor after a key, or `undefined` if the key does not move it. */
function cursorAfter({ name, points }, { key, shiftKey }) {
  const stride = shiftKey ? 10 : 1;
  const steps = { ArrowLeft: -stride, ArrowRight: stride, PageDown: -60, PageUp: 60, Home: -Infinity };
  const step = { ...steps, End: Infinity, Escape: Infinity }[key];
  if (step == null) return undefined;
  const from = cursor?.name === name ? points.indexOf(nearest(points, cursor.time)) : points.length;
  const point = points[Math.max(from + step, 0)];
  return point ? { name, time: point.time } : null;
}
