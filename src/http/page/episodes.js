// What went wrong lately: each source's episodes, and the latest of them all for the top of the page.

const RECENT_EPISODES_SHOWN = 3;
const RECENT_EPISODES_LISTED = 50;
const WAYS = ["rejected", "evicted", "expired", "failed"];

/** An earlier process's episode with no end was going on when that process was last seen. */
function isOngoing({ end, process }) {
  return end == null && process == null;
}

/** An ongoing episode goes by what holds now, as its source does. `current` are the source's findings. */
function episodeLabel(episode, current = []) {
  const cause = (isOngoing(episode) && current[0]) || episode.findings[0];
  return cause ? findingLabel(cause) : "Lost work";
}

function episodeCost(episode) {
  return KINDS[episode.source.kind].cost(episode);
}

function episodeTime(episode, now) {
  const [{ start, end }, last] = [episode, lastKnown(episode)];
  const about = (seconds) => duration(Math.max(1, Math.round(seconds)));
  if (isOngoing(episode)) return `since ${clock(start)}, for ${about(now - start)}`;
  const ending = `${end == null ? "still ongoing when last seen" : "ended"} ${about(now - last)} ago`;
  return `${clock(start, TIME_OF_DAY)} to ${clock(last)}, for ${about(last - start)}, ${ending}`;
}

/** A link can land on this line with nothing else in view, so it says whose episode it is. */
function episodeLine(episode, now, current) {
  const own = isOngoing(episode) ? { tone: "bad", label: "Ongoing" } : { tone: "off", label: "Ended" };
  return [
    badge(episode.process ? { tone: "earlier", label: processLabel(episode) } : own),
    el("b.name", sourceName(episode.source)),
    el("b.cause", episodeLabel(episode, current)),
    el("span.cost", episodeCost(episode)),
    el("span.time", episodeTime(episode, now)),
  ];
}

function holderWords({ holders }) {
  return holders.map(({ task, share }) => `${task} ${percent(share)}`).join(", ");
}

function episodeText(episode) {
  const { source, start, end, lost, holders, findings } = episode;
  const loss = (name) =>
    `  "${name.task}": ${line(
      WAYS.map((way) => name[way] > 0 && `${name[way]} ${way}`),
      ", ",
    )}`;
  const lines = [
    episodeCost(episode),
    ...lost.map(loss),
    holders.length > 0 && `workers held by: ${holderWords(episode)}`,
    ...tenantLines(episode.tenants),
    ...findings.flatMap((finding) => findingLines({ ...finding, tenants: [] })),
  ];
  const until = !isOngoing(episode) && `${end == null ? "until at least" : "to"} ${utc(lastKnown(episode))}`;
  return message(source, until ? `from ${utc(start)} ${until}` : `since ${utc(start)}`, lines, episode);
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

/** `source` is left out for another process's episode. */
function episodeFold(episode, now, source) {
  const key = episodeKey(episode);
  const incidents = source?.incidents?.filter((incident) => isDuring(episode, incident)) ?? [];
  const ways = WAYS.map((way) => [capitalized(way), "bad", (task) => task[way]]);
  const losses = () => countTable(episode.lost, ({ task }) => task, ways);
  const body = () =>
    el(
      "div.story",
      el(
        "p.actions",
        el("span.holders", episode.holders.length > 0 && ["Workers were held by ", el("b.name", holderWords(episode))]),
        el("a", { href: address(episode.source, episode) }, "Link"),
        copyButton(keyOf("copy", key), "episode", episodeText(episode)),
      ),
      findingList(episode.findings, key, el("span.faint", "at its worst")),
      episodeCharts(episode, source),
      tenantPanel(episode.tenants, "in this episode"),
      episode.lost.length > 0 && panel("losses", "Lost and failed", "in this episode", losses()),
      incidents.map((incident) => incidentFold(source.name, incident)),
    );
  return fold("episode", key, episodeLine(episode, now, source?.findings), body);
}

function episodePanel(episodes, now, source) {
  const entries = episodes.map((episode) => episodeFold(episode, now, source)).reverse();
  return entries.length > 0 && panel("episodes", "Episodes", "newest first", entries);
}

/** The incidents that belong to no episode. */
function incidentPanel({ name, episodes, incidents }) {
  const apart = incidents.filter((incident) => !episodes.some((episode) => isDuring(episode, incident)));
  const entries = apart.map((incident) => incidentFold(name, incident)).reverse();
  return (
    entries.length > 0 && panel("incidents", "Incidents", "the pool as it was when it began to reject or evict tasks", entries)
  );
}

/** The sources are in the order of their cards, which the ongoing episodes keep. */
function lately({ sources, earlierEpisodes, time: now }) {
  const own = sources.flatMap(({ episodes, findings }) => episodes.map((episode) => ({ episode, findings })));
  const all = [...own, ...earlierEpisodes.map((episode) => ({ episode }))];
  all.sort((a, b) => (lastKnown(b.episode) ?? now + 1) - (lastKnown(a.episode) ?? now + 1));
  const entry = ({ episode, findings }) => {
    const isDiagnosed = isOngoing(episode) && findings.length > 0;
    const attributes = { href: address(episode.source, isDiagnosed ? null : episode), "data-key": episodeKey(episode) };
    // The finding of an ongoing episode is on its source's card, with the figures of the moment.
    const story = !isDiagnosed && episode.findings.length > 0 && el("span.gist", episode.findings[0].summary);
    return el("a.entry", attributes, episodeLine(episode, now, findings), story);
  };
  const rest = all.slice(RECENT_EPISODES_SHOWN, RECENT_EPISODES_SHOWN + RECENT_EPISODES_LISTED);
  const more = () => fold("more", "lately", `${rest.length} more`, () => rest.map(entry));
  const heading = el("h2", "Recent episodes");
  return (
    all.length > 0 &&
    el("section.lately", heading, el("div", all.slice(0, RECENT_EPISODES_SHOWN).map(entry), rest.length > 0 && more()))
  );
}
