"""Using skills: activation, mounts, binding, the file tools, register_skill and Python environments."""

import json
import os
import shutil
import signal
import zipfile

import pytest

from harness import ENCLOSURES, PATIENCE, is_alive, wait_until

every_backend = pytest.mark.every_backend
enclosed = pytest.mark.backends(*ENCLOSURES)
as_user = pytest.mark.users("user")

RUN = "/workspace/.skills/greet/run.sh"


def put_skill(box, name, says="hello", at=None):
    directory = at or box.data / "skills" / name
    box.write(directory / "SKILL.md", f"---\nname: {name}\ndescription: Greets.\nlicense: MIT\n---\nRun run.sh.\n")
    box.write(directory / "run.sh", f"#!/bin/sh\necho {says}\n", 0o755)
    return directory


def call(box, tool, *flags, **arguments):
    done = box.run("call", tool, *flags, stdin=json.dumps(arguments), timeout=120)
    result = json.loads(done.stdout)
    assert (done.returncode == 0) == result["ok"], done
    return result


def activate(box, name, *flags):
    result = call(box, "activate", *flags, skill_name=name)
    assert result["ok"], result
    return result


@every_backend
def test_activating_leaves_a_running_session_undisturbed(box):
    put_skill(box, "greet")
    box.sh('echo kept >"${TMPDIR:-/tmp}/note"; sleep 987 >/dev/null 2>&1 &', "-s", "s")
    sleeper = wait_until(lambda: box.running("sleep 987"))
    assert [path.name for path in box.workspace.rglob("*")] == ([".skills"] if box.backend == "docker" else [])
    printed = box.out("skill", "activate", "greet", "-s", "s")
    assert printed == "Run run.sh.\n\nFiles in /workspace/.skills/greet:\n- SKILL.md\n- run.sh\n"
    assert [mount["target"] for mount in box.session("s")["mounts"]] == ["/workspace/.skills/greet"]
    assert box.sh(f'{RUN}; cat "${{TMPDIR:-/tmp}}/note"', "-s", "s") == "hello\nkept\n"
    assert box.running("sleep 987") == sleeper
    assert not list(box.workspace.glob(".skills/*"))


@as_user
@every_backend
def test_activation_outlasts_the_sandbox_but_not_a_stop(box):
    put_skill(box, "greet")
    activate(box, "greet", "-s", "s")
    assert box.session_names() == []
    assert box.sh(RUN, "-s", "s") == "hello\n"
    keeper = box.session("s")["keeper_pid"]
    os.kill(keeper, signal.SIGTERM)
    wait_until(lambda: not is_alive(keeper))
    assert box.sh(RUN, "-s", "s") == "hello\n"
    assert box.run("exec", "-s", "other", "-c", RUN).returncode == 127
    box.out("session", "stop", "s")
    assert box.run("exec", "-s", "s", "-c", RUN).returncode == 127


@as_user
def test_records_are_cleared_and_swept(box):
    put_skill(box, "greet")
    records = box.data / ".box/sessions"
    activate(box, "greet")
    [stale] = records.glob("*.skills")
    os.utime(stale, (0, 0))
    activate(box, "greet", "-s", "a")
    activate(box, "greet", "-s", "b")
    assert not stale.exists()
    box.out("session", "stop", "a")
    assert len(list(records.glob("*.skills"))) == 1
    box.out("session", "stop", "--all")
    assert not list(records.glob("*.skills"))


@as_user
@every_backend
def test_the_tools_share_the_workspace_s_own_session(box):
    put_skill(box, "greet")
    put_skill(box, "other")
    assert "activate" in call(box, "exec", command=RUN)["hint"]
    box.out("skill", "activate", "other")
    result = activate(box, "greet")
    assert result["activated_skill_names"] == ["other", "greet"]
    assert result["mount_path"] == "/workspace/.skills/greet"
    assert "## Instructions\nRun run.sh." in result["content"] and "- run.sh" in result["content"]
    assert str(box.data / "skills") not in json.dumps(result)
    assert call(box, "exec", command="./run.sh", workdir=".skills/greet")["stdout"].strip() == "hello"


@enclosed
@pytest.mark.parametrize("profile", ["default", "offline_readonly"])
def test_a_skill_is_read_only_and_needs_no_allowed_root(box, profile):
    skill = put_skill(box, "greet", at=box.root / "store/greet")
    local = {"skills_root": str(skill.parent), "allowed_mount_roots": [str(box.workspace)], "profile": profile}
    box.write(box.config, json.dumps({"box": {"local": local}}))
    script = f"{RUN}; ls /workspace/.skills; touch .skills/x .skills/greet/x 2>&1 | grep -c Read-only"
    assert box.sh(script, "--skill", "greet") == "hello\ngreet\n2\n"
    assert box.out("shell", "--skill", "greet", stdin=RUN) == "hello\n"
    assert box.json("exec", "--skill", "gret", "--", "true", status=125)["code"] == "skill_not_found"


