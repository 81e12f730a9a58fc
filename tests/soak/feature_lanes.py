"""The soak test's lanes for images, checkpoints, `box mcp serve` and the network's proxy."""

import itertools
import json

from lanes import CommandLane, Session, descriptors, settle

import images
import mcp_server
import offering_server
from harness import is_alive, proc_file, read_until, send, wait_until
from world import OTHER_PUBLIC, PUBLIC, World


class ImageLane(CommandLane):
    """Its sessions run on one image, while others that share its layer come and go."""

    flags = ("--image", "soak:base")

    def __init__(self, soak, name, sessions):
        super().__init__(soak, name, sessions)
        self.base = images.layer(*images.programs("sh", "cat"))
        images.Image([self.base]).add_to(self.box, "soak:base")

    def image(self, *args):
        result = self.ask("image", *args, "--json")
        assert "error" not in result, (args, result)
        self.tally[f"image {args[0]}s"] += 1

    def check_and_remove(self, word):
        assert self.ask("exec", "--json", "--image", "soak:new", "--", "cat", "/word")["stdout"].strip() == word
        self.image("remove", "soak:new")

    def import_after_a_kill(self, _):
        word = self.word()
        source = images.write_files(
            self.box, images.Image([self.base, images.layer(images.file("word", word))]).layout()
        )
        self.interrupt("image imports", "image", "import", source, "soak:new")
        self.image("import", source, "soak:new")
        self.check_and_remove(word)

    def commit(self, _):
        word = self.word()
        result = self.ask("exec", "--json", *self.flags, "--writable-root", "-s", "setup", "-c", f"echo {word} >/word")
        assert result["ok"], result
        self.image("commit", "setup", "soak:new")
        self.ask("session", "stop", "setup", "--json")
        self.check_and_remove(word)

    def prune(self, _):
        self.image("prune")

    def weights(self):
        return {
            self.execute: 6,
            self.execute_once: 2,
            self.kill_keeper: 1,
            self.import_after_a_kill: 2,
            self.commit: 2,
            self.prune: 1,
        }

    def finish(self):
        self.box.out(
            "session", "stop", *(session.name for session in self.sessions if session.name in self.box.session_names())
        )
        self.image("remove", "soak:base")
        self.image("prune")


class CheckpointLane(CommandLane):
    """Remembers what each of the latest checkpoints should hold."""

    KEPT = 5

    def __init__(self, soak, name, sessions):
        super().__init__(soak, name, sessions)
        self.project = self.box.mkdir(self.box.root / "project")
        self.flags = ("-w", self.project)
        self.saved = {}
        self.change(self.sessions[0])

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.project.rglob("*")}

    def checkpoint(self, *args):
        result = self.ask("checkpoint", *args, *self.flags, "--json")
        assert "error" not in result and result.get("ok", True), (args, result)
        self.tally[f"checkpoint {args[0]}s"] += 1
        return result

    def change(self, session):
        before, (gone, made) = self.contents(), self.chance.choices("abcd", k=2)
        script = f"rm -rf {gone}; mkdir -p {made}; for n in 1 2 3; do seq -f {self.word()}%g ${{n}}000 >{made}/$n; done"
        result = self.ask("exec", "--json", *self.flags, "--checkpoint", "-s", session.name, "-c", script)
        assert result["ok"], result
        self.saved = dict([*self.saved.items(), (result["checkpoint"], before)][-self.KEPT :])
        self.tally["commands"] += 1

    def restore(self, _, killed_first=False):
        name, contents = self.chance.choice(list(self.saved.items()))
        if killed_first:
            self.interrupt("checkpoint restores", "checkpoint", "restore", *self.flags, name)
        self.checkpoint("restore", name)
        assert self.contents() == contents, f"checkpoint {name} was not restored"

    def kill_restore(self, session):
        self.restore(session, killed_first=True)

    def kill_save(self, _):
        self.interrupt("checkpoint saves", "checkpoint", "save", *self.flags)

    def prune(self, _):
        self.interrupt("checkpoint prunes", "checkpoint", "prune", *self.flags, "--keep", self.KEPT)
        self.checkpoint("prune", "--keep", self.KEPT)

    def weights(self):
        return {self.change: 8, self.restore: 3, self.kill_restore: 3, self.kill_save: 2, self.prune: 1}

    def finish(self):
        self.box.out("checkpoint", "verify", *self.flags)


