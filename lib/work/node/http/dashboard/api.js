// Calls to the node that served the page.

/** A failed call. `status` is the HTTP status, or 0 if the node did not answer. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const READ_TIMEOUT = 4000;

export const hasToken = () => Boolean(sessionStorage.getItem("covey-token"));
export const setToken = (token) => sessionStorage.setItem("covey-token", token);

async function call(path, query, options, read) {
  const token = sessionStorage.getItem("covey-token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const given = Object.entries(query).filter(([, value]) => value !== "");
  try {
    const response = await fetch(`api/v1/${path}?${new URLSearchParams(given)}`, { headers, ...options });
    if (response.ok) return await read(response);
    const refusal = await response.json().catch(() => ({}));
    throw new ApiError(response.status, refusal.error ?? `HTTP ${response.status}`);
  } catch (error) {
    throw error instanceof ApiError ? error : new ApiError(0, "the node does not answer");
  }
}

const asJson = (response) => response.json();

export const get = (path, query = {}, timeout = READ_TIMEOUT) =>
  call(path, query, { signal: AbortSignal.timeout(timeout) }, asJson);
export const post = (path, query = {}, body = undefined) => call(path, query, { method: "POST", body }, asJson);
export const download = (path) => call(path, {}, {}, (response) => response.blob());

/** Like `post`, but throws if any of the steered nodes did not make the change. */
export async function steer(path, on, body) {
  const { nodes } = await post(path, { on }, body);
  const faults = nodes.filter((node) => node.error).map((node) => `${node.name}: ${node.error}`);
  if (faults.length) throw new Error(faults.join("; "));
}
