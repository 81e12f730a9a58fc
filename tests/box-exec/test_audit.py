"""The audit log, and box log."""

import base64
import contextlib
import fcntl
import json
import os
import signal
import stat
from pathlib import Path

import pytest

import mcp_server
from harness import Box, read_until, send, spare_uid, wait_until
from langbot_client import Server, namespace

pytestmark = pytest.mark.users("user")
as_both = pytest.mark.users("root", "user")

FILE_BYTES = 16 << 20
SECRET = "s3cret-value"
SKILL = "---\nname: demo\ndescription: A skill.\n---\nDo it.\n"


def log_file(box, name="audit.jsonl"):
    return box.data / ".box/log" / name


def records(box, *flags):
    return box.json("log", *flags, status=0)["records"]


def rows(box, kind, *keys):
    return [tuple(record.get(key) for key in keys) for record in records(box, "--kind", kind)]


def paths(box, *flags):
    return [record["path"] for record in records(box, *flags)]


def touch(box, name, *flags, **options):
    return box.run("fs", "write", name, *flags, check=True, **options)


def line(path, **fields):
    record = {"version": 1, "time": "2020-01-01T00:00:00.000000Z", "kind": "file", "outcome": "ok", "path": path}
    return json.dumps(record | fields) + "\n"


def append(box, text):
    with log_file(box).open("a") as log:
        log.write(text)


def fill(box, room=0):
    append(box, line("filler", padding="x" * (FILE_BYTES - room - log_file(box).stat().st_size - 200)))


def server_command(box):
    script = box.write(box.root / "server/mcp_server.py", mcp_server.SOURCE)
    return "--mount", script.parent, "--", "python3", "-S", script


def rpc(id, method, **params):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params, "id": id}) + "\n"


HELLO = rpc(
    "hello", "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "t", "version": "1"}
)
READY = '{"jsonrpc":"2.0","method":"notifications/initialized"}\n'


def converse(process, *requests):
    for request in (HELLO + READY, *requests):
        send(process, request.encode())
        assert process.stdout.readline()


# Commands


@as_both
def test_a_command_is_logged_privately_and_without_values(box):
    box.run("exec", "-s", "work", "-e", f"TOKEN={SECRET}", "--", "sh", "-c", "echo $TOKEN; exit 3")
    [record] = records(box)
    expected = {"version": 1, "kind": "command", "tenant": None, "session": "work", "outcome": "failed"}
    expected |= {"command": "sh -c 'echo $TOKEN; exit 3'", "variables": ["TOKEN"], "exit_code": 3, "limit_hit": None}
    assert record.items() >= expected.items()
    assert record["peak_memory_bytes"] > 0 and record["started_at"] <= record["time"]
    assert SECRET not in log_file(box).read_text()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (log_file(box), log_file(box).parent)] == [0o600, 0o700]


def test_no_sandbox_reaches_the_log(box):
    box.sh("true")
    assert box.run("exec", "cat", log_file(box)).returncode == 1
    for source in (log_file(box), log_file(box).parent, box.data):
        assert box.json("exec", "--mount", source, "--", "true")["code"] == "bad_mount"


def test_every_way_for_a_command_to_end_is_logged_once(box):
    box.run("exec", "--timeout", "0.1", "sleep", "99")
    box.start("echo ready; sleep 99").kill()
    wait_until(lambda: len(records(box)) == 2)
    box.start("echo ready; sleep 99", "-s", "a").kill()
    wait_until(lambda: len(records(box)) == 3)
    box.start("echo ready; sleep 99", "-s", "a")
    box.run("exec", "-s", "a", "--memory", "77", "true")
    box.out("session", "stop", "a")
    client = box.start("echo ready; sleep 99", "-s", "b")
    os.kill(box.session("b")["keeper_pid"], signal.SIGKILL)
    client.wait()
    box.run("call", "exec", stdin='{"command": "ls", "workdir": "/etc"}')
    box.run("exec", "true", env={"BOX__ENABLED": "false"})
    assert rows(box, "command", "outcome", "code") == [
        ("timed_out", None),
        ("lost", None),
        ("killed", None),
        ("refused", "session_conflict"),
        ("lost", None),
        ("lost", "session_lost"),
        ("refused", "outside_workspace"),
        ("refused", "disabled"),
    ]


