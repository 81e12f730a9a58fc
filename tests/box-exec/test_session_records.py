"""A session is what it was made as: past its keeper, and whatever becomes of its directories' paths."""

import json
import os
import shutil
import signal

import pytest

from harness import is_alive, named_under, wait_until

SHORT_TTL = {"BOX__SESSION_TTL_SEC": 1}
READ_ONLY = ("--profile", "offline_readonly")
as_user = pytest.mark.users("user")


def end_keeper(box, name, number=signal.SIGTERM):
    keeper = box.session(name)["keeper_pid"]
    os.kill(keeper, number)
    wait_until(lambda: not is_alive(keeper), "the keeper to end")


def idle_out(box):
    wait_until(lambda: not box.session_names(), "the session to idle out")


def project(box, name):
    return box.write(box.home / name / "name", name).parent


def replace(box, directory):
    """Moves it aside, puts a new one at its path, and returns where it went."""
    aside = directory.rename(directory.with_suffix(".bak"))
    box.write(directory / "name", "new")
    return aside


def call(box, tool, *flags, env=None, **arguments):
    return box.json("call", tool, *flags, stdin=json.dumps(arguments), env=env)


def records(box):
    return list(box.data.glob(".box/sessions/*.json"))


@pytest.mark.parametrize("loss", ["idle", "kill", "reboot"])
def test_a_session_keeps_its_settings(box, loss):
    a, library = project(box, "a"), project(box, "library")
    flags = ("-w", a, *READ_ONLY, "--memory", 200, "--mount", f"{library}:/library")
    assert "restarted" not in box.json(
        "exec", "-s", "t", *flags, "-c", "touch /tmp/old", env=SHORT_TTL if loss == "idle" else {}
    )
    if loss == "idle":
        idle_out(box)
    else:
        end_keeper(box, "t", signal.SIGKILL)
    if loss == "reboot":
        shutil.rmtree(box.runtime)

    assert box.json("fs", "write", "-s", "t", "x", status=1)["code"] == "read_only"
    assert call(box, "write", "-s", "t", path="x", content="")["code"] == "read_only"
    assert box.out("fs", "read", "-s", "t", "name") == "a"
    result = box.json("exec", "-s", "t", "-c", "cat name /library/name; ! touch x && test ! -e /tmp/old", status=0)
    assert (result["stdout"], result["restarted"]) == ("alibrary", True)
    assert "restarted" not in box.json("exec", "-s", "t", "-c", "true")
    assert [box.session("t")[key] for key in ("memory_mb", "profile")] == [200, "offline_readonly"]
    assert not named_under(box.root, "x")


@as_user
def test_the_loss_is_told_once_to_the_file_tools_and_once_to_commands(box):
    box.write("file", "text")
    for flags in (["-s", "t"], []):
        name = call(box, "exec", *flags, command="true")["session_id"]
        end_keeper(box, name)
        assert [call(box, "read", *flags, path="file").get("restarted") for _ in range(2)] == [True, None]
        assert [call(box, "exec", *flags, command="true").get("restarted") for _ in range(2)] == [True, None]
    end_keeper(box, "t")
    assert box.json("fs", "grep", "-s", "t", "text", status=0)["restarted"]
    assert ["restarted" in box.run("exec", "-s", "t", "true").stderr for _ in range(2)] == [True, False]
    box.out("session", "stop", "t")
    assert box.run("exec", "-s", "t", "true").stderr == ""


@as_user
def test_what_is_given_wins_and_another_workspace_inherits_nothing(box):
    def settings():
        shown = box.session("t")
        end_keeper(box, "t")
        return (
            shown["workspace"],
            shown["workspace_writable"],
            shown["network"],
            shown["memory_mb"],
            len(shown["mounts"]),
        )

    a, b = project(box, "a"), project(box, "b")
    box.sh("true", "-s", "t", "-w", a, "--network", "on", "--memory", 200)
    box.out("session", "mount", "t", f"{b}:/b")
    assert settings() == (str(a), True, True, 200, 1)
    box.sh("true", "-s", "t", "--memory", 300)
    assert settings() == (str(a), True, True, 300, 1)
    box.sh("true", "-s", "t", *READ_ONLY)
    assert settings() == (str(a), False, False, 300, 1)
    box.sh("true", "-s", "t", "-w", a)
    assert settings() == (str(a), False, False, 300, 1)
    assert "restarted" not in box.json("exec", "-s", "t", "-w", b, "-c", "true", status=0)
    assert settings() == (str(b), True, False, 512, 0)


