"""Programs that ignore the proxy variables, in a made-up internet. More of them are in interop/test_clients.py."""

import http.server
import socket
import struct

import pytest

from harness import BACKENDS, ENCLOSURES, read_until
from world import ANSWERED, OTHER_PUBLIC, PRIVATE, PUBLIC, PUBLIC6, RESOLVER

pytestmark = pytest.mark.backends(*ENCLOSURES, *{"docker"}.intersection(BACKENDS))
as_user = pytest.mark.users("user")
on_enclosures = pytest.mark.backends(*ENCLOSURES)

LIST = ["--allow-host", "site.test", "--allow-host", "db.test:5432", "--allow-host", "*.wild.test"]
PUBLIC_NETWORK = ["--network", "public"]

PRELUDE = r"""
import errno, socket, struct, sys
socket.setdefaulttimeout(20)
def hear(host, port):
    try:
        with socket.create_connection((host, port)) as link:
            return link.recv(100).decode()
    except OSError as error:
        return "no name" if isinstance(error, socket.gaierror) else errno.errorcode[error.errno]
def query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    return struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)
def serve_self(host, port):
    with socket.create_server((host, port)) as server, socket.create_connection(("localhost", port)) as link:
        server.accept()[0].sendall(b"own")
        return link.recv(100).decode()
"""


def tell_address(connection, *_):
    """Speaks first, as ssh and MySQL do, and then echoes."""
    connection.sendall(connection.getsockname()[0].encode())
    while data := connection.recv(4096):
        connection.sendall(data)


@pytest.fixture
def sites(world):
    world.names |= {"site.test": [PUBLIC], "db.test": [OTHER_PUBLIC], "a.wild.test": [PUBLIC6], "lan.test": [PRIVATE]}
    for address in PUBLIC, OTHER_PUBLIC, PUBLIC6, PRIVATE:
        for port in 443, 5432:
            world.serve(tell_address, address, port)
    return world


def python(box, code, *flags):
    result = box.json("exec", *flags, "--", "python3", "-c", PRELUDE + code)
    assert result["ok"], result
    return result


def hear(box, places, *flags):
    result = python(box, f"for place in {places!r}: print(hear(*place))", *flags)
    return result["stdout"].splitlines(), result["refused_hosts"]


def decisions(box):
    return [(line["host"], line["port"], line["outcome"]) for line in box.audited("network")]


@pytest.mark.users("root", "user")
def test_a_list_is_reached_and_no_other_name_is_looked_up(box, sites):
    reached = [("Site.Test.", 443), ("db.test", 5432), ("a.wild.test", 443)]
    heard, refused = hear(box, [*reached, ("site.test", 5432), (PUBLIC, 443), ("lan.test", 443)], *LIST)
    assert heard == [PUBLIC, OTHER_PUBLIC, PUBLIC6, "ECONNRESET", "ECONNRESET", "no name"]
    assert refused == ["site.test:5432", f"{PUBLIC}:443", "lan.test"]
    assert set(sites.queries) == {"site.test", "db.test", "a.wild.test"}
    assert {("db.test", 5432, "allowed"), ("lan.test", 0, "refused")} <= set(decisions(box))


def test_the_public_network_is_reached_by_name_and_number(box, sites):
    places = [(host, 5432) for host in ("site.test", "a.wild.test", OTHER_PUBLIC, "lan.test", PRIVATE, "no.test")]
    heard, refused = hear(box, places, *PUBLIC_NETWORK)
    assert heard == [PUBLIC, PUBLIC6, OTHER_PUBLIC, "ECONNRESET", "ECONNRESET", "no name"]
    assert refused == ["lan.test:5432", f"{PRIVATE}:5432"]
    assert ("site.test", 5432, "allowed") in decisions(box)
    assert hear(box, [("lan.test", 5432)], *PUBLIC_NETWORK, "--allow-host", "lan.test:5432") == ([PRIVATE], [])


@on_enclosures
def test_an_ipv6_number_is_reached(box, sites):
    assert hear(box, [(PUBLIC6, 443)], "--allow-host", f"[{PUBLIC6}]") == ([PUBLIC6], [])


@as_user
def test_a_public_name_has_its_real_address_and_keeps_to_it(box, sites):
    python(box, f"assert socket.gethostbyname('site.test') == '{PUBLIC}'", "-s", "s", *PUBLIC_NETWORK)
    sites.names["site.test"] = [PRIVATE]
    assert hear(box, [(PUBLIC, 443), ("site.test", 443)], "-s", "s") == ([PUBLIC, "ECONNRESET"], ["site.test:443"])


@as_user
def test_own_servers_work_and_udp_fails_at_once(box, sites):
    code = f"""
print(serve_self("127.0.0.1", 5432), serve_self("", 5432))
with socket.create_server(("", 5432)):
    print(hear("db.test", 5432))
print(hear("localhost", 5432))
try:
    socket.socket(type=socket.SOCK_DGRAM).sendto(query("leak.test"), ("{RESOLVER}", 53))
except OSError as error:
    print(errno.errorcode[error.errno])
"""
    assert python(box, code, *LIST)["stdout"].split() == ["own", "own", OTHER_PUBLIC, "ECONNREFUSED", "ENETUNREACH"]


