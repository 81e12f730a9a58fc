"""What is particular to the e2b backend, against the stand-in: the service, the connection and the files."""

import json
import os
import random
import signal
import socket
import stat
import subprocess
import time

import pytest

from e2b_standin import API_KEY, Fault
from harness import PATIENCE, files_holding, read_until, send, wait_until

pytestmark = [pytest.mark.backends("e2b"), pytest.mark.users("user")]
both_users = pytest.mark.users("root", "user")

S = ("-s", "s")
CREATE = "POST (/v2)?/sandboxes "


def refused(box, *flags, **options):
    failure = box.json("exec", *flags, "-c", "touch ran", status=125, **options)
    assert failure["hint"]
    wait_until(lambda: not (box.e2b.sandboxes or box.processes() or box.on_disk()), "everything to go")
    assert not (box.workspace / "ran").exists()
    return failure


def remote(box, path=""):
    """The sandbox's own copy. A change to it is like one by a background job."""
    [sandbox] = box.e2b.sandboxes.values()
    return sandbox.root / "workspace" / path


def box_init(box, role):
    [pid] = (pid for pid, line in box.processes().items() if line.startswith(f"/.box/box-init {role}"))
    return pid


def tree(root):
    def describe(path):
        mode = path.lstat().st_mode
        return oct(mode), os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None

    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


def traffic(box):
    """How many bytes have gone to and from the sandbox since the last call."""
    count = box.e2b.bytes_from_envd + sum(len(request.body) for request in box.e2b.requests)
    box.e2b.requests.clear()
    box.e2b.bytes_from_envd = 0
    return count


# The service


def test_a_sandbox_is_made_as_asked_and_deleted(box):
    box.sh("true")
    box.sh("true", "--network", "on", env={"BOX__E2B__TEMPLATE": "custom"})
    box.sh("true", "--image", "custom", env={"BOX__E2B__TEMPLATE": "missing"})
    asked = [(made.request["templateID"], made.request["allow_internet_access"]) for made in box.e2b.created]
    assert asked == [("base", False), ("custom", True), ("custom", False)]
    wait_until(lambda: not box.e2b.sandboxes, "the deletions")


def test_the_config_beats_e2b_s_variables(box):
    box.write(box.config, json.dumps({"box": {"e2b": {"api_key": API_KEY, "api_url": box.e2b.url + "/"}}}))
    assert box.sh("echo ran", env={"E2B_API_KEY": "wrong", "E2B_API_URL": box.e2b.url + "/wrong"}) == "ran\n"


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"E2B_API_KEY": "e2b_wrong"}, "refused the API key"),
        ({"E2B_API_KEY": None}, "no API key"),
        ({"E2B_API_KEY": "e2b_a\r\nX-Other: b"}, "characters"),
        ({"BOX__E2B__TEMPLATE": "missing"}, "'missing' not found"),
        ({"E2B_API_URL": "file:///dev/null"}, "neither a domain nor"),
    ],
    ids=["wrong-key", "no-key", "two-lines", "template", "scheme"],
)
def test_a_bad_setting_is_named(box, env, cause):
    assert cause in refused(box, env=env)["error"]


@pytest.mark.parametrize("variable", ["E2B_API_URL", "E2B_SANDBOX_URL"])
def test_an_address_where_nothing_listens_is_named(box, variable):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        failure = refused(box, env={variable: f"http://127.0.0.1:{closed.getsockname()[1]}"})
    assert variable in failure["hint"]


def test_a_writable_file_cannot_be_mounted(box):
    file = box.write(box.data / "shared/file", "text")
    assert refused(box, "--mount", f"{file}:/file:rw")["code"] == "bad_mount"
    assert box.sh("cat /opt/name", "--mount", f"{file}:/opt/name") == "text"


def test_doctor_pays_only_for_the_backend_in_use(box):
    findings = box.json("doctor", env={"BOX__BACKEND": "host"})["backends"]
    assert [finding["code"] for finding in findings if finding["name"] == "e2b"] == ["not_tried"]
    assert box.e2b.requests == []


