"""In a project git works, and nothing that a command or a file tool leaves is run by the owner's git or editor."""

import json
import shutil

import pytest

from harness import BACKENDS, PATIENCE, send, wait_until


def among(*names):
    return pytest.mark.backends(*([name for name in BACKENDS if name in names] or ["native"]))


pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
guarded = among("native", "nsjail", "docker")
with_git = among("native", "nsjail")  # an image need not have git
isolated = among("native", "nsjail", "docker", "e2b")
as_user = pytest.mark.users("user")

# It stands for any program that the owner's git would run.
MONITOR = r"printf '[core]\n\tfsmonitor = touch $HOME/ran; false\n'"
PLANT = f"mkdir -p $d/objects $d/refs && echo 'ref: refs/heads/main' >$d/HEAD && {MONITOR} >$d/config"


def outside(box, directory, script):
    """What a script prints when the owner runs it on the host."""
    return box.out("-ec", script, program="/bin/sh", cwd=directory)


def assert_nothing_runs(box, directory):
    outside(box, directory, "git status || true")
    assert not (box.home / "ran").exists()


def succeeding(box, attempts, *flags):
    script = "".join(f"if ({attempt}) 2>/dev/null; then echo {i}; fi\n" for i, attempt in enumerate(attempts))
    return [attempts[int(i)] for i in box.sh(script, *flags).split()]


@pytest.fixture
def project(box):
    box.write(
        box.home / ".gitconfig",
        '[user]\n\tname = "Zoë \\"Z\\" Ng" ; mine\n\temail = z@example.org\n[github]\n\ttoken = hidden\n'
        '[init]\n\tdefaultBranch = main\n[protocol "file"]\n\tallow = always\n',
    )
    path = box.mkdir(box.root / "project")
    outside(box, path, "git init -q; echo a >a; echo : >.envrc; git add .; git commit -qm first")
    return path


@pytest.fixture
def submodule(box, project):
    outside(box, project, "git clone -q . ../origin; git submodule -q add ../origin lib/sub; git commit -qm sub")
    return project / "lib/sub"


@pytest.fixture
def worktree(box, project):
    outside(box, project, "git worktree add -q ../linked")
    return box.root / "linked"


@with_git
def test_everyday_work(box, backend, project):
    script = """set -e
    git reset -q --hard; git checkout -qb topic; echo b >b; git add b; git commit -qm b
    git checkout -q main; echo c >>a; git stash -q; git stash pop -q; git commit -qam c
    git checkout -q topic; git rebase -q main; git checkout -q main; git merge -q --no-ff -m merged topic
    git branch -q other; git gc -q; cat ~/.gitconfig"""
    result = box.run("exec", "-w", project, "-c", script, check=True)
    assert "hidden" not in result.stdout and not result.stderr
    assert outside(box, project, "git log -1 --format='%s %an %ce'") == 'merged Zoë "Z" Ng z@example.org\n'
    assert outside(box, project, "git status --short --ignored") == ""


@as_user
def test_the_address_is_the_one_that_git_would_choose(box, project):
    def address():
        return box.sh("git config user.email", "-w", project)

    box.write(box.home / "work", "[user]\r\n\tEmail = work@example.org\r\n")
    outside(box, project, "git config --global includeIf.gitdir:/elsewhere/.path work")
    assert address() == "z@example.org\n"
    outside(box, project, "git config --global includeIf.gitdir:project/.path work")
    assert address() == "work@example.org\n"
    outside(box, project, "git config user.email own@example.org")
    assert address() == "own@example.org\n"
    assert box.sh("ls -A ~") == ""


@guarded
def test_what_exists_is_held(box, backend, project, submodule):
    for name in ("hooks/pre-push", "shared.cfg", "scripts/check", ".vscode/tasks.json", ".mcp.json"):
        box.write(project / name, "")
    setup = "git config core.hooksPath hooks; git config include.path ../shared.cfg; git worktree add -q trees/one"
    outside(box, project, f"{setup}; ln -s ../../scripts/check .git/hooks/pre-commit")
    files = ".git/config .git/hooks/new hooks/pre-push shared.cfg scripts/check .vscode/new .mcp.json .envrc"
    files += " lib/sub/.git .git/modules/lib/sub/config .git/modules/lib/sub/hooks/new"
    files += " trees/one/.git .git/worktrees/one/commondir"
    attempts = [f"echo x >>{name}" for name in (*files.split(), f"{project}/.git/config")]
    attempts += [f"mv {name} moved" for name in (".git", ".git/hooks", "lib", "lib/sub", ".git/modules", ".envrc")]
    allowed = ["touch scripts/other", "touch lib/sub/new", "touch .git/new"]
    assert succeeding(box, attempts + allowed, "-w", project) == allowed


