// Views describe the page, and `patch` changes only what differs, so that an update leaves focus, selection and scroll
// alone. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";

/** What each node on the page was last made from. */
const described = new WeakMap();

/**
 * Describes an element: `h("td.number", {title}, "7")`. The attributes are optional. `key` tells an element from its
 * siblings across updates, `on...` is a handler, and whatever is `false`, `null` or `undefined` is left out.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasAttributes = rest[0]?.constructor === Object;
  const { key, ...attributes } = hasAttributes ? rest.shift() : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return new Description(tag, key ?? selector, attributes, rest);
}

class Description {
  constructor(tag, key, attributes, children) {
    Object.assign(this, { tag, key: `${tag} ${key}`, attributes, children });
  }
}

/** Makes the children of `parent` what `children` describes. */
export function patch(parent, children) {
  const focused = document.activeElement;
  const refuge = focused?.parentElement?.closest("[tabindex]");
  const selection = getSelection();
  const selected = selection.isCollapsed ? [] : [selection.anchorNode, selection.focusNode];
  patchChildren(parent, children, { focused, selected });
  // The focused row may have left its list. The keyboard then goes on from that list, not from the top of the page.
  if (focused && !focused.isConnected && refuge?.isConnected) refuge.focus({ preventScroll: true });
}

function isShown(value) {
  return value !== false && value !== null && value !== undefined;
}

function patchChildren(parent, children, inUse) {
  const spare = Map.groupBy(parent.childNodes, (node) => described.get(node)?.key ?? "text");
  const nodes = [children]
    .flat(Infinity)
    .filter((child) => isShown(child) && child !== "")
    .map((child) =>
      child instanceof Description
        ? patchElement(spare.get(child.key)?.shift() ?? create(child.tag, parent), child, inUse)
        : patchText(spare.get("text")?.shift() ?? new Text(), String(child), inUse),
    );
  for (const node of [...spare.values()].flat()) node.remove();
  arrange(parent, nodes, inUse);
}

function create(tag, parent) {
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function patchText(node, text, { selected }) {
  // A change would end the selection, so selected text waits until it is let go.
  if (node.textContent !== text && !selected.includes(node)) node.textContent = text;
  return node;
}

function patchElement(element, description, inUse) {
  const before = described.get(element)?.attributes ?? {};
  for (const name of Object.keys({ ...before, ...description.attributes })) {
    const value = description.attributes[name];
    if (value === before[name]) continue;
    if (name.startsWith("on") || name === "value") element[name] = value ?? null;
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
    else element.removeAttribute(name);
  }
  described.set(element, description);
  patchChildren(element, description.children, inUse);
  return element;
}

/** A node that is moved loses its focus and its selection, so the others are moved around the one that has them. */
function arrange(parent, nodes, { focused, selected }) {
  const holding = (inner) => nodes.find((node) => node.contains(inner));
  const fixed = [...selected, focused].map(holding).find(Boolean);
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node === fixed) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
