"""Which skills a model may change."""

import json
import os

import pytest
from test_skill_use import RUN, activate, call, put_skill

from harness import read_until, remove_tree, send


def change(box, *flags, path=RUN):
    """What write, append and edit each say; None for success."""
    results = [
        call(box, "write", *flags, path=path, content="x"),
        call(box, "write", *flags, path=path, content="y", mode="append"),
        call(box, "edit", *flags, path=path, old_string="x", new_string="z"),
    ]
    [code] = {result.get("code") for result in results}
    return code


def register(box, name, workspace):
    put_skill(box, name, at=workspace / name)
    assert call(box, "register_skill", "-w", workspace, path=name)["ok"]
    activate(box, name, "-w", workspace)


def test_an_installed_skill_needs_the_operator_s_leave(box):
    box.out("skill", "install", put_skill(box, "greet", at=box.home / "greet"))
    activate(box, "greet")
    assert change(box) == "read_only"
    assert "--edit-skills" in call(box, "write", path=".skills/greet/out.txt", content="x")["hint"]
    assert not call(box, "exec", command=f"echo x >>{RUN} || touch .skills/greet/out.txt")["ok"]
    put_skill(box, "greet", at=box.workspace / "mine")
    assert call(box, "register_skill", path="mine")["code"] == "skill_exists"
    box.out("skill", "verify")
    assert change(box, "--edit-skills") is None
    assert json.loads(box.out("call", "--edit-skills", "read", stdin=json.dumps({"path": RUN})))["content"] == "zy"
    box.out("fs", "write", RUN, stdin="a person's")
    box.write(box.config, "box: {edit_skills: true}")
    assert change(box) is None


def test_a_registered_skill_is_its_own_workspace_s(box):
    first, second, moved = box.mkdir(box.home / "a"), box.mkdir(box.home / "b"), box.home / "moved"
    register(box, "greet", first)
    assert change(box, "-w", first) is None
    first.rename(moved)
    box.mkdir(first)
    for workspace, code in [(second, "read_only"), (first, "read_only"), (moved, None)]:
        activate(box, "greet", "-w", workspace)
        assert change(box, "-w", workspace) == code
    box.out("skill", "install", moved / "greet", "--force")
    assert change(box, "-w", moved) == "read_only"
    remove_tree(box.data / "skills/greet")
    register(box, "greet", second)
    assert change(box, "-w", second) is None


@pytest.mark.users("user")
@pytest.mark.parametrize("mine", ["aaa", "zzz"])
def test_a_registered_skill_cannot_take_another_s_name(box, mine):
    installed = put_skill(box, "greet")
    os.utime(installed / "SKILL.md", (1000, 1000))
    register(box, mine, box.workspace)
    assert call(box, "edit", path=f".skills/{mine}/SKILL.md", old_string=mine, new_string="greet")["ok"]
    assert [skill["path"] for skill in box.json("skill", "list")["skills"]] == [str(installed)]
    activate(box, "greet")
    assert change(box) == "read_only"


@pytest.mark.users("user")
@pytest.mark.parametrize("flags", [[], ["--edit-skills"]])
def test_over_mcp(box, flags):
    script = put_skill(box, "greet") / "run.sh"
    activate(box, "greet", "-s", "s")
    server = box.spawn("mcp", "serve", "-s", "s", *flags)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    write = {"name": "write", "arguments": {"path": RUN, "content": "x"}}
    for number, (method, params) in enumerate([("initialize", hello), ("tools/call", write)]):
        send(server, json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode() + b"\n")
        reply = json.loads(read_until(server.stdout, b"\n"))
    server.communicate()
    assert bool(reply["result"].get("isError")) != bool(flags)
    assert (script.read_text() == "x") == bool(flags)
