/** @import { Approval, Page, Route } from "./types.js" */
import { getJson, sendRequest } from "./api.js";
import { h } from "./dom.js";
import { formatCaller, formatRelativeTime } from "./format.js";
import {
  renderBadge,
  renderButton,
  renderCard,
  renderEmptyState,
  renderField,
  renderMuted,
  showNotification,
  renderRunLink,
  renderTime,
} from "./components.js";

const NAME_STORAGE_KEY = "loopcurb-name";
const MAX_VISIBLE_APPROVALS = 200;

/**
 * @param {Approval} approval
 * @param {import("./types.js").Child} actions
 */
const renderApprovalCard = (approval, actions) =>
  h(
    "article",
    { class: "card approval", "data-key": approval.id },
    h("header", {}, h("h2", {}, h("code", {}, approval.tool)), renderMuted("asked ", renderTime(approval.created_at))),
    h("pre", {}, approval.arguments),
    h(
      "footer",
      {},
      h(
        "p",
        {},
        h("b", {}, formatCaller(approval)),
        renderMuted(
          approval.user && ` · user ${approval.user}`,
          approval.run && [" · ", renderRunLink(approval.run, approval.team)],
        ),
      ),
      actions,
    ),
  );

/**
 * Each approval keeps its position while the page is open, even once decided, so that a click cannot hit another one.
 * @param {Route} route
 * @returns {Page}
 */
export function createApprovalsPage(route) {
  /** @type {Map<string, Approval>} */
  const visibleApprovals = new Map();
  /** @type {Map<string, string>} */
  const decisions = new Map();
  const nameInput = h("input", {
    placeholder: "admin",
    value: localStorage.getItem(NAME_STORAGE_KEY) ?? "",
    autocomplete: "name",
  });
  nameInput.oninput = () => localStorage.setItem(NAME_STORAGE_KEY, nameInput.value);

  /**
   * @param {Approval} approval
   * @param {"approve" | "deny"} action
   */
  async function submitDecision({ id, tool }, action) {
    await sendRequest("POST", `approvals/${encodeURIComponent(id)}/${action}`, { by: nameInput.value.trim() });
    const decision = action === "approve" ? "approved" : "denied";
    decisions.set(id, decision);
    showNotification(`${tool} was ${decision}.`);
    route.refresh();
  }

  /** @param {Approval} approval */
  const renderActions = (approval) => [
    renderMuted(`expires ${formatRelativeTime(approval.expires_at)}`),
    renderButton("Deny", () => submitDecision(approval, "deny")),
    renderButton("Approve", () => submitDecision(approval, "approve"), { class: "primary" }),
  ];

  /** @param {string} id */
  function renderOutcome(id) {
    const decision = decisions.get(id);
    return decision ? renderBadge(decision) : renderBadge("no longer open", "plain");
  }

  async function render() {
    const { approvals, next_cursor: nextCursor } = await getJson("approvals", { limit: MAX_VISIBLE_APPROVALS });
    const openIds = new Set(approvals.map(({ id }) => id));
    for (const approval of approvals.toReversed()) visibleApprovals.set(approval.id, approval);
    for (const id of visibleApprovals.keys())
      if (visibleApprovals.size > MAX_VISIBLE_APPROVALS && !openIds.has(id)) visibleApprovals.delete(id);
    if (visibleApprovals.size === 0) {
      return renderCard("No pending approvals", [
        renderEmptyState("A tool call appears here when it matches a rule with action: ask."),
        h("pre", {}, 'defaults:\n  tools:\n    rules: [{match: "refund", action: ask}]'),
      ]);
    }
    return [
      [...visibleApprovals.values()].map((approval) =>
        renderApprovalCard(approval, openIds.has(approval.id) ? renderActions(approval) : renderOutcome(approval.id)),
      ),
      nextCursor !== null && renderEmptyState("Older requests appear as these are decided."),
    ];
  }
  return { title: "Approvals", controls: renderField("Your name, for the audit trail", nameInput), render };
}