def test_a_named_process_has_a_line_at_each_end(box):
    box.out("exec", "-s", "a", "--detach", "job", "sleep", "99")
    box.out("session", "kill", "a", "job")
    assert rows(box, "command", "process", "outcome") == [("job", "started"), ("job", "killed")]


def logged(box, scripts):
    """What the log shows of each script. An unknown argument keeps it from running."""
    for script in scripts:
        box.run("call", "exec", stdin=json.dumps({"command": script, "nonsense": 1}))
    return [record["command"] for record in records(box)]


BLOB = base64.b64encode(bytes(range(240))).decode()


def test_files_inside_a_command_are_left_out(box):
    shown = {
        f"cat >a <<'EOF'\n{SECRET}\nEOF\nls": "cat >a <<'EOF'\n[13 bytes left out]\nEOF\nls",
        "cd d && cat <<A >>x.py\nit's\nA\ncat > y <<B\nsh\nB": (
            "cd d && cat <<A >>x.py\n[5 bytes left out]\nA\ncat > y <<B\n[3 bytes left out]\nB"
        ),
        f"cat >b << END\n{SECRET}": "cat >b << END\n[12 bytes left out]",
        f"echo '{BLOB}' | base64 -d >a": "echo '[320 bytes left out]' | base64 -d >a",
    }
    assert logged(box, shown) == list(shown.values())


def test_no_command_is_hidden(box):
    scripts = [
        "echo $((1<<n))\nrm victim",
        "sh <<EOF\nrm victim\nEOF",
        "python3 - <<'EOF'\nimport os; os.remove('victim')\nEOF",
        "cat <<EOF | sh\nrm victim\nEOF",
        "cat >a <<EOF\n$(rm victim)\nEOF",
        "cat >a <<EOF\nE\\\nOF\nrm victim\nEOF",
        "cat >run <<'EOF'\nrm victim\nEOF\nchmod +x run; ./run",
        "cat >run <<'EOF'\nrm victim\nEOF\nsh r*",
        "echo '\ncat >a <<EOF\n'; rm victim\nEOF",
        "# ; cat >a <<EOF\nrm victim\nEOF",
        f"echo {BLOB} | base64 -d | sh",
        f"$(echo {BLOB} | base64 -d)",
        "/" * 200 + "bin/rm victim",
        "rm " + "a" * 200,
        ": " + "é " * 9000 + "; rm victim",
        "TOKEN= rm victim",
        "TOKEN=$(rm victim)",
        'TOKEN="$(rm victim)" PASSWORD=`rm other`',
        "TOKEN=rm; $TOKEN victim",
        "X=password: rm victim",
        "X=\\ --token rm victim",
        "X='Authorization: ' rm victim",
        "echo --password\nrm victim",
        "echo 'TOKEN='; rm victim; echo ''",
        "echo http://a:b;rm victim@",
        "sort -u a; python3 -u b.py; docker run -u 1000:1000 -p 80:80 c; ssh -p 22 d; sort --key 2",
        "MAX_TOKENS=5 TOKEN_FILE=a PWD=/b API_KEY=$KEY npm_config_registry_name=c psql --no-password d",
    ]
    assert logged(box, scripts) == scripts


def test_a_mask_ends_where_a_command_could_start(box):
    shown = {
        "TOKEN=a;rm victim": "TOKEN=***;rm victim",
        "eval TOKEN='a;rm victim'": "eval TOKEN='***;rm victim'",
        "echo TOKEN='a;rm victim' | sh": "echo TOKEN='***;rm victim' | sh",
        "echo 'TOKEN='a;rm victim;''": "echo 'TOKEN='***;rm victim;''",
        'TOKEN="a$(rm victim)"': 'TOKEN="***$(rm victim)"',
    }
    assert logged(box, shown) == list(shown.values())


