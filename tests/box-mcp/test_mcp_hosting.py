"""Hosted MCP servers: box mcp start, stop, logs, tools and call, and the supervisor behind them."""

import json
import os
import pty
import re
import signal
import time

import pytest

import mcp_server
from harness import ENCLOSURES, files_holding, proc_file, read_until, send, wait_until

pytestmark = pytest.mark.users("user")
MIB = 1 << 20

# Answers the handshake as an older server, and then runs the code that follows for each tools/* request.
RAW_SERVER = """
import json, sys, time
for line in sys.stdin:
    request = json.loads(line)
    method, id = request.get("method", ""), request.get("id")
    def answer(**fields):
        print(json.dumps({"jsonrpc": "2.0", "id": id, **fields}), flush=True)
    if method == "server/discover":
        answer(error={"code": -32601, "message": "no"})
    elif method == "initialize":
        answer(result={"protocolVersion": "VERSION", "capabilities": {}})
    elif method.startswith("tools/"):
        CODE
"""


def add(box, *options, flags=(), name="srv", wrapper=()):
    script = box.write(box.root / "server/mcp_server.py", mcp_server.SOURCE)
    box.out("mcp", "add", name, "--mount", script.parent, *flags, "--", *wrapper, "python3", "-S", script, *options)


def add_raw(box, code, *flags, version="2024-11-05"):
    source = RAW_SERVER.replace("CODE", code).replace("VERSION", version)
    box.out("mcp", "add", "srv", *flags, "--", "python3", "-S", "-c", source)


def call(box, tool, **arguments):
    return box.out("mcp", "call", "srv", tool, "-", stdin=json.dumps(arguments)).removesuffix("\n")


def failure(box, tool, *flags, **arguments):
    return box.json("mcp", "call", "srv", tool, "-", *flags, stdin=json.dumps(arguments), status=1)


def begin(box, tool, *flags, **arguments):
    return box.spawn("mcp", "call", "srv", tool, json.dumps(arguments), *flags)


def state(box):
    return json.loads(call(box, "state"))


def log(box):
    return box.out("mcp", "logs", "srv")


def supervisor(box):
    [pid] = [pid for pid, line in box.processes().items() if "--supervisor" in line]
    return pid


def wait_for_nothing(box):
    wait_until(lambda: not box.processes(), "every process to end")


@pytest.mark.users("root", "user")
@pytest.mark.every_backend
def test_a_server_starts_on_first_use_and_survives_its_clients(box):
    # So that it sees the end of its input however late it is scheduled.
    add(box, wrapper=["sh", "-c", 'trap "" TERM; exec "$@"', "sh"])
    assert not box.processes()
    first = state(box)
    assert call(box, "echo", text="héllo") == "héllo"
    assert state(box)["instance"] == first["instance"]
    assert box.session_names() == []
    box.out("mcp", "stop", "srv")
    assert not [line for line in box.processes().values() if "mcp_server.py" in line]
    wait_for_nothing(box)
    assert box.on_disk() == []
    assert "stderr: end of input" in log(box)
    assert box.backend != "host" or "did not enforce" in log(box)
    assert state(box)["instance"] != first["instance"]


@pytest.mark.parametrize(
    ("options", "version", "starts"),
    [
        (["--era", "legacy"], "2025-11-25", 1),
        (["--era", "modern"], "2026-07-28", 1),
        (["--era", "both"], "2026-07-28", 1),
        (["--discover", "silent"], "2025-11-25", 1),
        (["--discover", "exit"], "2025-11-25", 2),
        (["--era", "legacy", "--slow-start", "2.5"], "2025-11-25", 1),
        (["--era", "modern", "--slow-start", "2.5"], "2026-07-28", 1),
    ],
)
def test_a_server_of_either_era_is_started_once_for_all_who_wait(box, options, version, starts):
    add(box, *options)
    callers = [begin(box, "echo", "--json", text=str(number)) for number in range(4)]
    for number, caller in enumerate(callers):
        assert json.loads(caller.communicate()[0]) == {"ok": True, "content": [{"type": "text", "text": str(number)}]}
    agreed = box.json("mcp", "start", "srv", status=0)["protocol_version"]
    # A server of both eras that is slow to answer the probe is held to the older.
    assert agreed == version or ("both" in options and "initialize" in state(box)["methods"])
    assert log(box).count("test server starting") == starts


def test_tools_lists_every_page(box):
    add(box, "--page", 3, "--era", "modern")
    expected = [name[5:] for name in dir(mcp_server.Server) if name.startswith("tool_")]
    assert [tool["name"] for tool in box.json("mcp", "tools", "srv", status=0)["tools"]] == expected
    assert re.search(r"^echo +Returns the text\.$", box.out("mcp", "tools", "srv"), re.MULTILINE)


