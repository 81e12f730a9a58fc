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
