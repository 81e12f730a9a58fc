"""remove, prune, verify, and the thinning of automatic checkpoints."""

import fcntl
import os
import random
import shutil

import pytest

MIB = 1 << 20


def save(box, *flags, **options):
    return box.json("checkpoint", "save", *flags, status=0, **options)["id"]


def step(box, text, **limits):
    """Changes a file, and saves as --checkpoint does."""
    box.write("file", text)
    return save(box, "--automatic", env={f"BOX__CHECKPOINTS__{key.upper()}": value for key, value in limits.items()})


def noise(seed, size):
    return random.Random(seed).randbytes(size)


def store(box):
    (path,) = box.data.glob(".box/checkpoints-1/*")
    return path


def ids(box):
    return [path.name.rpartition("-")[2] for path in sorted(store(box).glob("records/*"))]


def objects(box):
    return {path.read_bytes(): path for path in store(box).glob("objects/*/*")}


def listing_with(box, name):
    (path,) = (path for content, path in objects(box).items() if name + b"\0" in content)
    return path


def spoil(path):
    content = path.read_bytes()
    path.chmod(0o600)
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def assert_sound(box):
    assert box.json("checkpoint", "verify", status=0)["damaged"] == []


def test_remove_frees_only_what_no_other_checkpoint_needs(box):
    box.write("dir/shared", "in both")
    first, second = step(box, "only in the first"), step(box, "only in the second")
    assert box.json("checkpoint", "remove", first, "nosuch", status=1)["ok"] is False
    assert ids(box) == [first, second]

    result = box.json("checkpoint", "remove", first[:8], first, status=0)
    assert result["removed"] == [first] and result["freed_bytes"] > 0
    assert ids(box) == [second] and b"only in the first" not in objects(box)
    assert_sound(box)
    assert "removed 1 checkpoint," in box.out("checkpoint", "remove", second)
    assert not objects(box)


def test_prune_keeps_the_newest_and_the_named(box):
    for number in range(300):  # enough for a listing in parts
        box.write(f"wide/{number}", "")
    named = save(box)
    steps = [step(box, f"step {number}") for number in range(3)]
    assert box.json("checkpoint", "prune", status=0)["removed"] == []
    assert box.json("checkpoint", "prune", "--keep", "-1", status=2)["code"] == "usage"
    assert box.json("checkpoint", "prune", "--keep", 1, status=0)["removed"] == steps[:2]
    assert ids(box) == [named, steps[2]] and b"step 0" not in objects(box)
    assert_sound(box)


def test_a_file_with_the_bytes_of_a_listing_does_not_hide_that_directory_from_prune(box):
    box.write("z/precious", "needed")
    first = save(box)
    box.write("a", listing_with(box, b"precious").read_bytes())
    save(box)
    box.out("checkpoint", "remove", first)
    assert b"needed" in objects(box)


def test_automatic_checkpoints_are_thinned_by_count(box):
    named = save(box, "-m", "before the task")
    steps = [step(box, f"step {number}", max_count=2) for number in range(4)]
    assert ids(box) == [named, *steps[2:]] and b"step 1" not in objects(box)
    assert_sound(box)


