// Signs in, then shows the page that the address names.

import { currentAddress, href, takeLinkToken } from "./lib/address.js";
import { get, messageOf } from "./lib/api.js";
import { patch, region } from "./lib/dom.js";
import { handleShortcut } from "./lib/keys.js";
import { keepLoading } from "./lib/live.js";
import { canRead, seesQueues, signOut, storedToken, storeToken } from "./lib/session.js";
import { actionsPage } from "./pages/actions.js";
import { agreementPage } from "./pages/agreement.js";
import { incidentPage } from "./pages/incident/page.js";
import { incidentsPage } from "./pages/incidents/page.js";
import { queuesPage } from "./pages/queues/page.js";
import { rejectedPage } from "./pages/rejected.js";
import { signInForm } from "./pages/sign-in.js";
import { clearNotice } from "./ui/notice.js";
import { clearShell, drawShell } from "./ui/shell.js";

const SECTIONS = [
  { path: "queues", title: "Queues", page: queuesPage },
  { path: "incidents", title: "Incidents", page: incidentsPage },
  { path: "agreement", title: "Agreement", page: agreementPage },
  { path: "rejected", title: "Rejected", page: rejectedPage },
  { path: "actions", title: "Action log", page: actionsPage },
];

/** @type {Me | null} */
let signedIn = null;
/** @type {string | null} */
let shownPath = null;
let leaving = new AbortController();

function leavePage() {
  leaving.abort();
  leaving = new AbortController();
  document.querySelector("dialog")?.close();
}

/** @param {string} [problem] */
function showSignIn(problem) {
  leavePage();
  [signedIn, shownPath] = [null, null];
  clearShell();
  clearNotice();
  document.title = "Sign in · Triage";
  region("page").replaceChildren(signInForm(signIn, storedToken(), problem));
  region("page").querySelector("input")?.focus();
}

/** @param {string} token */
async function signIn(token) {
  if (!/^[ -~]+$/.test(token)) return signOut("A token has only letters, digits and ASCII punctuation.");
  leavePage();
  [signedIn, shownPath] = [null, null];
  storeToken(token);
  try {
    signedIn = await get("me");
  } catch (error) {
    // A refused token has already signed out; any other failure is worth another try with the same one.
    if (storedToken()) showSignIn(messageOf(error));
    return;
  }
  if (canRead(signedIn)) showPage(signedIn);
  else signOut("This token can only send alerts. The console needs the read or the operate role.");
}

/** @param {Me} me */
function showPage(me) {
  const sections = SECTIONS.filter(({ path }) => path !== "queues" || seesQueues(me));
  const { path, query } = currentAddress();
  const incident = /^incidents\/(\d+)$/.exec(path);
  const section = incident ? { title: `Incident ${incident[1]}`, page: incidentPage } : sections.find((each) => each.path === path);
  if (!section) return location.replace(href(seesQueues(me) ? "queues" : "incidents"));

  leavePage();
  const { signal } = leaving;
  /** @type {Live<unknown>[]} */
  const watched = [];
  const draw = section.page({
    me,
    path,
    query,
    redraw,
    refresh: async () => void (await Promise.all(watched.map((live) => live.refresh()))),
    watch(source, parameters, seconds) {
      const load = (/** @type {Replies[typeof source] | undefined} */ last) => get(source, typeof parameters === "function" ? parameters(last) : parameters);
      const live = keepLoading(load, seconds, redraw, signal);
      watched.push(live);
      return live;
    },
  });

  function redraw() {
    if (signal.aborted) return;
    drawShell(me, sections, path, watched);
    patch(region("page"), draw());
  }

  document.title = `${section.title} · Triage`;
  if (path !== shownPath) startAfresh();
  shownPath = path;
  redraw();
  // Back and Forward change the filters too.
  region("page").querySelector("form")?.reset();
}

/** Nothing typed on one page carries over to the next, and the keyboard starts at its top. */
function startAfresh() {
  region("page").replaceChildren();
  region("page").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function followAddress() {
  const token = takeLinkToken() ?? (signedIn ? null : storedToken());
  if (token) void signIn(token);
  else if (signedIn) showPage(signedIn);
  else showSignIn();
}

addEventListener("hashchange", followAddress);
addEventListener("signout", (event) => showSignIn(/** @type {CustomEvent} */ (event).detail));
addEventListener("keydown", handleShortcut);
followAddress();