def test_a_long_command_goes_on_in_further_lines(box):
    script = box.write("long", ": é\n" * 120_000 + "rm -f victim")
    box.out("exec", "--script", script)
    assert "".join(record["command"] for record in records(box)) == script.read_text()
    assert rows(box, "command", "part", "outcome") == [(1, "ok"), (2, "ok"), (3, "ok")]


def test_credentials_are_masked(box):
    scripts = [
        "curl -u bob:@@ -H 'Authorization: Bearer @@' https://u:@@@example.org",
        'curl -sSu "bob:@@" --user=al:@@ -ubo:@@ -H "X-Api-Key: @@" -H "Cookie: @@" "http://h/?a=1&access_token=@@"',
        "tool --password @@ --token=@@ --api-key '@@' --client-secret \"@@\" next",
        "export GITHUB_TOKEN=@@ AWS_SECRET_ACCESS_KEY='@@'; PGPASSWORD=\"@@\" psql; DB_PASS=@@ run",
        """curl -d '{"user": "a", "password": "@@"}' -d "{\\"token\\":\\"@@\\"}" h""",
        "mysql -p@@ db; sshpass -p @@ ls; docker login -p @@; redis-cli -a @@",
        "python3 - <<E\napi_key = '@@'\nE",
        "echo sk-@@ ghp_@@ AKIA@@ xoxb-@@",
        "git clone https://x:@@@host/repo",
    ]
    masked = [script.replace("@@", "***") for script in scripts]
    assert logged(box, [script.replace("@@", "Hunter2Hunter2Hunter2") for script in scripts]) == masked


def test_a_quoted_credential_is_masked_whole(box):
    key = f"-----BEGIN PRIVATE KEY-----\n{BLOB[:64]}\n{BLOB[64:80]}\n-----END PRIVATE KEY-----"
    shown = {
        "PASSWORD='a b&c$d' run": "PASSWORD='***' run",
        "psql 'postgres://u:a&b@c@host/db'": "psql 'postgres://u:***@host/db'",
        "curl -u 'bob:a b' -H 'Cookie: a=1; b=2' h": "curl -u 'bob:***' -H 'Cookie: ***' h",
        f"echo '{key}'": "echo '-----BEGIN PRIVATE KEY-----\n***-----END PRIVATE KEY-----'",
    }
    assert logged(box, shown) == list(shown.values())


def test_credentials_are_masked_in_every_field(box):
    box.run("exec", "--", "sh", "-c", f"TOKEN='{SECRET} {SECRET}' true", "--password", SECRET)
    box.run("exec", "-s", f"token={SECRET}", "--workdir", f"/token={SECRET}", "true")
    box.run("fs", "read", f"https://u:{SECRET}@host")
    box.run("fs", "grep", f"API_KEY={SECRET}")
    box.run("skill", "activate", f"password={SECRET}")
    assert len(records(box)) == 5 and SECRET not in log_file(box).read_text()


@as_both
def test_every_call_has_one_line_with_its_workspace_and_rights(box):
    project = box.write(box.root / "project/a", "text").parent
    flags = ("-w", project, "--profile", "offline_readonly")
    calls = [
        ("read", {"path": "a"}, "ok"),
        ("read", {"path": "absent"}, "failed"),
        ("glob", {"pattern": "*"}, "ok"),
        ("grep", {"pattern": "t"}, "ok"),
        ("write", {"path": "a", "content": "x"}, "failed"),
        ("write", {"path": "a", "content": "!", "encoding": "base64"}, "failed"),
        ("edit", {"path": "a"}, "refused"),
        ("exec", {"command": "true"}, "ok"),
        ("exec", {"command": 1}, "refused"),
        ("activate", {}, "refused"),
        ("read", "{", "refused"),
    ]
    for tool, arguments, _ in calls:
        box.run("call", tool, *flags, stdin=arguments if isinstance(arguments, str) else json.dumps(arguments))
    for command in ("read a", "glob *", "grep t a", "read a --offset x"):
        box.run("fs", *command.split(), *flags)
    converse(box.spawn("mcp", "serve", *flags), rpc(1, "tools/call", name="absent"))
    lines = records(box)
    expected = [(tool, outcome) for tool, _, outcome in calls]
    expected += [("read", "ok"), ("glob", "ok"), ("grep", "ok"), ("read", "refused")]
    assert [(each.get("action", "exec"), each["outcome"]) for each in lines[:-2]] == expected
    assert (lines[13]["pattern"], lines[13]["path"], lines[-1]["tool"]) == ("t", "a", "absent")
    rights = {"workspace": str(project), "profile": "offline_readonly", "writable": False, "network": "off"}
    assert all(each.items() >= rights.items() for each in lines)


