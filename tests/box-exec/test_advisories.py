"""The kinds of fault that other sandboxes have published, where test_isolation.py does not try them already."""

import json
import os
import shutil
import socket
import struct
import subprocess

import pytest

from harness import ENCLOSURES, PATIENCE, wait_until
from langbot_client import Server, namespace

enclosed = pytest.mark.backends(*ENCLOSURES)
as_user = pytest.mark.users("user")

ESCAPE = "\033]0;title\007"
SKILL = "---\nname: one\ndescription: A skill.\n---\n"


@pytest.fixture
def secret(box):
    """A directory of the user's that no sandbox is given."""
    return box.write(box.home / "secret/key", "hunter22").parent


def refusal(box, *flags, **options):
    return box.json("exec", *flags, "-c", "true", status=125, **options)


# Leaked descriptors and working directories, as in runc's CVE-2024-21626


@enclosed
def test_a_workdir_cannot_name_a_descriptor(box, secret):
    held = os.open(secret, os.O_RDONLY)
    try:
        box.sh("true", "-s", "s", pass_fds=[held], cwd=secret)
    finally:
        os.close(held)
    places = [f"/proc/{process}/fd/{fd}" for process in ("self", 1) for fd in {*range(3, 12), held}]
    for workdir in [*places, "/proc/1/cwd", "/proc/1/root"]:
        result = box.run("exec", "-s", "s", "--workdir", workdir, "-c", "true")
        assert result.returncode == 125 and "cannot enter the workdir" in result.stderr
    assert box.sh("pwd -P", "-s", "s", "--workdir", "/proc/self/cwd") == "/\n"
    assert box.sh(f"test -e .{secret}; echo $?", "-s", "s", "--workdir", "/proc/self/cwd") == "1\n"


@enclosed
def test_a_directory_moved_out_of_the_workspace_has_no_parent(box, secret):
    box.mkdir("inner")
    command = box.start("cd inner; echo ready; read go; cat ../key")
    (box.workspace / "inner").rename(secret / "inner")
    output, complaint = command.communicate(b"\n", PATIENCE)
    assert output == b"" and b"No such file" in complaint


# The runtime's own program, as in runc's CVE-2019-5736


@enclosed
def test_box_init_cannot_be_changed_through_proc_self_exe(box):
    programs = shutil.copytree(box.bin, box.root / "bin")
    box.own(programs / "box-init")
    before = (programs / "box-init").stat()
    # A command can be box-init's own file, and unconfined it leaves that open to the others.
    second = box.spawn("exec", "-s", "s", "--", "/proc/self/exe", "--unconfined", program=programs / "box")
    assert second.stdout.read(12)
    script = """for process in /proc/[0-9]*; do
        [ "$(head -c 14 $process/cmdline | tr -d '\\0')" = /proc/self/exe ] || continue
        chmod 777 $process/exe; touch -c $process/exe
    done 2>&1 | grep -c 'Read-only file system'"""
    assert box.sh(script, "-s", "s") == "2\n"
    after = (programs / "box-init").stat()
    assert (after.st_mode, after.st_mtime) == (before.st_mode, before.st_mtime)


# Symlinks in a mount's source or target, as in runc's CVE-2021-30465 and bubblewrap's CVE-2026-87766


@as_user
def test_a_symlink_left_in_the_workspace_does_not_choose_a_mount(box, secret):
    box.sh(f"ln -s {secret} data; mkdir real; ln -s real alias", "-s", "s")
    (box.home / "work").symlink_to(box.workspace)
    for source in ["data", "./data/key", box.workspace / "data", box.home / "work/data", "../default/data"]:
        failure = refusal(box, "--mount", f"{source}:/data", cwd=box.workspace)
        assert failure["code"] == "bad_mount" and "symlink in the workspace" in failure["error"]
    assert box.json("session", "mount", "s", f"{box.workspace}/data:/data", status=1)["code"] == "bad_mount"

    (box.data / "own").symlink_to(secret)
    for source in ["alias", secret, "../own"]:
        box.sh("test -d /data", "--mount", f"{source}:/data", cwd=box.workspace)


@as_user
def test_a_tenants_symlink_does_not_choose_a_mount(box, secret):
    server = Server(box)
    client = server.connect()
    client.call("box_init", {"local": {"allowed_mount_roots": [str(box.home)]}})
    own = box.workspace / "tenants" / namespace()
    order = {"session_id": "s", "cmd": f"ln -s {secret} project", "host_path": str(own)}
    assert client.call("box_exec", order)["exit_code"] == 0
    link = {"host_path": f"{own}/project"}
    for fields in [link, {"extra_mounts": [link | {"mount_path": "/data"}]}]:
        assert "symlink in the workspace" in client.fail("box_exec", {"session_id": "t", "cmd": "true"} | fields)
    server.stop()


def ask_keeper(box, request):
    """Sends a request to the one running session, past the client's checks, and returns the reply."""
    (path,) = box.runtime.glob("*.sock")
    text = json.dumps({"protocol": 2} | request).encode()
    with socket.socket(socket.AF_UNIX) as keeper, keeper.makefile("rb") as frames:
        keeper.settimeout(PATIENCE)
        keeper.connect(str(path))
        keeper.sendall(struct.pack("3I", len(text), 0, 1) + text)
        frames.read(12)
        return json.loads(frames.read(struct.unpack("3I", frames.read(12))[0]))


