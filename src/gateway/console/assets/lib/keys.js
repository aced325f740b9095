// Shortcuts: j and k step through a list or to the neighbouring incident, and / goes to the filters.

/** @param {KeyboardEvent} event */
export function handleShortcut(event) {
  const busy = event.target instanceof Element && event.target.closest("input, select, textarea, dialog");
  if (busy || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else if (event.key === "/") find(".filters input")[0]?.focus();
  else return;
  event.preventDefault();
}

/** @param {1 | -1} direction */
function step(direction) {
  find(direction > 0 ? "a[rel=next]" : "a[rel=prev]")[0]?.click();
  const rows = find("a.row-link");
  rows[Math.max(0, rows.findIndex((row) => row === document.activeElement) + direction)]?.focus();
}

/** @param {string} selector */
function find(selector) {
  return [...document.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
}
