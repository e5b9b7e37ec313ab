// A finding on the page, and as text to send to someone.

/** The key of the button that has just copied its text. */
let copied = null;

function copyButton(key, what, text) {
  const attributes = { type: "button", "data-key": key, "data-text": text, title: `Copy this ${what} as text` };
  return el("button.copy", attributes, copied === key ? "Copied" : "Copy");
}

/** `navigator.clipboard` exists only on HTTPS and localhost, and this page is often served on neither. */
function copyText(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const hasCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return hasCopied;
}

/** Says where and when before `lines`, and ends with the address. */
function message(source, when, lines, episode) {
  const { host, pid } = episode?.process ?? shownReport().process;
  const where = episode?.process
    ? `${host} (${line([processLabel(episode).toLowerCase(), pid && `pid ${pid}`], ", ")})`
    : host;
  const link = `${location.origin}${location.pathname}${address(source, episode)}`;
  return line([`${capitalized(KINDS[source.kind].noun)} "${source.name}" on ${where}, ${when}`, lines, link], "\n");
}

function findingLines({ code, summary, evidence, stacks, culprits, tenants, advice }) {
  return [
    `${code}: ${summary}`,
    ...evidence.map((fact) => `  - ${fact}`),
    ...stacks.flatMap(stackLines),
    ...culprits.map(({ name, call_site, labels }) => line([`  look at: "${name}" from ${call_site}`, labels])),
    ...tenantLines(tenants).map((text) => `  ${text}`),
    `  advice: ${advice}`,
  ];
}

function findingDetail({ code, evidence, stacks, culprits, advice, suggested_threads: threads }, owner, source) {
  const culprit = ({ name, call_site, labels = [] }) =>
    el(
      "li",
      el("b.name", name),
      " from ",
      callSite(call_site),
      labels.map((text) => [" · ", el("span.label.name", text)]),
    );
  const facts = evidence.map((fact) => el("li", fact));
  return el(
    "div.detail",
    el("div", el("h4", "Evidence"), el("ul", facts)),
    el(
      "div",
      culprits.length > 0 && [el("h4", "Look at"), el("ul", culprits.map(culprit))],
      el("h4", "What to change"),
      el("p", advice),
      threads != null && source && sizeOffer(threads, source),
    ),
    stackList(stacks, keyOf(owner, code)),
  );
}

/**
 * The first is the cause, and is shown whole. The rest are folded. `owner` is the key of their source or episode, and
 * `source` is given for those that hold now.
 */
function findingList([cause, ...others], owner, action, source) {
  const other = (finding) => {
    const summary = [el("span", el("span.faint", "Also: "), finding.summary), el("code", finding.code)];
    return fold("also", keyOf(owner, finding.code), summary, () => findingDetail(finding, owner, source));
  };
  const header = () => el("header", el("h3", cause.summary), el("code", cause.code), action);
  return cause && el("section.finding", header(), findingDetail(cause, owner, source), others.map(other));
}

/** The copy links to the ongoing episode, which is still there when the findings have gone. */
function currentFindings(source, now) {
  const { findings, episodes } = source;
  const text = message(
    source,
    utc(now),
    findings.flatMap(findingLines),
    episodes.findLast(({ end }) => end == null),
  );
  const key = sourceKey(source);
  return findingList(findings, key, copyButton(keyOf("copy", key), "diagnosis", text), source);
}
