// A source's state and a job's, in a few words.

const FINDING_LABELS = {
  executor_stalled: "Stalled",
  runtime_blocked: "Blocked",
  pool_deadlock: "Deadlock between pools",
  self_deadlock: "Deadlocked",
  spawn_failing: "Cannot start threads",
  shutdown_held: "Shutdown held up",
  held_back: "Held by a limit or key",
  callers_held: "Submitters held up",
  cpu_starved: "Starved of CPU",
  saturated_cpu: "Saturated: CPU",
  saturated_blocked: "Saturated: blocked",
  schedule_failing: "Job failing",
};
const STOPPED = ["pool_deadlock", "self_deadlock", "stalled", "executor_stalled"];
const SHEDDING = "Shedding load";
/** A higher rank is shown first. From `delayed` up, a source needs attention. */
const RANK = {
  over: -1,
  well: 0,
  recovered: 1,
  blemished: 2,
  recovering: 3,
  delayed: 4,
  losing: 5,
  diagnosed: 6,
  stopped: 7,
};
/** A job that has failed this share of its runs is not called healthy, however long ago that was. */
const FAILING_SHARE = 0.05;

function findingLabel({ code }) {
  return FINDING_LABELS[code] ?? capitalized(words(code));
}

function state(rank, tone, label) {
  return { rank: RANK[rank], tone, label };
}

/** What findings and episodes say of any source comes first and last. Between them, its kind has its own signs. */
function health(source, now) {
  const { findings, episodes } = source;
  if (findings.length > 0) {
    return state(STOPPED.includes(findings[0].code) ? "stopped" : "diagnosed", "bad", findingLabel(findings[0]));
  }
  const own = KINDS[source.kind].health(source, now);
  if (own.rank >= RANK.delayed || own.rank === RANK.over) return own;
  if (episodes.some(({ end }) => end == null)) return state("recovering", "warn", "Recovering");
  const hasRecovered = own.rank === RANK.well && episodes.some(({ end }) => end > now - HISTORY_SECONDS);
  return hasRecovered ? state("recovered", "good", "Recovered") : own;
}

/** The recent seconds that began after the last trouble ended. What was lost before then says nothing of the present. */
function sinceTrouble({ points, episodes, lastDiagnosed }) {
  // A finding ended at some time before the next report.
  const ended = Math.max((lastDiagnosed ?? 0) + 1, ...episodes.map(({ end }) => end ?? 0));
  return recentPoints(points).filter(({ time }) => time - 1 >= ended);
}

function poolHealth(pool, now) {
  const { stats, config, episodes } = pool;
  if (stats.state === "terminated") return state("over", "off", "Terminated");
  if (stats.state !== "running") return state("delayed", "warn", "Shutting down");

  if (stats.is_shedding) return state("losing", "warn", SHEDDING);
  const hasAny = (field) => sinceTrouble(pool).some((point) => point[field] > 0);
  // Evictions from an expected backlog open no episode.
  const dropsAreLosses = !config?.expect_backlog || episodes.some(({ end }) => end == null);
  if (hasAny("rejected") || (hasAny("dropped") && dropsAreLosses)) return state("losing", "bad", "Losing work");
  const isLate = config && stats.oldest_queued_seconds >= settingSeconds(config.wait_target);
  if ((isLate || stats.blocked_submitters > 0) && !config?.expect_backlog) {
    const isHeld = stats.held > 0 && stats.held >= stats.queued;
    return state("delayed", "warn", isHeld ? FINDING_LABELS.held_back : "Queueing");
  }
  const job = stats.tasks.find((task) => task.schedule && jobHealth(task, pool, now).tone === "warn");
  if (job) return state("blemished", "warn", isOverdue(job, now) ? "Job overdue" : "Some runs fail");
  if (hasAny("failed")) return state("blemished", "warn", "Some runs fail");
  const { busy, size } = present(pool);
  return state("well", "good", busy > 0.8 * size ? "Busy" : "Healthy");
}

function failures({ finished }) {
  return finished.failed + finished.panicked;
}

function isOverdue({ schedule, run_time }, now) {
  const silence = now - (schedule.last_success ?? schedule.start ?? now);
  return silence > 1 + 2 * (schedule.period_seconds + (run_time.p99_seconds ?? 0));
}

function jobHealth(job, { findings, events }, now) {
  const { name, schedule } = job;
  const blames = ({ code, culprits }) => code === "schedule_failing" && culprits.some((task) => task.name === name);
  if (schedule.period_seconds == null) return { tone: "off", label: "Ended" };
  if (schedule.active === 0) return { tone: "bad", label: "Stopped by a panic" };
  if (findings.some(blames)) return { tone: "bad", label: "Failing" };
  if (isOverdue(job, now)) return { tone: "warn", label: "Overdue" };
  const isRecentFailure = ({ event, last_time }) =>
    event.task === name && ["failed", "panicked"].includes(event.outcome) && last_time > now - HISTORY_SECONDS;
  const [failed, runs] = [failures(job), failures(job) + job.finished.succeeded + job.finished.interrupted];
  if (failed > 0 && (failed >= FAILING_SHARE * runs || events.some(isRecentFailure))) {
    return { tone: "warn", label: `Failed ${amount(failed)} of ${plural(runs, "run")}` };
  }
  return schedule.last_success ? { tone: "good", label: "Healthy" } : { tone: "off", label: "No success yet" };
}
