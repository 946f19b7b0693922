/** @import { Budget, Caller, Page, Route, Report, ReportRow, Status } from "./types.js" */
import { getJson, sendRequest } from "./api.js";
import { renderColumnChart, renderMeter, sumValues } from "./chart.js";
import { renderInstructions } from "./connect.js";
import { h } from "./dom.js";
import { formatCaller, formatCount, formatQuantity, formatRelativeTime, formatUsd, formatPercent } from "./format.js";
import {
  renderBadge,
  renderButton,
  renderCard,
  renderEmptyState,
  renderField,
  renderMuted,
  renderStats,
  renderTable,
} from "./components.js";
import { renderRunsTable } from "./runs.js";

const MAX_ROWS = 6;
const MAX_BUDGETS = 50;

const RANGES = [
  { since: "15m", by: "minute", label: "Last 15 minutes" },
  { since: "1h", by: "minute", label: "Last hour" },
  { since: "24h", by: "hour", label: "Last 24 hours" },
  { since: "30d", by: "day", label: "Last 30 days" },
];

/** Returns the shortest range that contains all calls of the last 24 hours, so that a new proxy's chart has detail. */
async function selectDefaultRange() {
  const countCallsSince = async (/** @type {string} */ since) => (await getJson("report", { since })).total.calls;
  const dayCallCount = await countCallsSince("24h");
  if (dayCallCount === 0) return "30d";
  if ((await countCallsSince("15m")) >= dayCallCount) return "15m";
  return (await countCallsSince("1h")) >= dayCallCount ? "1h" : "24h";
}

/**
 * @param {Report} report by agent
 * @param {Status} status
 */
function renderSummaryStats({ total, rows }, status) {
  const maxStepsRunCount = sumValues(rows.map((row) => row.runs_at_ceiling));
  const saved = total.cache_savings_usd;
  return renderStats([
    ["Spend", formatUsd(total.usd), `${formatCount(total.input_tokens + total.output_tokens)} tokens`],
    ["Calls", formatCount(total.calls), `${formatCount(total.refused_calls)} refused`],
    [
      "Runs",
      formatCount(sumValues(rows.map((row) => row.runs))),
      `${formatCount(maxStepsRunCount)} at the step ceiling`,
    ],
    [
      "Input from cache",
      formatPercent(total.cache_read_tokens, total.input_tokens),
      `${formatUsd(Math.abs(saved))} ${saved < 0 ? "lost to unused cache writes" : "saved"}`,
    ],
    ["Approvals waiting", formatCount(status.open_approvals), h("a", { href: "#/approvals" }, "Open the inbox")],
  ]);
}

/**
 * @param {Report} report
 * @param {string} by
 */
function renderSpendChart({ rows, total }, by) {
  const columns = rows.map(({ name, usd, calls }) => ({
    label: name.slice(-5),
    title: `${name}, ${formatQuantity(calls, "call")}`,
    values: [usd],
  }));
  const layers = [{ name: "Spend", tone: "accent" }];
  return renderCard(
    "Spend over time",
    renderColumnChart({
      summary: `Spend per ${by}, ${formatUsd(total.usd)} in all`,
      layers,
      columns,
      format: formatUsd,
    }),
    renderMuted(`per ${by}`),
  );
}

/** @param {Budget} budget */
const getUsedRatio = ({ exhausted, spent, limit }) => (exhausted ? 1 : spent / limit || 0);

/** @param {Budget} budget */
function renderBudgetBar(budget) {
  const { unit, limit, spent, held, exhausted } = budget;
  const formatAmount = unit === "usd" ? formatUsd : formatCount;
  const tone = exhausted || spent >= limit ? "bad" : getUsedRatio(budget) >= 0.8 ? "warn" : "accent";
  const owner = [h("b", {}, formatCaller(budget)), budget.each && renderMuted(` · user ${budget.user || "not named"}`)];
  const per = `${unit === "tokens" ? " tokens" : ""} per ${budget.per}`;
  return h(
    "li",
    {},
    h(
      "div",
      {},
      h("span", {}, owner),
      exhausted ? renderBadge("at its limit", "bad") : renderMuted(formatPercent(spent, limit)),
    ),
    renderMeter([
      [spent / limit, tone],
      [held / limit, "held"],
    ]),
    h(
      "div",
      { class: "muted" },
      h(
        "span",
        {},
        `${formatAmount(spent)} of ${formatAmount(limit)}${per}`,
        held > 0 && `, ${formatAmount(held)} held`,
      ),
      h("span", {}, `resets ${formatRelativeTime(budget.resets_at)}`),
    ),
  );
}

