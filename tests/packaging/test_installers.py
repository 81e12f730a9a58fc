"""Debian's own package managers and packages, under --writable-root in an image of this machine's release."""

import functools
import http.server
import io
import json
import os
import subprocess
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

import peers
from images import Image, file, layer

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="debootstrap needs root")
# One adds a user, one has a setuid program, and one a setgid program and a group.
PACKAGES = ["uuid-runtime", "sudo", "cron", "python3-pip"]
BASE, KEPT = "localhost:1/debian:1", "localhost:1/kept:1"
PATIENCE = 600


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def debian():
    return Path(output(Path(__file__).with_name("debian-root.sh"), "archive", text=True).strip())


@pytest.fixture(scope="module")
def repository(debian, tmp_path_factory):
    """The address of one that has PACKAGES, and all that they need in that image."""
    top = tmp_path_factory.mktemp("repository")
    (top / "partial").mkdir()
    with tarfile.open(debian) as archive:
        (top / "status").write_bytes(archive.extractfile("./var/lib/dpkg/status").read())
    settings = [f"Dir::State::status={top}/status", f"Dir::Cache::archives={top}", "Debug::NoLocking=1"]
    settings += ["Dir::Cache::pkgcache=", "Acquire::Retries=3"]
    output("apt-get", *(f"-o{each}" for each in settings), "-qqd", "--no-install-recommends", "install", *PACKAGES)
    (top / "Packages").write_bytes(output("dpkg-scanpackages", ".", cwd=top))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=top)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def node():
    """A layer with node and npm in /usr/local."""
    try:
        prefix = peers.node().parent.parent
    except peers.Unavailable as reason:
        pytest.skip(str(reason))
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        for path in [
            prefix / "bin/node",
            prefix / "bin/npm",
            prefix / "lib/node_modules/npm",
            *prefix.glob("lib/*.so*"),
        ]:
            archive.add(path, "usr/local" / path.relative_to(prefix))
    return tar.getvalue()


def write_packages(box):
    with zipfile.ZipFile(box.write("greet-1-py3-none-any.whl", ""), "w") as wheel:
        wheel.writestr("greet.py", "def main(): print('from pip')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"greet-1.dist-info/{name}", text)
    manifest = json.dumps({"name": "hail", "version": "1.0.0", "bin": "hail.js"})
    program = "#!/usr/bin/env node\nconsole.log('from npm')"
    box.write("hail.tar", layer(file("package/package.json", manifest), file("package/hail.js", program, 0o755)))


def test_packages_are_installed_once_and_then_kept(box, debian, node, repository):
    Image([debian.read_bytes(), node], compression=None).add_to(box, BASE)
    write_packages(box)
    script = f"""set -e; export DEBIAN_FRONTEND=noninteractive
        echo 'deb [trusted=yes] http://{repository} ./' >/etc/apt/sources.list
        apt-get -qq update; apt-get -qq install --no-install-recommends {" ".join(PACKAGES)}; dpkg --audit
        pip install --no-index --break-system-packages greet-1-py3-none-any.whl
        npm install -g --offline hail.tar"""
    flags = ("--image", BASE, "--writable-root", "--allow-host", repository)
    box.sh(script, "-s", "setup", *flags, "--timeout", PATIENCE, timeout=PATIENCE)
    box.json("image", "commit", "setup", KEPT, status=0, timeout=PATIENCE)
    box.out("session", "stop", "setup")
    script = "greet; hail; id -un uuidd; stat -c %a /usr/bin/sudo /usr/bin/crontab"
    assert box.sh(script, "--image", KEPT) == "from pip\nfrom npm\nuuidd\n755\n755\n"
