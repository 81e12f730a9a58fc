"""Real LangBots on box. Each assertion is on a tool result as the model receives it."""

import json
import socket
from pathlib import Path

import pytest
from langbot_app import LangBot
from releases import PORT, SDK_OF, SKILL, TOKEN, as_ourselves, serve
from scripted_model import ScriptedModel

from harness import PATIENCE, wait_until

pytestmark = as_ourselves


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server
        server.shutdown()


def results(langbot, *calls):
    return [json.loads(result) for result in langbot.chat(*calls)]


def use_the_six_tools(box, langbot):
    wrote, edited, ran, read, globbed, found, hidden = results(
        langbot,
        ("write", {"path": "/workspace/src/a.txt", "content": "one\n二\n"}),
        ("edit", {"path": "/workspace/src/a.txt", "old_string": "one", "new_string": "uno"}),
        ("exec", {"command": "tr a-z A-Z <src/a.txt | tee src/b.txt"}),
        ("read", {"path": "/workspace/src/b.txt"}),
        ("glob", {"pattern": "**/b.txt"}),
        ("grep", {"pattern": "^UNO"}),
        ("exec", {"command": f"cat {box.root}/data/config.yaml"}),
    )
    offered = {tool["function"]["name"] for tool in langbot.request["tools"]}
    assert offered >= {"exec", "read", "write", "edit", "glob", "grep"}
    assert wrote["ok"] and edited["ok"]
    assert (ran["backend"], ran["exit_code"], ran["stdout"]) == ("native", 0, "UNO\n二")
    assert read["content"].strip() == "UNO\n二"
    assert globbed["matches"] == ["/workspace/src/b.txt"]
    assert found["matches"] == [{"file": "/workspace/src/b.txt", "line": 1, "content": "UNO"}]
    assert (box.root / "data/config.yaml").exists() and "No such file" in hidden["stderr"]
    assert box.session_names()


def run_the_skill(langbot):
    activated, ran = results(
        langbot,
        ("activate", {"skill_name": "greeter"}),
        ("exec", {"command": "sh /workspace/.skills/greeter/scripts/greet.sh box"}),
    )
    assert "Run scripts/greet.sh with a name." in activated["content"]
    assert ran["stdout"] == "你好, box"


def add_the_mcp_server(langbot):
    source = Path(__file__).with_name("mcp_server.py").read_text()
    arguments = {"command": "python3", "args": ["-c", source], "env": {"WORD": "hosted"}}
    langbot.api("POST", "mcp/servers", {"name": "looker", "mode": "stdio", "enable": True, "extra_args": arguments})
    langbot.wait_for("tools", lambda data: "look" in [tool["name"] for tool in data["tools"]])


def call_the_mcp_server(box, langbot):
    inside, outside = langbot.chat(("look", {"path": "/workspace/src/b.txt"}), ("look", {"path": str(box.config)}))
    assert "hosted: present" in str(inside)
    assert "hosted: absent" in str(outside)


def name_a_missing_mcp_command(box, langbot):
    arguments = {"command": "no-such-server", "args": [], "env": {}}
    langbot.api("POST", "mcp/servers", {"name": "absent", "mode": "stdio", "enable": True, "extra_args": arguments})
    logs = box.root / "data/logs"
    wait_until(lambda: any("no-such-server: not found" in log.read_text() for log in logs.glob("*.log")), "the cause")


def time_out_while_pip_holds_the_lock(langbot):
    """pip waits for ever on a pipe. A lock that stayed would hold up each retry for two minutes."""
    files = {
        "slow/SKILL.md": "---\nname: slow\ndescription: Has requirements\n---\n",
        "slow/requirements.txt": "-r /workspace/pipe\n",
    }
    langbot.upload("skills/install/upload", "slow.zip", files)
    _, _, ran, left = results(
        langbot,
        ("exec", {"command": "mkfifo pipe"}),
        ("activate", {"skill_name": "slow"}),
        ("exec", {"command": "ls /workspace/.skills/slow", "timeout_sec": 8}),
        ("exec", {"command": "find . -name .venv -prune -print -o -name python-env.lock -print"}),
    )
    assert ran["status"] == "timed_out"
    assert ".venv" in left["stdout"] and "python-env.lock" not in left["stdout"]


def return_files(langbot):
    _, small, large = results(
        langbot,
        ("exec", {"command": "head -c 700000 /dev/urandom >small; head -c 800000 /dev/urandom >large"}),
        ("export", {"paths": ["/workspace/small"]}),
        ("export", {"paths": ["/workspace/large"]}),
    )
    assert small == {"sizes": [700_000]}
    assert "truncated export output" in large["error"]


def use_everything(box, langbot):
    use_the_six_tools(box, langbot)
    langbot.upload("skills/install/upload", "greeter.zip", SKILL)
    run_the_skill(langbot)
    listed = box.json("skill", "list", "--config", box.root / "data/config.yaml", status=0)
    assert [(skill["name"], skill["description"]) for skill in listed["skills"]] == [("greeter", "Greets in 中文")]
    add_the_mcp_server(langbot)
    call_the_mcp_server(box, langbot)


@pytest.mark.parametrize("version", SDK_OF)
def test_langbot_spawns_box(box, releases, model, version):
    unused = "ws://127.0.0.1:5499"
    with socket.create_server(("127.0.0.1", PORT)):  # as another LangBot's runtime would
        langbot = LangBot(
            box, releases[version], model, ["box", "langbot", "run", "--"], {"BOX__RUNTIME__ENDPOINT": unused}
        )
        use_everything(box, langbot)
    name_a_missing_mcp_command(box, langbot)
    if not releases[version].is_4_10:
        return_files(langbot)
        time_out_while_pip_holds_the_lock(langbot)
    langbot.stop()
    wait_until(lambda: not box.session_names(), "the sessions to end")
    assert unused in (box.root / "data/config.yaml").read_text()


@pytest.mark.parametrize("version", SDK_OF)
def test_langbot_connects_to_box_and_again_after_a_restart(box, releases, model, version):
    release = releases[version]
    server = serve(box, release)
    env = {"BOX__RUNTIME__ENDPOINT": f"ws://127.0.0.1:{PORT}", "LANGBOT_BOX_CONTROL_TOKEN": TOKEN}
    langbot = LangBot(box, release, model, env=env)
    use_everything(box, langbot)

    server.terminate()
    assert server.wait(PATIENCE) == 0
    langbot.wait_for("box/status", lambda status: not status["available"])
    serve(box, release)
    langbot.wait_for("box/status", lambda status: status["available"])
    assert results(langbot, ("exec", {"command": "cat src/b.txt"}))[0]["stdout"] == "UNO\n二"
    run_the_skill(langbot)
    langbot.stop()
