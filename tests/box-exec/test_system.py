"""What the system's programs find in every sandbox: /etc, /sys and setgid directories."""

import errno
import hashlib
import os
import re
import shutil
import stat

import pytest

from harness import ENCLOSURES

pytestmark = pytest.mark.backends(*ENCLOSURES)

SLOW = 150  # seconds for a JVM on a loaded machine


def need(*programs):
    for program in programs:
        if not shutil.which(program, path="/usr/local/bin:/usr/bin:/bin"):
            pytest.skip(f"{program} is not installed in /usr")


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


class Host:
    """A made-up /etc and /var/lib, in which box is run."""

    def __init__(self, box):
        need("unshare", "setpriv")
        if not os.path.isdir("/var/lib"):
            pytest.skip("there is no /var/lib to cover")
        self.box, self.etc, self.lib = box, box.mkdir(box.root / "etc"), box.mkdir(box.root / "lib")
        self.conffiles = ""
        script = f"mount --bind {self.etc} /etc; mount --bind {self.lib} /var/lib; exec"
        if box.is_root:
            self.wrapper = ["unshare", "--mount", "sh", "-ec", f'{script} "$@"', "-"]
        else:
            script += ' setpriv --inh-caps=-all --ambient-caps=-all "$@"'
            self.wrapper = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", script, "-"]

    def write(self, name, text, mode=0o644):
        self.box.write(self.etc / name, text, mode)

    def install(self, name, text, mode=0o644, flag=""):
        self.write(name, text, mode)
        self.conffiles += f" /etc/{name} {md5(text)}{flag}\n"
        self.box.write(self.lib / "dpkg/status", f"Package: app\nConffiles:\n{self.conffiles}Description: an app\n")

    def sh(self, script, *flags):
        return self.box.sh(script, *flags, wrapper=self.wrapper)

    def shown(self, *flags):
        own = {"passwd", "group", "hosts", "nsswitch.conf", "resolv.conf", "mtab"}
        return set(self.sh(r"find /etc ! -type d -printf '%P\n'", *flags).splitlines()) - own


@pytest.fixture
def host(box):
    return Host(box)


def editions(box):
    return {path for path in (box.data / ".box/etc-1").iterdir() if not path.is_symlink()}


# /etc


@pytest.mark.parametrize("flags", [(), ("--profile", "network_extended")], ids=["shared", "own"])
def test_only_what_is_as_its_package_shipped_it_shows(host, flags):
    host.install("app/shipped", "shipped")
    host.install("app/with a space", "old", flag=" obsolete")
    host.install("app/edited", "password =")
    host.write("app/edited", "password = hunter2")
    host.install("app/unreadable", "a", 0o600)
    host.install("closed/shipped", "b")
    (host.etc / "closed").chmod(0o750)
    host.write("pip.conf", "index-url = https://me:hunter2@example.org")
    host.write("java-17/net.properties", "password = hunter2")
    host.write("mime.types", "text/plain txt")
    for name, target in {"good": "app/shipped", "bad": "pip.conf", "usr": "/usr/bin/env", "out": host.lib}.items():
        (host.etc / name).symlink_to(target)
    assert host.shown(*flags) == {"app/shipped", "app/with a space", "mime.types", "good", "usr"}
    assert host.sh("cat /etc/good", *flags) == "shipped"


def test_a_file_from_ucf_shows_only_if_its_package_holds_the_same(host):
    host.install("app", "shipped")
    host.write("copied", "template")
    host.write("generated", "password = hunter2")
    host.box.write(host.lib / "ucf/registry", "app \t /etc/copied\napp \t /etc/generated\n")
    host.box.write(host.lib / "dpkg/info/app.md5sums", f"{md5('template')}  usr/share/app/template\n")
    assert host.shown() == {"app", "copied"}


def test_without_dpkg_only_public_formats_and_links_to_usr_show(host):
    public = {"fonts/fonts.conf", "protocols", "java/conf/logging.properties"}
    for name in [*public, "maven/settings.xml"]:
        host.write(name, "text")
    (host.etc / "usr").symlink_to("/usr/bin/env")
    assert host.shown() == {*public, "usr"}


def test_the_view_is_built_once_and_renewed_on_a_change(box, host):
    host.install("app/one", "one")
    assert host.shown() == {"app/one"}
    first = editions(box)
    assert host.shown() == {"app/one"} and editions(box) == first
    host.install("app/two", "two")
    assert host.shown() == {"app/one", "app/two"}
    host.write("app/one", "edited")
    assert host.shown() == {"app/two"}
    (host.etc / "app/link").symlink_to("two")
    assert host.shown() == {"app/two", "app/link"}