@pytest.mark.parametrize("is_old", [False, True], ids=["current", "old"])
def test_retries_leave_one_sandbox(box, is_old):
    box.e2b.is_old = is_old
    create = "POST /sandboxes " if is_old else CREATE
    box.e2b.faults += [Fault(create, 429), Fault(create, 504, has_effect=True), Fault("DELETE", 503)]
    box.sh("true", *S)
    assert (len(box.e2b.created), len(box.e2b.sandboxes)) == (1 + is_old, 1)
    box.out("session", "stop", "s")
    assert not box.e2b.sandboxes


def test_a_creation_that_never_answers_leaves_nothing(box):
    box.e2b.faults.append(Fault(CREATE, 503, times=99, has_effect=True))
    assert "503" in refused(box)["error"]
    assert len(box.e2b.created) == 1


def creations(box):
    return [request for request in box.e2b.requests if request.method == "POST" and request.path.endswith("/sandboxes")]


def test_should_retry_beats_the_status(box):
    box.e2b.faults.append(Fault(CREATE, 503, headers={"Should-Retry": "false"}))
    assert "503" in refused(box)["error"] and len(creations(box)) == 1
    box.e2b.faults.append(Fault(CREATE, 409, times=2, headers={"should-retry": "True"}))
    box.sh("true")
    assert len(creations(box)) == 4


@pytest.mark.parametrize(("status", "cause"), [(403, "team"), (409, "conflicts"), (422, "could not process")])
def test_a_refusal_is_not_blamed_on_the_template(box, status, cause):
    box.e2b.faults.append(Fault(CREATE, status, message="its own words"))
    failure = refused(box)
    assert cause in failure["error"] and "its own words" in failure["error"]
    assert "template" not in failure["error"] + failure["hint"]


def test_limits_are_asked_for_and_reported_as_they_came_out(box):
    def unenforced(*flags):
        return {"memory", "cpus"} & set(box.json("exec", *flags, "-c", "true", status=0)["unenforced"])

    limits = ("--memory", "1100", "--cpus", "4.5")
    assert unenforced("--image", "resizable", *limits) == set()
    assert box.e2b.created[0].request.items() >= {"memoryMB": 1024, "cpuCount": 4}.items()
    assert unenforced(*limits) == {"memory", "cpus"}
    assert len({request.headers["Idempotency-Key"] for request in creations(box)}) == 3
    assert unenforced("--image", "resizable") == {"memory", "cpus"}
    assert "cpuCount" not in box.e2b.created[2].request


def test_the_plan_s_longest_life_is_named_as_the_cause(box):
    process = box.start("echo ready; sleep 99", *S)
    box.e2b.faults.append(Fault("POST .*/timeout", 400, times=99, message="Max instance length exceeded"))
    box.e2b.end(box.e2b.created[0].id)
    assert b"1 hour (Hobby) or 24" in process.communicate(timeout=PATIENCE)[1]


def test_the_key_goes_to_the_control_plane_alone(box):
    box.write(box.config, json.dumps({"box": {"e2b": {"api_key": API_KEY}}}))
    seen = box.sh("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; true", *S)
    seen += json.dumps([box.session("s"), box.processes()]) + box.out("config")
    assert API_KEY not in seen
    for request in box.e2b.requests:
        assert (API_KEY in f"{request.path} {request.headers} {request.body}") != request.to_envd
    assert not files_holding(box.data, API_KEY.encode()) and not files_holding(box.runtime, API_KEY.encode())


def test_a_killed_keeper_s_sandbox_is_deleted(box):
    box.sh("true", *S)
    os.kill(box.session("s")["keeper_pid"], signal.SIGKILL)
    wait_until(lambda: not box.e2b.sandboxes, "the deletion")


def test_only_renewals_keep_a_sandbox_alive(box):
    box.sh("true", *S)
    [sandbox] = box.e2b.created
    first_end = sandbox.expires
    wait_until(lambda: sandbox.expires > first_end, "a renewal")
    lifetimes = [json.loads(request.body)["timeout"] for request in box.e2b.requests if not request.to_envd]
    assert set(lifetimes) == {60}


def test_a_sandbox_that_e2b_ends_is_reported_and_replaced(box):
    process = box.start("echo ready; sleep 99", *S)
    box.e2b.end(box.e2b.created[0].id)
    assert b"E2B has ended it" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 125
    assert box.sh("echo again", *S) == "again\n"


