// Who joined and went. A node has two channels, each of which records the same change.
import { h } from "../dom.js";
import { listed, moment, plural } from "../format.js";
import { empty } from "../widgets.js";

/** Two channels that lose a node within this time have seen the same loss. */
const SAME_LOSS = 30000;

/** The load channel's views, and of the distribution channel's only the losses that the other has not seen. */
function distinctViews(views) {
  const kept = [];
  const ofLoad = views.filter((view) => view.channel === "load");
  const toldByLoad = (name, time) =>
    ofLoad.some((view) => Object.hasOwn(view.departed, name) && Math.abs(view.time - time) < SAME_LOSS);
  for (const view of views) {
    const last = kept.findLast((each) => each.channel === "load");
    if (view.channel !== "load") {
      if (Object.keys(view.departed).some((name) => !toldByLoad(name, view.time))) kept.push({ ...view, joined: [] });
    } else if (last?.number === view.number) {
      // A view is recorded again when one of its members is first seen to use the store.
      Object.assign(last, { joined: [...last.joined, ...view.joined], members: view.members });
    } else {
      kept.push({ ...view });
    }
  }
  return kept.filter((view) => view.joined.length + Object.keys(view.departed).length > 0);
}

function viewEntry(view) {
  const departures = Object.entries(view.departed);
  const changes = [view.joined.length > 0 && `${listed(view.joined)} joined`,
    ...departures.map(([name, reason]) => reason === "left" ? `${name} left` : `${name} is gone (${reason})`)];
  return h("li", { class: departures.some(([, reason]) => reason !== "left") && "loss" }, moment(view.time),
    h("p", {}, changes.filter(Boolean).join("; ")),
    h("p", { class: "muted" }, `${view.channel === "load" ? "View" : "Distribution view"} ${view.number} · ` +
      `${plural(view.members.length, "member")} · led by ${view.members[0]}`));
}

export function viewHistory(views) {
  if (views.length === 0) return empty("This node has not joined yet.");
  return h("ol", { class: "timeline", tabindex: 0 }, distinctViews(views).reverse().map(viewEntry));
}
