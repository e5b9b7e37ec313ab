// The lists under a pool's charts, and inside an episode.

const TASKS_LISTED = 20;

/** A column is a heading, the classes of its cells, and a function from a row to a cell's content. */
function table(columns, rows) {
  return el(
    "div.scroller",
    { tabindex: 0 },
    el(
      "table",
      el(
        "thead",
        el(
          "tr",
          columns.map(([heading, classes]) => el(`th.${classes}`, heading)),
        ),
      ),
      el(
        "tbody",
        rows.map((row) =>
          el(
            "tr",
            columns.map(([heading, classes, cell]) => el(`td.${classes}`, { "data-label": heading }, cell(row))),
          ),
        ),
      ),
    ),
  );
}

function panel(kind, title, note, content) {
  return el(`section.panel.${kind}`, { "data-key": kind }, el("h3", title, el("span", note)), content);
}

function badge({ tone, label }) {
  return el(`span.badge.${tone}`, label);
}

/** Zeros recede, so that the eye finds the rest. */
function tally(count, tone = "") {
  return el(`span.${count ? tone : "faint"}`, amount(count));
}

function callSite(path) {
  return el("code", { title: path }, path.split(/[\\/]/).slice(-2).join("/"));
}

/** The bucket's lower bound: all that the histogram knows for sure, and never more than the longest duration in it. */
function quantile(share, { count, buckets: cumulative }, bounds) {
  if (count === 0) return NOTHING;
  const bucket = cumulative.findIndex((below) => below >= share * count);
  // In minutes, a bound would gain digits.
  const bound = (seconds) => (seconds < 60 ? duration(seconds) : `${seconds} s`);
  return bucket === 0 ? `under ${bound(bounds[0])}` : `over ${bound(bounds[bucket - 1])}`;
}

/** Columns of counts, each a heading, a tone and a function of a row. The rows end with their total if there are several. */
function countTable(rows, nameOf, counts, others = []) {
  const total = {};
  const column = ([heading, tone, count]) => [
    heading,
    "num",
    (row) => tally(row === total ? sum(rows, count) : count(row), tone),
  ];
  const other = ([heading, cell]) => [heading, "num", (row) => row !== total && cell(row)];
  const name = ["Task", "name", (row) => (row === total ? el("span.faint", "Total") : nameOf(row))];
  return table([name, ...counts.map(column), ...others.map(other)], rows.length > 1 ? [...rows, total] : rows);
}

