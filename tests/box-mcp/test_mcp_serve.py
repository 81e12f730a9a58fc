"""`box mcp serve`, on stdio and over HTTP, in both eras."""

import base64
import hashlib
import http.client
import json
import os
import queue
import re
import signal
import threading

import pytest

import mcp_server
from harness import PATIENCE, proc_file, read_until, send, wait_until
from mcp_server import LEGACY, META, MODERN

pytestmark = pytest.mark.users("user")
both_eras = pytest.mark.parametrize("version", [LEGACY, MODERN])
TOKEN = "0123456789abcdef-token"
HELLO = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
TOOLS_CHANGED = "notifications/tools/list_changed"


def message(version, number, method, **params):
    if version == MODERN:
        params["_meta"] = {META + "protocolVersion": MODERN, META + "clientCapabilities": {}} | params.get("_meta", {})
    return {"jsonrpc": "2.0", "method": method, "params": params, "id": number}


def cancellation(number):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": number}}


def exec_message(version, number, command):
    return message(version, number, "tools/call", name="exec", arguments={"command": command})


class Client:
    def result(self, method, **params):
        return self.ask(method, **params)["result"]

    def code(self, method, **params):
        return self.ask(method, **params)["error"]["code"]

    def call(self, tool, **arguments):
        return self.result("tools/call", name=tool, arguments=arguments)

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}


class Stdio(Client):
    def __init__(self, box, *flags, version=LEGACY, **options):
        self.process = box.spawn("mcp", "serve", *flags, **options)
        self.version, self.lines, self.notifications = version, queue.Queue(), []
        threading.Thread(target=self.read, args=[os.dup(self.process.stdout.fileno())], daemon=True).start()
        if version == LEGACY:
            self.greeting = self.result("initialize", **HELLO)
            self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        else:
            self.greeting = self.result("server/discover")

    def read(self, descriptor):
        with open(descriptor, "rb") as stream:
            for line in stream:
                self.lines.put(line)

    def send(self, value):
        send(self.process, (value if isinstance(value, bytes) else json.dumps(value).encode()) + b"\n")

    def next(self):
        return json.loads(self.lines.get(timeout=PATIENCE))

    def ask(self, method, **params):
        self.send(message(self.version, "ask", method, **params))
        while "method" in (reply := self.next()):
            self.notifications.append(reply)
        assert reply["id"] == "ask"
        return reply

    def hear(self, method):
        while (heard := self.notifications.pop(0) if self.notifications else self.next())["method"] != method:
            pass
        return heard.get("params")

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0