/** @param {Budget[]} budgets */
function renderBudgetsCard(budgets) {
  if (budgets.length === 0) {
    const example = "teams:\n  support:\n    budgets: [{usd: 500, per: month}]";
    return renderCard("Budgets", [renderEmptyState("No budget is set. Add one to the config:"), h("pre", {}, example)]);
  }
  const mostUsedBudgets = budgets.toSorted((a, b) => getUsedRatio(b) - getUsedRatio(a)).slice(0, MAX_BUDGETS);
  return renderCard(
    "Budgets",
    h("ul", { class: "budgets", tabindex: "0", "aria-label": "Budgets" }, mostUsedBudgets.map(renderBudgetBar)),
    renderMuted(budgets.length > MAX_BUDGETS ? `the ${MAX_BUDGETS} most used of ${budgets.length}` : "most used first"),
  );
}

/**
 * @param {string} dimension
 * @param {Report} report
 * @param {(row: ReportRow) => string} getName
 */
function renderTopSpendCard(dimension, { rows, total }, getName) {
  const topRows = rows.filter(getName).slice(0, MAX_ROWS);
  const list = renderTable(topRows, [
    { title: dimension, cell: getName },
    { title: "Share", cell: (row) => renderMeter([[row.usd / total.usd, "accent"]]) },
    { title: "Calls", cell: (row) => formatCount(row.calls), numeric: true },
    { title: "Cached", cell: (row) => formatPercent(row.cache_read_tokens, row.input_tokens), numeric: true },
    { title: "Spend", cell: (row) => formatUsd(row.usd), numeric: true },
  ]);
  return renderCard(
    `Costliest ${dimension.toLowerCase()}s`,
    topRows.length > 0 ? list : renderEmptyState("No calls in this time range."),
  );
}

/**
 * @param {Caller} pause
 * @param {Route} route
 */
function renderPauseNotice({ team, agent }, route) {
  const name = formatCaller({ team, agent });
  const resumeCaller = () => sendRequest("POST", "resume", { team, agent }).then(route.refresh);
  return h("p", { class: "note warn", "data-key": name }, `${name} is paused.`, renderButton("Resume", resumeCaller));
}

/**
 * @param {Route} route
 * @returns {Page}
 */
export function createOverviewPage(route) {
  const rangeSelect = h("select", {}, ...RANGES.map(({ since, label }) => new Option(label, since)));
  rangeSelect.value = route.get("since");
  rangeSelect.onchange = () => route.set({ since: rangeSelect.value });
  const controls = renderField("Time", rangeSelect);

  /** @param {Status} status */
  async function render(status) {
    controls.hidden = !status.calls_seen;
    if (!status.calls_seen) return renderInstructions(status);
    rangeSelect.value ||= await selectDefaultRange();
    const since = rangeSelect.value;
    const by = RANGES.find((range) => range.since === since)?.by ?? "hour";
    const [timeSeries, agents, models, { budgets }, { runs }, { pauses }] = await Promise.all([
      getJson("report", { since, by }),
      getJson("report", { since, by: "agent" }),
      getJson("report", { since, by: "model" }),
      getJson("budgets", { limit: 3 }),
      getJson("runs", { limit: MAX_ROWS }),
      getJson("pauses"),
    ]);
    const cacheBreaks = agents.cache_breaks.slice(0, 3).map(({ summary }) => h("li", {}, summary));
    return [
      pauses.map((pause) => renderPauseNotice(pause, route)),
      renderSummaryStats(agents, status),
      h("div", { class: "split wide-first" }, renderSpendChart(timeSeries, by), renderBudgetsCard(budgets)),
      renderCard("Latest runs", renderRunsTable(runs), h("a", { href: "#/runs" }, "All runs")),
      h(
        "div",
        { class: "split" },
        renderTopSpendCard("Agent", agents, ({ team, name }) => formatCaller({ team, agent: name })),
        renderTopSpendCard("Model", models, ({ name }) => name),
      ),
      cacheBreaks.length > 0 && renderCard("Why the cache missed", h("ul", { class: "cache-breaks" }, cacheBreaks)),
    ];
  }
  return { title: "Overview", controls, render };
}
