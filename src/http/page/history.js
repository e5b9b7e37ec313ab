// The last ten minutes of each source, at a point a second. A source is a pool or a watched executor.
//
// A report has only the latest few points. The rest are asked for when its charts are shown, and again after a gap.
// A pool that the monitor does not watch has none, so its points are made here from the growth of its counters.

const HISTORY_SECONDS = 600;
/** Two points further apart than this are not joined by a line. */
const GAP_SECONDS = 5;
/** The headline rates are means over this long, so that a pool that works in bursts does not read zero between them. */
const RECENT_SECONDS = 5;
const EPISODE_MARGIN_SECONDS = 60;
const EPISODE_POINTS_KEPT = 1800;
const COUNTS = ["finished", "failed", "rejected", "diverted", "dropped"];

/**
 * The source, with its `points`, oldest first, and whether they `haveGap` that the service could fill. `before` is what
 * the same process reported of it `elapsed` seconds earlier, if anything.
 */
function withHistory(source, before, time, elapsed) {
  const { stats, history } = source;
  const goesOn = before != null && elapsed >= 0 && !(stats && hasRestarted(stats, before.stats));
  const earlier = goesOn ? before.points.filter((point) => point.time > time - HISTORY_SECONDS) : [];
  const episodes = source.episodes.map((episode) => {
    const known = before?.episodes.find((each) => isSameStart(each, episode));
    const { kind, name } = source;
    return { ...episode, source: { kind, name }, id: known?.id ?? episodeId(episode), points: known?.points ?? [] };
  });
  if (history.length > 0 || !stats) {
    const haveGap = !goesOn || before.haveGap || history[0]?.time - (earlier.at(-1)?.time ?? 0) >= 1.5;
    return withPoints({ ...source, episodes }, spliced(earlier, history), haveGap);
  }
  const point = { time, ...levels(stats) };
  if (goesOn && elapsed > 0 && elapsed < GAP_SECONDS) Object.assign(point, flows(stats, before.stats, elapsed));
  return withPoints({ ...source, episodes }, goesOn && elapsed === 0 ? earlier : [...earlier, point], false);
}

/** Each episode keeps the points around it, so that it still has charts after ten minutes, or after a restart. */
function withPoints(source, points, haveGap) {
  const keep = (episode) => {
    const own = spliced(episode.points, around(episode, points, EPISODE_MARGIN_SECONDS));
    return { ...episode, points: own.slice(-EPISODE_POINTS_KEPT) };
  };
  return { ...source, points, haveGap, episodes: source.episodes.map(keep) };
}

function around({ start, end }, points, margin) {
  return points.filter(({ time }) => time >= start - margin && time <= (end ?? Infinity) + margin);
}

/** The service converts times from its monotonic clock, so one moment reads a little differently in each report. */
function isSameStart(a, b) {
  return Math.abs(a.start - b.start) < 0.1;
}

function episodeId({ start }) {
  return start.toFixed(1);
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

function recentPoints(points) {
  return points.slice(-2 * RECENT_SECONDS).filter(({ time }) => time > points.at(-1).time - RECENT_SECONDS + 0.5);
}

/** The pool now, as a point. Its levels are the report's own, so that they agree with the lists. */
function present({ stats, points }) {
  const recent = recentPoints(points);
  const counted = recent.filter((point) => point.finished != null);
  const mean = (field) => [field, counted.length ? sum(counted, (point) => point[field]) / counted.length : null];
  const waits = [levels(stats), ...recent].map((point) => point.wait_seconds).filter((wait) => wait != null);
  const wait = waits.length > 0 ? Math.max(...waits) : null;
  return { ...levels(stats), ...Object.fromEntries(COUNTS.map(mean)), wait_seconds: wait };
}
