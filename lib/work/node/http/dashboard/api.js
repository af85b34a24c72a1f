// Calls to the node that served the page. Every path is relative, so a proxy may serve the page under any other.

const READ_TIMEOUT = 15000;
const CHANGE_TIMEOUT = 60000;
/** The statuses with which a proxy says that the node has not answered it. */
const PROXY_FAILURES = [502, 504];

/** A failed call. `status` is the HTTP status, or 0 if the node did not answer. */
export class ApiError extends Error {
  constructor(status, message, uncertain = false) {
    super(message);
    this.status = status;
    /** The request was a change, and it may have been made. */
    this.uncertain = uncertain;
  }
}

export const token = () => sessionStorage.getItem("covey-token");

export function setToken(value) {
  if (value) sessionStorage.setItem("covey-token", value);
  else sessionStorage.removeItem("covey-token");
}

/** Leaves out the parameters that are empty, null or undefined. */
export const queryText = (query) =>
  String(new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== "")));

async function failureOf(response, isChange) {
  if (PROXY_FAILURES.includes(response.status)) return new ApiError(0, "the node does not answer", isChange);
  const { error = `HTTP ${response.status}`, repeatable } = await response.json().catch(() => ({}));
  return new ApiError(response.status, error, isChange && response.status >= 500 && !repeatable);
}

async function call(path, query, { timeout, signal, secret = token(), ...options }, read) {
  const isChange = options.method === "POST";
  try {
    const response = await fetch(`api/v1/${path}?${queryText(query)}`, {
      headers: secret ? { Authorization: `Bearer ${secret}` } : {},
      signal: AbortSignal.any([signal, timeout && AbortSignal.timeout(timeout)].filter(Boolean)),
      ...options,
    });
    if (!response.ok) throw await failureOf(response, isChange);
    return await read(response);
  } catch (error) {
    if (error instanceof ApiError) throw error;
    const garbled = error instanceof SyntaxError;
    throw new ApiError(0, garbled ? "the answer is not the node's" : "the node does not answer", isChange);
  }
}

const asJson = (response) => response.json();

/** The options are `timeout` in ms (0 for none), `signal`, `secret` in place of the token, and `body`. */
export const get = (path, query = {}, options = {}) => call(path, query, { timeout: READ_TIMEOUT, ...options }, asJson);
export const post = (path, query = {}, options = {}) =>
  call(path, query, { method: "POST", timeout: CHANGE_TIMEOUT, ...options }, asJson);
export const getBytes = (path, query = {}) => call(path, query, {}, (response) => response.blob());
export const json = (value) => ({ body: JSON.stringify(value) });

const RESULTS = { changed: "Changed", refused: "Not changed", unreached: "Not changed", unknown: "Not known" };

/** Sends a change to nodes, and returns their names. Unless all have made it, throws with each one's result. */
export async function steer(path, query, options) {
  const { nodes } = await post(path, query, options);
  if (nodes.every((node) => !node.error)) return nodes.map((node) => node.name);
  const groups = Map.groupBy(nodes, (node) => node.error);
  throw new Error([...groups].map(([error, group]) =>
    `${RESULTS[group[0].result]}: ${group.map((node) => node.name).join(", ")}${error && ` (${error})`}`).join("\n"));
}
