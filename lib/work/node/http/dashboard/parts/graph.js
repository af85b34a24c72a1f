// Draws a process from top to bottom, with an instance's places in it.
import { h } from "../dom.js";
import { count } from "../format.js";
import { empty } from "../widgets.js";
import { layOut } from "./graph-layout.js";

const MOST_ACTIVITIES = 500;
const [WIDTH, LANE, GAP, LINE, GUTTER] = [144, 160, 40, 15, 10];
const LINE_LENGTH = 19;
const LABEL_LENGTH = 20;

/** Breaks a name into lines, if it can after a space or a sign. */
const linesOf = (text) =>
  text.match(new RegExp(`.{1,${LINE_LENGTH}}(?:$|(?<=[\\s._/-]))|.{1,${LINE_LENGTH}}`, "gsu")) ?? [];

function verticesOf(activities) {
  const vertices = [...activities, { kind: "end", title: "End", edges: [] }].map((activity, index) => {
    const note = { step: activity.step, merge: "all have ended", end: "", jump: "" }[activity.kind] ?? activity.kind;
    const notes = linesOf(note && note !== activity.title ? note : activity.line ? `line ${activity.line}` : "");
    const lines = linesOf(activity.title);
    return { ...activity, index, lines, notes, height: 14 + LINE * (lines.length + notes.length) };
  });
  for (const vertex of vertices) {
    const isChoice = vertex.kind === "choice";
    vertex.edges = vertex.edges.map((edge) => ({
      target: vertices[edge.to], kind: edge.kind,
      label: edge.label || (edge.kind === "fault" ? "on a fault" : isChoice ? "otherwise" : ""),
    }));
  }
  return vertices;
}

/** Gives each vertex its `x` and `y`, and the `floor` of its row. Returns the height of it all. */
function position(rows, left) {
  let y = GAP / 2;
  for (const row of rows) {
    const floor = y + Math.max(...row.map((vertex) => vertex.height));
    for (const vertex of row) Object.assign(vertex, { x: left + vertex.lane * LANE, y, floor });
    y = floor + GAP;
  }
  return y - GAP / 2;
}

const bend = (fromX, fromY, x, y) => `C${fromX},${fromY + GAP / 2} ${x},${y - GAP / 2} ${x},${y}`;

/** Returns the edge's line and its label, which must be drawn over all lines. */
function edgeShapes(from, edge, left, gutter) {
  const to = edge.target;
  const x = edge.back ? gutter : left + edge.lane * LANE;
  const long = to.row > from.row + 1;
  const [below, above] = [from.floor + GAP, to.y - GAP];
  let d = `M${from.x},${from.y + from.height}V${from.floor}`;
  if (edge.back) d += `v${GAP / 3}H${x}V${to.y - GAP / 3}H${to.x}V${to.y}`;
  else if (long) d += `${bend(from.x, from.floor, x, below)}V${above}${bend(x, above, to.x, to.y)}`;
  else d += bend(from.x, from.floor, to.x, to.y);
  const label = edge.label.length > LABEL_LENGTH ? `${edge.label.slice(0, LABEL_LENGTH - 1)}…` : edge.label;
  const group = (...parts) => h("g", { class: `edge ${edge.kind}` }, parts);
  return [
    group(h("path", { d }),
      h("polygon", { points: `${to.x},${to.y} ${to.x - 4},${to.y - 6} ${to.x + 4},${to.y - 6}` })),
    label && group(h("title", {}, edge.label),
      h("text", { x: (edge.back ? from.x : long ? x : to.x) + 7, y: below - 5 }, label)),
  ];
}

function vertexShape(vertex, state) {
  const { x, y, lines, notes, kind, height } = vertex;
  const text = (line, index) =>
    h("text", { x, y: y + 18 + LINE * index, class: index >= lines.length && "note" }, line);
  return h("g", { class: `activity ${kind.replace(" ", "-")}${state ? ` place ${state}` : ""}` },
    vertex.line > 0 && h("title", {}, `Line ${vertex.line}`),
    h("rect", { x: x - WIDTH / 2, y, width: WIDTH, height, rx: kind.endsWith("step") ? 7 : 14 }),
    [...lines, ...notes].map(text));
}

/** `state` is that of the instance whose `places` the graph has. */
export function processGraph({ activities, places }, state) {
  if (activities.length > MOST_ACTIVITIES) {
    return empty(`The process has ${count(activities.length)} activities, and up to ${MOST_ACTIVITIES} are drawn.`);
  }
  const vertices = verticesOf(activities);
  const rows = layOut(vertices);
  const drawn = rows.flat();
  const edges = drawn.flatMap((from) => from.edges.map((edge) => ({ from, edge })));
  const loops = edges.filter(({ edge }) => edge.back);
  const left = GUTTER * loops.length + LANE / 2;
  const height = position(rows, left);
  const width = left + LANE * Math.max(0, ...edges.map(({ edge }) => edge.lane ?? 0)) + LANE / 2 +
    (edges.some(({ edge }) => edge.label) ? LANE / 4 : 0);
  const label = places.length ? `The instance is at ${places.map((place) => vertices[place].title).join(" and ")}`
    : `The process: ${drawn.map((vertex) => vertex.title).join(", ")}`;
  const shapes = edges.map((each) => edgeShapes(each.from, each.edge, left, GUTTER * (loops.indexOf(each) + 0.5)));
  const style = { "--width": `${width}px` };
  return h("div", { class: "scroll", tabindex: 0 },
    h("svg", { class: "graph", viewBox: `0 0 ${width} ${height}`, style, role: "img", "aria-label": label },
      shapes.map(([line]) => line), shapes.map(([, text]) => text),
      drawn.map((vertex) => vertexShape(vertex, places.includes(vertex.index) && state))));
}
