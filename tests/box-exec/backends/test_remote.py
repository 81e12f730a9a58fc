"""What the remote backends share: box-init's stream and its copies of files. tests/unit/test-remote.c has liars."""

import os
import select
import shutil
import struct
import subprocess

import pytest

from harness import BACKENDS, PATIENCE, read_until, send, wait_until

remote = pytest.mark.backends("e2b", *{"kubernetes"} & set(BACKENDS))
pytestmark = pytest.mark.users("user")

S = ("-s", "s")


@remote
def test_a_checkpoint_holds_the_last_command_s_work_and_a_restore_arrives(box):
    box.sh("mkdir d; echo one >d/kept; echo one >changed", *S, "--checkpoint")
    box.sh("rm -r d; echo two >changed; touch added", *S, "--checkpoint")
    box.out("checkpoint", "restore")
    result = box.run("exec", *S, "-c", "cat d/kept changed; ls", check=True)
    assert (result.stdout, result.stderr) == ("one\none\nchanged\nd\n", "")


@remote
def test_a_command_that_times_out_leaves_its_files(box):
    box.sh("true", *S)
    assert box.run("exec", *S, "--timeout", "2", "-c", "echo text >file; sleep 99").returncode == 124
    assert (box.workspace / "file").read_text() == "text\n"


@remote
def test_a_line_and_its_answer_are_in_step_with_the_files(box):
    process = box.start("echo ready; while read name; do cp in $name; echo copied; done", *S)
    for name in "abc":
        box.write("in", name)
        send(process, name.encode() + b"\n")
        read_until(process.stdout, b"copied\n")
        assert (box.workspace / name).read_text() == name
    assert process.communicate(timeout=PATIENCE) == (b"", b"")


@remote
def test_files_go_both_ways_while_a_command_runs(box):
    process = box.start("echo ready; until [ -e in ]; do sleep 0.1; done; sleep 0.2; cp in out; exec cat", *S)
    box.write("in", "text")
    wait_until((box.workspace / "out").exists, "the copy")
    assert process.communicate(timeout=PATIENCE) == (b"", b"")


@remote
def test_modes_that_bind_the_owner_hide_no_file(box):
    box.sh("mkdir -p shut/in fixed; echo a >shut/in/f; echo b >fixed/f; chmod 0 shut/in/f shut; chmod 555 fixed", *S)
    assert (box.workspace / "shut/in/f").stat().st_size == 2
    box.write("fixed/new", "c\n")
    (box.workspace / "fixed/f").unlink()
    result = box.run("exec", *S, "-c", "cat fixed/*; stat -c %a shut fixed", check=True)
    assert (result.stdout, result.stderr) == ("c\n0\n555\n", "")


@remote
def test_the_host_s_read_only_directories_take_the_sandbox_s_changes(box):
    for name in ("kept/file", "cache/module/file"):
        box.write(name, "old")
    for name in ("kept", "cache/module", "cache"):
        (box.workspace / name).chmod(0o555)
    assert box.run("exec", *S, "-c", "echo new >kept/file; chmod -R u+w cache; rm -r cache", check=True).stderr == ""
    assert os.listdir(box.workspace) == ["kept"]
    assert (box.workspace / "kept/file").read_text() == "new\n"
    assert (box.workspace / "kept").stat().st_mode & 0o777 == 0o555


@remote
def test_hard_links_on_the_host_make_no_conflict(box):
    for name in ("removed", "changed"):
        os.link(box.write(name, "old"), box.workspace / f"{name}-too")
    assert box.run("exec", *S, "-c", "rm removed*; echo new | tee changed*", check=True).stderr == ""
    assert {path.name: path.read_text() for path in box.workspace.iterdir()} == {
        "changed": "new\n",
        "changed-too": "new\n",
    }


@remote
def test_a_directory_that_the_host_removes_goes_with_its_hard_links_and_fifos(box):
    box.sh("mkdir linked piped; echo text >linked/a; ln linked/a linked/b; mkfifo piped/fifo; chmod 555 piped", *S)
    for name in ("linked", "piped"):
        shutil.rmtree(box.workspace / name)
    result = box.run("exec", *S, "ls", check=True)
    assert (result.stdout, result.stderr, os.listdir(box.workspace)) == ("", "", [])


@remote
def test_a_file_that_cannot_be_read_is_named_once_and_sent_when_it_can(box):
    file = box.write("file", "text", 0)
    assert ["cannot be read" in box.run("exec", *S, "true", check=True).stderr for _ in range(2)] == [True, False]
    file.chmod(0o600)
    assert box.sh("cat file", *S) == "text"


@remote
def test_a_command_can_remove_what_keeps_the_sandbox_from_being_listed(box):
    result = box.run("exec", *S, "mkdir", "-p", "d/" * 130)
    assert (result.returncode, "nested too deeply" in result.stderr) == (125, True)
    box.write("note", "sent")
    assert box.run("exec", *S, "rm", "-r", "d", check=True).stderr.count("had not been sent") == 1
    assert box.sh("cat note", *S) == "sent"


@remote
def test_a_command_that_kills_the_connection_loses_nothing(box):
    script = """
        echo ready; read line
        for p in /proc/[0-9]*; do grep -qa -e '--attac[h]' $p/cmdline && kill -9 ${p#/proc/} && found=1; done
        echo $line | tee file; echo $found
    """
    process = box.start(script, *S)
    send(process, b"after\n")
    assert read_until(process.stdout, b"1\n") == b"after\n1\n"
    assert process.communicate(timeout=PATIENCE) == (b"", b"")
    assert (box.workspace / "file").read_text() == "after\n"


@pytest.mark.backends("e2b")
def test_only_the_first_caller_renews_the_lease(box):
    """The stranger, who has another key, is hung up on. Then box-init ends by itself."""
    script = """
        "$0" --remote 4 --unconfined &
        printf 11111111 | "$0" --attach 9 >/dev/null
        "$0" --attach 0
        wait $!; echo end $?
    """
    init = box.bin / "box-init"
    with subprocess.Popen(
        ["unshare", "-rn", "sh", "-c", script, init],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        os.write(process.stdin.fileno(), b"22222222" + struct.pack("<QQQII", 0, 0, 0, 0, 0))
        assert select.select([process.stdout], [], [], PATIENCE)[0]
        assert process.stdout.read() == b"end 0\n"
