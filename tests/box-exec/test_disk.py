"""The disk cap. Every writer here stops by itself at a few MiB, whether or not the cap holds."""

import json
import os
import textwrap

import pytest

from harness import BACKENDS, ENCLOSURES, read_until, send, wait_until
from langbot_client import Server

MIB = 1 << 20
CAP = ("--disk", 2)
as_user = pytest.mark.users("user")
enclosed = pytest.mark.backends(*ENCLOSURES)


def fill(path, mib=3):
    return f"head -c {mib * MIB} /dev/zero >{path}"


def run(box, script, *flags):
    return box.json("exec", *CAP, *flags, "-c", script)


def python(box, code):
    """The result of a program that then waits, so that only the cap can end it in time."""
    code = f"import ctypes, mmap, os, time\n{textwrap.dedent(code)}\ntime.sleep(20)"
    return box.json("exec", *CAP, "--", "python3", "-c", code)


def assert_killed(result):
    assert (result["limit_hit"], result["exit_code"], result["ok"]) == ("disk", 137, False), result


def call(box, tool, *flags, **arguments):
    return json.loads(box.run("call", tool, *CAP, *flags, stdin=json.dumps(arguments)).stdout)


def entries(count):
    return {"BOX__LIMITS__MAX_WORKSPACE_ENTRIES": count}


@pytest.mark.backends(*ENCLOSURES, "host")
@pytest.mark.parametrize("path", ["big", "${TMPDIR:-/tmp}/big", "$HOME/big"])
def test_a_command_is_killed_while_it_runs(box, path):
    result = run(box, f"{fill(path)}; sleep 20")
    assert_killed(result)
    assert "disk" not in result["unenforced"]


@as_user
def test_the_four_places_share_one_cap(box):
    assert_killed(run(box, "for d in . /tmp /var/tmp $HOME; do head -c 600000 /dev/zero >$d/f; done; sleep 20"))


@as_user
def test_a_short_command_is_reported(box):
    assert "hit the disk limit (--disk)" in box.run("exec", *CAP, "-c", fill("big")).stderr


@as_user
def test_only_allocated_blocks_count_and_each_once(box):
    outside = box.write(box.home / "outside/big", bytes(3 * MIB))
    script = f"truncate -s 1G sparse; {fill('one', 1)}; ln one two; ln one three; ln -s {outside.parent} link; cat"
    result = box.json("exec", *CAP, "-c", script, stdin="input")
    assert (result["ok"], result["limit_hit"], result["stdout"]) == (True, None, "input")


@as_user
def test_small_allocations_count(box):
    assert_killed(run(box, "for n in $(seq 48); do fallocate -l 64K $n; done; sleep 20"))


@pytest.mark.backends(*ENCLOSURES, *{"docker"}.intersection(BACKENDS))
def test_an_allocation_larger_than_the_room_left_is_refused(box):
    result = run(box, f"{fill('/tmp/one', 1)}; fallocate -l 1500K big")
    assert (result["exit_code"], result["limit_hit"]) == (1, "disk") and "quota exceeded" in result["stderr"]
    assert "refused an allocation of 1.5" in result["disk_notice"]
    assert (box.workspace / "big").stat().st_blocks == 0


@as_user
def test_an_allocation_is_weighed_by_what_it_adds(box):
    outside = box.mkdir(box.root / "outside")
    script = """set -e
        fallocate -l 1500K a; fallocate -l 1600K a; rm a; fallocate -l 1500K b; fallocate -p -l 8M b
        fallocate -l 3M /dev/shm/memory; fallocate -l 3M /mnt/out/mounted
        fallocate -l 1500K b; echo fitted; fallocate -o 1500K -l 1M b"""
    result = run(box, script, "--mount", f"{outside}:/mnt/out:rw")
    assert (result["stdout"], result["exit_code"], result["limit_hit"]) == ("fitted\n", 1, "disk"), result


@enclosed
@pytest.mark.parametrize("mode", [0o000, 0o300, 0o400])
def test_an_unreadable_directory_is_measured_and_keeps_its_mode(box, mode):
    code = f"""
        os.makedirs('a/b')
        fd = os.open('a/b/big', os.O_WRONLY | os.O_CREAT)
        os.chmod('a', {mode})
        os.write(fd, bytes({3 * MIB}))"""
    assert_killed(python(box, code))
    assert (box.workspace / "a").stat().st_mode & 0o777 == mode


@as_user
def test_any_depth_is_measured(box):
    code = """
        import os
        for level in range(200):
            for name in ('aside', 'down' * 10, 'other'):
                os.mkdir(name)
            open('aside/f', 'w').close(), open('other/f', 'w').close()
            os.chdir('down' * 10)"""
    box.out("exec", "--", "python3", "-c", textwrap.dedent(code))
    box.sh("true", "--disk", 100, "-s", "s", wrapper=("prlimit", "--nofile=180"))
    assert box.session("s")["disk_usage"]["entries"] == 200 * 5


