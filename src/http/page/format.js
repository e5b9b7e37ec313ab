// Numbers and times as people read them.

const NOTHING = "–";
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const [WHOLE, TENTHS] = [0, 1].map((maximumFractionDigits) => new Intl.NumberFormat("en", { maximumFractionDigits }));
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
  return (value < 10 ? TENTHS : WHOLE).format(value);
}

function rate(value) {
  return value == null ? NOTHING : `${amount(value)}/s`;
}

function duration(seconds) {
  if (seconds == null) return NOTHING;
  if (seconds <= 0) return "0 s";
  // "62 s" says more than "1 min".
  const [size, unit] = TIME_UNITS.find(([size]) => seconds >= (size > 1 ? 2 * size : size)) ?? TIME_UNITS.at(-1);
  return `${amount(seconds / size)} ${unit}`;
}

/** In whole units, for a figure that is always in view and should seldom move. */
function roughly(seconds) {
  const [size, unit] = TIME_UNITS.find(([size]) => seconds >= 2 * size && size > 1) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function plural(count, noun) {
  return `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function percent(share) {
  return share > 0 && share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`;
}

function sum(items, value = (item) => item) {
  return items.reduce((total, item) => total + (value(item) ?? 0), 0);
}

/** Those of `parts` that are there, in a line. */
function line(parts, separator = " · ") {
  return parts.flat().filter(Boolean).join(separator);
}

const timeFormat = (options) => new Intl.DateTimeFormat("en-GB", { hourCycle: "h23", ...options });
const TIME_OF_DAY = timeFormat({ timeStyle: "medium" });
const TIME_WITH_ZONE = timeFormat({ timeStyle: "long" });
const DAY = timeFormat({ dateStyle: "medium" });

/** The time of day and its zone, with the date unless that is today. */
function clock(unixSeconds, format = TIME_WITH_ZONE) {
  const day = DAY.format(unixSeconds * 1000);
  return line([day !== DAY.format() && day, format.format(unixSeconds * 1000)], ", ");
}

/** For a reader in any zone, on any day. */
function utc(unixSeconds) {
  return `${new Date(unixSeconds * 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

function words(identifier) {
  return identifier.replaceAll("_", " ");
}

function capitalized(text) {
  return text[0].toUpperCase() + text.slice(1);
}

/** The seconds in a setting such as "1s 500ms". */
function settingSeconds(text) {
  const units = { ns: 1e-9, us: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600, day: 86400, month: 2630016, year: 31557600 };
  return sum(
    [...text.matchAll(/(\d+)([a-z]+)/g)],
    ([, count, unit]) => count * (units[unit] ?? units[unit.slice(0, -1)]),
  );
}

function threadSettings({ core_threads: core, max_threads: max }, stats) {
  const range = core === max ? plural(max, "thread") : `${core} to ${plural(max, "thread")}`;
  if (stats.effective_threads != null) return `${range}, adaptive: ${amount(stats.effective_threads)} now`;
  return stats.max_threads < max ? `${range}, of which it can reach ${amount(stats.max_threads)}` : range;
}

function queueSettings({ queue, rejection }) {
  if (queue === "unbounded") return "unbounded queue";
  const room = queue === "handoff" ? "hand-off" : `queue of ${amount(queue.bounded)}`;
  return [room, `when full: ${rejection.block ? `block for ${rejection.block}` : words(rejection)}`];
}

function settings(config, stats) {
  const limits = (byName, what) =>
    Object.entries(byName ?? {}).map(([name, most]) => `${name}: at most ${most} ${what}`);
  return line([
    stats.scheduled == null
      ? [threadSettings(config, stats), queueSettings(config)].flat()
      : [plural(stats.core_threads, "thread"), "scheduled"],
    config.core_timeout && `threads exit after ${config.keep_alive} idle`,
    config.queue_timeout && `queue timeout ${config.queue_timeout}`,
    config.run_timeout && `run timeout ${config.run_timeout}`,
    limits(config.limit_running, "running"),
    limits(config.limit_queued, "queued"),
    config.limit_queued_per_key && `at most ${config.limit_queued_per_key} queued for a key`,
    config.limit_running_per_tenant && `at most ${config.limit_running_per_tenant} running for a tenant`,
    config.shed_load && `sheds load at waits over ${config.wait_target}`,
    config.expect_backlog && "backlog expected",
    !config.monitor && "monitor off",
  ]);
}
