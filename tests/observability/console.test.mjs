import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { waitUntil, launchBrowser, program, tempDirectory, startProcess } from "./support.mjs";

const TOKEN = "a-token-for-the-console-tests";
const HTML_INJECTION = '<img src=x onerror="alert(1)">';

let proxyUrl;
let adminUrl;
let browser;
let page;
const browserErrors = [];

/** A stub provider that calls the first tool in the request, with the user's message as its argument. */
const provider = createServer(async (request, response) => {
  const { model, tools, messages } = await json(request);
  const call = { name: tools[0].function.name, arguments: JSON.stringify({ note: messages[0].content }) };
  const message = { role: "assistant", tool_calls: [{ id: crypto.randomUUID(), type: "function", function: call }] };
  const usage = { prompt_tokens: 1000, completion_tokens: 100 };
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ model, choices: [{ index: 0, message, finish_reason: "tool_calls" }], usage }));
});

async function sendStep(run, { tool = "lookup", text = "hello", model = "test", headers = {} } = {}) {
  const response = await fetch(`${proxyUrl}/t/support/openai/v1/chat/completions`, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Loopcurb-Run": run, ...headers },
    body: JSON.stringify({
      model,
      max_tokens: 100,
      messages: [{ role: "user", content: text }],
      tools: [{ type: "function", function: { name: tool } }],
    }),
  });
  return { reason: response.headers.get("X-Loopcurb-Reason"), body: await response.json() };
}

const openPage = (name) => page.getByRole("navigation").getByRole("link", { name }).click();
const waitForText = (text) => page.getByRole("main").getByText(text).filter({ visible: true }).first().waitFor();

before(async () => {
  await once(provider.listen(0, "127.0.0.1"), "listening");
  const config = {
    listen: "127.0.0.1:0",
    admin: { listen: "127.0.0.1:0", token: TOKEN },
    upstreams: { openai: { url: `http://127.0.0.1:${provider.address().port}` } },
    prices: { "*": { input: 100, output: 1000 } },
    defaults: { tools: { rules: [{ match: "refund*", action: "ask" }] } },
    teams: { support: { budgets: [{ usd: 100, per: "month" }] } },
  };
  writeFileSync(join(tempDirectory, "loopcurb.yaml"), JSON.stringify(config));
  const waitForOutput = startProcess(program, [
    "serve",
    "--config",
    `${tempDirectory}/loopcurb.yaml`,
    "--data-dir",
    `${tempDirectory}/data`,
  ]);
  adminUrl = await waitForOutput(/Console\W+(http:\/\/127\.0\.0\.1:\d+)/i);
  const status = await fetch(`${adminUrl}/api/status`, { headers: { Authorization: `Bearer ${TOKEN}` } });
  proxyUrl = (await status.json()).proxy_url;

  browser = await launchBrowser();
  page = await browser.newPage();
  page.on("pageerror", (error) => browserErrors.push(error.message));
  page.on("dialog", (dialog) => browserErrors.push(dialog.message()));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && browserErrors.push(message.text()),
  );
  page.on("request", (request) => request.url().startsWith(adminUrl) || browserErrors.push(request.url()));
});

after(async () => {
  await browser?.close();
  provider.close();
});

test("rejects an invalid token, and signs in by keyboard with a valid one", async () => {
  await page.goto(`${adminUrl}/#token=wrong`);
  await waitForText("That token was not accepted.");
  await page.keyboard.type(TOKEN);
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Sign out" }).click();
});

test("signs in from a token link and removes the token from the URL", async () => {
  await page.goto(`${adminUrl}/#token=${TOKEN}`);
  await waitForText("Overview");
  assert.equal(page.url(), `${adminUrl}/#/`);
});

test("shows connection instructions before the first call, and spend and budgets after it", async () => {
  await waitForText(`OPENAI_BASE_URL=${proxyUrl}/t/support/openai/v1`);
  await sendStep("first");
  await waitForText("$0.20 of $100.00 per month");
});

test("lists a run's steps, and stops the run from its stop button", async () => {
  for (const text of ["one", "two", "three"]) await sendStep("runaway", { text });
  await openPage("Runs");
  await page.getByRole("link", { name: "runaway" }).click();
  await waitForText('{"note":"three"}');
  await waitForText("$0.60");
  await page.getByRole("button", { name: "Stop run" }).click();
  await page.getByText("The run ends at its next call.").waitFor();
  assert.equal((await sendStep("runaway")).reason, "stopped");
  await waitForText("Someone stopped this run.");
});

test("forwards an approved tool call to the agent and removes a denied one", async () => {
  await openPage("Approvals");
  await page.getByLabel("Your name").fill("night shift");
  for (const [choice, expected] of Object.entries({ Approve: "refund", Deny: undefined })) {
    const pendingResponse = sendStep(choice, { tool: "refund" });
    await page.getByRole("button", { name: choice }).press("Enter");
    assert.equal((await pendingResponse).body.choices[0].message.tool_calls?.[0].function.name, expected);
    await page.getByRole("button", { name: choice }).waitFor({ state: "detached" });
  }
});

test("filters the audit trail, shows the approver, and exports CSV", async () => {
  await openPage("Audit");
  await page.getByLabel("tool").fill("refund");
  await waitUntil(async () => assert.equal(await page.locator("tbody tr").count(), 2));
  await waitForText("night shift");
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Export CSV" }).click();
  assert.match(readFileSync(await (await download).path(), "utf8"), /refund/);
});

test("simulates a step ceiling on past runs", async () => {
  await openPage("Try a ceiling");
  await page.getByLabel("Steps").fill("1");
  await waitForText(/With a ceiling of 1 step, [1-9]\d*% of past runs would have been cut, saving \$0\.40/);
});

test("renders names and arguments from agents and models as text on every page", async () => {
  const run = `a/b?c#%${HTML_INJECTION}`;
  const headers = { "X-Loopcurb-User": HTML_INJECTION, "X-Loopcurb-Session": HTML_INJECTION };
  const pendingResponse = sendStep(run, {
    tool: `refund${HTML_INJECTION}`,
    text: "\u202egpj.exe",
    model: HTML_INJECTION,
    headers,
  });
  await openPage("Approvals");
  await waitForText(`refund${HTML_INJECTION}`);
  await waitForText("\\u{202e}gpj.exe");
  await page.getByRole("button", { name: "Approve" }).click();
  await pendingResponse;
  for (const name of ["Overview", "Audit", "Runs"]) {
    await openPage(name);
    await page.getByRole("link", { name: run }).waitFor();
    assert.equal(await page.locator("main img").count(), 0);
  }
  await page.getByRole("link", { name: run }).click();
  await waitForText(`user ${HTML_INJECTION}`);
  assert.equal(await page.locator("main img").count(), 0);
  assert.deepEqual(browserErrors, []);
});

test("blocks HTML parsing of strings through the Trusted Types policy", async () => {
  const insertMarkup = () => document.createRange().createContextualFragment("<b>");
  await assert.rejects(page.evaluate(insertMarkup), /TrustedHTML/);
});
