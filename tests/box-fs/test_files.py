"""box fs read, write and edit, and the same three through box call."""

import base64
import json
import os
import random
import re
import shutil
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import proc_file, read_until, send, spare_uid, wait_until

as_user = pytest.mark.users("user")
as_root = pytest.mark.users("root")


def call(box, tool, *flags, **arguments):
    process = box.run("call", tool, *flags, stdin=json.dumps(arguments), text=False)
    result = json.loads(process.stdout.decode())
    assert (process.returncode == 0) == result["ok"], process
    return result


def edit(box, old, new, path="f", **more):
    return call(box, "edit", path=path, old_string=old, new_string=new, **more)


def codes(box, path, *flags):
    """What read, write, append and edit each say to a path; None for success."""
    results = [
        call(box, "read", *flags, path=path),
        call(box, "write", *flags, path=path, content="x"),
        call(box, "write", *flags, path=path, content="y", mode="append"),
        call(box, "edit", *flags, path=path, old_string="x", new_string="z"),
    ]
    return [result.get("code") for result in results]


def link(box, name, target):
    path = box.workspace / name
    box.mkdir(path.parent)
    path.symlink_to(target)
    box.own(path)
    return path


# Reading


@as_user
def test_read_pages_by_line(box):
    box.write("f", b"\xef\xbb\xbfa\r\nb\rc\xff\0\n\ne\n")
    page = call(box, "read", path="/workspace/f", offset="2", limit=2)
    hint = page.pop("hint")
    assert page == {
        "ok": True,
        "content": "b\nc\ufffd\0",
        "truncated": True,
        "truncated_by": "lines",
        "start_line": 2,
        "end_line": 3,
        "next_offset": 4,
        "max_lines": 2,
        "max_bytes": 51200,
        "lossy": True,
    }
    assert hint.endswith("; read on with offset=4")
    whole = call(box, "read", path="f", limit=5)
    assert (whole["content"], whole["truncated"], whole["next_offset"]) == ("a\nb\nc\ufffd\0\n\ne", False, None)
    past = call(box, "read", path="f", offset=9)
    assert (past["content"], past["end_line"], past["next_offset"]) == ("", 8, None)
    assert call(box, "read", path="g")["error"] == "File not found: g"


@as_user
def test_pages_join_into_the_file(box):
    dice = random.Random(1)
    # The first CRLF straddles the reader's buffer, and the second line is one that no page can hold.
    data = "x\n" + "y" * 65533 + "\r\n"
    data += "".join(dice.choices(["汉", "a", "😀", "\n", "\r\n", "\r"], [30, 30, 30, 1, 1, 1], k=90000)) + "end"
    box.write("f", data)
    pages, offset = [], 3
    while offset:
        page = call(box, "read", path="f", offset=offset, max_bytes=30000)
        assert len(page["content"].encode()) <= 30000
        assert page["truncated_by"] == ("bytes" if "hint" in page else None)
        pages.append(page["content"])
        offset = page["next_offset"]
    assert "\n".join(pages).split("\n") == re.split("\r\n|\r|\n", data)[2:]


@as_user
def test_memory_does_not_grow_with_a_line(box):
    path = box.write("f", "")
    os.truncate(path, 256 << 20)
    with path.open("ab") as file:
        file.write(b"\nlast\n" + b"x" * (1 << 20))
    process = box.spawn("fs", "read", "f", "--offset", 2)
    read_until(process.stdout, b"last\n")
    assert int(re.search(rb"VmHWM:\s*(\d+)", proc_file(process.pid, "status"))[1]) < 64 << 10
    assert call(box, "read", path="f", charset="utf-8")["truncated_by"] == "bytes"


@as_user
def test_base64_goes_both_ways(box):
    data = random.Random(2).randbytes(60000)
    assert call(box, "write", path="f", content=base64.b64encode(data).decode(), encoding="base64")["ok"]
    first = call(box, "read", path="f", encoding="base64")
    assert (first["has_more"], first["next_byte_offset"], first["size_bytes"]) == (True, 51200, 60000)
    assert "byte_offset=51200" in first["hint"]
    rest = call(box, "read", path="f", encoding="base64", byte_offset=51200)
    assert (rest["has_more"], rest["next_byte_offset"], rest["length"]) == (False, None, 8800)
    assert base64.b64decode(first["content"]) + base64.b64decode(rest["content"]) == data
    for bad in ["QQ", "Q!==", "QQ==QQ==", "Q===", "QUJD\0"]:
        assert "invalid base64" in call(box, "write", path="f", content=bad, encoding="base64")["error"]
    assert (box.workspace / "f").read_bytes() == data


