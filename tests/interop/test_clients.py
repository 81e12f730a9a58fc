"""Real clients that know of no proxy, and real servers, in a made-up internet."""

import contextlib
import getpass
import glob
import http.server
import os
import shutil
import signal
import socket
import subprocess
import threading

import pytest

from harness import ENCLOSURES, public_directory, remove_tree, wait_until
from world import PUBLIC, SYSTEM_PATH

pytestmark = pytest.mark.backends(*ENCLOSURES)

RULES = [word for rule in ("site.test", "site.test:22", "site.test:5432") for word in ("--allow-host", rule)]

GO = """package main
import ("fmt"; "net/http")
func main() {
	response, err := http.Get("http://site.test/")
	if err != nil { panic(err) }
	fmt.Println(response.StatusCode)
}
"""
JAVA = """import java.net.http.*;
class Get {
    public static void main(String[] none) throws Exception {
        var request = HttpRequest.newBuilder(java.net.URI.create("http://site.test/")).build();
        System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).statusCode());
    }
}
"""


def need(program, path=None):
    return shutil.which(program, path=path) or pytest.skip(f"{program} is not installed")


@pytest.fixture(params=["list", "public", "list without nftables", "public without nftables"])
def run(request, box, world):
    world.names["site.test"] = [PUBLIC]
    world.serve(http.server.BaseHTTPRequestHandler, PUBLIC, 80)
    if "without" in request.param:
        world.remove_nftables()
    flags = RULES if "list" in request.param else ["--network", "public"]
    return lambda command, *more: box.sh(f"env -i PATH=$PATH {command}", *flags, *more).strip()


@pytest.fixture(scope="module")
def go_client(tmp_path_factory):
    directory = tmp_path_factory.mktemp("go")
    (directory / "get.go").write_text(GO)
    subprocess.run([need("go"), "build", "get.go"], cwd=directory, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return (directory / "get").read_bytes()


@pytest.fixture(scope="module")
def database():
    """The path of a PostgreSQL server's Unix socket."""
    path = ":".join(glob.glob("/usr/lib/postgresql/*/bin"))
    initdb, postgres, directory = need("initdb", path), need("postgres", path), public_directory()
    options = {"user": "nobody" if os.getuid() == 0 else None, "cwd": "/", "stdout": subprocess.DEVNULL}
    shutil.chown(directory, options["user"] or os.getuid())
    subprocess.run([initdb, "--no-sync", "-A", "trust", "-U", "postgres", directory], check=True, **options)
    with subprocess.Popen([postgres, "-D", directory, "-k", directory, "-h", ""], **options) as server:
        wait_until(
            lambda: subprocess.run(["pg_isready", "-q", "-h", directory], check=False).returncode == 0, "PostgreSQL"
        )
        yield f"{directory}/.s.PGSQL.5432"
        server.send_signal(signal.SIGINT)  # after TERM it would wait for a connection that the relay keeps
    remove_tree(directory)


def test_node(run):
    need("node")
    assert run("node -e 'fetch(\"http://site.test/\").then(response => console.log(response.status))'") == "501"


def test_java(box, run):
    need("javac")
    box.write("Get.java", JAVA)
    assert run("java Get.java") == "501"


def test_go(box, run, go_client):
    box.write("get", go_client, 0o755)
    assert run("./get") == "501"


def test_getent(run):
    assert run("getent hosts site.test").endswith("site.test")


def test_ssh(box, world, run, tmp_path):
    sshd, key = need("sshd", SYSTEM_PATH), tmp_path / "key"
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    box.write("key", key.read_bytes(), 0o600)
    settings = ["-oStrictModes=no", f"-oAuthorizedKeysFile={key}.pub", "-oForceCommand=echo greeted", "-oUsePAM=yes"]
    server = [sshd, "-i", "-f", "/dev/null", "-h", key, *settings]
    if os.getuid() == 0:
        server = [
            "unshare",
            "-m",
            "sh",
            "-c",
            'mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec "$@"',
            "-",
            *server,
        ]
    world.serve(lambda link, *_: subprocess.run(server, stdin=link, stdout=link, check=False), PUBLIC, 22)
    assert run(f"ssh -i key -oStrictHostKeyChecking=no {getpass.getuser()}@site.test true").endswith("greeted")


def test_psql(world, run, database):
    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def relay(connection, *_):
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(database)
            threading.Thread(target=copy, args=[connection, server], daemon=True).start()
            copy(server, connection)

    world.serve(relay, PUBLIC, 5432)
    assert run("psql -h site.test -U postgres -Atc 'select 6 * 7'", "--allow-host", "site.test:5432") == "42"
