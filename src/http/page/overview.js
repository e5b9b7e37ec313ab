// All that is below the header: a card for each source, with what is wrong first, then the charts, then the detail.

/**
 * What differs between the kinds of source, by the service's name for each:
 *
 * - `noun` is what people call it, and `cost` words what one of its episodes cost;
 * - `describe` gives the line beside its name, `health` its state when it has no finding, and `details` the end of its card;
 * - `charts` draw its points, once `charted` has added to them, and `present` gives the point for now, in which the
 *   `recentFigures` cover some seconds;
 * - `harm` gives the figures that make one second worse than another, the weightiest first.
 */
const KINDS = { pool: POOL, tokio: RUNTIME, tokio_blocking: BLOCKING_POOL, executor: EXECUTOR };
/** With more sources than this there is a filter, and only this many troubled ones open by themselves. */
const MOST_OPEN_CARDS = 8;
/** A source keeps its place in the order for this long after it improves, so that the page does not jump about. */
const CALM_DOWN_SECONDS = 10;
/** An open page can outlive a rollback to a release whose reports lack these. */
const REPORT_DEFAULTS = {
  process: { host: location.host },
  executors: [],
  changes: [],
  earlier: { episodes: [], changes: [] },
};

/** The service's `data` as the page uses it: with its `sources`, worst first, and what is kept from the `previous` report. */
function digest(data, previous) {
  const { pools, executors, ...report } = { ...REPORT_DEFAULTS, ...data };
  const { time, process, changes } = report;
  // Nothing of one process is carried on in another's figures.
  const known = new Map(
    previous?.process.id === process.id ? previous?.sources.map((each) => [sourceKey(each), each]) : [],
  );
  const follow = (plain) => {
    const before = known.get(sourceKey(plain));
    const source = withHistory(plain, before, time, time - previous?.time);
    source.lastDiagnosed = source.findings.length > 0 ? time : before?.lastDiagnosed;
    const [now, held] = [health(source, time), before?.standing];
    const isHeld = held?.rank > now.rank && Math.abs(time - held.time) < CALM_DOWN_SECONDS;
    return { ...source, health: now, standing: isHeld ? held : { rank: now.rank, time } };
  };
  const plain = pools.map((pool) => ({
    ...pool,
    kind: "pool",
    changes: changes.filter((each) => each.pool === pool.name),
  }));
  const sources = [...plain, ...executors].map(follow).sort((a, b) => b.standing.rank - a.standing.rank);
  return { ...report, sources, earlierEpisodes: earlierEpisodes(report, previous) };
}

/** A card never closes by itself, since it may be being read. */
function openWorstCards(sources) {
  const least = sources.length > MOST_OPEN_CARDS ? RANK.recovered : RANK.well;
  for (const source of sources.slice(0, MOST_OPEN_CARDS)) {
    if (source.health.rank >= least && !foldChoices.has(sourceKey(source))) foldChoices.set(sourceKey(source), true);
  }
}

/** A runtime and its blocking pool have one name, so anything but a pool of ours says what it is. */
function sourceName({ kind, name }) {
  return [name, kind !== "pool" && [" ", el("span.kind", KINDS[kind].noun)]];
}

function card(source, report) {
  const { kind, health, episodes, stats, changes = [] } = source;
  // A finding takes the place of the state, and shedding goes on beside it.
  const shedding = stats?.is_shedding && health.label !== SHEDDING && badge({ tone: "warn", label: SHEDDING });
  const summary = [
    el("h2.name", sourceName(source)),
    badge(health),
    shedding,
    el("span.settings", KINDS[kind].describe(source)),
  ];
  return fold(`${kind}.card.is-${health.tone}`, sourceKey(source), summary, () =>
    el(
      "div.body",
      currentFindings(source, report.time),
      changePanel(changes, "until the process restarts", source),
      tenantPanel(source.findings.find(({ tenants }) => tenants)?.tenants, "just now"),
      liveCharts(source),
      episodePanel(episodes, report.time, source),
      KINDS[kind].details(source, report),
    ),
  );
}

function chip(source) {
  const { health } = source;
  return el(
    `a.chip.is-${health.tone}`,
    { href: address(source), "data-key": sourceKey(source) },
    el("b.name", sourceName(source)),
    el(`span.${health.tone}`, health.label),
  );
}

function noPools() {
  const hint = "A pool appears here as soon as it is built. If you expected one, check that it joined the ";
  return el(
    "div.empty",
    el("h2", "No pools yet"),
    el("p", hint, el("code", "Registry"), " that these routes were given."),
  );
}

/** `filter` is a part of the names to show. */
function overview(report, filter) {
  const all = report.sources;
  const shown = all.filter(({ name }) => name.toLowerCase().includes(filter.trim().toLowerCase()));
  const search = { type: "search", placeholder: "Filter by name", "aria-label": "Filter the pools by name" };
  const index = el(
    "nav",
    { "aria-label": "Pools" },
    (all.length > MOST_OPEN_CARDS || filter !== "") && el("input", search),
    el("div.chips", shown.length > 0 ? shown.map(chip) : el("p.faint", "No pool has that in its name.")),
  );
  chartedPoints.clear();
  return [
    recordFault(report),
    lately(report),
    all.length === 0 ? noPools() : all.length > 1 && index,
    ...shown.map((source) => card(source, report)),
    ...processCards(report),
    recordFooter(report),
  ].filter(Boolean);
}
