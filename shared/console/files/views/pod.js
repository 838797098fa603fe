// The page of one pod: what it is now, and its history as `warmpod why` gives it.

import { path } from "../api.js";
import { h } from "../dom.js";
import { duration, instantOf } from "../format.js";
import { OFTEN } from "../live.js";
import { cause, facts, labels, since, until } from "../parts/bits.js";
import { card, empty, pending } from "../parts/card.js";
import { stepEvidence, stepName } from "../parts/events.js";
import { serverPager, table } from "../parts/table.js";
import { notices } from "../pool/leases.js";
import { podState } from "../pool/pods.js";
import { href } from "../route.js";
import { title } from "./frame.js";

/** A recycled or a shared pod has thousands of steps. */
const PAGE = 100;

const COLUMNS = [
  { title: "Time", cell: ({ time }) => h("time", { datetime: time }, instantOf(Date.parse(time))) },
  { title: "After", kind: "number", hint: "The time since the step before", cell: ({ gap }) => h("span.quiet", gap) },
  { title: "Event", cell: stepName },
  { title: "Evidence", kind: "prose", cell: stepEvidence },
];

export function podView(page) {
  const { namespace, pool, pod: name, before } = page.route;
  const fields = { newestFirst: true, pageSize: PAGE, pageToken: before };
  const history = page.live.read("history", path(namespace, ["pods", name, "events"], fields), OFTEN);
  if (!history.data) return [title(name), h("div.card", pending(history))];

  // A user may have rights on this pool alone, so the pod is looked for in its pool.
  const itsPool = history.data.events[0]?.pool ?? pool;
  const found = page.live.read(
    "pod",
    path(namespace, itsPool ? ["pools", itsPool, "pods"] : ["pods"], { name, all: true }),
    OFTEN,
  );
  const pod = found.data?.pods[0];
  return [
    title(name, pod && h("span", podState(pod)), pod?.reason && h("span", cause(pod))),
    h(
      "div.columns.uneven",
      card({ title: "History", answer: history }, (events) => steps(page.route, events)),
      h(
        "div.stack",
        card({ title: "Pod", answer: found }, () =>
          pod ? podFacts(pod) : empty("warmpod no longer has a record of it"),
        ),
        pod?.lease && leaseCard(page, pod.lease),
      ),
    ),
  ];
}

function steps(route, page) {
  if (page.events.length === 0) return empty("Nothing has happened to it within the history's retention");
  const gap = (event, earlier) =>
    earlier && `+${duration(Math.max(0, Date.parse(event.time) - Date.parse(earlier.time)) / 1000)}`;
  const events = page.events.map((event, place) => ({ ...event, gap: gap(event, page.events[place + 1]) })).reverse();
  return [
    table({ name: "History", columns: COLUMNS, key: ({ id }) => id }, events),
    serverPager(route, "before", page, `${events.length} steps, the oldest first`, ["Latest", "Earlier"]),
  ];
}

function podFacts({ namespace, pool, node, ip, service, revision, uid, createdAt }) {
  return facts([
    ["Pool", h("a.name", { href: href({ namespace, pool }) }, pool)],
    ["Node", node && h("a.name", { href: href({ namespace, pool, node }) }, node)],
    ["IP", ip],
    ["Service", service],
    ["Age", since(createdAt)],
    ["Revision", revision && h("code", revision)],
    ["UID", uid && h("code", uid)],
  ]);
}

function leaseCard({ route, live }, id) {
  const answer = live.read("lease", path(route.namespace, ["leases", id]), OFTEN);
  const some = (items) => items.length > 0 && items;
  return card({ title: "Lease", answer }, (lease) =>
    facts([
      ["ID", h("code", lease.id)],
      ["Holder", lease.holder],
      ["Key", lease.key],
      ["Address", lease.address],
      ["Age", since(lease.createdAt)],
      ["Expires in", until(lease.expiresAt)],
      ["Notices", some(notices(lease))],
      ["Labels", some(labels(lease.labels))],
      ["Annotations", some(labels(lease.annotations))],
    ]),
  );
}
