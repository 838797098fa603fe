// How often callers found a warm pod, how long they waited, and what the idle pods cost.

import { path } from "../api.js";
import { h } from "../dom.js";
import {
  ABSENT,
  amount,
  dayAndMinuteOf,
  dayAndSecondOf,
  duration,
  hours,
  percent,
  plural,
  secondsOf,
  whole,
} from "../format.js";
import { SELDOM } from "../live.js";
import { choices } from "../parts/bits.js";
import { card } from "../parts/card.js";
import { plot, roundUp } from "../parts/plot.js";
import { table } from "../parts/table.js";

const WINDOWS = ["15m", "1h", "6h", "24h", "7d"];
const USUAL_WINDOW = "1h";
const GIB = 2 ** 30;

const meanPods = (field) => (usage) => (secondsOf(usage.span) > 0 ? usage[field] / secondsOf(usage.span) : undefined);
const [meanFree, meanLeased] = ["freePodSeconds", "leasedPodSeconds"].map(meanPods);
const meanServing = (usage) => (meanFree(usage) === undefined ? undefined : meanFree(usage) + meanLeased(usage));

const startOf = ({ start, span }) => (secondsOf(span) < 60 ? dayAndSecondOf : dayAndMinuteOf)(Date.parse(start));

/** `figure`, `unit` and `detail` describe the whole window, or the point that the user points at. */
const PLOTS = [
  {
    title: "Hit rate",
    figure: ({ hitRate }) => percent(hitRate),
    unit: "found a free pod",
    detail: ({ hits, misses }) => `${plural(hits, "hit")}, ${whole(misses)} ${misses === 1 ? "miss" : "misses"}`,
    // The misses are filled, not the hits, or a time without calls would look like a time without hits.
    series: [{ kind: "ready", value: ({ hitRate }) => hitRate, fill: "above" }],
    top: () => 1,
    mark: percent,
    nothing: "Nobody asked for a pod in this time.",
  },
  {
    title: "Wait",
    figure: ({ waitP95Seconds }) => duration(waitP95Seconds),
    unit: "at the 95th percentile",
    detail: ({ waitMeanSeconds: wait, startMeanSeconds: start }) =>
      [wait !== undefined && `Mean ${duration(wait)}`, start !== undefined && `A pod starts in ${duration(start)}`]
        .filter(Boolean)
        .join(" · "),
    series: [
      { kind: "terminating", name: "Mean", value: ({ waitMeanSeconds }) => waitMeanSeconds },
      { kind: "resetting", name: "p95", value: ({ waitP95Seconds }) => waitP95Seconds },
    ],
    top: (highest) => (highest > 120 ? roundUp(highest / 60) * 60 : roundUp(Math.max(highest, 0.002))),
    mark: duration,
    nothing: "Nobody got a pod in this time.",
  },
  {
    title: "Idle cost",
    figure: ({ freePodSeconds }) => amount(freePodSeconds / 3600),
    unit: "pod-hours free",
    detail: (usage) =>
      [
        `Mean ${amount(meanFree(usage) ?? 0)} pods`,
        usage.freeCpuSeconds > 0 && hours(usage.freeCpuSeconds, "core"),
        usage.freeMemoryByteSeconds > 0 && hours(usage.freeMemoryByteSeconds / GIB, "GiB"),
      ]
        .filter(Boolean)
        .join(" · "),
    series: [
      { kind: "leased", name: "Leased, on top", value: meanServing, fill: "below" },
      { kind: "ready", name: "Free", value: meanFree, fill: "below" },
    ],
    top: (highest) => roundUp(Math.max(highest, 2)),
    mark: amount,
    nothing: "Nothing was recorded in this time.",
  },
];

const COLUMNS = [
  { title: "From", cell: startOf },
  ...Object.entries({
    Hits: ({ hits }) => whole(hits),
    Misses: ({ misses }) => whole(misses),
    "Hit rate": ({ hitRate }) => percent(hitRate),
    "Mean wait": ({ waitMeanSeconds }) => duration(waitMeanSeconds),
    "p95 wait": ({ waitP95Seconds }) => duration(waitP95Seconds),
    "Free pods": (point) => amount(meanFree(point) ?? 0),
    "Leased pods": (point) => amount(meanLeased(point) ?? 0),
  }).map(([title, cell]) => ({ title, cell, kind: "number" })),
];

/** The start of the point that the user points at, in all three plots. */
let chosenStart;

export function usageCard({ route, live, redraw }) {
  const window = route.window ?? USUAL_WINDOW;
  const answer = live.read("usage", path(route.namespace, ["pools", route.pool, "usage"], { window }), SELDOM);
  // A function, because a key may repeat before the page is drawn again.
  const chosenNow = () => answer.data?.points.find(({ start }) => start === chosenStart);
  const choose = (point) => {
    chosenStart = point?.start;
    redraw();
  };
  const choice = (field, value, content, isChosen) => ({
    key: content,
    route: { ...route, [field]: value },
    content,
    isChosen,
  });
  const tools = [
    choices("Form", [
      choice("usage", "", "Plots", !route.usage),
      choice("usage", "table", "Table", Boolean(route.usage)),
    ]),
    choices(
      "Window",
      WINDOWS.map((it) => choice("window", it, it, it === window)),
    ),
  ];
  const shown = chosenNow() ?? answer.data?.total;
  const note = shown?.start && `${duration(secondsOf(shown.span))} from ${startOf(shown)}`;
  return card({ title: "Usage", note, tools, answer }, ({ total, points }) => {
    if (route.usage) {
      return h("div.tall", table({ name: "Usage", columns: COLUMNS, key: ({ start }) => start }, points.toReversed()));
    }
    return h(
      "div.plots",
      PLOTS.map((it) => figure(it, total, { points, chosenNow, choose })),
    );
  });
}

function figure({ title, figure, unit, detail, ...drawing }, total, data) {
  const shown = data.chosenNow() ?? total;
  const alternative = `${title} over time: ${figure(total)} ${unit}. ${detail(total)}. The link Table shows each point.`;
  const legend = drawing.series.map(({ kind, name }) => name && h("span.state", { class: kind }, name));
  return h(
    "figure",
    { key: title },
    h(
      "figcaption",
      h("h3", title),
      h("span.legend", legend),
      h("p.headline", figure(shown) === ABSENT ? h("strong.quiet", ABSENT) : [h("strong", figure(shown)), " ", unit]),
      h("p.quiet", { title: detail(shown) }, detail(shown)),
    ),
    plot({ ...drawing, ...data, alternative }),
  );
}
