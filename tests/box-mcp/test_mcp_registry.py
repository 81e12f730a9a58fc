"""box mcp add, import, list and remove."""

import json

import pytest

import mcp_server
from harness import PATIENCE

pytestmark = pytest.mark.users("user")


def stored(box):
    path = box.data / ".box/mcp/servers.json"
    return json.loads(path.read_text())["servers"] if path.exists() else {}


def load(box, config, *flags, **options):
    path = box.write(box.home / "app/.vscode/mcp.json", config if isinstance(config, str) else json.dumps(config))
    return box.json("mcp", "import", path, *flags, **options)


@pytest.mark.users("root", "user")
def test_an_added_server_runs_from_anywhere_and_remove_stops_it(box):
    path = box.write(box.home / "server/main.py", mcp_server.SOURCE)
    add = ("mcp", "add", "one", "--mount", "server", "-e", "KEY", "--", "python3", path)
    box.out(*add, env={"KEY": "hunter22"})
    assert box.out("mcp", "call", "one", "echo", '{"text":"hello"}', cwd="/") == "hello\n"
    assert box.json("mcp", "list")["servers"][0]["state"] == "running"
    assert "hunter22" not in str(box.processes())
    assert (box.data / ".box/mcp/servers.json").stat().st_mode & 0o777 == 0o600
    assert box.json(*add, env={"KEY": "other"}, status=1)["code"] == "server_exists"
    box.out(*add[:3], "--force", *add[3:], env={"KEY": "other"})
    assert not box.running(f"/usr/bin/python3 {path}") and stored(box)["one"]["env"] == {"KEY": "other"}
    box.out("mcp", "start", "one")
    assert box.json("mcp", "remove", "one", "two", status=1)["code"] == "not_found"
    box.out("mcp", "remove", "one")
    assert not box.running(f"/usr/bin/python3 {path}")
    assert stored(box) == {} and not (box.data / ".box/mcp/cache/one").exists()


def test_list_shows_no_secret(box):
    words = ["--api-key", "hush1", "--token=hush2", "postgres://me:hush3@db/x", "Authorization: Bearer hush4", "hush5"]
    box.out("mcp", "add", "db", "-e", "PASS=hush5", "--", "true", *words, "plain")
    for shown in (box.out("mcp", "list"), box.out("mcp", "list", "--json")):
        assert "hush" not in shown and "PASS" in shown and "plain" in shown


def test_bad_additions_are_refused(box):
    for words in (["a__b"], ["../x"], [""], ["x", "--memory", "1"], ["x", "--mount", "/proc"], ["x", "-w", "missing"]):
        assert not box.json("mcp", "add", *words, "--", "true")["ok"]
    assert stored(box) == {}


def test_concurrent_additions_all_land_and_tenants_are_apart(box):
    processes = [box.spawn("mcp", "add", f"s{number}", "--", "true") for number in range(8)]
    assert [process.wait(PATIENCE) for process in processes] == [0] * 8
    assert len(stored(box)) == 8
    assert box.json("mcp", "list", "--tenant", "ws-a")["servers"] == []


@pytest.mark.parametrize("content", ["{", '{"version":3,"servers":{}}'])
def test_an_unreadable_registry_is_left_alone(box, content):
    path = box.write(box.data / ".box/mcp/servers.json", content)
    assert box.json("mcp", "add", "x", "--", "true", status=1)["code"] == "bad_config"
    assert path.read_text() == content


ENTRY = {"command": "echo", "args": ["a//b", "/*,]"], "env": {"PORT": 80}}


@pytest.mark.parametrize(
    "config",
    [
        {"mcpServers": {"x": ENTRY}},
        {"servers": {"x": ENTRY | {"type": "stdio"}}},
        {"mcp": {"servers": {"x": ENTRY}}},
        {
            "mcp": {
                "x": {
                    "type": "local",
                    "command": ["echo", *ENTRY["args"]],
                    "environment": ENTRY["env"],
                    "enabled": True,
                }
            }
        },
        {"mcpServers": {"x": ENTRY | {"disabled": "false", "autoApprove": [], "disabledTools": [], "tools": ["*"]}}},
        {"mcpServers": {"x": {"transport": ENTRY | {"type": "stdio"}, "_note": "", "transportType": "stdio"}}},
        {"context_servers": {"x": {"command": {"path": "echo", "args": ENTRY["args"], "env": ENTRY["env"]}}}},
        {"projects": {"/srv": {"mcpServers": {"x": ENTRY}}}},
        [{"name": "x", "mode": "stdio", "enable": True, "extra_args": ENTRY}],
        '\ufeff// note\r\n{"servers": {/* c */ "x": ' + json.dumps(ENTRY)[:-1] + ", // d\r\n},},}",
    ],
)
def test_each_form_imports_alike(box, config):
    assert load(box, config)["added"] == ["x"]
    server = stored(box)["x"]
    assert (server["command"], server["env"]) == (["echo", "a//b", "/*,]"], {"PORT": "80"})
    assert load(box, config)["unchanged"] == ["x"]


def test_import_passes_over_what_it_cannot_host(box):
    entries = {
        "web": {"type": "sse", "url": "http://example.invalid"},
        "off": ENTRY | {"disabled": True},
        "self": {"command": "box", "args": ["mcp", "serve"]},
        "My Server": {"command": "echo 'a b'"},
    }
    assert [entry["name"] for entry in load(box, {"mcpServers": entries})["skipped"]] == ["web", "off", "self"]
    assert stored(box)["My-Server"]["command"] == ["echo", "a b"]


def test_an_empty_config_is_remarked_on(box):
    assert "no servers" in box.run("mcp", "import", "-", stdin='{"mcpServers": {}}', check=True).stderr


