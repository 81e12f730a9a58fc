"""MCP servers behind `box mcp run` and hosted, beside the same servers run directly."""

import json
import statistics
import subprocess
import sys
import time

import peers
from harness import PROJECT, send
from measure import Report, medians, peak_rss_mib, plain_box, pss_mib

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


class Connection:
    """A client that adds next to nothing to either side's time."""

    def __init__(self, box, argv, prefix=""):
        self.process = box.spawn(*argv[1:], program=argv[0], stderr=subprocess.DEVNULL, bufsize=1 << 16)
        self.prefix = prefix
        self.count = 0
        self.request("initialize", HELLO)
        send(self.process, b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def request(self, method, params):
        self.count += 1
        message = {"jsonrpc": "2.0", "id": self.count, "method": method, "params": params}
        send(self.process, json.dumps(message).encode() + b"\n")
        while "id" not in (reply := json.loads(self.process.stdout.readline())):
            pass
        return reply["result"]

    def repeat(self, count):
        """A function that asks for that many characters, and checks that all of them come."""

        def run():
            params = {"name": f"{self.prefix}repeat", "arguments": {"text": "x", "count": count}}
            if self.request("tools/call", params)["content"][0]["text"] != "x" * count:
                sys.exit("a reply was damaged")

        return run

    def close(self):
        self.process.communicate()


def pair(ours, theirs, digits):
    return f"{ours * 1e3:.{digits}f} / {theirs * 1e3:.{digits}f} ms"


def install(box, python, source):
    return [python, box.write(box.root / source, (PROJECT / source).read_text())]


def confined(box, server):
    return [box.bin / "box", "mcp", "run", "--mount", server[1], "--", *server]


def start_up(box, report, name, server, rounds):
    """To the answer to `initialize`. Ending a server is not timed, which `medians` could not leave out."""
    sides = [(confined(box, server), []), (server, [])]
    for number in range(rounds):
        for argv, times in sides[:: -1 if number % 2 else 1]:
            start = time.perf_counter()
            connection = Connection(box, argv)
            times.append(time.perf_counter() - start)
            connection.close()
    ours, theirs = (statistics.median(times) for _, times in sides)
    target = round(max(10, theirs * 1e3 * 0.05))
    report.at_most(f"added to the start of {name}", (ours - theirs) * 1e3, target, "ms", pair(ours, theirs, 1))


def hosting_memory(box, report, when, clients):
    # Buffers are given back a second after a large transfer.
    time.sleep(2)
    programs = (str(box.bin), "box-init")
    pids = [pid for pid, line in box.processes().items() if line.startswith(programs) and pid not in clients]
    report.at_most(f"memory for a hosted server{when}", pss_mib(pids), 4, "MiB", f"{len(pids)} processes")


def calls(box, report, server):
    direct, run = Connection(box, server), Connection(box, confined(box, server))
    ours, theirs = medians(run.repeat(10), direct.repeat(10), rounds=1000)
    report.at_most("round trip through run / direct", ours / theirs, 1.25, detail=pair(ours, theirs, 2))
    large_replies(report, "run", run, direct)
    run.close()

    box.out("mcp", "add", "it", "--mount", server[1], "--", *server)
    box.out("mcp", "tools", "it")
    hosting_memory(box, report, "", [])
    hosted = Connection(box, [box.bin / "box", "mcp", "serve"], "it__")
    ours, theirs = medians(hosted.repeat(10), direct.repeat(10), rounds=1000)
    report.at_most("round trip through serve / direct", ours / theirs, 1.15, detail=pair(ours, theirs, 2))
    large_replies(report, "serve", hosted, direct)
    hosting_memory(box, report, ", after 5 MB", [hosted.process.pid])
    hosted.close()


def structured_reply(box, report):
    """Many small values, which cost far more to parse than one long text."""
    server = install(box, sys.executable, "tests/support/mcp_server.py")
    box.out("mcp", "add", "rows", "--memory", "1024", "--mount", server[1], "--", *server)
    client = Connection(box, [box.bin / "box", "mcp", "serve"])
    result = client.request("tools/call", {"name": "rows__table", "arguments": {"count": 300_000}})
    size, pids = len(json.dumps(result)) / (1 << 20), [client.process.pid]
    peak = peak_rss_mib(pids)
    report.at_most("peak of serve / structured reply", peak / size, 5, detail=f"{peak:.0f} / {size:.0f} MiB")
    time.sleep(2)
    report.at_most("memory of serve after that reply", pss_mib(pids), 4, "MiB")
    client.close()


def large_replies(report, way, connection, direct):
    large, small, theirs = medians(
        connection.repeat(5_000_000), connection.repeat(500_000), direct.repeat(5_000_000), rounds=11
    )
    detail = f"{pair(large, small, 0)}; 5 MB direct {theirs * 1e3:.0f} ms"
    report.at_most(f"5 MB / 0.5 MB reply through {way}", large / small, 12, detail=detail)


def main():
    report = Report("mcp")
    box = plain_box()
    try:
        server = install(box, peers.python_with(peers.MCP_1), "tests/interop/mcp-scripts/server.py")
        start_up(box, report, "the SDK's server", server, rounds=15)
        start_up(box, report, "a bare server", install(box, sys.executable, "tests/support/mcp_server.py"), rounds=41)
        calls(box, report, server)
        structured_reply(box, report)
    finally:
        box.close()
    return report.status


if __name__ == "__main__":
    sys.exit(main())
