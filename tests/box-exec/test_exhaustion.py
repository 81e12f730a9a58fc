"""A full disk, a read-only data directory and exhausted descriptors: each gives a clear error, and loses nothing."""

import contextlib
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, is_alive, paths_under, read_until, wait_until
from langbot_client import Server, namespace

SKILL = "---\nname: one\ndescription: {}\n---\n"
NO_DESCRIPTORS = "Too many open files"

on_a_small_disk = pytest.mark.users("root")
as_user = pytest.mark.users("user")


class Disk:
    """A small tmpfs on the data directory, in a mount namespace that `inside` enters. `path` shows it from here."""

    def __init__(self, box):
        script = f"mount -t tmpfs -o size=1m,nr_inodes=500 tmpfs {box.data} && echo ready && read end"
        holder = box.spawn("--mount", "sh", "-c", script, program=shutil.which("unshare"))
        read_until(holder.stdout, b"ready\n")
        self.box = box
        self.inside = {"wrapper": ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"]}
        self.path = Path(f"/proc/{holder.pid}/root{box.data}")

    def remount(self, options):
        self.box.out("-o", f"remount,{options}", self.box.data, program=shutil.which("mount"), **self.inside)

    def settle(self):
        """A keeper holds its removed files open to the end of its exit, when /proc no longer tells whose it is."""
        wait_until(lambda: self.inodes_in_use() == 1 + len(paths_under(self.path)), "removed files to be freed")

    def fill(self):
        self.settle()
        with pytest.raises(OSError, match="No space"):
            (self.path / "filler").write_bytes(bytes(2 << 20))

    def inodes_in_use(self):
        usage = os.statvfs(self.path)
        return usage.f_files - usage.f_ffree

    def leave_inodes(self, spare):
        self.settle()
        self.remount(f"nr_inodes={self.inodes_in_use() + spare}")

    def spoil(self, how):
        """Returns the code that errors should now have."""
        {"blocks": self.fill, "inodes": lambda: self.leave_inodes(0), "read-only": lambda: self.remount("bind,ro")}[
            how
        ]()
        return "read_only" if how == "read-only" else "no_space"

    def mend(self):
        self.remount("bind,rw")
        self.remount("nr_inodes=500")
        (self.path / "filler").unlink(missing_ok=True)


@pytest.fixture
def disk(box):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("no mount namespace can be made here")
    # These tests need a disk that is really full, and the reserve would stop a slow writer first.
    box.env["BOX__LIMITS__DISK_RESERVE_MB"] = "0"
    return Disk(box)


every_way = pytest.mark.parametrize("how", ["blocks", "inodes", "read-only"])


def skill(box, description):
    return box.write(box.home / description / "one/SKILL.md", SKILL.format(description)).parent


def changes(box, word):
    """One command for each thing that box stores. The file's content is on stdin."""
    return [
        ["fs", "write", "file"],
        ["skill", "install", "--force", skill(box, word)],
        ["mcp", "add", "--force", "server", "--", "/bin/echo", f"{word}-server"],
    ]


def store(box, word, **options):
    for command in changes(box, word):
        box.out(*command, stdin=word, **options)


def stored(data):
    server = json.loads((data / ".box/mcp/servers.json").read_text())["servers"]["server"]
    return (data / "default/file").read_text(), (data / "skills/one/SKILL.md").read_text(), server


# Disks


@on_a_small_disk
@every_way
def test_what_is_stored_survives(box, disk, how):
    store(box, "old", **disk.inside)
    before = stored(disk.path)
    code = disk.spoil(how)
    edit = ["fs", "edit", "file", "--old", "old", "--new", "new"]
    for command in [*changes(box, "new"), edit, ["exec", "--", "true"], ["exec", "-s", "s", "--", "true"]]:
        failure = box.json(*command, stdin="new", **disk.inside)
        assert failure["code"] == code and failure["hint"], (command, failure)
    assert stored(disk.path) == before
    assert os.listdir(disk.path / "default") == ["file"] and not list(disk.path.glob(".box/sandboxes/*"))
    assert box.out("fs", "read", "file", **disk.inside) == "old"
    assert "one" in box.out("skill", "list", **disk.inside)
    disk.mend()
    store(box, "new", **disk.inside)
    assert box.sh("cat file", **disk.inside) == "new"


@on_a_small_disk
def test_a_disk_that_fills_during_a_start_is_not_blamed_on_the_backend(box, disk):
    (disk.path / "default").mkdir()
    outcomes = []
    for spare in range(8):
        wait_until(lambda: len(box.processes()) == 1)
        disk.leave_inodes(spare)
        outcomes.append(box.json("exec", "--", "true", **disk.inside).get("code"))
    assert set(outcomes) == {"no_space", None} and outcomes[-1] is None


@on_a_small_disk
def test_a_session_can_free_the_disk_and_the_log_says_what_it_missed(box, disk):
    box.sh("echo kept >/tmp/note", "-s", "s", **disk.inside)
    assert "No space" in box.run("exec", "-s", "s", "-c", "head -c 2M /dev/zero >/tmp/big", **disk.inside).stderr
    # The line is longer than what is left of the log's last block.
    result = box.run("exec", "-s", "s", "--", "sh", "-c", "cat /tmp/note", "x-" * 2500, **disk.inside)
    assert (result.returncode, result.stdout) == (0, "kept\n")
    assert "the audit log could not be written" in result.stderr and "No space" in result.stderr
    box.sh("rm /tmp/big", "-s", "s", **disk.inside)
    box.sh("echo last", "-s", "s", **disk.inside)
    log = box.out("log", **disk.inside)
    assert "echo kept" in log and "echo last" in log


@on_a_small_disk
def test_a_disk_filled_by_a_killed_session_is_freed(box, disk):
    box.run("exec", "-s", "s", "-c", "head -c 2M /dev/zero >/tmp/big", **disk.inside)
    session = box.session("s")
    os.kill(session["keeper_pid"], signal.SIGKILL)
    wait_until(lambda: not is_alive(session["keeper_pid"]) and not is_alive(session["init_pid"]), "the sandbox to die")
    assert box.sh("echo fine", **disk.inside) == "fine\n"


@on_a_small_disk
@every_way
def test_langbot_is_told_and_served_again(box, disk, how):
    server = Server(box, **disk.inside)
    client = server.connect()
    order = {"session_id": "s", "cmd": "echo fine", "host_path": str(box.workspace / "tenants" / namespace())}
    client.call("box_exec", order)
    client.await_probe()
    wait_until(lambda: sum(line.endswith("--keeper") for line in box.processes().values()) == 1)
    cause = {"no_space": "No space left", "read_only": "Read-only file system"}[disk.spoil(how)]
    assert cause in client.fail("box_exec", order | {"session_id": "new"})
    assert client.call("box_exec", order)["stdout"] == "fine"
    disk.mend()
    assert client.call("box_exec", order | {"session_id": "new"})["stdout"] == "fine"
    server.stop()


# Descriptors


def limited(descriptors):
    return {"wrapper": ["prlimit", f"--nofile={descriptors}"]}


@pytest.mark.parametrize("limit", [5, 8, 34, 35, 40])
def test_each_command_works_or_names_the_limit(box, limit):
    store(box, "old")
    commands = [
        (["exec", "--", "cat", "file"], "old"),
        (["exec", "-s", "s", "--skill", "one", "--", "ls", ".skills"], "one"),
        (["session", "list"], ""),
        (["fs", "grep", "old"], "file"),
        (["skill", "list"], "one"),
        (["log"], "install"),
        *((command, "") for command in changes(box, "new")),
    ]
    for command, expected in commands:
        result = box.run(*command, stdin="new", **limited(limit))
        said = result.stdout + result.stderr
        if result.returncode:
            assert result.returncode in (1, 2, 125) and NO_DESCRIPTORS in said and "ulimit -n" in said, result
        else:
            assert expected in result.stdout and not result.stderr, result
    assert all("old" in str(thing) or "new" in str(thing) for thing in stored(box.data))


def test_more_mounts_than_descriptors(box):
    flags = [f"--mount={box.mkdir(box.home / str(number))}" for number in range(40)]
    failure = box.json("exec", *flags, "--", "true", status=125, **limited(40))
    assert NO_DESCRIPTORS in failure["error"] and "no backend" not in failure["error"]
    assert not box.on_disk()


@as_user
def test_a_session_outlives_more_background_jobs_than_it_can_follow(box):
    box.sh("echo kept >/tmp/note", "-s", "s", **limited(48))
    results = [box.run("exec", "-s", "s", "-c", "sleep 99 &") for _ in range(20)]
    assert results[0].returncode == 0
    # box-init says this, in the words of glibc or of musl.
    assert NO_DESCRIPTORS in results[-1].stderr or "No file descriptors" in results[-1].stderr
    for pid in box.running("sleep 99"):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: box.run("exec", "-s", "s", "-c", "cat /tmp/note").stdout == "kept\n")


