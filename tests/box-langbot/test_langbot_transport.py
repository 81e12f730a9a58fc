"""How `box langbot serve` frames messages, whom it lets in, and what bad clients can do to it."""

import contextlib
import json
import re
import select
import signal
import socket

import pytest
from websocket import ABNF

from harness import ENCLOSURES, PATIENCE, Box, proc_file, send, spare_uid, wait_until
from langbot_client import INSTANCE, Refused, Server, context, namespace, serving, stdio_lines

pytestmark = pytest.mark.users("user")

TOKEN = "t" * 32
MIB = 1 << 20
PYTHON = "/usr/bin/python3"
PING = {"seq_id": 1, "action": "__ping", "data": {}}
SLEEP = {"session_id": "s", "cmd": "exec sleep 987", "timeout_sec": 120, "pids_limit": 256}

both_transports = pytest.mark.parametrize("flags", [[], ["--stdio"]], ids=["websocket", "stdio"])


@pytest.fixture
def serve(box):
    yield from serving(box)


def handshake(server, headers, path="/rpc/ws", **options):
    """The status that a WebSocket's handshake gets."""
    try:
        server.websocket(path, headers, **options).shutdown()
    except Refused as refusal:
        return refusal.status_code
    return 101


def close_code(client):
    opcode, payload = client.socket.recv_data()
    assert opcode == ABNF.OPCODE_CLOSE
    return int.from_bytes(payload[:2], "big")


def status_of(server, field):
    return int(re.search(rf"^{field}:\s+(\d+)", proc_file(server.process.pid, "status").decode(), re.MULTILINE)[1])


def start_sleeping(box, client):
    seq = client.start("box_exec", SLEEP)
    wait_until(lambda: box.running("sleep 987"), "the command to start")
    return seq


# The envelope


@both_transports
def test_answers_have_the_envelope(serve, flags):
    client = serve(*flags).connect()
    envelope = {"code": 0, "message": "success", "data": {}, "chunk_status": "continue"}
    assert client.answer(client.start("__ping", seq_id=2**40)) == envelope | {"seq_id": 2**40}
    failure = {"seq_id": 7, "code": 1, "message": "ValueError: Action nope not found"}
    assert client.answer(client.start("nope", seq_id=7)) == envelope | failure
    assert "must be an object" in client.fail("__ping", [1])
    assert client.fail("box_get_session", {"session_id": "none"}).startswith("BoxSessionNotFoundError: ")


@both_transports
def test_malformed_messages_are_passed_over(serve, flags):
    client = serve(*flags).connect()
    for text in ["x", "{", '{"seq_id": 9, "action": "', "[]", "{}", '{"action": "__ping"}', "[" * 9000 + "]" * 9000]:
        client.send_text(text)
    client.call("__ping")
    assert not client.answers


def test_a_request_that_cannot_be_held_gets_an_error(serve):
    client = serve().connect()
    assert "NUL" in client.fail("box_exec", {"cmd": "a\0b"})
    assert "Unicode" in client.fail("box_exec", {"cmd": "\ud800"})
    assert "too many values" in client.fail("__ping", {"many": [{}] * 100_000})


def test_quoted_text_cannot_pick_the_error_class(serve):
    client = serve().connect()
    assert "BoxAdmissionError:" not in client.fail("BoxAdmissionError: x")
    assert len(client.fail("中" * 100_000)) < 4096


@both_transports
@pytest.mark.parametrize("old", [False, True], ids=["tenant", "old"])
def test_large_messages_go_both_ways(serve, flags, old):
    server = serve(*flags, env={"LANGBOT_BOX_TRUSTED_INSTANCE_UUID": None if old else INSTANCE})
    client = server.connect(None) if old else server.connect()
    text = '中"\\😀}\n' * 70_000 + "end"
    result = client.call("box_exec", {"session_id": "s", "cmd": f"cat <<'END' | tee /dev/stderr\n{text}\nEND"})
    assert result["stdout"] == result["stderr"] == text


