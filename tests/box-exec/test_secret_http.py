"""--secret at the edges of HTTP and TLS. The scrubber alone is in unit/test-secrets.c."""

import base64
import gzip
import hashlib
import http.client
import os
import socket
import subprocess

import pytest

from harness import BUILD, proc_file
from keyed_site import FLAGS, VALUE, Site
from world import OTHER_PUBLIC, PRIVATE, PUBLIC

pytestmark = pytest.mark.users("user")

SECRET = VALUE.encode()
CURL = 'curl -sS --max-time 20 -H "Key: $KEY"'
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"

PRELUDE = r"""
import http.client, os, socket, ssl
KEY = os.environ["KEY"].encode()
def dial():
    link = socket.create_connection(("127.0.0.1", 3128), 20)
    link.sendall(b"CONNECT api.test:443 HTTP/1.1\r\n\r\n")
    assert b" 200 " in link.recv(100)
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context.wrap_socket(link, server_hostname="api.test")
def ask(headers=b"", line=b"GET / HTTP/1.1\r\nHost: api.test", link=None):
    link = link or dial()
    link.sendall(b"%s\r\nKey: %s\r\n%s\r\n" % (line, KEY, headers))
    return link
def answer(link, method="GET"):
    response = http.client.HTTPResponse(link, method=method)
    response.begin()
    return response
"""


def whole(body, headers=b"", status=OK):
    return b"%s%sContent-Length: %d\r\n\r\n%s" % (status, headers, len(body), body)


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class Scripted(Site):
    """`respond(headers, stream)` yields what to send for each request. `seen` has each one's first line and headers."""

    connections = 0

    def respond(self, headers, _):
        yield whole(headers["Key"].encode())

    def handle(self, connection, *_):
        with self.context.wrap_socket(connection, server_side=True) as secured:
            self.talk(secured)

    def talk(self, connection, *_):
        self.connections += 1
        with connection.makefile("rb") as stream:
            while line := stream.readline():
                self.seen.append((line.decode().strip(), http.client.parse_headers(stream)))
                for piece in self.respond(self.seen[-1][1], stream):
                    connection.sendall(piece)

    @property
    def keys(self):
        return [headers["Key"] for _, headers in self.seen]


@pytest.fixture
def api(box, world):
    site = Scripted(box, world, "api.test", PUBLIC)
    box.env |= {"KEY": VALUE, "SSL_CERT_FILE": str(site.certificate)}
    return site


def python(box, code):
    return box.out("exec", *FLAGS, "--", "python3", "-c", PRELUDE + code)


def shell(box, script, *flags):
    """The output, with KEY for the stand-in."""
    return box.sh(f'{{ {script}; }} 2>&1 | sed "s/$KEY/KEY/g"', *(flags or FLAGS))


def test_an_echo_gives_the_stand_in_on_one_kept_connection(box, api):
    responses = iter(
        [
            [whole(b"<%s>" % SECRET, b"Echo: %s\r\n" % SECRET)],
            [CHUNKED, *map(chunk, [b"<", *(bytes([byte]) for byte in SECRET), b">"]), b"0\r\nA: %s\r\n\r\n" % SECRET],
            [whole(gzip.compress(b"<" + SECRET[:9]) + gzip.compress(SECRET[9:] + b">"), b"Content-Encoding: gzip\r\n")],
            [OK + b"Content-Length: 5\r\n\r\n"],
            [b"HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\n"],
            [whole(b"last")],
        ]
    )
    api.respond = lambda *_: next(responses)
    code = r"""
link = dial()
for method in "GET", "GET", "GET", "HEAD", "GET", "GET":
    line = b"%s / HTTP/1.1\r\nHost: api.test" % method.encode()
    got = answer(ask(b"Accept-Encoding: br\r\nRange: bytes=3-9\r\n", line, link), method)
    body = got.read() if got.status == 200 else b""
    print(f"{got.headers['Echo']} {got.headers['Content-Length']} {body.decode()}".replace(KEY.decode(), "KEY"))
"""
    lines = [f"KEY {len(VALUE) + 2} <KEY>", *["None None <KEY>"] * 2, "None 5 ", "None None ", "None 4 last"]
    assert python(box, code).splitlines() == lines
    assert api.keys == [VALUE] * 6 and api.connections == 1
    assert {(headers["Accept-Encoding"], headers["Range"]) for _, headers in api.seen} == {("identity", None)}


