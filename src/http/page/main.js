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
  const notice = (id, heading, ...rest) =>
    el("p.notice", { id, "data-key": id }, el("b", heading), " ", line(rest, " "));
  const lines = [
    paused && notice("paused", "Paused.", dated, !outage && "Recording continues."),
    outage &&
      notice("outage", outage.fault, !paused && dated, outage.remedy ?? (!paused && !outage.isSlow && "Retrying.")),
    newProcess && newProcessNotice(latest),
    missing && notice("missing", missing),
  ];
  patch(notices, lines.filter(Boolean));
  if (!report) return;

  const { sources, process, uptime_seconds: uptime } = report;
  const troubled = sources.filter(({ health }) => health.rank >= RANK.delayed).length;
  const attention = troubled > 0 && el("b.bad", ` · ${troubled} ${troubled === 1 ? "needs" : "need"} attention`);
  const pools = sources.filter(({ kind }) => kind === "pool").length;
  const started = process.start && `Process ${process.pid}, started ${clock(process.start)}`;
  const facts = line([process.host, uptime != null && `up ${roughly(uptime)}`, plural(pools, "pool")]);
  patch(summaryLine, [el("span.name", { title: started }, facts, attention)]);
  timeLine.textContent = clock(report.time);
  document.title = `${troubled ? `(${troubled}) ` : ""}Pools on ${process.host}`;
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

/** Whether it got any. */
async function loadPoints(source, { process }) {
  const { name, kind } = source;
  const { data } = await ask(`?${new URLSearchParams({ history: name, ...(kind !== "pool" && { kind }) })}`);
  // The answer may come from a process that has just taken over the address.
  if (!data || data.process?.id !== process.id) return false;
  for (const report of [latest, shownReport()].filter((each) => each.process.id === process.id)) {
    const own = report.sources.find((each) => sourceKey(each) === sourceKey(source));
    const until = data.history.filter(({ time }) => time <= report.time);
    if (own) Object.assign(own, withPoints(own, spliced(own.points, until), false));
  }
  return true;
}

async function loadRecordedPoints({ recordId }) {
  const { data } = await ask(`?${new URLSearchParams({ earlier: recordId })}`);
  if (data) recordedPoints.set(recordId, data.history);
  return data != null;
}

/** Fills in the past of the open cards and episodes, one after another. */
async function loadHistory(report) {
  if (isLoadingHistory) return;
  isLoadingHistory = true;
  let hasLoaded = false;
  // A pause can hold the report of a process that has gone.
  for (const source of report.process.id === latest.process.id ? report.sources : []) {
    if (source.haveGap && foldChoices.get(sourceKey(source)) && (await loadPoints(source, report))) hasLoaded = true;
  }
  for (const episode of report.earlierEpisodes.filter(({ recordId }) => recordId && !recordedPoints.has(recordId))) {
    if (foldChoices.get(episodeKey(episode)) && (await loadRecordedPoints(episode))) hasLoaded = true;
  }
  // While the flag is still set, so that a request that failed waits for the next poll.
  if (hasLoaded) draw();
  isLoadingHistory = false;
}

function takeIn(data) {
  const previous = latest;
  latest = digest(data, previous);
  noteProcess(latest, previous);
  if (previous?.process.id !== latest.process.id) attempt = null;
  if (!paused) openWorstCards(latest.sources);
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
  if (data) takeIn(data);
  if (isFirst || (missing && !addressed(shownReport()).missing)) goToAddress();
  else draw();
}

function goToAddress() {
  if (!latest) return;
  const target = addressed(shownReport());
  missing = target.missing;
  if (target.keys.length > 0) {
    for (const input of main.querySelectorAll("nav input")) input.value = "";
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

addEventListener("click", (event) => {
  const selectors = ["summary", "a", ".copy", "[data-change]", "#dismiss"];
  const [summary, link, copy, change, dismiss] = selectors.map((selector) => event.target.closest(selector));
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
  } else if (change) {
    makeChange(change.dataset.key, JSON.parse(change.dataset.change));
  } else if (dismiss) {
    newProcess = null;
    draw();
    pauseButton.focus();
  } else if (!event.target.closest(".plot")) {
    // On a click and not on a touch, so that scrolling on to the next chart keeps the second.
    moveCursor(null);
  }
});

main.addEventListener("input", ({ target }) => {
  filter = target.value;
  draw();
});

function moveCursor(to) {
  if (to?.key === cursor?.key && to?.time === cursor?.time) return;
  cursor = to;
  draw();
}

function followPointer({ type, target, clientX, pointerType }) {
  const [box, wasPointing] = [target.closest(".plot")?.getBoundingClientRect(), isPointing];
  isPointing = box != null && pointerType === "mouse";
  if (box) moveCursor(cursorAt(target.closest(".charts").dataset.key, (clientX - box.left) / box.width));
  else if (wasPointing) moveCursor(null);
}

// A finger that lands on a chart to scroll the page has not picked a second.
let cursorBeforeTouch = null;
main.addEventListener("pointerdown", () => (cursorBeforeTouch = cursor));
main.addEventListener("pointercancel", () => moveCursor(cursorBeforeTouch));
for (const type of ["pointerdown", "pointermove", "pointerleave"]) main.addEventListener(type, followPointer);

main.addEventListener("keydown", (event) => {
  const isOurs = event.target.matches(".charts") && !(event.altKey || event.ctrlKey || event.metaKey);
  const to = isOurs ? cursorAfter(event.target.dataset.key, event) : undefined;
  if (to === undefined) return;
  event.preventDefault();
  isPointing = false;
  moveCursor(to);
});

// The browser scrolls the focus into view below this padding. Notices and the window's width change the header's height.
const padBelowHeader = () => (document.documentElement.style.scrollPaddingTop = `${headerBottom() + HEADER_GAP_PX}px`);
new ResizeObserver(padBelowHeader).observe(document.getElementById("top"));
// It does not scroll to something tall while any of it is in view.
addEventListener("keydown", ({ key }) => key === "Tab" && requestAnimationFrame(uncoverFocus));

main.addEventListener("focusin", ({ target }) => {
  if (cursor && !target.matches(".charts, .back")) moveCursor(null);
});

pauseButton.addEventListener("click", () => {
  paused = paused ? null : latest;
  draw();
});

poll(FIRST_POLL_MS);