def test_fragments_and_pings(serve):
    client = serve().connect()
    text = json.dumps(PING)
    client.socket.send_frame(ABNF.create_frame(text[:9], ABNF.OPCODE_TEXT, fin=0))
    client.socket.ping("there?")
    client.socket.send_frame(ABNF.create_frame(text[9:], ABNF.OPCODE_CONT))
    assert client.socket.recv_data(control_frame=True) == (ABNF.OPCODE_PONG, b"there?")
    assert client.result(1) == {}


# Requests side by side


@both_transports
def test_a_busy_connection_still_pings_and_cancels(box, serve, flags):
    client = serve(*flags).connect()
    running = start_sleeping(box, client)
    waiting = [client.start("box_exec", SLEEP) for _ in range(127)]
    wait_until(lambda: len(box.running("sleep 987")) == 128, "every command to start")
    assert "busy" in client.fail("box_status")
    client.call("__ping")
    assert client.call("__cancel_action", {"seq_id": running}, context=context("other")) == {"cancelled": False}
    for seq in [*waiting, running]:
        assert client.call("__cancel_action", {"seq_id": seq}) == {"cancelled": True}
    wait_until(lambda: not box.running("sleep 987"), "the command to end")
    assert client.call("__cancel_action", {"seq_id": running}) == {"cancelled": False}
    client.call("box_status")
    assert not client.answers


def test_a_disconnect_cancels_its_requests_and_keeps_the_session(box, serve):
    server = serve()
    client = server.connect()
    start_sleeping(box, client)
    client.close()
    wait_until(lambda: not box.running("sleep 987"), "the command to end")
    assert server.connect().call("box_get_session", {"session_id": "s"})["session_id"] == "s"


# Who is let in


@pytest.mark.parametrize("instance", [{"X-LangBot-Instance-Id": INSTANCE}, {}], ids=["tenant", "old"])
def test_the_token(serve, instance):
    server = serve(token=TOKEN)
    for wrong in [None, TOKEN[1:], TOKEN + "t", "u" * 32]:
        token = {"X-LangBot-Box-Control-Token": wrong} if wrong else {}
        assert handshake(server, token | instance) == 401
        assert handshake(server, token | instance, "/v1/sessions/s/managed-process/ws") == 401
    assert server.get("/rpc/ws") == (401, "Unauthorized")
    assert "control token is wrong" in server.log() and TOKEN not in server.log()
    assert handshake(server, {"X-LangBot-Box-Control-Token": TOKEN} | instance) == 101


KNOCK = """
import http.client, sys
upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "a"}
for path in ["/rpc/ws", "/v1/sessions/s/managed-process/ws"]:
    connection = http.client.HTTPConnection(sys.argv[1], int(sys.argv[2]))
    connection.request("GET", path, headers=upgrade)
    print(connection.getresponse().status)
"""
# The relay's 400 says that there is no such session.
LET_IN, KEPT_OUT = ["101", "400"], ["401", "401"]


def knock(box, server, host="127.0.0.1", *, sandboxed):
    """What the two WebSocket routes answer to the box's user."""
    arguments = ["-c", KNOCK, host, server.port]
    if sandboxed:
        return box.out("exec", "--network", "on", "--", PYTHON, *arguments).split()
    return box.out(*arguments, program=PYTHON).split()


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


@pytest.mark.users("root", "user")
@pytest.mark.backends(*ENCLOSURES)
@pytest.mark.parametrize(("host", "spelling"), [("127.0.0.1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1"), ("::1",) * 2])
def test_without_a_token_a_sandbox_is_kept_out(box, serve, host, spelling):
    if ":" in spelling and not has_ipv6():
        pytest.skip("this machine has no IPv6 loopback")
    server = serve("--host", host)
    assert knock(box, server, spelling, sandboxed=True) == KEPT_OUT
    assert "from a sandbox" in server.log()
    assert knock(box, server, spelling, sandboxed=False) == LET_IN