@isolated
@pytest.mark.parametrize(
    "script",
    [
        f"d=evil; {PLANT} && echo ../evil >.git/commondir && chmod a-w .git",
        f"{MONITOR} >.git/config.worktree",
        f"{MONITOR} >missing.cfg",
        f"d=.; {PLANT} && printf '\\tworktree = .\\n\\trepositoryformatversion = 0\\n' >>config && echo >.git/HEAD",
    ],
    ids=["commondir", "config.worktree", "include", "bare"],
)
def test_what_no_mount_can_hold_is_undone(box, backend, project, script):
    outside(box, project, "git config extensions.worktreeConfig true; git config include.path ../missing.cfg")
    result = box.run("exec", "-w", project, "-c", script, check=True)
    assert ".refused-" in result.stderr and "--unprotect" in result.stderr
    assert len(list(project.rglob("*.refused-*"))) == 1
    assert_nothing_runs(box, project)


@as_user
@pytest.mark.parametrize("form", ["--index-version 2", "--index-version 4", "--split-index"])
def test_a_planted_submodule_is_undone(box, project, form):
    script = f"""set -e; git update-index {form}; git init -q ab; git -C ab commit -qm x --allow-empty
    git add ab 2>/dev/null; {MONITOR} >>ab/.git/config"""
    assert "ab/.git/config" in box.run("exec", "-w", project, "-c", script, check=True).stderr
    assert_nothing_runs(box, project)
    # The same, unprotected, does run.
    box.sh(f"{MONITOR} >ab/.git/config", "-w", project, "--unprotect", "ab/.git")
    outside(box, project, "git status")
    assert (box.home / "ran").exists()


@isolated
@as_user
def test_a_new_repository_stays_unless_it_would_run_something(box, backend, project):
    fresh = box.mkdir(box.root / "fresh")
    flags = ("-w", fresh, "-s", "s")
    outside(box, project, f"git clone -q . ../copy; mv ../copy/.git {fresh}/made")
    assert box.run("exec", *flags, "-c", "mv made .git", check=True).stderr.count("--unprotect") == 0
    box.run("exec", *flags, "-c", f"echo : >.git/hooks/pre-commit; {MONITOR} >>.git/config; touch done")
    assert (fresh / "done").exists() and not (fresh / ".git/hooks/pre-commit").exists()
    assert_nothing_runs(box, fresh)


@guarded
@as_user
def test_a_symlink_is_put_back(box, backend, project):
    outside(box, project, "mv .git/hooks kept; ln -s ../kept .git/hooks")
    assert succeeding(box, ["touch kept/new", "ln -sfn ../evil .git/hooks"], "-w", project) != ["touch kept/new"]
    assert (project / ".git/hooks").resolve() == project / "kept" and not (project / "kept/new").exists()


@as_user
def test_a_background_job_is_watched_and_the_owner_is_not(box, project):
    flags = ("-w", project, "-s", "s")
    box.sh("true", *flags)
    outside(box, project, "git config extensions.worktreeConfig true; git config --worktree alias.s status")
    box.sh("(until [ -e go ]; do sleep 0.02; done; echo .. >.git/commondir) >/dev/null 2>&1 &", *flags)
    box.write(project / "go", "")
    wait_until(lambda: list(project.glob(".git/commondir.refused-*")), "the file to be renamed")
    assert "commondir" in box.json("call", "exec", *flags, stdin='{"command": "true"}')["hint"]
    assert (project / ".git/config.worktree").exists()


