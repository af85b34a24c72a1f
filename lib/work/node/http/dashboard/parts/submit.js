// Submits files, or copies of a text.
import { json, post } from "../api.js";
import { processNames, processes } from "../cluster.js";
import { insist, openDialog } from "../dialog.js";
import { h } from "../dom.js";
import { count, plural, size } from "../format.js";
import { field, select } from "../widgets.js";
import { claimKeys, digestOf, releaseKeys } from "./submission-keys.js";

const MOST_FILES = 1000;
const MOST_COPIES = 10000;
/** How long the node waits for room in a full queue. */
const PATIENCE = 5000;
/** Cancel breaks off the upload of a larger file. A smaller one is left to end, so that its outcome is known. */
const SMALL_FILE = 1 << 20;

// A part is one request. It has a `title`, a `name` that tells its content from any other, and `send`, which returns
// the node's receipts.

function filePart(file, query) {
  const send = async (key, signal) => [await post("instances", { ...query, key, label: file.name },
    file.size > SMALL_FILE ? { body: file, signal, timeout: 0 } : { body: file })];
  const name = JSON.stringify([query.process, query.order_key, file.name, file.size, file.lastModified]);
  return { title: file.name, name, send };
}

function textPart({ text, label, copies }, query) {
  const fields = { text: text.value, label: label.value.trim() };
  const documents = (key) =>
    Array.from({ length: copies.valueAsNumber }, (_, copy) => ({ ...fields, key: `${key}-${copy}` }));
  const send = async (key) => (await post("batches", query, json({ documents: documents(key) }))).instances;
  const name = JSON.stringify([query.process, query.order_key, fields.label, digestOf(text.value)]);
  return { title: "the text", name, send };
}

/** Reads the whole form at once, and refuses it before anything is sent. */
function partsOf(form) {
  const { process, files, text, label, copies, which, order } = form.elements;
  const hasBoth = files.files.length > 0 && text.value !== "";
  form.querySelector(".which").hidden = !hasBoth;
  insist(files.files.length > 0 || text.value !== "", "Pick a file or type a document.");
  insist(!hasBoth || which.value, "You have picked files and typed a document. Choose which to submit.");
  const chosen = hasBoth && which.value === "text" ? [] : [...files.files];
  insist(chosen.length <= MOST_FILES, `Pick ${count(MOST_FILES)} files at most, or use covey submit.`);
  const limit = processes.value.max_document_bytes;
  for (const file of chosen) insist(file.size <= limit, `${file.name} is over the limit of ${size(limit)}.`);
  const query = { process: process.value, order_key: order.value.trim(), patience: PATIENCE };
  const sendsText = text.value !== "" && !(hasBoth && which.value === "files");
  insist(text.value !== "" || (label.value.trim() === "" && copies.valueAsNumber === 1),
    "The label and the copies are for a typed document. A file is stored once, under its own name.");
  return [...chosen.map((file) => filePart(file, query)), ...sendsText ? [textPart(form.elements, query)] : []];
}

function summary(receipts, process) {
  const repeats = receipts.filter((receipt) => receipt.duplicate).length;
  const warning = receipts.find((receipt) => receipt.warning)?.warning;
  return `Stored ${plural(receipts.length - repeats, "instance")} of ${process}.` +
    (repeats ? ` ${count(repeats)} had been stored by an earlier try.` : "") + (warning ? ` Note: ${warning}.` : "");
}

async function submitWork(form, { signal, progress }) {
  const process = form.elements.process.value;
  const parts = partsOf(form);
  // Files from different folders can agree in name, size and time.
  const seen = new Map();
  const names = parts.map(({ name }) => `${name}${seen.set(name, (seen.get(name) ?? 0) + 1).get(name)}`);
  const keys = claimKeys(names);
  const receipts = [];
  const stopped = (why, sent) => new Error(`${why} ${summary(receipts, process)} ` +
    `${parts.length > sent ? `${count(parts.length - sent)} not sent. ` : ""}Submitting again stores nothing twice.`);
  for (const [index, part] of parts.entries()) {
    if (signal.aborted) throw stopped("Cancelled.", index);
    progress(`Sending ${part.title} (${index + 1} of ${parts.length})`);
    receipts.push(...await part.send(keys[index], signal).catch((error) => {
      const outcome = error.uncertain ? "may have been stored" : "was not stored";
      throw stopped(`${part.title} ${outcome}: ${signal.aborted && !error.status ? "cancelled" : error.message}.`,
        index + 1);
    }));
  }
  releaseKeys(names);
  return summary(receipts, process);
}

export function openSubmit(process = "") {
  const names = processNames();
  const choice = (value, text) =>
    h("label", { class: "inline" }, h("input", { type: "radio", name: "which", value }), text);
  const body = [
    field("Process", select({ name: "process", required: true, value: names.length === 1 ? names[0] : process },
      [["", names.length ? "Choose one" : "This node has none"], ...names.map((name) => [name, name])])),
    field("Files, one instance each", h("input", { name: "files", type: "file", multiple: true })),
    field("Or a document", h("textarea", { name: "text", rows: 3 })),
    h("div", { class: "pair" }, field("Its label", h("input", { name: "label", maxlength: 256 })),
      field("Copies",
        h("input", { name: "copies", type: "number", min: 1, max: MOST_COPIES, value: 1, required: true }))),
    field("Order key", h("input", { name: "order", maxlength: 256 }), "Instances with the same one run in turn."),
    h("div", { class: "which", role: "radiogroup", "aria-label": "Which to submit", hidden: true },
      choice("files", "The files"), choice("text", "The document"), choice("both", "Both")),
  ];
  openDialog({ title: "Submit work", body, verb: "Submit", run: submitWork });
}
