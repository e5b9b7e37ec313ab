// The service sends totals. Rates and recent quantiles come from the difference between two reports.

const HISTORY_SECONDS = 120;
/** Two reports further apart than this are not joined by a line. */
const GAP_SECONDS = 15;
/** A pool keeps its place in the order for this long after it recovers, so that the page does not jump about. */
const CALM_DOWN_SECONDS = 10;

/** Each pool name's latest `stats`, and its `points`, oldest first. */
let histories = new Map();

function remember({ time, buckets, pools }) {
  const extend = (pool) => {
    const known = histories.get(pool.name);
    const elapsed = time - known?.points.at(-1).time;
    if (elapsed === 0) return known;
    const goesOn = elapsed > 0 && elapsed < GAP_SECONDS && !hasRestarted(pool.stats, known.stats);
    const point = { time, ...levels(pool.stats), ...(goesOn && flows(pool.stats, known.stats, elapsed, buckets)) };
    const earlier = elapsed > 0 ? known.points.filter((point) => point.time >= time - HISTORY_SECONDS) : [];
    return { stats: pool.stats, points: [...earlier, { ...point, health: health(pool, point) }] };
  };
  histories = new Map(pools.map((pool) => [pool.name, extend(pool)]));
}

function hasRestarted(now, before) {
  return ["accepted", "rejected", "succeeded", "busy_seconds"].some((counter) => now[counter] < before[counter]);
}

function levels(stats) {
  return {
    threads: stats.threads,
    max: stats.max_threads,
    busy: stats.active_threads,
    queued: stats.queued,
    capacity: stats.queue_capacity,
    oldest: stats.oldest_queued_seconds,
  };
}

function flows(now, before, elapsed, bounds) {
  const perSecond = (...names) => names.reduce((sum, name) => sum + now[name] - before[name], 0) / elapsed;
  const waits = now.wait_time.buckets.map((count, bucket) => count - before.wait_time.buckets[bucket]);
  return {
    // Short tasks are seldom caught running, so the mean over the interval replaces the count.
    busy: Math.min(perSecond("busy_seconds"), Math.max(now.threads, before.threads, now.max_threads)),
    offered: perSecond("accepted", "rejected"),
    finished: perSecond("succeeded", "failed", "panicked", "interrupted"),
    failed: perSecond("failed", "panicked"),
    rejected: perSecond("rejected"),
    dropped: perSecond("evicted", "expired"),
    p50: quantile(0.5, waits, bounds),
    p99: quantile(0.99, waits, bounds),
  };
}

/** Interpolates within a bucket, as Prometheus does. */
function quantile(share, cumulative, bounds) {
  const rank = share * cumulative.at(-1);
  if (!(rank > 0)) return null;
  const bucket = cumulative.findIndex((count) => count >= rank);
  const [low, below] = [bounds[bucket - 1] ?? 0, cumulative[bucket - 1] ?? 0];
  return low + (((bounds[bucket] ?? low) - low) * (rank - below)) / (cumulative[bucket] - below);
}

const FINDING_LABELS = {
  self_deadlock: "Deadlocked",
  spawn_failing: "Cannot start threads",
  stuck_task: "Stuck task",
  never_grows: "Never grows",
  saturated_cpu: "Saturated: CPU",
  saturated_blocked: "Saturated: blocked",
  saturated: "Saturated",
  schedule_failing: "Job failing",
};

function findingLabel({ code }) {
  return FINDING_LABELS[code] ?? words(code);
}

/** A higher `rank` is shown first, and one above zero needs attention. */
function health({ stats, findings }, point) {
  const isOverload = ({ code }) => code !== "schedule_failing";
  if (findings.length)
    return { rank: findings.some(isOverload) ? 4 : 2, tone: "bad", label: findingLabel(findings[0]) };
  if (stats.state === "terminated") return { rank: -1, tone: "off", label: "Terminated" };
  if (stats.state !== "running") return { rank: 1, tone: "warn", label: "Shutting down" };
  if (point.rejected + point.dropped > 0) return { rank: 3, tone: "bad", label: "Turning work away" };
  if (point.oldest >= 0.25 || stats.blocked_submitters) return { rank: 1, tone: "warn", label: "Queueing" };
  return { rank: 0, tone: "good", label: point.busy > 0.8 * point.max ? "Busy" : "Healthy" };
}

function recentRank({ points }) {
  const recent = points.filter((point) => point.time >= points.at(-1).time - CALM_DOWN_SECONDS);
  return Math.max(...recent.map((point) => point.health.rank));
}
