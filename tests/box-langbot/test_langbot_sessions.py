"""box langbot serve: commands, sessions, mounts, settings, managed processes and their relay."""

import hashlib
import json
import os
import random
import signal

import pytest

from harness import ENCLOSURES, spare_uid, wait_until
from langbot_client import Refused, context, namespace, serving

pytestmark = pytest.mark.users("user")
as_both = pytest.mark.users("root", "user")

OTHER = context("ws-2")
TOKEN = "t" * 32
INVALID = "BoxValidationError: "


@pytest.fixture
def serve(box):
    yield from serving(box)


@pytest.fixture
def client(serve):
    return serve().connect()


def workspace(box, tenant=None):
    return box.workspace / "tenants" / (namespace(tenant) if tenant else namespace())


def spec(cmd="true", session="s", **fields):
    return {"session_id": session, "cmd": cmd} | json.loads(json.dumps(fields, default=str))


def run(client, cmd, session="s", **fields):
    result = client.call("box_exec", spec(cmd, session, **fields))
    assert result["exit_code"] == 0, result
    return result["stdout"]


def refusal(client, **fields):
    return client.fail("box_exec", spec(**fields))


def session_ids(client):
    return [session["session_id"] for session in client.call("box_get_sessions")["sessions"]]


def mount(source, target, mode="ro"):
    return {"host_path": source, "mount_path": target, "mode": mode}


def start(client, script, name="default", session="s", **fields):
    client.call("box_create_session", {"session_id": session})
    process = {"process_id": name, "command": "sh", "args": ["-c", script]} | fields
    return client.call("box_start_managed_process", {"session_id": session, "spec": process})


def process(client, name="default"):
    return client.call("box_get_managed_process", {"session_id": "s", "process_id": name})


def exited(client, name="default"):
    wait_until(lambda: process(client, name)["status"] == "exited", "the process to exit")
    return process(client, name)


def message(number, text=""):
    return json.dumps({"jsonrpc": "2.0", "id": number, "result": text}, ensure_ascii=False)


def refused_relay(client, *names):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    headers = client.relay_headers() | upgrade | {"Sec-WebSocket-Key": "A" * 22 + "=="}
    status, body = client.server.get(client.relay_path(*names), headers)
    return status, json.loads(body)["error"]["code"]


# Commands


@as_both
@pytest.mark.every_backend
def test_a_command_runs_in_the_tenants_workspace(box, backend, client):
    command = 'cat; echo "  $WORD  " | tee made; echo oops >&2; exit 3'
    fields = {"host_path": workspace(box), "workdir": "/workspace/new", "env": {"WORD": "汉"}}
    result = client.call("box_exec", spec(command, **fields))
    expected = {"session_id": "s", "backend_name": backend, "status": "completed", "exit_code": 3}
    assert (expected | {"stdout": "汉", "stderr": "oops"}).items() <= result.items()
    assert (workspace(box) / "new/made").stat().st_uid == box.uid


@pytest.mark.every_backend
def test_a_timeout_keeps_the_session_and_commands_overlap(client):
    slow = client.start("box_exec", spec('until [ -e "$HOME/go" ]; do sleep 0.01; done; echo went'))
    result = client.call("box_exec", spec("echo so far; sleep 99", timeout_sec=1))
    assert (result["status"], result["exit_code"], result["stdout"]) == ("timed_out", None, "so far")
    assert result["stderr"] == "Command timed out after 1 seconds."
    assert client.call("box_get_session", {"session_id": "s"})["status"] == "running"
    run(client, 'touch "$HOME/go"')
    assert client.result(slow)["stdout"] == "went"


