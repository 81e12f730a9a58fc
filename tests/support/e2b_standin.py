"""A stand-in for E2B on loopback: its control plane, and the proxy in front of each sandbox's envd.

A sandbox is a bubblewrap container with a root directory of its own, the host's /usr read-only, and never a network.
tests/interop/test_e2b_sdk.py holds the stand-in to the official SDK.
"""

import concurrent.futures
import contextlib
import dataclasses
import http.client
import http.server
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import threading
import time
import urllib.parse
from pathlib import Path

API_KEY = "e2b_" + "5a" * 20
ENVD_VERSION = "0.6.13"
TEMPLATES = ("base", "custom", "other:1", "resizable")
FIXED_SIZE = {"cpuCount": 2, "memoryMB": 512}
ACCOUNTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n",
    "etc/group": "root:x:0:\nuser:x:1000:\n",
}


@dataclasses.dataclass
class Fault:
    """What becomes of the next `times` requests whose method, path and body match `pattern`."""

    pattern: str
    status: int | None = None  # None: the connection is cut
    times: int = 1
    has_effect: bool = False  # the request is carried out, and only its reply is lost
    headers: dict = dataclasses.field(default_factory=dict)
    message: str = "a fault that the test asked for"


class Sandbox:
    def __init__(self, directory, uid, request):
        self.id, self.token, self.request = "i" + secrets.token_hex(10), secrets.token_hex(32), request
        self.root = directory / self.id
        self.socket_path = str(directory / f"{self.id}.socket")
        self.expires = time.monotonic() + request.get("timeout", 15)
        for name in ("", "etc", "home", "home/user", "root", "tmp"):
            (self.root / name).mkdir()
            os.chown(self.root / name, uid, -1)
        for name, text in (ACCOUNTS | {"envd": Path(__file__).with_name("e2b_standin_envd.py").read_text()}).items():
            (self.root / name).write_text(text)
            (self.root / name).chmod(0o644)
        reading, writing = os.pipe()
        with open(reading) as facts:
            with socket.socket(socket.AF_UNIX) as listener, open(writing, "w"):
                listener.bind(self.socket_path)
                listener.listen(128)
                self.process = self.launch(uid, listener.fileno(), writing)
            self.init = os.pidfd_open(json.load(facts)["child-pid"])

    def view(self):
        view = ["--bind", self.root, "/", "--proc", "/proc", "--dev", "/dev"]
        for path in ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"):
            view += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind-try", path, path]
        return view

    def launch(self, uid, listener, facts):
        confinement = "--unshare-all --unshare-user --uid 1000 --gid 1000 --die-with-parent --new-session"
        flags = f"{confinement} --cap-add CAP_DAC_OVERRIDE --info-fd {facts}"
        envd = ["/usr/bin/python3", "-IS", "/envd", str(listener), self.token]
        return subprocess.Popen(
            ["bwrap", *flags.split(), *self.view(), *envd],
            env={"PATH": "/usr/bin:/bin"},
            cwd="/",
            stdin=subprocess.DEVNULL,
            pass_fds=[listener, facts],
            **({} if uid == os.getuid() else {"user": uid, "group": uid, "extra_groups": []}),
        )

    def end(self):
        """Killing bwrap is not enough: --die-with-parent takes effect only once the sandbox is set up."""
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.init, signal.SIGKILL)
        os.close(self.init)
        self.process.kill()
        self.process.wait()

    def describe(self):
        names = {"sandboxID": self.id, "templateID": self.request["templateID"], "clientID": "6532622b"}
        times = {"startedAt": "2026-01-01T00:00:00Z", "endAt": "2026-01-01T01:00:00Z", "state": "running"}
        size = {key: self.request.get(key, value) for key, value in FIXED_SIZE.items()}
        size |= {"diskSizeMB": 1024, "pausedRetentionSeconds": None, "expiresAt": None}
        return names | times | size | {"envdVersion": ENVD_VERSION, "metadata": self.request.get("metadata", {})}

    def with_access(self):
        return self.describe() | {"envdAccessToken": self.token, "domain": None}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return bytes(body)

    def reply(self, status, value=None, headers=()):
        value = {"code": status, "message": value} if isinstance(value, str) else value
        body = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def ask_envd(self, sandbox, body):
        connection = http.client.HTTPConnection("envd")
        connection.sock = socket.socket(socket.AF_UNIX)
        headers = {key: value for key, value in self.headers.items() if key.lower() != "transfer-encoding"}
        try:
            connection.sock.connect(sandbox.socket_path)
            connection.request(self.command, self.path, body, headers | {"Connection": "close"})
            return connection.getresponse()
        except OSError:
            connection.close()
            return None

    def proxy(self, body, lose_reply):
        standin = self.server
        sandbox = standin.sandboxes.get(self.headers["E2b-Sandbox-Id"])
        response = sandbox and self.headers["E2b-Sandbox-Port"] == "49983" and self.ask_envd(sandbox, body)
        if not response:
            return self.reply(502, "The sandbox was not found")
        with response:
            if lose_reply:
                return response.read()
            self.send_response(response.status)
            self.send_header("Content-Type", response.headers["Content-Type"])
            if response.status == 204:
                return self.end_headers()
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            standin.streams.add(self.connection)
            try:
                while data := response.read1(64 << 10):
                    standin.bytes_from_envd += len(data)
                    # The odd place splits a frame's header.
                    self.wfile.write(
                        b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (data[:3], data[3:]) if part)
                    )
            finally:
                standin.streams.discard(self.connection)
            self.wfile.write(b"0\r\n\r\n")

    def do_POST(self):
        standin, body = self.server, self.read_body()
        to_envd = "E2b-Sandbox-Id" in self.headers
        standin.requests.append(Request(self.command, self.path, self.headers, body, to_envd))
        fault = standin.take_fault(f"{self.command} {self.path} {body[:2000].decode(errors='replace')}")
        if not fault or fault.has_effect:
            answer = self.proxy(body, fault) if to_envd else standin.control(self, body)
            if not fault and not to_envd:
                self.reply(*answer)
        if fault and fault.status:
            self.reply(fault.status, fault.message, fault.headers.items())
        elif fault:
            self.close_connection = True

    do_GET = do_DELETE = do_POST


