"""The `box` dispatcher, and the command-line handling that every program shares."""

import json
import os
import shutil

import pytest

from harness import PROJECT

pytestmark = pytest.mark.users("user")

VERBS = ["exec", "shell", "session", "doctor", "config"]


def test_version(box):
    version = (PROJECT / "VERSION").read_text().strip()
    assert box.out("--version") == box.out("--version", program="box-exec") == f"box {version}\n"
    assert box.json("--version") == box.json("config", "--version") == {"ok": True, "version": version}


@pytest.mark.parametrize("verb", VERBS)
def test_help(box, verb):
    box.write(box.config, "not: [valid")
    assert f"\n  {verb} " in box.out("--help")
    assert box.out("help", verb) == box.out(verb, "--help") == box.out(verb, "-h")
    assert box.out("help", verb).startswith(f"Usage: box {verb} ")


def test_help_of_a_group_and_of_a_program(box):
    assert "session stop" in box.out("session", "--help")
    assert box.out("help", "session", "stop").startswith("Usage: box session stop ")
    assert box.out("--help", program="box-exec") == box.out("exec", "--help")
    assert "-w, --workspace DIR" in box.out("exec", "--help")


@pytest.mark.parametrize(
    ("typed", "meant"), [("exce", "exec"), ("sessions", "session"), ("docter", "doctor"), ("CONFIG", "config")]
)
def test_did_you_mean(box, typed, meant):
    result = box.run(typed)
    assert (result.returncode, result.stdout) == (2, "")
    assert typed in result.stderr and f"did you mean `box {meant}`" in result.stderr


@pytest.mark.parametrize("typed", ["frobnicate", "bogus", "", "x" * 100000, '\x1b[2J"\\', b"\xff"], ids=range(6))
def test_a_word_like_no_verb(box, typed):
    result = box.run(typed)
    assert result.returncode == 2 and "did you mean" not in result.stderr and "\x1b" not in result.stderr
    assert box.json(typed, status=2)["code"] == "usage"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "no command"),
        (["--bogus", "config"], "--bogus"),
        (["config", "--bogus"], "--bogus"),
        (["config", "extra"], "extra"),
        (["config", "--profile", "nope"], "network_basic"),
        (["config", "--backend", ""], "--backend"),
        (["session"], "list"),
        (["session", "nope"], "list"),
        (["session", "show"], "NAME"),
    ],
)
def test_misuse(box, args, words):
    result = box.run(*args)
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr
    failure = box.json(*args, status=2)
    assert list(failure) == ["ok", "error", "code", "hint"]
    assert (failure["ok"], failure["code"]) == (False, "usage") and words in failure["error"]


def test_a_flag_without_its_value(box):
    for args in [["--config"], ["config", "--config"]]:
        result = box.run(*args)
        assert result.returncode == 2 and "--config" in result.stderr


def test_general_options_go_anywhere(box):
    path = box.write(box.home / "exec", "box: {}")
    assert json.loads(box.out("--config", "exec", "--json", "config"))["file"] == str(path)
    assert json.loads(box.out(f"--config={path}", "config", "--json"))["file"] == str(path)
    assert json.loads(box.out("--tenant", "stop", "session", "--json", "list"))["sessions"] == []


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_options_after_the_program_are_its_own(box, separator):
    words = ["--json", "--", "-w", "", "--help"]
    assert box.out("exec", *separator, "printf", "[%s]", *words) == "".join(f"[{word}]" for word in words)


def test_arguments_are_bytes_in_any_locale(box):
    word = "é".encode() + b"\xff"
    assert box.out("exec", "printf", word, text=False, env={"LANG": "C"}) == word


def test_a_missing_program_is_not_sought_in_path(box):
    alone = shutil.copy(box.bin / "box", box.mkdir(box.home / "a/b/c"))
    result = box.run("exec", "true", program=alone)
    assert result.returncode == 125 and "box-exec" in result.stderr


@pytest.mark.parametrize("args", [["--help"], ["config"]])
def test_a_failed_write_is_reported(box, args):
    with open("/dev/full", "w") as full:
        result = box.run(*args, stdout=full)
    assert result.returncode == 1 and "No space left" in result.stderr


def test_a_reader_that_has_left_is_no_error_to_print(box):
    reader, writer = os.pipe()
    os.close(reader)
    result = box.run("config", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


def test_closed_standard_descriptors(box):
    box.sh("cat; echo out; echo error >&2; touch done", wrapper=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    assert (box.workspace / "done").exists()


@pytest.mark.users("user")
def test_a_short_flag_may_have_its_value_attached(box):
    box.write("a", "1\n2\n3\n4\n")
    assert box.out("fs", "grep", "-C1", "2") == box.out("fs", "grep", "-C", "1", "2")
    assert box.out("exec", "-eA=b", "sh", "-c", 'echo "$A" "$0"', "-eC") == "b -eC\n"
