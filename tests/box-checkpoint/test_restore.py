"""box checkpoint restore: what comes back, what stays, and that nothing is lost on the way."""

import fcntl
import hashlib
import os
import random
import shutil
import stat
import time

import pytest

from harness import files_holding, remove_tree, wait_until

LONG_AGO = 1_000_000_000
CLOCK_REALTIME_COARSE = 5


def save(box, *flags):
    return box.json("checkpoint", "save", "-w", box.workspace, *flags, status=0)["id"]


def restore(box, *args, status=0, **options):
    return box.json("checkpoint", "restore", "-w", box.workspace, *args, status=status, **options)


def changes(result):
    return {change["path"]: change["change"] for change in result["changes"]}


def shell(box, script):
    box.out("-ec", script, program="/bin/sh", cwd=box.workspace)


def await_next_tick():
    """Files get their times from a clock that lags, so only then is a new file newer than all before it."""
    now = time.time_ns()
    wait_until(lambda: time.clock_gettime_ns(CLOCK_REALTIME_COARSE) > now)


def tree(root):
    """{path: (mode, owner, content)}"""
    found = {}
    for path in root.rglob("*"):
        st = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        found[str(path.relative_to(root))] = (st.st_mode, st.st_uid, content)
    return found


def restore_exactly(box, checkpoint, expected, saved_times):
    """What comes back has its saved time, what is replaced a new one, and the rest is not touched."""
    before, stamps = tree(box.workspace), times(box.workspace)
    start = time.time_ns()
    undo = restore(box, checkpoint)["undo"]
    assert tree(box.workspace) == expected
    for path, stamp in times(box.workspace).items():
        if path not in stamps:
            shares_a_new_time = stamp[0] > start and (box.workspace / path).lstat().st_nlink > 1
            assert stamp[0] == saved_times[path][0] or shares_a_new_time
        elif before[path] == expected[path]:
            assert stamp == stamps[path]
        else:
            assert stamp[0] > start
    return undo


def times(root):
    """{path: (mtime, inode)}, without directories"""
    found = {str(path.relative_to(root)): path.lstat() for path in root.rglob("*")}
    return {path: (st.st_mtime_ns, st.st_ino) for path, st in found.items() if not stat.S_ISDIR(st.st_mode)}


def change_at_random(box, chance):
    """Few names, so that each is a file, a link and a directory in turn."""
    names = ["a", "a.b", "a b", "-", "\udcff\n", "é"]
    directories = [box.workspace, *sorted(p for p in box.workspace.rglob("*") if p.is_dir() and not p.is_symlink())]
    parent = chance.choice(directories)
    path, mode = parent / chance.choice(names), parent.stat().st_mode
    action = chance.choice(["write", "write", "mkdir", "mkdir", "symlink", "link", "remove", "chmod", "chmod"])
    files = sorted(p for p in parent.iterdir() if p != path and p.is_file() and not p.is_symlink())
    if action == "chmod":
        if path.exists() and not path.is_symlink():
            path.chmod(chance.choice([0o500, 0o555, 0o700, 0o1777] if path.is_dir() else [0o400, 0o666, 0o755]))
        return
    parent.chmod(0o700)
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    path.unlink(missing_ok=True)
    if action == "write":
        box.write(path, chance.randbytes(chance.choice([0, 1, 1, 70_000])))
    elif action == "mkdir":
        box.mkdir(path)
    elif action == "symlink":
        path.symlink_to(chance.choice([*names, "..", "/nowhere"]))
        box.own(path)
    elif action == "link" and files:
        os.link(chance.choice(files), path)
    parent.chmod(mode)


def test_restoring_gives_back_the_tree_and_so_does_undoing_that(box):
    chance = random.Random(7 + box.is_root)
    saved = []
    for _ in range(12):
        for _ in range(25):
            change_at_random(box, chance)
        saved.append((save(box), tree(box.workspace), times(box.workspace)))
        for _ in range(10):
            change_at_random(box, chance)
        present = tree(box.workspace), times(box.workspace)
        undo = restore_exactly(box, *chance.choice(saved))
        restore_exactly(box, undo, *present)


