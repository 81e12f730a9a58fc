"""box langbot serve in admission mode: grants, the forced spec and readiness.

A request is held to its grant and to the policy before readiness is asked, so those rules are tested anywhere: what
passes them gets as far as "not ready". What runs a command needs nsjail, cgroup v2 and project quotas.
"""

import json
import signal
import subprocess
from datetime import datetime

import pytest

from harness import PATIENCE, VOLUMES, locked, public_directory, remove_tree, wait_until
from langbot_client import INSTANCE, context, grant, namespace, serving

INSTALL, REVOKE = "box_upsert_sandbox_admission_grant", "box_revoke_sandbox_admission_grant"
REFUSED, UNREADY, INVALID = "BoxAdmissionError: ", "BoxReadinessError: ", "BoxValidationError: "
POLICY = {"required": True, "workspace_quota_mb": 8, "memory_mb": 200, "pids_limit": 50, "cpus": 1.5}
QUOTA_CHECKS = {
    "hard_workspace_quota",
    "hard_skill_storage_quota",
    "hard_read_only_mount_quota",
    "bounded_ephemeral_storage",
    "inode_quota",
}
DIGEST = "a" * 64
TOKEN = "t" * 32
STUBBORN = "trap '' TERM HUP; setsid sleep 987 & sleep 987"

# An ordinary user can set no quota, and so is never ready.
unready = pytest.mark.users("user")


def capped(test):
    return pytest.mark.users("root")(pytest.mark.quotas(test))


def ready(test):
    return pytest.mark.usefixtures("nsjail")(capped(test))


@pytest.fixture
def nsjail(box, nsjail_peer):
    nsjail_peer(box)


@pytest.fixture
def serve(box):
    yield from serving(box)


def connect(server, backend="native", **policy):
    client = server.connect()
    client.call("box_init", {"backend": backend, "admission": POLICY | policy})
    return client


@pytest.fixture
def client(serve):
    return connect(serve())


def revocation(revision):
    return {"instance_uuid": INSTANCE, "workspace_uuid": "ws-1", "entitlement_revision": revision}


def spec(cmd="true", **fields):
    return {"session_id": "global", "cmd": cmd} | json.loads(json.dumps(fields, default=str))


def verdict(client, generation=1, **fields):
    return client.fail("box_exec", spec(**fields), context=context(generation=generation))


def is_refusal(text, cause):
    return text.startswith(REFUSED) and cause in text


def skill_of(box, tenant=None):
    store = box.workspace.parent / "skills/tenants" / namespace(tenant or context())
    return box.write(store / "greeter/SKILL.md", "---\nname: greeter\ndescription: Greets\n---\nHello\n").parent


def is_capped(directory):
    """LangBot writes a tenant's files itself. As root it would be exempt on ext4."""
    big = directory / "big"
    dd = ["setpriv", "--bounding-set=-sys_resource", "dd", "if=/dev/zero", f"of={big}", "bs=1M", "count=9"]
    refused = subprocess.run(dd, check=False).returncode == 1
    size = big.stat().st_size
    big.unlink()
    return refused and 0 < size <= 8 << 20


def artifact(source):
    return {
        "host_path": source,
        "mount_path": f"/opt/langbot-artifacts/{DIGEST}",
        "mode": "ro",
        "content_digest": f"sha256:{DIGEST}",
        "manifest_path": source / "SKILL.md",
    }


