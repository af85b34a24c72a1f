// The nodes in a ring, with an arrow for the work that each has handed to another.
import { h } from "../dom.js";
import { brief, colour, plural } from "../format.js";

const MOST_ARROWS = 60;
const MOST_LABELS = 12;
const MOVING_FOR = 3000;

/** For each arrow, the number of instances handed over, and when that number was last seen to rise. */
let seen = new Map();

function findFlows(nodes, places) {
  const now = performance.now();
  const flows = nodes.flatMap((node) => Object.entries(node.handed_to).filter(([to]) => places.has(to))
    .map(([to, count]) => {
      const key = JSON.stringify([node.name, to]);
      const before = seen.get(key) ?? { count, rose: -Infinity };
      const rose = count > before.count ? now : before.rose;
      return { key, from: node.name, to, count, rose, moving: now - rose < MOVING_FOR };
    }));
  seen = new Map(flows.map((flow) => [flow.key, flow]));
  return flows.sort((a, b) => b.count - a.count).slice(0, MOST_ARROWS);
}

function toward([x, y], [toX, toY], distance) {
  const part = distance / Math.hypot(toX - x, toY - y);
  return [x + (toX - x) * part, y + (toY - y) * part];
}

function arrow(flow, places, radius, largest, labelled) {
  const [from, to] = [places.get(flow.from), places.get(flow.to)];
  const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
  // Each arrow bends to one side, so that the two directions between a pair of nodes do not overlap.
  const aside = (part) => [from[0] + dx / 2 + dy * part, from[1] + dy / 2 - dx * part];
  const bend = aside(0.2);
  const width = 1.5 + 4 * Math.sqrt(flow.count / largest);
  const tip = toward(to, bend, radius + 3);
  const end = toward(tip, bend, 6 + width);
  const wing = (side) => [end[0] + side * 0.6 * (tip[1] - end[1]), end[1] - side * 0.6 * (tip[0] - end[0])];
  const [x, y] = aside(0.13);
  return h("g", { class: `flow${flow.moving ? " moving" : ""}`, style: colour(flow.from) },
    h("title", {}, describe(flow)),
    h("path", { d: `M${toward(from, bend, radius + 3)}Q${bend} ${end}`, "stroke-width": width }),
    h("polygon", { points: [tip, wing(1), wing(-1)].join(" ") }),
    labelled && h("text", { x, y, dy: 4, "text-anchor": "middle" }, brief(flow.count)));
}

const describe = (flow) => `${flow.from} handed ${plural(flow.count, "instance")} to ${flow.to}`;

function peer(name, [x, y], radius, labelled) {
  const label = name.length > 16 ? `${name.slice(0, 7)}…${name.slice(-8)}` : name;
  return h("g", { class: "peer", style: colour(name) }, h("title", {}, name), h("circle", { cx: x, cy: y, r: radius }),
    labelled && h("text", { x, y: y < -1 ? y - radius - 6 : y + radius + 15, "text-anchor": "middle" }, label));
}

export function handoffRing({ nodes }) {
  const few = nodes.length <= MOST_LABELS;
  const radius = nodes.length <= 6 ? 13 : 5;
  const places = new Map(nodes.map((node, index) => {
    if (nodes.length <= 2) return [node.name, [(2 * index + 1 - nodes.length) * 100, 0]];
    const angle = (2 * Math.PI * index) / nodes.length;
    // Three nodes are moved apart vertically, so that they fill the same height as a larger ring.
    const y = nodes.length === 3 ? (index ? 76 : -76) : -78 * Math.cos(angle);
    return [node.name, [135 * Math.sin(angle), y]];
  }));
  const flows = findFlows(nodes, places);
  const summary = flows.slice(0, MOST_LABELS).map(describe).join(". ") || "Nothing has been handed over.";
  return h("svg", { viewBox: "-190 -113 380 226", role: "img", "aria-label": summary },
    flows.map((flow) => arrow(flow, places, radius, flows[0].count, flows.length <= MOST_LABELS)),
    [...places].map(([name, place]) => peer(name, place, radius, few)),
    flows.length === 0 && h("text", { y: nodes.length <= 2 ? -40 : 12, "text-anchor": "middle" }, "None yet"));
}
