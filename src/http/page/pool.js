// The pools' cards: what is wrong first, then the charts, then the detail.

/** With more pools than this there is a filter, and only this many troubled ones open by themselves. */
const MOST_OPEN_CARDS = 8;
/** A pool keeps its place in the order for this long after it improves, so that the page does not jump about. */
const CALM_DOWN_SECONDS = 10;

/** Gives each pool its `health`, and the `standing` by which it is ordered. */
function withHealth(report, previous) {
  const standings = new Map(previous?.pools.map(({ name, standing }) => [name, standing]));
  const judge = (pool) => {
    const [now, held] = [health(pool, report.time), standings.get(pool.name)];
    const isHeld = held?.rank > now.rank && Math.abs(report.time - held.time) < CALM_DOWN_SECONDS;
    return { ...pool, health: now, standing: isHeld ? held : { rank: now.rank, time: report.time } };
  };
  return { ...report, pools: report.pools.map(judge).sort((a, b) => b.standing.rank - a.standing.rank) };
}

/** A card never closes by itself, since it may be being read. */
function openWorstCards(pools) {
  const least = pools.length > MOST_OPEN_CARDS ? RANK.recovered : RANK.well;
  for (const { name, health } of pools.slice(0, MOST_OPEN_CARDS)) {
    if (health.rank >= least && !foldChoices.has(poolKey(name))) foldChoices.set(poolKey(name), true);
  }
}

function describe({ stats, config }) {
  const alive = sum(Object.entries(stats.pools), ([state, count]) => (state === "terminated" ? 0 : count));
  const isEnding = !["running", "terminated"].includes(stats.state);
  return line([
    isEnding && `shutting down, with ${amount(stats.active_threads)} running and ${amount(stats.queued)} queued`,
    alive > 1 && `${alive} pools added up`,
    config && settings(config, stats),
    stats.blocked_submitters > 0 && `${plural(stats.blocked_submitters, "submitter")} blocked`,
  ]);
}

function card(pool, { time, buckets }) {
  const summary = [el("h2.name", pool.name), badge(pool.health), el("span.settings", describe(pool))];
  return fold(`pool.is-${pool.health.tone}`, poolKey(pool.name), summary, () =>
    el(
      "div.body",
      currentFindings(pool, time),
      charts(pool),
      episodeList(pool, time),
      periodicJobs(pool, time),
      taskNames(pool.stats, buckets),
      activity(pool),
    ),
  );
}

function chip({ name, health }) {
  return el(
    `a.chip.is-${health.tone}`,
    { href: address(name), "data-key": poolKey(name) },
    el("b.name", name),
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

/** All that is below the header. `filter` is a part of the names to show. */
function overview(report, filter) {
  if (report.pools.length === 0) return [noPools()];
  const pools = report.pools.filter(({ name }) => name.toLowerCase().includes(filter.trim().toLowerCase()));
  const search = { type: "search", placeholder: "Filter by name", "aria-label": "Filter the pools by name" };
  const index = el(
    "nav",
    { "aria-label": "Pools" },
    (report.pools.length > MOST_OPEN_CARDS || filter !== "") && el("input", search),
    el("div.chips", pools.length > 0 ? pools.map(chip) : el("p.faint", "No pool has that in its name.")),
  );
  const cards = pools.map((pool) => card(pool, report));
  return [lately(report.pools, report.time), report.pools.length > 1 && index, ...cards].filter(Boolean);
}
