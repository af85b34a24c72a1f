import { h } from "./dom.js";

const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => exact.format(number);
export const brief = (number) => short.format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

export const listed = (names, most = 8) =>
  names.length > most ? `${names.slice(0, most).join(", ")} and ${names.length - most} more` : names.join(", ");

export function size(bytes) {
  if (bytes < 10000) return plural(bytes, "byte");
  return bytes < 1e7 ? `${count(bytes / 1e3)} kB` : `${count(bytes / 1e6)} MB`;
}

export function duration(seconds) {
  if (seconds >= 172800) return `${Math.round(seconds / 86400)} days`;
  if (seconds >= 7200) return `${(seconds / 3600).toFixed(1)} h`;
  if (seconds >= 120) return `${Math.round(seconds / 60)} min`;
  return seconds >= 1 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds * 1000)} ms`;
}

/** The time of day, with the date unless it is today. */
export function when(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? "" : `${date.toLocaleDateString("sv")} `) + clock(time);
}

/** The same as an element, or nothing for a time that is null. */
export const moment = (time) => time ? h("time", { datetime: new Date(time).toISOString() }, when(time)) : null;

/** Rounds `value` up to a number that suits the top of a chart's axis: it is round, and so is its half. */
export function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].find((step) => step * power >= value) * power;
}

const series = new Map();

/** A style that gives a node the same colour in every panel, for as long as the page is open. */
export function colour(node) {
  if (!series.has(node)) series.set(node, series.size % 8);
  return { "--colour": `var(--series-${series.get(node)})` };
}
