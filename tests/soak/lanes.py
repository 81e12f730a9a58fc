"""What every lane of the soak test does, and the lanes of LangBot and of the shell."""

import collections
import contextlib
import json
import os
import random
import re
import signal
import time
from pathlib import Path

import harness
import mcp_server
from harness import PATIENCE, is_alive, wait_until
from langbot_client import Server, context, namespace

SEED = os.environ.get("SOAK_SEED", "1")


class Session:
    """Its commands count themselves in its /tmp, which shows one that ran twice or not at all, or a lost sandbox."""

    def __init__(self, name):
        self.name = name
        self.counts = {0}

    def command(self, chance, widths=(16,) * 9 + (3000,)):
        self.word, self.code = f"{chance.getrandbits(64):x}", chance.choice([0, 0, 0, 3])
        self.width = chance.choice(widths)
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

    def finish(self):
        """Checks and ends what is the lane's own."""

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

    def finish(self):
        self.check_descriptors()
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


class CommandLane(Lane):
    """Runs box's commands one at a time, chosen by its weights()."""

    flags = ()  # of its sandboxes
    wrapper = ()

    def ask(self, *args, stdin=None, meanwhile=None):
        process = self.box.spawn(*args, wrapper=self.wrapper)
        if meanwhile:
            meanwhile()
        output, complaint = process.communicate(json.dumps(stdin).encode() if stdin else b"", PATIENCE)
        self.soak.reap(process)
        assert output, (args, process.returncode, complaint)
        return json.loads(output)

    def interrupt(self, kind, *args):
        """Kills `box ARGS`, which may have finished by then."""
        process = self.box.spawn(*args, wrapper=self.wrapper)
        self.kill(kind, process.pid)
        self.soak.reap(process)

    def word(self):
        return f"{self.chance.getrandbits(64):x}"

    def execute(self, session, fire=None):
        result = self.ask(
            "exec", "--json", *self.flags, "-s", session.name, "-c", session.command(self.chance), meanwhile=fire
        )
        if "exit_code" in result and not (fire and result["exit_code"] == 128 + signal.SIGKILL):
            session.check(result, bool(fire))
        else:
            self.excuse(fire, result)
        self.tally["commands"] += 1

    def execute_once(self, _):
        once = Session("once")
        once.check(self.ask("exec", "--json", *self.flags, "-c", once.command(self.chance)), killed=False)
        self.tally["commands"] += 1

    def kill_keeper(self, session):
        self.execute(session)
        self.execute(session, self.aim(session))
        session.lose()

    def kill_hosted(self, name, script, call):
        """Kills an MCP server or its supervisor, during call(fire)."""
        call()
        processes = self.box.processes().items()
        [supervisor] = [pid for pid, line in processes if "--supervisor" in line and name in line.split()]
        [server] = [pid for pid, line in processes if line.endswith(f"python3 -S {script}")]
        kind, pid = self.chance.choice([("MCP supervisors", supervisor), ("MCP servers", server)])
        self.soak.note_cgroups()
        call(lambda: self.kill(kind, pid))
        wait_until(lambda: not is_alive(server), "the server to end")
        # The supervisor may hand the next call to the server before it hears of that death.
        call(lambda: None)

    def step(self):
        weights = self.weights()
        [action] = self.chance.choices(list(weights), list(weights.values()))
        action(self.chance.choice(self.sessions))


class ShellLane(CommandLane):
    """box exec, box call and box mcp call."""

    def __init__(self, soak, name, sessions):
        super().__init__(soak, name, sessions)
        self.script = self.box.write(self.box.root / "server/mcp_server.py", mcp_server.SOURCE)
        self.box.out("mcp", "add", "srv", "--mount", self.script.parent, "--", "python3", "-S", self.script)

    def call(self, tool, session, **arguments):
        result = self.ask("call", tool, "-s", session.name, stdin=arguments)
        assert result["ok"], (tool, result)
        self.tally["commands" if tool == "exec" else "file tool calls"] += 1
        return result

    def use_files(self, session):
        path, word = f"{session.name}.txt", self.word()
        self.call("write", session, path=path, content=f"old {word}")
        self.call("edit", session, path=path, old_string="old", new_string="new")
        assert self.call("exec", session, command=f"cat {path}; printf ' seen' >>{path}")["stdout"] == f"new {word}"
        assert self.call("read", session, path=path)["content"] == f"new {word} seen"
        assert [match["content"] for match in self.call("grep", session, pattern=word)["matches"]] == [
            f"new {word} seen"
        ]
        assert self.call("glob", session, pattern=path)["matches"] == [f"/workspace/{path}"]

    def call_server(self, _, fire=None):
        word = self.word()
        result = self.ask("mcp", "call", "srv", "echo", json.dumps({"text": word}), "--json", meanwhile=fire)
        if result["ok"]:
            assert result["content"] == [{"type": "text", "text": word}], result
        else:
            self.excuse(fire, result)
        self.tally["MCP calls"] += 1

    def kill_client(self, session):
        self.interrupt("clients", "exec", *self.chance.choice([(), ("-s", session.name)]), "--", "sleep", "987")
        self.soak.note_cgroups()
        wait_until(lambda: not self.box.running("sleep 987"), "a killed client's command to end")

    def kill_server(self, session):
        self.kill_hosted("srv", self.script, lambda fire=None: self.call_server(session, fire))

    def weights(self):
        weights = {self.execute: 70, self.execute_once: 6, self.use_files: 8, self.call_server: 20}
        return weights | {self.kill_keeper: 3, self.kill_client: 3, self.kill_server: 2}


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
