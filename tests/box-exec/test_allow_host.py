"""--allow-host: real clients in a sandbox, against servers on loopback. The rules alone are in unit/test-hosts.c."""

import contextlib
import http.server
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import threading

import pytest
from interop import package_index

from harness import BACKENDS, ENCLOSURES, proc_file, wait_until
from langbot_client import Server

pytestmark = pytest.mark.users("user")
as_both = pytest.mark.users("root", "user")
on_enclosures = pytest.mark.backends(*ENCLOSURES)
on_proxied = pytest.mark.backends(*ENCLOSURES, *{"docker"}.intersection(BACKENDS))

CURL = "curl -sS --max-time 20"

# Python, since the docker tests' image has no curl.
PRELUDE = r"""
import socket, sys
def dial():
    return socket.create_connection(("127.0.0.1", 3128), 20)
def ask(data, link=None):
    link = link or dial()
    link.sendall(data)
    return link.makefile("rb").read()
site = sys.argv[1].encode()
get = b"GET http://%s/hello HTTP/1.1\r\n\r\n" % site
"""


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves files and echoes bodies. It is also an upstream proxy, which answers in the server's place."""

    protocol_version = "HTTP/1.1"

    def parse_request(self):
        parsed = super().parse_request()
        self.server.seen.append((self.requestline, self.headers))
        self.path = re.sub("^http://[^/]*", "", self.path)
        self.directory = self.server.directory
        self.close_connection = self.request_version == "HTTP/1.0" and self.command != "CONNECT"
        return parsed

    def end_headers(self):
        super().end_headers()
        self.close_connection |= self.headers["Connection"] == "close"

    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        while self.headers["Transfer-Encoding"]:
            chunk = self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]
            body += chunk
            if not chunk:
                break
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.address, server.name = (f"{host}:{server.server_port}" for host in ("127.0.0.1", "localhost"))
        server.flags = ["--allow-host", server.address, "--allow-host", server.name]
        try:
            yield server
        finally:
            server.shutdown()


def new_site(directory):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket.listen(256)
    server.seen, server.directory = [], str(directory)
    (directory / "hello").write_text("hi\n")
    return server


@pytest.fixture
def site(tmp_path):
    with serving(new_site(tmp_path)) as server:
        yield server


@pytest.fixture
def other(tmp_path):
    with serving(new_site(tmp_path)) as server:
        yield server


def python(box, site, code, *flags):
    return box.out("exec", *site.flags, *flags, "--", "python3", "-c", PRELUDE + code, site.address)


def fetch(server):
    return f"{CURL} http://{server.address}/hello"


def proxy_pid(box, session):
    keeper = box.session(session)["keeper_pid"]
    children = proc_file(keeper, f"task/{keeper}/children").split()
    [pid] = [int(pid) for pid in children if proc_file(int(pid), "comm") == b"box-exec-proxy\n"]
    return pid


@as_both
@on_enclosures
@pytest.mark.parametrize("way", ["", "--proxytunnel", "-x socks5h://127.0.0.1:3128"])
def test_curl_reaches_the_listed_host_alone(box, site, other, way):
    script = f"{CURL} {way} http://LocalHost.:{site.server_port}/hello {way} http://{other.address}/hello -f"
    result = box.json("exec", *site.flags, "-c", script)
    assert result["stdout"] == "hi\n" and not result["ok"]
    assert result["refused_hosts"] == [other.address] and not other.seen


@as_both
@on_proxied
def test_the_proxy_is_the_only_way_out(box, site, other):
    code = f"""
import urllib.request
print(urllib.request.urlopen(f"http://{{sys.argv[1]}}/hello").read().decode(), end="")
print(socket.socket().connect_ex(("127.0.0.1", {other.server_port})) != 0)
print([line.split()[0] for line in open("/proc/net/route")][1:])
"""
    assert python(box, site, code, "--network", "on") == "hi\nTrue\n[]\n"
    assert len(site.seen) == 1


@on_proxied
def test_large_transfers_in_both_directions(box, site):
    code = """
import http.client, os
body = os.urandom(8 << 20)
for tunnel, sent in [(True, body), (False, body), (False, iter([body[:5], body[5:]]))]:
    link = http.client.HTTPConnection("127.0.0.1", 3128)
    if tunnel:
        link.set_tunnel(sys.argv[1])
    link.request("POST", f"http://{sys.argv[1]}/", sent, {"Expect": "100-continue"})
    assert link.getresponse().read() == body
"""
    python(box, site, code)


