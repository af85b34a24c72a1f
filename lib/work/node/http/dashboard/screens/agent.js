// One agent, and its dead letters with their reasons.
import { get, json, post } from "../api.js";
import { actionButton } from "../changes.js";
import { agents, may } from "../cluster.js";
import { confirmChange, insist } from "../dialog.js";
import { h } from "../dom.js";
import { feedOf, show } from "../feed.js";
import { brief, count, moment, plural } from "../format.js";
import { agentTrouble } from "../problems.js";
import { buttons, empty, facts, heading, pager, panel, table } from "../widgets.js";
import { AGENT_FIGURES, agentButtons, agentPath, agentState } from "./agents.js";

const PAGE_SIZE = 50;

/** Buttons for the dead letters with these keys, or for all of the agent's if `keys` is null. */
function letterButtons(id, keys, what, suffix = "") {
  const send = async (verb, countName) => {
    const number = (await post(`${agentPath(id)}/${verb}`, {}, json(keys ? { keys } : { all: true })))[countName];
    insist(number > 0, "there is no such dead letter any more");
    return plural(number, "dead letter");
  };
  const replay = async () => `${await send("replay", "replayed")} will run again, as far as getJobs still finds them.`;
  const countNow = async () => keys?.length ?? (await get(agentPath(id))).dead_letters;
  const dismiss = async () => {
    const seen = await countNow();
    const text = `This is for ${plural(seen, "dead letter")}. A dismissed one is removed, and its job is not run.`;
    confirmChange(`Dismiss ${what}`, text, "Dismiss", async () => {
      const present = await countNow();
      insist(present <= seen, `There are ${count(present)} by now, so none was dismissed.`);
      return `Dismissed ${await send("dismiss", "dismissed")}.`;
    });
  };
  return buttons(may("agents/*/replay") && actionButton(`Replay${suffix}`, `Replay ${what}`, replay),
    may("agents/*/dismiss") && actionButton(`Dismiss${suffix}`, `Dismiss ${what}`, dismiss));
}

function letterTable(id, letters, query) {
  const columns = {
    Key: ({ key }) => key,
    Failed: ({ time }) => moment(time),
    Node: ({ node }) => node,
    Attempts: ({ attempts }) => attempts,
    Reason: ({ error }) => h("pre", { class: "fault" }, error),
    "": ({ key }) => letterButtons(id, [key], `dead letter ${key}`),
  };
  return [table(letters, ({ key }) => key, columns, query.after ? "There are no more." : "There are none."),
    pager(["agents", id], query, letters.length === PAGE_SIZE ? letters.at(-1).key : null, "First", "Next")];
}

function agentFacts(agent) {
  return [
    agentTrouble(agent) && h("p", { class: "callout grave", "data-key": "trouble" }, agentTrouble(agent)),
    panel("agent", "Progress", null, facts({
      ...Object.fromEntries(Object.entries(AGENT_FIGURES).map(([name, figure]) => [name, figure(agent)])),
      ...!agent.stale && {
        "Failed in the latest pass": count(agent.failed), "Rate of the latest pass": `${brief(agent.rate)} a second`,
        Passes: count(agent.passes), "Last key": agent.last_key, "Last fetch": moment(agent.last_fetch),
        "Next trigger": moment(agent.next_trigger),
      },
      Queue: agent.queue,
    })),
  ];
}

export function agentScreen({ subject: id, query }) {
  const letters = feedOf(`${agentPath(id)}/dead-letters`, { limit: PAGE_SIZE, after: query.after });
  const view = () => {
    const agent = agents.value?.agents.find((each) => each.id === id);
    return [
      heading(`Agent ${id}`, agent && [agentState(agent), agentButtons(agent)]),
      h("div", {}, show(agents, () => agent ? agentFacts(agent) : empty("This node has no such agent."))),
      agent && panel("letters", "Dead letters",
        letters.current?.dead_letters.length > 0 && letterButtons(id, null, `all dead letters of ${id}`, " all"),
        show(letters, (answer) => letterTable(id, answer.dead_letters, query))),
    ];
  };
  return { title: `Agent ${id}`, feeds: [letters], view };
}
