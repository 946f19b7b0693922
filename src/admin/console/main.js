/** @import { Page, Route, Status } from "./types.js" */
import { ApiError, getJson, formatQueryString, isSignedIn, signIn, signOut } from "./api.js";
import { createApprovalsPage } from "./approvals.js";
import { createAuditPage } from "./audit.js";
import { createMaxStepsPage } from "./max_steps.js";
import { createConnectPage } from "./connect.js";
import { getElementById, h, toNodes, updateChildren } from "./dom.js";
import { formatQuantity } from "./format.js";
import { createOverviewPage } from "./overview.js";
import { renderBadge, renderButton, renderField, renderMuted } from "./components.js";
import { createRunPage } from "./run.js";
import { createRunsPage } from "./runs.js";

const REFRESH_INTERVAL_MS = 2000;

/** @type {[path: string, label: string, createPage: (route: Route) => Page][]} */
const PAGES = [
  ["", "Overview", createOverviewPage],
  ["runs", "Runs", (route) => (route.id ? createRunPage(route) : createRunsPage(route))],
  ["approvals", "Approvals", createApprovalsPage],
  ["audit", "Audit", createAuditPage],
  ["ceiling", "Try a ceiling", createMaxStepsPage],
  ["connect", "Connect", createConnectPage],
];

/** Only the refresh with this id may render, so that a slow response never overwrites a newer one. */
let latestRefreshId = 0;
let refreshTimer = 0;

/** @param {string} text */
function showError(text) {
  updateChildren(getElementById("error-banner"), text);
  getElementById("error-banner").hidden = text === "";
}

/** @param {Status} status */
function getHealthError(status) {
  if (!status.ledger_healthy) return "The ledger cannot be written, so calls are refused. Check the data dir's disk.";
  if (!status.store_healthy) return "The store is unreachable.";
  return status.ready ? "" : "This proxy is not accepting new calls.";
}

/**
 * @param {string} currentPath
 * @param {Status} status
 */
function showHeader(currentPath, status) {
  const links = PAGES.map(([path, label]) =>
    h(
      "a",
      { href: `#/${path}`, "aria-current": path === currentPath && "page" },
      label,
      path === "approvals" && status.open_approvals > 0 && renderBadge(String(status.open_approvals)),
    ),
  );
  const handleSignOut = () => showSignIn("");
  updateChildren(getElementById("pages"), links);
  updateChildren(getElementById("session"), [
    renderMuted(formatQuantity(status.open_calls, "open call")),
    renderButton("Sign out", handleSignOut, { class: "subtle" }),
  ]);
}

/** @param {string} errorMessage */
function showSignIn(errorMessage) {
  latestRefreshId++;
  clearTimeout(refreshTimer);
  signOut();
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const form = h(
    "form",
    { class: "card sign-in" },
    h("h1", {}, "Sign in"),
    h("p", {}, "Open the link that loopcurb printed when it started, or paste the admin token."),
    renderField("Admin token", input),
    errorMessage && h("p", { class: "form-error", role: "alert" }, errorMessage),
    h("button", { class: "primary" }, "Sign in"),
    h(
      "p",
      { class: "muted" },
      "The token is admin.token in the config or, if that is unset, the file admin-token in the data dir.",
    ),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    signIn(input.value.trim());
    navigate();
  };
  showError("");
  for (const id of ["pages", "session"]) updateChildren(getElementById(id), null);
  getElementById("main").replaceChildren(form);
  document.title = "Sign in · loopcurb";
  input.focus();
}

/**
 * @param {string} path
 * @param {Page} page
 * @param {HTMLElement} body
 * @param {boolean} isUserInitiated false for a refresh by the timer
 */
async function refreshPage(path, page, body, isUserInitiated) {
  const refreshId = ++latestRefreshId;
  clearTimeout(refreshTimer);
  const startTime = performance.now();
  let shouldRetry = false;
  try {
    if (isUserInitiated || !document.hidden) {
      const status = await getJson("status");
      if (refreshId === latestRefreshId) showHeader(path, status);
      const content = isUserInitiated || !page.isStatic ? await page.render(status) : null;
      if (refreshId !== latestRefreshId) return;
      if (content) updateChildren(body, content);
      showError(getHealthError(status));
    }
  } catch (error) {
    if (refreshId !== latestRefreshId) return;
    if (error instanceof ApiError && error.status === 401) return showSignIn("That token was not accepted.");
    showError(/** @type {Error} */ (error).message);
    shouldRetry = isUserInitiated;
  }
  // The delay grows with the query time, which limits the load that an open tab puts on a large ledger.
  const delayMs = Math.max(REFRESH_INTERVAL_MS, 5 * (performance.now() - startTime));
  refreshTimer = window.setTimeout(() => void refreshPage(path, page, body, shouldRetry), delayMs);
}

/** @param {string} text */
function decodeComponent(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function navigate() {
  if (location.hash.startsWith("#token=")) {
    signIn(decodeComponent(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#/");
  }
  if (!isSignedIn()) return showSignIn("");

  const [routePath = "", search = ""] = location.hash.slice(1).split("?");
  const [, path = "", id = ""] = routePath.split("/");
  const query = Object.fromEntries(new URLSearchParams(search));
  const body = h("div", { class: "stack" });
  /** @type {Route} */
  const route = {
    id: decodeComponent(id),
    get: (name) => query[name] ?? "",
    set(changes) {
      history.replaceState(null, "", `#${routePath || "/"}${formatQueryString(Object.assign(query, changes))}`);
      route.refresh();
    },
    refresh() {
      if (body.isConnected) void refreshPage(path, page, body, true);
    },
  };
  const page = (PAGES.find(([candidate]) => candidate === path)?.[2] ?? createOverviewPage)(route);
  const heading = h(
    "div",
    { class: "heading" },
    h("h1", {}, page.title),
    h("div", { class: "controls" }, page.controls),
  );
  getElementById("main").replaceChildren(...toNodes([heading, body]));
  document.title = `${page.title} · loopcurb`;
  route.refresh();
}

addEventListener("hashchange", () => {
  getElementById("main").focus({ preventScroll: true });
  scrollTo(0, 0);
  navigate();
});
navigate();