@enclosed
@pytest.mark.parametrize("dumpable", [1, 0])
def test_a_deleted_file_that_is_open_counts(box, dumpable):
    code = f"""
        ctypes.CDLL(None).prctl(4, {dumpable})
        fd = os.open('/tmp/big', os.O_WRONLY | os.O_CREAT)
        os.unlink('/tmp/big')
        os.write(fd, bytes({3 * MIB}))"""
    assert_killed(python(box, code))


@enclosed
def test_a_deleted_file_that_is_mapped_counts(box):
    code = f"""
        fd = os.open('big', os.O_RDWR | os.O_CREAT)
        os.unlink('big')
        os.ftruncate(fd, {3 * MIB})
        view = mmap.mmap(fd, 0)
        os.closerange(3, 100)
        view[:] = bytes({3 * MIB})"""
    assert_killed(python(box, code))


@as_user
def test_memory_files_do_not_count(box):
    result = run(box, f"exec 3>/dev/shm/big; rm /dev/shm/big; head -c {3 * MIB} /dev/zero >&3; sleep 0.4")
    assert (result["ok"], result["limit_hit"]) == (True, None)


@as_user
@pytest.mark.parametrize("maker", ["touch f$i", "ln seed f$i"])
def test_entries_are_capped(box, maker):
    script = f"touch seed; for i in $(seq 40); do {maker}; done; sleep 20"
    assert_killed(box.json("exec", *CAP, "-c", script, env=entries(20)))
    assert box.json("exec", *CAP, "-c", "rm f*", env=entries(20))["limit_hit"] is None


@as_user
def test_without_a_cap_nothing_is_limited(box):
    assert box.json("exec", "-s", "s", "-c", f"{fill('big')}; touch a b c", env=entries(1))["limit_hit"] is None
    assert "disk_usage" not in box.session("s")


@enclosed
@pytest.mark.parametrize("session", [(), ("-s", "s")], ids=["single", "session"])
def test_over_the_cap_commands_read_and_delete_but_add_nothing(box, session):
    assert_killed(run(box, f"{fill('big')}; sleep 20", *session))
    result = run(box, "wc -c <big", *session)
    assert (result["ok"], result["limit_hit"]) == (True, None)
    for name in "abc":
        result = run(box, f"head -c 20000 /dev/zero >{name}", *session)
        assert (result["ok"], result["limit_hit"]) == (False, "disk")
        assert (box.workspace / name).stat().st_size == 0
    for script in ["rm big", fill("small", 1)]:
        result = run(box, script, *session)
        assert (result["ok"], result["limit_hit"]) == (True, None)


@as_user
def test_a_shell_can_write_again_once_it_has_made_room(box):
    box.write("big", bytes(3 * MIB))
    assert run(box, "rm big; until [ $(ulimit -f) != 0 ]; do sleep 0.02; done; echo back >f")["ok"]
    assert (box.workspace / "f").read_text() == "back\n"


@as_user
def test_raising_the_file_size_limit_is_no_way_round(box):
    box.write("big", bytes(3 * MIB))
    assert_killed(run(box, f"ulimit -S -f unlimited; {fill('more', 1)}; sleep 20"))


@enclosed
def test_a_background_job_is_killed_and_a_bystander_spared(box):
    bystander = box.start("echo ready; read line; echo $line", *CAP, "-s", "s")
    box.sh(f"mkfifo go; (read line <go; {fill('big')}; sleep 20) >/dev/null 2>&1 &", "-s", "s")
    (box.workspace / "go").write_text("\n")
    wait_until(lambda: box.session("s")["disk_usage"]["bytes"] > 2 * MIB, "the overrun to be seen")
    send(bystander, b"alive\n")
    assert read_until(bystander.stdout, b"\n") == b"alive\n" and bystander.wait() == 0
    wait_until(lambda: not any("big" in line or line == "sleep 20" for line in box.processes().values()), timeout=10)


@as_user
def test_a_background_job_is_watched_while_no_command_runs(box):
    box.sh(f"mkfifo go; setsid sh -c 'read line <go; {fill('big')}; sleep 60' >/dev/null 2>&1 &", *CAP, "-s", "s")
    (box.workspace / "go").write_text("\n")
    wait_until(lambda: not any("read line" in line or line == "sleep 60" for line in box.processes().values()))
    assert (box.workspace / "big").stat().st_size > MIB


@as_user
def test_a_named_process_is_held(box):
    box.sh(f"{fill('big')}; sleep 20", *CAP, "-s", "s", "--detach", "writer")
    wait_until(lambda: box.session("s")["processes"][0]["status"] == "exited")
    assert box.session("s")["processes"][0]["limit_hit"] == "disk"