def test_output_that_waits_for_files_outlives_the_sandbox(box):
    box.write("drain.py", "import fcntl, termios\nwhile any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))): pass")
    process = box.start("echo ready; read line; seq 100000; python3 drain.py && echo taken >&2; sleep 99", *S)
    os.kill(box_init(box, "--files"), signal.SIGSTOP)
    send(process, b"\n")
    read_until(process.stderr, b"taken\n")
    box.e2b.end(box.e2b.created[0].id)
    output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 125 and output == b"".join(b"%d\n" % (number + 1) for number in range(100000))


def test_a_stuck_box_init_is_not_waited_for(box):
    box.sh("true", *S)
    os.kill(box_init(box, "--remote"), signal.SIGSTOP)
    assert "box-init no longer answers" in box.json("session", "stop", "s", status=1)["error"]
    assert not box.e2b.sandboxes


def test_a_slow_last_transfer_is_waited_for(box):
    box.sh("true", *S)
    box.write(remote(box, "late"), "kept")
    files = box_init(box, "--files")
    os.kill(files, signal.SIGSTOP)
    process = box.spawn("session", "stop", "s")
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(11)  # longer than a stuck box-init is given
    os.kill(files, signal.SIGCONT)
    assert process.wait(PATIENCE) == 0 and (box.workspace / "late").read_text() == "kept"


# The connection


def test_broken_connections_lose_and_repeat_nothing(box):
    process = box.start("echo ready; cat")
    for number, fault in enumerate([{"has_effect": True}, {"status": 504, "has_effect": True}, {}, {"status": 429}]):
        box.e2b.faults.append(Fault("SendInput", **fault))
        box.e2b.cut_streams()
        send(process, b"%d\n" % number)
        assert read_until(process.stdout, b"\n") == b"%d\n" % number
    assert process.communicate(b"last", PATIENCE) == (b"last", b"")
    assert not any(fault.times for fault in box.e2b.faults)


def test_a_warm_command_opens_no_stream(box):
    box.sh("true", *S)
    traffic(box)
    box.write("in", "text")
    box.sh("cp in out", *S)
    assert (box.workspace / "out").read_text() == "text"
    assert {request.path for request in box.e2b.requests if request.to_envd} == {"/process.Process/SendInput"}


def test_a_waiting_command_s_sandbox_is_not_polled(box):
    process = box.start("echo ready; cat", *S)
    traffic(box)
    time.sleep(2.5)  # longer than the rest between two rounds
    assert traffic(box) == 0
    assert process.communicate(timeout=PATIENCE) == (b"", b"")


def test_a_transfer_outlasts_broken_connections(box):
    content = random.Random(1).randbytes(6 << 20)
    box.sh("true", *S)
    box.write("in", content)
    process = box.spawn("exec", *S, "cp", "in", "out")
    while process.poll() is None:
        traffic(box)
        wait_until(
            lambda: process.poll() is not None or box.e2b.bytes_from_envd > 2 << 20 or len(box.e2b.requests) > 12,
            "progress",
        )
        box.e2b.cut_streams()
    assert process.communicate() == (b"", b"") and (box.workspace / "out").read_bytes() == content


# Files


@both_users
def test_changes_of_every_kind_go_both_ways(box):
    names = ["two words", "-dash", "line\nbreak", "张三", os.fsdecode(b"\xff"), "back\\slash", "d/" * 60 + "n" * 200]
    for name in [*names, "gone/file", "to-file/file", "to-directory", "mode"]:
        box.write(name, os.fsencode(name))
    box.write("tool", "#!/bin/sh\n", 0o750)
    (box.workspace / "link").symlink_to("tool")
    box.sh("true", *S)
    assert tree(remote(box)) == tree(box.workspace)
    script = """
        set -e; find . -type f -exec sh -c 'echo more >>"$1"' - {} ';'
        rm -r gone to-file to-directory; touch to-file; mkdir -m 700 to-directory; chmod 600 mode
        ln -sf mode link; ln tool hard; touch to-directory/inside
    """
    assert box.run("exec", *S, "-c", script, check=True).stderr == ""
    expected = tree(remote(box))
    assert tree(box.workspace) == expected and "gone" not in expected
    assert {path.lstat().st_uid for path in box.workspace.rglob("*") if path.name != "link"} == {box.uid}
    (box.workspace / "to-directory/inside").unlink()
    (box.workspace / "to-directory").rmdir()
    box.write("to-directory", "a file again")
    (box.workspace / "to-file").unlink()
    box.write("to-file/inside", "")
    (box.workspace / "mode").chmod(0o755)
    (box.workspace / names[2]).unlink()
    expected = tree(box.workspace)
    assert box.run("exec", *S, "true", check=True).stderr == ""
    assert tree(remote(box)) == tree(box.workspace) == expected


