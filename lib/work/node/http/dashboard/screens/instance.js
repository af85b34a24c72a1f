// One instance: why it is where it is, its place in its process, and its history.
import { link } from "../address.js";
import { h } from "../dom.js";
import { feedOf, show } from "../feed.js";
import { count, duration, moment, size } from "../format.js";
import { downloadButton } from "../parts/downloads.js";
import { processGraph } from "../parts/graph.js";
import { instanceActions } from "../parts/repairs.js";
import { badge, buttons, facts, heading, instanceLink, muted, panel, table } from "../widgets.js";

const MOST_EVENTS = 200;
const FAILURES = ["failed", "timed out", "interrupted"];

/** The event that the instance's error comes from, if it has one. */
const failingEvent = ({ error, history }) =>
  error ? history.findLast(({ outcome }) => FAILURES.includes(outcome)) : undefined;

function diagnosis(instance) {
  const { state, error, waits_because: reason, not_before: notBefore } = instance;
  if (!error && !reason) return null;
  const event = failingEvent(instance);
  return h("section", { id: "diagnosis", class: `callout ${error ? "grave" : "minor"}`, "data-key": "diagnosis" },
    event && h("h2", {}, `Step ${event.step || instance.step_name} ${event.outcome} on ${event.node} at `,
      moment(event.time)),
    error && h("p", {}, error),
    event?.detail && !error.includes(event.detail.trim()) && h("pre", {}, event.detail),
    state === "waiting" && error && notBefore && h("p", { class: "next-try" }, "Next try at ", moment(notBefore)),
    reason && h("p", {}, `Waiting: ${reason}`));
}

function details(instance) {
  const { process, version, order_key: orderKey } = instance;
  const search = (text, by) => link(text, "instances", { by, text });
  return [
    facts({
      Process: link(`${process}, version ${version}`, ["processes", process], { version }), Label: instance.label,
      Step: instance.step_name, Node: instance.node, Queue: instance.queue, Submitted: moment(instance.submitted),
      Changed: moment(instance.updated), Document: size(instance.document_bytes), Key: instance.key,
      "Order key": orderKey && search(orderKey, "order_key"),
      Parent: instance.parent > 0 && instanceLink(instance.parent),
      Attributes: Object.keys(instance.attributes).length > 0 &&
        Object.entries(instance.attributes).map((pair) => h("div", {}, search(pair.join("="), "attribute"))),
    }),
    buttons(h("span", { class: "muted" }, "Download"), downloadButton(instance, "Original", "original", "original"),
      instance.state === "completed" ? downloadButton(instance, "Result", "result", "result")
        : downloadButton(instance, "Latest document", "document", "document"),
      downloadButton(instance, "Process data", "data", "data")),
  ];
}

function historyTable(instance) {
  const failing = failingEvent(instance);
  const events = instance.history.map((event, number) => ({ event, number })).slice(-MOST_EVENTS).reverse();
  const columns = {
    Time: ({ event }) => moment(event.time),
    Step: ({ event }) => event.step,
    Node: ({ event }) => event.node,
    Took: ({ event }) => event.seconds > 0 && duration(event.seconds),
    Outcome: ({ event }) => [badge(event.outcome), event.detail && h("pre", {}, event.detail)],
    "": ({ event, number }) =>
      event.input && downloadButton(instance, "Input", `input-${number}`, "input", { event: number }),
  };
  const earlier = instance.history.length - events.length;
  return [
    table(events, ({ number }) => number, columns, "No step has ended yet.",
      ({ event }) => event === failing && "marked"),
    earlier > 0 && muted(`covey process show ${instance.id} lists the ${count(earlier)} earlier events too.`),
  ];
}

export function instanceScreen({ subject }) {
  const path = `instances/${encodeURIComponent(subject)}`;
  const [feed, graph] = [feedOf(path), feedOf(`${path}/graph`)];
  const view = () => [
    heading(`Instance ${subject}`, feed.value && badge(feed.value.state),
      buttons(feed.current && instanceActions(feed.current))),
    show(feed, (instance) => [
      diagnosis(instance),
      h("div", { class: "columns even", "data-key": "columns" },
        h("div", { class: "stack" }, panel("facts", "Details", null, details(instance)),
          panel("history", "History", muted("newest first"), historyTable(instance))),
        panel("graph", "Place in the process", null, show(graph, (value) => processGraph(value, instance.state)))),
    ]),
  ];
  return { title: `Instance ${subject}`, feeds: [feed, graph], view };
}
