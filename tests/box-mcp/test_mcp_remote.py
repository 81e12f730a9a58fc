"""Remote servers: box mcp add --url, against a scripted server. tests/interop has the real ones."""

import http.server
import json
import select
import threading
import time

import pytest
from test_mcp_registry import ENTRY, load, stored
from test_mcp_rights import servers_in, wait_for_servers
from test_mcp_serve import Stdio

from harness import files_holding, wait_until
from keyed_site import Handler, api_fixture, other_fixture  # noqa: F401
from world import PRIVATE

pytestmark = pytest.mark.users("user")
TOKEN = "hush-0123456789"
HEADER = ["--header", "Authorization: Bearer ${TOKEN}"]


class Legacy(http.server.BaseHTTPRequestHandler):
    """A server of the older era. Its tools misbehave as their names say."""

    protocol_version = "HTTP/1.1"

    def reply(self, status, body="", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body.encode())}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.server.seen.append((self.command, self.headers))
        self.reply(405)

    def do_DELETE(self):
        """It is not carried out if the client hangs up first."""
        if not select.select([self.connection], [], [], self.server.lag)[0]:
            self.do_GET()

    def do_POST(self):
        site, message = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        site.seen.append((message["method"], self.headers))

        def answer(**result):
            return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}, indent=1)

        if self.path in site.redirects:
            self.reply(307, Location=site.redirects[self.path])
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.reply(401, json.dumps({"error": {"code": -1, "message": self.headers["Authorization"]}}))
        elif message["method"] == "initialize":
            site.initialized = False
            body = answer(protocolVersion="2025-06-18", capabilities={"tools": {}})
            self.reply(200, body, Content_Type="application/json", Mcp_Session_Id=site.session)
        elif self.headers["Mcp-Session-Id"] != site.session:
            self.reply(404)
        elif message["method"] == "notifications/initialized":
            time.sleep(site.lag)
            site.initialized = True
            self.reply(202)
        elif "id" not in message:
            self.reply(202)
        elif not site.initialized:
            self.reply(400)
        elif (tool := message.get("params", {}).get("name")) == "hang":
            self.rfile.read(1)
            site.seen.append(("closed", self.headers))
        elif tool == "crash":
            self.reply(500)
        else:
            said = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": f"got {TOKEN}"}}
            text = "x" * (17 << 20) if tool == "huge" else "hello"
            lines = answer(content=[{"type": "text", "text": text}], tools=[{"name": "echo"}]).split("\n")
            body = f"\ufeffdata:{json.dumps(said)}\r\r: comment\n\n" + "".join(f"data: {line}\r\n" for line in lines)
            self.reply(200, body + "\r\n" * (tool != "cut"), Content_Type="text/event-stream")

    def log_message(self, *_):
        pass