def test_automatic_checkpoints_are_thinned_by_size(box):
    box.write("big", noise("named", 2 * MIB))
    named = save(box)
    (box.workspace / "big").unlink()
    steps = [step(box, noise(number, MIB * 2 // 5), max_mb=1) for number in range(6)]
    assert ids(box) == [named, *steps[2:]]  # the latest, the costliest, and the two that fit
    assert noise(1, MIB * 2 // 5) not in objects(box)
    assert_sound(box)


def test_deleting_more_than_the_size_limit_can_be_undone(box):
    box.write("big", noise("big", 3 * MIB))
    before = step(box, "before", max_mb=1)
    (box.workspace / "big").unlink()
    for number in range(2):
        step(box, noise(number, MIB // 3), max_mb=1)
    box.out("checkpoint", "restore", before)
    assert (box.workspace / "big").read_bytes() == noise("big", 3 * MIB)


@pytest.mark.parametrize("saved_already", [False, True])
def test_the_checkpoint_that_undoes_a_restore_is_not_thinned(box, saved_already):
    first, work = step(box, "old"), noise("a week of work", 2 * MIB)
    box.write("result", work)
    if saved_already:
        save(box, "--automatic")
    undo = box.json("checkpoint", "restore", first, status=0)["undo"]
    for number in range(2):
        step(box, f"step {number}", max_count=1, max_mb=1)
    box.out("checkpoint", "prune", "--keep", 0)
    box.out("checkpoint", "restore", undo)
    assert (box.workspace / "result").read_bytes() == work


def test_thinning_passes_over_a_store_that_is_being_read(box):
    first = step(box, "one")
    reader = os.open(store(box), os.O_RDONLY)
    fcntl.flock(reader, fcntl.LOCK_SH)
    second = step(box, "two", max_count=1)
    os.close(reader)
    assert ids(box) == [first, second]
    third = step(box, "three", max_count=1)
    assert ids(box) == [third]


@pytest.mark.parametrize("call", ["unlinkat:when=2", "fsync:when=1", "unlinkat:when=4"])
def test_a_prune_that_is_killed_loses_nothing(box, call):
    steps = [step(box, f"step {number}") for number in range(3)]
    strace = ("strace", "-o", "/dev/null", "-e", f"inject={call}:signal=KILL")
    assert box.run("checkpoint", "prune", "--keep", 1, wrapper=strace).returncode == -9
    assert steps[2] in ids(box)
    assert_sound(box)
    box.out("checkpoint", "prune", "--keep", 1)
    assert ids(box) == steps[2:] and len(objects(box)) == 2


@pytest.mark.parametrize(
    ("harm", "path", "flags"),
    [
        (lambda box: spoil(objects(box)[b"good contents"]), "dir/a\x1bb", ["--automatic"]),
        (lambda box: objects(box)[b"good contents"].unlink(), "dir/a\x1bb", []),
        (lambda box: spoil(listing_with(box, b"a\x1bb")), "dir", []),
    ],
    ids=["changed", "missing", "listing"],
)
def test_verify_finds_damage_and_a_save_mends_it(box, harm, path, flags):
    box.write("dir/a\x1bb", "good contents")
    both = [save(box), save(box)]
    harm(box)
    result = box.json("checkpoint", "verify", status=1)
    assert result["code"] == "checksum_mismatch"
    assert result["damaged"] == [{"id": each, "paths": [path]} for each in both]
    shown = box.run("checkpoint", "verify")
    assert shown.returncode == 1 and both[0] in shown.stdout and "\x1b" not in shown.stdout

    save(box, *flags)
    assert_sound(box)
    shutil.rmtree(box.workspace / "dir")
    box.out("checkpoint", "restore", both[0])
    assert (box.workspace / "dir/a\x1bb").read_text() == "good contents"


@pytest.mark.parametrize("part", ["record", "listing"])
def test_nothing_is_freed_while_damage_hides_what_is_needed(box, part):
    box.write("dir/precious", "needed")
    first = save(box)
    shutil.rmtree(box.workspace / "dir")
    save(box)
    path = listing_with(box, b"precious") if part == "listing" else next(store(box).glob(f"records/*{first}"))
    path.chmod(0o600)
    path.write_text("torn")
    assert [each["id"] for each in box.json("checkpoint", "verify", status=1)["damaged"]] == [first]
    assert first in box.json("checkpoint", "prune", status=1)["error"]
    assert b"needed" in objects(box)
    box.out("checkpoint", "remove", first)
    assert b"needed" not in objects(box)
    assert_sound(box)


def test_the_checkpoints_of_a_workspace_that_is_gone_stay_until_asked_for(box):
    kept, job = save(box), box.mkdir(box.home / "job")
    box.write(job / "file", "the only copy")
    saved = save(box, "-w", job)
    shutil.rmtree(job)
    assert box.json("checkpoint", "prune", status=0)["gone_workspaces"] == [str(job)]
    assert box.json("checkpoint", "prune", "--gone", "--keep", 1, status=2)["code"] == "usage"
    assert box.json("checkpoint", "prune", "--gone", "-w", box.workspace, status=1)["code"] == "not_found"
    box.mkdir(box.data / "tenants/ws-other")
    assert box.json("checkpoint", "prune", "--gone", "--tenant", "ws-other", status=0)["removed_workspaces"] == []
    shutil.rmtree(box.data / "tenants")

    box.out("checkpoint", "restore", saved, "-w", box.mkdir(job))
    assert (job / "file").read_text() == "the only copy"
    shutil.rmtree(job)
    assert box.json("checkpoint", "prune", "--gone", status=0)["removed_workspaces"] == [str(job)]
    assert ids(box) == [kept]


def test_safety_saves_go_when_they_are_both_old_and_many(box):
    named = save(box)
    undos = [box.json("checkpoint", "restore", status=0)["undo"] for _ in range(12)]
    assert box.json("checkpoint", "prune", "--keep", 0, status=0)["removed"] == []
    for path in store(box).glob("records/*"):
        time, _, name = path.name.partition("-")
        path.rename(path.with_name(f"{int(time) - 31 * 86400 * 10**6:018}-{name}"))
    undos.append(box.json("checkpoint", "restore", status=0)["undo"])
    assert ids(box) == [named, *undos[-10:]]


@pytest.mark.users("root")
def test_prune_makes_room_on_a_full_disk(box):
    stores = box.mkdir(box.data / ".box/checkpoints-1")
    script = f"""
        mount -t tmpfs -o size=1m,mode=700 tmpfs {stores}; cd {box.workspace}
        for step in 1 2 3; do head -c 200k /dev/urandom >file; box checkpoint save --automatic; done
        cp file ~/expected; cat /dev/zero >{stores}/filler || echo new >file
        box checkpoint save && exit 1
        box checkpoint prune --keep 1; box checkpoint verify; box checkpoint restore; cmp file ~/expected
    """
    assert "removed 2 checkpoints" in box.out("-m", "sh", "-ec", script, program="/usr/bin/unshare")


@pytest.mark.parametrize("max_count", [1, 200])
def test_whoever_runs_a_command_hears_of_damage(box, max_count):
    box.write(box.config, f"box: {{checkpoint: true, checkpoints: {{max_count: {max_count}}}}}\n")
    box.write("dir/precious", "needed")
    save(box)
    spoil(listing_with(box, b"precious"))
    box.write("dir/precious", "changed")
    for number in range(2):
        assert "damage" in box.run("exec", "--", "touch", number, check=True).stderr
