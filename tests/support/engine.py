"""A private Docker or Podman from Debian's packages, an image made of this machine's programs, and a registry stand-in.

The engine has mount, network and cgroup namespaces of its own, so it reaches no network and its containers' cgroups are
beneath ours. Nothing is installed, and no other engine is touched.
"""

import contextlib
import ctypes
import gzip
import hashlib
import http.server
import io
import json
import os
import re
import shutil
import socket
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import peers
from harness import public_directory, remove_tree, wait_until

IMAGE = "rockchin/langbot-sandbox:latest"  # box's default; here it names the image made below
PACKAGES = {
    "registry": ["docker-registry"],
    "docker": ["docker.io", "containerd", "runc", "busybox-static"],
    "podman": ["podman", "conmon", "crun", "runc", "containernetworking-plugins", "busybox-static"],
}
KIND = os.environ.get("BOX_TEST_ENGINE", "docker")
# What the behavioural tests need beyond busybox.
PROGRAMS = ["sh", "bash", "env", "cat", "head", "sleep", "stty", "timeout", "setsid", "yes", "ls", "flock", "python3"]
CLONE_NEWNET = 0x40000000

# Within a new cgroup namespace, a fresh mount of a hierarchy has our own cgroup at its top.
START = """
set -e
mount -t tmpfs tmpfs /run
[ ! -d /etc/docker ] || mount -t tmpfs tmpfs /etc/docker
grep -E '^[^ ]+ /sys/fs/cgroup[^ ]* cgroup2? ' /proc/mounts | while read -r _ path type options _; do
    umount "$path"
    mount -t "$type" -o "$options" cgroup "$path"
done
echo nameserver 127.0.0.1 >/run/resolv.conf
[ ! -e /etc/resolv.conf ] || mount --bind /run/resolv.conf /etc/resolv.conf
busybox ip link set lo up
exec "$@"
"""


# Podman starts its helpers with little environment, and has a few paths that no setting moves.
PODMAN_START = """
set -e
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /var/lib
[ ! -d /etc/containers ] || mount -t tmpfs tmpfs /etc/containers
libraries=/usr/lib/$(uname -m)-linux-gnu
[ ! -d "$0$libraries" ] || mount -t overlay -o "lowerdir=$libraries:$0$libraries" overlay "$libraries"
exec "$@"
"""

PODMAN_SETTINGS = """
[containers]
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
conmon_path = ["{programs}/usr/bin/conmon"]
runtime = "{runtime}"
[network]
network_backend = "cni"
cni_plugin_dirs = ["{programs}/usr/lib/cni"]
network_config_dir = "{root}/networks"
"""


def missing_libraries(packages):
    plan = peers._run("apt-get", "--simulate", "--no-install-recommends", "install", *packages)
    return re.findall(r"^Inst (lib\S+) \(", plan, re.MULTILINE)


def unpacked(kind=KIND):
    """The directory into which Debian's packages are unpacked."""
    directory = peers.CACHE / kind
    with peers._installing(directory) as needed:
        if needed:
            if not shutil.which("apt-get"):
                raise peers.Unavailable("the engine comes from Debian's packages, and there is no apt-get")
            directory.mkdir(exist_ok=True)
            libraries = missing_libraries(PACKAGES[kind]) if kind == "podman" else []
            peers._run("env", "-C", directory, "apt-get", "download", *PACKAGES[kind], *libraries)
            for package in directory.glob("*.deb"):
                peers._run("dpkg", "-x", package, directory)
                package.unlink()
    return directory


def busybox():
    return next(unpacked().glob("**/bin/busybox"))


