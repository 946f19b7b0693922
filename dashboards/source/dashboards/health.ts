import { type DashboardSpec, makeLinePanel, makeThresholds, makeStackedPanel, makeStatPanel } from "../panels.ts";
import {
  filterPositive,
  sumOverRange,
  MODEL,
  defaultToZero,
  sumPerMinute,
  sumPerSecond,
  computeQuantile,
  computeRatio,
  TEAM,
  TEAM_AND_MODEL,
} from "../queries.ts";

const calls = `loopcurb_calls_total{${TEAM_AND_MODEL}}`;
const failed = `loopcurb_calls_total{${TEAM_AND_MODEL}, outcome=~"provider_error|failed"}`;
const overhead = "loopcurb_overhead_seconds_bucket";
const filterToProxies = (query: string) => `${query} and on (job, instance) loopcurb_build_info`;
const sumBucketsByModel = (histogram: string) =>
  sumPerSecond(`loopcurb_${histogram}_seconds_bucket{${MODEL}}`, "le, model");
const HEALTH_THRESHOLDS: [number, string][] = [
  [0, "red"],
  [1, "green"],
];

export const health: DashboardSpec = {
  uid: "loopcurb-health",
  title: "Proxy health",
  description:
    "Errors, latency, queues and the proxy's own state. Process and provider panels ignore the team variable.",
  rows: {
    "Spend and health": [
      [
        makeStatPanel({
          title: "Spend per hour now",
          description: "The spend rate over the last five minutes.",
          unit: "currencyUSD",
          queries: {
            "Spend per hour now": defaultToZero(`3600 * sum(rate(loopcurb_cost_usd_total{${TEAM_AND_MODEL}}[5m]))`),
          },
        }),
        makeStatPanel({
          title: "Proxies",
          description: "Processes that respond to scrapes.",
          unit: "short",
          queries: { Proxies: defaultToZero("count(loopcurb_build_info)") },
          thresholds: HEALTH_THRESHOLDS,
        }),
        makeStatPanel({
          title: "Provider errors",
          description: "The share of calls that the provider failed, in the chosen time range.",
          unit: "percentunit",
          queries: { "Provider errors": defaultToZero(computeRatio(sumOverRange(failed), sumOverRange(calls))) },
          thresholds: makeThresholds(0.02, 0.1),
        }),
        makeStatPanel({
          title: "Store and ledger healthy",
          description: "The share of proxies that reach their store and can write their ledger.",
          unit: "percentunit",
          queries: { "Store and ledger healthy": "avg(loopcurb_store_healthy * loopcurb_ledger_healthy)" },
          thresholds: HEALTH_THRESHOLDS,
        }),
        makeStatPanel({
          title: "Config current",
          description: "The share of proxies whose last reload succeeded. The others still run the old config.",
          unit: "percentunit",
          queries: { "Config current": "avg(loopcurb_config_last_reload_successful)" },
          thresholds: HEALTH_THRESHOLDS,
        }),
        makeStatPanel({
          title: "Age of the price table",
          description: "Update it with loopcurb prices update.",
          unit: "s",
          queries: { "Age of the price table": "time() - min(loopcurb_prices_timestamp_seconds)" },
          thresholds: makeThresholds(90 * 86400, 180 * 86400),
        }),
      ],
    ],
    Calls: [
      [
        makeStackedPanel({
          title: "Calls per minute, by outcome",
          description: "Refused and answered calls never reached a provider.",
          unit: "short",
          queries: { "{{outcome}}": filterPositive(sumPerMinute(calls, "outcome")) },
        }),
        makeLinePanel({
          title: "Errors and retries per minute",
          description: "Errors are those that reached the client, after any retries.",
          unit: "short",
          queries: {
            "errors {{upstream}}": defaultToZero(sumPerMinute(failed, "upstream")),
            "retries {{upstream}}": defaultToZero(sumPerMinute(`loopcurb_retries_total{${MODEL}}`, "upstream")),
          },
        }),
        makeLinePanel({
          title: "Calls with an uncertain cost, per minute",
          description: "Estimated calls ended without usage. Unpriced ones need an entry under prices.",
          unit: "short",
          queries: {
            estimated: defaultToZero(sumPerMinute(`loopcurb_estimated_calls_total{${TEAM_AND_MODEL}}`)),
            unpriced: defaultToZero(sumPerMinute(`loopcurb_unpriced_calls_total{${TEAM_AND_MODEL}}`)),
          },
        }),
      ],
    ],
    Latency: [
      [
        makeLinePanel({
          title: "Call duration, p95",
          description: "From the start of the request to the end of the response.",
          unit: "s",
          queries: { "{{model}}": computeQuantile(0.95, sumBucketsByModel("call_duration")) },
        }),
        makeLinePanel({
          title: "Time to first token, p95",
          description: "Streamed responses only.",
          unit: "s",
          queries: { "{{model}}": computeQuantile(0.95, sumBucketsByModel("first_token")) },
        }),
        makeLinePanel({
          title: "Time in the proxy",
          description: "Processing time, excluding queueing and waits for the provider, the client or an approval.",
          unit: "s",
          queries: {
            median: computeQuantile(0.5, sumPerSecond(overhead, "le")),
            p99: computeQuantile(0.99, sumPerSecond(overhead, "le")),
          },
        }),
      ],
    ],
    "Queues and resources": [
      [
        makeLinePanel({
          title: "Open and queued calls",
          description: "Queued calls wait for a rate limit, or for other calls' holds on a budget.",
          unit: "short",
          queries: { open: "sum(loopcurb_open_calls)", queued: "sum(loopcurb_queued_calls)" },
        }),
        makeLinePanel({
          title: "Time in a queue, p95",
          description: "Queued calls only. A call that waits for call.max_wait is refused with status 429.",
          unit: "s",
          queries: {
            "{{upstream}}": defaultToZero(
              computeQuantile(0.95, sumPerSecond(`loopcurb_queue_wait_seconds_bucket{${TEAM}}`, "le, upstream")),
            ),
          },
        }),
      ],
      [
        makeLinePanel({
          title: "CPU",
          description: "Percentage of one core, per proxy.",
          unit: "percentunit",
          queries: { "{{instance}}": filterToProxies("rate(process_cpu_seconds_total[$__rate_interval])") },
        }),
        makeLinePanel({
          title: "Memory",
          description: "Resident memory, per proxy.",
          unit: "decbytes",
          queries: { "{{instance}}": filterToProxies("process_resident_memory_bytes") },
        }),
      ],
    ],
  },
};
