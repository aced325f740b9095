// Reviews that were begun and not saved.

import { keep, recall } from "./kept.js";

/** @typedef {{verdict?: string, note?: string}} Draft */

/** @returns {Record<string, Draft>} */
const all = () => recall("drafts", {});

/** Someone else may sign in to the tab after a session has ended. @param {Me} me */
export function claimDrafts(me) {
  if (recall("author", me.name) !== me.name) keep("drafts", {});
  keep("author", me.name);
}

/** @param {number} id @returns {Draft} */
export function draftOf(id) {
  return all()[id] ?? {};
}

/** @param {number} id @param {Draft | undefined} draft */
export function setDraft(id, draft) {
  keep("drafts", { ...all(), [id]: draft });
}

/** The incidents with a note that is not saved. */
export function unsavedNotes() {
  return Object.entries(all()).filter(([, { note }]) => note).map(([id]) => id);
}
