"""--publish and box session publish."""

import contextlib
import hashlib
import json
import os
import random
import re
import select
import socket
import threading
import time
import urllib.request

import pytest

from harness import BACKENDS, PATIENCE, read_until, send, wait_until

on_own_networks = pytest.mark.backends(*(name for name in BACKENDS if name not in ("host", "e2b")))

# What it does with a connection depends on the first byte. It prints its port.
SERVER = """
import hashlib, socket, sys, threading, time
def handle(peer):
    with peer:
        mode = peer.recv(1)
        if mode == b"e":
            while data := peer.recv(65536):
                peer.sendall(data)
        elif mode == b"h":
            peer.sendall(hashlib.sha256(peer.makefile("rb").read()).digest())
        elif mode == b"f":
            peer.shutdown(socket.SHUT_WR)
            open("heard", "wb").write(peer.makefile("rb").read())
        elif mode == b"r":
            peer.sendall(b"half")
            peer.recv(1)
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\\1\\0\\0\\0\\0\\0\\0\\0")
        elif mode == b"l":
            peer.sendall(bytes(2 << 20))
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
listener = socket.create_server((sys.argv[1], int(sys.argv[2])), family=family, backlog=1024)
print(listener.getsockname()[1], "ready", flush=True)
if "deaf" in sys.argv:
    time.sleep(600)
while "once" not in sys.argv:
    threading.Thread(target=handle, args=[listener.accept()[0]]).start()
handle(listener.accept()[0])
"""


def start_server(box, *flags, address="127.0.0.1", port=8000, how=""):
    """Returns the client's process and the server's port."""
    box.write("server.py", SERVER)
    process = box.spawn("exec", *flags, "-c", f"exec python3 server.py {address} {port} {how}")
    return process, int(read_until(process.stdout, b"ready\n").split()[0])


def announced_port(process):
    line = read_until(process.stderr, b"/\n").decode()
    return int(re.search(r"box: port 8000 is published at http://127\.0\.0\.1:(\d+)/", line)[1])


def publish(box, rule, session="s"):
    return box.json("session", "publish", session, rule, status=0)["ports"][-1]["host_port"]


@pytest.fixture
def served(box):
    """The host's port for the server, which runs in the session "s"."""
    return publish(box, start_server(box, "-s", "s", port=0)[1])


def connect(port, mode=b"", address="127.0.0.1"):
    peer = socket.create_connection((address, port), timeout=PATIENCE)
    peer.sendall(mode)
    return peer


def read_all(peer):
    with peer.makefile("rb") as stream:
        return stream.read()


def echoes(peer):
    peer.sendall(b"?")
    return peer.recv(1) == b"?"


def is_free(port):
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def test_a_single_command_tells_where_its_pages_are(box):
    box.write("page.txt", "hello")
    process = box.spawn("exec", "--publish", 8000, "--", "python3", "-u", "-m", "http.server")
    port = announced_port(process)
    read_until(process.stdout, b"Serving HTTP")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/page.txt") as page:
        assert page.read() == b"hello"
    process.terminate()
    process.wait(PATIENCE)
    assert is_free(port)


@pytest.mark.every_backend
def test_streams_are_whole_and_each_direction_ends_by_itself(box, served):
    data = random.Random(1).randbytes(3 << 20)
    with connect(served, b"h" + data) as peer:
        peer.shutdown(socket.SHUT_WR)
        assert read_all(peer) == hashlib.sha256(data).digest()
    with connect(served, b"e") as peer:
        assert echoes(peer)
        sender = threading.Thread(target=lambda: (peer.sendall(data), peer.shutdown(socket.SHUT_WR)))
        sender.start()
        assert read_all(peer) == data
        sender.join()
    with connect(served, b"f") as peer:
        assert peer.recv(1) == b""
        peer.sendall(b"late")
    wait_until(lambda: box.run("exec", "-s", "s", "cat", "heard").stdout == "late")


