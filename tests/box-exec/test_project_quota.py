"""The disk cap where the file system has project quotas. Every writer stops by itself, whether or not the cap holds."""

import fcntl
import os
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from harness import BACKENDS, ENCLOSURES, is_alive, public_directory, remove_tree, wait_until
from images import Image, file, layer, programs

MIB = 1 << 20
GET_ATTRIBUTES, SET_ATTRIBUTES, SET_FLAGS, INHERIT = 0x801C581F, 0x401C5820, 0x40086602, 0x200
ATTRIBUTES = struct.Struct("5I8x")
quotas = pytest.mark.quotas
as_root = pytest.mark.users("root")
also_on_nsjail = pytest.mark.backends("native", "nsjail")


def fill(path, mib):
    return f"head -c {mib * MIB} /dev/zero >{path}"


def project_of(path, set_to=None):
    fd = os.open(path, os.O_RDONLY)
    try:
        flags, size, extents, project, hint = ATTRIBUTES.unpack(fcntl.ioctl(fd, GET_ATTRIBUTES, bytes(28)))
        if set_to:
            fcntl.ioctl(fd, SET_ATTRIBUTES, ATTRIBUTES.pack(flags | INHERIT, size, extents, set_to, hint))
        return project
    finally:
        os.close(fd)


def cap_of(path):
    """In MiB, as df shows it; None if that shows the whole volume."""
    fs = os.statvfs(path)
    mib = fs.f_blocks * fs.f_frsize / MIB
    return mib if mib < 100 else None


def start(box, name, *flags, **options):
    box.out("exec", "-s", name, *flags, "--", "true", **options)
    return box.session(name)


@pytest.fixture
def own(box):
    """A directory of the user's, outside box's data."""
    box.write(box.home / "project/deep/old", bytes(MIB))
    (box.home / "project/deep/link").symlink_to("old")
    return box.home / "project"


@quotas
@as_root
@also_on_nsjail
def test_all_places_share_a_cap_that_nothing_overshoots(box, own):
    def run(script):
        result = box.json("exec", "-s", "one", "-c", script)
        return result["exit_code"], result["limit_hit"], result["stdout"]

    session = start(box, "one", "-w", own, "--disk", 6, env={"BOX__LIMITS__MAX_WORKSPACE_ENTRIES": 40})
    assert session["limits"]["disk"] == "quota"
    assert run(f"{fill('/tmp/a', 1)} && {fill('/var/tmp/a', 1)} && {fill('~/a', 1)}") == (0, None, "")
    status, hit, size = run(f"{fill('big', 9)}; stat -c %s big")
    assert (status, hit) == (0, "disk") and MIB < int(size) <= 2 * MIB
    assert run("rm big") == (0, None, "")
    # Nothing is left of this one's attempt.
    assert run("fallocate -l 9M big || { rm big; exit 3; }") == (3, "disk", "")
    assert run("exit 4") == (4, None, "")
    status, hit, made = run("for i in $(seq 60); do true >$i || break; done; echo $i")
    assert hit == "disk" and 20 < int(made) < 40
    assert box.session("one")["disk_usage"]["entries"] == 40


@quotas
@as_root
def test_a_sandbox_that_filled_its_cap_deep_in_a_tree_leaves_nothing(box):
    script = f"cd /tmp && mkdir -p $(seq -f 'top/many/%g/inner' 120) && {fill('top/many/1/inner/big', 9)}"
    result = box.json("exec", "--disk", 4, "-c", script, wrapper=["setpriv", "--bounding-set=-sys_resource"])
    assert result["limit_hit"] == "disk"
    assert not box.on_disk()


