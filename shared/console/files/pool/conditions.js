// A pool's conditions as Kubernetes shows them, and the ones among them that call for attention.

import { h } from "../dom.js";
import { findings, isSlow, isTrouble, toneOf } from "../health.js";
import { badge, cause, since } from "../parts/bits.js";
import { card, empty } from "../parts/card.js";
import { table } from "../parts/table.js";

const COLUMNS = [
  { title: "Condition", cell: ({ type }) => type },
  { title: "Status", cell: (condition) => badge({ tone: toneOf(condition), reason: condition.status }) },
  { title: "Evidence", kind: "prose", cell: cause },
  { title: "For", kind: "number", cell: ({ lastTransitionTime }) => since(lastTransitionTime) },
];

export function troubles(pool) {
  const trouble = ({ type, status, tone, reason, message, lastTransitionTime }) =>
    h(
      "div.notice",
      { key: type, class: tone },
      h("p", h("strong", reason), h("span.quiet", ` ${type} has been ${status} for `, since(lastTransitionTime))),
      h("p", message),
    );
  return findings(pool)
    .filter((finding) => isTrouble(finding) || isSlow(finding))
    .map(trouble);
}

export function conditionsCard(answer) {
  return card({ title: "Conditions", answer }, ({ pool }) =>
    pool.conditions.length > 0
      ? table({ name: "Conditions", columns: COLUMNS, key: ({ type }) => type }, pool.conditions)
      : empty("The provisioner has not looked at this pool yet"),
  );
}