@pytest.mark.users("root", "user")
@pytest.mark.parametrize("flags", [[], ["--network", "public"]])
def test_it_is_the_same_however_the_connection_arrives(box, api, flags):
    ways = ["", "-x socks5h://127.0.0.1:3128", "--noproxy '*'", "--tls-max 1.2"]
    assert shell(box, "; ".join(f"{CURL} {way} https://api.test" for way in ways), *FLAGS, *flags) == "KEY" * 4
    assert api.keys == [VALUE] * 4


def test_an_echo_in_another_case_or_escaping_gives_the_stand_in(box, api):
    value = box.env["KEY"] = "Ab/cD+eF&0123456789=="
    spellings = [
        value.lower(),
        value.upper(),
        "Ab/cD%2BeF%260123456789%3D%3D",
        "Ab%2fcD%2beF%260123456789%3d%3d",
        r"Ab/cD+eF\u00260123456789==",
        r"Ab/cD+eF\u00260123456789\u003d\u003d",
        r"Ab/cD\u002BeF\u00260123456789==",
    ]
    api.respond = lambda *_: [whole(" ".join(["\0Kept", *spellings]).encode())]
    assert shell(box, f"{CURL} https://api.test").split() == ["\0Kept"] + ["KEY"] * len(spellings)


@pytest.mark.users("root", "user")
def test_a_secret_for_localhost_needs_no_other_rule_and_passes_by_the_hosts_proxy(box, world, api):
    host, asked = f"localhost:{world.serve(api.talk, '127.0.0.1')}", []
    script = f"{CURL} {host}; {CURL} --proxytunnel {host}; {CURL} --noproxy '*' {host}"
    assert shell(box, script, "--secret", f"KEY@{host}") == "KEY" * 3
    box.env["all_proxy"] = f"http://{PRIVATE}:{world.serve(lambda *_: asked.append(1), PRIVATE)}"
    assert shell(box, script, "--secret", f"KEY@{host}", "--network", "public") == "KEY" * 3
    assert api.keys == [VALUE] * 6 and not asked


def test_a_private_host_needs_its_address_listed_or_the_public_network(box, world, api):
    world.names["api.test"] = [PRIVATE]
    world.serve(api.handle, PRIVATE, 443)
    script = f"{CURL} https://api.test; {CURL} --noproxy '*' https://api.test"
    assert f"--allow-host {PRIVATE}:443" in box.json("exec", *FLAGS, "-c", script)["refusal"] and not api.seen
    for flags in ["--allow-host", f"{PRIVATE}:443"], ["--network", "public"]:
        assert shell(box, script, *FLAGS, *flags) == "KEY" * 2
    assert api.keys == [VALUE] * 4


def test_an_echo_of_basic_authentication_gives_what_was_sent(box, api):
    api.respond = lambda headers, _: [whole(headers["Authorization"].split()[1].encode())]
    script = 'for pair in "b:$KEY" "bo:$KEY" "$KEY:"; do curl -sS -u "$pair" https://api.test | base64 -d; done'
    assert shell(box, script) == "b:KEYbo:KEYKEY:"
    sent = [base64.b64decode(headers["Authorization"].split()[1]).decode() for _, headers in api.seen]
    assert sent == [f"b:{VALUE}", f"bo:{VALUE}", f"{VALUE}:"]


def test_a_response_that_cannot_be_searched_is_withheld(box, api):
    responses = {
        "Content-Encoding": whole(SECRET, b"Content-Encoding: br\r\n"),
        "a part of a body": whole(SECRET[:9], b"Content-Range: bytes 0-8/34\r\n", b"HTTP/1.1 206 Part\r\n"),
        "switched": b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n" + SECRET,
        "malformed response": OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n" + chunk(SECRET),
    }
    pending = iter(responses.values())
    api.respond = lambda *_: [next(pending)]
    lines = shell(box, f"{CURL} 'https://api.test/[1-4]'").splitlines()
    assert all(cause in line for cause, line in zip(responses, lines, strict=True))


def test_a_body_that_is_cut_off_fails_and_shows_no_part_of_the_value(box, api):
    def respond(*_):
        yield CHUNKED + chunk(b"before " + SECRET[:-1])
        raise OSError

    api.respond = respond
    output = shell(box, f"{CURL} -N https://api.test")
    assert output.startswith("before curl: (") and VALUE[:5] not in output


