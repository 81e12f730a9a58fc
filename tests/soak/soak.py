"""`make soak`: many checked commands over 70 sessions, while clients, keepers and servers are killed at random.

Lanes run side by side. Each has its own sessions and random numbers, and kills only what is its own, so it knows which
of its results may be failures. $SOAK_COMMANDS sets the size, and $SOAK_SEED the choices; the timing is not repeatable.
"""

import collections
import concurrent.futures
import contextlib
import json
import os
import re
import threading
import time
from pathlib import Path

from feature_lanes import CheckpointLane, GatewayLane, ImageLane, NetworkLane
from lanes import DoomedLane, LangBotLane, ShellLane, descriptors, settle

import harness
import images
from harness import proc_file, wait_until
from langbot_client import Server

COMMANDS = int(os.environ.get("SOAK_COMMANDS", "100000"))
# The heap can keep some 400 KiB of freed output for a while. The least leak, 32 bytes in each command, is twice this
# by the fourth sample of a whole run.
MEMORY_SLACK_KIB = 1024


def memory_kib(pid):
    return int(re.search(rb"RssAnon:\s*(\d+)", proc_file(pid, "status"))[1])


class Soak:
    def __init__(self, box):
        self.box, self.failed, self.cgroups = box, threading.Event(), set()
        box.env["TMPDIR"] = str(box.mkdir(box.root / "tmp"))
        # A lane that has done its share waits for the slowest, and its sessions must not expire meanwhile.
        box.write(box.config, "box: {session_ttl_sec: 86400, limits: {max_sessions: 128}}\n")
        self.server = Server(box)
        self.steady = [LangBotLane(self, name, 24, self.server) for name in ("left", "right")]
        # The server has opened all that it keeps only once it has answered.
        for lane in self.steady:
            lane.client.call("box_get_sessions")
        self.idle_descriptors = descriptors(self.server.process.pid)
        self.doomed = DoomedLane(self, "doomed", 8, Server(box))
        self.gateway = GatewayLane(self, "gateway", 1)
        features = ImageLane(self, "image", 2), NetworkLane(self, "network", 2), CheckpointLane(self, "checkpoint", 1)
        self.shares = dict.fromkeys(self.steady, 0.455) | {self.doomed: 0.02, ShellLane(self, "shell", 8): 0.03}
        self.shares |= dict.fromkeys([self.gateway, *features], 0.01)

    def reap(self, process):
        with process:
            self.box.spawned.remove(process)

    def note_cgroups(self, sandbox="*"):
        """Only a sandbox's own record tells its cgroups from those of other boxes on the machine."""
        for record in self.box.data.glob(f".box/sandboxes/{sandbox}/cgroups.json"):
            with contextlib.suppress(OSError, ValueError):
                self.cgroups.update(json.loads(record.read_text())["cgroups"])

    def tally(self):
        return sum((lane.tally for lane in self.shares), collections.Counter())

    def run(self, commands):
        """Returns the memory of each server that is never killed."""
        with concurrent.futures.ThreadPoolExecutor(len(self.shares)) as pool:
            runs = [pool.submit(lane.run, commands * share) for lane, share in self.shares.items()]
            try:
                for run in runs:
                    run.result()
            except KeyboardInterrupt:
                self.failed.set()
                raise
        self.note_cgroups()
        memory = [memory_kib(server.process.pid) for server in (self.server, self.gateway)]
        print(f"{self.tally()['commands']} commands; the LangBot and MCP servers have {memory} KiB", flush=True)
        return memory

    def stop(self):
        for lane in self.shares:
            lane.finish()
        settle(self.server.process.pid, lambda held: held <= self.idle_descriptors)
        self.server.stop()
        self.doomed.server.stop()
        self.box.out("mcp", "stop", "--all")
        self.box.out("session", "stop", "--all")
        # What a killed keeper leaves is for the next start to remove.
        self.box.sh("true")
        wait_until(lambda: not self.box.processes(), "every process to end")

    def leftovers(self):
        box = self.box
        return [
            *box.on_disk(),
            *images.store_of(box).glob("*/*"),
            *(box.root / "tmp").iterdir(),
            *(path for path in box.workspace.rglob("*") if path.is_file() and not path.match("shell-?.txt")),
            *(path for path in self.cgroups if Path(path).exists()),
            *(line for line in proc_file("self", "mountinfo").decode().splitlines() if str(box.root) in line),
        ]


def soak_in(box):
    soak, started = Soak(box), time.monotonic()
    samples = [soak.run(COMMANDS / 5) for _ in range(5)]
    soak.stop()
    for name, count in sorted(soak.tally().items()):
        print(f"{count:8} {name}")
    assert not soak.leftovers(), soak.leftovers()
    for memory in zip(*samples, strict=True):
        # The least of two, since a buffer may not have been given back yet.
        assert min(memory[-2:]) <= memory[0] + MEMORY_SLACK_KIB, f"a server's memory grew: {memory}"
    print(f"Nothing is left, of {len(soak.cgroups)} cgroups either. It took {time.monotonic() - started:.0f} s.")


def main():
    programs = harness.copy_programs(harness.public_directory())
    try:
        with contextlib.closing(harness.Box(programs, backend="native")) as box:
            soak_in(box)
    finally:
        harness.remove_tree(programs)


if __name__ == "__main__":
    main()
