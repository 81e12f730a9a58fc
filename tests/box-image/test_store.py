"""Sharing and removing layers, and a store that stays whole."""

import json
import random
import shutil

import pytest

from harness import PATIENCE, send, wait_until
from images import Image, archive, file, hard_link, layer, programs, store_of, tree_of, write_files

BASE, ONE, TWO = (layer(file(name, name)) for name in ("base", "one", "two"))


def names(box):
    return [image["name"].removeprefix("docker.io/library/") for image in box.json("image", "list")["images"]]


def stored(box):
    return [tar for tar in (BASE, ONE, TWO) if tree_of(box, tar).exists()]


def test_a_layer_goes_with_the_last_image_that_has_it(box):
    for name, top in (("one", ONE), ("alias", ONE), ("two", TWO)):
        Image([BASE, top]).add_to(box, name)
    assert box.json("image", "remove", "one", "unknown", status=1)["code"] == "not_found"
    assert box.json("image", "prune")["freed_bytes"] == 0
    assert box.json("image", "remove", "one", "one:latest")["removed"] == ["docker.io/library/one:latest"]
    assert (names(box), stored(box)) == (["alias:latest", "two:latest"], [BASE, ONE, TWO])
    assert box.out("image", "remove", "alias") == "docker.io/library/alias:latest: removed\nfreed 3 bytes\n"
    assert stored(box) == [BASE, TWO]
    Image([ONE]).add_to(box, "two")
    assert (names(box), stored(box)) == (["two:latest"], [ONE])


def test_a_session_keeps_its_image(box):
    Image([layer(file("base", "base"), *programs("sh", "cat"))]).add_to(box, "app")
    box.sh("true", "--backend", "native", "--image", "app", "-s", "one")
    assert box.json("image", "remove", "app")["images_in_use"] == 1
    assert box.json("image", "prune")["removed_layers"] == 0
    assert (names(box), box.sh("cat /base", "-s", "one")) == ([], "base")
    box.out("session", "stop", "one")
    wait_until(lambda: not box.processes())
    assert box.json("image", "prune")["removed_layers"] == 1
    assert not list(store_of(box).glob("*/*"))


def test_ten_imports_at_once_among_removals(box):
    tops = [layer(hard_link(f"link{number % 5}", "base")) for number in range(10)]
    sources = [write_files(box, Image([BASE, top]).layout()) for top in tops]
    Image([BASE]).add_to(box, "old")
    commands = [("import", source, f"app:{number}") for number, source in enumerate(sources)]
    commands[3:3] = [("remove", "old"), ("prune",)]
    for process in [box.spawn("image", *words) for words in [*commands, ("prune",)]]:
        assert (process.communicate(timeout=PATIENCE)[1], process.returncode) == (b"", 0)
    assert box.json("image", "prune")["removed_layers"] == 0
    assert names(box) == [f"app:{number}" for number in range(10)]
    assert_whole(box)


def assert_whole(box):
    store = store_of(box)
    for entry in store.glob("names/*"):
        record = json.loads((store / "images" / json.loads(entry.read_text())["id"][7:]).read_text())
        trees = [store / "layers" / name / "tree" for name in record["stack"]]
        assert (trees[0] / "base").read_text() == "base" and [path.read_text() for path in trees[-1].iterdir()] == [
            "base"
        ]


@pytest.mark.users("user")
@pytest.mark.parametrize(("call", "stride"), [("/^rename", 1), ("unlinkat", 4)])
def test_a_kill_at_any_step_leaves_the_store_whole(box, call, stride):
    """The import replaces an image, so it also removes one."""
    old, new = (write_files(box, Image([BASE, layer(hard_link(name, "base"))]).layout()) for name in ("old", "new"))
    for step in range(1, 100, stride):
        box.out("image", "import", old, "app")
        killer = ["strace", "-f", "-o", "/dev/null", f"-etrace={call}", f"-einject={call}:signal=KILL:when={step}"]
        status = box.run(
            "image", "import", new, "app", wrapper=killer, env={"ASAN_OPTIONS": "detect_leaks=0"}
        ).returncode
        assert names(box) == ["app:latest"]
        assert_whole(box)
        if status == 0:
            break
    assert 3 < step < 90
    box.out("image", "remove", "app")
    box.out("image", "prune")
    assert not list(store_of(box).glob("*/*"))


def test_prune_spares_a_running_import_and_clears_a_killed_one(box):
    tar = archive(Image([layer(file("noise", random.Random(1).randbytes(1 << 20)))]).layout())
    process = box.spawn("image", "import", "-", "app")
    send(process, tar[: len(tar) // 2])
    [draft] = wait_until(lambda: list(store_of(box).glob("tmp/*/*/tree/blobs")))
    box.out("image", "prune")
    assert draft.exists()
    process.kill()
    process.wait()
    box.out("image", "prune")
    assert not list(store_of(box).glob("*/*"))


ON_A_SMALL_DISK = """
mount -t tmpfs -o size=4m,mode=700 tmpfs "$0"
box image import "$1" small --json
box image import "$2" large --json
cat /dev/zero >"$0/filler" 2>/dev/null
box image import "$3" late --json
box image list --json
box image remove small --json
"""


@pytest.mark.users("root")
def test_a_full_disk_fails_the_import_and_not_the_removal(box):
    large = layer(*(file(str(number), bytes(1 << 16)) for number in range(100)))
    sources = [write_files(box, Image([tar]).layout()) for tar in (BASE, large, ONE)]
    script = ("--mount", "sh", "-c", ON_A_SMALL_DISK, box.mkdir(box.data / ".box"), *sources)
    output = box.out(*script, program=shutil.which("unshare"))
    small, large, late, listing, removal = map(json.loads, output.splitlines())
    assert large["code"] == late["code"] == "no_space"
    assert [image["id"] for image in listing["images"]] == [small["id"]]
    assert removal["removed_layers"] == 1
