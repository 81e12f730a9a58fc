"""Completion, in the real shells."""

import os
import pty
import re
import shutil

import pytest

from harness import PROJECT, read_until

pytestmark = pytest.mark.users("user")

# Each makes ^T print the line as it stands.
SHELLS = {
    "bash": (
        ["--norc", "-i"],
        """. ~/completion/box.bash; bind -x '"\\C-t": printf "<%s>\\a\\a" "$READLINE_LINE"'""",
    ),
    "zsh": (
        ["-f", "-i"],
        "fpath=(~/completion $fpath); autoload compinit; compinit -u -D; bindkey -e; "
        'show() printf "<%s>\\a\\a" "$BUFFER"; zle -N show; bindkey "^T" show',
    ),
}
COMPLETED = {
    "box doc": "box doctor",
    "box --json --tenant one ski": "box --json --tenant one skill",
    "box help lang": "box help langbot",
    "box --ten": "box --tenant",
    "box skill ins": "box skill install",
    "box exec --mem": "box exec --memory",
    "box exec --network of": "box exec --network off",
    "box fs grep word --incl": "box fs grep word --include",
    "box call reg": "box call register_skill",
    "box call read --works": "box call read --workspace",
    "box --config uni": "box --config unique.yaml",
    "box mcp import uni": "box mcp import unique.yaml",
    "box exec -- ls --mem": "box exec -- ls --mem",
    "box exec ls --mem": "box exec ls --mem",
}


def prepare(box, shell):
    box.write(box.home / "unique.yaml", "")
    for script in PROJECT.glob("packaging/completion/*"):
        box.write(box.home / "completion" / script.name, script.read_bytes())
    return shutil.which(shell) or pytest.skip(f"{shell} is not installed")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_the_line(box, shell):
    flags, setup = SHELLS[shell]
    program = prepare(box, shell)
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as terminal:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        box.spawn(*flags, program=program, wrapper=["setsid", "--ctty"], start_new_session=False, **streams)
        os.close(theirs)
        terminal.write(f"{setup}; PS1=$(echo ready)%%\n".encode())
        read_until(terminal, b"ready%")
        for typed, expected in COMPLETED.items():
            terminal.write(f"{typed}\t\x14".encode())
            assert re.findall(r"<(box.*)>\a\a", read_until(terminal, b">\a\a").decode())[-1].strip() == expected
            terminal.write(b"\x15")


def test_fish_offers_the_same(box):
    script = "source ~/completion/box.fish; for line in $argv; echo (complete -C $line | cut -f1); end"
    offers = box.out("--no-config", "-c", script, *COMPLETED, program=prepare(box, "fish")).splitlines()
    assert offers == ["" if typed == line else line.split()[-1] for typed, line in COMPLETED.items()]


def test_every_option_in_the_help_is_offered(box):
    def offered(*words):
        return [line.split("\t")[0] for line in box.out("--complete", *words).splitlines()]

    commands = [[verb, *word.split()] for verb in offered("") for word in offered(verb, "") or [""]]
    assert ["exec"] in commands and ["mcp", "serve"] in commands and ["call", "grep"] in commands
    for command in [[], *commands]:
        listed = re.findall(r"^  (?:-\w, |    )?(--[\w-]+)", box.out(*command, "--help"), re.MULTILINE)
        assert offered(*command, "--") == listed, command
