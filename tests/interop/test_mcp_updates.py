"""An SDK's client hears a real server of each era through box."""

import json

import pytest
from mcp_peers import host, kit_fixture, put_on_path  # noqa: F401


@pytest.mark.users("user")
@pytest.mark.parametrize("server", ["everything", "python-2"])
def test_an_update_and_a_log_message_arrive(box, kit, server):
    put_on_path(box, kit.node.parent)
    if server == "everything":
        host(box, "it", "--", kit.program("mcp-server-everything"))
        uri, tool = "box://it/demo://resource/dynamic/text/1", "it__toggle-subscriber-updates"
    else:
        host(box, "it", *kit.python_server(server))
        uri, tool = "box://it/test://watched-resource", "it__touch"
    listener = kit.spawn_node(box, kit.root / "listener.mjs", uri, tool, box.bin / "box", "mcp", "serve")
    update, logged = json.loads(listener.communicate(timeout=60)[0])
    assert (update, logged["logger"]) == ({"uri": uri}, "it")
