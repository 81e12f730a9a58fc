"""Which of the host's paths a sandbox may be given, as its workspace or with --mount, and whose."""

import os
import socket
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.users("user")
both_users = pytest.mark.users("root", "user")


def refusal(box, *flags, code="bad_mount", **options):
    failure = box.json("exec", *flags, "-c", "true", status=125, **options)
    assert failure["code"] == code and not box.on_disk()
    return f"{failure['error']}\n{failure['hint']}"


@pytest.fixture
def shared(box):
    return box.write(box.root / "shared/file", "hello").parent


@both_users
def test_a_mount_is_read_only_and_at_the_same_path_by_default(box, shared):
    assert box.sh(f"cat {shared}/file; ! touch {shared}/new", "--mount", "../shared") == "hello"
    assert not (shared / "new").exists()


@both_users
def test_a_writable_mount_and_a_file(box, shared):
    box.sh("cp /in.txt /out/new", "--mount", f"{shared}:/out:rw", "--mount", f"{shared}/file:/in.txt")
    assert (shared / "new").read_text() == "hello"


def test_a_parent_given_later_hides_no_mount(box, shared):
    outer = box.mkdir(box.root / "outer/inner").parent
    assert box.sh("cat /a/inner/file", "--mount", f"{shared}:/a/inner", "--mount", f"{outer}:/a") == "hello"


def test_one_target_takes_one_mount(box, shared):
    assert box.sh("cat /a/file", "--mount", f"{shared}:/a", "--mount", f"{shared}/:/a/:ro") == "hello"
    assert "target /a" in refusal(box, "--mount", f"{shared}:/a", "--mount", f"{box.home}:/a")


@both_users
@pytest.mark.parametrize("path", ["/", "/etc", "/root", "/proc/self", "/sys/kernel", "/dev", "/dev/shm", "/run"])
def test_never_shared(box, path):
    (box.home / "link").symlink_to(path)
    for flags in [("-w", path), ("--mount", f"{path}:/a"), ("-w", "link")]:
        assert "system directory" in refusal(box, *flags)


@pytest.mark.parametrize("path", ["/usr", "/bin", "/lib", "/sbin", "/usr/local", "/var", "/home", "/tmp", "/etc/ssl"])
def test_never_written(box, path):
    assert "system directory" in refusal(box, "-w", path)
    assert "system directory" in refusal(box, "--mount", f"{path}:/a:rw")


def test_a_file_beneath_etc_can_be_read(box):
    assert box.sh("cat /a", "--mount", "/etc/passwd:/a") == Path("/etc/passwd").read_text()


@pytest.mark.users("root")
@pytest.mark.parametrize("parent", ["/root", "/dev/shm"])
def test_a_directory_beneath_a_refused_one_can_be_the_workspace(box, parent):
    with tempfile.TemporaryDirectory(dir=parent) as directory:
        Path(directory, "file").write_text("hello")
        # Without a sandbox, since not every kernel can map the owners on a tmpfs.
        assert box.sh("cat file", "-w", directory, "--backend", "native" if parent == "/root" else "host") == "hello"


def test_a_missing_path_is_refused_and_not_made(box):
    assert "absent" in refusal(box, "-w", "absent")
    assert "does not exist" in refusal(box, env={"BOX_WORKSPACE": "absent"})
    assert "does not exist" in refusal(box, "-s", "a", "--mount", "absent")
    assert "empty" in refusal(box, "-w", "")
    assert not (box.home / "absent").exists()


@both_users
def test_the_default_workspace_is_made(box):
    box.sh("touch made", env={"BOX__LOCAL__HOST_ROOT": "new/root"})
    assert (box.home / "new/root/default/made").exists()


def test_the_wrong_kind_of_file(box, shared):
    assert "not a directory" in refusal(box, "-w", shared / "file")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(shared / "socket"))
        assert "regular file" in refusal(box, "--mount", shared / "socket")


