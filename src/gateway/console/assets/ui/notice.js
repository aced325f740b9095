import { messageOf } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { button } from "./parts.js";

const SUCCESS_SHOWN_MS = 6000;
/** @type {{message: Child, tone: string}[]} */
let notices = [];

/**
 * Says how an action went. Good news fades and gives way to the next. Anything else stays until it is dismissed.
 * @param {Child} message
 * @param {"good" | "warning" | "danger"} [tone]
 */
export function notify(message, tone = "good") {
  const notice = { message, tone };
  draw([...notices.filter((each) => each.tone !== "good" && each.message !== message), notice]);
  if (tone === "good") setTimeout(() => dismiss(notice), SUCCESS_SHOWN_MS);
}

/** @param {typeof notices[number]} notice */
function dismiss(notice) {
  draw(notices.filter((each) => each !== notice));
}

/** @param {typeof notices} next */
function draw(next) {
  notices = next;
  show("notices", notices.map((notice) =>
    h("div", { class: `notice ${notice.tone}` }, h("span", {}, notice.message), button("Dismiss", () => dismiss(notice), { class: "quiet" }))));
}

export function clearNotice() {
  draw([]);
}

/** @type {Set<string>} */
const underWay = new Set();

/**
 * Runs an action that has no dialog, once at a time however often its button is pressed.
 * @param {PageContext} context
 * @param {string} name Completes "Could not …", and names what is acted on.
 * @param {() => Promise<void>} action
 */
export async function act(context, name, action) {
  if (underWay.has(name)) return;
  underWay.add(name);
  context.redraw();
  await action().catch((error) => notify(`Could not ${name}. ${messageOf(error)}`, "danger"));
  await context.refresh();
  underWay.delete(name);
  dispatchEvent(new Event("redraw"));
}

/** The attribute for that action's button. `disabled` would drop the keyboard's focus. @param {string} name */
export function busyWhile(name) {
  return { "aria-disabled": underWay.has(name) || null };
}