@pytest.mark.parametrize("flags, who", [((), context()), ((), None), (("--stdio",), context())])
def test_large_commands_and_output_reach_every_kind_of_client(serve, flags, who):
    client = serve(*flags).connect(who)
    assert run(client, f"wc -c <<EOF\n{'x' * 300_000}\nEOF") == "300001"
    result = client.call("box_exec", spec("echo FIRST; head -c 3000000 /dev/zero | tee /dev/stderr; echo FINAL"))
    ending = f"\0FINAL\n... [raw output clipped at {1 << 20} bytes, {3_000_012 - (1 << 20)} bytes discarded]"
    assert result["stdout"].startswith("FIRST\n\0") and result["stdout"].endswith(ending)
    assert "bytes left out" in result["stderr"] and len(result["stderr"]) <= (1 << 20) + len(ending)
    assert run(client, f"head -c {1 << 20} /dev/zero | tr '\\0' x") == "x" * (1 << 20)
    assert run(client, r"printf 'a\377b'") == "a\ufffdb"


@pytest.mark.every_backend
def test_a_client_that_leaves_takes_its_command_but_not_its_session(box, client):
    client.start("box_exec", spec("sleep 98"))
    wait_until(lambda: box.running("sleep 98"))
    client.close()
    wait_until(lambda: not box.running("sleep 98"))
    assert session_ids(client.server.connect()) == ["s"]


def test_sixteen_sessions_share_one_new_workspace(box, client):
    calls = [
        client.start("box_exec", spec(f"echo {n} >> log", f"s{n % 16}", host_path=workspace(box))) for n in range(96)
    ]
    assert [client.result(call)["exit_code"] for call in calls] == [0] * 96
    assert sorted(map(int, (workspace(box) / "log").read_text().split())) == list(range(96))


def test_bad_fields_are_named(client):
    for field, value in [
        ("cmd", " "),
        ("cmd", 7),
        ("session_id", ""),
        ("timeout_sec", 0),
        ("memory_mb", 31),
        ("pids_limit", 1.5),
        ("network", "maybe"),
        ("workdir", "relative"),
        ("host_path", "relative"),
        ("env", {"A=B": "c"}),
        ("extra_mounts", [{}]),
    ]:
        text = client.fail("box_exec", spec() | {field: value})
        assert text.startswith(INVALID) and field in text, text
    assert session_ids(client) == []


# Sessions


@pytest.mark.every_backend
def test_a_session_echoes_its_spec_and_refuses_another(box, client):
    asked = spec(workspace_quota_mb=7, cpus=0.5, network="on", host_path=workspace(box))
    del asked["cmd"]
    created = client.call("box_create_session", asked)
    assert asked.items() <= created.items()
    assert client.call("box_create_session", asked)["backend_session_id"] == created["backend_session_id"]
    conflict = client.fail("box_create_session", asked | {"image": "other:2"})
    assert conflict.startswith("BoxSessionConflictError: ") and "image" in conflict
    assert client.call("box_delete_session", {"session_id": "s"}) == {"deleted": "s"}
    assert box.session_names() == []
    for action in ["box_get_session", "box_delete_session"]:
        assert client.fail(action, {"session_id": "s"}).startswith("BoxSessionNotFoundError: ")


def test_sessions_are_listed_under_their_tenant_and_true_id(box, client):
    names = ["group_张三", "group_李四", "张三", "../x"]
    for name in names:
        assert run(client, "ls /tmp; touch /tmp/mine", name) == ""
    assert session_ids(client) == names
    listed = box.json("session", "list")["sessions"]
    assert [(each["tenant"], each["session_id"]) for each in listed] == [(namespace(), name) for name in names]


def test_the_operators_sessions_are_left_alone(box, serve):
    box.sh("touch /tmp/operators", "-s", "s")
    server = serve()
    client = server.connect(None)
    assert refusal(client).startswith("BoxSessionConflictError: ")
    assert client.fail("box_delete_session", {"session_id": "s"}).startswith("BoxSessionNotFoundError: ")
    run(client, "true", "first", persistent=True)
    client.call("box_shutdown")
    assert box.session_names() == ["s"]
    run(client, "true", "second")
    server.stop()
    assert box.session_names() == ["s"]
    assert box.sh("ls /tmp", "-s", "s") == "operators\n"


@pytest.mark.every_backend
def test_sessions_end_with_a_killed_server(box, client):
    start(client, "sleep 97")
    client.server.process.kill()
    client.server.process.wait()
    wait_until(lambda: not box.processes())