@as_user
def test_a_config_that_the_owner_saves_is_held_again(box, project):
    script = "echo ready; read x; while [ -w .git/config ]; do sleep 0.02; done"
    command = box.start(script, "-w", project)
    outside(box, project, "git config alias.s status")
    send(command, b"\n")
    assert command.wait(PATIENCE) == 0


def test_the_file_tools_are_refused(box, project, submodule):
    outside(box, project, "git config core.hooksPath missing; ln -s .git link")
    paths = ".git/config .git/hooks/x .git/commondir .git/index link/config missing/x lib/sub/.git new/.git .envrc HEAD"
    for path in paths.split():
        refusal = box.json("fs", "write", path, "-w", project)
        assert refusal["code"] == "read_only" and "--unprotect" in refusal["hint"], path
    edit = json.dumps({"path": ".git/config", "old_string": "[core]", "new_string": "[x]"})
    assert box.json("call", "edit", "-w", project, stdin=edit)["code"] == "read_only"
    assert box.json("fs", "write", ".git/info/exclude", "-w", project)["ok"]
    assert box.json("fs", "write", ".git/hooks/x", "-w", project, "--unprotect", ".git/hooks")["ok"]


@with_git
@as_user
def test_a_refusal_names_the_way_to_lift_it(box, backend, project):
    result = box.run("exec", "-w", project, "--", "git", "config", "a.b", "c")
    assert result.returncode != 0 and "--unprotect .git/config" in result.stderr
    box.sh("git config a.b c && ! touch .git/hooks/x", "-w", project, "--unprotect", ".git/config")
    assert "as a whole" in box.json("exec", "-w", project, "--unprotect", ".git/hooks/x", "--", "true")["error"]


@guarded
@as_user
def test_protect_lasts_as_long_as_its_session(box, backend):
    box.write("docs/a", "")
    assert succeeding(box, ["touch docs/a", "mv docs b", "touch c"], "-s", "s", "--protect", "docs") == ["touch c"]
    assert succeeding(box, ["touch docs/a"], "-s", "s") == []
    assert box.json("fs", "write", "docs/a", "-s", "s")["code"] == "read_only"
    assert box.json("exec", "-s", "s", "--protect", "c", "--", "true")["code"] == "session_conflict"
    assert "does not exist" in box.json("exec", "--protect", "missing", "--", "true")["error"]


@isolated
@as_user
def test_nothing_protected_changes_on_the_host(box, backend, project):
    config = (project / ".git/config").read_text()
    script = "echo x >>.git/config; echo x >.git/hooks/new; rm .envrc a; echo b >b"
    assert "--unprotect" in box.run("exec", "-w", project, "--protect", "a", "-c", script, check=True).stderr
    assert (project / ".git/config").read_text() == config and not (project / ".git/hooks/new").exists()
    assert outside(box, project, "git status --short") == "?? b\n"


@with_git
@pytest.mark.parametrize("kind", ["worktree", "submodule"])
def test_git_works_where_the_repository_is_elsewhere(box, backend, request, kind):
    top = request.getfixturevalue(kind)
    script = "mkdir d && cd d && echo n >n && git add n && git commit -qm inside && git status --short"
    assert box.sh(script, "-w", top) == ""
    assert outside(box, top, "git status --short; git show --format=%s --name-only") == "inside\n\nd/n\n"
    common = "$(git rev-parse --git-common-dir)"
    attempts = ["git config a.b c", f"touch {common}/hooks/x", "echo >.git", "rm .git", f"cat {box.root}/project/a"]
    assert succeeding(box, attempts, "-w", top) == []
    box.sh(f"echo /tmp >{common}/commondir", "-w", top)
    assert outside(box, top, "git status --short") == ""


@as_user
def test_a_pointer_that_the_other_end_does_not_confirm_shows_nothing(box, project, worktree, submodule):
    other = box.mkdir(box.root / "other")
    box.write(other / "own/worktrees/x/gitdir", f"{other}/.git\n")
    box.write(other / "own/worktrees/x/commondir", f"{project}/.git\n")
    targets = [project / name for name in (".git", ".git/worktrees/linked", ".git/modules/lib/sub")]
    for target in (*targets, other / "own/worktrees/x"):
        box.write(other / ".git", f"gitdir: {target}\n")
        box.sh(f"! test -e {project}/.git", "-w", other)
