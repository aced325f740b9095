// Small pieces that several pages use.

import { href } from "../lib/address.js";
import { h, svg } from "../lib/dom.js";
import { moment } from "../lib/format.js";

/** @param {string} title @param {...Child} beside */
export function heading(title, ...beside) {
  return h("header", { class: "heading" }, h("h1", {}, title), beside);
}

/** @param {string} title @param {...Child} content */
export function panel(title, ...content) {
  return h("section", { class: "panel", "data-key": title, "aria-label": title }, h("h2", {}, title), content);
}

/** @param {"info" | "warning" | "danger"} tone @param {...Child} content */
export function callout(tone, ...content) {
  return h("p", { class: `callout ${tone}`, "data-key": tone, role: tone === "danger" && "alert" }, content);
}

/** @param {string} title @param {...Child} advice */
export function empty(title, ...advice) {
  return h("div", { class: "empty", "data-key": "empty" }, h("strong", {}, title), h("p", {}, advice));
}

/**
 * Draws what has loaded, or says that it is loading or why it did not.
 * @template T
 * @param {Live<T>} live
 * @param {(data: T) => Child} draw
 */
export function loaded(live, draw) {
  if (live.data !== undefined) return draw(live.data);
  if (!live.error) return h("div", { class: "empty loading", "data-key": "loading" }, "Loading…");
  return h("div", { class: "empty failed", "data-key": "failed" },
    h("strong", {}, "This could not be loaded"),
    h("p", {}, live.error),
    button("Try again", live.refresh));
}

/** @param {string} label @param {() => unknown} onclick @param {Props} [props] */
export function button(label, onclick, props = {}) {
  return h("button", { type: "button", onclick, ...props }, label);
}

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  return h("label", { class: "field", "data-key": label }, h("span", {}, label), control);
}

/** @param {string} name @param {[value: string, label: string][]} options @param {string} [chosen] */
export function select(name, options, chosen) {
  return h("select", { name }, options.map(([value, label]) =>
    h("option", { value, selected: value === chosen, "data-key": value }, label)));
}

/** @param {[label: string, value: Child][]} entries */
export function stats(entries) {
  return h("dl", { class: "stats" }, entries.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))));
}

/** Text to be read exactly, folded under a summary. @param {Child} summary @param {string} text @param {Props} [props] */
export function exactText(summary, text, props) {
  return h("details", props, h("summary", {}, summary), h("pre", { tabindex: 0 }, text));
}

/** @param {string} at */
export function time(at) {
  return h("time", { datetime: at, title: at }, moment(at));
}

/** @param {...Child} content */
export function muted(...content) {
  return h("span", { class: "muted" }, content);
}

/**
 * A bar filled by `parts` from the left. It repeats figures given beside it, so screen readers skip it.
 * @param {number[]} parts
 * @param {number} whole
 */
export function bar(parts, whole) {
  let filled = 0;
  return svg("svg", { class: "bar", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
    parts.map((part, index) => {
      const [x, width] = [filled, whole > 0 ? part / whole : 0];
      filled += width;
      return svg("rect", { x, width, height: 1, class: seriesClass(index) });
    }));
}

/** @param {number} index */
export function seriesClass(index) {
  return `series-${index % 5}`;
}

/**
 * Links that each set one value of the page's query.
 * @param {PageContext} context
 * @param {string} name
 * @param {[value: string, label: string][]} options
 * @param {string} chosen
 */
export function tabs({ path, query }, name, options, chosen) {
  return h("nav", { class: "tabs", "aria-label": name }, options.map(([value, label]) =>
    h("a", { href: href(path, { ...query, cursor: null, [name]: value }), "aria-current": value === chosen && "true" }, label)));
}

/** @param {PageContext} context @param {string | null} nextCursor */
export function pager({ path, query }, nextCursor) {
  /** @param {string} label @param {string | null} cursor */
  const link = (label, cursor) =>
    h("a", { class: "button", href: href(path, { ...query, cursor }), onclick: () => scrollTo(0, 0), "data-key": label }, label);
  return h("nav", { class: "pager", "aria-label": "Pages" },
    query.cursor && link("Newest", null),
    nextCursor && link("Older", nextCursor));
}
