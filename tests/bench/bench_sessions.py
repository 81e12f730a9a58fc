"""2,000 sessions at once: what each costs while it is idle, and what they add to another start."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from bench_exec import TRUE, box_exec, bubblewrap
from measure import Report, command, context_switches, medians, plain_box, proc_number, pss_mib

SESSIONS = 2000
ROUNDS = 100
IDLE_SECONDS = 5


def start_times(box):
    """The seconds of a one-off command, of a session's first command, of a later one, and of bubblewrap."""
    fresh = (box_exec(box, "-s", f"fresh{number}") for number in range(ROUNDS + 1))
    starts = list(fresh)
    sides = box_exec(box), lambda: starts.pop()(), box_exec(box, "-s", "s0"), bubblewrap(box)
    times = medians(*sides, rounds=ROUNDS)
    for number in range(ROUNDS + 1):
        command([box.bin / "box", "session", "stop", f"fresh{number}"], box.env)()
    return times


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
        report.at_most("each: PSS, keeper and box-init", pss_mib(pids) / SESSIONS, 1, "MiB", f"page tables {tables:.2f}")
    except LookupError:
        print("  PSS is not measured, since only root may read box-init's")
    before, began = context_switches(pids), time.monotonic()
    while time.monotonic() < began + IDLE_SECONDS:
        box_exec(box, "-s", "passing")()
        box.out("session", "stop", "passing")
    minutes = (time.monotonic() - began) / 60
    rate = (context_switches(pids) - before) / SESSIONS / minutes
    report.at_most("each: wake-ups as others come and go", rate, 12, "/min", "a timer gives 1 on average")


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
