"""The reserve of free space. All of this happens on a small file system in a private mount namespace."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, read_until, send, wait_until

MIB = 1 << 20
SIZE = 64 * MIB
# Paced, so that the keeper's samples keep up on a loaded machine. It ends by itself when the file system is full.
FILL = "while head -c {} /dev/zero >>{}; do sleep 0.01; done"


class Disk:
    """Lies over box's data directory. `path` shows it from outside the namespace."""

    def __init__(self, box, kind):
        image = box.root / "image"
        mount = {
            "tmpfs": f"mount -t tmpfs -o size={SIZE},nr_inodes=2000 tmpfs {box.data}",
            "ext4": f"truncate -s {SIZE} {image} && mkfs.ext4 -q -m 0 {image} && mount -o loop {image} {box.data}",
        }[kind]
        script = f"{mount} && mkdir {box.workspace} && chown -R {box.uid}:{box.gid} {box.data} && echo ready; read end"
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", f"{{ {script}; }} </dev/null; exec >&-; cat >/dev/null"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.ready = self.holder.stdout.read() == b"ready\n"
        self.box = box
        self.path = Path(f"/proc/{self.holder.pid}/root{box.data}")
        enter = ["nsenter", f"--mount=/proc/{self.holder.pid}/ns/mnt", f"--setuid={box.uid}", f"--setgid={box.gid}"]
        self.inside = {"wrapper": enter, "user": 0, "group": 0}

    def free(self):
        usage = os.statvfs(self.path)
        return usage.f_bavail * usage.f_frsize

    def leave(self, free):
        """Someone else fills it."""
        with open(self.path / "others", "ab") as others:
            os.posix_fallocate(others.fileno(), others.tell(), self.free() - free)

    def run(self, script, *flags, **options):
        return self.box.json("exec", *flags, "-c", script, **self.inside, **options)


@pytest.fixture(params=["tmpfs", "ext4"])
def disk(request, box):
    if os.getuid() != 0 or not shutil.which("mkfs.ext4"):
        pytest.skip("mounting a file system needs root and e2fsprogs")
    disk = Disk(box, request.param)
    with disk.holder:
        if not disk.ready:
            pytest.skip(f"no {request.param} can be mounted here")
        yield disk


on_tmpfs = pytest.mark.parametrize("disk", ["tmpfs"], indirect=True)
as_user = pytest.mark.users("user")


def fill(path="big"):
    return FILL.format(64 << 10, path)


def assert_stopped(result):
    assert (result["limit_hit"], result["exit_code"]) == ("disk", 137), result
    assert "the command was killed: it was filling a disk" in result["disk_notice"]


def test_the_heaviest_writer_is_stopped_and_can_then_delete(box, disk):
    disk.leave(10 * MIB)
    ticker = "while echo tick >>log; do sleep 0.05; done"
    box.out("exec", "-s", "s", "--detach", "ticker", "-c", ticker, **disk.inside)
    assert_stopped(disk.run(fill(), "-s", "s"))
    assert MIB < disk.free() < SIZE / 10
    result = disk.run("rm big; sleep 0.1; head -c 1M /dev/zero >small; sleep 0.1", "-s", "s")
    assert result["ok"] and "disk_notice" not in result
    assert box.session("s")["processes"][0]["status"] == "running"


@as_user
@on_tmpfs
@pytest.mark.parametrize(
    "script",
    [fill("/tmp/big"), "n=0; while fallocate -l 64K $((n += 1)); do sleep 0.01; done"],
    ids=["tmp", "fallocate"],
)
def test_every_way_of_taking_space_counts(disk, script):
    disk.leave(8 * MIB)
    assert_stopped(disk.run(script))


@as_user
@on_tmpfs
def test_an_allocation_that_would_take_the_reserve_is_refused(disk):
    result = disk.run("fallocate -l 60M big")
    assert (result["exit_code"], result["limit_hit"]) == (1, "disk") and "disk_reserve_mb" in result["disk_notice"]
    assert disk.free() > 60 * MIB
    assert disk.run("fallocate -l 50M big")["ok"]
    disk.leave(4 * MIB)
    assert disk.run("fallocate -l 512K small && echo fitted && fallocate -l 2M more")["stdout"] == "fitted\n"
    assert disk.free() > 3 * MIB


@as_user
@on_tmpfs
def test_inodes_have_a_reserve_too(disk):
    result = disk.run("seq 1700 | xargs touch; n=0; while touch a$((n += 1)) b$n; do sleep 0.01; done")
    assert_stopped(result)
    assert "inodes" in result["disk_notice"] and os.statvfs(disk.path).f_ffree > 0


@as_user
@on_tmpfs
def test_a_writable_mount_is_watched_and_the_reason_is_printed(box, disk):
    disk.leave(8 * MIB)
    elsewhere = {"XDG_DATA_HOME": box.mkdir(box.root / "elsewhere")}
    flags = ["--mount", f"{box.workspace}:/mnt/out:rw", "-c", fill("/mnt/out/big")]
    result = box.run("exec", *flags, env=elsewhere, **disk.inside)
    assert result.returncode == 137 and "filling a disk" in result.stderr and "--disk" not in result.stderr


@as_user
@on_tmpfs
def test_a_model_is_told_why(box, disk):
    disk.leave(8 * MIB)
    result = json.loads(box.run("call", "exec", stdin=json.dumps({"command": fill()}), **disk.inside).stdout)
    assert result["limit_hit"] == "disk" and "filling a disk" in result["hint"] and "0 MiB or" not in result["hint"]


@as_user
@on_tmpfs
def test_a_background_job_is_stopped_and_the_next_result_says_so(box, disk):
    disk.leave(8 * MIB)
    script = f"mkfifo go; (read line <go; rm go; {fill()}; touch failed) & sleep 99 &"
    assert disk.run(script, "-s", "s", "-e", f"OWNER={box.root}/")["ok"]
    wait_until(lambda: box.running("sleep 99"), "the job to start")
    (disk.path / "default/go").write_text("\n")
    wait_until(lambda: not box.running("sleep 99"), "the job to be stopped")
    result = disk.run("ls", "-s", "s")
    assert (result["stdout"], result["limit_hit"]) == ("big\n", None)
    assert result["disk_notice"].startswith("a background job was killed")


@as_user
def test_a_nearly_full_disk_is_usable_but_cannot_be_filled(disk):
    disk.leave(4 * MIB)
    assert disk.run("for n in 1 2 3 4 5; do head -c 100K /dev/zero >$n; sleep 0.05; done")["ok"]
    assert_stopped(disk.run(fill()))


@as_user
def test_a_sandbox_is_not_blamed_for_what_others_write(box, disk):
    process = box.start("echo ready; while read line; do echo $line | tee -a log; done", **disk.inside)
    for free in range(12, 1, -1):
        disk.leave(free * MIB)
        send(process, b"line\n")
        read_until(process.stdout, b"line\n")
    send(process, b"line\n")
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 0


@as_user
@on_tmpfs
def test_the_reserve_can_be_given_up(disk):
    disk.leave(2 * MIB)
    result = disk.run(fill(), env={"BOX__LIMITS__DISK_RESERVE_MB": 0})
    assert result["limit_hit"] is None and "No space left" in result["stderr"]
