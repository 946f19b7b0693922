// Runs every scenario with every client library, with and without streaming. Directives in a user message script the
// simulated model: see follow_directives in include/loopcurb/sim/model.hpp.
import assert from "node:assert/strict";
import { after, describe, it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { adapters } from "./adapters.js";
import { waitUntil, startServers } from "./servers.js";

const CLOSING_MESSAGE = /That is as far as this run may go\.$/;
const LONGER_THAN_KEEP_ALIVE_MS = 6500;

const servers = await startServers();
after(servers.stopServers);

async function assertNextMessageSucceeds({ sendMessage, executedTools }) {
  executedTools.length = 0;
  assert.equal(await sendMessage("steps=1"), "Done after 1 steps.");
  assert.deepEqual(executedTools, ["lookup"]);
}

/** Expects three steps, then one refusal that names max_steps and that the client does not retry. */
async function assertRefusedOnce({ sendMessage, listRecords }) {
  await assert.rejects(sendMessage("stubborn"), ({ message }) => message.includes("max_steps"));
  const calls = await waitUntil("the refusal", async () => {
    const listedCalls = (await listRecords("calls")).calls;
    return listedCalls.some((call) => call.status === 402) && listedCalls;
  });
  assert.deepEqual(calls.map((call) => call.status).sort(), [200, 200, 200, 402]);
}

const expectClosingMessage = (directives, expectedToolCount) => async (client) => {
  assert.match(await client.sendMessage(directives), CLOSING_MESSAGE);
  assert.equal(client.executedTools.length, expectedToolCount);
  await assertNextMessageSucceeds(client);
};

const scenarios = [
  {
    name: "forwards a tool loop within the limits",
    team: "open",
    async check(client) {
      assert.equal(await client.sendMessage("steps=3 call=lookup call=refund"), "Done after 3 steps.");
      assert.equal(client.executedTools.length, 6);
      await assertNextMessageSucceeds(client);
    },
  },
  { name: "at_limit: error raises a client error without a retry", team: "error", check: assertRefusedOnce },
  { name: "at_limit: wrap_up obtains a final answer", team: "wrap_up", check: expectClosingMessage("forever", 2) },
  {
    name: "at_limit: wrap_up ends the run when the model ignores the wrap-up",
    team: "wrap_up",
    check: expectClosingMessage("stubborn", 2),
  },
  {
    name: "at_limit: message ends the run with the closing message",
    team: "message",
    check: expectClosingMessage("stubborn", 3),
  },
  {
    name: "refuses instead of wrapping up when the output has a JSON schema",
    team: "wrap_up",
    json: true,
    check: assertRefusedOnce,
  },
  {
    name: "does not execute a denied tool call",
    team: "deny",
    async check(client) {
      assert.match(await client.sendMessage("call=refund"), /refund/);
      assert.deepEqual(client.executedTools, []);
      await assertNextMessageSucceeds(client);
    },
  },
  {
    name: "executes an allowed tool call in the same response as a denied one",
    team: "deny",
    async check(client) {
      assert.match(await client.sendMessage("call=refund call=lookup interleave"), /Done after 1 steps\.$/);
      assert.deepEqual(client.executedTools, ["lookup"]);
      await assertNextMessageSucceeds(client);
    },
  },
  {
    name: "executes an approved tool call once, after a wait longer than the keep-alive interval",
    team: "ask",
    async check(client) {
      async function approveAfterKeepAlive() {
        const { id } = await waitUntil(
          "the approval",
          async () => (await client.listRecords("approvals")).approvals[0],
        );
        await sleep(LONGER_THAN_KEEP_ALIVE_MS);
        assert.deepEqual(client.executedTools, []);
        await servers.callAdminApi(`approvals/${id}/approve`, "POST");
      }
      const [text] = await Promise.all([client.sendMessage("call=refund"), approveAfterKeepAlive()]);
      assert.equal(text, "Done after 1 steps.");
      assert.deepEqual(client.executedTools, ["refund"]);
      await assertNextMessageSucceeds(client);
      const audit = (await client.listRecords("tool-calls")).tool_calls;
      assert.equal(audit.find((call) => call.tool === "refund").outcome, "ran");
    },
  },
];

for (const [index, { name, team, json = false, check }] of scenarios.entries()) {
  describe(name, { concurrency: true }, () => {
    for (const [library, adapter] of Object.entries(adapters)) {
      for (const stream of [false, true]) {
        const label = stream ? `${library}-streamed` : library;
        it(label, { timeout: 90_000 }, async () => {
          const agent = `${label}-${index}`;
          const executedTools = [];
          const runTool = (tool) => `Result ${executedTools.push(tool)}`;
          const url = `${servers.proxyUrl}/t/${team}/a/${agent}`;
          const sendMessage = adapter({ url, stream, json, runTool, pythonUrl: servers.pythonUrl });
          await check({
            sendMessage,
            executedTools,
            listRecords: (resource) => servers.callAdminApi(`${resource}?team=${team}&agent=${agent}`),
          });
        });
      }
    }
  });
}

it("the provider receives no invalid request", async () => {
  const { invalid, last_complaint } = await servers.getProviderCounts();
  assert.equal(invalid, 0, last_complaint);
});
