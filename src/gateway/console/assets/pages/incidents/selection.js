// Reviewing several incidents at once.

import { messageOf, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { keep, recall } from "../../lib/kept.js";
import { VERDICTS } from "../../ui/badges.js";
import { openDialog } from "../../ui/dialog.js";
import { notify } from "../../ui/notice.js";
import { button, field, keyHint, select } from "../../ui/parts.js";
import { canBeReviewed } from "../incident/review.js";
import { labelled } from "./filters.js";

/** @param {PageContext} context */
export function selection(context) {
  /** @type {Map<number, number>} Each incident, with the verdict that it had when it was selected. */
  const chosen = new Map();

  /** @param {Incident[]} incidents @param {string} label */
  function checkbox(incidents, label) {
    const open = incidents.filter(canBeReviewed);
    const checked = open.length > 0 && open.every(({ id }) => chosen.has(id));
    function onChange() {
      for (const { id, verdict_id } of open) {
        if (checked) chosen.delete(id);
        else chosen.set(id, chosen.get(id) ?? verdict_id ?? 0);
      }
      context.redraw();
    }
    return h("input", { type: "checkbox", "aria-label": label, checked, disabled: open.length === 0, onChange });
  }

  /** @param {Record<string, string>} review */
  async function submit({ verdict, note }) {
    let saved = 0;
    for (const [id, saw] of [...chosen]) {
      chosen.delete(id);
      await post(`incidents/${id}/review`, { verdict, note, saw }).then(
        () => saved++,
        (error) => notify(`Incident ${id} was not reviewed. ${messageOf(error)}`, "danger"),
      );
    }
    if (saved > 0) notify(`Reviewed ${plural(saved, "incident")}.`);
    return saved;
  }

  function ask() {
    const count = chosen.size;
    // The note is offered again until every incident has it.
    const onInput = (/** @type {{currentTarget: HTMLTextAreaElement}} */ event) => keep("note", event.currentTarget.value);
    openDialog(context, {
      title: `Review ${plural(count, "incident")}`,
      action: "Save reviews",
      content: () => [
        field("Verdict", select("verdict", VERDICTS.map(labelled))),
        field("Note", h("textarea", { name: "note", rows: 3, maxLength: 10_000, defaultValue: recall("note", ""), onInput })),
      ],
      submit: async (review) => void ((await submit(review)) === count && keep("note", "")),
    });
  }

  return {
    checkbox,
    isEmpty: () => chosen.size === 0,
    action: () => chosen.size > 0 && button([`Review ${chosen.size} selected`, keyHint("r")], ask, { class: "primary", "aria-keyshortcuts": "r" }),
  };
}