@enclosed
def test_mounts_are_mended_before_each_command(box):
    skill = put_skill(box, "greet")
    activate(box, "greet", "-s", "s")
    assert box.sh(f"touch /tmp/note; {RUN}", "-s", "s") == "hello\n"
    (box.workspace / ".skills").rmdir()
    assert box.sh(RUN, "-s", "s") == "hello\n"
    box.out("skill", "install", put_skill(box, "greet", "newer", box.home / "greet"), "--force")
    assert box.sh(RUN, "-s", "s") == "newer\n"
    shutil.rmtree(skill)
    assert box.sh("ls .skills", "-s", "s") == ""
    assert call(box, "read", "-s", "s", path=RUN)["code"] == "skill_not_found"
    put_skill(box, "greet", "moved", box.data / "skills/group/elsewhere")
    assert box.sh(f"{RUN}; ls /tmp; grep -c /.skills /proc/self/mountinfo", "-s", "s") == "moved\nnote\n2\n"


@enclosed
def test_any_mount_beneath_skills_is_treated_alike(box):
    flags = ["-s", "s"]
    for number in range(140):
        flags += ["--mount", f"{box.mkdir(box.home / str(number))}:/workspace/.skills/s{number}:rw"]
    box.mkdir(box.home / "0/in")
    box.sh("touch .skills/s0/in/one", *flags, "--mount", f"{box.home}/1:/workspace/.skills/s0/in:rw")
    (box.workspace / ".skills").rmdir()
    assert box.sh("touch .skills/s0/in/two; ls .skills | wc -l", "-s", "s") == "140\n"
    assert sorted(os.listdir(box.home / "1")) == ["one", "two"]
    assert not os.listdir(box.workspace / ".skills")


@enclosed
def test_a_symlink_at_skills_redirects_nothing(box):
    put_skill(box, "greet")
    box.sh("mkdir -p decoy/greet; echo decoy >decoy/greet/run.sh; ln -s decoy .skills", "-s", "s")
    assert "symlink" in call(box, "activate", "-s", "s", skill_name="greet")["error"]
    assert "symlink" in box.json("exec", "--skill", "greet", "--", "true", status=125)["error"]
    assert "hello" in box.out("fs", "read", RUN)
    box.sh("rm .skills", "-s", "s")
    activate(box, "greet", "-s", "s")
    assert box.sh(f"{RUN}; cat decoy/greet/*", "-s", "s") == "hello\ndecoy\n"


def test_file_tools_read_any_skill_and_change_an_activated_one(box):
    skill = put_skill(box, "greet")
    put_skill(box, "other")
    (skill / "out").symlink_to(box.config)
    assert "hello" in call(box, "read", path=RUN)["content"]
    assert RUN in json.dumps(call(box, "glob", pattern="*.sh", path=".skills/greet"))
    assert RUN in json.dumps(call(box, "grep", pattern="hello", path=".skills/greet"))
    assert call(box, "read", path=".skills/greet/out")["code"] == "outside_workspace"
    assert call(box, "read", path=".skills")["code"] == "skill_not_found"
    assert "not activated" in call(box, "write", path=RUN, content="x")["error"]
    activate(box, "greet")
    assert call(box, "exec", command=RUN)["ok"]
    assert call(box, "write", "--edit-skills", path=RUN, content="echo more\n", mode="append")["ok"]
    assert call(box, "edit", "--edit-skills", path=RUN, old_string="hello", new_string="hi")["ok"]
    assert call(box, "exec", command=RUN)["stdout"].split() == ["hi", "more"]
    assert call(box, "write", path=".skills/other/x", content="x")["code"] == "read_only"
    activate(box, "greet", "--profile", "offline_readonly")
    assert call(box, "write", "--profile", "offline_readonly", path=RUN, content="x")["code"] == "read_only"


@pytest.mark.users("root")
def test_root_s_store_serves_a_user_s_workspace(box):
    skill = put_skill(box, "greet")
    skill.parent.chmod(0o700)
    os.chown(box.workspace, 23456, 23456)
    activate(box, "greet")
    assert call(box, "edit", "--edit-skills", path=RUN, old_string="hello", new_string="hi")["ok"]
    assert call(box, "exec", command=RUN)["stdout"].strip() == "hi"
    assert (box.workspace / ".skills").stat().st_uid == 23456
    secret = box.write(put_skill(box, "mine", at=box.workspace / "mine") / "secret", "root's", 0o600)
    assert call(box, "register_skill", path="mine")["code"] == "permission_denied"
    secret.unlink()
    assert call(box, "register_skill", path="mine")["ok"]
    assert (box.data / "skills/mine/SKILL.md").stat().st_uid == 0


