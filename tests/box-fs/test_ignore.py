"""What glob and grep pass over, inside a git repository and outside one."""

import json
import os
import random
import subprocess

import pytest

pytestmark = pytest.mark.users("user")
both_users = pytest.mark.users("root", "user")


def fill(box, files):
    for name, content in files.items():
        box.write(name, content)


def git(box, *args, at="."):
    """git runs as whoever runs the tests, and leaves its files to the workspace's owner."""
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1"}
    argv = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *args]
    owner = box.workspace.stat()
    user = {"user": owner.st_uid, "group": owner.st_gid} if os.getuid() == 0 else {}
    return subprocess.run(argv, cwd=box.workspace / at, env=env, capture_output=True, check=True, **user).stdout


def call(box, tool, **arguments):
    return json.loads(box.run("call", tool, stdin=json.dumps(arguments)).stdout)


def found(box, *args):
    return sorted(match["file"] for match in box.json("fs", "grep", "-l", "", *args)["matches"])


def globbed(box, pattern, **arguments):
    matches = call(box, "glob", pattern=pattern, **arguments)["matches"]
    return sorted(path.removeprefix("/workspace/") for path in matches)


@both_users
def test_a_repository_has_its_own_rules_in_place_of_the_fixed_list(box):
    fill(box, {".gitignore": "out/\n*.log\n", "src/build/gen.py": "word", "out/x": "word made", "a.log": "word"})
    assert found(box) == [".gitignore", "a.log", "out/x"]
    git(box, "init")
    assert found(box) == [".gitignore", "src/build/gen.py"]
    assert [match["file"] for match in call(box, "grep", pattern="word")["matches"]] == ["/workspace/src/build/gen.py"]
    answer = call(box, "grep", pattern="made")
    assert not answer["truncated"] and "(/workspace/a.log, /workspace/out)" in answer["hint"]
    assert "no_skip" in answer["hint"] and "no_skip" in call(box, "glob", pattern="x*")["hint"]
    assert "--no-skip" in box.run("fs", "grep", "made").stderr
    assert "--no-skip" in box.json("fs", "glob", "*.log", status=1)["hint"]
    assert call(box, "grep", pattern="made", no_skip=True)["total"] == 1
    assert globbed(box, "*.log", no_skip=True) == ["a.log"]


@pytest.mark.parametrize("repository", [False, True])
def test_what_is_named_is_searched(box, repository):
    fill(box, {".gitignore": "dist\n.env\n*.map\n", ".env": "x", "dist/a.js": "x", "dist/sub/a.map": "x"})
    fill(box, {".venv/.gitignore": "*\n", ".venv/lib/a.py": "x", "src/a.map": "x", "src/a.c": "x"})
    if repository:
        git(box, "init")
        assert found(box, "src") == globbed(box, "src/*") == ["src/a.c"]
    assert globbed(box, "*.js") == globbed(box, "*.py") == []
    assert globbed(box, "dist/*.js") == ["dist/a.js"]
    assert globbed(box, "dist") == ["dist"] and globbed(box, ".env") == found(box, ".env") == [".env"]
    assert found(box, "dist") == found(box, "--include", "dist/**") == ["dist/a.js", "dist/sub/a.map"]
    assert found(box, "dist/sub") == ["dist/sub/a.map"]
    assert globbed(box, ".venv/**/*.py") == globbed(box, "*.py", path=".venv") == [".venv/lib/a.py"]
    assert found(box, ".venv/lib") == [".venv/lib/a.py"]


def test_each_checkout_has_its_own_rules_and_index(box):
    fill(box, {"main/.gitignore": "*.o\n", "main/kept.o": "x", "main/inner/a.o": "x", "main/inner/b": "x"})
    git(box, "init", at="main")
    git(box, "add", "-f", ".gitignore", "kept.o", at="main")
    git(box, "commit", "-m", "First", at="main")
    git(box, "worktree", "add", "../linked", at="main")
    git(box, "init", "--separate-git-dir", "../.git/inner", at="main/inner")
    fill(box, {"main/.git/inner/info/exclude": "b\n", "main/.git/info/exclude": "c\n"})
    fill(box, {"linked/made.o": "x", "linked/c": "x"})
    assert found(box) == ["linked/.gitignore", "linked/kept.o", "main/.gitignore", "main/inner/a.o", "main/kept.o"]


