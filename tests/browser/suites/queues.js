import assert from "node:assert/strict";
import { browserTest, button, figure, panel, reads, sees, signIn, visit } from "../support/browser.js";
import { eventually } from "../support/patience.js";
import { Product, fixture } from "../support/process.js";
import { TOKENS, api, product, queueNamed, sendAlerts } from "../support/product.js";

browserTest("a backlog drains on screen once its valve is opened", async (tab) => {
  await api("queues/backlog/pause", { reason: "filling up" });
  await sendAlerts("draining", Array(60).fill({}), "backlog");
  await signIn(tab, "queues");
  const card = panel(tab, "Queue backlog");
  await reads(figure(card, "Waiting"), "60");
  await sees(panel(tab, "Waiting by tenant"), "60 in backlog");
  await sees(card.locator("figure", { hasText: "Waiting" }), "peak 60");

  await button(card, "Change valve").click();
  await tab.getByLabel("Concurrency").fill("12");
  await button(tab, "Set valve").click();
  await reads(figure(card, "In flight / valve"), "0 / 12");
  assert.equal((await queueNamed("backlog")).valve, 12);

  await button(card, "Resume").click();
  await reads(figure(card, "Waiting"), "0");
  await sees(panel(tab, "Recent batches"), "backlog");
  await eventually("all 60 have a verdict", async () => {
    /** @type {Replies["incidents"]} */
    const { incidents } = await api("incidents?tenant=draining&limit=100");
    return incidents.filter(({ verdict }) => verdict).length === 60;
  });

  await visit(tab, "actions");
  await sees(tab.getByRole("row", { name: /on-call Concurrency backlog/ }), "12");
  await visit(tab, "incidents?tenant=draining");
  await tab.getByRole("link", { name: "Older" }).click();
  await tab.getByRole("link", { name: "Newest" }).waitFor();
  assert.equal(await tab.locator("tbody tr").count(), 10);
});

browserTest("the highest-priority queue pauses only after confirmation", async (tab) => {
  await signIn(tab, "queues");
  const card = panel(tab, "Queue default");
  const dialog = tab.getByRole("dialog", { name: "Pause default?" });
  await button(card, "Pause").click();
  await dialog.getByLabel("Reason").fill("not confirmed");
  await button(dialog, "Pause queue").click();
  await button(dialog, "Cancel").click();
  assert.equal((await queueNamed("default")).paused, false);

  await button(card, "Pause").click();
  await dialog.getByLabel("Reason").fill("provider incident");
  await dialog.getByLabel("For how long").selectOption("1 hour");
  await dialog.getByLabel("highest-priority queue").check();
  await button(dialog, "Pause queue").click();
  await sees(card, /Paused by on-call until .*\d: provider incident/);
  const { paused, hold } = await queueNamed("default");
  assert.ok(paused);
  assert.equal(Math.round((Date.parse(hold?.until ?? "") - Date.now()) / 3_600_000), 1);

  await button(card, "Resume").click();
  await button(card, "Pause").waitFor();
  await button(card, "Pause").dispatchEvent("click", { detail: 2 });
  assert.equal(await tab.getByRole("dialog").count(), 0);
  assert.equal((await queueNamed("default")).paused, false);
});

browserTest("the end of a timed pause is in the action log", async (tab) => {
  await api("queues/backlog/pause", { reason: "a moment", for_seconds: 1 });
  await signIn(tab, "actions");
  await tab.getByRole("row", { name: /on-call Pause ended backlog/ }).waitFor();
});

browserTest("a held tenant is connected after an estimate", async (tab) => {
  await product.triage("tenant", "hold", "newcomer");
  await sendAlerts("newcomer", [{}, {}, {}]);
  await signIn(tab, "queues");
  await button(tab.getByRole("row", { name: /newcomer 3 held back/ }), "Connect").click();
  await reads(figure(tab.getByRole("dialog"), "Incidents"), "3");
  await button(tab, "Connect tenant").click();
  await sees(tab, "Connected newcomer: 3 incidents released into backlog.");
  assert.equal((await api("incidents?tenant=newcomer&queue=backlog")).incidents.length, 3);
});

browserTest("a deferred queue shows its open job with its progress", async (tab) => {
  const own = await Product.start();
  try {
    await own.stop();
    await own.run(fixture("deferred.yaml"));
    const alerts = Array.from({ length: 7 }, (_, id) => ({ id, rule: "old", host: `host-${id}` }));
    await api("alerts?tenant=acme", alerts, TOKENS.ingest, own.origin);
    await tab.goto(own.signInLink);
    await sees(panel(tab, "Queue default").getByRole("row", { name: /overnight/ }), "0 / 7");
  } finally {
    await own.remove();
  }
});
