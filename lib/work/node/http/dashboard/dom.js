// Building and updating the page. Text only ever becomes text nodes and attribute values.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "circle", "rect", "polygon", "text", "title"]);
const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];

export const byId = (id) => document.getElementById(id);

const present = (value) => value !== false && value !== null && value !== undefined;
const keyOf = (node) => node.dataset?.key;

/**
 * Makes an element. `style` is an object of properties, and those of `HANDLERS` are functions. Attributes and children
 * that are false, null or undefined are left out.
 */
export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.entries(value).forEach((entry) => element.style.setProperty(...entry));
    else if (HANDLERS.includes(name)) element[name] = value;
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (present(child) && child !== "") element.append(child);
  if (tag === "select" && present(attributes.value)) element.value = attributes.value;
  return element;
}

/**
 * Gives `parent` these children. It changes as little as it can, so that the focus, a selection and what the user has
 * typed survive. An element with a `data-key` is never turned into one with another.
 */
export function render(parent, ...children) {
  morphChildren(parent, [...h("div", {}, children).childNodes]);
}

function morphChildren(parent, wanted) {
  const keys = new Set(wanted.map(keyOf));
  for (const child of [...parent.children]) if (keyOf(child) && !keys.has(keyOf(child))) child.remove();
  let old = parent.firstChild;
  for (const next of wanted) {
    if (old?.nodeName === next.nodeName && keyOf(old) === keyOf(next)) {
      morph(old, next);
      old = old.nextSibling;
    } else {
      parent.insertBefore(next, old);
    }
  }
  while (old?.nextSibling) old.nextSibling.remove();
  old?.remove();
}

function morph(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  const valueChanges = old.getAttribute("value") !== next.getAttribute("value");
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids the attribute, but not the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = next[name];
  morphChildren(old, [...next.childNodes]);
  if (valueChanges && old.matches("input, select")) old.value = old.getAttribute("value") ?? "";
}

/** New data alone keeps the page drawing for no more than about a tenth of the time, or once in `LONGEST_DELAY` ms. */
const DELAY_FACTOR = 10;
const LONGEST_DELAY = 1000;

let drawPage = () => {};
let planned = null;
let lastTook = 0;

export function drawWith(draw) {
  drawPage = draw;
}

function drawNow() {
  planned = null;
  const start = performance.now();
  drawPage();
  lastTook = performance.now() - start;
}

/** Has the page drawn again from its present data. Calls that come together cause one drawing. */
export function redraw() {
  clearTimeout(planned);
  planned = setTimeout(drawNow);
}

/** The same, for a change that the user is not waiting for. */
export function redrawSoon() {
  planned = planned ?? setTimeout(drawNow, Math.min(LONGEST_DELAY, DELAY_FACTOR * lastTook));
}
