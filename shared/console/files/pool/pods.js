// One page of a pool's pods. The server filters and pages them, so a large pool costs no more than a small one.

import { path } from "../api.js";
import { h } from "../dom.js";
import { ABSENT, whole } from "../format.js";
import { OFTEN } from "../live.js";
import { cause, choices, count, form, input, podLink, since } from "../parts/bits.js";
import { card, empty } from "../parts/card.js";
import { STATES, stateName, sum, total } from "../parts/states.js";
import { serverPager, table } from "../parts/table.js";
import { go, href } from "../route.js";

const PAGE = 12;

const COLUMNS = [
  { title: "Pod", cell: (pod) => podLink(pod, pod.name) },
  { title: "State", cell: podState },
  { title: "Node", kind: "clipped", cell: ({ node }) => h("span", { title: node }, node || ABSENT) },
  { title: "IP", kind: "optional", cell: ({ ip }) => ip || ABSENT },
  { title: "Age", kind: "number", cell: ({ createdAt }) => since(createdAt) },
];

export function podState({ status, slots, leases, draining }) {
  const notes = [slots > 0 && `${leases} of ${slots} slots`, draining && "draining"].filter(Boolean);
  return [stateName(status), notes.length > 0 && h("span.quiet", ` ${notes.join(", ")}`)];
}

export function podsCard({ route, live }, nodes) {
  const { namespace, pool, state, node } = route;
  const fields = { state, node, pageSize: PAGE, pageToken: route.podsAfter };
  const answer = live.read("pods", path(namespace, ["pools", pool, "pods"], fields), OFTEN);

  const counted = nodes.filter((it) => !node || it.node === node);
  const number = (state) => sum(counted, (it) => (state ? it[state] : total(it)));
  const choice = ([it, word]) => ({
    key: word,
    route: { ...route, state: it, podsAfter: "" },
    isChosen: it === (state ?? ""),
    content: [word, " ", count(number(it), it === "suspect" && "bad")],
  });
  // Only a pool that recycles has pods that reset.
  const states = [["", "All"], ...STATES].filter(([it]) => it !== "resetting" || it === state || number(it) > 0);
  const everyNode = href({ ...route, node: "", podsAfter: "" });
  const tools = [
    node && h("a.button", { href: everyNode, "aria-label": `Show all nodes, not only ${node}` }, `${node} ✕`),
    form(
      "find",
      ({ pod }) => pod && go({ namespace, pool, pod }),
      input({ name: "pod", type: "search", placeholder: "Open a pod by name", "aria-label": "Open a pod by name" }),
    ),
  ];

  return card({ title: "Pods", tools, answer }, (page) => [
    h("div.filters", choices("State", states.map(choice))),
    page.pods.length > 0
      ? table(
          { name: "Pods", columns: COLUMNS, key: ({ name }) => name, below: (pod) => pod.reason && cause(pod) },
          page.pods,
        )
      : empty(state || node || route.podsAfter ? "No such pods here" : "This pool has no pods"),
    serverPager(route, "podsAfter", page, `${page.pods.length} of ${whole(number(state))}`),
  ]);
}
