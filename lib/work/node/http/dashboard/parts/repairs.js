// The actions on one instance, or on all that match a filter.
import { get, getBytes, post } from "../api.js";
import { actionButton } from "../changes.js";
import { may } from "../cluster.js";
import { confirmChange, insist, openDialog } from "../dialog.js";
import { h } from "../dom.js";
import { plural, size } from "../format.js";
import { field } from "../widgets.js";

const PARKED = ["halted", "interrupted"];
/** A change to very many instances takes long. */
const BULK_TIMEOUT = 600000;
const MOST_EDITED_BYTES = 1 << 20;

const ACTIONS = [
  { route: "resume", verb: "Resume", done: "Resumed", states: PARKED, effect: "The step that failed runs again." },
  {
    route: "restart", verb: "Restart", done: "Restarted", states: [...PARKED, "completed", "terminated"],
    effect: "Every step runs again, from the original document.",
  },
  {
    route: "skip", verb: "Skip", done: "Skipped", states: PARKED,
    effect: "The remaining steps never run, and later instances with the same order key go on.",
  },
  {
    route: "terminate", verb: "Terminate", done: "Terminated", states: [...PARKED, "waiting", "running"],
    effect: "A running step is cancelled, and the remaining steps never run.",
  },
];

/** The node refuses the action unless the instance is still in the state that the user saw. */
function instanceButton({ route, verb, done, effect }, { id, state }) {
  const title = `${verb} instance ${id}`;
  const run = async () => {
    await post(`instances/${id}/${route}`, { state });
    return `${done} instance ${id}.`;
  };
  if (route === "resume") return actionButton(verb, title, run, "primary");
  const onclick = () => confirmChange(title, `It is ${state}. ${effect}`, verb, run);
  return h("button", { "data-key": verb, "aria-label": title, onclick }, verb);
}

/** Returns the document as a text area can hold it and give it back unchanged, or else null. */
async function editableText({ id, document_bytes: bytes }) {
  if (bytes > MOST_EDITED_BYTES) return null;
  const content = await (await getBytes(`instances/${id}/document`)).arrayBuffer();
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(content);
    const ends = new Set(text.match(/\r\n|\r|\n/g));
    return ends.size > 1 || text.includes("\0") ? null : { text, lineEnd: [...ends][0] ?? "\n" };
  } catch (error) {
    return null;
  }
}

async function openCorrection(instance) {
  const editable = await editableText(instance);
  const area = editable && h("textarea", { name: "text", rows: 14, spellcheck: "false" }, editable.text);
  const picker = h("input", { name: "file", type: "file" });
  const run = async () => {
    const edited = Boolean(area) && area.value.replaceAll("\n", editable.lineEnd) !== editable.text;
    insist(edited || picker.files.length, "Nothing is changed. To run the step again as it is, use Resume.");
    insist(!edited || !picker.files.length, "You have edited the text and picked a file. Do one or the other.");
    const { updated } = await get(`instances/${instance.id}`);
    insist(updated === instance.updated, "The instance has changed meanwhile, so its document may be another.");
    const body = picker.files[0] ?? area.value.replaceAll("\n", editable.lineEnd);
    await post(`instances/${instance.id}/correct`, {}, { body, timeout: BULK_TIMEOUT });
    return `Corrected and resumed instance ${instance.id}.`;
  };
  const body = [
    area ? field("Its document", area)
      : h("p", {}, `Only plain text of up to ${size(MOST_EDITED_BYTES)} is edited here.`),
    field(area ? "Or a file to take its place" : "A file to take the document's place", picker),
  ];
  openDialog({ title: `Correct instance ${instance.id}`, body, verb: "Save and resume", run, wide: true });
}

export function instanceActions(instance) {
  const offered = ACTIONS.filter(({ route, states }) =>
    may(`instances/*/${route}`) && states.includes(instance.state) && (route !== "skip" || instance.order_key));
  return [offered.map((action) => instanceButton(action, instance)),
    may("instances/*/correct") && PARKED.includes(instance.state) &&
      actionButton("Correct", `Correct instance ${instance.id}`, () => openCorrection(instance), false)];
}

/** The node refuses the action unless it applies to the instances that were counted for the user. */
async function confirmForAll({ route, verb, done, effect }, filter, description) {
  const query = Object.values(filter).some(Boolean) ? filter : { all: true };
  const { matched, counted } = await post(`instances/${route}`, { ...query, dry_run: true }, { timeout: BULK_TIMEOUT });
  const skipsFinished = route === "restart" && !filter.state && !filter.id;
  const remark = skipsFinished ? " Finished instances are left out unless you choose their state." : "";
  insist(matched > 0, `no instance that matches is in a state that allows this.${remark}`.replace(/\.$/, ""));
  confirmChange(`${verb} ${plural(matched, "instance")}`, `${description} ${effect}${remark}`, verb, async () => {
    const { changed } = await post(`instances/${route}`, { ...query, counted }, { timeout: BULK_TIMEOUT });
    return `${done} ${plural(changed, "instance")}.`;
  });
}

/** `description` is a sentence that says what the filter selects. */
export function filterActions(filter, description) {
  const applies = ({ route, states }) => (route !== "skip" || filter.order_key) &&
    (!filter.state || filter.state.split(",").some((state) => states.includes(state)));
  return ACTIONS.filter((action) => may(`instances/${action.route}`) && applies(action)).map((action) =>
    actionButton(`${action.verb} all`, `${action.verb} all that match`,
      () => confirmForAll(action, filter, description)));
}
