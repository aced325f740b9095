// Small things that outlast a reload, and go with the tab or with signing out.

/** @template T @param {string} name @param {T} otherwise @returns {T} */
export function recall(name, otherwise) {
  return JSON.parse(sessionStorage.getItem(`triage.${name}`) ?? "null") ?? otherwise;
}

/** @param {string} name @param {unknown} value */
export function keep(name, value) {
  sessionStorage.setItem(`triage.${name}`, JSON.stringify(value));
}
