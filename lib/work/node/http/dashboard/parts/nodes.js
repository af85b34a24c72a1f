// A card for each node, with its nine queues, and one for each node that is missing.
import { post, steer } from "../api.js";
import { pauseSwitch } from "../changes.js";
import { may, sharesStore, status } from "../cluster.js";
import { confirmChange } from "../dialog.js";
import { h } from "../dom.js";
import { brief, ceiling, colour, count, duration, plural, when } from "../format.js";
import { badge } from "../widgets.js";
import { tuneButton } from "./tune.js";

/** With more nodes than this, the cards are smaller. */
const MOST_LARGE_CARDS = 12;

function describeQueue(node, queue) {
  const wait = queue.expected_wait === null ? "no expected wait" : `expected wait ${duration(queue.expected_wait)}`;
  return `Queue ${queue.queue} on ${node.name}: ${count(queue.waiting)} waiting, ${queue.running} running, ${wait}.` +
    (queue.held && ` It is ${queue.paused ? queue.held : queue.closed || queue.held}.`);
}

function tank(node, queue, full) {
  const { paused, toggle } = pauseSwitch(`queue ${queue.queue} on ${node.name}`, queue.paused, status,
    (verb) => steer(`queues/${queue.queue}/${verb}`, { on: node.name }));
  const steers = may("queues/*/pause");
  const text = describeQueue(node, queue) + (steers ? ` Press to ${paused ? "resume" : "pause"} it.` : "");
  const level = queue.waiting && Math.max(4, (100 * queue.waiting) / full);
  return h(steers ? "button" : "div", {
    class: `tank${paused ? " paused" : ""}${queue.closed ? " closed" : ""}`, title: text, "aria-label": text,
    "data-node": node.name, "data-queue": queue.queue,
    ...steers ? { "aria-pressed": String(paused), onclick: toggle } : { role: "img" },
  },
  h("span", { class: "count" }, queue.waiting ? brief(queue.waiting) : ""),
  h("span", { class: "glass" }, h("span", { class: "water", style: { "--level": `${level}%` } })),
  h("span", { class: "pips" }, queue.running > 4 ? queue.running : Array.from({ length: queue.running }, () => h("i"))),
  h("span", {}, queue.queue));
}

function card(name, state, action, ...content) {
  return h("article", { class: `panel node ${state}`, "data-key": `${name} ${state === "missing"}`, "aria-label": name,
    style: colour(name) },
  h("header", {}, h("span", { class: "dot" }), h("h3", {}, name), badge(state), action), content);
}

function nodeCard(node, full) {
  const fact = (value, what) => h("span", {}, h("b", {}, value), ` ${what}`);
  const closures = node.queues.map((queue) => queue.closed && `queue ${queue.queue} is ${queue.closed}`);
  return card(node.name, node.state, may("settings") && tuneButton(node.name),
    h("div", { class: "tanks" }, node.queues.map((queue) => tank(node, queue, full))),
    h("p", { class: "totals" }, fact(`${node.running} of ${node.threads}`, "threads"),
      fact(count(node.waiting), "waiting"), node.method === "weight" && fact(count(node.weight), "weight"),
      fact(count(node.completed), "completed")),
    h("p", { class: "reason" }, [node.reason, ...closures].filter(Boolean).join("; ")));
}

function forget(name) {
  const where = sharesStore() ? "No node" : "This node";
  confirmChange(`Forget ${name}`, `${where} will ${sharesStore() ? "" : "not "}report it as missing any more. Work ` +
    "that is pinned to it stays stuck.", "Forget", async () => {
    await post("nodes/forget", { name });
    return `${name} is forgotten.`;
  });
}

function missingCard({ name, running, reason, since, stuck }) {
  const action = may("nodes/forget") && !running &&
    h("button", { class: "small", "aria-label": `Forget ${name}`, onclick: () => forget(name) }, "Forget");
  return card(name, "missing", action,
    h("p", {}, since ? `Since ${when(since)}: ${reason}.` : `Gone: ${reason}.`),
    stuck > 0 && h("p", { class: "fault" }, h("strong", {}, plural(stuck, "instance")), " pinned to it cannot run."),
    running && h("p", { class: "muted" }, "Its work is not in this page's figures."),
    !sharesStore() && h("p", { class: "muted" }, "If it has died, the instances in its memory store are lost."));
}

// The backlog that a full tank stands for. It does not fall until all queues are empty, so that the user sees a tank
// drain.
let fullTank = 10;

export function nodeCards({ nodes, missing }) {
  const deepest = Math.max(0, ...nodes.flatMap((node) => node.queues.map((queue) => queue.waiting)));
  fullTank = deepest ? Math.max(fullTank, ceiling(deepest)) : 10;
  const sites = [...new Set([...nodes, ...missing].map((node) => node.site))].sort();
  const scale = `queues 1 to 9; a full tank is ${count(fullTank)} waiting, and a dot is a running thread`;
  return h("section", { id: "sites", "aria-label": "Nodes", class: nodes.length > MOST_LARGE_CARDS && "compact" },
    sites.map((site, index) => h("div", { class: "site", "data-key": `site ${site}` },
      h("h2", {}, site ? `Site ${site}` : "Nodes", index === 0 && ` · ${scale}`),
      h("div", { class: "nodes" }, missing.filter((node) => node.site === site).map(missingCard),
        nodes.filter((node) => node.site === site).map((node) => nodeCard(node, fullTank))))));
}
