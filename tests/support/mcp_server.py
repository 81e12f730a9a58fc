"""A small stdio MCP server for tests, with the faults that real ones have. It needs only the standard library.

Put it where the sandbox can see it: box.write(box.root / "server/mcp_server.py", mcp_server.SOURCE), then --mount.
"""

import argparse
import json
import os
import queue
import signal
import sys
import threading
import time
from pathlib import Path

SOURCE = Path(__file__).read_text(encoding="utf-8")
META = "io.modelcontextprotocol/"
MODERN, LEGACY = "2026-07-28", "2025-11-25"
INFO = {"name": "test-server", "version": "1"}


class RpcError(Exception):
    """Its arguments are a code, a message and perhaps data."""


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


class Server:
    """Each tool_NAME method is a tool. It gets the request and the call's arguments, in a thread of its own."""

    def __init__(self, options):
        self.options = options
        self.instance = os.urandom(8).hex()
        self.writing = threading.Lock()
        self.answers = queue.Queue()
        self.initialized = False
        self.methods, self.waiting, self.cancelled = [], [], []

    def write(self, line):
        with self.writing:
            sys.stdout.buffer.write(line.encode() + b"\n")
            sys.stdout.buffer.flush()

    def send(self, **fields):
        self.write(json.dumps({"jsonrpc": "2.0", **fields}, ensure_ascii=False))

    def tool_echo(self, _, text=""):
        """Returns the text."""
        return text

    def tool_big(self, _, count, unit="x"):
        """Returns `unit`, `count` times."""
        return unit * count

    def tool_table(self, _, count):
        """Returns that many rows as structured content."""
        return {"content": [], "structuredContent": {"rows": [{"id": row, "tags": ["a", "b"]} for row in range(count)]}}

    def tool_sleep(self, request, seconds=0, steps=1):
        """Sleeps, reporting progress before each step."""
        token = request["params"].get("_meta", {}).get("progressToken")
        for step in range(steps):
            if token is not None:
                progress = {"progressToken": token, "progress": step + 1, "total": steps}
                self.send(method="notifications/progress", params=progress)
            time.sleep(seconds / steps)
        return "slept"

    def tool_never(self, request):
        """Never answers."""
        self.waiting.append(request["id"])
        threading.Event().wait()

    def tool_fail(self, _):
        """Returns a result with isError."""
        return text("it went wrong") | {"isError": True}

    def tool_crash(self, _, words="last words", status=3):
        """Writes to stderr and exits."""
        print(words, file=sys.stderr, flush=True)
        os._exit(status)

    def tool_eat(self, _, mib):
        """Touches that much memory."""
        return str(len(b"x" * (min(mib, 1024) << 20)))

    def tool_say(self, _, words, stream="stderr", count=1):
        """Writes lines to stderr or stdout."""
        for _ in range(count):
            if stream == "stdout":
                self.write(words)
            else:
                print(words, file=sys.stderr, flush=True)
        return "said"

    def tool_env(self, _, name):
        """Returns a variable."""
        return os.environ.get(name, "")

    def tool_read(self, _, path):
        """Returns a file's text."""
        return Path(path).read_text()

    def tool_ask(self, _, method):
        """Sends the client a request, and returns its response."""
        self.send(id="from-server", method=method, params={})
        return json.dumps(self.answers.get())

    def tool_state(self, _):
        """Says which process this is, the methods it has seen, and the ids that wait or were cancelled."""
        return json.dumps({key: getattr(self, key) for key in ("instance", "methods", "waiting", "cancelled")})

    def list_tools(self, params):
        tools = [
            {"name": name[5:], "description": getattr(self, name).__doc__, "inputSchema": {"type": "object"}}
            for name in dir(self)
            if name.startswith("tool_")
        ]
        start = int(params.get("cursor", 0))
        end = start + self.options.page
        return {"tools": tools[start:end]} | ({"nextCursor": str(end)} if end < len(tools) else {})

    def call_tool(self, request):
        params = request["params"]
        tool = getattr(self, f"tool_{params.get('name')}", None)
        if not tool:
            raise RpcError(-32602, f"Unknown tool: {params.get('name')}")
        try:
            result = tool(request, **params.get("arguments", {}))
        except (TypeError, OSError) as error:
            return text(str(error)) | {"isError": True}
        return text(result) if isinstance(result, str) else result

    def result_of(self, request):
        method, params = request["method"], request.get("params", {})
        meta = params.get("_meta", {})
        modern = self.options.era != "legacy" and meta.get(META + "protocolVersion") == MODERN
        if method == "initialize" and self.options.era != "modern":
            return {"protocolVersion": LEGACY, "capabilities": {"tools": {}}, "serverInfo": INFO}
        if self.options.era == "modern" and not (modern and META + "clientCapabilities" in meta):
            raise RpcError(-32022, "Unsupported protocol version", {"supported": [MODERN], "requested": LEGACY})
        if not modern and not self.initialized:
            raise RpcError(-32601, "Not initialized")
        cache = {"ttlMs": 0, "cacheScope": "private"} if modern else {}
        if method == "server/discover" and modern:
            result = {"supportedVersions": [MODERN], "capabilities": {"tools": {}}} | cache
        elif method == "tools/list":
            result = self.list_tools(params) | cache
        elif method == "tools/call":
            result = self.call_tool(request)
        elif method == "ping" and not modern:
            result = {}
        else:
            raise RpcError(-32601, "Method not found")
        return result | ({"resultType": "complete", "_meta": {META + "serverInfo": INFO}} if modern else {})

    def answer(self, request):
        try:
            result = self.result_of(request)
        except RpcError as error:
            self.send(id=request["id"], error=dict(zip(("code", "message", "data"), error.args, strict=False)))
        else:
            # The official TypeScript SDK writes the id last.
            self.send(result=result, id=request["id"])

    def take(self, message):
        method = message.get("method")
        if method is None:
            self.answers.put(message)
            return
        self.methods.append(method)
        if method == "notifications/initialized":
            self.initialized = True
        elif method == "notifications/cancelled":
            self.cancelled.append(message["params"]["requestId"])
        elif method == "server/discover" and self.options.discover == "exit":
            sys.exit("unknown method server/discover")
        elif method == "tools/call":
            threading.Thread(target=self.answer, args=[message], daemon=True).start()
        elif "id" in message and not (method == "server/discover" and self.options.discover == "silent"):
            self.answer(message)

    def run(self):
        print("test server starting", file=sys.stderr, flush=True)
        if self.options.stubborn:
            signal.signal(signal.SIGTERM, lambda *_: os.write(2, b"ignoring TERM\n"))
        if self.options.banner:
            self.write(self.options.banner)
        time.sleep(self.options.slow_start)
        for line in sys.stdin.buffer:
            self.take(json.loads(line))
        print("end of input", file=sys.stderr, flush=True)
        if self.options.stubborn:
            time.sleep(120)
        # Python's own shutdown aborts if it stops a tool's thread while that holds the lock of stdout or stderr.
        with self.writing:
            os._exit(0)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--era", choices=["legacy", "modern", "both"], default="legacy")
    parser.add_argument("--discover", choices=["answer", "exit", "silent"], default="answer")
    parser.add_argument("--banner", help="a line to print on stdout first")
    parser.add_argument("--slow-start", type=float, default=0, metavar="SECONDS")
    parser.add_argument("--page", type=int, default=100, help="tools on a page of tools/list")
    parser.add_argument("--stubborn", action="store_true", help="ignore the end of input and SIGTERM")
    Server(parser.parse_args()).run()


if __name__ == "__main__":
    main()
