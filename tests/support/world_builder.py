"""Builds the networks of world.py, in namespaces that have just been made for it, and hands out sockets in them."""

import ctypes
import json
import os
import socket
import subprocess
import sys

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)
CONTROL = socket.socket(fileno=0)


def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def this_network():
    return os.open("/proc/self/ns/net", os.O_RDONLY)


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def wire(device, addresses, peer4, peer6):
    """Whatever is not here is sent to the other end, which forwards nothing."""
    ip(
        "link set lo up",
        *(f"address add {address} dev {device} {'nodad' if ':' in address else ''}" for address in addresses),
        f"link set {device} up",
        f"route add default via {peer4} dev {device} onlink",
        f"route add ::/0 via {peer6} dev {device} onlink",
    )


def build(plan):
    machine = this_network()
    check(LIBC.unshare(CLONE_NEWNET))
    outside = this_network()
    ip(f"link add outside type veth peer name machine netns /proc/{os.getpid()}/fd/{machine}")
    wire("outside", plan["outside"], *plan["machine"][:2])
    check(LIBC.setns(machine, CLONE_NEWNET))
    wire("machine", plan["machine"], *plan["outside"][:2])
    subprocess.run(["mount", "--bind", plan["resolver"], "/etc/resolv.conf"], check=True)
    return machine, outside


def make_socket(network, machine, family, kind):
    check(LIBC.setns(network, CLONE_NEWNET))
    try:
        return socket.socket(family, kind)
    finally:
        check(LIBC.setns(machine, CLONE_NEWNET))


def main():
    machine, outside = build(json.loads(sys.argv[1]))
    while request := CONTROL.recv(1024):
        if isinstance(command := json.loads(request), str):
            ip(command)
            CONTROL.send(b".")
            continue
        is_outside, family, kind, address, port = json.loads(request)
        with make_socket(outside if is_outside else machine, machine, family, kind) as made:
            if address:
                made.bind((address, port))
            socket.send_fds(CONTROL, [b"."], [made.fileno()])


main()
