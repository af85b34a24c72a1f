// One process: its graph, its versions, and the queue and weight of its new instances.
import { link } from "../address.js";
import { post } from "../api.js";
import { isPaused, may, sharesStore } from "../cluster.js";
import { openDialog } from "../dialog.js";
import { h } from "../dom.js";
import { feedOf, show } from "../feed.js";
import { listed, moment } from "../format.js";
import { processGraph } from "../parts/graph.js";
import { openSubmit } from "../parts/submit.js";
import { badge, buttons, facts, field, heading, muted, panel, select, table } from "../widgets.js";
import { processPause } from "./processes.js";

const MOST_VERSIONS = 100;
const LEVELS = [1, 2, 3, 4, 5, 6, 7, 8, 9];

function openOverride(process, current, overridden) {
  const choice = (name) => select({ name, value: overridden[name] ?? "" },
    [["", `As its version says (${current[name]})`], ...LEVELS.map((level) => [level, level])]);
  const run = async ({ elements: { queue, weight } }) => {
    await post("processes/override", { process, queue: queue.value, weight: weight.value });
    return `New instances of ${process} get queue ${queue.value || current.queue} and weight ` +
      `${weight.value || current.weight}.`;
  };
  const body = [
    muted("For new instances, on every node. It outlasts restarts and edits of the process."),
    field("Queue", choice("queue")), field("Weight", choice("weight")),
  ];
  openDialog({ title: `Queue and weight of ${process}`, body, verb: "Apply", run });
}

function newInstances(process, { versions, overridden }) {
  const current = versions.find((version) => version.current);
  if (!current) return panel("placement", "New instances", null, muted("No running node has this process."));
  const value = (name) => overridden[name] === null ? current[name]
    : [overridden[name], muted(`set for the cluster; its version says ${current[name]}`)];
  const onclick = () => openOverride(process, current, overridden);
  return panel("placement", "New instances",
    may("processes/override") && sharesStore() && h("button", { class: "small", onclick }, "Set queue and weight"),
    facts({ Version: current.version, Queue: value("queue"), Weight: value("weight"), Recovery: current.recovery }),
    !sharesStore() && muted("With the memory store, each node's own settings give these."));
}

function versionTable(process, versions, shown) {
  const columns = {
    Version: ({ version, current, deployed }) => [link(String(version), ["processes", process], { version }), " ",
      current && badge("current", "ok"), " ", deployed && badge("deployed")],
    Stored: ({ created }) => moment(created),
    "Given by": ({ nodes }) => listed(nodes),
    Queue: ({ queue }) => queue,
    Weight: ({ weight }) => weight,
    Steps: ({ steps }) => listed(steps),
  };
  return [table(versions.slice(-MOST_VERSIONS).reverse(), ({ version }) => version, columns, "None is stored.",
    ({ version }) => version === shown && "chosen"),
  versions.length > MOST_VERSIONS && muted("covey process versions lists the earlier ones too.")];
}

export function processScreen({ subject: process, query }) {
  const versions = feedOf("versions", { process }, 3000);
  const graph = feedOf("graph", { process, version: query.version }, 3000);
  const view = () => [
    heading(`Process ${process}`, isPaused("process", process) && badge("paused"),
      buttons(link("Instances", "instances", { process }), processPause(process),
        may("instances") && h("button", { class: "small", onclick: () => openSubmit(process) }, "Submit"))),
    show(versions, (answer) => h("div", { class: "columns even" },
      h("div", { class: "stack" }, newInstances(process, answer),
        panel("versions", "Versions", null, versionTable(process, answer.versions, graph.value?.version))),
      panel("graph", graph.value ? `Version ${graph.value.version}` : "Graph", null, show(graph, processGraph)))),
  ];
  return { title: `Process ${process}`, feeds: [versions, graph], view };
}
