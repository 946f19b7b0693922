import {
  type DashboardSpec,
  makeBarPanel,
  makeLinePanel,
  makeThresholds,
  makeStackedPanel,
  makeStatPanel,
} from "../panels.ts";
import {
  aggregateReplicas,
  sumOverRange,
  defaultToZero,
  sumPerMinute,
  sumPerSecond,
  computeQuantile,
  computeRatio,
  TEAM,
  TEAM_AND_MODEL,
  selectTopTen,
} from "../queries.ts";

const endedRuns = `loopcurb_runs_total{${TEAM}}`;
const maxStepsRuns = `loopcurb_run_limits_total{${TEAM}, reason="max_steps"}`;
const loops = `loopcurb_loops_total{${TEAM}}`;
const toolCalls = `loopcurb_tool_calls_total{${TEAM}}`;
const selectBuckets = (histogram: string) => `loopcurb_${histogram}_bucket{${TEAM}}`;
const queryMedianAndP95 = (histogram: string) => ({
  median: computeQuantile(0.5, sumPerSecond(selectBuckets(histogram), "le")),
  p95: computeQuantile(0.95, sumPerSecond(selectBuckets(histogram), "le")),
});

export const runs: DashboardSpec = {
  uid: "loopcurb-runs",
  title: "Agent runs",
  description:
    "Run length, outcomes and tool calls. A run can use several models, so most panels ignore the model variable.",
  rows: {
    "Spend and runaway agents": [
      [
        makeStatPanel({
          title: "Spend",
          description: "Dollars spent in the chosen time range.",
          unit: "currencyUSD",
          queries: { Spend: defaultToZero(sumOverRange(`loopcurb_cost_usd_total{${TEAM_AND_MODEL}}`)) },
        }),
        makeStatPanel({
          title: "Runs",
          description: "Runs that ended in the chosen time range.",
          unit: "short",
          queries: { Runs: defaultToZero(sumOverRange(endedRuns)) },
        }),
        makeStatPanel({
          title: "Steps per run, p99",
          description: "Estimated from buckets. A run.max_steps slightly above this value ends few runs early.",
          unit: "short",
          queries: { "Steps per run, p99": computeQuantile(0.99, sumOverRange(selectBuckets("run_steps"), "le")) },
        }),
        makeStatPanel({
          title: "Runs at the ceiling",
          description:
            "The share of runs that reached run.max_steps. A high share usually indicates a problem with the prompt or tools.",
          unit: "percentunit",
          queries: {
            "Runs at the ceiling": defaultToZero(computeRatio(sumOverRange(maxStepsRuns), sumOverRange(endedRuns))),
          },
          thresholds: makeThresholds(0.05, 0.2),
        }),
        makeStatPanel({
          title: "Looping steps",
          description: "Steps that repeated the same tool calls with the same results.",
          unit: "short",
          queries: { "Looping steps": defaultToZero(sumOverRange(loops)) },
          thresholds: makeThresholds(1, 20),
        }),
        makeStatPanel({
          title: "Approvals waiting",
          description: "Tool calls with a pending approval, across all teams.",
          unit: "short",
          queries: { "Approvals waiting": aggregateReplicas("loopcurb_open_approvals") },
          thresholds: makeThresholds(1, 10),
        }),
      ],
    ],
    Runs: [
      [
        makeStackedPanel({
          title: "Runs per minute, by outcome",
          description: "Completed, abandoned by the agent, or ended by the named limit.",
          unit: "short",
          queries: { "{{outcome}}": sumPerMinute(endedRuns, "outcome") },
        }),
        makeLinePanel({
          title: "Steps per run",
          description: "Main agent only, estimated from histogram buckets.",
          unit: "short",
          queries: queryMedianAndP95("run_steps"),
        }),
      ],
      [
        makeLinePanel({
          title: "Cost per run",
          description: "Includes sub-agents and side calls, estimated from buckets.",
          unit: "currencyUSD",
          queries: queryMedianAndP95("run_cost_usd"),
        }),
        makeLinePanel({
          title: "Duration of a run",
          description: "From its first call to its last, estimated from buckets.",
          unit: "s",
          queries: queryMedianAndP95("run_duration_seconds"),
        }),
      ],
    ],
    "Ceilings and loops": [
      [
        makeBarPanel({
          title: "Share at the ceiling, by agent",
          description: "Runs that reached run.max_steps in the chosen time range.",
          unit: "percentunit",
          queries: {
            "{{team}} {{agent}}": selectTopTen(
              computeRatio(sumOverRange(maxStepsRuns, "team, agent"), sumOverRange(endedRuns, "team, agent")),
            ),
          },
          thresholds: makeThresholds(0.05, 0.2),
        }),
        makeStackedPanel({
          title: "Limits hit per minute",
          description: "Runs that reached a limit or were stopped by an operator.",
          unit: "short",
          queries: { "{{reason}}": defaultToZero(sumPerMinute(`loopcurb_run_limits_total{${TEAM}}`, "reason")) },
        }),
        makeStackedPanel({
          title: "Looping steps per minute",
          description: "Steps that repeated the same tool calls with the same results.",
          unit: "short",
          queries: { "{{team}} {{agent}}": defaultToZero(sumPerMinute(loops, "team, agent")) },
        }),
      ],
    ],
    Tools: [
      [
        makeBarPanel({
          title: "Most called tools",
          description: "Tool calls that models requested in the chosen time range.",
          unit: "short",
          queries: { "{{tool}}": selectTopTen(sumOverRange(toolCalls, "tool")) },
        }),
        makeStackedPanel({
          title: "Tool decisions per minute",
          description: "By rule action and outcome. The outcome requested means that the agent received the tool call.",
          unit: "short",
          queries: { "{{action}}: {{outcome}}": sumPerMinute(toolCalls, "action, outcome") },
        }),
        makeBarPanel({
          title: "Tools offered per call",
          description: "The mean, by agent. Each tool's definition is paid for on every step.",
          unit: "short",
          queries: {
            "{{team}} {{agent}}": selectTopTen(
              computeRatio(
                sumOverRange(`loopcurb_tools_offered_sum{${TEAM}}`, "team, agent"),
                sumOverRange(`loopcurb_tools_offered_count{${TEAM}}`, "team, agent"),
              ),
            ),
          },
        }),
      ],
    ],
  },
};
