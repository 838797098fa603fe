// The states that pods are counted in, each with one word and one colour on every page.

import { h } from "../dom.js";
import { whole } from "../format.js";

/** The API's word for each, and the console's. */
export const STATES = new Map([
  ["ready", "Free"],
  ["leased", "Leased"],
  ["starting", "Starting"],
  ["resetting", "Resetting"],
  ["suspect", "Suspect"],
  ["terminating", "Terminating"],
]);

export function sum(items, count) {
  return items.reduce((total, item) => total + count(item), 0);
}

/** `counts` has a number for each state, as a pool and a node do. */
export function total(counts) {
  return sum([...STATES.keys()], (state) => counts[state]);
}

export function stateName(state) {
  return h("span.state", { class: STATES.has(state) ? state : "gone" }, STATES.get(state) ?? "Gone");
}

/** The pods of each state side by side, in a bar that is `room` pods long. */
export function stateBar(counts, room) {
  const present = [...STATES].filter(([state]) => counts[state] > 0);
  const words = present.map(([state, word]) => `${whole(counts[state])} ${word.toLowerCase()}`).join(", ") || "no pods";
  // One suspect among thousands must still be seen.
  const widths = present.map(([state]) => Math.max((counts[state] / Math.max(room, total(counts))) * 100, 1));
  const scale = Math.min(1, 100 / sum(widths, Number));
  const parts = present.map(([state], place) => {
    const [x, width] = [sum(widths.slice(0, place), Number), widths[place]].map((it) => `${(it * scale).toFixed(2)}%`);
    return h("rect", { key: state, class: state, x, width, height: "100%" });
  });
  return h("svg.bar", { role: "img", "aria-label": words }, h("title", words), parts);
}
