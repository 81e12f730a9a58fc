"""Limits on memory, CPU and processes, by whichever means this host gives each user. tests/vm/run tries other hosts.

Every load is bounded, so a limit that fails costs at most 1 GiB, 200 sleeping processes or a few seconds of one CPU.
"""

import contextlib
import functools
import os
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import ENCLOSURES, proc_file, wait_until

pytestmark = pytest.mark.backends(*ENCLOSURES)

CGROUPS = Path("/sys/fs/cgroup")
UNIFIED = (CGROUPS / "cgroup.controllers").exists()
CONTROLLERS = {"memory": "memory", "cpus": "cpu", "pids": "pids"}
STAND_INS = {"memory": "watchdog", "cpus": "none", "pids": "rlimit"}

# It holds the memory, so that a watchdog finds it however loaded the machine is.
HOG = "python3 -Sc 'import time; held = b\"x\" * ({mib} << 20); time.sleep(20)'"
FLOOD = "i=0; while [ $i -lt 200 ]; do sleep 97 & i=$((i + 1)); echo $i; done"
SPIN = "timeout 1.5 sh -c 'while :; do :; done'"


def finding(box, **options):
    return next(backend for backend in box.json("doctor", **options)["backends"] if backend["name"] == box.backend)


def run(box, script, *flags, **options):
    return box.json("exec", *flags, "-c", script, **options)


def cgroups_of(pid):
    """{controller: directory}, for hierarchies that are mounted whole in the usual place."""
    lines = [line.split(":", 2) for line in proc_file(pid, "cgroup").decode().splitlines()]
    return {
        controller: CGROUPS / names / path.lstrip("/")
        for controller in CONTROLLERS.values()
        for _, names, path in lines
        if (names == "" if UNIFIED else controller in names.split(","))
    }


def parent_of(pid):
    return int(proc_file(pid, "stat").rpartition(b") ")[2].split()[1])


def start_sleeper(box, *flags):
    """Starts a one-off sandbox. Returns its client, its keeper's pid, and the cgroups made for it."""
    client = box.spawn("exec", *flags, "--", "sleep", "96")
    (pid,) = wait_until(lambda: box.running("sleep 96"), "the command to start")
    keeper = parent_of(parent_of(pid))
    if box.backend == "nsjail":
        keeper = parent_of(keeper)
    own = cgroups_of(keeper)
    made = {controller: path for controller, path in cgroups_of(pid).items() if path != own[controller]}
    if not made:
        pytest.skip("this user can write no cgroup here")
    assert all(path.is_dir() for path in made.values())
    return client, keeper, made


def wake_ups(pid):
    return [line for line in proc_file(pid, "status").splitlines() if line.startswith(b"voluntary_ctxt")]


def test_doctor_and_results_agree_on_how_limits_are_held(box):
    report = finding(box)
    means = report["limits"]
    if (expected := os.environ.get("BOX_TEST_LIMITS")) and box.uid == os.getuid():
        assert [means[name] for name in CONTROLLERS] == expected.split(","), report
    if box.is_root and not UNIFIED and all(os.access(path, os.W_OK) for path in cgroups_of("self").values()):
        assert means == dict.fromkeys(CONTROLLERS, "cgroup v1")
    weaker = {name for name in CONTROLLERS if not means[name].startswith("cgroup v")}
    assert all(means[name] == STAND_INS[name] for name in weaker)
    for answer in (report, run(box, "true")):
        assert set(answer["unenforced"]) == weaker & {"cpus"}
        assert set(answer["stand_ins"]) == weaker - {"cpus"}
    assert not weaker or any("cgroup" in warning["problem"] and warning["fix"] for warning in report["warnings"])


def test_memory_cap_kills_the_offender_and_the_session_lives_on(box):
    session = ("--session", "s", "--memory", 128)
    assert run(box, "echo kept > /tmp/note; sleep 98 &", *session)["limit_hit"] is None
    bystander = wait_until(lambda: box.running("sleep 98"))
    result = run(box, HOG.format(mib=1024), *session)
    assert (result["exit_code"], result["limit_hit"]) == (137, "memory")
    after = run(box, "cat /tmp/note", *session)
    assert (after["stdout"], after["limit_hit"]) == ("kept\n", None)
    assert box.running("sleep 98") == bystander


