"""--secret for hosted servers and for `box mcp serve`."""

import json

import pytest
from test_mcp_hosting import add, add_raw
from test_mcp_rights import SHELL, in_server
from test_mcp_run import run
from test_mcp_serve import Stdio

from keyed_site import FETCH, FLAGS, VALUE, api_fixture, other_fixture  # noqa: F401

pytestmark = pytest.mark.users("user")
ASK = f"{FETCH} https://api.test/"


@pytest.mark.users("root", "user")
def test_an_added_server_uses_the_value_that_was_stored(box, api):
    add_raw(box, SHELL, *FLAGS)
    del box.env["KEY"]
    assert in_server(box, ASK) == "hello" and api.seen == [VALUE]
    told = in_server(box, "env") + box.out("mcp", "list", "--json") + box.out("mcp", "logs", "srv") + box.out("log")
    assert "KEY=stand_in_" in told and VALUE not in told
    # A box that lacks the option refuses the entry, and finds no variable to pass on.
    registry = box.data / ".box/mcp/servers.json"
    entry = json.loads(registry.read_text())["servers"]["srv"]
    assert entry["options"] == {"secret": ["KEY@api.test"]} and entry["env"] == {}
    assert registry.stat().st_mode & 0o777 == 0o600


def test_a_new_value_replaces_the_old_by_force(box, api):
    add_raw(box, SHELL, *FLAGS)
    add_raw(box, SHELL, *FLAGS)
    box.env["KEY"] = "a-newer-value"
    with pytest.raises(AssertionError, match="--force"):
        add_raw(box, SHELL, *FLAGS)
    add_raw(box, SHELL, *FLAGS, "--force")
    assert in_server(box, ASK) == "hello" and api.seen == ["a-newer-value"]


def test_a_server_keeps_its_network_and_the_callers_authorities(box, api, other):
    script = f"{ASK}; {FETCH} https://other.test/"
    result = run(box, *FLAGS, "--", "sh", "-c", script, env={"REQUESTS_CA_BUNDLE": other.certificate})
    assert api.seen == [VALUE] and [token[:9] for token in other.seen] == ["stand_in_"], result


@pytest.mark.parametrize(
    ("words", "value", "cause"),
    [
        (["--", "true"], None, "not set"),
        (["-e", "KEY", "--", "true"], VALUE, "also"),
        (["echo", VALUE], VALUE, "holds"),
    ],
)
def test_a_server_that_could_not_keep_the_secret_is_not_added(box, words, value, cause):
    result = box.run("mcp", "add", "srv", *FLAGS, *words, env={"KEY": value})
    assert result.returncode and cause in result.stderr and box.json("mcp", "list")["servers"] == []


def test_the_configs_secrets_are_for_the_model_and_not_for_a_server(box, api):
    box.write(box.config, "box:\n  secrets: [KEY@api.test]\n")
    add_raw(box, SHELL)
    assert in_server(box, "echo [$KEY]") == "[]"
    add(box, name="real")
    box.out("mcp", "start", "real")
    client = Stdio(box)
    assert any(tool["name"].startswith("real") for tool in client.result("tools/list")["tools"])
    assert "hello" in client.result("tools/call", name="exec", arguments={"command": ASK})["content"][0]["text"]
    assert api.seen == [VALUE]
    assert "$KEY is not set" in box.run("mcp", "serve", env={"KEY": None}).stderr
