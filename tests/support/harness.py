"""Runs the real programs as one user, in a directory tree of their own. conftest.py makes fixtures of this."""

import contextlib
import fcntl
import json
import os
import pwd
import re
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
BUILD = PROJECT / os.environ.get("BOX_BUILD", "build")

# Every test marked every_backend runs once on each of these.
BACKENDS = os.environ.get("BOX_BACKENDS", "native,host").split(",")

# Those of them that make a sandbox of the host's own programs, with one view of the files and one kind of limits.
ENCLOSURES = [name for name in BACKENDS if name in ("native", "nsjail")] or ["native"]

# Where file systems with project quotas are mounted.
VOLUMES = [Path(path) for path in os.environ.get("BOX_TEST_VOLUMES", "").split(":") if path]

# How long to wait for something that should happen at once. Only a failing test waits this long.
PATIENCE = int(os.environ.get("BOX_TEST_PATIENCE", "30"))

# All that LeakSanitizer says when a process is killed in the middle of its check at exit.
INTERRUPTED_LEAK_CHECK = re.compile(r"(==\d+==Unable to get registers from thread \d+\.\n)*")


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.01)
    return value


@contextlib.contextmanager
def locked(directory):
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def read_until(stream, end):
    """Reads a pipe or terminal up to and including the bytes `end`, and no further."""
    seen = bytearray()
    deadline = time.monotonic() + PATIENCE
    while not seen.endswith(end):
        ready = select.select([stream], [], [], max(0, deadline - time.monotonic()))[0]
        assert ready, f"waited {PATIENCE} s for {end!r} after {bytes(seen)!r}"
        byte = os.read(stream.fileno(), 1)
        assert byte, f"the stream ended without {end!r} after {bytes(seen)!r}"
        seen += byte
    return bytes(seen)


def send(process, data):
    process.stdin.write(data)
    process.stdin.flush()


def spare_uid():
    """A user id with no account, and unlikely to be another test process's."""
    taken = {account.pw_uid for account in pwd.getpwall()}
    return next(uid for uid in range(20000 + os.getpid() % 30000, 60000) if uid not in taken)


# A place for a project, at which no sandbox has a directory of its own.
ELSEWHERE = "/srv" if os.geteuid() == 0 else str(Path.home())


def public_directory(parent="/tmp"):
    """A new directory that any user can reach, with a path short enough for sockets."""
    path = Path(tempfile.mkdtemp(prefix="bx", dir=parent)).resolve()
    path.chmod(0o755)
    return path


def remove_tree(path):
    """Removes a tree, however deep and whatever its modes."""
    subprocess.run(["chmod", "-R", "u+rwX", path], check=False, capture_output=True)
    subprocess.run(["rm", "-rf", path], check=True)


def paths_under(directory):
    """A keeper removes its scratch directory after its reply, and rglob fails on a directory that goes meanwhile."""
    return [Path(parent, name) for parent, folders, files in os.walk(directory) for name in folders + files]


def named_under(directory, pattern):
    return [path for path in paths_under(directory) if path.match(pattern)]


def files_holding(directory, content):
    found = []
    for path in paths_under(directory):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file() and content in path.read_bytes():
                found.append(path)
    return found


def copy_programs(directory):
    """Copies the built programs into a directory, for a user who cannot reach the build."""
    shutil.copytree(BUILD / "bin", directory, dirs_exist_ok=True)
    for path in [directory, *directory.iterdir()]:
        path.chmod(0o755)
    return directory


def proc_file(pid, name):
    """The bytes of /proc/PID/NAME; none if the process has gone or is not ours to read."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def command_line(pid):
    return proc_file(pid, "cmdline").rstrip(b"\0").replace(b"\0", b" ").decode(errors="replace")


def is_alive(pid):
    """A zombie counts as dead: reaping it is up to the machine's init."""
    return proc_file(pid, "stat").rpartition(b") ")[2][:1] not in (b"", b"Z", b"X")


