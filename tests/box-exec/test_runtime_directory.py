"""What can no longer be found through the runtime directory ends, and does not run on unseen."""

import os
import re
import shutil
import signal

import pytest

import mcp_server
from harness import PATIENCE, is_alive, proc_file, wait_until


def remove_directory(box):
    shutil.rmtree(box.runtime, ignore_errors=True)


def remove_sockets(box):
    for path in box.runtime.iterdir():
        if path.is_socket():
            path.unlink()


def move_directory(box):
    box.runtime.rename(box.root / "moved")


def replace_sockets(box):
    for path in list(box.runtime.iterdir()):
        if path.is_socket():
            box.write(box.home / "other", "").rename(path)


every_way = pytest.mark.parametrize("lose", [remove_directory, remove_sockets, move_directory, replace_sockets])


def keeper_of(box, name):
    return box.session(name)["keeper_pid"]


@every_way
def test_sessions_end_whether_busy_or_idle(box, lose):
    box.out("exec", "-s", "busy", "--detach", "job", "sleep", 99)
    box.sh("true", "-s", "idle")
    client = box.start("echo ready; sleep 98", "-s", "busy")
    lose(box)
    assert client.wait(PATIENCE) == 125 and b"its socket was removed" in client.stderr.read()
    wait_until(lambda: not box.processes(), "the sessions to end")
    assert not list(box.data.glob(".box/sandboxes/*"))
    box.out("exec", "-s", "busy", "--detach", "job", "sleep", 99)
    assert len(wait_until(lambda: box.running("sleep 99"), "the job to start")) == 1


def test_a_session_outlives_its_neighbours_and_still_notices(box):
    box.sh("echo kept >/tmp/note", "-s", "stays")
    for _ in range(3):
        box.sh("true", "-s", "goes")
        box.out("session", "stop", "goes")
    assert box.sh("cat /tmp/note", "-s", "stays") == "kept\n"
    remove_sockets(box)
    wait_until(lambda: not box.processes(), "the session to end")


@pytest.mark.users("user")  # it watches for a second
def test_an_idle_keeper_sleeps_while_another_session_works(box):
    box.sh("sleep 0.1", "-s", "idle")
    keeper = keeper_of(box, "idle")

    def stays_asleep():
        before = re.findall(rb"ctxt_switches.*", proc_file(keeper, "status"))
        box.sh("sleep 1", "-s", "other")
        return before == re.findall(rb"ctxt_switches.*", proc_file(keeper, "status"))

    wait_until(stays_asleep, "the keeper to stay asleep")


def start_server(box):
    script = box.write(box.root / "server/mcp_server.py", mcp_server.SOURCE)
    box.out("mcp", "add", "srv", "--mount", script.parent, "--", "python3", "-S", script)
    box.out("mcp", "start", "srv")


def supervisors(box):
    return [pid for pid, line in box.processes().items() if "--supervisor" in line]


@every_way
def test_a_hosted_server_ends(box, lose):
    start_server(box)
    lose(box)
    wait_until(lambda: not box.processes(), "the server to end")
    box.out("mcp", "start", "srv")
    assert len(supervisors(box)) == 1


def test_a_supervisor_leaves_its_successors_socket_alone(box):
    start_server(box)
    [old] = supervisors(box)
    os.kill(old, signal.SIGSTOP)
    remove_sockets(box)
    box.out("mcp", "start", "srv")
    os.kill(old, signal.SIGCONT)
    wait_until(lambda: not is_alive(old), "the old supervisor to end")
    [new] = supervisors(box)
    box.out("mcp", "start", "srv")
    assert supervisors(box) == [new]
