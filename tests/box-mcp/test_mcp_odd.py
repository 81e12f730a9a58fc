"""A hosted server that puts a value of the wrong kind in each place of its messages ends nothing but a call."""

import json

import pytest
from test_mcp_serve import HELLO, Stdio, serve  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.users("user")
# It says the lines of a call, and then answers that and the lists with the call's reply.
PARROT = """
import json, os, sys
process = {"description": os.urandom(8).hex()}
reply, able = {}, dict.fromkeys(["tools", "resources", "prompts", "logging", "tasks"], {"subscribe": True})
for request in map(json.loads, sys.stdin):
    if {"id", "method"} - request.keys():
        continue
    given = request.get("params", {}).get("arguments", {})
    for line in given.get("lines", []):
        print(json.dumps({"jsonrpc": "2.0"} | line))
    reply = given.get("reply", reply)
    own = {"initialize": {"protocolVersion": "2025-11-25", "capabilities": able}, "prompts/get": process}
    answer = {"result": own[request["method"]]} if request["method"] in own else {"result": {}} | reply
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
"""
ODD = [None, -1, "a\0b", [None], {}]
SAID = {"uri": "n://1", "level": "error", "logger": "l", "data": 1, "requestId": 1, "progressToken": 5, "_meta": {}}
UNASKED = ["message", "progress", "cancelled", "resources/updated", "tools/list_changed", "subscriptions/acknowledged"]
LINES = [{"method": f"notifications/{name}", "params": SAID} for name in UNASKED] + [
    {"id": "q", "method": "elicitation/create", "params": {"mode": "url"}},
    {"id": "q", "method": "sampling/createMessage", "params": {"tools": []}},
    {"id": "q", "method": "roots/list"},
]
ITEM = {"name": "a", "uri": "n://1", "inputSchema": {"properties": {"a": {}}}, "arguments": [{"name": "a"}]}
LINK = {"type": "resource_link", "uri": "n://1", "resource": {"uri": "n://1"}}
REPLIES = [
    {"result": {"content": [LINK], "contents": [LINK], "isError": True, "structuredContent": {}, "_meta": {}}},
    {"result": {"tools": [ITEM | {"execution": {"taskSupport": "required"}}], "task": {"taskId": "t"}}},
    {"result": {"resources": [ITEM], "prompts": [ITEM]}},
    {"result": {"resultType": "input_required", "inputRequests": {"a": {"method": "x"}}, "requestState": "s"}},
    {"error": {"code": -32602, "message": "no", "data": {"uri": "n://1"}}},
]


def spoilt(value):
    """Each copy of the value in which one part is odd."""
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else []
    for key, part in parts:
        for other in *ODD, *spoilt(part):
            copy = value.copy()
            copy[key] = other
            yield copy


def test_odd_messages_end_neither_serve_nor_the_supervisor(box, serve):
    box.out("mcp", "add", "odd", "--", "/usr/bin/python3", "-c", PARROT)
    client = serve(Stdio)
    client.result("initialize", **HELLO | {"capabilities": {"roots": {}, "sampling": {}, "elicitation": {"url": {}}}})
    client.result("resources/subscribe", uri="box://odd/n://1")
    process = client.result("prompts/get", name="odd__a")
    for line in LINES:
        assert client.call("odd__a", lines=list(spoilt(line)), reply={}) == {}
    for reply in (each for whole in REPLIES for each in spoilt(whole)):
        client.ask("tools/call", name="odd__a", arguments={"reply": reply})
        client.ask("resources/read", uri="box://odd/n://1")
        for kind in {"tools", "resources", "prompts"} & set(json.dumps(reply).split('"')):
            assert kind in client.result(f"{kind}/list")
    assert client.call("odd__a", reply={}) == {}
    assert client.result("prompts/get", name="odd__a") == process
