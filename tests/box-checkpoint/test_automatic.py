"""--checkpoint: a save before each action, wherever the action comes from."""

import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import mcp_server
from harness import ENCLOSURES, PATIENCE, locked, read_until, send, wait_until
from langbot_client import Server, context, namespace

pytestmark = pytest.mark.users("user")
both_users = pytest.mark.users("root", "user")


def ids(box, *flags):
    return {each["id"] for each in box.json("checkpoint", "list", *flags, status=0)["checkpoints"]}


def changes_since(box, checkpoint, *flags):
    changes = box.json("checkpoint", "diff", checkpoint, *flags)["changes"]
    return {each["path"]: each["change"] for each in changes}


def call(box, tool, *flags, **arguments):
    return box.json("call", tool, *flags, stdin=json.dumps(arguments))


def logged(box, *flags):
    return box.json("log", *flags, status=0)["records"]


@both_users
@pytest.mark.every_backend
def test_a_command_can_be_taken_back(box):
    kept = box.write("src/kept", "precious")
    result = box.json("exec", "--checkpoint", "--", "sh", "-c", "rm -r src; echo >new", status=0)
    assert not kept.exists()
    assert logged(box)[-1]["checkpoint"] == result["checkpoint"]
    assert f" checkpoint={result['checkpoint']} " in box.out("log")
    box.out("checkpoint", "restore", result["checkpoint"])
    assert kept.read_text() == "precious" and not (box.workspace / "new").exists()


@pytest.mark.every_backend
def test_a_session_keeps_the_flag_and_adds_nothing_without_a_change(box):
    project = box.mkdir(box.home / "project")
    box.write(project / "a", "1")
    first = box.json("exec", "-s", "dev", "-w", project, "--checkpoint", "--", "true")["checkpoint"]
    assert box.json("exec", "-s", "dev", "--", "touch", "b")["checkpoint"] == first
    second = box.json("fs", "write", "-s", "dev", "c", stdin="3")["checkpoint"]
    assert changes_since(box, second, "-w", project) == {"c": "added"}
    assert ids(box, "-w", project) == {first, second}


def test_a_session_that_starts_again_still_saves(box):
    keeper = box.sh("true", "-s", "dev", "--checkpoint") or box.session("dev")["keeper_pid"]
    os.kill(keeper, signal.SIGTERM)
    wait_until(lambda: not box.processes())
    assert "checkpoint" in box.json("exec", "-s", "dev", "--", "true")


def test_in_another_session_the_flag_holds_for_one_action(box):
    assert "checkpoint" not in box.json("exec", "-s", "dev", "--", "true")
    assert not (box.data / ".box/checkpoints-1").exists()
    assert "checkpoint" in box.json("exec", "-s", "dev", "--checkpoint", "--detach", "job", "--", "true")
    assert "checkpoint" in box.json("fs", "write", "-s", "dev", "--checkpoint", "a")
    assert "checkpoint" not in box.json("exec", "-s", "dev", "--", "true")


def test_each_tool_that_changes_files_saves_and_no_other(box):
    box.write(box.config, "box: {checkpoint: true}\n")
    saved = [
        call(box, "write", path="a", content="one"),
        call(box, "edit", path="a", old_string="one", new_string="two"),
        call(box, "exec", command="mv a b"),
        call(box, "exec", command="read name; rm $name; echo gone", background=True),
    ]
    box.write("c", "")
    saved.append(call(box, "process", action="write", process_id=saved[-1]["process_id"], input="b\n"))
    wait_until(lambda: not (box.workspace / "b").exists())
    assert changes_since(box, saved[-1]["checkpoint"]) == {"b": "deleted"}
    assert "checkpoint" not in call(box, "read", path="c")
    assert "checkpoint" not in call(box, "process", action="read", process_id=saved[3]["process_id"])
    named = {result["checkpoint"] for result in saved}
    assert len(named) == 5 and named == ids(box) == {line.get("checkpoint") for line in logged(box)} - {None}


def test_the_callers_limit_thins_what_a_keeper_saves(box):
    config = box.write(box.home / "few.yaml", "box: {checkpoint: true, checkpoints: {max_count: 2}}\n")
    saved = [box.json("exec", "--config", config, "--", "touch", name)["checkpoint"] for name in "abc"]
    assert ids(box) == set(saved[1:])


