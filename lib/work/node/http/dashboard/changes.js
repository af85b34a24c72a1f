// The one way in which screens change something: it shows that the request is under way, and tells how it ended.
import { byId, h, redraw, render } from "./dom.js";
import { refreshAll } from "./feed.js";

const SUCCESS_SHOWN_FOR = 6000;
const MOST_NOTICES = 20;

let notices = [];
let serial = 0;

function showNotices() {
  render(byId("notices"), notices.map((notice) =>
    h("div", { class: `notice ${notice.kind}`, "data-key": notice.key, role: notice.kind === "failure" && "alert" },
      notice.kind === "progress" && h("i", { class: "spinner" }), h("span", {}, notice.text),
      notice.kind === "failure" && h("button", { class: "small", onclick: () => remove(notice) }, "Dismiss"))));
}

function remove(notice) {
  notices = notices.filter((each) => each !== notice);
  showNotices();
}

/** `kind` is progress, success or failure. A failure stays until the user dismisses it. */
function notify(kind, text) {
  const notice = { kind, text, key: ++serial };
  notices = [...notices, notice].slice(-MOST_NOTICES);
  showNotices();
  if (kind === "success") setTimeout(remove, SUCCESS_SHOWN_FOR, notice);
  return notice;
}

export function explain(error) {
  if (error.status === 403) return `Not allowed: ${error.message}`;
  return error.uncertain ? `${error.message}. The change may have been made` : error.message;
}

/**
 * Runs `work`, under a title such as "Resume instance 7". It may return a text that tells of its success. A failure
 * goes to `report`, and becomes a notice unless that returns true. Returns whether `work` succeeded.
 */
export async function perform(title, work, report = () => false) {
  const progress = notify("progress", title);
  try {
    const text = await work();
    if (text) notify("success", text);
    return true;
  } catch (error) {
    if (!report(explain(error))) notify("failure", `${title}: ${explain(error)}`);
    return false;
  } finally {
    remove(progress);
    refreshAll();
  }
}

const underWay = new Set();

/** A button that performs `work`, and that does nothing more until that has ended. */
export function actionButton(text, title, work, kind = "small") {
  const onclick = async () => {
    if (underWay.has(title)) return;
    underWay.add(title);
    redraw();
    await perform(title, work);
    underWay.delete(title);
    redraw();
  };
  return h("button", {
    type: "button", class: kind, "data-key": text, "aria-label": title, "aria-busy": underWay.has(title) && "true",
    onclick,
  }, text);
}

/** A node may hear of a peer's change this much later than it has the peer's answer. */
const REPORT_DELAY = 1000;

/** By subject: the state that the user last asked for, the requests in order, and when the last was answered. */
const wishes = new Map();

/**
 * Gives the state to show for something that can be paused, and a function that turns it over. Until `feed` can show
 * the outcome of the user's last press, that press counts in place of `reported`, so a second press undoes the first.
 * `send` takes the verb `pause` or `resume`.
 */
export function pauseSwitch(subject, reported, feed, send) {
  if (feed.time > wishes.get(subject)?.answered + REPORT_DELAY) wishes.delete(subject);
  const shown = () => wishes.get(subject)?.paused ?? reported;
  const toggle = () => {
    const earlier = wishes.get(subject)?.request;
    const wish = { paused: !shown(), answered: Infinity };
    wishes.set(subject, wish);
    redraw();
    wish.request = perform(`${wish.paused ? "Pause" : "Resume"} ${subject}`, async () => {
      await earlier;
      await send(wish.paused ? "pause" : "resume");
      return `${wish.paused ? "Paused" : "Resumed"} ${subject}.`;
    }).then((succeeded) => {
      wish.answered = Date.now();
      if (!succeeded && wishes.get(subject) === wish) wishes.delete(subject);
      redraw();
    });
  };
  return { paused: shown(), toggle };
}

export function pauseButton(subject, reported, feed, send) {
  const { paused, toggle } = pauseSwitch(subject, reported, feed, send);
  const verb = paused ? "Resume" : "Pause";
  return h("button", { class: "small", "data-key": "pause", "aria-label": `${verb} ${subject}`, onclick: toggle },
    verb);
}

window.addEventListener("beforeunload", (event) => {
  if (notices.some((notice) => notice.kind === "progress")) event.preventDefault();
});
