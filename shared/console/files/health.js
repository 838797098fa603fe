// Judges a pool by its conditions. A tone is `bad`, `warn`, `busy` or `good`.

import { secondsSince } from "./clock.js";

/** In seconds. A busy pool is filling all the time, but seldom for this long on end. */
const SLOW = 60;
const WORST_FIRST = ["bad", "warn", "busy", "good"];
const NOT_READY = new Map([
  ["Filling", "busy"],
  ["Deleting", "busy"],
  ["AtMax", "warn"],
]);
/** Among conditions of one tone, the one that is nearest to the cause comes first. */
const NEAREST_FIRST = ["Valid", "Degraded", "EvictionLimited", "Ready", "UpToDate", "AutoWarm"];

export function toneOf({ type, status, reason }) {
  const holds = status === "True";
  switch (type) {
    case "Degraded":
    case "EvictionLimited":
      return holds ? "bad" : "good";
    case "Valid":
      return holds ? "good" : "bad";
    case "Ready":
      return holds ? "good" : (NOT_READY.get(reason) ?? "bad");
    case "UpToDate":
      return holds ? "good" : reason === "RevisionFailing" ? "bad" : "busy";
    case "AutoWarm":
      return holds ? "good" : "warn";
    default:
      return "good";
  }
}

function rank(tone) {
  return WORST_FIRST.indexOf(tone);
}

export function isTrouble({ tone }) {
  return tone === "bad" || tone === "warn";
}

export function isSlow({ tone, lastTransitionTime }) {
  return tone === "busy" && secondsSince(lastTransitionTime) > SLOW;
}

/** The conditions that are not as they should be, each with its tone, the worst first. */
export function findings(pool) {
  const nearness = ({ type }) => NEAREST_FIRST.indexOf(type);
  const all = pool.conditions
    .map((condition) => ({ ...condition, tone: toneOf(condition) }))
    .filter(({ tone }) => tone !== "good")
    .sort((a, b) => rank(a.tone) - rank(b.tone) || nearness(a) - nearness(b));
  // Several conditions often quote one piece of evidence.
  const repeats = ({ message }, place) =>
    all.slice(0, place).some((earlier) => earlier.message && message.includes(earlier.message));
  return all.filter((finding, place) => !repeats(finding, place));
}

/** The one `{tone, reason, message}` that stands for the pool. */
export function verdict(pool) {
  const ready = pool.conditions.find(({ type }) => type === "Ready");
  const unseen = { tone: "busy", reason: "Pending", message: "the provisioner has not looked at this pool yet" };
  return findings(pool)[0] ?? (ready ? { ...ready, tone: "good" } : unseen);
}
