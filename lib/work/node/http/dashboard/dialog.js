import { perform } from "./changes.js";
import { h } from "./dom.js";

/** A form's own objection to what the user has entered. */
export function insist(condition, objection) {
  if (!condition) throw new Error(objection);
}

/**
 * Opens a form whose button `verb` performs `run(form, { signal, progress })`. The signal aborts when the dialog
 * closes, and `progress` takes a text to show. The fields are locked meanwhile. A failure is shown in the dialog, or as
 * a notice if that has been closed.
 */
export function openDialog({ title, body, verb, run, dangerous = false, wide = false }) {
  const closed = new AbortController();
  const fields = h("fieldset", {}, body);
  const fault = h("p", { class: "fault", role: "alert" });
  const status = h("p", { class: "muted progress", role: "status" });
  const cancel = h("button", { type: "button", class: "cancel", autofocus: dangerous, onclick: close }, "Cancel");
  const submit = h("button", { class: dangerous ? "primary danger" : "primary" }, verb);
  const form = h("form", { onsubmit }, h("h2", {}, title), fields, fault, status, h("footer", {}, cancel, submit));
  const dialog = h("dialog", { class: wide && "wide", "aria-label": title }, form);

  function close() {
    closed.abort();
    dialog.close();
    dialog.remove();
  }

  function lock(busy) {
    fields.disabled = busy;
    submit.ariaBusy = String(busy);
    status.textContent = "";
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (fields.disabled) return;
    fault.textContent = "";
    // A locked field loses the focus, and the keyboard must still reach Cancel.
    submit.focus();
    lock(true);
    const progress = (text) => { status.textContent = text; };
    const succeeded = await perform(title, () => run(form, { signal: closed.signal, progress }), (text) => {
      fault.textContent = text;
      return dialog.open;
    });
    if (succeeded) close();
    else lock(false);
  }

  dialog.addEventListener("cancel", () => closed.abort());
  dialog.addEventListener("close", close);
  document.body.append(dialog);
  dialog.showModal();
}

/** Asks before a change that cannot be undone. */
export const confirmChange = (title, text, verb, run) =>
  openDialog({ title, body: h("p", {}, text), verb, run, dangerous: true });
