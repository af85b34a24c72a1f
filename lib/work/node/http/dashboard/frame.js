// What stands above every screen: the node's state, who is signed in, and the links to the screens.
import { addressOf } from "./address.js";
import { setToken, token } from "./api.js";
import { caller, may, status } from "./cluster.js";
import { byId, h, redraw } from "./dom.js";
import { clock } from "./format.js";
import { openSubmit } from "./parts/submit.js";
import { findProblems } from "./problems.js";
import { badge } from "./widgets.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const theme = () => localStorage.getItem("covey-theme") ?? (prefersDark.matches ? "dark" : "light");
const otherTheme = () => theme() === "dark" ? "light" : "dark";

function applyTheme() {
  document.documentElement.dataset.theme = theme();
  redraw();
}

function switchTheme() {
  localStorage.setItem("covey-theme", otherTheme());
  applyTheme();
}

prefersDark.addEventListener("change", applyTheme);
applyTheme();

/** Loading the page again leaves nothing of what the token could read. */
function signOut() {
  setToken(null);
  location.reload();
}

function connection() {
  if (status.error?.status === 403) return badge("Not allowed", "unready");
  if (status.error) return badge("Unreachable", "unreachable");
  if (!status.current) return badge("Connecting", "");
  return status.value.ready ? badge("Live", "live") : badge("Live, not ready", "unready");
}

/** Says why nothing on the page is current, or is empty. */
export function outageText() {
  const { error, trouble, value, time } = status;
  if (!trouble) return "";
  const name = value?.node ?? "The node";
  const age = value ? ` What you see is from ${clock(time)}.` : "";
  if (error?.status === 403) return `${name} refuses this page: ${trouble}.${age}`;
  if (!error) return `${name} has not answered yet.${age}`;
  const what = error.status ? `answers "${trouble}"` : "does not answer";
  return `${name} ${what}.${age} Other nodes may still be running.`;
}

function problemCount() {
  const problems = findProblems();
  return problems.length > 0 &&
    h("span", { class: `tally ${problems[0].level}`, "aria-label": `${problems.length} to look at` }, problems.length);
}

function navigation(sections, current) {
  return h("nav", { class: "tabs", "aria-label": "Screens" }, [...sections].map(([name, [title]]) =>
    h("a", { href: addressOf(name), "aria-current": name === current && "page" }, title,
      name === "overview" && problemCount())));
}

/** `sections` is null while nobody is signed in. */
export function topBar(sections, current) {
  const { value } = status;
  const button = (id, onclick, text, kind = false) => h("button", { id, "data-key": id, class: kind, onclick }, text);
  return [
    button("skip", () => byId("screen").focus(), "Skip to the content"),
    h("div", { class: "bar" },
      h("a", { class: "brand", href: addressOf("overview") },
        h("img", { src: "icon.svg", alt: "", width: 28, height: 28 }), "Covey"),
      h("p", { id: "viewpoint", class: "muted", title: value && `Store: ${value.store}` },
        sections && value && `The cluster as ${value.node} sees it`),
      sections && h("span", { id: "connection", role: "status", "data-key": "connection" }, connection()),
      sections && caller.value &&
        h("span", { id: "caller", "data-key": "caller" }, caller.value.who, " ", badge(caller.value.role, "")),
      sections && token() && button("sign-out", signOut, "Sign out"),
      button("theme", switchTheme, theme() === "dark" ? "Light theme" : "Dark theme"),
      sections && may("instances") && button("open-submit", () => openSubmit(), "Submit work", "primary")),
    sections && navigation(sections, current),
  ];
}