@as_user
def test_an_allow_list_is_kept_and_a_stricter_config_holds(box):
    a = project(box, "a")
    box.sh("true", "-s", "t", "-w", a, "--allow-host", "example.org")
    listed = box.session("t")["allow_hosts"]
    end_keeper(box, "t")
    box.sh("true", "-s", "t")
    assert listed and box.session("t")["allow_hosts"] == listed
    end_keeper(box, "t")
    assert (
        box.json("exec", "-s", "t", "-c", "true", env={"BOX__LOCAL__ALLOWED_MOUNT_ROOTS": box.data})["code"]
        == "bad_mount"
    )
    assert not box.json("exec", "-s", "t", "-c", "touch x", env={"BOX__LOCAL__PROFILE": "offline_readonly"})["ok"]


@as_user
def test_a_file_tool_makes_a_session_too(box):
    box.out("fs", "read", "-s", "t", "-w", project(box, "a"), *READ_ONLY, "name")
    result = box.json("exec", "-s", "t", "-c", "cat name; ! touch x", status=0)
    assert result["stdout"] == "a" and "restarted" not in result


@as_user
def test_skills_outlast_a_reboot_but_not_a_change_of_workspace(box):
    box.write(box.data / "skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets.\n---\nHello.\n")
    box.out("skill", "activate", "-s", "t", "-w", project(box, "a"), "greet")
    shutil.rmtree(box.runtime)
    box.sh("test -e .skills/greet/SKILL.md", "-s", "t")
    end_keeper(box, "t")
    for flags in (["-w", project(box, "b")], []):
        box.sh("test ! -e .skills/greet", "-s", "t", *flags)


@as_user
def test_list_show_and_stop_of_a_session_that_is_not_running(box):
    a = project(box, "a")
    for name in ("t", "u", "up"):
        box.sh("true", "-s", name, "-w", a)
    end_keeper(box, "t")
    end_keeper(box, "u")
    assert box.session_names() == ["up"]
    listed = box.json("session", "list", "--all")["sessions"]
    assert sorted((s["session_id"], s["running"], s["workspace"]) for s in listed) == [
        (name, name == "up", str(a)) for name in ("t", "u", "up")
    ]
    failure = box.json("session", "show", "t", status=1)
    assert failure["code"] == "session_not_found" and "list --all" in failure["hint"]
    assert box.json("session", "stop", "t", status=0)["stopped"] == ["t"]
    box.sh("test ! -e name", "-s", "t")
    box.out("session", "stop", "--all")
    assert records(box) == []


@as_user
def test_a_record_has_a_version_and_no_secret_and_a_damaged_one_runs_nothing(box):
    box.sh("true", "-s", "t", "-e", "KEY=hunter2", env={"BOX__E2B__API_KEY": "hunter2"})
    end_keeper(box, "t")
    [path] = records(box)
    record = json.loads(path.read_text())
    assert record["version"] == 1 and "hunter2" not in path.read_text()
    for text in ("", json.dumps(record | {"version": 2})):
        path.write_text(text)
        assert box.json("exec", "-s", "t", "-c", "true", status=125)["code"] == "session_conflict"
    box.out("session", "stop", "t")
    box.sh("true", "-s", "t")


@as_user
def test_records_are_bounded_and_a_dropped_one_does_not_come_back_writable(box):
    a = project(box, "a")
    box.out("fs", "read", "-s", "old", "-w", a, *READ_ONLY, "name")
    [old] = records(box)
    os.utime(old, (1, 1))
    for number in range(1024):
        box.write(old.with_name(f"{number:016x}{0:016x}.json"), old.read_text())
    box.sh("true", "-s", "new")
    wait_until(lambda: len(records(box)) < 800, "the records to be pruned")
    assert not old.exists()
    for flags in ([], ["-w", a]):
        assert "dropped" in box.json("exec", "-s", "old", *flags, "-c", "touch x", status=125)["error"]
    assert box.run("fs", "write", "-s", "old", "x").returncode == 1
    box.sh("true", "-s", "old", "-w", a, *READ_ONLY)
    box.out("session", "stop", "old")
    box.sh("true", "-s", "old")


