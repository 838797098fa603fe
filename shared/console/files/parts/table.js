// Tables, and the links that page through them.

import { h } from "../dom.js";
import { whole } from "../format.js";
import { href } from "../route.js";

/** A column is `{title, cell(item), kind, hint}`, where `kind` is a class. `below(item)` may give a row a second line. */
export function table({ name, columns, key, below, tone }, items) {
  const heading = ({ title, kind, hint }) => h("th", { key: title, scope: "col", class: kind, title: hint }, title);
  const rows = (item) => {
    const more = below?.(item);
    const cells = columns.map(({ title, kind, cell }) => h("td", { key: title, class: kind }, cell(item)));
    return h(
      "tbody",
      { key: key(item), class: tone?.(item) },
      h("tr", cells),
      more && h("tr.below", h("td", { colspan: columns.length }, h("div", more))),
    );
  };
  return h(
    "div.scrolls",
    h("table", { "aria-label": name }, h("thead", h("tr", columns.map(heading))), items.map(rows)),
  );
}

/** `first` and `next` are routes, or absent where there is no such page. */
export function pager(summary, { first, next }, [firstWord, nextWord] = ["First", "Next"]) {
  const link = (word, route) => route && h("a.button", { key: word, href: href(route) }, word);
  return (first || next) && h("footer.pager", h("span.quiet", summary), link(firstWord, first), link(nextWord, next));
}

/** For a list that the server pages. The route's `field` holds the page's token. */
export function serverPager(route, field, { nextPageToken }, summary, words) {
  const first = route[field] && { ...route, [field]: "" };
  return pager(summary, { first, next: nextPageToken && { ...route, [field]: nextPageToken } }, words);
}

/** For a list that came whole. The route's `field` holds the place of the first item to draw. */
export function slice(route, field, items, size) {
  const asked = Number.parseInt(route[field]);
  const from = asked > 0 && asked < items.length ? asked : 0;
  const shown = items.slice(from, from + size);
  const end = from + shown.length;
  return {
    shown,
    summary: `${whole(from + 1)}–${whole(end)} of ${whole(items.length)}`,
    first: from > 0 && { ...route, [field]: "" },
    next: end < items.length && { ...route, [field]: end },
  };
}
