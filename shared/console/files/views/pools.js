// The pools of a namespace, or of all, with those in trouble first.

import { path } from "../api.js";
import { h } from "../dom.js";
import { ABSENT, amount, duration, percent, whole } from "../format.js";
import { isSlow, isTrouble, verdict } from "../health.js";
import { OFTEN } from "../live.js";
import { badge, count, figures, input } from "../parts/bits.js";
import { card, empty, pending } from "../parts/card.js";
import { stateBar, stateName, sum } from "../parts/states.js";
import { pager, slice, table } from "../parts/table.js";
import { ALL_NAMESPACES, go, href } from "../route.js";
import { title } from "./frame.js";
import { whereForm } from "./where.js";

/** More are fetched than drawn, so that a pool in trouble reaches the top from far down the alphabet. */
const FETCHED = 500;
const DRAWN = 50;

const number = (title, cell, more) => ({ title, cell, kind: "number", ...more });
const hourly = (title, cell, hint) => number(title, ({ usage }) => (usage ? cell(usage) : ABSENT), { hint });

/** A shared pod that is leased counts toward the target for as long as it has a free slot. */
function free({ ready, slots, warmTarget }) {
  return [whole(ready), h("span.quiet", `${slots > 0 ? " with room" : ""} / ${whole(warmTarget)}`)];
}

function columns(isEverywhere) {
  const link = ({ namespace, name }) =>
    h("a.name", { href: href({ namespace, pool: name }) }, isEverywhere && h("span.quiet", `${namespace} / `), name);
  return [
    { title: "Pool", cell: link },
    { title: "Status", cell: (pool) => badge(pool.verdict) },
    { title: "Pods", kind: "wide optional", cell: (pool) => stateBar(pool, pool.max) },
    number("Free", free, { hint: "Of its target" }),
    number("Leased", ({ leased }) => count(leased)),
    number("Starting", ({ starting }) => count(starting)),
    number("Suspect", ({ suspect }) => count(suspect, "bad")),
    number("Terminating", ({ terminating }) => count(terminating)),
    number("Max", ({ max }) => whole(max)),
    number("Waiting", ({ waiting }) => count(waiting, "warn")),
    hourly("Hit rate", ({ hitRate }) => percent(hitRate), "In the last hour"),
    hourly("p95 wait", ({ waitP95Seconds }) => duration(waitP95Seconds), "In the last hour"),
    hourly(
      "Idle",
      ({ freePodSeconds }) => `${amount(freePodSeconds / 3600)} h`,
      "Pod-hours spent free in the last hour",
    ),
  ];
}

/** Every word must be somewhere in the pool's name, namespace, status or labels. */
function matches(pool, filter = "") {
  const labels = Object.entries(pool.labels).map((label) => label.join("="));
  const text = [`${pool.namespace}/${pool.name}`, pool.verdict.reason, ...labels].join(" ").toLowerCase();
  return filter
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/** A busy pool is at its max or filling every few seconds, and its row should not jump each time. */
function brokenFirst(a, b) {
  return (b.verdict.tone === "bad") - (a.verdict.tone === "bad");
}

function summary(pools) {
  const all = (field) => sum(pools, (pool) => pool[field]);
  const used = (field) => sum(pools, ({ usage }) => usage?.[field] ?? 0);
  const asked = used("hits") + used("misses");
  const troubled = pools.map((pool) => pool.verdict).filter(isTrouble);
  return figures([
    [
      "Need attention",
      count(troubled.length, troubled.some(({ tone }) => tone === "bad") ? "bad" : "warn"),
      `of ${whole(pools.length)}`,
    ],
    [stateName("ready"), count(all("ready")), pools.some(({ slots }) => slots > 0) && "or shared with room"],
    [stateName("leased"), count(all("leased"))],
    ["Waiting", count(all("waiting"), "warn")],
    ["Hit rate, last hour", percent(asked > 0 ? used("hits") / asked : undefined)],
    ["Idle cost, last hour", amount(used("freePodSeconds") / 3600), "pod-hours"],
  ]);
}

export function poolsView({ route, live }) {
  const isEverywhere = route.namespace === ALL_NAMESPACES;
  const answer = live.read(
    "pools",
    path(route.namespace, ["pools"], { pageSize: FETCHED, pageToken: route.after }),
    OFTEN,
  );
  const heading = title(isEverywhere ? "Pools in all namespaces" : `Pools in ${route.namespace}`);
  if (!answer.data) return [heading, h("div.card", pending(answer), answer.error?.status === 403 && whereForm())];

  const { nextPageToken } = answer.data;
  const pools = answer.data.pools.map((pool) => ({ ...pool, verdict: verdict(pool) })).sort(brokenFirst);
  if (pools.length === 0 && !route.after) {
    const advice = ["Apply a WarmPool with ", h("code", "kubectl apply"), ", and it appears here."];
    return [heading, card({ title: "Pools", answer }, () => empty("No pools here yet", advice))];
  }
  const page = slice(
    route,
    "from",
    pools.filter((pool) => matches(pool, route.filter)),
    DRAWN,
  );
  const first = page.first || (route.after && { ...route, after: "" });
  const next = page.next || (nextPageToken && { ...route, from: "", after: nextPageToken });
  const note = (nextPageToken || route.after) && `of these ${whole(pools.length)} pools; there are more`;
  const oninput = ({ target }) => go({ ...route, filter: target.value, from: "" }, { replace: true });
  const name = "Filter by name, status or label";
  const tools = input({
    type: "search",
    class: "filter",
    value: route.filter,
    placeholder: name,
    "aria-label": name,
    oninput,
  });
  const layout = {
    name: "Pools",
    columns: columns(isEverywhere),
    key: (pool) => `${pool.namespace}/${pool.name}`,
    tone: ({ verdict }) => isTrouble(verdict) && verdict.tone,
    below: ({ verdict }) => (isTrouble(verdict) || isSlow(verdict)) && verdict.message,
  };
  return [
    heading,
    card({ title: "Totals", note, answer }, () => summary(pools)),
    card({ title: "Pools", tools, answer }, () => [
      page.shown.length > 0 ? table(layout, page.shown) : empty("No pool matches"),
      pager(page.shown.length > 0 && page.summary, { first, next }),
    ]),
  ];
}