@unready
def test_a_grant_is_held_to_the_policy_and_to_those_before_it(client):
    for action in ["box_exec", "box_create_session", "box_get_session", "box_get_sessions", "box_status"]:
        assert is_refusal(client.fail(action, spec()), "no grant")
    first = grant(revision=5, generation=2)
    receipt = client.call(INSTALL, first)
    assert datetime.fromisoformat(receipt["expires_at"]) == datetime.fromisoformat(first["expires_at"])
    assert receipt | {"instance_uuid": INSTANCE, "expires_at": first["expires_at"]} == first | {"installed": True}
    assert client.call(INSTALL, grant(revision=5, generation=2, ttl=10)) == receipt
    for change, cause in [
        ({"expires_at": grant(ttl=-1)["expires_at"]}, "already expired"),
        ({"expires_at": grant(ttl=330)["expires_at"]}, "max_grant_ttl_sec"),
        ({"max_sessions": 2}, "max_sessions"),
        ({"max_managed_processes": 1}, "max_managed_processes"),
        ({"entitlement_revision": 4}, "revision is stale"),
        ({"execution_generation": 1}, "generation is stale"),
        ({"max_sessions": 0}, "without a new revision"),
        ({"instance_uuid": "other"}, "trusted instance"),
    ]:
        assert is_refusal(client.fail(INSTALL, first | change), cause)
    for change in [
        {"expires_at": "2100-01-01T00:00:00"},
        {"max_sessions": True},
        {"plan": "pro"},
        {"workspace_uuid": ""},
    ]:
        assert client.fail(INSTALL, first | change).startswith(INVALID)

    assert is_refusal(verdict(client, 1), "another generation") and is_refusal(verdict(client, 3), "another generation")
    assert verdict(client, 2).startswith(UNREADY)
    assert is_refusal(client.fail("box_exec", spec(), context=context("ws-2", 2)), "no grant")
    assert "Stale" in client.fail("box_list_skills")

    assert is_refusal(client.fail(REVOKE, revocation(4)), "stale")
    assert client.call(REVOKE, revocation(6)) == {"revoked": True, "workspace_uuid": "ws-1", "entitlement_revision": 6}
    assert is_refusal(verdict(client, 2), "revoked")
    assert is_refusal(client.fail(INSTALL, grant(revision=6, generation=2)), "revoked")
    client.call(INSTALL, grant(revision=7, generation=2, max_sessions=0))
    assert is_refusal(verdict(client, 2), "no session")
    # On a busy machine so brief a grant can expire on its way, and is then not installed.
    wait_until(lambda: client.answer(client.start(INSTALL, grant(revision=8, generation=2, ttl=0.5)))["code"] == 0)
    wait_until(lambda: is_refusal(verdict(client, 2), "expired"))

    client.call("box_init", {"limits": {"max_admission_records": 1}})
    assert is_refusal(client.fail(INSTALL, grant("ws-2")), "max_admission_records")


@unready
def test_a_spec_may_ask_for_no_more_reach(box, client):
    client.call(INSTALL, grant())
    skill, foreign = skill_of(box), skill_of(box, context("ws-2"))
    mount = {"host_path": skill, "mount_path": "/workspace/.skills/greeter", "mode": "ro"}
    for fields, cause in [
        ({"network": "on"}, "network"),
        ({"host_path": box.workspace}, "host_path"),
        ({"host_path": box.workspace / "tenants" / namespace() / "part"}, "host_path"),
        ({"mount_path": "/srv"}, "mount_path"),
        ({"workdir": "/workspace/../etc"}, "workdir"),
        ({"extra_mounts": [mount | {"mode": "rw"}]}, "mode ro"),
        ({"extra_mounts": [mount | {"host_path": foreign}]}, "must come from"),
        ({"extra_mounts": [mount | {"host_path": skill / "gone"}]}, "no directory"),
        ({"extra_mounts": [mount | {"mount_path": "/workspace/../usr"}]}, "beneath /workspace"),
        ({"extra_mounts": [mount, mount]}, "no two"),
        ({"extra_mounts": [mount] * 257}, "at most 256"),
        ({"extra_mounts": [artifact(skill) | {"content_digest": "sha256:" + "b" * 64}]}, "beneath /workspace"),
        ({"extra_mounts": [artifact(skill) | {"manifest_path": skill / "gone"}]}, "no manifest"),
    ]:
        assert is_refusal(verdict(client, **fields), cause)
    assert is_refusal(verdict(client, skill_name="greeter", extra_mounts=[mount]), "do not go together")
    assert verdict(client, skill_name="absent") == INVALID + 'there is no skill "absent"'
    assert is_refusal(client.fail("box_exec", spec(skill_name="absent"), context=context("ws-2")), "no grant")
    assert is_refusal(client.fail("box_delete_session", {"session_id": "chat"}), "session_id")
    assert is_refusal(client.fail("box_start_managed_process", spec(spec={"command": "cat"})), "managed process")
    assert verdict(client, extra_mounts=[mount, artifact(skill)]).startswith(UNREADY)

    # The log has what the command would have got.
    asked = {"session_id": "chat", "host_path_mode": "none"}
    assert verdict(client, skill_name="greeter", **asked).startswith(UNREADY)
    entry = json.loads((box.workspace.parent / ".box/log/audit.jsonl").read_text().splitlines()[-1])
    assert (entry["session"], entry["writable"]) == ("global", True)
    assert entry["workspace"] == str(box.workspace / "tenants" / namespace())
    assert entry["mounts"] == [f"{skill}:/workspace/.skills/greeter:ro"]