def test_a_session_keeps_its_view_and_unused_ones_are_removed(box, host):
    host.install("app", "old")
    host.sh("true", "-s", "kept")
    kept = editions(box)
    unused = box.write(box.data / ".box/etc-1/unused/etc/app", "older")
    host.install("app", "newer")
    assert host.sh("cat /etc/app") == "newer"
    assert host.sh("cat /etc/app", "-s", "kept") == "old"
    assert kept < editions(box) and not unused.exists()


def test_a_damaged_cache_is_rebuilt(box):
    box.sh("true")
    box.write(box.data / ".box/etc-1/current/stamps", "rubbish")
    assert box.sh("id -un") == "box\n"
    assert (box.data / ".box/etc-1/current/stamps").read_bytes() != b"rubbish"


def test_a_sandbox_starts_where_no_cache_can_be_kept(box):
    box.write(box.data / ".box/etc-1", "in the way")
    assert box.sh("id -un") == "box\n"


def test_no_sandbox_changes_anothers_etc(box):
    assert box.run("exec", "-c", "echo mine >>/etc/hosts").returncode != 0
    box.sh("echo mine >>/etc/hosts; mkdir /etc/mine", "--profile", "network_extended")
    assert "mine" not in box.sh("cat /etc/hosts; ls /etc")


def test_a_mount_added_to_etc_leaves_the_rest_as_it_was(box):
    listing = "find /etc ! -path '/etc/new*' -printf '%p %y %m %l\n' | sort"
    before = box.sh(listing, "-s", "one")
    source = box.write(box.data / "settings", "content")
    for target in ("/etc/new/first", "/etc/new/second"):
        assert box.sh(f"cat {target}", "-s", "one", "--mount", f"{source}:{target}") == "content"
    assert box.sh(listing, "-s", "one") == before
    assert "Read-only" in box.run("exec", "-s", "one", "-c", "touch /etc/file").stderr
    assert "new" not in box.sh("ls /etc").split()


@pytest.mark.parametrize(
    "command, settings",
    [
        ("mvn -v | sed -n 1p", "/etc/maven/m2.conf"),
        ("fc-match sans", "/etc/fonts/fonts.conf"),
        ("python3 -c 'import socket; print(socket.getprotobyname(\"tcp\"))'", "/etc/protocols"),
        ("python3 -c 'import mimetypes; print(mimetypes.guess_type(\"a.xlsx\"))'", "/etc/mime.types"),
    ],
    ids=["mvn", "fc-match", "protocols", "mimetypes"],
)
def test_a_program_answers_as_on_the_host(box, command, settings):
    need(command.split()[0])
    if not os.path.exists(settings):
        pytest.skip(f"there is no {settings}")
    inside = box.run("exec", "--timeout", 120, "-c", command, check=True, timeout=SLOW)
    assert inside.stdout == box.out("-c", command, program="/bin/sh", timeout=SLOW) != ""
    assert "error" not in inside.stderr.lower()


# /sys


def test_sys_holds_only_the_processors_and_the_limits(box):
    listing = box.sh("find /sys -maxdepth 2 | sort; ls /sys/devices/system", "--memory", 128).split()
    assert listing == ["/sys", "/sys/devices", "/sys/devices/system", "/sys/fs", "/sys/fs/cgroup", "cpu"]
    flags = ("--memory", 128, "--cpus", 0.5)
    assert box.sh("cd /sys/fs/cgroup; cat memory.max cpu.max", *flags) == f"{128 << 20}\n50000 100000\n"
    assert "Read-only" in box.run("exec", "-c", "mkdir /sys/fs/cgroup/new").stderr
    assert box.run("exec", "-c", "echo max >/sys/fs/cgroup/memory.max").returncode != 0
    assert box.sh("find /sys/fs/cgroup -mindepth 2 -name cgroup.procs") == ""


def test_lscpu_works(box):
    need("lscpu")
    assert box.sh("lscpu -p=cpu") == box.out("-c", "lscpu -p=cpu", program="/bin/sh")


