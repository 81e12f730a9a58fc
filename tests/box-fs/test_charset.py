"""The file tools on text that is not UTF-8."""

import json
import random

import pytest
from test_files import call, edit

pytestmark = pytest.mark.users("user")

TEXT = "价格：一百\r\nx = 1\r\n"


def append(box, content, **more):
    return call(box, "write", path="f", content=content, mode="append", **more)


def test_without_a_charset_nothing_is_mixed_or_silently_missed(box):
    path = box.write("f", TEXT.encode("gbk"))
    for result in [edit(box, "x = 1", "一百五"), append(box, "一百五")]:
        assert result["code"] == "bad_encoding" and "charset" in result["hint"]
    assert box.json("fs", "write", "f", "--append", stdin="一百五", status=1)["code"] == "bad_encoding"
    assert path.read_bytes() == TEXT.encode("gbk")
    for result in [call(box, "read", path="f"), call(box, "grep", pattern="一百"), call(box, "grep", pattern="^")]:
        assert result["lossy"] and "charset" in result["hint"]
    assert "lossy" not in call(box, "read", path="f", offset=2) | call(box, "grep", pattern="x =")
    assert "--charset" in box.run("fs", "grep", "一百").stderr
    assert box.json("fs", "grep", "一百", status=1)["lossy"] and box.json("fs", "read", "f")["lossy"]
    assert edit(box, "x = 1", "x = 2")["lossy"] and append(box, "y")["ok"]
    assert path.read_bytes() == (TEXT.replace("1", "2") + "y").encode("gbk")


def test_a_match_inside_a_character_is_refused(box):
    path = box.write("f", "表\n".encode("cp932"))  # its second byte is a backslash
    assert edit(box, "\\", "/")["code"] == "bad_encoding"
    assert edit(box, "\\", "/", charset="cp932")["code"] == "no_match"
    assert path.read_bytes() == "表\n".encode("cp932")


@pytest.mark.parametrize(
    ("charset", "old", "new"),
    [
        ("gb18030", "一百", "一百五😀"),
        ("cp932", "表示", "ソフト"),
        ("Windows-1252", "café", "€ 5"),
        ("iso-2022-jp", "表", "示"),
    ],
)
def test_every_tool_takes_a_charset(box, charset, old, new):
    path = box.workspace / "f"
    assert call(box, "write", path="f", content=f"a\r\n{old}\r\n", charset=charset)["ok"]
    assert edit(box, f"a\n{old}", f"b\n{new}", charset=charset) == {"ok": True, "path": "f", "matched": "exact"}
    assert append(box, old, charset=charset)["ok"]
    assert path.read_bytes() == f"b\r\n{new}\r\n{old}".encode(charset)
    page, found = call(box, "read", path="f", charset=charset), call(box, "grep", pattern=f"^{new}$", charset=charset)
    assert page["content"] == f"b\n{new}\n{old}" and "lossy" not in page | found
    assert found["matches"] == [{"file": "/workspace/f", "line": 2, "content": new}]


def test_long_text_converts_across_every_buffer(box):
    dice, flags = random.Random(1), ("--charset", "gb18030")
    text = "".join(dice.choices("a汉😀\n", [300, 300, 300, 1], k=700000)) + "\n" + "汉a" * 90000 + "\n尾"
    box.out("fs", "write", "f", *flags, stdin=text)
    box.out("fs", "write", "f", "--append", *flags, stdin="巴")
    box.out("fs", "edit", "f", "--old", "尾巴", "--new", "结尾", *flags)
    text = text[:-1] + "结尾"
    assert (box.workspace / "f").read_bytes() == text.encode("gb18030")
    assert box.out("fs", "read", "f", *flags) == box.json("fs", "read", "f", *flags)["content"] == text
    lines = [f"f:{number}:{line}" for number, line in enumerate(text.split("\n"), 1) if line[:1] in ("😀", "结")]
    assert box.out("fs", "grep", "^[😀结]", *flags).splitlines() == lines


def test_a_charset_that_does_not_fit_changes_nothing(box):
    for before, result, said in [
        (TEXT.encode(), lambda: append(box, "é", charset="latin1"), "f is UTF-8"),
        (TEXT.encode(), lambda: edit(box, "x", "五", charset="gbk"), "f is UTF-8"),
        (TEXT.encode(), lambda: box.json("fs", "write", "f", "--append", stdin=b"caf\xe9", status=1), "f is UTF-8"),
        (b"x \xff\n", lambda: append(box, "五", charset="gbk"), "not text in the charset gbk"),
        (b"x \xff\n", lambda: edit(box, "x", "五", charset="gbk"), "not text in the charset gbk"),
        (b"x", lambda: edit(box, "x", "😀", charset="gbk"), "no character U+1F600"),
        (b"x", lambda: call(box, "write", path="f", content="五", charset="latin1"), "no character U+4E94"),
        (b"x \x87\x90", lambda: edit(box, "x", "y", charset="cp932"), "would change other bytes"),
        ("x".encode("utf-32"), lambda: append(box, "y"), "UTF-32"),
    ]:
        path = box.write("f", before)
        failure = result()
        assert failure["code"] == "bad_encoding" and said in failure["error"], failure
        assert path.read_bytes() == before


def test_what_does_not_decode_is_flagged(box):
    path = box.write("f", "五 ".encode("gbk") + b"\xff a\n\xce")
    page = call(box, "read", path="f", charset="gbk")
    assert (page["content"], page["lossy"]) == ("五 \ufffd a\n\ufffd", True)
    assert call(box, "grep", pattern="z", charset="gbk")["lossy"]
    box.write("f", "五".encode() + b"\xff")
    assert append(box, "六", charset="UTF-8")["ok"] and path.read_bytes().endswith(b"\xff" + "六".encode())


def test_parts_of_utf8_may_end_inside_a_character(box):
    data = "é汉😀".encode() * 3
    for size in [4, 7, 11]:
        path = box.write("f", "")
        for at in range(0, len(data), size):
            box.out("fs", "write", "f", "--append", stdin=data[at : at + size])
        assert path.read_bytes() == data


@pytest.mark.parametrize("charset", ["klingon", "ascii//IGNORE", "utf-16"])
def test_a_charset_that_cannot_be_used(box, charset):
    box.write("f", "x")
    for tool, more in [("read", {}), ("write", {"content": ""}), ("grep", {"pattern": "x"})]:
        result = call(box, tool, path="f", charset=charset, **more)
        assert result["code"] == "bad_argument" and charset in json.dumps(result)