def test_memory_cap_holds_a_background_job(box):
    script = f"mkfifo go; (read -r _ < go; {HOG.format(mib=256)}; echo $? > part; mv part status) &"
    box.sh(script, "--session", "s", "--memory", 64)
    (box.workspace / "go").write_text("\n")
    wait_until((box.workspace / "status").exists, "the job to end")
    assert (box.workspace / "status").read_text() == "137\n"


def test_memory_cap_holds_a_process_whose_main_thread_has_exited(box):
    program = """
import ctypes, threading, time
def hog():
    while "zombie" not in open("/proc/self/status").read():
        time.sleep(0.01)
    held = b"x" * (256 << 20)
    time.sleep(20)
threading.Thread(target=hog).start()
ctypes.CDLL(None).pthread_exit(None)
"""
    assert box.json("exec", "--memory", 64, "--", "python3", "-Sc", program)["limit_hit"] == "memory"


def test_memory_cap_counts_files_in_dev_shm(box):
    result = run(box, f"head -c 56M /dev/zero > /dev/shm/file && echo written && {HOG.format(mib=90)}", "--memory", 128)
    assert (result["stdout"], result["exit_code"], result["limit_hit"]) == ("written\n", 137, "memory")


def test_shared_and_reserved_memory_is_not_held_against_a_command(box):
    program = """
import mmap, os, time
reserved = mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE, prot=0)
file = os.open("/dev/shm/file", os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 48 << 20)
mapped = mmap.mmap(file, 0)
for page in range(0, len(mapped), 4096):
    mapped[page] = 1
inherited = b"x" * (40 << 20)
for _ in range(4):
    if os.fork() == 0:
        time.sleep(0.4)
        os._exit(0)
print([os.wait()[1] for _ in range(4)])
"""
    result = box.json("exec", "--memory", 128, "--", "python3", "-Sc", program)
    assert (result["stdout"], result["limit_hit"]) == ("[0, 0, 0, 0]\n", None), result


def test_a_kill_is_not_mistaken_for_a_limit(box):
    result = run(box, "kill -9 $$")
    assert (result["exit_code"], result["limit_hit"]) == (137, None)


def test_process_cap_holds_and_the_session_lives_on(box):
    session = ("--session", "s", "--pids", 32)
    result = run(box, FLOOD, *session)
    assert result["limit_hit"] == "pids"
    assert result["stdout"].split()[-1] == "30"  # box-init and the shell are the other two
    after = box.json("exec", *session, "--", "echo", "alive")
    assert (after["stdout"], after["limit_hit"]) == ("alive\n", None)


def test_process_cap_is_each_sandbox_s_own(box):
    twenty = FLOOD.replace("200", "20")
    for name in ("a", "b"):
        result = run(box, twenty, "--session", name, "--pids", 32)
        assert (result["exit_code"], result["limit_hit"]) == (0, None)


def test_cpu_cap_holds_or_is_reported(box):
    result = run(box, SPIN, "--cpus", 0.1)
    if "cpus" in result["unenforced"]:
        assert finding(box)["limits"]["cpus"] == "none"
    else:
        assert 0 < result["cpu_ms"] < 0.1 * result["duration_ms"] + 100


@pytest.mark.users("root")
@pytest.mark.parametrize("wrapper", [("chrt", "--fifo", "1"), ("prlimit", "--rtprio=1")], ids=["policy", "allowance"])
def test_real_time_scheduling_which_no_cpu_cap_holds_is_not_inherited(box, wrapper):
    if subprocess.run([*wrapper, "true"], check=False, capture_output=True).returncode:
        pytest.skip("this machine gives no real-time scheduling, even to root")
    assert "SCHED_OTHER" in box.sh("chrt --fifo --pid 1 $$; chrt --pid $$", wrapper=wrapper)


