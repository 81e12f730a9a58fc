"""What the proxy costs a download, a connection and a start. The traffic stays in the tests' made-up internet."""

import contextlib
import os
import socket
import sys
import tempfile
import threading

from bench_exec import box_exec, bubblewrap
from harness import proc_file
from measure import Report, medians, peak_rss_mib, peer, plain_box
from world import PUBLIC, World

MIB = 1 << 20
BLOCK = 16 * MIB
SIZE = 1024 * MIB
PUBLIC_NETWORK, DIRECT = ["-s", "public", "--network", "public"], ["-s", "direct", "--network", "on"]

CONNECTIONS = """
import socket, statistics, sys, time
def connect():
    start = time.perf_counter()
    with socket.socket() as link:
        link.connect((sys.argv[1], 7))
        assert link.recv(1)
    return time.perf_counter() - start
print(statistics.median(connect() for _ in range(1000)))
"""


def serve(world, port, answer):
    """One thread, and for downloads sendfile, so that the server is not what is measured."""
    listener = world.socket(PUBLIC, port)
    listener.listen(socket.SOMAXCONN)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    answer(client)

    threading.Thread(target=accept, daemon=True).start()


def send_blocks(client, block):
    size = int(client.recv(65536).split()[1][1:])
    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
    for _ in range(size // BLOCK):
        block.seek(0)
        client.sendfile(block)


def proxies(box, session):
    keeper = box.session(session)["keeper_pid"]
    children = proc_file(keeper, f"task/{keeper}/children").decode().split()
    return [pid for pid in children if proc_file(pid, "comm") == b"box-exec-proxy\n"]


@contextlib.contextmanager
def behind_slirp(box):
    """The command that enters a network namespace which slirp4netns serves, at its largest MTU."""
    holder = box.spawn("-Urn", "sh", "-c", "echo; exec cat", program=peer("unshare", "util-linux"))
    holder.stdout.readline()
    words = ["--configure", "--mtu=65520", "--ready-fd=1", "--exit-fd=0", holder.pid, "tap0"]
    slirp = box.spawn(*words, program=peer("slirp4netns", "slirp4netns"))
    if not slirp.stdout.read(1):
        sys.exit(f"slirp4netns did not start: {slirp.stderr.read().decode()}")
    yield ["nsenter", "--target", holder.pid, "--user", "--net", "--preserve-credentials"]
    slirp.communicate()
    holder.communicate()


def downloading(box, report):
    curl = peer("curl", "curl")

    def download(flags, *options, size=SIZE):
        words = ["exec", *flags, "--cpus", os.cpu_count(), "--", curl, "-fsS", "-o", "/dev/null", *options]
        return lambda: box.out(*words, f"http://{PUBLIC}/{size}")

    download(PUBLIC_NETWORK, size=BLOCK)()
    before = peak_rss_mib(proxies(box, "public"))
    ways = {
        "diversion": ["--noproxy", "*"],
        "HTTP": [],
        "CONNECT": ["--proxytunnel"],
        "SOCKS5": ["-x", "socks5h://127.0.0.1:3128"],
    }
    with behind_slirp(box) as enter:
        direct, slirp, *proxied = medians(
            download(DIRECT),
            lambda: box.out("-fsS", "-o", "/dev/null", f"http://{PUBLIC}/{SIZE}", program=curl, wrapper=enter),
            *(download(PUBLIC_NETWORK, *options) for options in ways.values()),
            rounds=5,
        )
    for way, seconds in zip(ways, proxied, strict=True):
        detail = f"{SIZE / MIB / seconds:.0f} / {SIZE / MIB / direct:.0f} MiB/s"
        report.at_least(f"1 GiB by {way} / direct", direct / seconds, 0.7, detail=detail)
    detail = f"{SIZE / MIB / max(proxied):.0f} / {SIZE / MIB / slirp:.0f} MiB/s"
    report.at_least("the slowest of those / slirp4netns", slirp / max(proxied), 1, detail=detail)
    after = peak_rss_mib(proxies(box, "public"))
    report.at_most("growth of the proxy's peak memory", after - before, 1, "MiB", f"{after:.1f} MiB in all")


def connecting(box, report):
    def seconds(flags):
        return float(box.out("exec", *flags, "--", "python3", "-c", CONNECTIONS, PUBLIC))

    rounds = [(seconds(PUBLIC_NETWORK), seconds(DIRECT)) for _ in range(5)]
    ours, direct = (sorted(times)[2] for times in zip(*rounds, strict=True))
    detail = f"{ours * 1e6:.0f} - {direct * 1e6:.0f} us"
    report.at_most("added to a connection / direct", (ours - direct) / direct, 3, detail=detail)


def starting(box, report):
    public, off, bwrap = medians(box_exec(box, "--network", "public"), box_exec(box), bubblewrap(box), rounds=100)
    detail = f"({public * 1e3:.2f} - {off * 1e3:.2f}) / {bwrap * 1e3:.2f} ms"
    report.at_most("added to a start by public / bwrap", (public - off) / bwrap, 1, detail=detail)
    sockets = box.sh("tail -qn +2 /proc/net/tcp* /proc/net/udp*", "-s", "off").splitlines()
    report.at_most("proxies and sockets with the network off", len(proxies(box, "off") + sockets), 0, "")


def main():
    report = Report("box exec --network public")
    with contextlib.closing(plain_box()) as box, tempfile.TemporaryFile() as block:
        starting(box, report)
        block.write(os.urandom(BLOCK))
        block.flush()
        with contextlib.closing(World(box)) as world:
            serve(world, 80, lambda client: send_blocks(client, block))
            serve(world, 7, lambda client: client.send(b"."))
            downloading(box, report)
            connecting(box, report)
    return report.status


if __name__ == "__main__":
    sys.exit(main())
