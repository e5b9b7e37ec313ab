// Polling, and the page as a whole.

const POLL_MS = 1000;
/** Rates need two reports, so the second is asked for early: just after the service's cache has expired. */
const FIRST_POLL_MS = 300;
const PATIENCE_MS = 10_000;
/** Beside this page, whatever its prefix and with or without a trailing slash. */
const SOURCE = `${location.origin}${location.pathname.replace(/\/$/, "")}.json`;

const main = document.querySelector("main");
const [summaryLine, connection, outageBanner, pauseButton] = ["summary", "connection", "outage", "pause"].map((id) =>
  document.getElementById(id),
);

let report = null;
let outage = null;
let pointer = null;
let isPaused = false;

function drawPools() {
  if (report.pools.length === 0) {
    return [
      el(
        "div.empty",
        el("h2", "No pools yet"),
        el(
          "p",
          "A pool appears here as soon as it is built. If you expected one, check that it joined the ",
          el("code", "Registry"),
          " that these routes were given.",
        ),
      ),
    ];
  }
  const ranks = new Map(report.pools.map(({ name }) => [name, recentRank(histories.get(name))]));
  const pools = [...report.pools].sort((a, b) => ranks.get(b.name) - ranks.get(a.name));
  const index = pools.length > 1 ? [el("nav", { "aria-label": "Pools" }, pools.map(chip))] : [];
  return [...index, ...pools.map((pool) => card(pool, report, pointer))];
}

function draw() {
  const [tone, label] = outage ? ["bad", "Disconnected"] : isPaused ? ["off", "Paused"] : ["good", "Live"];
  patch(connection, [badge({ tone, label })]);
  pauseButton.textContent = isPaused ? "Resume" : "Pause";
  main.classList.toggle("stale", outage != null);
  outageBanner.hidden = outage == null;
  patch(outageBanner, [
    el("b", outage),
    el("span", report && ` These figures are from ${clock(report.time)}.`, " Retrying."),
  ]);
  if (!report) return;

  const troubled = [...histories.values()].filter(({ points }) => points.at(-1).health.rank > 0).length;
  const attention = troubled > 0 && el("b.bad", ` · ${troubled} ${troubled === 1 ? "needs" : "need"} attention`);
  patch(summaryLine, [el("span", `${location.host} · ${plural(report.pools.length, "pool")}`, attention)]);
  document.title = `${troubled ? `(${troubled}) ` : ""}Pools on ${location.host}`;
  patch(main, drawPools());
}

async function fetchReport() {
  try {
    const response = await fetch(SOURCE, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok
      ? { fresh: await response.json() }
      : { fault: `The service answered with status ${response.status}.` };
  } catch {
    return { fault: "The service is not answering." };
  }
}

async function poll(pause) {
  const { fresh, fault } = isPaused ? {} : await fetchReport();
  setTimeout(poll, pause, POLL_MS);
  if (isPaused) return;
  outage = fault;
  if (fresh) {
    remember(fresh);
    report = fresh;
  }
  draw();
}

function setFold(key, isOpen) {
  foldChoices.set(key, isOpen);
  draw();
}

main.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentNode;
  const key = event.target.closest(".chip")?.dataset.key;
  if (details) {
    event.preventDefault();
    setFold(details.dataset.key, !details.open);
  } else if (key) {
    setFold(key, true);
    [...main.children].find((card) => card.dataset.key === key).scrollIntoView();
  }
});

function followPointer({ target, clientX }) {
  const box = target.closest(".chart svg")?.getBoundingClientRect();
  if (!box && !pointer) return;
  pointer = box && { key: target.closest(".pool").dataset.key, across: (clientX - box.left) / box.width };
  draw();
}
main.addEventListener("pointermove", followPointer);
main.addEventListener("pointerleave", followPointer);

pauseButton.addEventListener("click", () => {
  isPaused = !isPaused;
  draw();
});

poll(FIRST_POLL_MS);