def test_sessions_that_idle_out_or_die_are_noticed(box, serve):
    client = serve(env={"BOX__SESSION_TTL_SEC": 1}).connect(None)
    run(client, "true", "idle")
    run(client, "touch /tmp/old", "kept", persistent=True)
    wait_until(lambda: session_ids(client) == ["kept"])
    os.kill(box.session("kept")["init_pid"], signal.SIGKILL)
    wait_until(lambda: session_ids(client) == [])
    assert run(client, "ls /tmp", "kept") == ""


@pytest.mark.every_backend
@pytest.mark.not_on("host", reason="it has no /tmp of its own")
def test_a_delete_between_commands_gives_the_later_one_a_new_session(client):
    run(client, "touch /tmp/old")
    deleted = client.start("box_delete_session", {"session_id": "s"})
    assert run(client, "ls /tmp") == ""
    client.result(deleted)


def test_a_new_generation_retires_sessions_and_relays(client):
    run(client, "touch /tmp/old")
    start(client, "cat")
    relay = client.relay("s")
    client.context = context(generation=2)
    assert run(client, "ls /tmp") == ""
    assert relay.recv() == ""


def test_limits_may_come_as_strings(client):
    client.call("box_init", {"limits": {"max_sessions": "1", "max_managed_processes": "1"}})
    start(client, "cat")
    assert refusal(client, session="another").startswith("BoxCapacityExceededError: ")
    second = {"session_id": "s", "spec": {"process_id": "second", "command": "cat"}}
    assert client.fail("box_start_managed_process", second).startswith("BoxCapacityExceededError: ")
    assert "max_sessions" in client.fail("box_init", {"limits": {"max_sessions": "many"}})
    status = client.call("box_status")
    assert (status["active_sessions"], status["managed_processes"], status["limits"]["max_sessions"]) == (1, 1, 1)
    assert status["capacity"] == {"limit": 1, "used": 1, "remaining": 0}


# Mounts and tenants


@as_both
@pytest.mark.backends(*ENCLOSURES)
def test_skills_come_move_and_go_without_a_restart(box, client):
    store = box.data / "skills/tenants" / namespace()
    old, new = (box.write(store / name / "SKILL.md", name).parent for name in ["old", "new"])
    target, artifact = "/workspace/.skills/one", "/opt/langbot-artifacts/" + "a" * 64

    def sees(path, *mounts):
        return run(
            client, f"ls /tmp/kept >&2 && cat {path}/SKILL.md || :", host_path=workspace(box), extra_mounts=mounts
        )

    run(client, "touch /tmp/kept", host_path=workspace(box))
    assert sees(target, mount(old, target)) == "old"
    assert sees(target, mount(new, target), mount(store / "gone", "/workspace/.skills/gone")) == "new"
    assert sees(target) == ""
    assert sees(target, mount(old, target)) == "old"
    assert sees(artifact, mount(new, artifact)) == "new"


@pytest.mark.backends(*ENCLOSURES)
def test_a_tenant_reaches_nothing_of_anothers(box, client):
    other = client.server.connect(OTHER)
    theirs = workspace(box, OTHER)
    skill = box.mkdir(box.data / "skills/tenants" / namespace(OTHER) / "skill")
    run(other, "touch secret", host_path=theirs)
    other.call("box_start_managed_process", {"session_id": "s", "spec": {"command": "cat"}})
    link = box.mkdir(workspace(box)) / "link"
    link.symlink_to(theirs)
    for path in [theirs, theirs.parent, box.workspace, skill, box.data / "skills", link]:
        assert "another tenant" in refusal(client, host_path=path)
        assert "another tenant" in refusal(client, extra_mounts=[mount(path, "/data")])
    assert "another tenant" in refusal(client, host_path=link / "new")
    assert os.listdir(theirs) == ["secret"]
    assert session_ids(client) == [] and client.call("box_status")["managed_processes"] == 0
    assert client.fail("box_get_managed_process", {"session_id": "s"}).startswith("BoxSessionNotFoundError: ")
    with pytest.raises(Refused) as refused:
        client.server.websocket(other.relay_path("s"), client.relay_headers())
    assert refused.value.status_code == 401


