// The token lasts as long as the tab. It is no cookie, so no other site can make the browser send it.

const KEY = "triage.token";

export function storedToken() {
  return sessionStorage.getItem(KEY);
}

/** @param {string} token */
export function storeToken(token) {
  sessionStorage.setItem(KEY, token);
}

/** @param {string} [reason] Shown on the sign-in form. */
export function signOut(reason) {
  sessionStorage.removeItem(KEY);
  dispatchEvent(new CustomEvent("signout", { detail: reason }));
}

/** @param {Me} me */
export function canOperate(me) {
  return me.roles.includes("operate");
}

/** @param {Me} me */
export function canRead(me) {
  return me.roles.includes("read") || canOperate(me);
}

/** Queues and models are shared, so a token bound to one tenant does not see them. @param {Me} me */
export function seesQueues(me) {
  return me.tenant === null;
}
