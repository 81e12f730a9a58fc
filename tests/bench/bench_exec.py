"""The cost of a command, of a session and of relaying output, beside bubblewrap and a plain pipe."""

import contextlib
import ctypes
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from harness import wait_until
from measure import Report, command, context_switches, medians, peak_rss_mib, peer, plain_box, pss_mib

ROUNDS = 300
SESSIONS = 500
BACK_TO_BACK = 200
IDLE_SESSIONS = 20
IDLE_SECONDS = 5
PR_SET_CHILD_SUBREAPER = 36
GIB = 1 << 30
TRUE = ["sh", "-c", "true"]


def box_exec(box, *flags):
    return command([box.bin / "box", "exec", *flags, "--", *TRUE], box.env)


def bubblewrap_argv(box):
    """The same view of the files as box gives, with neither seccomp nor limits."""
    argv = [peer("bwrap", "bubblewrap"), "--unshare-all", "--ro-bind", "/usr", "/usr"]
    for path in filter(os.path.exists, ["/bin", "/sbin", "/lib", "/lib64"]):
        argv += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", box.workspace, "/workspace"]
    return [*argv, "--chdir", "/workspace", *TRUE]


def bubblewrap(box):
    return command(bubblewrap_argv(box), box.env)


def session_pids(box, name):
    session = box.session(name)
    return [session["keeper_pid"], session["init_pid"]]


def starting(box, report):
    result = box.json("exec", "--", *TRUE, status=0)
    print(f"  backend {result['backend']}, unenforced {result['unenforced']}, stand-ins {result['stand_ins']}")
    for name, flags, target in [("one-off", [], 0.95), ("in a session", ["-s", "warm"], 0.45)]:
        ours, theirs = medians(box_exec(box, *flags), bubblewrap(box), rounds=ROUNDS)
        report.at_most(f"{name} / bwrap", ours / theirs, target, detail=f"{ours * 1e3:.2f} / {theirs * 1e3:.2f} ms")


def box_call(box, text):
    request = box.write(box.root / f"request-{len(text)}", json.dumps({"command": text, "timeout_sec": 120}))
    return command([box.bin / "box", "call", "exec"], box.env, request)


def calling(box, report):
    ours, theirs = medians(box_call(box, "true"), bubblewrap(box), rounds=ROUNDS)
    report.at_most(
        "box call exec, warm / bwrap", ours / theirs, 0.7, detail=f"{ours * 1e3:.2f} / {theirs * 1e3:.2f} ms"
    )


def peak_while_cleaning(box, text):
    printed = box.workspace / "printed"
    client = box.spawn("call", "exec")
    client.stdin.write(
        json.dumps({"command": f"{text}; touch printed; while [ -e printed ]; do sleep 0.1; done"}).encode()
    )
    client.stdin.close()
    wait_until(printed.exists)
    peak = peak_rss_mib([client.pid])
    printed.unlink()
    client.wait()
    return peak


def cleaning(box, report):
    shapes = {
        "frames": r"yes $'\e[32m50%\e[0m\n\e[2Kb\e[A' | tr '\n' '\r'",
        "lines": r"yes $'\e[1mCompiling\e[0m some-crate v1.2.3'",
        "one line": r"yes | tr '\n' x",
    }
    for name, source in shapes.items():
        small, large = (f"{source} | head -c {mib}M" for mib in (10, 100))
        short, long = medians(box_call(box, small), box_call(box, large), rounds=3)
        report.at_most(f"cleaning {name}: 100 / 10 MiB", long / short, 12, detail=f"{long:.2f} / {short:.2f} s")
        low, high = peak_while_cleaning(box, small), peak_while_cleaning(box, large)
        report.at_most(f"cleaning {name}: memory, 100 / 10 MiB", high / low, 1.5, detail=f"{high:.1f} / {low:.1f} MiB")


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def back_to_back(box, report):
    """A keeper tidies up after its reply. This process adopts the keepers, so that a run ends when the last has."""

    def repeated(side, cpu_seconds):
        def run():
            before = children_cpu_seconds()
            for _ in range(BACK_TO_BACK):
                side()
            with contextlib.suppress(ChildProcessError):
                while True:
                    os.wait()
            cpu_seconds.append(children_cpu_seconds() - before)

        return run

    our_cpu, their_cpu = [], []
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)) == 0
    ours, theirs = medians(repeated(box_exec(box), our_cpu), repeated(bubblewrap(box), their_cpu), rounds=5)
    prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))
    cpu_ratio = statistics.median(our_cpu) / statistics.median(their_cpu)
    detail = f"{ours:.2f} / {theirs:.2f} s; processor time {cpu_ratio:.2f} x"
    report.at_most(f"{BACK_TO_BACK} back to back / bwrap", ours / theirs, 1.1, detail=detail)


