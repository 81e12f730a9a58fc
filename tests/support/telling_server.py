"""mcp_server's server with subscriptions, log messages and lists that change. Put it beside that file."""

import json
import threading
from pathlib import Path

import mcp_server
from mcp_server import META, RpcError

SOURCE = Path(__file__).read_text(encoding="utf-8")
LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
CHANGING = {"listChanged": True}


class Server(mcp_server.Server):
    def __init__(self, options):
        super().__init__(options)
        self.uris, self.streams, self.level, self.lag = set(), {}, None, 0
        self.released = threading.Event()

    def notify(self, method, wants, **params):
        """In the newer era, on each stream whose filter wants it."""
        if self.initialized and wants({"resourceSubscriptions": self.uris}, True):
            self.send(method=f"notifications/{method}", params=params)
        for number, wanted in list(self.streams.items()):
            if wants(wanted, False):
                self.send(
                    method=f"notifications/{method}", params=params | {"_meta": {META + "subscriptionId": number}}
                )

    def tool_touch(self, _, uri, part=""):
        """Says that a resource, or a part of it, has changed."""
        self.notify("resources/updated", lambda got, _: uri in got.get("resourceSubscriptions", []), uri=uri + part)
        return "touched"

    def tool_change(self, _, kind):
        """Says that a list has changed."""
        self.notify(f"{kind}/list_changed", lambda got, older: older or got.get(f"{kind}ListChanged"))
        return "changed"

    def tool_subscribed(self, _):
        """Returns the URIs that are subscribed to."""
        streams = list(self.streams.values())
        return json.dumps(sorted(self.uris.union(*(each.get("resourceSubscriptions", []) for each in streams))))

    def tool_lag(self, _, seconds):
        """From now on, opens each subscriptions/listen that much later."""
        self.lag = seconds
        return "lagging"

    def tool_end_streams(self, _):
        """Ends every subscriptions/listen."""
        while self.streams:
            self.send(id=self.streams.popitem()[0], result={"resultType": "complete"})
        return "ended"

    def log(self, request, words):
        least = self.level or request["params"].get("_meta", {}).get(META + "logLevel")
        for level in "debug", "info", "error":
            if least and LEVELS.index(level) >= LEVELS.index(least):
                self.send(method="notifications/message", params={"level": level, "logger": "db", "data": words})

    def tool_log(self, request, words, count=1):
        """Logs the words at three levels."""
        self.log(request, words * count)
        return json.dumps(list(request["params"].get("_meta", {})))

    def tool_log_later(self, request, words):
        """Answers, and then logs."""
        self.send(id=request["id"], result=mcp_server.text("soon"))
        self.log(request, words)
        self.tool_change(request, "prompts")
        threading.Event().wait()

    def tool_hold(self, request, words):
        """Reports progress, and logs once `release` is called."""
        self.tool_sleep(request)
        self.released.wait()
        self.log(request, words)
        self.answers.put(None)
        return "held"

    def tool_release(self, _):
        """Returns when `hold` has logged."""
        self.released.set()
        self.answers.get()
        return "released"

    def take(self, message):
        method, params = message.get("method"), message.get("params", {})
        if method == "notifications/cancelled":
            self.streams.pop(params["requestId"], None)
        if method != "subscriptions/listen":
            super().take(message)
        elif self.lag:
            threading.Timer(self.lag, self.open_stream, [message["id"], params["notifications"]]).start()
        else:
            self.open_stream(message["id"], params["notifications"])

    def open_stream(self, number, wanted):
        self.streams[number] = wanted
        granted = {"notifications": wanted, "_meta": {META + "subscriptionId": number}}
        self.send(method="notifications/subscriptions/acknowledged", params=granted)

    def result_of(self, request):
        method, params = request["method"], request.get("params", {})
        if not self.initialized or method not in ("resources/subscribe", "resources/unsubscribe", "logging/setLevel"):
            result = super().result_of(request)
            if "capabilities" in result:
                resources = CHANGING | {"subscribe": True}
                result["capabilities"] = {"tools": CHANGING, "prompts": CHANGING, "resources": resources, "logging": {}}
            return result
        if method == "logging/setLevel":
            self.level = params["level"]
        elif params["uri"] == "note://locked":
            raise RpcError(-32602, "that note is locked")
        else:
            (self.uris.add if method == "resources/subscribe" else self.uris.discard)(params["uri"])
        return {}


if __name__ == "__main__":
    mcp_server.Server = Server
    mcp_server.main()
