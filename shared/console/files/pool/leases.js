// One page of a pool's live leases, the oldest first.

import { path } from "../api.js";
import { h } from "../dom.js";
import { ABSENT, plural } from "../format.js";
import { OFTEN } from "../live.js";
import { cause, form, input, labels, podLink, since, until, user } from "../parts/bits.js";
import { card, empty } from "../parts/card.js";
import { serverPager, table } from "../parts/table.js";
import { go } from "../route.js";

const PAGE = 10;

const COLUMNS = [
  { title: "Lease", kind: "optional", cell: ({ id }) => h("code", id) },
  { title: "Holder", kind: "clipped", cell: ({ holder }) => user(holder) },
  { title: "Key", kind: "clipped", cell: ({ key }) => h("span", { title: key }, key || ABSENT) },
  {
    title: "Labels",
    kind: "wraps",
    cell: (lease) => (Object.keys(lease.labels).length > 0 ? labels(lease.labels) : ABSENT),
  },
  { title: "Pod", cell: (lease) => podLink(lease, lease.pod.name) },
  { title: "Age", kind: "number", cell: ({ createdAt }) => since(createdAt) },
  { title: "Expires in", kind: "number", cell: ({ expiresAt }) => until(expiresAt) },
];

export function notices({ noticeMessages }) {
  const sorted = Object.entries(noticeMessages).sort();
  return sorted.map(([reason, message]) => h("p", { key: reason }, cause({ reason, message })));
}

function below(lease) {
  return lease.notices.length > 0 && notices(lease);
}

export function leasesCard({ route, live }) {
  const fields = { key: route.key, pageSize: PAGE, pageToken: route.leasesAfter };
  const answer = live.read("leases", path(route.namespace, ["pools", route.pool, "leases"], fields), OFTEN);
  const find = ({ key }) => go({ ...route, key, leasesAfter: "" });
  const oninput = ({ target }) => target.value || find({});
  const name = "Find a lease by key";
  const tools = form(
    "find",
    find,
    input({ name: "key", type: "search", value: route.key, placeholder: name, "aria-label": name, oninput }),
  );
  return card({ title: "Leases", tools, answer }, (page) => [
    page.leases.length > 0
      ? table({ name: "Leases", columns: COLUMNS, key: ({ id }) => id, below }, page.leases)
      : empty(route.key || route.leasesAfter ? "No such leases here" : "Nobody holds a lease"),
    serverPager(route, "leasesAfter", page, `${plural(page.leases.length, "lease")}, the oldest first`),
  ]);
}
