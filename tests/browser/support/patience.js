import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

/** How long anything may take on a busy machine. */
export const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 60_000);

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
