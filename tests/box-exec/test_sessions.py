"""Sessions: what they keep, how they are named, shared, listed and stopped, and what is left when they die."""

import os
import signal
import stat
from datetime import datetime

import pytest

from harness import ENCLOSURES, PATIENCE, is_alive, proc_file, read_until, send, wait_until

pytestmark = pytest.mark.every_backend

SHORT_TTL = {"BOX__SESSION_TTL_SEC": 1}


def finish(processes):
    """The (exit status, stdout) of each."""
    outputs = [process.communicate(timeout=PATIENCE)[0].decode() for process in processes]
    return [(process.returncode, output) for process, output in zip(processes, outputs, strict=True)]


def await_start_or_timeout(box, client):
    """On a busy machine, a short timeout can pass between two looks at the processes."""
    wait_until(lambda: box.running("sleep 99") or client.poll() == 124, "the command to start")


# What a session keeps


def test_home_lasts_as_long_as_the_session(box):
    box.sh("echo kept >~/note", "-s", "work")
    assert box.sh("cat ~/note", env={"BOX_SESSION": "work"}) == "kept\n"
    box.sh("test ! -e ~/note", "-s", "other")
    box.sh("test ! -e ~/note")
    box.out("session", "stop", "work")
    box.sh("test ! -e ~/note", "-s", "work")


def test_variables_and_the_workdir_belong_to_one_command(box):
    box.write("top", "")
    box.sh("true", "-s", "work", "-e", "SECRET=1", "--workdir", "/workspace/sub")
    assert box.sh("ls top; echo ${SECRET-unset}", "-s", "work") == "top\nunset\n"


def test_a_background_job_lasts_as_long_as_the_session(box):
    assert box.sh("setsid sleep 99 & sleep 98 & echo ok", "-s", "work") == "ok\n"
    wait_until(lambda: box.running("sleep 99") and box.running("sleep 98"), "the jobs to start")
    box.sh("true", "-s", "work")
    assert box.running("sleep 99") and box.running("sleep 98")
    box.out("session", "stop", "work")
    assert not box.running("sleep 99") and not box.running("sleep 98")


def test_a_background_job_may_go_on_printing(box):
    job = "(until test -e go; do sleep 0.02; done; seq 200000 && seq 200000 >&2 && touch survived) &"
    box.sh(job, "-s", "work")
    assert box.sh("touch go; until test -e survived; do sleep 0.02; done", "-s", "work") == ""


SERVE = """
import os, socket
listener = socket.create_server(("127.0.0.1", 0))
if os.fork():
    print(listener.getsockname()[1])
else:
    while True:
        with listener.accept()[0] as client:
            client.sendall(b"served")
"""


@pytest.mark.backends(*ENCLOSURES)
def test_a_timeout_spares_the_sessions_server_files_and_other_commands(box):
    port = int(box.out("exec", "-s", "work", "python3", "-c", SERVE))
    fetch = ["exec", "-s", "work", "bash", "-c", f"cat </dev/tcp/localhost/{port}"]
    assert box.out(*fetch) == "served"
    other = box.start("echo kept >/tmp/note; echo ready; cat", "-s", "work")

    assert box.run("exec", "-s", "work", "--timeout", 0.2, "-c", "setsid sleep 99 & wait").returncode == 124

    assert box.out(*fetch) == "served"
    assert box.sh("cat /tmp/note", "-s", "work") == "kept\n"
    assert other.communicate(b"alive", PATIENCE)[0] == b"alive"
    box.sh("test ! -e /tmp/note", "-s", "other")


def test_killing_a_client_spares_the_others(box):
    box.sh("sleep 98 &", "-s", "work")
    victim = box.spawn("exec", "-s", "work", "sleep", 99)
    other = box.start("echo ready; cat", "-s", "work")
    wait_until(lambda: box.running("sleep 99") and box.running("sleep 98"), "the commands to start")
    victim.kill()
    wait_until(lambda: not box.running("sleep 99"), "the command to end")
    assert box.running("sleep 98")
    assert other.communicate(b"alive", PATIENCE)[0] == b"alive"


