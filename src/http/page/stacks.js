// The calls that a finding's threads were in.

const FOLDED_ORIGINS = ["std", "pool"];
const CUT = "cut here: the outer frames could not be read";

function stackTitle({ count, headline }) {
  return `${count} × ${headline || "code with no names"}`;
}

/**
 * From the task's own function inwards, each row a `kind`, a `text` and perhaps a `place`. What starts the thread is left
 * out, and an executor's dozens of frames are only counted. Of each later run of frames of std and the pool only the
 * first is named.
 */
function stackRows({ frames, is_whole: isWhole }) {
  const isFolded = (frame) => FOLDED_ORIGINS.includes(frame?.origin);
  const all = [...frames].reverse();
  const [first, own] = [all.findIndex((frame) => !isFolded(frame)), all.findIndex(({ origin }) => origin === "own")];
  const start = Math.max(first, own);
  const rows = isWhole ? [] : [{ kind: "faint", text: `… ${CUT}` }];
  if (start > first) rows.push({ kind: "faint", text: `… ${plural(start - first, "outer frame")}` });
  all.slice(Math.max(start, 0)).forEach((frame, at, shown) => {
    if (start >= 0 && isFolded(frame) && isFolded(shown[at - 1])) {
      const more = 1 + (rows.at(-1).more ? rows.pop().more : 0);
      rows.push({ kind: "faint", text: `… ${more} more`, more });
    } else {
      const text = [frame.function ?? `${frame.module}+0x${frame.offset.toString(16)}`, ...frame.aliases].join(" or ");
      const kind = isFolded(frame) ? "faint" : frame.origin === "own" ? "own" : "";
      rows.push({ kind, text, place: frame.file != null && frame.line != null && `${frame.file}:${frame.line}` });
    }
  });
  const unnamed = frames.filter((frame) => frame.origin === "unknown" && frame.build_id != null);
  const builds = new Set(unnamed.map((frame) => `${frame.module} has the build id ${frame.build_id}`));
  return [...rows, ...[...builds].map((text) => ({ kind: "faint", text }))];
}

function stackLines(stack) {
  const row = ({ text, place }) => `    ${line([text, place], " at ")}`;
  return [`  ${stackTitle(stack)}`, ...stackRows(stack).map(row)];
}

/** `owner` is the key of their finding. */
function stackList(stacks, owner) {
  const row = ({ kind, text, place }) =>
    el(`li.${kind}`, el("code", text), place && el("span.faint", " at ", callSite(place)));
  const stackFold = (stack, at) => {
    // Their order changes with their counts, so the key goes by the headline, which two may share.
    const twins = stacks.slice(0, at).filter(({ headline }) => headline === stack.headline).length;
    const threads = line(
      [...stack.threads, stack.threads.length > 0 && stack.count > stack.threads.length && "…"],
      ", ",
    );
    const summary = [el("code", stackTitle(stack)), el("span.faint.name", threads)];
    return fold("stack", keyOf(owner, stack.headline, twins), summary, () => el("ol", stackRows(stack).map(row)));
  };
  return stacks.length > 0 && el("div.stacks", el("h4", "Stacks"), stacks.map(stackFold));
}