@as_user
def test_directories_are_listed(box):
    names = [".dot", *(f"{number:03}" + "n" * 200 for number in range(300))]
    for name in names:
        box.write(name, "")
    first = call(box, "read", path="/workspace")
    assert (first["is_directory"], first["total"], first["truncated_by"]) == (True, 301, "bytes")
    rest = call(box, "read", path=".", offset=first["hint"].split("=")[1])
    assert (first["content"] + "\n" + rest["content"]).split("\n") == names == box.out("fs", "read", ".").split()


@as_user
def test_the_command_line_keeps_bytes_and_has_no_caps(box):
    data = b"\x1b[1m\xff\0\r\n" + b"line\n" * 30000 + b"end"
    assert box.out("fs", "write", "a/b/f", stdin=data[:9]) == ""
    assert box.json("fs", "write", "a/b/f", "--append", stdin=data[9:]) == {"ok": True, "path": "a/b/f"}
    assert box.out("fs", "read", "a/b/f", text=False) == data
    assert box.out("fs", "read", "a/b/f", "--offset", 30001, "--limit", 1) == "line\n"
    assert box.json("fs", "read", "a/b/f")["end_line"] == 30002
    box.out("fs", "edit", "a/b/f", "--old", b"\xff", "--new", b"-\xfe")
    assert (box.workspace / "a/b/f").read_bytes() == data.replace(b"\xff", b"-\xfe")
    assert box.run("fs", "read", "a/b/f", "--offset", 0).returncode == 2
    assert box.run("fs", "edit", "a/b/f", "--old", "x").returncode == 2
    assert box.run("fs", "read", "missing").returncode == 1


@as_user
def test_json_from_the_command_line_is_what_a_call_gives(box):
    for data in [b"", b"\n", b"a", b"\xef\xbb\xbfa\r\n\n", b'"\\\0\xff\rb\nc\nd', "汉\n".encode() * 9]:
        box.write("f", data)
        for flags, arguments in [
            (("--limit", 2), {"limit": 2}),
            (("--offset", 2, "--limit", 9), {"offset": 2, "limit": 9}),
        ]:
            printed = box.json("fs", "read", "f", *flags)
            assert printed | {"max_bytes": 51200} == call(box, "read", path="f", **arguments)
    text = "a" + "汉" * 100000 + "\n😀"
    box.write("f", text)
    assert box.json("fs", "read", "f")["content"] == text


@as_user
def test_what_makes_no_sense_is_refused(box):
    path = box.write("f", "a\nb\n")
    assert '"mode"' in call(box, "write", path="f", content="x", append=True)["error"]
    assert path.read_text() == "a\nb\n"
    for arguments in [{"offset": -5}, {"byte_offset": 2}, {"encoding": "base64", "offset": 2}, {"encoding": "gbk"}]:
        assert call(box, "read", path="f", **arguments)["code"] == "bad_argument"
    assert call(box, "read", path="f", encoding="base64", offset=1, limit=2000)["ok"]
    box.write("g", "")
    assert call(box, "read", path=".", limit=1)["content"] == "f"
    for flags in [("-l", "-c"), ("-l", "-C", 2)]:
        assert box.json("fs", "grep", "a", *flags, status=2)["code"] == "usage"


# Names and rights


def test_links_that_stay_inside_work(box):
    target = box.write("d/real", "old")
    box.sh("ln -s /workspace/d/real absolute; ln -s d dir; ln -s ../../workspace/absolute d/round")
    link(box, "host", target)
    for name in ["absolute", "dir/real", "d/round", "host", "//workspace/x/../d/./real"]:
        target.write_text("old")
        assert codes(box, name) == [None] * 4
        assert target.read_text() == "zy"
    dangling = link(box, "dangling", "new/file")
    box.out("fs", "write", "dangling", stdin="made")
    assert (box.workspace / "new/file").read_text() == "made"
    assert dangling.is_symlink() and (box.workspace / "absolute").is_symlink()


def test_nothing_leads_out(box):
    secret = box.write(box.data / "secret", "x")
    for name, target in {"absolute": secret, "relative": "../secret", "up": "..", "dangling": box.data / "n"}.items():
        link(box, name, target)
    for name in ["absolute", "relative", "up/secret", "up/a/b", "dangling", "../secret", str(secret), "/workspace2"]:
        assert codes(box, name) == ["outside_workspace"] * 4, name
    assert secret.read_text() == "x" and not {"a", "n"} & set(os.listdir(box.data))