@unready
def test_each_check_that_fails_names_its_fix(client):
    info = client.call("box_get_backend_info")
    report = info["readiness"]
    assert (info["name"], info["available"], report["ready"], report["mode"]) == (
        "native",
        False,
        False,
        "grant_enforced",
    )
    failed = {check for check, holds in report["checks"].items() if not holds}
    assert failed - {"cgroup_v2"} == QUOTA_CHECKS | {"required_backend"} and len(report["checks"]) == 15
    assert set(report["failures"]) == failed and all("; " in text for text in report["failures"].values())
    assert "set box.backend to nsjail" in client.fail("box_health") and "not ready" in client.server.log()
    status, body = client.server.get("/readyz")
    assert status == 503 and json.loads(body)["checks"] == report["checks"]

    client.call("box_init", {"admission": {"required": True, "max_sessions": 2, "max_managed_processes": 1}})
    failures = client.call("box_get_backend_info")["readiness"]["failures"]
    assert {"session_cap", "managed_process_cap"} < set(failures)
    assert "set box.admission.workspace_quota_mb" in failures["hard_workspace_quota"]


@unready
def test_isolation_that_is_not_there_is_not_reported(serve):
    checks = connect(serve("--stdio"), "host").call("box_get_backend_info")["readiness"]["checks"]
    assert checks["backend_available"]
    assert not any(
        checks[name] for name in ["namespace_isolation", "mount_isolation", "network_isolation", "cgroup_v2"]
    )


@unready
def test_skills_that_every_sandbox_sees_are_not_isolated(serve):
    client = serve().connect()
    client.call("box_init", {"backend": "native", "admission": POLICY, "local": {"skills_root": "/usr/share"}})
    assert "skills_root" in client.call("box_get_backend_info")["readiness"]["failures"]["mount_isolation"]


@unready
def test_readiness_is_tried_again_unasked(box, serve):
    def is_shown():
        return json.loads(client.server.get("/readyz")[1])["checks"].get("workspace_mount")

    client = connect(serve(), readiness_cache_sec=2)
    wait_until(is_shown)
    (box.workspace / ".box-readiness/nonce").chmod(0o400)
    wait_until(lambda: is_shown() is False)
    (box.workspace / ".box-readiness/nonce").chmod(0o600)
    wait_until(is_shown)


@unready
def test_a_tenant_has_only_its_share_of_the_connection(box, client):
    def occupy(workspace, count):
        return [client.start("box_delete_skill", {"name": "absent"}, context=context(workspace)) for _ in range(count)]

    def refusal(workspace):
        return client.fail("box_list_skills", context=context(workspace))

    client.call("box_init", {"limits": {"max_sessions": 16}})
    # These wait for the store's lock, and all later skill actions for their turn.
    with locked(box.mkdir(skill_of(box).parent / ".box")):
        waiting = occupy("ws-1", 16)
        assert refusal("ws-1").startswith("BoxCapacityExceededError: this workspace is busy")
        for number in range(2, 11):
            waiting += occupy(f"ws-{number}", 16)
        assert refusal("ws-11").startswith("BoxCapacityExceededError: the connection is busy with 160")
        assert client.call(INSTALL, grant())["installed"] and client.call(REVOKE, revocation(1))["revoked"]
        assert not client.answers
        client.close()


@unready
def test_one_tenants_answers_do_not_close_the_connection(box, client):
    text = "\1" * (1 << 20)  # six times as long in JSON
    box.write(skill_of(box) / "large", text)
    # The server stops reading once answers pile up, so until it has read all these they wait behind other requests.
    other = context("ws-2")
    with locked(box.mkdir(skill_of(box, other).parent / ".box")):
        for _ in range(4):
            client.start("box_delete_skill", {"name": "absent"}, context=other)
        reads = [client.start("box_read_skill_file", {"name": "greeter", "path": "large"}) for _ in range(16)]
        client.call("__ping")
    latecomer = client.server.connect(other)
    # Its turn comes after 100 MB of answers, which the sanitizers make slow.
    latecomer.socket.settimeout(5 * PATIENCE)
    assert latecomer.call("box_list_skills")["skills"]
    assert all(client.result(read)["content"] == text for read in reads)


