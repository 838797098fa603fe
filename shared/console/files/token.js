// The token is kept in memory and in sessionStorage, which belongs to one origin in one tab. A cookie would also go to
// the other ports of localhost, where sandboxes' previews are served.

const KEY = "warmpod.token";

let token = withStorage((storage) => storage.getItem(KEY)) ?? "";

/** A browser that blocks site data throws here. The token then lasts until the page is loaded again. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export function currentToken() {
  return token;
}

/** The empty token signs out. */
export function keepToken(value) {
  token = value;
  withStorage((storage) => (value ? storage.setItem(KEY, value) : storage.removeItem(KEY)));
}

/** Whether it can be sent in a header at all. */
export function isToken(text) {
  return /^[!-~]{1,16384}$/.test(text);
}

/** Reads `token` and `namespace` from the address that `warmpod console` prints, or from its fragment alone. */
export function readInvitation(address) {
  const fields = new URLSearchParams(address.split("#")[1]);
  return { token: fields.get("token") ?? "", namespace: fields.get("namespace") ?? "" };
}