@as_user
def test_odd_names_fail_at_once(box):
    os.mkfifo(box.workspace / "fifo")
    box.own(box.workspace / "fifo")
    link(box, "loop", "loop")
    box.mkdir("d")
    assert codes(box, "fifo") == ["not_a_file"] * 4
    assert codes(box, "loop") == ["not_found"] * 4
    assert codes(box, "a/" * 3000) == ["too_large"] * 4
    assert codes(box, "d") == codes(box, "/workspace") == [None, *["not_a_file"] * 3]
    for name in ["no/", "no/.", "no/such/.."]:
        assert call(box, "write", path=name, content="")["code"] == "not_a_file"
    assert edit(box, "a", "b", path="no/such")["code"] == "not_found" and not (box.workspace / "no").exists()


SWAPPER = """
import ctypes, os, sys
os.symlink(sys.argv[1], "other")
print("ready", flush=True)
exchange = ctypes.CDLL(None).renameat2
while exchange(-100, sys.argv[2].encode(), -100, b"other", 2) == 0:
    pass
"""


@pytest.mark.parametrize("swapped", ["d", "d/f"])
def test_a_link_swapped_in_by_a_command_is_refused(box, swapped):
    secret = box.write(box.root / "outside/d/f", "secret")
    box.write("d/f", "inside")
    box.write("swap.py", SWAPPER)
    box.start(f"python3 swap.py {box.root}/outside/{swapped} {swapped}")
    seen = []

    def both_sides_seen():
        result = call(box, "read", path="d/f")
        seen.append(result.get("content") or result["code"])
        if swapped == "d":
            call(box, "write", path="d/f", content="inside")
            call(box, "write", path="d/new/g", content="inside", mode="append")
        assert not edit(box, "secret", "changed", path="d/f")["ok"]
        return len(set(seen)) > 1

    for _ in range(25):
        both_sides_seen()
    wait_until(both_sides_seen)
    assert set(seen) == {"inside", "outside_workspace"}
    assert secret.read_text() == "secret" and os.listdir(secret.parent) == ["f"]


@as_user
def test_read_only_profiles_mounts_and_sessions_refuse_changes(box):
    refused = [None, *["read_only"] * 3]
    path = box.write("d/f", "x")
    assert codes(box, "d/f", "--profile", "offline_readonly") == refused
    assert codes(box, "d/f", "--mount", f"{path.parent}:/workspace/d:ro") == refused
    box.sh("true", "-s", "locked", "--profile", "offline_readonly")
    assert codes(box, "d/f", "-s", "locked") == refused
    assert box.json("fs", "write", "d/f", "-s", "locked", status=1)["code"] == "read_only"
    path.chmod(0o444)
    assert codes(box, "d/f") == [None, *["permission_denied"] * 3]
    assert path.read_text() == "x"


@as_root
def test_root_has_the_rights_of_the_workspaces_owner(box):
    owner = spare_uid()
    os.chown(box.workspace, owner, owner)
    secret = box.write(box.root / "secret", "x", 0o660)
    os.link(secret, box.workspace / "hard")
    assert codes(box, "hard") == ["permission_denied"] * 4
    box.out("fs", "write", "a/b", stdin="x")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in box.workspace.glob("a/**/*")} == {(owner, owner)}
    assert (box.workspace / "a").stat().st_uid == owner
    shared = box.write("shared", "x", 0o666)
    os.chown(shared, owner + 1, owner + 2)
    assert codes(box, "shared") == [None] * 4
    assert (shared.stat().st_uid, shared.stat().st_gid) == (owner + 1, owner + 2)


# Writing


def test_mode_is_kept_but_not_setuid_or_other_links(box):
    for words in [("write",), ("write", "--append"), ("edit", "--old", "x", "--new", "y")]:
        path = box.write("f", "x", 0o6751)
        box.out("fs", *words, "f", stdin="y")
        assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (0o751, box.uid)
        outside = box.write(box.root / "outside", "x")
        path.unlink()
        os.link(outside, path)
        box.out("fs", *words, "f", stdin="y")
        assert outside.read_text() == "x" and path.read_text().endswith("y")
    assert os.listdir(box.workspace) == ["f"]


@as_user
def test_concurrent_edits_and_appends_all_land(box):
    path = box.write("f", "".join(f"<{number}>\n" for number in range(12)))

    def change(number):
        assert call(box, "write", path="new/log", content=f"{number:x}" * 9000 + "\n", mode="append")["ok"]
        assert edit(box, f"<{number}>", f"[{number}]")["ok"]
        assert call(box, "write", path="f", content=f"+{number}\n", mode="append")["ok"]

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(change, range(12)))
    assert sorted(path.read_text().split()) == sorted(form.format(n) for form in ["[{}]", "+{}"] for n in range(12))
    log = box.workspace / "new/log"
    assert sorted(log.read_text().split()) == [f"{number:x}" * 9000 for number in range(12)]
    inode = log.stat().st_ino
    box.out("fs", "write", "new/log", "--append", stdin="in place")
    assert log.stat().st_ino == inode


