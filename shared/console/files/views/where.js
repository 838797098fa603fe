// Asks where to look. The API cannot list the places in which a user has rights.

import { h } from "../dom.js";
import { form, input } from "../parts/bits.js";
import { empty } from "../parts/card.js";
import { go } from "../route.js";
import { title } from "./frame.js";

export function whereForm() {
  return form(
    "where",
    go,
    h("label", "Namespace", input({ name: "namespace", required: true })),
    h("label", "Pool, if you may see only some", input({ name: "pool" })),
    h("button.primary", "Open"),
  );
}

export function whereView(why) {
  return [title("Choose a namespace"), h("div.card", empty(why), whereForm())];
}
