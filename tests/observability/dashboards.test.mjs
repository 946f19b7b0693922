import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, test } from "node:test";
import { dashboardsDirectory, waitUntil, program, tempDirectory, startProcess } from "./support.mjs";

const readDashboardFile = (path) => readFileSync(join(dashboardsDirectory, path), "utf8");
const dashboards = readdirSync(dashboardsDirectory)
  .filter((file) => file.endsWith(".json"))
  .map((file) => JSON.parse(readDashboardFile(file)));
const panels = dashboards.flatMap((board) => board.panels).filter((panel) => panel.type !== "row");
const queries = panels.flatMap(({ title, targets }) => targets.map(({ expr }) => ({ title, expr })));

let adminAddress;
let prometheusUrl;

async function queryPrometheus(path, parameters = {}) {
  const response = await (await fetch(`${prometheusUrl}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
  assert.equal(response.status, "success", `${response.error}: ${parameters.query}`);
  return response.data;
}

const queryValues = async (query) =>
  (await queryPrometheus("query", { query })).result.map(({ value }) => Number(value[1]));

/** Substitutes Grafana's variables in `expr`, and removes the zero fallback, which would hide an empty result. */
const expandVariables = (expr) =>
  expr
    .replaceAll(/\$(team|model)/g, ".*")
    .replaceAll(/\$__(range|rate_interval)/g, "5m")
    .replace(/ or on \(\) vector\(0\)$/, "");

before(async () => {
  const waitForDemoOutput = startProcess(program, ["demo", "--keep-running", "--port", "0", "--admin-port", "0"]);
  adminAddress = await waitForDemoOutput(/http:\/\/(127\.0\.0\.1:\d+)\/#token=/);
  const config = {
    global: { scrape_interval: "2s", evaluation_interval: "1s" },
    rule_files: [join(dashboardsDirectory, "alerts.yml")],
    scrape_configs: [{ job_name: "loopcurb", static_configs: [{ targets: [adminAddress] }] }],
  };
  writeFileSync(join(tempDirectory, "prometheus.yml"), JSON.stringify(config));
  const waitForPrometheusOutput = startProcess("prometheus", [
    `--config.file=${tempDirectory}/prometheus.yml`,
    `--storage.tsdb.path=${tempDirectory}/tsdb`,
    "--web.listen-address=127.0.0.1:0",
  ]);
  prometheusUrl = `http://${await waitForPrometheusOutput(/msg="Listening on" address=(\S+)/)}`;
  await waitUntil(async () => assert.deepEqual(await queryValues("up"), [1]));
});

test("each dashboard has the variables, and each panel a title, a unit and a description", () => {
  assert.equal(dashboards.length, 4);
  for (const board of dashboards) {
    const variables = board.templating.list.map(({ name }) => name);
    assert.deepEqual(variables, ["datasource", "team", "model"]);
  }
  for (const panel of panels) assert.ok(panel.title && panel.description && panel.fieldConfig.defaults.unit);
});

test("counts a budget once across replicas that share a store, and sums it otherwise", () => {
  const expr = expandVariables(queries.find(({ title }) => title === "Spend against the limit").expr);
  const tests = Object.entries({ 1: 40, 0: 80 }).map(([shared, value]) => ({
    interval: "1m",
    input_series: ["a", "b"].flatMap((instance) => [
      { series: `loopcurb_budget_spent_usd{instance="${instance}", team="t", per="day"}`, values: "40" },
      { series: `loopcurb_store_shared{instance="${instance}"}`, values: shared },
    ]),
    promql_expr_test: [{ expr, exp_samples: [{ labels: '{team="t", per="day"}', value }] }],
  }));
  writeFileSync(join(tempDirectory, "replicas.yml"), JSON.stringify({ tests }));
  execFileSync("promtool", ["test", "rules", join(tempDirectory, "replicas.yml")]);
});

test("each alert has a runbook entry, a firing test and a non-firing test", () => {
  const names = [...readDashboardFile("alerts.yml").matchAll(/alert: (\w+)/g)].map(([, name]) => name);
  const cases = readDashboardFile("../tests/observability/alerts_test.yml");
  assert.ok(names.length > 0);
  for (const name of names) {
    assert.ok(readDashboardFile("../docs/alerts.md").includes(`\n### ${name}\n`), name);
    assert.match(cases, new RegExp(`alertname: ${name}\n.*\n *exp_alerts:\n`));
    assert.match(cases, new RegExp(`alertname: ${name},.*exp_alerts: \\[\\]`));
  }
});

test("every panel's query returns data from the demo", async () => {
  let emptyQueries = queries;
  await waitUntil(async () => {
    const results = [];
    for (const query of emptyQueries) results.push(await queryValues(expandVariables(query.expr)));
    emptyQueries = emptyQueries.filter((_, i) => !results[i].some(Number.isFinite));
    assert.deepEqual(emptyQueries, []);
  }, 90);
});

test("the metrics pass promtool's check and include every metric that an alert uses", async () => {
  const metrics = await (await fetch(`http://${adminAddress}/metrics`)).text();
  execFileSync("promtool", ["check", "metrics"], { input: metrics });
  for (const [, name] of readDashboardFile("alerts.yml").matchAll(/(?<![:\w])(loopcurb_\w+?)(?:_bucket)?\b/g)) {
    assert.ok(metrics.includes(`# TYPE ${name} `), name);
  }
});

test("every cost series is first scraped at zero, so that rate() misses no spend", async () => {
  const minimums = await queryValues("min_over_time(loopcurb_cost_usd_total[10m])");
  assert.deepEqual(new Set(minimums), new Set([0]));
  assert.ok((await queryValues("sum(loopcurb_cost_usd_total)"))[0] > 0);
});

test("the demo's loop raises its alert", () =>
  waitUntil(async () => assert.ok((await queryValues('ALERTS{alertname="LoopcurbLoops"}')).length > 0)));