class Http(Client):
    def __init__(self, box, *flags, version=LEGACY, token=TOKEN):
        self.process = box.spawn("mcp", "serve", "--http", "0", *flags, env={"BOX_MCP_TOKEN": token})
        self.announcement = read_until(self.process.stderr, b"\n").decode()
        self.port = int(re.search(r"http://127\.0\.0\.1:(\d+)/mcp", self.announcement)[1])
        self.version, self.token, self.connections = version, token, []

    def start(self, body, headers=None, method="POST", path="/mcp"):
        """A header given as None is left out."""
        usual = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "Authorization": self.token and f"Bearer {self.token}",
            "MCP-Protocol-Version": self.version,
        }
        if self.version == MODERN and isinstance(body, dict):
            usual |= {"Mcp-Method": body["method"], "Mcp-Name": body["params"].get("name", body["params"].get("uri"))}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self.connections.append(connection)
        given = {name: value for name, value in (usual | (headers or {})).items() if value is not None}
        connection.request(method, path, body if isinstance(body, bytes) else json.dumps(body), given)
        return connection

    def post(self, *args, **options):
        response = self.start(*args, **options).getresponse()
        response.body = response.read()
        return response

    def refusal(self, *args):
        response = self.post(*args)
        return response.status, json.loads(response.body)["error"]["code"]

    def ask(self, method, **params):
        return json.loads(self.post(message(self.version, 1, method, **params)).body)

    def close(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0
        for connection in self.connections:
            connection.close()


def events(response):
    assert response.getheader("Content-Type") == "text/event-stream"
    return (json.loads(line[5:]) for line in response if line.startswith(b"data:"))


@pytest.fixture
def serve(box):
    """Starts servers, and sees that each ends cleanly."""
    clients = []

    def start(transport, *flags, **options):
        clients.append(transport(box, *flags, **options))
        return clients[-1]

    yield start
    for client in clients:
        client.close()


def add_skill(box, name, description="Does things", entry="SKILL.md"):
    text = f"---\nname: {name}\ndescription: {description}\n---\nSteps for {name}.\n"
    return box.write(box.data / "skills" / name / entry, text).parent


def add_server(box, name, *options):
    script = box.write(box.root / "server/mcp_server.py", mcp_server.SOURCE)
    box.out("mcp", "add", name, "--mount", script.parent, "--", "/usr/bin/python3", script, *options)


# box's own tools


@both_eras
@pytest.mark.parametrize("transport", [Stdio, Http])
def test_the_tools(box, serve, transport, version):
    client = serve(transport, version=version)
    listed, expected = client.result("tools/list"), json.loads(box.out("tools", "--format", "mcp"))
    for tool, schema in zip(listed["tools"], expected, strict=True):
        assert tool["description"].startswith(schema["description"])
        assert tool | {"description": ""} == schema | {"description": ""}
    assert {"resultType", "ttlMs", "cacheScope"} & set(listed) == (
        {"resultType", "ttlMs", "cacheScope"} if version == MODERN else set()
    )
    assert not client.call("write", path="a.txt", content="汉\n")["isError"]
    result = client.call("exec", command="cat a.txt")
    assert result["structuredContent"]["stdout"].strip() == "汉"
    assert result["content"] == [{"type": "text", "text": "exit_code: 0\nstdout:\n汉"}]
    assert client.call("exec", command="exit 3")["isError"]
    refused = client.call("read")
    assert (refused["isError"], refused["structuredContent"]["code"]) == (True, "missing_argument")
    assert client.code("tools/call", name="nothing") == -32602


def test_the_text_of_a_result_is_for_a_model(box, serve):
    client = serve(Stdio)

    def text(tool, **arguments):
        (block,) = client.call(tool, **arguments)["content"]
        return block["text"]

    assert text("exec", command="echo out; echo err >&2; exit 3") == "exit_code: 3\nstdout:\nout\nstderr:\nerr"
    assert text("exec", command="true") == "exit_code: 0"
    long = client.call("exec", command="seq 5000")
    assert long["content"][0]["text"].count("\n4999\n") == 1 and "preview" in long["structuredContent"]
    assert text("write", path="a.txt", content='one\n"two"\nthree') == "path: a.txt"
    assert text("read", path="a.txt") == 'one\n"two"\nthree'
    page = text("read", path="a.txt", limit=1)
    assert "\nnext_offset: 2\n" in page and page.endswith("\ncontent:\none") and "max_" not in page
    assert text("grep", pattern="one", context=1) == '/workspace/a.txt:1:one\n/workspace/a.txt-2-"two"'
    assert text("grep", pattern="four").startswith("total: 0")
    box.write("b\n.txt", "")
    assert set(text("glob", pattern="*.txt").split("\n")) == {"/workspace/a.txt", '"/workspace/b\\n.txt"'}
    assert text("read", path="b\n.txt") == "(empty)"
    assert re.search(r"^error: .*missing.txt", text("read", path="missing.txt"), re.M)
    add_skill(box, "pdf")
    activated = client.call("activate", skill_name="pdf")
    assert activated["content"][0]["text"] == activated["structuredContent"]["content"]


@pytest.mark.parametrize("transport", [Stdio, Http])
def test_a_long_command_sends_progress(box, serve, transport):
    client = serve(transport)
    request = exec_message(LEGACY, 1, "until [ -e go ]; do sleep 0.05; done")
    request["params"]["_meta"] = {"progressToken": "t"}
    if transport is Stdio:
        client.send(request)
    heard = iter(client.next, None) if transport is Stdio else events(client.start(request).getresponse())
    progress = next(heard)
    assert (progress["method"], progress["params"]["progressToken"]) == ("notifications/progress", "t")
    assert progress["params"]["progress"] > 0
    box.write("go", "")
    assert not next(each for each in heard if "id" in each)["result"]["isError"]


def test_a_background_process_belongs_to_its_server(box, serve):
    client = serve(Stdio)
    own = {"process_id": client.call("exec", command="cat -n", background=True)["structuredContent"]["process_id"]}
    answer = client.call("process", action="write", input="one\n", wait_sec=20, **own)
    assert answer["content"][0]["text"] == "running: true\noutput:\n1\tone"
    assert serve(Stdio).call("process", action="read", **own)["isError"]
    assert serve(Stdio, "--tools", "exec").call("exec", command="true", background=True)["isError"]
    client.close()
    wait_until(lambda: not box.running("cat -n"))


def test_output_that_was_cut_is_read_through_the_same_server(box, serve):
    client = serve(Stdio)
    text = client.call("exec", command="seq 5000")["content"][0]["text"]
    path = re.search(r"^output_path: (.+)", text, re.M)[1]
    assert "\n2500\n" not in text
    assert client.call("read", path=path, offset=2500, limit=1)["content"][0]["text"].endswith("\n2500")
    assert client.call("grep", path=path, pattern="^2500$")["content"][0]["text"] == f"{path}:2500:2500"
    assert client.call("glob", pattern=os.path.dirname(path) + "/*.txt")["content"][0]["text"] == path
    assert serve(Stdio).call("read", path=path)["isError"]


def test_an_image_is_sent_once_as_an_image(box, serve):
    pixel = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
    client = serve(Stdio)
    client.call("write", path="a.gif", content=pixel, encoding="base64")
    result = client.call("read", path="a.gif")
    assert result["content"][0] == {"type": "image", "data": pixel, "mimeType": "image/gif"}
    assert json.dumps(result).count(pixel) == 1 and result["structuredContent"]["mime_type"] == "image/gif"


def test_versions_are_agreed(serve):
    client = serve(Stdio, version=MODERN)
    assert MODERN in client.greeting["supportedVersions"]
    assert client.greeting["_meta"][META + "serverInfo"]["name"] == "box"
    assert set(client.greeting["capabilities"]) >= {"tools", "resources", "prompts", "completions", "extensions"}
    error = client.ask("tools/list", _meta={META + "protocolVersion": "1900-01-01"})["error"]
    assert error["code"] == -32022
    assert error["data"] == {"supported": client.greeting["supportedVersions"], "requested": "1900-01-01"}
    assert client.code("tools/list", _meta={META + "clientCapabilities": None}) == -32602
    assert client.code("ping") == -32601
    client.version = LEGACY
    for wanted, agreed in [("2024-11-05", "2024-11-05"), (MODERN, LEGACY), ("1900-01-01", LEGACY)]:
        assert client.result("initialize", **HELLO | {"protocolVersion": wanted})["protocolVersion"] == agreed


def test_the_operators_flags_reach_each_call(box, serve):
    other = box.mkdir(box.root / "other")
    client = serve(Stdio, "-w", other, "-s", "mine", "-e", "A=1", "-e", "SECRET", env={"SECRET": "hunter2"})
    client.send(exec_message(LEGACY, 1, "echo $A $SECRET >seen; sleep 99"))
    wait_until(lambda: box.running("sleep 99"))
    assert (other / "seen").read_text() == "1 hunter2\n"
    assert box.session_names() == ["mine"]
    assert not [line for line in box.processes().values() if "hunter2" in line]
    client.send(cancellation(1))


@pytest.mark.parametrize(
    "flags",
    [
        ["--memory", "lots"],
        ["--http", "port"],
        ["--http", "0", "--timeout", "soon"],
        ["--token-file", "x"],
    ],
)
def test_misuse_is_refused_at_the_start(box, flags):
    result = box.run("mcp", "serve", *flags)
    assert (result.returncode, result.stdout) == (2, "")


def test_calls_run_together_and_those_past_the_bound_wait(box, serve):
    client = serve(Stdio)
    client.send(exec_message(LEGACY, "first", "until [ -e 39 ]; do sleep 0.05; done"))
    for number in range(40):
        client.send(message(LEGACY, number, "tools/call", name="write", arguments={"path": str(number), "content": ""}))
    replies = [client.next() for _ in range(41)]
    assert {reply["id"] for reply in replies if not reply["result"]["isError"]} == {"first", *range(40)}


@pytest.mark.users("root", "user")
@pytest.mark.parametrize("how", ["cancel", "end of input", "signal"])
@pytest.mark.every_backend
def test_a_call_that_is_given_up_is_killed(box, serve, how):
    client = serve(Stdio)
    client.send(exec_message(LEGACY, 7, "setsid sleep 99 & wait"))
    wait_until(lambda: box.running("sleep 99"))
    if how == "cancel":
        client.send(cancellation(7))
        assert client.result("ping") == {}
    elif how == "signal":
        client.process.terminate()
    else:
        client.close()
    wait_until(lambda: not box.running("sleep 99"), timeout=10)
    assert client.lines.empty()


def test_a_last_line_without_its_end_is_answered(box):
    line = "\ufeff" + json.dumps(message(MODERN, 1, "server/discover"))
    assert json.loads(box.out("mcp", "serve", stdin=line))["result"]["resultType"] == "complete"


# Bad input

MALFORMED = [
    (b'{"jsonrpc":"2.0","id":1,', None, -32700),
    (b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', None, -32700),
    (b"[" * 100000, None, -32700),
    (b"42", None, -32600),
    (b"[]", None, -32600),
    (b"[" + b"1," * 32 + b"1]", None, -32600),
    (b'{"id":1,"method":"ping"}', 1, -32600),
    (b'{"jsonrpc":"2.0","id":1}', 1, -32600),
    (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', None, -32600),
    (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', None, -32600),
    (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":3}', 1, -32600),
    (b'{"jsonrpc":"2.0","id":"a","method":"tasks/list"}', "a", -32601),
    (b'{"jsonrpc":"2.0","id":1,"method":"tools/call"}', 1, -32602),
    (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exec","arguments":[]}}', 1, -32602),
    (b'{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"x"}}', 1, -32602),
    (b'{"jsonrpc":"2.0","id":1,"method":"resources/read"}', 1, -32602),
]


def test_malformed_messages_get_their_errors_and_the_connection_goes_on(serve):
    client, web = serve(Stdio), serve(Http)
    for line, number, code in MALFORMED:
        client.send(line)
        for reply in client.next(), json.loads(web.post(line).body):
            assert (reply["id"], reply["error"]["code"]) == (number, code), line[:80]
    for unanswered in b"", b" \r", b'{"jsonrpc":"2.0","method":"what"}', b'{"jsonrpc":"2.0","id":1,"result":{}}':
        client.send(unanswered)
    assert client.result("ping") == web.result("ping") == {}


def test_a_batch_is_answered_as_one(serve):
    client = serve(Stdio)
    client.send([exec_message(LEGACY, 1, "true"), cancellation(9), message(LEGACY, 2, "ping"), 3])
    assert {reply["id"]: "result" in reply for reply in client.next()} == {1: True, 2: True, None: False}


def test_a_message_past_the_limit_fails_alone(box, serve):
    client, web = serve(Stdio), serve(Http)
    content = 'a"}\\' * (1 << 20)
    assert not client.call("write", path="big", content=content)["isError"]
    assert (box.workspace / "big").read_text() == content
    error = client.ask("tools/call", name="write", arguments={"id": 5, "content": content * 3})["error"]
    assert "16 MiB" in error["message"]
    assert web.post(b"", {"Content-Length": str(17 << 20)}).status == 413
    assert client.result("ping") == web.result("ping") == {}


def test_requests_wait_while_a_client_does_not_read(box):
    box.write(add_skill(box, "big") / "data", "x" * (1 << 20))
    server = box.spawn("mcp", "serve")
    requests = [message(LEGACY, number, "resources/read", uri="skill://big/data") for number in range(40)]
    send(server, "".join(json.dumps(request) + "\n" for request in requests).encode())
    first = server.stdout.readline()
    bytes_read = int(re.search(rb"rchar: (\d+)", proc_file(server.pid, "io"))[1])
    assert bytes_read < 12 << 20
    lines = [first, *(server.stdout.readline() for _ in requests[1:])]
    assert [json.loads(line)["id"] for line in lines] == list(range(40))


# Skills


@both_eras
def test_skills_through_the_extension(box, serve, version):
    package = add_skill(box, "pdf", entry="skill.md")
    files = {"SKILL.md": (package / "skill.md").read_bytes(), "a%20b/%E6%B1%89.bin": b"\0\xff", "link": b"\0\xff"}
    box.write(package / "a b/汉.bin", b"\0\xff")
    box.write(package / ".git/config", "private")
    (package / "link").symlink_to("a b/汉.bin")
    (package / "out").symlink_to(box.config)
    os.mkfifo(package / "fifo")
    add_skill(box, "other")
    client = serve(Stdio, "--only", "pdf", version=version)
    assert client.greeting["capabilities"]["extensions"] == {META + "skills": {}}
    [entry] = client.result("skills/list")["skills"]
    assert entry["frontmatter"] == {"name": "pdf", "description": "Does things"}
    assert client.result("skills/get", uri="skill://pdf/SKILL.md")["skill"] == entry
    assert [each["uri"] for each in client.result("resources/list")["resources"]] == [entry["uri"]]
    assert len(entry["resources"]) == len(files)
    for path, data in files.items():
        uri = f"skill://pdf/{path}"
        digest = "sha256:" + hashlib.sha256(data).hexdigest()
        assert {"uri": uri, "digest": digest, "size": len(data)} in entry["resources"]
        [content] = client.result("resources/read", uri=uri)["contents"]
        assert (content["text"].encode() if "text" in content else base64.b64decode(content["blob"])) == data
    missing = -32602 if version == MODERN else -32002
    for path in "out", "fifo", ".git/config", "../other/SKILL.md", "%2e%2e/other/SKILL.md", str(box.config), "", "%00":
        assert client.code("resources/read", uri=f"skill://pdf/{path}") == missing, path
    assert client.code("resources/read", uri="skill://other/SKILL.md") == missing
    for uri in "skill://other/SKILL.md", "skill://pdf/link":
        assert client.code("skills/get", uri=uri) == -32602
    assert client.tools()["activate"]["description"].endswith("The skills:\n- pdf: Does things")
    assert "Steps for pdf." in client.call("activate", skill_name="pdf")["content"][0]["text"]
    assert client.call("activate", skill_name="other")["structuredContent"]["code"] == "skill_not_found"


def test_many_skills_come_in_pages(box, serve):
    names = [f"s{number:03}" for number in range(130)]
    for name in names:
        add_skill(box, name)
    client = serve(Stdio)
    first = client.result("skills/list")
    second = client.result("skills/list", cursor=first["nextCursor"])
    assert [skill["frontmatter"]["name"] for skill in first["skills"] + second["skills"]] == names
    assert "nextCursor" not in second


@both_eras
def test_a_new_or_changed_skill_is_announced(box, serve, version):
    client = serve(Stdio, version=version)
    expected = None
    if version == MODERN:
        wanted = {"toolsListChanged": True, "promptsListChanged": True}
        client.send(message(MODERN, "news", "subscriptions/listen", notifications=wanted))
        assert client.hear("notifications/subscriptions/acknowledged")["notifications"] == wanted
        expected = {"_meta": {META + "subscriptionId": "news"}}
    assert "no skills" in client.tools()["activate"]["description"]
    for description in "Sorts", "Merges":
        add_skill(box, "fresh", description)
        assert client.hear(TOOLS_CHANGED) == expected
        wait_until(lambda text=description: text in client.tools()["activate"]["description"])


# Hosted servers


@both_eras
def test_added_servers_tools(box, serve, version):
    box.out("mcp", "add", "broken", "--", "sh", "-c", "echo no such module >&2; exit 3")
    add_server(box, "old")
    add_server(box, "unbound")
    client = serve(Stdio, "--servers", "broken,old,new", version=version)
    if version == MODERN:
        client.send(message(MODERN, "news", "subscriptions/listen", notifications={"toolsListChanged": True}))
    wait_until(lambda: {"exec", "old__echo"} <= set(client.tools()))
    add_server(box, "new", "--era", "modern", "--page", "2")
    client.hear(TOOLS_CHANGED)
    wait_until(lambda: "new__state" in client.tools())
    assert {name.partition("__")[0] for name in client.tools() if "__" in name} == {"old", "new"}
    assert client.code("tools/call", name="unbound__echo") == -32602
    assert len(serve(Stdio, "--servers", "").tools()) == 9
    for name in "old", "new":
        result = client.call(f"{name}__echo", text="汉" * 100000)
        assert result["content"][0]["text"] == "汉" * 100000
        assert ("resultType" in result) == (version == MODERN)
    failure = client.call("broken__anything")
    assert failure["isError"]
    assert re.search(r"broken.*no such module", failure["content"][0]["text"], re.DOTALL)

    client.send(message(version, 5, "tools/call", name="old__never", arguments={}))
    waiting = wait_until(lambda: json.loads(client.call("old__state")["content"][0]["text"])["waiting"])
    client.send(cancellation(5))
    wait_until(lambda: json.loads(client.call("old__state")["content"][0]["text"])["cancelled"] == waiting)


def test_a_slow_server_is_announced_when_it_is_ready(box, serve):
    script = box.write(box.root / "server/mcp_server.py", mcp_server.SOURCE)
    command = f"until [ -e {script.parent}/go ]; do sleep 0.1; done; exec /usr/bin/python3 {script}"
    box.out("mcp", "add", "slow", "--mount", script.parent, "--", "sh", "-c", command)
    client = serve(Stdio)
    assert len(client.tools()) == len(client.tools()) == 9
    box.write(script.parent / "go", "")
    client.hear(TOOLS_CHANGED)
    assert "slow__echo" in client.tools()


def test_progress_comes_as_events(box, serve):
    add_server(box, "a")
    request = message(MODERN, 1, "tools/call", name="a__sleep", arguments={"steps": 2}, _meta={"progressToken": "t"})
    *progress, reply = events(serve(Http, version=MODERN).start(request).getresponse())
    assert [each["params"]["progressToken"] for each in progress] == ["t", "t"]
    assert reply["result"]["resultType"] == "complete"


# HTTP


def test_http_lets_in_only_the_token_and_no_web_page(serve):
    web, ping = serve(Http), message(LEGACY, 1, "ping")
    assert TOKEN not in web.announcement
    for headers, status in [
        ({"Authorization": None}, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401),
        ({"Authorization": TOKEN}, 401),
        ({"Authorization": f"bearer {TOKEN}"}, 200),
        ({"Origin": "http://example.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": f"http://127.0.0.1:{web.port}"}, 200),
        ({"Host": f"example.test:{web.port}"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"MCP-Protocol-Version": "1900-01-01"}, 400),
        ({"MCP-Protocol-Version": None}, 200),
    ]:
        assert web.post(ping, headers).status == status, headers
    assert web.post(ping, {"Authorization": None}).getheader("WWW-Authenticate").startswith("Bearer")
    assert web.post(ping, path="/other").status == 404
    assert web.post(b"", method="GET").status == web.post(b"", method="DELETE").status == 405


def test_where_the_token_comes_from(box, serve):
    ping = message(LEGACY, 1, "ping")
    made_up = serve(Http, token=None)
    from_file = serve(Http, "--token-file", box.write(box.home / "token", f"\ufeff{TOKEN}\r\n"), token=None)
    for web, token in (made_up, made_up.announcement.split()[-1]), (from_file, TOKEN):
        assert web.post(ping).status == 401
        assert web.post(ping, {"Authorization": f"Bearer {token}"}).status == 200
    assert serve(Http, "--insecure-no-token", token=None).post(ping).status == 200
    assert serve(Http, "-e", "BOX_MCP_TOKEN").call("exec", command='[ -z "$BOX_MCP_TOKEN" ]')["isError"] is False
    assert "at least 16" in box.run("mcp", "serve", "--http", "0", env={"BOX_MCP_TOKEN": "short"}).stderr


def test_the_token_cannot_be_waived_beyond_loopback(box):
    """In a network of its own, so that nothing is exposed if the refusal is ever lost."""
    result = box.run("mcp", "serve", "--http", "0.0.0.0:0", "--insecure-no-token", wrapper=["unshare", "-rn"])
    assert result.returncode == 2
    assert "without a token" in result.stderr


def test_modern_headers_must_agree_with_the_body(serve):
    web, request = serve(Http, version=MODERN), exec_message(MODERN, 1, "true")
    for name, wrong in ("MCP-Protocol-Version", LEGACY), ("Mcp-Method", "tools/list"), ("Mcp-Name", "read"):
        assert web.refusal(request, {name: wrong}) == web.refusal(request, {name: None}) == (400, -32020)
    assert web.post(request, {"Mcp-Name": "=?base64?ZXhlYw==?="}).status == 200
    assert web.refusal([request], {"MCP-Protocol-Version": None}) == (400, -32600)
    assert web.refusal(message(LEGACY, 1, "tools/list")) == (400, -32602)
    assert web.refusal(message(MODERN, 1, "ping")) == (404, -32601)


def test_closing_a_modern_reply_kills_the_command(box, serve):
    connection = serve(Http, version=MODERN).start(exec_message(MODERN, 1, "sleep 99"))
    wait_until(lambda: box.running("sleep 99"))
    connection.close()
    wait_until(lambda: not box.running("sleep 99"), timeout=10)


def test_an_older_client_cancels_only_its_own_call(box, serve):
    web = serve(Http)
    mine, theirs = (
        {"Mcp-Session-Id": web.post(message(LEGACY, 0, "initialize", **HELLO)).getheader("Mcp-Session-Id")}
        for _ in range(2)
    )
    lost = web.start(exec_message(LEGACY, 1, "sleep 98"), theirs)
    wait_until(lambda: box.running("sleep 98"))
    lost.close()
    connection = web.start(exec_message(LEGACY, 1, "sleep 99"), mine)
    wait_until(lambda: box.running("sleep 99"))
    assert web.post(cancellation(1), mine).status == 202
    assert list(events(connection.getresponse())) == []
    wait_until(lambda: not box.running("sleep 99"), timeout=10)
    assert box.running("sleep 98")


def test_changes_are_streamed_in_both_eras(box, serve):
    web = serve(Http)
    session = web.post(message(LEGACY, 0, "initialize", **HELLO)).getheader("Mcp-Session-Id")
    older = events(web.start(b"", {"Mcp-Session-Id": session}, method="GET").getresponse())
    web.version = MODERN
    listen = message(MODERN, 1, "subscriptions/listen", notifications={"resourcesListChanged": True})
    newer = events(web.start(listen).getresponse())
    assert next(newer)["method"] == "notifications/subscriptions/acknowledged"
    add_skill(box, "fresh")
    assert next(older)["method"] == TOOLS_CHANGED
    assert next(newer)["method"] == "notifications/resources/list_changed"
