"""HTTP server that sends messages through the Python client libraries for adapters.js. Prints its URL."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import openai

TOOLS = ["lookup", "refund"]
MAX_STEPS = 10


def make_schema(key):
    properties = {key: {"type": "string"}}
    return {"type": "object", "properties": properties, "required": [key], "additionalProperties": False}


def send_with_openai(command, history, run_tool):
    client = openai.OpenAI(base_url=f"{command['url']}/openai/v1", api_key="sim-key")
    tools = [{"type": "function", "function": {"name": name, "parameters": make_schema("key")}} for name in TOOLS]
    request = {"model": "gpt-6.2-sol", "messages": history, "tools": tools}
    if command["json"]:
        request["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "a", "schema": make_schema("answer")},
        }

    for _ in range(MAX_STEPS):
        if command["stream"]:
            with client.chat.completions.stream(**request) as stream:
                completion = stream.get_final_completion()
        else:
            completion = client.chat.completions.create(**request)
        message = completion.choices[0].message
        history.append(message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            history.append({"role": "tool", "tool_call_id": call.id, "content": run_tool(call.function.name)})
    raise RuntimeError("the tool loop exceeded MAX_STEPS")


def send_with_anthropic(command, history, run_tool):
    def make_tool(name):
        def call_tool(key: str) -> str:
            return run_tool(name)

        return anthropic.beta_tool(call_tool, name=name, description=name)

    client = anthropic.Anthropic(base_url=f"{command['url']}/anthropic", api_key="sim-key")
    output = {"output_config": {"format": {"type": "json_schema", "schema": make_schema("answer")}}}
    runner = client.beta.messages.tool_runner(
        model="claude-sonnet-5-6",
        max_tokens=4096,
        thinking={"type": "adaptive"},
        messages=list(history),
        tools=[make_tool(name) for name in TOOLS],
        stream=command["stream"],
        max_iterations=MAX_STEPS,
        **(output if command["json"] else {}),
    )
    for step in runner:
        message = step.get_final_message() if command["stream"] else step
        history.append({"role": "assistant", "content": message.content})
        if results := runner.generate_tool_call_response():
            history.append(results)
    return "".join(block.text for block in message.content if block.type == "text")


ADAPTERS = {"openai": send_with_openai, "anthropic": send_with_anthropic}
histories: dict[str, list[object]] = {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        command = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        history = histories.setdefault(command["conversation"], [])
        history.append({"role": "user", "content": command["text"]})
        executed_tools = []

        def run_tool(name):
            executed_tools.append(name)
            return f"Result {len(executed_tools)}"

        try:
            outcome = {"text": ADAPTERS[command["adapter"]](command, history, run_tool)}
        except (openai.APIError, anthropic.APIError) as error:
            outcome = {"error": error.message}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({**outcome, "executedTools": executed_tools}).encode())


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
