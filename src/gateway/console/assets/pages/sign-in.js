import { formValues, h } from "../lib/dom.js";
import { callout, field } from "../ui/parts.js";
import { brand } from "../ui/shell.js";

/**
 * @param {(token: string) => unknown} signIn
 * @param {string | null} lastToken Offered again when the gateway could not be asked about it.
 * @param {string} [problem]
 */
export function signInForm(signIn, lastToken, problem) {
  const token = h("input", { name: "token", type: "password", required: true, autocomplete: "off" });
  token.value = lastToken ?? "";
  const onsubmit = (/** @type {SubmitEvent} */ event) => signIn(formValues(event).token?.trim() ?? "");
  return h("form", { class: "panel sign-in", onsubmit },
    brand(),
    h("h1", {}, "Sign in"),
    field("Token", token),
    problem && callout("danger", problem),
    h("button", { class: "primary" }, "Sign in"),
    h("p", { class: "muted" }, "Use one of the gateway's tokens, or the link that ", h("code", {}, "triage run"), " prints. The token is kept until you close this tab."));
}