def test_a_worktree_is_searched_with_the_repository_that_its_sandbox_gets(box):
    main, linked = box.mkdir(box.home / "main"), box.home / "linked"
    fill(box, {main / ".gitignore": "*.o\n", main / "kept.o": "x"})
    for args in ["init"], ["add", "-f", "."], ["commit", "-m", "First"], ["worktree", "add", linked]:
        git(box, *args, at=main)
    box.write(linked / "made.o", "x")
    assert found(box, "-w", linked) == [".gitignore", "kept.o"]


@both_users
def test_nothing_outside_the_workspace_is_read(box):
    fill(box, {box.home / "git/HEAD": "", box.home / "git/info/exclude": "*\n", "a/.git": f"gitdir: {box.home}/git\n"})
    fill(box, {"b/.git/HEAD": "", "b/.git/commondir": f"{box.home}/git\n", "c/.git/HEAD": ""})
    fill(box, {"c/.git/config": f"[core]\nexcludesFile = {box.home}/git/info/exclude\n"})
    fill(box, {f"{name}/f": "x" for name in "abcd"})
    (box.workspace / "c/.gitignore").symlink_to(box.home / "git/info/exclude")
    (box.workspace / "c/.git/info").symlink_to(box.home / "git/info")
    (box.workspace / "d/.git").symlink_to(box.home / "git")
    os.mkfifo(box.workspace / "c/.git/index")
    os.mkfifo(box.workspace / "b/.gitignore")
    assert found(box) == ["a/f", "b/f", "c/f", "d/f"]


@pytest.mark.parametrize("rules", ["a\n" * 20_001, "a" * (2 << 20), "*a*?*\n" * 9000], ids=["lines", "bytes", "time"])
def test_rules_past_their_limits_are_reported(box, rules):
    fill(box, {".git/HEAD": "", "d/.gitignore": rules, "d/" + "f" * 200: "x", "g": "x"})
    answer = call(box, "grep", pattern="x")
    assert answer["total"] == 1 and "/workspace/d was not searched" in answer["problems"][0]
    assert call(box, "grep", pattern="x", no_skip=True)["total"] == 2


DIRECTORIES = ["a", "b", "ab", "build", "A.d", "é"]
FILES = ["a.c", "b.o", "C.O", "ab.c", "é.c", "#x", "!x", "x ", "[a", "a-b"]
PARTS = [*DIRECTORIES, *FILES, "*", "**", "**", "***", "?", "??", "a*", "a**", "*.o", "*.c", "?.c"]
PARTS += ["[ab]*", "[!a]*", "[^a-b].?", "*[[:upper:]]"]
PARTS += [r"\#x", r"\!x", r"x\ ", r"\[a", "a\\", ""]


def random_rules(rng):
    def rule():
        body = "/".join(rng.choices(PARTS[:-1] if rng.random() < 0.9 else PARTS, k=rng.choice([1, 1, 1, 2, 2, 3])))
        # Against its manual, git may take a ** that follows plain text for one that follows a slash.
        body = body.replace("a**", "a*") if rng.random() < 0.5 or "/" in body else "?" + body
        return rng.choice(["", "", "!"]) + rng.choice(["", "", "/"]) + body + rng.choice(["", "", "", "/", "  "])

    ending = rng.choice(["\n", "\r\n"])
    return rng.choice(["", "\ufeff"]) + ending.join(rule() for _ in range(rng.randint(1, 6))) + rng.choice(["", ending])


@pytest.mark.parametrize("seed", range(4))
def test_the_files_are_those_that_git_lists(box, seed):
    rng = random.Random(seed)
    files = sorted({"/".join([*rng.choices(DIRECTORIES, k=rng.randrange(4)), rng.choice(FILES)]) for _ in range(300)})
    fill(box, dict.fromkeys(files, "x"))
    git(box, "init", "--object-format=" + ("sha256" if seed == 1 else "sha1"))
    git(box, "config", "core.ignoreCase", str(seed == 2))
    git(box, "config", "splitIndex.maxPercentChange", "100")
    git(box, "add", *rng.sample(files, 80))
    git(box, "update-index", *[["--index-version=2"], ["--index-version=4"], [], ["--split-index"]][seed])
    holders = [".git/info/exclude", ".gitignore", *(f"{name}/.gitignore" for name in ["a", "b", "a/b", "build"])]
    for _ in range(12):
        rules = {name: random_rules(rng) for name in holders}
        fill(box, rules)
        git(box, "rm", "--cached", "--ignore-unmatch", *rng.sample(files, 9))
        git(box, "add", "-f", rng.choice(["-N", "-v"]), *rng.sample(files, 2))
        listed = sorted(git(box, "ls-files", "-coz", "--exclude-standard").decode().split("\0")[:-1])
        assert found(box) == listed, rules
