// Gives each document a key that lasts until its submission is known to be complete, even over a reload. A second try
// after a lost answer then stores nothing twice, while a deliberate repeat gets a new key.

const STORAGE_NAME = "covey-unconfirmed";
const MOST_KEPT = 5000;

const kept = () => new Map(JSON.parse(sessionStorage.getItem(STORAGE_NAME) ?? "[]"));
const keep = (keys) => sessionStorage.setItem(STORAGE_NAME, JSON.stringify([...keys].slice(-MOST_KEPT)));

function newKey() {
  const parts = [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(16).padStart(8, "0"));
  return `dashboard-${parts.join("")}`;
}

/** Two texts with one digest would share a key, and the node would refuse the second. */
export function digestOf(text) {
  let digest = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) digest = Math.imul(digest ^ text.charCodeAt(index), 0x01000193);
  return `${text.length}:${digest}`;
}

/** Returns a key for each of these names of documents. */
export function claimKeys(names) {
  const keys = kept();
  for (const name of names) if (!keys.has(name)) keys.set(name, newKey());
  keep(keys);
  return names.map((name) => keys.get(name));
}

export function releaseKeys(names) {
  const keys = kept();
  for (const name of names) keys.delete(name);
  keep(keys);
}