@on_own_networks
@pytest.mark.not_on("kubernetes", reason="commands have no IPv6 unless the network is on")
def test_a_server_on_the_ipv6_loopback_alone_is_found(box):
    if "lo" not in box.run("exec", "cat", "/proc/net/if_inet6").stdout.split():
        pytest.skip("this engine gives a container no IPv6 loopback")
    process, _ = start_server(box, "--publish", 8000, address="::1")
    with connect(announced_port(process), b"e") as peer:
        assert echoes(peer)


@pytest.mark.parametrize("flags", [["--network", "public"], ["--allow-host", "site.test:8000"], ["--network", "on"]])
def test_a_port_is_published_whatever_the_network(box, world, flags):
    process, _ = start_server(box, "--publish", 8000, *flags)
    with world.connect("127.0.0.1", announced_port(process)) as peer:
        peer.sendall(b"e")
        assert echoes(peer)


def test_a_broken_stream_and_a_missing_server_are_resets(box, served):
    with connect(served, b"r") as peer, pytest.raises(ConnectionResetError):
        assert peer.recv(4) == b"half"
        echoes(peer)
    with pytest.raises(ConnectionResetError), connect(publish(box, 9)) as peer:
        peer.recv(1)


def test_the_answer_of_a_server_that_exits_arrives_whole(box):
    process, _ = start_server(box, "--publish", 8000, how="once")
    with connect(announced_port(process), b"l") as peer:
        time.sleep(0.3)  # a slow reader, so that the answer is still in the sandbox
        assert read_all(peer) == bytes(2 << 20)
    assert process.wait(PATIENCE) == 0


@pytest.mark.every_backend
def test_a_port_is_shown_and_logged_and_closes_with_its_session(box, served):
    [shown] = box.session("s")["ports"]
    assert shown == {"port": shown["port"], "host_address": "127.0.0.1", "host_port": served}
    assert re.search(rf"127\.0\.0\.1 +{served}", box.out("session", "show", "s"))
    assert box.json("session", "publish", "s", shown["port"], status=0)["ports"] == [shown]
    [line] = box.json("log", "--kind", "network")["records"]
    assert line.items() >= (shown | {"action": "publish", "outcome": "ok", "session": "s"}).items()
    with connect(served, b"e") as peer, pytest.raises(ConnectionResetError):
        assert echoes(peer)
        box.out("session", "stop", "s")
        peer.recv(1)
    assert is_free(served)


def test_only_the_address_that_was_named_is_listened_on(box, served):
    with pytest.raises(ConnectionRefusedError):
        connect(served, address="127.0.0.2")
    inside = box.session("s")["ports"][0]["port"]
    for written, address in ("127.0.0.2", "127.0.0.2"), ("[::1]", "::1"):
        with connect(publish(box, f"{written}:0:{inside}"), b"e", address) as peer:
            assert echoes(peer)


def test_a_busy_port_is_an_error_before_anything_runs(box):
    box.sh("true", "-s", "running")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for session in [], ["-s", "new"], ["-s", "running"]:
            result = box.run("exec", *session, "--publish", 7000, "--publish", f"{port}:8000", "touch", "ran")
            assert result.returncode == 125
            assert f"127.0.0.1 port {port}: Address already in use" in result.stderr
            assert "is published" not in result.stderr
    assert not (box.workspace / "ran").exists()
    assert box.session_names() == ["running"] and box.session("running")["ports"] == []


@pytest.mark.parametrize("rule", ["", "0", "65536", "http", "x:80", "80/udp", "site.test:1:2", "::1:1:2", "[]:1:2"])
def test_a_bad_rule_is_named(box, rule):
    for command in ["exec", "--publish", rule, "--", "true"], ["session", "publish", "s", rule]:
        result = box.run(*command)
        assert result.returncode != 0 and f'"{rule}"' in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--network", "on", "--publish", "8000:8000"], "shares the host's network"),
        (["--backend", "host", "--publish", "8000:8000"], "shares the host's network"),
        (["--allow-host", "site.test", "--publish", "3128"], "the sandbox's proxy"),
        (["--allow-host", "site.test", "--publish", "53"], "the sandbox's proxy"),
        (["--allow-host", "localhost:8000", "--publish", "8000"], "the sandbox's proxy"),
        ([f"--publish={8000 + n}" for n in range(33)], "at most 32"),
    ],
)
def test_what_cannot_be_published_is_refused(box, flags, cause):
    result = box.run("exec", *flags, "true")
    assert result.returncode == 125 and cause in result.stderr


