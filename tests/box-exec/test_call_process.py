"""exec's `background` and `tty`, and the process tool."""

import json
import re

import pytest

from harness import wait_until


def call(box, tool, *flags, **arguments):
    done = box.run("call", tool, *flags, stdin=json.dumps(arguments))
    result = json.loads(done.stdout)
    assert (done.returncode == 0) is result["ok"], done
    return result


class Process:
    def __init__(self, box, command, *flags, **arguments):
        self.box, self.flags = box, flags
        self.started = call(box, "exec", *flags, command=command, background=True, **arguments)
        assert self.started["ok"], self.started
        self.id = self.started["process_id"]

    def do(self, action, **arguments):
        return call(self.box, "process", *self.flags, action=action, process_id=self.id, **arguments)

    def until(self, pattern, typed=None):
        """What it prints from now until that matches."""
        seen = self.do("write", input=typed, wait_sec=20)["output"] if typed else ""
        while not re.search(pattern, seen):
            result = self.do("read", wait_sec=20)
            assert result["output"], (seen, result)
            seen += "\n" + result["output"]
        return seen

    def end(self):
        return wait_until(lambda: not (result := self.do("read", wait_sec=20))["running"] and result)


def listed(box, *flags):
    return call(box, "process", *flags, action="list")["processes"]


@pytest.mark.every_backend
def test_a_server_is_started_read_used_and_killed(box):
    box.write("page.txt", "served")
    server = Process(box, "python3 -m http.server --bind 127.0.0.1 0")
    port = re.search(r"port (\d+)", server.until(r"port \d+ "))[1]
    fetch = f"import http.client as h; c = h.HTTPConnection('127.0.0.1', {port}); c.request('GET', '/page.txt')"
    assert call(box, "exec", command=f'python3 -c "{fetch}; print(c.getresponse().read())"')["stdout"] == "b'served'"
    assert "Serving" not in server.until("GET /page.txt")
    quiet = server.do("read")
    assert (quiet["output"], quiet["running"], quiet["exit_code"]) == ("", True, None)
    assert [(each["process_id"], each["running"]) for each in listed(box)] == [(server.id, True)]
    killed = server.do("kill")
    assert (killed["ok"], killed["running"], killed["exit_code"]) == (True, False, 143)
    assert "refused" in call(box, "exec", command=f'python3 -c "{fetch}"')["stderr"]
    assert listed(box) == [
        {"process_id": server.id, "command": "python3 -m http.server --bind 127.0.0.1 0", "running": False}
        | {"exit_code": 143}
    ]


@pytest.mark.every_backend
def test_a_repl_on_a_terminal(box):
    repl = Process(box, "python3 -q", tty=True)
    repl.until(">>>")
    repl.until(r"asleep\s*$", "import time; print('a' + 'sleep'); time.sleep(99)\n")
    repl.until(r"KeyboardInterrupt\s+>>>", "\x03")
    assert repl.until(r"42\s+>>>", "6 * 7\n").split() == ["6", "*", "7", "42", ">>>"]
    repl.do("write", input="\x04")
    assert repl.end()["exit_code"] == 0
    assert "has ended" in repl.do("write", input="1\n")["error"]


def test_a_password_is_neither_shown_nor_logged(box):
    prompt = Process(box, "python3 -c 'import getpass; print(len(getpass.getpass()), \"letters\")'", tty=True)
    assert prompt.until("Password:").strip() == "Password:"
    assert prompt.until("letters", "hunter2\n").strip() == "7 letters"
    prompt.end()
    prompt.do("write", input="late")
    records = box.json("log")["records"]
    assert "hunter2" not in json.dumps(records) and all(each["process"] == prompt.id for each in records)
    assert [each["outcome"] for each in records if "command" in each] == ["started", "ok"]
    writes = [(each["outcome"], each["bytes"]) for each in records if each.get("action") == "write"]
    assert writes == [("ok", 8), ("failed", 4)]
    assert [each["hidden"] for each in records if each.get("action") == "input"] == [True]


@pytest.mark.every_backend
@pytest.mark.parametrize("tty", [True, False])
def test_what_is_typed_into_a_shell_is_logged(box, tty):
    shell = Process(box, "echo ready; exec bash --norc", tty=tty)
    shell.until(r"[$#]$" if tty else "ready")
    shell.until(r"one(?s:.*)[$#]$" if tty else "one", "API_KEY=hunter2 echo o'n'e\n")
    call(box, "process", "--no-log", action="write", process_id=shell.id, input="exit\n")
    shell.end()
    records = box.json("log")["records"]
    assert [each["command"] for each in records if each.get("action") == "input"] == ["API_KEY=*** echo o'n'e\n"]
    assert "API_KEY=*** echo" in box.out("log")


