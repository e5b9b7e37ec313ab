// Polling, the header, and what the reader does.

const POLL_MS = 1000;
/** A pool with no history needs two reports for its rates, so the second is asked for once the service's cache expires. */
const FIRST_POLL_MS = 300;
/** Figures are no longer called live once an answer has taken this long. */
const SLOW_MS = 2000;
const COPIED_MS = 2000;

const main = document.querySelector("main");
const [summaryLine, timeLine, connection, notices, pauseButton] = [
  "summary",
  "time",
  "connection",
  "notices",
  "pause",
].map((id) => document.getElementById(id));

/** The latest report. Polling goes on during a pause, while the page shows the report `paused`. */
let latest = null;
let paused = null;
/** Why there is no later report, as `ask` says it. */
let outage = null;
let filter = "";
/** What the page's address names and the report lacks, in words. */
let missing = null;
let isLoadingHistory = false;

function shownReport() {
  return paused ?? latest;
}

function drawHeader(report) {
  const live = outage
    ? ["bad", outage.isSlow ? "Waiting" : "Disconnected"]
    : report
      ? ["good", "Live"]
      : ["off", "Connecting"];
  const [tone, label] = paused ? ["warn", "Paused"] : live;
  patch(connection, [badge({ tone, label })]);
  pauseButton.textContent = paused ? "Resume" : "Pause";
  pauseButton.disabled = !report;
  const dated = report && `These figures are from ${clock(report.time)}.`;
  const notice = (id, heading, ...rest) => el("p.notice", { id }, el("b", heading), " ", line(rest, " "));
  const lines = [
    paused && notice("paused", "Paused.", dated, !outage && "Recording goes on."),
    outage &&
      notice("outage", outage.fault, !paused && dated, outage.remedy ?? (!paused && !outage.isSlow && "Retrying.")),
    missing && notice("missing", missing),
  ];
  patch(notices, lines.filter(Boolean));
  if (!report) return;

  const troubled = report.pools.filter(({ health }) => health.rank >= RANK.delayed).length;
  const attention = troubled > 0 && el("b.bad", ` · ${troubled} ${troubled === 1 ? "needs" : "need"} attention`);
  patch(summaryLine, [el("span", `${location.host} · ${plural(report.pools.length, "pool")}`, attention)]);
  timeLine.textContent = clock(report.time);
  document.title = `${troubled ? `(${troubled}) ` : ""}Pools on ${location.host}`;
}

function draw() {
  const report = shownReport();
  keepingPlace(() => {
    drawHeader(report);
    main.classList.toggle("stale", outage != null && !paused);
    if (report) patch(main, overview(report, filter));
  });
  if (report && !outage) loadHistory(report);
}

/** Fills in the past of the open cards, one after another. */
async function loadHistory(report) {
  const wanting = report.pools.filter(({ name, haveGap }) => haveGap && foldChoices.get(poolKey(name)));
  if (isLoadingHistory || wanting.length === 0) return;
  isLoadingHistory = true;
  let hasLoaded = false;
  for (const { name } of wanting) {
    const { data } = await ask(`?${new URLSearchParams({ history: name })}`);
    if (!data) continue;
    for (const each of [latest, shownReport()]) {
      const pool = each.pools.find((pool) => pool.name === name);
      const until = data.history.filter(({ time }) => time <= each.time);
      if (pool) Object.assign(pool, { points: spliced(pool.points, until), haveGap: false });
    }
    hasLoaded = true;
  }
  // While the flag is still set, so that a request that failed waits for the next poll.
  if (hasLoaded) draw();
  isLoadingHistory = false;
}

async function poll(pause) {
  const slow = setTimeout(() => {
    outage ??= { fault: "The service is slow to answer.", isSlow: true };
    draw();
  }, SLOW_MS);
  const { data, ...fault } = await ask();
  clearTimeout(slow);
  setTimeout(poll, pause, POLL_MS);
  outage = data ? null : fault;
  const isFirst = data && !latest;
  if (data) latest = withHealth(withHistory(data, latest), latest);
  if (data && !paused) openWorstCards(latest.pools);
  if (isFirst || (missing && !addressed(shownReport()).missing)) goToAddress();
  else draw();
}

function goToAddress() {
  if (!latest) return;
  const target = addressed(shownReport());
  missing = target.missing;
  if (target.keys.length > 0) {
    for (const input of main.querySelectorAll("input")) input.value = "";
    filter = "";
  }
  target.keys.forEach((key) => foldChoices.set(key, true));
  draw();
  if (target.keys.length > 0) focusFold(target.keys.at(-1));
}

function showCopied(key) {
  copied = key;
  draw();
}

addEventListener("hashchange", goToAddress);

main.addEventListener("click", (event) => {
  const [summary, link, copy] = ["summary", "a", ".copy"].map((selector) => event.target.closest(selector));
  if (summary) {
    event.preventDefault();
    foldChoices.set(summary.parentNode.dataset.key, !summary.parentNode.open);
    draw();
  } else if (link?.hash === location.hash) {
    // The address does not change, so there is no event for it.
    event.preventDefault();
    goToAddress();
  } else if (copy && copyText(copy.dataset.text)) {
    showCopied(copy.dataset.key);
    setTimeout(showCopied, COPIED_MS, null);
  }
});

main.addEventListener("input", ({ target }) => {
  filter = target.value;
  draw();
});

function poolAround(node) {
  return shownReport().pools.find(({ name }) => poolKey(name) === node.closest(".pool").dataset.key);
}

function moveCursor(to) {
  if (to?.name === cursor?.name && to?.time === cursor?.time) return;
  cursor = to;
  draw();
}

/** Whether the pointer put the cursor where it is. One that keys or a tap put there stays when the mouse moves. */
let isPointing = false;

function followPointer({ type, target, clientX, pointerType }) {
  const box = target.closest(".plot")?.getBoundingClientRect();
  if (box) moveCursor(cursorAt(poolAround(target), (clientX - box.left) / box.width));
  else if (isPointing || type === "pointerdown") moveCursor(null);
  isPointing = box != null && pointerType === "mouse";
}
for (const type of ["pointerdown", "pointermove", "pointerleave"]) main.addEventListener(type, followPointer);

main.addEventListener("keydown", (event) => {
  const isOurs = event.target.matches(".charts") && !(event.altKey || event.ctrlKey || event.metaKey);
  const to = isOurs ? cursorAfter(poolAround(event.target), event) : undefined;
  if (to === undefined) return;
  event.preventDefault();
  isPointing = false;
  moveCursor(to);
});

main.addEventListener("focusin", ({ target }) => {
  if (cursor && !target.matches(".charts")) moveCursor(null);
});

pauseButton.addEventListener("click", () => {
  paused = paused ? null : latest;
  draw();
});

poll(FIRST_POLL_MS);
