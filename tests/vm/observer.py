"""Runs in a pod of tests/vm/cluster that sees the whole node. GET /NAMESPACE gives {pid: command line} of its pods.

It reads the node's own records, so it also finds what is left of a pod that the API server has forgotten.
"""

import contextlib
import json
import socketserver
from pathlib import Path


def processes(namespace):
    found = {}
    pods = [f"pod{logs.name.rpartition('_')[2]}" for logs in Path("/node/logs").glob(f"{namespace}_*")]
    for cgroup in (Path("/node/pods", kind, pod) for pod in pods for kind in ("", "burstable", "besteffort")):
        with contextlib.suppress(OSError):
            for members in cgroup.glob("*/cgroup.procs"):
                found |= {pid: command_line(pid) for pid in members.read_text().split()}
    return {pid: line for pid, line in found.items() if line not in ("", "/pause -P")}


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0").replace(b"\0", b" ").decode(errors="replace")
    except OSError:
        return ""


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        request = list(iter(lambda: self.rfile.readline().strip(), b""))
        body = json.dumps(processes(request[0].split()[1].decode().strip("/")))
        self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{body}".encode())


socketserver.TCPServer(("", 80), Handler).serve_forever()
