// A pool's pods by node. A node's link filters the list of pods.

import { h } from "../dom.js";
import { whole } from "../format.js";
import { card, empty } from "../parts/card.js";
import { stateBar, total } from "../parts/states.js";
import { pager, slice, table } from "../parts/table.js";
import { href } from "../route.js";

const PAGE = 8;

/** Nodes with suspects come first. Sorting by a count that keeps changing would shuffle the rows. */
function inOrder(nodes) {
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  return nodes.toSorted((a, b) => (b.suspect > 0) - (a.suspect > 0) || byName(a.node, b.node));
}

export function nodesCard({ route }, answer) {
  const name = ({ node }) => {
    const link = {
      href: href({ ...route, node, podsAfter: "" }),
      title: node,
      "aria-current": node === route.node && "true",
    };
    return node ? h("a.name", link, node) : h("span.quiet", "No node yet");
  };
  return card({ title: "Nodes", answer }, ({ nodes }) => {
    if (nodes.length === 0) return empty("No pod is on a node");
    const most = Math.max(...nodes.map(total));
    const columns = [
      { title: "Node", kind: "clipped", cell: name },
      { title: "By state", kind: "wide", cell: (node) => stateBar(node, most) },
      { title: "Pods", kind: "number", cell: (node) => whole(total(node)) },
    ];
    const page = slice(route, "nodesFrom", inOrder(nodes), PAGE);
    return [table({ name: "Nodes", columns, key: ({ node }) => node }, page.shown), pager(page.summary, page)];
  });
}
