"""glob and grep, through box fs and box call."""

import fnmatch
import json
import os
import pty
import random
import re
import shutil
import subprocess

import pytest

from harness import read_until, spare_uid

pytestmark = pytest.mark.users("user")
both_users = pytest.mark.users("root", "user")
RUNAWAY = "a" * 60 + "!b\n"
# grep gives up after seconds of processor time, which a loaded machine hands out slowly.
CPU_PATIENCE = 180


def fill(box, files):
    for name, content in files.items():
        box.write(name, content)


def grep(box, *args):
    result = box.run("fs", "grep", *args)
    assert result.returncode == (0 if result.stdout else 1) and not result.stderr, result
    return result.stdout.split("\n")[:-1]


def glob(box, *args):
    return box.out("fs", "glob", *args).splitlines()


def call(box, tool, **arguments):
    result = box.run("call", tool, stdin=json.dumps(arguments))
    answer = json.loads(result.stdout)
    assert (result.returncode == 0) == answer["ok"]
    assert not answer.get("truncated") or answer["hint"]
    return answer


@both_users
def test_paths_and_order(box):
    fill(box, {"b.c": "x\n", "a/z.c": "no\nx", "a/b/y.h": "x\n", ".hidden": "x\n"})
    assert grep(box, "x") == [".hidden:1:x", "a/b/y.h:1:x", "a/z.c:2:x", "b.c:1:x"]
    assert grep(box, "x", "/workspace/a/b") == ["/workspace/a/b/y.h:1:x"]
    assert grep(box, "x", "a/z.c") == grep(box, "x", "a", "--include", "*.c") == ["a/z.c:2:x"]
    assert grep(box, "x", "-l", "--include", "*.h", "--include", "./*.c") == ["a/b/y.h", "b.c"]
    assert glob(box, "*", "a") == ["a/b", "a/b/y.h", "a/z.c"]
    assert glob(box, "*/") == ["a", "a/b"]
    assert box.json("fs", "glob", "*.h", status=0) == {"ok": True, "matches": ["a/b/y.h"]}
    assert box.json("fs", "glob", "*.o", status=1) == {"ok": True, "matches": []}
    assert box.json("fs", "grep", "x", "a/z.c", "-C", 1, status=0)["matches"] == [
        {"file": "a/z.c", "line": 1, "content": "no", "context": True},
        {"file": "a/z.c", "line": 2, "content": "x"},
    ]


@both_users
def test_what_is_passed_over(box):
    fill(box, {"a": "x", "node_modules/b": "x", "build": "x", box.home / "secret": "x"})
    (box.workspace / "out").symlink_to(box.home)
    (box.workspace / "link").symlink_to("a")
    os.mkfifo(box.workspace / "fifo")
    assert grep(box, "-l", "x") == glob(box, "**") == ["a", "build"]
    assert grep(box, "-l", "x", "--no-skip") == ["a", "build", "node_modules/b"]
    assert grep(box, "x", "node_modules") == ["node_modules/b:1:x"]
    assert grep(box, "x", "link") == ["link:1:x"]
    assert call(box, "glob", pattern="*")["matches"] == ["/workspace/a"]
    assert box.json("fs", "grep", "x", "out", status=2)["code"] == "outside_workspace"
    assert box.json("fs", "grep", "x", "fifo", status=2)["code"] == "not_a_file"


@pytest.mark.users("root")
def test_root_searches_with_the_rights_of_the_workspaces_owner(box):
    fill(box, {"open": "x", "shut/name": "x"})
    os.link(box.write(box.root / "secret", "x", 0o660), box.workspace / "hard")
    (box.workspace / "shut").chmod(0o770)
    os.chown(box.workspace, spare_uid(), spare_uid())
    answer = call(box, "grep", pattern="x")
    assert [match["file"] for match in answer["matches"]] == ["/workspace/open"] and len(answer["problems"]) == 2
    assert box.json("fs", "grep", "-l", "x", status=2)["matches"] == [{"file": "open"}]
    assert box.json("fs", "glob", "*", status=2)["matches"] == ["hard", "open", "shut"]


