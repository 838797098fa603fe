// What last happened to a pool's pods. It is also the way to a pod that is gone.

import { path } from "../api.js";
import { OFTEN } from "../live.js";
import { podLink, since } from "../parts/bits.js";
import { card, empty } from "../parts/card.js";
import { stepEvidence, stepName } from "../parts/events.js";
import { serverPager, table } from "../parts/table.js";

const PAGE = 8;

const COLUMNS = [
  { title: "Pod", cell: (event) => podLink(event, event.pod) },
  { title: "Event", cell: stepName },
  { title: "Evidence", kind: "prose", cell: stepEvidence },
  { title: "Age", kind: "number", cell: ({ time }) => since(time) },
];

export function eventsCard({ route, live }) {
  const fields = { newestFirst: true, pageSize: PAGE, pageToken: route.before };
  const answer = live.read("events", path(route.namespace, ["pools", route.pool, "events"], fields), OFTEN);
  return card({ title: "Events", answer }, (page) => [
    page.events.length > 0
      ? table({ name: "Events", columns: COLUMNS, key: ({ id }) => id }, page.events)
      : empty("Nothing has happened within the history's retention"),
    serverPager(route, "before", page, "The latest first", ["Latest", "Earlier"]),
  ]);
}