def test_a_shell_saves_when_it_starts(box):
    box.write("a", "")
    box.out("shell", "--checkpoint", stdin="rm a\n")
    assert changes_since(box, *ids(box)) == {"a": "deleted"}


def test_no_action_runs_without_its_checkpoint(box):
    kept = box.write("a", "one")
    job = call(box, "exec", command="read name; rm $name", background=True)["process_id"]
    box.write(box.data / ".box/checkpoints-1", "in the store's way")
    for result in (
        box.json("exec", "--checkpoint", "--", "rm", "a", status=125),
        box.json("fs", "write", "--checkpoint", "a", status=1),
        call(box, "edit", "--checkpoint", path="a", old_string="one", new_string="two"),
        call(box, "exec", "--checkpoint", command="rm a"),
        call(box, "process", "--checkpoint", action="write", process_id=job, input="a\n"),
    ):
        assert not result["ok"] and "no checkpoint could be saved" in result["error"]
    assert call(box, "exec", command="cat a")["stdout"] == kept.read_text() == "one"
    assert [line["outcome"] for line in logged(box, "--failed")][:4] == ["refused"] * 4


def test_a_file_that_could_not_be_saved_is_named(box):
    box.write("locked", "text", mode=0)
    for action in (("exec", "--checkpoint", "true"), ("fs", "write", "--checkpoint", "a")):
        assert "the checkpoint lacks locked (unreadable)" in box.run(*action, check=True).stderr


def store_held(box):
    """As a prune holds it, so that a save has to wait."""
    [store] = box.data.glob(".box/checkpoints-1/*")
    return locked(store)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_command_that_is_interrupted_during_its_save_never_starts(box, number):
    def saving():
        return any("--automatic" in line for line in box.processes().values())

    kept = box.write("a", "")
    box.sh("true", "-s", "dev", "--checkpoint")
    with store_held(box):
        client = box.spawn("exec", "-s", "dev", "rm", "a")
        wait_until(saving)
        assert box.session("dev")["checkpoint"]
        assert box.out("session", "list")
        client.send_signal(number)
        assert client.wait(PATIENCE) != 0
        wait_until(lambda: not saving())
    box.sh("true", "-s", "dev")
    assert kept.exists() and [line["outcome"] for line in logged(box)] == ["ok", "refused", "ok"]