def test_a_client_cannot_widen_the_operators_roots(box, serve):
    allowed, outside = box.mkdir(box.root / "allowed"), box.mkdir(box.root / "outside")
    (allowed / "link").symlink_to(outside)
    (allowed / "dangling").symlink_to(outside / "new")
    client = serve(env={"BOX__LOCAL__ALLOWED_MOUNT_ROOTS": allowed}).connect()
    client.call("box_init", {"local": {"allowed_mount_roots": [str(box.root)]}})
    for key in ["host_root", "default_workspace", "skills_root"]:
        assert "allowed_mount_roots" in client.fail("box_init", {"local": {key: str(outside)}})
    for path in [outside, allowed / "link", allowed / "link/new", allowed / "../outside", allowed / "dangling"]:
        assert refusal(client, host_path=path).startswith(INVALID)
        assert refusal(client, extra_mounts=[mount(path, "/data")]).startswith(INVALID)
    assert os.listdir(outside) == []
    run(client, "true", host_path=allowed / "a/b")


def test_without_any_config_tmp_is_allowed_and_the_rest_is_not(box, client):
    run(client, "touch made", host_path=box.root / "elsewhere")
    assert (box.root / "elsewhere/made").exists()
    assert "allowed_mount_roots" in refusal(client, session="t", host_path="/usr/share/box-test")


@pytest.mark.users("root")
def test_root_gives_new_directories_to_their_parents_owner(box, client):
    uid = spare_uid()
    os.chown(box.workspace, uid, uid)
    run(client, "mkdir outbox; touch outbox/file", host_path=workspace(box))
    assert {path.stat().st_uid for path in box.workspace.rglob("*")} == {uid}


# Settings


STOCK = {"backend": "local", "local": {"host_root": "./data/box", "allowed_mount_roots": ["./data/box"]}}


@pytest.mark.parametrize("way", ["directory", "config", "variable", "mismatch"])
def test_langbots_relative_paths(box, serve, way):
    home = box.mkdir(box.root / "langbot")
    config = box.write(home / "data/config.yaml", json.dumps({"box": STOCK}))
    flags = ["--config", config] if way == "config" else []
    env = {"LANGBOT_BOX_CONFIG": json.dumps(STOCK)} if way == "variable" else {}
    client = serve(*flags, env=env, cwd=home if way in ("directory", "variable") else box.home).connect()
    if way != "variable":
        client.call("box_init", STOCK)
    path = home / "data/box/default/tenants" / namespace()
    if way == "mismatch":
        assert "start box in LangBot's directory" in refusal(client, host_path=path)
    else:
        run(client, "touch made", host_path=path)
        assert (path / "made").exists()


def test_the_backend_is_tried_and_a_failure_explained(client):
    client.call("box_init", {"backend": "local"})
    info = client.call("box_get_backend_info")
    assert (info["name"], info["available"]) == ("native", True)
    assert client.call("box_health") == info and client.server.get("/readyz")[0] == 200
    client.call("box_init", {"backend": "nonesuch"})
    info = client.call("box_get_backend_info")
    assert (info["name"], info["available"]) == (None, False) and "nonesuch" in info["reason"]
    assert client.server.get("/readyz")[0] == 503
    assert refusal(client).startswith("BoxBackendUnavailableError: ")


def test_who_may_choose_the_host_backend(serve):
    host = {"backend": "Host"}
    assert "control token" in serve().connect().fail("box_init", host)
    assert "started with" in serve(token=TOKEN, env={"BOX__BACKEND": "local"}).connect().fail("box_init", host)
    for server in [serve(token=TOKEN), serve("--stdio")]:
        client = server.connect()
        client.call("box_init", host)
        info = client.call("box_get_backend_info")
        assert (info["name"], info["unsafe_direct_execution"]) == ("host", True)


def test_the_operators_locked_profile_holds(box, serve):
    client = serve(env={"BOX__LOCAL__PROFILE": "offline_readonly"}).connect()
    client.call("box_init", {"local": {"profile": "network_extended"}})
    result = client.call("box_exec", spec("touch made", host_path=workspace(box), network="on"))
    assert "Read-only" in result["stderr"]
    assert box.json("session", "list")["sessions"][0]["network"] is False