function taskNames({ tasks }, bounds) {
  const used = tasks.filter((task) => task.accepted + sum(Object.values(task.rejected)) > 0);
  // By name, since an order by count would change under the reader.
  used.sort((a, b) => a.name.localeCompare(b.name));
  const ifAny = (column) => (used.some(column[2]) ? [column] : []);
  const lost = (task) => refusals(task).rejected + task.finished.evicted + task.finished.expired;
  const refused = (ways) => (task) =>
    sum(Object.entries(task.rejected), ([way, count]) => (ways.test(way) ? count : 0));
  const counts = [
    ["Running", "", (task) => task.running],
    ["Queued", "warn", (task) => task.queued],
    ...ifAny(["Queued: held", "warn", (task) => task.held]),
    ["Succeeded", "", (task) => task.finished.succeeded],
    ["Failed", "bad", failures],
    ...ifAny(["Interrupted", "warn", (task) => task.finished.interrupted]),
    ["Lost", "bad", lost],
    ...ifAny(["Rejected", "bad", (task) => refusals(task).rejected]),
    ...ifAny(["Rejected: overloaded", "bad", refused(/^overloaded\/(returned|discarded)/)]),
    ...ifAny(["Rejected: deadline", "bad", refused(/^deadline\/(returned|discarded)/)]),
    ...ifAny(["Evicted", "bad", (task) => task.finished.evicted]),
    ...ifAny(["Expired", "bad", (task) => task.finished.expired]),
    ...ifAny(["Left to the submitter", "warn", (task) => refusals(task).diverted]),
    ...ifAny(["Rejected after shutdown", "warn", refused(/^shutdown\//)]),
  ];
  const times = [
    ["Mean run", ({ run_time: { count, sum_seconds } }) => duration(count ? sum_seconds / count : null)],
    ["Run p99", (task) => quantile(0.99, task.run_time, bounds)],
  ];
  const content = () => countTable(used, (task) => task.name, counts, times);
  return used.length > 0 && panel("names", "Task names", "since the start", content());
}

/** The service counts only the heaviest, in bounded memory, so each count is the least that it can have been. */
function tenantPanel(tenants = [], when) {
  const columns = [
    ["Tenant", "name", (tenant) => tenant.name],
    ["Workers' time", "num", (tenant) => percent(tenant.share)],
    ["Tasks", "num", (tenant) => tally(tenant.arrived)],
    ["Rejected", "num", (tenant) => tally(tenant.refused, "bad")],
  ];
  return tenants.length > 0 && panel("tenants", "Heaviest tenants", `${when}, lower bounds`, table(columns, tenants));
}

function tenantLines(tenants = []) {
  const counts = ({ arrived, refused }) => `at least ${plural(arrived, "task")}, ${amount(refused)} rejected`;
  return tenants.map((each) => `tenant "${each.name}": ${percent(each.share)} of the workers' time, ${counts(each)}`);
}

function periodicJobs(pool, now) {
  const jobs = pool.stats.tasks.filter((task) => task.schedule);
  const lastSuccess = ({ schedule }) =>
    schedule.last_success ? `${duration(now - schedule.last_success)} ago` : "never";
  const columns = [
    ["Job", "name", (job) => job.name],
    ["Health", "state", (job) => badge(jobHealth(job, pool, now))],
    ["Last success", "num", lastSuccess],
    ["Period", "num", (job) => duration(job.schedule.period_seconds)],
    ["Missed ticks", "num", (job) => tally(job.schedule.missed_ticks, "warn")],
  ];
  const note = `${plural(pool.stats.scheduled ?? 0, "task")} not yet due`;
  return jobs.length > 0 && panel("jobs", "Periodic jobs", note, table(columns, jobs));
}

/** The list and `total` are read a moment apart, so the total is given only for a list that was cut. */
function taskList(kind, title, tasks, total, remark) {
  const isCut = tasks.length === TASKS_LISTED && total > TASKS_LISTED;
  const note = line([isCut && `oldest ${tasks.length} of ${amount(total)}`, remark]);
  const name = (task) => [
    el("span", { title: task.thread && `on ${task.thread}` }, task.name),
    task.tenant != null && [" ", el("span.label", "for ", el("span.tenant.name", task.tenant))],
    task.label != null && [" ", el("span.label.name", task.label)],
  ];
  const columns = [
    ["Task", "name", name],
    ["From", "site", (task) => callSite(task.call_site)],
    ["For", "num", (task) => duration(task.age_seconds)],
  ];
  return panel(kind, title, note, tasks.length ? table(columns, tasks) : el("p.faint", `Nothing is ${kind}.`));
}

function eventTone({ kind, outcome, reason }) {
  if (kind === "task_rejected" || ["failed", "panicked"].includes(outcome)) return "bad";
  return kind === "task_finished" || ["spawn", "limit", "panic"].includes(reason) ? "warn" : "";
}

/** The details of a folded event are those of its first occurrence, so that is the time beside them. */
function eventList(events) {
  const text = ({ line, event, count, last_time }) => [
    el(`span.${eventTone(event)}`, line),
    count > 1 && [" ", el("span.repeats", `first of ${amount(count)}, last at ${clock(last_time, TIME_OF_DAY)}`)],
  ];
  const columns = [
    ["At", "time", (entry) => clock(entry.event.time, TIME_OF_DAY)],
    ["Event", "event", text],
  ];
  const newestFirst = [...events].reverse().sort((a, b) => b.event.time - a.event.time);
  const content = events.length ? table(columns, newestFirst) : el("p.faint", "None yet.");
  return panel("events", "Recent events", "newest first", content);
}

/** For a pool now, or as an incident froze it. */
function activity({ stats, running, queued, events }) {
  return el(
    "div.activity",
    taskList("running", "Running", running, stats.active_threads),
    taskList(
      "queued",
      "Queued",
      queued,
      stats.queued,
      stats.held > 0 && `${amount(stats.held)} held by a limit or key`,
    ),
    eventList(events),
  );
}
