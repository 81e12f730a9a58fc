"""What the engine really makes of box's requests. These need only busybox, so they are quick enough for emulation."""

import contextlib
import os
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest

from harness import PATIENCE, named_under, read_until, send

pytestmark = [pytest.mark.backends("docker"), pytest.mark.users("root")]

MIB = 1 << 20


def test_the_kernel_holds_each_limit_and_allows_no_swap(box):
    if Path("/sys/fs/cgroup/cgroup.controllers").exists():
        held = {"memory.max": 32 * MIB, "memory.swap.max": 0, "cpu.max": "90000 100000", "pids.max": 21}
    else:
        held = {"memory/memory.limit_in_bytes": 32 * MIB, "memory/memory.memsw.limit_in_bytes": 32 * MIB}
        held |= {"cpu/cpu.cfs_quota_us": 90000, "pids/pids.max": 21}
    flags = ["exec", "-s", "s", "--memory", 32, "--cpus", 0.9, "--pids", 20]
    result = box.json(*flags, "-c", f"cd /sys/fs/cgroup; cat {' '.join(held)}")
    assert (result["stdout"].splitlines(), result["unenforced"]) == ([str(value) for value in held.values()], [])
    # This would fit if as much swap as memory were allowed.
    hungry = box.json(*flags, "-c", "dd if=/dev/zero of=/dev/null bs=44M count=1")
    assert (hungry["exit_code"], hungry["limit_hit"]) == (137, "memory")
    assert box.json(*flags, "-c", "for i in $(seq 40); do sleep 99 & done")["limit_hit"] == "pids"


def test_submounts_are_there_and_as_writable_as_their_parents(box, engine):
    """The names are also ones that Podman would take apart."""
    shared = box.home / 'a,ro=false,"b'
    inner = [box.mkdir(path) for path in ("sub", shared / "sub dir", box.home / "plain/sub")]
    for path in inner:
        enter = engine.mount_tmpfs(path)
    subprocess.run([*enter, "touch", *(path / "inside" for path in inner)], check=True)
    script = """
        for dir in /workspace/sub '/shared/sub dir' /plain/sub /open/sub*; do
            echo $(ls "$dir") $(touch "$dir/.new" 2>/dev/null && echo writable)
        done
    """
    mounts = [f"--mount={shared}:/shared", f"--mount={box.home}/plain:/plain", f"--mount={shared}:/open:rw"]
    seen = box.sh(script, *mounts, wrapper=enter).splitlines()
    assert seen == ["inside writable", "inside", "inside", "inside writable"]


def test_detach_keys_are_input_like_any_other(box):
    """Podman reads 32 KiB at a time, and takes a Ctrl-P that comes by itself for the start of its keys."""
    process = box.start("echo ready; while read -r n; do echo go; head -c $n | tail -c 2; done")
    for length in range((32 << 10) - 13, (32 << 10) - 9):  # with a frame's header, one is a byte over
        send(process, b"%d\n" % length)
        read_until(process.stdout, b"go\n")
        send(process, b"x" * (length - 1) + b"\x10")
        assert read_until(process.stdout, b"\x10") == b"x\x10"
    assert process.communicate(b"2\n\x10\x11", PATIENCE)[0] == b"go\n\x10\x11"


@contextlib.contextmanager
def before_creation(box, engine, action):
    """The environment for a relay to the engine, which acts when box asks for a container."""

    def carry(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if b"/containers/create" in data:
                    action()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def relay(client, *_):
        with socket.socket(socket.AF_UNIX) as upstream:
            upstream.connect(str(engine.socket))
            threading.Thread(target=carry, args=(client, upstream), daemon=True).start()
            carry(upstream, client)

    with socketserver.ThreadingUnixStreamServer(str(box.root / "relay.sock"), relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield {"DOCKER_HOST": f"unix://{server.server_address}"}
        finally:
            server.shutdown()


@pytest.mark.parametrize("flag", ["--workspace", "--mount"])
def test_nothing_runs_on_a_swapped_mount(box, engine, flag):
    meant, other = box.mkdir(box.home / "meant"), box.mkdir(box.home / "other")
    os.utime(other, ns=(0, meant.stat().st_mtime_ns))

    def swap():
        meant.rename(box.home / "away")
        meant.symlink_to(other)

    with before_creation(box, engine, swap) as env:
        argument = meant if flag == "--workspace" else f"{meant}:/m:rw"
        failure = box.json("exec", flag, argument, "-c", "touch ran /m/ran", status=125, env=env)
    assert failure["code"] == "bad_mount" and str(meant) in failure["error"], failure
    assert named_under(box.root, "ran") == []
