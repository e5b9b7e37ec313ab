// The lists under a pool's charts, and inside an incident.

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
            columns.map(([, classes, cell]) => el(`td.${classes}`, cell(row))),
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

function taskNames({ tasks }) {
  const rejected = (task) => Object.values(task.rejected).reduce((sum, count) => sum + count, 0);
  const used = tasks.filter((task) => task.accepted + rejected(task) > 0);
  used.sort((a, b) => b.accepted - a.accepted);
  return (
    used.length > 0 &&
    panel(
      "names",
      "Task names",
      "counts since the start",
      table(
        [
          ["Task", "name", (task) => task.name],
          ["Running", "num", (task) => tally(task.running)],
          ["Queued", "num", (task) => tally(task.queued, "warn")],
          ["Succeeded", "num", (task) => tally(task.finished.succeeded)],
          ["Failed", "num", (task) => tally(task.finished.failed + task.finished.panicked, "bad")],
          ["Rejected", "num", (task) => tally(rejected(task), "bad")],
          ["Run p50", "num", (task) => duration(task.run_time.p50_seconds)],
          ["Run p99", "num", (task) => duration(task.run_time.p99_seconds)],
        ],
        used,
      ),
    )
  );
}

function jobHealth({ name, schedule, run_time }, findings, now) {
  const blames = ({ code, culprits }) => code === "schedule_failing" && culprits.some((task) => task.name === name);
  if (schedule.period_seconds == null) return { tone: "off", label: "Ended" };
  if (schedule.active === 0) return { tone: "bad", label: "Stopped by a panic" };
  if (findings.some(blames)) return { tone: "bad", label: "Failing" };
  const silence = now - (schedule.last_success ?? schedule.start ?? now);
  if (silence > 1 + 2 * (schedule.period_seconds + (run_time.p99_seconds ?? 0)))
    return { tone: "warn", label: "Overdue" };
  return schedule.last_success ? { tone: "good", label: "Healthy" } : { tone: "off", label: "No success yet" };
}

function periodicJobs({ stats, findings }, now) {
  const jobs = stats.tasks.filter((task) => task.schedule);
  return (
    jobs.length > 0 &&
    panel(
      "jobs",
      "Periodic jobs",
      `${plural(stats.scheduled ?? 0, "task")} not yet due`,
      table(
        [
          ["Job", "name", (job) => job.name],
          ["Health", "", (job) => badge(jobHealth(job, findings, now))],
          [
            "Last success",
            "num",
            ({ schedule }) => (schedule.last_success ? `${duration(now - schedule.last_success)} ago` : "never"),
          ],
          ["Period", "num", (job) => duration(job.schedule.period_seconds)],
          ["Missed ticks", "num", (job) => tally(job.schedule.missed_ticks, "warn")],
        ],
        jobs,
      ),
    )
  );
}

function taskList(kind, title, tasks, total) {
  const note =
    total > tasks.length ? `oldest ${tasks.length} of ${amount(total)}` : tasks.length > 0 && amount(tasks.length);
  const columns = [
    ["Task", "name", (task) => el("span", { title: task.thread && `on ${task.thread}` }, task.name)],
    ["From", "site", (task) => callSite(task.call_site)],
    ["For", "num", (task) => duration(task.age_seconds)],
  ];
  return panel(kind, title, note, tasks.length ? table(columns, tasks) : el("p.faint", `Nothing is ${kind}.`));
}

function eventTone({ kind, outcome, reason }) {
  if (kind === "task_rejected" || ["failed", "panicked"].includes(outcome)) return "bad";
  return kind === "task_finished" || ["spawn", "limit", "panic"].includes(reason) ? "warn" : "";
}

function eventList(events) {
  const line = ({ line, event, count }) => [
    el(`span.${eventTone(event)}`, line),
    count > 1 && el("span.repeats", `×${amount(count)}`),
  ];
  const columns = [
    ["Last at", "time", (entry) => clock(entry.last_time)],
    ["Event", "event", line],
  ];
  const content = events.length ? table(columns, [...events].reverse()) : el("p.faint", "None yet.");
  return panel("events", "Recent events", "newest first", content);
}

/** For a pool now, or as an incident froze it. */
function activity({ stats, running, queued, events }) {
  return el(
    "div.activity",
    taskList("running", "Running", running, stats.active_threads),
    taskList("queued", "Queued", queued, stats.queued),
    eventList(events),
  );
}
