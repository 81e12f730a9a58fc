"""A pod's network, in a cluster that ignores NetworkPolicy. test_wall.py has the details, which need no cluster."""

import hashlib
import socket
import threading

import pytest

from keyed_site import FETCH, FLAGS, VALUE, api_fixture  # noqa: F401
from world import PRIVATE, PUBLIC

pytestmark = [pytest.mark.backends("kubernetes"), pytest.mark.users("user")]

SLOW = 240  # the node is emulated
NODE = ("10.96.1.1", 8080)  # a server of tests/vm/cluster's
ASK = """
import errno, socket, sys
for place in sys.argv[1:]:
    host, port = place.split(":")
    try:
        print(socket.create_connection((host, int(port)), 60).recv(99).decode())
    except socket.gaierror:
        print("unknown")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


def greet(connection, *_):
    connection.sendall(b"hello")


def ask(box, flags, *places):
    return box.json("exec", *flags, "--", "python3", "-ISc", ASK, *places, status=0, timeout=SLOW)


@pytest.fixture(name="world")
def world_with_the_cluster(box, world):
    """box is on the made-up machine, and finds the API server on its loopback there too."""
    port = int(box.namespace.cluster.server.rpartition(":")[2])

    def copy(source, target):
        try:
            while piece := source.recv(1 << 16):
                target.sendall(piece)
            target.shutdown(socket.SHUT_WR)
        except OSError:
            pass

    def relay(connection, *_):
        with socket.create_connection(("127.0.0.1", port)) as server:
            threading.Thread(target=copy, args=[connection, server], daemon=True).start()
            copy(server, connection)

    world.serve(relay, "127.0.0.1", port)
    return world


def test_the_first_command_has_its_loopback_and_not_the_clusters_network(box):
    script = f"""if True:
        import errno, select, socket
        # This connects without connect(2), so the node's kernel alone must hold it.
        unseen = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            unseen.sendto(b"", socket.MSG_FASTOPEN, {NODE})
        except BlockingIOError:
            print("open" if select.select([], [unseen], [], 3)[1] else "held")
        try:
            print(socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", {NODE}))
        except BrokenPipeError:
            print("mute")
        server = socket.create_server(("", 8000))
        for place in {NODE}, ("localhost", 8000), (socket.gethostname(), 8000):
            print(errno.errorcode.get(socket.socket().connect_ex(place), "open"))
    """
    for network, expected in ("on", "open 1 open"), ("off", "held mute ENETUNREACH"):
        result = box.json("exec", "--network", network, "--", "python3", "-ISc", script, status=0, timeout=SLOW)
        assert result["stdout"].split() == [*expected.split(), "open", "open"] and "network" not in result["unenforced"]


def test_a_list_and_a_secret_are_held_by_the_gateway(box, world, api):
    world.names |= {"listed.test": [PUBLIC], "other.test": [PUBLIC]}
    port, local = world.serve(greet), world.serve(greet, "127.0.0.1")
    flags = ["-s", "s", *FLAGS, "--allow-host", f"listed.test:{port}", "--allow-host", f"localhost:{local}"]
    result = ask(box, flags, f"listed.test:{port}", f"127.0.0.1:{local}", f"other.test:{port}", "{}:{}".format(*NODE))
    assert result["stdout"].split() == ["hello", "hello", "unknown", "ECONNRESET"]
    assert "{}:{}".format(*NODE) in result["refused_hosts"] and "other.test" not in world.queries
    stand_in, answer = box.sh(f"echo $KEY; {FETCH} https://api.test/", *flags, timeout=SLOW).split()
    assert answer == "hello" and api.seen == [VALUE] and stand_in != VALUE


def test_the_public_network_leaves_out_private_addresses_and_carries_streams_whole(box, world):
    world.names["site.test"] = [PUBLIC]
    public, private = world.serve(greet), world.serve(greet, PRIVATE)
    flags = ["-s", "s", "--network", "public"]
    assert ask(box, flags, f"site.test:{public}", f"{PRIVATE}:{private}")["stdout"].split() == ["hello", "ECONNRESET"]
    content = hashlib.shake_128().digest(1 << 20)
    port = world.serve(lambda connection, *_: connection.sendall(content))
    script = (
        f"import socket, sys; sys.stdout.buffer.write(socket.create_connection({PUBLIC, port}).makefile('rb').read())"
    )
    assert box.out("exec", *flags, "--", "python3", "-ISc", script, text=False, timeout=SLOW) == content
