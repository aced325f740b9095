// The real binary, with its own Postgres and the simulator, for the length of the test run.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmod, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

/** How long anything may take on a busy machine. */
export const PATIENCE_MS = 60_000;

/** The tokens of fixtures/tokens.yaml. */
export const TOKENS = {
  operate: "browser-test-operate+token/0000=",
  read: "browser-test-read-token-00000000",
  ingest: "browser-test-ingest-token-000000",
  bound: "browser-test-tenant-token-000000",
};

const binary = process.env.TRIAGE_BIN ?? assert.fail("Set TRIAGE_BIN to the path of the triage binary");
// The tests must never reach a database that the developer's shell names.
const environment = { ...process.env, DATABASE_URL: undefined, DATABASE_URL_FILE: undefined };
const fixture = (/** @type {string} */ name) => join(import.meta.dirname, "../fixtures", name);
const scratch = await mkdtemp(join(tmpdir(), "triage-browser-"));
// Started by root, Postgres runs as another user, who has to reach its directory.
await chmod(scratch, 0o755);
const data = join(scratch, "data");

const run = spawn(
  binary,
  ["run", "-f", fixture("manifests.yaml"), "--simulate", "--simulate-latency", "300ms", "--data-dir", data],
  { env: { ...environment, TRIAGE_TOKENS_FILE: fixture("tokens.yaml") } },
);
const ended = once(run, "exit");
let output = "";
for (const stream of [run.stdout, run.stderr]) stream.on("data", (text) => (output += text));
process.on("exit", () => run.kill());
after(async () => {
  run.kill();
  await ended;
  await rm(scratch, { recursive: true });
});

/** @param {RegExp} pattern */
function printed(pattern) {
  return eventually(`triage run prints ${pattern}`, () => {
    assert.equal(run.exitCode, null, `triage run ended:\n${output}`);
    return pattern.exec(output)?.[0];
  });
}

export const signInLink = await printed(/http:\/\/\S+#token=\S+(?=\s)/);
export const origin = new URL(signInLink).origin;

/**
 * Waits until `look` finds something, and returns it.
 * @template T
 * @param {string} what
 * @param {() => T | false | undefined | Promise<T | false>} look
 * @returns {Promise<T>}
 */
export async function eventually(what, look) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(50)) {
    const found = await look();
    if (found) return found;
  }
  return assert.fail(`Timed out waiting until ${what}`);
}

/** Runs another command of the product on the same database. @param {...string} args */
export function triage(...args) {
  return promisify(execFile)(binary, args, { env: { ...environment, TRIAGE_DATA_DIR: data } });
}

/** @param {string} path @param {object} [body] Makes it a POST. @param {string} [token] */
export async function api(path, body, token = TOKENS.operate) {
  const response = await fetch(`${origin}/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  const reply = await response.text();
  assert.ok(response.ok, `${path}: ${response.status} ${reply}`);
  return JSON.parse(reply);
}

/** @param {string} name @returns {Promise<Queue>} */
export function queueNamed(name) {
  return api(`queues/${name}`);
}

/** @param {string} tenant @param {string} body Sent as it is. */
export function postAlerts(tenant, body, queue = "default") {
  const headers = { Authorization: `Bearer ${TOKENS.ingest}` };
  return fetch(`${origin}/v1/alerts?${new URLSearchParams({ tenant, queue })}`, { method: "POST", headers, body });
}

/**
 * Sends alerts in the native form. The queues do not group, so each becomes an incident.
 * @param {string} tenant
 * @param {object[]} alerts
 */
export async function sendAlerts(tenant, alerts, queue = "default") {
  const whole = alerts.map((alert) => ({
    id: crypto.randomUUID(), time: new Date().toISOString(), severity: "medium", rule: "test-rule", title: "A test alert", host: "web-1", ...alert,
  }));
  const response = await postAlerts(tenant, JSON.stringify(whole), queue);
  assert.equal((await response.json()).accepted, alerts.length);
}

/** Sends alerts and waits for their verdicts. @param {string} tenant @param {...object} alerts */
export async function decided(tenant, ...alerts) {
  await sendAlerts(tenant, alerts);
  return eventually(`${tenant} has its verdicts`, async () => {
    /** @type {Replies["incidents"]} */
    const { incidents } = await api(`incidents?${new URLSearchParams({ tenant })}`);
    return incidents.every(({ verdict }) => verdict) && /** @type {[Incident, ...Incident[]]} */ (incidents);
  });
}