@as_user
def test_a_commands_lock_does_not_hang_a_call(box):
    box.write("f", "x")
    box.start("flock f sh -c 'echo ready; sleep 99'")
    assert edit(box, "x", "y")["code"] == "busy"
    assert call(box, "read", path="f")["content"] == "x"


@as_user
def test_a_call_waits_behind_appends_that_get_somewhere(box):
    path = box.write("f", "")
    # Together they hold the lock for longer than one that does nothing may, as a queue on a slow disk would.
    box.start("flock f sh -c 'echo ready; for n in $(seq 30); do printf x >>f; sleep 0.2; done'")
    assert call(box, "write", path="f", content="y", mode="append")["ok"]
    assert path.read_text() == "x" * 30 + "y"


@as_user
@pytest.mark.parametrize("flags", [[], ["--append"]])
def test_a_kill_leaves_a_whole_file_and_no_litter(box, flags):
    path, size = box.write("f", "old"), 32 << 20
    with box.write(box.root / "input", b"n" * size).open("rb") as source:
        process = box.spawn("fs", "write", "f", *flags, stdin=source)

    def has_written():
        return path.stat().st_size != 3 or re.search(rb"wchar: [1-9]", proc_file(process.pid, "io"))

    while process.poll() is None and not has_written():
        pass
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() in (0, -signal.SIGKILL)
    wait_until(lambda: not box.processes())
    assert path.stat().st_size in (3, size + 3 * len(flags))
    assert os.listdir(box.workspace) == ["f"]


def peak_memory_kib(process):
    return int(re.search(rb"VmHWM:\s*(\d+)", proc_file(process.pid, "status"))[1])


@pytest.mark.parametrize("flags", [[], ["--append"]])
def test_long_input_streams(box, flags):
    path, part = box.write("f", "old", 0o640), random.Random(4).randbytes(1 << 20)
    process = box.spawn("fs", "write", "f", *flags)
    send(process, part * 4)
    early = peak_memory_kib(process)
    send(process, part * 40)
    assert peak_memory_kib(process) - early < 8 << 10
    assert os.listdir(box.workspace) == ["f"] and call(box, "write", path="f", content="er", mode="append")["ok"]
    assert process.communicate(b"end") == (b"", b"")
    assert path.read_bytes() == b"older" * len(flags) + part * 44 + b"end"
    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (0o640, box.uid)
    box.out("fs", "write", "new/f", *flags, stdin=part * 3)
    assert (box.workspace / "new/f").read_bytes() == part * 3


@as_user
def test_the_disk_cap_stops_a_stream(box):
    path = box.write("f", "old")
    with box.write(box.root / "input", b"n" * (16 << 20)).open("rb") as source:
        process = box.spawn("fs", "write", "f", "--json", stdin=source, env={"BOX__LOCAL__WORKSPACE_QUOTA_MB": 3})
        assert json.loads(process.communicate()[0])["code"] == "no_space"
        assert os.lseek(source.fileno(), 0, os.SEEK_CUR) < 8 << 20
    assert path.read_text() == "old"


@as_user
def test_closed_input_is_not_empty_input(box):
    path = box.write("f", "kept")
    done = box.run("-c", "box fs write f <&-", program="/bin/sh")
    assert done.returncode == 1 and "it is closed" in done.stderr and path.read_text() == "kept"


FULL_DISK = """
mount -t tmpfs -o size=64k tmpfs "$1" && cd "$1" && echo old >f || exit
head -c 99999 /dev/zero | box fs write f --json
head -c 99999 /dev/zero | box fs write f --append --json
box fs edit f --old old --new "$(seq 20000)" --json
ls -A; cat f
"""


@as_root
def test_a_full_disk_leaves_the_old_file(box):
    if subprocess.run(["unshare", "-m", "true"], check=False, capture_output=True).returncode:
        pytest.skip("this root cannot make a mount namespace")
    lines = box.out("-m", "sh", "-c", FULL_DISK, "sh", box.workspace, program=shutil.which("unshare")).splitlines()
    assert [json.loads(line)["code"] for line in lines[:3]] == ["no_space"] * 3
    assert lines[3:] == ["f", "old"]


# Editing