def test_a_list_without_an_end_is_refused(box):
    add_raw(box, 'answer(result={"tools": [{"name": "x" * 2000000}], "nextCursor": "again"})')
    assert box.json("mcp", "tools", "srv", status=1)["code"] == "too_large"


@pytest.mark.every_backend
def test_large_and_concurrent_messages_arrive_whole(box):
    add(box)
    sizes = [("x", 66000), ("汉", 100000), ("y", 5_000_000), *((str(digit), 70000) for digit in range(5))]
    callers = [begin(box, "big", unit=unit, count=count) for unit, count in sizes]
    # Last first, so that the others are clients that do not read.
    for (unit, count), caller in reversed(list(zip(sizes, callers, strict=True))):
        assert caller.communicate()[0] == (unit * count + "\n").encode()
    text = '"\\\n\0' + "z" * 5_000_000
    assert call(box, "echo", text=text) == text


def test_a_message_past_the_limit_fails_that_call_alone(box):
    add(box)
    bystander = begin(box, "never")
    before = wait_until(lambda: (now := state(box))["waiting"] and now)
    result = failure(box, "big", unit='"id":3,}', count=2 * MIB)
    assert result["code"] == "too_large" and '"srv"' in result["error"] and "16 MiB" in result["error"]
    assert "stdout: [box dropped a line of output, which is over the limit of 16 MiB]\n" in log(box)
    assert failure(box, "echo", text="x" * 17 * MIB)["code"] == "too_large"
    assert state(box)["instance"] == before["instance"]
    assert bystander.poll() is None


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ('answer(result={"a": float("nan")})', "not valid JSON-RPC"),
        ('answer(result={"a": ["x" * 20000, float("nan")]})', "not valid JSON-RPC"),
        ("answer(result=7)", "without a result"),
        ('answer(result={"resultType": "input_required"})', "asks for input"),
        ('answer(error={"code": -32602, "message": "Unknown tool"})', "Unknown tool (-32602)"),
    ],
)
def test_a_reply_that_is_no_result_fails_its_call_at_once(box, code, cause):
    add_raw(box, code)
    error = failure(box, "any")["error"]
    assert '"srv"' in error and cause in error


def test_awkward_values_pass_both_ways_through_call_and_serve(box):
    add_raw(box, 'answer(result={"echo": request["params"]["arguments"], "cut": "a\\ud83d"})')
    sent = {"time": 1735300000.1234567, "text": "\udc00 \U0001f600 \\ud83d \ud83d\U0001f600"}
    expected = {"echo": sent | {"text": "\ufffd \U0001f600 \\ud83d \ufffd\U0001f600"}, "cut": "a\ufffd"}
    assert box.json("mcp", "call", "srv", "any", json.dumps(sent)) == {"ok": True} | expected
    server = box.spawn("mcp", "serve")
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "srv__any", "arguments": sent}}
    send(server, json.dumps(request).encode() + b"\n")
    assert json.loads(read_until(server.stdout, b"\n"))["result"] == expected


def test_an_unknown_protocol_version_is_named(box):
    add_raw(box, "pass", version="1999-01-01")
    assert "1999-01-01" in box.json("mcp", "start", "srv", status=1)["error"]


def test_a_tool_that_fails_is_a_failure(box):
    add(box)
    result = box.run("mcp", "call", "srv", "fail")
    assert (result.returncode, result.stdout) == (1, "") and "it went wrong" in result.stderr
    result = failure(box, "fail")
    assert (result["ok"], result["isError"], result["content"][0]["text"]) == (False, True, "it went wrong")


def test_bad_input_starts_nothing(box):
    add(box)
    for arguments in ("{", "[1]"):
        assert box.json("mcp", "call", "srv", "echo", arguments, status=1)["code"] == "invalid_json"
    for command in (["start"], ["stop"], ["logs"], ["tools"]):
        assert box.json("mcp", *command, "other", status=1)["code"] == "not_found"
    assert box.run("mcp", "stop").returncode == 2
    assert box.out("mcp", "stop", "srv") == log(box) == ""
    assert not box.processes()


def test_noise_goes_to_a_private_log_without_secrets_or_escapes(box):
    add(box, "--banner", "Welcome!", flags=["-e", "TOKEN=hunter2-secret"])
    assert call(box, "env", name="TOKEN") == "hunter2-secret"
    assert call(box, "say", words='{"level": "hunter2-secret"}', stream="stdout") == "said"
    call(box, "say", words="\x1b]0;title\x07 and hunter2-secret")
    assert not [line for line in box.processes().values() if "hunter2" in line]
    error = failure(box, "crash", words="bad key hunter2-secret")["error"]
    assert "bad key ***" in error and "hunter2" not in error and "\x1b" not in error
    text = log(box)
    assert "stdout: Welcome!" in text and 'stdout: {"level": "***"}' in text and "stderr: bad key ***" in text
    assert "title" in text and "\x1b" not in text
    [path] = box.data.glob(".box/mcp-logs/*")
    assert path.stat().st_mode & 0o077 == 0 and b"hunter2" not in path.read_bytes()


