// Signs in, chooses the view for the address, and draws it whenever something may have changed.

import { path } from "./api.js";
import { patch } from "./dom.js";
import { Live, RARELY, SELDOM } from "./live.js";
import { pending } from "./parts/card.js";
import { ALL_NAMESPACES, badName, currentRoute, followLink, go, href, identity } from "./route.js";
import { currentToken, isToken, keepToken, readInvitation } from "./token.js";
import { bareFrame, frame } from "./views/frame.js";
import { podView } from "./views/pod.js";
import { poolView } from "./views/pool.js";
import { poolsView } from "./views/pools.js";
import { signInView } from "./views/sign-in.js";
import { whereView } from "./views/where.js";

const app = document.getElementById("app");

/** Absent while the user is signed out. */
let live;
/** Why the user was signed out, if that needs saying. */
let refusal;
let wasAccepted = false;
let drawnPage;
let frameRequest;

function signIn({ token, namespace }) {
  if (token && !isToken(token)) {
    return signOut({ title: "That is not a token", message: "A token has only ASCII characters, and no spaces." });
  }
  keepToken(token);
  live = new Live(token, redraw);
  wasAccepted = false;
  go({ namespace, ...currentRoute() }, { replace: true });
}

function signOut(why) {
  keepToken("");
  [live, refusal] = [undefined, why];
  draw();
}

/** Takes the token out of the address and out of the tab's history before anything else happens. */
function arrive() {
  const { token, namespace } = readInvitation(location.hash);
  history.replaceState(null, "", href(currentRoute()));
  signIn({ token: token || currentToken(), namespace });
}

/** With no namespace in the address, it is all of them, or else the one that the user's service account is in. */
function usualNamespace(user, everywhere) {
  return everywhere.data ? ALL_NAMESPACES : user.match(/^system:serviceaccount:([^:]+):/)?.[1];
}

function view(page) {
  const { route } = page;
  const name = badName(route);
  if (name) return whereView(`“${name}” is not a name that Kubernetes allows.`);
  if (!route.namespace) return whereView("You may not list the pools of all namespaces, so name one.");
  return route.pod ? podView(page) : route.pool ? poolView(page) : poolsView(page);
}

function signedIn(route) {
  live.begin(identity(route));
  const status = live.read("status", "status", SELDOM);
  if (!status.data) return bareFrame(pending(status));
  wasAccepted = true;
  const everywhere = live.read("namespaces", path(ALL_NAMESPACES, ["pools"], { pageSize: 200 }), RARELY);
  if (!route.namespace && !everywhere.data && everywhere.error?.status !== 403) return bareFrame(pending(everywhere));
  route.namespace ??= usualNamespace(status.data.user, everywhere);
  const page = { route, live, redraw };
  // With `--auth none`, there is nothing to sign out of.
  const onSignOut = status.data.user !== "anonymous" && (() => signOut());
  return frame(page, { status: status.data, everywhere: everywhere.data, onSignOut }, view(page));
}

function draw() {
  cancelAnimationFrame(frameRequest);
  frameRequest = undefined;
  const route = currentRoute();
  const content = live ? signedIn(route) : bareFrame(signInView(refusal, signIn));
  const rejection = live?.errors.find(({ status }) => status === 401);
  if (rejection) {
    const title = wasAccepted ? "Your sign-in has expired" : "That token was not accepted";
    return signOut(live.token && { title, message: rejection.message });
  }
  patch(app, content);

  const heading = app.querySelector("h1");
  document.title = heading ? `${heading.textContent} · warmpod` : "warmpod";
  const page = heading && (live ? identity(route) : "sign-in");
  // On a new page, the keyboard and a screen reader start at its heading.
  if (page !== drawnPage) (app.querySelector("[autofocus]") ?? heading)?.focus({ preventScroll: true });
  drawnPage = page;
}

function redraw() {
  frameRequest ??= requestAnimationFrame(draw);
}

addEventListener("click", followLink);
addEventListener("navigated", () => {
  const before = drawnPage;
  app.querySelector(":popover-open")?.hidePopover();
  draw();
  if (before && drawnPage !== before) scrollTo(0, 0);
});
// A new address from `warmpod console` may differ only in its fragment, and then the page is not loaded again.
addEventListener("popstate", () => (location.hash ? arrive() : draw()));
document.addEventListener("visibilitychange", redraw);
setInterval(() => document.hidden || redraw(), 1000);
arrive();
