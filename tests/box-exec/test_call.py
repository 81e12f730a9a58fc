"""`box call` and `box tools`: what all tools share, and the exec tool."""

import json
import random
import re
import signal

import pytest

from harness import ENCLOSURES, PROJECT, remove_tree, send, wait_until

pytestmark = pytest.mark.users("user")

TOOLS = ["exec", "process", "read", "write", "edit", "glob", "grep", "activate", "register_skill"]
EXAMPLES = PROJECT / "examples/tools"


def call(box, *words, stdin, **options):
    done = box.run("call", *words, stdin=stdin if isinstance(stdin, bytes) else json.dumps(stdin), **options)
    assert done.stdout.endswith("\n") and done.stdout.count("\n") == 1, done
    result = json.loads(done.stdout)
    assert (done.returncode == 0) is result["ok"], done
    return result


def run(box, command, *flags, **arguments):
    return call(box, "exec", *flags, stdin={"command": command, **arguments})


def assert_excerpt(shown, whole):
    whole = whole.strip()
    if len(whole) <= 4000:
        assert shown == whole
        return
    head, count, tail = re.split(r"\n\n\.\.\. \[(\d+) characters truncated\] \.\.\.\n\n", shown)
    assert len(shown) == 4000 and whole.startswith(head) and whole.endswith(tail)
    assert len(head) + int(count) + len(tail) == len(whole)
    assert len(head) == (len(head) + len(tail)) * 6 // 10


def test_schemas_in_each_form(box):
    mcp = json.loads(box.out("tools"))
    assert [tool["name"] for tool in mcp] == TOOLS == re.findall(r"^  call (\w+)", box.out("call", "--help"), re.M)
    assert [tool["name"] for tool in mcp if tool["annotations"]["readOnlyHint"]] == ["read", "glob", "grep"]
    assert box.json("tools", "--format", "mcp", status=0) == {"ok": True, "tools": mcp}
    openai, anthropic = (json.loads(box.out("tools", "--format", form)) for form in ["openai", "anthropic"])
    manual = (PROJECT / "man/box-call.1").read_text()
    for tool, for_openai, for_anthropic in zip(mcp, openai, anthropic, strict=True):
        named, schema = {"name": tool["name"], "description": tool["description"]}, tool["inputSchema"]
        assert for_openai == {"type": "function", "function": named | {"parameters": schema}}
        assert for_anthropic == named | {"input_schema": schema}
        assert schema["additionalProperties"] is False and set(schema["required"]) <= set(schema["properties"])
        assert all(f".Li {name}" in manual for name in schema["properties"])
    assert "anthropic" in box.json("tools", "--format", "xml", status=2)["error"]


@pytest.mark.parametrize("tool", TOOLS)
def test_every_tool_is_reached(box, tool):
    assert call(box, tool, stdin={})["error"].startswith(f"{tool} needs the argument")
    assert box.out("help", "call", tool).startswith(f"Usage: box call {tool} ")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "the tools are exec, process, read"),
        (["-s", "x"], "needs the name of a tool"),
        (["--"], "needs the name of a tool"),
        (["raed"], "did you mean `read`?"),
        (["--", "--help"], "unknown tool"),
        (['"\x1b'], "unknown tool"),
        (["--bogus", "exec"], "--bogus"),
        (["exec", "--bogus"], "--bogus"),
        (["exec", "ls"], "ls"),
        (["exec", "--memory", "lots"], "--memory"),
    ],
)
def test_misuse_is_json(box, words, said):
    failure = call(box, *words, stdin={"command": "true"})
    assert failure["code"] == "usage" and said in failure["error"] + failure["hint"]


def test_flags_may_come_first(box):
    assert call(box, "-s", "read", "--env=A=1", "--json", "exec", stdin={"command": "echo $A"})["stdout"] == "1"
    assert box.session_names() == ["read"]


