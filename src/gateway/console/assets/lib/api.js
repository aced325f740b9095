import { search } from "./address.js";
import { signOut, storedToken } from "./session.js";

const READ_TIMEOUT_MS = 20_000;
// A valve answers only once it is in force.
const CHANGE_TIMEOUT_MS = 90_000;

export class ApiError extends Error {
  /** @param {string} message @param {boolean} [needsConfirmation] */
  constructor(message, needsConfirmation = false) {
    super(message);
    this.needsConfirmation = needsConfirmation;
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/^./, (first) => first.toUpperCase()).replace(/[^.?]$/, "$&.");
}

/**
 * @template {keyof Replies} P
 * @param {P} path
 * @param {Query} [query]
 * @returns {Promise<Replies[P]>}
 */
export function get(path, query = {}) {
  return send(`${path}${search(query)}`, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
}

/** @param {string} path @param {object} [body] @returns {Promise<Record<string, unknown>>} */
export function post(path, body = {}) {
  return send(path, { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(CHANGE_TIMEOUT_MS) });
}

/** @param {string} path @param {RequestInit} request */
async function send(path, request) {
  const token = storedToken();
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`v1/${path}`, { ...request, headers }).catch(() => {
    throw new ApiError(request.signal?.aborted ? "The gateway did not answer in time" : "The gateway cannot be reached");
  });
  if (response.status === 401 && token === storedToken()) signOut("The gateway does not accept this token.");
  // A proxy in front of the gateway answers with pages of its own.
  if (!response.headers.get("Content-Type")?.includes("json")) {
    throw new ApiError(`The gateway, or a proxy before it, answered with status ${response.status}`);
  }
  const reply = JSON.parse(await response.text(), keepLongIntegers);
  if (!response.ok) throw new ApiError(reply.error ?? `Status ${response.status}`, reply.confirmation_required);
  return reply;
}

/**
 * Flow ids and nanosecond times in an alert are evidence, and a double would round them.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source: string}} [context]
 */
function keepLongIntegers(_key, value, context) {
  return context && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;
}
