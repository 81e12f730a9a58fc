"""Through box, the reference server offers a client what it offers directly."""

import base64
import json
import re

import pytest
from mcp_peers import host, kit_fixture, put_on_path  # noqa: F401


def timeless(item):
    """The server's dynamic resources say when they were made."""
    if "blob" in item:
        item["blob"] = base64.b64decode(item["blob"]).decode()
    return {
        key: re.sub(r"created at .*", "", value) if key in ("text", "blob") else value for key, value in item.items()
    }


def survey(box, kit, *command):
    output = kit.spawn_node(box, kit.root / "survey.mjs", *command).communicate(timeout=60)[0].decode()
    return json.loads(output.replace('"box://it/', '"').replace('"it__', '"'), object_hook=timeless)


@pytest.mark.users("user")
def test_server_everything_offers_the_same_through_box(box, kit):
    put_on_path(box, kit.node.parent)
    program = kit.program("mcp-server-everything")
    host(box, "it", "--", program)
    direct, hosted = survey(box, kit, program), survey(box, kit, box.bin / "box", "mcp", "serve")
    for part in "resources", "templates", "prompts", "uses":
        assert direct[part] and hosted[part] == direct[part]
    for tool in direct["tools"]:
        del tool["execution"]
    assert hosted["tools"] == direct["tools"]
    assert direct["instructions"].strip() in hosted["instructions"].replace("\n> ", "\n")
    # box awaits a task itself, so a client gets the result without the capability.
    del direct["capabilities"]["tasks"], hosted["capabilities"]["extensions"]
    assert hosted["capabilities"] == direct["capabilities"]
    assert "Research Report: boxes (sandy)" in hosted["task"]["content"][0]["text"]
