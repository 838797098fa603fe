// Calls to the lease API. The console only reads.

import { setClock } from "./clock.js";
import { query } from "./route.js";

const TIMEOUT = 10_000;
/** A filtered page may be short, so a list asks for the rest, but only this often. */
const MOST_PAGES = 10;

export class ApiError extends Error {
  /** The status is 0 if nothing answered. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** The server has not judged the call, so its last answer is still the best that is known. */
  get isOutage() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** Such as `path("default", ["pools", name, "pods"], {pageSize})`. */
export function path(namespace, parts, fields = {}) {
  return ["namespaces", namespace, ...parts].map(encodeURIComponent).join("/") + query(fields);
}

/** Gets `/v1/PATH`. */
export async function get(token, path) {
  const url = new URL(`../v1/${path}`, location.href);
  const size = Number(url.searchParams.get("pageSize"));
  const reply = await getOnce(token, url);
  const items = Object.values(reply).find(Array.isArray);
  for (let pages = 1; reply.nextPageToken && items.length < size && pages < MOST_PAGES; pages++) {
    url.searchParams.set("pageToken", reply.nextPageToken);
    url.searchParams.set("pageSize", size - items.length);
    const more = await getOnce(token, url);
    items.push(...Object.values(more).find(Array.isArray));
    reply.nextPageToken = more.nextPageToken;
  }
  return reply;
}

async function getOnce(token, url) {
  let response, text;
  try {
    response = await fetch(url, {
      headers: token ? { authorization: `Bearer ${token}` } : {},
      cache: "no-store",
      redirect: "error",
      signal: AbortSignal.timeout(TIMEOUT),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, "warmpod does not answer");
  }
  setClock(response.headers.get("date"));
  const body = parse(text);
  if (response.ok && body) return body;
  const message = body?.error?.message ?? `something other than warmpod answered, with status ${response.status}`;
  throw new ApiError(response.ok ? 0 : response.status, message);
}

function parse(text) {
  try {
    const body = JSON.parse(text);
    // A lease's agent token opens its sandbox, so no view gets to see one.
    for (const lease of [body, ...(body.leases ?? [])]) delete lease.agentToken;
    return body;
  } catch {
    return null;
  }
}