@dataclasses.dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    to_envd: bool


class StandIn(http.server.ThreadingHTTPServer):
    """Keeps its sandboxes in `directory`, and runs them as `uid`. `env` points a client at it."""

    sandbox_class = Sandbox
    request_queue_size = 128

    def __init__(self, directory, uid):
        super().__init__(("127.0.0.1", 0), Handler)
        self.directory, self.uid = directory, uid
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"E2B_API_KEY": API_KEY, "E2B_API_URL": self.url, "E2B_SANDBOX_URL": self.url}
        self.sandboxes, self.created, self.by_key = {}, [], {}
        self.requests, self.faults, self.streams, self.bytes_from_envd = [], [], set(), 0
        self.is_old = False  # an old server has no POST /v2/sandboxes, and ignores Idempotency-Key
        self.lock = threading.RLock()
        # A sandbox dies with the thread that started it.
        self.starter = concurrent.futures.ThreadPoolExecutor(1)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        for sandbox_id in list(self.sandboxes):
            self.end(sandbox_id)
        self.starter.shutdown()
        self.server_close()

    def end(self, sandbox_id):
        with self.lock:
            if sandbox := self.sandboxes.pop(sandbox_id, None):
                sandbox.end()

    def service_actions(self):
        for sandbox in list(self.sandboxes.values()):
            if sandbox.expires < time.monotonic():
                self.end(sandbox.id)

    def cut_streams(self):
        for connection in list(self.streams):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def take_fault(self, request):
        with self.lock:
            for fault in self.faults:
                if fault.times > 0 and re.search(fault.pattern, request):
                    fault.times -= 1
                    return fault
        return None

    def create(self, request, key):
        if request["templateID"] not in TEMPLATES:
            return 404, f"template '{request['templateID']}' not found"
        is_resized = any(request.get(field, value) != value for field, value in FIXED_SIZE.items())
        if is_resized and request["templateID"] != "resizable":
            return 400, "the template has a fixed size"
        if self.is_old or not key or key not in self.by_key:
            sandbox = self.starter.submit(self.sandbox_class, self.directory, self.uid, request).result()
            self.sandboxes[sandbox.id] = self.by_key[key] = sandbox
            self.created.append(sandbox)
        return 201, self.by_key[key].with_access()

    def find(self, query):
        wanted = urllib.parse.parse_qsl(urllib.parse.parse_qs(query).get("metadata", [""])[0])
        found = [sandbox.describe() for sandbox in self.sandboxes.values()]
        return 200, [sandbox for sandbox in found if set(wanted) <= sandbox["metadata"].items()]

    def act(self, sandbox, action, request):
        if action == "DELETE ":
            self.end(sandbox.id)
            return 204, None
        if action == "POST /timeout":
            sandbox.expires = time.monotonic() + request["timeout"]
            return 204, None
        return (200, sandbox.with_access()) if action in ("GET ", "POST /connect") else (404, "no such route")

    def control(self, handler, body):
        method, headers = handler.command, handler.headers
        path, _, query = handler.path.partition("?")
        if headers["X-API-Key"] != API_KEY:
            return 401, "Invalid API key, please visit the dashboard for more information."
        with self.lock:
            if (method, path) == ("POST", "/v2/sandboxes") and self.is_old:
                return 405, "method not allowed"
            if path in ("/sandboxes", "/v2/sandboxes"):
                return self.create(json.loads(body), headers["Idempotency-Key"]) if body else self.find(query)
            route = re.fullmatch(r"(?:/v2)?/sandboxes/(\w+)(/\w+)?", path)
            if not route or route[1] not in self.sandboxes:
                return 404, "sandbox not found"
            return self.act(self.sandboxes[route[1]], f"{method} {route[2] or ''}", json.loads(body or "{}"))


def serve(box):
    """A stand-in for one harness.Box. Its sandboxes count among that box's processes."""
    directory = box.mkdir(box.root / "e2b")
    standin = StandIn(directory, box.uid or 65534)
    box.env |= standin.env
    return standin
