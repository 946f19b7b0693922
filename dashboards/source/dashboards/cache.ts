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
  sumOverRange,
  defaultToZero,
  sumPerHour,
  sumPerMinute,
  sumPerSecond,
  computeRatio,
  TEAM,
  TEAM_AND_MODEL,
  selectTopTen,
} from "../queries.ts";

const input = `loopcurb_tokens_total{${TEAM_AND_MODEL}, kind!="output"}`;
const cached = `loopcurb_tokens_total{${TEAM_AND_MODEL}, kind="cache_read"}`;
const gains = `loopcurb_cache_gains_usd_total{${TEAM_AND_MODEL}}`;
const losses = `loopcurb_cache_losses_usd_total{${TEAM_AND_MODEL}}`;
const breakCost = `loopcurb_cache_break_cost_usd_total{${TEAM}}`;
const lostFacts = `loopcurb_lost_facts_total{${TEAM}}`;
const contextBytes = `loopcurb_context_bytes_total{${TEAM}}`;
const steps = `loopcurb_steps_total{${TEAM}}`;

export const cache: DashboardSpec = {
  uid: "loopcurb-cache",
  title: "Cache and context",
  description: "Prompt cache savings, causes of cache misses, and prompt size.",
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
          title: "Saved by caching",
          description: "Net of the premium paid for cache writes.",
          unit: "currencyUSD",
          queries: { "Saved by caching": defaultToZero(`${sumOverRange(gains)} - ${sumOverRange(losses)}`) },
          thresholds: [
            [0, "red"],
            [0, "green"],
          ],
        }),
        makeStatPanel({
          title: "Input from cache",
          description: "The share of input tokens that were cache reads.",
          unit: "percentunit",
          queries: { "Input from cache": defaultToZero(computeRatio(sumOverRange(cached), sumOverRange(input))) },
        }),
        makeStatPanel({
          title: "Cost of cache breaks",
          description: "Extra cost of steps that did not reuse the previous step's cached prefix.",
          unit: "currencyUSD",
          queries: { "Cost of cache breaks": defaultToZero(sumOverRange(breakCost)) },
          thresholds: makeThresholds(1, 20),
        }),
        makeStatPanel({
          title: "Compactions",
          description: "Steps whose history had been compacted.",
          unit: "short",
          queries: { Compactions: defaultToZero(sumOverRange(`loopcurb_compactions_total{${TEAM}}`)) },
        }),
        makeStatPanel({
          title: "Facts lost",
          description: "Facts of a session's state that are missing from the context.",
          unit: "short",
          queries: { "Facts lost": defaultToZero(sumOverRange(lostFacts)) },
          thresholds: makeThresholds(1, 1),
        }),
      ],
    ],
    Cache: [
      [
        makeLinePanel({
          title: "Hit rate, by agent",
          description:
            "The share of input tokens that were cache reads. A drop after a release indicates an unstable prompt prefix.",
          unit: "percentunit",
          queries: {
            "{{team}} {{agent}}": computeRatio(sumPerSecond(cached, "team, agent"), sumPerSecond(input, "team, agent")),
          },
        }),
        makeStackedPanel({
          title: "Input tokens per minute",
          description: "Uncached (input), read from the cache, and written to it.",
          unit: "short",
          queries: { "{{kind}}": sumPerMinute(input, "kind") },
        }),
        makeLinePanel({
          title: "Savings per hour",
          description: "Net of write premiums, by source: loopcurb's cache hints or the client's own caching.",
          unit: "currencyUSD",
          queries: { "{{source}}": defaultToZero(`${sumPerHour(gains, "source")} - ${sumPerHour(losses, "source")}`) },
        }),
      ],
      [
        makeStackedPanel({
          title: "Cache breaks per minute",
          description: "By cause: the part of the prompt that changed between consecutive steps.",
          unit: "short",
          queries: { "{{cause}}": defaultToZero(sumPerMinute(`loopcurb_cache_breaks_total{${TEAM}}`, "cause")) },
        }),
        makeBarPanel({
          title: "Costliest cache breaks",
          description: "Dollars in the chosen time range, by agent and cause.",
          unit: "currencyUSD",
          queries: { "{{team}} {{agent}}: {{cause}}": selectTopTen(sumOverRange(breakCost, "team, agent, cause")) },
        }),
      ],
    ],
    Context: [
      [
        makeStackedPanel({
          title: "Mean prompt, by part",
          description: "Request bytes per step. History excludes tool results.",
          unit: "decbytes",
          queries: {
            "{{part}}": `${sumPerSecond(contextBytes, "part")} / on () group_left () (${filterPositive(sumPerSecond(steps))})`,
          },
        }),
        makeBarPanel({
          title: "Largest prompts",
          description: "Mean bytes per step, by agent.",
          unit: "decbytes",
          queries: {
            "{{team}} {{agent}}": selectTopTen(
              computeRatio(sumOverRange(contextBytes, "team, agent"), sumOverRange(steps, "team, agent")),
            ),
          },
        }),
        makeStackedPanel({
          title: "Facts lost per minute",
          description: "Usually follows a compaction. The run's page in the console names the fact and the step.",
          unit: "short",
          queries: { "{{team}} {{agent}}": defaultToZero(sumPerMinute(lostFacts, "team, agent")) },
        }),
      ],
    ],
  },
};
