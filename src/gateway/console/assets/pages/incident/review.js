import { go, href } from "../../lib/address.js";
import { post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { draftOf, setDraft } from "../../lib/drafts.js";
import { words } from "../../lib/format.js";
import { may } from "../../lib/session.js";
import { VERDICTS } from "../../ui/badges.js";
import { act, busyWhile, notify } from "../../ui/notice.js";
import { button, callout, field, keyHint, muted, panel } from "../../ui/parts.js";
import { trailAround } from "../incidents/trail.js";

/** One that is below the severity floor gets no verdict unless someone asks. @param {Incident} incident */
export function canBeReviewed({ verdict, state }) {
  return verdict !== null || state === "stored";
}

/** Returns the function that draws the review form. @param {PageContext} context @param {number} id */
export function reviewPanel(context, id) {
  const [saving, retriaging] = [`save the review of incident ${id}`, `queue incident ${id}`];
  /** @type {number | undefined} The verdict that the analyst has seen. A refresh does not change it. */
  let saw;
  let isSending = false;

  /** @param {import("../../lib/drafts.js").Draft} change */
  function edit(change) {
    setDraft(id, { ...draftOf(id), ...change });
    context.redraw();
  }

  /** @param {boolean} moveOn */
  function save(moveOn) {
    const { verdict, note = "" } = draftOf(id);
    if (!verdict) return document.querySelector(/** @type {"form"} */ ("form.review"))?.reportValidity();
    void act(context, saving, async () => {
      isSending = true;
      const saved = await /** @type {Promise<Incident>} */ (post(`incidents/${id}/review`, { verdict, note, saw })).finally(() => (isSending = false));
      // What was typed meanwhile is a new draft.
      if ((draftOf(id).note ?? "") === note) setDraft(id, undefined);
      await context.refresh();
      saw = saved.verdict_id ?? 0;
      notify([h("a", { href: href(`incidents/${id}`) }, `Incident ${id}`), ` is recorded as ${words(verdict).toLowerCase()}.`]);
      if (context.signal.aborted) return;
      const { next, list } = trailAround(id);
      if (!moveOn) document.querySelector(/** @type {"button"} */ ("form.review .primary"))?.focus();
      else if (next) go(`incidents/${next}`);
      else location.hash = list;
    });
  }

  async function retriage() {
    await post(`incidents/${id}/retriage`);
    notify(`Incident ${id} is queued for triage.`);
  }

  /** @param {IncidentDetail} incident */
  function warning({ verdict_id, verdicts }) {
    const current = verdicts.find((each) => each.current);
    const acknowledge = () => ((saw = verdict_id ?? 0), context.redraw());
    const isOwn = isSending || (busyWhile(saving)["aria-disabled"] && current?.reviewer === context.me.name);
    return current && saw !== verdict_id && !isOwn && callout("danger",
      `${current.reviewer ?? "A new triage"} made this ${words(current.verdict).toLowerCase()} while you had it open. Read that verdict before you save. `,
      button("I have read it", acknowledge));
  }

  /** @param {IncidentDetail} incident */
  return (incident) => {
    if (!may(context.me, "review")) return panel("Review", muted("Reviewing takes the role review or operate."));
    if (!canBeReviewed(incident)) return panel("Review", muted("Once there is a verdict, you can confirm or override it here."));
    saw ??= incident.verdict_id ?? 0;
    const { verdict, note = "" } = draftOf(id);
    const canRetriage = ["decided", "stored"].includes(incident.state) && may(context.me, "review", incident.queue)
      && incident.verdicts.every(({ reason }) => reason !== "oversized");
    const action = !verdict || !incident.verdict ? "Save review" : verdict === incident.verdict ? "Confirm verdict" : "Override verdict";
    const onSubmit = (/** @type {Event} */ event) => (event.preventDefault(), save(false));
    const onKeyDown = (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && save(event.shiftKey);
    const onInput = (/** @type {{currentTarget: HTMLTextAreaElement}} */ event) => edit({ note: event.currentTarget.value });
    return panel("Review",
      warning(incident),
      h("form", { class: "review", onSubmit, onKeyDown },
        h("fieldset", {}, h("legend", {}, "Your verdict"), VERDICTS.map((value) => h("label", { class: "choice" },
          h("input", { type: "radio", name: "verdict", value, required: true, checked: value === verdict, onChange: () => edit({ verdict: value }), "aria-keyshortcuts": value[0] }),
          words(value),
          h("small", { class: "muted" }, value === incident.verdict && "current ", keyHint(value.charAt(0)))))),
        field("Note", h("textarea", { name: "note", rows: 3, maxLength: 10_000, placeholder: "What you checked, and why", value: note, onInput, "aria-keyshortcuts": "e" })),
        h("div", { class: "buttons" },
          h("button", { class: "primary", ...busyWhile(saving) }, action),
          button(["Save and next", keyHint("s")], () => save(true), { ...busyWhile(saving), "aria-keyshortcuts": "s" }),
          canRetriage && button(incident.verdict ? "Triage again" : "Send to triage", () => act(context, retriaging, retriage), busyWhile(retriaging)))),
      h("small", { class: "muted" }, "Your verdict is kept beside the model's and goes out to the feed and webhooks. No later model verdict replaces it."));
  };
}
