// Who changed what.
import { sharesStore } from "../cluster.js";
import { h } from "../dom.js";
import { feedOf, show } from "../feed.js";
import { moment } from "../format.js";
import { badge, heading, muted, pager, panel, table } from "../widgets.js";

const PAGE_SIZE = 50;

function outcomeOf({ outcome }) {
  const [, word, more] = outcome.match(/^([^:]*):? ?(.*)$/s);
  return [badge(word), more && h("pre", {}, more)];
}

const COLUMNS = {
  Time: ({ time }) => moment(time),
  Who: ({ who }) => who,
  Node: ({ node }) => node,
  Action: ({ action, detail }) => [h("b", {}, action), detail && h("pre", {}, detail)],
  Outcome: outcomeOf,
};

export function auditScreen({ query }) {
  const log = feedOf("audit", { newest_first: true, limit: PAGE_SIZE, after: query.after }, 3000);
  const view = () => [
    heading("Audit", !sharesStore() && muted("With the memory store, only what this node was asked.")),
    panel("audit", "Changes", muted("newest first"), show(log, ({ entries, next }) => [
      table(entries, ({ id }) => id, COLUMNS, "Nothing has been changed."),
      pager("audit", query, next, "Newest", "Older")])),
  ];
  return { title: "Audit", feeds: [log], view };
}