@pytest.mark.parametrize("syntax", [[], ["-E"]])
def test_files_as_people_save_them(box, syntax):
    fill(box, {"dos": b"\xef\xbb\xbfone\r\n\r\ntwo\r\n", "latin": b"caf\xe9 one\n", "utf": "ÉTÉ\nétés\n"})
    assert grep(box, *syntax, "^one$|^two$") == grep(box, *syntax, "^[a-z]+$") == ["dos:1:one", "dos:3:two"]
    assert grep(box, *syntax, "^$") == ["dos:2:"]
    assert grep(box, *syntax, "one", "latin") == ["latin:1:caf\\xe9 one"]
    assert (
        grep(box, *syntax, "-i", "--word-regexp", "été", "utf")
        == grep(box, *syntax, r"^\w{3}$", "utf")
        == ["utf:1:ÉTÉ"]
    )
    assert grep(box, *syntax, r"one\s+two") == []


@pytest.mark.parametrize("pattern", [["--word-regexp", ""], ["--word-regexp", "^"], [r"(?<!\w)(?!\w)"]])
def test_an_empty_match_before_bytes_that_are_not_utf8(box, pattern):
    box.write("f", b"word\n\xb0\xa1x\nword\n")
    assert grep(box, *pattern) == ["f:2:\\xb0\\xa1x"]


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        (r"(?<=a)b(?!c)", "ab"),
        (r"ab(?#comment)?c", "ac"),
        (r"\Qa|b\E", "a|b"),
        (r"(?x) a b", "ab"),
        (r"\x61\142", "ab"),
        (r"x(?i)AB|cd", "CD"),
        (r"(?i)mask", "ma\u017f\u212a"),
        (r"[]|(]x{0}y", "]y"),
        (r"\A[a-z]+\z", "ab"),
        (r"^[a-z]\s*+$", "a"),
        (r"(?!long)[a-z]b", "ab"),
    ],
)
def test_perl_syntax_loses_no_hit(box, pattern, line):
    box.write("f", f"--\n{line}\n--\n")
    assert grep(box, pattern) == [f"f:2:{line}"]


def test_fixed_and_fuzzy(box):
    box.write("f", "a.b(\naxb(\nrecieve it\nreceive\n")
    assert grep(box, "-F", "a.b(") == grep(box, "-F", "--fuzzy", 0, "a.b(") == ["f:1:a.b("]
    assert grep(box, "--fuzzy", 1, "receive") == ["f:4:receive"]
    assert grep(box, "--fuzzy", 2, "-c", "receive") == ["f:2"]
    assert grep(box, "--fuzzy", 1, "--word-regexp", "receiv") == ["f:4:receive"]
    assert grep(box, "--fuzzy", 1, "--word-regexp", "ecei") == []


def test_posix_classes_can_be_counted(box):
    box.write("f", "1\n12\n123\n1234\nabc\n")
    assert grep(box, "-E", "^[[:digit:]]{2,3}$") == ["f:2:12", "f:3:123"]
    assert grep(box, "-E", r"^x{0}(\d{2}){2,}") == ["f:4:1234"]
    assert grep(box, "-E", "--word-regexp", "[^[:digit:]]{3}") == ["f:5:abc"]


def test_an_unmatched_parenthesis_stands_for_itself_in_an_extended_pattern(box):
    box.write("f", "a\\)\na)\na\n")
    # A failure would take memory for as long as it runs.
    assert box.out("fs", "grep", "-E", r"a\\)", wrapper=["prlimit", "--cpu=1"]) == "f:1:a\\)\n"
    assert grep(box, "-E", "--word-regexp", "a)") == ["f:2:a)"]


def test_an_unfinished_class_does_not_reach_the_engine(box):
    assert "a bad [:class:]" in box.json("fs", "grep", "-E", "[[:alpha:", status=2)["error"]


def test_binary_files(box):
    box.write("f", b"x\0x\n")
    result = box.run("fs", "grep", "x")
    assert (result.returncode, result.stdout) == (0, "") and "f: binary file matches" in result.stderr
    assert (grep(box, "-l", "x"), grep(box, "-c", "x"), grep(box, "y")) == (["f"], ["f:2"], [])
    answer = call(box, "grep", pattern="x")
    assert (answer["matches"], answer["binary_files"]) == ([], ["/workspace/f"])


def test_only_a_terminal_gets_escapes(box):
    box.write("f\x1b", "x\x1b[2J\n")
    assert grep(box, "x") == ["f\x1b:1:x\x1b[2J"]
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        box.run("fs", "grep", "x", stdout=terminal)
        assert read_until(screen, b"\n") == b"f\\x1b:1:x\\x1b[2J\r\n"


