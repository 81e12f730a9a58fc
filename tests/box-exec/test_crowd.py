"""Among many sessions a start visits none of the others, and yet the limit holds and leftovers go."""

import os
import re
import signal
import time

import pytest

from harness import is_alive, proc_file, wait_until

pytestmark = pytest.mark.users("user")
CROWD = 66


def start(box, name):
    return box.json("exec", "-s", name, "--", "true")


def test_a_crowd(box):
    """One test, since gathering the crowd takes most of its time."""
    box.env["BOX__LIMITS__MAX_SESSIONS"] = str(CROWD + 1)
    for number in range(CROWD):
        assert start(box, f"s{number}")["ok"]
    oldest, newest = (box.session(name)["keeper_pid"] for name in ("s0", f"s{CROWD - 1}"))

    def others_sleep_through_a_start():
        before = [re.findall(rb"ctxt_switches.*", proc_file(pid, "status")) for pid in (oldest, newest)]
        box.sh("sleep 0.3", "-s", "passing")
        box.out("session", "stop", "passing")
        return before == [re.findall(rb"ctxt_switches.*", proc_file(pid, "status")) for pid in (oldest, newest)]

    wait_until(others_sleep_through_a_start, "the keepers to stay asleep")

    assert start(box, "last")["ok"]
    assert start(box, "too-many")["code"] == "capacity_exceeded"

    its_init = box.session(f"s{CROWD - 1}")["init_pid"]
    os.kill(newest, signal.SIGKILL)
    wait_until(lambda: not is_alive(newest) and not is_alive(its_init), "the sandbox to die")
    stamp = box.data / ".box/swept"

    def start_ten_seconds_after_a_sweep():
        os.utime(stamp, (time.time() - 11,) * 2)
        box.sh("true")

    start_ten_seconds_after_a_sweep()
    wait_until(lambda: len(list(box.data.glob(".box/sandboxes/*"))) == CROWD, "the killed keeper's directory to go")
    wait_until(lambda: len(list(box.runtime.glob("*.sock"))) == CROWD, "its socket to go")
    assert start(box, "in-its-place")["ok"]

    box.out("session", "stop", "--all")
    assert not (box.runtime / "crowd").exists()
    wait_until(lambda: not box.processes(), "the sessions to end")
    os.utime(stamp)
    box.sh("true")
    wait_until(lambda: not stamp.exists(), "every start to sweep again")
