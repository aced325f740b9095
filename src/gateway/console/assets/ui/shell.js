// What surrounds every page: navigation, who is signed in, and whether the figures are fresh.

import { href } from "../lib/address.js";
import { h, patch, region } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { canOperate, signOut } from "../lib/session.js";
import { button, callout, muted } from "./parts.js";

export function brand() {
  return h("span", { class: "brand" }, h("img", { src: "assets/icon.svg", alt: "", width: 22, height: 22 }), "Triage");
}

/**
 * @param {Me} me
 * @param {{path: string, title: string}[]} sections
 * @param {string} path
 * @param {Live<unknown>[]} watched
 */
export function drawShell(me, sections, path, watched) {
  const stale = watched.find((live) => live.error && live.loadedAt);
  const access = [me.tenant, !canOperate(me) && "read only"].filter(Boolean).join(", ");
  patch(region("bar"), [
    button("Skip to content", () => region("page").focus(), { class: "skip" }),
    h("div", { class: "topbar" },
      brand(),
      h("nav", { "aria-label": "Main" }, sections.map((section) =>
        h("a", { href: href(section.path), "aria-current": path.startsWith(section.path) && "page" }, section.title))),
      h("span", { class: "who" }, h("span", {}, me.name, access && muted(` (${access})`)), button("Sign out", () => signOut(), { class: "quiet" }))),
    stale?.loadedAt ? callout("danger", `Not updated since ${moment(stale.loadedAt)}. ${stale.error}`) : null,
  ]);
  patch(region("about"), `triage ${me.version} · Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`);
}

export function clearShell() {
  patch(region("bar"), null);
  patch(region("about"), null);
}