def test_a_joined_session_is_logged_with_its_own_rights(box):
    project = box.mkdir(box.root / "project")
    box.sh("true", "-s", "a", "-w", project, "--network", "on", "--mount", f"{box.home}:/m")
    box.sh("true", "-s", "a")
    box.run("fs", "glob", "*", "-s", "a")
    seen = [(each["workspace"], each["network"], each["mounts"]) for each in records(box)]
    assert seen == [(str(project), "on", [f"{box.home}:/m:ro"])] * 3


def test_commands_are_shown_as_harmless_text(box):
    script = ": \x1b[2J\x9b\u202e\r\n# 2020 forged"
    box.sh(script, "-s", "a b\x1b")
    shown = box.out("log")
    assert shown.endswith(" $ : \\x1b[2J\\x9b\\u202e\\x0d\\n# 2020 forged\n") and shown[:-1].isprintable()
    assert box.out("log", "--json").isascii() and records(box)[0]["command"] == script


# Files, skills and MCP


@as_both
def test_file_changes(box):
    touch(box, "a", stdin=SECRET)
    box.out("call", "write", stdin='{"path": "a", "content": "++", "mode": "append"}')
    box.out("fs", "edit", "a", "--old", "++", "--new", "+")
    box.run("fs", "edit", "a", "--old", SECRET.upper(), "--new", "x")
    box.run("fs", "write", "../b")
    box.out("fs", "read", "a")
    assert rows(box, "file", "action", "path", "bytes", "code") == [
        ("write", "a", 12, None),
        ("append", "a", 2, None),
        ("edit", "a", 13, None),
        ("edit", "a", 0, "no_match"),
        ("write", "../b", 0, "outside_workspace"),
        ("read", "a", None, None),
    ]
    assert SECRET not in log_file(box).read_text().lower()


@pytest.mark.users("root")
def test_root_does_not_lock_a_user_out_of_their_log(box, programs):
    user = Box(programs, spare_uid())
    try:
        touch(box, "a", env={"BOX__LOCAL__HOST_ROOT": user.data})
        assert touch(user, "b").stderr == ""
        assert paths(user) == ["a", "b"]
    finally:
        user.close()


def test_skill_changes(box):
    source = box.write("demo/SKILL.md", SKILL).parent
    box.out("skill", "install", "--dry-run", source)
    box.out("skill", "install", source)
    box.out("skill", "update")
    box.write("demo/SKILL.md", SKILL + "More.\n")
    box.out("skill", "update")
    box.out("skill", "activate", "demo")
    box.run("skill", "remove", "demo", "absent")
    box.out("call", "register_skill", stdin='{"path": "/workspace/demo"}')
    done = [(action, "demo", "ok") for action in ("install", "update", "activate", "remove")]
    done += [("remove", "absent", "failed"), ("register", "demo", "ok")]
    assert rows(box, "skill", "action", "name", "outcome") == done
    assert records(box)[0]["source"] == str(source)


def test_calls_through_mcp_run(box):
    process = box.spawn("mcp", "run", *server_command(box))
    decoy = {"text": f'{SECRET}\\","id":7,"isError":true}}' * 9000}
    converse(
        process,
        rpc(1, "tools/call", arguments=decoy, name="echo"),
        rpc(2, "tools/call", name="fail"),
        rpc(3, "ping"),
        rpc(4, "nonsense"),
    )
    cancel = '{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":5}}\n'
    send(process, (rpc(5, "tools/call", name="never") + cancel + rpc(6, "tools/call", name="crash")).encode())
    process.wait()
    assert rows(box, "mcp", "method", "tool", "outcome") == [
        ("initialize", None, "ok"),
        ("tools/call", "echo", "ok"),
        ("tools/call", "fail", "tool_error"),
        ("nonsense", None, "failed"),
        ("tools/call", "never", "cancelled"),
        ("tools/call", "crash", "unanswered"),
    ]
    assert SECRET not in log_file(box).read_text()


