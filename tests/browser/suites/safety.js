import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { browserTest, button, panel, sees, signIn, visit } from "../support/browser.js";
import { api, decided, origin, postAlerts, product, queueNamed, TOKENS } from "../support/product.js";

/** @param {string} where */
const markup = (where) => `"><img class=injected src=x onerror=alert(1)>${where}`;

browserTest("markup in an alert, a tenant's name or a rationale shows as text", async (tab) => {
  const tenant = markup("tenant");
  const [{ id }] = await decided(tenant, { title: markup("title"), rule: markup("rule"), command: markup("field") });
  await api(`incidents/${id}/review`, { verdict: "benign", note: markup("note") });
  await postAlerts(tenant, markup("torn"));
  await product.triage("tenant", "hold", tenant);
  // The simulator writes no markup, so it is put into the model's verdict on the way to the page.
  /** @type {IncidentDetail} */
  const incident = await api(`incidents/${id}`);
  Object.assign(incident.verdicts.find(({ source }) => source === "model") ?? {}, { rationale: markup("rationale"), reply: markup("reply") });
  await tab.route(`**/v1/incidents/${id}?*`, (route) => route.fulfill({ json: incident }));

  await signIn(tab, "queues");
  const expected = {
    queues: ["tenant"],
    [`incidents?${new URLSearchParams({ tenant })}`]: ["tenant", "title", "note"],
    [`incidents/${id}`]: ["tenant", "title", "rule", "field", "note", "rationale", "reply"],
    agreement: ["rule"],
    rejected: ["tenant", "torn"],
    actions: ["tenant"],
  };
  for (const [path, places] of Object.entries(expected)) {
    await visit(tab, path);
    for (const place of places) await tab.getByText(markup(place).slice(1)).first().waitFor({ state: "attached" });
    assert.equal(await tab.locator(".injected").count(), 0, path);
  }
  await assert.rejects(tab.evaluate((text) => Reflect.set(document.body, "innerHTML", text), markup("sink")), /TrustedHTML/);
});

browserTest("a page from another origin changes nothing and cannot frame the console", async (tab) => {
  const site = createServer((_, response) => response.setHeader("Content-Type", "text/html").end("<title>Elsewhere</title>"));
  await once(site.listen(0, "127.0.0.1").unref(), "listening");
  const before = await Promise.all([queueNamed("default"), api("actions")]);
  await signIn(tab, "queues");
  await tab.goto(`http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (site.address()).port}/`);

  const valve = `${origin}/v1/queues/default/concurrency`;
  const request = { method: "POST", body: JSON.stringify({ concurrency: 77 }) };
  /** @param {RequestInit} extra */
  const send = (extra) => tab.evaluate(({ url, init }) => fetch(url, init).then(({ type }) => type), { url: valve, init: { ...request, ...extra } });
  await assert.rejects(send({ headers: { Authorization: `Bearer ${TOKENS.operate}`, "Content-Type": "application/json" } }), /Failed to fetch/);
  assert.equal(await send({ mode: "no-cors", credentials: "include" }), "opaque");

  await Promise.all([
    tab.waitForEvent("console", (message) => message.text().includes("frame-ancestors")),
    tab.evaluate((src) => document.body.append(Object.assign(document.createElement("iframe"), { src })), origin),
  ]);
  const [formReply] = await Promise.all([
    tab.waitForResponse((response) => response.request().isNavigationRequest() && response.url() === valve),
    tab.evaluate((action) => document.body.appendChild(Object.assign(document.createElement("form"), { action, method: "post" })).submit(), valve),
  ]);
  assert.ok([401, 403].includes(formReply.status()));
  assert.equal((await queueNamed("default")).valve, before[0].valve);
  assert.deepEqual(await api("actions"), before[1]);
});

browserTest("a read token is offered no controls, and cannot turn a valve without them", async (tab) => {
  const [{ id }] = await decided("watched", {});
  await signIn(tab, `incidents/${id}`, TOKENS.read);
  await sees(panel(tab, "Review"), "takes the role review");
  await visit(tab, "queues");
  await sees(panel(tab, "Model quota"), "Total / limit");
  assert.equal(await tab.getByRole("main").getByRole("button").count(), 0);

  // Told that its token may operate, the page shows the controls. The gateway still refuses.
  const me = await api("me", undefined, TOKENS.read);
  await tab.route("**/v1/me", (route) => route.fulfill({ json: { ...me, roles: ["operate"] } }));
  await tab.reload();
  const { valve } = await queueNamed("default");
  await button(panel(tab, "Queue default"), "Change valve").click();
  await tab.getByLabel("Concurrency").fill(String(valve + 1));
  await button(tab, "Set valve").click();
  await sees(tab.getByRole("dialog").getByRole("alert"), "operate");
  assert.equal((await queueNamed("default")).valve, valve);
});

browserTest("a token that is bound to one queue is offered only that queue's valves", async (tab) => {
  await signIn(tab, "queues", TOKENS.backlog);
  await button(panel(tab, "Queue backlog"), "Change valve").waitFor();
  assert.equal(await panel(tab, "Queue default").getByRole("button").count(), 0);
});
