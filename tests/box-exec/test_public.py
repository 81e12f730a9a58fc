"""What a sandbox reaches of a made-up internet."""

import itertools
import json
import socket

import pytest

from harness import ENCLOSURES
from langbot_client import Server
from world import MACHINE, MACHINE_PUBLIC, METADATA, OTHER_PUBLIC, PRIVATE, PRIVATE6, PUBLIC, PUBLIC6

as_user = pytest.mark.users("user")
PUBLIC_NETWORK = ("--network", "public")


def greet(connection, *_):
    connection.recv(4096)
    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello")


@pytest.mark.parametrize("address", [PUBLIC, PUBLIC6])
def test_a_listed_name_is_reached_on_a_public_address_alone(box, world, address):
    world.names |= {"site.test": [address], "lan.test": [PRIVATE]}
    for place in address, PRIVATE:
        world.serve(greet, place, 80)
    flags = ["--allow-host", "site.test", "--allow-host", "lan.test"]
    assert box.sh("curl -sS site.test", *flags) == "hello"
    assert "not public" in box.sh("curl -sS lan.test", *flags)
    assert "not on the allow-list" in box.sh("curl -sS other.test", *flags)
    assert set(world.queries) == {"site.test", "lan.test"}


def test_the_public_network_reaches_any_public_address_and_port(box, world):
    world.names |= {"site.test": [PUBLIC], "six.test": [PUBLIC6], "mixed.test": [PRIVATE, PUBLIC]}
    port = world.serve(greet, PUBLIC)
    world.serve(greet, PUBLIC6, port)
    world.serve(lambda connection, *_: connection.sendall(b"private"), PRIVATE, port)
    hosts = [*world.names, PUBLIC, f"[{PUBLIC6}]", f"[::ffff:{PUBLIC}]"]
    urls = " ".join(f"'http://{host}:{port}/'" for host in hosts)
    assert box.sh(f"curl -sSg {urls}", *PUBLIC_NETWORK) == "hello" * len(hosts)


def bracket(host):
    return f"[{host}]" if ":" in host else host


def fetch(*hosts, port=80):
    return "curl -sSg --max-time 20 " + " ".join(f"'http://{bracket(host)}:{port}/'" for host in hosts)


def hint_in(text):
    return text[text.index("--network public --allow-host") :].split()[:4]


@pytest.mark.backends(*ENCLOSURES)
def test_nothing_private_and_nothing_of_this_machine_is_reached(box, world):
    reached = []
    served = [*MACHINE, PRIVATE, PRIVATE6, METADATA, "127.0.0.1", "::1"]
    for address in served:
        world.serve(lambda *_, address=address: reached.append(address), address, 80)
    carried = [f"{prefix}{address}" for prefix in ("::ffff:", "64:ff9b::") for address in (PRIVATE, MACHINE_PUBLIC)]
    addresses = [*served, *carried, "2002:b09:2::1", "0.0.0.0", "::", "168.63.129.16", "fd00:ec2::254"]
    world.names |= {f"n{i}.test": [address] for i, address in enumerate(addresses)}
    hosts = [*addresses, *world.names]
    answers = box.sh(fetch(*hosts) + " --noproxy ''", *PUBLIC_NETWORK).splitlines()
    assert [answer[:12] for answer in answers] == ["box: refused"] * len(hosts) and not reached


def test_a_program_that_ignores_the_proxy_is_held_to_the_same_rules(box, world):
    world.names |= {"site.test": [PUBLIC], "lan.test": [PRIVATE]}
    private = [*MACHINE, PRIVATE, PRIVATE6, METADATA]
    for address in PUBLIC, *private:
        world.serve(greet, address, 80)
    script = fetch("site.test", PUBLIC, "lan.test", *private) + " --noproxy '*'"
    result = box.json("exec", *PUBLIC_NETWORK, "-c", script)
    assert result["stdout"].startswith("hello" * 2) and result["stdout"].count("hello") == 2
    assert {"lan.test:80", f"{MACHINE_PUBLIC}:80", f"{METADATA}:80"} <= set(result["refused_hosts"])


def test_an_address_that_the_machine_gains_is_refused_from_then_on(box, world):
    world.serve(greet, PUBLIC, 80)
    world.serve(greet, OTHER_PUBLIC, 80)
    world.serve(greet, "0.0.0.0", 80)
    script = fetch(PUBLIC, OTHER_PUBLIC)
    assert box.sh(script, "-s", "a", *PUBLIC_NETWORK) == "hello" * 2
    for change in ["address", "add", PUBLIC, "dev", "machine"], ["route", "add", "local", OTHER_PUBLIC, "dev", "lo"]:
        world.ip(*change)
    assert box.sh(script, "-s", "a").count("box: refused") == 2


