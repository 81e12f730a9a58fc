"""What a native or nsjail sandbox shows, hides and refuses."""

import errno
import json
import os
import platform
import re
import shutil
import signal
import socket
import stat
from pathlib import Path

import pytest

from harness import ENCLOSURES, named_under, spare_uid

pytestmark = pytest.mark.backends(*ENCLOSURES)

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
ON_X86 = platform.machine() == "x86_64"
SIOCSIFFLAGS = 0x8914
CLONE_NEWUSER = 0x10000000
AT_FDCWD = -100

# name: (x86-64, arm64)
NUMBERS = {
    "ioctl": (16, 29),
    "clone": (56, 220),
    "unshare": (272, 97),
    "open": (2, None),
    "creat": (85, None),
    "chmod": (90, None),
    "mknod": (133, None),
    "openat": (257, 56),
    "mknodat": (259, 33),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "socket": (41, 198),
    "keyctl": (250, 219),
    "add_key": (248, 217),
    "bpf": (321, 280),
    "userfaultfd": (323, 282),
    "kcmp": (312, 272),
    "io_uring_setup": (425, 425),
    "clone3": (435, 435),
    "openat2": (437, 437),
    "fchmodat2": (452, 452),
}
CALLS = {name: numbers[0 if ON_X86 else 1] for name, numbers in NUMBERS.items()}


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=SYSTEM_PATH):
            pytest.skip(f"{program} is not installed in /usr")


def python(box, code, *flags):
    need("python3")
    return box.out("exec", *flags, "--", "python3", "-c", code)


def errors_of(box, *calls):
    """Makes raw system calls, each (NAME, ARGUMENT...), and gives the errno of each, or 0. Descriptor 9 is a file."""
    code = f"""
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
os.dup2(os.open("file", os.O_CREAT | os.O_RDWR, 0o644), 9)
for call in {[(CALLS[name], *arguments) for name, *arguments in calls]!r}:
    result = libc.syscall(*(a if isinstance(a, bytes) else ctypes.c_long(a) for a in call))
    print(ctypes.get_errno() if result < 0 else 0)
"""
    return [int(line) for line in python(box, code).split()]


def mounts(box, *flags, **options):
    """{mount point: its options and propagation tags}."""
    lines = box.sh("cat /proc/self/mountinfo", *flags, **options).splitlines()
    rows = [line.split(" - ")[0].split() for line in lines]
    return {row[4]: {*row[5].split(","), *row[6:]} for row in rows}


def status(box, pid="self", **options):
    lines = box.sh(f"cat /proc/{pid}/status", **options).splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def fails(box, script, *flags, **options):
    """The stderr of a script that ran, and failed."""
    result = box.run("exec", *flags, "-c", script, **options)
    assert 0 < result.returncode < 124, result
    return result.stderr


def after(box, script):
    """A wrapper that runs a script in a mount namespace of its own, and then box as the same user as ever."""
    need("unshare", "setpriv")
    if box.is_root:
        return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "-"]
    then = 'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    return ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", f"{script}; {then}", "-"]


def refusal(box, *flags, **options):
    """The error of a sandbox that must not start."""
    result = box.json("exec", *flags, "--", "touch", box.home / "ran", "ran", status=125, **options)
    assert not (box.home / "ran").exists() and not (box.workspace / "ran").exists()
    return result


# Namespaces


def test_every_namespace_is_new(box):
    links = [f"/proc/self/ns/{name}" for name in ("user", "mnt", "pid", "ipc", "uts", "cgroup", "net")]
    inside = box.out("exec", "--", "readlink", *links).split()
    assert len(inside) == len(links)
    assert not set(inside) & {os.readlink(link) for link in links}


def test_only_its_own_processes_and_cgroups_show(box):
    assert box.sh("echo /proc/[0-9]*").count("/proc/") == 2
    # nsjail makes the cgroup namespace before the sandbox is moved into its cgroups.
    own = r"/|/(\.\./)*box-\w+" if box.backend == "nsjail" else "/"
    assert all(re.fullmatch(own, line.split(":", 2)[2]) for line in box.sh("cat /proc/self/cgroup").splitlines())