def test_hosted_and_served_calls_are_logged_once(box):
    box.out("mcp", "add", "srv", *server_command(box))
    box.out("mcp", "call", "srv", "echo", "--no-log")
    assert records(box) == []
    box.run("mcp", "call", "srv", "fail")
    process = box.spawn("mcp", "serve")
    converse(
        process,
        rpc(1, "tools/call", name="srv__echo", arguments={"text": SECRET}),
        rpc(2, "tools/call", name="write", arguments={"path": "a", "content": SECRET}),
    )
    # The supervisor writes its line after it has passed the answer on.
    wait_until(lambda: ("echo",) in rows(box, "mcp", "tool"), "the hosted call's line")
    assert sorted(rows(box, "mcp", "server", "tool", "outcome"), key=str) == [
        ("box", "write", "ok"),
        ("box", None, "ok"),
        ("srv", "echo", "ok"),
        ("srv", "fail", "tool_error"),
    ]
    assert paths(box, "--kind", "file") == ["a"] and SECRET not in log_file(box).read_text()


def test_a_hosted_call_has_the_rights_of_its_server_s_sandbox(box):
    project = box.mkdir(box.root / "project")
    box.write(project / "mcp_server.py", Path(mcp_server.__file__).read_text())
    box.sh("true", "-s", "agent", "-w", project, "--profile", "offline_readonly")
    for name, flags in {"own": ("-w", project), "shares": ("-s", "agent")}.items():
        box.out("mcp", "add", name, *flags, "--", "python3", "-S", "/workspace/mcp_server.py")
        box.out("mcp", "call", name, "echo")
    assert rows(box, "mcp", "server", "workspace", "writable", "network") == [
        ("own", str(project), True, "public"),
        ("shares", str(project), False, "off"),
    ]


@pytest.mark.parametrize("flags", [(), ("--no-log",)])
def test_only_the_operator_turns_off_langbots_log(box, flags):
    server = Server(box, *flags)
    client = server.connect()
    client.call("box_init", {"log": {"enabled": bool(flags)}})
    client.call("box_exec", {"session_id": "s", "cmd": "true", "env": {"BOX_NO_LOG": "1"}, "log": False})
    client.fail("box_exec", {"session_id": "t", "cmd": "ls", "host_path": "/etc"})
    client.call("box_create_skill", {"skill": {"name": "demo", "description": "d", "instructions": "i"}})
    client.call("box_write_skill_file", {"name": "demo", "path": "a", "content": SECRET})
    client.call("box_list_skills")
    script = """read -r _; echo '{"jsonrpc":"2.0","id":"hello","result":{}}'; sleep 99"""
    process = {"process_id": "srv", "command": "sh", "args": ["-c", script]}
    client.call("box_start_managed_process", {"session_id": "s", "spec": process})
    with contextlib.closing(client.relay("s", "srv")) as relay:
        relay.send(HELLO)
        relay.recv()
    seen = [(each["kind"], each["outcome"], each.get("name"), each["tenant"]) for each in records(box)]
    rights = [(each["workspace"], each["writable"], each["network"]) for each in records(box) if "name" not in each]
    server.stop()
    assert rights == ([] if flags else [(workspace, True, "off") for workspace in (None, "/etc", None, None)])
    expected = [("command", "ok", None), ("command", "refused", None), ("skill", "ok", "demo"), ("skill", "ok", "demo")]
    expected += [("command", "started", None), ("mcp", "ok", None)]
    assert seen == ([] if flags else [(*row, namespace()) for row in expected])


# The file