@pytest.mark.parametrize(
    ("stdin", "code", "said"),
    [
        (b" \n", "invalid_json", "empty"),
        (b'{"command": "ls"', "invalid_json", "line 1"),
        (b'{"command": "ls"}{}', "invalid_json", "end of file expected"),
        (b'{"command": "\xff"}', "invalid_json", "0xff"),
        ('{"command": "ls"}'.encode("utf-16"), "invalid_json", "UTF-16"),
        (b"[" * 100000, "invalid_json", "depth"),
        ({"cmd": "ls"}, "missing_argument", '"cmd"'),
        ({"command": "ls", "cwd": "a", "timeout": 5}, "bad_argument", '"workdir"; exec has no argument "timeout"'),
        (b'{"command": "ls", "command": "rm"}', "bad_argument", "duplicate"),
        (b'{"command": [' + b"[]," * 100000 + b"0]}", "too_large", "100000 values"),
        ({"command": " "}, "bad_argument", "empty"),
        ({"command": "ls", "timeout_sec": 0}, "bad_argument", "timeout_sec"),
        ({"command": "ls", "workdir": "/tmp"}, "outside_workspace", "/tmp"),
        ({"command": "ls", "workdir": "a/../.."}, "outside_workspace", "a/../.."),
        ({"command": "ls", "workdir": "/workspaces"}, "outside_workspace", "/workspaces"),
        ({"command": "ls", "env": {f"V{n}": "" for n in range(4097)}}, "too_large", "4096"),
    ],
    ids=range(16),
)
def test_bad_arguments_start_nothing(box, stdin, code, said):
    failure = call(box, "exec", stdin=stdin)
    assert failure["code"] == code and said in failure["error"] and failure["hint"]
    assert not box.on_disk()


def test_the_limit_on_a_request(box):
    request = b'{"command": "true"}'.ljust(64 << 20)
    assert call(box, "exec", stdin=request)["ok"]
    assert call(box, "exec", stdin=request + b" ")["code"] == "too_large"
    with box.write("request", request + b" ").open("rb") as source:
        assert json.loads(box.spawn("call", "exec", stdin=source).communicate()[0])["code"] == "too_large"
        assert source.raw.tell() == 0


def test_arguments_as_models_write_them(box):
    request = b'\xef\xbb\xbf{"command": "echo $N", "env": {"N": 8080}, "timeout_sec": "9", "workdir": null}\r\n'
    assert call(box, "exec", stdin=request)["stdout"] == "8080"
    assert "lowered to 120" in run(box, "true", timeout_sec=600)["hint"]
    assert "hint" not in run(box, "true", "--timeout", 20)
    assert run(box, "true", timeout_sec=10**30)["code"] == "bad_argument"


@pytest.mark.every_backend
def test_the_result_of_exec(box):
    result = run(box, "cat; printf ' a\\0b\\n'; printf 'c\\377' >&2; exit 3", "-s", "s")
    assert isinstance(result.pop("duration_ms"), int) and isinstance(result.pop("unenforced"), list)
    assert result == {
        "ok": False,
        "session_id": "s",
        "backend": box.backend,
        "status": "completed",
        "exit_code": 3,
        "limit_hit": None,
        "isolated": box.backend != "host",
        "stdout": "a\0b",
        "stdout_truncated": False,
        "stdout_lossy": False,
        "stderr": "c\ufffd",
        "stderr_truncated": False,
        "stderr_lossy": True,
        "preview": "stdout:\na\0b\n\nstderr:\nc\ufffd",
        "truncated": False,
    }
    assert [run(box, command)["preview"] for command in ["echo a", "echo b >&2", "echo"]] == ["a", "b", ""]


@pytest.mark.every_backend
def test_long_output_is_cut_and_counted_exactly(box):
    pick = random.Random(1).choices
    texts = ["汉" * 4000 + "\n", "汉" * 4001, " " * 5000000 + "a" + "\n" * 5000000, "a" + "\u3000" * 2000000 + "b"]
    texts += ["x" * length for length in range(4059, 4065)]  # where the count gains a digit
    texts += ["".join(pick("aé汉😀 \n\0", k=length)) for length in [5000, 3000000]]
    for text in texts:
        box.write("text", text)
        result = run(box, "cat text", timeout_sec=120)
        assert_excerpt(result["stdout"], text)
        cut = len(text.strip()) > 4000
        assert (result["stdout_truncated"], result["truncated"], "hint" in result) == (cut, cut, cut)
        assert not result["stdout_lossy"]
    result = run(box, "seq 100000 >&2")
    assert result["stderr_truncated"] and result["truncated"] and result["stderr"].endswith("\n100000")


@pytest.mark.every_backend
def test_a_model_gets_what_a_terminal_would_show(box):
    script = r"for i in $(seq 1000); do printf '\r\033[32m%s of 1000\033[0m' $i; done; printf '\r\nresult\r\n'"
    result = run(box, f"{script}; ({script}) >&2")
    assert result["stdout"] == result["stderr"] == "1000 of 1000\nresult" and not result["truncated"]
    assert box.out("exec", "-c", script).count("\033[32m") == 1000


@pytest.mark.every_backend
def test_timeouts(box):
    result = run(box, "echo so far; sleep 99", timeout_sec=3)  # a loaded machine has to get to the echo
    assert (result["status"], result["exit_code"], result["stdout"]) == ("timed_out", None, "so far")
    assert "at most 120" in result["hint"]
    assert "at most 60" in run(box, "sleep 99", "--profile", "offline_readonly", timeout_sec=1)["hint"]
    assert "after 0.2 s. That is the most" in run(box, "sleep 99", "--timeout", 0.2, timeout_sec=99)["hint"]


