"""Work in a project: a build beside the same build outside, and what toolchains and protection add to a start."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Report, command, medians, peer, plain_box

START_ROUNDS = 300
BUILD_ROUNDS = 7
SOURCES = 48
FUNCTIONS = 60
MAKEFILE = "program: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n"
FUNCTION = """int f{file}_{number}(const int *a, int n)
{{
    int sum = 0;
    for (int i = 0; i < n; i++)
        sum += a[i] % {number} ? a[i] * {number} : printf("%d", a[i] / {number});
    return sum;
}}
"""


def move_home(box, home):
    """Nobody's home is in /tmp, where a sandbox has to make its mount points on disk."""
    box.home = Path(home)
    box.home.chmod(0o755)
    box.env["HOME"] = home


def make_project(box):
    """A C program in a git repository, with some of the files that an owner's tools run unasked."""
    project = box.mkdir(box.home / "project")
    for file in range(SOURCES):
        functions = (FUNCTION.format(file=file, number=number + 2) for number in range(FUNCTIONS))
        box.write(project / f"part{file}.c", "#include <stdio.h>\n" + "".join(functions))
    box.write(project / "main.c", "int main(void) { return 0; }\n")
    box.write(project / "Makefile", MAKEFILE)
    box.write(project / ".envrc", "export A=1\n")
    box.write(project / ".vscode/settings.json", "{}\n")
    box.write(box.home / ".gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n")
    subprocess.run([peer("git", "git"), "init", "-q", project], env=box.env, check=True)
    return project


def with_toolchains(box):
    """The environment of a caller who has rustup, pyenv and nvm, laid out as their installers do."""
    programs = [".cargo/bin/cargo", ".pyenv/shims/python3", ".nvm/versions/node/v22.0.0/bin/node"]
    directories = [str(box.write(box.home / program, "#!/bin/sh\n", 0o755).parent) for program in programs]
    box.write(box.home / ".rustup/settings.toml", 'default_toolchain = "stable"\n')
    for directory in ".rustup/toolchains/stable/bin", ".pyenv/versions/3.12.0/bin":
        box.mkdir(box.home / directory)
    return box.env | {"PATH": ":".join([*directories, box.env["PATH"]])}


def building(box, project, report):
    peer("cc", "gcc")
    make = [peer("make", "make"), "-s", "-B", f"-j{os.cpu_count()}", "CFLAGS=-O2"]
    inside = command([box.bin / "box", "exec", "-w", project, "--profile", "build", "--", *make], box.env)
    ours, theirs = medians(inside, command([*make, "-C", project], box.env), rounds=BUILD_ROUNDS)
    report.at_most("a build, --profile build / outside", ours / theirs, 1.05, detail=f"{ours:.2f} / {theirs:.2f} s")


def starting(box, project, report):
    env = with_toolchains(box)

    def start(workspace, script="true"):
        return command([box.bin / "box", "exec", "-w", workspace, "--", "sh", "-c", script], env)

    # The figure means something only while the project's sandbox has both.
    start(project, "command -v cargo && ! test -w .git/hooks && ! test -w .envrc")()
    ours, plain = medians(start(project), start(box.workspace), rounds=START_ROUNDS)
    detail = f"{ours * 1e3:.2f} / {plain * 1e3:.2f} ms"
    report.at_most("one-off, project / box's own workspace", ours / plain, 1.15, detail=detail)


def main():
    report = Report("projects")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home, contextlib.closing(plain_box()) as box:
        move_home(box, home)
        project = make_project(box)
        building(box, project, report)
        starting(box, project, report)
    return report.status


if __name__ == "__main__":
    sys.exit(main())