@unready
def test_the_mode_fails_closed_and_stays_on(box, serve):
    client = serve().connect()
    assert is_refusal(client.fail(INSTALL, grant()), "is off") and is_refusal(
        client.fail(REVOKE, revocation(1)), "is off"
    )
    client.call("box_create_session", spec())
    for block, cause in [({"requierd": True}, "requierd"), ({"cpus": "x"}, "cpus"), ({"required": False}, "stays on")]:
        client.call("box_init", {"admission": block})
        for text in verdict(client), client.fail(INSTALL, grant()), client.fail("box_list_skills"):
            assert text.startswith(UNREADY) and cause in text
    wait_until(lambda: box.session_names() == [])


@unready
def test_after_a_restart_nothing_runs_ahead_of_the_policy(serve, client):
    client.call(INSTALL, grant())
    client.server.stop()
    client = serve().connect()
    assert "no policy yet" in verdict(client)
    client.call("box_init", {"admission": POLICY})
    assert is_refusal(verdict(client), "no grant")
    client.server.stop()
    client = serve().connect()
    client.call("box_init", {"admission": {"required": False}})
    assert client.call("box_exec", spec())["exit_code"] == 0


@unready
def test_a_restart_remembers_the_mode_wherever_langbot_had_put_the_data(box, serve):
    client = serve().connect()
    client.call("box_init", {"admission": POLICY, "local": {"host_root": str(box.root / "moved")}})
    client.server.stop()
    assert "no policy yet" in verdict(serve().connect())


@capped
def test_a_tenants_files_are_capped_from_the_receipt_to_the_end_of_its_grant(box, serve):
    client = connect(serve(token=TOKEN, wrapper=["prlimit", "--nofile=48:1024"]), readiness_cache_sec=300)
    for number in range(12, 0, -1):
        client.call(INSTALL, grant(f"ws-{number}"))
    workspace, skill = box.workspace / "tenants" / namespace(), skill_of(box)
    assert is_capped(workspace) and is_capped(skill)
    client.call(REVOKE, revocation(1))
    wait_until(lambda: not is_capped(workspace) and not is_capped(skill))

    # What box writes for LangBot needs no grant, and is capped all the same.
    box.write(skill / "filler", bytes(7 << 20))
    request = {"name": "greeter", "path": "last", "content": "x" * (1 << 20)}
    assert "cannot write last" in client.fail("box_write_skill_file", request) and not (skill / "last").exists()


@capped
def test_a_stuck_volume_keeps_only_those_waiting_who_need_it(serve, volume):
    other = next((each for each in VOLUMES if each != volume), None) or pytest.skip("needs a second volume")
    skills = public_directory(other)
    client = serve(token=TOKEN).connect()
    client.await_probe()
    subprocess.run(["fsfreeze", "--freeze", other], check=True)
    try:
        client.call("box_init", {"backend": "native", "admission": POLICY, "local": {"skills_root": str(skills)}})
        info, install = client.start("box_get_backend_info"), client.start(INSTALL, grant())
        assert client.call(REVOKE, revocation(1))["revoked"] and client.server.get("/healthz")[0] == 200
        assert not client.answers
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", other], check=True)
    assert client.result(info)["readiness"]["checks"]["hard_skill_storage_quota"]
    assert client.result(install)["installed"] and is_refusal(verdict(client), "revoked")
    client.server.stop()
    remove_tree(skills)


