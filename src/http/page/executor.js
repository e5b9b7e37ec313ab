// What is particular to a watched executor on its card. It is not our pool, so all that is known of it comes from pings.

const PING_CHART = {
  title: "Delay of a ping",
  format: duration,
  least: 1e-3,
  headline: (point) => [duration(point.wait_seconds), "longest"],
  series: [["wait_seconds", "longest delay", "violet.filled"]],
};
const BLOCKED_CHART = {
  title: "Blocked workers",
  format: amount,
  least: 1,
  headline: (point) => [amount(point.busy), `of ${amount(point.threads)} blocked`],
  series: [
    ["busy", "blocked", "red.filled"],
    ["threads", "workers", "limit"],
  ],
};

const EXECUTOR = {
  noun: "executor",
  describe: ({ workers }) => line([workers != null && plural(workers, "worker"), "pinged with an empty task"]),
  health: () => state("well", "good", "Healthy"),
  charts: [PING_CHART],
  present: ({ points, ping_seconds: ping, workers, blocked_workers: blocked }) => ({
    wait_seconds: Math.max(ping, ...recentPoints(points).map((point) => point.wait_seconds)),
    threads: workers,
    busy: blocked,
  }),
  recentFigures: "the longest delay is",
  charted: (point) => point,
  harm: (point) => [point.busy, point.wait_seconds],
  cost: ({ longest_wait_seconds: wait }) =>
    wait >= 0.01 ? `pings waited up to ${duration(wait)}` : "no ping was late",
  details: () => [],
};
const RUNTIME = { ...EXECUTOR, noun: "tokio runtime", charts: [BLOCKED_CHART, PING_CHART] };
const BLOCKING_POOL = { ...EXECUTOR, noun: "blocking pool" };