def test_a_reader_that_leaves(box):
    box.write("f", "x\n" * 500_000)
    process = box.spawn("fs", "grep", "x")
    read_until(process.stdout, b"\n")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_what_cannot_be_searched_is_reported(box):
    fill(box, {"a/" * 257 + "f": "x", "long": "x\n" + "x" * (9 << 20) + "\nx\n", "shut": "x"})
    (box.workspace / "shut").chmod(0)
    answer = box.json("fs", "grep", "x", status=2)
    assert [match["line"] for match in answer["matches"]] == [1, 3]
    for problem, cause in zip(answer["problems"], ["256 levels", "line 2 of long", "Permission denied"], strict=True):
        assert cause in problem


def test_backtracking_keeps_the_other_hits(box):
    fill(box, {"a": "ab\n" + RUNAWAY + "ab\n", "b": RUNAWAY * 10_000})
    result = box.run("fs", "grep", "^(a|aa)+b", timeout=CPU_PATIENCE)
    assert (result.returncode, result.stdout) == (2, "a:1:ab\na:3:ab\n")
    assert "line 2 of a" in result.stderr and "stopped in b" in result.stderr
    answer = call(box, "grep", pattern="^(a|aa)+[b]", path="a")
    assert (answer["total"], answer["truncated_by"]) == (2, "scan")


@pytest.mark.parametrize("pattern", [[r"(?=.*\d)[a-z]"], ["-E", "(a?){200}[0-9]"]])
def test_a_stuck_engine_is_left_behind(box, pattern):
    box.write("f", "a1\n" + "a" * 2_000_000 + "\n")
    answer = box.json("fs", "grep", *pattern, status=2, timeout=CPU_PATIENCE)
    assert (answer["code"], len(answer["matches"])) == ("pattern_too_costly", 1)


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["grep", "("], "bad_pattern"),
        (["grep", "--word-regexp", "a)(b"], "bad_pattern"),
        (["grep", "-E", "[a"], "bad_pattern"),
        (["grep", "-E", r"\x{" + "0" * 100 + "}"], "bad_pattern"),
        (["grep", "-E", r"(a)\1"], "bad_pattern"),
        (["grep", "a\nb"], "bad_pattern"),
        (["grep", "a" * 1025], "too_large"),
        (["grep", "-E", "((a{255}){255}){255}"], "too_large"),
        (["grep", "-E", "-F", "a"], "usage"),
        (["grep", "a", "missing"], "not_found"),
        (["glob", "{a,b}" * 9], "too_large"),
        (["glob", "*", "f"], "not_a_directory"),
        (["glob", "*", ".."], "outside_workspace"),
    ],
)
def test_bad_input(box, args, code):
    box.write("f", "a")
    assert box.json("fs", *args, status=2)["code"] == code


