import { go, href } from "../lib/address.js";
import { formValues, h } from "../lib/dom.js";
import { number, percent, sum } from "../lib/format.js";
import { bar, callout, empty, field, heading, loaded, stats } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @type {Page} */
export function agreementPage({ me, path, query, watch }) {
  const agreement = watch("agreement", { tenant: query.tenant }, 30);
  const apply = (/** @type {Event} */ event) => go(path, formValues(event));
  return () => [
    heading("Agreement with analysts"),
    me.tenant === null && h("form", { class: "filters", onchange: apply, onsubmit: apply },
      field("Tenant", h("input", { name: "tenant", value: query.tenant, placeholder: "Any", autocomplete: "off" }))),
    loaded(agreement, ({ rules }) => rules.length > 0
      ? [summary(rules), h("section", { class: "panel" }, ruleTable(rules))]
      : empty("No reviews yet", "Confirm or override the model's verdict on some ", h("a", { href: href("incidents") }, "incidents"), ", and this page shows where it can be trusted.")),
  ];
}

/** @param {RuleAgreement[]} rules */
function summary(rules) {
  const reviewed = sum(rules, (rule) => rule.reviewed);
  const simulated = sum(rules, (rule) => rule.simulated);
  return h("section", { class: "panel" },
    simulated > 0 && callout("warning", `Reviews of simulated verdicts are counted here (${number(simulated)} of ${number(reviewed)}). They say nothing about a real model.`),
    stats([
      ["Reviewed", number(reviewed)],
      ["Analysts agreed", percent(sum(rules, (rule) => rule.agreed) / reviewed)],
      ["Attacks missed", missed(sum(rules, (rule) => rule.missed))],
    ]),
    h("p", { class: "muted" }, "An attack is missed when an analyst says true positive after the model said false positive or benign. ",
      "Analysts choose what to review, so these figures are not the model's accuracy over all incidents."));
}

/** @param {RuleAgreement[]} rules */
function ruleTable(rules) {
  return table(rules, ({ rule }) => rule, [
    { title: "Rule", kind: "main", cell: ({ rule }) => rule },
    { title: "Reviewed", kind: "number", cell: ({ reviewed }) => number(reviewed) },
    { title: "Agreed", kind: "number", cell: ({ agreed, reviewed }) => h("span", { class: "share" }, bar([agreed], reviewed), percent(agreed / reviewed)) },
    { title: "95% interval", kind: "number", cell: (rule) => wilsonInterval(rule).map(percent).join(" to ") },
    { title: "Attacks missed", kind: "number", cell: (rule) => missed(rule.missed) },
  ]);
}

/** @param {number} count */
function missed(count) {
  return h("span", { class: count > 0 && "bad" }, number(count));
}

/** Shows how little three reviews out of three prove. @param {RuleAgreement} rule */
function wilsonInterval({ agreed, reviewed }) {
  const z = 1.96;
  const spread = z * Math.sqrt((agreed * (reviewed - agreed)) / reviewed + z ** 2 / 4);
  return [-spread, spread].map((offset) => (agreed + z ** 2 / 2 + offset) / (reviewed + z ** 2));
}
