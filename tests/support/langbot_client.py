"""Starts `box langbot serve` and speaks to it as LangBot does, one blocking call at a time.

    server = Server(box)                          # or Server(box, "--stdio")
    client = server.connect()                     # a tenant's; connect(context=None) is LangBot 4.10.0
    client.call("box_exec", {...})                # the data of an answer that must succeed
    client.fail("box_get_session", {...})         # the message of one that must not
    seq = client.start("box_exec", {...})         # side by side
    client.answer(seq)                            # the whole envelope
    relay = client.relay("mcp-shared", "name")    # a websocket.WebSocket: send(), recv(), shutdown()

The `box` fixture kills the server. Server.stop() ends it in order, which is when a sanitizer looks for leaks.
"""

import base64
import hashlib
import http.client
import itertools
import json
import os
import re
import select
import signal
from datetime import UTC, datetime, timedelta

import websocket

from harness import PATIENCE, is_alive, send, wait_until

INSTANCE = "inst-1"
CHUNK = 16384
OLD_MESSAGE = 65536

# What a refused handshake raises; it has a status_code.
Refused = websocket.WebSocketBadStatusException


def context(workspace="ws-1", generation=1, instance=INSTANCE):
    return {"instance_uuid": instance, "workspace_uuid": workspace, "placement_generation": generation}


CONTEXT = context()


def namespace(context=CONTEXT):
    digest = hashlib.sha256(f"{context['instance_uuid']}\0{context['workspace_uuid']}".encode())
    return "ws-" + digest.hexdigest()[:24]


def grant(workspace="ws-1", revision=1, generation=1, ttl=290, max_sessions=1):
    """The data of box_upsert_sandbox_admission_grant."""
    return {
        "instance_uuid": INSTANCE,
        "workspace_uuid": workspace,
        "execution_generation": generation,
        "entitlement_revision": revision,
        "expires_at": (datetime.now(UTC) + timedelta(seconds=ttl)).isoformat(timespec="milliseconds"),
        "max_sessions": max_sessions,
        "max_managed_processes": 0,
    }


def physical_id(session, context=CONTEXT):
    if not context:
        return session
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", session.strip()).strip("-")
    return f"{namespace(context)}-g{context['placement_generation']}-{safe}"


def stdio_lines(text):
    """The lines that carry one message, which must be ASCII."""
    if len(text) <= CHUNK:
        return [text]
    slices = [{"type": "chunk_data", "data": text[at : at + CHUNK], "offset": at} for at in range(0, len(text), CHUNK)]
    return [
        json.dumps(line) for line in [{"type": "chunk_start", "total_size": len(text)}, *slices, {"type": "chunk_end"}]
    ]


