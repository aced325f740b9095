// A step of tests/e2e: reviews an incident and turns a valve through the gateway at GATEWAY, in a cluster.

import { launch } from "./support/chromium.js";
import { PATIENCE_MS } from "./support/patience.js";

const browser = await launch();
try {
  const tab = await browser.newPage();
  tab.setDefaultTimeout(PATIENCE_MS);
  await tab.goto(`${process.env.GATEWAY}/#token=${process.env.TOKEN}`);
  await tab.getByRole("region", { name: "Queue default" }).getByRole("button", { name: "Change valve" }).click();
  await tab.getByRole("dialog").getByText("Flux will put back the value in Git").waitFor();
  await tab.getByLabel("Concurrency").fill("37");
  await tab.getByRole("button", { name: "Set valve" }).click();
  await tab.getByText("The valve of default is now 37. Flux will").waitFor();

  await tab.goto(`${process.env.GATEWAY}/#/incidents?tenant=piped`);
  await tab.locator(".row-link").click();
  await tab.getByLabel("Note").fill("Seen in a browser");
  await tab.getByLabel("True positive").check();
  await tab.locator("form.review .primary").click();
  await tab.getByText("is recorded as true positive").waitFor();
} finally {
  await browser.close();
}
