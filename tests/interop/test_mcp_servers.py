"""Real servers, and servers that npx and uvx fetch, under `box mcp run` and hosted."""

import json
import threading

import package_index
import pytest
from mcp_peers import ERA_OF, UV, Client, copy_node, host, kit_fixture, link_or_copy, put_on_path  # noqa: F401


class Confined(Client):
    """A client of one server, behind `box mcp run` or hosted behind `box mcp serve`."""

    def __init__(self, box, kit, way, server, sdk="typescript-1"):
        self.prefix = "it__" if way == "hosted" else ""
        if way == "hosted":
            host(box, "it", *server)
        arguments = ["serve"] if way == "hosted" else ["run", *server]
        super().__init__(box, kit, sdk, command=[box.bin / "box", "mcp", *arguments])

    def call(self, tool, **arguments):
        return super().call(self.prefix + tool, **arguments)


both_ways = pytest.mark.parametrize("way", ["run", "hosted"])


@pytest.mark.users("user")
@both_ways
def test_server_everything(box, kit, way):
    put_on_path(box, kit.node.parent)
    box.env["HOST_ONLY"] = "secret"
    program = kit.program("mcp-server-everything")
    with Client(box, kit, "typescript-1", command=[program]) as direct:
        tools, image = direct.tools(), direct.call("get-tiny-image")
    with Confined(box, kit, way, ["-e", "GIVEN=yes", "--", program]) as client:
        listed = client.tools()
        for name, tool in tools.items():
            for key in ("inputSchema", "outputSchema", "annotations"):
                assert listed[client.prefix + name].get(key) == tool.get(key)
        assert client.call("get-tiny-image") == image
        assert client.text("echo", message="汉" * 100_000) == "Echo: " + "汉" * 100_000
        assert "temperature" in client.call("get-structured-content", location="Chicago")["structuredContent"]
        assert client.call("trigger-long-running-operation", duration=0.6, steps=3)["progress"] == [1, 2, 3]
        variables = json.loads(client.text("get-env"))
        assert variables["GIVEN"] == "yes" and "HOST_ONLY" not in variables


@both_ways
def test_server_filesystem_sees_its_workspace_and_no_host_file(box, kit, way):
    put_on_path(box, kit.node.parent)
    secret = box.write(box.home / "secret.txt", "private")
    box.write("shared.txt", "public")
    (box.workspace / "link").symlink_to(secret)
    # The server is told to allow everything, so only the sandbox stands in its way.
    server = [kit.program("mcp-server-filesystem"), "/"]
    with Client(box, kit, "typescript-1", command=server) as direct:
        assert direct.text("read_text_file", path=secret) == "private"
    with Confined(box, kit, way, ["-w", box.workspace, "--", *server]) as client:
        assert client.text("read_text_file", path="/workspace/shared.txt") == "public"
        client.text("write_file", path="/workspace/made.txt", content="made")
        assert (box.workspace / "made.txt").read_text() == "made"
        for path in (secret, "/workspace/link"):
            result = client.call("read_text_file", path=path)
            assert result["isError"] and "private" not in str(result)


@pytest.mark.users("user")
@pytest.mark.parametrize(
    "way, server, sdk",
    [
        ("run", "python-1", "typescript-1"),
        ("run", "python-2", "typescript-2"),
        ("hosted", "python-1", "typescript-2"),
        ("hosted", "python-2", "typescript-1"),
    ],
)
def test_python_server(box, kit, way, server, sdk):
    with Confined(box, kit, way, kit.python_server(server), sdk) as client:
        assert client.version == ERA_OF[sdk]
        assert client.prefix + "exists" in client.tools()
        assert client.call("exists", path="/usr")["structuredContent"] == {"result": True}
        assert client.call("exists", path=box.config)["structuredContent"] == {"result": False}
        assert client.text("repeat", text="12345", count=1_000_000) == "12345" * 1_000_000
        assert client.call("test_tool_with_progress")["progress"] == [0, 50, 100]
        assert client.call("test_error_handling")["isError"]


@pytest.fixture
def index():
    with package_index.Index() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def npx_from_nvm(box, index):
    """Returns the program's real path, and the end of a command line that runs the index's server with it."""
    directory = copy_node(box.mkdir(box.home / ".nvm/versions/node/v22"))
    put_on_path(box, directory)
    return directory / "npx", [
        *index.flags,
        "-e",
        f"npm_config_registry={index.url}",
        "--",
        "npx",
        "-y",
        package_index.NAME,
    ]


def uvx_from_local_bin(box, index):
    directory = box.mkdir(box.home / ".local/bin")
    for name in ("uv", "uvx"):
        link_or_copy(UV.with_name(name), directory / name)
    put_on_path(box, directory)
    return directory / "uvx", [
        *index.flags,
        "-e",
        f"UV_DEFAULT_INDEX={index.url}/simple",
        "--",
        "uvx",
        package_index.NAME,
    ]


@pytest.mark.parametrize("toolchain", [npx_from_nvm, uvx_from_local_bin])
def test_toolchain_in_the_home_fetches_a_server_once(box, kit, index, toolchain):
    program, server = toolchain(box, index)
    secrets = [box.write(box.home / name, "private") for name in (".ssh/id", ".nvm/.npmrc", ".local/bin/mine")]
    for run in range(2):
        index.downloads = 0
        with Confined(box, kit, "run", server) as client:
            mounts = [line.split() for line in client.text("read", path="/proc/self/mounts").splitlines()]
            holding = [fields[3] for fields in mounts if program.is_relative_to(fields[1])]
            assert holding[-1].startswith("ro,")
            assert "BEGIN CERTIFICATE" in client.text("read", path="/etc/ssl/certs/ca-certificates.crt")
            for secret in secrets:
                assert client.call("read", path=secret)["isError"]
        assert bool(index.downloads) == (run == 0)
    assert not (box.home / ".npm").exists() and not (box.home / ".cache").exists()


@pytest.mark.users("user")
@pytest.mark.parametrize("toolchain", [npx_from_nvm, uvx_from_local_bin])
def test_hosted_server_keeps_its_cache_across_a_restart(box, index, toolchain):
    box.out("mcp", "add", "it", *toolchain(box, index)[1])
    for run in range(2):
        index.downloads = 0
        assert "localhost" in box.out("mcp", "call", "it", "read", '{"path": "/etc/hosts"}')
        box.out("mcp", "stop", "it")
        assert bool(index.downloads) == (run == 0)