# Directories


@pytest.mark.backends("native", "host")
def test_a_replaced_workspace_is_never_taken_for_the_sessions(box):
    p = project(box, "p")
    box.sh("true", "-s", "k", "-w", p)
    aside = replace(box, p)
    for flags in (["-w", p], []):
        assert box.json("exec", "-s", "k", *flags, "-c", "rm -f *")["code"] == "session_conflict"
        assert box.json("fs", "write", "-s", "k", *flags, "name")["code"] == "session_conflict"
    end_keeper(box, "k")
    assert box.json("exec", "-s", "k", "-c", "rm -f *")["code"] == "session_conflict"
    assert box.sh("cat name", "-s", "k", "-w", p) == "new"
    assert (aside / "name").read_text() == "p"


@as_user
def test_a_reused_inode_is_another_directory(box):
    p = box.mkdir(box.home / "p")
    box.sh("true", "-s", "k", "-w", p)
    end_keeper(box, "k")
    p.rmdir()
    box.mkdir(p)
    assert box.json("exec", "-s", "k", "-c", "true")["code"] == "session_conflict"


@pytest.mark.backends("native", "host")
def test_a_moved_workspace_is_followed(box):
    p = project(box, "p")
    box.sh("echo kept >~/note", "-s", "k", "-w", p, "--memory", 200)
    q = p.rename(box.home / "q")
    assert box.out("fs", "read", "-s", "k", "name") == "p"
    aside = replace(box, q)
    assert box.sh("cat name ~/note", "-s", "k", "-w", aside) == "pkept\n"
    end_keeper(box, "k")
    box.sh("true", "-s", "k", "-w", aside.rename(box.home / "r"))
    assert box.session("k")["memory_mb"] == 200


def test_a_replaced_mount_is_never_taken_for_the_sessions(box):
    m, inner = project(box, "m"), project(box, "inner")
    mount = ("--mount", f"{m}:/m:rw")
    box.sh("true", "-s", "k", *mount, "--mount", f"{inner}:/workspace/inner:rw")
    aside = replace(box, m)
    replace(box, inner)
    assert box.json("exec", "-s", "k", *mount, "-c", "rm /m/*")["code"] == "session_conflict"
    assert box.json("fs", "write", "-s", "k", "inner/name")["code"] == "session_conflict"
    assert box.sh("cat /m/name", "-s", "k", "--mount", f"{aside}:/m:rw") == "m"
    end_keeper(box, "k")
    result = box.run("exec", "-s", "k", "-c", "cat /m/name; test ! -e inner/name", check=True)
    assert result.stdout == "m" and "no longer has a mount at /workspace/inner" in result.stderr


@as_user
def test_box_call_follows_a_replaced_workspace_or_mount(box):
    p, m = project(box, "p"), project(box, "m")

    def seen():
        return call(box, "exec", "-w", p, "--mount", f"{m}:/m", command="cat name /m/name")["stdout"]

    assert seen() == "pm"
    replace(box, m)
    assert seen() == "pnew"
    replace(box, p)
    assert seen() == "newnew"


# Staying awake and giving way


@as_user
@pytest.mark.parametrize("flags", [["-s", "t"], []])
def test_a_file_tool_is_a_use(box, flags):
    name = call(box, "exec", *flags, command="echo text >log")["session_id"]
    before = box.session(name)["last_used_at"]
    assert call(box, "read", *flags, path="log")["ok"]
    wait_until(lambda: box.session(name)["last_used_at"] > before, "the use to be noted")


def test_the_idlest_session_that_box_named_gives_way(box):
    def run(name):
        return call(box, "exec", "-w", project(box, name), command="true")

    box.env["BOX__LIMITS__MAX_SESSIONS"] = 3
    box.sh("true", "-s", "named")
    a, b = run("a")["session_id"], run("b")["session_id"]
    busy = [box.start("echo ready; cat", "-s", a)]
    c = run("c")["session_id"]
    assert box.session_names() == sorted(["named", a, c])
    again = run("b")
    assert (again["session_id"], again["restarted"]) == (b, True)
    busy.append(box.start("echo ready; cat", "-s", b))
    assert run("d")["code"] == "capacity_exceeded"
    assert [client.poll() for client in busy] == [None, None]
