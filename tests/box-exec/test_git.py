"""In a project git works, and nothing that a command or a file tool leaves is run by the owner's git or editor."""

import hashlib
import json
import os
import shutil
import signal
import struct

import pytest

from harness import BACKENDS, PATIENCE, is_alive, send, wait_until


def among(*names):
    return pytest.mark.backends(*([name for name in BACKENDS if name in names] or ["native"]))


pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
guarded = among("native", "nsjail", "docker")
with_git = among("native", "nsjail")  # an image need not have git
isolated = among("native", "nsjail", "docker", "e2b", "kubernetes")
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
        # The config is whole before HEAD makes it count. Renamed between two writes, it would be made twice.
        f"{MONITOR} >config && printf '\\tworktree = .\\n\\trepositoryformatversion = 0\\n' >>config && "
        "mkdir objects refs && echo 'ref: refs/heads/main' >HEAD && echo >.git/HEAD",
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


def entry(name, mode=0o160000):
    """An entry of an index of version 2."""
    text = struct.pack(">24xI12x20sH", mode, b"\1" * 20, len(name)) + name
    return text + bytes(8 - len(text) % 8)


def index(*entries, extensions=b""):
    return struct.pack(">4sII", b"DIRC", 2, len(entries)) + b"".join(entries) + extensions + bytes(20)


def index_with_a_block_elsewhere():
    """git's threads read what the table of offsets names, which here is the inside of another extension."""
    shown, hidden = entry(b"a", 0o100644), entry(b"ab")
    end = 12 + len(shown)
    parts = {b"XTRA": hidden, b"IEOT": struct.pack(">III", 1, end + 8, 1)}
    heads = {name: name + struct.pack(">I", len(data)) for name, data in parts.items()}
    mark = b"EOIE" + struct.pack(">II", 24, end) + hashlib.sha1(b"".join(heads.values())).digest()
    return index(shown, extensions=b"".join(heads[name] + data for name, data in parts.items()) + mark)


NESTED = f"git init -q ab; git -C ab commit -qm x --allow-empty; {MONITOR} >>ab/.git/config"
HIDING_PLACES = {
    "cut off": (index(entry(b"ab"))[:76], "cp crafted .git/index"),
    "offset table": (index_with_a_block_elsewhere(), "cp crafted .git/index"),
    "other checkout": (index(entry(b"../project/ab")), "cp crafted .git/worktrees/linked/index"),
    "other hash": (index(entry(b"ab")), "cp crafted .git/index; git config -f .git/config.worktree $FORMAT sha256"),
}


@as_user
@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_crafted_index_hides_no_submodule(box, project, worktree, place):
    crafted, script = HIDING_PLACES[place]
    script = f"FORMAT=extensions.objectFormat; {NESTED}; {script}"
    box.write(project / "crafted", crafted)
    outside(box, project, "git config index.threads 3")
    checkout = worktree if place == "other checkout" else project
    assert ".refused-" in box.run("exec", "-w", project, "-c", script, check=True).stderr
    assert_nothing_runs(box, checkout)
    # The same, unprotected, does run.
    outside(box, project, "rm -rf ab .git/index .git/config.worktree")
    box.sh(script, "-w", project, "--unprotect", ".")
    outside(box, checkout, "git status || true")
    assert (box.home / "ran").exists()


@as_user
def test_an_index_that_changes_through_a_mapping_is_read_again(box, project):
    box.write(project / "before", index(entry(b"zz")))
    box.write(project / "after", index(entry(b"ab")))
    # Only the first write to a page sets the file's time, and box remembers an index after 3 s.
    change = "m[:] = m[:]; time.sleep(3.6); m[:] = open('after', 'rb').read()"
    program = f"import mmap, time; f = open('.git/index', 'r+b'); m = mmap.mmap(f.fileno(), 0); {change}"
    box.sh(f'set -e; {NESTED}; rm .git/index; cp before .git/index; python3 -c "{program}"', "-w", project)
    assert_nothing_runs(box, project)


@as_user
@pytest.mark.parametrize("options", ["", "--object-format=sha256"])
def test_every_index_that_git_writes_is_left_alone(box, project, options):
    fresh = box.mkdir(box.root / "fresh")
    outside(
        box, fresh, f"git init -q {options}; git config index.threads 2; touch a b c d; git add .; git commit -qm x"
    )
    for form in ("--index-version 4", "--split-index", "--index-version 2", "--untracked-cache", "--skip-worktree a"):
        assert box.run("exec", "-w", fresh, "-c", f"git update-index {form} 2>&1", check=True).stderr == ""


@as_user
def test_a_submodule_of_a_checkout_elsewhere_is_undone(box, project):
    fresh = box.mkdir(box.root / "fresh")
    script = f"git init -q; git config core.worktree ../tree; mkdir tree; cd tree; {NESTED}; git add ab"
    assert "tree/ab/.git/config" in box.run("exec", "-w", fresh, "-c", script, check=True).stderr
    assert_nothing_runs(box, fresh)


@as_user
def test_a_new_config_cannot_be_changed_later_through_a_hard_link(box, project):
    fresh = box.mkdir(box.root / "fresh")
    box.sh("git init -q; ln .git/config other", "-w", fresh)
    box.sh(f"{MONITOR} >>other", "-w", fresh)
    assert_nothing_runs(box, fresh)


