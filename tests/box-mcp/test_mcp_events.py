"""What a hosted server says unasked, and which clients of `box mcp serve` hear it."""

import json

import pytest
from test_mcp_serve import HELLO, Http, Stdio, add_server, cancellation, events, message, serve  # noqa: F401

import mcp_server
import telling_server
from harness import wait_until
from mcp_server import LEGACY, META, MODERN

# ruff: noqa: F811
pytestmark = pytest.mark.users("user")
server_eras = pytest.mark.parametrize("era", ["legacy", "modern"])
ONE, TWO = "box://a/note://one", "box://a/note://two"
UPDATED, LOGGED = "notifications/resources/updated", "notifications/message"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
LISTS = ("tools", "resources", "prompts")


def add(box, era="legacy"):
    box.write(box.root / "server/mcp_server.py", mcp_server.SOURCE)
    script = box.write(box.root / "server/telling_server.py", telling_server.SOURCE)
    box.out("mcp", "add", "a", "--mount", script.parent, "--", "/usr/bin/python3", script, "--era", era)


def changed(kind):
    return f"notifications/{kind}/list_changed"


def listen(client, *uris, kinds=LISTS):
    wanted = {f"{kind}ListChanged": True for kind in kinds} | {"resourceSubscriptions": uris}
    client.send(message(MODERN, "news", "subscriptions/listen", notifications=wanted))
    return client.hear(ACKNOWLEDGED)["notifications"]


def subscribed(client):
    return json.loads(client.call("a__subscribed")["content"][0]["text"])


def heard_so_far(client):
    """Takes what the client has heard, up to a change to the prompts that the caller has set off."""
    heard = []
    while (each := client.notifications.pop(0) if client.notifications else client.next())["method"] != changed(
        "prompts"
    ):
        heard.append((each["method"], each.get("params", {}).get("uri")))
    return heard


def logged(client):
    heard, client.notifications = client.notifications, []
    return [(each["params"]["level"], each["params"]["data"]) for each in heard if each["method"] == LOGGED]


def log(client, words, level=None):
    meta = {META + "logLevel": level} if level else {}
    result = client.result("tools/call", name="a__log", arguments={"words": words}, _meta=meta)
    assert "box/" not in result["content"][0]["text"]
    return logged(client)


@server_eras
def test_each_client_hears_only_what_it_subscribed_to(box, serve, era):
    add(box, era)
    old, new = serve(Stdio), serve(Stdio, version=MODERN)
    assert old.greeting["capabilities"]["resources"]["subscribe"]
    assert old.result("resources/subscribe", uri=ONE) == {}
    granted = listen(new, TWO, "box://nobody/x", "skill://x/y", 7, kinds=["prompts"])
    assert granted == {"promptsListChanged": True, "resourceSubscriptions": [TWO]}
    assert subscribed(old) == ["note://one", "note://two"]
    for uri, part in ("one", ""), ("one", "/part"), ("one", "self"), ("two", ""):
        old.call("a__touch", uri=f"note://{uri}", part=part)
    for kind in LISTS:
        old.call("a__change", kind=kind)
    lists = [(changed("tools"), None), (changed("resources"), None)]
    assert heard_so_far(old) == [(UPDATED, ONE), (UPDATED, ONE + "/part"), *lists]
    assert new.next()["params"] == {"uri": TWO, "_meta": {META + "subscriptionId": "news"}}
    assert heard_so_far(new) == []

    # One client's leaving does not end what another has too.
    old.result("resources/subscribe", uri=TWO)
    old.result("resources/unsubscribe", uri=TWO)
    old.result("resources/unsubscribe", uri=ONE)
    wait_until(lambda: subscribed(old) == ["note://two"])
    new.send(cancellation("news"))
    wait_until(lambda: subscribed(old) == [])


@server_eras
def test_subscriptions_outlast_the_server(box, serve, era):
    add(box, era)
    client = serve(Stdio)
    client.result("resources/subscribe", uri=ONE)

    def stop_and_start():
        box.out("mcp", "stop", "a")
        box.out("mcp", "start", "a")

    for restart in (lambda: client.call("a__crash")), stop_and_start:
        restart()
        client.hear(changed("tools"))
        assert client.hear(UPDATED) == {"uri": ONE}
        client.call("a__touch", uri="note://one", part="/new")
        assert client.hear(UPDATED) == {"uri": ONE + "/new"}
    if era == "modern":
        client.call("a__end_streams")
        wait_until(lambda: subscribed(client) == ["note://one"])


def test_a_call_does_not_overtake_the_subscription_before_it(box, serve):
    add(box, "modern")
    client = serve(Stdio)
    client.call("a__lag", seconds=0.3)
    client.result("resources/subscribe", uri=ONE)
    client.call("a__touch", uri="note://one")
    assert client.hear(UPDATED) == {"uri": ONE}


def test_a_subscription_that_cannot_be_had_is_refused(box, serve):
    add(box)
    add_server(box, "plain")
    client = serve(Stdio)
    for uri, cause in [
        ("box://a/note://locked", "that note is locked"),
        ("box://plain/note://one", "offers no subscriptions"),
        ("box://nobody/x", "no such server"),
        ("skill://x/y", "box://SERVER/URI"),
        (ONE + "x" * 5000, "4096 bytes"),
        (None, "needs a uri"),
    ]:
        assert cause in client.ask("resources/subscribe", uri=uri)["error"]["message"]
    assert subscribed(client) == []


