"""A made-up internet, with no way out. box runs on a machine that is wired to one other, which has all other addresses.

The servers run in the test's own process, on sockets that were made there.
"""

import contextlib
import ipaddress
import json
import os
import shutil
import socket
import struct
import threading
from pathlib import Path

import pytest

MACHINE_LAN, MACHINE_LAN6, MACHINE_PUBLIC, MACHINE_PUBLIC6 = "10.9.0.2", "fd09::2", "11.9.0.2", "2a09:9::2"
PRIVATE, PRIVATE6, METADATA, RESOLVER = "10.9.0.1", "fd09::1", "169.254.169.254", "10.9.0.53"
PUBLIC, OTHER_PUBLIC, PUBLIC6 = "11.9.1.1", "11.9.1.2", "2a09:9:1::1"
MACHINE = [MACHINE_LAN, MACHINE_LAN6, MACHINE_PUBLIC, MACHINE_PUBLIC6]
OUTSIDE = [PRIVATE, PRIVATE6, METADATA, RESOLVER, PUBLIC, OTHER_PUBLIC, PUBLIC6]

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
RECORD_TYPES = {4: 1, 6: 28}  # A and AAAA
ANSWERED, NO_SUCH_NAME = 0x8180, 0x8183


class World:
    """From its making until `close`, all that `box` runs is on the made-up machine.

    `names` maps a name to its addresses, or to a function that gives them. `queries` lists the names asked for.
    """

    def __init__(self, box):
        for program in "ip", "unshare", "nsenter":
            if not shutil.which(program, path=SYSTEM_PATH):
                pytest.skip(f"{program} is not installed")
        self.box, self.names, self.queries = box, {}, []
        self._sockets, self._lock = [], threading.Lock()
        self._control, self._builder = self._start_builder()
        resolver = self.socket(RESOLVER, 53, socket.SOCK_DGRAM)
        threading.Thread(target=self._resolve, args=[resolver], daemon=True).start()
        as_user = "" if box.is_root else "--user --preserve-credentials"
        enter = f'exec nsenter --target {self._builder.pid} {as_user} --net --mount env -C "$PWD" "$@"'
        box.wrapper = ["sh", "-c", enter, "-"]

    def _start_builder(self):
        resolver = self.box.write(self.box.root / "resolv.conf", f"nameserver {RESOLVER}\n")
        plan = json.dumps({"machine": MACHINE, "outside": OUTSIDE, "resolver": str(resolver)})
        as_user = [] if self.box.is_root else ["--map-current-user", "--keep-caps"]
        source = Path(__file__).with_name("world_builder.py").read_text()
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            options = {"wrapper": ["unshare", *as_user, "--net", "--mount"], "env": {"PATH": SYSTEM_PATH}}
            return ours, self.box.spawn("-IS", "-c", source, plan, program="/usr/bin/python3", stdin=theirs, **options)

    def _socket(self, is_outside, like, kind, address=None, port=0):
        family = socket.AF_INET6 if ":" in like else socket.AF_INET
        with self._lock, contextlib.suppress(ConnectionError):
            self._control.send(json.dumps([is_outside, family, kind, address, port]).encode())
            for fd in socket.recv_fds(self._control, 1, 1)[1]:
                os.set_inheritable(fd, False)
                self._sockets.append(socket.socket(fileno=fd))
                return self._sockets[-1]
        raise AssertionError(self._builder.stderr.read().decode())

    def ip(self, *words):
        """Runs ip(8) on the machine."""
        with self._lock:
            self._control.send(json.dumps(" ".join(words)).encode())
            assert self._control.recv(1), self._builder.stderr.read().decode()

    def socket(self, address, port=0, kind=socket.SOCK_STREAM):
        """A socket that is bound to one of OUTSIDE, or else on the machine."""
        return self._socket(address in OUTSIDE, address, kind, address, port)

    def connect(self, address, port, outside=False):
        """A connection from the machine, or from outside it."""
        client = self._socket(outside, address, socket.SOCK_STREAM)
        client.connect((address, port))
        return client

    def serve(self, handler, address=PUBLIC, port=0):
        """Calls handler(connection, peer, None) in a thread for each, as socketserver does. Returns the port."""
        listener = self.socket(address, port)
        listener.listen(socket.SOMAXCONN)

        def handle(connection, peer):
            with connection, contextlib.suppress(OSError):
                handler(connection, peer, None)

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    threading.Thread(target=handle, args=listener.accept(), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return listener.getsockname()[1]

    def remove_nftables(self):
        source = Path(__file__).with_name("without_nftables.py").read_text()
        self.box.wrapper = [*self.box.wrapper, "/usr/bin/python3", "-ISc", source]

    def _answer(self, query):
        labels, end = [], 12
        while query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]].decode("latin-1").lower())
            end += 1 + query[end]
        name, wanted = ".".join(labels), int.from_bytes(query[end + 1 : end + 3], "big")
        self.queries.append(name)
        known = self.names.get(name, [])
        addresses = map(ipaddress.ip_address, known() if callable(known) else known)
        found = [address.packed for address in addresses if RECORD_TYPES[address.version] == wanted]
        records = b"".join(struct.pack(">HHHIH", 0xC00C, wanted, 1, 0, len(data)) + data for data in found)
        head = struct.pack(">HHHHH", ANSWERED if name in self.names else NO_SUCH_NAME, 1, len(found), 0, 0)
        return query[:2] + head + query[12 : end + 5] + records

    def _resolve(self, resolver):
        with contextlib.suppress(OSError):
            while (received := resolver.recvfrom(4096))[0]:
                resolver.sendto(self._answer(received[0]), received[1])

    def close(self):
        self.box.wrapper = ()
        for made in *self._sockets, self._control:
            # This wakes the thread that waits on it.
            with made, contextlib.suppress(OSError):
                made.shutdown(socket.SHUT_RDWR)
