import { href } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { NOTHING, number, percent } from "../lib/format.js";
import { bar, callout, empty, heading, loaded, muted, stats, tenantFilter } from "../ui/parts.js";
import { table } from "../ui/table.js";

/** @typedef {Schemas["Agreement"]} Agreement */

/** @type {Page} */
export function agreementPage(context) {
  const { tenant } = context.query;
  const agreement = context.watch("agreement", { tenant }, 30);
  return () => [
    heading("Agreement with analysts"),
    tenantFilter(context),
    loaded(agreement, ({ rules, total }) => rules.length > 0
      ? [summary(total, tenant), h("section", { class: "panel" }, ruleTable(rules, total, tenant))]
      : empty("No reviews yet", "Confirm or override the model's verdict on some ", h("a", { href: href("incidents") }, "incidents"), ", and this page shows where it can be trusted.")),
  ];
}

/** @param {Agreement} total @param {string} [tenant] */
function summary(total, tenant) {
  const { reviewed, agreed, simulated, resolved, unjudged } = total;
  return h("section", { class: "panel" },
    simulated > 0 && callout("warning", `Reviews of simulated verdicts are counted here (${number(simulated)} of ${number(reviewed)}). They say nothing about a real model.`),
    stats([
      ["Reviewed", number(reviewed)],
      ["Analysts agreed", reviewed > 0 ? percent(agreed / reviewed) : NOTHING],
      ["Attacks missed", missed(total, tenant)],
      ["Left to a person", number(resolved)],
      ["Judged by no model", number(unjudged)],
    ]),
    h("p", { class: "muted" }, "An attack is missed when an analyst says true positive after the model said false positive or benign. ",
      "The last two figures count apart, since the model gave no answer to agree with: it asked for a review, or triage failed or was not run. ",
      "Analysts choose what to review, so this is not the model's accuracy over all incidents."));
}

/** @param {Agreement[]} rules @param {Agreement} total @param {string} [tenant] */
function ruleTable(rules, total, tenant) {
  const isCut = rules.reduce((left, rule) => left - rule.reviewed, total.reviewed) > 0;
  return [table(rules, ({ rule }) => rule, [
    { title: "Rule", kind: "main", cell: ({ rule, title }) => [
      h("a", { href: href("incidents", { tenant, q: rule, reviewed: true }) }, title ?? rule), title && muted(` ${rule}`),
    ] },
    { title: "Reviewed", kind: "number", cell: ({ reviewed }) => number(reviewed) },
    { title: "Agreed", kind: "number", cell: ({ agreed, reviewed }) => reviewed > 0 ? h("span", { class: "share" }, bar([agreed], reviewed), percent(agreed / reviewed)) : NOTHING },
    { title: "95% interval", kind: "number", cell: (rule) => rule.reviewed > 0 ? wilsonInterval(rule).map(percent).join(" to ") : NOTHING },
    { title: "Attacks missed", kind: "number", cell: (rule) => missed(rule, tenant) },
    { title: "Counted apart", kind: "number", cell: ({ resolved, unjudged }) => number(resolved + unjudged) },
  ]), isCut && muted(`These are the ${rules.length} rules with the most missed attacks and reviews. The figures above cover all.`)];
}

/** @param {Agreement} agreement @param {string} [tenant] */
function missed({ missed: count, rule }, tenant) {
  return count > 0 ? h("a", { class: "bad", href: href("incidents", { tenant, q: rule, verdict: "true_positive", missed: true }) }, number(count)) : "0";
}

/** Shows how little three reviews out of three prove. @param {Agreement} rule */
function wilsonInterval({ agreed, reviewed }) {
  const z = 1.96;
  const spread = z * Math.sqrt((agreed * (reviewed - agreed)) / reviewed + z ** 2 / 4);
  return [-spread, spread].map((offset) => (agreed + z ** 2 / 2 + offset) / (reviewed + z ** 2));
}
