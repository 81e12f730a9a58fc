"""`make soak`: many checked commands over 64 sessions, while clients, keepers and servers are killed at random.

Lanes run side by side. Each has its own sessions and random numbers, and kills only what is its own, so it knows which
of its results may be failures. $SOAK_COMMANDS sets the size, and $SOAK_SEED the choices; the timing is not repeatable.
"""

import collections
import concurrent.futures
import contextlib
import json
import os
import random
import re
import signal
import threading
import time
from pathlib import Path

import harness
import mcp_server
from harness import PATIENCE, is_alive, proc_file, wait_until
from langbot_client import Server, context, namespace

COMMANDS = int(os.environ.get("SOAK_COMMANDS", "100000"))
SEED = os.environ.get("SOAK_SEED", "1")
# The heap can keep some 400 KiB of freed output for a while. The least leak, 32 bytes in each command, is twice this
# by the fourth sample of a whole run.
MEMORY_SLACK_KIB = 1024


class Session:
    """Its commands count themselves in its /tmp, which shows one that ran twice or not at all, or a lost sandbox."""

    def __init__(self, name):
        self.name = name
        self.counts = {0}

    def command(self, chance):
        self.word, self.code = f"{chance.getrandbits(64):x}", chance.choice([0, 0, 0, 3])
        self.width = chance.choice([16] * 9 + [3000])
        return (
            "n=0; [ -s /tmp/n ] && read n </tmp/n; n=$((n + 1)); echo $n >/tmp/n; "
            f"printf '%s %{self.width}s\\n' $n {self.word}; echo e{self.word} >&2; exit {self.code}"
        )

    def check(self, result, killed):
        """A command that finds its keeper dead runs in a new sandbox."""
        count, _, word = result["stdout"].removesuffix("\n").partition(" ")
        found = word, result["stderr"].strip(), result["exit_code"]
        assert found == (self.word.rjust(self.width), f"e{self.word}", self.code), (self.name, result)
        assert int(count) - 1 in self.counts | ({0} if killed else set()), (self.name, count, self.counts)
        self.counts = {int(count)}

    def lose(self):
        self.counts = {0, 1}


class Lane:
    def __init__(self, soak, name, sessions):
        self.soak, self.box = soak, soak.box
        self.chance = random.Random(f"{SEED}/{name}")
        self.sessions = [Session(f"{name}-{number}") for number in range(sessions)]
        self.tally = collections.Counter()

    def run(self, commands):
        goal = self.tally["commands"] + commands
        try:
            while self.tally["commands"] < goal and not self.soak.failed.is_set():
                self.step()
        except BaseException:
            self.soak.failed.set()
            raise

    def kill(self, kind, pid):
        """At some moment of the work that has just been started."""
        time.sleep(self.chance.random() ** 2 / 50)
        os.kill(pid, signal.SIGKILL)
        self.tally[f"{kind} killed"] += 1
        wait_until(lambda: not is_alive(pid), f"one of the {kind} to die")

    def show(self, session):
        return self.box.session(session.name)

    def aim(self, session):
        """Returns a function that kills the session's keeper or its init, and waits for the end of both."""
        shown = self.show(session)
        kind = self.chance.choice(["keeper", "keeper", "init"])
        self.soak.note_cgroups(shown["sandbox_id"])

        def fire():
            self.kill(f"{kind}s", shown[f"{kind}_pid"])
            wait_until(lambda: not is_alive(shown["keeper_pid"]) and not is_alive(shown["init_pid"]), "both to end")

        return fire

    def excuse(self, killed, failure):
        assert killed, f"a failure that no kill explains: {failure}"
        self.tally["failures after a kill"] += 1


