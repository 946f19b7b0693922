/** @import { Page, Route, Run } from "./types.js" */
import { getJson } from "./api.js";
import { h } from "./dom.js";
import { formatCaller, formatCount, formatUsd } from "./format.js";
import {
  renderBadge,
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

/** @type {Record<string, string | undefined>} */
export const OUTCOME_DESCRIPTIONS = {
  running: "This run is in progress.",
  completed: "The model gave its final answer.",
  abandoned: "The agent stopped calling before the model gave a final answer.",
  max_steps: "This run reached its step ceiling, run.max_steps.",
  max_tokens: "This run reached its token limit, run.max_tokens.",
  max_usd: "This run reached its dollar limit, run.max_usd.",
  max_duration: "This run reached its time limit, run.max_duration.",
  loop: "This run kept making the same tool calls with the same results.",
  stopped: "Someone stopped this run.",
};

/** @param {Run} run */
const getRunKey = (run) => JSON.stringify([run.team, run.id]);

/**
 * Returns the ten most recently active `runs`, in input order. An abandoned run stays "running" until its idle timeout.
 * @param {Run[]} runs
 */
function selectRecentlyActive(runs) {
  const latest = runs.toSorted((a, b) => b.last_seen_at.localeCompare(a.last_seen_at)).slice(0, 10);
  return runs.filter((run) => latest.includes(run));
}

/** @param {Run[]} runs */
export function renderRunsTable(runs) {
  if (runs.length === 0) return renderEmptyState("No runs to show.");
  /** @param {Run} run */
  const renderStepCount = (run) => [
    formatCount(run.steps),
    run.subagent_steps > 0 && renderMuted(` + ${formatCount(run.subagent_steps)}`),
  ];
  return renderTable(
    runs,
    [
      { title: "Run", cell: (run) => renderRunLink(run.id, run.team) },
      { title: "Agent", cell: formatCaller },
      { title: "Outcome", cell: (run) => renderBadge(run.outcome) },
      { title: "Last tool", cell: (run) => h("code", {}, run.last_tool) },
      { title: "Steps", cell: renderStepCount, numeric: true },
      { title: "Tokens", cell: (run) => formatCount(run.tokens), numeric: true },
      { title: "Cost", cell: (run) => formatUsd(run.usd), numeric: true },
      { title: "Started", cell: (run) => renderTime(run.started_at), numeric: true },
    ],
    getRunKey,
  );
}

/**
 * @param {Route} route
 * @returns {Page}
 */
export function createRunsPage(route) {
  async function render() {
    const filters = getFilterValues(route, ["team", "agent", "user", "outcome"]);
    const [runningPage, runsPage] = await Promise.all([
      filters.outcome || route.get("cursor") ? null : getJson("runs", { ...filters, outcome: "running", limit: 200 }),
      getJson("runs", { ...filters, cursor: route.get("cursor"), limit: 50 }),
    ]);
    const active = selectRecentlyActive(runningPage?.runs ?? []);
    const others = runsPage.runs.filter((run) => !active.map(getRunKey).includes(getRunKey(run)));
    return [
      runningPage &&
        renderCard("Live", active.length > 0 ? renderRunsTable(active) : renderEmptyState("No run is in progress.")),
      renderCard(runningPage ? "Earlier" : "Runs", [renderRunsTable(others), renderPager(route, runsPage.next_cursor)]),
    ];
  }
  const controls = [
    ["team", "agent", "user"].map((name) => renderFilter(route, name)),
    renderFilter(route, "outcome", Object.keys(OUTCOME_DESCRIPTIONS)),
  ];
  return { title: "Runs", controls, render };
}
