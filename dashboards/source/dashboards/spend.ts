import {
  type DashboardSpec,
  makeBarPanel,
  makeLinePanel,
  makeThresholds,
  makeStackedPanel,
  makeStatPanel,
} from "../panels.ts";
import {
  filterPositive,
  forecastPeriodEnd,
  queryBudget,
  sumOverRange,
  defaultToZero,
  sumPerHour,
  sumPerMinute,
  computeRatio,
  TEAM,
  TEAM_AND_MODEL,
  selectTopTen,
} from "../queries.ts";

const cost = `loopcurb_cost_usd_total{${TEAM_AND_MODEL}}`;
const tokens = `loopcurb_tokens_total{${TEAM_AND_MODEL}}`;
const usedUsd = computeRatio(queryBudget("spent_usd"), queryBudget("limit_usd"));
const usedTokens = computeRatio(queryBudget("spent_tokens"), queryBudget("limit_tokens"));
const usedRatios = `label_replace(${usedUsd}, "unit", "dollars", "", "") or label_replace(${usedTokens}, "unit", "tokens", "", "")`;

export const spend: DashboardSpec = {
  uid: "loopcurb-spend",
  title: "Spend and budgets",
  description: "Agent spend and budget usage.",
  rows: {
    "Spend and runaway agents": [
      [
        makeStatPanel({
          title: "Spend",
          description: "Dollars spent in the chosen time range.",
          unit: "currencyUSD",
          queries: { Spend: defaultToZero(sumOverRange(cost)) },
        }),
        makeStatPanel({
          title: "Spend per hour now",
          description: "The spend rate over the last five minutes.",
          unit: "currencyUSD",
          queries: { "Spend per hour now": defaultToZero(`3600 * sum(rate(${cost}[5m]))`) },
        }),
        makeStatPanel({
          title: "Highest budget usage",
          description: "The largest share of any budget that is spent in its current period.",
          unit: "percentunit",
          queries: { "Highest budget usage": defaultToZero(`max(${usedRatios})`) },
          thresholds: makeThresholds(0.8, 0.95),
        }),
        makeStatPanel({
          title: "Budgets at their limit",
          description: "Budgets that have refused a call in their current period.",
          unit: "short",
          queries: {
            "Budgets at their limit": defaultToZero(
              `sum(max by (team, agent, per, unit) (loopcurb_budget_exhausted{${TEAM}}))`,
            ),
          },
          thresholds: makeThresholds(1, 1),
        }),
        makeStatPanel({
          title: "Runs cut short",
          description: "Runs that reached a limit or were stopped by an operator, in the chosen time range.",
          unit: "short",
          queries: { "Runs cut short": defaultToZero(sumOverRange(`loopcurb_run_limits_total{${TEAM}}`)) },
          thresholds: makeThresholds(1, 20),
        }),
        makeStatPanel({
          title: "Looping steps",
          description: "Steps that repeated the same tool calls with the same results, in the chosen time range.",
          unit: "short",
          queries: { "Looping steps": defaultToZero(sumOverRange(`loopcurb_loops_total{${TEAM}}`)) },
          thresholds: makeThresholds(1, 20),
        }),
      ],
      [
        makeStackedPanel({
          title: "Spend per hour, by team",
          description: "A sudden increase without more users indicates a runaway agent.",
          unit: "currencyUSD",
          queries: { "{{team}}": filterPositive(sumPerHour(cost, "team")) },
        }),
        makeStackedPanel({
          title: "Spend per hour, by model",
          description: "Shows a switch to a more expensive model.",
          unit: "currencyUSD",
          queries: { "{{model}}": filterPositive(sumPerHour(cost, "model")) },
        }),
      ],
    ],
    Budgets: [
      [
        makeBarPanel({
          title: "Budget used",
          description:
            "Spent in the current period, as a share of the limit. Read from the store, so it stays correct across restarts.",
          unit: "percentunit",
          queries: { "{{team}} {{agent}} {{unit}} per {{per}}": `sort_desc(topk(10, ${usedRatios}))` },
          thresholds: makeThresholds(0.8, 0.95),
        }),
        makeBarPanel({
          title: "Forecast share at the period's end",
          description:
            "Linear extrapolation of the period so far. Above 100%, the budget is exhausted before the period ends.",
          unit: "percentunit",
          queries: { "{{team}} {{agent}} {{unit}} per {{per}}": selectTopTen(forecastPeriodEnd(`(${usedRatios})`)) },
          thresholds: makeThresholds(0.8, 1),
        }),
        makeBarPanel({
          title: "Forecast spend at the period's end",
          description: "Linear extrapolation of the period so far, for each dollar budget.",
          unit: "currencyUSD",
          queries: { "{{team}} {{agent}} per {{per}}": selectTopTen(forecastPeriodEnd(queryBudget("spent_usd"))) },
        }),
      ],
      [
        makeLinePanel({
          title: "Spend against the limit",
          description: "Each dollar budget's spend in its period. It falls to zero when the period ends.",
          unit: "currencyUSD",
          queries: {
            "{{team}} {{agent}} per {{per}}": queryBudget("spent_usd"),
            "{{team}} {{agent}} per {{per}} limit": queryBudget("limit_usd"),
          },
        }),
        makeStackedPanel({
          title: "Held for open calls",
          description:
            "The maximum cost of the calls in progress. Large holds make calls queue; a lower output cap reduces them.",
          unit: "currencyUSD",
          queries: { "{{team}} {{agent}} per {{per}}": queryBudget("held_usd") },
        }),
      ],
    ],
    "Spend breakdown": [
      [
        makeBarPanel({
          title: "Costliest teams",
          description: "Dollars in the chosen time range.",
          unit: "currencyUSD",
          queries: { "{{team}}": selectTopTen(sumOverRange(cost, "team")) },
        }),
        makeBarPanel({
          title: "Costliest agents",
          description: "Dollars in the chosen time range.",
          unit: "currencyUSD",
          queries: { "{{team}} {{agent}}": selectTopTen(sumOverRange(cost, "team, agent")) },
        }),
        makeBarPanel({
          title: "Costliest models",
          description: "Dollars in the chosen time range.",
          unit: "currencyUSD",
          queries: { "{{model}}": selectTopTen(sumOverRange(cost, "model")) },
        }),
      ],
      [
        makeStackedPanel({
          title: "Tokens per minute, by model",
          description: "All input, cached or not, plus output.",
          unit: "short",
          queries: { "{{model}}": filterPositive(sumPerMinute(tokens, "model")) },
        }),
        makeStackedPanel({
          title: "Refusals per minute",
          description: "Calls that loopcurb answered with an error, by reason.",
          unit: "short",
          queries: { "{{reason}}": defaultToZero(sumPerMinute(`loopcurb_refusals_total{${TEAM}}`, "reason")) },
        }),
      ],
    ],
  },
};