@as_user
@every_backend
def test_an_unbound_skill_is_invisible(box):
    put_skill(box, "greet")
    put_skill(box, "other")
    only = ("--only", "other")
    (box.workspace / "link").symlink_to(RUN)
    for session in (), ("-s", "s"):
        activate(box, "greet", *session)
        assert call(box, "exec", *session, command=RUN)["ok"]
        for path in RUN, "link", ".skills/other/../greet/run.sh":
            assert call(box, "read", *session, *only, path=path)["code"] == "skill_not_found"
        assert call(box, "write", *session, *only, path=RUN, content="")["code"] == "skill_not_found"
        assert call(box, "activate", *session, *only, skill_name="greet")["code"] == "skill_not_found"
        assert "greet" not in json.dumps(call(box, "activate", *session, *only, skill_name="gree"))
        assert activate(box, "other", *session, *only)["activated_skill_names"] == ["other"]
    assert call(box, "exec", *only, command=RUN)["exit_code"] == 127
    assert call(box, "exec", "--only", " other,other,", command="/workspace/.skills/other/run.sh")["ok"]
    refused = call(box, "exec", "-s", "s", *only, command=RUN)
    assert refused["code"] == "session_conflict" and "greet" not in json.dumps(refused)
    assert box.json("skill", "activate", "greet", "--only", "", status=1)["code"] == "skill_not_found"


def test_register_skill_makes_a_folder_usable_at_once(box):
    folder = put_skill(box, "draft", at=box.workspace / "work")
    before = (folder / "SKILL.md").read_text()
    result = call(box, "register_skill", path="work", name="greet", description="Says: hi", instructions="")
    assert (result["registered"], result["skill_name"], result["source_path"]) == (True, "greet", "/workspace/work")
    assert result["skill"]["description"] == "Says: hi"
    assert (folder / "SKILL.md").read_text() == before
    assert "license: MIT" in (box.data / "skills/greet/SKILL.md").read_text()
    assert "Run run.sh." in activate(box, "greet")["content"]
    assert call(box, "exec", command=RUN)["stdout"].strip() == "hello"
    assert call(box, "register_skill", path="work", name="greet")["code"] == "skill_exists"


@as_user
def test_register_skill_refuses_and_installs_nothing(box):
    put_skill(box, "good", at=box.workspace / "good")
    (put_skill(box, "leaky", at=box.workspace / "leaky") / "config").symlink_to(box.config)
    box.mkdir("empty")
    for flags, arguments, cause in [
        ((), {"path": "empty"}, "no SKILL.md"),
        ((), {"path": "good/run.sh"}, "not a folder"),
        ((), {"path": "/etc"}, "escapes"),
        ((), {"path": "."}, "whole workspace"),
        ((), {"path": "leaky"}, "link"),
        ((), {"path": "good", "name": "../up"}, "../up"),
        (("--only", "other"), {"path": "good"}, "not among"),
        (("--profile", "offline_readonly"), {"path": "good"}, "read-only"),
    ]:
        assert cause in call(box, "register_skill", *flags, **arguments)["error"]
    assert box.json("skill", "list")["skills"] == []


def require_wheel(box, skill, version):
    path = box.write(skill / f"wheels/tiny-{version}-py3-none-any.whl", b"")
    info = f"tiny-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("tiny.py", f"VERSION = {version}\n")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    box.write(skill / "requirements.txt", f"./wheels/{path.name}\n")


@as_user
@every_backend
def test_a_python_environment_is_built_once_and_again_on_change(box):
    skill = put_skill(box, "greet")
    require_wheel(box, skill, 1)
    code = "import sys, tiny; print(tiny.VERSION, sys.stdin.read())"
    command = ("exec", "--skill", "greet", "--", "python3", "-c", code)
    # Two remote sandboxes have copies of the workspace, and so share no lock.
    racers = [box.spawn(*command) for _ in range(1 if box.backend in ("e2b", "kubernetes") else 2)]
    assert [racer.communicate(b"in", max(120, 2 * PATIENCE)) for racer in racers] == [(b"1 in\n", b"")] * len(racers)
    witness = box.write(".skill-envs/greet/venv/witness", "")
    activate(box, "greet")
    assert call(box, "exec", command=f"python3 -c '{code}'", workdir=".skills/greet")["stdout"].strip() == "1"
    assert call(box, "exec", command=f"{RUN} && python3 -c 'import tiny'")["ok"]
    assert not call(box, "exec", command="python3 -c 'import tiny'")["ok"]
    assert witness.exists()
    if box.backend in ENCLOSURES:
        require_wheel(box, skill, 2)
        assert box.out(*command, timeout=120) == "2 \n"


@pytest.mark.users("root")
@enclosed
def test_a_missing_environment_fails_only_what_needs_it(box):
    skill = put_skill(box, "greet")
    box.write(skill / "requirements.txt", "# none yet\n")
    box.write(skill / "pyproject.toml", "[tool.ruff]\n")
    assert box.sh(RUN, "--skill", "greet") == "hello\n"
    box.write(skill / "pyproject.toml", '[project]\nname = "greet"\ndependencies = ["tiny"]\n')
    listed = box.run("exec", "--skill", "greet", "--workdir", ".skills/greet", "--", "ls")
    assert (listed.returncode, listed.stderr) == (0, "") and "requirements.txt" in listed.stdout
    result = box.run("exec", "--skill", "greet", "--", "python3", "-c", "import tiny")
    assert result.returncode == 1 and "box skill setup greet" in result.stderr
    assert not (box.workspace / ".skill-envs").exists()