@enclosed
def test_a_source_swapped_after_the_check_is_not_mounted(box, secret):
    source = box.mkdir("data")
    box.sh("true", "-s", "s", "--mount", f"{source}:/first")
    spec = box.session("s")
    spec["mounts"][0]["target"] = "/second"
    box.sh(f"mv data moved; ln -s {secret} data", "-s", "s")
    assert "has become a symlink" in ask_keeper(box, {"op": "show", "spec": spec})["error"]


@enclosed
@pytest.mark.users("root")
def test_a_read_only_mount_sent_to_the_skills_place_is_not_written(box):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("no mount namespace can be made here")
    box.out("skill", "install", box.write(box.home / "one/SKILL.md", SKILL).parent)
    shared = box.mkdir(box.home / "shared")
    script = f"""mount -t tmpfs -o size=1m tmpfs {shared}; mkdir {shared}/one; echo kept >{shared}/one/file
        box exec -c 'mkdir .skills; ln -s .skills data'
        box exec --skill one --mount {shared}:/workspace/data -c 'ls .skills/one'; cat {shared}/one/file"""
    assert box.out("--mount", "sh", "-c", script, program=shutil.which("unshare")) == "SKILL.md\nkept\n"


# Masked paths, as in runc's CVE-2025-31133 and CVE-2025-52881


@enclosed
def test_the_masks_and_devices_cannot_be_moved_or_changed(box):
    attempts = ["rm /dev/null", "mv /dev/null /dev/other", "chmod 600 /dev/null", "touch /dev/null"]
    attempts += [f"true >/proc/{name}" for name in ("sys/kernel/core_pattern", "sys/kernel/hostname", "sysrq-trigger")]
    script = "".join(f"({attempt}) 2>/dev/null && echo {attempt!r}; " for attempt in attempts)
    assert box.sh(script + "test -c /dev/null", "--profile", "network_extended") == ""


# Paths that only start alike


@as_user
def test_a_sibling_with_the_same_prefix_is_outside(box):
    allowed, sibling = box.mkdir(box.root / "allowed"), box.mkdir(box.root / "allowed-not")
    roots = {"BOX__LOCAL__ALLOWED_MOUNT_ROOTS": allowed}
    assert refusal(box, "-w", sibling, env=roots)["code"] == "bad_mount"
    key = box.write(sibling / "key", "hunter22")
    (allowed / "link").symlink_to(key)
    for path in ["/workspace-not/key", "../allowed-not/key", "link"]:
        assert box.json("fs", "read", "-w", allowed, path, status=1)["code"] == "outside_workspace"


# What a command can make box print


@as_user
def test_boxs_own_reports_carry_no_escape(box):
    box.out("exec", "-s", "s", "--detach", "p", "-c", f"printf '{ESCAPE}' >&2; exit 3")
    wait_until(lambda: box.session("s")["processes"][0]["status"] == "exited")
    (box.workspace / "link").symlink_to(box.mkdir(box.home / ESCAPE.replace(";", "")))
    for command in ["session", "show", "s"], ["session", "list"], ["log"], ["exec", "--mount", "link", "true"]:
        result = box.run(*command, cwd=box.workspace)
        assert result.stdout + result.stderr
        assert not {"\033", "\007"} & set(result.stdout + result.stderr), command


# Holding up a caller


@enclosed
@as_user
def test_a_background_job_that_takes_the_last_output_does_not_hang_the_call(box):
    # The writer stops when nothing more is taken from its pipe, because the client below is not read yet.
    script = """
import os, select, time
os.set_blocking(1, False)
while select.select([], [1], [], 0.3)[1]:
    os.write(1, bytes(4096))
parent, pipe = os.getpid(), os.open("/proc/self/fd/1", os.O_RDONLY | os.O_NONBLOCK)
if os.fork() == 0:
    while os.path.exists(f"/proc/{parent}"):
        time.sleep(0.01)
    time.sleep(0.1)
    while select.select([pipe], [], [], 0)[0]:
        os.read(pipe, 1 << 20)
    open("emptied", "w").close()
    time.sleep(99)
"""
    command = box.spawn("exec", "-s", "s", "--", "python3", "-c", script)
    wait_until((box.workspace / "emptied").exists)
    command.communicate(timeout=PATIENCE)
    assert command.returncode == 0


# Settings planted in a project (Codex CLI's CVE-2025-61260)


@pytest.mark.users("user")
def test_no_settings_come_from_the_workspace_or_the_working_directory(box):
    for name in ["config.yaml", "data/config.yaml", "box/config.yaml", ".box/config.yaml", ".config/box/config.yaml"]:
        box.write(name, "box:\n  backend: host\n")
    box.write(".env", "BOX__BACKEND=host\nBOX_CONFIG=config.yaml\n")
    unconfigured = {"cwd": box.workspace, "env": {"XDG_CONFIG_HOME": None}}
    assert box.json("exec", "-w", ".", "--", "true", **unconfigured)["isolated"]
    assert not box.json("exec", "--config", "config.yaml", "-w", ".", "--", "true", **unconfigured)["isolated"]
