"""The memory watchdog, where processes change while it measures them. The caps themselves are in test_limits.py."""

import shutil

import pytest

# The child gets the id 20, and stays a zombie until the watchdog has gone on.
SHARER = """
import os, time
while int(open("/proc/loadavg").read().split()[-1]) < 19:
    os.system("")
shared = b"x" * (80 << 20)
if os.fork() == 0:
    time.sleep(0.3)
    os._exit(0)
time.sleep(0.8)
print(os.wait())
"""


@pytest.mark.users("user")
@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_child_that_exits_while_it_is_measured_is_not_charged_for_what_it_shared(box):
    if "memory" not in box.json("exec", "--", "true")["stand_ins"]:
        pytest.skip("a cgroup holds the memory here")
    stall = ["strace", "-f", "-o", "/dev/null", "-P", "20/smaps_rollup", "-e", "inject=openat:delay_enter=400ms"]
    # LeakSanitizer cannot work in a process that is being traced.
    box.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    result = box.json("exec", "--memory", 110, "--", "python3", "-Sc", SHARER, wrapper=stall)
    assert (result["stdout"], result["limit_hit"]) == ("(20, 0)\n", None), result
