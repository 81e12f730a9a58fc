"""What can no longer be found through the runtime directory ends, and does not run on unseen."""

import os
import shutil
import signal

import pytest

import mcp_server
from harness import is_alive, wait_until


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
