// Numbers and times as people read them.

const NOTHING = "–";
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const TIME_UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "µs"],
];

function amount(value) {
  if (value == null) return NOTHING;
  if (value >= 10_000) return COMPACT.format(value);
  return value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

function rate(value) {
  return value == null ? NOTHING : `${amount(value)}/s`;
}

function duration(seconds) {
  if (seconds == null) return NOTHING;
  if (seconds <= 0) return "0 s";
  const [size, unit] = TIME_UNITS.find(([size]) => seconds >= size) ?? TIME_UNITS.at(-1);
  return `${amount(seconds / size)} ${unit}`;
}

function plural(count, noun) {
  return `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** The time of day, with the date unless that is today. */
function clock(unixSeconds) {
  const date = new Date(unixSeconds * 1000);
  const day = date.toDateString() === new Date().toDateString() ? {} : { dateStyle: "short" };
  return date.toLocaleString([], { ...day, timeStyle: "medium", hourCycle: "h23" });
}

function words(identifier) {
  return identifier.replaceAll("_", " ");
}

function settings({ core_threads: core, max_threads: max, queue, rejection }) {
  const threads = core === max ? plural(max, "thread") : `${core} to ${plural(max, "thread")}`;
  if (queue === "unbounded") return `${threads} · unbounded queue`;
  const room = queue === "handoff" ? "hand-off" : `queue of ${amount(queue.bounded)}`;
  return `${threads} · ${room} · when full: ${rejection.block ? `block for ${rejection.block}` : words(rejection)}`;
}
