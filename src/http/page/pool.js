// What is particular to a pool on its card.

const POOL_CHARTS = [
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
      ["failed", "failed", "red.rare"],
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

function describePool({ stats, config }) {
  const alive = sum(Object.entries(stats.pools), ([state, count]) => (state === "terminated" ? 0 : count));
  const isEnding = !["running", "terminated"].includes(stats.state);
  return line([
    isEnding && `shutting down, with ${amount(stats.active_threads)} running and ${amount(stats.queued)} queued`,
    alive > 1 && `${alive} pools added up`,
    config && settings(config, stats),
    stats.blocked_submitters > 0 && `${plural(stats.blocked_submitters, "submitter")} blocked`,
  ]);
}

function lostCount({ rejected, evicted, expired }) {
  return rejected + evicted + expired;
}

function poolCost({ lost, longest_wait_seconds: wait }) {
  const [gone, failed] = [sum(lost, lostCount), sum(lost, (task) => task.failed)];
  return line([
    gone > 0 ? `${plural(gone, "task")} lost` : !failed && "nothing lost",
    failed > 0 && `${plural(failed, "run")} failed`,
    wait >= 0.01 && `waits up to ${duration(wait)}`,
  ]);
}

const POOL = {
  noun: "pool",
  cost: poolCost,
  describe: describePool,
  health: poolHealth,
  charts: POOL_CHARTS,
  present,
  recentFigures: "rates and the longest wait are",
  charted: (point, pool) => ({
    ...point,
    capacity: pool?.stats.queue_capacity,
    // A second's busy time is sampled, and can come to a little more than its workers had.
    busy: Math.min(point.busy, Math.max(point.size, point.threads)),
  }),
  // Losses vary from one second to the next, so only whether there were any counts before the wait.
  harm: ({ rejected, dropped, wait_seconds: wait, failed, queued, busy }) => [
    rejected + dropped > 0,
    wait,
    failed,
    queued,
    busy,
  ],
  details: (pool, { time, buckets }) => [
    incidentPanel(pool),
    periodicJobs(pool, time),
    taskNames(pool.stats, buckets),
    activity(pool),
  ],
};