class LangBotLane(Lane):
    """Each step runs one command in each of its sessions, all at once."""

    def __init__(self, soak, name, sessions, server):
        super().__init__(soak, name, sessions)
        self.context = context(name)
        self.connect(server)

    def connect(self, server):
        self.server, self.client = server, server.connect(self.context)

    def show(self, session):
        return self.box.json("session", "show", "--tenant", namespace(self.context), session.name, status=0)

    def start_all(self):
        orders = ({"session_id": session.name, "cmd": session.command(self.chance)} for session in self.sessions)
        return [self.client.start("box_exec", order) for order in orders]

    def run_all(self, victim=None):
        fire = self.aim(victim) if victim else None
        numbers = self.start_all()
        if victim:
            fire()
        for session, number in zip(self.sessions, numbers, strict=True):
            answer = self.client.answer(number)
            if answer["code"] == 0 and not (session is victim and answer["data"]["exit_code"] == 128 + signal.SIGKILL):
                session.check(answer["data"], session is victim)
            else:
                self.excuse(session is victim, answer)
        assert not self.client.answers, "answers that nobody asked for"
        self.tally["commands"] += len(numbers)
        if victim:
            victim.lose()

    def drop_client(self):
        """The connection goes with commands under way. They do not count themselves, since they may yet run."""
        for session in self.sessions[:4]:
            self.client.start("box_exec", {"session_id": session.name, "cmd": "seq 20000"})
        time.sleep(self.chance.random() / 200)
        self.client.close()
        self.tally["connections dropped"] += 1
        self.connect(self.server)

    def relay_messages(self):
        session = self.chance.choice(self.sessions).name
        self.client.call("box_start_managed_process", {"session_id": session, "spec": {"command": "cat"}})
        relay = self.client.relay(session)
        for number in range(10):
            text = json.dumps({"jsonrpc": "2.0", "id": number, "result": self.chance.randbytes(3**number).hex()})
            relay.send(text)
            assert relay.recv() == text
            self.tally["relayed MCP messages"] += 1
        relay.shutdown()
        self.client.call("box_stop_managed_process", {"session_id": session})

    def upset(self):
        self.run_all(self.chance.choice(self.sessions))

    def step(self):
        self.run_all()
        if self.chance.random() < 0.25:
            self.chance.choice([self.upset, self.upset, self.drop_client, self.relay_messages])()

    def check_descriptors(self):
        """A keeper that has served for long holds no more than a new one, but for a client that is just leaving."""
        new = Session("new")
        self.client.call("box_exec", {"session_id": new.name, "cmd": "true"})
        self.run_all()
        most = descriptors(self.show(new)["keeper_pid"]).total() + 2
        for session in self.sessions:
            settle(self.show(session)["keeper_pid"], lambda held: held.total() <= most)

    def delete_sessions(self):
        for session in self.client.call("box_get_sessions")["sessions"]:
            self.client.call("box_delete_session", {"session_id": session["session_id"]})


class DoomedLane(LangBotLane):
    """Its server is killed. The other server is not, or its memory would show nothing."""

    def upset(self):
        shown = [self.show(session) for session in self.sessions]
        for session in shown:
            self.soak.note_cgroups(session["sandbox_id"])
        self.start_all()
        self.kill("LangBot servers", self.server.process.pid)
        wait_until(lambda: not any(is_alive(session["keeper_pid"]) for session in shown), "the server's keepers to end")
        self.client.close()
        self.soak.reap(self.server.process)
        self.connect(Server(self.box))
        for session in self.sessions:
            session.counts = {0}