def test_a_change_that_keeps_size_and_time_is_seen(box):
    for name in "ab":
        os.utime(box.write(name, name), (1, 1))
    box.sh("mv b a", *S)
    assert (box.workspace / "a").read_text() == "b"
    os.utime(box.write("a", "c"), (1, 1))
    assert box.sh("cat a", *S) == "c"


def test_an_unchanged_workspace_of_ten_thousand_files_is_not_transferred(box):
    content = random.Random(1)
    for number in range(10000):
        box.write(f"{number // 100}/{number}", content.randbytes(100))
    assert box.sh("find . -type f | wc -l", *S, timeout=120) == "10000\n"
    traffic(box)
    box.sh("true", *S)
    assert traffic(box) < 4000
    box.write("0/0", "new")
    assert box.sh("cat 0/0", *S) == "new"
    assert sum(len(request.body) for request in box.e2b.requests) < 6000


def test_a_conflict_keeps_both_versions_and_says_so(box):
    for name in ("both", "same", "removed-here", "removed-there", "folder/old"):
        box.write(name, "old")
    box.sh("true", *S)
    for name in ("both", "same", "removed-here", "folder/new"):
        box.write(remote(box, name), "sandbox")
    remote(box, "removed-there").unlink()
    for name, text in {"both": "host", "same": "sandbox", "removed-there": "host"}.items():
        box.write(name, text)
    for name in ("removed-here", "folder/old"):
        (box.workspace / name).unlink()
    (box.workspace / "folder").rmdir()
    result = box.run("exec", *S, "-c", "cat both both.conflict-* removed-here removed-there folder/*", check=True)
    assert result.stdout == "hostsandboxsandboxhostsandbox"
    assert sorted(line.split()[2] for line in result.stderr.splitlines()) == [
        f"/workspace/{name}" for name in ("both", "removed-here", "removed-there")
    ]
    assert tree(remote(box)) == tree(box.workspace)


def test_a_change_during_an_upload_is_not_overwritten(box):
    box.write("file", "old")
    box.sh("true", *S)
    box.write("file", "h" * 99)
    box.e2b.faults.append(fault := Fault("SendInput.*(aGho){20}", 429, times=6))
    process = box.spawn("exec", *S, "true")
    wait_until(lambda: fault.times < 6, "the upload")
    box.write(remote(box, "file"), "sandbox")
    fault.times = 0
    assert b"conflict: /workspace/file" in process.communicate(timeout=PATIENCE)[1]
    assert sorted(path.read_text() for path in box.workspace.iterdir()) == ["h" * 99, "sandbox"]


def test_stopping_fetches_what_a_job_wrote_last(box):
    box.sh("true", *S)
    box.write(remote(box, "late"), "kept")
    box.out("session", "stop", "s")
    assert (box.workspace / "late").read_text() == "kept"


def test_stopping_sends_nothing(box):
    box.sh("true", *S)
    os.truncate(box.write("huge", ""), 5 << 30)
    box.out("session", "stop", "s")


def test_an_upload_that_fails_midway_brings_nothing_back(box):
    box.write("large", "old")
    box.sh("true", *S)
    box.run(f"--pid={box_init(box, '--files')}", "--fsize=1000", program="/usr/bin/prlimit", check=True)
    for name, text in {"large": "x" * 2000, "removed": "small", "changed": "small"}.items():
        box.write(name, text)
    for _ in range(2):
        result = box.run("exec", *S, "true")
        assert (result.returncode, "cannot write /workspace/large in the sandbox" in result.stderr) == (125, True)
    assert (box.workspace / "large").stat().st_size == 2000
    (box.workspace / "removed").unlink()
    for name in ("large", "changed"):
        box.write(name, "new")
    result = box.run("exec", *S, "-c", "cat *", check=True)
    assert (result.stdout, result.stderr) == ("newnew", "")


