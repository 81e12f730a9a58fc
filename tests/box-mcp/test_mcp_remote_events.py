"""A remote server's questions, log messages and subscriptions: the scripted servers, behind Streamable HTTP."""

import http.server
import json
import queue
import subprocess
import sys
import threading
import time

import pytest
from test_mcp_events import ONE, UPDATED, changed, log
from test_mcp_questions import Caller
from test_mcp_serve import Stdio, serve  # noqa: F401

import mcp_asking_server
import telling_server
from mcp_asking_server import NAME, ROOTS, SAMPLE
from mcp_server import LEGACY, META, MODERN

# ruff: noqa: F811
pytestmark = pytest.mark.users("user")


class Handler(http.server.BaseHTTPRequestHandler):
    def stream(self, messages):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        while message := messages.get():
            self.wfile.write(f"data: {json.dumps(message)}\n\n".encode())
            if "method" not in message:
                return

    def do_GET(self):
        self.stream(self.server.unasked)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        message, replies = json.loads(body), queue.Queue()
        asks = {"id", "method"} <= message.keys()
        time.sleep(self.server.lags.get(message.get("method"), 0))
        if asks:
            self.server.streams[message["id"]] = replies
        self.server.child.stdin.write(body + b"\n")
        self.server.child.stdin.flush()
        if asks:
            self.stream(replies)
        else:
            self.send_response(202)
            self.end_headers()

    def log_message(self, *_):
        pass


class Bridge(http.server.ThreadingHTTPServer):
    """Questions and log messages go on the newest request's stream, and changes on the one that listens."""

    request_queue_size = 64

    def __init__(self, box, name, module, *arguments, lags=()):
        super().__init__(("127.0.0.1", 0), Handler)
        self.streams, self.unasked, self.lags = {}, queue.Queue(), dict(lags)
        argv = [sys.executable, "-B", module.__file__, *arguments]
        self.child = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.router = threading.Thread(target=self.route, daemon=True)
        self.router.start()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        box.out("mcp", "add", name, "--url", f"http://127.0.0.1:{self.server_port}/mcp")

    def route(self):
        for message in map(json.loads, self.child.stdout):
            listener = message.get("params", {}).get("_meta", {}).get(META + "subscriptionId")
            if "method" not in message:
                self.streams.pop(message["id"]).put(message)
            elif listener:
                self.streams[listener].put(message)
            elif self.streams and ("id" in message or message["method"] == "notifications/message"):
                self.streams[max(self.streams)].put(message)
            else:
                self.unasked.put(message)

    def handle_error(self, *_):
        """box hangs up on a stream that it has replaced."""

    def __exit__(self, *_):
        self.shutdown()
        self.child.kill()
        self.router.join()
        self.child.communicate()
        for messages in self.unasked, *self.streams.values():
            messages.put(None)
        self.server_close()


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_its_questions_reach_a_client_of_either_era(box, serve, era):
    questions = {"name": NAME, "roots": ROOTS, "sample": SAMPLE}
    with Bridge(box, "srv", mcp_asking_server, era):
        box.out("mcp", "start", "srv")
        for version in LEGACY, MODERN:
            caller = Caller(serve(Stdio, version=version))
            result = caller.converse("tools/call", name="srv__ask", arguments={"rounds": [questions]})
            assert json.loads(result["content"][0]["text"]) == questions


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_its_updates_changes_and_messages_reach_a_client(box, serve, era):
    # Each message is a request of its own, which the next could overtake.
    lags = dict.fromkeys(["notifications/initialized", "logging/setLevel", "subscriptions/listen"], 0.3)
    with Bridge(box, "a", telling_server, "--era", era, lags=lags):
        client = serve(Stdio)
        assert log(client, "hello") == [("info", "hello"), ("error", "hello")]
        assert client.result("resources/subscribe", uri=ONE) == {}
        client.call("a__touch", uri="note://one")
        assert client.hear(UPDATED)["uri"] == ONE
        client.call("a__change", kind="prompts")
        client.hear(changed("prompts"))


def test_a_slow_server_of_both_eras_is_not_held_to_the_older(box):
    with Bridge(box, "a", telling_server, "--era", "both", lags={"server/discover": 2.5}):
        assert box.json("mcp", "start", "a")["protocol_version"] == MODERN
