// Each adapter uses one client library as its documentation shows, with its default retries. Its options are:
//   url      the proxy's base URL, without the upstream name
//   stream   whether responses are streamed
//   json     whether the output must match a JSON schema
//   runTool  called with a tool's name each time the library executes that tool
// It returns a function that sends the conversation's next user message and resolves to the final text.
import { randomUUID } from "node:crypto";

import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { betaZodOutputFormat, betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { GoogleGenAI } from "@google/genai";
import { ChatAnthropic } from "@langchain/anthropic";
import { MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import * as agents from "@openai/agents";
import * as ai from "ai";
import * as langchain from "langchain";
import OpenAI from "openai";
import { zodResponseFormat, zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";

const TOOLS = ["lookup", "refund"];
const Arguments = z.object({ key: z.string() });
const Answer = z.object({ answer: z.string() });
const parameters = z.toJSONSchema(Arguments);
const apiKey = "sim-key";
const [GPT, CLAUDE, GEMINI] = ["gpt-6.2-sol", "claude-sonnet-5-6", "gemini-3.8-flash"];
/** Ends a tool loop that the proxy failed to end. */
const MAX_STEPS = 10;

agents.setTracingDisabled(true);

// Some libraries download resources, such as a tokenizer. Requests to any host but loopback are blocked.
const realFetch = globalThis.fetch;
globalThis.fetch = async (input, options) => {
  const { hostname } = new URL(input.url ?? input);
  if (hostname !== "127.0.0.1") throw new Error(`a library tried to call ${hostname}`);
  return realFetch(input, options);
};

const createOpenaiClient = (url) => new OpenAI({ baseURL: `${url}/openai/v1`, apiKey });

function createOpenaiChatAdapter({ url, stream, json, runTool }) {
  const client = createOpenaiClient(url);
  const tools = TOOLS.map((name) => ({
    type: "function",
    function: { name, description: name, parameters, strict: true, function: () => runTool(name) },
  }));
  const format = json ? { response_format: zodResponseFormat(Answer, "answer") } : {};
  let history = [];
  return async (content) => {
    const runner = client.chat.completions.runTools(
      { model: GPT, messages: [...history, { role: "user", content }], tools, stream, ...format },
      { maxChatCompletions: MAX_STEPS },
    );
    const text = await runner.finalContent();
    history = runner.messages;
    return text;
  };
}

function createOpenaiResponsesAdapter({ url, stream, json, runTool }) {
  const { responses } = createOpenaiClient(url);
  const tools = TOOLS.map((name) => ({ type: "function", name, parameters }));
  const format = json ? { text: { format: zodTextFormat(Answer, "answer") } } : {};
  let previousResponseId;
  return async (input) => {
    for (let step = 0; step < MAX_STEPS; step++) {
      const body = {
        model: GPT,
        reasoning: { effort: "low" },
        input,
        tools,
        previous_response_id: previousResponseId,
        ...format,
      };
      const response = await (stream ? responses.stream(body).finalResponse() : responses.parse(body));
      previousResponseId = response.id;
      input = response.output
        .filter((item) => item.type === "function_call")
        .map(({ call_id, name }) => ({ type: "function_call_output", call_id, output: runTool(name) }));
      if (input.length === 0) return response.output_text;
    }
    throw new Error("the tool loop exceeded MAX_STEPS");
  };
}

function createAnthropicThreadAdapter({ url, stream, json, runTool }) {
  const thread = new Anthropic({ baseURL: `${url}/anthropic`, apiKey }).beta.messages.thread({
    model: CLAUDE,
    max_tokens: 4096,
    thinking: { type: "adaptive" },
    tools: TOOLS.map((name) =>
      betaZodTool({ name, description: name, inputSchema: Arguments, run: () => runTool(name) }),
    ),
    ...(json ? { output_config: { format: betaZodOutputFormat(Answer) } } : {}),
  });
  return async (content) => {
    thread.append({ role: "user", content });
    const message = await thread.toolRunner({ stream, max_iterations: MAX_STEPS }).runUntilDone();
    return message.content.map((block) => block.text ?? "").join("");
  };
}

function createGoogleChatAdapter({ url, stream, json, runTool }) {
  const callable = {
    tool: async () => ({ functionDeclarations: TOOLS.map((name) => ({ name, parametersJsonSchema: parameters })) }),
    callTool: async (calls) =>
      calls.map(({ id, name }) => ({ functionResponse: { id, name, response: { output: runTool(name) } } })),
  };
  const format = json ? { responseMimeType: "application/json", responseJsonSchema: z.toJSONSchema(Answer) } : {};
  const chat = new GoogleGenAI({ apiKey, httpOptions: { baseUrl: `${url}/gemini` } }).chats.create({
    model: GEMINI,
    config: { tools: [callable], ...format },
  });
  const getText = (response) => response.candidates[0].content.parts.map((part) => part.text ?? "").join("");
  return async (message) => {
    if (!stream) return getText(await chat.sendMessage({ message }));
    return (await Array.fromAsync(await chat.sendMessageStream({ message }), getText)).join("");
  };
}

function createOpenaiAgentsAdapter({ url, stream, json, runTool }) {
  const agent = new agents.Agent({
    name: "tester",
    model: new agents.OpenAIResponsesModel(createOpenaiClient(url), GPT),
    modelSettings: { reasoning: { effort: "low" } },
    tools: TOOLS.map((name) =>
      agents.tool({ name, description: name, parameters: Arguments, execute: () => runTool(name) }),
    ),
    ...(json ? { outputType: Answer } : {}),
  });
  let history = [];
  return async (text) => {
    const result = await agents.run(agent, [...history, agents.user(text)], { stream, maxTurns: MAX_STEPS });
    await result.completed;
    history = result.history;
    return result.finalOutput;
  };
}

const makeLangGraphAdapter =
  (makeModel) =>
  ({ url, stream, json, runTool }) => {
    const agent = langchain.createAgent({
      model: makeModel(url),
      tools: TOOLS.map((name) => langchain.tool(() => runTool(name), { name, description: name, schema: Arguments })),
      checkpointer: new MemorySaver(),
      ...(json ? { responseFormat: langchain.providerStrategy(Answer) } : {}),
    });
    return async (content) => {
      const streamMode = stream ? ["values", "messages"] : ["values"];
      const config = { streamMode, configurable: { thread_id: "1" } };
      const events = await Array.fromAsync(await agent.stream({ messages: [{ role: "user", content }] }, config));
      const [, state] = events.findLast(([mode]) => mode === "values");
      return state.messages.at(-1).text;
    };
  };

const makeVercelAdapter =
  (makeModel) =>
  ({ url, stream, json, runTool }) => {
    const settings = {
      model: makeModel(url),
      tools: Object.fromEntries(
        TOOLS.map((name) => [name, ai.tool({ inputSchema: Arguments, execute: () => runTool(name) })]),
      ),
      stopWhen: ai.stepCountIs(MAX_STEPS),
      ...(json ? { output: ai.Output.object({ schema: Answer }) } : {}),
    };
    const messages = [];
    return async (content) => {
      messages.push({ role: "user", content });
      let failure;
      const onError = ({ error }) => (failure = error);
      const result = stream
        ? ai.streamText({ ...settings, messages, onError })
        : await ai.generateText({ ...settings, messages });
      await result.consumeStream?.();
      if (failure) throw failure;
      messages.push(...(await result.responseMessages));
      return result.text;
    };
  };

/** Drives an adapter of python_clients.py. */
const makePythonAdapter =
  (adapter) =>
  ({ url, stream, json, runTool, pythonUrl }) => {
    const conversation = randomUUID();
    return async (text) => {
      const body = JSON.stringify({ conversation, adapter, url, stream, json, text });
      const outcome = await (await fetch(pythonUrl, { method: "POST", body })).json();
      outcome.executedTools.forEach((name) => runTool(name));
      if (outcome.error) throw new Error(outcome.error);
      return outcome.text;
    };
  };

export const adapters = {
  "openai-chat": createOpenaiChatAdapter,
  "openai-responses": createOpenaiResponsesAdapter,
  "anthropic-thread": createAnthropicThreadAdapter,
  "google-genai": createGoogleChatAdapter,
  "openai-agents": createOpenaiAgentsAdapter,
  "langgraph-openai": makeLangGraphAdapter(
    (url) => new ChatOpenAI({ model: GPT, apiKey, configuration: { baseURL: `${url}/openai/v1` } }),
  ),
  "langgraph-anthropic": makeLangGraphAdapter(
    (url) => new ChatAnthropic({ model: CLAUDE, apiKey, anthropicApiUrl: `${url}/anthropic` }),
  ),
  "vercel-openai": makeVercelAdapter((url) => createOpenAI({ baseURL: `${url}/openai/v1`, apiKey })(GPT)),
  "vercel-anthropic": makeVercelAdapter((url) => createAnthropic({ baseURL: `${url}/anthropic/v1`, apiKey })(CLAUDE)),
  "vercel-google": makeVercelAdapter((url) =>
    createGoogleGenerativeAI({ baseURL: `${url}/gemini/v1beta`, apiKey })(GEMINI),
  ),
  "python-openai": makePythonAdapter("openai"),
  "python-anthropic": makePythonAdapter("anthropic"),
};