def test_a_request_for_another_host_or_of_unclear_length_goes_nowhere(box, api):
    code = r"""
for line in [
    b"GET / HTTP/1.1\r\nHost: other.test",
    b"GET / HTTP/1.1\r\nHost: api.test:8443",
    b"GET https://other.test/ HTTP/1.1\r\nHost: api.test",
    b"GET https://api.test@other.test/ HTTP/1.1",
    b"GET / HTTP/1.1\r\nHost: api.test\r\nHost: other.test",
    b"GET / HTTP/1.0",
    b"CONNECT other.test:443 HTTP/1.1\r\nHost: api.test",
    b"PUT / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 4\r\nTransfer-Encoding: chunked",
    b"GET https://API.test./a HTTP/1.1\r\nHost: other.test",
]:
    print(answer(ask(line=line)).status)
"""
    assert python(box, code).split() == ["421"] * 4 + ["400"] * 4 + ["200"]
    assert [(line, headers.get_all("Host")) for line, headers in api.seen] == [("GET /a HTTP/1.1", ["api.test"])]


def test_each_of_pipelined_requests_is_checked(box, api):
    code = r"""
hosts = b"api.test", b"api.test", b"other.test", b"api.test"
link = dial()
link.sendall(b"".join(b"GET / HTTP/1.1\r\nHost: %s\r\nKey: %s\r\n\r\n" % (host, KEY) for host in hosts))
print(*(part[:3].decode() for part in link.makefile("rb").read().split(b"HTTP/1.1 ")[1:]))
"""
    assert python(box, code) == "200 200 421\n" and api.keys == [VALUE] * 2


def test_only_headers_get_the_value_and_a_redirect_does_not_carry_it(box, world, api):
    other, bodies = Scripted(box, world, "other.test", OTHER_PUBLIC), []
    box.write(box.workspace / "other.pem", other.certificate.read_text())

    def respond(headers, stream):
        bodies.append(stream.read(int(headers["Content-Length"])))
        yield whole(b"", b"Location: https://other.test/%s\r\n" % SECRET, b"HTTP/1.1 302 Found\r\n")

    api.respond = respond
    script = f'cat "$SSL_CERT_FILE" >>other.pem; {CURL} --cacert other.pem -L -d "$KEY" "https://api.test/$KEY"'
    stand_in = box.sh(script, *FLAGS, "--allow-host", "other.test")
    assert api.keys == [VALUE] and other.keys == [stand_in] != [VALUE] and bodies == [stand_in.encode()]
    assert [line.split()[1] for line, _ in api.seen + other.seen] == [f"/{stand_in}"] * 2


@pytest.mark.parametrize("fault", ["issuer is unknown", "name in the certificate does not match"])
def test_a_server_that_is_not_verified_gets_nothing(box, world, api, fault):
    other = Scripted(box, world, "other.test", OTHER_PUBLIC)
    world.names["api.test"] = [OTHER_PUBLIC]
    if "name" in fault:
        box.env["SSL_CERT_FILE"] = str(other.certificate)
    output = shell(box, f"{CURL} https://api.test")
    assert "cannot verify the certificate of api.test" in output and fault in output and not other.seen


def test_plain_http_gets_the_value_on_loopback_alone(box, world, api):
    world.serve(api.talk, PUBLIC, 80)
    port = world.serve(api.talk, "127.0.0.1")
    api.respond = lambda headers, stream: [whole(SECRET + stream.read(int(headers["Content-Length"] or 0)))]
    for host, key_is_real in ("api.test", False), (f"127.0.0.1:{port}", True):
        script = f"{CURL} http://{host}; {CURL} --proxytunnel http://{host}; {CURL} -0 -d a http://{host}"
        assert shell(box, script, "--secret", f"KEY@{host}") == "KEY" * 3 + "a"
        assert [key == VALUE for key in api.keys[-3:]] == [key_is_real] * 3


def test_a_host_may_be_an_address(box, world, api):
    make = ["openssl", "req", "-x509", "-subj", "/CN=a", "-addext"]
    files = ["-key", box.root / "api.test.key", "-out", api.certificate]
    subprocess.run([*make, f"subjectAltName=IP:{PUBLIC}", *files], check=True)
    api.context.load_cert_chain(api.certificate, box.root / "api.test.key")
    assert shell(box, f"{CURL} https://{PUBLIC}", "--secret", f"KEY@{PUBLIC}") == "KEY" and api.keys == [VALUE]