def test_the_hosts_network_is_reached_only_when_on(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; print(socket.socket().connect_ex({server.getsockname()!r}))"
        assert int(python(box, code)) == errno.ECONNREFUSED
        assert int(python(box, code, "--network", "on")) == 0


def test_loopback_is_up(box):
    code = """
import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(("localhost", server.getsockname()[1]))
print(dict(socket.if_nameindex())[1])
"""
    assert python(box, code) == "lo\n"


def test_the_hosts_abstract_sockets_are_out_of_reach(box):
    need("python3")
    name = f"\0{box.root}"
    code = f"""
import socket
own = socket.socket(socket.AF_UNIX)
own.bind({name + "/own"!r})
own.listen()
print(*(socket.socket(socket.AF_UNIX).connect_ex(name) for name in (own.getsockname(), {name!r})))
"""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen()
        seen = python(box, code, "-s", "s", "--network", "on").split()
    if "abstract sockets" in json.dumps(box.session("s")):
        assert seen == ["0", "0"]
        pytest.skip("this kernel has no Landlock scopes, and box says so")
    assert seen == ["0", str(errno.EPERM)]


# The file system


def test_nothing_else_of_the_host_shows(box):
    secret = box.write(box.home / "secret", "secret")
    assert "No such file" in fails(box, f"cat {secret}")
    assert "No such file" in fails(box, f"cat /proc/self/root/../..{secret}")
    programs = {"usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "nix", "run", "var"}
    assert set(box.sh("ls -A /").split()) - programs == {"dev", "etc", "home", "proc", "sys", "tmp", "workspace"}
    hidden = "/etc/shadow /etc/ssh /etc/ssl/private /etc/machine-id /var/log /run/user"
    assert box.sh(f"for path in {hidden}; do test ! -e $path || echo $path; done") == ""
    assert box.sh("cat /etc/resolv.conf") == "nameserver 127.0.0.1\n"
    assert box.sh("cut -d: -f1 /etc/passwd").split() == ["box", "nobody"]


def test_the_hosts_certificates_and_the_like_are_there(box):
    paths = ["/etc/ld.so.cache", "/etc/localtime", "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/openssl.cnf"]
    paths = [path for path in [*paths, "/etc/resolv.conf", "/usr/bin/awk"] if os.path.exists(path)]
    inside = box.out("exec", "--network", "on", "--", "cat", *paths, text=False)
    assert inside == b"".join(Path(path).read_bytes() for path in paths)


def test_a_resolver_behind_a_chain_of_symlinks_resolves(box):
    etc = box.mkdir(box.root / "etc")
    (box.root / "link").symlink_to(box.write(box.root / "resolved/stub.conf", "# the stub\n"))
    (etc / "resolv.conf").symlink_to(box.root / "link")
    wrapper = after(box, f"mount --bind {etc} /etc")
    assert box.sh("cat /etc/resolv.conf", "--network", "on", wrapper=wrapper) == "# the stub\n"


def test_dev_is_fresh(box):
    names = "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert box.sh("ls /dev").split() == names.split()
    terminal = os.openpty()
    try:
        assert box.sh("ls -A /dev/pts; ls -A /dev/shm") == "ptmx\n"
    finally:
        for fd in terminal:
            os.close(fd)


def test_shared_memory_is_half_the_memory_cap(box):
    assert box.sh("echo $(($(stat -f -c '%b * %S' /dev/shm)))", "--memory", 128) == f"{64 << 20}\n"


def test_tmp_and_home_are_private_and_on_disk(box):
    box.sh("echo a >/tmp/in-tmp; echo b >~/in-home", "-s", "one")
    assert sorted(path.name for path in named_under(box.data, "in-*")) == ["in-home", "in-tmp"]
    assert box.sh("find /tmp ~ -mindepth 1", "-s", "two") == ""


def test_mounts_are_private_nosuid_nodev_and_mostly_read_only(box):
    table = mounts(box, wrapper=after(box, "mount --make-rshared /"))
    writable = {point for point, options in table.items() if "ro" not in options}
    assert writable == {"/workspace", "/tmp", "/var/tmp", "/home/box", "/proc", "/dev/shm", "/dev/pts"}
    assert {"/", "/usr", "/proc/sys"} <= table.keys()
    assert {path for path in ("/proc/irq", "/proc/bus", "/proc/sysrq-trigger") if os.path.exists(path)} <= table.keys()
    for point, options in table.items():
        assert "nosuid" in options, point
        assert "nodev" in options or point.startswith("/dev/") or point == "/proc/keys", point
        assert not any(option.startswith(("shared:", "master:")) for option in options), point


def test_the_old_root_is_detached(box):
    points = [line.split()[4] for line in box.sh("cat /proc/self/mountinfo").splitlines()]
    assert points.count("/") == 1 and "/sys" not in points
    assert box.sh("ls -A /..") == box.sh("ls -A /")


def test_submounts_are_read_only_too(box):
    below = box.mkdir(box.root / "data/box/shown/below")
    options = {"wrapper": after(box, f"mount -t tmpfs tmpfs {below}; echo seen >{below}/file")}
    flags = ("--mount", f"{below.parent}:/shown")
    assert box.sh("cat /shown/below/file", *flags, **options) == "seen\n"
    assert {"ro", "nosuid", "nodev"} <= mounts(box, *flags, **options)["/shown/below"]


def test_the_root_is_writable_only_if_the_profile_says_so(box):
    assert "Read-only" in fails(box, "mkdir /new")
    assert box.sh("mkdir /new && echo made", "--profile", "network_extended") == "made\n"
    assert "Read-only" in fails(box, "mkdir /usr/new", "--profile", "network_extended")


def test_a_read_only_workspace(box):
    box.write("file", "content", mode=0o600)
    assert box.sh("cat file", "--profile", "offline_readonly") == "content"
    assert "Read-only" in fails(box, "touch new", "--profile", "offline_readonly")


# The process


def test_the_environment_has_nothing_of_the_hosts(box):
    lines = box.out("exec", "--", "env", env={"SECRET": "x"}).splitlines()
    seen = dict(line.split("=", 1) for line in lines)
    assert seen.keys() - {"PWD"} == {"PATH", "HOME", "USER", "LOGNAME", "LANG", "PYTHONUNBUFFERED"}
    assert str(box.root) not in "".join(lines)


@pytest.mark.parametrize("pid", ["self", "1"])
def test_no_capabilities_and_no_way_to_gain_any(box, pid):
    seen = status(box, pid)
    assert [int(seen[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")] == [0] * 5
    assert (seen["NoNewPrivs"], seen["Seccomp"]) == ("1", "2")


def test_the_callers_terminal_is_left_behind(box):
    need("setsid")
    master, slave = os.openpty()
    with open(master, "rb"), open(slave, "rb") as terminal:
        script = "cut -d' ' -f6,7 /proc/1/stat; true </dev/tty"
        process = box.spawn("exec", "-c", script, stdin=terminal, wrapper=["setsid", "-cw"], start_new_session=False)
        stdout, stderr = process.communicate()
    assert stdout == b"1 0\n"
    assert b"No such device" in stderr


@pytest.mark.parametrize("flags", [(), ("-s", "s")])
def test_no_descriptor_is_inherited(box, flags):
    with open(box.write(box.home / "secret", "secret")) as secret:
        assert box.sh("ls /proc/$$/fd; true", *flags, pass_fds=[secret.fileno()]).split() == ["0", "1", "2"]


@pytest.mark.users("root")
def test_box_init_holds_no_descriptor_of_the_callers(box):
    with open(box.write(box.home / "secret", "secret")) as secret:
        box.start("echo ready; read end", pass_fds=[secret.fileno()])
    (init,) = box.running("box-init")
    (file,) = (fd for fd in Path(f"/proc/{init}/fd").iterdir() if os.readlink(fd).startswith("/"))
    assert file.samefile("/dev/null")


def test_signal_dispositions_and_umask_are_reset(box):
    def disturb():
        os.umask(0o777 & ~0o700)
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    seen = box.out("exec", "--", "grep", "-E", "^(Umask|SigIgn|SigBlk)", "/proc/self/status", preexec_fn=disturb)
    assert [int(value, 16) for value in seen.split()[1::2]] == [0x22, 0, 0]


def test_box_init_is_closed_to_commands(box):
    for script in ("cat /proc/1/environ", "ls /proc/1/fd", "true </proc/1/mem", "chmod 777 /proc/1/exe"):
        assert "Permission denied" in fails(box, script)


@pytest.mark.users("root")
def test_box_init_runs_from_a_read_only_mount(box):
    box.sh("true", "-s", "s")
    (init,) = box.running("box-init")
    assert os.statvfs(f"/proc/{init}/exe").f_flag & os.ST_RDONLY


def test_no_nested_user_namespace(box):
    assert box.sh("cat /proc/sys/user/max_user_namespaces") == "0\n"
    calls = [("unshare", CLONE_NEWUSER), ("clone", CLONE_NEWUSER | signal.SIGCHLD, 0, 0, 0, 0), ("clone3", 0, 0)]
    assert errors_of(box, *calls) == [errno.EPERM, errno.EPERM, errno.ENOSYS]


# Seccomp. The arguments are ones that the kernel itself would answer differently.


def test_risky_system_calls_are_refused(box):
    forbidden = [("keyctl", -1), ("add_key", 0, 0, 0, 0, 0), ("bpf", -1, 0, 1 << 20), ("userfaultfd", -1)]
    assert errors_of(box, *forbidden) == [errno.EPERM] * len(forbidden)
    unlisted = [("io_uring_setup", 0, 0), ("openat2", 0, 0, 0, 0), ("kcmp", 0, 0, 0, 0, 0)]
    assert errors_of(box, *unlisted) == [errno.ENOSYS] * len(unlisted)
    assert box.sh("test ! -e /proc/keys || test -c /proc/keys; echo $?") == "0\n"


def test_typing_into_a_terminal_is_refused(box):
    tiocsti, tioclinux, tcgets = 0x5412, 0x541C, 0x5401
    calls = [("ioctl", 9, request, 0) for request in (tiocsti, tiocsti | 1 << 32, tioclinux, tcgets)]
    assert errors_of(box, *calls) == [errno.EPERM] * 3 + [errno.ENOTTY]


def test_only_ordinary_socket_families(box):
    usual = [("socket", 1, 1, 0), ("socket", 2, 1, 0), ("socket", 16, 3, 0)]
    packet, alg, vsock, netfilter = (17, 3, 0), (38, 5, 0), (40, 1, 0), (16, 3, 12)
    odd = [("socket", *arguments) for arguments in (packet, alg, vsock, netfilter)]
    assert errors_of(box, *usual, *odd) == [0] * len(usual) + [errno.EAFNOSUPPORT] * len(odd)


@pytest.mark.parametrize("mode", [0o4755, 0o2755, 0o1755], ids=oct)
def test_no_setuid_or_setgid_file_can_be_made(box, mode):
    calls = [
        ("chmod", b"file", mode),
        ("fchmod", 9, mode),
        ("fchmodat", AT_FDCWD, b"file", mode),
        ("open", b"a", os.O_CREAT, mode),
        ("creat", b"b", mode),
        ("openat", AT_FDCWD, b"c", os.O_CREAT, mode),
        ("openat", AT_FDCWD, b".", os.O_TMPFILE | os.O_RDWR, mode),
        ("mknod", b"d", stat.S_IFREG | mode, 0),
        ("mknodat", AT_FDCWD, b"e", stat.S_IFREG | mode, 0),
        ("fchmodat2", AT_FDCWD, b"file", mode, 0),
    ]
    calls = [call for call in calls if CALLS[call[0]] is not None]
    assert [error == errno.EPERM for error in errors_of(box, *calls)] == [bool(mode & 0o6000)] * len(calls)
    assert errors_of(box, ("openat", AT_FDCWD, b"file", os.O_RDONLY, mode)) == [0]
    python(box, f"import os; os.mkdir('directory', {mode})")
    assert not [path for path in box.workspace.iterdir() if path.stat().st_mode & 0o6000]


@pytest.mark.skipif(not ON_X86, reason="i386 and x32 calls exist only on x86-64")
@pytest.mark.parametrize("instruction, getpid", [("int $0x80", 20), ("syscall", 0x40000000 | 39)])
def test_another_architectures_call_kills_the_process(box, instruction, getpid):
    need("gcc")
    box.write("call.c", f'int main(void) {{ __asm__ volatile("{instruction}" :: "a"({getpid})); return 0; }}')
    code = box.run("exec", "-c", "ulimit -c 0; gcc call.c && ./a.out").returncode
    if code == 128 + signal.SIGSEGV:
        pytest.skip("this kernel has no i386 calls")
    assert code == 128 + signal.SIGSYS


# Who the sandbox is


def test_new_files_are_the_workspace_owners(box):
    box.write("private", "old ", mode=0o600)
    box.sh("mkdir out; echo new >out/a; echo new >>private")
    for path in (box.workspace / "out", box.workspace / "out/a", box.workspace / "private"):
        assert (path.stat().st_uid, path.stat().st_gid) == (box.uid, box.gid)
    assert (box.workspace / "private").read_text() == "old new\n"


def test_a_workspace_beneath_a_closed_directory(box):
    workspace = box.mkdir(box.data / "closed/app/data")
    (box.data / "closed").chmod(0o700)
    box.root.chmod(0o700)
    box.sh("echo made >file", "-w", workspace)
    assert (workspace / "file").read_text() == "made\n"


@pytest.mark.users("root")
def test_root_is_not_root_inside(box):
    seen = box.sh("cat /proc/self/uid_map /proc/self/gid_map; id -G", extra_groups=[0, 4]).splitlines()
    assert all(int(line.split()[1]) >= 0x70000000 for line in seen[:2])
    assert seen[2] == "1000"


@pytest.mark.users("root")
def test_roots_files_in_system_directories_stay_closed(box):
    wrapper = after(box, "mount -t tmpfs -o mode=755 tmpfs /usr/local; umask 077; echo x >/usr/local/secret")
    assert "Permission denied" in fails(box, "cat /usr/local/secret", wrapper=wrapper)
    assert "Permission denied" in fails(box, "cat /shown/secret", "--mount", "/usr/local:/shown", wrapper=wrapper)


@pytest.mark.users("root")
def test_root_runs_as_the_user_who_owns_the_workspace(box):
    owner = spare_uid()
    os.chown(box.workspace, owner, 0)
    roots = box.mkdir(box.data / "roots")
    box.sh("touch new /roots/new", "--mount", f"{roots}:/roots:rw")
    made = [(path.stat().st_uid, path.stat().st_gid) for path in (box.workspace / "new", roots / "new")]
    assert made == [(owner, 65534), (0, 0)]


@pytest.mark.users("root")
def test_roots_file_of_another_group_is_editable(box):
    os.chown(box.write("file", "old "), 0, 50)
    assert box.sh("echo new >>file; cat file") == "old new\n"


# Mounts, given at the start or added to a running session


@pytest.fixture(params=["at the start", "while running"])
def session(request, box):
    if request.param == "while running":
        box.sh("true", "-s", "s")
    return ("-s", "s")


def test_a_mount_at_a_new_top_level_target(box, session):
    source = box.write(box.data / "source/file", "content", mode=0o600).parent
    assert box.sh("cat /new/place/file", *session, "--mount", f"{source}:/new/place") == "content"
    for path in ("/new/place/other", "/new/other", "/other"):
        assert "Read-only" in fails(box, f"touch {path}", *session)
    assert {"nosuid", "nodev"} <= mounts(box, *session)["/new/place"]


def test_a_writable_mount_nested_in_the_workspace(box, session):
    source = box.mkdir(box.data / "source")
    box.sh("echo made >deep/er/file", *session, "--mount", f"{source}:/workspace/deep/er:rw")
    assert (source / "file").stat().st_uid == (box.workspace / "deep/er").stat().st_uid == box.uid
    assert not list((box.workspace / "deep/er").iterdir())


def test_a_file_as_a_mount(box, session):
    source = box.write(box.data / "settings", "content")
    assert box.sh("cat /etc/app/settings", *session, "--mount", f"{source}:/etc/app/settings") == "content"


def test_a_symlink_in_a_target_stays_inside(box, session):
    source = box.write(box.data / "source/file", "content").parent
    (box.workspace / "up").symlink_to("../../../tmp")
    assert box.sh("cat /tmp/point/file", *session, "--mount", f"{source}:/workspace/up/point") == "content"


@pytest.mark.parametrize("leads_to, target", [(None, "link/point"), ("/", "link"), ("/proc", "link")])
def test_a_symlink_cannot_send_a_mount_elsewhere(box, session, leads_to, target):
    source, outside = box.mkdir(box.data / "source"), box.mkdir(box.root / "outside")
    (box.workspace / "link").symlink_to(leads_to or outside)
    assert refusal(box, *session, "--mount", f"{source}:/workspace/{target}")["code"] == "bad_mount"
    assert not list(outside.iterdir())
    assert box.sh("echo fine", *session) == "fine\n"


def test_no_mount_point_is_made_in_a_read_only_mount(box, session):
    outer, inner = box.mkdir(box.data / "outer"), box.mkdir(box.data / "inner")
    result = refusal(box, *session, "--mount", f"{outer}:/outer", "--mount", f"{inner}:/outer/inner")
    assert result["code"] == "bad_mount" and "read-only" in result["error"]
    assert not list(outer.iterdir())


def test_nested_mounts_go_on_in_order_of_depth(box):
    outer, inner = box.mkdir(box.data / "outer"), box.write(box.data / "inner/file", "content").parent
    assert box.sh("cat /a/b/file", "--mount", f"{inner}:/a/b", "--mount", f"{outer}:/a:rw") == "content"


def test_a_running_command_sees_an_added_mount(box):
    source = box.write(box.data / "source/file", "content").parent
    waiting = box.start("echo ready; read go; cat /added/file", "-s", "s")
    box.sh("true", "-s", "s", "--mount", f"{source}:/added")
    assert waiting.communicate(b"\n")[0] == b"content"


# Real programs, under the default profile


def test_names_resolve(box):
    assert box.sh("whoami; id -gn; uname -n; echo ~box").split() == ["box", "box", "box", "/home/box"]
    assert "localhost" in box.sh("getent hosts localhost")


def test_process_substitution_and_the_standard_streams(box):
    need("bash")
    result = box.run(
        "exec", "--", "bash", "-c", "cat <(echo a) /dev/stdin >/dev/stdout; echo c >/dev/stderr", stdin="b"
    )
    assert (result.stdout, result.stderr) == ("a\nb", "c\n")


def test_python_multiprocessing(box):
    assert python(box, "import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))") == "[1, 2]\n"


def test_python_venv(box):
    need("python3")
    script = "python3 -m venv --without-pip env && env/bin/python -c 'import sys, ssl; print(sys.prefix)'"
    assert box.sh(script) == "/workspace/env\n"


def test_node(box):
    need("node")
    code = "require('fs').promises.writeFile('a', 'hi').then(() => child_process.execSync('cat a', {stdio: 'inherit'}))"
    assert box.out("exec", "--", "node", "-e", code) == "hi"


def test_git(box):
    need("git")
    box.write("file", "content")
    script = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first"
    assert box.sh(f"{script} && git clone -q . /tmp/copy && cat /tmp/copy/file") == "content"


def test_make_and_gcc(box):
    need("make", "cc")
    box.write("hello.c", '#include <stdio.h>\nint main(void) { puts("hello"); }\n')
    assert box.sh("make -s -j2 hello && ./hello") == "hello\n"


# A machine that refuses a step gives an error with the fix, and nothing runs

NSJAIL_SAYS = {"namespaces": "CLONE_NEWUSER", "loopback": "iface='lo'", "uid map": "uid_map"}


def assert_unavailable(box, wrapper, cause, fix):
    if box.backend == "nsjail":
        cause = NSJAIL_SAYS.get(cause, cause)
    result = refusal(box, wrapper=wrapper)
    assert result["code"] == "backend_unavailable"
    assert cause in result["error"] and fix in result["hint"], result


def denying(call, argument, bits):
    """A wrapper whose seccomp filter answers EPERM to a call with all these bits in one argument."""
    need("python3")
    load, mask, equal, give = 0x20, 0x54, 0x15, 0x06
    program = [
        (load, 0, 0, 0),
        # Like a container's, it sends callers of clone3 (435), whose flags it cannot see, back to clone.
        (equal, 0, 1, 435 if call == "clone" else 0xFFFFFFFF),
        (give, 0, 0, 0x50000 | errno.ENOSYS),
        (equal, 0, 4, CALLS[call]),
        (load, 0, 0, 16 + 8 * argument),
        (mask, 0, 0, bits),
        (equal, 0, 1, bits),
        (give, 0, 0, 0x50000 | errno.EPERM),
        (give, 0, 0, 0x7FFF0000),
    ]
    code = f"""
import ctypes, os, struct, sys
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in {program!r}))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", {len(program)}, ctypes.addressof(program))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
    return ["python3", "-c", code]


@pytest.mark.users("user")
def test_user_namespaces_turned_off(box):
    wrapper = after(box, "echo 0 >/proc/sys/user/max_user_namespaces")
    assert_unavailable(box, wrapper, "namespaces", "user.max_user_namespaces")


@pytest.mark.not_on("nsjail", reason="it calls clone3, whose flags a filter cannot see")
def test_user_namespaces_denied_by_seccomp(box):
    assert_unavailable(box, denying("clone", 0, CLONE_NEWUSER), "namespace", "seccomp=unconfined")


def test_loopback_denied(box):
    assert_unavailable(box, denying("ioctl", 1, SIOCSIFFLAGS), "loopback", "seccomp")


@pytest.mark.users("user")
@pytest.mark.not_on("nsjail", reason="it writes the id maps itself")
def test_a_step_that_fails_before_the_id_maps_are_written_is_the_one_named(box):
    """strace holds up every open, and so the keeper but not the making of the network."""
    need("strace")
    box.sh("true")  # the first start opens hundreds of files for /etc
    slowly = ["strace", "-f", "-o", "/dev/null", "-e", "trace=openat", "-e", "inject=openat:delay_enter=10ms"]
    # LeakSanitizer cannot work in a process that is being traced.
    box.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    assert_unavailable(box, [*slowly, *denying("ioctl", 1, SIOCSIFFLAGS)], "loopback", "seccomp")


@pytest.mark.users("root")
def test_the_uid_map_denied(box):
    need("setpriv")
    os.chown(box.workspace, spare_uid(), 0)
    wrapper = ["setpriv", "--bounding-set=-setuid"]
    assert_unavailable(box, wrapper, "uid map", "SYS_ADMIN")


def test_proc_partly_covered_as_in_docker(box):
    wrapper = after(box, "mount --bind /dev/null /proc/uptime")
    assert_unavailable(box, wrapper, "/proc", "systempaths=unconfined")


def test_the_most_mounts_all_arrive_and_hide_no_failure(box):
    """Root's keeper is still sending them when the sandbox finds /proc covered."""
    source = box.write(box.home / "shared", "x")
    flags = [f"--mount={source}:/m/{number}" for number in range(256)]
    assert box.sh("cat /m/*", *flags) == "x" * 256
    assert "/proc" in refusal(box, *flags, wrapper=after(box, "mount --bind /dev/null /proc/uptime"))["error"]


@pytest.mark.users("root")
def test_a_file_system_that_cannot_id_map(box):
    assert_unavailable(box, after(box, f"mount -t ramfs ramfs {box.workspace}"), "id-map", "chown")


@pytest.mark.users("user")
def test_root_of_a_rootless_container(box):
    need("unshare")
    assert_unavailable(box, ["unshare", "--map-root-user"], "rootless", "ordinary user")
