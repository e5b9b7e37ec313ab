// Building and updating elements. Strings only ever become text nodes and attribute values.

const SVG_TAGS = new Set(["svg", "path"]);

/** `el("td.num", {title}, ...children)`. The attributes are optional, and `false` or `null` leaves anything out. */
function el(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElementNS(`http://www.w3.org/${SVG_TAGS.has(tag) ? "2000/svg" : "1999/xhtml"}`, tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const isShown = (value) => value !== false && value != null;
  for (const [name, value] of Object.entries(attributes)) {
    if (isShown(value)) node.setAttribute(name, value);
  }
  node.classList.add(...classes.filter(Boolean));
  node.append(...rest.flat(Infinity).filter(isShown));
  return node;
}

/** Gives `parent` these children, keeping the nodes that it has, so that focus, scrolling and selection survive. */
function patch(parent, children) {
  const identity = (node) => `${node.nodeName} ${node.classList?.[0]} ${node.dataset?.key}`;
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.get(identity(node))?.push(node)) spare.set(identity(node), [node]);
  }
  const nodes = children.map((fresh) => {
    const kept = spare.get(identity(fresh))?.shift();
    return kept ? update(kept, fresh) : fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving a node takes the focus from it, so the others move around the one that has it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patch(node, [...fresh.childNodes]);
  return node;
}

/** A key for `data-key`, which no name can make equal to another. */
function keyOf(...parts) {
  return JSON.stringify(parts);
}

/** Whether each fold is open, by key. */
const foldChoices = new Map();

/** A `details` element. Its body is built only while it is open. */
function fold(classes, key, summary, body) {
  const isOpen = foldChoices.get(key) ?? false;
  return el(`details.${classes}`, { "data-key": key, open: isOpen && "" }, el("summary", summary), isOpen && body());
}
