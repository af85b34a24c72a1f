// Searching for instances, looking into one, and submitting more.
import { download, get, post } from "./api.js";
import { badge, byId, empty, h, openDialog, render, table, toast } from "./dom.js";
import { count, duration, moment, plural } from "./format.js";

const PAGE_SIZE = 10;
const STORE_TIMEOUT = 30000;
const ALLOWED = {
  Resume: ["halted", "interrupted"],
  Restart: ["halted", "interrupted", "completed", "terminated"],
  Terminate: ["waiting", "running", "halted", "interrupted"],
};

/** The `after` parameter of each page that the user has turned to, so that "Newer" can go back. */
let pages = [];
let latestSearch = 0;
let openedId = null;

export function showProcesses(processes) {
  const options = () => processes.map(({ name }) => h("option", { value: name, "data-key": name }, name));
  render(byId("search-process"), h("option", { value: "" }, "Any process"), options());
  render(byId("submit").querySelector("select"), options());
}

function instanceRow(instance) {
  const note = instance.error || instance.waits_because || instance.label || instance.key;
  return h("tr", { "data-key": instance.id },
    h("td", {}, h("button", { class: "link", "data-action": "open-instance", "data-id": instance.id }, instance.id)),
    h("td", { class: "clip" }, instance.process),
    h("td", {}, badge(instance.state)),
    h("td", { class: "clip" }, instance.step_name),
    h("td", { class: "clip" }, instance.node),
    h("td", {}, moment(instance.updated)),
    h("td", { class: `clip ${instance.error ? "fault" : "muted"}`, title: note }, note));
}

async function findInstances() {
  const { text, ...filter } = Object.fromEntries(new FormData(byId("search")));
  const query = { ...filter, newest_first: true, limit: PAGE_SIZE, after: pages.at(-1) ?? "" };
  const wanted = text.trim();
  const find = (more) => get("instances", { ...query, ...more }, STORE_TIMEOUT);
  const found = await find({ key: wanted });
  if (!/^[1-9]\d{0,15}$/.test(wanted)) return found;
  // A number may be an id as well as a key.
  const { instances } = await find({ id: wanted });
  return { ...found, instances: [...instances.filter(({ key }) => key !== wanted), ...found.instances] };
}

export async function showInstances() {
  const search = ++latestSearch;
  const { instances = [], next = null, fault } = await findInstances().catch((error) => ({ fault: error }));
  if (search !== latestSearch) return;
  render(byId("instances"), instances.length
    ? table(["Id", "Process", "State", "Step", "Node", "Changed", "Label or error"], instances.map(instanceRow))
    : empty(fault ? `Cannot search: ${fault.message}.` : "No instance matches."));
  const turn = (text, after, disabled) =>
    h("button", { class: "small", "data-action": "turn-page", "data-after": after, disabled }, text);
  render(byId("pages"), turn("Newer", "", pages.length === 0), turn("Older", next, next === null));
}

export function searchAgain() {
  pages = [];
  return showInstances();
}

function historyRow(event) {
  return h("tr", {}, h("td", {}, moment(event.time)), h("td", {}, event.node), h("td", {}, event.step),
    h("td", {}, event.seconds > 0 && duration(event.seconds)),
    h("td", {}, badge(event.outcome), event.detail ? h("pre", {}, event.detail) : null));
}

function showInstance(instance) {
  const facts = {
    Process: instance.process, Label: instance.label, Key: instance.key, Step: instance.step_name, Node: instance.node,
    Queue: instance.queue, Submitted: moment(instance.submitted), Document: plural(instance.document_bytes, "byte"),
  };
  render(byId("instance-body"),
    h("h2", {}, `Instance ${instance.id} `, badge(instance.state)),
    h("dl", { class: "facts" }, Object.entries(facts).filter(([, value]) => value !== "")
      .map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)))),
    instance.waits_because ? h("p", { class: "warning" }, `Waiting: ${instance.waits_because}`) : null,
    instance.error ? h("pre", { class: "fault" }, instance.error) : null,
    instance.history.length
      ? table(["Time", "Node", "Step", "Took", "Outcome"], instance.history.map(historyRow))
      : empty("No step has ended yet."));
  render(byId("instance-actions"),
    h("button", { "data-action": "download" }, "Download its document"),
    Object.entries(ALLOWED).map(([verb, states]) => h("button", {
      "data-action": "control", "data-verb": verb.toLowerCase(), disabled: !states.includes(instance.state),
    }, verb)));
}

export async function refreshOpenInstance() {
  if (!byId("instance").open) return;
  const instance = await get(`instances/${openedId}`);
  if (String(instance.id) === openedId) showInstance(instance);
}

export const instanceActions = {
  async "open-instance"({ id }) {
    showInstance(await get(`instances/${id}`));
    openedId = id;
    openDialog("instance");
  },

  async control({ verb }) {
    if (verb !== "resume" && !confirm(`Really ${verb} instance ${openedId}?`)) return;
    await post(`instances/${openedId}/${verb}`);
    await Promise.all([refreshOpenInstance(), showInstances()]);
  },

  async download() {
    const href = URL.createObjectURL(await download(`instances/${openedId}/document`));
    h("a", { href, download: `instance-${openedId}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  },

  "turn-page"({ after }) {
    if (after) pages.push(after);
    else pages.pop();
    return showInstances();
  },

  "show-parked"() {
    byId("search").reset();
    byId("search-state").value = "halted,interrupted";
    byId("search-state").focus();
    return searchAgain();
  },

  "open-submit": () => openDialog("submit"),
};

export async function submitWork(form) {
  const { process, files, text, copies } = form.elements;
  let stored = 0;
  let warning;
  try {
    for (const file of files.files) {
      ({ warning } = await post("instances", { process: process.value, label: file.name }, file));
      stored += 1;
    }
    if (files.files.length === 0) {
      const documents = Array.from({ length: copies.valueAsNumber }, () => ({ text: text.value }));
      const { instances } = await post("batches", { process: process.value }, JSON.stringify({ documents }));
      stored = instances.length;
      warning = instances[0].warning;
    }
  } catch (error) {
    throw stored ? new Error(`${error.message}; the first ${count(stored)} of the files were stored`) : error;
  }
  files.value = "";
  toast(`Stored ${plural(stored, "instance")} of ${process.value}${warning ? `. Note: ${warning}` : ""}.`);
  searchAgain();
}
