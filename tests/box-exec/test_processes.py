"""Named processes: started with --detach, held by the session, attached to and killed."""

import re

import pytest

from harness import PATIENCE, read_until, send, wait_until

pytestmark = pytest.mark.every_backend

MIB = 1 << 20
NUMBER_LINES = 'n=0; while read -r line; do n=$((n + 1)); echo "$n $line"; done'


def detach(box, script, name="server", **options):
    box.out("exec", "-s", "work", "--detach", name, "--", "sh", "-c", script, **options)


def describe(box, name="server"):
    [process] = [process for process in box.session("work")["processes"] if process["name"] == name]
    return process


def attach(box, name="server"):
    client = box.spawn("session", "attach", "work", name)
    wait_until(lambda: describe(box, name)["attached"], "the client to attach")
    return client


def ask(client, line):
    send(client, line + b"\n")
    return read_until(client.stdout, b"\n")


def test_a_detached_process_runs_on(box):
    detach(box, "exec sleep 99")
    wait_until(lambda: box.running("sleep 99"), "the process to start")
    expected = {"name": "server", "status": "running", "exit_code": None, "attached": False, "stderr_tail": ""}
    assert describe(box).items() >= expected.items()
    assert "server" in box.out("session", "show", "work")


def test_it_takes_variables_and_a_workdir(box):
    flags = ["-e", "WORD=given", "--workdir", "/workspace/sub"]
    box.out("exec", "-s", "work", "--detach", "server", *flags, "-c", "echo $WORD >word")
    wait_until(lambda: describe(box)["status"] == "exited", "the process to end")
    assert (box.workspace / "sub/word").read_text() == "given\n"


def test_detach_needs_a_session(box):
    assert box.json("exec", "--detach", "server", "--", "true", status=125)["code"] == "usage"


def test_a_name_is_taken_only_while_its_process_runs(box):
    detach(box, "cat")
    assert box.json("exec", "-s", "work", "--detach", "server", "--", "cat", status=125)["code"] == "process_conflict"
    box.out("exec", "-s", "other", "--detach", "server", "--", "cat")
    box.out("session", "kill", "work", "server")
    detach(box, NUMBER_LINES)
    assert ask(attach(box), b"new") == b"1 new\n"


@pytest.mark.parametrize("leaving", ["end of input", "killed"])
def test_a_client_may_leave_and_find_the_same_process(box, leaving):
    detach(box, NUMBER_LINES)
    first = attach(box)
    assert ask(first, b"a") == b"1 a\n"
    if leaving == "killed":
        first.kill()
    else:
        first.stdin.close()
        assert first.wait(PATIENCE) == 0
    wait_until(lambda: not describe(box)["attached"], "the client to detach")
    assert ask(attach(box), b"b") == b"2 b\n"


def test_input_sent_just_before_detaching_arrives(box):
    detach(box, "head -c 1048576 | wc -c >count; mv count counted; sleep 99")
    box.out("session", "attach", "work", "server", stdin=bytes(1 << 20))
    wait_until((box.workspace / "counted").exists, "all the input")
    assert (box.workspace / "counted").read_text() == "1048576\n"


def test_one_client_at_a_time(box):
    detach(box, NUMBER_LINES)
    first = attach(box)
    second = box.run("session", "attach", "work", "server", stdin="intruder\n")
    assert second.returncode != 0
    assert "server" in second.stderr
    assert ask(first, b"a") == b"1 a\n"


def numbers(count):
    return b"".join(b"%d\n" % number for number in range(1, count + 1))


def await_exit(box):
    wait_until(lambda: describe(box)["status"] == "exited", "the process to end")


def logs(box, *flags):
    return box.json("session", "logs", "work", "server", *flags, status=0)


def test_unread_output_waits_for_a_client_which_then_loses_nothing(box):
    detach(box, "seq 100000; touch started; read line; seq 1000000; exit 9")
    wait_until((box.workspace / "started").exists, "the process to print")
    client = attach(box)
    send(client, b"\n")
    assert (client.stdout.read() == numbers(100000) + numbers(1000000), client.wait(PATIENCE)) == (True, 9)
    assert client.stderr.read() == b""


def test_a_process_runs_on_whatever_it_prints_and_the_loss_is_reported(box):
    detach(box, "seq 700000")
    await_exit(box)
    printed = numbers(700000)
    kept, dropped = printed[-MIB:].decode(), len(printed) - MIB
    for verb in ("logs", "attach"):
        result = box.run("session", verb, "work", "server")
        assert (result.returncode, result.stdout == kept) == (0, True)
        assert f"{dropped} bytes of earlier output were dropped" in result.stderr
    result = logs(box)
    assert result.pop("output") == kept
    expected = {"dropped_bytes": dropped, "next_offset": len(printed), "running": False, "exit_code": 0}
    assert result.items() >= expected.items()


def test_logs_hold_both_streams_and_take_nothing_from_a_client(box):
    detach(box, "echo out; read line; echo err >&2; cat")
    assert logs(box, "--wait", PATIENCE)["output"] == "out\n"
    client = attach(box)
    assert ask(client, b"") == b"out\n"
    result = logs(box, "--offset", 4, "--wait", PATIENCE)
    assert [result[key] for key in ("output", "next_offset", "running", "exit_code")] == ["err\n", 8, True, None]
    assert ask(client, b"again") == b"again\n"
    assert box.out("session", "logs", "work", "server") == "out\nerr\nagain\n"
    assert box.json("session", "logs", "work", "server", "--offset", 99)["code"] == "usage"