@ready
def test_a_tenant_runs_for_as_long_as_its_grant(box, serve):
    def run(cmd, generation=1, **fields):
        return client.call("box_exec", spec(cmd, **fields), context=context(generation=generation))

    client = connect(serve(token=TOKEN), "nsjail", readiness_cache_sec=300)
    assert all(client.call("box_health")["checks"].values()) and client.server.get("/readyz")[0] == 200
    client.call(INSTALL, grant())
    script = f"echo kept >file; : >/tmp/mark; cd /opt/langbot-artifacts/{DIGEST}; tail -1 SKILL.md; : >new"
    result = run(script, session_id="chat", memory_mb=4096, extra_mounts=[artifact(skill_of(box))])
    assert (result["session_id"], result["backend_name"], result["stdout"]) == ("global", "nsjail", "Hello")
    assert "Read-only" in result["stderr"]
    (session,) = client.call("box_get_sessions")["sessions"]
    forced = {"memory_mb": 200, "pids_limit": 50, "cpus": 1.5, "workspace_quota_mb": 8, "persistent": True}
    assert session.items() >= forced.items()
    assert client.call("box_status")["capacity"] == {"limit": 1, "used": 1, "remaining": 0}
    result = run("head -c 16M /dev/zero >big; stat -c %s big; rm big")
    assert int(result["stdout"]) <= 8 << 20
    assert is_capped(skill_of(box))
    assert run("tail -1 .skills/greeter/SKILL.md", skill_name="greeter")["stdout"] == "Hello"

    client.call(INSTALL, grant(revision=2))
    assert run("ls /tmp")["stdout"] == "mark"
    client.call(INSTALL, grant(revision=2, generation=2))
    assert box.session_names() == []
    assert run("ls /tmp; cat file", 2)["stdout"] == "kept"
    running = client.start("box_exec", spec(STUBBORN), context=context(generation=2))
    wait_until(lambda: len(box.running("sleep 987")) == 2)
    client.call(REVOKE, revocation(2))
    assert not box.running("sleep 987")
    assert box.session_names() == [] and client.answer(running)["data"].get("exit_code") != 0

    client.call(INSTALL, grant(revision=3, generation=2))
    client.start("box_exec", spec(STUBBORN), context=context(generation=2))
    wait_until(lambda: len(box.running("sleep 987")) == 2)
    client.server.process.send_signal(signal.SIGKILL)
    client.server.process.wait()
    wait_until(lambda: not box.running("sleep 987") and box.session_names() == [])
    client = connect(serve(token=TOKEN), "nsjail", readiness_cache_sec=300)
    assert is_refusal(verdict(client, 2), "no grant")
    client.call(INSTALL, grant(revision=3, generation=2))
    assert run("cat file", 2)["stdout"] == "kept"
    client.start("box_exec", spec(STUBBORN), context=context(generation=2))
    wait_until(lambda: len(box.running("sleep 987")) == 2)
    client.call(INSTALL, grant(revision=4, generation=2, ttl=3))
    wait_until(lambda: not box.running("sleep 987") and box.session_names() == [])


@ready
def test_a_command_has_at_most_the_policys_time(serve):
    client = connect(serve(token=TOKEN), "nsjail", max_timeout_sec=1, readiness_cache_sec=300)
    client.call(INSTALL, grant())
    result = client.call("box_exec", spec("sleep 987", timeout_sec=900))
    assert (result["status"], result["stderr"]) == ("timed_out", "Command timed out after 1 seconds.")


@ready
def test_a_workspace_that_box_cannot_cap_runs_nothing(box, serve):
    workspace = box.write(box.workspace / "tenants" / namespace() / "file", "").parent
    subprocess.run(["chattr", "-p", "4242", "+P", workspace], check=True)
    client = connect(serve(token=TOKEN), "nsjail", readiness_cache_sec=300)
    client.call(INSTALL, grant())
    assert "hard quota on this tenant's files" in verdict(client, cmd=": >ran")

    # Nor does one whose /tmp cannot be capped, although the trial's could.
    subprocess.run(["chattr", "-p", "4242", "+P", box.data / ".box/sandboxes"], check=True)
    client.call(INSTALL, grant("ws-2"))
    assert "sandbox did not get" in client.fail("box_exec", spec(": >ran"), context=context("ws-2"))
    assert not list(box.workspace.rglob("ran"))


@ready
def test_a_tenant_can_empty_a_full_workspace(box, serve):
    big = box.write(box.workspace / "tenants" / namespace() / "big", bytes(9 << 20))
    as_in_a_container = ["setpriv", "--bounding-set=-sys_resource"]
    client = connect(serve(token=TOKEN, wrapper=as_in_a_container), "nsjail", readiness_cache_sec=300)
    client.call(INSTALL, grant())
    assert client.call("box_exec", spec("rm big"))["exit_code"] == 0 and not big.exists()