def test_a_path_that_is_not_utf8(box, shared):
    path = bytes(shared) + b"/caf\xe9"
    os.mkdir(path)
    assert "UTF-8" in refusal(box, "-w", path)
    assert "UTF-8" in refusal(box, "--mount", bytes(shared) + b":/caf\xe9")


@pytest.mark.parametrize("target", ["/", "/a/..", "relative", "/proc/1", "//dev", "/sys", "/workspace"])
def test_a_bad_target(box, shared, target):
    assert f"{target} as a mount's target" in refusal(box, "--mount", f"{shared}:{target}")


def test_a_bad_mode(box, shared):
    assert "ro|rw" in refusal(box, "--mount", f"{shared}:/a:write", code="usage")


def test_boxs_own_directories_are_never_shared(box, shared):
    assert "box.local.host_root" in refusal(box, "-w", box.data)
    assert "private data" in refusal(box, "--mount", box.mkdir(box.data / ".box/other"))
    (box.home / "link").symlink_to(shared)
    assert "BOX_RUNTIME_DIR" in refusal(box, "-w", shared, env={"BOX_RUNTIME_DIR": box.home / "link/not/yet"})


def test_allowed_mount_roots(box, shared):
    (box.home / "link").symlink_to(shared)
    outside = box.mkdir(box.root / "shared-not")
    (shared / "escape").symlink_to(outside)
    box.write(box.config, "box: {local: {allowed_mount_roots: [~/link]}}")
    assert box.sh("cat file", "-w", shared) == box.sh("cat /a/file", "--mount", f"{shared}:/a") == "hello"
    for path in [outside, shared / "escape", f"{shared}/../shared-not"]:
        assert "allowed_mount_roots" in refusal(box, "-w", path)
        assert "allowed_mount_roots" in refusal(box, "--mount", path)
    assert "allowed_mount_roots" in refusal(box, env={"BOX__LOCAL__DEFAULT_WORKSPACE": outside / "new"})
    assert not (outside / "new").exists()


@pytest.mark.parametrize("empty", ["[]", "''", "null"])
def test_no_allowed_roots_means_the_host_root(box, shared, empty):
    box.write(box.config, f"box:\n  local:\n    allowed_mount_roots: {empty}\n")
    box.sh("true", "-w", box.mkdir(box.data / "other"))
    assert "allowed_mount_roots" in refusal(box, "-w", shared)


def test_an_unusable_default_workspace_stops_only_a_new_session(box, shared):
    env = {"BOX__LOCAL__DEFAULT_WORKSPACE": "/etc"}
    assert "system directory" in refusal(box, "-s", "a", env=env)
    box.sh("true", "-s", "a", "-w", shared, env=env)
    assert box.sh("cat file", "-s", "a", env=env) == "hello"


def test_tenants(box):
    box.write("tenants/ws-a/name", "a")
    assert box.sh("cat name") == "a"
    box.mkdir(box.data / "skills/tenants/ws-b")
    assert "ws-a, ws-b" in refusal(box, code="usage")
    assert box.sh("ls -A", "--tenant", "ws-b") == ""
    assert "tenant's name" in refusal(box, "--tenant", "../..", code="usage")


def test_a_symlink_left_by_a_command_is_no_tenant(box, shared):
    box.sh(f"mkdir tenants && ln -s {shared} tenants/ws-a")
    assert box.sh("ls") == "tenants\n"
    assert "symlink" in refusal(box, "--tenant", "ws-a")


@pytest.mark.backends("native", "nsjail")
def test_a_late_mount_cannot_cover_a_read_only_one(box):
    kept = box.write(box.root / "shared/kept/file", "kept")
    box.sh(":", "-s", "s", "--mount", f"{kept.parent}:/data/kept:ro")
    result = box.json("exec", "-s", "s", "--mount", f"{box.root}/shared:/data:rw", "-c", "echo x >/data/kept/file")
    assert (kept.read_text(), result.get("code")) == ("kept", "bad_mount")
    assert "hide the session's /data/kept" in result["error"]
