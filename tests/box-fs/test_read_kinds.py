"""read on images, other binary files, UTF-16, long lines, and names that cannot be typed."""

import base64
import gzip
import os
import random
import shutil
import unicodedata

import pytest
from test_files import call, edit

as_user = pytest.mark.users("user")

IMAGES = {
    "image/png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "image/jpeg": b"\xff\xd8\xff\xe0\0\x10JFIF\0",
    "image/gif": b"GIF89a\1\0\1\0",
    "image/webp": b"RIFF\x1a\0\0\0WEBPVP8L",
}


def test_an_image_is_known_by_its_bytes_and_comes_whole(box):
    for mime_type, start in IMAGES.items():
        data = start + random.Random(1).randbytes(70000)
        box.write("f.txt", data)
        image = {"ok": True, "mime_type": mime_type, "data": base64.b64encode(data).decode(), "size_bytes": len(data)}
        assert call(box, "read", path="f.txt") == box.json("fs", "read", "f.txt") == image
    assert box.out("fs", "read", "f.txt", text=False) == data
    assert call(box, "read", path="f.txt", encoding="base64")["length"] == 51200
    os.truncate(box.workspace / "f.txt", 3840 << 10)
    assert len(call(box, "read", path="f.txt")["data"]) == 5 << 20
    os.truncate(box.workspace / "f.txt", (3840 << 10) + 1)
    assert call(box, "read", path="f.txt")["code"] == "too_large"


@as_user
def test_other_binary_files_are_refused_by_type(box):
    with open(shutil.which("sh"), "rb") as program:
        elf = program.read(9000)
    for data, said in [
        (elf, "elf"),
        (gzip.compress(b"x"), "gzip"),
        (b"%PDF-1.7\n", "pdf"),
        (random.Random(1).randbytes(9000), "octet-stream"),
    ]:
        box.write("f", data)
        result = call(box, "read", path="f")
        assert result["code"] == "bad_encoding" and said in result["error"] and "base64" in result["hint"]
    assert call(box, "read", path="f", charset="utf-8")["lossy"]
    for text in ["BMW and MZ", "GIF89a is a format", "\x1b[1mlog\x1b[0m\0" * 2 + "line\n" * 20 + "end", "<svg/>"]:
        box.write("f.png", text)
        assert call(box, "read", path="f.png")["content"] == text


def test_a_name_is_found_in_another_form_or_with_another_space(box):
    typed = "résumés/Shot at 9.41 AM.txt"
    stored = unicodedata.normalize("NFD", typed).replace(" AM", "\u202fAM")
    path = box.write(stored, "one")
    for start in ["", "/workspace/"]:
        result = call(box, "read", path=start + typed)
        assert (result["content"], result["path"]) == ("one", start + stored)
    assert call(box, "read", path="résumés/")["is_directory"]
    assert edit(box, "one", "two", path=typed)["path"] == stored
    assert box.out("fs", "read", typed) == path.read_text() == "two"
    assert call(box, "read", path=typed.replace("é", "e"))["code"] == "not_found"
    box.write(typed.replace(" AM", "\xa0AM"), "other")
    result = call(box, "read", path=typed)
    assert result["code"] == "not_found" and "\\u202F" in result["error"] and "\\u00A0" in result["error"]
    box.write(typed, "exact")
    result = call(box, "read", path=typed)
    assert result["content"] == "exact" and "path" not in result


@as_user
def test_a_name_that_looks_alike_does_not_lead_out(box):
    (box.workspace / "a\xa0b").symlink_to(box.write(box.root / "secret", "x"))
    assert call(box, "read", path="a b")["code"] == "outside_workspace"


@pytest.mark.parametrize("charset", ["UTF-16LE", "UTF-16BE"])
def test_utf16_is_text_and_stays_utf16(box, charset):
    text = "one\r\n\u0a0d上😀\rthree\n" + "😀a" * 30000 + "\r\nend"  # line 2 holds the bytes of CR and LF
    path = box.write("f", ("\ufeff" + text).encode(charset))
    page = call(box, "read", path="f", limit=3)
    assert (page["content"], page["charset"], page["next_offset"]) == ("one\n\u0a0d上😀\nthree", charset, 4)
    assert box.json("fs", "read", "f")["content"] == text.replace("\r\n", "\n").replace("\r", "\n")
    assert box.out("fs", "read", "f", "--offset", 5) == "end"
    assert box.out("fs", "read", "f", text=False) == path.read_bytes()
    assert edit(box, "one\n", "一\n二\n")["ok"] and call(box, "write", path="f", content="é", mode="append")["ok"]
    long = "尾" * 400000
    box.out("fs", "write", "f", "--append", stdin=long)
    box.out("fs", "write", "f", "--append", "--charset", "utf-8", stdin="!".encode(charset))
    assert path.read_bytes() == ("\ufeff" + text.replace("one", "一\r\n二") + f"é{long}!").encode(charset)


@as_user
@pytest.mark.parametrize("charset", ["UTF-16LE", "UTF-16BE"])
def test_utf16_that_a_model_overwrites_stays_utf16(box, charset):
    path = box.write("f", "\ufeffold".encode(charset))
    for content in ("", "\ufeffmarked", "new 😀\r\n"):
        assert call(box, "write", path="f", content=content)["ok"]
        assert path.read_bytes() == ("\ufeff" + content.lstrip("\ufeff")).encode(charset)
    assert call(box, "write", path="f", content="é", charset="utf-8")["ok"] and path.read_bytes() == "é".encode()


@as_user
def test_broken_utf16_is_flagged_and_left_alone(box):
    data = b"\xff\xfea\0\x00\xd8b\0c"
    path = box.write("f", data)
    page = call(box, "read", path="f")
    assert (page["content"], page["lossy"]) == ("a\ufffdb\ufffd", True)
    assert edit(box, "a", "x")["code"] == call(box, "write", path="f", content="x", mode="append")["code"]
    assert path.read_bytes() == data


@pytest.mark.parametrize("charset", ["utf-8", "utf-16"])
def test_a_long_line_is_read_in_pages(box, charset):
    line = "".join(random.Random(1).choices("a汉😀", k=60000))
    box.write("f", f"first\n{line}\r\nlast".encode(charset))
    text, place = "", {"offset": 2}
    while "next_column" in (page := call(box, "read", path="f", **place)):
        assert len(page["content"].encode()) <= 51200 and f"column={page['next_column']}" in page["hint"]
        text, place = text + page["content"], {"offset": page["next_offset"], "column": page["next_column"]}
    assert text + page["content"] == f"{line}\nlast"
    assert call(box, "read", path="f", offset=2, column=50001, max_bytes=1)["content"] == line[50000]
    assert call(box, "read", path="f", offset=2, column=70000)["content"] == "\nlast"
    assert box.out("fs", "read", "f", "--offset", 2, "--column", 59991, "--limit", 1).strip() == line[-10:]
    page = call(box, "read", path="f", max_bytes=5)
    assert (page["content"], page["next_offset"]) == ("first", 2)