def test_a_jvm_sizes_itself_to_the_limits(box):
    need("java")
    flags = ("--memory", 512, "--cpus", 1, "--timeout", 120)
    text = box.sh("java -XX:+PrintFlagsFinal -XshowSettings:system -version 2>&1", *flags, timeout=SLOW)
    assert int(re.search(r" MaxHeapSize += (\d+)", text)[1]) == 128 << 20
    assert "Effective CPU Count: 1\n" in text


# setgid directories


def python(box, code):
    need("python3")
    return box.out("exec", "--", "python3", "-c", code)


def test_tools_work_in_a_setgid_directory(box):
    need("git", "python3")
    box.workspace.chmod(0o2775)
    box.sh(
        "set -e; mkdir a; touch a/file; cp -a a b; chmod u+w a; git init -q --shared c;"
        'python3 -c \'import shutil; shutil.copytree("a", "d")\''
    )
    for name in ("a", "b", "c/.git/objects", "d"):
        assert (box.workspace / name).stat().st_mode & stat.S_ISGID, name


def test_each_way_to_name_a_target_changes_a_directory_and_no_file(box):
    code = """
import os
os.mkdir("sub"); os.chdir("sub"); os.mkdir("directory"); open("file", "w").close()
for name in ("directory", "file"):
    os.symlink(name, name + "-link")
    fd, here = os.open(name, os.O_RDONLY), os.open("..", os.O_RDONLY)
    for target, options in [(name, {}), (os.path.abspath(name), {}), (name + "-link", {}), (fd, {}),
                            ("sub/" + name, {"dir_fd": here}), (f"/proc/self/fd/{fd}", {}),
                            (name, {"follow_symlinks": False})]:
        os.chmod(name, 0o700)
        try:
            os.chmod(target, 0o2750, **options)
        except PermissionError:
            pass
        print(oct(os.stat(name).st_mode & 0o7777))
for target in ("missing", "", "file/below", "x" * 5000, 99):
    try:
        os.chmod(target, 0o2750)
    except OSError as error:
        print(error.errno)
"""
    errors = [errno.ENOENT, errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EBADF]
    assert python(box, code).split() == ["0o2750"] * 7 + ["0o700"] * 7 + [str(number) for number in errors]


def test_a_name_that_changes_meanwhile_gives_no_setgid_file(box):
    code = """
import os, threading
os.mkdir("directory"); open("file", "w").close(); os.symlink("file", "name")
outcomes, done = [], threading.Event()
def swap():
    while not done.is_set():
        for target in ("directory", "file"):
            os.symlink(target, "next"); os.rename("next", "name")
threading.Thread(target=swap).start()
while len(outcomes) < 300 or len(set(outcomes)) < 2:
    try:
        outcomes.append(os.chmod("name", 0o6755))
    except OSError:
        outcomes.append("refused")
done.set()
"""
    python(box, code)
    assert (box.workspace / "directory").stat().st_mode & 0o6000
    assert not (box.workspace / "file").stat().st_mode & 0o6000


def test_a_read_only_directory_keeps_its_mode(box):
    box.mkdir("directory")
    assert "Read-only" in box.run("exec", "--profile", "offline_readonly", "chmod", "g+s", "directory").stderr


def test_a_background_job_is_answered_after_its_command_has_ended(box):
    box.sh("mkdir a; mkfifo go done; (read x <go; chmod g+s a; echo $? >done) >/dev/null 2>&1 &", "-s", "one")
    assert box.sh("echo >go; cat done", "-s", "one") == "0\n"


# The time zone


def test_each_command_has_its_callers_time_zone(box):
    assert box.sh("date +%z", "-s", "one", env={"TZ": "CST-8"}) == "+0800\n"
    assert box.sh("date +%z", "-s", "one", env={"TZ": "EST5"}) == "-0500\n"
    assert box.sh("date +%z", "-s", "one", "--env", "TZ=JST-9", env={"TZ": "EST5"}) == "+0900\n"
    assert box.sh("echo ${TZ-unset}", "-s", "one") == "unset\n"


def test_the_hosts_time_zone_applies_and_is_followed(host):
    for zone, offset in [("Asia/Shanghai", "+0800\n"), ("Asia/Tokyo", "+0900\n")]:
        if not os.path.exists(f"/usr/share/zoneinfo/{zone}"):
            pytest.skip("tzdata is not installed")
        (host.etc / "localtime").unlink(missing_ok=True)
        (host.etc / "localtime").symlink_to(f"/usr/share/zoneinfo/{zone}")
        assert host.sh("date +%z") == offset