def test_control_keys_work_without_a_terminal(box):
    sorter = Process(box, "sort; trap 'echo interrupted; exit 9' INT; echo sorted; while :; do sleep 0.1; done")
    sorter.do("write", input="b\na\n")
    assert sorter.until("sorted", "\x04").split() == ["a", "b", "sorted"]
    assert "has been closed" in sorter.do("write", input="c\n")["error"]
    sorter.until("interrupted", "\x03")
    assert sorter.end()["exit_code"] == 9


@pytest.mark.every_backend
def test_a_terminal_in_the_foreground(box):
    result = call(box, "exec", command="[ -t 0 -a -t 1 ] && echo one; cat; echo two >&2", tty=True)
    assert (result["stdout"], result["stderr"]) == ("one\ntwo", "")


def test_output_is_shown_as_on_a_terminal_with_the_exit_code(box):
    build = Process(box, r"for i in 1 2 3; do printf '\r\033[32m%s%%\033[0m' $i; done; echo; echo failed >&2; exit 2")
    wait_until(lambda: not listed(box)[0]["running"])
    result = build.do("read")
    assert (result["ok"], result["output"], result["exit_code"]) == (True, "3%\nfailed", 2)


def test_a_flood_is_bounded_and_reported(box):
    flood = Process(box, "seq 500000")
    wait_until(lambda: not listed(box)[0]["running"])
    result = flood.do("read")
    assert result["dropped_bytes"] == sum(len(str(n)) + 1 for n in range(1, 500001)) - 2**20
    assert result["output"].endswith("\n500000") and len(result["output"]) <= 4000 and result["output_truncated"]
    assert "was dropped" in result["hint"] and "All of it" not in result["hint"]
    assert call(box, "grep", path=result["output_path"], pattern="^444444$")["total"] == 1


def test_unread_input_is_bounded(box):
    deaf = Process(box, "sleep 99")
    assert deaf.do("write", input="x" * 200_000)["ok"]
    wait_until(lambda: deaf.do("write", input="x" * 200_000).get("code") == "too_large", timeout=10)


def test_the_number_of_processes_is_bounded(box):
    sleepers = [Process(box, "sleep 99") for _ in range(16)]
    assert call(box, "exec", command="sleep 99", background=True)["code"] == "capacity_exceeded"
    sleepers[0].do("kill")
    Process(box, "sleep 99")


def test_kill_ends_the_whole_tree(box):
    tree = Process(box, "setsid sleep 981 & sleep 982")
    wait_until(lambda: box.running("sleep 981") and box.running("sleep 982"))
    assert not tree.do("kill")["running"]
    assert not box.running("sleep 981") + box.running("sleep 982")


def test_only_a_timeout_that_is_given_holds(box):
    free, timed = Process(box, "sleep 99", "--timeout", "0"), Process(box, "sleep 98", timeout_sec=1)
    assert "killed after 1 s" in timed.started["hint"] and "hint" not in free.started
    assert timed.end()["status"] == "timed_out"
    assert free.do("read", wait_sec=1)["running"]
    assert "background" in call(box, "exec", command="sleep 9", timeout_sec=1)["hint"]


def test_the_operators_timeout_holds_in_the_background(box):
    started = [Process(box, "sleep 99", "--timeout", "0.5", **asked) for asked in ({}, {"timeout_sec": 99})]
    for each in started:
        assert "No command may run past 0.5 s" in each.started["hint"] and each.end()["status"] == "timed_out"
    assert "background" not in call(box, "exec", "--timeout", "0.2", command="sleep 9")["hint"]


def test_a_model_reaches_only_its_own_processes(box):
    box.out("exec", "-s", "s", "--detach", "operators", "--", "cat")
    own = Process(box, "cat", "-s", "s")
    assert [each["process_id"] for each in listed(box, "-s", "s")] == [own.id]
    assert call(box, "process", "-s", "s", action="kill", process_id="operators")["code"] == "process_not_found"
    assert listed(box, "-s", "other") == []
    assert call(box, "process", "-s", "other", action="read", process_id=own.id)["code"] == "process_not_found"


@pytest.mark.users("user")
def test_arguments_that_do_not_fit(box):
    for arguments, named in [
        ({"action": "read"}, "process_id"),
        ({"action": "write", "process_id": "p"}, "input"),
        ({"action": "read", "process_id": "p", "input": "x"}, "input"),
        ({"action": "list", "process_id": "p"}, "process_id"),
        ({"action": "stop", "process_id": "p"}, "kill"),
    ]:
        assert named in call(box, "process", **arguments)["error"]
    assert "process" in call(box, "exec", "--tools", "exec", command="true", background=True)["error"]
    assert "background" not in call(box, "exec", "--tools", "exec", command="sleep 9", timeout_sec=1)["hint"]


@pytest.mark.users("user")
def test_a_forgotten_process_ends_with_its_session(box):
    box.env["BOX__SESSION_TTL_SEC"] = "1"
    Process(box, "sleep 3; touch outlasted; sleep 983")
    wait_until(lambda: not box.processes(), "the session to end")
    assert (box.workspace / "outlasted").exists()