@as_user
def test_a_name_that_changes_its_address_gains_nothing(box, world):
    world.serve(greet, PUBLIC, 80)
    reached = []
    world.serve(lambda *_: reached.append(1), PRIVATE, 80)
    # A lookup asks twice, for A and for AAAA.
    answers = itertools.chain([[PUBLIC]] * 2, itertools.repeat([PRIVATE]))
    world.names["turn.test"] = lambda: next(answers)
    assert box.sh(fetch("turn.test", "turn.test"), *PUBLIC_NETWORK).startswith("hellobox: refused") and not reached


@as_user
@pytest.mark.parametrize("host", ["lan.test", MACHINE_PUBLIC, PRIVATE6])
def test_the_flags_that_a_refusal_names_open_that_service_and_close_nothing(box, world, host):
    world.names["lan.test"] = [PRIVATE]
    for address in PUBLIC, PRIVATE, PRIVATE6, MACHINE_PUBLIC:
        world.serve(greet, address, 8080)
    script = fetch(PUBLIC, host, port=8080)
    result = box.json("exec", "--profile", "network_basic", "-c", script)
    assert result["refused_hosts"] == [f"{bracket(host)}:8080"]
    assert hint_in(result["refusal"]) == hint_in(result["stdout"])
    assert box.sh(script, "--profile", "network_basic", *hint_in(result["refusal"])) == "hello" * 2


@as_user
def test_a_listed_name_may_be_private_but_not_metadata_or_under_a_wildcard(box, world):
    world.names |= {"lan.test": [PRIVATE], "cloud.test": [METADATA], "any.wild.test": [PRIVATE]}
    for address in PRIVATE, METADATA:
        world.serve(greet, address, 80)
    flags = [f"--allow-host={rule}" for rule in ("lan.test", "cloud.test", "*.wild.test")]
    result = box.json("exec", *PUBLIC_NETWORK, *flags, "-c", fetch(*world.names, PRIVATE))
    assert result["stdout"].count("hello") == 1
    assert result["refused_hosts"] == ["cloud.test:80", "any.wild.test:80", f"{PRIVATE}:80"]


@as_user
def test_the_hosts_proxy_is_given_the_address_that_was_checked(box, world):
    asked = []

    def proxy(connection, *_):
        asked.append(connection.recv(4096, socket.MSG_PEEK).decode().split(" HTTP/")[0])
        if asked[-1].startswith("CONNECT"):
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            asked.append(connection.recv(4096, socket.MSG_PEEK).decode().splitlines()[1])
        greet(connection)

    world.names |= {"site.test": [PRIVATE, PUBLIC], "lan.test": [PRIVATE]}
    env = {"all_proxy": f"http://{PRIVATE}:{world.serve(proxy, PRIVATE)}"}
    script = fetch("site.test", "lan.test", "unknown.test", "listed.test")
    result = box.json("exec", *PUBLIC_NETWORK, "--allow-host", "listed.test", "-c", script, env=env)
    assert result["stdout"].count("hello") == 2 and result["refused_hosts"] == ["lan.test:80", "unknown.test:80"]
    assert asked == [f"CONNECT {PUBLIC}:80", "Host: site.test", "GET http://listed.test/"]


@as_user
def test_a_server_is_told_how_to_reach_this_machines_localhost(box, world):
    port = world.serve(greet, "127.0.0.1")
    command = ["--", "sh", "-c", f"curl -sS http://127.0.0.1:{port}/ >&2"]
    refused = box.run("mcp", "run", *command, stdin="\n")
    assert refused.returncode and "hello" not in refused.stderr
    assert "hello" in box.run("mcp", "run", *hint_in(refused.stderr), *command, stdin="\n").stderr
    script = fetch("localhost", port=port)
    flags = hint_in(box.json("exec", *PUBLIC_NETWORK, "-c", script)["network_notice"].replace("PORT", str(port)))
    both = fetch("localhost", "127.0.0.1", port=port)
    assert box.sh(f"{both}; {both} --noproxy '*'", *flags) == "hello" * 4
    assert "network_notice" not in box.json("exec", *PUBLIC_NETWORK, "-c", "false")


