import { messageOf } from "../lib/api.js";
import { h, patch, region } from "../lib/dom.js";
import { button } from "./parts.js";

const SUCCESS_SHOWN_MS = 6000;
let timer = 0;

/**
 * Says how an action went. Good news fades; anything else stays until it is dismissed or replaced.
 * @param {string} message
 * @param {"good" | "warning" | "danger"} [tone]
 */
export function notify(message, tone = "good") {
  clearNotice();
  patch(region("notices"), h("div", { class: `notice ${tone}` }, h("span", {}, message), button("Dismiss", clearNotice, { class: "quiet" })));
  if (tone === "good") timer = window.setTimeout(clearNotice, SUCCESS_SHOWN_MS);
}

export function clearNotice() {
  clearTimeout(timer);
  patch(region("notices"), null);
}

/** @type {Set<string>} */
const underWay = new Set();

/**
 * Runs an action that has no dialog, once at a time however often its button is pressed.
 * @param {PageContext} context
 * @param {string} name Completes "Could not …".
 * @param {() => Promise<void>} action
 */
export async function act(context, name, action) {
  if (underWay.has(name)) return;
  underWay.add(name);
  context.redraw();
  await action().catch((error) => notify(`Could not ${name}. ${messageOf(error)}`, "danger"));
  await context.refresh();
  underWay.delete(name);
  context.redraw();
}

/** The attribute for that action's button. `disabled` would drop the keyboard's focus. @param {string} name */
export function busyWhile(name) {
  return { "aria-disabled": underWay.has(name) && "true" };
}
