import { getBytes } from "../api.js";
import { actionButton } from "../changes.js";
import { h } from "../dom.js";

const SNIFFED_BYTES = 512;

async function extensionOf(blob) {
  const start = (await blob.slice(0, SNIFFED_BYTES).text()).trimStart();
  if (start.startsWith("<")) return ".xml";
  if (/^[{[]/.test(start)) return ".json";
  // The last character may have been cut in two.
  return /[\0\uFFFD]/.test(start.slice(0, -1)) ? ".bin" : ".txt";
}

/** Such as `order-17-result.xml`. Only the original is known to be of the kind that its label says. */
async function fileName({ id, label, process }, what, blob) {
  const [, stem, extension] = (label || process).match(/^(.*?)(\.[a-z]\w{0,7})?$/is);
  const safe = `${stem.slice(-80)}-${id}-${what}`.replace(/[^\p{L}\p{N}._-]+/gu, "_").replace(/^\.+/, "");
  return safe + (what === "original" && label && extension ? extension : await extensionOf(blob));
}

/** A button that saves what `route` gives of the instance. `what` becomes part of the file's name. */
export function downloadButton(instance, text, what, route, query) {
  return actionButton(text, `Download ${what.replaceAll("-", " ")} of instance ${instance.id}`, async () => {
    const blob = await getBytes(`instances/${instance.id}/${route}`, query);
    // The browser would add an extension of its own to a typed blob, or show it.
    const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
    h("a", { href, download: await fileName(instance, what, blob) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  });
}
