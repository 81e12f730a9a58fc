"""box checkpoint diff and list."""

import base64
import contextlib
import os
import random
import re
import shutil
import subprocess

import pytest

ESCAPES = "\x1b]0;title\x07 \x9b2J \rover"
ODD_NAMES = ["a b", " edges ", 'q"\\', "tab\tline\n", "中文 名", "-dash", "\x1b[31m", os.fsdecode(b"latin\xe9")]


def save(box, *args):
    return box.json("checkpoint", "save", *args, status=0)["id"]


def diff(box, *args, **options):
    return box.out("checkpoint", "diff", *args, **options)


def changes(box, *args):
    return {item["path"]: item["change"] for item in box.json("checkpoint", "diff", *args, status=0)["changes"]}


def on_terminal(box, *args, **options):
    ours, theirs = os.openpty()
    process = box.spawn("checkpoint", *args, stdout=theirs, **options)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            shown += piece
    assert process.wait() == 0
    return shown.replace(b"\r\n", b"\n").decode()


def as_git_sees(root):
    return {
        path.relative_to(root): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode & 0o100)
        for path in root.rglob("*")
        if (path.is_symlink() or path.is_file()) and ".git" not in path.parts
    }


def test_changes_are_listed_against_now_or_another_checkpoint(box):
    for name in ["same", "touched", "edited", "mode", "gone/deep/file", "left.log"]:
        box.write(name, "one\n")
    first = save(box, "--exclude", "*.log")
    assert changes(box) == {} and diff(box) == ""
    for name in ["edited", "new/file", "left.log", "more.log"]:
        box.write(name, "two\n")
    os.utime(box.workspace / "touched", (1, 1))
    (box.workspace / "mode").chmod(0o600)
    shutil.rmtree(box.workspace / "gone")
    box.mkdir("empty")
    expected = {"edited": "modified", "empty": "added", "gone/deep/file": "deleted"}
    expected |= {"mode": "modified", "new/file": "added"}
    assert changes(box) == expected
    assert [line.split() for line in diff(box, "--name-status").splitlines()] == [[c, p] for p, c in expected.items()]
    assert re.findall("^#.*", diff(box), re.M) == ["# empty: nothing -> directory 755", "# mode: file 644 -> file 600"]

    second = save(box, "--exclude", "*.log")
    assert changes(box) == {}
    box.write("later", "")
    assert changes(box, first[:8].upper(), second) == expected
    assert changes(box, second, first)["new/file"] == "deleted"
    assert changes(box, first, "--", "./new/", "/workspace/edited", box.workspace / "later", "same") == {
        "edited": "modified",
        "later": "added",
        "new/file": "added",
    }
    assert changes(box, "--", ".") == {"later": "added"}


def test_what_names_nothing_is_refused(box):
    def code(*args, status=1):
        return box.json("checkpoint", "diff", *args, status=status)["code"]

    assert code() == "not_found"
    box.write("file", "")
    initials = [save(box)[0]]
    assert code("file") == code("") == code("--", "fil") == code("--", "file/beneath") == "not_found"
    assert code("--", "../other") == code("--", "/etc") == "outside_workspace"
    assert code("a", "b", "c", status=2) == code("--stat", "--name-status", status=2) == "usage"
    while len(set(initials)) == len(initials):
        initials.append(save(box)[0])
    assert code(initials[-1]) == "ambiguous_match"