@as_user
def test_a_server_that_the_release_stored_moves_to_public_unless_it_said_on(box, world):
    world.serve(greet, PUBLIC, 80)
    world.serve(greet, PRIVATE, 80)
    command = ["sh", "-c", fetch(PUBLIC, PRIVATE) + " >&2; exit 3"]
    options = {"usual": {}, "profile": {"profile": "network_basic"}, "on": {"network": "on"}}
    servers = {
        name: {"command": command, "env": {}, "options": each, "directory": "/", "path": "/usr/bin:/bin"}
        for name, each in options.items()
    }
    box.write(box.data / ".box/mcp/servers.json", json.dumps({"version": 1, "servers": servers}), 0o600)
    for name in "usual", "profile":
        assert hint_in(box.json("mcp", "start", name, status=1)["hint"])[3] == f"{PRIVATE}:80"
        assert "hellobox: refused" in box.out("mcp", "logs", name)
    box.json("mcp", "start", "on", status=1)
    assert "hellohello" in box.out("mcp", "logs", "on")


@as_user
@pytest.mark.parametrize(
    ("flags", "config", "mode", "hosts"),
    [
        ("--profile network_basic", "", "public", []),
        ("--profile network_basic --allow-host a.test", "", "listed", ["a.test"]),
        ("--profile network_basic", "allow_hosts: [a.test]", "listed", ["a.test"]),
        ("--profile network_basic", "allow_hosts: [a.test], default_network: public", "public", ["a.test"]),
        ("--profile network_basic", "default_network: on", "on", None),
        ("", "default_network: on", "off", None),
        ("--network PUBLIC", "allow_hosts: [a.test]", "public", ["a.test"]),
        ("--profile mine", "profiles: {mine: {network: on}}", "on", None),
        ("--profile mine", "profiles: {mine: {network: public, allow-host: [a.test]}}", "public", ["a.test"]),
        ("--profile offline_readonly --network public", "", "off", None),
    ],
)
def test_flags_and_settings_choose_the_network(box, flags, config, mode, hosts):
    box.write(box.config, f"box: {{{config}}}")
    box.sh("true", "-s", "a", *flags.split())
    shown = box.session("a")
    assert (shown["network_mode"], shown["network"], shown["allow_hosts"]) == (mode, mode == "on", hosts)
    assert box.json("log", "--kind", "command")["records"][-1]["network"] == mode


@as_user
def test_a_list_does_not_join_a_session_that_also_has_the_public_network(box):
    box.sh("true", "-s", "a", *PUBLIC_NETWORK, "--allow-host", "a.test")
    for flags in ["--allow-host", "a.test"], ["--network", "off"], ["--network", "on"]:
        assert box.json("exec", "-s", "a", *flags, "-c", "true", status=125)["code"] == "session_conflict"


@as_user
@pytest.mark.parametrize(
    ("flags", "mode"), [("", "public"), ("--network on", "on"), ("--network public --allow-host a.test", "public")]
)
def test_langbots_on_is_public_unless_the_operator_says_otherwise(box, flags, mode):
    given = box.out("langbot", "run", *flags.split(), "--", "env").splitlines()
    names = ("BOX_LANGBOT_NETWORK=", "BOX_LANGBOT_ALLOW_HOSTS=")
    server = Server(box, env=dict(line.split("=", 1) for line in given if line.startswith(names)))
    client = server.connect()
    client.call("box_init", {"default_network": "on"})
    for network in "on", "off":
        client.call("box_exec", {"session_id": network, "cmd": "true", "network": network})
    modes = {each["session_id"]: each["network_mode"] for each in box.json("session", "list")["sessions"]}
    assert modes == {"on": mode, "off": "off"}
    server.stop()


@as_user
def test_the_host_backend_refuses_public_if_asked_and_otherwise_reports_it(box):
    failure = box.json("exec", "--backend", "host", *PUBLIC_NETWORK, "-c", "touch ran", status=125)
    assert "cannot enforce --network public" in failure["error"] and not (box.workspace / "ran").exists()
    assert "network" in box.json("exec", "--backend", "host", "--profile", "network_basic", "-c", "true")["unenforced"]


@as_user
@pytest.mark.backends("e2b")
def test_e2b_is_asked_to_deny_private_ranges(box):
    box.sh("true", *PUBLIC_NETWORK)
    failure = box.json("exec", *PUBLIC_NETWORK, "--allow-host", "a.test", "-c", "true", status=125)
    [sandbox] = box.e2b.created
    assert sandbox.request["allow_internet_access"] and "cannot add --allow-host a.test" in failure["error"]
    assert {"10.0.0.0/8", "169.254.0.0/16"} < set(sandbox.request["network"]["denyOut"])