def test_the_shared_workspace_marker(box, client):
    name = ".langbot-box-volume-probe-" + "a" * 32
    marker = box.write(name, "proof")
    expected = {"marker_name": name, "sha256": hashlib.sha256(b"proof").hexdigest(), "size": 5}
    assert client.call("box_verify_shared_workspace", {"marker_name": name}) == expected
    marker.with_name(name[:-1] + "b").symlink_to(marker)
    box.write(name[:-1] + "c", "x" * 1025)
    for bad in [name[:-1] + "b", name[:-1] + "c", name[:-1] + "d", "./" + name]:
        assert client.fail("box_verify_shared_workspace", {"marker_name": bad}).startswith("BoxReadinessError: ")


def test_storage_analysis(box, client):
    box.write(workspace(box, OTHER) / "theirs", "x" * 1000)
    run(client, "mkdir inbox; printf 123 >inbox/a; printf 12345 >b; printf 12 >/tmp/c", host_path=workspace(box))
    report = client.call("box_get_storage_analysis")
    found = {each["key"]: (each["exists"], each["size_bytes"], each["file_count"]) for each in report["directories"]}
    assert (found["workspace"], found["inbox"], found["outbox"]) == ((True, 8, 2), (True, 3, 1), (False, 0, 0))
    assert (found["session_temp"], report["size_bytes"], report["active_sessions"]) == ((True, 2, 1), 10, 1)


# Managed processes


@pytest.mark.every_backend
def test_a_process_is_started_replaced_and_stopped(box, client):
    started = start(client, "exec sleep 96", env={"B": "", "A": ""})
    assert {"status": "running", "env_keys": ["A", "B"], "exit_code": None}.items() <= started.items()
    wait_until(lambda: box.running("sleep 96"))
    start(client, "exec sleep 95")
    assert not box.running("sleep 96")
    assert client.call("box_get_session", {"session_id": "s"})["managed_process"]["args"] == ["-c", "exec sleep 95"]
    assert client.call("box_stop_managed_process", {"session_id": "s"}) == {"stopped": "default"}
    assert not box.running("sleep 95")
    assert client.fail("box_get_managed_process", {"session_id": "s"}).startswith("BoxManagedProcessNotFoundError: ")


@pytest.mark.every_backend
def test_an_exited_process_is_kept_within_the_limits(client):
    def kept():
        return list(client.call("box_get_session", {"session_id": "s"}).get("managed_processes", []))

    client.call("box_init", {"limits": {"max_completed_processes": 1}})
    start(client, "echo banner; echo why >&2; exit 4", "first")
    ended = exited(client, "first")
    assert (ended["exit_code"], ended["stderr_preview"]) == (4, "banner\nwhy\n") and ended["exited_at"]
    start(client, "true", "second")
    wait_until(lambda: kept() == ["second"])
    assert refused_relay(client, "s", "second") == (400, "BoxManagedProcessConflictError")
    client.call("box_init", {"limits": {"completed_process_retention_sec": 0}})
    start(client, "true", "second")
    wait_until(lambda: kept() == [])


@pytest.mark.every_backend
def test_the_relay_passes_whole_messages(client):
    start(client, "echo Welcome; echo '{\"level\": 1}'; cat")
    relay = client.relay("s")
    sent = [message(1, "x" * 66_000), message(2, "汉" * 100_000), *map(message, range(8)), message(3, "y" * 5_000_000)]
    for text in sent:
        relay.send(text)
    assert [relay.recv() for _ in sent] == sent
    relay.send('{\n"jsonrpc": "2.0"\n}')
    assert json.loads(relay.recv()) == {"jsonrpc": "2.0"}
    assert {"attached": True, "stderr_preview": 'Welcome\n{"level": 1}\n'}.items() <= process(client).items()


