// Building and updating the page. Text only ever becomes text nodes and attribute values.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "circle", "polygon", "text", "title"]);

export const byId = (id) => document.getElementById(id);

/**
 * Makes an element. `style` is an object of properties. Attributes and children that are false, null or undefined are
 * left out.
 */
export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.entries(value).forEach((entry) => element.style.setProperty(...entry));
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

const present = (value) => value !== false && value !== null && value !== undefined;
const keyOf = (node) => node.dataset?.key;

/**
 * Gives `parent` these children. It changes as little as it can, so that keyboard focus and CSS transitions survive.
 */
export function render(parent, ...children) {
  morphChildren(parent, [...h("div", {}, children).childNodes]);
}

function morphChildren(parent, wanted) {
  const keys = new Set(wanted.map(keyOf));
  for (const child of [...parent.children]) if (keyOf(child) && !keys.has(keyOf(child))) child.remove();
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (old?.nodeName === next.nodeName && keyOf(old) === keyOf(next)) morph(old, next);
    else parent.insertBefore(next, old ?? null);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function morph(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids the attribute, but not the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  morphChildren(old, [...next.childNodes]);
}

export const badge = (state) => h("span", { class: `badge ${state}` }, state);
export const empty = (text) => h("p", { class: "empty" }, text);

export function table(headings, rows) {
  return h("table", {}, h("thead", {}, h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", {}, rows));
}

let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => { byId("toast").textContent = ""; }, 5000);
}

export function openDialog(id) {
  const dialog = byId(id);
  if (dialog.open) return;
  dialog.querySelector(":scope > .fault, form > .fault").textContent = "";
  dialog.showModal();
}
