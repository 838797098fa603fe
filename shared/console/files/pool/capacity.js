// How many pods a pool has in each state, against its target and its max.

import { h } from "../dom.js";
import { plural, whole } from "../format.js";
import { count, figures } from "../parts/bits.js";
import { card } from "../parts/card.js";
import { STATES, stateBar, stateName, sum, total } from "../parts/states.js";

export function capacityCard(answer) {
  const { pool, nodes } = answer.data;
  // The nodes' counts are of the pods that the list below shows. The pool's own may be a moment older.
  const counts = Object.fromEntries([...STATES.keys()].map((state) => [state, sum(nodes, (node) => node[state])]));
  const note = `${plural(total(counts), "pod")} of at most ${whole(pool.max)}`;
  const recycles = counts.resetting > 0 || answer.data.settings.some(({ name }) => name.startsWith("recycle"));
  // A shared pod that is leased counts toward the target for as long as it has a free slot.
  const target = `${pool.slots > 0 ? `${whole(pool.ready)} with room, ` : ""}target ${whole(pool.warmTarget)}`;
  const figure = (state) => [
    stateName(state),
    count(counts[state], state === "suspect" && "bad"),
    state === "ready" && target,
  ];
  const states = [...STATES.keys()].filter((state) => state !== "resetting" || recycles);
  return card({ title: "Now", note, answer }, () => [
    figures([...states.map(figure), ["Waiting", count(pool.waiting, "warn")]]),
    h("div.capacity", stateBar(counts, pool.max)),
  ]);
}