class Server:
    """`token` is given to the server and sent by its clients. `env` and `options` are as for Box.spawn."""

    numbers = itertools.count()

    def __init__(self, box, *flags, port=0, token=None, env=None, **options):
        self.token = token
        self.stdio = bool({"-s", "--stdio", "--stdio-control"} & set(flags))
        self.log_file = box.root / f"langbot-{next(self.numbers)}.log"
        self.sockets = []
        given = {
            "LANGBOT_BOX_CONTROL_TOKEN": token,
            "LANGBOT_BOX_TRUSTED_INSTANCE_UUID": INSTANCE if self.stdio else None,
        }
        with self.log_file.open("wb") as log:
            self.process = box.spawn(
                "langbot", "serve", "--port", port, *flags, env=given | (env or {}), stderr=log, **options
            )
        self.port = int(wait_until(self._announcement, "the server to listen")[1])

    def _announcement(self):
        alive = is_alive(self.process.pid)
        found = re.search(r"listening on \S+:(\d+)\n", self.log())
        assert found or alive, self.log()
        return found

    def log(self):
        return self.log_file.read_text(errors="replace")

    def headers(self, context=CONTEXT):
        headers = {"X-LangBot-Box-Control-Token": self.token} if self.token else {}
        return headers | ({"X-LangBot-Instance-Id": context["instance_uuid"]} if context else {})

    def websocket(self, path, headers, **options):
        options = {"suppress_origin": True, "skip_utf8_validation": True, "http_no_proxy": ["127.0.0.1"]} | options
        url = f"ws://127.0.0.1:{self.port}{path}"
        self.sockets.append(websocket.create_connection(url, PATIENCE, header=headers, **options))
        return self.sockets[-1]

    def connect(self, context=CONTEXT):
        """A client over the transport that the flags chose. On stdio there is only one."""
        if self.stdio:
            return StdioClient(self, context)
        return WebSocketClient(self, context)

    def get(self, path, headers=None, method="GET"):
        """The status and the body."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        assert self.process.wait(PATIENCE) == 0, self.log()
        for socket in self.sockets:
            socket.shutdown()


class Client:
    """A request carries self.context, unless it is given another as context=."""

    def __init__(self, server, context):
        self.server = server
        self.context = context
        self.numbers = itertools.count(1)
        self.answers = {}

    def start(self, action, data=None, **fields):
        request = {"seq_id": next(self.numbers), "action": action, "data": data or {}, "context": self.context} | fields
        self.send_text(json.dumps({key: value for key, value in request.items() if value is not None}))
        return request["seq_id"]

    def answer(self, seq_id):
        while seq_id not in self.answers:
            answer = self.receive()
            self.answers[answer["seq_id"]] = answer
        return self.answers.pop(seq_id)

    def result(self, seq_id):
        answer = self.answer(seq_id)
        assert answer["code"] == 0, answer
        return answer["data"]

    def call(self, action, data=None, **fields):
        return self.result(self.start(action, data, **fields))

    def fail(self, action, data=None, **fields):
        answer = self.answer(self.start(action, data, **fields))
        assert answer["code"] == 1, answer
        return answer["message"]

    def await_probe(self):
        """A new server tries a sandbox in the background, which holds descriptors and files until then."""
        assert self.call("box_get_backend_info")["available"]

    def send_file(self, key, content):
        """Transfers bytes, for an action that names `key` as its file_key."""
        starts = range(0, max(len(content), 1), CHUNK)
        for index, at in enumerate(starts):
            piece = content[at : at + CHUNK]
            chunk = {"chunk_base64": base64.b64encode(piece).decode(), "chunk_index": index, "chunk_size": len(piece)}
            self.call(
                "__file_chunk", chunk | {"file_key": key, "file_length": len(content), "chunk_amount": len(starts)}
            )
        return key

    def relay_headers(self):
        headers = self.server.headers(self.context)
        if self.context:
            headers["X-LangBot-Workspace-Id"] = self.context["workspace_uuid"]
            headers["X-LangBot-Placement-Generation"] = str(self.context["placement_generation"])
        return headers

    def relay_path(self, session, process=None):
        return f"/v1/sessions/{physical_id(session, self.context)}/managed-process/{process + '/' if process else ''}ws"

    def relay(self, session, process=None):
        return self.server.websocket(self.relay_path(session, process), self.relay_headers(), subprotocols=["mcp"])


class WebSocketClient(Client):
    def __init__(self, server, context):
        super().__init__(server, context)
        self.socket = server.websocket("/rpc/ws", server.headers(context))
        self.old = not context

    def send_text(self, text):
        step = OLD_MESSAGE if self.old else len(text)
        for at in range(0, len(text), step):
            self.socket.send(text[at : at + step])

    def receive(self):
        text = ""
        while True:
            opcode, part = self.socket.recv_data()
            assert opcode == websocket.ABNF.OPCODE_TEXT, f"the server closed the connection: {part!r}"
            assert not self.old or len(part) <= 1 << 20
            text += part.decode()
            try:
                return json.loads(text)
            except ValueError:
                if not self.old:
                    raise

    def close(self):
        self.socket.shutdown()


class StdioClient(Client):
    def __init__(self, server, context):
        super().__init__(server, context)
        self.unread = b""

    def send_text(self, text):
        send(self.server.process, "".join(line + "\n" for line in stdio_lines(text)).encode())

    def _line(self):
        stdout = self.server.process.stdout
        while b"\n" not in self.unread:
            assert select.select([stdout], [], [], PATIENCE)[0], f"waited {PATIENCE} s for an answer"
            more = os.read(stdout.fileno(), 65536)
            assert more, f"the server closed its stdout: {self.server.log()}"
            self.unread += more
        line, _, self.unread = self.unread.partition(b"\n")
        assert len(line) < 65536, "LangBot's reader drops a longer line"
        return json.loads(line)

    def receive(self):
        first = self._line()
        if first.get("type") != "chunk_start":
            return first
        text = b""
        while (line := self._line())["type"] != "chunk_end":
            piece = line["data"].encode()
            assert line["offset"] == len(text) and len(piece) <= CHUNK
            text += piece
        assert len(text) == first["total_size"]
        return json.loads(text)

    def close(self):
        self.server.process.stdin.close()


def serving(box):
    """The body of a fixture that starts servers. Each that the test has not ended must then stop in order."""
    servers = []

    def start(*flags, **options):
        servers.append(Server(box, *flags, **options))
        return servers[-1]

    yield start
    for server in servers:
        if server.process.returncode is None:
            server.stop()
