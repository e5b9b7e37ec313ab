// What went wrong lately: each pool's episodes, and the latest of them all for the top of the page.

const LATELY_SHOWN = 3;
const LATELY_LISTED = 50;
const WAYS = ["rejected", "evicted", "expired", "failed"];

function lostCount({ rejected, evicted, expired }) {
  return rejected + evicted + expired;
}

/** An ongoing episode goes by what holds now, as its pool does. `current` are the pool's findings. */
function episodeLabel({ end, findings }, current) {
  const cause = (end == null && current[0]) || findings[0];
  return cause ? findingLabel(cause) : "Lost work";
}

function episodeCost({ lost, longest_wait_seconds: wait }) {
  const [gone, failed] = [sum(lost, lostCount), sum(lost, (task) => task.failed)];
  return line([
    gone > 0 ? `${plural(gone, "task")} lost` : !failed && "nothing lost",
    failed > 0 && `${plural(failed, "run")} failed`,
    wait >= 0.01 && `waits up to ${duration(wait)}`,
  ]);
}

function episodeTime({ start, end }, now) {
  const about = (seconds) => duration(Math.max(1, Math.round(seconds)));
  if (end == null) return `since ${clock(start)}, for ${about(now - start)}`;
  return `${clock(start, TIME_OF_DAY)} to ${clock(end)}, for ${about(end - start)}, ended ${about(now - end)} ago`;
}

function episodeLine(episode, now, current) {
  const isOngoing = episode.end == null;
  return [
    badge(isOngoing ? { tone: "bad", label: "Ongoing" } : { tone: "off", label: "Over" }),
    el("b.cause", episodeLabel(episode, current)),
    el("span.cost", episodeCost(episode)),
    el("span.time", episodeTime(episode, now)),
  ];
}

function holderWords({ holders }) {
  return holders.map(({ task, share }) => `${task} ${percent(share)}`).join(", ");
}

function episodeText(name, episode) {
  const { start, end, lost, holders, findings } = episode;
  const loss = (name) =>
    `  "${name.task}": ${line(
      WAYS.map((way) => name[way] > 0 && `${name[way]} ${way}`),
      ", ",
    )}`;
  const lines = [
    episodeCost(episode),
    ...lost.map(loss),
    holders.length > 0 && `workers held by: ${holderWords(episode)}`,
    ...findings.flatMap(findingLines),
  ];
  return message(name, end == null ? `since ${utc(start)}` : `from ${utc(start)} to ${utc(end)}`, lines, episode);
}

/** An incident's own totals count from the pool's start, so they are left out. */
function incidentFold(name, incident) {
  const { time, task, reason, stats, config } = incident;
  const summary = [
    el("span.time", clock(time)),
    el(
      "span",
      el("b.name", task),
      ` did not fit (${words(reason)}), with ${amount(stats.active_threads)} running`,
      ` and ${amount(stats.queued)} queued`,
    ),
  ];
  const body = () => el("div.frozen", el("p.faint", settings(config, stats)), activity(incident));
  return fold("incident", keyOf("incident", name, time), summary, body);
}

function isDuring({ start, end }, { time }) {
  return time >= start - 1 && time <= (end ?? Infinity) + 1;
}

function episodeFold({ name, incidents, findings }, episode, now) {
  const key = episodeKey(name, episode);
  const ways = WAYS.map((way) => [capitalized(way), "bad", (task) => task[way]]);
  const losses = () => countTable(episode.lost, ({ task }) => task, ways);
  const body = () =>
    el(
      "div.story",
      el(
        "p.actions",
        el("span.holders", episode.holders.length > 0 && ["Workers were held by ", el("b.name", holderWords(episode))]),
        el("a", { href: address(name, episode) }, "Link"),
        copyButton(keyOf("copy", key), "episode", episodeText(name, episode)),
      ),
      findingList(episode.findings, key, el("span.faint", "at its worst")),
      episode.lost.length > 0 && panel("losses", "Lost and failed", "in this episode", losses()),
      incidents.filter((incident) => isDuring(episode, incident)).map((incident) => incidentFold(name, incident)),
    );
  return fold("episode", key, episodeLine(episode, now, findings), body);
}

function episodeList(pool, now) {
  const { name, episodes, incidents } = pool;
  const entries = episodes.map((episode) => episodeFold(pool, episode, now)).reverse();
  const apart = incidents.filter((incident) => !episodes.some((episode) => isDuring(episode, incident)));
  const others = apart.map((incident) => incidentFold(name, incident)).reverse();
  return [
    entries.length > 0 && panel("episodes", "Episodes", "newest first", entries),
    others.length > 0 && panel("incidents", "Incidents", "the pool as it was when it began to turn work away", others),
  ];
}

/** `pools` are in the order of their cards, which the ongoing episodes keep. */
function lately(pools, now) {
  const all = pools.flatMap((pool) => pool.episodes.map((episode) => ({ pool, episode })));
  all.sort((a, b) => (b.episode.end ?? now + 1) - (a.episode.end ?? now + 1));
  const entry = ({ pool: { name, findings }, episode }) => {
    const isDiagnosed = episode.end == null && findings.length > 0;
    const attributes = { href: address(name, isDiagnosed ? null : episode), "data-key": episodeKey(name, episode) };
    const [state, ...rest] = episodeLine(episode, now, findings);
    // The finding of an ongoing episode is on its pool's card, with the figures of the moment.
    const story = !isDiagnosed && episode.findings.length > 0 && el("span.gist", episode.findings[0].summary);
    return el("a.entry", attributes, state, el("b.name", name), rest, story);
  };
  const rest = all.slice(LATELY_SHOWN, LATELY_SHOWN + LATELY_LISTED);
  const more = () => fold("more", "lately", `${rest.length} more`, () => rest.map(entry));
  const heading = el("h2", "Lately");
  return (
    all.length > 0 &&
    el("section.lately", heading, el("div", all.slice(0, LATELY_SHOWN).map(entry), rest.length > 0 && more()))
  );
}
