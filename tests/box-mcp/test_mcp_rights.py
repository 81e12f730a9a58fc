"""What `box mcp serve` offers, what ends with it, and what a hosted server keeps."""

import json

import pytest
from test_mcp_hosting import add, add_raw
from test_mcp_serve import Http, Stdio, exec_message, serve  # noqa: F401

from harness import PATIENCE, wait_until
from mcp_server import LEGACY

# ruff: noqa: F811

pytestmark = pytest.mark.users("user")
WRITERS = {"write", "edit", "register_skill"}
SHELL = (
    'import subprocess; text = subprocess.getoutput(request["params"]["arguments"]["script"]); '
    'answer(result={"content": [{"type": "text", "text": text}]})'
)


def in_server(box, script, *flags):
    return box.out("mcp", "call", "srv", "sh", json.dumps({"script": script}), *flags).strip()


@pytest.mark.users("root", "user")
def test_a_home_lasts_until_the_server_is_removed(box):
    add_raw(box, SHELL)
    assert in_server(box, "echo one >~/memory; echo two >here; chmod 755 ~") == ""
    box.out("mcp", "stop", "srv")
    assert in_server(box, "cat ~/memory here") == "one\ntwo"
    add_raw(box, SHELL, "--force", "-e", "NEW=1")
    assert in_server(box, "echo $NEW; cat ~/memory") == "1\none"
    box.out("mcp", "remove", "srv")
    assert not (box.data / ".box/mcp/home/srv").exists()
    add_raw(box, SHELL)
    assert in_server(box, "ls ~") == ""


def test_a_home_is_one_tenants(box):
    for tenant in ("ws-a", "ws-b"):
        add_raw(box, SHELL, "--tenant", tenant)
        assert in_server(box, f"touch ~/{tenant}; ls ~", "--tenant", tenant) == tenant


def test_a_home_is_one_servers_and_outlasts_an_import(box):
    add_raw(box, SHELL)
    in_server(box, "echo one >~/memory")
    program, *args = json.loads((box.data / ".box/mcp/servers.json").read_text())["servers"]["srv"]["command"]
    entry = {"command": program, "args": args}
    box.out("mcp", "import", "--force", "-", stdin=json.dumps({"mcpServers": {"srv": entry, "other": entry}}))
    assert in_server(box, "cat ~/memory") == "one"
    assert box.out("mcp", "call", "other", "sh", '{"script": "ls ~"}').strip() == ""
    assert in_server(box, "touch ~/.cache/mine; ls ~/.cache") == "mine"
    assert box.out("mcp", "call", "other", "sh", '{"script": "ls ~/.cache"}').strip() == ""


@pytest.mark.users("root", "user")
@pytest.mark.parametrize("flags", [(), ("-s", "named")])
@pytest.mark.parametrize("transport", [Stdio, Http])
def test_a_command_ends_with_its_killed_server_and_is_logged(box, transport, flags):
    client = transport(box, *flags)
    (client.send if transport is Stdio else client.start)(exec_message(LEGACY, 1, "sleep 801; touch late"))
    wait_until(lambda: box.running("sleep 801"))
    client.process.kill()
    client.process.wait(PATIENCE)
    wait_until(lambda: not box.running("sleep 801"))
    wait_until(lambda: "sleep 801" in box.out("log", "--json"))
    assert not (box.workspace / "late").exists()
    for connection in getattr(client, "connections", []):
        connection.close()


def test_background_jobs_end_with_their_own_server_only(box, serve):
    killed, other, named = Stdio(box), serve(Stdio), Stdio(box, "-s", "kept")
    for number, client in enumerate([killed, other, named]):
        assert not client.call("exec", command=f"sleep 81{number} >/dev/null 2>&1 &")["isError"]
        wait_until(lambda number=number: box.running(f"sleep 81{number}"))
    for client in (named, killed):
        client.process.kill()
        client.process.wait(PATIENCE)
    wait_until(lambda: not box.running("sleep 810"))
    assert box.running("sleep 811") and box.running("sleep 812")


def servers_in(client):
    return {name.split("__")[0] for name in client.tools() if "__" in name}


def wait_for_servers(client, names):
    """A list leaves out a server that a busy machine is slow to start."""
    wait_until(lambda: servers_in(client) >= names, f"the tools of {names}")
    assert servers_in(client) == names