class ShellLane(Lane):
    """box exec, box call and box mcp call."""

    def __init__(self, soak, name, sessions):
        super().__init__(soak, name, sessions)
        self.script = self.box.write(self.box.root / "server/mcp_server.py", mcp_server.SOURCE)
        self.box.out("mcp", "add", "srv", "--mount", self.script.parent, "--", "python3", "-S", self.script)

    def ask(self, *args, stdin=None, meanwhile=None):
        process = self.box.spawn(*args)
        if meanwhile:
            meanwhile()
        output, complaint = process.communicate(json.dumps(stdin).encode() if stdin else b"", PATIENCE)
        self.soak.reap(process)
        assert output, (args, process.returncode, complaint)
        return json.loads(output)

    def call(self, tool, session, **arguments):
        result = self.ask("call", tool, "-s", session.name, stdin=arguments)
        assert result["ok"], (tool, result)
        self.tally["commands" if tool == "exec" else "file tool calls"] += 1
        return result

    def execute(self, session, fire=None):
        result = self.ask("exec", "--json", "-s", session.name, "-c", session.command(self.chance), meanwhile=fire)
        if "exit_code" in result and not (fire and result["exit_code"] == 128 + signal.SIGKILL):
            session.check(result, bool(fire))
        else:
            self.excuse(fire, result)
        self.tally["commands"] += 1

    def execute_once(self, _):
        once = Session("once")
        once.check(self.ask("exec", "--json", "-c", once.command(self.chance)), killed=False)
        self.tally["commands"] += 1

    def use_files(self, session):
        path, word = f"{session.name}.txt", f"{self.chance.getrandbits(64):x}"
        self.call("write", session, path=path, content=f"old {word}")
        self.call("edit", session, path=path, old_string="old", new_string="new")
        assert self.call("exec", session, command=f"cat {path}; printf ' seen' >>{path}")["stdout"] == f"new {word}"
        assert self.call("read", session, path=path)["content"] == f"new {word} seen"
        assert [match["content"] for match in self.call("grep", session, pattern=word)["matches"]] == [
            f"new {word} seen"
        ]
        assert self.call("glob", session, pattern=path)["matches"] == [f"/workspace/{path}"]

    def call_server(self, _, fire=None):
        word = f"{self.chance.getrandbits(64):x}"
        result = self.ask("mcp", "call", "srv", "echo", json.dumps({"text": word}), "--json", meanwhile=fire)
        if result["ok"]:
            assert result["content"] == [{"type": "text", "text": word}], result
        else:
            self.excuse(fire, result)
        self.tally["MCP calls"] += 1

    def kill_keeper(self, session):
        self.execute(session)
        self.execute(session, self.aim(session))
        session.lose()

    def kill_client(self, session):
        process = self.box.spawn("exec", *self.chance.choice([(), ("-s", session.name)]), "--", "sleep", "987")
        self.kill("clients", process.pid)
        self.soak.reap(process)
        self.soak.note_cgroups()
        wait_until(lambda: not self.box.running("sleep 987"), "a killed client's command to end")

    def kill_server(self, session):
        self.call_server(session)
        processes = self.box.processes().items()
        [supervisor] = [pid for pid, line in processes if "--supervisor" in line]
        [server] = [pid for pid, line in processes if line.endswith(f"python3 -S {self.script}")]
        kind, pid = self.chance.choice([("MCP supervisors", supervisor), ("MCP servers", server)])
        self.soak.note_cgroups()
        self.call_server(session, lambda: self.kill(kind, pid))
        wait_until(lambda: not is_alive(server), "the server to end")
        # The supervisor may hand the next call to the server before it hears of that death.
        self.call_server(session, lambda: None)

    def step(self):
        weights = {self.execute: 70, self.execute_once: 6, self.use_files: 8, self.call_server: 20}
        weights |= {self.kill_keeper: 3, self.kill_client: 3, self.kill_server: 2}
        [action] = self.chance.choices(list(weights), list(weights.values()))
        action(self.chance.choice(self.sessions))


def descriptors(pid):
    """What they lead to, without the inodes' numbers."""
    kinds = collections.Counter()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            kinds[re.sub(r":\[\d+\]", "", os.readlink(link))] += 1
    return kinds


def settle(pid, few_enough):
    """Waits for a process to close what it is done with."""
    try:
        wait_until(lambda: few_enough(descriptors(pid)))
    except AssertionError:
        raise AssertionError(f"{harness.command_line(pid)} still holds {descriptors(pid)}") from None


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
        self.shares = dict.fromkeys(self.steady, 0.475) | {self.doomed: 0.02, ShellLane(self, "shell", 8): 0.03}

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
        """Returns the memory of the server that is never killed."""
        with concurrent.futures.ThreadPoolExecutor(len(self.shares)) as pool:
            runs = [pool.submit(lane.run, commands * share) for lane, share in self.shares.items()]
            try:
                for run in runs:
                    run.result()
            except KeyboardInterrupt:
                self.failed.set()
                raise
        self.note_cgroups()
        memory = memory_kib(self.server.process.pid)
        print(f"{self.tally()['commands']} commands; the server has {memory} KiB", flush=True)
        return memory

    def stop(self):
        for lane in (*self.steady, self.doomed):
            lane.check_descriptors()
            lane.delete_sessions()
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
            *(box.root / "tmp").iterdir(),
            *(path for path in box.workspace.rglob("*") if path.is_file() and not path.match("shell-?.txt")),
            *(path for path in self.cgroups if Path(path).exists()),
            *(line for line in proc_file("self", "mountinfo").decode().splitlines() if str(box.root) in line),
        ]


def soak_in(box):
    soak, started = Soak(box), time.monotonic()
    memory = [soak.run(COMMANDS / 5) for _ in range(5)]
    soak.stop()
    for name, count in sorted(soak.tally().items()):
        print(f"{count:8} {name}")
    assert not soak.leftovers(), soak.leftovers()
    # The least of two, since a buffer may not have been given back yet.
    assert min(memory[-2:]) <= memory[0] + MEMORY_SLACK_KIB, f"the server's memory grew: {memory}"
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
