/** @import { Call, Page, Route, RunDetail } from "./types.js" */
import { getRun, formatQueryString, sendRequest } from "./api.js";
import { renderColumnChart, renderLegend, sumValues } from "./chart.js";
import { h } from "./dom.js";
import { formatCaller, formatCount, formatQuantity, formatDuration, formatUsd, formatPercent } from "./format.js";
import {
  renderBadge,
  renderButton,
  renderCard,
  renderEmptyState,
  renderMuted,
  showNotification,
  renderStats,
  renderTable,
  renderTime,
} from "./components.js";
import { OUTCOME_DESCRIPTIONS } from "./runs.js";

const TOKEN_LAYERS = [
  { name: "Cache read", tone: "cached" },
  { name: "Cache write", tone: "written" },
  { name: "Uncached", tone: "uncached" },
  { name: "Output", tone: "output" },
];
const COST_LAYERS = [
  { name: "Paid", tone: "accent" },
  { name: "Saved by the cache", tone: "held" },
];

/** @type {Record<string, string | undefined>} */
const CACHE_CAUSES = {
  model: "the model changed",
  tools: "the tools changed",
  system: "the system prompt changed",
  history: "the history changed",
  settings: "a setting changed",
  expired: "the cache expired",
};

/** @param {Call} call */
function formatStepLabel({ step, kind, subagent }) {
  if (step === 0) return kind === "step" ? "–" : kind;
  return subagent ? `↳${step}` : String(step);
}

/** @param {Call} call */
function formatCacheBreak({ cache_break: cacheBreak }) {
  if (!cacheBreak) return "";
  const position = cacheBreak.message === null ? "" : ` at message ${cacheBreak.message}`;
  return `Cache break: ${CACHE_CAUSES[cacheBreak.cause] ?? cacheBreak.cause}${position} (${formatUsd(cacheBreak.usd)})`;
}

/** @param {Call} call */
const formatLostFacts = ({ lost_facts: facts }) => (facts.length > 0 ? `Lost: ${facts.join(", ")}` : "");

/** @param {Call} call */
function renderCallBadges(call) {
  /** @type {[string | false, string][]} */
  const badges = [
    [call.outcome !== "ok" && call.outcome, call.outcome === "answered" ? "warn" : "bad"],
    [call.reason, "warn"],
    [call.observed && `observed: ${call.observed}`, "plain"],
    [call.loop && "loop", "bad"],
    [call.context.compacted && "compacted", "plain"],
    [
      call.context.shortened_results > 0 && `${formatQuantity(call.context.shortened_results, "result")} shortened`,
      "plain",
    ],
    [formatCacheBreak(call), "warn"],
    [formatLostFacts(call), "bad"],
    [call.estimated && "estimated", "plain"],
    [call.unpriced && "no price", "warn"],
  ];
  return h(
    "div",
    { class: "notes" },
    badges.map(([text, tone]) => text && renderBadge(text, tone)),
  );
}

/** @param {Call} call */
const renderToolCalls = (call) =>
  call.tool_calls.map(({ tool, arguments: args, outcome }) =>
    h(
      "div",
      { class: "tool" },
      h("code", { title: args }, h("b", {}, tool), " ", renderMuted(args)),
      outcome !== "ran" && renderBadge(outcome),
    ),
  );

/** @param {Call[]} calls */
function renderCharts(calls) {
  /** @param {(call: Call) => number[]} getValues */
  const buildColumns = (getValues) =>
    calls.map((call) => ({
      label: formatStepLabel(call),
      title: call.step > 0 ? `${call.subagent ? "Sub-agent step" : "Step"} ${call.step}` : "No step",
      values: getValues(call),
      warning: [formatCacheBreak(call), formatLostFacts(call)].filter(Boolean).join(". "),
    }));
  const tokens = buildColumns(
    ({ input_tokens: input, cache_read_tokens: read, cache_write_tokens: written, ...call }) => [
      read,
      written,
      input - read - written,
      call.output_tokens,
    ],
  );
  const cost = buildColumns((call) => [call.usd, Math.max(call.cache_savings_usd, 0)]);
  return h(
    "div",
    { class: "split" },
    renderCard(
      "Tokens",
      renderColumnChart({
        summary: "Tokens per step, as listed below",
        layers: TOKEN_LAYERS,
        columns: tokens,
        format: formatCount,
      }),
      renderLegend(TOKEN_LAYERS),
    ),
    renderCard(
      "Cost",
      renderColumnChart({
        summary: "Cost per step, as listed below",
        layers: COST_LAYERS,
        columns: cost,
        format: formatUsd,
      }),
      renderLegend(COST_LAYERS),
    ),
  );
}

