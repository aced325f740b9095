import { h } from "../../lib/dom.js";
import { duration, words } from "../../lib/format.js";
import { exactText, muted, panel, time } from "../../ui/parts.js";

/** @param {Schemas["Attempt"][]} calls */
export function callsPanel(calls) {
  return calls.length > 0 && panel("Calls", h("div", { class: "records" }, calls.map((call) => h("details", { key: call.at },
    h("summary", {},
      time(call.at),
      h("span", { class: "title" }, `${words(call.purpose ?? "call")}: ${words(call.outcome).toLowerCase()}`),
      muted([call.model, duration(call.seconds), call.alerts.length > 0 && `alerts ${spans(call.alerts)}`].filter(Boolean).join(" · "))),
    call.message && h("p", {}, call.message),
    call.prompt && exactText("Prompt", call.prompt),
    call.reply && exactText("Reply", call.reply),
    !call.message && !call.prompt && !call.reply && muted("Nothing more is kept of this call.")))));
}

/** 1, 2, 3 and 7 as "1–3, 7". @param {number[]} numbers In order. */
function spans(numbers) {
  const runs = Map.groupBy(numbers, (number, place) => number - place);
  return [...runs.values()].map((run) => (run.length > 1 ? `${run[0]}–${run.at(-1)}` : run[0])).join(", ");
}
