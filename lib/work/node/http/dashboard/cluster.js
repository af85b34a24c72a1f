// The data that every screen needs: who is signed in, and all that tells whether the cluster is well.
import { get } from "./api.js";
import { feedOf, liveFeed } from "./feed.js";

const STATUS_TIMEOUT = 4000;

export const NEEDS_REPAIR = "halted,interrupted";
export const QUEUES = [1, 2, 3, 4, 5, 6, 7, 8, 9];

export const status = liveFeed(() => get("status", {}, { timeout: STATUS_TIMEOUT }));
export const caller = feedOf("caller", {}, 5000);
export const processes = feedOf("processes", {}, 5000);
export const agents = liveFeed(() => get("agents"));
export const parked = feedOf("instances/count", { state: NEEDS_REPAIR });
export const heldKeys = feedOf("order-keys", {}, 3000);
export const pauses = feedOf("pauses");
export const unfinished = feedOf("unfinished", {}, 3000);
export const intakes = feedOf("intakes", {}, 3000);
export const schedules = feedOf("schedules", {}, 3000);

export const clusterFeeds =
  [status, caller, processes, agents, parked, heldKeys, pauses, unfinished, intakes, schedules];

/** Whether the caller's role may post to the route, which is named as in the API's description. */
export const may = (route) => caller.value?.may.includes(route) ?? false;

/** With the `memory` store, a node knows only the instances that were submitted to it. */
export const sharesStore = () => status.value?.store !== "memory";

export const processNames = () => processes.value?.processes.map(({ name }) => name) ?? [];
/** Whether it is paused on every node. */
export const isPaused = (kind, name) => pauses.value?.pauses.some((pause) =>
  pause.kind === kind && pause.name === String(name) && !pause.node && pause.except.length === 0) ?? false;
