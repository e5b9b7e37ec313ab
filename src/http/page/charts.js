// A pool's five charts. Each is drawn in a box of 100 by 100, which the style stretches.

/** A series is a point's field, its label, and its classes. `least` is the smallest top of the scale. */
const CHARTS = [
  {
    title: "Threads",
    format: amount,
    least: 1,
    headline: (point) => [amount(point.busy), `of ${amount(point.max)} busy`],
    series: [
      ["busy", "busy", "blue.filled"],
      ["threads", "alive", "teal"],
      ["max", "max", "limit"],
    ],
  },
  {
    title: "Queue",
    format: amount,
    least: 4,
    headline: (point) => [amount(point.queued), point.capacity ? `of ${amount(point.capacity)} queued` : "queued"],
    series: [
      ["queued", "queued", "amber.filled"],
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
      ["offered", "offered", "blue"],
      ["failed", "failed", "red.rare"],
    ],
  },
  {
    title: "Rejections",
    format: rate,
    least: 1,
    headline: (point) => [rate(point.rejected), point.rejected > 0 && `${amount(share(point))}% of offered`],
    series: [
      ["rejected", "rejected", "red.filled"],
      ["dropped", "evicted or expired", "amber.rare"],
    ],
  },
  {
    title: "Wait",
    format: duration,
    least: 1e-4,
    headline: (point) =>
      point.p99 == null && point.oldest ? [duration(point.oldest), "so far"] : [duration(point.p99), "p99"],
    series: [
      ["p99", "p99", "violet.filled"],
      ["p50", "p50", "blue"],
      ["oldest", "oldest", "amber.rare"],
    ],
  },
];
const SHORTEST_SPAN_SECONDS = 10;

function share({ rejected, offered }) {
  return (100 * rejected) / offered;
}

/** `pointer` is how far across a chart the pointer is, from 0 to 1, or null. The figures follow it. */
function charts(points, pointer) {
  const end = points.at(-1).time;
  const span = Math.max(end - points[0].time, SHORTEST_SPAN_SECONDS);
  const x = (point) => 100 * (1 - (end - point.time) / span);
  const distance = (point) => Math.abs(x(point) - 100 * (pointer ?? 1));
  const shown = points.reduce((best, point) => (distance(point) < distance(best) ? point : best));

  const chart = ({ title, format, least, headline, series }) => {
    const values = (field) => points.map((point) => point[field] ?? 0);
    // A series that has stayed at zero is left out if it is optional, and otherwise loses its colour.
    const lines = series.flatMap(([field, label, classes]) => {
      if (values(field).some(Boolean)) return [[field, label, classes]];
      return /rare|limit/.test(classes) ? [] : [[field, label, `${classes}.flat`]];
    });
    const top = scaleTop(lines, values, least);
    const [figure, note] = headline(shown);
    return el(
      "figure.chart",
      el("figcaption", el("h3", title), el("b", figure), el("span", note)),
      el(
        "div.scale",
        el("span", format(top)),
        el("span", pointer == null ? `last ${duration(span)}` : clock(shown.time)),
      ),
      el(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title} over time` },
        el("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        lines.map(([field, , classes]) => paths(runs(points, field, x, top), classes)),
        pointer != null && el("path.cursor", { d: `M${x(shown)} 0V100` }),
      ),
      el(
        "ul.legend",
        lines.map(([field, label, classes]) => el(`li.${classes}`, label, " ", el("b", format(shown[field])))),
      ),
    );
  };
  return el("div.charts", CHARTS.map(chart));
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
  for (const point of points) {
    const isMissing = point[field] == null || point[field] > top;
    // A point without rates follows an outage or a restart.
    if (isMissing || point.offered == null) found.push([]);
    if (!isMissing) found.at(-1).push([x(point).toFixed(2), (100 - (100 * point[field]) / top).toFixed(2)]);
  }
  return found.filter((run) => run.length);
}

function paths(runs, classes) {
  // `h0` gives a lone point a length, so that it is drawn as a dot.
  const line = runs.map((run) => `M${run.join("L")}h0`).join("");
  const area = runs.map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`).join("");
  return [
    classes.includes("filled") && el(`path.area.${classes}`, { d: area }),
    el(`path.line.${classes}`, { d: line }),
  ];
}
