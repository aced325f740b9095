// Who is signed in. A token lasts as long as the tab. Single sign-on uses a cookie, which scripts cannot read.

const TOKEN = "triage.token";
const TENANT = "triage.tenant";

export function storedToken() {
  return sessionStorage.getItem(TOKEN);
}

/** @param {string} token */
export function storeToken(token) {
  sessionStorage.setItem(TOKEN, token);
}

/** For someone who may act for several. @param {string} tenant Empty for all. */
export function chooseTenant(tenant) {
  sessionStorage.setItem(TENANT, tenant);
}

/** Another site cannot set the console's header, so the cookie counts only with it. @returns {Record<string, string>} */
export function credentials() {
  const [token, tenant] = [storedToken(), sessionStorage.getItem(TENANT)];
  return token ? { Authorization: `Bearer ${token}` } : { "Triage-Console": String(new URLSearchParams({ from: "console", ...(tenant && { tenant }) })) };
}

/** Asks for a sign-in again. The address and unsaved notes stay. @param {string} [reason] */
export function endSession(reason) {
  sessionStorage.removeItem(TOKEN);
  dispatchEvent(new CustomEvent("signout", { detail: reason }));
}

/** Leaves nothing for the next person. */
export async function signOut() {
  if (!storedToken() && !(await fetch("auth/sign-out", { method: "POST", headers: credentials() })).ok) {
    throw new Error("the gateway did not end the session");
  }
  sessionStorage.clear();
  history.replaceState(null, "", location.pathname);
  endSession();
}

/** @type {Me["roles"]} Each includes those before it. */
const ROLES = ["read", "review", "operate"];

/** @param {Me} me @param {Me["roles"][number]} role @param {string} [queue] The one that it is to be used on. */
export function may(me, role, queue) {
  const hasRole = me.roles.some((own) => ROLES.indexOf(own) >= ROLES.indexOf(role));
  return hasRole && (!queue || (me.queues?.includes(queue) ?? true));
}

/** Queues and models are shared, so someone bound to one tenant does not see them. @param {Me} me */
export function seesQueues(me) {
  return me.tenant === null;
}