@as_user
def test_edit_changes_only_what_was_asked(box):
    gbk = "汉字".encode("gbk")
    for before, old, new, after in [
        (gbk + b"\nx = 1\n\xe9\0", "x = 1", "x = 2", gbk + b"\nx = 2\n\xe9\0"),
        (b"a\r\nb\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a\n", "x\r\n", b"x\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\nb", b"a\nb\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\rb\r", "a\nb", "x\ny", b"x\ry\r"),
        (b"a\rb\n", "a", "x\ny", b"x\ny\rb\n"),
        (b"a\r\nb\nc\rd\r\n", "a\nb\nc\nd", "a\nB\nc\nd", b"a\r\nB\nc\rd\r\n"),
        (b"\xef\xbb\xbfa\r\n", "a\n", "b\n", b"\xef\xbb\xbfb\r\n"),
        (b"a\0b", "\0", "\0\0", b"a\0\0b"),
        (b"aaa", "aa", "b", b"ba"),
        (b"", "", "new", b"new"),
        (b"\xef\xbb\xbf", "", "new", b"\xef\xbb\xbfnew"),
        (b"\xef\xbb\xbfa", "\ufeff", "", b"a"),
    ]:
        path = box.write("f", before)
        assert edit(box, old, new) == {"ok": True, "path": "f", "matched": "exact"} | (
            {"lossy": True} if gbk in before else {}
        )
        assert path.read_bytes() == after


@as_user
def test_edit_agrees_with_a_plain_replace_whatever_the_line_ends(box):
    dice = random.Random(3)
    for ending in ["\n", "\r\n", "\r"] * 15:
        text = "".join(dice.choices("ab汉\n", k=40)) + "\n\nb"
        start = dice.randrange(40)
        old, new = text[start : start + dice.randint(1, 4)], "".join(dice.choices("ab\n", k=dice.randrange(5)))
        path = box.write("f", text.replace("\n", ending))
        assert edit(box, old, new, replace_all=True)["replacements"] == text.count(old)
        assert path.read_bytes().decode() == text.replace(old, new).replace("\n", ending)


@as_user
def test_an_ambiguous_edit_lists_the_lines(box):
    path = box.write("f", b"a\nb\r\nc\r\na\r\nb\n")
    result = edit(box, "a\nb", "x")
    assert result["code"] == "ambiguous_match" and re.search("matches 2 locations.* 1, 4", result["error"])
    assert edit(box, "", "x", replace_all=True)["code"] == "ambiguous_match"
    assert path.read_bytes() == b"a\nb\r\nc\r\na\r\nb\n"


@as_user
def test_a_miss_in_a_large_file_shows_the_nearest_passage(box):
    filler = "".join(f"value_{number} = compute({number})\n" for number in range(100000))
    passage = "def total(items):\n\treturn sum(item.price for item in items)  # 汉"
    path = box.write("f", f"{filler}{passage}\n{filler}")
    result = edit(box, passage.replace("\t", "    ").replace("price", "cost"), "x")
    assert result["code"] == "no_match" and result["error"].endswith(f"line 100001:\n{passage}")
    assert edit(box, "Q" * 100000, "x")["error"] == "old_string not found in file."
    assert edit(box, filler[:9000] + "?", "x")["error"].endswith("[truncated]")
    assert edit(box, passage, "x")["ok"] and path.read_text() == f"{filler}x\n{filler}"


@as_user
def test_a_miss_quotes_what_read_shows(box):
    box.write("f", b"\xef\xbb\xbfone\r\ntwo\r\n")
    assert edit(box, "one\ntoo", "x")["error"].endswith("line 1:\none\ntwo")


@as_user
def test_edit_names_what_it_cannot_do(box):
    path = box.write("f", "text".encode("utf-32"))
    assert "UTF-32" in edit(box, "t", "x")["error"] and "UTF-32" in call(box, "read", path="f")["error"]
    box.write("f", "汉字".encode("gbk"))
    assert "not UTF-8" in edit(box, "汉", "x")["hint"]
    box.write("f", "a" * 1000)
    assert edit(box, "a", "b" * 100000, replace_all=True)["code"] == "too_large"
    os.truncate(path, (64 << 20) + 1)
    assert edit(box, "a", "b")["code"] == "too_large"


@pytest.mark.parametrize("command", [("read", "f"), ("grep", "x")])
def test_logging_a_call_does_not_hide_why_its_output_failed(box, command):
    box.write("f", ("x" * 63 + "\n") * 16384)
    with open("/dev/full", "wb") as full:
        assert "No space left" in box.run("fs", *command, stdout=full).stderr
    process = box.spawn("fs", *command)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)
