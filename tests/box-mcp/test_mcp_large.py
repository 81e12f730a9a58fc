"""Large and awkward messages through `box mcp serve`, a hosted server's supervisor and `box langbot serve`."""

import json

import pytest
from test_mcp_hosting import add, add_raw
from test_mcp_serve import Http, Stdio, message, serve  # noqa: F401

from harness import proc_file, wait_until
from langbot_client import Server
from mcp_server import LEGACY

# ruff: noqa: F811

pytestmark = pytest.mark.users("user")
ECHO = 'answer(result={"content": [], "structuredContent": request["params"]["arguments"]})'


def skip_if_sanitized(box):
    if b"__asan_init" in (box.bin / "box-mcp").read_bytes():
        pytest.skip("AddressSanitizer holds on to freed memory")


def private_mib(pid):
    status = proc_file(pid, "status").decode()
    return int(status.split("RssAnon:")[1].split()[0]) >> 10


@pytest.mark.parametrize("transport", [Stdio, Http])
def test_a_payload_of_any_number_of_values_passes_whole(box, serve, transport):
    add_raw(box, ECHO)
    sent = {"rows": [[]] * 600_000, "exact": [2**70, 3, 0.1], "text": ' a\n"\\ \u4e2d'}
    assert serve(transport).call("srv__echo", **sent)["structuredContent"] == sent
    assert box.json("mcp", "call", "srv", "echo", "-", stdin=json.dumps(sent))["structuredContent"] == sent


def test_line_breaks_in_a_payload_do_not_split_the_message(box, serve):
    add_raw(box, ECHO)
    body = json.dumps(message(LEGACY, 1, "tools/call", name="srv__echo", arguments={"a": ["\ud83d"]}), indent="\r")
    assert json.loads(serve(Http).post(body.encode()).body)["result"]["structuredContent"] == {"a": ["\ufffd"]}


@pytest.mark.parametrize("bad", ["[1,]", "[01]", "[tru]", '{"a" 1}', '["\\\\x"]', "[1.]", "{1:1}", "[1 2]"])
def test_a_malformed_payload_fails_its_own_call(box, serve, bad):
    line = f"""'{{"jsonrpc":"2.0","id":%d,"result":{{"structuredContent":{{"a":{bad},"b":"%s"}}}}}}'"""
    add_raw(box, f'print({line} % (id, "x" * 20000), flush=True)')
    assert "not valid JSON" in serve(Stdio).call("srv__any")["content"][0]["text"]


def test_too_many_values_elsewhere_are_refused_unparsed(box, serve):
    add_raw(box, 'answer(result={"content": [0] * 600_000})')
    client, many = serve(Stdio), [0] * 600_000
    assert "more than 500000 values" in client.ask("ping", many=many)["error"]["message"]
    assert client.call("read", path=many)["structuredContent"]["code"] == "too_large"
    assert "more than 500000 values" in client.call("srv__any")["content"][0]["text"]
    assert box.json("mcp", "import", "-", stdin=json.dumps(many * 2), status=1)["code"] == "too_large"


@pytest.mark.parametrize("transport", [Stdio, Http])
def test_the_memory_of_a_large_message_is_given_back(box, serve, transport):
    skip_if_sanitized(box)
    add(box)
    client = serve(transport)
    assert len(client.call("srv__table", count=100_000)["structuredContent"]["rows"]) == 100_000
    assert client.result("ping", many=[{"a": 1}] * 200_000) == {}
    wait_until(lambda: all(private_mib(pid) < 8 for pid, line in box.processes().items() if "mcp" in line.split()[0]))


def test_the_langbot_server_gives_it_back_too(box):
    skip_if_sanitized(box)
    server = Server(box)
    client = server.connect()
    client.call("__ping", {"many": [{}] * 45_000})
    wait_until(lambda: private_mib(server.process.pid) < 4)
    client.close()
    server.stop()
