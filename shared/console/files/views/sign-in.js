// Asks for a token, and says where to get one.

import { h } from "../dom.js";
import { form, input } from "../parts/bits.js";
import { readInvitation } from "../token.js";

/** `refusal` is `{title, message}`, if the last token was refused. */
export function signInView(refusal, signIn) {
  const submit = ({ pasted }) => {
    const invitation = readInvitation(pasted);
    signIn(invitation.token ? invitation : { token: pasted.replace(/^Bearer\s+/i, "") });
  };
  return h(
    "div.card.sign-in",
    h("h1", { tabindex: -1 }, "Sign in"),
    refusal && h("div.notice.warn", { role: "alert" }, h("strong", refusal.title), h("p", refusal.message)),
    h("p", "Run this, and open the address that it prints. It signs you in with your kubeconfig."),
    h("pre", "warmpod console"),
    form(
      "token",
      submit,
      // A password field would make the browser offer to save the token on disk.
      h(
        "label",
        "Or paste a token, or that address",
        input({ name: "pasted", class: "secret", required: true, autofocus: true }),
      ),
      h("button.primary", "Sign in"),
    ),
    h("p.quiet", "This makes one for a service account: ", h("code", "kubectl create token NAME --audience warmpod")),
    h("p.quiet", "The console only reads, and only this tab keeps the token."),
  );
}