def test_https_and_git(box, tmp_path):
    def run(command):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True, env={"PATH": os.defpath})

    run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert "
        "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    server = new_site(tmp_path)
    for command in ["init", "add hello", "-c user.name=a -c user.email=a@a.test commit -m a", "update-server-info"]:
        run(f"git {command}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    box.write("cert", (tmp_path / "cert").read_bytes())
    with serving(server):
        url = f"https://{server.name}"
        script = (
            f"{CURL} --cacert cert {url}/hello && GIT_SSL_CAINFO=$PWD/cert git clone -q {url}/.git c && cat c/hello"
        )
        assert box.sh(script, *server.flags) == "hi\nhi\n"


@pytest.mark.parametrize("tool", ["pip", "npm"])
def test_installing_from_a_package_index(box, tool):
    if tool == "npm" and box.run("exec", "-c", "command -v npm").returncode:
        pytest.skip("the system has no npm")
    with serving(package_index.Index()) as index:
        commands = {
            "pip": "PYTHONPATH=$(ls /usr/share/python-wheels/pip-*.whl) python3 -m pip install --target got "
            f"--disable-pip-version-check --index-url {index.url}/simple",
            "npm": f"npm install --no-audit --no-update-notifier --prefix got --registry {index.url}",
        }
        result = box.json("exec", *index.flags, "-c", f"{commands[tool]} {package_index.NAME}")
    assert result["ok"] and result["refused_hosts"] == [], result
    assert index.downloads == 1 and list(box.workspace.glob("got/**/reader.*"))


def test_a_refusal_names_the_host_and_the_flag(box, site, other):
    result = box.run("exec", *site.flags, "-c", fetch(other))
    for stream in (result.stdout, result.stderr):
        assert f"refused {other.address}" in stream and f"--allow-host {other.address}" in stream
    arguments = json.dumps({"command": fetch(other)})
    called = json.loads(box.out("call", "exec", *site.flags, stdin=arguments))
    assert called["refused_hosts"] == [other.address] and f"--allow-host {other.address}" in called["hint"]
    assert json.loads(box.out("call", "exec", *other.flags, stdin=arguments))["stdout"].strip() == "hi"


def test_a_rule_for_localhost_needs_none_for_its_address(box, site, other):
    script = f"{CURL} http://{site.name}/hello http://{other.name}/hello"
    result = box.json("exec", "--allow-host", site.name, "-c", script)
    assert result["stdout"].startswith("hi\n") and result["refused_hosts"] == [other.name] and not other.seen


def test_decisions_are_logged(box, site, other):
    box.sh(f"{fetch(site)}; {fetch(other)}", *site.flags)
    decisions = [(line["port"], line["outcome"]) for line in box.audited("network")]
    assert decisions == [(site.server_port, "allowed"), (other.server_port, "refused")]


def test_a_server_that_is_down_is_no_refusal(box):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = box.json("exec", "--allow-host", address, "-c", f"{CURL} -i http://{address}/")
    assert " 502 " in result["stdout"] and "Connection refused" in result["stdout"] and result["refused_hosts"] == []


def test_the_sandbox_keeps_its_own_localhost(box):
    script = 'echo "$no_proxy $NO_PROXY $https_proxy"'
    assert box.sh(script, "--allow-host", "a.test").split() == ["localhost,127.0.0.1,::1"] * 2 + [
        "http://127.0.0.1:3128"
    ]
    assert box.sh(script, "--allow-host", "a.test", "-e", "NO_PROXY=mine").split()[:2] == ["mine", "mine"]


@on_proxied
def test_a_malformed_request_closes_that_connection_alone(box, site):
    code = r"""
tunnel = dial()
tunnel.sendall(b"CONNECT %s HTTP/1.1\r\n\r\n" % site)
assert b" 200 " in tunnel.recv(100)
for bad in [b"hello\n", b"GET / HTTP/1.1\r\n\r\n", get[:-2] + b"A: " + b"a" * 70000]:
    assert ask(bad).startswith(b"HTTP/1.1 400 box: malformed request"), bad
assert ask(b"\5\1\2") == b"\5\xff"
assert ask(b"\5\1\0\5\1\0\x09\0")[:4] == b"\5\0\5\1"
assert ask(b"GET /hello HTTP/1.0\r\n\r\n", tunnel).endswith(b"hi\n")
assert ask(get).endswith(b"hi\n")
"""
    python(box, site, code)


def test_one_request_on_each_connection(box, site, other):
    code = rf"""
first = get[:-2] + b"Host: {other.name}\r\nProxy-Authorization: x\r\nConnection: keep-alive\r\n\r\n"
answer = ask(first + b"GET http://{other.address}/hello HTTP/1.1\r\n\r\n")
assert answer.count(b"HTTP/1.1 ") == 1 and b"Connection: close\r\n" in answer, answer
"""
    python(box, site, code)
    [(line, headers)] = site.seen
    assert line == "GET /hello HTTP/1.1" and not other.seen
    assert headers.items() == [("Host", site.address), ("Connection", "close")]


def test_an_upstream_proxy_is_honoured(box, site, other):
    env = dict.fromkeys(("http_proxy", "HTTPS_PROXY"), f"http://me:p%40ss@{other.address}")
    script = f"{fetch(site)}; {fetch(site)} --proxytunnel; {fetch(other)} -o /dev/null; env | grep -c me:p || true"
    assert box.sh(script, *site.flags, env=env) == "hi\nhi\n0\n"
    assert [(line, headers["Proxy-Authorization"]) for line, headers in other.seen] == [
        (f"GET http://{site.address}/hello HTTP/1.1", "Basic bWU6cEBzcw=="),
        (f"CONNECT {site.address} HTTP/1.1", "Basic bWU6cEBzcw=="),
        ("GET /hello HTTP/1.1", None),
    ]
    assert not site.seen
    for count, exceptions in enumerate(["a.test, 127.0.0.1", "127.0.0.0/8", "*"], 1):
        box.sh(fetch(site), *site.flags, env=env | {"no_proxy": exceptions})
        assert len(site.seen) == count
    failure = box.json("exec", *site.flags, "-c", "true", env={"all_proxy": f"socks5://me:secret@{other.address}"})
    assert "$all_proxy" in failure["error"] and "secret" not in str(failure)


@as_both
def test_the_proxy_has_few_rights_and_ends_with_its_keeper(box, site):
    box.sh("true", "-s", "s", *site.flags, env={"SECRET": "hidden"})
    pid = proxy_pid(box, "s")
    status = dict(line.split(":\t") for line in proc_file(pid, "status").decode().splitlines())
    assert "0" not in status["Uid"].split() + status["Gid"].split() and int(status["CapPrm"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert b"hidden" not in proc_file(pid, "environ")
    os.kill(box.session("s")["keeper_pid"], signal.SIGKILL)
    wait_until(lambda: not proc_file(pid, "cmdline"), "the proxy to end")


def test_the_session_ends_with_its_proxy(box, site):
    command = box.start("echo ready; sleep 60", "-s", "s", *site.flags)
    os.kill(proxy_pid(box, "s"), signal.SIGKILL)
    assert b"its proxy is gone" in command.communicate()[1] and command.returncode == 125


def test_a_session_keeps_its_list(box, site, other):
    assert box.json("exec", "-s", "s", *site.flags, "-c", fetch(other))["refused_hosts"] == [other.address]
    result = box.json("exec", "-s", "s", "-c", fetch(site))
    assert (result["stdout"], result["refused_hosts"]) == ("hi\n", [])
    box.sh("true", "-s", "s", "--allow-host", site.name.upper(), "--allow-host", site.address)
    assert box.session("s")["allow_hosts"] == [site.address, site.name]
    for flags in [other.flags, ["--network", "off"], ["--network", "on"], ["--profile", "offline_readonly"]]:
        assert box.json("exec", "-s", "s", *flags, "-c", "true")["code"] == "session_conflict"


def test_the_config_key_and_what_beats_it(box, site, other):
    def reaches(*flags):
        before = [len(site.seen), len(other.seen)]
        box.run("exec", *flags, "-c", f"{fetch(site)}; {fetch(other)}")
        return [len(site.seen) > before[0], len(other.seen) > before[1]]

    box.write(box.config, f"box:\n  allow_hosts: ['{site.address}']\n")
    assert reaches() == reaches("--network", "on") == reaches("--profile", "network_basic") == [True, False]
    assert reaches(*other.flags) == [False, True]
    assert reaches("--network", "off") == reaches("--profile", "offline_readonly", *site.flags) == [False, False]
    box.write(box.config, "box:\n  allow_hosts: []\n")
    assert reaches("--network", "on") == [False, False]


@pytest.mark.parametrize("rule", ["https://a.test", "a.test:0", "127.1"])
def test_a_malformed_rule_starts_nothing(box, rule):
    for words in [("exec", "-c", "touch ran"), ("mcp", "add", "it", "--", "true"), ("langbot", "serve", "--port", 0)]:
        verb = 1 if words[0] == "exec" else 2
        result = box.run(*words[:verb], "--allow-host", rule, *words[verb:])
        assert result.returncode and "--allow-host" in result.stderr and rule in result.stderr
    failure = box.json("exec", "-c", "touch ran", env={"BOX__ALLOW_HOSTS": f"a.test,{rule}"})
    assert failure["code"] == "bad_config" and rule in failure["error"]
    assert not list(box.workspace.iterdir()) and not box.on_disk()


def test_the_host_backend_refuses(box):
    failure = box.json("exec", "--backend", "host", "--allow-host", "a.test", "-c", "touch ran", status=125)
    assert "cannot enforce --allow-host" in failure["error"] and not (box.workspace / "ran").exists()


@pytest.mark.backends("e2b")
def test_e2b_gets_egress_rules_or_refuses(box):
    box.sh("true", "--allow-host", "A.test.", "--allow-host", "*.b.test")
    for rule in ["a.test:443", "192.0.2.1"]:
        assert "cannot express" in box.json("exec", "--allow-host", rule, "-c", "true", status=125)["error"]
    [sandbox] = box.e2b.created
    assert sandbox.request["network"] == {"allowOut": ["*.b.test", "a.test"], "denyOut": ["0.0.0.0/0"]}


def test_a_list_narrows_an_mcp_server(box, site, other):
    script = f"exec >&2; {fetch(site)}; {fetch(other)} --noproxy '*'; {fetch(other)}"
    result = box.run("mcp", "run", *site.flags, "--", "sh", "-c", script, stdin="\n")
    assert f"the operator can add --allow-host {other.address}" in result.stderr
    assert len(site.seen) == 1 and not other.seen


def test_langbot_run_passes_its_list_to_the_server(box, site, other):
    variable = "BOX_LANGBOT_ALLOW_HOSTS"
    rules = box.out("langbot", "run", *site.flags, "--", "printenv", variable).strip()
    server = Server(box, env={variable: rules})
    result = server.connect().call("box_exec", {"session_id": "s", "cmd": fetch(other), "network": "on"})
    assert result["refused_hosts"] == [other.address]
    server.stop()


def test_a_list_bounds_langbot(box, site, other):
    def run(client, session, network):
        command = f"{fetch(site)}; {fetch(other)} --noproxy '*'; {fetch(other)}"
        return client.call("box_exec", {"session_id": session, "cmd": command, "network": network})

    server = Server(box, *site.flags)
    client = server.connect()
    client.call("box_init", {"allow_hosts": [other.address]})
    result = run(client, "on", "on")
    assert result["refused_hosts"] == [other.address] and f"--allow-host {other.address}]" in result["stderr"]
    assert run(client, "off", "off")["stdout"] == ""
    server.stop()
    server = Server(box, *site.flags, env={"BOX__LOCAL__PROFILE": "offline_readonly"})
    assert run(server.connect(), "locked", "on")["stdout"] == ""
    server.stop()
    assert len(site.seen) == 1 and not other.seen


class Patient(Handler):
    """Answers only once the client has stopped sending."""

    def do_GET(self):
        self.connection.settimeout(20)
        self.server.heard.append(self.rfile.read())
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nlate")


@pytest.mark.parametrize("secret", [False, True])
def test_the_server_hears_of_a_hang_up_and_a_half_close_is_answered(box, site, secret):
    site.RequestHandlerClass, site.heard = Patient, []
    box.env["KEY"] = "k" * 20
    code = r"""
for request in get, get[:-2] + b"Content-Length: 4\r\n\r\nbody":
    link = dial()
    link.sendall(request)
    link.shutdown(socket.SHUT_WR)
    assert link.makefile("rb").read().endswith(b"late")
dial().sendall(get)
"""
    python(box, site, code, "-s", "s", *["--secret", f"KEY@{site.address}"] * secret)
    wait_until(lambda: site.heard == [b"", b"body", b""])
