// Views describe elements with h, and render changes only what differs, so that focus,
// selection and scroll outlive a refresh. Strings become text nodes, never markup.
import { printable } from "./format.js";

const described = new WeakMap();

// Props are attributes, but for key (identity among siblings), on* (handlers), value,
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

// A child with no key goes by its place, in which those that are left out count.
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

// A row that has left its list stays for as long as the reader is on it.
function inUse(node) {
  if (!node.matches?.("tr, li")) return false;
  const selection = getSelection();
  return node.contains(document.activeElement) || (selection.type === "Range" && node.contains(selection.anchorNode));
}

// Moving an element would blur it, so those before it move behind it.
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
