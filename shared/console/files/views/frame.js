// What is around every view: where the user is, who the user is, and whether the page is live.

import { h } from "../dom.js";
import { age, secondsOf } from "../format.js";
import { form, input, user } from "../parts/bits.js";
import { ALL_NAMESPACES, go, href, identity } from "../route.js";

/** In seconds. A sound installation is never more than a few behind. */
const BEHIND = 30;
const MOST_NAMESPACES = 30;

export function title(name, status, about) {
  return h("div.title", h("h1", { tabindex: -1 }, name), status, about && h("div.about", about));
}

function brand(home) {
  return h("a.brand", { href: href(home) }, h("img", { src: "icon.svg", alt: "", width: 18, height: 18 }), "warmpod");
}

/** For a user who is not known yet. */
export function bareFrame(content) {
  return [h("div.top", h("header", brand({}))), h("main", content)];
}

/** `everywhere` has the pools of all namespaces, if the user may list them. */
export function frame({ route, live }, { status, everywhere, onSignOut }, content) {
  const outage = live.errors.find(({ isOutage }) => isOutage);
  const [tone, word] = outage
    ? ["bad", "Reconnecting"]
    : live.isWaiting
      ? ["warn", "Waiting for warmpod"]
      : ["good", "Live"];
  return [
    h(
      "div.top",
      h(
        "header",
        brand(everywhere ? {} : { namespace: route.namespace }),
        trail(route, everywhere),
        h("span.pulse", { class: tone }, word),
        onSignOut && [user(status.user), h("button", { onclick: onSignOut }, "Sign out")],
      ),
      h("div.alerts", { role: "alert" }, outage ? away(outage) : behind(status)),
    ),
    h("main", { key: identity(route) }, content),
    h("footer.colophon", `warmpod ${status.version}`),
  ];
}

function trail({ namespace, pool, pod }, everywhere) {
  const step = (key, name, route) => {
    const isHere = identity(route) === identity({ namespace, pool, pod });
    return h("a", { href: href(route), "aria-current": isHere && "page", key }, name);
  };
  return h(
    "nav.trail",
    { "aria-label": "Where you are" },
    namespace && step("namespace", namespace === ALL_NAMESPACES ? "All namespaces" : namespace, { namespace }),
    h("button.switch", {
      popovertarget: "namespaces",
      "aria-label": "Change the namespace",
      title: "Change the namespace",
    }),
    namespaceMenu(everywhere),
    pool && step("pool", pool, { namespace, pool }),
    pod && step("pod", pod, { namespace, pool, pod }),
  );
}

function namespaceMenu(everywhere) {
  const names = [...new Set(everywhere?.pools.map(({ namespace }) => namespace))].slice(0, MOST_NAMESPACES);
  const link = (namespace, name) => h("a", { key: namespace, href: href({ namespace }) }, name);
  return h(
    "div.menu",
    { id: "namespaces", popover: true },
    form(
      "other",
      go,
      input({ name: "namespace", required: true, placeholder: "Go to a namespace", "aria-label": "Go to a namespace" }),
    ),
    everywhere && link(ALL_NAMESPACES, "All namespaces"),
    names.map((name) => link(name, name)),
  );
}

function away({ message }) {
  return h(
    "p.bad",
    h("strong", "Not up to date: "),
    `${message}. What is marked stale may have changed. The console keeps trying.`,
  );
}

function behind({ viewAge, outboxLag }) {
  const warning = (text) => h("p.warn", text, " Run ", h("code", "warmpod doctor"), ".");
  // In whole minutes, because a screen reader announces each change.
  const roughly = (span) => (secondsOf(span) < 120 ? `over ${BEHIND}s` : age(secondsOf(span)));
  if (!viewAge) return warning("The watcher has not reported yet, so pools may be missing.");
  if (secondsOf(viewAge) > BEHIND) return warning(`warmpod has had no word from Kubernetes for ${roughly(viewAge)}.`);
  return (
    secondsOf(outboxLag) > BEHIND && warning(`NATS has taken no event for ${roughly(outboxLag)}, so pools refill late.`)
  );
}
