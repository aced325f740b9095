import assert from "node:assert/strict";
import { browserTest, button, lists, panel, sees, visit } from "../support/browser.js";
import { api, decided, queueNamed, TOKENS } from "../support/product.js";

/** @typedef {import("../support/browser.js").Locator} Locator */

/** @param {Locator} element */
function hasFocus(element) {
  return element.evaluate((node) => node === document.activeElement);
}

/** Presses Tab until `element` has the focus. @param {Locator} element */
async function tabTo(element) {
  for (let presses = 0; !(await hasFocus(element)); presses++) {
    assert.ok(presses < 40, `Tab does not reach ${element}`);
    await element.page().keyboard.press("Tab");
  }
}

/** @param {import("../support/browser.js").Tab} tab @param {string} path */
async function typeToken(tab, path) {
  await visit(tab, path);
  await tab.locator("input:focus").waitFor();
  await tab.keyboard.type(`${TOKENS.operate}\n`);
}

browserTest("valves turn by keyboard, and a dialog gives the focus back", async (tab) => {
  await typeToken(tab, "queues");
  const card = panel(tab, "Queue default");
  await tabTo(button(card, "Change valve"));
  await tab.keyboard.type("\n5\n");
  await sees(tab, "The valve of default is now 5.");
  assert.equal((await queueNamed("default")).valve, 5);
  assert.ok(await hasFocus(button(card, "Change valve")));

  await tabTo(button(card, "Pause"));
  await tab.keyboard.press("Enter");
  await tab.keyboard.press("Escape");
  await tab.locator("dialog").waitFor({ state: "detached" });
  await tab.keyboard.press("Enter");
  await tab.keyboard.type("a drill");
  await tabTo(tab.getByLabel("highest-priority queue"));
  await tab.keyboard.type(" \n");
  await sees(tab, "Paused default.");
  assert.ok(await hasFocus(button(card, "Resume")));
  await tab.keyboard.press("Enter");
  await sees(tab, "Resumed default.");
});

browserTest("incidents are found, reviewed and stepped through by keyboard", async (tab) => {
  const [first, second] = await decided("keyboard", { title: "One backup", host: "keyboard-host" }, { title: "Another backup", host: "keyboard-host" });
  await typeToken(tab, "incidents");
  await tab.getByLabel("Tenant").waitFor();
  await tab.keyboard.type("/keyboard-host\n");
  await tab.getByRole("link", { name: "Clear" }).waitFor();
  await lists(tab, ["One backup", "Another backup"]);
  await tabTo(tab.getByRole("link", { name: first.title }));
  await tab.keyboard.type("jk\n");
  await tab.getByRole("heading", { name: first.title }).waitFor();

  await tabTo(tab.getByLabel("Needs review"));
  await tab.keyboard.press("ArrowDown");
  await tabTo(tab.getByLabel("Note"));
  await tab.keyboard.type("jk/ are letters here");
  await tab.keyboard.press("Control+Enter");
  await sees(panel(tab, "Verdict"), "jk/ are letters here");
  assert.equal((await api(`incidents/${first.id}`)).verdict, "true_positive");

  await sees(tab, "is recorded as true positive");
  await tab.keyboard.press("j");
  await tab.getByRole("heading", { name: second?.title }).waitFor();
});