@pytest.mark.users("root")
@pytest.mark.backends(*ENCLOSURES)
def test_a_limit_comes_with_a_hint(box):
    result = run(box, "dd if=/dev/zero of=/dev/null bs=200M count=1", "--memory", 32)
    if "memory" in result["unenforced"]:
        pytest.skip("memory cannot be limited here")
    assert result["limit_hit"] == "memory" and "32 MiB" in result["hint"]


@pytest.mark.every_backend
@pytest.mark.not_on("host", reason="it has no /workspace")
def test_variables_and_workdir(box):
    assert run(box, "echo $A $B", "-e", "A=operator", env={"A": "model", "B": "model"})["stdout"] == "operator model"
    assert run(box, "pwd")["stdout"] == "/workspace"
    assert run(box, "pwd", "--workdir", "a")["stdout"] == "/workspace/a"
    assert run(box, "pwd", "--workdir", "a", workdir="b/c")["stdout"] == "/workspace/b/c"


def test_each_workspace_has_a_session(box):
    first = run(box, "echo kept > /tmp/note")["session_id"]
    assert first.startswith(f"{box.workspace}@") and box.session_names() == [first]
    (box.home / "link").symlink_to(box.workspace)
    assert run(box, "cat /tmp/note", "-w", "link", "--network", "off", "--timeout", 9)["stdout"] == "kept"
    assert not run(box, "cat /tmp/note", "-w", box.mkdir(box.home / "other"))["ok"]


def test_a_call_never_inherits_an_earlier_calls_rights(box):
    shared = box.mkdir(box.home / "shared")
    choices = [["--network", "on"], ["--mount", f"{shared}:/data"], ["--memory", 999], ["--backend", "host"], []]
    names = [run(box, "true", *flags)["session_id"] for flags in choices]
    assert len(set(names)) == len(choices)
    plain = box.session(names[-1])
    assert (plain["network"], plain["mounts"], plain["memory_mb"], plain["isolated"]) == (False, [], 512, True)
    box.write(box.config, "box: {local: {profile: offline_readonly}}")
    assert "Read-only" in run(box, "touch file")["stderr"]


def test_a_workspace_that_was_made_again(box):
    project = box.mkdir(box.home / "project")
    assert run(box, "touch old", "-w", project)["ok"]
    remove_tree(project)
    box.write(project / "new", "")
    assert run(box, "ls", "-w", project)["stdout"] == "new"


def test_a_named_session_gives_its_workspace_and_rights(box):
    project = box.write(box.home / "project/file", "text").parent
    box.sh("true", "-s", "s", "-w", project, "--profile", "offline_readonly")
    assert run(box, "cat file", "-s", "s")["stdout"] == "text"
    assert run(box, "cat /data/file", "-s", "s", "--mount", f"{project}:/data")["stdout"] == "text"
    assert call(box, "read", "-s", "s", stdin={"path": "file"})["content"] == "text"
    assert call(box, "write", "-s", "s", stdin={"path": "file", "content": ""})["code"] == "read_only"
    assert call(box, "read", "-s", "s", "-w", box.workspace, stdin={"path": "file"})["code"] == "session_conflict"
    assert run(box, "true", "-s", "s", "--network", "on")["code"] == "session_conflict"


def test_file_tools_start_no_sandbox(box):
    assert call(box, "read", stdin={"path": "."})["ok"] and not box.runtime.exists()
    assert call(box, "read", "-s", "s", stdin={"path": "."})["ok"] and not box.on_disk()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.every_backend
def test_ending_the_call_ends_the_command(box, number):
    process = box.spawn("call", "exec")
    send(process, b'{"command": "setsid sleep 99 & sleep 99", "timeout_sec": 99}')
    process.stdin.close()
    wait_until(lambda: len(box.running("sleep 99")) == 2)
    process.send_signal(number)
    wait_until(lambda: not box.running("sleep 99"))
    assert process.wait() != 0


def test_the_manual_shows_the_example_as_it_is():
    assert (EXAMPLES / "ci.sh").read_text() in (PROJECT / "docs/tools.md").read_text()


@pytest.mark.parametrize("status", [0, 1])
def test_the_ci_script(box, status):
    script = box.write(box.home / "ci.sh", (EXAMPLES / "ci.sh").read_text(), 0o755)
    box.write(box.home / "checkout/test.sh", f"#!/bin/sh\necho CI is $CI\nexit {status}\n", 0o755)
    done = box.run("checkout", program=script)
    assert done.returncode == status and "CI is true" in done.stdout
    assert box.session_names() == []
