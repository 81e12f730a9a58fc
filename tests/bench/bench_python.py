"""A command in a running sandbox from Python, beside what a Python program pays to run bubblewrap."""

import asyncio
import os
import subprocess
import sys

from bench_exec import ROUNDS, TRUE, bubblewrap_argv
from harness import PROJECT
from measure import Report, medians, plain_box

sys.path.insert(0, str(PROJECT / "python"))

from box_sandbox import AsyncSandbox, Sandbox


def compare(report, name, run_ours, run_theirs):
    ours, theirs = medians(run_ours, run_theirs, rounds=ROUNDS)
    report.at_most(f"{name} / bwrap", ours / theirs, 0.8, detail=f"{ours * 1e3:.2f} / {theirs * 1e3:.2f} ms")


def blocking(report, bwrap):
    def ours():
        assert sandbox.exec(TRUE).ok

    with Sandbox() as sandbox:
        compare(report, "warm exec", ours, lambda: subprocess.run(bwrap, capture_output=True, check=True))


def with_asyncio(report, bwrap):
    async def ours():
        assert (await sandbox.exec(TRUE)).ok

    async def theirs():
        process = await asyncio.create_subprocess_exec(*bwrap, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        await process.communicate()
        assert process.returncode == 0

    sandbox, loop = AsyncSandbox(), asyncio.new_event_loop()
    run = loop.run_until_complete
    compare(report, "warm exec, asyncio", lambda: run(ours()), lambda: run(theirs()))
    run(sandbox.close())
    loop.close()


def main():
    report, box = Report("Python"), plain_box()
    try:
        bwrap = bubblewrap_argv(box)
        os.environ.clear()
        os.environ.update(box.env)
        blocking(report, bwrap)
        with_asyncio(report, bwrap)
    finally:
        box.close()
    return report.status


if __name__ == "__main__":
    sys.exit(main())
