// Changing a pool's settings: trying the size that a finding suggests, the list of changes, and undoing one.

const CHANGES_LISTED = 5;

const tokenDialog = document.getElementById("token");
/** It is never stored, so it goes with the page. */
let token = null;
/** The latest change asked for: its button's `key`, and then its `fault`, or the time that it was made `at`. */
let attempt = null;

/** What lets `pool` reach that many threads, as its findings' advice has it. Empty if it can already. */
function sizeSettings({ config, stats }, threads) {
  const { growth, queue, monitor } = config;
  const growsByItself = growth === "adaptive" ? monitor : growth === "before_queueing" || queue === "handoff";
  const keys = growsByItself && stats.scheduled == null ? ["max_threads"] : ["core_threads", "max_threads"];
  return keys.filter((key) => config[key] < threads).map((key) => ({ key, old: config[key], new: threads }));
}

function settingWords({ key, old, new: now }) {
  const text = (value) => (value == null ? "none" : typeof value === "string" ? value : JSON.stringify(value));
  return `${key} ${text(old)} → ${text(now)}`;
}

function isSameValue(a, b) {
  return JSON.stringify(a ?? null) === JSON.stringify(b ?? null);
}

/** The latest change that no later one has reversed, if its settings still stand. */
function undoable({ changes, config }) {
  const reverses = (later, { settings }) =>
    later.settings.length === settings.length &&
    later.settings.every((a) => settings.some((b) => a.key === b.key && isSameValue(a.new, b.old)));
  const standing = [];
  for (const change of changes) {
    if (standing.length > 0 && reverses(change, standing.at(-1))) standing.pop();
    else standing.push(change);
  }
  // The key of one task's limit is `limit_running.NAME`, and the name may have dots of its own.
  const value = (key) => {
    const [setting, name] = key.split(/\.(.*)/s);
    return name == null ? config[setting] : config[setting]?.[name];
  };
  return standing.at(-1)?.settings.every((each) => isSameValue(value(each.key), each.new)) ? standing.at(-1) : null;
}

/** Nothing is changed on the strength of old figures, or while the last change has yet to show in them. */
function mayChange() {
  const isPending = attempt != null && attempt.fault == null && !(latest.time >= attempt.at);
  return !paused && !outage && !isPending;
}

function changeButton(key, label, { name }, settings) {
  const attributes = {
    type: "button",
    title: settings.map(settingWords).join(", "),
    "data-key": key,
    "data-change": JSON.stringify({ name, settings }),
    // A disabled button would lose the focus.
    "aria-disabled": !mayChange(),
  };
  const fault = attempt?.key === key && attempt.fault;
  return [el("button.change", attributes, label), fault && el("span.refusal", { role: "alert" }, fault)];
}

/** A button where `pool` can be changed, and otherwise a remark. */
function sizeOffer(threads, pool) {
  const label = `Try ${plural(threads, "thread")}`;
  const settings = pool.is_changeable ? sizeSettings(pool, threads) : null;
  if (settings?.length === 0) return null;
  return el(
    "p.offer",
    settings ? changeButton(keyOf("try", pool.name), label, pool, settings) : badge({ tone: "good", label }),
  );
}

/** With `pool`, these are its own changes, and otherwise each names its pool. */
function changePanel(changes, note, pool) {
  const latestStanding = pool?.is_changeable && undoable(pool);
  const row = (change) => {
    const { time, settings, peer, forwarded_for: claimed } = change;
    const back = settings.map(({ key, old, new: now }) => ({ key, old: now, new: old }));
    return el(
      "li",
      { "data-key": time },
      !pool && el("b.name", change.pool),
      el("code.name", settings.map(settingWords).join(", ")),
      change === latestStanding && changeButton(keyOf("undo", pool.name), "Undo", pool, back),
      el("span.time.name", line([clock(time), peer && `from ${peer}`, claimed && `for ${claimed}`], " ")),
    );
  };
  const listed = changes.filter((change, at) => at >= changes.length - CHANGES_LISTED || change === latestStanding);
  return listed.length > 0 && panel("changes", "Changed settings", note, el("ul", listed.map(row).reverse()));
}

/** Gives what the reader typed, or `null` if they gave up. */
function askForToken(name, settings, wasWrong) {
  const input = tokenDialog.querySelector("input");
  patch(tokenDialog.querySelector("div"), [
    el("h2", "Change ", el("span.name", name)),
    el("p", el("code.name", settings.map(settingWords).join(", "))),
    el(
      `p.${wasWrong ? "bad" : "faint"}`,
      wasWrong ? "That token is not valid." : "The change lasts until the process restarts.",
    ),
  ]);
  tokenDialog.returnValue = "";
  tokenDialog.showModal();
  return new Promise((resolve) => {
    tokenDialog.onclose = () => {
      resolve(tokenDialog.returnValue === "change" ? input.value.trim() : null);
      input.value = "";
    };
  });
}

async function makeChange(key, { name, settings }) {
  if (!mayChange()) return;
  // The process whose figures the reader saw. Any other refuses the change.
  const { process } = latest;
  const send = () =>
    patchConfig(name, Object.fromEntries(settings.map((each) => [each.key, each.new])), process, token);
  attempt = { key };
  draw();
  // With no token yet, the browser sends the password with which the page was opened, if there was one.
  let answer = await send();
  while (answer.needsToken && (token = await askForToken(name, settings, token != null))) answer = await send();
  attempt = answer.needsToken ? null : { key, fault: answer.fault, at: answer.change?.time };
  draw();
}
