"""The official SDKs' servers ask, and their clients answer, through `box mcp serve`."""

import json

import pytest
from mcp_peers import host, kit_fixture, put_on_path  # noqa: F401

# Each tool, its arguments, and what its result must hold.
CALLS = [
    ("legacy__trigger-sampling-request", {"prompt": "Hi"}, "the sample"),
    ("legacy__trigger-elicitation-request", {}, "Ada"),
    ("legacy__trigger-url-elicitation", {"url": "https://example.com/"}, "accept"),
    ("legacy__get-roots-list", {}, "file:///the-root"),
    ("modern__greet", {}, "Hello, Ada"),
]


@pytest.mark.users("user")
@pytest.mark.parametrize("sdk", ["typescript-1", "typescript-2"])
def test_a_client_answers_servers_of_both_eras(box, kit, sdk):
    put_on_path(box, kit.node.parent)
    host(box, "legacy", "--", kit.program("mcp-server-everything"))
    host(box, "modern", "--mount", kit.root / "asker.py", "--", *kit.python("python-2", "asker.py"))
    calls = json.dumps([{"name": name, "arguments": arguments} for name, arguments, _ in CALLS])
    output = kit.spawn_node(box, kit.root / "answerer.mjs", sdk, box.bin / "box", calls).communicate(timeout=60)[0]
    for (_, _, expected), line in zip(CALLS, output.decode().splitlines(), strict=True):
        assert expected in line and not json.loads(line).get("isError"), line
