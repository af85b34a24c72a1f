// Searching for instances, and acting on all that are found.
import { addressOf, go, link } from "../address.js";
import { get } from "../api.js";
import { NEEDS_REPAIR, QUEUES, processNames, sharesStore, status } from "../cluster.js";
import { h } from "../dom.js";
import { Feed, show } from "../feed.js";
import { count, moment, plural, when } from "../format.js";
import { filterActions } from "../parts/repairs.js";
import { badge, buttons, cause, field, heading, instanceLink, muted, pager, panel, select, table } from "../widgets.js";

const PAGE_SIZE = 25;
const STATES = ["waiting", "running", "halted", "interrupted", "completed", "terminated"];
const SEARCHES = { label: "Label", key: "Key", id: "Id", order_key: "Order key", attribute: "Attribute" };
const EXACT = ["process", "state", "node", "queue"];
const TIMES = ["since", "before"];

const searchOf = (query) => Object.hasOwn(SEARCHES, query.by) ? query.by : "label";

/** The API's filter for an address's query. A label is searched for anywhere, unless the user gives a pattern. */
function filterOf(query) {
  const { text = "" } = query;
  const by = searchOf(query);
  return {
    ...Object.fromEntries(EXACT.map((name) => [name, query[name]])),
    [by]: by === "label" && text && !text.includes("*") ? `*${text}*` : text,
    submitted_since: query.since, submitted_before: query.before,
  };
}

function describeFilter(filter) {
  const parts = Object.entries(filter).filter(([, value]) => value).map(([name, value]) =>
    `${name.replace("_", " ")} ${name.startsWith("submitted") ? when(Number(value)) : value.replaceAll(",", " or ")}`);
  return parts.length ? `The filter is: ${parts.join("; ")}.` : "There is no filter, so this is for all processes.";
}

/** A time as the value of an input, which is in the browser's zone. */
const localText = (time) => time ? new Date(Number(time)).toLocaleString("sv").replace(" ", "T").slice(0, 16) : "";

function search(form, times = {}) {
  const query = Object.fromEntries(new FormData(form));
  for (const name of TIMES) query[name] = query[name] && new Date(query[name]).getTime();
  go("instances", { ...query, ...times, text: query.text.trim(), by: query.by === "label" ? "" : query.by });
}

function apply(event) {
  event.preventDefault();
  search(event.currentTarget);
}

function dayLink(text, query, daysAgo) {
  const midnight = (offset) => new Date().setHours(24 * (offset - daysAgo), 0, 0, 0);
  const times = () => ({ since: midnight(0), before: midnight(1) });
  // What has been typed, and not yet searched for, must count too.
  const onclick = (event) => {
    event.preventDefault();
    search(event.currentTarget.closest("form"), times());
  };
  return h("a", { href: addressOf("instances", { ...query, ...times(), after: "" }), onclick }, text);
}

function searchForm(query) {
  const choice = (name, text, any, options) =>
    field(text, select({ name, value: query[name] }, [["", any], ...options]));
  const same = (values) => values.map((value) => [value, value]);
  const time = (name, text) => field(text, h("input", { name, type: "datetime-local", value: localText(query[name]) }));
  const nodes = [...status.value?.nodes ?? [], ...status.value?.missing ?? []].map((node) => node.name);
  // A time changes with each digit that is typed, so only a choice from a list searches at once.
  const onchange = (event) => { if (event.target.matches("select")) apply(event); };
  return h("form", { id: "search", role: "search", class: "panel", onsubmit: apply, onchange },
    h("div", { class: "find" },
      field("Search by", select({ name: "by", value: searchOf(query) }, Object.entries(SEARCHES))),
      field("For", h("input", {
        id: "search-text", name: "text", type: "search", value: query.text ?? "", "aria-keyshortcuts": "/",
        placeholder: { label: "Any part of it", attribute: "NAME=VALUE" }[searchOf(query)] ?? "The whole of it",
      }))),
    choice("process", "Process", "Any", same(processNames())),
    choice("state", "State", "Any", [[NEEDS_REPAIR, "needs repair"], ...same(STATES)]),
    choice("node", "Node", "Any", same(nodes)),
    choice("queue", "Queue", "Any", same(QUEUES)),
    time("since", "Submitted since"), time("before", "Submitted before"),
    h("div", { class: "shortcuts" }, h("button", {}, "Search"), dayLink("Today", query, 0),
      dayLink("Yesterday", query, 1), link("Clear", "instances")));
}

/** Says why the instance is where it is. */
function note(instance) {
  const retries = instance.state === "waiting" && instance.error && instance.not_before;
  return [cause(instance.error), retries ? muted(["Next try at ", moment(instance.not_before)])
    : instance.waits_because && muted(instance.waits_because)];
}

const COLUMNS = {
  Id: ({ id }) => instanceLink(id),
  Label: ({ label }) => label,
  Process: ({ process }) => process,
  State: ({ state }) => badge(state),
  Step: (instance) => instance.step_name,
  Node: ({ node }) => node,
  Submitted: ({ submitted }) => moment(submitted),
  Cause: note,
};

function totalText({ total, total_exact: exact }) {
  return exact ? plural(total, "instance") : `More than ${count(total)} instances`;
}

export function instancesScreen({ query }) {
  const filter = filterOf(query);
  const unknown = Object.keys(query).find((name) => ![...EXACT, ...TIMES, "by", "text", "after"].includes(name));
  const found = new Feed(() => unknown ? Promise.reject(new Error(`the address has an unknown filter, "${unknown}"`))
    : get("instances", { ...filter, newest_first: true, limit: PAGE_SIZE, after: query.after, total: true }));
  const mayBeId = searchOf(query) === "label" && /^[1-9]\d{0,15}$/.test(query.text);
  const view = () => [
    heading("Instances", !sharesStore() && muted("With the memory store, only those submitted to this node.")),
    searchForm(query),
    panel("instances", found.value ? totalText(found.value) : "Results",
      buttons(mayBeId && link(`Open instance ${query.text}`, ["instances", query.text]),
        found.current?.total > 0 && filterActions(filter, describeFilter(filter))),
      show(found, ({ instances, next }) => [table(instances, ({ id }) => id, COLUMNS, "No instance matches."),
        pager("instances", query, next, "Newest", "Older")])),
  ];
  return { title: "Instances", feeds: [found], view };
}