def test_a_session_outlives_the_process_group_that_started_it(box):
    first = box.start("echo kept >~/note; echo ready; sleep 99", "-s", "work")
    os.killpg(first.pid, signal.SIGKILL)
    assert box.sh("cat ~/note", "-s", "work") == "kept\n"


def test_a_session_holds_no_descriptor_of_its_first_client(box):
    reading, writing = os.pipe()
    box.sh("true", "-s", "work", pass_fds=[writing])
    os.close(writing)
    os.set_blocking(reading, False)
    with open(reading, "rb", buffering=0) as pipe:
        assert pipe.read() == b""


def test_commands_leave_no_descriptor_or_zombie_behind(box):
    def children():
        return proc_file(session["init_pid"], f"task/{session['init_pid']}/children").split()

    def descriptors():
        return len(os.listdir(f"/proc/{session['keeper_pid']}/fd"))

    box.sh("true", "-s", "work")
    session = box.session("work")
    before = descriptors()
    for _ in range(10):
        box.sh("(true &); echo out", "-s", "work")
    wait_until(lambda: descriptors() <= before and not children(), "the keeper and box-init to tidy up")


# Names


def test_every_name_is_a_session_of_its_own(box):
    names = ["group_张三", "group_李四", "张三", "../x", "x", "X", "a/b", "a b", ".", "-dash", "long" * 100]
    for number, name in enumerate(names):
        box.sh(f"echo {number} >>~/number", f"--session={name}")
    assert [box.sh("cat ~/number", f"--session={name}") for name in names] == [f"{n}\n" for n in range(len(names))]
    assert box.session_names() == sorted(names)
    assert not list(box.root.glob("x*"))


def test_a_name_cannot_drive_the_terminal(box):
    name = "evil\x1b[2J\nname"
    box.sh("true", "-s", name)
    assert box.session_names() == [name]
    for text in (box.out("session", "list"), box.out("session", "show", name)):
        assert "evil" in text
        assert "\x1b" not in text and "\nname" not in text


