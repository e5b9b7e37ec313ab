// Each pool's last ten minutes, at a point a second.
//
// A report has only the latest few points. The rest are asked for when a pool's charts are shown, and again after a gap.
// A pool that the monitor does not watch has none, so its points are made here from the growth of its counters.

const HISTORY_SECONDS = 600;
/** Two points further apart than this are not joined by a line. */
const GAP_SECONDS = 5;
/** The headline rates are means over this long, so that a pool that works in bursts does not read zero between them. */
const RECENT_SECONDS = 5;
const COUNTS = ["finished", "failed", "rejected", "diverted", "dropped"];

/** The report, with each pool's `points`, oldest first, and whether they `haveGap` that the service could fill. */
function withHistory(report, previous) {
  const known = new Map(previous?.pools.map((pool) => [pool.name, pool]));
  const extend = (pool) => {
    const before = known.get(pool.name);
    const goesOn = before != null && report.time >= previous.time && !hasRestarted(pool.stats, before.stats);
    const earlier = goesOn ? before.points.filter((point) => point.time > report.time - HISTORY_SECONDS) : [];
    const episodes = pool.episodes.map((episode) => withId(episode, before?.episodes));
    if (pool.history.length > 0) {
      const haveGap = !goesOn || before.haveGap || !(pool.history[0].time - earlier.at(-1)?.time < 1.5);
      return { ...pool, episodes, points: spliced(earlier, pool.history), haveGap };
    }
    const elapsed = goesOn ? report.time - previous.time : Infinity;
    const point = { time: report.time, ...levels(pool.stats) };
    if (elapsed > 0 && elapsed < GAP_SECONDS) Object.assign(point, flows(pool.stats, before.stats, elapsed));
    return { ...pool, episodes, points: elapsed === 0 ? earlier : [...earlier, point], haveGap: false };
  };
  return { ...report, pools: report.pools.map(extend) };
}

/** The service converts times from its monotonic clock, so one moment reads a little differently in each report. */
function withId(episode, known) {
  const same = known?.find(({ start }) => Math.abs(start - episode.start) < 0.1);
  return { ...episode, id: same?.id ?? episode.start.toFixed(1) };
}

/** `points`, with `fresh` in place of those from the same seconds. */
function spliced(points, fresh) {
  if (fresh.length === 0) return points;
  const [from, to] = [fresh[0].time - 0.5, fresh.at(-1).time + 0.5];
  return [...points.filter(({ time }) => time < from), ...fresh, ...points.filter(({ time }) => time > to)];
}

function hasRestarted(now, before) {
  return ["accepted", "rejected", "succeeded"].some((counter) => now[counter] < before[counter]);
}

function levels(stats) {
  return {
    threads: stats.threads,
    size: stats.effective_threads ?? stats.max_threads,
    busy: stats.active_threads,
    queued: stats.queued,
    held: stats.held,
    // The oldest may be waiting behind a limit or a key, and the chart is of waits for a worker.
    wait_seconds: stats.held > 0 ? null : stats.oldest_queued_seconds,
  };
}

/** Of one task name's refusals, those that were lost and those that the submitter ran or a handler took. */
function refusals(task) {
  const counts = Object.entries(task.rejected).filter(([way]) => !way.startsWith("shutdown/"));
  const total = (actions) => sum(counts, ([way, count]) => (actions.test(way) ? count : 0));
  return { rejected: total(/returned|discarded/), diverted: total(/caller_ran|handled/) };
}

function flows(now, before, elapsed) {
  const perSecond = (total) => (total(now) - total(before)) / elapsed;
  const counters = (...names) => perSecond((stats) => sum(names, (name) => stats[name]));
  const refused = (way) => perSecond((stats) => sum(stats.tasks, (task) => refusals(task)[way]));
  return {
    // Short tasks are seldom caught running, so the mean over the interval replaces the count.
    busy: Math.min(counters("busy_seconds"), Math.max(now.threads, before.threads, now.max_threads)),
    finished: counters("succeeded", "failed", "panicked", "interrupted"),
    failed: counters("failed", "panicked"),
    rejected: refused("rejected"),
    diverted: refused("diverted"),
    dropped: counters("evicted", "expired"),
  };
}

/** The pool now, as a point. Its levels are the report's own, so that they agree with the lists. */
function present({ stats, points }) {
  const end = points.at(-1).time;
  const recent = points.slice(-2 * RECENT_SECONDS).filter(({ time }) => time > end - RECENT_SECONDS + 0.5);
  const counted = recent.filter((point) => point.finished != null);
  const mean = (field) => [field, counted.length ? sum(counted, (point) => point[field]) / counted.length : null];
  const waits = [levels(stats), ...recent].map((point) => point.wait_seconds).filter((wait) => wait != null);
  const wait = waits.length > 0 ? Math.max(...waits) : null;
  return { ...levels(stats), ...Object.fromEntries(COUNTS.map(mean)), wait_seconds: wait };
}
