"""The man pages keep up with --help."""

import re
import subprocess

import pytest

from harness import BUILD, PROJECT

PUBLIC = sorted(path.name for path in PROJECT.glob("box*") if path.is_dir())


def help_text(*words):
    command = [BUILD / "bin/box", *words, "--help"]
    return subprocess.run(command, capture_output=True, text=True, env={}, check=True).stdout


def commands_in(text):
    """The last word of each name in the table headed "Commands:"."""
    table = re.search(r"^Commands:\n((?:  .*\n)+)", text, re.MULTILINE)
    return [row.split("  ")[1].split()[-1] for row in table[1].splitlines()] if table else []


def flags_in(text):
    rows = re.findall(r"^  +(-\S.*?)(?:  |$)", text, re.MULTILINE)
    return {flag for row in rows for flag in re.findall(r"(?<![\w-])--?\w[\w-]*", row)}


def walk(*words):
    """Yields (words, help) for a command and for each beneath it."""
    text = help_text(*words)
    yield words, text
    for name in commands_in(text):
        yield from walk(*words, name)


def page(name):
    """A page's source with its flag macros spelled out: `Fl -json`, `Fl \\-json` and `Fl j | -json` give --json."""
    [path] = PROJECT.glob(f"man/{name}.[1-8]")
    return re.sub(r"\bFl |(?<=\| )(?=-)", "-", path.read_text().replace("\\-", "-").replace("\\&", ""))


def page_for(words):
    """A verb is documented in its own program's page; those with no program of that name, in any other."""
    if not words:
        return page("box")
    if words[0] in ("call", "tools"):
        return page("box-call")
    if f"box-{words[0]}" in PUBLIC:
        return page(f"box-{words[0]}")
    return "\n".join(page(name) for name in PUBLIC if name != "box")


def shared_flags():
    """The flags that describe a sandbox or a run, which every tool takes from the same tables as `box exec`."""
    return flags_in(help_text("exec")) & flags_in(help_text("call", "read"))


def mentions(manual, term):
    return re.search(rf"(?<![\w-]){re.escape(term)}(?![\w-])", manual)


def defers_to_exec(manual):
    """Whether the text, and not just the list at its end, sends the reader to box-exec(1)."""
    return ".Xr box-exec 1" in manual.partition(".Sh SEE ALSO")[0]


def test_every_command_and_flag_is_in_the_manual():
    general, shared = flags_in(help_text()), shared_flags()
    missing = []
    for words, text in walk():
        flags = flags_in(text)
        assert "--help" in flags, text
        manual = page_for(words)
        for term in [*words, *sorted(flags), *commands_in(text)]:
            elsewhere = page("box") if term in general else ""
            if term in shared and defers_to_exec(manual):
                elsewhere += page("box-exec")
            if not mentions(manual + elsewhere, term):
                missing.append(f"box {' '.join(words)}: {term}")
    assert not missing, "\n".join(missing)


def test_only_the_shared_tables_may_be_left_to_box_exec():
    assert {"--memory", "--backend", "--timeout"} <= shared_flags()
    assert not {"--detach", "--tty", "--only"} & shared_flags()


def test_the_walk_reaches_subcommands_and_their_flags():
    assert "--all" in flags_in(dict(walk())["session", "stop"])


@pytest.mark.parametrize("program", sorted(path.name for path in BUILD.glob("bin/*")))
def test_every_program_has_a_page(program):
    assert f".Nm {program}\n" in page(program)


def test_every_error_code_is_listed():
    codes = re.findall(r'X\(BOX_\w+, "(\w+)"\)', (PROJECT / "common/base/error.h").read_text())
    section = page("box").partition(".Sh DIAGNOSTICS")[2]
    listed = [code for row in re.findall(r"^\.It Li (.*)", section, re.MULTILINE) for code in row.split(" , ")]
    assert codes and sorted(listed) == sorted(codes)