def handshake_error(client):
    relay = client.relay("s")
    relay.send(json.dumps({"jsonrpc": "2.0", "id": 7, "method": "initialize"}))
    answer = json.loads(relay.recv())
    assert (answer["id"], relay.recv()) == (7, "")
    return answer["error"]["message"]


def test_a_server_that_cannot_start_answers_the_handshake_with_the_cause(client):
    start(client, "", command="no-such-server")
    exited(client)
    for _ in range(2):
        assert "no-such-server: not found" in handshake_error(client)
    start(client, "read request; echo No module named x >&2; exit 3")
    assert handshake_error(client) == "sh exited with status 3 before it answered: No module named x"
    start(client, f"echo '{message(1)}'; exit 3")
    exited(client)
    assert refused_relay(client, "s") == (400, "BoxManagedProcessConflictError")


def test_an_overlong_line_is_dropped_and_the_last_needs_no_newline(client):
    start(client, f"read go; head -c 17000000 /dev/zero; printf '\\n%s\\r\\n%s' '{message(1)}' '{message(2)}'")
    relay = client.relay("s")
    relay.send("{}")
    assert [relay.recv() for _ in range(3)] == [message(1), message(2), ""]
    assert "over the limit of 16 MiB" in exited(client)["stderr_preview"]


def test_a_second_client_waits_and_gets_no_half_line(client):
    half = len(message(2)) // 2
    start(client, f"printf '%s\\n%s' '{message(1)}' '{message(2)[:half]}'; read go; echo '{message(2)[half:]}'; cat")
    first = client.relay("s")
    assert first.recv() == message(1)
    second = client.relay("s")
    second.send("{}")
    second.send(message(3))
    first.close()
    assert [second.recv(), second.recv()] == [message(2), message(3)]


@pytest.mark.every_backend
def test_unread_output_holds_the_process_back_and_is_not_lost(client):
    line = message(1, "x" * 100_000)
    start(client, f"echo begun >&2; yes '{line}' | head -n 300; echo done >&2; cat")
    wait_until(lambda: process(client)["stderr_preview"])
    run(client, "sleep 0.3")
    assert process(client)["stderr_preview"] == "begun\n"
    relay = client.relay("s")
    assert all(relay.recv() == line for _ in range(300))


def test_a_relay_id_is_resolved_and_an_ambiguous_one_refused(client):
    run(client, "true", "unrelated")
    assert refused_relay(client, "s") == (400, "BoxSessionNotFoundError")
    start(client, "cat", session="-chat 张三!")
    assert refused_relay(client, "-chat 张三!", "other") == (400, "BoxManagedProcessNotFoundError")
    relay = client.relay("-chat 张三!")
    relay.send(message(1))
    assert relay.recv() == message(1)
    run(client, "true", "chat 李四")
    assert refused_relay(client, "chat 李四") == (400, "BoxSessionConflictError")


def test_any_order_of_requests_is_answered_and_leaves_nothing(box, client):
    choose = random.Random(5).choice
    actions = ["exec", "create_session", "get_session", "delete_session", "shutdown", "get_storage_analysis"]
    actions += ["start_managed_process", "get_managed_process", "stop_managed_process"] * 2

    def request(sender):
        fields = {"session_id": choose("ab"), "cmd": "true", "spec": {"command": choose(["cat", "true"])}}
        return sender.start("box_" + choose(actions), fields)

    for _ in range(15):
        leaver = client.server.connect()
        calls = [(request(leaver), request(client))[1] for _ in range(6)]
        leaver.close()
        for call in calls:
            assert not client.answer(call)["message"].startswith(INVALID)
        # The next round starts with a session, unless a late request of the leaver's ends it.
        wait_until(lambda: client.answer(client.start("box_exec", spec(session="a")))["code"] == 0)
    client.server.stop()
    assert box.on_disk() == []


def test_commands_run_in_bash(client):
    assert run(client, "set -o pipefail; [[ a < b ]] && echo yes") == "yes"


def test_a_session_of_the_highest_generation_can_be_stopped(box, serve):
    client = serve().connect(context(generation=2**63 - 1))
    client.call("box_create_session", {"session_id": "s"})
    client.call("box_shutdown")
    assert box.session_names() == []