def test_the_relays_of_a_spawned_server_keep_a_sandbox_out_too(box, serve):
    server = serve("--stdio", env={"LANGBOT_BOX_TRUSTED_INSTANCE_UUID": None})
    assert knock(box, server, sandboxed=True) == ["404", "401"]
    assert knock(box, server, sandboxed=False) == ["404", "400"]


@pytest.mark.users("root")
def test_without_a_token_only_root_and_the_servers_own_user_are_served(box, serve, programs):
    with contextlib.ExitStack() as stack:
        uids = [spare_uid(), spare_uid() + 50_000]
        user, other = (stack.enter_context(contextlib.closing(Box(programs, uid))) for uid in uids)
        roots, users = serve(), Server(user)
        assert knock(user, users, sandboxed=False) == knock(box, users, sandboxed=False) == LET_IN
        for server in (roots, users):
            assert knock(other, server, sandboxed=False) == KEPT_OUT
            assert f"from user {other.uid}" in server.log() and "LANGBOT_BOX_CONTROL_TOKEN" in server.log()
            assert knock(other, server, sandboxed=True) == knock(box, server, sandboxed=True) == KEPT_OUT
        assert knock(other, serve("--insecure-no-token"), sandboxed=False) == LET_IN
        users.stop()


def test_a_client_that_has_closed_its_socket_is_not_taken_for_root(serve):
    server = serve()
    request = "GET /rpc/ws HTTP/1.1\r\nHost: localhost\r\n\r\n"
    server.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: b"State:\tT" in proc_file(server.process.pid, "status"), "the server to pause")
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(request.encode())
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "cannot find its socket" in server.log(), "the refusal")


def test_the_waiver_lets_a_sandbox_in(box, serve):
    assert knock(box, serve("--insecure-no-token"), sandboxed=True) == LET_IN


def test_the_first_client_pins_the_instance(serve):
    server = serve()
    for invalid in ["-a", "a b", "a" * 129]:
        assert handshake(server, {"X-LangBot-Instance-Id": invalid}) == 401
    client = server.connect()
    assert handshake(server, {"X-LangBot-Instance-Id": "other"}) == 401
    for action in ["__ping", "box_status"]:
        assert client.fail(action, context=context(instance="other")).startswith("PermissionError: ")


@both_transports
def test_a_tenant_cannot_leave_its_context_out(serve, flags):
    client = serve(*flags).connect()
    client.call("__ping", context=None)
    for bad in [None, {}, "x", context(workspace=" "), context(generation=0), context(generation="1")]:
        assert client.fail("box_list_skills", context=bad).startswith("PermissionError: ")


def test_an_old_client_is_put_out_when_tenants_come(box, serve):
    server = serve()
    old = server.connect(None)
    assert old.fail("box_status", context=context()).startswith("PermissionError: ")
    start_sleeping(box, old)
    server.connect()
    assert close_code(old) == 1001
    wait_until(lambda: not box.session_names(), "its session to stop")
    assert handshake(server, {}) == 401
    assert handshake(server, {}, "/v1/sessions/s/managed-process/ws") == 401


def test_an_old_client_is_kept_from_data_with_tenants(box, serve):
    box.write(f"tenants/{namespace()}/secret", "x")
    assert "belongs to tenants" in serve().connect(None).fail("box_exec", SLEEP)


def test_the_fence(box, serve):
    server = serve(env={"BOX__LIMITS__MAX_ADMISSION_RECORDS": 2})
    client = server.connect()
    start_sleeping(box, client)
    assert server.connect(context(generation=2)).call("box_get_sessions") == {"sessions": []}
    wait_until(lambda: not box.session_names(), "the older session to stop")
    assert client.fail("box_status") == "PermissionError: Stale Box placement generation"
    assert not client.answers
    client.call("box_status", context=context("second"))
    assert "max_admission_records" in client.fail("box_status", context=context("third"))


