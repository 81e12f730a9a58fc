"""The envd of e2b_standin.py. It runs inside a sandbox, and serves the listening socket that it is given.

It keeps the real one's traps: a signal or a deadline reaches only the leader, `end` waits for the pipes to close, a
zero exit code is left out, hanging up kills nothing and loses the output, and a missing cwd is an error after a 200.
"""

import base64
import contextlib
import http.server
import json
import os
import queue
import socket
import socketserver
import subprocess
import sys
import threading
import urllib.parse

PATH = "/opt/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# There is one user id. "root" differs from "user" in keeping this program's right to override file modes.
AS_USER = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
STATUSES = {"invalid_argument": 400, "unauthenticated": 401, "not_found": 404, "internal": 500}

processes = {}


class Refusal(Exception):
    def to_json(self):
        return {"code": self.args[0], "message": self.args[1]}


class Process:
    def __init__(self, request, user, listener):
        self.config, self.tag, self.listeners = request["process"], request.get("tag"), [listener]
        home = "/root" if user == "root" else "/home/user"
        cwd = self.config.get("cwd") or home
        if not os.path.exists(cwd):
            raise Refusal("invalid_argument", f"cwd '{cwd}' does not exist")
        self.input_lock = threading.Lock()
        self.child = subprocess.Popen(
            [*(AS_USER if user != "root" else []), self.config["cmd"], *self.config.get("args", [])],
            cwd=cwd,
            env={"PATH": PATH, "HOME": home, "USER": user, "LOGNAME": user} | self.config.get("envs", {}),
            stdin=subprocess.PIPE if request.get("stdin", True) else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        processes[self.child.pid] = self
        threading.Thread(target=self.watch, daemon=True).start()

    def announce(self, event):
        for listener in list(self.listeners):
            while listener in self.listeners:
                with contextlib.suppress(queue.Full):
                    listener.put(event, timeout=0.1)
                    break

    def relay(self, name):
        with getattr(self.child, name) as pipe:
            while data := pipe.read1(32 << 10):
                self.announce({"data": {name: base64.b64encode(data).decode()}})

    def watch(self):
        errors = threading.Thread(target=self.relay, args=["stderr"], daemon=True)
        errors.start()
        self.relay("stdout")
        errors.join()
        code = self.child.wait()
        del processes[self.child.pid]
        end = {"exited": True, "status": f"exit status {code}"} if code >= 0 else {"status": "signal: killed"}
        self.announce({"end": end | ({"exitCode": max(code, -1), "error": end["status"]} if code else {})})


def select(request):
    selector = request["process"]
    for pid, process in list(processes.items()):
        if pid == selector.get("pid") or ("tag" in selector and process.tag == selector["tag"]):
            return process
    raise Refusal("not_found", f"process {selector} not found")


def send_input(request):
    process = select(request)
    try:
        with process.input_lock:
            process.child.stdin.write(base64.b64decode(request["input"]["stdin"]))
            process.child.stdin.flush()
    except (OSError, ValueError, AttributeError) as error:
        raise Refusal("internal", "error writing to stdin") from error


def list_processes(_request):
    return {"processes": [{"pid": pid, "config": process.config} for pid, process in list(processes.items())]}


UNARY = {
    "SendInput": send_input,
    "CloseStdin": lambda request: select(request).child.stdin.close(),
    "SendSignal": lambda request: select(request).child.send_signal(9 if "KILL" in request["signal"] else 15),
    "List": list_processes,
}


class Handler(http.server.BaseHTTPRequestHandler):
    """One request a connection, whose end is the end of the reply."""

    def log_message(self, *_):
        pass

    def reply(self, status, body, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def frame(self, flags, message):
        text = json.dumps(message).encode()
        self.wfile.write(bytes([flags]) + len(text).to_bytes(4, "big") + text)

    def open_stream(self, method, request, listener):
        if method == "Connect":
            process = select(request)
            process.listeners.append(listener)
            return process
        user = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode().rstrip(":") or "user"
        process = Process(request, user, listener)
        if limit := int(self.headers.get("Connect-Timeout-Ms", 0)):
            threading.Timer(limit / 1000, process.child.kill).start()
        return process

    def stream(self, method, body):
        self.reply(200, b"", "application/connect+json")
        listener = queue.Queue(4)
        try:
            process = self.open_stream(method, json.loads(body[5 : 5 + int.from_bytes(body[1:5], "big")]), listener)
        except Refusal as refusal:
            return self.frame(2, {"error": refusal.to_json()})
        try:
            event = {"start": {"pid": process.child.pid}}
            self.frame(0, {"event": event})
            while "end" not in event:
                try:
                    event = listener.get(timeout=int(self.headers.get("Keepalive-Ping-Interval", 90)))
                except queue.Empty:
                    event = {"keepalive": {}}
                self.frame(0, {"event": event})
            self.frame(2, {})
        finally:
            process.listeners.remove(listener)

    def files(self, query, body):
        path = os.path.join("/home/user", urllib.parse.parse_qs(query)["path"][0])
        if self.command == "GET":
            if not os.path.isfile(path):
                return self.reply(404, {"code": 404, "message": f"path '{path}' does not exist"})
            with open(path, "rb") as file:
                return self.reply(200, file.read(), "application/octet-stream")
        if boundary := self.headers.get_param("boundary"):
            body = body[body.index(b"\r\n\r\n") + 4 : body.rindex(b"\r\n--" + boundary.encode())]
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(body)
        self.reply(200, [{"name": os.path.basename(path), "path": path, "type": "file"}])

    def route(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        method = path.removeprefix("/process.Process/")
        if path == "/health":
            self.reply(204, b"")
        elif self.headers["X-Access-Token"] != sys.argv[2]:
            self.reply(401, {"code": 401, "message": "unauthorized access, please provide a valid access token"})
        elif path == "/files":
            self.files(query, body)
        elif method in ("Start", "Connect") and self.headers["Content-Type"] == "application/connect+json":
            self.stream(method, body)
        elif method in UNARY and self.headers["Content-Type"] == "application/json":
            self.reply(200, UNARY[method](json.loads(body)) or {})
        else:
            self.reply(404, b"404 page not found\n", "text/plain")

    def do_POST(self):
        with contextlib.suppress(ConnectionError):
            try:
                self.route()
            except Refusal as refusal:
                self.reply(STATUSES[refusal.args[0]], refusal.to_json())

    do_GET = do_POST


if __name__ == "__main__":
    os.umask(0o022)
    server = socketserver.ThreadingUnixStreamServer("", Handler, bind_and_activate=False)
    server.socket = socket.socket(fileno=int(sys.argv[1]))
    server.serve_forever()