def test_an_idle_session_is_not_watched(box):
    box.sh("sleep 0.2 &", "--session", "s")
    session = box.session("s")
    ours = session["keeper_pid"], session["init_pid"]
    # On nsjail, box-init's parent is nsjail, which has a timer of its own.
    wait_until(lambda: box.processes().keys() == {*ours, parent_of(ours[1])}, "the job to end")

    def is_still():
        before = {pid: wake_ups(pid) for pid in ours}
        box.sh("sleep 0.3")  # three of a watchdog's longest pauses
        return all(wake_ups(pid) == count for pid, count in before.items())

    wait_until(is_still, "the session to stop waking")


@pytest.mark.users("root")
def test_read_only_cgroups_leave_the_stand_ins(box):
    remount = 'for m in $(findmnt -nlo TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro "$m" || exit; done'
    wrapper = ("unshare", "--mount", "sh", "-c", remount + '; exec "$@"', "sh")
    report = finding(box, wrapper=wrapper)
    assert report["usable"] and report["limits"] == STAND_INS
    assert any("Read-only file system" in warning["problem"] for warning in report["warnings"])
    result = run(box, HOG.format(mib=1024), "--memory", 128, wrapper=wrapper)
    assert (result["exit_code"], result["limit_hit"]) == (137, "memory")
    assert (result["unenforced"], result["stand_ins"]) == (["cpus"], ["memory", "pids"])
    result = run(box, FLOOD, "--pids", 32, wrapper=wrapper)
    assert (result["stdout"].split()[-1], result["limit_hit"]) == ("30", "pids")


def try_to_remove(cgroup):
    with contextlib.suppress(OSError):
        cgroup.rmdir()
    return not cgroup.exists()


@contextlib.contextmanager
def v1_parent(box):
    """Cgroups beneath the suite's own, given to the user, and a wrapper that starts a program in them."""
    parents = {controller: path / f"test-{uuid.uuid4().hex}" for controller, path in cgroups_of("self").items()}
    if len(parents) < len(CONTROLLERS) or not all(os.access(path.parent, os.W_OK) for path in parents.values()):
        pytest.skip("the suite cannot make cgroups here")
    with contextlib.ExitStack() as stack:
        for path in parents.values():
            path.mkdir()
            stack.callback(wait_until, functools.partial(try_to_remove, path), f"{path} to empty")
            box.own(path)
            box.own(path / "tasks")
        (parents["memory"] / "memory.limit_in_bytes").write_text("128M")
        (parents["cpu"] / "cpu.cfs_quota_us").write_text("50000")
        (parents["pids"] / "pids.max").write_text("24")
        joins = "".join(f"echo 0 > {path}/tasks && " for path in parents.values())
        yield ("sh", "-c", joins + 'exec "$@"', "sh")


def in_scope(box, *properties):
    """A wrapper that starts a program in a new systemd scope."""
    if not UNIFIED:
        pytest.skip("this host has no cgroup v2 controllers")
    start = ("systemd-run", "--system" if box.is_root else "--user", "--quiet", "--scope")
    wrapper = ("env", f"XDG_RUNTIME_DIR=/run/user/{box.uid}", *start, *(f"--property={each}" for each in properties))
    if box.run("--version", wrapper=wrapper).returncode:
        pytest.skip("systemd gives this user no scope to start box in")
    return wrapper


@pytest.fixture
def tight_parent(box):
    """A wrapper that starts box in a cgroup of 128 MiB, half a CPU and 24 processes."""
    if not UNIFIED:
        with v1_parent(box) as wrapper:
            yield wrapper
        return
    yield in_scope(box, "MemoryMax=128M", "MemorySwapMax=0", "CPUQuota=50%", "TasksMax=24")


def test_limits_are_never_looser_than_those_box_was_started_under(box, tight_parent):
    generous = ("--memory", 2048, "--cpus", 2, "--pids", 500)
    result = run(box, HOG.format(mib=512), *generous, wrapper=tight_parent)
    assert (result["exit_code"], result["limit_hit"], result["stand_ins"]) == (137, "memory", [])
    result = run(box, FLOOD, *generous, wrapper=tight_parent)
    assert 10 < int(result["stdout"].split()[-1]) < 24
    result = run(box, SPIN, *generous, wrapper=tight_parent)
    assert "cpus" in result["unenforced"] or result["cpu_ms"] < 0.5 * result["duration_ms"] + 150


