// The processes that have answered at this address: a restart, and what the earlier ones left.

const EARLIER_EPISODES_KEPT = 50;

const processesSeen = new Set();
/**
 * Until it is dismissed: the latest new `process`, whether it `isRestart` or ran beside the one before, how many
 * `restarts` there have been in a row, and the ids of the processes that were `replaced`.
 */
let newProcess = null;

function noteProcess({ process }, previous) {
  if (previous && !processesSeen.has(process.id)) {
    const isRestart = !(process.start < previous.time);
    const restarts = isRestart ? 1 + (newProcess?.restarts ?? 0) : 0;
    newProcess = { process, isRestart, restarts, replaced: [...(newProcess?.replaced ?? []), previous.process.id] };
  }
  processesSeen.add(process.id);
}

function isSameEpisode(a, b) {
  return a.process.id === b.process.id && sourceKey(a.source) === sourceKey(b.source) && isSameStart(a, b);
}

function lastKnown({ end, last_seen: lastSeen }) {
  return end ?? lastSeen;
}

/**
 * The episodes of other processes, oldest first: those in the service's record, and those that this page saw itself.
 * Each has its `process`, and was `last_seen` at some time. One with a `recordId` has points that the service can give.
 */
function earlierEpisodes(report, previous) {
  const { process, time } = previous ?? report;
  const seenLive = process.id === report.process.id ? [] : previous.sources.flatMap(({ episodes }) => episodes);
  const kept = [
    ...(previous?.earlierEpisodes ?? []).map((episode) => ({ ...episode, recordId: null })),
    ...seenLive.map((episode) => ({ ...episode, process, last_seen: time, hasEnded: report.process.start >= time })),
  ];
  const recorded = report.earlier.episodes.map(({ id, kind, pool: name, ...rest }) => {
    // A later release may have recorded a kind that this one lacks.
    const episode = { ...rest, source: { kind: Object.hasOwn(KINDS, kind) ? kind : "executor", name } };
    const own = kept.find((each) => isSameEpisode(each, episode));
    // The record is written a moment late, so the page may have seen more.
    const latest = own?.last_seen > episode.last_seen && episode.end == null ? own : episode;
    return { ...latest, id: own?.id ?? episodeId(episode), points: own?.points ?? [], recordId: id, hasEnded: true };
  });
  // A load balancer can lead back to a process, which then tells of its episodes itself.
  const isOnlyKept = (own) =>
    own.process.id !== report.process.id && !recorded.some((each) => isSameEpisode(each, own));
  const all = [...kept.filter(isOnlyKept), ...recorded];
  return all.sort((a, b) => lastKnown(a) - lastKnown(b)).slice(-EARLIER_EPISODES_KEPT);
}

/** A process that ran beside this one may be a replica that still runs. */
function processLabel({ hasEnded }) {
  return hasEnded ? "Earlier process" : "Another process";
}

function processWords({ host, pid }) {
  return line([host, pid != null && `pid ${pid}`]);
}

function processKey({ id }) {
  return keyOf("process", id);
}

function newProcessNotice({ earlierEpisodes }) {
  const { process, isRestart, restarts, replaced } = newProcess;
  const at = process.start ? ` at ${clock(process.start)}` : "";
  const [heading, detail] = isRestart
    ? [`The service restarted${restarts > 1 ? ` ${restarts} times, last` : ""}${at}.`]
    : ["A different process is answering.", " It was already running, so this is a deploy or a load balancer."];
  const last = earlierEpisodes.findLast((episode) => episode.end == null && replaced.includes(episode.process.id));
  const link =
    last &&
    el("a", { href: address(last.source, last) }, el("span.name", sourceName(last.source)), ` · ${episodeLabel(last)}`);
  return el(
    "p.notice",
    { id: "restart", "data-key": "restart" },
    el("span", el("b", heading), detail, link && [" Before that: ", link]),
    el("button", { id: "dismiss", type: "button" }, "Dismiss"),
  );
}

/** A card for each other process that left an episode or a change of settings, newest first. */
function processCards({ earlierEpisodes, earlier, time }) {
  const processes = new Map([...earlierEpisodes, ...earlier.changes].map(({ process }) => [process.id, process]));
  const card = (process) => {
    const own = (items) => items.filter((item) => item.process.id === process.id);
    const [episodes, changes] = [own(earlierEpisodes), own(earlier.changes)];
    const summary = [
      el("h2", processLabel(episodes[0] ?? { hasEnded: true })),
      el(
        "span.faint",
        line([
          episodes.length > 0 && plural(episodes.length, "episode"),
          changes.length > 0 && plural(changes.length, "change"),
        ]),
      ),
      el("span.settings", line([processWords(process), process.start && `started ${clock(process.start)}`])),
    ];
    const body = () =>
      el("div.body", episodePanel(episodes, time), changePanel(changes, "no longer in effect"));
    return fold("process.card", processKey(process), summary, body);
  };
  return [...processes.values()].sort((a, b) => b.start - a.start).map(card);
}

function recordFault({ record }) {
  const { since, message } = record?.fault ?? {};
  return message && el("p.notice.is-bad", el("b", `Nothing has been recorded since ${clock(since)}:`), " ", message);
}

function recordFooter({ record }) {
  const unrecorded = ["Episodes are lost when this process exits. ", el("code", "Registry::record_to"), " keeps them."];
  if (!record) return el("footer", el("p", unrecorded));
  const notes = () =>
    el(
      "ul",
      record.notes.map((note) => el("li.name", note)),
    );
  return el(
    "footer",
    el("p", "Episodes are recorded in ", el("code.name", record.folder), "."),
    record.notes.length > 0 && fold("more", "notes", `${plural(record.notes.length, "note")} on its files`, notes),
  );
}
