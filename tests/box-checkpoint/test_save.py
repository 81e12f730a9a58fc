"""box checkpoint save: what it reads, what it stores, and what it reports."""

import json
import os
import resource
import socket
import subprocess
import threading
from contextlib import contextmanager

import pytest

from harness import wait_until


def save(box, *flags, **options):
    return box.json("checkpoint", "save", *flags, status=0, **options)


def in_stores(box, pattern):
    return sorted((box.data / ".box/checkpoints-1").glob(f"*/{pattern}"))


def holding(box, text):
    return [path for path in in_stores(box, "objects/*/*") if text in path.read_bytes()]


def reasons(result):
    return {item["path"]: item["reason"] for item in result["skipped"]}


def stamps(box):
    return {path: path.lstat().st_ctime_ns for path in (box.workspace, *box.workspace.rglob("*"))}


@contextmanager
def repeating(action):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_equal_contents_are_stored_once_and_the_workspace_is_not_written(box):
    large = b"large one" * 40_000
    for directory in "ab":
        box.write(f"{directory}/small", "small one")
        box.write(f"{directory}/large", large)

    before = stamps(box)
    result = save(box)
    assert (result["files"], result["bytes"]) == (4, 2 * (len(large) + 9))
    assert len(holding(box, b"small one")) == len(holding(box, large)) == 1
    assert stamps(box) == before
    assert save(box)["added_bytes"] == 0


def test_an_automatic_save_adds_only_what_is_a_change(box):
    path = box.write("d/file", "one")
    first = save(box, "--automatic")
    box.write("d/passing", "").unlink()
    again = save(box, "--automatic")
    assert (again["id"], again["created"]) == (first["id"], False)

    def rewrite_behind_the_same_time():
        before = path.stat()
        path.write_text("two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    for change in (
        rewrite_behind_the_same_time,
        lambda: path.chmod(0o600),
        lambda: os.utime(path, (1, 1)),
        lambda: box.mkdir("d/empty"),
        path.unlink,
    ):
        change()
        assert save(box, "--automatic")["created"], change
    assert len(in_stores(box, "records/*")) == 6


def test_one_change_in_a_large_directory_does_not_store_its_list_again(box):
    for number in range(3000):
        box.write(f"file-{number}", "")
    whole = save(box)["added_bytes"]
    box.write("file-0-new", "")
    assert 0 < save(box)["added_bytes"] < whole / 4


def test_holes_are_neither_read_nor_stored_and_equal_zeros(box):
    with box.write("sparse", "").open("r+b") as file:
        file.seek(50 << 30)
        file.write(b"middle")
        file.truncate(100 << 30)
    result = save(box)
    assert result["bytes"] == 100 << 30 and result["added_bytes"] < 1 << 20
    box.write("zeros", bytes(1 << 20) + b"end")
    with box.write("hole", "").open("r+b") as file:
        file.seek(1 << 20)
        file.write(b"end")
    save(box)
    assert [path.stat().st_size for path in in_stores(box, "objects/*/*")].count((1 << 20) + 3) == 1


def test_what_cannot_be_recorded_is_reported(box):
    box.write("kept", "kept")
    os.mkfifo(box.workspace / "fifo")
    box.write("closed/inside", "")
    for path in (box.write("secret\x1b[2J", "x"), box.workspace / "closed"):
        path.chmod(0)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(box.workspace / "socket"))
    if box.is_root:
        os.chown(box.workspace, 54321, 54321)  # root then has only that user's rights
    result = save(box)
    assert reasons(result) == {"closed": "unreadable", "secret\x1b[2J": "unreadable", "socket": "special"}
    assert result["files"] == 1
    warnings = box.run("checkpoint", "save", check=True).stderr
    assert "not saved (special): socket" in warnings and "\x1b" not in warnings


def test_exclusions(box):
    for name in ("a.log", "src/b.log", "src/cache/c", "build/d", "src/build/e"):
        box.write(name, f"text of {name}")
    result = save(box, "--exclude", "*.log", "--exclude", "cache", "--exclude", "/build")
    assert (result["files"], result["skipped"]) == (1, [])
    assert holding(box, b"text of ") == holding(box, b"text of src/build/e")
    assert box.json("checkpoint", "save", "--exclude", "[a", status=1)["code"] == "bad_pattern"
    assert box.json("checkpoint", "save", "-m", b"\xff", status=2)["code"] == "usage"


