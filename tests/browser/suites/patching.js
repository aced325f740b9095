import assert from "node:assert/strict";
import { browserTest, visit } from "../support/browser.js";

browserTest("patching any tree into any other gives the same as building it afresh", async (tab) => {
  await visit(tab, "queues");
  const differences = await tab.evaluate(async (address) => {
    /** @type {typeof import("../../../src/gateway/console/assets/lib/dom.js")} */
    const { h, patch } = await import(address);
    let seed = 1;
    const below = (/** @type {number} */ limit) => (seed = (seed * 48271) % 2147483647) % limit;
    /** Few tags and keys, so that siblings often clash, swap and vanish. @param {number} depth @returns {Node[]} */
    const forest = (depth) => Array.from({ length: below(6) }, () => depth === 0 || below(4) === 0
      ? new Text(`text ${below(3)}`)
      : h(below(2) ? "div" : "span", { "data-key": below(4) || null, title: below(3) || null }, forest(depth - 1)));

    const patched = h("div");
    return Array.from({ length: 500 }).flatMap((_, round) => {
      const wanted = h("div", {}, forest(3));
      patch(patched, [...wanted.cloneNode(true).childNodes]);
      return patched.isEqualNode(wanted) ? [] : [round];
    });
  }, "/assets/lib/dom.js");
  assert.deepEqual(differences, []);
});
