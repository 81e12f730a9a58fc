"""The keeper goes on while a provider is slow to answer. The docker helper relays frames in a thread of its own."""

import contextlib
import ctypes
import os
import select
import signal

import pytest

from harness import PATIENCE, read_until, send, wait_until

pytestmark = [pytest.mark.backends("docker"), pytest.mark.users("user")]

S = ("-s", "s")
PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_DETACH = 0x4206, 0x4207, 17
SYS_PIDFD_GETFD, CONTROL = 438, 3
libc = ctypes.CDLL(None)


@contextlib.contextmanager
def slow_provider(box):
    """Holds the helper's first thread, which answers the keeper. Yields a function that waits for a question."""
    pid = box.session("s")["init_pid"]
    process = os.pidfd_open(pid)
    control = libc.syscall(SYS_PIDFD_GETFD, process, CONTROL, 0)
    assert control >= 0
    assert libc.ptrace(PTRACE_SEIZE, pid, None, None) == libc.ptrace(PTRACE_INTERRUPT, pid, None, None) == 0
    os.waitpid(pid, 0)

    def await_question():
        assert select.select([control], [], [], PATIENCE)[0]

    try:
        yield await_question
    finally:
        os.close(control)
        os.close(process)
        libc.ptrace(PTRACE_DETACH, pid, None, None)


def outcome(process):
    stdout, stderr = process.communicate(timeout=PATIENCE)
    return process.returncode, stdout.decode(), stderr.decode()


@pytest.mark.parametrize("question", ["prepare", "add_mount"])
def test_output_timeouts_and_show_go_on(box, question):
    skill = box.write(box.data / "shared/skill/file", "mounted\n").parent
    mount = ("--mount", f"{skill}:/workspace/.skills/skill") if question == "add_mount" else ()
    echo = box.start("echo ready; cat", *S)
    timed = box.start("echo ready; sleep 99", *S, "--timeout", "3")
    with slow_provider(box) as await_question:
        waiting = box.spawn("exec", *S, *mount, "-c", "cat - .skills/*/file 2>/dev/null; true")
        send(waiting, b"typed ahead\n")
        await_question()
        behind = box.spawn("exec", *S, "echo", "behind")
        send(echo, b"meanwhile\n")
        read_until(echo.stdout, b"meanwhile\n")
        assert outcome(timed)[0] == 124
        assert box.session("s")["running_commands"] == 1
    assert outcome(waiting)[:2] == (0, "typed ahead\n" + ("mounted\n" if mount else ""))
    assert outcome(behind)[:2] == (0, "behind\n")


def test_a_command_whose_client_has_gone_does_not_start(box):
    box.sh("true", *S)
    with slow_provider(box) as await_question:
        waiting = box.spawn("exec", *S, "touch", "ran")
        await_question()
        waiting.kill()
        waiting.wait()
        box.session("s")
    assert box.sh("ls", *S) == ""
    assert "the client has gone" in box.out("log", "--json")


def test_a_command_that_waits_is_told_of_the_end(box):
    box.sh("true", *S)
    keeper = box.session("s")["keeper_pid"]
    with slow_provider(box) as await_question:
        waiting = box.spawn("exec", *S, "touch", "ran")
        await_question()
        os.kill(keeper, signal.SIGTERM)
        status, _, stderr = outcome(waiting)
    assert status == 125 and "told to end" in stderr
    wait_until(lambda: not box.processes(), "everything to go")
    assert not (box.workspace / "ran").exists()


def test_show_goes_on_while_a_loss_is_explained(box, engine):
    running = box.start("echo ready; sleep 99", *S)
    container = "box-" + box.session("s")["sandbox_id"]
    with slow_provider(box) as await_question:
        engine.docker("kill", container)
        await_question()
        assert box.session("s")["running_commands"] == 1
    status, _, stderr = outcome(running)
    assert status == 125 and "its container was stopped" in stderr