@as_user
def test_the_key_the_flag_and_the_session(box):
    box.write(box.config, "box:\n  local:\n    workspace_quota_mb: 2\n")
    assert box.json("exec", "-s", "s", "-c", fill("/tmp/big"))["limit_hit"] == "disk"
    assert box.json("exec", "--disk", 0, "-c", fill("/tmp/big"))["limit_hit"] is None
    conflict = box.json("exec", "-s", "s", "--disk", 9, "-c", "true", status=125)
    assert conflict["code"] == "session_conflict" and "disk_mb 2, not 9" in conflict["error"]


@as_user
@pytest.mark.parametrize("value", ["-1", "1.5", "2G", ""])
def test_a_bad_cap_is_refused(box, value):
    assert "--disk must be a whole number" in box.json("exec", f"--disk={value}", "-c", "touch ran")["error"]
    assert not (box.workspace / "ran").exists()


@as_user
def test_the_exec_tool_says_what_to_do(box):
    result = call(box, "exec", command=f"{fill('big')}; sleep 20")
    assert result["limit_hit"] == "disk" and "2 MiB" in result["hint"] and "delete" in result["hint"]


def test_write_and_edit_refuse_growth_and_allow_shrinking(box):
    assert call(box, "write", path="a", content="start" + "x" * MIB)["ok"]
    for refused in [
        call(box, "write", path="new/dir/b", content="x" * MIB),
        call(box, "write", path="a", content="x" * MIB, mode="append"),
        call(box, "edit", path="a", old_string="start", new_string="y" * (MIB + 1)),
    ]:
        assert refused["code"] == "no_space" and "2 MiB" in refused["error"]
    assert os.listdir(box.workspace) == ["a"] and (box.workspace / "a").stat().st_size == MIB + 5
    box.write("big", bytes(3 * MIB))
    assert call(box, "write", path="empty", content="")["code"] == "no_space"
    assert call(box, "edit", path="a", old_string="start", new_string="")["ok"]
    assert call(box, "write", path="big", content="small")["ok"]


def test_write_counts_the_sessions_tmp(box):
    assert call(box, "exec", command=fill("/tmp/f", 1))["ok"]
    assert call(box, "write", path="a", content="x" * (MIB + 1))["code"] == "no_space"
    box.sh(fill("$HOME/f", 1), *CAP, "-s", "s")
    assert box.json("fs", "write", "-s", "s", "a", stdin="x" * (MIB + 1))["code"] == "no_space"


@as_user
def test_write_counts_entries(box):
    env = entries(2) | {"BOX__LOCAL__WORKSPACE_QUOTA_MB": 2}
    assert "2 files" in box.json("fs", "write", "a/b/c", stdin="x", env=env)["error"]
    assert box.json("fs", "write", "a/b", stdin="x", env=env)["ok"]
    assert box.json("fs", "write", "c", stdin="x", env=env)["code"] == "no_space"


def test_the_skill_store_is_no_way_round(box):
    box.write("s/SKILL.md", "---\nname: one\ndescription: A skill.\n---\nText.\n")
    box.write("s/data", b"x" * MIB)
    assert call(box, "register_skill", path="s")["ok"]
    assert call(box, "register_skill", path="s", name="two")["code"] == "no_space"
    assert call(box, "activate", skill_name="one")["ok"]
    assert "skill store" in call(box, "write", path=".skills/one/more", content="x" * MIB)["error"]
    assert call(box, "write", path=".skills/one/less", content="x")["ok"]


@as_user
@pytest.mark.every_backend
def test_only_a_backend_that_hides_its_processes_says_so(box):
    result = run(box, fill("big"))
    assert ("disk" in result["unenforced"]) == (box.backend == "e2b")
    assert result["limit_hit"] == "disk"
    assert run(box, "rm big")["ok"]


@as_user
def test_mcp_serve_passes_the_cap_to_its_tools(box):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    write = {"name": "write", "arguments": {"path": "a", "content": "x"}}
    box.write("big", bytes(3 * MIB))
    server = box.spawn("mcp", "serve", *CAP)
    for number, (method, params) in enumerate([("initialize", hello), ("tools/call", write)]):
        send(server, json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode() + b"\n")
        reply = read_until(server.stdout, b"\n")
    server.communicate()
    assert b"disk limit of 2 MiB" in reply


@as_user
def test_an_mcp_server_is_held(box):
    result = box.run("mcp", "run", *CAP, "--", "sh", "-c", f"{fill('/tmp/big')}; sleep 20", stdin="\n")
    assert result.returncode == 137 and "disk limit" in result.stderr


@as_user
@pytest.mark.parametrize(("operator", "asked"), [(0, 2), (2, 0), (2, 50), (50, 2)])
def test_langbot_gets_the_tighter_cap(box, operator, asked):
    server = Server(box, "--disk", operator)
    try:
        order = {"session_id": "s", "cmd": f"{fill('big')}; sleep 20", "workspace_quota_mb": asked}
        result = server.connect().call("box_exec", order)
    finally:
        server.stop()
    assert result["limit_hit"] == "disk" and "disk limit" in result["stderr"]
