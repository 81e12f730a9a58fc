"""box-init keeps commands off a network that it shares, as in a pod. The test is its keeper, in a made-up world."""

import errno
import secrets
import socket
import struct
import textwrap
import threading

import pytest

from world import MACHINE_LAN, PRIVATE, PRIVATE6

pytestmark = pytest.mark.users("user")  # as in a pod

READY, FAILED, SPAWN, STDOUT, STDERR, DONE, DATA, WALL, DIAL = 4, 5, 6, 8, 9, 16, 21, 28, 29
GATEWAY = ("127.0.0.1", 3128)
PRELUDE = """
import errno, sys
from socket import *
def fails(call, *args):
    try:
        call(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
"""
# As a runtime does that has a listener of its own.
TAKE_LISTENER = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
assert seccomp.seccomp_rule_add_array(rules, 0x7FC00000, seccomp.seccomp_syscall_resolve_name(b"acct"), 0, None) == 0
assert seccomp.seccomp_load(rules) == 0
os.set_inheritable(seccomp.seccomp_notify_fd(rules), True)
os.execv(sys.argv[1], sys.argv[1:])
"""


class Init:
    def __init__(self, box, wrapper=()):
        self.process = box.spawn(program="box-init", wrapper=wrapper)
        self.channel, self.dialled = 0, []
        self.tag = secrets.randbits(31) << 32  # box-init ends all that has its session's tag
        assert self.receive()[0] == READY

    def send(self, kind, channel, payload):
        self.process.stdin.write(struct.pack("III", len(payload), channel, kind) + payload)
        self.process.stdin.flush()

    def receive(self):
        length, channel, kind = struct.unpack("III", self.process.stdout.read(12))
        return kind, channel, self.process.stdout.read(length)

    def raise_wall(self, *places):
        """None, or why box-init refuses."""
        self.send(WALL, 0, b"".join(socket.inet_aton(host) + struct.pack("I", port) for host, port in places))
        kind, _, cause = self.receive()
        assert kind in (READY, FAILED)
        return cause.decode() or None

    def start(self, script):
        self.channel += 1
        words = ["/", "/usr/bin/python3", "-uISc", PRELUDE + textwrap.dedent(script)]
        head = struct.pack("QIIHHHH", self.tag | self.channel, 0, len(words) - 1, 0, 0, 0, 0)
        self.send(SPAWN, self.channel, head + "".join(f"{word}\0" for word in words).encode())

    def finish(self):
        """The words that the command prints. Each connection to the gateway is greeted."""
        output = b""
        while (frame := self.receive())[0] != DONE:
            kind, channel, payload = frame
            output += payload if kind in (STDOUT, STDERR) else b""
            if kind == DIAL:
                self.dialled.append((socket.inet_ntoa(payload[:4]), *struct.unpack("I", payload[4:])))
                self.send(DATA, channel, b"gateway")
        return output.decode().split()

    def run(self, script):
        self.start(script)
        return self.finish()


@pytest.fixture
def init(box, world):
    instance = Init(box)
    yield instance
    if instance.process.poll() is None:
        instance.process.communicate()


def test_no_connection_leaves(init, world):
    four, six = (world.serve(lambda *_: None, address) for address in (PRIVATE, PRIVATE6))
    script = f"print(fails(create_connection, {PRIVATE, four}), fails(create_connection, {PRIVATE6, six}))"
    assert init.run(script) == ["None", "None"]
    assert init.raise_wall() is None
    assert init.run(script) == ["ENETUNREACH", "EAFNOSUPPORT"]


def test_the_kernel_holds_a_connection_that_box_init_does_not_see(init, world):
    """TCP Fast Open connects without connect(2)."""
    arrived = threading.Event()
    port = world.serve(lambda *_: arrived.set(), PRIVATE)
    script = f"""
        import select
        client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK)
        fails(client.sendto, b"x", MSG_FASTOPEN, {PRIVATE, port})
        select.select([], [client], [], 0.2)
        print(fails(client.getpeername))
    """
    if init.run(script) != ["None"]:
        pytest.skip("this kernel has TCP Fast Open turned off")
    assert arrived.wait(10)
    arrived.clear()
    init.raise_wall()
    assert init.run(script) == ["ENOTCONN"] and not arrived.is_set()


def test_no_datagram_leaves(init, world):
    server = world.socket(PRIVATE, kind=socket.SOCK_DGRAM)
    script = f"""
        import struct
        by_device = [(IPPROTO_IP, 8, struct.pack("I8x", if_nametoindex("machine")))]  # IP_PKTINFO
        for options in [], by_device:
            print(fails(socket(AF_INET, SOCK_DGRAM).sendmsg, [b"x"], options, 0, {server.getsockname()}))
    """
    assert init.run(script) == ["None", "None"]
    assert [server.recv(9), server.recv(9)] == [b"x", b"x"]
    init.raise_wall()
    assert init.run(script) == ["EPIPE", "EPIPE"]
    with pytest.raises(BlockingIOError):
        server.recv(9, socket.MSG_DONTWAIT)


def test_no_name_is_asked_for(init, world):
    world.names["name.example"] = [PRIVATE]
    script = "try: print(gethostbyname('name.example'))\nexcept gaierror: print('unknown')"
    assert init.run(script) == [PRIVATE]
    world.queries.clear()
    init.raise_wall()
    assert init.run(script) == ["unknown"] and not world.queries


@pytest.mark.users("root", "user")
def test_a_socket_stays_tied(init):
    init.raise_wall()
    script = f"""
        print(fails(socket().setsockopt, SOL_SOCKET, SO_BINDTODEVICE, b"machine"))
        group = inet_aton("239.1.1.1") + inet_aton("{MACHINE_LAN}")
        print(fails(socket(AF_INET, SOCK_DGRAM).setsockopt, IPPROTO_IP, IP_ADD_MEMBERSHIP, group))
        print(fails(socket, AF_INET, SOCK_RAW, IPPROTO_ICMP), fails(socket, AF_INET, SOCK_STREAM, IPPROTO_MPTCP))
    """
    assert init.run(script) == ["EPERM", "EPERM", "EPROTONOSUPPORT", "EPROTONOSUPPORT"]


@pytest.mark.parametrize("places", [[], [GATEWAY]], ids=["off", "gateway"])
def test_commands_keep_their_loopback(init, places):
    init.raise_wall(*places)
    script = f"""
        for host in "localhost", "127.0.0.2", "{MACHINE_LAN}":
            with create_server(("", 0)) as server:
                port = server.getsockname()[1]
                with create_connection((host, port), 10) as client:
                    server.accept()[0].send(b"own")
                    print(client.recv(9).decode())
        print(fails(create_connection, ("127.0.0.1", port)))
    """
    assert init.run(script) == ["own", "own", "own", "ECONNREFUSED"]


def test_nobody_comes_in(init, world):
    init.raise_wall()
    init.start("server = create_server(('', 8000)); sys.stdout.write('up'); input()")
    assert init.receive()[::2] == (STDOUT, b"up")
    with pytest.raises(OSError) as refusal:
        world.connect(MACHINE_LAN, 8000, outside=True)
    assert refusal.value.errno == errno.ECONNREFUSED


def test_connections_go_to_the_gateway_with_their_destination(init):
    places = [GATEWAY, (PRIVATE, 5432), ("127.0.0.1", 53)]
    init.raise_wall(GATEWAY)
    assert init.run(f"for place in {places}: print(create_connection(place, 10).recv(9).decode())") == ["gateway"] * 3
    assert init.dialled == places


def test_a_loopback_that_another_program_listens_on_is_refused(init, world):
    port = world.serve(lambda *_: None, "127.0.0.1")
    assert f"listens on port {port}" in init.raise_wall()
    init.start("print('ran')")
    assert init.process.communicate()[0] == b"" and init.process.returncode == 1


def test_without_a_seccomp_listener_there_are_no_ip_sockets_and_no_gateway(box, world):
    off, listed = (Init(box, ["/usr/bin/python3", "-ISc", TAKE_LISTENER]) for _ in range(2))
    assert off.raise_wall() is None
    assert off.run("print(fails(socket), fails(socket, AF_UNIX))") == ["EPERM", "None"]
    assert "no seccomp listener" in listed.raise_wall(GATEWAY)
    for each in off, listed:
        each.process.communicate()
