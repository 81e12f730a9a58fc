"""What a hard quota costs dd, and what one greedy tenant costs 199 others, on XFS and ext4.

It runs in the machine of tests/vm/run, unless $BOX_TEST_VOLUMES names volumes here. The tenants need nsjail on PATH.
"""

import concurrent.futures
import contextlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time

from harness import PROJECT, VOLUMES
from langbot_client import Server, context, grant, namespace
from measure import Report, command, medians, plain_box

DD_MIB, DD_ROUNDS = 64, 21
TENANTS, ROUNDS = int(os.environ.get("BENCH_TENANTS", "200")), 3
DISK_MIB, ENTRIES, MEMORY_MIB, PIDS, GRANT_SECONDS = 16, 500, 64, 32, 290

# Each stops at four times its limit, should that not hold. The files stay while the later ones run.
EXCESSES = {
    "inodes": f"rm -rf ./*; : >big; n=0; while [ $n -lt {4 * ENTRIES} ]; do true >$((n += 1)) || exit; done",
    "disk": f"dd if=/dev/zero of=big bs=4k count={4 * DISK_MIB * 256}",
    "memory": f"dd if=/dev/zero of=/dev/null bs={4 * MEMORY_MIB}M count=1",
    "processes": f"trap wait EXIT; for n in $(seq {4 * PIDS}); do sleep 2 & done",
    # The control: it shows what any busy neighbour costs on this machine.
    "a processor": "timeout 4 sh -c 'while :; do :; done' || { echo spun >&2; false; }",
}
SIGNS = {
    "inodes": ("No space", "quota"),
    "disk": ("No space", "quota"),
    "memory": ("memory", "Killed"),
    "processes": ("fork",),
    "a processor": ("spun",),
}


def writing(box, report):
    def dd(name, mib):
        words = ["dd", "if=/dev/zero", "of=big", "bs=1M", f"count={mib}", "conv=fsync", "status=none"]
        return ["exec", "-s", name, "--", *words]

    for name, flags in {"capped": ["--disk", 2 * DD_MIB], "free": []}.items():
        box.sh("true", "-s", name, "-w", box.mkdir(box.data / name), *flags)
    sides = (command([box.bin / "box", *dd(name, DD_MIB)], box.env) for name in ("capped", "free"))
    capped, free = medians(*sides, rounds=DD_ROUNDS)
    report.at_least(
        "dd, capped / uncapped", free / capped, 0.95, detail=f"{DD_MIB / capped:.0f} / {DD_MIB / free:.0f} MiB/s"
    )
    result = box.json(*dd("capped", 4 * DD_MIB))
    assert result["limit_hit"] == "disk", result
    report.at_most("Overshoot", max(0, (box.data / "capped/big").stat().st_size - (2 * DD_MIB << 20)), 0, "B")