def test_sandboxes_that_start_together_in_a_delegated_cgroup_all_stay_in_it(box):
    script = "cat /proc/self/cgroup; for i in 1 2 3 4 5 6; do box exec -- sleep 95 & done; wait"
    shell = box.spawn("-c", script, program="/bin/sh", wrapper=in_scope(box, "Delegate=yes"))
    scope = CGROUPS / shell.stdout.readline().decode().strip().removeprefix("0::/")
    wait_until(lambda: len(box.running("sleep 95")) == 6, "the commands to start")
    made = {cgroups_of(pid)["memory"] for pid in box.running("sleep 95")}
    assert [(path.parent, (path / "memory.max").read_text()) for path in made] == [(scope, f"{512 << 20}\n")] * 6
    os.killpg(shell.pid, signal.SIGKILL)


def scopes_of_sleepers(box, wrapper, between=":"):
    """The scopes of two sandboxes that one shell starts in turn, after a third has come and gone."""
    script = f"box exec -- true; box exec -s a --detach j sleep 93; {between}; box exec -s b --detach j sleep 94"
    assert box.run("-ec", script, program="/bin/sh", wrapper=wrapper).returncode == 0
    pids = [wait_until(lambda n=n: box.running(f"sleep {n}"), "the job to start")[0] for n in (93, 94)]
    return [cgroups_of(pid)["memory"].parent for pid in pids]


def test_sandboxes_from_one_cgroup_share_one_copy_of_its_limits(box):
    first, second = scopes_of_sleepers(box, in_scope(box, "MemoryMax=300M"))
    assert first == second and first.name.startswith("box-shared-")
    assert (first / "memory.max").read_text() == f"{300 << 20}\n"


def test_a_shared_scope_is_not_joined_once_the_caller_s_limits_are_tighter(box):
    manager = "--system" if box.is_root else "--user"
    tighten = f'systemctl {manager} set-property --runtime "$(basename "$(cat /proc/self/cgroup)")" MemoryMax=200M'
    scopes = scopes_of_sleepers(box, in_scope(box, "MemoryMax=300M"), tighten)
    assert [int((scope / "memory.max").read_text()) >> 20 for scope in scopes] == [300, 200]


def test_only_the_first_start_runs_busctl(box):
    in_scope(box)
    box.sh("true")
    result = run(box, "true", env={"PATH": str(box.bin)})
    assert (result["exit_code"], result["stand_ins"]) == (0, [])


@pytest.mark.users("root")
def test_a_cgroup_that_cannot_be_emptied_leaves_the_stand_ins(box):
    """unshare stays outside the PID namespace, so cgroup.subtree_control could only answer EBUSY."""
    report = finding(box, wrapper=(*in_scope(box, "Delegate=yes"), "unshare", "--pid", "--fork", "--mount-proc"))
    assert report["usable"] and report["limits"] == STAND_INS
    assert any("processes that cannot be moved" in warning["problem"] for warning in report["warnings"])


def test_cgroups_have_the_limits_and_go_with_the_sandbox(box):
    client, _, made = start_sleeper(box, "--memory", 96, "--cpus", 0.25, "--pids", 17)
    expected = {
        "memory.max": str(96 << 20),
        "memory.swap.max": "0",
        "memory.oom.group": "0",
        "memory.limit_in_bytes": str(96 << 20),
        "memory.memsw.limit_in_bytes": str(96 << 20),
        "cpu.max": "25000 100000",
        "cpu.cfs_quota_us": "25000",
        "pids.max": "17",
    }
    found = {file.name: file for path in made.values() for file in path.iterdir() if file.name in expected}
    assert found
    assert {name: file.read_text().strip() for name, file in found.items()}.items() <= expected.items()
    client.terminate()
    wait_until(lambda: not box.processes(), "the sandbox to end")
    assert not any(path.exists() for path in made.values())


def test_a_killed_keeper_s_cgroups_go_at_the_next_start(box):
    _, keeper, made = start_sleeper(box)
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: not box.processes(), "the sandbox to end")

    def are_swept():
        box.sh("true")
        return not any(path.exists() for path in made.values())

    wait_until(are_swept, "the cgroups to be removed")
