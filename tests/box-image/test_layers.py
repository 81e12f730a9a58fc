"""What is kept of a hostile or an odd layer."""

import os
import stat
import tarfile

import pytest

from images import (
    MTIME,
    Image,
    directory,
    entry,
    file,
    hard_link,
    layer,
    store_of,
    symlink,
    tree_of,
    whiteout,
)


def unpacked(box, *entries):
    tar = layer(*entries)
    Image([tar]).add_to(box, "app")
    return tree_of(box, tar)


def test_devices_set_id_bits_and_attributes_are_dropped(box):
    forged = {f"SCHILY.xattr.{space}.overlay.{key}": "y" for space in ("user", "trusted") for key in ("opaque", "x")}
    tree = unpacked(
        box,
        directory("d", 0o3777, pax_headers=forged),
        file("d/su", "x", 0o6755, uid=123, pax_headers=forged),
        entry("null", tarfile.CHRTYPE, 0o666, devmajor=1, devminor=3),
        entry("disk", tarfile.BLKTYPE, 0o666, devmajor=8),
        entry("zero", tarfile.CHRTYPE, 0o600),
    )
    seen = {str(path.relative_to(tree)): stat.filemode(path.lstat().st_mode) for path in tree.rglob("*")}
    assert seen == {
        "d": "drwxrwxrwt",
        "d/su": "-rwxr-xr-x",
        "null": "-rw-rw-rw-",
        "disk": "-rw-rw-rw-",
        "zero": "-rw-------",
    }
    assert {path.lstat().st_uid for path in tree.rglob("*")} == {box.uid}
    assert os.listxattr(tree / "d") == os.listxattr(tree / "d/su") == []


def test_closed_directories_and_files_are_unpacked_and_removed(box):
    entries = [directory("a", 0), directory("a/b", 0o555), file("a/b/c", "x", 0), file("z"), hard_link("a/d", "a/b/c")]
    tree = unpacked(box, *entries, whiteout("a/b/gone"))
    facts = [(tree / name).stat() for name in ("a", "a/b", "a/d")]
    assert [(st.st_mode & 0o777, st.st_mtime) for st in facts] == [(0o500, MTIME), (0o555, MTIME), (0, MTIME)]
    box.out("image", "remove", "app")
    assert not list(store_of(box).glob("*/*"))


def test_names_keep_their_bytes(box):
    names = ["e\u0301", "\u00e9", "\udcff\n", "back\\slash", "._resource", "n" * 255]
    tree = unpacked(box, *map(file, names), symlink("link", names[0]))
    assert sorted(os.listdir(tree)) == sorted([*names, "link"])
    assert os.readlink(tree / "link") == names[0]


def test_no_symlink_leads_to_the_host(box):
    victim = box.write(box.home / "victim", "mine")
    links = [symlink("absolute", box.home), symlink("relative", "../" * 20 + str(box.home)), symlink("last", victim)]
    attacks = [file("absolute/victim", "x"), file("relative/new"), file("last", "x"), whiteout("relative/victim")]
    Image([layer(*links), layer(*attacks)]).add_to(box, "two")
    tree = unpacked(box, *links, *attacks, file(f"{box.home}/rooted"))
    assert sorted(os.listdir(tree / box.home.relative_to("/"))) == ["new", "rooted", "victim"]
    for target in (victim, "absolute/victim"):
        assert "image lacks" in Image([layer(*links, hard_link("stolen", target))]).add_to(box, "bad", 1)["error"]
    assert (os.listdir(box.home), victim.read_text(), victim.stat().st_nlink) == (["victim"], "mine", 1)


@pytest.mark.users("user")
@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([file("a/../../escaped")], "a/../../escaped leads out of the image"),
        ([hard_link("a", "../layer.json")], "the hard link a to ../layer.json leads out"),
        ([directory("d"), hard_link("a", "d")], "Is a directory"),
        ([symlink("loop", "loop"), file("loop/a")], "Too many levels"),
        ([file("a"), file("a/b")], "Not a directory"),
        ([symlink(".", "/")], "Is a directory"),
        ([file("a/.wh...")], "a/.wh...: Invalid argument"),
        ([file("d/" * 300 + "f")], "too long"),
    ],
)
def test_what_cannot_be_dropped_is_refused(box, entries, cause):
    answer = Image([layer(*entries)]).add_to(box, "app", status=1)
    assert answer["code"] == "bad_archive" and cause in answer["error"]
    assert not list(store_of(box).glob("*/*"))


@pytest.mark.users("user")
def test_a_huge_file_is_refused_before_it_is_written(box):
    sparse = {"GNU.sparse.size": str(33 << 30), "GNU.sparse.numblocks": "1", "GNU.sparse.map": "0,1"}
    answer = Image([layer(file("bomb", "x", pax_headers=sparse))]).add_to(box, "app", status=1)
    assert answer["code"] == "too_large" and "over 32 GiB" in answer["error"]


def test_a_directory_may_be_deleted_after_its_files(box):
    tree = unpacked(box, whiteout("a/b/c"), whiteout("a"), file("kept/file"), whiteout("kept"))
    assert (tree / "a").is_char_device() and (tree / "kept/file").exists()
    assert os.listxattr(tree / "kept") == ["user.overlay.opaque"]
