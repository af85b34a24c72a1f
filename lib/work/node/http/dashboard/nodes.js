// The cluster's figures, its nodes with their queues, and its views.
import { steer } from "./api.js";
import { badge, byId, empty, h, openDialog, render, toast } from "./dom.js";
import { brief, ceiling, colour, count, duration, moment, plural, sum } from "./format.js";

function figure(title, value, note, alarm = false) {
  return h("div", { class: `panel figure${alarm ? " alarm" : ""}` }, h("h2", {}, title), h("strong", {}, value),
    h("span", { class: "muted" }, note));
}

/**
 * Shows the headline figures. `parked` counts the halted and interrupted instances, and is null while the store cannot
 * be read.
 */
export function showFigures({ nodes }, rate, parked) {
  const active = nodes.filter((node) => node.state === "active").length;
  const wait = Math.max(0, ...nodes.flatMap((node) => node.queues.map((queue) => queue.load_factor)));
  const waiting = sum(nodes, (node) => node.waiting);
  const inspect = h("button", { class: "link", "data-action": "show-parked" }, "show them");
  render(byId("figures"),
    figure("Active", count(active), `of ${plural(nodes.length, "node")}`),
    figure("Running", count(sum(nodes, (node) => node.running)),
      `of ${plural(sum(nodes, (node) => node.threads), "thread")}`),
    figure("Waiting", count(waiting), waiting > 0 && wait > 0 ? `up to ${duration(wait)}` : ""),
    figure("Completed", brief(rate), "a second"),
    figure("Need attention", parked === null ? "?" : count(parked), parked > 0 ? inspect : "", parked > 0));
}

function tank(node, queue, full) {
  const level = queue.waiting && Math.max(4, (100 * queue.waiting) / full);
  const text = `Queue ${queue.queue} on ${node.name}: ${count(queue.waiting)} waiting, ${queue.running} running. ` +
    (queue.closed && `It is ${queue.closed}. `) + `Press to ${queue.paused ? "resume" : "pause"} it.`;
  return h("button", {
    class: queue.closed ? "tank closed" : "tank", title: text, "aria-label": text, "aria-pressed": String(queue.paused),
    "data-action": "toggle-queue", "data-node": node.name, "data-queue": queue.queue,
  },
  h("span", { class: "count" }, queue.waiting ? brief(queue.waiting) : ""),
  h("span", { class: "glass" }, h("span", { class: "water", style: { "--level": `${level}%` } })),
  h("span", { class: "pips" }, queue.running > 4 ? queue.running : Array.from({ length: queue.running }, () => h("i"))),
  h("span", {}, queue.queue));
}

function nodeCard(node, full) {
  const fact = (value, what) => h("span", {}, h("b", {}, value), ` ${what}`);
  const closures = node.queues.map((queue) => queue.closed && `queue ${queue.queue} is ${queue.closed}`);
  return h("article", { class: "panel node", "data-key": node.name, "aria-label": node.name, style: colour(node.name) },
    h("header", {}, h("span", { class: "dot" }), h("h3", { class: "clip", title: node.name }, node.name),
      badge(node.state), h("button", {
        class: "small", "aria-label": `Tune ${node.name}`,
        "data-action": "open-tune", "data-node": node.name, "data-threads": node.threads,
      }, "Tune")),
    h("div", { class: "tanks" }, node.queues.map((queue) => tank(node, queue, full))),
    h("p", { class: "totals" }, fact(`${node.running} of ${node.threads}`, "threads"),
      fact(count(node.waiting), "waiting"), node.method === "weight" && fact(count(node.weight), "weight"),
      fact(count(node.completed), "completed")),
    h("p", { class: "reason" }, [node.reason, ...closures].filter(Boolean).join("; ")));
}

// The backlog that a full tank stands for. It does not fall until all queues are empty, so that the user sees a tank
// drain.
let fullTank = 10;

export function showNodes({ nodes, warnings }) {
  const deepest = Math.max(0, ...nodes.flatMap((node) => node.queues.map((queue) => queue.waiting)));
  fullTank = deepest ? Math.max(fullTank, ceiling(deepest)) : 10;
  const sites = [...new Set(nodes.map((node) => node.site))].sort();
  const scale = `queues 1 to 9; a full tank is ${count(fullTank)} waiting, and a dot is a running thread`;
  render(byId("sites"), sites.map((site, index) => h("div", { class: "site", "data-key": `site ${site}` },
    h("h2", {}, site ? `Site ${site}` : "Nodes", index === 0 && ` · ${scale}`),
    h("div", { class: "nodes" }, nodes.filter((node) => node.site === site).map((node) => nodeCard(node, fullTank))))));
  render(byId("warnings"), warnings.map((text) => h("p", { class: "warning" }, text)));
}

function viewEntry(view) {
  const departures = Object.entries(view.departed).map(([name, reason]) => `${name} is gone (${reason})`);
  const changes = [...(view.joined.length ? [`${view.joined.join(", ")} joined`] : []), ...departures];
  return h("li", { class: departures.length > 0 && "loss" }, moment(view.time),
    h("p", {}, changes.join("; ") || "The same members"),
    h("p", { class: "muted" },
      `${view.channel} view ${view.number} · ${plural(view.members.length, "member")} · led by ${view.members[0]}`));
}

export function showViews({ views }) {
  render(byId("views"), views.length ? views.toReversed().map(viewEntry) : empty("This node has not joined yet."));
}

export const nodeActions = {
  async "toggle-queue"({ node, queue }, button) {
    const pause = button.getAttribute("aria-pressed") === "false";
    await steer(`queues/${queue}/${pause ? "pause" : "resume"}`, node);
    toast(`Queue ${queue} on ${node} is ${pause ? "paused" : "running"}.`);
  },

  "open-tune"({ node, threads }) {
    const form = byId("tune").querySelector("form");
    form.reset();
    form.dataset.node = node;
    form.elements.MaxThreads.placeholder = threads;
    byId("tune-title").textContent = `Tune ${node}`;
    openDialog("tune");
  },
};

export async function applyTuning(form) {
  const memory = "jppf.node.throttling.memory.threshold";
  const settings = Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== ""));
  if (Object.keys(settings).length === 0) return;
  if (memory in settings) settings[`${memory}.active`] = true;
  const all = byId("tune-all").checked;
  await steer("settings", all ? "*" : form.dataset.node, JSON.stringify({ settings }));
  toast(`Changed ${all ? "every node" : form.dataset.node}.`);
}
