// The callers who wait for a pod, in the order of their turns.

import { h } from "../dom.js";
import { whole } from "../format.js";
import { since, user } from "../parts/bits.js";
import { card, empty } from "../parts/card.js";
import { pager, slice, table } from "../parts/table.js";

const PAGE = 8;
/** GetPool gives no more. */
const MOST = 100;

const COLUMNS = [
  { title: "Turn", cell: ({ turn, priority }) => [turn, priority === "LOW" && [" ", h("span.label", "low priority")]] },
  { title: "Caller", kind: "clipped", cell: ({ holder }) => user(holder) },
  { title: "Pods", kind: "number", cell: ({ count }) => whole(count) },
  { title: "Waited", kind: "number", cell: (waiter) => since(waiter.since) },
];

export function queueCard({ route }, answer) {
  const note = answer.data?.queue.length >= MOST && `the first ${MOST} callers`;
  return card({ title: "Queue", note, answer }, ({ queue }) => {
    if (queue.length === 0) return empty("Nobody is waiting");
    const page = slice(
      route,
      "queueFrom",
      queue.map((waiter, place) => ({ ...waiter, turn: place + 1 })),
      PAGE,
    );
    return [table({ name: "Queue", columns: COLUMNS, key: ({ turn }) => turn }, page.shown), pager(page.summary, page)];
  });
}