def test_a_change_by_a_clients_first_call_is_heard(box, serve):
    """The client was there before the server, so it has no watch on it yet."""
    add(box)
    client = serve(Stdio)
    client.result("ping")
    box.out("mcp", "start", "a")
    client.call("a__change", kind="prompts")
    client.hear(changed("prompts"))


def test_of_a_narrowed_server_only_the_tools_are_heard_of(box, serve):
    add(box)
    client = serve(Stdio, "--tools", "a__change")
    assert "error" in client.ask("resources/subscribe", uri=ONE)
    for kind in reversed(LISTS):
        client.call("a__change", kind=kind)
    assert (client.notifications or [client.next()])[0]["method"] == changed("tools")


@server_eras
def test_each_client_has_its_own_log_level(box, serve, era):
    add(box, era)
    old, other, new = serve(Stdio), serve(Stdio), serve(Stdio, version=MODERN)
    assert old.code("logging/setLevel", level="loud") == -32602
    old.result("logging/setLevel", level="error")
    assert log(old, "o") == [("error", "o")]
    assert log(other, "p") == [("info", "p"), ("error", "p")]
    assert log(new, "n") == []
    assert log(new, "n", "debug") == [("debug", "n"), ("info", "n"), ("error", "n")]
    assert log(old, "o") == [("error", "o")]
    old.call("a__crash")
    old.call("a__log", words="x", count=300_000)
    expected = {"level": "error", "logger": "a", "data": "box left out a message of 300043 bytes"}
    assert old.hear(LOGGED) == expected
    old.call("a__log", words="o")
    assert old.hear(LOGGED) == {"level": "error", "logger": "a/db", "data": "o"}


@pytest.mark.parametrize("cancels", [False, True])
def test_a_message_that_could_be_anothers_goes_to_nobody(box, serve, cancels):
    add(box)
    first, second = serve(Stdio), serve(Stdio)
    held = {"name": "a__hold", "arguments": {"words": "private"}, "_meta": {"progressToken": 1}}
    first.send(message(LEGACY, "held", "tools/call", **held))
    first.hear("notifications/progress")
    if cancels:
        first.send(cancellation("held"))
        wait_until(lambda: json.loads(second.call("a__state")["content"][0]["text"])["cancelled"])
    second.call("a__release")
    second.call("a__change", kind="prompts")
    assert heard_so_far(second) == []
    assert "private" in box.out("mcp", "logs", "a")


def test_a_message_between_calls_goes_to_the_only_caller(box, serve):
    add(box)
    box.out("mcp", "start", "a")
    first, second = serve(Stdio), serve(Stdio)
    second.tools()
    first.call("a__log_later", words="mine")
    assert (heard_so_far(first), heard_so_far(second)) == ([(LOGGED, None)] * 2, [])
    second.call("a__log_later", words="whose")
    assert (heard_so_far(first), heard_so_far(second)) == ([], [])


class Session:
    """A client of the older era over HTTP, with its GET stream."""

    def __init__(self, web):
        self.web = web
        self.headers = {
            "Mcp-Session-Id": web.post(message(LEGACY, 1, "initialize", **HELLO)).getheader("Mcp-Session-Id")
        }
        self.open_stream()

    def open_stream(self):
        self.connection = self.web.start(b"", self.headers, method="GET")
        self.stream = events(self.connection.getresponse())

    def post(self, method, **params):
        return self.web.post(message(LEGACY, 1, method, **params), self.headers).body.decode()

    def call(self, tool, **arguments):
        return self.post("tools/call", name=tool, arguments=arguments)


def test_http_sessions_are_kept_apart(box, serve):
    add(box)
    web = serve(Http)
    first, second = Session(web), Session(web)
    first.post("resources/subscribe", uri=ONE)
    first.post("logging/setLevel", level="error")
    first.open_stream()
    first.call("a__touch", uri="note://one")
    first.call("a__log_later", words="mine")
    assert [next(first.stream)["method"] for _ in range(3)] == [UPDATED, LOGGED, changed("prompts")]
    assert next(second.stream)["method"] == changed("prompts")
    assert web.code("resources/subscribe", uri=ONE) == web.code("logging/setLevel", level="info") == -32600


def test_the_newer_era_over_http(box, serve):
    add(box)
    web = serve(Http, version=MODERN)
    request = message(MODERN, 5, "subscriptions/listen", notifications={"resourceSubscriptions": [ONE]})
    response = web.start(request).getresponse()
    stream = events(response)
    assert next(stream)["method"] == ACKNOWLEDGED
    call = {"name": "a__log", "arguments": {"words": "w"}, "_meta": {META + "logLevel": "error"}}
    told, _ = events(web.start(message(MODERN, 6, "tools/call", **call)).getresponse())
    assert told["params"]["data"] == "w"
    web.call("a__touch", uri="note://one")
    assert next(stream)["params"] == {"uri": ONE, "_meta": {META + "subscriptionId": 5}}
    response.close()
    web.connections[0].close()
    wait_until(lambda: subscribed(web) == [])


def test_subscriptions_have_a_limit_in_total(box, serve):
    add(box, "modern")
    client = serve(Stdio, version=MODERN)
    granted = []
    for number, count in enumerate([1024, 1023, 2]):
        wanted = {"resourceSubscriptions": [f"box://a/n://{number}/{each}" for each in range(count)]}
        client.send(message(MODERN, number, "subscriptions/listen", notifications=wanted))
        granted.append(len(client.hear(ACKNOWLEDGED)["notifications"]["resourceSubscriptions"]))
    assert granted == [1024, 1023, 1]
    client.send(cancellation(0))
    assert listen(client, ONE)["resourceSubscriptions"] == [ONE]