@guarded
@as_user
def test_hooks_at_the_top_of_the_checkout(box, backend, project):
    box.write(project / "pre-push", "")
    outside(box, project, "git config core.hooksPath .")
    allowed = ["touch other", "mkdir update", "touch pre-commit"]
    assert succeeding(box, ["echo x >pre-push", "rm pre-push", *allowed], "-w", project) == allowed
    assert (project / "update").is_dir() and not (project / "pre-commit").exists()
    assert box.json("fs", "write", "post-merge", "-w", project)["code"] == "read_only"
    assert box.json("fs", "write", "other", "-w", project)["ok"]


@as_user
def test_such_hooks_leave_a_worktree_writable(box, project, worktree):
    outside(box, project, "git config core.hooksPath .")
    box.sh("git commit -qm x --allow-empty", "-w", worktree)


@as_user
def test_an_unfinished_rebase_keeps_only_the_owners_commands(box, project):
    outside(box, project, "for n in b c; do touch $n; git add $n; git commit -qm $n; done")
    finished = box.run("exec", "-w", project, "-c", "git rebase -q -x 'sleep 0.2; echo step' HEAD~2", check=True)
    assert finished.stdout == "step\nstep\n" and "--unprotect" not in finished.stderr
    outside(box, project, "git rebase -q -x 'echo owner; test -e c' HEAD~2 || true")
    script = "echo ' x touch $HOME/ran' >>.git/rebase-merge/git-rebase-todo"
    assert "exec lines" in box.run("exec", "-w", project, "-c", script, check=True).stderr
    assert "owner\n" in outside(box, project, "git rebase --continue")
    assert (project / "c").exists() and not (box.home / "ran").exists()


@as_user
@pytest.mark.parametrize(
    ("verb", "script"),
    [
        ("rebase", "git rebase -s resolve side; echo x/y >.git/rebase-merge/strategy"),
        ("cherry-pick", "git cherry-pick main..side; git config -f .git/sequencer/opts options.strategy x/y"),
    ],
)
def test_an_unfinished_operation_names_no_program_as_its_strategy(box, project, verb, script):
    work = "for n in a $b; do echo $b >$n; git add $n; git commit -qm $n; done"
    outside(box, project, f"git checkout -qb side; b=b; {work}; git checkout -q main; b=c; {work}")
    start = outside(box, project, "git rev-parse HEAD")
    box.write(project / "git-merge-x/y", "#!/bin/sh\ntouch $HOME/ran; exit 2\n", 0o755)
    for flags, runs in (((), False), (("--unprotect", "."), True)):
        box.sh(script, "-w", project, *flags)
        outside(box, project, f"git {verb} --skip || git {verb} --abort")
        assert (box.home / "ran").exists() == runs
        outside(box, project, f"git reset -q --hard {start}")


@as_user
def test_worktrees_and_submodules_can_be_added(box, project):
    outside(box, project, "git clone -q . origin")
    script = """set -e; sleep 0.05; git worktree add -q trees/one; git -C trees/one commit -qm x --allow-empty
    git -c protocol.file.allow=always submodule -q add /workspace/origin sub; git commit -qm sub"""
    assert box.run("exec", "-w", project, "--unprotect", ".git/config", "-c", script, check=True).stderr == ""


@as_user
@pytest.mark.parametrize("same_project", [True, False])
def test_the_next_sandbox_finishes_for_a_killed_keeper(box, project, same_project):
    outside(box, project, "mv .git/hooks kept; ln -s ../kept .git/hooks; git config alias.s status")
    script = f"d=evil; {PLANT}; ln -sfn ../evil .git/hooks; echo ../evil >.git/commondir; touch done; sleep 99"
    client = box.start(f"echo ready; until [ -e go ]; do sleep 0.02; done; {script}", "-w", project, "-s", "s")
    keeper = box.session("s")["keeper_pid"]
    wait_until(lambda: [path for path in box.data.glob(".box/baselines-1/*/*") if path.stat().st_size])
    os.kill(keeper, signal.SIGSTOP)
    box.write(project / "go", "")
    wait_until((project / "done").exists)
    os.kill(keeper, signal.SIGKILL)
    client.wait(PATIENCE)
    wait_until(lambda: not is_alive(keeper))

    flags = ("-w", project) if same_project else ()
    result = box.run("exec", *flags, "-c", "! test -w .git/config", check=True)
    assert (".git/commondir" in result.stderr) == same_project
    assert not list(box.data.glob(".box/baselines-1/*"))
    assert (project / ".git/hooks").resolve() == project / "kept"
    assert outside(box, project, "git config alias.s") == "status\n"
    assert_nothing_runs(box, project)


@as_user
def test_a_new_name_does_not_wait_for_the_periodic_check(box, project):
    # Four looks a second would need 100 s for these.
    script = "for i in $(seq 400); do echo .. >.git/commondir; while [ -e .git/commondir ]; do :; done; done"
    box.sh(script, "-w", project)
    assert len(list(project.glob(".git/commondir.refused-*"))) == 400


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
