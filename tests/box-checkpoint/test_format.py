"""A store in format 1, written here from docs/checkpoints.md, must open in every later release."""

import hashlib
import json
import os
import stat
import struct

ID = "0123456789ab"
MTIME = (1_700_000_000, 123_456_789)
SPARSE = b"a" * 4096 + bytes(8192) + b"end"


def name_of(content):
    data, holes = b"", []
    for at in range(0, len(content), 4096):
        if content[at : at + 4096] != bytes(4096):
            data += content[at : at + 4096]
        elif holes and sum(holes[-1]) == at:
            holes[-1][1] += 4096
        else:
            holes.append([at, 4096])
    runs = b"".join(struct.pack("<QQ", *hole) for hole in holes)
    return hashlib.sha256(data + hashlib.sha256(runs).digest()).digest()


def write_store(box):
    store = box.data / ".box/checkpoints-1" / hashlib.sha256(f"\n{box.workspace}".encode()).hexdigest()

    def add(content):
        name = name_of(content)
        box.write(store / "objects" / name[:1].hex() / name[1:].hex(), content)
        return name

    def entry(kind, name, mode, rest=b""):
        return kind + name + b"\0" + struct.pack("<HqIII", mode, *MTIME, box.uid, box.gid) + rest

    def file(name, mode, content):
        return entry(b"f", name, mode, add(content) + struct.pack("<QQqI", len(content), 7, 0, 0))

    parts = add(b"E" + file(b"caf\xe9", 0o755, b"text\n")) + add(b"E" + file(b"sparse", 0o600, SPARSE))
    root = add(
        b"E"
        + entry(b"d", b"empty", 0o700, add(b"E"))
        + entry(b"p", b"fifo", 0o640)
        + entry(b"l", b"link", 0o777, b"parts/sparse\0")
        + entry(b"d", b"parts", 0o755, add(b"P" + parts))
        + b"Xskip\0Uunread\0"
    )
    record = {"root": root.hex(), "automatic": False, "message": "from format 1", "excludes": []}
    record |= {"files": 2, "bytes": 5 + len(SPARSE), "added_bytes": 32768, "skipped": 1}
    box.write(store / f"records/001700000000000000-{ID}", json.dumps(record))
    box.write(store / "store.json", json.dumps({"format": 1, "tenant": None, "workspace": box.workspace.as_uri()}))
    return store


def test_a_store_of_format_1_opens_whole(box):
    write_store(box)
    left = [box.write(name, "not recorded") for name in ("skip", "unread")]
    (listed,) = box.json("checkpoint", "list", status=0)["checkpoints"]
    assert (listed["id"], listed["message"]) == (ID, "from format 1")
    assert listed["created_at"].startswith("2023-11-14T22:13:20")
    box.out("checkpoint", "prune", "--keep", 0)
    box.out("checkpoint", "verify")
    box.out("checkpoint", "restore", ID)

    text = os.fsdecode(b"parts/caf\xe9")
    modes = {"empty": "drwx------", "fifo": "prw-r-----", text: "-rwxr-xr-x", "parts/sparse": "-rw-------"}
    assert {name: stat.filemode((box.workspace / name).lstat().st_mode) for name in modes} == modes
    assert divmod((box.workspace / text).stat().st_mtime_ns, 10**9) == MTIME
    assert (box.workspace / text).read_bytes() == b"text\n"
    assert os.readlink(box.workspace / "link") == "parts/sparse" and (box.workspace / "link").read_bytes() == SPARSE
    assert [path.read_text() for path in left] == ["not recorded"] * 2


def test_a_store_of_a_later_format_is_left_alone(box):
    store = write_store(box)
    box.write(store / "store.json", '{"format": 2}')
    before = sorted(store.glob("[or]*/**/*"))
    for verb in (["save"], ["prune"], ["remove", ID]):
        assert "format" in box.json("checkpoint", *verb, status=1)["error"]
    box.out("checkpoint", "prune", "--gone")
    assert sorted(store.glob("[or]*/**/*")) == before
