/** @import { Caller, MaxStepsSimulation, Page, Route, ReportRow, Status } from "./types.js" */
import { getJson } from "./api.js";
import { renderMeter } from "./chart.js";
import { h } from "./dom.js";
import { formatCaller, formatCount, formatQuantity, formatUsd, formatPercent } from "./format.js";
import { renderCard, renderEmptyState, renderField, renderMuted, renderTable } from "./components.js";

const CANDIDATE_MAX_STEPS = [2, 3, 5, 8, 12, 16, 25, 50, 100, 200];

/**
 * @param {Status} status
 * @param {Caller} caller
 */
function getConfiguredMaxSteps(status, { team, agent }) {
  const teamStatus = status.teams.find(({ name }) => name === team);
  return (teamStatus?.agents.find(({ name }) => name === agent) ?? teamStatus ?? status).max_steps;
}

/**
 * @param {Caller} caller
 * @param {number} steps
 */
function formatConfigSnippet({ team, agent }, steps) {
  const formatKey = (/** @type {string} */ name) => (/^[a-z][\w-]*$/i.test(name) ? name : JSON.stringify(name));
  const path = team ? ["teams", formatKey(team), ...(agent ? ["agents", formatKey(agent)] : [])] : ["defaults"];
  return [...path.map((name) => `${name}:`), `run: {max_steps: ${steps}}`]
    .map((line, depth) => "  ".repeat(depth) + line)
    .join("\n");
}

/** @param {MaxStepsSimulation} simulation */
const renderSummary = (simulation) => [
  h(
    "p",
    { class: "simulation-summary", role: "status" },
    ["With a ceiling of ", h("b", {}, formatQuantity(simulation.max_steps, "step")), ", "],
    [h("b", {}, formatPercent(simulation.share_cut)), " of past runs would have been cut, saving "],
    [h("b", {}, formatUsd(simulation.saved_usd)), "."],
  ),
  renderMuted(
    `That is ${formatCount(simulation.runs_cut)} of ${formatQuantity(simulation.runs, "run")} in 30 days. Their total cost was ${formatUsd(simulation.usd)}.`,
  ),
];

/**
 * @param {MaxStepsSimulation[]} simulations
 * @param {number} selectedMaxSteps
 */
const renderComparison = (simulations, selectedMaxSteps) =>
  renderTable(simulations, [
    {
      title: "Ceiling",
      cell: ({ max_steps: steps }) => h(steps === selectedMaxSteps ? "mark" : "span", {}, String(steps)),
    },
    { title: "Runs cut", cell: (simulation) => formatPercent(simulation.share_cut), numeric: true },
    { title: "Share of runs", cell: (simulation) => renderMeter([[simulation.share_cut, "warn"]]) },
    { title: "Saved", cell: (simulation) => formatUsd(simulation.saved_usd), numeric: true },
    { title: "Share of spend", cell: (simulation) => renderMeter([[simulation.saved_usd / simulation.usd, "accent"]]) },
  ]);

/**
 * Lists each team in `rows`, followed by its agents.
 * @param {ReportRow[]} rows
 * @returns {Caller[]}
 */
const listCallers = (rows) =>
  [...Map.groupBy(rows, (row) => row.team)].flatMap(([team, teamRows]) =>
    ["", ...teamRows.map((row) => row.name).filter(Boolean)].map((agent) => ({ team, agent })),
  );

/**
 * @param {Route} route
 * @returns {Page}
 */
export function createMaxStepsPage(route) {
  const callerSelect = h("select", {}, new Option("All agents", ""));
  const steps = h("input", { type: "number", min: "1", max: "100000", value: route.get("steps") || "8" });
  /** @type {Caller[] | undefined} */
  let callers;
  callerSelect.onchange = () => route.set({ team: "", agent: "", ...callers?.[callerSelect.selectedIndex - 1] });
  steps.oninput = () => steps.value && steps.checkValidity() && route.set({ steps: steps.value });

  /** @param {Status} status */
  async function render(status) {
    const caller = { team: route.get("team"), agent: route.get("agent") };
    if (!callers) {
      callers = listCallers((await getJson("report", { by: "agent" })).rows);
      callerSelect.length = 1;
      callerSelect.append(...callers.map((option) => new Option(formatCaller(option))));
      callerSelect.selectedIndex =
        1 + callers.findIndex(({ team, agent }) => team === caller.team && agent === caller.agent);
    }
    const selectedMaxSteps = Number(route.get("steps")) || 8;
    const simulation = await getJson("ceiling", { ...caller, max_steps: selectedMaxSteps });
    if (simulation.runs === 0)
      return renderCard("No runs yet", renderEmptyState("A ceiling is simulated on the runs of the last 30 days."));

    const simulations = [simulation];
    for (const candidate of CANDIDATE_MAX_STEPS.filter((option) => option !== selectedMaxSteps)) {
      const alternative = await getJson("ceiling", { ...caller, max_steps: candidate });
      simulations.push(alternative);
      if (alternative.runs_cut === 0) break;
    }
    simulations.sort((a, b) => a.max_steps - b.max_steps);
    const configHelp = [
      h(
        "p",
        {},
        `This is a simulation: the configured ceiling is ${getConfiguredMaxSteps(status, caller)}. To set this one:`,
      ),
      h("pre", {}, formatConfigSnippet(caller, selectedMaxSteps)),
    ];
    return [
      h("section", { class: "card" }, renderSummary(simulation)),
      h(
        "div",
        { class: "split wide-first" },
        renderCard("Other ceilings", renderComparison(simulations, selectedMaxSteps)),
        renderCard("Config", configHelp),
      ),
    ];
  }
  return {
    title: "Try a ceiling",
    controls: [renderField("Agent", callerSelect), renderField("Steps", steps)],
    render,
    isStatic: true,
  };
}
