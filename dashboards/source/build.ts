// Writes the dashboards' JSON, or with --check fails if the committed files are out of date.
import { readFileSync, writeFileSync } from "node:fs";
import { cache } from "./dashboards/cache.ts";
import { health } from "./dashboards/health.ts";
import { runs } from "./dashboards/runs.ts";
import { spend } from "./dashboards/spend.ts";
import { buildDashboard } from "./panels.ts";

for (const [name, spec] of Object.entries({ spend, runs, cache, health })) {
  const file = new URL(`../${name}.json`, import.meta.url);
  const json = `${JSON.stringify(buildDashboard(spec), null, 2)}\n`;
  if (!process.argv.includes("--check")) {
    writeFileSync(file, json);
  } else if (readFileSync(file, "utf8") !== json) {
    console.error(`dashboards/${name}.json is out of date: run npm run build in dashboards/source`);
    process.exitCode = 1;
  }
}