def belongs_to(pid, root):
    """Whether a process has the tree `root` in its environment, or is in a sandbox that mounts part of it."""
    mark = f"/{root.name}/".encode()
    if mark in proc_file(pid, "environ"):
        return True
    mounts = (line.split() for line in proc_file(pid, "mountinfo").splitlines())
    return any(mark in fields[3] and mark not in fields[4] for fields in mounts)


class Box:
    """One user's box. Paths: root, home, data (host_root), workspace, runtime, config, bin.

    Arguments may be paths or numbers. `env` adds to self.env, and None there removes a variable.
    """

    def __init__(self, programs, uid=None, backend=None, volume="/tmp"):
        self.bin = programs
        self.uid = os.getuid() if uid is None else uid
        self.gid = os.getgid() if self.uid == os.getuid() else self.uid
        self.is_root = self.uid == 0
        self.backend = backend
        self.spawned = []
        self.distant_processes = dict  # gives those of a sandbox on another machine
        self.wrapper = ()  # for all that it starts
        self.root = public_directory(volume)
        self.own(self.root)
        self.home = self.mkdir(self.root / "home")
        self.data = self.mkdir(self.root / "data/box")
        self.workspace = self.mkdir(self.data / "default")
        self.runtime = self.root / "run"
        # This file hides /etc/box/config.yaml.
        self.config = self.write(self.root / "config/box/config.yaml", "box: {}\n")
        self.reports = self.mkdir(self.root / "reports")
        self.reports.chmod(0o1777)
        self.env = {
            "PATH": f"{self.bin}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "XDG_CONFIG_HOME": str(self.root / "config"),
            "XDG_DATA_HOME": str(self.root / "data"),
            "BOX_RUNTIME_DIR": str(self.runtime),
            # No test may find an engine of this machine's.
            "DOCKER_HOST": f"unix://{self.root}/no-engine.sock",
            "ASAN_OPTIONS": f"log_path={self.reports}/asan",
            "UBSAN_OPTIONS": f"log_path={self.reports}/ubsan:print_stacktrace=1",
            # GLib's slice allocator would hide leaks, and its critical warnings are bugs.
            "G_SLICE": "always-malloc",
            "G_DEBUG": "fatal-criticals",
        }
        if backend:
            self.env["BOX__BACKEND"] = backend

    # Files. A relative path is in the workspace.

    def own(self, path):
        os.chown(path, self.uid, self.gid, follow_symlinks=False)

    def mkdir(self, path):
        path = self.workspace / path if not os.path.isabs(path) else Path(path)
        if not path.is_dir():
            self.mkdir(path.parent)
            path.mkdir()
            path.chmod(0o755)
            self.own(path)
        return path

    def write(self, path, content, mode=0o644):
        path = self.workspace / path
        self.mkdir(path.parent)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.own(path)
        path.chmod(mode)
        return path

    # Processes

    def spawn(self, *args, program="box", wrapper=(), env=None, **options):
        """Starts `box ARGS` and returns its Popen, with pipes of bytes unless `options` say otherwise.

        `program` is one of box's or an absolute path. `wrapper` is a command to run it under.
        """
        words = (*self.wrapper, *wrapper, self.bin / program, *args)
        argv = [word if isinstance(word, bytes) else str(word) for word in words]
        defaults = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "cwd": self.home,
            "env": {key: str(value) for key, value in (self.env | (env or {})).items() if value is not None},
            "start_new_session": True,
        }
        if self.uid != os.getuid():
            defaults |= {"user": self.uid, "group": self.gid, "extra_groups": []}
        process = subprocess.Popen(argv, **defaults | options)
        self.spawned.append(process)
        return process

    def run(self, *args, stdin=b"", text=True, timeout=PATIENCE, check=False, **options):
        """Runs `box ARGS` to its end and returns a CompletedProcess. `stdin` is text or bytes."""
        process = self.spawn(*args, **options)
        streams = process.communicate(stdin.encode() if isinstance(stdin, str) else stdin, timeout)
        if text:
            streams = [stream if stream is None else stream.decode(errors="backslashreplace") for stream in streams]
        result = subprocess.CompletedProcess(process.args, process.returncode, *streams)
        assert not check or result.returncode == 0, result
        return result

    def out(self, *args, **options):
        """The stdout of `box ARGS`, which must succeed."""
        return self.run(*args, check=True, **options).stdout

    def sh(self, script, *flags, **options):
        """The stdout of `box exec FLAGS -c SCRIPT`, which must succeed."""
        return self.out("exec", *flags, "-c", script, **options)

    def json(self, *args, status=None, **options):
        """The one object that `box ARGS --json` prints. `status`, if given, is the exit status to expect."""
        end = args.index("--") if "--" in args else len(args)
        result = self.run(*args[:end], "--json", *args[end:], text=False, **options)
        assert result.stdout.endswith(b"\n") and result.stdout.count(b"\n") == 1, result
        assert status in (None, result.returncode), result
        return json.loads(result.stdout.decode())

    def start(self, script, *flags, **options):
        """Spawns `box exec FLAGS -c SCRIPT` and returns once the script has printed the line "ready"."""
        process = self.spawn("exec", *flags, "-c", script, **options)
        read_until(process.stdout, b"ready\n")
        return process

    def session(self, name):
        return self.json("session", "show", "--", name, status=0)

    def session_names(self):
        return sorted(session["session_id"] for session in self.json("session", "list", status=0)["sessions"])

    def audited(self, kind):
        """The audit log's lines of that kind, as they are on disk."""
        lines = map(json.loads, (self.data / ".box/log/audit.jsonl").read_text().splitlines())
        return [line for line in lines if line["kind"] == kind]

    def on_disk(self):
        """The scratch directories and sockets of sandboxes."""
        return [*self.data.glob(".box/sandboxes/*"), *(path for path in paths_under(self.runtime) if path.is_socket())]

    def processes(self):
        """{pid: command line} of all that this box has running: clients, keepers and whatever is in its sandboxes."""
        return self._local_processes() | self.distant_processes()

    def _local_processes(self):
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return {pid: command_line(pid) for pid in pids if belongs_to(pid, self.root) and is_alive(pid)}

    def running(self, command):
        """The pids of this box's processes with exactly that command line, such as "sleep 99"."""
        return [pid for pid, line in self.processes().items() if line == command]

    # Tearing down

    def close(self):
        """Stops everything, and fails if a process stays or a sanitizer has spoken."""
        try:
            self._end_clients()
            if self.runtime.is_dir():
                self.config.unlink(missing_ok=True)
                self.write(self.config, "box: {}\n")
                if any(self.runtime.glob("*.mcp")):
                    self.run("mcp", "stop", "--all")
                self.run("session", "stop", "--all")
            with contextlib.suppress(AssertionError):
                wait_until(lambda: not self._local_processes())
        finally:
            leftovers = self._local_processes()
            for pid in leftovers:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._end_clients()
            self._remove_leftover_cgroups()
            reports = [path.read_text(errors="replace") for path in self.reports.iterdir()]
            remove_tree(self.root)
        reports = [report for report in reports if not INTERRUPTED_LEAK_CHECK.fullmatch(report)]
        assert not reports, "\n".join(reports)
        assert not leftovers, f"processes were left running: {leftovers}"

    def _remove_leftover_cgroups(self):
        """A killed keeper's are for the next start to remove, and here there will be none."""
        for record in self.data.glob(".box/sandboxes/*/cgroups.json"):
            with contextlib.suppress(ValueError, OSError):
                for path in json.loads(record.read_text())["cgroups"]:
                    with contextlib.suppress(OSError):
                        os.rmdir(path)

    def _end_clients(self):
        for process in self.spawned:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:
                pass
        self.spawned.clear()
