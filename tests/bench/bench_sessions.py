"""2,000 sessions at once: what each costs while it is idle, and what they add to another start."""

import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from bench_exec import TRUE, box_exec, bubblewrap
from measure import Report, command, context_switches, plain_box, proc_number, pss_mib

SESSIONS = 2000
ROUNDS = 100
IDLE_SECONDS = 30
SETTLING_SECONDS = 0.02  # the kernel clears up after a sandbox in the background


def start_times(box):
    """The seconds of a one-off command, of a session's first command, of a later one, and of bubblewrap."""
    stop = command([box.bin / "box", "session", "stop", "fresh"], box.env)
    start = box_exec(box, "-s", "fresh")
    sides = box_exec(box), start, box_exec(box, "-s", "s0"), bubblewrap(box)
    samples = [[] for _ in sides]
    for _ in range(ROUNDS):
        for side, times in zip(sides, samples, strict=True):
            time.sleep(SETTLING_SECONDS)
            began = time.perf_counter()
            side()
            times.append(time.perf_counter() - began)
        stop()
    return [statistics.median(times) for times in samples]


def fill(box, report):
    def start(number):
        argv = [box.bin / "box", "exec", "-s", f"s{number}", "--", *TRUE]
        return subprocess.run(argv, env=box.env, stdin=subprocess.DEVNULL, check=False).returncode

    with ThreadPoolExecutor(16) as pool:
        failures = sum(status != 0 for status in pool.map(start, range(SESSIONS)))
    sessions = box.json("session", "list", timeout=600)["sessions"]
    report.at_most("failures, started 16 at a time", max(failures, SESSIONS - len(sessions)), 0, "")
    return [session[role] for session in sessions for role in ("keeper_pid", "init_pid")]


def idling(box, report, pids):
    try:
        tables = sum(proc_number(pid, "status", "VmPTE") for pid in pids) / 1024 / SESSIONS
        report.at_most(
            "each: PSS, keeper and box-init", pss_mib(pids) / SESSIONS, 1, "MiB", f"page tables {tables:.2f}"
        )
    except LookupError:
        print("  PSS is not measured, since only root may read box-init's")
    time.sleep(2)
    before, began = context_switches(pids), time.monotonic()
    while time.monotonic() < began + IDLE_SECONDS:
        box_exec(box, "-s", "passing")()
        box.out("session", "stop", "passing")
    minutes = (time.monotonic() - began) / 60
    rate = (context_switches(pids) - before) / SESSIONS / minutes
    report.at_most("each: wake-ups as others come and go", rate, 3, "/min", "a keeper looks once a minute")


def main():
    report = Report(f"{SESSIONS} sessions")
    box = plain_box()
    box.env |= {"BOX__LIMITS__MAX_SESSIONS": str(2 * SESSIONS), "BOX__SESSION_TTL_SEC": "1800"}
    try:
        *alone, peer_alone = start_times(box)
        idling(box, report, fill(box, report))
        *crowded, peer_crowded = start_times(box)
        for name, now, before in zip(["one-off", "a session's start", "in a session"], crowded, alone, strict=True):
            detail = f"{now * 1e3:.2f} / {before * 1e3:.2f} ms; bwrap {peer_crowded / peer_alone:.2f} x"
            report.at_most(f"{name}, beside them / alone", now / before, 1.1, detail=detail)
        box.out("session", "stop", "--all", timeout=900)
    finally:
        box.close()
    return report.status


if __name__ == "__main__":
    sys.exit(main())