def test_only_what_differs_is_touched_and_the_way_back_is_printed(box):
    shell(box, f"mkdir d; echo 1 | tee same edited d/deleted; touch -d @{LONG_AGO} same edited d/deleted d")
    checkpoint = save(box)
    shell(box, "echo 2 > edited; rm -r d; echo result > new")
    before, same = tree(box.workspace), (box.workspace / "same").stat()
    plan = restore(box, "--dry-run")
    assert changes(plan).items() >= {"edited": "modified", "d/deleted": "added", "new": "deleted"}.items()
    assert (tree(box.workspace), plan["id"], plan["undo"]) == (before, checkpoint, None)
    assert len(box.json("checkpoint", "list", "-w", box.workspace)["checkpoints"]) == 1

    printed = box.out("checkpoint", "restore", "-w", box.workspace)
    after = (box.workspace / "same").stat()
    assert (after.st_ino, after.st_mtime_ns, after.st_ctime_ns) == (same.st_ino, same.st_mtime_ns, same.st_ctime_ns)
    assert (box.workspace / "edited").stat().st_mtime > time.time() - 100
    assert [(box.workspace / name).stat().st_mtime for name in ("d", "d/deleted")] == [LONG_AGO, LONG_AGO]
    shell(box, next(line for line in printed.splitlines() if "box checkpoint restore" in line).partition(": ")[2])
    assert tree(box.workspace) == before


@pytest.mark.users("user")
def test_single_paths(box):
    shell(box, f"mkdir -p src/deep; echo 1 | tee src/deep/a src/deep/b c cc; touch -d @{LONG_AGO} src/deep/a")
    save(box)
    shell(box, "rm -r src; echo 2 | tee c cc new")
    restore(box, "--", "./src/deep/a", box.workspace / "c")
    contents = {path: entry[2] for path, entry in tree(box.workspace).items() if entry[2]}
    assert contents == {"src/deep/a": b"1\n", "c": b"1\n", "cc": b"2\n", "new": b"2\n"}
    # What was built without it is still there, and must be built again.
    assert (box.workspace / "src/deep/a").stat().st_mtime > LONG_AGO
    assert restore(box, "--", "cc", "typo", status=1)["code"] == "not_found"
    assert not restore(box, "--", "../cc", status=None)["ok"]
    assert (box.workspace / "cc").read_text() == "2\n"


@pytest.mark.users("user")
def test_what_no_checkpoint_holds_is_left_alone(box):
    shell(box, "echo 1 | tee a.log gone.log secret f")
    save(box, "--exclude", "*.log")
    shell(box, "rm gone.log; mkdir new; echo 2 | tee a.log new/b.log new/c secret f; chmod 0 secret")
    result = restore(box, status=1)
    assert "secret" in result["error"] and result["undo"]
    (box.workspace / "secret").chmod(0o600)
    contents = {path: entry[2] for path, entry in tree(box.workspace).items() if entry[2]}
    assert contents == {"a.log": b"2\n", "new/b.log": b"2\n", "secret": b"2\n", "f": b"1\n"}
    assert "excluded" in restore(box, "--", "gone.log", status=1)["error"]


@pytest.mark.users("user")
def test_history_is_never_rolled_back(box):
    git = "git -c user.name=n -c user.email=n@example.com"
    commit = f"{git} commit -q --allow-empty -m"
    shell(box, f"git init -q; git init -q nested; echo 1 > f; git add f; {commit} one; (cd nested; {commit} inner)")
    shell(box, "git worktree add -q side; git worktree add -q lost; git clone -q --bare . bare")
    checkpoint = save(box)
    shell(box, f"echo 2 > f; git add f; {commit} two; git push -q ./bare HEAD:refs/heads/pushed")
    shell(box, "rm -rf nested lost; echo >> side/.git; git init -q later; echo x > later/x")
    kept = {name: tree(box.workspace / name) for name in (".git", "bare", "later/.git")}
    pointer = (box.workspace / "side/.git").read_text()
    restore(box)
    assert {name: tree(box.workspace / name) for name in kept} == kept
    assert (box.workspace / "side/.git").read_text() == pointer
    shell(box, "grep 1 f; test ! -e later/x; git -C nested log | grep inner; test -f lost/.git; git -C lost status")
    assert not restore(box, checkpoint, "--", ".git/index", status=1)["ok"]
    assert tree(box.workspace / ".git").keys() == kept[".git"].keys()


