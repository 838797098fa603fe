// The small things that several pages show.

import { secondsSince } from "../clock.js";
import { h } from "../dom.js";
import { ABSENT, age, instantOf, whole } from "../format.js";
import { href } from "../route.js";

export function badge({ tone, reason }) {
  return h("span.badge", { class: tone }, reason);
}

/** A zero is faint, so that the other numbers stand out. */
export function count(number, tone) {
  return h("span", { class: number === 0 ? "quiet" : tone && `loud ${tone}` }, whole(number));
}

export function since(timestamp) {
  return time(timestamp, age(secondsSince(timestamp)));
}

export function until(timestamp) {
  return time(timestamp, age(-secondsSince(timestamp)));
}

function time(timestamp, text) {
  return timestamp ? h("time", { datetime: timestamp, title: instantOf(Date.parse(timestamp)) }, text) : ABSENT;
}

export function labels(map) {
  const sorted = Object.entries(map).sort(([a], [b]) => a.localeCompare(b));
  return sorted.map(([name, value]) => h("span.label", { key: name }, `${name}=${value}`));
}

export function podLink({ namespace, pool }, pod) {
  return h("a.name", { href: href({ namespace, pool, pod }) }, pod);
}

/** Shortens a service account's name to NAMESPACE/NAME. */
export function user(name) {
  return h("span.user", { title: name }, name.replace(/^system:serviceaccount:([^:]+):/, "$1/"));
}

export function cause({ reason, message }) {
  return [reason && h("strong", reason), reason && message && " ", message && h("span.evidence", message)];
}

/** Each is `[name, value, note]`. */
export function figures(all) {
  const figure = ([name, value, note], key) =>
    h("div", { key }, h("dt", name), h("dd", value, note && h("small", note)));
  return h("dl.figures", all.filter(Boolean).map(figure));
}

/** Each is `[name, value]`. One with no value is left out. */
export function facts(all) {
  const fact = ([name, value]) => value && h("div", { key: name }, h("dt", name), h("dd", value));
  return h("dl.facts", all.map(fact));
}

/** Links of which one is in force. Each is `{key, route, isChosen, content}`. */
export function choices(name, all) {
  const link = ({ key, route, isChosen, content }) =>
    h("a", { key, href: href(route), "aria-current": isChosen && "true" }, content);
  return h("nav.choices", { "aria-label": name }, all.map(link));
}

/** A form whose fields go to `use` as an object, and never into a request. */
export function form(kind, use, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    use(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()])));
  };
  return h(`form.${kind}`, { onsubmit }, content);
}

export function input(attributes) {
  return h("input", { autocomplete: "off", autocapitalize: "none", spellcheck: "false", ...attributes });
}
