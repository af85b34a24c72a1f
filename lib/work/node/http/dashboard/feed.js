// The one way in which screens read from the node: data that is read again and again, and that knows its age.
import { get } from "./api.js";
import { h, redraw, redrawSoon } from "./dom.js";
import { clock } from "./format.js";

/** Data counts as stale once its next reading is this late. */
const GRACE = 4000;
/** To spare a slow store, a feed rests this many times as long as its last reading took, up to `LONGEST_REST`. */
const STORE_BACKOFF = 3;
const LONGEST_REST = 15000;

export class Feed {
  /** `read` returns a promise of the data. It is called every `every` ms while the feed is followed. */
  constructor(read, every = 2000, backoff = STORE_BACKOFF) {
    Object.assign(this, { read, every, backoff });
    this.value = undefined;
    this.error = null;
    /** When the reading that gave `value` began. */
    this.time = 0;
    /** By the page's own clock, which nobody can set back. */
    this.due = 0;
    this.reading = null;
  }

  /** Why `value` cannot be relied on, or an empty text. */
  get trouble() {
    if (this.error) return this.error.message;
    return this.time && performance.now() > this.due + GRACE ? "the answer is late" : "";
  }

  /** The value, unless it is stale. */
  get current() {
    return this.trouble ? undefined : this.value;
  }

  /** Reads now. The answer to any earlier reading is dropped, since it may be from before a change. */
  async refresh() {
    const reading = { time: Date.now(), began: performance.now() };
    this.reading = reading;
    const outcome = await this.read().then((value) => ({ value, error: null, time: reading.time }),
      (error) => ({ error }));
    if (this.reading !== reading) return;
    const rest = Math.min(LONGEST_REST, this.backoff * (performance.now() - reading.began));
    const isRoutine = this.current !== undefined && !outcome.error;
    Object.assign(this, outcome, { reading: null, due: performance.now() + Math.max(this.every, rest) });
    if (isRoutine) redrawSoon();
    else redraw();
  }
}

export const feedOf = (path, query = {}, every = undefined) => new Feed(() => get(path, query), every);

/** For what the node answers without the store. */
export const liveFeed = (read) => new Feed(read, 1000, 0);

let followed = [];

/** Keeps these feeds current, and no others. A hidden tab reads nothing. */
export function follow(feeds) {
  followed = feeds;
  readDue();
}

export const refreshAll = () => followed.forEach((feed) => feed.refresh());

function readDue() {
  if (document.hidden) return;
  for (const feed of followed) if (!feed.reading && performance.now() >= feed.due) feed.refresh();
}

setInterval(readDue, 100);
document.addEventListener("visibilitychange", () => {
  readDue();
  redraw();
});

/** Shows `view(value)`. Says so while there is no value yet, and greys one that is stale. */
export function show(feed, view) {
  const known = feed.value !== undefined;
  const { trouble } = feed;
  return [
    trouble && h("p", { class: "fault unread", role: "alert", "data-key": "trouble" },
      feed.error ? `This cannot be read: ${trouble}.` : "Waiting for an answer.",
      known && ` What you see is from ${clock(feed.time)}.`),
    known && h("div", { class: trouble ? "content stale" : "content", "data-key": "content" }, view(feed.value)),
    !known && !trouble && h("p", { class: "empty", "data-key": "loading" }, h("i", { class: "spinner" }), "Loading"),
  ];
}
