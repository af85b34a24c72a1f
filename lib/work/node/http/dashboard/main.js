// Chooses the screen for the address, keeps its data current, and draws the page.
import { currentAddress, go } from "./address.js";
import { clusterFeeds, status } from "./cluster.js";
import { byId, drawWith, h, redraw, render } from "./dom.js";
import { follow } from "./feed.js";
import { outageText, topBar } from "./frame.js";
import { agentScreen } from "./screens/agent.js";
import { agentsScreen } from "./screens/agents.js";
import { auditScreen } from "./screens/audit.js";
import { controlsScreen } from "./screens/controls.js";
import { instanceScreen } from "./screens/instance.js";
import { instancesScreen } from "./screens/instances.js";
import { overviewScreen } from "./screens/overview.js";
import { processScreen } from "./screens/process.js";
import { processesScreen } from "./screens/processes.js";
import { signInScreen } from "./screens/sign-in.js";
import { sourcesScreen } from "./screens/sources.js";
import { empty, heading } from "./widgets.js";

/**
 * For each name in an address: its title, its screen, and the screen for one subject. A screen is made from the
 * address, and has a `title`, the `feeds` that it adds to the cluster's, and a `view` that returns its elements.
 */
const SECTIONS = new Map([
  ["overview", ["Overview", overviewScreen]],
  ["instances", ["Instances", instancesScreen, instanceScreen]],
  ["processes", ["Processes", processesScreen, processScreen]],
  ["agents", ["Agents", agentsScreen, agentScreen]],
  ["sources", ["Sources", sourcesScreen]],
  ["controls", ["Controls", controlsScreen]],
  ["audit", ["Audit", auditScreen]],
]);

const unknownScreen = () =>
  ({ title: "Not found", feeds: [], view: () => [heading("Not found"), empty("No screen has this address.")] });

let address;
let screen;
let drawnPlace = null;
let wantsSearch = false;

function navigate() {
  address = currentAddress();
  const [, ofAll, ofOne] = SECTIONS.get(address.name) ?? [];
  screen = ((address.subject ? ofOne : ofAll) ?? unknownScreen)(address);
  redraw();
}

function showOutage(text) {
  // Unchanged text is not set again, because a screen reader would then read it out again.
  if (byId("outage").textContent !== text) byId("outage").textContent = text;
  byId("outage").hidden = !text;
  document.body.classList.toggle("cut-off", Boolean(text));
}

function drawScreen() {
  const signedOut = status.error?.status === 401;
  const shown = signedOut ? signInScreen : screen;
  const place = JSON.stringify(signedOut ? [] : [address.name, address.subject]);
  if (signedOut) for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  follow(signedOut ? [] : [...clusterFeeds, ...screen.feeds]);
  document.title = [shown.title, status.value?.node, "Covey"].filter(Boolean).join(" · ");
  render(byId("top"), topBar(signedOut ? null : SECTIONS, address.name));
  render(byId("screen"), h("div", { class: "screen", "data-key": place }, shown.view()));
  showOutage(signedOut ? "" : outageText());
  if (place !== drawnPlace && drawnPlace !== null) {
    (byId("screen").querySelector("[autofocus]") ?? byId("screen")).focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  drawnPlace = place;
  if (wantsSearch && byId("search-text")) {
    wantsSearch = false;
    byId("search-text").focus();
  }
}

drawWith(() => {
  try {
    drawScreen();
  } catch (error) {
    // What is on the screen stays as it was, and must not pass for current.
    showOutage(`This page cannot show the node's answer (${error.message}). Reload it.`);
    throw error;
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  wantsSearch = true;
  if (!byId("search-text")) go("instances");
  redraw();
});

window.addEventListener("hashchange", navigate);
navigate();