def test_langbots_limits_become_options(box):
    load(box, {"name": "x", "extra_args": ENTRY | {"box": {"network": "off", "memory_mb": 256}}}, status=0)
    assert stored(box)["x"]["options"] == {"network": "off", "memory": "256"}
    load(box, {"name": "y", "extra_args": ENTRY | {"box": {"network": "on"}}}, status=0)
    assert stored(box)["y"]["options"] == {}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"command":"x","enviroment":{"K":"hush"}}', 'the key "enviroment"'),
        ('{"command":"x","disabled":"maybe"}', '"disabled" must be true or false'),
        ('{"command":"x","env":{"K":"hush"},"environment":{"K":"b"}}', '"K" is given twice'),
        ('{"command":"x","timeout":"soon"}', '"timeout" must be a number'),
        ('{"command":"x","envFile":"missing"}', "cannot read its envFile"),
        ('{"command":["x"],"environment":{"K":"{file:key}"}}', "{file:key}"),
        ('{"command":"x","args":"y"}', '"args" must be a list'),
        ('{"command":"x","env":{"K":"${input:key}"}}', "${input:key}"),
        ('{"command":"x","env":{"1 K":"hush"}}', "not a variable's name"),
        ('\n{"command":"x" "hush"}', "line 2"),
        ('{"command":"x\\u0000"}', "a text holds \\u0000"),
    ],
)
def test_an_import_is_all_or_nothing(box, bad, cause):
    error = load(box, '{"servers":{"good":{"command":"true"},"bad":' + bad + "}}")["error"]
    assert cause in error and "hush" not in error and stored(box) == {}


def test_placeholders_are_filled_only_where_they_stand(box):
    env = {"A": "${input:api-key}", "B": "${env:OWN}", "C": "${UNSET:-c}", "D": "${workspaceFolder}"}
    config = {"servers": {"x": {"command": "true", "env": env}, "y": {"command": "true"}}}
    load(box, config, "-e", "api-key=a", env={"OWN": "b"}, status=0)
    assert stored(box)["x"]["env"] == {"A": "a", "B": "b", "C": "c", "D": str(box.home / "app")}
    assert stored(box)["y"]["env"] == {}


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"disabled": "true"}, "disabled"),
        ({"Disabled": 1}, "disabled"),
        ({"enabled": "no"}, "disabled"),
        ({"disabledTools": ["push"]}, '"disabledTools"'),
        ({"includeTools": []}, '"includeTools"'),
        ({"tools": ["get_*"]}, '"tools"'),
        ({"tools": ["a", "b"], "enabledTools": ["a"]}, '"enabledTools"'),
        ({"type": "sse", "url": "http://example.invalid"}, "sse"),
    ],
)
def test_an_entry_that_is_off_or_restricted_is_not_let_loose(box, more, reason):
    assert reason in load(box, {"mcpServers": {"x": ENTRY | more}})["skipped"][0]["reason"]
    assert stored(box) == {}


def test_an_allow_list_becomes_the_servers_tools(box):
    script = box.write(box.home / "server/main.py", mcp_server.SOURCE)
    near = {"command": "/usr/bin/python3", "args": [str(script)], "includeTools": ["echo"]}
    far = {"url": "https://example.invalid/mcp", "tools": ["a", "b"]}
    load(box, {"mcpServers": {"near": near, "far": far, "all": ENTRY | {"tools": ["*"]}}}, "--mount", script)
    assert [tool["name"] for tool in box.json("mcp", "tools", "near")["tools"]] == ["echo"]
    assert [stored(box)[name]["options"].get("tools") for name in ("far", "all")] == [["a", "b"], None]


def test_an_entry_can_be_switched_off_from_outside(box):
    project = {"mcpServers": {"c": ENTRY}, "disabledMcpServers": ["c"]}
    config = {"mcp": {"excluded": ["a"]}, "mcpServers": {"a": ENTRY, "b": ENTRY}, "projects": {"/srv": project}}
    assert load(box, config)["added"] == ["b"]


def test_timeouts_and_variables_are_read_as_each_client_means_them(box):
    box.write(box.home / "app/.env", '\ufeff# note\r\nexport A="a #b\\nc" # d\r\nB=x#y # z\r\nC=\r\nPORT=1\r\n')
    servers = {"cline": ENTRY | {"timeout": 60}, "gemini": ENTRY | {"timeout": 30000}}
    servers["code"] = ENTRY | {"envFile": "${workspaceFolder}/.env"}
    opencode = {"type": "local", "command": ["true"], "timeout": 2500, "environment": {"K": "{env:OWN}"}}
    load(box, {"mcpServers": servers, "mcp": {"open": opencode}}, env={"OWN": "own"}, status=0)
    assert [stored(box)[name]["options"]["timeout"] for name in ("cline", "gemini", "open")] == ["60", "30", "2.5"]
    assert stored(box)["code"]["env"] == {"A": "a #b\nc", "B": "x#y", "C": "", "PORT": "80"}
    assert stored(box)["open"]["env"] == {"K": "own"}


def test_what_is_not_used_is_named(box):
    block = {"image": "i", "env": {"K": "v"}, "host_path": str(box.mkdir(box.root / "d")), "host_path_mode": "rw"}
    launch = {"command": "true", "cwd": "/srv", "env": {"T": "$TOKEN"}, "novel": 1, "box": block}
    said = box.run("mcp", "import", "-", stdin=json.dumps({"name": "x", "uuid": "u", "extra_args": launch}), check=True)
    assert all(word in said.stderr for word in ("box.image", "novel", "cwd, /srv", "value of T"))
    assert stored(box)["x"]["env"]["K"] == "v" and stored(box)["x"]["options"]["mount"][0].endswith(":rw")
