// A titled part of a page, and what stands in it while there is no data.

import { h } from "../dom.js";
import { secondOf } from "../format.js";

/** `body` is called with the answer's data. Data that an outage has left behind is marked as stale. */
export function card({ title, note, tools, answer }, body) {
  const isStale = Boolean(answer.data && answer.error);
  return h(
    "section.card",
    { key: title, "aria-label": title, "aria-busy": answer.isPrevious && "true", class: isStale && "stale" },
    h(
      "header",
      h("h2", title),
      note && h("span.quiet", note),
      isStale && h("span.badge.warn", `Stale since ${secondOf(answer.at)}`),
      tools && h("div.tools", tools),
    ),
    // It takes the focus when a link in it goes, as Next does on a list's last page.
    h("div.body", { tabindex: -1 }, answer.data ? body(answer.data) : pending(answer)),
  );
}

export function empty(title, ...text) {
  return h("div.empty", h("strong", title), text.length > 0 && h("p", text));
}

/** For an answer that has no data. */
export function pending({ error }) {
  if (!error) return h("div.empty.loading", "Loading…");
  if (error.isOutage) return empty("No answer", `${error.message}. The console keeps trying.`);
  if (error.status === 403) {
    const advice = [". The ClusterRole ", h("code", "warmpod-viewer"), " has that verb."];
    return empty("You may not see this", error.message, advice);
  }
  return empty(error.status === 404 ? "Not found" : "warmpod refused the call", error.message);
}