@pytest.mark.users("user")
def test_a_repository_that_a_sandbox_emptied_comes_back(box):
    box.workspace = box.mkdir(box.home / "project")
    shell(box, "git init -q; git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m one")
    save(box)
    box.sh("rm -rf .git; test -e .git/config", "-w", box.workspace)
    assert not (box.workspace / ".git/HEAD").exists()
    restore(box)
    shell(box, "git fsck; git log | grep one")


@pytest.mark.users("user")
def test_a_file_does_not_take_the_place_of_a_repository(box):
    box.write("lib", "1")
    save(box)
    shell(box, "rm lib; git init -q lib")
    assert "lib" in restore(box, status=1)["error"]
    assert (box.workspace / "lib/.git/HEAD").exists()


@pytest.mark.users("user")
def test_a_replaced_file_keeps_its_extended_attributes(box):
    path = box.write("f", "1")
    save(box)
    os.setxattr(box.write("f", "2"), "user.tag", b"red")
    restore(box)
    assert (path.read_text(), os.getxattr(path, "user.tag")) == ("1", b"red")


def test_hard_links_are_not_written_through_and_come_back(box):
    shell(box, "echo 1 | tee text mode one; ln one two")
    save(box)
    shell(box, f"echo 2 > text; chmod 600 mode; ln text mode {box.home}; rm one two; echo 3 > x; ln x y")
    outside = tree(box.home)
    restore(box)
    assert tree(box.home) == outside
    assert sorted(tree(box.workspace)) == ["mode", "one", "text", "two"]
    assert (box.workspace / "one").samefile(box.workspace / "two")


@pytest.mark.users("root")
def test_root_restores_a_users_files_as_that_users(box):
    shell(box, "mkdir d; echo 1 | tee d/f g; ln -s f d/l; chown -hR 12345:12345 .; chmod 555 d")
    expected = tree(box.workspace)
    save(box)
    shell(box, "rm -r d; echo 2 > g")
    restore(box)
    assert tree(box.workspace) == expected


@pytest.mark.users("root")
def test_a_file_gets_its_owner_back_or_loses_its_setuid_bit(box):
    shell(box, "echo 1 | tee gone edited; chown 12345 gone edited; chmod 644 edited; chmod 4755 gone")
    save(box)
    shell(box, "rm gone; echo 2 > edited")
    restore(box)
    assert tree(box.workspace) == {"gone": (0o104755, 12345, b"1\n"), "edited": (0o100644, 12345, b"1\n")}
    shell(box, "rm gone; chown 23456 .")
    restore(box, "--", "gone")
    assert tree(box.workspace)["gone"] == (0o100755, 23456, b"1\n")


@pytest.mark.users("user")
def test_a_sparse_file_a_fifo_and_a_deep_tree(box):
    shell(box, "truncate -s 100G sparse; echo x | dd of=sparse bs=1M seek=9 conv=notrunc 2>&1; mkfifo pipe")
    shell(box, f"mkdir -p {'dd/' * 1000}; echo 1 > {'dd/' * 1000}f")
    save(box)
    shell(box, "rm -r sparse dd")
    limit = ("prlimit", "--nofile=1000:4096")
    undo = restore(box, wrapper=limit)["undo"]
    sparse = (box.workspace / "sparse").stat()
    assert (sparse.st_size, sparse.st_blocks < 10_000) == (100 << 30, True)
    shell(box, f"test -p pipe; grep 1 {'dd/' * 1000}f; dd if=sparse bs=1M skip=9 count=1 | grep -a x")
    restore(box, undo, wrapper=limit)
    assert os.listdir(box.workspace) == ["pipe"]