def test_mcp_serve_saves_before_its_own_tools_and_a_hosted_one(box):
    script = box.write(box.root / "server/mcp_server.py", mcp_server.SOURCE)
    box.out("mcp", "add", "other", "--mount", script.parent, "--", "/usr/bin/python3", script)
    server = box.spawn("mcp", "serve", "--checkpoint")

    def ask(method, **params):
        send(server, json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
        return json.loads(read_until(server.stdout, b"\n"))["result"]

    ask("initialize", protocolVersion=mcp_server.LEGACY, capabilities={}, clientInfo=mcp_server.INFO)
    own = ask("tools/call", name="write", arguments={"path": "a", "content": ""})["structuredContent"]["checkpoint"]
    hosted = ask("tools/call", name="other__echo")["_meta"]["box/checkpoint"]
    assert changes_since(box, own) == {"a": "added"} and changes_since(box, hosted) == {}
    # A hosted call is logged after its reply.
    calls = wait_until(lambda: [line for line in logged(box) if line.get("server") == "other" and line.get("tool")])
    assert [line["checkpoint"] for line in calls] == [hosted]
    (box.data / ".box/checkpoints-1").rename(box.data / "away")
    box.write(box.data / ".box/checkpoints-1", "in the store's way")
    assert "no checkpoint could be saved" in ask("tools/call", name="other__echo")["content"][0]["text"]
    server.communicate(timeout=PATIENCE)


@both_users
@pytest.mark.parametrize("flags", [(), ("--checkpoint",)])
def test_an_operator_restores_a_langbot_workspace_from_a_shell(box, flags):
    root = box.mkdir(box.home / "langbot/data/box")
    settings = {"checkpoint": not flags, "local": {"host_root": str(root)}}
    config = box.write(root.parent / "config.yaml", json.dumps({"box": settings}))
    server = Server(box, *flags)
    client = server.connect()
    client.call("box_init", settings)
    saved = {}
    for tenant in (context("ws-1"), context("ws-2")):
        kept = box.write(root / "default/tenants" / namespace(tenant) / "kept", namespace(tenant))
        request = {"session_id": "chat", "host_path": str(kept.parent), "cmd": "rm kept"}
        saved[kept] = client.call("box_exec", request, context=tenant)["checkpoint"]
        assert not kept.exists()
    server.stop()
    for kept, checkpoint in saved.items():
        where = ("--config", config, "--tenant", kept.parent.name)
        assert checkpoint in ids(box, *where) and len(ids(box, *where)) == 2
        assert {checkpoint} == {line["checkpoint"] for line in logged(box, *where)}
        box.out("checkpoint", "restore", checkpoint, *where)
        assert kept.read_text() == kept.parent.name


def test_tenants_that_share_a_workspace_do_not_share_its_checkpoints(box):
    project = box.mkdir(box.home / "project")
    saved = box.json("exec", "--checkpoint", "--tenant", "a", "-w", project, "--", "true")["checkpoint"]
    assert ids(box, "--tenant", "a", "-w", project) == {saved}
    assert not ids(box, "--tenant", "b", "-w", project)


@both_users
def test_no_sandbox_reaches_the_store(box):
    store = box.data / ".box/checkpoints-1"
    box.sh(f"test ! -e {store}", "--checkpoint")
    link = box.home / "link"
    link.symlink_to(store)
    for flags in (("-w", box.data), ("-w", store), ("--mount", box.data.parent), ("--mount", f"{link}:/store")):
        assert "private data" in box.json("exec", *flags, "--", "true", status=125)["error"]
    assert not box.json("fs", "glob", "-w", box.data, "*")["ok"]


@pytest.mark.users("root")
@pytest.mark.backends(*ENCLOSURES)
@pytest.mark.parametrize("uid_inside,mode", [(4321, 755), (0, 700)])
def test_a_store_beneath_usr_is_hidden(box, uid_inside, mode):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("no mount namespace can be made here")
    script = f"""set -e; mount -t tmpfs -o size=32m,mode={mode},uid={uid_inside} tmpfs /usr/src
        export BOX__LOCAL__HOST_ROOT=/usr/src/box BOX_RUNTIME_DIR=/usr/src/run
        setpriv --reuid={uid_inside} --regid={uid_inside} --clear-groups \\
            box exec --checkpoint -w {box.workspace} -c 'ls -A /usr/src/box/.box; echo ran'
        test -d /usr/src/box/.box/checkpoints-1"""
    assert box.out("--mount", "sh", "-c", script, program=shutil.which("unshare")) == "ran\n"


def test_a_profile_turns_it_on(box):
    box.write(box.config, "box: {profiles: {careful: {checkpoint: true}}}\n")
    assert "checkpoint" not in box.json("exec", "--", "true")
    assert {box.json("exec", "--profile", "careful", "--", "true")["checkpoint"]} == ids(box)


@pytest.mark.parametrize("how", ["serve", "run"])
def test_what_langbot_overwrites_after_a_command_is_saved_whatever_its_config_says(box, how):
    root = box.mkdir(box.home / "langbot/data/box")
    settings = {"checkpoint": False, "local": {"host_root": str(root)}}
    config = box.write(root.parent / "config.yaml", json.dumps({"box": settings}))
    given = dict(line.split("=", 1) for line in box.out("langbot", "run", "--checkpoint", "env").splitlines())
    server = Server(box, "--checkpoint") if how == "serve" else Server(box, env=given)
    client, tenant = server.connect(), context("ws-1")
    client.call("box_init", settings)
    workspace = box.mkdir(root / "default/tenants" / namespace(tenant))
    request = {"session_id": "chat", "host_path": str(workspace), "cmd": "echo precious >result"}
    assert client.call("box_exec", request, context=tenant)["checkpoint"]
    (workspace / "result").write_text("by LangBot's write tool")
    box.out("checkpoint", "restore", "--config", config, "--tenant", workspace.name)
    assert (workspace / "result").read_text() == "precious\n"

    # If only the later save fails, the command's result still arrives.
    request["cmd"] = "touch started; until test -e go; do sleep .02; done; echo ran"
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(client.call, "box_exec", request, context=tenant)
        wait_until((workspace / "started").exists)
        (root / ".box/checkpoints-1").rename(root / "away")
        box.write(root / ".box/checkpoints-1", "in the store's way")
        box.write(workspace / "go", "")
        assert answer.result()["stdout"] == "ran"
    assert "the save after a command failed" in server.log()
    server.stop()
