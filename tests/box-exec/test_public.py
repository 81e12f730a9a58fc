"""What a sandbox reaches of a made-up internet."""

import pytest

from world import PRIVATE, PUBLIC, PUBLIC6


def greet(connection, *_):
    connection.recv(4096)
    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello")


@pytest.mark.parametrize("address", [PUBLIC, PUBLIC6])
def test_a_listed_name_is_reached_on_a_public_address_alone(box, world, address):
    world.names |= {"site.test": [address], "lan.test": [PRIVATE]}
    for place in address, PRIVATE:
        world.serve(greet, place, 80)
    flags = ["--allow-host", "site.test", "--allow-host", "lan.test"]
    assert box.sh("curl -sS site.test", *flags) == "hello"
    assert "not public" in box.sh("curl -sS lan.test", *flags)
    assert "not on the allow-list" in box.sh("curl -sS other.test", *flags)
    assert set(world.queries) == {"site.test", "lan.test"}


def test_the_public_network_reaches_any_public_address_and_port(box, world):
    world.names |= {"site.test": [PUBLIC], "six.test": [PUBLIC6], "mixed.test": [PRIVATE, PUBLIC]}
    port = world.serve(greet, PUBLIC)
    world.serve(greet, PUBLIC6, port)
    world.serve(lambda connection, *_: connection.sendall(b"private"), PRIVATE, port)
    hosts = [*world.names, PUBLIC, f"[{PUBLIC6}]", f"[::ffff:{PUBLIC}]"]
    urls = " ".join(f"'http://{host}:{port}/'" for host in hosts)
    assert box.sh(f"curl -sSg {urls}", "--network", "public") == "hello" * len(hosts)
