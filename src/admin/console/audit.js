/** @import { AuditEntry, Page, Route } from "./types.js" */
import { getJson, sendRequest } from "./api.js";
import { h } from "./dom.js";
import { formatCaller } from "./format.js";
import {
  renderBadge,
  renderButton,
  renderCard,
  renderEmptyState,
  renderFilter,
  getFilterValues,
  renderMuted,
  renderPager,
  renderRunLink,
  renderTable,
  renderTime,
} from "./components.js";

const TEXT_FILTERS = ["team", "agent", "user", "tool"];

/** @param {AuditEntry[]} entries */
const renderAuditTable = (entries) =>
  renderTable(entries, [
    { title: "Time", cell: (entry) => renderTime(entry.time) },
    { title: "Agent", cell: (entry) => [formatCaller(entry), entry.user && renderMuted(` · ${entry.user}`)] },
    { title: "Run", cell: ({ run, team }) => run && renderRunLink(run, team) },
    { title: "Step", cell: (entry) => String(entry.step), numeric: true },
    { title: "Tool", cell: (entry) => h("code", {}, h("b", {}, entry.tool)) },
    { title: "Arguments", cell: (entry) => h("code", { class: "arguments muted" }, entry.arguments) },
    { title: "Decision", cell: (entry) => [entry.action, entry.decided_by && renderMuted(` · ${entry.decided_by}`)] },
    { title: "Outcome", cell: (entry) => renderBadge(entry.outcome) },
  ]);

/**
 * @param {Route} route
 * @returns {Page}
 */
export function createAuditPage(route) {
  const getFilters = () => getFilterValues(route, [...TEXT_FILTERS, "outcome"]);

  async function downloadCsv() {
    const file = await (await sendRequest("GET", "tool-calls/export", getFilters())).blob();
    const href = URL.createObjectURL(file);
    h("a", { href, download: "tool-calls.csv" }).click();
    URL.revokeObjectURL(href);
  }

  async function render() {
    const page = await getJson("tool-calls", { ...getFilters(), cursor: route.get("cursor"), limit: 50 });
    const list =
      page.tool_calls.length > 0 ? renderAuditTable(page.tool_calls) : renderEmptyState("No tool calls to show.");
    return renderCard(
      "Tool calls",
      [list, renderPager(route, page.next_cursor)],
      renderButton("Export CSV", downloadCsv),
    );
  }
  const controls = [
    TEXT_FILTERS.map((name) => renderFilter(route, name)),
    renderFilter(route, "outcome", ["requested", "ran", "failed", "denied", "pending"]),
  ];
  return { title: "Audit trail", controls, render };
}