@as_user
def test_a_keeper_out_of_descriptors_makes_clients_wait(box):
    box.sh("echo kept >/tmp/note", "-s", "s", **limited(48))
    (path,) = box.runtime.glob("*.sock")
    idle = [socket.socket(socket.AF_UNIX) for _ in range(60)]
    for connection in idle:
        connection.connect(str(path))
    waiting = box.spawn("exec", "-s", "s", "-c", "cat /tmp/note")
    for connection in idle:
        connection.close()
    assert waiting.communicate()[0] == b"kept\n"


@as_user
def test_langbot_serve_does_not_start_without_descriptors(box):
    result = box.run("langbot", "serve", "--port", 0, **limited(6))
    assert result.returncode == 1 and NO_DESCRIPTORS in result.stderr


@pytest.mark.users("root")
def test_langbot_serve_runs_out_of_descriptors_and_recovers(box):
    box.out("skill", "install", "--tenant", namespace(), skill(box, "old"))
    server = Server(box, **limited(64))
    client = server.connect()
    client.await_probe()
    client.call("box_exec", {"session_id": "kept", "cmd": "echo kept >/tmp/note"})
    idle = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(64)]
    wait_until(lambda: len(os.listdir(f"/proc/{server.process.pid}/fd")) == 64)
    codes = set()
    while idle:
        for action, data, expected in [
            ("box_exec", {"session_id": "kept", "cmd": "cat /tmp/note"}, '"stdout": "kept"'),
            ("box_exec", {"session_id": f"new{len(idle)}", "cmd": "echo fine"}, '"stdout": "fine"'),
            ("box_list_skills", {}, '"one"'),
        ]:
            answer = client.answer(client.start(action, data))
            assert NO_DESCRIPTORS in answer["message"] if answer["code"] else expected in json.dumps(answer), answer
            codes.add(answer["code"])
        for _ in range(2):
            idle.pop(0).close()
    assert codes == {0, 1}
    assert client.call("box_exec", {"session_id": "kept", "cmd": "cat /tmp/note"})["stdout"] == "kept"
    assert server.get("/healthz")[0] == 200
    server.stop()