def test_a_read_only_or_offline_server_offers_nothing_that_escapes_it(box, serve):
    shared = box.mkdir(box.root / "shared")
    add(box, name="closed", flags=["--network", "off"])
    add(box, name="online")
    add(box, name="listed", flags=["--allow-host", "a.test"])
    add(box, name="mounts", flags=["--network", "off", "--mount", f"{shared}:/data:rw"])
    add(box, name="works", flags=["--network", "off", "-w", shared])
    locked = serve(Stdio, "--profile", "offline_readonly")
    wait_for_servers(locked, {"closed"})
    assert not WRITERS & set(locked.tools())
    for tool, cause in [("register_skill", "read-only"), ("mounts__echo", "read-only"), ("online__echo", "offline")]:
        assert cause in locked.ask("tools/call", name=tool, arguments={})["error"]["message"]
    assert [each["name"] for each in box.json("mcp", "list")["servers"] if each["state"] != "stopped"] == ["closed"]
    assert not locked.call("exec", command="true")["isError"]
    offline = serve(Http, "--network", "off")
    wait_for_servers(offline, {"closed", "mounts", "works"})
    assert set(offline.tools()) > WRITERS
    wait_for_servers(serve(Stdio, "--profile", "offline_readonly", "--servers", "online"), {"online"})
    wait_for_servers(serve(Stdio), {"closed", "online", "listed", "mounts", "works"})


def test_a_server_with_an_allow_list_offers_nothing_that_reaches_further(box, serve):
    within = {"same": "a.test", "port": "a.test:443", "beneath": "x.b.test", "narrower": "*.x.b.test"}
    beyond = {"other": "c.test", "ssh": "a.test:22", "wider": "*.a.test", "top": "b.test", "both": "d.test"}
    for name, host in (within | beyond).items():
        add(box, name=name, flags=["--allow-host", host])
    add(box, name="closed", flags=["--network", "off"])
    add(box, name="online")
    flags = ("--allow-host", "a.test", "--allow-host", "*.b.test", "--allow-host", "d.test:443")
    client = serve(Stdio, *flags)
    wait_for_servers(client, {"closed", *within})
    assert "does not list" in client.ask("tools/call", name="online__echo", arguments={})["error"]["message"]
    wait_for_servers(serve(Stdio, *flags, "--servers", "online"), {"online"})


def test_a_server_with_the_public_network_offers_nothing_that_reaches_private_hosts(box, serve):
    public = ["--network", "public", "--allow-host"]
    within = {"usual": [], "listed": ["--allow-host", "a.test"], "same": [*public, "db.test:5432"]}
    beyond = {"host": ["--network", "on"], "lan": ["--allow-host", "10.0.0.1"], "more": [*public, "a.test"]}
    for name, flags in (within | beyond).items():
        add(box, name=name, flags=flags)
    wait_for_servers(serve(Stdio, *public, "db.test:5432"), set(within))


def test_a_server_that_joins_a_read_only_session_is_read_only(box, serve):
    box.sh("true", "-s", "locked", "--profile", "offline_readonly")
    assert not WRITERS & set(serve(Stdio, "-s", "locked").tools())


@pytest.mark.parametrize("transport", [Stdio, Http])
def test_named_tools_are_the_only_ones(box, serve, transport):
    add(box, name="one")
    add(box, name="two")
    client = serve(transport, "--profile", "offline_readonly", "--tools", "register_skill,one__echo", "--tools", "glob")
    wait_for_servers(client, {"one"})
    assert set(client.tools()) == {"register_skill", "glob", "one__echo"}
    assert client.call("one__echo", text="hi")["content"][0]["text"] == "hi"
    assert not client.call("glob", pattern="*")["isError"]
    for tool in ("exec", "one__env", "two__echo"):
        assert "--tools" in client.ask("tools/call", name=tool, arguments={})["error"]["message"]
    box.out("mcp", "start", "two")
    assert {"two__echo", "two__env"} < set(serve(transport, "--tools", "two__*").tools())


def test_tools_narrows_the_schemas_and_the_calls(box):
    assert [tool["name"] for tool in box.json("tools", "--tools", "grep,read")["tools"]] == ["read", "grep"]
    refusal = box.json("call", "write", "--tools", "read", stdin='{"path": "a", "content": ""}', status=1)
    assert refusal["code"] == "permission_denied" and not (box.workspace / "a").exists()
    assert box.json("call", "glob", "--tools", "glob", stdin='{"pattern": "*"}')["ok"]
    for command in (["tools"], ["call", "read"], ["mcp", "serve"]):
        assert '"raed"' in box.json(*command, "--tools", "raed", stdin="{}", status=2)["error"]


def test_a_lasting_home_counts_towards_the_disk_cap(box):
    add_raw(box, SHELL, "--disk", "2")
    box.run("mcp", "call", "srv", "sh", json.dumps({"script": "head -c 8000000 /dev/zero >~/big; sleep 802"}))
    assert (box.data / ".box/mcp/home/srv/big").exists() and not box.running("sleep 802")
