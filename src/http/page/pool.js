// One pool's card: what is wrong first, then the charts, then the detail.

/** With more pools than this, only the troubled ones start open. */
const MOST_OPEN_CARDS = 8;

function poolKey(name) {
  return JSON.stringify(["pool", name]);
}

function finding({ code, summary, evidence, culprits, advice, suggested_threads: threads }) {
  const culprit = ({ name, call_site, running, queued }) =>
    el(
      "li",
      el("b.name", name),
      " from ",
      callSite(call_site),
      running + queued > 0 && el("span.faint", ` · ${amount(running)} running, ${amount(queued)} queued`),
    );
  return el(
    "section.finding",
    { "data-key": code },
    el("header", el("h3", summary), el("code", code)),
    el(
      "div",
      el("h4", "Evidence"),
      el(
        "ul",
        evidence.map((fact) => el("li", fact)),
      ),
    ),
    el(
      "div",
      culprits.length > 0 && [el("h4", "Look at"), el("ul", culprits.map(culprit))],
      el("h4", "What to change"),
      el("p", advice, threads != null && [" ", el("span.badge.good", `Try ${plural(threads, "thread")}`)]),
    ),
  );
}

function incidentList({ name, incidents }, now) {
  const entry = (incident) => {
    const { time, task, reason, stats, config } = incident;
    const summary = [
      el("span.time", clock(time)),
      el(
        "span",
        el("b.name", task),
        ` did not fit (${words(reason)}), with ${amount(stats.active_threads)} running`,
        ` and ${amount(stats.queued)} queued`,
      ),
      el("span.faint", `${duration(Math.max(1, Math.round(now - time)))} ago`),
    ];
    const body = () => el("div.frozen", el("p.faint", settings(config)), taskNames(stats), activity(incident));
    return fold("incident", JSON.stringify([name, time]), false, summary, body);
  };
  const note = "the pool as it was when it began to turn work away";
  return incidents.length > 0 && panel("incidents", "Incidents", note, [...incidents].reverse().map(entry));
}

function describe({ stats, config }) {
  const alive = Object.entries(stats.pools).reduce(
    (sum, [state, count]) => sum + (state === "terminated" ? 0 : count),
    0,
  );
  return [
    stats.state,
    alive > 1 && `${alive} pools added up`,
    stats.scheduled != null ? `${plural(stats.core_threads, "thread")} · scheduled` : config && settings(config),
    stats.blocked_submitters > 0 && `${plural(stats.blocked_submitters, "submitter")} blocked`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function card(pool, report, pointer) {
  const history = histories.get(pool.name);
  const { health } = history.points.at(-1);
  const opens = recentRank(history) >= (report.pools.length > MOST_OPEN_CARDS ? 1 : 0);
  const summary = [el("h2.name", pool.name), badge(health), el("span.settings", describe(pool))];
  const key = poolKey(pool.name);
  return fold(`pool.is-${health.tone}`, key, opens, summary, () =>
    el(
      "div.body",
      pool.findings.map(finding),
      charts(history.points, pointer?.key === key ? pointer.across : null),
      periodicJobs(pool, report.time),
      taskNames(pool.stats),
      activity(pool),
      incidentList(pool, report.time),
    ),
  );
}

function chip({ name }) {
  const { health } = histories.get(name).points.at(-1);
  return el(
    `button.chip.is-${health.tone}`,
    { type: "button", "data-key": poolKey(name) },
    el("b.name", name),
    el(`span.${health.tone}`, health.label),
  );
}