def test_the_log_is_bounded_and_keeps_the_end(box):
    add(box)
    call(box, "say", words="x" * 1000, count=3000)
    call(box, "say", words="y" * 3 * MIB)
    call(box, "say", words="the end")
    wait_until(lambda: "the end" in log(box))
    assert sum(path.stat().st_size for path in box.data.glob(".box/mcp-logs/*")) <= 512 << 10


@pytest.mark.every_backend
def test_a_tool_that_never_answers_times_out_and_is_cancelled(box):
    add(box)
    before = state(box)
    result = failure(box, "never", "--timeout", 0.3)
    assert result["code"] == "timed_out" and '"srv"' in result["error"] and "test server starting" in result["error"]
    after = wait_until(lambda: (now := state(box))["waiting"] and now)
    assert after["cancelled"] == after["waiting"] and after["instance"] == before["instance"]


def test_the_timeout_of_the_entry_applies_even_if_the_server_stops_reading(box):
    add_raw(box, "time.sleep(60)", "--timeout", 0.3)
    for _ in range(3):
        assert failure(box, "any", text="x" * 2 * MIB)["code"] == "timed_out"


def test_only_the_call_of_a_client_that_vanishes_is_cancelled(box):
    add(box)
    begin(box, "never")
    wait_until(lambda: state(box)["waiting"])
    second = begin(box, "never")
    wait_until(lambda: len(state(box)["waiting"]) == 2)
    second.kill()
    after = wait_until(lambda: (now := state(box))["cancelled"] and now)
    assert after["cancelled"] == after["waiting"][1:]


def test_clients_with_the_same_progress_token_each_get_their_own(box):
    add(box)
    terminals = {steps: pty.openpty() for steps in (2, 3)}
    callers = [
        box.spawn("mcp", "call", "srv", "sleep", json.dumps({"seconds": 0.3, "steps": steps}), stderr=theirs)
        for steps, (_, theirs) in terminals.items()
    ]
    assert [caller.communicate()[0] for caller in callers] == [b"slept\n"] * 2
    for steps, (ours, theirs) in terminals.items():
        with open(ours, "rb", buffering=0) as screen:
            shown = read_until(screen, f"{steps} of {steps}".encode()).decode().splitlines()
        os.close(theirs)
        assert shown == [f"progress: {step + 1} of {steps}" for step in range(steps)]


def test_a_stopped_client_holds_nobody_up(box):
    add_raw(box, 'print("asked", file=sys.stderr, flush=True); time.sleep(0.3); answer(result={"a": "x" * 5000000})')
    slow = begin(box, "any", "--json")
    wait_until(lambda: "asked" in log(box))
    slow.send_signal(signal.SIGSTOP)
    assert len(box.json("mcp", "call", "srv", "any", status=0)["a"]) == 5000000
    box.out("mcp", "stop", "srv")
    slow.send_signal(signal.SIGCONT)
    assert len(json.loads(slow.communicate()[0])["a"]) == 5000000


def test_the_servers_own_requests_are_answered(box):
    add(box)
    assert json.loads(call(box, "ask", method="ping"))["result"] == {}
    assert json.loads(call(box, "ask", method="roots/list"))["error"]["code"] == -32601


@pytest.mark.every_backend
def test_a_crash_tells_every_caller_and_the_server_comes_back(box):
    add(box)
    bystander = begin(box, "never", "--json")
    before = wait_until(lambda: (now := state(box))["waiting"] and now)
    result = failure(box, "crash", words="out of cheese")
    assert re.match(r'the MCP server "srv" exited with status 3;.*\n  out of cheese$', result["error"], re.DOTALL)
    assert json.loads(bystander.communicate()[0]) == result
    wait_until(lambda: log(box).count("box: running") == 2, "a restart that nobody asked for")
    assert state(box)["instance"] != before["instance"]


@pytest.mark.users("root", "user")
@pytest.mark.backends(*ENCLOSURES)
def test_the_memory_cap_is_named_and_restarts_back_off(box):
    add(box, flags=["--memory", 64])
    for _ in range(2):
        assert "memory cap of 64 MiB" in failure(box, "eat", mib=512)["error"]
    assert call(box, "echo", text="back") == "back"
    failure(box, "crash")
    assert re.findall(r"backing off for (\S+) s", log(box)) == ["0.25", "0.5", "0.25"]