def test_nothing_is_sent_through_a_symlink_that_could_not_be_fetched(box):
    box.mkdir("folder")
    assert box.run("exec", *S, "-c", "rmdir folder; ln -s /tmp folder; truncate -s 5G huge").returncode == 125
    box.write("folder/new", "text")
    box.sh("rm huge", *S)
    assert (box.workspace / "folder/new").read_text() == "text"


def doom_last_fetch(box):
    box.sh("true", *S)
    box.write(remote(box, "late"), "lost")
    os.truncate(remote(box, "late"), 5 << 30)


@pytest.mark.parametrize("which", ["s", "--all"])
def test_stopping_fails_if_the_last_changes_cannot_be_fetched(box, which):
    doom_last_fetch(box)
    failure = box.json("session", "stop", which, status=1)
    assert failure["code"] == "session_lost" and "may be lost: cannot synchronise" in failure["error"]
    assert not box.e2b.sandboxes and not (box.workspace / "late").exists()
    assert "sync" in box.out("log", "--kind", "file")
    assert "lost" not in box.run("exec", *S, "true").stderr


def test_a_loss_that_nobody_saw_is_told_once_to_the_next_command(box):
    doom_last_fetch(box)
    os.kill(box.session("s")["keeper_pid"], signal.SIGTERM)
    wait_until(lambda: not box.processes(), "the session to end")
    assert ["may be lost" in box.run("exec", *S, "true").stderr for _ in range(2)] == [True, False]


def test_the_disk_reserve_is_reported_as_not_holding(box):
    assert "disk_reserve" not in box.json("exec", *S, "-c", "true")["unenforced"]
    assert box.session("s")["limits"]["disk_reserve"] == "none"
    for command in (["doctor"], ["session", "show", "s"]):
        assert "reserve of free disk space does not hold" in box.out(*command)
    assert "reserve" not in box.out("doctor", env={"BOX__LIMITS__DISK_RESERVE_MB": 0})


@both_users
def test_links_are_never_followed_and_special_files_stay(box):
    outside = box.write(box.home / "outside/secret", "secret").parent
    (box.workspace / "out").symlink_to(outside)
    box.mkdir("swapped")
    assert box.run("exec", *S, "cat", "out/secret").returncode == 1
    (box.workspace / "swapped").rmdir()
    (box.workspace / "swapped").symlink_to(outside)
    box.write(remote(box, "swapped/secret"), "changed")
    box.sh("rm out; mkdir out; echo changed >out/secret; mkfifo fifo; touch setuid; chmod 6755 setuid", *S)
    assert tree(outside) == {"secret": ("0o100644", b"secret")}
    assert (box.workspace / "out/secret").read_text() == "changed\n"
    assert (box.workspace / "setuid").stat().st_mode == 0o100755
    assert not (box.workspace / "fifo").exists()


def test_too_much_to_fetch_fails_the_command_but_not_the_session(box):
    result = box.run("exec", *S, "truncate", "-s", "5G", "huge")
    assert (result.returncode, "4 GiB" in result.stderr, os.listdir(box.workspace)) == (125, True, [])
    box.write("note", "sent")
    assert box.sh("rm huge; cat note", *S) == "sent"


def test_read_only_mounts_go_one_way_and_writable_ones_both(box):
    fixed, shared = box.write(box.data / "fixed/file", "host", 0o600).parent, box.mkdir(box.data / "shared")
    mounts = ("--mount", f"{fixed}:/workspace/fixed", "--mount", f"{shared}:/data/shared:rw")
    assert box.sh("cp fixed/file /data/shared; ! echo changed >fixed/file", *S, *mounts) == ""
    assert (shared / "file").read_text() == "host"
    remote(box, "fixed/file").chmod(0o644)
    remote(box, "fixed/file").write_text("changed")
    box.sh("true", *S)
    assert (tree(fixed), os.listdir(box.workspace)) == ({"file": ("0o100600", b"host")}, [])
