// The page of one pool.

import { path } from "../api.js";
import { h } from "../dom.js";
import { verdict } from "../health.js";
import { OFTEN } from "../live.js";
import { badge, facts, labels, since } from "../parts/bits.js";
import { card, empty, pending } from "../parts/card.js";
import { capacityCard } from "../pool/capacity.js";
import { conditionsCard, troubles } from "../pool/conditions.js";
import { eventsCard } from "../pool/events.js";
import { leasesCard } from "../pool/leases.js";
import { nodesCard } from "../pool/nodes.js";
import { podsCard } from "../pool/pods.js";
import { queueCard } from "../pool/queue.js";
import { usageCard } from "../pool/usage.js";
import { title } from "./frame.js";

export function poolView(page) {
  const { route, live } = page;
  const answer = live.read("pool", path(route.namespace, ["pools", route.pool]), OFTEN);
  if (!answer.data) return [title(route.pool), h("div.card", pending(answer))];
  const { pool, nodes, settings } = answer.data;
  const image = settings.find(({ name }) => name === "image")?.value;
  const about = [
    image && h("code", image),
    pool.createdAt && h("span", "made ", since(pool.createdAt), " ago"),
    labels(pool.labels),
  ];
  return [
    title(route.pool, badge(verdict(pool)), about),
    troubles(pool),
    capacityCard(answer),
    usageCard(page),
    h("div.columns", podsCard(page, nodes), h("div.stack", nodesCard(page, answer), queueCard(page, answer))),
    leasesCard(page),
    h("div.columns", h("div.stack", conditionsCard(answer), eventsCard(page)), settingsCard(answer)),
  ];
}

function settingsCard(answer) {
  return card({ title: "Settings", answer }, ({ settings }) =>
    settings.length > 0
      ? facts(settings.map(({ name, value }) => [name, value]))
      : empty("This pool has had no valid spec"),
  );
}
