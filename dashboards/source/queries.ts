// PromQL builders that the dashboards share. Counters are per replica, so they are always summed.

export const TEAM = 'team=~"$team"';
export const MODEL = 'model=~"$model"';
export const TEAM_AND_MODEL = `${TEAM}, ${MODEL}`;

const sumBy = (by: string, vector: string) => (by ? `sum by (${by}) (${vector})` : `sum(${vector})`);

export const sumPerSecond = (series: string, by = "") => sumBy(by, `rate(${series}[$__rate_interval])`);
export const sumPerMinute = (series: string, by = "") => `60 * ${sumPerSecond(series, by)}`;
export const sumPerHour = (series: string, by = "") => `3600 * ${sumPerSecond(series, by)}`;
export const sumOverRange = (series: string, by = "") => sumBy(by, `increase(${series}[$__range])`);

/** Drops the series whose value is zero, such as those that are exported before their first increment. */
export const filterPositive = (query: string) => `(${query}) > 0`;
export const selectTopTen = (query: string) => `sort_desc(topk(10, ${filterPositive(query)}))`;

/** Makes an empty `query` result display as 0 instead of "No data". */
export const defaultToZero = (query: string) => `(${query}) or on () vector(0)`;

export const computeRatio = (numerator: string, denominator: string) =>
  `(${numerator}) / (${filterPositive(denominator)})`;

/** An interval without observations yields NaN, which the comparison drops. */
export const computeQuantile = (level: number, buckets: string) => `histogram_quantile(${level}, ${buckets}) >= 0`;

/** Takes the maximum over replicas that share a store, which each report the total, and otherwise the sum. */
export function aggregateReplicas(series: string, by = "") {
  const unsharedSum = sumBy(by, `${series} and on (job, instance) loopcurb_store_shared == 0`);
  return `(${unsharedSum} or max by (${by}) (${series}))`;
}

export const queryBudget = (metric: string) =>
  aggregateReplicas(`loopcurb_budget_${metric}{${TEAM}}`, "team, agent, per");

/** Extrapolates `spent` linearly to the end of the budget period. */
export function forecastPeriodEnd(spent: string) {
  const [start, end] = ["start", "end"].map((edge) => `max by (per) (loopcurb_period_${edge}_timestamp_seconds)`);
  return `${spent} * on (per) group_left () ((${end} - ${start}) / (time() - ${start}))`;
}