def test_call_glob_is_newest_first_and_capped(box):
    for number in range(120):
        os.utime(box.write(f"d/{number:03}.c", ""), (0, 1000 - number // 2))
    newest = [f"/workspace/d/{number ^ 1:03}.c" for number in range(100)]
    answer = call(box, "glob", pattern="*.c")
    assert (answer["matches"], answer["preview"]) == (newest, "\n".join(newest))
    assert (answer["total"], answer["truncated_by"]) == (120, "matches")
    assert call(box, "glob", pattern="0??.c", path="d")["truncated"] is False
    fill(box, {f"{'汉' * 80}/{'汉' * 80}/{'汉' * 80}{number}.h": "" for number in range(90)})
    answer = call(box, "glob", pattern="*.h")
    assert answer["truncated_by"] == "bytes" and 50000 < len(answer["preview"].encode()) <= 51200


def test_call_grep_and_its_caps(box):
    fill(box, {"few": "a\n X.  \n", "full": "x\n" * 200, "more": "x\n" * 201, "wide": ("汉" * 501 + "\n") * 50})
    assert call(box, "grep", pattern="x.", include="f*", ignore_case=True, fixed_string=True, context=1) == {
        "ok": True,
        "matches": [
            {"file": "/workspace/few", "line": 1, "content": "a", "context": True},
            {"file": "/workspace/few", "line": 2, "content": " X."},
        ],
        "total": 1,
        "truncated": False,
        "truncated_by": None,
    }
    for path, reason in [("full", None), ("more", "matches")]:
        answer = call(box, "grep", pattern="x", path=path)
        assert (answer["total"], answer["truncated_by"]) == (200, reason)
    answer = call(box, "grep", pattern="汉")
    assert answer["truncated_by"] == "bytes"
    assert len(json.dumps(answer["matches"], ensure_ascii=False, separators=",:").encode()) <= 51200
    box.write("wide", "汉" * 501)
    answer = call(box, "grep", pattern="汉")
    assert (answer["matches"][0]["content"], answer["truncated_by"]) == ("汉" * 500 + "... [truncated]", "line")
    assert call(box, "grep", pattern="(")["code"] == "bad_pattern"


WORDS = ["ab", "abc", "Bc", "kiss", "KISS", "é", "É", "汉字", "x_1", "42", " ", " ", "-", "a.b"]


def random_regex(rng, depth=0):
    def piece():
        if depth < 2 and rng.random() < 0.2:
            return f"({random_regex(rng, depth + 1)})" + rng.choice(["", "", "?", "+"])
        atom = rng.choice([*WORDS, *WORDS, ".", "[a-c]", "[^a ]", r"\w", r"\s", "[0-9]"])
        return atom + rng.choice(["", "", "", "", "?", "*", "+", "{2}", "{0,2}"])

    return "|".join("".join(piece() for _ in range(rng.randint(1, 3))) for _ in range(rng.choice([1, 1, 2, 3])))


@pytest.mark.skipif(not shutil.which("rg"), reason="ripgrep is not installed")
@pytest.mark.parametrize("seed", range(4))
def test_grep_agrees_with_ripgrep(box, seed):
    if seed % 2:
        box.env["GLIBC_TUNABLES"] = "glibc.cpu.hwcaps=-AVX2"  # as on an older or another processor
    rng = random.Random(seed)
    # The first file spans several windows.
    for number, count in enumerate([900, *rng.choices(range(12), k=40)]):
        lines = ("".join(rng.choices(WORDS, k=rng.randrange(6))) for _ in range(count))
        lines = (line + "~" * rng.choice([0, 0, 1000]) for line in lines)
        box.write(f"d{number % 3}/f{number}", "\n".join(lines) + rng.choice(["", "\n"]))
    for _ in range(30):
        pattern = rng.choice(["", "", "^", r"\b"]) + random_regex(rng) + rng.choice(["", "", "$"])
        flags = rng.choice([[], ["-i"]]) + rng.choice([[], [], ["-c"], ["-l"], ["-C", "2"]])
        syntax = [] if r"\b" in pattern else rng.choice([[], [], ["-E"]])
        argv = ["rg", "--no-config", "-uu", "-n", "--sort=path", *flags, "--", pattern]
        theirs = subprocess.run(argv, cwd=box.workspace, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        assert theirs.returncode < 2, theirs
        same = grep(box, *syntax, *flags, "--", pattern) == theirs.stdout.decode().split("\n")[:-1]
        assert same, (syntax, flags, pattern)


@both_users
def test_a_tree_that_is_listed_on_every_core_keeps_its_order_and_its_bounds(box):
    """There are more directories than are read ahead at once, and each branch has two that are out of bounds."""
    outside = box.write(box.root / "outside/secret.h", "hit").parent
    files = [f"d{a}/e{b}/f.h" for a in range(40) for b in range(60)]
    fill(box, dict.fromkeys(files, "hit"))
    for a in range(40):
        (box.workspace / f"d{a}/link").symlink_to(outside)
        box.write(f"d{a}/shut/secret.h", "hit").parent.chmod(0)
    if box.is_root:
        for path in [box.workspace, *box.workspace.glob("d*"), *box.workspace.glob("d*/e*")]:
            os.chown(path, spare_uid(), -1)
    for args in (["glob", "*.h"], ["grep", "-l", "hit"]):
        result = box.run("fs", *args)
        assert result.stdout.split() == sorted(files, key=lambda path: path.split("/"))
        assert re.findall(r"cannot read \S*?(d\d+)/shut", result.stderr) == sorted(f"d{a}" for a in range(40))


def plainly_matches(parts, names):
    if not parts or not names:
        return not parts and not names
    if parts[0] == "**":
        return len(parts) == 1 or any(plainly_matches(parts[1:], names[skip:]) for skip in range(len(names)))
    return fnmatch.fnmatchcase(names[0], parts[0]) and plainly_matches(parts[1:], names[1:])


def plain_glob(pattern, paths):
    if braces := re.search(r"\{([^{}]*)\}", pattern):
        choices = (pattern[: braces.start()] + choice + pattern[braces.end() :] for choice in braces[1].split(","))
        return set().union(*(plain_glob(choice, paths) for choice in choices))
    parts = pattern[2:].split("/") if pattern.startswith("./") else ["**", *pattern.split("/")]
    return {path for path in paths if plainly_matches(parts, path.split("/"))}


@pytest.mark.parametrize("seed", range(2))
def test_glob_agrees_with_a_plain_reference(box, seed):
    rng = random.Random(seed)
    for _ in range(80):
        directories = rng.choices(["a", "b", "ab", ".é"], k=rng.randrange(5))
        box.write("/".join([*directories, rng.choice(["a.c", "b.h", "ba.c", "é.c"])]), "")
    paths = [str(path.relative_to(box.workspace)) for path in box.workspace.rglob("*")]
    parts = ["**", "**", "*", "a", "?", "a*", "*.c", "?.?", "[ab]*", "[!a]*", "{a,b/*}", "*.{c,{h,é}}", "*a*"]
    for _ in range(80):
        pattern = rng.choice(["", "./"]) + "/".join(rng.choices(parts, k=rng.randint(1, 4)))
        expected = sorted(plain_glob(pattern, paths), key=lambda path: path.split("/"))
        assert box.json("fs", "glob", pattern)["matches"] == expected, pattern


def test_a_part_of_a_glob_matches_the_name_that_it_spells(box):
    names = ["app/[locale]/(auth)/a.ts", "app/[user-id]/[[...slug]]/b.ts", "{{name}}/c.ts", "app/l/(auth)/d.ts"]
    fill(box, dict.fromkeys(names, "x"))
    assert glob(box, "app/[locale]/(auth)/**") == [names[0], names[3]]
    assert glob(box, "[user-id]/[[...slug]]/*.{js,ts}") == grep(box, "-l", "x", "--include", names[1]) == [names[1]]
    assert call(box, "glob", pattern="{{name}}/*.{js,ts}")["matches"] == ["/workspace/" + names[2]]
    assert call(box, "glob", pattern="[z-a]/*")["code"] == "bad_pattern"
    assert call(box, "grep", pattern="x", include="[z-a]/*")["code"] == "bad_pattern"
    assert box.json("fs", "glob", "{a", status=2)["code"] == "bad_pattern"


def test_a_huge_directory_does_not_use_up_a_search_that_names_another(box):
    fill(box, {"src/a.py": "x", "big/0": "", "big/1": ""})
    for number in range(2, 100_002):
        os.link(f"{box.workspace}/big/{number % 2}", f"{box.workspace}/big/{number}")
    for answer in call(box, "glob", pattern="src/*.py"), call(box, "grep", pattern="x", include="src/*.py"):
        assert (answer["total"], answer["truncated"]) == (1, False)
    assert call(box, "grep", pattern="x")["truncated_by"] == "scan"


def test_a_hit_in_a_long_line_is_shown_around_the_match(box):
    box.write("f", "汉" * 100_000 + "needle\n" + "é" * 1000 + "needle" + "z" * 1000 + "\nneedle\n")
    for pattern in "needle", "[n][e]+[d]":
        end, middle, short = call(box, "grep", pattern=pattern)["matches"]
        assert (end["content"], end["column"]) == ("[truncated] ..." + "汉" * 100 + "needle", 100_001)
        assert middle["content"] == "[truncated] ..." + "é" * 100 + "needle" + "z" * 394 + "... [truncated]"
        assert middle["column"] == 1001 and "column" not in short


def test_files_only(box):
    fill(box, {"a": "x\nx\n", "b": "y", "c": b"\0x"})
    answer = call(box, "grep", pattern="x", files_only=True)
    assert (answer["matches"], answer["total"]) == ([{"file": "/workspace/a"}, {"file": "/workspace/c"}], 2)
    assert call(box, "grep", pattern="x", files_only=True, context=1)["code"] == "bad_argument"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_lines_have_the_numbers_that_read_gives_them(box, encoding):
    # In UTF-8, the first CRLF spans two windows.
    text = "\ufeff" + "." * ((128 << 10) - 4) + "\r\nhit é\r\rhit 😀\r\n\nhit\r" + "-\r" * 70_000 + "hit"
    box.write("f", text.encode(encoding))
    found = [(match["line"], match["content"]) for match in call(box, "grep", pattern="^hit( .)?$")["matches"]]
    assert found == [(2, "hit é"), (4, "hit 😀"), (6, "hit"), (70_007, "hit")]
    for line, content in found:
        assert call(box, "read", path="f", offset=line, limit=1)["content"].rstrip("\n") == content
