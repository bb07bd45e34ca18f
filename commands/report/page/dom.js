// Making and updating elements. A string only ever becomes a text node or an attribute's value.

const SHAPES = new Set(["svg", "g", "path", "title"]);

/** `tag` is written as "div.card.wide". Children that are false, null or "" are left out. */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = SHAPES.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  const { place, class: more, ...plain } = attributes;
  const all = [...classes, more].filter(Boolean).join(" ");
  for (const [key, value] of Object.entries({ ...plain, class: all || null })) {
    if (value !== null && value !== undefined) element.setAttribute(key, value);
  }
  Object.assign(element.style, place);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const byId = (id) => document.getElementById(id);

/** Change only what differs, so that the focus and selected text outlast a refresh. */
export function show(id, ...children) {
  const focused = document.activeElement;
  patchChildren(byId(id), h("div", {}, children));
  if (focused.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

function keyed(parent) {
  const keyOf = (node, at) => `${node.nodeName} ${node.dataset?.key ?? at}`;
  return new Map([...parent.childNodes].map((node, at) => [keyOf(node, at), node]));
}

function patchChildren(parent, model) {
  const [old, wanted] = [keyed(parent), keyed(model)];
  for (const [key, node] of old) if (!wanted.has(key)) node.remove();
  let next = parent.firstChild;
  for (const [key, fresh] of wanted) {
    const node = old.get(key) ?? fresh;
    if (node !== fresh && !node.isEqualNode(fresh)) patch(node, fresh);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) return void (node.data = fresh.data);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "style") node.style.cssText = fresh.style.cssText;
    else if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else if (name !== "open") node.removeAttribute(name);
  }
  patchChildren(node, fresh);
}

/** A click calls `actions[action]` with the arguments. */
export const does = (action, ...args) => ({ "data-do": action, "data-with": JSON.stringify(args) });
export const button = (text, ...action) => h("button", { type: "button", ...does(...action) }, text);
export const count = (n, noun, many = `${noun}s`) => `${n.toLocaleString("en")} ${n === 1 ? noun : many}`;
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
export const who = (item) => item.workload + (item.namespace ? ` in ${item.namespace}` : "");

export const MARKS = { ok: "\u2713", failed: "\u2715", bent: "\u21af" };
export const stateOf = (item) => (item.failed ? "failed" : item.bent ? "bent" : "ok");
export const badge = (state, text) => h("span.badge", { class: state }, `${MARKS[state]} ${text}`);

export function copyable(label, text, tag = "span") {
  const copy = h("button", { type: "button", "aria-label": `Copy: ${label}`, ...does("copy", text) }, "Copy");
  return h("div.copyable", {}, h("b", {}, label), h(tag, {}, text), copy);
}

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