@quotas
@as_root
def test_files_that_were_there_are_taken_in_and_given_back(box, own):
    box.write(own / "deep/more", bytes(2 * MIB))
    outside = box.write(box.home / "outside", "x")
    (own / "out").symlink_to(outside)
    times = [path.lstat().st_mtime_ns for path in (own / "deep", own / "deep/link")]
    os.setxattr(own / "deep/link", "trusted.label", b"kept", follow_symlinks=False)
    # As in a container, where ext4 makes no exception for root.
    session = start(box, "one", "-w", own, "--disk", 2, wrapper=["setpriv", "--bounding-set=-sys_resource"])
    assert session["limits"]["disk"] == "quota" and session["disk_usage"]["bytes"] >= 3 * MIB, session
    assert times == [path.lstat().st_mtime_ns for path in (own / "deep", own / "deep/link")]
    assert project_of(own / "deep/old") == project_of(own) != project_of(outside) == 0
    assert box.json("exec", "-s", "one", "-c", fill("new", 1))["limit_hit"] == "disk"
    box.sh("rm deep/more", "-s", "one")
    # mv would hide a refusal by copying.
    (own / "deep/link").rename(own / "link")
    with pytest.raises(OSError, match="cross-device"):
        os.link(outside, own / "linked")
    with pytest.raises(OSError, match="cross-device"):
        outside.rename(own / "moved")
    record = box.data / ".box/projects" / str(project_of(own))
    # The first is what a keeper leaves if it is killed while it makes a link anew.
    for name in (".box-link-0123abcd", ".box-link-mine"):
        (own / "deep" / name).symlink_to("old")
    box.out("session", "stop", "one")
    assert (cap_of(own), project_of(own), project_of(own / "deep/old")) == (None, 0, 0)
    assert sorted(os.listdir(own / "deep")) == [".box-link-mine", "old"]
    assert os.getxattr(own / "link", "trusted.label", follow_symlinks=False) == b"kept"
    outside.rename(own / "moved")
    os.sync()
    box.sh("true", "--disk", 2)
    assert not record.exists()


@quotas
@as_root
def test_the_tightest_cap_holds_for_as_long_as_its_sandbox_lives(box):
    start(box, "loose", "--disk", 8)
    tight = start(box, "tight", "--disk", 3)
    assert cap_of(box.workspace) == 3
    os.kill(tight["keeper_pid"], signal.SIGKILL)
    wait_until(lambda: not is_alive(tight["keeper_pid"]))
    box.sh(fill("big", 5), "-s", "loose")
    assert cap_of(box.workspace) == 8
    # With nobody left to lift it, the next sandbox does, even one that has no cap.
    keeper = box.session("loose")["keeper_pid"]
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: not is_alive(keeper))
    assert cap_of(box.workspace) == 8
    box.sh(fill("big", 10))
    assert cap_of(box.workspace) is None


@quotas
@as_root
def test_a_killed_keeper_leaves_no_cap_on_a_users_files(box, own):
    keeper = start(box, "one", "-w", own, "--disk", 3)["keeper_pid"]
    moved = own.rename(box.home / "moved")
    assert cap_of(moved) == 3
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: project_of(moved) == 0, "the files to be given back")
    assert (cap_of(moved), project_of(moved / "deep/old")) == (None, 0)


@quotas
@as_root
def test_nor_does_one_that_is_killed_before_it_has_all_its_quotas(box, own):
    def waiter(file):
        locks = (line.split() for line in Path("/proc/locks").read_text().splitlines())
        inode = f":{os.fstat(file.fileno()).st_ino}"
        return next((int(fields[5]) for fields in locks if fields[1] == "->" and fields[6].endswith(inode)), None)

    box.sh("true", "--disk", 3)
    with (box.data / ".box/projects" / str(project_of(box.data / "skills"))).open() as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        client = box.spawn("exec", "-w", own, "--disk", 3, "--", "true")
        keeper = wait_until(lambda: waiter(record), "the keeper to wait for the skill store's quota")
        assert cap_of(own) == 3
        client.kill()
        os.kill(keeper, signal.SIGKILL)
        wait_until(lambda: project_of(own) == 0, "the files to be given back")


@quotas
@as_root
def test_a_sandbox_ends_without_visiting_every_record(box):
    start(box, "one", "--disk", 3)
    records = box.data / ".box/projects"
    text = (records / str(project_of(box.workspace))).read_text()
    unused = [box.write(records / str(number), text) for number in range(1 << 30, (1 << 30) + 100)]
    box.out("session", "stop", "one")
    assert 50 < sum(record.exists() for record in unused) < 100


