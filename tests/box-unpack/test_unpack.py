"""The process that parses a stranger's archive: what it is given, and what it may do."""

import lzma
import re
import struct
import zlib

import pytest

from skill_sources import installed, skill_md, tar_of

FILES = {"one/SKILL.md": skill_md("one")}


def traced_install(box, *options, **more):
    archive = box.write("one.tgz", tar_of(FILES))
    box.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # LeakSanitizer does not work under a tracer
    tracer = ("strace", "-ffv", "-s200", "-o", box.home / "trace", *options)
    result = box.json("skill", "install", archive, wrapper=tracer, **more)
    traces = [path.read_text() for path in box.home.glob("trace.*")]
    [trace] = [text for text in traces if re.search(r'execve\("[^"]*/box-unpack"', text)]
    return result, trace


def test_it_is_confined_before_it_reads_and_has_no_secret(box):
    secrets = {"GITHUB_TOKEN": "hidden-token", "E2B_API_KEY": "hidden-key"}
    _, trace = traced_install(box, env=secrets, status=0)
    before, after = re.split(r"seccomp\(SECCOMP_SET_MODE_FILTER.*\{len=.* = 0\n", trace)
    assert "hidden-" not in trace
    assert "read(0," not in before and "read(0," in after
    assert "RLIMIT_CPU, {rlim_cur=600, rlim_max=600}" in before
    assert installed(box) == ["one"]


def test_if_it_cannot_be_confined_nothing_is_read(box):
    result, trace = traced_install(box, "-e", "inject=seccomp,prctl:error=EPERM", status=1)
    assert "box-unpack cannot" in result["error"]
    assert "read(0," not in trace and installed(box) == []


def test_an_archive_that_asks_for_gigabytes_of_memory_is_refused(box):
    if b"__asan_init" in (box.bin / "box-unpack").read_bytes():
        pytest.skip("AddressSanitizer cannot run under a limit on addresses")
    packed = bytearray(lzma.compress(tar_of(FILES, "")))
    assert packed[12:16] == b"\x02\x00\x21\x01"  # a block's header, whose next byte is the dictionary's size
    packed[16] = 36  # 1 GiB, which is never touched
    packed[20:24] = struct.pack("<I", zlib.crc32(packed[12:20]))
    assert lzma.decompress(packed) == tar_of(FILES, "")
    failure = box.json("skill", "install", box.write("one.tar.xz", bytes(packed)), status=1)
    assert "memory" in failure["error"]
