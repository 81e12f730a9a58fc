"""A package index on loopback, with one npm package and one wheel. Each is an MCP server with a tool "read"."""

import base64
import hashlib
import http.server
import io
import json
import tarfile
import zipfile
from pathlib import Path

NAME = "box-test-reader"
TESTS = Path(__file__).parent.parent


def npm_package(url):
    manifest = {"name": NAME, "version": "1.0.0", "bin": {NAME: "reader.cjs"}}
    files = {
        "package.json": json.dumps(manifest).encode(),
        "reader.cjs": (TESTS / "interop/mcp-scripts/reader.cjs").read_bytes(),
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    release = manifest | {"dist": {"tarball": f"{url}/files/reader.tgz", "integrity": f"sha512-{digest}"}}
    listing = {"name": NAME, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
    return {
        f"/{NAME}": ("application/json", json.dumps(listing).encode()),
        "/files/reader.tgz": ("application/gzip", packed.getvalue()),
    }


def wheel():
    stem = "box_test_reader-1.0.0"
    files = {
        "reader.py": (TESTS / "support/mcp_server.py").read_text(),
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {NAME}\nVersion: 1.0.0\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/entry_points.txt": f"[console_scripts]\n{NAME} = reader:main\n",
    }
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{stem}.dist-info/RECORD"])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    name = f"{stem}-py3-none-any.whl"
    return {
        f"/simple/{NAME}/": ("text/html", f'<a href="/files/{name}">{name}</a>'.encode()),
        f"/files/{name}": ("application/zip", packed.getvalue()),
    }


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        if self.path not in self.server.pages:
            self.send_error(404)
            return b""
        kind, content = self.server.pages[self.path]
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(content))
        self.send_header("Cache-Control", "max-age=600")
        self.end_headers()
        return content

    def do_GET(self):
        self.server.downloads += self.path.startswith("/files/")
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


class Index(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://localhost:{self.server_port}"
        self.flags = ["--network", "public", "--allow-host", f"localhost:{self.server_port}"]
        self.pages = npm_package(self.url) | wheel()
        self.downloads = 0