/** @param {Call[]} calls */
const renderStepsTable = (calls) =>
  renderTable(
    calls,
    [
      { title: "Step", cell: (call) => h("span", { title: call.subagent }, formatStepLabel(call)) },
      { title: "Tools called", cell: renderToolCalls },
      { title: "Notes", cell: renderCallBadges },
      { title: "Input", cell: (call) => formatCount(call.input_tokens), numeric: true },
      { title: "Cached", cell: (call) => formatPercent(call.cache_read_tokens, call.input_tokens), numeric: true },
      { title: "Output", cell: (call) => formatCount(call.output_tokens), numeric: true },
      { title: "Time", cell: (call) => formatDuration(call.duration_seconds), numeric: true },
      { title: "Cost", cell: (call) => formatUsd(call.usd), numeric: true },
    ],
    (call) => call.id,
  );

/** @param {RunDetail} run */
function renderRunStats(run) {
  /** @param {(call: Call) => number} getAmount */
  const sumOverCalls = (getAmount) => sumValues(run.calls.map(getAmount));
  const saved = sumOverCalls((call) => call.cache_savings_usd);
  const read = sumOverCalls((call) => call.cache_read_tokens);
  const input = sumOverCalls((call) => call.input_tokens);
  const models = [...new Set(run.calls.map((call) => call.model))].join(", ");
  // API timestamps have a resolution of one second, so the summed call durations serve as a lower bound.
  const elapsed = (Date.parse(run.last_seen_at) - Date.parse(run.started_at)) / 1000;
  const callSeconds = sumOverCalls((call) => (call.subagent || call.step === 0 ? 0 : call.duration_seconds));
  const subagentSuffix = run.subagent_steps > 0 ? `, ${formatCount(run.subagent_steps)} more by sub-agents` : "";
  return renderStats([
    ["Steps", formatCount(run.steps), `of at most ${formatCount(run.max_steps)}${subagentSuffix}`],
    ["Cost", formatUsd(run.usd), `the cache ${saved < 0 ? "added" : "saved"} ${formatUsd(Math.abs(saved))}`],
    ["Tokens", formatCount(run.tokens), `${formatPercent(read, input)} of input from cache`],
    ["Tool calls", formatCount(run.tool_calls), models],
    ["Duration", formatDuration(Math.max(elapsed, callSeconds)), ["started ", renderTime(run.started_at)]],
  ]);
}

/**
 * @param {RunDetail} run
 * @param {Route} route
 */
function renderRunStatus(run, route) {
  const { id, team, agent } = run;
  async function stopRun() {
    await sendRequest("POST", `runs/${encodeURIComponent(id)}/stop`, { team });
    showNotification("The run ends at its next call.");
    route.refresh();
  }
  const identityLabels = [formatCaller(run), run.user && `user ${run.user}`, run.session && `session ${run.session}`];
  return h(
    "div",
    { class: "note run-status" },
    renderBadge(run.outcome),
    h(
      "p",
      {},
      OUTCOME_DESCRIPTIONS[run.outcome] ?? `This run ended at a limit: ${run.outcome}.`,
      renderMuted(identityLabels.filter(Boolean).join(" · ")),
    ),
    h("a", { href: `#/ceiling${formatQueryString({ team, agent })}` }, "Try a ceiling"),
    run.outcome === "running" && renderButton("Stop run", stopRun, { class: "danger" }),
  );
}

/**
 * @param {Route} route
 * @returns {Page}
 */
export function createRunPage(route) {
  async function render() {
    const run = await getRun(route.id, route.get("team"));
    const steps =
      run.calls.length > 0 ? renderStepsTable(run.calls) : renderEmptyState("The first call is still open.");
    return [
      renderRunStatus(run, route),
      renderRunStats(run),
      run.calls.length > 0 && renderCharts(run.calls),
      renderCard(
        "Step by step",
        steps,
        run.truncated && renderMuted(`the latest ${formatQuantity(run.calls.length, "call")}`),
      ),
    ];
  }
  return { title: route.id, render };
}
