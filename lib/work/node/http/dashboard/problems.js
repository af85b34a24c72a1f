// Decides what needs an operator. What cannot be read counts as a problem, so that it never passes for well.
import { addressOf } from "./address.js";
import { NEEDS_REPAIR, agents, heldKeys, intakes, parked, pauses, schedules, status, unfinished } from "./cluster.js";
import { count, listed, plural, sum, when } from "./format.js";

const MOST_MISSING = 3;
/** A wait for a limit or an order key counts as a problem once it is this long. */
const LONG_WAIT = 15 * 60000;

const grave = (text, href) => ({ level: "grave", text, href });
const minor = (text, href) => ({ level: "minor", text, href });
const namesOf = (nodes) => listed(nodes.map((node) => node.name));

/** No filter selects by the cause of a wait, so the link says that it shows more. */
const linkToWaiting = (process) =>
  ({ href: addressOf("instances", { process, state: "waiting" }), label: "Show all that wait" });

function stuckProblem({ process, count: number, at_least: atLeast, reason }) {
  const amount = `${atLeast ? "At least " : ""}${plural(number, "instance")}`;
  return { ...grave(`${amount} of ${process} cannot run: ${reason}.`), ...linkToWaiting(process) };
}

/** Work that waits outside the queues, where the nodes' figures do not show it. */
function waitingProblems({ groups }) {
  return groups.filter(({ state }) => state === "waiting").flatMap((group) => {
    const { process, waits_for: cause, failed, unchanged_since: since } = group;
    const isLong = ["limit", "order"].includes(cause) && Date.now() - since > LONG_WAIT;
    return [
      failed > 0 && `${plural(failed, "instance")} of ${process} will be tried again after a failure.`,
      isLong && `${count(group.count)} of ${process} waiting for ${cause === "order" ? "an order key" : "a limit"}, ` +
        `the first since ${when(since)}.`,
    ].filter(Boolean).map((text) => ({ ...minor(text), ...linkToWaiting(process) }));
  });
}

/** The queues of active nodes that start nothing while work waits in them. */
function heldQueues(nodes) {
  const held = nodes.filter((node) => node.state === "active").flatMap((node) =>
    node.queues.filter((queue) => queue.held && queue.waiting > 0).map((queue) => ({ ...queue, name: node.name })));
  return [...Map.groupBy(held, (queue) => `queue ${queue.queue}, which is ${queue.closed || queue.held}`)]
    .map(([what, group]) => minor(`${count(sum(group, (queue) => queue.waiting))} waiting in ${what} on ` +
      `${namesOf(group)}.`, addressOf("instances", { state: "waiting", queue: group[0].queue })));
}

function statusProblems({ node, ready, nodes, missing, stuck, warnings }) {
  const unwell = Map.groupBy(nodes.filter(({ state }) => state !== "active"),
    ({ state, reason }) => `${state}${reason && ` (${reason})`}`);
  const repeatsStuck = (text) => stuck.some(({ reason }) => text.includes(reason));
  return [
    ...stuck.map(stuckProblem),
    ...missing.slice(0, MOST_MISSING).map(({ name, reason }) => grave(`${name} is missing: ${reason}.`)),
    ...missing.length > MOST_MISSING ? [grave(`Also missing: ${namesOf(missing.slice(MOST_MISSING))}.`)] : [],
    ...ready ? [] : [grave(`${node} is not ready.`)],
    ...[...unwell].map(([state, group]) => minor(`${namesOf(group)} ${group.length > 1 ? "are" : "is"} ${state}.`)),
    ...heldQueues(nodes),
    ...warnings.filter((text) => !repeatsStuck(text)).map((text) => minor(text)),
  ];
}

export const parkedCount = ({ counts }) => sum(Object.values(counts), Number);

function parkedProblems(answer) {
  const text = Object.entries(answer.counts).map(([state, number]) => `${count(number)} ${state}`).join(" and ");
  const noun = parkedCount(answer) === 1 ? "instance needs" : "instances need";
  return parkedCount(answer) ? [grave(`${text} ${noun} repair.`, addressOf("instances", { state: NEEDS_REPAIR }))] : [];
}

/** What keeps the agent from working, or an empty text. */
export function agentTrouble(agent) {
  if (agent.error) return agent.error;
  if (agent.stale) return "its state cannot be read from the store";
  if (agent.state === "throttled") return agent.throttled;
  return !agent.holder && !["idle", "paused"].includes(agent.state) ? "no node has its lock" : "";
}

function agentProblems(agent) {
  const href = addressOf(["agents", agent.id]);
  return [
    agent.dead_letters > 0 && grave(`Agent ${agent.id} has ${plural(agent.dead_letters, "dead letter")}.`, href),
    agentTrouble(agent) && grave(`Agent ${agent.id}: ${agentTrouble(agent)}`, href),
    agent.paused && minor(`Agent ${agent.id} is paused.`, href),
  ].filter(Boolean);
}

function heldKeyProblems({ held }) {
  const behind = sum(held, (key) => key.behind);
  return behind ? [grave(`${plural(behind, "instance")} cannot start behind a halted or interrupted one of the same ` +
    "order key.", addressOf("controls"))] : [];
}

function pauseProblems(answer) {
  const alike = Map.groupBy(answer.pauses, ({ kind, name, until, except }) =>
    `The ${kind} ${name} is paused${until ? ` until ${when(until)}` : ""}` +
    (except.length ? `, except on ${listed(except)}` : ""));
  return [...alike].map(([text, group]) => minor(
    group.every((pause) => pause.node) ? `${text} on ${listed(group.map((pause) => pause.node))}.` : `${text}.`,
    addressOf("controls")));
}

const sourceProblems = (kind, sources) => sources.filter((source) => source.error)
  .map((source) => grave(`${kind} ${source.id}: ${source.error}`, addressOf("sources")));

const CHECKS = [
  ["the nodes", status, statusProblems],
  ["halted instances", parked, parkedProblems],
  ["agents", agents, (answer) => answer.agents.flatMap(agentProblems)],
  ["order keys", heldKeys, heldKeyProblems],
  ["pauses", pauses, pauseProblems],
  ["waiting instances", unfinished, waitingProblems],
  ["intakes", intakes, (answer) => sourceProblems("Intake", answer.intakes)],
  ["schedules", schedules, (answer) => sourceProblems("Schedule", answer.schedules)],
];

/** Each problem has a `level`, a `text` and perhaps an `href` with a `label`. The grave ones come first. */
export function findProblems() {
  const unread = Map.groupBy(CHECKS.filter(([, feed]) => feed.trouble), ([, feed]) => feed.trouble);
  const found = [
    ...[...unread].map(([trouble, group]) =>
      grave(`Nothing current is known of ${listed(group.map(([what]) => what))}: ${trouble}.`)),
    ...CHECKS.flatMap(([, feed, check]) => feed.value ? check(feed.value) : []),
  ];
  return found.sort((a, b) => (b.level === "grave") - (a.level === "grave"));
}

export const allChecked = () => CHECKS.every(([, feed]) => feed.current);