def root_archive(programs=()):
    """A tar of busybox and of these programs of this machine's, with their libraries."""
    files = {f"usr/bin/{Path(name).name}": Path(shutil.which(name, path="/usr/bin:/bin")) for name in programs}
    if "python3" in programs:
        library = Path("/usr/lib") / files["usr/bin/python3"].resolve().name
        wanted = (path for path in library.rglob("*") if path.is_file() and path.suffix in (".py", ".pyc", ".so"))
        files |= {str(path)[1:]: path for path in wanted if not {"test", "lib2to3", "pydoc_data"} & set(path.parts)}
        files |= {str(path)[1:]: path for path in Path("/usr/share/python-wheels").glob("*.whl")}
    linked = [path for name, path in files.items() if name.startswith("usr/bin/") or name.endswith(".so")]
    listing = subprocess.run(["ldd", *linked], capture_output=True, text=True, check=False).stdout
    files |= {"usr" + path.removeprefix("/usr"): Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
    files["usr/bin/busybox"] = busybox()
    applets = subprocess.check_output([busybox(), "--list"], text=True).split()
    links = {f"usr/bin/{name}": "busybox" for name in applets} | {
        name: f"usr/{name}" for name in ("bin", "lib", "lib64")
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as tar:
        for directory in sorted({str(parent) for name in files for parent in Path(name).parents} - {"."}):
            tar.add("/usr", directory, recursive=False)
        for name, path in files.items():
            tar.add(path, name)
        for name in links.keys() - files.keys():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, links[name]
            tar.addfile(link)
    return buffer.getvalue()


class Engine:
    """`host` is its DOCKER_HOST. Any user may use its socket while it runs, as the tests' users have no group."""

    kind = "docker"

    def __init__(self, programs=PROGRAMS, flags=()):
        if os.getuid() != 0:
            raise peers.Unavailable("only root can start an engine")
        self.programs = unpacked(self.kind)
        self.client = self.programs / "usr/bin" / self.kind
        self.root = public_directory()
        self.socket = self.root / "docker.sock"
        self.host = f"unix://{self.socket}"
        self.flags = flags
        self.cgroup = f"box-test-{self.root.name}"
        path = ":".join(f"{self.programs}/{directory}" for directory in ("usr/sbin", "usr/bin", "bin"))
        self.env = {"PATH": f"{path}:/usr/sbin:/usr/bin:/sbin:/bin", "DOCKER_HOST": self.host, "HOME": str(self.root)}
        self.configure()
        try:
            self.start()
            self.docker("import", "-", IMAGE, stdin=root_archive(programs))
        except BaseException:
            self.close()
            raise

    def configure(self):
        settings = {"deprecated-key-path": str(self.root / "key.json")}
        is_old = " 20." in subprocess.check_output([self.client, "--version"], text=True)
        (self.root / "daemon.json").write_text(json.dumps(settings if is_old else {}))

    def command(self):
        argv = ["dockerd", "-H", self.host, f"--cgroup-parent=/{self.cgroup}"]
        argv += [f"--data-root={self.root}/data", f"--exec-root={self.root}/exec", f"--pidfile={self.root}/pid"]
        argv += [f"--config-file={self.root}/daemon.json", "--exec-opt=native.cgroupdriver=cgroupfs"]
        argv += [f"--{feature}=false" for feature in ("iptables", "ip6tables", "ip-forward", "ip-masq")]
        return [*argv, "--bridge=none", "--group=0", *self.flags]

    def start(self):
        # In tests/vm/run the engine has all of the machine's cgroups, as an installed one does.
        namespaces = ["--mount", "--net", *([] if "BOX_TEST_WHOLE_MACHINE" in os.environ else ["--cgroup"])]
        argv = ["setpriv", "--pdeathsig", "TERM", "unshare", *namespaces, "sh", "-c", START, "sh", *self.command()]
        with open(self.root / "log", "a") as log:
            self.process = subprocess.Popen(argv, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_until(self._answers, "the engine to start")
        self.socket.chmod(0o666)

    def mount_tmpfs(self, path):
        """In the engine's mount namespace. Returns a wrapper that runs a command there."""
        enter = ["nsenter", f"--mount=/proc/{self.process.pid}/ns/mnt"]
        subprocess.run([*enter, "mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", path], check=True)
        return enter

    def _answers(self):
        assert self.process.poll() is None, (self.root / "log").read_text()[-2000:]
        return self.socket.exists() and self.docker("version", check=False) is not None

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def close(self):
        self.stop()
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for hierarchy in (controllers.removeprefix("name="), "unified"):
                for name in (f"{self.cgroup}/conmon", self.cgroup):
                    with contextlib.suppress(OSError):
                        os.rmdir(f"/sys/fs/cgroup/{hierarchy}{path}/{name}")
        remove_tree(self.root)

    def docker(self, *args, stdin=b"", check=True):
        """What `docker ARGS` prints; None if it fails and `check` is false."""
        result = subprocess.run([self.client, *args], env=self.env, input=stdin, capture_output=True, check=False)
        assert not check or result.returncode == 0, result
        return None if result.returncode else result.stdout.decode()

    def containers(self):
        return self.docker("ps", "--all", "--format", "{{.Names}}").split()

    def leftovers(self):
        return self.containers() + self.docker("volume", "ls", "--quiet").split()

    def empty(self):
        def is_empty():
            for name in self.containers():
                self.docker("rm", "--force", "--volumes", name, check=False)
            for name in self.docker("volume", "ls", "--quiet").split():
                self.docker("volume", "rm", name, check=False)
            return not self.leftovers()

        wait_until(is_empty, "the engine's containers and volumes to go")

    def in_network(self, function):
        """Calls a function in the engine's network namespace, where the sockets that it makes then stay."""

        def call():
            with open(f"/proc/{self.process.pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return function()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(call).result()


class Podman(Engine):
    """Podman's service, as root. Its own program is the client, and takes the same commands as docker."""

    kind = "podman"

    def configure(self):
        self.cgroup = "libpod_parent"
        # crun, which Debian prefers, refuses a machine that has both versions of cgroups.
        runtime = "crun" if Path("/sys/fs/cgroup/cgroup.controllers").exists() else "runc"
        network = {"cniVersion": "0.4.0", "name": "podman", "plugins": [{"type": "loopback"}]}
        files = {
            "containers.conf": PODMAN_SETTINGS.format(programs=self.programs, root=self.root, runtime=runtime),
            "registries.conf": '[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n',
            ".config/containers/policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}',
            "networks/podman.conflist": json.dumps(network),
        }
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        self.env |= {
            "CONTAINERS_CONF": str(self.root / "containers.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(self.root / "registries.conf"),
            "CONTAINER_HOST": self.host,
            "LD_LIBRARY_PATH": f"{self.programs}/usr/lib/{os.uname().machine}-linux-gnu",
            "TMPDIR": str(self.root),
        }

    def command(self):
        argv = ["sh", "-c", PODMAN_START, self.programs, "env", "-u", "CONTAINER_HOST", "podman"]
        argv += [f"--root={self.root}/data", f"--runroot={self.root}/exec", "--storage-driver=overlay"]
        return [*argv, "system", "service", "--time=0", self.host]


class Registry(http.server.BaseHTTPRequestHandler):
    """Serves busybox under any of a few names: "good", "foreign", "corrupt", and "slow", which waits for `release`.

    "private" is for use with `authorization`, a header that every request must then have.
    """

    @classmethod
    @contextlib.contextmanager
    def serving(cls, engine):
        server = engine.in_network(lambda: http.server.ThreadingHTTPServer(("127.0.0.1", 0), cls))
        server.address = f"127.0.0.1:{server.server_port}"
        server.authorization = None
        server.release, server.blobs, server.root = threading.Event(), {}, root_archive()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.release.set()
            server.shutdown()
            server.server_close()

    def blob(self, kind, content):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        self.server.blobs[digest] = content
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(content), "digest": digest}

    def manifest(self, name):
        # The padding makes each a layer that the engine does not have yet.
        layer = self.server.root + bytes(512 * (os.getpid() % 7 + sum(name.encode())))
        native = "arm64" if os.uname().machine == "aarch64" else "amd64"
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
        config = {"architecture": "s390x" if name == "foreign" else native, "os": "linux", "rootfs": rootfs}
        return {
            "schemaVersion": 2,
            "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
            "config": self.blob("container.image.v1+json", json.dumps(config).encode()),
            "layers": [self.blob("image.rootfs.diff.tar.gzip", gzip.compress(layer, 1, mtime=0))],
        }

    def answer(self):
        _, _, name, kind, reference = (self.path.split("/") + [""] * 3)[:5]
        if self.server.authorization not in (None, self.headers["Authorization"]):
            return 401, "application/json", b'{"errors":[{"code":"UNAUTHORIZED","message":"log in"}]}'
        if not name:
            return 200, "application/json", b"{}"
        if kind == "manifests" and name in ("good", "foreign", "corrupt", "slow", "private"):
            manifest = self.manifest(name)
            return 200, manifest["mediaType"], json.dumps(manifest).encode()
        if kind != "blobs":
            return 404, "application/json", b'{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}'
        content = self.server.blobs[reference]
        if name == "slow":
            self.server.release.wait()
        return (
            200,
            "application/octet-stream",
            content[::-1] if name == "corrupt" and content[0] != ord("{") else content,
        )

    def handle(self):
        # The engine tries TLS first.
        if self.connection.recv(1, socket.MSG_PEEK) != b"\x16":
            with contextlib.suppress(ConnectionError):
                super().handle()

    def do_GET(self):
        status, kind, content = self.answer()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
