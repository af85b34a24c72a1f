import { link } from "../address.js";
import { post } from "../api.js";
import { actionButton, pauseButton } from "../changes.js";
import { agents, may, status } from "../cluster.js";
import { h } from "../dom.js";
import { show } from "../feed.js";
import { brief, count, duration, listed, sum } from "../format.js";
import { agentTrouble } from "../problems.js";
import { badge, buttons, cause, heading, muted, panel, table } from "../widgets.js";

const PHASES = ["fetching", "posting", "executing"];

export const agentPath = (id) => `agents/${encodeURIComponent(id)}`;

function timeSplit({ seconds, bottleneck }) {
  const total = sum(PHASES, (phase) => seconds[phase]);
  const text = PHASES.map((phase) => `${phase} ${duration(seconds[phase])}`).join(", ");
  return total > 0 && [
    h("span", { class: "split", role: "img", title: text, "aria-label": text }, PHASES.map((phase) =>
      h("i", { class: phase === bottleneck && "longest", style: { "--share": (100 * seconds[phase]) / total } }))),
    bottleneck];
}

export function agentButtons({ id, paused }) {
  const trigger = async () => {
    await post(`${agentPath(id)}/trigger`);
    return `Triggered agent ${id}.${paused ? " Its pass begins once it is resumed." : ""}`;
  };
  return buttons(may("agents/*/trigger") && actionButton("Trigger", `Trigger agent ${id}`, trigger),
    may("agents/*/pause") && pauseButton(`agent ${id}`, paused, agents, (verb) => post(`${agentPath(id)}/${verb}`)));
}

/** A figure that the node has not read lately is not shown, since it would pass for the present one. */
const known = (figure) => (agent) => agent.stale ? "?" : figure(agent);

export const AGENT_FIGURES = {
  "Jobs a second": known((agent) => brief(agent.current_rate)),
  Pending: known((agent) => count(agent.pending)),
  "Done in the latest pass": known((agent) => count(agent.done)),
  "Dead letters": known(({ dead_letters: letters }) =>
    h("span", { class: letters > 0 && "fault strong" }, count(letters))),
  "Lock holder": known((agent) => agent.holder || "none"),
  Bottleneck: timeSplit,
};

export const agentState = (agent) => badge(agent.stale ? "unknown" : agent.state);

const COLUMNS = {
  Agent: (agent) => [link(agent.id, ["agents", agent.id]), cause(agentTrouble(agent))],
  State: agentState,
  ...AGENT_FIGURES,
  "": agentButtons,
};

export function agentsScreen() {
  const view = () => [heading("Agents"), panel("agents", "Over the whole cluster", null,
    show(agents, (answer) => table(answer.agents, ({ id }) => id, COLUMNS, "This node has no agent.")),
    Object.entries(status.value?.agents_elsewhere ?? {}).map(([id, nodes]) =>
      muted(`This node lacks the agent ${id}. See it on the page of ${listed(nodes)}.`)))];
  return { title: "Agents", feeds: [], view };
}
