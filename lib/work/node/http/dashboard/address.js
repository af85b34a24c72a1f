// The part of the page's address after `#` holds all that chooses the view, as in `#/instances?state=halted`.
import { queryText } from "./api.js";
import { h } from "./dom.js";

/** `path` is a screen's name, and perhaps its subject. */
export function addressOf(path, query = {}) {
  const parameters = queryText(query);
  return `#/${[path].flat().map(encodeURIComponent).join("/")}${parameters && `?${parameters}`}`;
}

export const link = (text, path, query) => h("a", { href: addressOf(path, query) }, text);

export function go(path, query) {
  location.hash = addressOf(path, query);
}

/** Gives `name`, `subject` and `query`. An address that cannot be decoded has no name. */
export function currentAddress() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  try {
    const [name, subject] = path.split("/").map(decodeURIComponent);
    return { name: name || "overview", subject, query: Object.fromEntries(new URLSearchParams(query)) };
  } catch (error) {
    return { query: {} };
  }
}
