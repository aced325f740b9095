// Pages describe what they show, and Preact brings the document in line. Nothing is built from markup, so what users
// wrote stays text.

import { h as element, render } from "../vendor/preact.js";

/** @type {(tag: keyof HTMLElementTagNameMap | keyof SVGElementTagNameMap, props?: Props, ...children: Child[]) => Child} */
export const h = (tag, props = {}, ...children) => element(/** @type {string} */ (tag), props, ...children);

/** @param {"bar" | "page" | "about" | "notices" | "dialogs"} id One of the fixed regions of index.html. */
export function region(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Parameters<typeof region>[0]} id @param {Child} content */
export function show(id, content) {
  render(content, region(id));
}

/**
 * The fields of the form that is handling `event`, which the browser then does not submit.
 * @param {Event} event
 */
export function formValues(event) {
  event.preventDefault();
  const fields = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
  return /** @type {Record<string, string>} */ (Object.fromEntries(fields));
}