@contextlib.contextmanager
def no_spare_descriptor(server, client):
    """Ends only when the server's loop has turned twice, so that it has tried whatever was waiting."""
    # This takes the low number that the probe left free: poll() refuses more descriptors than the limit.
    server.connect()
    pid = server.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    first_free = min(set(range(1024)) - {int(name) for name in os.listdir(f"/proc/{pid}/fd")})
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))
    yield
    for _ in range(2):
        client.call("__ping")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


@pytest.mark.users("root")
def test_langbot_serve_accepts_again_though_no_connection_has_closed(box):
    server = Server(box)
    client = server.connect()
    client.await_probe()
    with no_spare_descriptor(server, client):
        waiting = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
        waiting.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
    with waiting:
        assert b" 200 " in waiting.recv(4096)
    server.stop()


@pytest.mark.users("root")
@pytest.mark.parametrize(
    ("start", "fields", "stop"),
    [
        ("box_exec", {"cmd": "sleep 987 >/dev/null 2>&1 &"}, "box_delete_session"),
        ("box_start_managed_process", {"spec": {"command": "sleep", "args": ["987"]}}, "box_stop_managed_process"),
    ],
)
def test_what_is_stopped_while_descriptors_are_short_still_ends(box, start, fields, stop):
    server = Server(box)
    client = server.connect()
    client.await_probe()
    client.call("box_create_session", {"session_id": "s"})
    client.call(start, {"session_id": "s"} | fields)
    wait_until(lambda: box.running("sleep 987"))
    with no_spare_descriptor(server, client):
        stopping = client.start(stop, {"session_id": "s"})
    client.result(stopping)
    wait_until(lambda: not box.running("sleep 987"), "the process to end")
    server.stop()
