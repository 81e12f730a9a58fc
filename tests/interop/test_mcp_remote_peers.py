"""box as a client over HTTP: the conformance suite's client scenarios, and real servers. See docs/mcp.md."""

import json
import re
import socket

import pytest
from mcp_peers import LEGACY, MODERN, NODE_ENV, Client, host, kit_fixture, serve_http  # noqa: F401

import harness

pytestmark = pytest.mark.users("user")

# Whatever else the suite lists is run.
DOES_NOT_APPLY = (
    "auth/",  # box sends headers, and does not log in
    "sep-2640-",  # box does not load a hosted server's skills
    "elicitation-sep1034-",  # it is box's client that fills in a form
)


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_client_conformance(box, kit, version):
    suite = kit.program("conformance")
    listed = kit.spawn_node(box, suite, "list", "--client").communicate()[0].decode()
    names = [name for name in re.findall(rf"- (\S+) \[.*{version}", listed) if not name.startswith(DOES_NOT_APPLY)]
    assert "tools_call" in names
    faults = []
    for name in names:
        results = box.home / name
        command = f"/usr/bin/python3 {kit.root / 'remote-client.py'} {box.bin / 'box'}"
        choice = ["--scenario", name, "--spec-version", version, "--output-dir", results]
        kit.spawn_node(box, suite, "client", "--command", command, *choice).communicate(timeout=60)
        [path] = results.glob("*/checks.json")
        checks = json.loads(path.read_text())
        faults += [
            (name, each["id"], each.get("errorMessage")) for each in checks if each["status"] in ("FAILURE", "WARNING")
        ]
        if not any(check["status"] == "SUCCESS" for check in checks):
            faults.append((name, "nothing passed", path.with_name("stderr.txt").read_text()))
    assert faults == []


def test_box_is_a_remote_server_of_the_newer_era(box, kit):
    target = serve_http(box)
    host(box, "far", "--url", target["url"], "--header", f"Authorization: Bearer {target['token']}")
    assert box.json("mcp", "start", "far")["protocol_version"] == MODERN
    caller = box.spawn("mcp", "call", "far", "exec", '{"command": "sleep 831"}')
    harness.wait_until(lambda: box.running("sleep 831"))
    caller.kill()
    harness.wait_until(lambda: not box.running("sleep 831"))


def test_the_reference_server_is_used_across_its_restart(box, kit):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def messages():
        return box.out("mcp", "logs", "far").count("SessionId")

    box.out("mcp", "add", "far", "--url", f"http://localhost:{port}/mcp")
    for _ in range(2):
        words = kit.program("mcp-server-everything"), "streamableHttp"
        server = box.spawn(*words, program=kit.node, env=NODE_ENV | {"PORT": str(port)})
        harness.wait_until(listening)
        assert box.out("mcp", "call", "far", "echo", '{"message": "hi"}') == "Echo: hi\n"
        with Client(box, kit, "typescript-2", command=[box.bin / "box", "mcp", "serve"]) as client:
            assert client.call("far__trigger-long-running-operation", duration=0.3, steps=3)["progress"] == [1, 2, 3]
        # These messages belong to no request, so they come on the GET stream.
        heard = messages()
        box.out("mcp", "call", "far", "toggle-simulated-logging")
        harness.wait_until(lambda heard=heard: messages() > heard)
        server.kill()
        server.wait()
    assert box.out("mcp", "logs", "far").count("starting") == 1
