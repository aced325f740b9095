import { post } from "../../lib/api.js";
import { formValues, h } from "../../lib/dom.js";
import { words } from "../../lib/format.js";
import { canOperate } from "../../lib/session.js";
import { VERDICTS } from "../../ui/badges.js";
import { act, busyWhile, notify } from "../../ui/notice.js";
import { button, field, muted, panel } from "../../ui/parts.js";

const SAVING = "save the review";
const RETRIAGING = "queue the incident again";

/** Returns the function that draws the review form. @param {PageContext} context */
export function reviewPanel(context) {
  /** @type {string | undefined} */
  let chosen;

  /** @param {Event} event */
  function onchange(event) {
    chosen = formValues(event).verdict;
    context.redraw();
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    const form = /** @type {HTMLFormElement} */ (event.currentTarget);
    const { verdict = "", note } = formValues(event);
    void act(context, SAVING, async () => {
      await post(`${context.path}/review`, { verdict, note });
      form.reset();
      chosen = undefined;
      // Out of the note, j and k move on to the next incident.
      if (form.contains(document.activeElement)) form.querySelector("button")?.focus();
      notify(`Recorded as ${words(verdict).toLowerCase()}.`);
    });
  }

  async function retriage() {
    await post(`${context.path}/retriage`);
    notify("Queued for triage again.");
  }

  /** @param {IncidentDetail} incident */
  return (incident) => {
    if (!canOperate(context.me)) return panel("Review", muted("Reviewing takes a token with the operate role."));
    if (!incident.verdict) return panel("Review", muted("Once there is a verdict, you can confirm or override it here."));
    const oversized = incident.verdicts.some(({ reason }) => reason === "oversized");
    const action = !chosen ? "Save review" : chosen === incident.verdict ? "Confirm verdict" : "Override verdict";
    return panel("Review",
      h("form", { class: "review", onchange, onsubmit, onkeydown: submitOnControlEnter },
        h("fieldset", {}, h("legend", {}, "Your verdict"), VERDICTS.map((value) => h("label", { class: "choice" },
          h("input", { type: "radio", name: "verdict", value, required: true }),
          words(value),
          value === incident.verdict && h("small", { class: "muted" }, "current")))),
        field("Note", h("textarea", { name: "note", rows: 3, placeholder: "What you checked, and why" })),
        h("div", { class: "buttons" },
          h("button", { class: "primary", ...busyWhile(SAVING) }, action),
          incident.state === "decided" && !oversized && button("Triage again", () => act(context, RETRIAGING, retriage), busyWhile(RETRIAGING)))),
      h("small", { class: "muted" }, "Your verdict is kept beside the model's and goes out to the feed and webhooks. No later model verdict replaces it."));
  };
}

/** @param {KeyboardEvent} event */
function submitOnControlEnter(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) /** @type {HTMLFormElement} */ (event.currentTarget).requestSubmit();
}
