"""The host backend, which isolates nothing and says so; and the keeper's distrust of box-init."""

import struct

import pytest

from harness import PATIENCE, copy_programs, named_under, wait_until

pytestmark = pytest.mark.backends("host")


def test_a_command_sees_the_host_as_the_caller(box):
    note = box.write(box.home / "note", "visible\n", 0o600)
    assert box.sh(f"cat {note}; id -u; pwd") == f"visible\n{box.uid}\n{box.workspace}\n"


def test_each_result_says_that_nothing_is_enforced(box):
    result = box.json("exec", "-s", "work", "--memory", 64, "--", "true", status=0)
    [doctor] = [backend for backend in box.json("doctor")["backends"] if backend["name"] == "host"]
    for report in (result, box.session("work"), doctor):
        assert report["isolated"] is False
        assert set(report["unenforced"]) >= {"memory", "cpus", "pids", "network", "filesystem"}


def test_a_network_that_was_asked_for_is_not_unenforced(box):
    assert "network" not in box.json("exec", "--network", "on", "--", "true")["unenforced"]


def test_host_is_only_chosen_by_name(box):
    for name in (None, "local"):
        assert box.json("exec", "--", "true", env={"BOX__BACKEND": name})["backend"] == "native"
    assert box.json("exec", "--backend", "host", "--", "true", env={"BOX__BACKEND": None})["backend"] == "host"


def test_workspace_paths_lead_to_the_workspace(box):
    box.write("sub/note", "found\n")
    assert box.sh("cat note", "--workdir", "/workspace/sub") == "found\n"
    assert box.sh("cd /workspace; cat /workspace/sub/note '/workspace/sub/note' </workspace/sub/note") == "found\n" * 2
    assert box.out("exec", "--", "cat", "/workspace/sub/note") == "found\n"
    assert box.out("exec", "--", "echo", "--in=/workspace/a") == f"--in={box.workspace}/a\n"


def test_paths_that_only_look_like_the_workspace_are_left_alone(box):
    words = ["/workspaces", "/workspace-old/a", "/srv/workspace/a", "./workspace", "http://host/workspace"]
    assert box.out("exec", "--", "echo", *words).split() == words
    assert box.sh("echo " + " ".join(words)).split() == words


def test_the_name_of_the_workspace_never_becomes_shell_code(box):
    workspace = box.write(box.home / 'it\'s $(touch injected) "here"/note', "found\n").parent
    for quote in ("", "'", '"'):
        failure = box.json("exec", "-w", workspace, "-c", f"cat {quote}/workspace/note{quote}", status=125)
        assert "relative path" in failure["hint"]
    assert box.sh("cat note", "-w", workspace) == "found\n"
    assert box.out("exec", "-w", workspace, "--", "cat", "/workspace/note") == "found\n"
    assert not named_under(box.root, "injected")


# From common/spec/frame.h.
READY, FAILED, SPAWN, STDOUT, ACK, EXITED = 4, 5, 6, 8, 11, 15
MAX_CHUNK = 256 << 10

# Stands in for box-init. It starts well, waits for a command, and answers as told on that command's channel.
IMPOSTOR = """#!/usr/bin/python3
import os, struct, sys, time
def frame(kind, payload=b"", length=None):
    return struct.pack("=III", len(payload) if length is None else length, channel, kind) + payload
def send(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
channel = 0
send({greeting})
length, channel, kind = struct.unpack("=III", sys.stdin.buffer.read(12))
sys.stdin.buffer.read(length)
send({answer})
{ending}
"""

BAD_ANSWERS = {
    "oversized": f"frame({STDOUT}, length=0xFFFFFFFF)",
    "just too long": f"frame({STDOUT}, bytes({MAX_CHUNK + 1}))",
    "unknown type": "frame(0xFFFFFFFF)",
    "zeros": "bytes(4096)",
    "text": "b'Segmentation fault (core dumped)'",
    "short exit": f"frame({EXITED}, b'x')",
    "a keeper's frame": f"frame({SPAWN}, bytes(64))",
    "no such stream": f"frame({ACK}, {struct.pack('=II', 99, 1)!r})",
}


def with_impostor(box, greeting=f"frame({READY})", answer="b''", ending="time.sleep(99)"):
    """A box-exec whose box-init misbehaves."""
    programs = copy_programs(box.root / "impostor")
    box.write(programs / "box-init", IMPOSTOR.format(greeting=greeting, answer=answer, ending=ending), 0o755)
    return programs / "box-exec"


def assert_only_that_session_ends(box, program, code):
    bystander = box.start("echo ready; cat", "-s", "bystander")
    before = set(box.processes()), set(box.on_disk())

    for flags in ([], ["-s", "victim"]):
        assert box.json(*flags, "--", "true", program=program, status=125)["code"] == code

    wait_until(lambda: set(box.processes()) <= before[0] | set(box.running("cat")), "the impostor to be ended")
    wait_until(lambda: set(box.on_disk()) == before[1], "its files to go")
    assert box.session_names() == ["bystander"]
    assert bystander.communicate(b"alive", PATIENCE)[0] == b"alive"
    assert box.sh("echo anew", "-s", "victim") == "anew\n"


@pytest.mark.parametrize("fault", BAD_ANSWERS)
def test_a_bad_frame_ends_that_session_and_nothing_else(box, fault):
    assert_only_that_session_ends(box, with_impostor(box, answer=BAD_ANSWERS[fault]), "session_lost")


def test_a_frame_cut_short_ends_that_session(box):
    program = with_impostor(box, answer=f"frame({STDOUT}, b'half', length=8)", ending="os._exit(0)")
    assert_only_that_session_ends(box, program, "session_lost")


def test_a_bad_greeting_starts_no_session(box):
    assert_only_that_session_ends(box, with_impostor(box, greeting="b'\\xff' * 12"), "backend_unavailable")


def test_output_beyond_the_window_ends_that_session(box):
    program = with_impostor(box, answer=f"frame({STDOUT}, bytes({MAX_CHUNK})) * 256")
    client = box.spawn("-s", "victim", "--", "true", program=program)
    assert client.stdout.read(1) in (b"\0", b"")
    wait_until(lambda: not any("box-init" in line for line in box.processes().values()), "the impostor to be ended")
    assert len(client.communicate(timeout=PATIENCE)[0]) < 16 << 20
    assert client.returncode == 125


def test_words_from_inside_cannot_drive_the_terminal(box):
    result = box.run("--", "true", program=with_impostor(box, greeting=f"frame({FAILED}, b'cause\\x1b[2J\\xff')"))
    assert result.returncode == 125
    assert "cause" in result.stderr
    assert "\x1b" not in result.stderr