def test_git_applies_the_patch_both_ways(box):
    noise, lines = random.Random(1).randbytes, "".join(f"line {number}\n" for number in range(100))
    contents = {
        "text": (lines, lines.replace("line 7\n", "").replace("line 90", "-- other")),
        "unended": ("a\nb", "a\nb\nc"),
        "crlf": ("a\r\nb\r\n", "a\r\nc\r\n"),
        "latin": (b"caf\xe9\n", b"th\xe9\n"),
        "emptied": ("a", ""),
        "filled": ("", "a\n\n"),
        "binary": (b"\0" + noise(100), b"\0" + noise(200_000)),
        "zeros": (None, bytes(9 << 20)),
        "escapes": ("a\n", ESCAPES),
        "new empty": (None, ""),
        "old empty": ("", None),
        "old binary": (b"\0", None),
        "to-directory": ("a\n", None),
        "to-directory/file": (None, "b\n"),
        "to-link": ("a\n", None),
        "nested/.git/HEAD": ("a\n", "b\n"),
        **{f"edited/{name}": ("a\n", "b\n") for name in ODD_NAMES},
        **{f"added/{name}": (None, b"\0") for name in ODD_NAMES},
    }
    for name, (old, _) in contents.items():
        if old is not None:
            box.write(name, old)
    box.write("run me", b"\0")
    box.write("to-file/file", "a\n")
    (box.workspace / "link").symlink_to("text")
    save(box)
    copy = shutil.copytree(box.workspace, box.root / "copy", symlinks=True)
    before = as_git_sees(copy)

    for name, (_, new) in contents.items():
        if new is None:
            (box.workspace / name).unlink()
        else:
            box.write(name, new)
    shutil.rmtree(box.workspace / "to-file")
    box.write("to-file", "b\n", 0o755)
    (box.workspace / "link").unlink()
    for name, target in [("link", "else\x1bwhere"), ("to-link", "/etc/passwd")]:
        (box.workspace / name).symlink_to(target)
    for name in ["run me", "binary", "text"]:
        (box.workspace / name).chmod(0o755)
    box.mkdir("empty")
    os.mkfifo(box.workspace / "pipe")

    patch = diff(box, text=False)
    assert b"\x1b" not in patch and b"\n line 6\n-line 7\n line 8\n" in patch and b"+c\r\n" in patch
    assert b"# nested/.git: differs" in patch and changes(box)["nested/.git/HEAD"] == "modified"
    for flags, expected in [([], as_git_sees(box.workspace)), (["-R"], before)]:
        subprocess.run(["git", "apply", *flags], input=patch, cwd=copy, env=box.env, check=True)
        assert as_git_sees(copy) == expected


def test_a_terminal_gets_colour_and_no_other_escape(box):
    box.write("text", "old\n")
    save(box, "-m", ESCAPES)
    box.write("text", f"new {ESCAPES}\n")
    box.write(ESCAPES, b"\0")
    box.write(ODD_NAMES[-1], "")
    shown = on_terminal(box, "diff")
    assert "\x1b[31m-old\x1b[m\n\x1b[32m+new \\x1b]0;title" in shown and "Binary files /dev/null and" in shown
    for args in (["diff"], ["diff", "--stat"], ["diff", "--name-status"], ["list"]):
        for text in (on_terminal(box, *args, env={"NO_COLOR": "1"}), box.out("checkpoint", *args)):
            assert "title" in text and not re.search("[\x1b\x07\x9b\r]", text)
    listed = box.json("checkpoint", "diff")["changes"]
    assert [base64.b64decode(item["path_base64"]) for item in listed if "path_base64" in item] == [b"latin\xe9"]


def test_stat_counts_lines(box):
    box.write("text", "a\nb\nc\n")
    save(box)
    box.write("text", "a\n++\n--\nc\n")
    box.write("picture", b"\0\1\2")
    assert diff(box, "--stat").splitlines() == [
        " picture | Bin 0 -> 3 bytes",
        " text    | 3 ++-",
        " 2 files changed, 2 insertions(+), 1 deletion(-)",
    ]
    assert box.json("checkpoint", "diff", "--stat")["changes"] == [
        {"path": "picture", "change": "added", "binary": True},
        {"path": "text", "change": "modified", "insertions": 2, "deletions": 1},
    ]


def test_a_file_too_large_for_a_patch_fails_after_the_rest(box):
    save(box)
    os.truncate(box.write("huge", ""), 100 << 30)
    box.write("small", "text\n")
    result = box.run("checkpoint", "diff")
    assert result.returncode == 1 and "lacks huge" in result.stderr and "+text\n" in result.stdout
    assert f"Bin 0 -> {100 << 30} bytes" in diff(box, "--stat")


def test_what_cannot_be_read_is_not_called_deleted(box):
    if box.is_root:
        pytest.skip("root reads everything")
    box.write("closed/file", "text\n")
    save(box)
    (box.workspace / "closed").chmod(0)
    result = box.json("checkpoint", "diff", status=0)
    assert result["changes"] == [] and result["skipped"] == [{"path": "closed", "reason": "unreadable"}]
    assert "closed is not compared" in box.run("checkpoint", "diff").stderr


def test_list(box):
    assert box.json("checkpoint", "list") == {"ok": True, "checkpoints": []}
    box.write("file", "12345")
    named = save(box, "-m", "before the change")
    box.write("other", "")
    automatic = save(box, "--automatic")
    listed = box.json("checkpoint", "list")["checkpoints"]
    assert [[item[key] for key in ("id", "message", "automatic", "files", "bytes")] for item in listed] == [
        [named, "before the change", False, 1, 5],
        [automatic, None, True, 2, 5],
    ]
    assert re.search(f"^{named} .* named .* before the change$", box.out("checkpoint", "list"), re.M)