@quotas
@as_root
def test_anothers_project_is_left_alone(box, own):
    project_of(own / "deep", set_to=77)
    project_of(box.mkdir(box.data / "skills"), set_to=78)
    session = start(box, "one", "-w", own, "--disk", 3)
    assert session["limits"]["disk"] == "watchdog"
    assert any("deep is already in the project 77" in warning["problem"] for warning in session["warnings"])
    assert any("the skill store has no quota" in warning["problem"] for warning in session["warnings"])
    removal = box.run("skill", "remove", "none", env={"BOX__LOCAL__WORKSPACE_QUOTA_MB": 3})
    assert "the skill store has no quota" in removal.stderr and "project 78" in removal.stderr
    assert (project_of(own), project_of(own / "deep"), project_of(box.data / "skills")) == (0, 77, 78)


@quotas
@as_root
def test_on_two_file_systems_the_watchdog_holds_the_sum(box):
    elsewhere = public_directory()
    try:
        assert start(box, "one", "-w", elsewhere, "--disk", 3)["limits"]["disk"] == "watchdog"
        assert cap_of(next(box.data.glob(".box/sandboxes/*/tmp"))) == 3
        result = box.json("exec", "-s", "one", "-c", f"{fill('/tmp/a', 2)}; {fill('a', 2)}; sleep 20")
        assert (result["exit_code"], result["limit_hit"]) == (137, "disk")
    finally:
        remove_tree(elsewhere)


@quotas
@as_root
@also_on_nsjail
def test_a_writable_root_is_under_the_cap(box):
    name = "localhost:1/base:1"
    image = Image([layer(*programs("sh", "head", "stat"), file("etc/old", "old"))], compression=None, Env=["PATH=/bin"])
    image.add_to(box, name)
    script = f"echo new >>/etc/old && {fill('/big', 9)}; stat -c %s /big"
    result = box.json("exec", "--image", name, "--writable-root", "--disk", 3, "-c", script)
    assert result["limit_hit"] == "disk" and 2 * MIB < int(result["stdout"]) <= 3 * MIB, result


@quotas
@as_root
def test_a_full_quota_does_not_keep_a_change_to_git_in_place(box, own):
    subprocess.run(["git", "init", "-q", own], check=True)
    (own / ".envrc").symlink_to("deep/old")
    script = f"ln -sf deep/link .envrc; {fill('big', 9)}; i=0; while [ $i -lt 200 ] && true >$i; do i=$((i+1)); done"
    result = box.json("exec", "-w", own, "--disk", 3, "-c", script, env={"BOX__LIMITS__MAX_WORKSPACE_ENTRIES": 60})
    assert result["limit_hit"] == "disk" and "put back" in result["protection_notice"], result
    assert os.readlink(own / ".envrc") == "deep/old"


@quotas
@as_root
def test_nor_does_one_that_was_far_over_its_cap_from_the_start(box, own):
    box.write(own / "deep/more", bytes(3 * MIB))
    (own / ".envrc").symlink_to("deep/old")
    # A check that comes while the command runs has no room to finish. The result tells of the last one.
    result = box.json("exec", "-w", own, "--disk", 1, "-c", "mv deep/link .envrc && sleep 1")
    assert "put back" in result["protection_notice"] and os.readlink(own / ".envrc") == "deep/old", result


@pytest.mark.backends(*ENCLOSURES, *{"docker"}.intersection(BACKENDS))
def test_no_command_can_change_a_project(box):
    """Without the filter, a closed descriptor would give EBADF."""
    code = f"""
import errno, fcntl, os
for request in {SET_ATTRIBUTES, SET_FLAGS}:
    try:
        fcntl.ioctl(99, request, bytes(28))
    except OSError as refusal:
        print(refusal.errno == errno.EOPNOTSUPP)"""
    assert box.out("exec", "--", "python3", "-c", code) == "True\nTrue\n"
