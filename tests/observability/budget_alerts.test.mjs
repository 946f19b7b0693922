import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { waitUntil, program, tempDirectory, startProcess } from "./support.mjs";

test("reports an exhausted budget in the metrics and to the webhook on the first refusal", async (context) => {
  const alerts = [];
  const receiver = createServer(async (request, response) => {
    alerts.push(await json(request));
    response.end();
  });
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  context.after(() => receiver.close());
  const url = `http://127.0.0.1:${receiver.address().port}`;
  const config = {
    listen: "127.0.0.1:0",
    admin: { listen: "127.0.0.1:0" },
    upstreams: { openai: { url } },
    teams: { default: { budgets: [{ tokens: 10, per: "month" }] } },
    alerts: { webhook: url },
  };
  writeFileSync(join(tempDirectory, "loopcurb.yaml"), JSON.stringify(config));
  const waitForOutput = startProcess(program, [
    "serve",
    "--config",
    `${tempDirectory}/loopcurb.yaml`,
    "--data-dir",
    `${tempDirectory}/data`,
  ]);

  const refusal = await fetch(`${await waitForOutput(/listening on (http:\S+\d)/)}/openai/v1/chat/completions`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ model: "test", messages: [{ role: "user", content: "hello" }] }),
  });
  assert.equal(refusal.status, 402);
  const metrics = await (await fetch(await waitForOutput(/(http:\S+\/metrics)/))).text();
  assert.match(metrics, /^loopcurb_budget_exhausted\{team="default".*\} 1$/m);
  await waitUntil(() => assert.equal(alerts.length, 1));
  assert.deepEqual([alerts[0].threshold, alerts[0].spent], [1, 0]);
});