def test_a_name_must_be_utf8(box):
    result = box.run("exec", "-s", b"\xff", "-c", "echo ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "UTF-8" in result.stderr


def test_a_long_runtime_path_works(box):
    box.runtime = box.mkdir(box.root / ("deep" * 30)) / "run"
    box.env["BOX_RUNTIME_DIR"] = box.runtime
    box.sh("echo kept >~/note", "-s", "work")
    assert box.sh("cat ~/note", "-s", "work") == "kept\n"


def test_the_runtime_directory_is_private(box):
    box.sh("true", "-s", "work")
    assert stat.S_IMODE(box.runtime.stat().st_mode) == 0o700


# Several at once


def test_commands_run_side_by_side(box):
    waiting = box.start("echo ready; until test -e go; do sleep 0.02; done; echo went", "-s", "work")
    assert box.session("work")["running_commands"] == 1
    box.sh("touch go", "-s", "work")
    assert finish([waiting]) == [(0, "went\n")]
    assert box.session("work")["running_commands"] == 0


def test_the_streams_of_commands_do_not_mix(box):
    clients = [box.spawn("exec", "-s", "work", "-c", f"yes {n} | head -n 100000; exit {n}") for n in range(8)]
    assert finish(clients) == [(n, f"{n}\n" * 100000) for n in range(8)]


def test_a_stalled_reader_stalls_no_other_command(box):
    stalled = box.spawn("exec", "-s", "work", "yes")
    read_until(stalled.stdout, b"y\n")
    assert len(box.sh("head -c 8M /dev/zero", "-s", "work")) == 8 << 20


def test_a_stopped_client_stalls_no_other_command(box):
    stopped = box.start("echo ready; yes", "-s", "work")
    stopped.send_signal(signal.SIGSTOP)
    assert len(box.sh("head -c 8M /dev/zero", "-s", "work")) == 8 << 20


def test_a_timeout_holds_while_its_client_is_stopped(box):
    stopped = box.spawn("exec", "-s", "work", "--timeout", 1.5, "sleep", 99)
    await_start_or_timeout(box, stopped)
    stopped.send_signal(signal.SIGSTOP)
    wait_until(lambda: not box.running("sleep 99"), "the timeout")
    stopped.send_signal(signal.SIGCONT)
    assert stopped.wait(PATIENCE) == 124


def test_sixteen_sessions_start_at_once(box):
    clients = [box.spawn("exec", "-s", f"s{n}", "echo", n) for n in range(16)]
    assert finish(clients) == [(0, f"{n}\n") for n in range(16)]
    assert len(box.session_names()) == 16


def test_clients_that_race_get_one_session(box):
    clients = [box.spawn("exec", "-s", "work", "-c", "echo here >>~/roll") for _ in range(16)]
    assert finish(clients) == [(0, "")] * 16
    assert box.sh("cat ~/roll", "-s", "work") == "here\n" * 16
    assert box.session_names() == ["work"]


def test_the_session_limit_holds(box):
    box.env["BOX__LIMITS__MAX_SESSIONS"] = 2
    box.sh("true", "-s", "a")
    box.sh("true", "-s", "b")
    failure = box.json("exec", "-s", "c", "-c", "true", status=125)
    assert failure["code"] == "capacity_exceeded"
    assert "max_sessions" in failure["error"] + failure["hint"]
    box.sh("true", "-s", "a")
    box.out("session", "stop", "b")
    box.sh("true", "-s", "c")
    assert box.session_names() == ["a", "c"]


def test_the_session_limit_holds_in_a_race(box):
    box.env["BOX__LIMITS__MAX_SESSIONS"] = 3
    clients = [box.spawn("exec", "-s", f"s{n}", "true") for n in range(12)]
    assert sorted(status for status, _ in finish(clients)) == [0] * 3 + [125] * 9
    assert len(box.session_names()) == 3


# Later commands


def test_later_commands_need_only_the_name(box):
    workspace = box.write(box.home / "project/name", "project").parent
    box.sh("true", "-s", "work", "-w", workspace, "--memory", 200, "--network", "on")
    assert box.sh("cat name", "-s", "work", env={"BOX__BACKEND": None}) == "project"
    assert box.sh("cat name", "-s", "work", "-w", "project/../project/", "--memory", 200) == "project"


@pytest.mark.backends(*ENCLOSURES)
def test_a_contradiction_names_the_field_and_runs_nothing(box):
    box.sh("echo kept >~/note", "-s", "work")
    other = box.mkdir(box.home / "other")
    changes = {"workspace": other, "memory": 200, "cpus": 0.5, "pids": 50, "network": "on", "backend": "host"}
    for field, value in changes.items():
        failure = box.json("exec", "-s", "work", f"--{field}", value, "-c", "echo ran >>~/note", status=125)
        assert failure["code"] == "session_conflict"
        assert field in failure["error"]
    assert box.sh("cat ~/note", "-s", "work") == "kept\n"


@pytest.mark.parametrize("way", ["flag", "verb"])
@pytest.mark.backends(*ENCLOSURES)
def test_a_mount_is_added_to_a_running_session(box, way):
    def mount(text):
        return box.run(*(["exec", "-s", "work", "--mount", text, "true"] if way == "flag" else [*verb, text]))

    verb = ["session", "mount", "work"]
    source = box.write(box.home / "library/book", "text\n").parent
    running = box.start("echo kept >/tmp/note; echo ready; read line; cat /library/book", "-s", "work")

    assert [mount(text).returncode for text in (f"{source}:/library", f"{source}:/desk:rw")] == [0, 0]

    send(running, b"\n")
    assert finish([running]) == [(0, "text\n")]
    assert box.sh("! touch /library/new && touch /desk/new && cat /tmp/note", "-s", "work") == "kept\n"
    assert (source / "new").stat().st_uid == box.uid
    assert mount(f"{source}:/library").returncode == 0
    assert len(box.session("work")["mounts"]) == 2
    conflict = mount(f"{box.mkdir(box.home / 'other')}:/library")
    assert conflict.returncode != 0
    assert "/library" in conflict.stderr


# list, show and stop


def test_list_and_show_describe_a_session(box):
    assert box.json("session", "list", status=0) == {"ok": True, "sessions": []}
    box.sh("true", "-s", "work", "--memory", 200, "--cpus", 0.5, "--pids", 50, "--network", "on")
    shown = box.session("work")
    expected = {
        "ok": True,
        "session_id": "work",
        "backend": box.backend,
        "isolated": box.backend != "host",
        "workspace": str(box.workspace),
        "cpus": 0.5,
        "memory_mb": 200,
        "pids": 50,
        "mounts": [],
        "running_commands": 0,
        "processes": [],
    }
    assert {key: shown[key] for key in expected} == expected
    assert shown["network"] in (True, "on")
    assert isinstance(shown["unenforced"], list)
    assert {shown["keeper_pid"], shown["init_pid"]} <= box.processes().keys()
    assert [{"ok": True} | listed for listed in box.json("session", "list")["sessions"]] == [shown]
    assert "work" in box.out("session", "list")
    assert str(box.workspace) in box.out("session", "show", "work")


def test_only_use_moves_the_time_of_last_use(box):
    def times():
        shown = box.session("work")
        return [datetime.fromisoformat(shown[key].replace("Z", "+00:00")) for key in ("created_at", "last_used_at")]

    box.sh("true", "-s", "work")
    created, used = times()
    assert created <= used
    assert times() == [created, used]
    box.sh("true", "-s", "work")
    assert times()[0] == created and times()[1] > used


def test_a_one_off_is_not_a_session(box):
    box.start("echo ready; sleep 99")
    assert box.session_names() == []


def test_an_unknown_session_is_named_in_the_error(box):
    for arguments in (["show", "ghost"], ["stop", "ghost"], ["mount", "ghost", box.mkdir(box.home / "library")]):
        failure = box.json("session", *arguments, status=1)
        assert failure["code"] == "session_not_found"
        assert "ghost" in failure["error"]
    assert box.session_names() == []


@pytest.mark.backends("native")
def test_misuse_of_session_exits_with_2(box):
    for arguments in ([], ["frobnicate"], ["show"], ["stop"], ["stop", "--all", "work"], ["list", "extra"]):
        result = box.run("session", *arguments)
        assert result.returncode == 2, arguments
        assert result.stderr


def test_stop_returns_once_all_is_gone(box):
    for name in "abcd":
        box.sh("mkdir -p ~/locked/in && chmod 0 ~/locked; trap '' TERM; sleep 99 &", "-s", name)
    assert box.on_disk()
    assert box.json("session", "stop", "a", "c", status=0) == {"ok": True, "stopped": ["a", "c"]}
    assert box.session_names() == ["b", "d"]
    assert sorted(box.json("session", "stop", "--all", status=0)["stopped"]) == ["b", "d"]
    assert (box.running("sleep 99"), box.on_disk()) == ([], [])
    assert box.json("session", "stop", "--all", status=0) == {"ok": True, "stopped": []}


def test_stop_goes_on_past_an_unknown_name(box):
    box.sh("true", "-s", "work")
    assert box.run("session", "stop", "ghost", "work").returncode == 1
    assert box.session_names() == []


def test_stop_follows_no_link_out_of_the_scratch_directory(box):
    precious = box.write(box.home / "precious/file", "kept")
    box.sh(f"ln -s {precious.parent} ~/link", "-s", "work")
    box.out("session", "stop", "work")
    assert precious.read_text() == "kept"


def test_stopping_a_session_tells_its_clients(box):
    client = box.start("echo ready; sleep 99", "-s", "work")
    box.out("session", "stop", "work")
    assert b"stopped" in client.communicate(timeout=PATIENCE)[1]
    assert client.returncode == 125


def test_commands_racing_a_stop_never_hang(box):
    for _ in range(5):
        box.sh("true", "-s", "work")
        racers = [box.spawn("session", "stop", "work"), *(box.spawn("exec", "-s", "work", "true") for _ in range(3))]
        assert {status for status, _ in finish(racers)} <= {0, 125}
    box.sh("true", "-s", "work")
    assert box.session_names() == ["work"]


# Idling and dying


def test_an_idle_session_ends_with_its_jobs(box):
    box.sh("setsid sleep 99 &", "-s", "work", env=SHORT_TTL)
    wait_until(lambda: not box.processes(), "the session to end")
    assert box.on_disk() == []
    assert box.session_names() == []


def test_a_busy_session_outlasts_one_that_is_only_looked_at(box):
    busy = box.start("echo ready; cat", "-s", "busy", env=SHORT_TTL)
    box.sh("true", "-s", "idle", env=SHORT_TTL)
    wait_until(lambda: box.session_names() == ["busy"], "the idle session to end")
    assert busy.communicate(b"alive", PATIENCE)[0] == b"alive"
    wait_until(lambda: not box.session_names(), "the other session to end")


def pid_of(box, victim, bystanders=()):
    """On e2b, init_pid is the helper's. box-init is in the stand-in's sandbox."""
    if (box.backend, victim) != ("e2b", "init"):
        return box.session("work")[f"{victim}_pid"]
    inits = {pid for pid, line in box.processes().items() if line.startswith("/.box/box-init --remote")}
    [pid] = inits.difference(bystanders)
    return pid


@pytest.mark.parametrize(("victim", "number"), [("keeper", 9), ("keeper", 15), ("init", 9)])
def test_a_killed_session_leaves_nothing(box, victim, number):
    box.sh("echo kept >~/note", "-s", "bystander")
    bystanders = set(box.processes()), set(box.on_disk())
    client = box.start("touch ~/old; setsid sleep 99 & echo ready; sleep 99", "-s", "work")
    doomed = set(box.processes()) - bystanders[0]

    os.kill(pid_of(box, victim, bystanders[0]), number)

    assert client.wait(PATIENCE) == 125
    wait_until(lambda: set(box.processes()) <= bystanders[0], "every process of the session to end")
    # An exiting process drops off that list while it still has its locks and cgroups, which a sweep would pass over.
    wait_until(lambda: not any(map(is_alive, doomed)), "them to finish exiting")
    assert box.session_names() == ["bystander"]
    box.sh("true", "-s", "next")
    box.out("session", "stop", "next")
    wait_until(lambda: set(box.on_disk()) == bystanders[1], "the leftovers to go")
    box.sh("test ! -e ~/old", "-s", "work")
    assert box.sh("cat ~/note", "-s", "bystander") == "kept\n"


def test_a_killed_session_frees_its_place_and_its_name(box):
    box.env["BOX__LIMITS__MAX_SESSIONS"] = 1
    for name in ("first", "second", "second"):
        box.sh("test ! -e ~/old && touch ~/old", "-s", name)
        keeper = box.session(name)["keeper_pid"]
        os.kill(keeper, signal.SIGKILL)
        wait_until(lambda keeper=keeper: not is_alive(keeper), "the keeper to die")


@pytest.mark.users("user")  # it waits out a grace period
@pytest.mark.not_on("kubernetes", reason="the test cannot signal a process of the node's")
def test_a_timeout_holds_when_box_init_is_stuck(box):
    client = box.spawn("exec", "-s", "work", "--timeout", 2, "sleep", 99)
    await_start_or_timeout(box, client)
    os.kill(pid_of(box, "init"), signal.SIGSTOP)
    wait_until(lambda: not box.running("sleep 99"), "the command to end")
    assert client.wait(PATIENCE) == 124