@pytest.mark.parametrize(("depth", "files", "skipped"), [(1000, 1, []), (2049, 0, ["too_deep"])])
def test_depth_needs_neither_descriptors_nor_a_short_path(box, depth, files, skipped):
    fd = os.open(box.workspace, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("level", dir_fd=fd)
        parent, fd = fd, os.open("level", os.O_RDONLY, dir_fd=fd)
        os.close(parent)
    os.close(os.open("bottom", os.O_CREAT, dir_fd=fd))
    os.close(fd)
    result = save(box, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    subprocess.run(["rm", "-r", box.workspace / "level"], check=True)  # the fixture would take seconds
    assert (result["files"], list(reasons(result).values())) == (files, skipped)


def test_a_swapped_link_is_never_followed(box):
    outside = box.write(box.root / "outside/file", "from outside")
    box.write("real-directory/file", "inside")
    box.write("real-file", "inside")
    (box.workspace / "link-directory").symlink_to(outside.parent)
    (box.workspace / "link-file").symlink_to(outside)

    def swap():
        for name in ("real-directory", "link-directory", "real-file", "link-file"):
            (box.workspace / name).rename(box.workspace / "swapped")
            (box.workspace / "swapped").rename(box.workspace / name)

    with repeating(swap):
        for _ in range(10):
            save(box)
    assert not holding(box, b"from outside")


def test_a_file_that_keeps_changing_is_kept_and_reported(box):
    saved = {}
    with box.write("busy", "").open("r+b", buffering=0) as file:
        file.write(b"a" * (4 << 20))
        with repeating(lambda: [os.pwrite(file.fileno(), letter * (4 << 20), 0) for letter in (b"b", b"a")]):
            wait_until(lambda: saved.update(save(box)) or saved["changing"] == ["busy"], "a report")
    assert (saved["files"], saved["skipped"]) == (1, [])
    assert save(box, "--automatic")["changing"] == []
    (box.workspace / "busy").unlink()
    assert "busy changed while it was saved" in box.run("checkpoint", "restore", saved["id"], check=True).stderr
    assert len((box.workspace / "busy").read_bytes().strip(b"\0")) == 4 << 20


def is_on_tmpfs(box):
    return subprocess.check_output(["stat", "--file-system", "--format=%T", box.root], text=True) == "tmpfs\n"


def test_a_file_whose_ctime_alone_changed_is_read_only_once(box):
    if is_on_tmpfs(box):
        pytest.skip("on tmpfs every save reads every file")

    def reads():
        strace = ("strace", "-f", "-e", "trace=openat")
        result = box.run("checkpoint", "save", "--automatic", wrapper=strace, env={"ASAN_OPTIONS": "detect_leaks=0"})
        assert result.stdout.strip() == first
        return '"large"' in result.stderr

    path = box.write("d/large", "text")
    first = save(box)["id"]
    path.chmod(path.stat().st_mode)
    assert [reads(), reads()] == [True, False]
    box.out("checkpoint", "prune")
    assert [reads(), reads()] == [True, False]
    path.write_text("else")
    assert save(box, "--automatic")["created"]


MAPPED_WRITES = """
import mmap, os, subprocess, sys
os.chdir(sys.argv[1])
with open("table", "w+b") as file:
    file.truncate(8192)
    with mmap.mmap(file.fileno(), 0) as mapped:
        for word in (b"first", b"later", b"later"):
            if mapped[:5] != word:
                mapped[:5] = word
            subprocess.run(["box", "checkpoint", "save", "-w", ".", "--automatic", "--json"], check=True)
"""


@pytest.mark.parametrize(
    "mount",
    ["true", "mount -t tmpfs tmpfs top", "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay top"],
    ids=["disk", "tmpfs", "overlay"],
)
def test_what_is_written_through_a_memory_map_is_seen(box, mount):
    if "overlay" in mount and is_on_tmpfs(box):
        pytest.skip("an overlay on tmpfs hides such writes")
    for name in ("top", "lower", "upper", "work"):
        box.mkdir(box.home / name)
    unshare = {"program": "/usr/bin/unshare"}
    if (refusal := box.run("-rm", "sh", "-c", mount, **unshare)).returncode:
        pytest.skip(f"this cannot be mounted here: {refusal.stderr}")
    saves = box.out("-rm", "sh", "-c", f'{mount} && python3 -c "$0" top', MAPPED_WRITES, **unshare)
    assert [json.loads(line)["created"] for line in saves.splitlines()] == [True, True, False]
    assert holding(box, b"later")


@pytest.mark.parametrize("call", ["fsync:when=1", "/rename:when=3"], ids=["staged", "partly-committed"])
def test_a_killed_save_leaves_nothing_behind(box, call):
    box.write(".gitignore", "nested\n")
    first = save(box)["id"]
    for number in range(10):
        box.write(f"nested/.git/{number}", f"number {number}")
    before = stamps(box)
    strace = ("strace", "-o", "/dev/null", "-e", f"inject={call}:signal=KILL")
    assert box.run("checkpoint", "save", wrapper=strace).returncode == -9
    assert in_stores(box, "staging/*/*") and stamps(box) == before
    assert [path.name[-12:] for path in in_stores(box, "records/*")] == [first]
    assert save(box)["files"] == 11
    assert len(holding(box, b"number ")) == 10 and not in_stores(box, "staging/*")
    box.out("checkpoint", "verify")


def test_a_full_disk_fails_the_save_and_spares_the_store(box):
    if not box.is_root:
        pytest.skip("mounting a small disk takes root")
    box.write("file", "one")
    stores = box.mkdir(box.data / ".box/checkpoints-1")
    script = f"""
        mount -t tmpfs -o size=1m,mode=700 tmpfs {stores} && box checkpoint save >/dev/null || exit
        find {stores} -type f | sort >before
        yes | head -c 2000000 >{box.workspace}/large
        box checkpoint save --json
        find {stores} -type f | sort | cmp before - || exit
        rm {box.workspace}/large && box checkpoint save --automatic --json
    """
    failed, retried = box.out("-m", "sh", "-c", script, program="/usr/bin/unshare").splitlines()
    assert '"code":"no_space"' in failed and '"created":false' in retried


def test_the_store_is_not_saved_where_it_is_mounted_in_the_workspace(box):
    if not box.is_root:
        pytest.skip("a bind mount takes root")
    box.write("file", "one")
    save(box)
    script = f"mount --bind {box.data}/.box {box.mkdir('view')} && box checkpoint save --json"
    assert '"files":1,' in box.out("-m", "sh", "-c", script, program="/usr/bin/unshare")