def test_a_relay_needs_its_tenants_headers(serve):
    server = serve()
    client = server.connect(context(generation=2))
    path, headers = client.relay_path("s", "p"), client.relay_headers()
    assert handshake(server, headers, path) == 401
    client.call("box_status")
    client.call("box_status", context=context("other", 2))
    assert handshake(server, headers, path) == 400
    assert handshake(server, headers, client.relay_path("s")) == 400
    for name, values in [
        ("X-LangBot-Instance-Id", ["other"]),
        ("X-LangBot-Workspace-Id", ["other", "unseen"]),
        ("X-LangBot-Placement-Generation", ["1", "3", "02", "+2"]),
    ]:
        assert handshake(server, {key: headers[key] for key in headers if key != name}, path) == 401
        for value in values:
            assert handshake(server, headers | {name: value}, path) == 401
    assert handshake(server, headers, path.replace("-g2-", "-g1-")) == 401
    assert handshake(server, headers, path + "/more") == 404


def test_web_pages_are_refused(serve):
    server = serve()
    rebound = f"page.example:{server.port}"
    for origin in ["https://page.example", "null", "http://127.0.0.1:1"]:
        assert handshake(server, {"Origin": origin}) == 403
        assert server.get("/healthz", {"Origin": origin})[0] == 403
    assert handshake(server, {"Origin": f"http://{rebound}"}, host=rebound) == 403
    assert server.get("/healthz", {"Host": rebound})[0] == 403
    assert handshake(server, {"Origin": f"http://127.0.0.1:{server.port}"}) == 101
    assert handshake(server, {}, host="langbot_box:5410") == 101


def test_health_routes_need_no_token(serve):
    server = serve(token=TOKEN)
    status, body = server.get("/healthz")
    assert (status, json.loads(body)["live"]) == (200, True)
    wait_until(lambda: server.get("/readyz")[0] == 200, "the server to be ready")
    assert server.get("/nothing")[0] == 404
    assert server.get("/healthz", method="POST")[0] == 405


# Starting and stopping


@pytest.mark.parametrize(
    ("flags", "env", "status", "cause"),
    [
        (["--host", "0.0.0.0"], {}, 2, "--insecure-no-token"),
        (["--host", "::", "--stdio"], {}, 2, "without a control token"),
        (["--host", "nowhere"], {}, 2, "not an IP address"),
        (["--port", "65536"], {}, 2, "--port"),
        ([], {"LANGBOT_BOX_CONTROL_TOKEN": "short"}, 1, "32 characters"),
        ([], {"LANGBOT_BOX_CONTROL_TOKEN": f"{TOKEN} {TOKEN}"}, 1, "white space"),
        ([], {"LANGBOT_BOX_TRUSTED_INSTANCE_UUID": "a/b"}, 1, "LANGBOT_BOX_TRUSTED_INSTANCE_UUID"),
    ],
)
def test_refusals_to_start(box, flags, env, status, cause):
    result = box.run("langbot", "serve", "--port", 0, *flags, env=env)
    assert (result.returncode, cause in result.stderr) == (status, True), result


@pytest.mark.parametrize(("flags", "token"), [([], TOKEN), (["--insecure-no-token"], None)])
def test_other_addresses_with_a_token_or_a_waiver(box, flags, token):
    """In a network namespace of its own, where nothing can reach it."""
    command = ["langbot", "serve", "--stdio", "--host", "0.0.0.0", *flags]
    result = box.run(*command, wrapper=["unshare", "-cn"], env={"LANGBOT_BOX_CONTROL_TOKEN": token}, check=True)
    assert "listening on 0.0.0.0:5410" in result.stderr


def test_a_taken_port_is_only_a_warning_on_stdio(box, serve):
    port = serve().port
    result = box.run("langbot", "serve", "--port", port)
    assert (result.returncode, "already in use" in result.stderr) == (1, True), result
    for flag in ["-s", "--stdio-control"]:
        result = box.run("langbot", "serve", flag, "--ws-control-port", port, stdin=json.dumps(PING) + "\r\n")
        assert (result.returncode, json.loads(result.stdout)["code"]) == (0, 0), result
        assert "warning" in result.stderr


