"""The conformance suite's client: it adds the URL to box, and uses all that `box mcp serve` then offers of it."""

import itertools
import json
import os
import subprocess
import sys

box, url = sys.argv[1:]
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
}
ids = itertools.count(1)


def ask(method, **params):
    request = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params | {"_meta": META}}
    print(json.dumps(request), file=gateway.stdin, flush=True)
    reply = next(message for message in map(json.loads, gateway.stdout) if message.get("id") == request["id"])
    print(reply, file=sys.stderr)
    return reply.get("result", {})


def call(name, arguments):
    result = ask("tools/call", name=f"far__{name}", arguments=arguments)
    if result.get("resultType") == "input_required":
        answers = {key: {"action": "accept", "content": {"confirmed": True}} for key in result["inputRequests"]}
        state = {key: result[key] for key in result.keys() & {"requestState"}}
        ask("tools/call", name=f"far__{name}", arguments=arguments, inputResponses=answers, **state)


def use_everything():
    tools = {tool["name"][5:]: tool for tool in ask("tools/list")["tools"] if tool["name"].startswith("far__")}
    schemas = [tool["inputSchema"] for tool in tools.values()]
    usual = {"add_numbers": {"a": 1, "b": 2}, "json_schema_echo": {"schema": schemas and schemas[0]}}
    asked = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")).get("toolCalls")
    for each in asked or [{"name": name, "arguments": usual.get(name, {})} for name in tools]:
        call(**each)
    for resource in ask("resources/list").get("resources", []):
        ask("resources/read", uri=resource["uri"])
    for prompt in ask("prompts/list").get("prompts", []):
        ask("prompts/get", name=prompt["name"])


subprocess.run([box, "mcp", "add", "far", "--force", "--url", url], check=True)
subprocess.run([box, "mcp", "start", "far"], check=True)
with subprocess.Popen([box, "mcp", "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as gateway:
    use_everything()
subprocess.run([box, "mcp", "stop", "far"], check=True)
