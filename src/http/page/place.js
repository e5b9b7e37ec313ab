// The reader's place: the address of a source or an episode, and keeping what is being read where it is.

/** How far the start in an episode's address may be from the start that the service gives now. */
const ADDRESS_SLACK_SECONDS = 2;
const HEADER_GAP_PX = 8;

/** Sources of different kinds may share a name. */
function sourceKey({ kind, name }) {
  return keyOf(kind, name);
}

function episodeKey({ source, id, process }) {
  // A pool's episode in this process is the plain case. Others could share its name and start.
  const rest = source.kind === "pool" && !process ? [] : [source.kind, process?.id];
  return keyOf("episode", source.name, id, ...rest);
}

/** It names no process, so it still leads to its episode after a restart. */
function address({ kind, name }, episode) {
  return `#${new URLSearchParams({ [kind]: name, ...(episode && { episode: episode.id }) })}`;
}

/** The keys of the folds that lead to what the page's address names, and in words what of it is `missing`. */
function addressed({ sources, earlierEpisodes }) {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const kind = Object.keys(KINDS).find((each) => wanted.has(each));
  if (!kind) return { keys: [] };
  const key = sourceKey({ kind, name: wanted.get(kind) });
  // A dashboard has only the label `pool` to make a link from, for executors too.
  const namesakes = sources.filter(({ name }) => name === wanted.get(kind));
  const source = namesakes.find((each) => each.kind === kind) ?? (kind === "pool" ? namesakes[0] : null);
  const distance = ({ start }) => Math.abs(start - wanted.get("episode"));
  const [episode] = [...(source?.episodes ?? []), ...earlierEpisodes]
    .filter((each) => sourceKey(each.source) === key && distance(each) < ADDRESS_SLACK_SECONDS)
    .sort((a, b) => distance(a) - distance(b));
  if (episode) return { keys: [episode.process ? processKey(episode.process) : key, episodeKey(episode)] };
  if (!source) return { keys: [], missing: `There is no ${KINDS[kind].noun} named “${wanted.get(kind)}” here.` };
  const missing = "That episode is no longer available. It is too old, or its process ended without recording it.";
  return { keys: [sourceKey(source)], missing: wanted.has("episode") && missing };
}

function focusFold(key) {
  const summary = document.querySelector(`details[data-key="${CSS.escape(key)}"] > summary`);
  summary.focus({ preventScroll: true });
  // An episode comes with its pool's name and charts if they leave it half of the window.
  const [own, card] = [summary, summary.closest(".card")].map((node) => node.getBoundingClientRect().top);
  scrollBy(0, (own - card < innerHeight / 2 ? card : own) - headerBottom() - HEADER_GAP_PX);
}

function headerBottom() {
  return document.getElementById("top").getBoundingClientRect().bottom;
}

/**
 * Runs `change`, and scrolls so that what has the focus, or else what is at the top of the window, has not moved.
 * The browser's own anchoring gives up when elements change order.
 */
function keepingPlace(change) {
  const top = (node) => node.getBoundingClientRect().top;
  const [focused, edge] = [document.activeElement, headerBottom()];
  const isReadingFocused = focused.matches("main *") && top(focused) >= edge && top(focused) < innerHeight;
  // The second point is for when the first falls between two cards.
  const atTop = scrollY > 0 ? [20, 50].map((below) => document.elementFromPoint(innerWidth / 4, edge + below)) : [];
  const anchors = [];
  const first = isReadingFocused ? focused : atTop.find((node) => node?.matches("main *"));
  // Rows come and go, so a list is held by its frame. If that goes too, so is whatever held it.
  for (
    let node = first?.closest(".scroller, .chips, .lately") ?? first;
    node?.matches("main *");
    node = node.parentNode
  ) {
    anchors.push([node, top(node)]);
  }
  const section = focused.closest(".card, .lately");
  change();
  // What had the focus may be gone, such as the button of a finding that has ended.
  if (!focused.isConnected) section?.querySelector("summary, a")?.focus({ preventScroll: true });
  const [anchor, before] = anchors.find(([node]) => node.isConnected) ?? [];
  if (anchor && Math.abs(top(anchor) - before) >= 1) scrollBy(0, top(anchor) - before);
  // A notice makes the header taller.
  if (isReadingFocused && focused.isConnected) uncoverFocus();
}

function uncoverFocus() {
  const hidden = headerBottom() - document.activeElement.getBoundingClientRect().top;
  if (document.activeElement.matches("main *") && hidden > 0) scrollBy(0, -hidden - HEADER_GAP_PX);
}