def test_stdio_has_no_second_way_in(serve):
    server = serve("--stdio")
    assert handshake(server, server.headers()) == 404


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, "eof"])
def test_stopping_takes_the_sessions_along(box, serve, how):
    server = serve("--stdio") if how == "eof" else serve()
    client = server.connect()
    start_sleeping(box, client)
    if how == "eof":
        client.close()
        assert server.process.wait(PATIENCE) == 0
    else:
        server.stop(how)
    assert not box.session_names() and not box.running("sleep 987")


# Bad clients


def test_a_wrong_chunk_ends_stdio(serve):
    server = serve("--stdio")
    start, _, second, *_ = stdio_lines(json.dumps(PING | {"data": {"a": "a" * 20000}}))
    send(server.process, f"{start}\n{second}\n".encode())
    assert server.process.wait(PATIENCE) == 1
    assert "wrong offset" in server.log()


def test_bad_frames_close_only_their_connection(serve):
    server = serve()
    bystander, binary, invalid, large, fragmented = (server.connect() for _ in range(5))
    binary.socket.send_binary(b"{}")
    assert close_code(binary) == 1003
    invalid.socket.send(b"\xff")
    assert close_code(invalid) == 1007
    large.socket.sock.sendall(b"\x81\xff" + (1 << 40).to_bytes(8, "big") + b"maskdata")
    assert close_code(large) == 1009
    for opcode in [ABNF.OPCODE_TEXT] + [ABNF.OPCODE_CONT] * 16:
        fragmented.socket.send_frame(ABNF.create_frame("a" * MIB, opcode, fin=0))
    assert close_code(fragmented) == 1009
    bystander.call("__ping")


def test_an_old_clients_pieces_are_bounded(serve):
    client = serve().connect(None)
    client.send_text('"' + "a" * (16 * MIB + 65535))
    assert close_code(client) == 1001


def flood(stream, write, message):
    """Writes without reading until the server takes no more, and returns how many bytes that was."""
    sent = 0
    while select.select([], [stream], [], 0.5)[1]:
        with contextlib.suppress(BlockingIOError):
            sent += write(message[sent % len(message) :][:4096]) or 0
        assert sent < 100 * MIB, "the server reads on while its answers pile up"
    return sent


@pytest.mark.parametrize("what", ["requests", "pings"])
def test_a_client_that_stops_reading_is_held_back(serve, what):
    server = serve()
    client = server.connect()
    request = ABNF.create_frame(json.dumps(PING | {"action": "a" * 4000}), ABNF.OPCODE_TEXT).format()
    pings = ABNF.create_frame("a" * 125, ABNF.OPCODE_PING).format() * 30
    flood(client.socket.sock, client.socket.sock.send, request if what == "requests" else pings)
    server.connect().call("__ping")


def test_stdout_never_blocks_the_server(serve):
    server = serve("--stdio", bufsize=0)
    client = server.connect()
    line = json.dumps(PING | {"action": "a" * 4000}).encode() + b"\n"
    count = flood(server.process.stdin, server.process.stdin.write, line) // len(line)
    assert server.get("/healthz")[0] == 200
    assert all(client.receive()["code"] == 1 for _ in range(count))
    client.call("__ping")


def test_too_many_connections_wait_their_turn(serve):
    server = serve()
    clients = [server.connect() for _ in range(64)]
    assert handshake(server, server.headers()) == 503
    with contextlib.ExitStack() as silent:
        for _ in range(300):
            silent.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        clients[0].call("__ping")
    assert server.get("/healthz")[0] == 200
    clients[0].close()
    wait_until(lambda: handshake(server, server.headers()) == 101, "room for a connection")


def test_an_idle_server_sleeps(serve):
    server = serve()
    server.connect().call("__ping")

    def sleeps():
        before = status_of(server, "voluntary_ctxt_switches")
        select.select([], [], [], 0.3)
        asleep = b"State:\tS" in proc_file(server.process.pid, "status")
        return asleep and status_of(server, "voluntary_ctxt_switches") == before

    wait_until(sleeps, "a spell without a wake-up")
