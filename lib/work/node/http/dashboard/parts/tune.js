// Shows a node's settings in force, and changes them there or on every node.
import { get, json, steer } from "../api.js";
import { actionButton } from "../changes.js";
import { insist, openDialog } from "../dialog.js";
import { h } from "../dom.js";
import { listed } from "../format.js";
import { field, select } from "../widgets.js";

const MEMORY = "jppf.node.throttling.memory.threshold";
const MEMORY_ACTIVE = `${MEMORY}.active`;
const KEYS = ["MaxThreads", "DistributionThreshold", MEMORY_ACTIVE, MEMORY];

function tuneFields(settings) {
  const isOn = settings[MEMORY_ACTIVE] === "true";
  const throttle = select({ name: MEMORY_ACTIVE }, [["", "No change"], ["true", "On"], ["false", "Off"]]);
  const percent = (name, more) => h("input", { name, type: "number", min: 0, max: 100, step: "any", ...more });
  // A threshold has no effect on a node whose throttle is off.
  const oninput = () => { throttle.value = throttle.value || "true"; };
  return [
    h("p", { class: "muted" }, "An empty field changes nothing. Changes last until the node restarts."),
    field("Worker threads", h("input", { name: "MaxThreads", type: "number", min: 1 }),
      `In force: ${settings.MaxThreads}`),
    field("Distribution threshold, %", percent("DistributionThreshold"),
      `In force: ${settings.DistributionThreshold}%`),
    field("Memory throttle", throttle, `In force: ${isOn ? "on" : "off"}`),
    field("Throttle above this share of memory, %", percent(MEMORY, { oninput }),
      `${isOn ? "In force" : "When it is on"}: ${settings[MEMORY]}%`),
    h("label", { class: "inline" }, h("input", { name: "all", type: "checkbox" }), "On every node"),
  ];
}

async function applyTuning(node, { elements }) {
  const settings = Object.fromEntries(KEYS.map((key) => [key, elements[key].value]).filter(([, value]) => value));
  insist(Object.keys(settings).length > 0, "Enter a value to change.");
  const changed = await steer("settings", { on: elements.all.checked ? "*" : node }, json({ settings }));
  return `Changed ${listed(changed)}.`;
}

export function tuneButton(node) {
  return actionButton("Tune", `Tune ${node}`, async () => {
    const { settings } = await get("tuning", { on: node });
    openDialog({
      title: `Tune ${node}`, body: tuneFields(settings), verb: "Apply", run: (form) => applyTuning(node, form),
    });
  });
}
