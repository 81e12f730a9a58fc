"""A project also answers to its path on the host."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

import harness

on_this_machine = pytest.mark.backends(
    *([name for name in harness.BACKENDS if name in ("native", "nsjail", "docker")] or ["native"])
)
in_namespaces = pytest.mark.backends(*harness.ENCLOSURES)


@pytest.fixture
def project(box):
    return box.mkdir(box.root / "src/my project")


@pytest.fixture(params=["/tmp", "/var/tmp", harness.ELSEWHERE])
def anywhere(request, box):
    """The sandbox has its own of the first two, and nothing at the last."""
    if not Path(request.param).is_dir():
        pytest.skip(f"there is no {request.param}")
    path = Path(tempfile.mkdtemp(prefix="bx", dir=request.param)).resolve()
    path.chmod(0o755)
    box.own(path)
    yield path
    harness.remove_tree(path)


def call(box, tool, *flags, **arguments):
    return json.loads(box.run("call", tool, *flags, stdin=json.dumps(arguments)).stdout)


@on_this_machine
def test_both_paths_are_one_directory_with_the_same_mounts(box, anywhere):
    box.write(anywhere / "kept/a", "old\n")
    box.write(anywhere / "also/a", "old\n")
    flags = ["-w", anywhere, "--mount", f"{anywhere}/kept:/workspace/kept", "--mount", anywhere / "also"]
    script = f"""pwd; echo new > {anywhere}/made; cat made
        for top in /workspace {anywhere}; do
            for name in kept also; do cat $top/$name/a; (echo new > $top/$name/a) 2>/dev/null; done
        done; true"""
    assert box.sh(script, *flags) == "/workspace\nnew\n" + "old\n" * 4
    assert sorted(path.name for path in anywhere.iterdir()) == ["also", "kept", "made"]
    assert (anywhere / "kept/a").read_text() == (anywhere / "also/a").read_text() == "old\n"


@on_this_machine
def test_a_protection_holds_at_the_host_path(box, anywhere):
    config = box.write(anywhere / "settings/box.yaml", "box: {}\n")
    script = f"cat {config}; (echo x > {config}) 2>/dev/null; mv {config.parent} {anywhere}/aside 2>/dev/null; true"
    assert box.sh(script, "-w", anywhere, "--config", config) == "box: {}\n"
    assert config.read_text() == "box: {}\n"


@on_this_machine
def test_a_skill_is_at_the_host_path(box, anywhere):
    box.write(box.data / "skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets.\n---\nHello.\n")
    assert box.sh(f"tail -n 1 {anywhere}/.skills/greet/SKILL.md", "-w", anywhere, "--skill", "greet") == "Hello.\n"


@on_this_machine
def test_var_tmp_is_the_sessions_own(box):
    box.sh("echo one >/tmp/a; echo two >/var/tmp/a", "-s", "s")
    assert box.sh("cat /tmp/a; rm -r /tmp/*; cat /var/tmp/a", "-s", "s") == "one\ntwo\n"
    assert box.sh("ls -A /var/tmp") == ""
    mine = box.write(box.home / "mine/a", "mine").parent
    assert box.sh("ls -A /tmp; cat /var/tmp/a", "--mount", f"{mine}:/var/tmp") == "mine"


@on_this_machine
def test_clearing_out_tmp_spares_the_project(box, project):
    box.write(project / "a", "kept\n")
    assert box.sh("rm -rf /tmp/*; cat a", "-w", project) == "kept\n"


@in_namespaces
def test_the_sandbox_shows_nothing_beside_the_project(box, project):
    box.write(project.parent / "secret", "")
    assert box.sh(f"ls -A {project.parent}", "-w", project) == "my project\n"


@in_namespaces
def test_a_workspace_of_boxs_own_has_one_path(box):
    other = box.mkdir(box.data / "other")
    assert box.run("exec", "-w", other, "--", "test", "-e", other).returncode == 1
    assert call(box, "write", "-w", other, path=f"{other}/a", content="")["code"] == "outside_workspace"


@in_namespaces
def test_a_venv_made_on_the_host_is_used(box, project):
    python = shutil.which("python3", path="/usr/bin") or pytest.skip("there is no /usr/bin/python3")
    if box.run("-m", "venv", "--without-pip", project / ".venv", program=python).returncode:
        pytest.skip("this Python makes no venvs")
    script = ". .venv/bin/activate; python3 -c 'import sys; print(sys.prefix)'"
    assert box.sh(script, "-w", project) == f"{project}/.venv\n"


@in_namespaces
def test_a_mount_at_or_above_the_host_path_keeps_its_place(box, project):
    other = box.write(box.root / "other/b", "").parent
    box.write(project / "a", "")
    assert box.sh(f"ls . '{project}'", "-w", project, "--mount", f"{other}:{project}") == f".:\na\n\n{project}:\nb\n"
    box.sh("true", "-w", project, "--mount", f"{other}:{project.parent}:rw")
    assert [path.name for path in other.iterdir()] == ["b"]


@in_namespaces
def test_mounts_that_a_running_session_gains(box, project):
    box.write(project / "data/a", "old\n")
    box.sh("true", "-s", "a", "-w", project)
    assert box.run("exec", "-s", "a", "--mount", project / "data", "-c", "echo new > data/a").returncode != 0
    assert call(box, "write", "-s", "a", path="data/a", content="new")["code"] == "read_only"
    assert box.json("exec", "-s", "a", "--mount", project, "-c", "true")["code"] == "bad_mount"
    assert box.sh("touch b; cat data/a", "-s", "a") == "old\n"


def test_two_mounts_at_one_place_are_refused(box, project):
    one, other = box.mkdir(box.root / "one"), box.mkdir(box.root / "other")
    flags = ["--mount", f"{one}:{project}/a", "--mount", f"{other}:/workspace/a"]
    assert "one place" in box.json("exec", "-w", project, *flags, "-c", "true", status=125)["error"]


def test_the_tools_take_the_host_path(box, project):
    def tool(name, **arguments):
        return call(box, name, "-w", project, "--mount", box.mkdir(project / "kept"), **arguments)

    assert tool("write", path=f"{project}/src/a.py", content="one\n")["ok"]
    assert tool("edit", path=f"{project}/src/a.py", old_string="one", new_string="two")["ok"]
    assert tool("read", path=f"{project}/src/a.py")["content"] == "two"
    assert tool("glob", pattern=f"{project}/src/*.py")["matches"] == ["/workspace/src/a.py"]
    assert tool("glob", pattern="*.py", path=f"{project}/src")["matches"] == ["/workspace/src/a.py"]
    assert tool("grep", pattern="two", path=str(project), include=f"{project}/src/*")["total"] == 1
    assert tool("exec", command="pwd", workdir=f"{project}/src")["stdout"].strip() == "/workspace/src"
    assert tool("write", path=f"{project}/kept/a", content="")["code"] == "read_only"
    for path in [f"{project}/../a", f"{project}-2/a"]:
        assert tool("write", path=path, content="")["code"] == "outside_workspace"
    assert box.out("fs", "glob", "-w", project, f"{project}/src/*") == "src/a.py\n"
