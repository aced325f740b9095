// Splunk's own client library, posting to the gateway.

import assert from "node:assert/strict";
import { test } from "node:test";
import splunk from "splunk-logging";
// Tests begin as soon as one is declared, so this waits for the browser like the others.
import "../support/browser.js";
import { api, origin, TOKENS } from "../support/product.js";

test("Splunk's client posts a batch of alerts and gets its acknowledgement", async () => {
  const logger = new splunk.Logger({ token: TOKENS.collector, url: `${origin}/services/collector/event/1.0`, maxBatchCount: 0 });
  logger.eventFormatter = (alert) => alert;
  for (const host of ["one", "two"]) logger.send({ message: { rule: "from-hec", severity: "high", host } });
  const reply = await new Promise((resolve, reject) => logger.flush((error, _response, body) => (error ? reject(error) : resolve(body))));
  assert.deepEqual(reply, { text: "Success", code: 0 });
  assert.deepEqual((await api("incidents?tenant=collected")).incidents.map((/** @type {Incident} */ { severity }) => severity), ["high", "high"]);
});