def test_traffic_keeps_a_session_awake_and_a_restart_publishes_again(box):
    box.write("server.py", SERVER)
    script = "python3 server.py 127.0.0.1 8000 >log & until grep -q ready log; do sleep .01; done"
    # The command keeps the session awake until the traffic can.
    command = box.start(f"{script}; echo ready; cat", "-s", "s", env={"BOX__SESSION_TTL_SEC": 2})
    with connect(publish(box, 8000), b"e") as peer:
        command.stdin.close()
        wait_until(lambda: echoes(peer) and command.poll() == 0, "the command to end")
        for _ in range(25):
            assert echoes(peer)
            time.sleep(0.1)
        wait_until(lambda: not box.session_names())
    assert "port 8000 is published" in box.run("exec", "-s", "s", "true", check=True).stderr
    box.out("session", "stop", "s")
    assert "ports" not in box.json("exec", "-s", "s", "--", "true")


@on_own_networks
def test_a_flood_waits_its_turn_and_commands_go_on(box, served):
    deaf = publish(box, start_server(box, "-s", "s", how="deaf")[1])
    flood = [connect(deaf) for _ in range(256)]
    for peer in flood:
        peer.send(bytes(256 << 10), socket.MSG_DONTWAIT)
    assert box.sh("echo alive", "-s", "s") == "alive\n"
    keeper = box.session("s")["keeper_pid"]
    wait_until(lambda: len(os.listdir(f"/proc/{keeper}/fd")) > 256)
    with connect(served, b"e?") as waiting:
        assert box.sh("echo alive", "-s", "s") == "alive\n"
        assert not select.select([waiting], [], [], 0.1)[0]
        for peer in flood:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
            peer.close()
        assert waiting.recv(1) == b"?"


def test_the_flag_replaces_the_profile_and_that_the_config(box):
    box.write(box.config, "box:\n  publish: [7001]\n  profiles:\n    web:\n      publish: 0:7002\n")
    for flags, port in ([], 7001), (["--profile", "web"], 7002), (["--profile", "web", "--publish", 7003], 7003):
        assert [shown["port"] for shown in box.json("exec", *flags, "--", "true")["ports"]] == [port]
    for flags in ["--network", "off"], ["--profile", "default"]:
        assert "is published" not in box.run("mcp", "run", *flags, "--", "true").stderr
    assert "port 7004 is" in box.run("mcp", "run", "--network", "off", "--publish", 7004, "--", "true").stderr
    box.write(box.config, "box:\n  publish: [web]\n")
    assert "box.publish must be a list of ports" in box.run("exec", "true").stderr


def test_a_model_sees_the_address_and_cannot_publish(box):
    server = box.spawn("mcp", "serve", "-s", "s", "--publish", 8000)

    def ask(method, **params):
        send(server, json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
        return json.loads(read_until(server.stdout, b"\n"))["result"]

    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "test", "version": "1"})
    assert "port 8000" in next(tool for tool in ask("tools/list")["tools"] if tool["name"] == "exec")["description"]
    for more in {}, {"background": True}:
        result = ask("tools/call", name="exec", arguments={"command": "true"} | more)
        [shown] = result["structuredContent"]["ports"]
        assert f'"host_port":{shown["host_port"]}' in result["content"][0]["text"]
    assert ask("tools/call", name="exec", arguments={"command": "true", "publish": "9000"})["isError"]
    assert box.session("s")["ports"] == [shown]
