// What the page shows is all in its query, such as `?namespace=default&pool=sandboxes&window=6h`.

export const ALL_NAMESPACES = "-";

export function currentRoute() {
  return Object.fromEntries([...new URLSearchParams(location.search)].filter(([, value]) => value));
}

/** Fields that are empty are left out. */
export function query(fields) {
  const text = String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
  return text && `?${text}`;
}

export function href(route) {
  return query(route) || "./";
}

/** Routes with one identity are one page, with other filters or at another place in its lists. */
export function identity({ namespace, pool, pod }) {
  return href({ namespace, pool, pod });
}

/** These become parts of the API's paths, where `..` would lead to another. */
export function badName({ namespace, pool, pod }) {
  return [namespace, pool, pod].find((name) => name && !/^[a-z0-9-][a-z0-9.-]{0,252}$/.test(name));
}

/** `replace` is for a step that Back should skip, such as each letter of a filter. */
export function go(route, { replace = false } = {}) {
  const isHere = href(route) === href(currentRoute());
  history[replace || isHere ? "replaceState" : "pushState"](null, "", href(route));
  dispatchEvent(new Event("navigated"));
}

/** Follows the console's own links without loading the page again, unless the click asks for a new tab. */
export function followLink(event) {
  const link = event.target.closest("a[href^='?'], a[href='./']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(Object.fromEntries(new URLSearchParams(link.search)));
}
