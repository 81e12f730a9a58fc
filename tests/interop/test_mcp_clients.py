"""The official SDKs' clients, of both eras, use `box mcp serve`."""

import pytest
from mcp_peers import BOX_TOOLS, ERA_OF, SKILL, Client, host, install_skill, kit_fixture, serve_http  # noqa: F401

from harness import wait_until


def connect(box, kit, sdk, transport):
    target = serve_http(box) if transport == "http" else {"command": [box.bin / "box", "mcp", "serve"]}
    return Client(box, kit, sdk, **target)


def use_box_tools(box, client):
    """Each SDK checks structured results against the schemas that were listed."""

    def result_of(tool, **arguments):
        result = client.call(tool, **arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]

    result_of("write", path="notes/a.txt", content="one 汉\n")
    result_of("edit", path="notes/a.txt", old_string="one", new_string="two")
    assert (box.workspace / "notes/a.txt").read_text() == "two 汉\n"
    assert "two 汉" in result_of("read", path="notes/a.txt")["content"]
    assert "a.txt" in str(result_of("glob", pattern="**/*.txt")["matches"])
    assert "two 汉" in str(result_of("grep", pattern="two")["matches"])
    assert result_of("exec", command="pwd; cat notes/a.txt")["stdout"] == "/workspace\ntwo 汉"
    started = {"process_id": result_of("exec", command="cat", background=True)["process_id"]}
    assert result_of("process", action="write", input="汉\n", wait_sec=20, **started)["output"] == "汉"
    assert not result_of("process", action="kill", **started)["running"]
    assert client.call("read", path="missing")["isError"]
    assert client.call("exec", command=7)["isError"]

    assert "Run scripts/run.sh." in result_of("activate", skill_name="greet")["content"]
    assert result_of("exec", command="sh /workspace/.skills/greet/scripts/run.sh")["stdout"] == "hello from the skill"
    assert client.order("read", uri="skill://greet/SKILL.md")["contents"][0]["text"] == SKILL
    box.write("new/SKILL.md", SKILL.replace("greet", "new"))
    result_of("register_skill", path="/workspace/new")
    assert (box.data / "skills/new/SKILL.md").exists()


def cancel_a_command(box, client):
    client.order("begin", name="exec", arguments={"command": "sleep 99"})
    wait_until(lambda: box.running("sleep 99"), "the command to start")
    assert client.call("exec", command="echo meanwhile")["structuredContent"]["stdout"] == "meanwhile"
    client.order("cancel")
    wait_until(lambda: not box.running("sleep 99"), "the command to be killed")


@pytest.mark.users("user")
@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("sdk", ERA_OF)
def test_client_uses_box(box, kit, sdk, transport):
    install_skill(box)
    host(box, "py", *kit.python_server("python-1"))
    with connect(box, kit, sdk, transport) as client:
        assert client.version == ERA_OF[sdk]
        assert set(client.tools()) > BOX_TOOLS | {"py__repeat"}
        use_box_tools(box, client)
        assert client.text("py__repeat", text="汉", count=100_000) == "汉" * 100_000
        assert client.call("py__test_tool_with_progress")["progress"] == [0, 50, 100]
        # That SDK tells nobody when its caller gives up.
        if sdk != "python-1":
            cancel_a_command(box, client)
