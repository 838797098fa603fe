// A step of a pod's history, as `warmpod why` words it.

import { h } from "../dom.js";
import { cause } from "./bits.js";

/** The state whose colour a step has. The set of steps is open, and any other is grey. */
const COLOURS = new Map(
  Object.entries({
    starting: ["Requested", "Starting", "Addressed", "Draining"],
    ready: ["Ready", "Cleared"],
    leased: ["Leased"],
    resetting: ["Recycled"],
    suspect: ["Stalled", "Suspected", "Confirmed", "Restarted", "Lost", "MetadataRefused"],
  }).flatMap(([state, steps]) => steps.map((step) => [step, state])),
);

export function stepName({ type }) {
  return h("span.state", { class: COLOURS.get(type) ?? "terminating" }, type);
}

export function stepEvidence(event) {
  return [cause(event), event.type === "Leased" && h("span.evidence", `; lease ${event.lease}`)];
}