class Tenants:
    """Number 0 is the greedy one. It has a connection of its own, for a thread of its own."""

    def __init__(self, box):
        policy = {"required": True, "memory_mb": MEMORY_MIB, "pids_limit": PIDS, "workspace_quota_mb": DISK_MIB}
        # Under emulation, showing readiness takes longer than it is trusted by default.
        policy["readiness_cache_sec"] = 300
        limits = {"max_sessions": TENANTS + 1, "max_workspace_entries": ENTRIES}
        box.write(box.config, json.dumps({"box": {"backend": "nsjail", "admission": policy, "limits": limits}}))
        self.server = Server(box, token="0123456789abcdef" * 2)
        self.client, self.greedy = self.server.connect(), self.server.connect(context("ws-0"))
        self.greedy_files = box.workspace / "tenants" / namespace(self.greedy.context)
        self.others, self.failures, self.commands, self.granted = range(1, TENANTS), [], 0, None
        self.turns = itertools.cycle(self.others)
        for number in range(TENANTS):
            self.keep_granted()
            result = self.client.result(self.start(number, f"echo {number} >own"))
            assert result["exit_code"] == 0, result

    def keep_granted(self):
        if self.granted and time.monotonic() - self.granted < GRANT_SECONDS / 3:
            return
        self.granted = time.monotonic()
        for number in range(TENANTS):
            self.client.call("box_upsert_sandbox_admission_grant", grant(f"ws-{number}", ttl=GRANT_SECONDS))

    def start(self, number, script):
        return self.client.start("box_exec", {"session_id": "global", "cmd": script}, context=context(f"ws-{number}"))

    def start_work(self, number):
        """It writes, and lists all that it can see of its own files and the greedy one's."""
        return self.start(
            number, f"read n <own && echo $n >own && echo $n >/tmp/own && echo $n * /tmp/* {self.greedy_files}/*"
        )

    def check_work(self, number, call):
        answer = self.client.answer(call)
        self.commands += 1
        if answer["code"] or answer["data"]["stdout"].strip() != f"{number} own /tmp/own {self.greedy_files}/*":
            self.failures.append(answer)

    def time_one(self):
        number, start = next(self.turns), time.perf_counter()
        self.check_work(number, self.start_work(number))
        return time.perf_counter() - start

    def work_at_once(self):
        for number, call in [(number, self.start_work(number)) for number in self.others]:
            self.check_work(number, call)

    def exceed(self, kind):
        result = self.greedy.call("box_exec", {"session_id": "global", "cmd": EXCESSES[kind], "timeout_sec": 120})
        # bash tries a refused fork again, so that excess may end well.
        assert result["exit_code"] or result["limit_hit"] == "pids", (kind, result)
        assert any(sign in result["stderr"] for sign in SIGNS[kind]), (kind, result)


def sharing(box, report):
    tenants = Tenants(box)
    quiet, loud = [], {kind: [] for kind in EXCESSES}
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        tenants.work_at_once()
        for kind in [*EXCESSES] * ROUNDS:
            tenants.keep_granted()
            quiet += [tenants.time_one() for _ in range(20)]
            excess = pool.submit(tenants.exceed, kind)
            while not excess.done():
                loud[kind].append(tenants.time_one())
            excess.result()
        excesses = pool.map(tenants.exceed, EXCESSES)
        tenants.work_at_once()
        list(excesses)
    live = [line for line in box.processes().values() if "nsjail" in line.partition(" ")[0]]
    report.at_least("Sandboxes at once", len(live), TENANTS, "")
    files = list(tenants.greedy_files.iterdir())
    report.at_most("The greedy one's files", len(files), ENTRIES, "")
    report.at_most("Their size", sum(path.stat().st_size for path in files) / 2**20, DISK_MIB, "MiB")
    detail = f"of {tenants.commands} commands {tenants.failures[:1] or ''}"
    report.at_most("Others' failures, or foreign files seen", len(tenants.failures), 0, "", detail)
    for kind, times in loud.items():
        beside, alone = statistics.median(times), statistics.median(quiet)
        detail = f"{beside * 1e3:.0f} / {alone * 1e3:.0f} ms, of {len(times)} commands"
        report.at_most(f"Warm command while it fills {kind}", beside / alone, 2, detail=detail)
    tenants.server.stop()


def main():
    if not VOLUMES:
        argv = [PROJECT / "tests/vm/run", "-s", "quota-bench", "--seconds", "3600", "tests/bench/bench_quota.py"]
        return subprocess.run(argv, check=False).returncode
    nsjail, status = shutil.which("nsjail"), 0
    if not nsjail:
        print("tenants: skipped, since there is no nsjail on PATH")
    for volume in VOLUMES:
        report = Report(f"Hard quotas on {volume}")
        with contextlib.closing(plain_box(volume=volume)) as box:
            writing(box, report)
        if nsjail:
            with contextlib.closing(plain_box(volume=volume)) as box:
                box.env["PATH"] += ":" + os.path.dirname(nsjail)
                sharing(box, report)
        status |= report.status
    return status


if __name__ == "__main__":
    sys.exit(main())
