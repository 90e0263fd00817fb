// Views describe elements with h, and render changes only what differs, so that focus,
// selection and scroll outlive a refresh. Strings become text nodes, never markup.
import { printable } from "./format.js";

const described = new WeakMap();

// h describes an element. Props are attributes, except for key (identity among siblings), on* (handlers), value,
// and vars (CSS variables, since the content security policy forbids style attributes).
export function h(tag, props, ...children) {
  return { tag, props: props ?? {}, children };
}

export function render(parent, children) {
  const wanted = identify([children].flat(Infinity));
  const present = new Map();
  for (const node of [...parent.childNodes]) {
    const { identity } = described.get(node);
    if (wanted.has(identity)) present.set(identity, node);
    else if (!inUse(node)) node.remove();
  }
  let next = parent.firstChild;
  for (const [identity, child] of wanted) {
    while (next && !wanted.has(described.get(next).identity)) next = next.nextSibling;
    const node = present.get(identity) ?? (child.tag ? document.createElement(child.tag) : new Text());
    update(node, child, identity);
    if (node === next) next = next.nextSibling;
    else if (node.isConnected && node.contains(document.activeElement)) next = moveAside(next, node);
    else parent.insertBefore(node, next);
  }
}

// identify maps identities to children. A child with no key is identified by its tag and position. Children that are
// left out, such as false, still take a position, so that showing one does not change the identity of those after it.
function identify(children) {
  const wanted = new Map();
  let place = 0;
  for (const child of children) {
    const key = child?.props?.key;
    if (key === undefined) place++;
    if (child || child === 0) wanted.set(key === undefined ? `${child.tag} ${place}` : `key ${key}`, child);
  }
  return wanted;
}

// inUse is true for a row that has the focus or a selection. Such a row stays even when it has left its list.
function inUse(node) {
  if (!node.matches?.("tr, li")) return false;
  const selection = getSelection();
  return node.contains(document.activeElement) || (selection.type === "Range" && node.contains(selection.anchorNode));
}

// Moving the focused element would blur it, so moveAside moves the elements before it to after it instead.
function moveAside(first, focused) {
  const before = [];
  for (let node = first; node !== focused; node = node.nextSibling) before.push(node);
  focused.after(...before);
  return first;
}

function update(node, child, identity) {
  const old = described.get(node)?.child;
  if (old === child) return;
  described.set(node, { child, identity });
  if (!child.tag) {
    node.data = printable(String(child));
    return;
  }
  const was = old?.props ?? {};
  if (child.children.length || old?.children.length) render(node, child.children);
  for (const name in was) if (!(name in child.props)) set(node, name, undefined, was[name]);
  for (const name in child.props) if (child.props[name] !== was[name]) set(node, name, child.props[name], was[name]);
}

function set(element, name, value, was) {
  if (name === "key") return;
  if (name === "vars") {
    for (const v in { ...was, ...value }) if (value?.[v] !== was?.[v]) element.style.setProperty(`--${v}`, value?.[v] ?? "");
  } else if (name.startsWith("on")) {
    element[name] = value;
  } else if (name === "value") {
    if (element.value !== value || element.localName === "option") element.value = value ?? "";
  } else if (value === false || value === undefined || value === null) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : printable(String(value)));
  }
}
