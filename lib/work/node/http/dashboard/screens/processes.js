import { link } from "../address.js";
import { post } from "../api.js";
import { pauseButton } from "../changes.js";
import { isPaused, may, pauses, processes, sharesStore } from "../cluster.js";
import { show } from "../feed.js";
import { listed } from "../format.js";
import { badge, buttons, heading, panel, processLink, table } from "../widgets.js";

export const processPause = (name) => may("processes/pause") && sharesStore() &&
  pauseButton(`process ${name}`, isPaused("process", name), pauses, (verb) => post(`processes/${verb}`, { name }));

const COLUMNS = {
  Process: ({ name }) => [processLink(name), " ", isPaused("process", name) && badge("paused")],
  Steps: ({ steps }) => listed(steps),
  Queue: ({ queue }) => queue,
  Weight: ({ weight }) => weight,
  Recovery: ({ recovery }) => recovery,
  "": ({ name }) => buttons(link("Instances", "instances", { process: name }), processPause(name)),
};

export function processesScreen() {
  const view = () => [heading("Processes"), panel("processes", "On this node, or deployed", null,
    show(processes, (answer) => table(answer.processes, ({ name }) => name, COLUMNS, "This node has no process.")))];
  return { title: "Processes", feeds: [], view };
}