class GatewayLane(CommandLane):
    """One `box mcp serve`, which is never killed, with its own tools and a hosted server's resources."""

    def __init__(self, soak, name, sessions):
        super().__init__(soak, name, sessions)
        self.box.write(self.box.root / "offers/mcp_server.py", mcp_server.SOURCE)
        self.script = self.box.write(self.box.root / "offers/offering_server.py", offering_server.SOURCE)
        flags = ["-e", "OWNER=offers", "--mount", self.script.parent]
        self.box.out("mcp", "add", "offers", *flags, "--", "python3", "-S", self.script)
        self.process = self.box.spawn("mcp", "serve", "--servers", "offers", "-s", self.sessions[0].name)
        self.numbers = itertools.count()
        client = {"name": "soak", "version": "1"}
        self.request("initialize", protocolVersion=mcp_server.LEGACY, capabilities={}, clientInfo=client)
        send(self.process, b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        self.execute(self.sessions[0])
        self.list_resources(None)
        self.read_resource(None)
        self.first_descriptors = descriptors(self.process.pid).total()

    def request(self, method, meanwhile=None, **params):
        message = {"jsonrpc": "2.0", "id": next(self.numbers), "method": method, "params": params}
        send(self.process, json.dumps(message).encode() + b"\n")
        if meanwhile:
            meanwhile()
        while "method" in (reply := json.loads(read_until(self.process.stdout, b"\n"))):
            pass
        assert reply["id"] == message["id"], reply
        return reply

    def execute(self, session):
        command = session.command(self.chance, widths=[16])
        reply = self.request("tools/call", name="exec", arguments={"command": command})
        session.check(reply["result"]["structuredContent"], killed=False)
        self.tally["commands"] += 1

    def list_resources(self, _):
        uris = [item["uri"] for item in self.request("resources/list")["result"]["resources"]]
        assert uris == ["box://offers/note://one", "box://offers/own://offers"], uris

    def read_resource(self, _, fire=None):
        own = f"note://n/{self.word()}"
        reply = self.request("resources/read", fire, uri=f"box://offers/{own}")
        if "result" in reply:
            assert reply["result"]["contents"] == [{"uri": f"box://offers/{own}", "text": f"offers {own}"}], reply
        else:
            self.excuse(fire, reply)
        self.tally["MCP resources read"] += 1

    def kill_server(self, _):
        """A call of a tool comes first, since only that ends the growth of the delay before a restart."""
        word = self.word()
        reply = self.request("tools/call", name="offers__echo", arguments={"text": word})
        assert reply["result"]["content"] == [{"type": "text", "text": word}], reply
        self.kill_hosted("offers", self.script, lambda fire=None: self.read_resource(None, fire))

    def weights(self):
        return {self.execute: 6, self.read_resource: 12, self.list_resources: 2, self.kill_server: 1}

    def finish(self):
        settle(self.process.pid, lambda held: held.total() <= self.first_descriptors + 2)
        self.process.stdin.close()
        wait_until(lambda: not is_alive(self.process.pid), "box mcp serve to end")
        assert self.process.wait() == 0


class NetworkLane(CommandLane):
    """Its sandboxes are in the tests' made-up internet, where they may reach one of two servers."""

    flags = ("--allow-host", "allowed.example")
    WAYS = [], ["--proxytunnel"], ["--noproxy", "*"], ["-x", "socks5h://127.0.0.1:3128"]

    def __init__(self, soak, name, sessions):
        super().__init__(soak, name, sessions)
        self.world = World(self.box)
        self.wrapper, self.box.wrapper = self.box.wrapper, ()
        self.world.names |= {"allowed.example": [PUBLIC], "other.example": [OTHER_PUBLIC]}
        self.trespassers = []
        self.world.serve(self.repeat_path, PUBLIC, 80)
        self.world.serve(lambda _, peer, __: self.trespassers.append(peer), OTHER_PUBLIC, 80)

    @staticmethod
    def repeat_path(connection, *_):
        body = connection.recv(65536).partition(b" /")[2].partition(b" ")[0] * 200
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    def curl(self, session, url):
        words = ["curl", "-fsS", *self.chance.choice(self.WAYS), url]
        self.tally["commands"] += 1
        return self.ask("exec", "--json", *self.flags, "-s", session.name, "--", *words)

    def fetch(self, session):
        word = self.word()
        result = self.curl(session, f"http://allowed.example/{word}")
        assert result.get("stdout") == word * 200, result
        self.tally["pages fetched"] += 1

    def be_refused(self, session):
        result = self.curl(session, "http://other.example/")
        assert result["exit_code"] != 0 and not self.trespassers, result
        self.tally["hosts refused"] += 1

    def proxy_of(self, session):
        self.fetch(session)
        keeper = self.show(session)["keeper_pid"]
        children = proc_file(keeper, f"task/{keeper}/children").split()
        [proxy] = [int(pid) for pid in children if proc_file(int(pid), "comm") == b"box-exec-proxy\n"]
        return proxy

    def weights(self):
        return {self.fetch: 10, self.be_refused: 3, self.execute: 1, self.execute_once: 1, self.kill_keeper: 1}

    def finish(self):
        most = descriptors(self.proxy_of(Session("network-new"))).total()
        for session in self.sessions:
            settle(self.proxy_of(session), lambda held: held.total() <= most)
        self.world.close()
