// What holds work back on purpose: order keys, limits, pauses and signals.
import { link } from "../address.js";
import { post, steer } from "../api.js";
import { actionButton, pauseButton } from "../changes.js";
import { QUEUES, heldKeys, isPaused, may, pauses, sharesStore } from "../cluster.js";
import { insist, openDialog } from "../dialog.js";
import { h } from "../dom.js";
import { feedOf, show } from "../feed.js";
import { count, listed, moment, size } from "../format.js";
import { badge, buttons, field, heading, instanceLink, pager, panel, processLink, select, table } from "../widgets.js";

const SIGNALS_TO_A_PAGE = 50;
const PLURALS = { process: "processes", limit: "limits", intake: "intakes", schedule: "schedules" };
const LENGTHS = [["", "Until it is resumed"], [6e5, "10 minutes"], [36e5, "An hour"], [288e5, "Eight hours"]];

const HELD_COLUMNS = {
  "Order key": ({ order_key: text }) => link(text, "instances", { by: "order_key", text }),
  "Held by": ({ instance, state }) => [instanceLink(instance), " ", badge(state)],
  Process: ({ process }) => processLink(process),
  "Waiting behind it": ({ behind }) => count(behind),
};

function openLimit({ name, concurrency, rate }) {
  const run = async ({ elements }) => {
    const values = { concurrency: elements.concurrency.value, rate: elements.rate.value.trim() };
    insist(Number(values.concurrency) !== concurrency || values.rate !== rate, "Nothing is changed.");
    await post("limits/set", { name, concurrency: values.concurrency || 0, rate: values.rate || "none" });
    return `Changed limit ${name}.`;
  };
  const body = [
    field("At once", h("input", { name: "concurrency", type: "number", min: 1, value: concurrency || "" }),
      "Over the whole cluster. Empty for no limit."),
    field("Rate", h("input", { name: "rate", value: rate }), "Such as 10/s. Empty for no limit."),
  ];
  openDialog({ title: `Change limit ${name}`, body, verb: "Apply", run });
}

function limitButtons(limit, limits) {
  const { name } = limit;
  const reset = async () => {
    await post("limits/reset", { name });
    return `Limit ${name} follows the nodes' settings again.`;
  };
  return sharesStore() && buttons(
    may("limits/set") &&
      h("button", { class: "small", "aria-label": `Change limit ${name}`, onclick: () => openLimit(limit) }, "Change"),
    may("limits/reset") && limit.overridden && actionButton("Reset", `Reset limit ${name}`, reset),
    may("limits/pause") &&
      pauseButton(`limit ${name}`, limit.paused, limits, (verb) => post(`limits/${verb}`, { name })));
}

const limitColumns = (limits) => ({
  Limit: ({ name, overridden, paused }) =>
    [h("b", {}, name), " ", overridden && badge("changed"), " ", paused && badge("paused")],
  "At once": ({ concurrency }) => concurrency || "any",
  Rate: ({ rate }) => rate || "any",
  Running: ({ running }) => count(running),
  Waiting: ({ waiting }) => count(waiting),
  Steps: ({ steps }) => listed(steps),
  "": (limit) => limitButtons(limit, limits),
});

function resumeButton({ kind, name, node }) {
  const subject = `${kind} ${name}${node ? ` on ${node}` : ""}`;
  const route = kind === "queue" ? "queues/*/resume" : `${PLURALS[kind]}/resume`;
  return may(route) && actionButton("Resume", `Resume ${subject}`, async () => {
    await (kind === "queue" ? steer(route.replace("*", name), { on: node || "*" }) : post(route, { name }));
    return `Resumed ${subject}.`;
  });
}

const PAUSE_COLUMNS = {
  What: ({ kind, name }) => `${kind} ${name}`,
  Where: ({ node, except }) => node || (except.length ? `every node but ${listed(except)}` : "every node"),
  Until: ({ until }) => moment(until) ?? "it is resumed",
  "": (pause) => buttons(resumeButton(pause)),
};

function openQueuePause() {
  const queues = QUEUES.filter((queue) => !isPaused("queue", queue));
  const run = async ({ elements: { queue, span } }) => {
    const nodes = await steer(`queues/${queue.value}/pause`, { on: "*", for: span.value });
    return `Paused queue ${queue.value} on ${listed(nodes)}.`;
  };
  const body = [
    field("Queue", select({ name: "queue", required: true },
      [["", "Choose one"], ...queues.map((each) => [each, each])])),
    field("For", select({ name: "span" }, LENGTHS)),
  ];
  openDialog({ title: "Pause a queue on every node", body, verb: "Pause", run });
}

const SIGNAL_COLUMNS = { Key: ({ key }) => key, Data: ({ bytes }) => size(bytes), Sent: ({ sent }) => moment(sent) };

export function controlsScreen({ query }) {
  const limits = feedOf("limits");
  const signals = feedOf("signals", { limit: SIGNALS_TO_A_PAGE, after: query.after }, 5000);
  const view = () => [
    heading("Controls"),
    panel("held", "Held order keys", null, show(heldKeys, ({ held }) =>
      table(held, (key) => key.order_key, HELD_COLUMNS, "No halted or interrupted instance holds an order key."))),
    panel("limits", "Limits", null, show(limits, (answer) =>
      table(answer.limits, ({ name }) => name, limitColumns(limits), "No step has a limit."))),
    panel("pauses", "Pauses",
      may("queues/*/pause") && h("button", { class: "small", onclick: openQueuePause }, "Pause a queue"),
      show(pauses, (answer) => table(answer.pauses, ({ kind, name, node }) => JSON.stringify([kind, name, node]),
        PAUSE_COLUMNS, "Nothing is paused."))),
    panel("signals", "Signals that no instance has taken", null, show(signals, (answer) => [
      table(answer.signals, ({ id }) => id, SIGNAL_COLUMNS, "There are none."),
      pager("controls", query, answer.next, "First", "Next")])),
  ];
  return { title: "Controls", feeds: [limits, signals], view };
}
