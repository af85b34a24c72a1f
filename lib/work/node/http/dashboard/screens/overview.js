// Whether the cluster is well, its figures, and its nodes.
import { link } from "../address.js";
import { NEEDS_REPAIR, parked, sharesStore, status, unfinished } from "../cluster.js";
import { h } from "../dom.js";
import { show } from "../feed.js";
import { brief, count, duration, listed, plural, sum } from "../format.js";
import { handoffRing } from "../parts/handoffs.js";
import { completionRate, load, loadPanel } from "../parts/load.js";
import { nodeCards } from "../parts/nodes.js";
import { viewHistory } from "../parts/views.js";
import { allChecked, findProblems, parkedCount } from "../problems.js";
import { panel } from "../widgets.js";

const MOST_PROBLEMS = 50;

/** Says what this node cannot tell of the cluster, since "all clear" would then claim too much. */
function blindSpots({ node, nodes, agents_elsewhere: elsewhere }) {
  const unseen = Object.keys(elsewhere);
  return [
    !sharesStore() && nodes.length > 1 && `With the memory store, ${node} knows only its own halted instances.`,
    unseen.length > 0 && `${node} lacks the agents ${listed(unseen)}, so it cannot tell how they are.`,
  ].filter(Boolean);
}

function verdict(cluster) {
  const problems = findProblems();
  const spots = blindSpots(cluster);
  const line = (level, text, href, label = "Show") =>
    h("li", { class: level }, h("span", {}, text), href && h("a", { href }, label));
  const calm = () => {
    if (!allChecked()) return line("unknown", "Checking");
    return spots.length ? line("unknown", `${cluster.node} finds nothing wrong.`) : line("clear", "All clear.");
  };
  return h("ul", { id: "problems", "aria-label": "What needs attention" },
    problems.length === 0 && calm(),
    problems.slice(0, MOST_PROBLEMS).map(({ level, text, href, label }) => line(level, text, href, label)),
    problems.length > MOST_PROBLEMS && line("minor", `And ${count(problems.length - MOST_PROBLEMS)} more.`),
    spots.map((text) => line("unknown", text)));
}

/** The longest that work which waits now can expect to. */
function expectedWait(nodes) {
  const queues = nodes.flatMap((node) => node.queues).filter((queue) => queue.waiting > 0);
  const held = queues.filter((queue) => queue.expected_wait === null);
  if (held.length) return `no end in sight: ${[...new Set(held.map((queue) => queue.held))].join(", ")}`;
  const longest = Math.max(0, ...queues.map((queue) => queue.expected_wait));
  return longest > 0 ? `up to ${duration(longest)}` : "";
}

function waitingElsewhere() {
  const groups = unfinished.current?.groups.filter((group) => ["limit", "order", "event"].includes(group.waits_for));
  return groups?.length ? `${count(sum(groups, (group) => group.count))} more wait for a turn, time or signal` : "";
}

function figures({ nodes, missing, stuck }) {
  const figure = (id, title, value, note, alarm = false) =>
    h("div", { id, class: `panel figure${alarm ? " alarm" : ""}` },
      h("h2", {}, title), h("strong", {}, value), " ", h("span", { class: "muted" }, note));
  const total = (measure) => sum(nodes, (node) => node[measure]);
  const active = nodes.filter((node) => node.state === "active").length;
  const stuckCount = sum(stuck, (work) => work.count);
  const toRepair = parked.current ? parkedCount(parked.current) : null;
  return h("section", { id: "figures", "aria-label": "The cluster in figures" },
    figure("active", "Active", count(active), `of ${plural(nodes.length + missing.length, "node")}`,
      missing.length > 0),
    figure("running", "Running", count(total("running")), `of ${plural(total("threads"), "thread")}`),
    figure("waiting", "Waiting in queues", count(total("waiting")),
      [expectedWait(nodes), waitingElsewhere()].filter(Boolean).join("; ")),
    figure("completed", "Completed", load.current ? brief(completionRate()) : "?", "a second"),
    figure("stuck", "Stuck", count(stuckCount) + (stuck.some((work) => work.at_least) ? "+" : ""),
      stuckCount > 0 && "cannot run", stuckCount > 0),
    figure("parked", "Need repair", toRepair === null ? "?" : count(toRepair),
      toRepair > 0 && link("show them", "instances", { state: NEEDS_REPAIR }), toRepair > 0));
}

export function overviewScreen({ query }) {
  const view = () => [
    h("h1", { class: "unseen" }, "Overview"),
    show(status, (cluster) => [
      verdict(cluster), figures(cluster), nodeCards(cluster),
      h("div", { class: "columns" }, loadPanel(query.chart),
        panel("handoffs", "Handoffs", h("span", { class: "muted" }, "since each node started"), handoffRing(cluster))),
      panel("views", "View history", null, viewHistory(cluster.views)),
    ]),
  ];
  return { title: "Overview", feeds: [load], view };
}
