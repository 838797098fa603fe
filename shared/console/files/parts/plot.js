// A plot over time. Positions are in percent, so it fits any width without being measured.

import { h } from "../dom.js";
import { dayAndMinuteOf, minuteOf, secondOf, secondsOf } from "../format.js";

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;

/** The least round number that is not below `value`, and whose half is round too. */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 6, 8, 10].map((digit) => digit * power).find((top) => top >= value);
}

function extent({ start, span }) {
  return [Date.parse(start), Date.parse(start) + secondsOf(span) * 1000];
}

/** The stretches of points that have a value. A point with none is a gap, not a zero. */
function stretches(points, value) {
  const all = [[]];
  for (const point of points) {
    if (value(point) === undefined) all.push([]);
    else all.at(-1).push(point);
  }
  return all.filter((stretch) => stretch.length > 0);
}

/**
 * Each of `series` is `{kind, value(point), fill}`, and may fill what is `above` or `below` its line. `top(highest)` is
 * the end of the scale, and `mark(value)` a label on it. `chosenNow()` is the point that the user points at, and
 * `choose(point)` is told of another, or of none.
 */
export function plot({ points, series, top, mark, alternative, nothing, chosenNow, choose }) {
  const values = series.flatMap(({ value }) => points.map(value)).filter((value) => value !== undefined);
  if (values.length === 0) return h("div.plot.blank", nothing);
  const [from, to, highest] = [extent(points[0])[0], extent(points.at(-1))[1], top(Math.max(...values))];
  const x = (time) => (((time - from) / Math.max(to - from, 1)) * 100).toFixed(2);
  const y = (value) => (100 - (value / highest) * 100).toFixed(2);
  const middle = (point) => x((extent(point)[0] + extent(point)[1]) / 2);

  const shapes = series.map(({ kind, value, fill }) => {
    const outlines = stretches(points, value).map((stretch) => {
      const [first, last] = [stretch[0], stretch.at(-1)];
      const [left, right] = [x(extent(first)[0]), x(extent(last)[1])];
      const between = stretch.map((point) => `L${middle(point)} ${y(value(point))}`).join("");
      return {
        line: `M${left} ${y(value(first))}${between}H${right}`,
        closing: `V${fill === "above" ? 0 : 100}H${left}Z`,
      };
    });
    return h(
      "g",
      { key: kind, class: kind },
      fill && h("path.area", { class: fill, d: outlines.map(({ line, closing }) => line + closing).join("") }),
      h("path.line", { d: outlines.map(({ line }) => line).join("") }),
    );
  });
  const levels = [0, highest / 2, highest].map((level) => [
    h("line.level", { x2: "100%", y1: `${y(level)}%`, y2: `${y(level)}%` }),
    h("text.mark", { x: -8, y: `${y(level)}%` }, level ? mark(level) : "0"),
  ]);
  const timeOf = to - from >= DAY ? dayAndMinuteOf : to - from >= 5 * MINUTE ? minuteOf : secondOf;
  const times = Object.entries({ start: from, middle: (from + to) / 2, end: to }).map(([anchor, time]) =>
    h(
      "text.time",
      { x: `${x(time)}%`, y: "100%", dy: 18, "text-anchor": anchor },
      anchor === "end" ? "now" : timeOf(time),
    ),
  );
  const chosen = chosenNow();
  const dot = ({ kind, value }) =>
    value(chosen) !== undefined &&
    h("circle", { class: kind, cx: `${middle(chosen)}%`, cy: `${y(value(chosen))}%`, r: 3.5 });
  const cursor =
    chosen &&
    h("g.cursor", h("line", { x1: `${middle(chosen)}%`, x2: `${middle(chosen)}%`, y2: "100%" }), series.map(dot));

  const onpointermove = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.firstChild.getBoundingClientRect();
    const time = from + ((clientX - left) / width) * (to - from);
    choose(points.findLast((point) => extent(point)[0] <= time) ?? points[0]);
  };
  const onkeydown = (event) => {
    const [place, last] = [chosenNow() ? points.indexOf(chosenNow()) : points.length, points.length - 1];
    const next = {
      ArrowLeft: Math.max(place - 1, 0),
      ArrowRight: Math.min(place + 1, last),
      Home: 0,
      End: last,
      Escape: -1,
    };
    if (!Object.hasOwn(next, event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose(points[next[event.key]]);
  };
  const leave = () => choose();
  return h(
    "div.plot",
    {
      role: "img",
      "aria-label": alternative,
      tabindex: 0,
      onpointermove,
      onkeydown,
      onpointerleave: leave,
      onblur: leave,
    },
    h("svg", h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, shapes), levels, times, cursor),
  );
}
