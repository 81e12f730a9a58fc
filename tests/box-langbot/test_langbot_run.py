"""box langbot run, with bare Python in LangBot's place. tests/interop has the real one."""

import json
import signal
import socket

import pytest

from harness import read_until

pytestmark = pytest.mark.users("user")

PYTHON = "/usr/bin/python3"
SDK = [PYTHON, "-m", "langbot_plugin.cli.__init__"]
RUN = ["langbot", "run", "--"]


@pytest.fixture
def sdk(box):
    box.write(box.home / "langbot_plugin/cli/__init__.py", "import sys\nif __name__ == '__main__': print(sys.argv[1:])")


def test_the_runtime_that_is_spawned_is_box(box, sdk):
    ping = json.dumps({"seq_id": 1, "action": "__ping", "data": {}}).encode()
    server = box.spawn(*RUN, *SDK, "box", "-s", "--ws-control-port", 0)
    server.stdin.write(ping + b"\n")
    server.stdin.flush()
    assert json.loads(read_until(server.stdout, b"\n"))["code"] == 0
    server.communicate()
    assert server.returncode == 0


def test_the_plugin_runtime_passes_through(box, sdk):
    assert box.out(*RUN, *SDK, "rt", "-s") == "['rt', '-s']\n"


def test_the_python_runtime_never_stands_in_for_a_missing_box(box, sdk):
    result = box.run(*RUN, "env", "BOX_LANGBOT_PROGRAM=/gone", *SDK, "box", "-s")
    assert (result.returncode, result.stdout) == (125, "")
    assert "/gone" in result.stderr


@pytest.mark.parametrize("depth", [1, 2])
def test_an_existing_sitecustomize_still_runs(box, depth):
    site = box.write(box.home / "site/sitecustomize.py", "print('theirs')\nMARK = 7").parent
    command = [*RUN, *["box", *RUN] * (depth - 1), PYTHON, "-c", "import sitecustomize; print(sitecustomize.MARK)"]
    result = box.run(*command, env={"PYTHONPATH": site})
    assert (result.stdout, result.stderr) == ("theirs\n7\n", "")


def write_connector(box, port=0):
    package = box.home / "langbot/pkg"
    box.write(package / "utils/platform.py", "def get_platform(): return 'docker'")
    source = f"from ..utils import platform\n_DEFAULT_PORT = {port}\ndef _get_runtime_endpoint(c): return 'x'"
    box.write(package / "box/connector.py", source)


def test_a_taken_relay_port_is_exchanged_for_a_free_one(box):
    script = "from langbot.pkg.box import connector; print(connector._DEFAULT_PORT)"
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        write_connector(box, port)
        assert int(box.out(*RUN, PYTHON, "-c", script)) not in (0, port)


@pytest.mark.parametrize("command", [["run", "--tenant", "a", "true"], ["serve", "--stdio", "--tenant", "a"]])
def test_a_tenant_is_refused_rather_than_ignored(box, command):
    result = box.run("langbot", *command)
    assert result.returncode != 0 and "each request names its own" in result.stderr


def test_only_the_box_connector_is_told_to_spawn(box):
    write_connector(box)
    script = """
from langbot.pkg.box import connector
from langbot.pkg.utils import platform
print([connector.platform.get_platform(), connector._get_runtime_endpoint({}), platform.get_platform()])
"""
    assert box.out(*RUN, PYTHON, "-c", script) == "['linux', '', 'docker']\n"


def test_the_environment_gains_nothing_that_langbot_would_save(box):
    box.write(box.home / "mine.yaml", "box: {}\n")
    lines = box.out("langbot", "run", "--config", "mine.yaml", "env").splitlines()
    added = dict(line.split("=", 1) for line in lines if line.split("=")[0] not in box.env)
    assert set(added) == {"PYTHONPATH", "BOX_LANGBOT_PROGRAM", "BOX_CONFIG"}
    assert added["BOX_CONFIG"] == str(box.home / "mine.yaml")
    assert ":" not in added["PYTHONPATH"]


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -TERM $$"], -signal.SIGTERM),
        (["sh", "-c", "kill -PIPE $$"], -signal.SIGPIPE),
        (["no-such-program"], 127),
        (["/etc/passwd"], 126),
        ([], 125),
    ],
)
def test_the_exit_status_is_the_commands(box, command, status):
    assert box.run(*RUN, *command).returncode == status


def test_a_runtime_directory_that_pythonpath_cannot_hold_is_refused(box):
    result = box.run(*RUN, "true", env={"BOX_RUNTIME_DIR": box.home / "a:b"})
    assert result.returncode == 125 and "colon" in result.stderr