def logging(box, report):
    on, off = medians(box_exec(box, "-s", "warm"), box_exec(box, "-s", "warm", "--no-log"), rounds=ROUNDS)
    report.at_most("in a session, log on / off", on / off, 1.1, detail=f"{on * 1e3:.2f} / {off * 1e3:.2f} ms")


def idling(box, report):
    box_exec(box, "-s", "idle")()
    pids = session_pids(box, "idle")
    time.sleep(0.5)
    before = context_switches(pids)
    time.sleep(IDLE_SECONDS)
    report.at_most(f"idle session: wake-ups in {IDLE_SECONDS} s", context_switches(pids) - before, 0, "")
    try:
        alone = pss_mib(pids)
    except LookupError:
        print("  idle session: PSS is not measured, since only root may read box-init's")
        return
    # The first session bears all of the programs' code, which is in memory once however many there are.
    for number in range(1, IDLE_SESSIONS):
        box_exec(box, "-s", f"idle{number}")()
        pids += session_pids(box, f"idle{number}")
    detail = f"each of {IDLE_SESSIONS}; one alone has {alone:.2f} MiB"
    report.at_most("idle session: PSS, keeper and box-init", pss_mib(pids) / IDLE_SESSIONS, 1, "MiB", detail)


def crowding(box, report):
    """The two timings cannot take turns, so each takes turns with a bare shell, which shows the machine's drift."""

    def start(number):
        argv = [box.bin / "box", "exec", "-s", f"s{number}", "--", *TRUE]
        return subprocess.run(argv, env=box.env, stdin=subprocess.DEVNULL, check=False).returncode

    box.env |= {"BOX__LIMITS__MAX_SESSIONS": str(SESSIONS), "BOX__SESSION_TTL_SEC": "900"}
    sides = box_exec(box, "-s", "s0"), command(["/bin/sh", *TRUE[1:]], box.env)
    alone, shell_alone = medians(*sides, rounds=ROUNDS)
    with ThreadPoolExecutor(16) as pool:
        failures = sum(status != 0 for status in pool.map(start, range(1, SESSIONS)))
    running = len(box.session_names())
    report.at_most(f"{SESSIONS} sessions: failures", max(failures, SESSIONS - running), 0, "", f"{running} running")
    crowded, shell_crowded = medians(*sides, rounds=ROUNDS)
    detail = f"{crowded * 1e3:.2f} / {alone * 1e3:.2f} ms; a bare shell {shell_crowded / shell_alone:.2f} x"
    report.at_most(f"{SESSIONS} sessions: warm / with one", crowded / alone, 1.5, detail=detail)
    box.out("session", "stop", "--all", timeout=600)


def peak_while_relaying(box, flags, size):
    """The peak resident sizes, summed, of the client, the keeper and box-init once `size` bytes have passed."""
    client = box.spawn("exec", *flags, "-c", f"head -c {size} /dev/zero; exec cat")
    for _ in range(size >> 20):
        assert len(client.stdout.read(1 << 20)) == 1 << 20
    peak = peak_rss_mib(pid for pid, line in box.processes().items() if line != "cat" and not line.startswith("head"))
    client.communicate()
    box.out("session", "stop", "--all")
    return peak


def relaying(box, report):
    def into_sink(source):
        return command(["/bin/bash", "-o", "pipefail", "-c", f"{source} | cat >/dev/null"], box.env)

    produce = f"dd if=/dev/zero bs=1M count={GIB >> 20} status=none"
    for name, flags in [("one-off", []), ("session", ["-s", "relay"])]:
        sides = into_sink(f"box exec {' '.join(flags)} -- {produce}"), into_sink(f"{produce} | cat")
        ours, theirs = medians(*sides, rounds=5)
        detail = f"{1 / ours:.2f} / {1 / theirs:.2f} GiB/s"
        report.at_least(f"stdout, {name}: rate / cat", theirs / ours, 0.5, detail=detail)
        box.out("session", "stop", "--all")
        small, large = (peak_while_relaying(box, flags, size) for size in (GIB // 16, GIB))
        detail = f"{large:.1f} / {small:.1f} MiB"
        report.at_most(f"stdout, {name}: memory, 1 GiB / 64 MiB", large / small, 1.5, detail=detail)


def main():
    report = Report("box exec")
    for part in (starting, calling, back_to_back, logging, idling, relaying, cleaning, crowding):
        box = plain_box()
        try:
            part(box, report)
        finally:
            box.close()
    return report.status


if __name__ == "__main__":
    sys.exit(main())
