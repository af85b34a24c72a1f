// Polls the node, says when it cannot, and passes the user's actions to the panels.
import { agentActions, showAgents } from "./agents.js";
import { get, hasToken, setToken } from "./api.js";
import { byId, openDialog, toast } from "./dom.js";
import { clock, sum } from "./format.js";
import { showHandoffs } from "./handoffs.js";
import {
  instanceActions, refreshOpenInstance, searchAgain, showInstances, showProcesses, submitWork,
} from "./instances.js";
import { completionRate, fetchLoad, loadActions, showLoad } from "./load.js";
import { applyTuning, nodeActions, showFigures, showNodes, showViews } from "./nodes.js";

let lastAnswer = null;
let parked = null;

function setText(id, text) {
  // Unchanged text is not set again, because a screen reader would then read it out again.
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function showConnection(kind, text, outage = "") {
  byId("connection").className = `badge ${kind}`;
  setText("connection", text);
  setText("outage", outage);
  byId("outage").hidden = !outage;
  document.body.classList.toggle("stale", Boolean(outage));
}

function showOutage(error) {
  const age = lastAnswer ? ` What you see is from ${clock(lastAnswer.time)}.` : "";
  const name = lastAnswer?.node ?? "The node";
  if (error.status === 401) {
    showConnection("unready", "Signed out", `${name} needs a token.${age}`);
    openDialog("sign-in");
  } else if (error.status === 403) {
    showConnection("unready", "Not allowed", `${name} refuses this page: ${error.message}.${age}`);
  } else {
    const cause = error.status ? `answers "${error.message}"` : "does not answer";
    showConnection("unreachable", "Unreachable", `${name} ${cause}.${age} Other nodes may still be running.`);
  }
}

async function refreshCluster() {
  try {
    const [status, { agents }] = await Promise.all([get("status"), get("agents"), fetchLoad()]);
    lastAnswer = { node: status.node, time: Date.now() };
    document.title = `${status.node} · Covey`;
    setText("viewpoint", `The cluster as ${status.node} sees it`);
    byId("viewpoint").title = `Store: ${status.store}`;
    showConnection(status.ready ? "live" : "unready", status.ready ? "Live" : "Live, not ready");
    byId("change-token").hidden = !hasToken();
    showNodes(status);
    showFigures(status, completionRate(), parked);
    showLoad();
    showHandoffs(status);
    showViews(status);
    showAgents(agents);
  } catch (error) {
    if (error.status === undefined) throw error;
    showOutage(error);
  }
}

/**
 * Refreshes the panels that need the store. It runs apart from `refreshCluster`, which must stay live while the store
 * is slow.
 */
async function refreshStore() {
  const countParked = async () => {
    const answer = await get("instances/count", { state: "halted,interrupted" }).catch(() => null);
    parked = answer && sum(Object.values(answer.counts), Number);
  };
  const listProcesses = async () => showProcesses((await get("processes")).processes);
  await Promise.allSettled([showInstances(), refreshOpenInstance(), countParked(), listProcesses()]);
}

/**
 * Calls `refresh` again and again, `pause` ms apart. To spare a slow store, it waits `backoff` times as long as the
 * last call took if that is more, up to 30 s.
 */
async function repeat(refresh, pause, backoff = 0) {
  const start = performance.now();
  try {
    if (!document.hidden && !byId("sign-in").open) await refresh();
  } finally {
    const wait = Math.max(pause, Math.min(30000, backoff * (performance.now() - start)));
    setTimeout(repeat, wait, refresh, pause, backoff);
  }
}

function applyTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = localStorage.getItem("covey-theme") ?? system;
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
}

const actions = {
  ...nodeActions, ...loadActions, ...agentActions, ...instanceActions,
  close: (_, button) => button.closest("dialog").close(),
  changeToken: () => openDialog("sign-in"),
  theme() {
    localStorage.setItem("covey-theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
    applyTheme();
  },
};

const dialogForms = {
  submit: submitWork,
  tune: applyTuning,
  async "sign-in"(form) {
    setToken(form.elements.token.value.trim());
    await get("status");
    form.reset();
  },
};

/** Shows a failure in the dialog that the user is in, or else at the foot of the page. */
async function attempt(source, work) {
  const fault = source.closest("dialog")?.querySelector(":scope > .fault, form > .fault");
  try {
    if (fault) fault.textContent = "";
    await work();
  } catch (error) {
    const text = error.status === 403 ? `Not allowed: ${error.message}` : error.message;
    if (fault) fault.textContent = text;
    else toast(text);
  }
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action]");
  if (button) attempt(button, () => actions[button.dataset.action](button.dataset, button));
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  const dialog = form.closest("dialog");
  if (!dialog || form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  attempt(form, async () => {
    await dialogForms[dialog.id](form);
    dialog.close();
  }).finally(() => { form.ariaBusy = "false"; });
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  byId("search-text").focus();
});

byId("search").addEventListener("input", searchAgain);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", applyTheme);
applyTheme();
repeat(refreshCluster, 1000);
repeat(refreshStore, 2000, 5);