def damage(box, content):
    (path,) = files_holding(box.data / ".box", content)
    path.chmod(0o600)
    path.write_bytes(path.read_bytes().replace(content, content.upper()))


@pytest.mark.users("user")
def test_a_damaged_object_is_neither_written_nor_relied_on(box):
    old, new = (hashlib.sha256(word).hexdigest().encode() * 99 for word in (b"old", b"new"))
    box.write("a", old)
    box.write("z", "1")
    checkpoint = save(box)
    box.write("a", "2")
    box.write("only-copy", new)
    box.write("z", "2")
    save(box)
    damage(box, old)
    damage(box, new)
    assert "damaged" in restore(box, checkpoint, status=1)["error"]
    assert {path: entry[2] for path, entry in tree(box.workspace).items()} == {"a": b"2", "only-copy": new, "z": b"1"}
    # The damage is now known, so the next safety save stores that file again.
    undo = restore(box, checkpoint, "--", "only-copy")["undo"]
    assert not (box.workspace / "only-copy").exists()
    restore(box, undo)
    assert (box.workspace / "only-copy").read_bytes() == new


@pytest.mark.users("user")
@pytest.mark.parametrize("paths", [(), ("--", ".git", "a", "ro/b")])
def test_a_restore_that_was_killed_can_be_run_again(box, paths):
    shell(box, "mkdir -p .git/refs ro; echo 1 | tee .git/HEAD .git/index .git/refs/main a ro/b")
    expected = tree(box.workspace)
    save(box)
    # Before each of the three files of .git, and while the draft of each other file has a name.
    for call, name in [*(("linkat", name) for name in ("index", "main", "HEAD")), ("/rename", "a"), ("/rename", "b")]:
        shell(box, "rm -r .git; echo 2 | tee a ro/b")
        wrapper = ("strace", "-o", "/dev/null", "-P", name, f"-einject={call}:signal=KILL")
        killed = box.run("checkpoint", "restore", "-w", box.workspace, *paths, wrapper=wrapper)
        assert killed.returncode == -9
        assert {(box.workspace / name).read_text() for name in ("a", "ro/b")} <= {"1\n", "2\n"}
        restore(box, *paths)
        assert tree(box.workspace) == expected


@pytest.mark.users("root")
def test_a_full_disk_loses_nothing(box):
    script = """
        mount -t tmpfs -o size=1m none "$0"; cd "$0"
        head -c 600k /dev/urandom > big; cp big ~/big; box checkpoint save -w .
        echo new > big; head -c 600k /dev/urandom > filler
        box checkpoint restore -w . -- big 2>&1 && exit 1
        echo $(ls -A; cat big); rm filler
        box checkpoint restore -w . -- big; cmp big ~/big
    """
    printed = box.out("-m", "sh", "-ec", script, box.workspace, program=shutil.which("unshare"))
    assert "No space left" in printed and "big filler new\n" in printed


@pytest.mark.users("user")
def test_what_a_command_changes_after_the_safety_save_is_kept(box):
    shell(box, "mkdir d; echo 1 | tee a d/f deleted edited")
    checkpoint = save(box)
    shell(box, "rm deleted; mkdir new; echo 2 | tee a d/f edited added new/f")
    outside = box.write(box.home / "f", "2\n")
    # Its first line says how to undo it, and a full pipe holds it there.
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    process = box.spawn("checkpoint", "restore", "-w", box.workspace, stdout=writer)
    os.close(writer)
    wait_until(lambda: len(box.json("checkpoint", "list", "-w", box.workspace)["checkpoints"]) == 2)
    shell(box, f"echo 3 | tee edited added deleted new/g; mv d moved; ln -s {box.home} d")
    with open(reader, "rb") as output:
        output.read()
    assert process.wait() == 1
    assert {(box.workspace / name).read_text() for name in ("edited", "added", "deleted", "new/g")} == {"3\n"}
    assert outside.read_text() == "2\n" and os.listdir(box.home) == ["f"]
    restore(box, checkpoint)
    assert sorted(tree(box.workspace)) == ["a", "d", "d/f", "deleted", "edited"]