@as_user
def test_a_listed_port_of_the_hosts_loopback_is_reached(box, world):
    port = world.serve(tell_address, "127.0.0.1")
    assert hear(box, [("localhost", port)], "--allow-host", f"127.0.0.1:{port}") == (["127.0.0.1"], [])


@as_user
def test_the_hosts_proxy_is_given_the_name(box, world):
    def upstream(connection, *_):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + connection.recv(4096).split()[1])

    box.env["https_proxy"] = f"http://{PRIVATE}:{world.serve(upstream, PRIVATE)}"
    assert hear(box, [("db.test", 5432)], *LIST) == (["db.test:5432"], [])


@as_user
@on_enclosures
def test_node_fetches_and_is_told_of_a_refusal(box, world):
    world.names["site.test"] = [PUBLIC]
    world.serve(http.server.BaseHTTPRequestHandler, PUBLIC, 81)
    script = "for (const port of [81, 80]) console.log((await fetch(`http://site.test:${port}`)).statusText)"
    output = box.sh(f"env -i node --input-type=module -e '{script}'", "--allow-host", "site.test:81")
    answer, refusal = output.splitlines()
    assert "Unsupported method" in answer and "--allow-host site.test:80" in refusal


@as_user
def test_a_slow_http_client_is_told_of_a_refusal(box, world):
    code = rf"""
import time
link = socket.create_connection(("{PUBLIC}", 80))
time.sleep(0.3)
link.sendall(b"GET / HTTP/1.1\r\n\r\n")
print(link.recv(100).decode())
"""
    assert python(box, code, *LIST)["stdout"].startswith("HTTP/1.1 403 ")


@as_user
def test_dns_by_tcp_of_other_records_and_of_nonsense(box, sites):
    code = r"""
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.connect(("127.0.0.1", 53))
udp.send(b"short")
for bad, code in [(query("site.test")[:-3], 1), (query("a" * 64), 1), (query("a b.wild.test"), 3)]:
    udp.send(bad)
    assert udp.recv(512)[3] & 15 == code, bad
with socket.create_connection(("127.0.0.1", 53)) as tcp:
    for name, kind, code, answers in [("site.test", 1, 0, 1), ("db.test", 16, 0, 0), ("leak.test", 16, 3, 0)]:
        tcp.sendall(struct.pack(">H", len(query(name))) + query(name, kind))
        reply = tcp.recv(512)[2:]
        assert (reply[3] & 15, reply[7]) == (code, answers), name
"""
    assert python(box, code, *LIST)["refused_hosts"] == ["leak.test"] and sites.queries == ["db.test"]


@as_user
@on_enclosures
def test_records_too_long_for_a_datagram_reach_a_real_resolver(box, world, monkeypatch):
    text = b"\xff" + b"t" * 255
    record = struct.pack(">HHHIH", 0xC00C, 16, 1, 0, len(text)) + text
    head = struct.pack(">5H", ANSWERED, 1, 3, 0, 0)
    monkeypatch.setattr(world, "_answer", lambda query: query[:2] + head + query[12:] + record * 3)
    script = 'dns.promises.resolveTxt("site.test").then(found => console.log(found.flat().join("")))'
    assert box.out("exec", *LIST, "--", "node", "-e", script).strip() == "t" * 765


@as_user
def test_a_flood_stalls_no_other_command(box, sites):
    sites.socket(PUBLIC, 80).listen(socket.SOMAXCONN)
    flood = r"""
import resource, select
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
address = socket.gethostbyname("site.test")
udp = socket.socket(type=socket.SOCK_DGRAM)
for number in range(17000):
    udp.sendto(query(f"{number}.wild.test"), ("127.0.0.1", 53))
    udp.recv(512)
held = [socket.create_connection((address, 80)) for _ in range(1500)]
assert hear(address, 443)
ended = select.poll()
for link in held:
    ended.register(link, select.POLLIN)
print(len(held) - len(ended.poll(0)), flush=True)
sys.stdin.read()
"""
    flooder = box.spawn("exec", "-s", "s", *LIST, "--", "python3", "-c", PRELUDE + flood)
    assert 128 <= int(read_until(flooder.stdout, b"\n")) <= 1024
    assert hear(box, [("db.test", 5432), ("a.wild.test", 443)], "-s", "s")[0] == [OTHER_PUBLIC, PUBLIC6]
    flooder.communicate()


@on_enclosures
def test_without_nftables_the_usual_ports_work_and_box_says_so(box, sites):
    sites.remove_nftables()
    places = [("site.test", 443), ("db.test", 5432), ("a.wild.test", 443), ("site.test", 5432), ("lan.test", 443)]
    assert hear(box, places, *LIST)[0] == [PUBLIC, OTHER_PUBLIC, PUBLIC6, "ENETUNREACH", "no name"]
    assert hear(box, places, *PUBLIC_NETWORK)[0] == [PUBLIC, "ENETUNREACH", PUBLIC6, "ENETUNREACH", "ECONNRESET"]
    assert python(box, "print(serve_self('127.0.0.1', 5432))", *LIST)["stdout"] == "own\n"
    assert "nftables" in box.json("exec", *LIST, "-c", "false")["network_notice"]
    report = box.json("doctor")
    [finding] = [finding for finding in report["backends"] if finding["name"] == report["backend"]]
    assert "nft_tproxy" in str(finding["warnings"])