def test_it_can_be_turned_off(box):
    box.sh("true", "--no-log", "-s", "a")
    box.out("--no-log", "exec", "true")
    box.out("call", "--no-log", "write", stdin='{"path": "a", "content": ""}')
    touch(box, "a", env={"BOX_NO_LOG": "1"})
    touch(box, "a", env={"BOX__LOG__ENABLED": "false"})
    converse(box.spawn("mcp", "serve", "--no-log"), rpc(1, "tools/call", name="exec", arguments={"command": "true"}))
    assert not log_file(box).parent.exists() and box.out("log") == ""
    box.sh("true", "-s", "a")
    touch(box, "a", "-s", "a")
    assert len(records(box)) == 2


def test_a_log_that_cannot_be_written_is_reported(box):
    box.out("mcp", "add", "srv", *server_command(box))
    box.mkdir(log_file(box))
    for command in ("exec true", "exec -s a true", "exec -s a true", "fs write a", "mcp call srv echo"):
        result = box.run(*command.split(), check=True)
        assert result.stderr.count("the audit log could not be written") == 1, result


def test_a_torn_line_hides_no_other(box):
    touch(box, "a")
    append(box, line("torn")[:40])
    assert paths(box) == ["a"]
    touch(box, "b")
    append(box, "\0\0\n[]\n" + line("newer", version=2))
    touch(box, "c")
    assert paths(box) == ["a", "b", "c"] and paths(box, "-n", "2") == ["b", "c"]
    assert "passed over 4 lines" in box.run("log").stderr


def test_concurrent_writers_rotate_once_and_the_oldest_file_goes(box):
    touch(box, "first")
    for age in range(1, 8):
        box.write(log_file(box, f"audit.{age}.jsonl"), line(f"old{age}"))
    fill(box, room=2000)
    names = [f"n{i:02}" for i in range(24)]
    writers = [box.spawn("fs", "write", name) for name in names]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * len(names)
    found = paths(box)
    assert found[:8] == [*(f"old{age}" for age in range(6, 0, -1)), "first", "filler"] and sorted(found[8:]) == names
    assert max(path.stat().st_size for path in log_file(box).parent.iterdir()) <= FILE_BYTES
    assert paths(box, "--last", "27") == found[-27:]


def test_follow_misses_nothing_across_rotations(box):
    follower = box.spawn("log", "--follow", "--json", "-s", "a")

    def next_path():
        return json.loads(read_until(follower.stdout, b"\n"))["path"]

    wait_until(log_file(box).parent.exists)
    touch(box, "one", "-s", "a")
    assert next_path() == "one"
    follower.send_signal(signal.SIGSTOP)
    for name in ("two", "three"):
        fill(box)
        touch(box, name, "-s", "a")
    follower.send_signal(signal.SIGCONT)
    assert [next_path(), next_path()] == ["two", "three"]
    log_file(box).unlink()
    touch(box, "four", "-s", "a")
    assert next_path() == "four"
    follower.stdout.close()
    assert follower.wait(30) == 0


def test_a_reader_needs_no_lock_and_sees_through_half_a_rotation(box):
    touch(box, "new")
    # As a reader meets a file that is renamed just after it has opened it.
    os.link(box.write(log_file(box, "audit.1.jsonl"), line("old")), log_file(box, "audit.2.jsonl"))
    directory = os.open(log_file(box).parent, os.O_RDONLY)
    try:
        fcntl.flock(directory, fcntl.LOCK_EX)
        assert paths(box) == ["old", "new"]
    finally:
        os.close(directory)


def test_filters(box):
    touch(box, "a", "-s", "one", "--tenant", "ws-a")
    touch(box, "b", "-s", "two", "--tenant", "ws-b")
    append(box, line("old", outcome="failed") + line("skill", kind="skill"))
    assert paths(box) == ["a", "b", "old", "skill"]
    assert paths(box, "-s", "one") == paths(box, "--tenant", "ws-a") == ["a"]
    assert paths(box, "--since", "1h") == paths(box, "--since", "2020-01-01T00:00:01Z") == ["a", "b"]
    assert paths(box, "--since", "2019-12-30", "--kind", "mcp,skill") == ["skill"]
    assert paths(box, "--failed") == paths(box, "--kind", "file", "-n", "1") == ["old"]
    assert paths(box, "-n", "0") == []
    for flag in ("--kind", "--since", "--last"):
        assert flag in box.json("log", flag, "soon", status=2)["error"]