@pytest.mark.users("user")
@pytest.mark.parametrize("magic", ["", "\\177ELF"], ids=["text", "compiled"])
@pytest.mark.parametrize(("flags", "paths"), [((), ()), ((), ("--", "src")), (("--exclude", "all"), ())])
def test_make_builds_what_was_restored(box, magic, flags, paths):
    def built():
        shell(box, "make -s")
        return (box.workspace / "all").read_text().replace("\x7fELF", "").split()

    rules = f"all: $(patsubst %.c,%.o,$(wildcard src/*.c)); cat $^ >$@\n%.o: %.c; printf '{magic}' | cat - $< >$@\n"
    box.write("Makefile", rules)
    shell(box, "mkdir src; echo a1 >src/a.c; echo b1 >src/b.c; make -s")
    await_next_tick()
    box.write("src/a.c", "a2\n")
    checkpoint = save(box, *flags)  # with an a.o that is out of date
    changes = [
        "echo a3 >src/a.c",
        "echo a3 >src/a.c; rm src/b.* all",
        "echo b2 >src/b.c; echo a3 >src/a.c; make -s; rm src/b.c",
    ]
    # Text that was built looks like a source, so it must not be restored without its own.
    for change in ["true"] * bool(magic) + changes:
        shell(box, f"{change}; make -s")
        await_next_tick()
        restore(box, checkpoint, *paths)
        assert built() == ["a2", "b1"], change
        await_next_tick()


@pytest.mark.users("user")
@pytest.mark.parametrize("change", ["echo 2 >ro/f", "chmod 755 ro; rm -r ro"])
def test_a_killed_restore_leaves_no_directory_writable(box, change):
    shell(box, "mkdir ro; echo 1 >ro/f; chmod 555 ro")
    expected = tree(box.workspace)
    save(box)
    shell(box, change)
    wrapper = ("strace", "-o", "/dev/null", "-P", "f", "-einject=/rename|linkat:signal=KILL")
    assert box.run("checkpoint", "restore", "--", "ro/f", wrapper=wrapper).returncode == -9
    restore(box, "--", "ro/f")
    assert tree(box.workspace) == expected


@pytest.mark.users("user")
def test_a_safety_save_is_known_by_its_kind(box):
    box.write("f", "1")
    named = save(box, "-m", "before the restore of 0123456789ab")
    result = restore(box)
    assert result["id"] == named
    box.write("g", "2")
    restore(box, "--", "f")
    action = box.json("exec", "--checkpoint", "--", "rm", "g")["checkpoint"]
    assert restore(box)["id"] == action
    listed = box.json("checkpoint", "list")["checkpoints"]
    assert [each["safety"] for each in listed] == [False, True, True, False, True]


@pytest.mark.users("user")
def test_a_diff_after_a_restore_shows_what_is_still_changed(box):
    shell(box, "echo 1 | tee a b")
    save(box)
    shell(box, "echo 2 | tee a b")
    restore(box, "--", "a")
    assert changes(box.json("checkpoint", "diff")) == {"b": "modified"}


def test_the_workspace_gets_its_own_mode_back(box):
    shell(box, "touch f; chmod 750 .")
    first = save(box, "--automatic")
    box.workspace.chmod(0o777)
    assert save(box, "--automatic") != first
    assert changes(restore(box, first, "--", "f")) == {}
    result = restore(box, first)
    assert changes(result) == {".": "modified"} and box.workspace.stat().st_mode == 0o40750
    restore(box, result["undo"])
    assert box.workspace.stat().st_mode == 0o40777
