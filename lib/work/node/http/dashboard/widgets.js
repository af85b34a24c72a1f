// Small pieces that several screens use.
import { link } from "./address.js";
import { h } from "./dom.js";

export const badge = (text, kind = text) => h("span", { class: `badge ${kind}` }, text);
export const empty = (text) => h("p", { class: "empty" }, text);
export const muted = (text) => h("div", { class: "muted" }, text);
export const cause = (text) => text && h("div", { class: "fault cause" }, text);
export const buttons = (...children) => h("div", { class: "buttons" }, children);
export const instanceLink = (id) => link(String(id), ["instances", id]);
export const processLink = (name) => link(name, ["processes", name]);

export const heading = (title, ...more) => h("header", { class: "heading" }, h("h1", {}, title), more);

/** `aside` stands beside the title. */
export function panel(id, title, aside, ...content) {
  return h("section", { id, class: "panel", "data-key": id, "aria-label": title },
    h("header", {}, h("h2", {}, title), aside), content);
}

/**
 * `columns` maps each heading to a function from an item to its cell. A narrow window shows each row as a list.
 * `none` is said if there are no items.
 */
export function table(items, keyOf, columns, none, classOf = () => false) {
  if (items.length === 0) return empty(none);
  const cells = Object.entries(columns);
  return h("table", {}, h("thead", {}, h("tr", {}, cells.map(([text]) => h("th", { scope: "col" }, text)))),
    h("tbody", {}, items.map((item) => h("tr", { "data-key": keyOf(item), class: classOf(item) },
      cells.map(([text, cell]) => h("td", { "data-label": text }, cell(item)))))));
}

/** Lists the values that are not empty. */
export function facts(values) {
  return h("dl", { class: "facts" }, Object.entries(values).filter(([, value]) => value || value === 0)
    .map(([name, value]) => h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value))));
}

export const field = (text, control, note) =>
  h("label", {}, h("span", {}, text), control, note && h("small", {}, note));

/** `options` are pairs of a value and its text. A `value` that they lack is added, so that it is never hidden. */
export function select(attributes, options) {
  const { value = "" } = attributes;
  const all = options.some(([each]) => String(each) === String(value)) ? options : [...options, [value, value]];
  return h("select", { ...attributes, value },
    all.map(([each, text]) => h("option", { value: each, "data-key": `option ${each}` }, text)));
}

/** Links to the first and the next page of a list. `next` is that page's `after`, or null. */
export function pager(path, query, next, first, further) {
  const to = (text, after) => Object.assign(link(text, path, { ...query, after }), { className: "button small" });
  return h("footer", { class: "pages" }, query.after && to(first, ""), next !== null && to(further, next));
}