class Site(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Legacy)
        self.seen, self.redirects, self.session = [], {}, "first"
        self.lag, self.initialized = 0, False
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}/mcp"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def methods(self):
        return [method for method, _ in self.seen]

    def handle_error(self, *_):
        """box hangs up on some replies."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture
def site():
    with Site() as started:
        yield started


def add(box, url, *flags, name="far", token=TOKEN):
    box.out("mcp", "add", name, "--url", url, *HEADER, *flags, env={"TOKEN": token})


def failure(box, tool, *flags):
    return box.json("mcp", "call", "far", tool, *flags, status=1)["error"]


@pytest.mark.users("root", "user")
def test_headers_reach_the_server_and_nothing_else(box, site):
    add(box, site.url, "--header", "X-Empty:")
    assert box.out("mcp", "call", "far", "echo") == "hello\n"
    headers = dict(site.seen)["tools/call"]
    assert (headers["MCP-Protocol-Version"], headers["X-Empty"]) == ("2025-06-18", "")
    [listed] = box.json("mcp", "list")["servers"]
    assert (listed["url"], listed["headers"]) == (site.url, ["Authorization", "X-Empty"])
    shown = str(box.processes()) + box.out("mcp", "list") + box.out("mcp", "logs", "far") + box.out("log", "--json")
    assert "box-mcp-remote" in shown and "got ***" in shown and TOKEN not in shown
    box.out("mcp", "stop", "far")
    [holder] = files_holding(box.data, TOKEN.encode())
    assert holder.name == "servers.json" and holder.stat().st_mode & 0o777 == 0o600


def test_a_redirect_is_followed_only_within_the_origin(box, site):
    with Site() as elsewhere:
        site.redirects = {"/mcp": "/mcp/", "/away": elsewhere.url}
        add(box, site.url)
        assert box.out("mcp", "call", "far", "echo") == "hello\n"
        # The sandbox could reach the other, so it is the client that holds back.
        add(box, f"http://{site.host}/away", "--force", "--allow-host", elsewhere.host)
        assert f"redirects to http://{elsewhere.host}" in failure(box, "echo")
        assert elsewhere.seen == []


def test_https_is_verified(box, api, other, monkeypatch):
    monkeypatch.setattr(Handler, "do_POST", Handler.do_GET, raising=False)
    add(box, "https://other.test/mcp")
    assert "certificate" in failure(box, "echo") and other.seen == []
    add(box, "https://api.test/mcp", "--force")
    failure(box, "echo")
    assert set(api.seen) == {TOKEN}


def test_a_name_on_the_lan_needs_the_public_network(box, world, site):
    world.names["lan.test"] = [PRIVATE]
    world.serve(lambda connection, peer, _: Legacy(connection, peer, site), PRIVATE, 80)
    add(box, "http://lan.test/mcp")
    assert "--allow-host" in box.json("mcp", "call", "far", "echo", status=1)["hint"] and site.seen == []
    add(box, "http://lan.test/mcp", "--force", "--network", "public")
    assert box.out("mcp", "call", "far", "echo") == "hello\n"


def test_a_wrong_token_is_named_and_can_be_replaced(box, site):
    add(box, site.url, token="hush-stale")
    said = failure(box, "echo")
    assert "401" in said and "--header" in said and "hush" not in said
    with pytest.raises(AssertionError, match="--force"):
        add(box, site.url)
    add(box, site.url, "--force")
    assert box.out("mcp", "call", "far", "echo") == "hello\n"


def test_a_failure_costs_one_call_and_a_lost_session_none(box, site):
    add(box, site.url)
    for tool, cause in ("crash", "status 500"), ("cut", "without an answer"), ("huge", "16 MiB"):
        assert cause in failure(box, tool)
    assert site.methods().count("tools/call") == 3
    caller = box.spawn("mcp", "call", "far", "hang")
    wait_until(lambda: site.methods().count("tools/call") == 4)
    caller.kill()
    wait_until(lambda: {"closed", "notifications/cancelled"} <= set(site.methods()))
    site.session = "second"
    assert box.out("mcp", "call", "far", "echo") == "hello\n"
    assert site.methods().count("initialize") == site.methods().count("notifications/initialized") == 2


def test_a_call_waits_for_a_session_that_is_being_made_anew(box, site):
    add(box, site.url)
    box.out("mcp", "call", "far", "echo")
    site.session, site.lag = "second", 1
    first = box.spawn("mcp", "call", "far", "echo")
    wait_until(lambda: site.methods().count("notifications/initialized") == 2)
    assert box.out("mcp", "call", "far", "echo") == "hello\n"
    assert first.communicate()[0] == b"hello\n"


def test_a_stop_ends_the_session_of_a_distant_server(box, site):
    def stop_ends_session():
        site.lag = 0
        box.out("mcp", "call", "far", "echo")
        site.lag = 1
        box.out("mcp", "stop", "far")
        return "DELETE" in site.methods()

    add(box, site.url)
    # On a busy machine even box's patience may be too short.
    wait_until(stop_ends_session)


def test_serve_holds_a_remote_server_to_its_network(box, site):
    add(box, site.url)
    for flags in ["--profile", "offline_readonly"], ["--network", "public"], ["--allow-host", "other.test"]:
        assert servers_in(Stdio(box, *flags)) == set()
    assert site.seen == []
    wait_for_servers(Stdio(box, "--allow-host", site.host), {"far"})
    assert Stdio(box).call("far__echo")["content"][0]["text"] == "hello"


def test_bad_flags_are_refused_without_quoting_a_value(box):
    url = ["--url", "https://a.test/mcp"]
    for words, cause in [
        (["--url", "ftp://hush@a.test/"], "http or https"),
        (["--header", "A: hush", "--", "true"], "needs --url"),
        ([*url, "--header", "Authorization:", "Bearer", "hush"], "not both"),
        ([*url, "--header", "Bearer hush"], "NAME: VALUE"),
        ([*url, "--header", "Bearer hush: x"], "valid name"),
        ([*url, "--header", "A: hush\r\nB: c"], "one line"),
        ([*url, "--header", "A: hush", "--header", "a: b"], "twice"),
        ([*url, "--header", "Content-Length: 1"], "itself"),
        ([*url, *HEADER], "$TOKEN is not set"),
        ([*url, "--mount", box.home], "--mount"),
        ([*url, "-e", "A=hush"], "--env"),
        ([*url, "--network", "off"], "without a network"),
    ]:
        result = box.run("mcp", "add", "far", *words)
        assert result.returncode == 2 and cause in result.stderr and "hush" not in result.stderr
    assert stored(box) == {}


def test_import_takes_remote_entries(box, site):
    entries = {
        "code": {"type": "http", "url": site.url, "headers": {"Authorization": "Bearer ${input:key}"}},
        "cursor": {"url": "https://a.test/mcp?api_key=hush"},
        "open": {"type": "remote", "url": "https://a.test/mcp", "timeout": 2500, "oauth": False},
        "local": ENTRY,
        "old": {"url": "https://a.test/sse"},
        "login": {"url": "https://a.test/mcp", "oauth": {}},
        "unset": {"url": "https://a.test/mcp", "headers": {"A": "${input:other}"}},
        "typo": {"url": "https://a.test/mcp", "header": {"A": "hush"}},
    }
    flags = ["-e", f"key={TOKEN}", "--mount", box.mkdir(box.home / "shared")]
    result = box.json("mcp", "import", "-", *flags, stdin=json.dumps({"servers": entries}))
    assert result["added"] == ["code", "cursor", "open", "local"]
    for entry, cause in zip(result["skipped"], ["sse", "OAuth", "input:other", '"header"'], strict=True):
        assert cause in entry["reason"]
    assert stored(box)["open"]["options"] == {"timeout": "2.5"} and "hush" not in box.out("mcp", "list")
    assert box.out("mcp", "call", "code", "echo") == "hello\n"
    record = {"name": "bot", "mode": "http", "extra_args": {"url": site.url, "headers": {"A": "${b}"}}}
    assert load(box, [record])["added"] == ["bot"] and stored(box)["bot"]["headers"] == {"A": "${b}"}


def test_the_registry_has_format_2_only_while_it_has_a_remote_server(box):
    old = {"command": ["true"], "env": {"A": "b"}, "options": {"memory": "64"}, "path": "/bin", "directory": "/"}
    first = {"version": 1, "servers": {"old": old}}
    path = box.write(box.data / ".box/mcp/servers.json", json.dumps(first))
    add(box, "https://a.test/mcp")
    assert json.loads(path.read_text())["version"] == 2 and stored(box)["old"] == old
    box.out("mcp", "remove", "far")
    assert json.loads(path.read_text()) == first
