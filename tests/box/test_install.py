"""make install, and the installed tree at work."""

import os
import shutil
import stat
import subprocess
import tarfile

import pytest

from harness import BUILD, PROJECT, public_directory, remove_tree


def make(*arguments):
    # `-o all` installs what is under test without building it again. The umask must not reach the modes.
    command = ["make", "-s", "-o", "all", f"BUILD={BUILD}", *arguments]
    subprocess.run(command, cwd=PROJECT, env={"PATH": os.environ["PATH"]}, umask=0o077, check=True)


@pytest.fixture(scope="module")
def prefix():
    staging = public_directory()
    try:
        make("install", f"DESTDIR={staging}/with space", "PREFIX=/opt/box")
        yield staging / "with space/opt/box"
    finally:
        remove_tree(staging)


def test_each_file_is_in_its_place(prefix):
    public = {path.name for path in (prefix / "bin").iterdir()}
    helpers = {path.name for path in (prefix / "libexec/box").iterdir()}
    assert public == {path.name for path in PROJECT.glob("box*") if path.is_dir()} - {"box-unpack"}
    assert "box-unpack" in helpers
    assert helpers == {path.name for path in (BUILD / "bin").iterdir()} - public
    pages = {str(path.relative_to(prefix / "share/man")) for path in prefix.glob("share/man/*/*")}
    assert pages == {f"man{path.suffix[1:]}/{path.name}" for path in PROJECT.glob("man/*")}


def test_everyone_can_read_and_only_the_owner_write(prefix):
    for path in prefix.rglob("*"):
        is_data = path.is_file() and path.relative_to(prefix).parts[0] in ("share", "lib")
        assert stat.S_IMODE(path.stat().st_mode) == (0o644 if is_data else 0o755), path


def test_the_installed_programs_find_one_another_through_a_link(box, prefix):
    box.bin = box.mkdir(box.home / "bin")
    (box.bin / "box").symlink_to(prefix / "bin/box")
    box.env["PATH"] = "/usr/bin:/bin"
    assert box.sh("echo one-off") == "one-off\n"
    assert box.sh("echo session", "-s", "work") == "session\n"


def test_uninstall_removes_what_was_installed_and_nothing_else(tmp_path):
    prefix = tmp_path / "with space"
    make("install", f"PREFIX={prefix}")
    (prefix / "bin/boxes").touch()
    make("uninstall", f"PREFIX={prefix}")
    assert [path for path in prefix.rglob("*") if path.is_file() or path.name == "box"] == [prefix / "bin/boxes"]


def test_a_prefix_that_is_not_absolute_is_refused(tmp_path, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        make("install", f"DESTDIR={tmp_path}/", "PREFIX=~/.local")
    assert "PREFIX must be an absolute path" in capfd.readouterr().err and not list(tmp_path.iterdir())


def test_the_apparmor_profile_names_the_installed_program(prefix):
    assert 'profile box "/opt/box/bin/box-exec"' in (prefix / "share/box/apparmor/box").read_text()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    make("install", f"PREFIX={tmp_path}")
    command = ["systemd-analyze", "verify", "--man=no", tmp_path / "lib/systemd/system/box-langbot@visitor.service"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0 and "box" not in result.stderr, result


@pytest.mark.skipif(not (PROJECT / ".git").exists(), reason="this is not a git checkout")
def test_dist_holds_the_sources_in_one_folder(tmp_path):
    name = f"box-{(PROJECT / 'VERSION').read_text().strip()}"
    make("dist", f"BUILD={tmp_path}", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory", "GIT_CONFIG_VALUE_0=*")
    with tarfile.open(tmp_path / f"{name}.tar.gz") as archive:
        assert {path.split("/")[0] for path in archive.getnames()} == {name}
        assert archive.getmember(f"{name}/bootstrap").mode & stat.S_IXUSR


@pytest.mark.parametrize("program", sorted(path.name for path in BUILD.glob("bin/*")))
def test_programs_are_hardened(program):
    command = ["readelf", "--wide", "--program-headers", "--dynamic", BUILD / "bin" / program]
    elf = subprocess.run(command, capture_output=True, text=True, env={"PATH": os.environ["PATH"]}, check=True).stdout
    assert all(mark in elf for mark in ("PIE", "GNU_RELRO", "BIND_NOW"))
    assert "RWE" not in elf
    # box-init runs in images that have no C library of ours.
    assert program != "box-init" or "NEEDED" not in elf