def test_the_hosts_proxy_is_used_and_never_sees_the_value(box, world, api):
    asked = []

    def proxy(connection, *_):
        if not connection.recv(4096, socket.MSG_PEEK).startswith(b"CONNECT"):
            return api.talk(connection)
        asked.append(connection.recv(4096))
        connection.sendall(OK + b"\r\n")
        return api.handle(connection)

    box.env["all_proxy"] = f"http://u:p@127.0.0.1:{world.serve(proxy, '127.0.0.1')}"
    api.respond = lambda *_: [whole(SECRET)]
    assert shell(box, f"{CURL} https://api.test http://api.test") == "KEYKEY"
    assert asked[0].startswith(b"CONNECT api.test:443 ") and api.keys[0] == VALUE != api.keys[1]
    assert [(line, headers["Proxy-Authorization"]) for line, headers in api.seen] == [
        ("GET / HTTP/1.1", None),
        ("GET http://api.test/ HTTP/1.1", "Basic dTpw"),
    ]


def test_events_pass_at_once_both_ways(box, api):
    """Neither side goes on until it has the other's last piece."""

    def respond(_, stream):
        yield b"HTTP/1.1 100 Continue\r\n\r\n"
        stream.readline()
        yield CHUNKED
        for _ in range(3):
            assert stream.read(3) == b"x\r\n"
            yield chunk(b"data: %s sk-\n\n" % SECRET)
            stream.readline()
        yield chunk(b"")

    api.respond = respond
    code = r"""
link = ask(b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n", b"POST / HTTP/1.1\r\nHost: api.test")
assert link.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
link.sendall(b"1\r\nx\r\n")
got = answer(link)
for following in b"1\r\nx\r\n", b"1\r\nx\r\n", b"0\r\n\r\n":
    assert got.readline() + got.readline() == b"data: %s sk-\n\n" % KEY
    link.sendall(following)
assert got.read() == b""
"""
    python(box, code)


def test_large_bodies_pass_whole_in_little_memory(box, api):
    block, count = hashlib.shake_128().digest(1 << 20), 48

    def respond(headers, stream):
        same = all(stream.read(len(block)) == block for _ in range(count))
        yield OK + b"Same: %d\r\nContent-Length: %d\r\n\r\n" % (same, len(block) * count)
        yield from [block] * count

    api.respond = respond
    code = rf"""
import hashlib
block = hashlib.shake_128().digest(1 << 20)
link = ask(b"Content-Length: %d\r\n" % (len(block) * {count}), b"PUT / HTTP/1.1\r\nHost: api.test")
for _ in range({count}):
    link.sendall(block)
got = answer(link)
assert got.headers["Same"] == "1" and all(got.read(len(block)) == block for _ in range({count}))
"""
    box.run("exec", "-s", "s", *FLAGS, "--", "true", check=True)
    keeper = box.session("s")["keeper_pid"]
    children = map(int, proc_file(keeper, f"task/{keeper}/children").split())
    [gateway] = [pid for pid in children if proc_file(pid, "comm") == b"box-exec-tls\n"]

    def peak_mb():
        return int(proc_file(gateway, "status").split(b"VmHWM:")[1].split()[0]) >> 10

    before = peak_mb()
    box.run("exec", "-s", "s", "--", "python3", "-c", PRELUDE + code, check=True)
    # AddressSanitizer keeps what is freed.
    assert peak_mb() - before < 8 or "sanitize" in str(BUILD)
    # The kernel gives root the files of a process that cannot be dumped.
    assert os.stat(f"/proc/{gateway}/mem").st_uid == 0


def test_a_websocket_passes_and_its_echo_gives_the_stand_in(box, api):
    def respond(_, stream):
        yield b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        assert stream.read(8) == b"\x81\x82\0\0\0\0hi"
        yield b"\x01\x05%s\x80%c%s" % (SECRET[:5], len(SECRET) - 5, SECRET[5:])

    api.respond = respond
    code = r"""
link = ask(b"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n")
assert link.recv(200) == b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
link.sendall(b"\x81\x82\0\0\0\0hi")
assert link.recv(200) == b"\x81%c%s" % (len(KEY), KEY)
"""
    python(box, code)
    [(_, headers)] = api.seen
    assert (headers["Key"], headers["Upgrade"], headers["Sec-WebSocket-Extensions"]) == (VALUE, "websocket", None)
