"""A one-off command in a systemd login with no delegated cgroup, beside bubblewrap, in the machine of tests/vm/run."""

import subprocess
import sys
from pathlib import Path

from bench_exec import TRUE, box_exec, bubblewrap
from measure import Report, medians, plain_box

ROUNDS = 21
PROJECT = Path(__file__).resolve().parents[2]


def in_guest():
    report = Report("box exec in a systemd login, emulated")
    box = plain_box()
    try:
        result = box.json("exec", "--", *TRUE, status=0)
        report.at_most("limits that no cgroup holds", len(result["unenforced"] + result["stand_ins"]), 0, "")
        ours, theirs = medians(box_exec(box), bubblewrap(box), rounds=ROUNDS)
        report.at_most("one-off / bwrap", ours / theirs, 1.5, detail=f"{ours * 1e3:.0f} / {theirs * 1e3:.0f} ms")
    finally:
        box.close()
    return report.status


def main():
    if sys.argv[1:] == ["in-guest"]:
        return in_guest()
    argv = [PROJECT / "tests/vm/run", "-s", "login-bench", "tests/bench/bench_login.py", "in-guest"]
    return subprocess.run(argv, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
