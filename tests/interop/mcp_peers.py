"""The official MCP SDKs, servers and conformance suite, and how the tests drive them."""

import json
import os
import select
import shutil
import socket
from pathlib import Path

import pytest

import harness
import peers

HERE = Path(__file__).parent
MODERN, LEGACY = "2026-07-28", "2025-11-25"
ERA_OF = {"python-1": LEGACY, "python-2": MODERN, "typescript-1": LEGACY, "typescript-2": MODERN}
BOX_TOOLS = {"exec", "process", "read", "write", "edit", "glob", "grep", "activate", "register_skill"}
TOKEN = "a-token-for-the-tests-of-box-mcp-serve"
SKILL = "---\nname: greet\ndescription: Says hello.\n---\n\nRun scripts/run.sh.\n"
# micromamba's node has the path of its openssl.cnf built in, and will not start for a user who cannot reach it.
NODE_ENV = {"OPENSSL_CONF": os.devnull}

# These are installed on import, because the first test takes the network away.
try:
    NODE = peers.node()
except peers.Unavailable as reason:
    pytest.skip(str(reason), allow_module_level=True)
NODE_MODULES = peers.node_modules(
    "@modelcontextprotocol/sdk@1.32.3",
    "@modelcontextprotocol/client@2.6.0",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
)
PYTHONS = {"python-1": peers.python_with(peers.MCP_1), "python-2": peers.python_with(peers.MCP_2)}
UV = peers.python_with(peers.UV).with_name("uv")


def link_or_copy(source, target):
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)


def copy_tree(source, target):
    shutil.copytree(source, target, symlinks=True, copy_function=link_or_copy)


def copy_node(prefix):
    """Lays node and npm out as nvm does, and returns their bin directory."""
    source = NODE.parent.parent
    copy_tree(source / "lib/node_modules/npm", prefix / "lib/node_modules/npm")
    for library in source.glob("lib/*.so*"):
        link_or_copy(library, prefix / "lib" / library.name)
    (prefix / "bin").mkdir()
    link_or_copy(NODE, prefix / "bin/node")
    for name in ("npm", "npx"):
        (prefix / "bin" / name).symlink_to(f"../lib/node_modules/npm/bin/{name}-cli.js")
    return prefix / "bin"


class Kit:
    """A copy of the peers that any user can run."""

    def __init__(self, root):
        self.root = root
        self.node = copy_node(root / "node") / "node"
        copy_tree(NODE_MODULES, root / "node_modules")
        for name, python in PYTHONS.items():
            copy_tree(python.parent.parent, root / name)
        for script in (HERE / "mcp-scripts").iterdir():
            shutil.copyfile(script, root / script.name)

    def program(self, name):
        return self.root / "node_modules/.bin" / name

    def python(self, sdk, script):
        return [self.root / sdk / "bin/python", self.root / script]

    def python_server(self, sdk):
        """The end of a command line for `box mcp run` or `add`."""
        return ["--mount", self.root / "server.py", "--", *self.python(sdk, "server.py")]

    def spawn_node(self, box, *arguments):
        return box.spawn(*arguments, program=self.node, env=NODE_ENV, stderr=None)

    def client(self, sdk):
        return self.python(sdk, "client.py") if sdk in PYTHONS else [self.node, self.root / "client.mjs", sdk]


@pytest.fixture(scope="module", name="kit")
def kit_fixture():
    root = harness.public_directory()
    try:
        yield Kit(root)
    finally:
        harness.remove_tree(root)


def put_on_path(box, directory):
    box.env["PATH"] = f"{directory}:{box.env['PATH']}"


def install_skill(box):
    box.write(box.data / "skills/greet/SKILL.md", SKILL)
    box.write(box.data / "skills/greet/scripts/run.sh", "echo hello from the skill\n")


def host(box, name, *server):
    """Adds a server and waits for it, since a list of tools leaves out one that a busy machine is slow to start."""
    box.out("mcp", "add", name, *server)
    box.out("mcp", "tools", name)


def serve_http(box):
    """Starts `box mcp serve --http`, and returns where a Client finds it."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    server = box.spawn("mcp", "serve", "--http", port, env={"BOX_MCP_TOKEN": TOKEN}, stderr=None)

    def listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    harness.wait_until(listening, "box to listen")
    return {"url": f"http://127.0.0.1:{port}/mcp", "token": TOKEN}


class Client:
    """An SDK's client, connected to {"command": [...]} or {"url": ..., "token": ...}. It takes one order a line."""

    def __init__(self, box, kit, sdk, **target):
        program, *arguments = kit.client(sdk)
        target = json.dumps(target, default=str)
        self.process = box.spawn(*arguments, target, program=program, env=NODE_ENV, stderr=None)
        self.version = self._reply()

    def _reply(self):
        assert select.select([self.process.stdout], [], [], 2 * harness.PATIENCE)[0], "the client is silent"
        line = self.process.stdout.readline()
        assert line, "the client has ended"
        return json.loads(line)

    def order(self, verb, **parameters):
        harness.send(self.process, json.dumps([verb, parameters], default=str).encode() + b"\n")
        return self._reply()

    def tools(self):
        return {tool["name"]: tool for tool in self.order("list")["tools"]}

    def call(self, tool, **arguments):
        """The result, with the progress that was reported under "progress"."""
        return self.order("call", name=tool, arguments=arguments)

    def text(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.stdin.close()
        assert failure or self.process.wait(harness.PATIENCE) == 0