def test_a_server_that_cannot_start_is_left_alone_until_asked_for_by_name(box):
    box.out("mcp", "add", "srv", "--", "sh", "-c", "printf 'no API key' >&2; exit 127")
    result = wait_until(lambda: "box mcp start srv" in (now := failure(box, "any"))["hint"] and now)
    assert "status 127 while starting" in result["error"] and "no API key" in result["error"]
    starts = log(box).count("box: starting")
    assert box.run("mcp", "start", "srv").returncode == 1
    assert log(box).count("box: starting") == starts + 1
    wait_for_nothing(box)


def test_a_server_that_hangs_at_its_start_is_killed(box):
    box.out("mcp", "add", "srv", "--start-timeout", 1, "--", "sh", "-c", "printf 'Proceed? ' >&2; sleep 97")
    # A busy machine may need more than that second to get as far as the question.
    error = wait_until(lambda: "Proceed?" in (now := box.json("mcp", "start", "srv", status=1)["error"]) and now)
    assert "did not start within 1 s" in error
    assert not box.running("sleep 97")


@pytest.mark.backends(*ENCLOSURES)
def test_a_path_that_the_server_cannot_see_is_explained(box):
    path = box.write(box.root / "elsewhere/data.txt", "private")
    box.out("mcp", "add", "srv", "--", "cat", path)
    assert "--mount" in box.json("mcp", "start", "srv", status=1)["hint"]


@pytest.mark.every_backend
def test_stop_ends_a_wrapped_server_that_ignores_eof_and_term(box):
    add(box, "--stubborn", wrapper=["sh", "-c", '"$@"; true', "sh"])
    caller = begin(box, "never")
    wait_until(lambda: state(box)["waiting"])
    box.out("mcp", "stop", "srv")
    assert not [line for line in box.processes().values() if "mcp_server.py" in line]
    assert b"was stopped" in caller.communicate()[1]
    text = log(box)
    assert "end of input" in text and "ignoring TERM" in text and text.endswith("box: stopped\n")


def test_a_server_that_exits_at_the_end_of_its_input_is_not_logged_as_killed(box):
    def outcome_of_a_stop():
        box.out("mcp", "start", "srv")
        box.out("mcp", "stop", "srv")
        wait_for_nothing(box)
        return box.json("log", "--kind", "command", status=0)["records"][-1]["outcome"]

    add(box)
    # On a busy machine it may be too slow, and get TERM after all.
    wait_until(lambda: outcome_of_a_stop() == "ok", "an orderly stop")


@pytest.mark.every_backend
def test_nothing_outlives_a_killed_supervisor(box):
    add(box, "--stubborn")
    caller = begin(box, "never")
    wait_until(lambda: state(box)["waiting"])
    os.kill(supervisor(box), signal.SIGKILL)
    assert b'"srv" is gone' in caller.communicate()[1]
    wait_for_nothing(box)
    assert call(box, "echo", text="again") == "again"
    os.kill(supervisor(box), signal.SIGKILL)


def test_a_changed_entry_takes_effect_at_the_next_call(box):
    add(box, flags=["-e", "WHICH=first"])
    assert call(box, "env", name="WHICH") == "first"
    [registry] = [path for path in files_holding(box.data, b"WHICH") if path.suffix == ".json"]
    box.write(registry, registry.read_text().replace("first", "second"), 0o600)
    assert call(box, "env", name="WHICH") == "second"


@pytest.mark.every_backend
def test_a_server_can_share_a_session(box):
    note = box.sh("echo shared > ~/note; echo ~/note", "-s", "agent").strip()
    box.write("mcp_server.py", mcp_server.SOURCE)
    box.out("mcp", "add", "srv", "-s", "agent", "--", "python3", "-S", "/workspace/mcp_server.py")
    assert call(box, "read", path=note) == "shared"
    box.out("mcp", "stop", "srv")
    assert box.sh("cat ~/note", "-s", "agent") == "shared\n"
    box.out("mcp", "start", "srv")
    box.out("session", "stop", "agent")
    wait_for_nothing(box)


def test_tenants_have_servers_of_their_own(box):
    def instance(tenant):
        return json.loads(box.out("mcp", "call", "srv", "state", "--tenant", tenant))["instance"]

    for tenant in ("one", "two"):
        box.mkdir(box.data / "tenants" / tenant)
        add(box, flags=["--tenant", tenant])
    one, two = instance("one"), instance("two")
    assert one != two
    box.out("mcp", "stop", "--all", "--tenant", "one")
    assert instance("one") != one and instance("two") == two


def test_an_idle_supervisor_has_one_thread_and_never_wakes(box):
    add(box)
    box.out("mcp", "start", "srv")
    pid = supervisor(box)

    def stays_asleep():
        before = re.findall(rb"ctxt_switches.*", proc_file(pid, "status"))
        time.sleep(1.2)
        return before == re.findall(rb"ctxt_switches.*", proc_file(pid, "status"))

    wait_until(stays_asleep, "the supervisor to stay asleep")
    assert b"Threads:\t1\n" in proc_file(pid, "status")
