// The real binary, with its own Postgres and the simulator.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmod, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { eventually } from "./patience.js";

const binary = process.env.TRIAGE_BIN ?? assert.fail("Set TRIAGE_BIN to the path of the triage binary");
// The tests must never reach a database that the developer's shell names.
const environment = { ...process.env, DATABASE_URL: undefined, DATABASE_URL_FILE: undefined };

/** @param {string} name */
export function fixture(name) {
  return join(import.meta.dirname, "../fixtures", name);
}

export class Product {
  signInLink = "";
  origin = "";
  log = "";
  stop = async () => {};

  /** @param {string} scratch */
  constructor(scratch) {
    this.scratch = scratch;
    this.data = join(scratch, "data");
  }

  /** @param {string[]} [extra] More arguments for `triage run`. */
  static async start(extra = [], latency = "100ms") {
    const product = new Product(await mkdtemp(join(tmpdir(), "triage-browser-")));
    // Started by root, Postgres runs as another user, who has to reach its directory.
    await chmod(product.scratch, 0o755);
    await product.run(fixture("manifests.yaml"), extra, latency);
    return product;
  }

  /** @param {string} manifests @param {string[]} [extra] */
  async run(manifests, extra = [], latency = "100ms") {
    const args = ["run", "-f", manifests, "--simulate", "--simulate-latency", latency, "--data-dir", this.data, ...extra];
    const run = spawn(binary, args, { env: { ...environment, TRIAGE_TOKENS_FILE: fixture("tokens.yaml") } });
    const ended = once(run, "exit");
    this.log = "";
    for (const stream of [run.stdout, run.stderr]) stream.on("data", (text) => (this.log += text));
    process.on("exit", () => run.kill());
    this.stop = async () => void (run.kill(), await ended);
    this.signInLink = await eventually("triage run prints its link", () => {
      assert.equal(run.exitCode, null, `triage run ended:\n${this.log}`);
      return /http:\/\/\S+#token=\S+(?=\s)/.exec(this.log)?.[0];
    });
    this.origin = new URL(this.signInLink).origin;
  }

  /** Runs another command of the product on the same database. @param {...string} args */
  triage(...args) {
    return promisify(execFile)(binary, args, { env: { ...environment, TRIAGE_DATA_DIR: this.data } });
  }

  async remove() {
    await this.stop();
    await rm(this.scratch, { recursive: true });
  }
}
