// The chart of load over time.
import { addressOf } from "../address.js";
import { get } from "../api.js";
import { byId, h } from "../dom.js";
import { liveFeed, show } from "../feed.js";
import { brief, ceiling, clock, colour, sum } from "../format.js";
import { empty, panel } from "../widgets.js";

const KEPT_SECONDS = 300;
const RATE_SAMPLES = 3;
const MOST_IN_LEGEND = 12;
const MEASURES = { waiting: "Waiting", running: "Running", rate: "Completed a second" };
const BOX = { height: 204, left: 38, top: 8, bottom: 22 };

let samples = [];
let fetchedAt = -Infinity;

async function fetchLoad() {
  const now = performance.now();
  const seconds = Math.min(KEPT_SECONDS, Math.ceil((now - fetchedAt) / 1000) + 2);
  const fresh = (await get("load", { seconds })).samples;
  addSamples(fresh, now);
  return samples;
}

export const load = liveFeed(fetchLoad);

function addSamples(fresh, askedAt) {
  fetchedAt = Math.max(fetchedAt, askedAt);
  if (fresh.length === 0) return;
  const recent = (sample) => sample.time < fresh[0].time && sample.time > fresh.at(-1).time - KEPT_SECONDS * 1000;
  samples = [...samples.filter(recent), ...fresh];
  for (let index = samples.length - fresh.length; index < samples.length; index++) {
    addRates(samples[index], samples[Math.max(0, index - RATE_SAMPLES)]);
  }
}

function addRates(sample, earlier) {
  const seconds = (sample.time - earlier.time) / 1000;
  const before = new Map(earlier.nodes.map((node) => [node.name, node.completed]));
  for (const node of sample.nodes) {
    // A node that restarts counts from zero again.
    const done = Math.max(0, node.completed - (before.get(node.name) ?? node.completed));
    node.rate = seconds > 0 ? done / seconds : 0;
  }
}

export const completionRate = () => sum(samples.at(-1)?.nodes ?? [], (node) => node.rate);

/** For each node, the unbroken runs of [time, value] during which it was seen. */
function runsByNode(measure) {
  const runs = new Map();
  samples.forEach(({ time, nodes }, index) => {
    const before = samples[index - 1]?.time;
    for (const node of nodes) {
      if (!runs.has(node.name)) runs.set(node.name, []);
      const own = runs.get(node.name);
      if (own.length === 0 || own.at(-1).at(-1)[0] !== before || time - before > 5000) own.push([]);
      own.at(-1).push([time, node[measure]]);
    }
  });
  return runs;
}

function chart(runs, measure, width) {
  const end = samples.at(-1).time;
  const span = Math.max(30000, end - samples[0].time);
  const most = samples.reduce((high, { nodes }) => Math.max(high, ...nodes.map((node) => node[measure])), 2);
  const top = ceiling(most);
  const x = (time) => (width - 2 - ((end - time) / span) * (width - 2 - BOX.left)).toFixed(1);
  const y = (value) => (BOX.top + (1 - value / top) * (BOX.height - BOX.top - BOX.bottom)).toFixed(1);
  const shaded = runs.size <= MOST_IN_LEGEND;
  const trace = (run) => {
    const d = `M${run.map(([time, value]) => `${x(time)},${y(value)}`).join("L")}`;
    return [shaded && h("path", { class: "area", d: `${d}V${y(0)}H${x(run[0][0])}Z` }),
      h("path", { class: "trace", d })];
  };
  return h("svg", { viewBox: `0 0 ${width} ${BOX.height}`, role: "img", "aria-label": `${MEASURES[measure]}, by node` },
    [0, top / 2, top].map((value) => [
      h("line", { class: "grid", x1: BOX.left, x2: width, y1: y(value), y2: y(value) }),
      h("text", { x: BOX.left - 7, y: y(value), dy: 4, "text-anchor": "end" }, brief(value))]),
    ["end", "middle", "start"].map((anchor, index) => {
      const time = end - (span * index) / 2;
      return h("text", { x: x(time), y: BOX.height - 5, "text-anchor": anchor }, clock(time));
    }),
    [...runs].map(([name, own]) => h("g", { style: colour(name) }, own.map(trace))));
}

/** Names the nodes with the highest values. */
function legend(runs, measure) {
  const latest = new Map(samples.at(-1).nodes.map((node) => [node.name, node[measure]]));
  const names = [...runs.keys()].sort((a, b) => (latest.get(b) ?? 0) - (latest.get(a) ?? 0));
  return h("p", { class: "legend" }, names.slice(0, MOST_IN_LEGEND).sort().map((name) =>
    h("span", { style: colour(name) }, h("i", { class: "dot" }), name,
      h("b", {}, latest.has(name) ? brief(latest.get(name)) : "gone"))),
  names.length > MOST_IN_LEGEND && h("span", { class: "muted" }, `and ${names.length - MOST_IN_LEGEND} more`));
}

export function loadPanel(chosen) {
  const measure = Object.hasOwn(MEASURES, chosen) ? chosen : "waiting";
  const choices = h("nav", { class: "switch", "aria-label": "What the chart shows" }, Object.entries(MEASURES).map(
    ([name, text]) => h("a", {
      href: addressOf("overview", { chart: name }), "aria-current": name === measure && "true",
    }, text)));
  return panel("load", "Load over time", choices, show(load, () => {
    const runs = runsByNode(measure);
    if (runs.size === 0) return empty("There are no figures yet.");
    const width = byId("load")?.firstChild.clientWidth || Math.min(800, innerWidth);
    return [chart(runs, measure, width), legend(runs, measure)];
  }));
}
