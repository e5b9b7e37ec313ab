// The reader's place: the address of a pool or an episode, and keeping what is being read where it is.

/** How far the start in an episode's address may be from the start that the service gives now. */
const ADDRESS_SLACK_SECONDS = 2;

function poolKey(name) {
  return keyOf("pool", name);
}

function episodeKey(name, episode) {
  return keyOf("episode", name, episode.id);
}

function address(name, episode) {
  return `#${new URLSearchParams({ pool: name, ...(episode && { episode: episode.id }) })}`;
}

/** The keys of the folds that lead to what the page's address names, and in words what of it is `missing`. */
function addressed({ pools }) {
  const wanted = new URLSearchParams(location.hash.slice(1));
  if (!wanted.has("pool")) return { keys: [] };
  const pool = pools.find(({ name }) => name === wanted.get("pool"));
  if (!pool) return { keys: [], missing: `There is no pool named “${wanted.get("pool")}” here.` };
  if (!wanted.has("episode")) return { keys: [poolKey(pool.name)] };
  const distance = ({ start }) => Math.abs(start - wanted.get("episode"));
  const [episode] = pool.episodes
    .filter((each) => distance(each) < ADDRESS_SLACK_SECONDS)
    .sort((a, b) => distance(a) - distance(b));
  if (episode) return { keys: [poolKey(pool.name), episodeKey(pool.name, episode)] };
  const missing = "That episode is not kept. A pool remembers its last 16, until the process ends.";
  return { keys: [poolKey(pool.name)], missing };
}

function focusFold(key) {
  const summary = document.querySelector(`details[data-key="${CSS.escape(key)}"] > summary`);
  summary.focus({ preventScroll: true });
  // An episode comes with its pool's name and charts if they leave it half of the window.
  const [own, card] = [summary, summary.closest(".pool")].map((node) => node.getBoundingClientRect().top);
  scrollBy(0, (own - card < innerHeight / 2 ? card : own) - headerBottom() - 8);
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
  const section = focused.closest(".pool, .lately");
  change();
  // What had the focus may be gone, such as the button of a finding that has ended.
  if (!focused.isConnected) section?.querySelector("summary, a")?.focus({ preventScroll: true });
  const [anchor, before] = anchors.find(([node]) => node.isConnected) ?? [];
  if (anchor && Math.abs(top(anchor) - before) >= 1) scrollBy(0, top(anchor) - before);
}
