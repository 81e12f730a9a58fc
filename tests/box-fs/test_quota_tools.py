"""What box writes itself under a project quota, and what doctor says of one."""

import json
import os
import signal
import subprocess

import pytest

from harness import is_alive, wait_until
from langbot_client import Server, namespace

MIB = 1 << 20
CAP = ("--disk", 4)
CAPPED = {"BOX__LOCAL__WORKSPACE_QUOTA_MB": 4}
pytestmark = [pytest.mark.quotas, pytest.mark.users("root")]


def write(box, path, size, env=None):
    return box.json("fs", "write", path, stdin="x" * size, env=env)


def write_skill(box, folder):
    box.write(folder / "SKILL.md", f"---\nname: {folder.name}\ndescription: A skill.\n---\n")
    return folder


def room(directory):
    """In a project, the kernel tells of the cap."""
    usage = os.statvfs(directory)
    return usage.f_bavail * usage.f_frsize


def test_the_file_tools_obey_a_quota_that_others_fill(box):
    box.sh("head -c 2M /dev/zero >/tmp/own", *CAP, "-s", "other")
    box.write("attachment", bytes(MIB))
    assert "disk limit of 4 MiB" in write(box, "big", MIB + 1, CAPPED)["error"]
    # This call has no cap, so only the kernel can refuse it, and on ext4 root is exempt unless it gives that up.
    assert write(box, "big", MIB + 1)["code"] == "no_space"
    assert write(box, "small", 1000, CAPPED)["ok"]
    assert sorted(set(os.listdir(box.workspace)) - {".skills"}) == ["attachment", "small"]
    # A cap does not outlast the sandbox that asked for it.
    keeper = box.session("other")["keeper_pid"]
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: not is_alive(keeper))
    assert write(box, "big", MIB + 1)["ok"]


def test_writes_at_the_same_moment_count_one_another(box):
    writers = [box.spawn("fs", "write", name, env=CAPPED) for name in "ab"]
    for writer in writers:
        # Each has measured an empty workspace by the time that it has taken this much.
        writer.stdin.write(b"x" * (3 * MIB // 2))
        writer.stdin.flush()
    for writer in writers:
        writer.communicate(b"x" * MIB)
    assert sum(path.stat().st_size for path in box.workspace.iterdir()) == 5 * MIB // 2


def test_a_tenants_skills_have_a_cap_that_counts_what_langbot_writes(box):
    store = box.data / "skills/tenants" / namespace()
    server = Server(box, *CAP, token="t" * 32)
    try:
        client = server.connect()
        client.call("box_create_skill", {"skill": {"name": "s", "description": "A skill."}})
        box.write(store / "revision", bytes(7 * MIB // 2))
        refusal = client.fail("box_write_skill_file", {"name": "s", "path": "more", "content": "x" * 900_000})
        assert "cannot write more" in refusal
        client.call("box_exec", {"session_id": "s", "cmd": "true"})
        assert room(store) < MIB // 2
        fill = ["setpriv", "--bounding-set=-sys_resource", "sh", "-c", "head -c 1M /dev/zero >rest"]
        assert subprocess.run(fill, check=False, cwd=store, capture_output=True).returncode != 0
        client.call("box_delete_skill", {"name": "s"})
    finally:
        server.stop()
    assert room(store) > 100 * MIB


def test_registering_a_skill_needs_room_for_both_of_its_copies(box):
    def register(name, size):
        box.write(write_skill(box, box.workspace / name) / "data", bytes(size))
        return json.loads(box.run("call", "register_skill", *CAP, stdin=json.dumps({"path": name})).stdout)

    store = box.data / "skills"
    assert register("small", MIB)["ok"]
    assert register("large", 2 * MIB)["code"] == "no_space"
    assert [*store.rglob("data")] == [store / "small/data"]
    assert room(store) > 100 * MIB


def test_a_skill_can_be_removed_from_a_store_that_is_far_over_its_cap(box):
    store = box.data / "skills"
    skill = write_skill(box, store / "wide")
    for number in range(120):
        (skill / f"outer/many/{number}/inner").mkdir(parents=True)
    box.write(store / "other", bytes(6 * MIB))
    box.sh("true", *CAP, "-s", "holder")
    box.out("skill", "remove", "wide", env=CAPPED)
    assert os.listdir(store) == ["other"]


def test_doctors_commands_make_a_volume_that_it_then_accepts(box, volume):
    if "xfs" not in str(volume):
        pytest.skip("the commands make an XFS volume wherever they start")
    disk = box.json("doctor", env={"BOX__LOCAL__HOST_ROOT": "/tmp/plain-" + box.root.name})["disk"]
    assert disk["cap"] == "watchdog"
    commands = "\n".join(disk["commands"]).replace("20G", "300M").replace("/var/lib", str(box.root))
    script = f"""set -e; rm -r /tmp/plain-{box.root.name}
        mount -t tmpfs none /srv; : >/srv/fstab; touch /etc/fstab; mount --bind /srv/fstab /etc/fstab
        {{ {commands}; }} >&2
        BOX__LOCAL__HOST_ROOT=/srv/box exec "$@" """
    report = box.json(
        "doctor", wrapper=["unshare", "--mount", "sh", "-c", script, "sh"], env={"PATH": os.defpath + ":/usr/sbin"}
    )
    assert report["disk"] == {"cap": "quota", "cause": None, "fix": None, "commands": []}
