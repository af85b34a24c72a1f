import { post } from "./api.js";
import { badge, byId, h, render, table, toast } from "./dom.js";
import { brief, count, duration, sum } from "./format.js";

const PHASES = ["fetching", "posting", "executing"];

function timeSplit({ seconds, bottleneck }) {
  const total = sum(PHASES, (phase) => seconds[phase]);
  const text = PHASES.map((phase) => `${phase} ${duration(seconds[phase])}`).join(", ");
  return total > 0 && [
    h("span", { class: "split", role: "img", title: text, "aria-label": text }, PHASES.map((phase) =>
      h("i", { class: phase === bottleneck && "longest", style: { "--share": (100 * seconds[phase]) / total } }))),
    bottleneck];
}

function agentRow(agent) {
  const button = (verb, text) => h("button", {
    class: "small", "aria-label": `${text} ${agent.id}`,
    "data-action": "steer-agent", "data-id": agent.id, "data-verb": verb,
  }, text);
  return h("tr", { "data-key": agent.id },
    h("td", {}, h("b", {}, agent.id), agent.error ? h("pre", { class: "fault" }, agent.error) : null),
    h("td", {}, badge(agent.state), agent.throttled ? h("div", { class: "muted" }, agent.throttled) : null),
    [brief(agent.rate), count(agent.pending), count(agent.done), count(agent.failed), agent.holder, timeSplit(agent)]
      .map((cell) => h("td", {}, cell)),
    h("td", { class: "actions" }, button("trigger", "Trigger"),
      agent.paused ? button("resume", "Resume") : button("pause", "Pause")));
}

export function showAgents(agents) {
  byId("agents-panel").hidden = agents.length === 0;
  render(byId("agents"), table(
    ["Agent", "State", "Jobs a second", "Pending", "Done", "Failed", "Lock holder", "Bottleneck", ""],
    agents.map(agentRow)));
}

export const agentActions = {
  async "steer-agent"({ id, verb }) {
    await post(`agents/${encodeURIComponent(id)}/${verb}`);
    toast(`${id} is ${{ trigger: "triggered", pause: "paused", resume: "resumed" }[verb]}.`);
  },
};