def test_new_output_is_given_once_and_in_whole_characters(box):
    detach(box, r"printf 'a\344\270'; read line; printf '\200b'; cat")
    assert logs(box, "--new", "--wait", PATIENCE)["output"] == "a"
    assert logs(box, "--new")["output"] == ""
    box.out("session", "attach", "work", "server", stdin="\n")
    assert logs(box, "--new", "--wait", PATIENCE)["output"] == "\u4e00b"


@pytest.mark.users("user")  # it waits out a second
def test_a_wait_ends_though_nothing_is_printed(box):
    detach(box, "cat")
    assert logs(box, "--follow", "--wait", 1).items() >= {"output": "", "running": True}.items()


def follow(box):
    follower = box.spawn("session", "logs", "work", "server", "--follow")
    read_until(follower.stdout, b"first\n")
    return follower


def test_followers_get_the_last_words_of_a_killed_process(box):
    # TERM follows the end of the input by only half a second.
    detach(box, "trap '' TERM; echo first; cat; echo last")
    leaver, *followers = [follow(box) for _ in range(3)]
    leaver.kill()
    box.out("session", "kill", "work", "server")
    assert [(each.stdout.read(), each.wait(PATIENCE)) for each in followers] == [(b"last\n", 0)] * 2


def test_a_stuck_follower_holds_nothing_back_and_learns_what_it_missed(box):
    detach(box, "echo first; until [ -e go ]; do sleep 0.05; done; head -c 20000000 /dev/zero")
    follower = follow(box)
    box.write("go", "")
    await_exit(box)
    output, notes = follower.communicate(timeout=PATIENCE)
    dropped = sum(map(int, re.findall(rb"(\d+) bytes of earlier output", notes)))
    assert dropped > 0 and len(output) + dropped == 20000000


def test_a_follower_is_told_when_the_session_ends(box):
    detach(box, "echo first; cat")
    follower = follow(box)
    box.out("session", "stop", "work")
    assert follower.wait(PATIENCE) != 0 and b"was stopped" in follower.stderr.read()


def test_an_ended_process_keeps_its_status_and_the_tail_of_its_stderr(box):
    detach(box, r"seq 500000 >&2; printf '\377last words' >&2; exit 3")
    wait_until(lambda: describe(box)["status"] == "exited", "the process to end")
    process = describe(box)
    assert process["exit_code"] == 3
    assert process["stderr_tail"].endswith("500000\n\ufffdlast words")
    assert len(process["stderr_tail"]) < 1 << 20


def test_kill_closes_stdin_first(box):
    detach(box, "trap '' TERM; touch started; cat; echo saved >state")
    wait_until((box.workspace / "started").exists, "the process to start")
    box.out("session", "kill", "work", "server")
    wait_until((box.workspace / "state").exists, "the process to save its state")


def test_kill_then_terminates_and_spares_the_rest(box):
    detach(box, "trap 'touch tidied; exit' TERM; touch started; while :; do sleep 0.05; done")
    detach(box, NUMBER_LINES, "other")
    wait_until((box.workspace / "started").exists, "the process to start")
    box.out("session", "kill", "work", "server")
    wait_until((box.workspace / "tidied").exists, "the process to tidy up")
    assert ask(attach(box, "other"), b"a") == b"1 a\n"


@pytest.mark.users("user")  # it waits out a grace period
def test_kill_ends_a_tree_that_ignores_both(box):
    detach(box, "trap '' TERM; setsid sleep 99 & wait")
    wait_until(lambda: box.running("sleep 99"), "the tree to start")
    client = attach(box)
    box.out("session", "kill", "work", "server")
    assert client.wait(PATIENCE) == 137
    wait_until(lambda: not box.running("sleep 99"), "the tree to end")


@pytest.mark.users("user")  # it waits out a grace period
def test_kill_ends_a_child_that_outlives_its_wrapper(box):
    detach(box, "(trap '' TERM; exec setsid sleep 99) & cat")
    wait_until(lambda: box.running("sleep 99"), "the tree to start")
    box.out("session", "kill", "work", "server")
    wait_until(lambda: not box.running("sleep 99"), "the child to end")


def test_unknown_names_are_errors(box):
    box.sh("true", "-s", "work")
    for verb in ("attach", "logs", "kill"):
        assert box.json("session", verb, "work", "ghost")["code"] == "process_not_found"
        assert box.json("session", verb, "ghost", "server")["code"] == "session_not_found"


def test_a_running_process_keeps_its_session_from_idling_out(box):
    short_ttl = {"BOX__SESSION_TTL_SEC": 1}
    detach(box, "cat", env=short_ttl)
    box.sh("true", "-s", "idle", env=short_ttl)
    wait_until(lambda: box.session_names() == ["work"], "the idle session to end")
    assert describe(box)["status"] == "running"
    box.out("session", "kill", "work", "server")
    wait_until(lambda: not box.processes(), "the session to end")


def test_stopping_the_session_ends_its_processes(box):
    detach(box, "exec sleep 99")
    client = attach(box)
    box.out("session", "stop", "work")
    assert not box.running("sleep 99")
    assert client.wait(PATIENCE) != 0
