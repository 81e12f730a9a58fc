"""Pulling and unpacking a Debian image, beside `docker pull` from the same registry on loopback."""

import contextlib
import os
import statistics
import sys
import tarfile
import time

import peers
from engine import Engine
from harness import PROJECT
from measure import Report, command, peer, plain_box
from real_registry import make_image, program, push, run, serving

ROUNDS = 5
LARGE_MIB = 512


def seconds(function):
    os.sync()  # so that neither side waits for the other's writes
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def compare_speed(box, engine, name, report):
    """Each side starts with none of the image, and removing it is not timed."""
    sides = [
        (command([box.bin / "box", "image", "pull", name], box.env), lambda: box.out("image", "remove", name)),
        (command([engine.client, "pull", name], engine.env), lambda: engine.docker("rmi", name)),
    ]
    samples = [[], []]
    for number in range(ROUNDS):
        for side in (number % 2, 1 - number % 2):
            pull, remove = sides[side]
            samples[side].append(seconds(pull))
            remove()
    ours, theirs = map(statistics.median, samples)
    report.at_most("pull of Debian / docker pull", ours / theirs, 0.8, detail=f"{ours:.2f} / {theirs:.2f} s")


def peak_mib(box, name):
    """Of the largest among box-image and the processes that unpack for it."""
    result = box.run("image", "pull", name, wrapper=[peer("time", "time"), "--format=%M"], check=True, timeout=600)
    box.out("image", "remove", name)
    return int(result.stderr.split()[-1]) / 1024


def large_layer(directory):
    with open("/dev/urandom", "rb") as noise, tarfile.open(directory / "large.tar", "w") as tar:
        member = tarfile.TarInfo("large")
        member.size = LARGE_MIB << 20
        tar.addfile(member, noise)
    return directory / "large.tar"


def measure_pull(box, engine, debian, report):
    with serving(box.root) as host:
        push(make_image(box.root / "debian", debian), f"{host}/debian")
        compare_speed(box, engine, f"{host}/debian", report)
        push(make_image(box.root / "large", large_layer(box.root)), f"{host}/large")
        large, usual = peak_mib(box, f"{host}/large"), peak_mib(box, f"{host}/debian")
    report.at_most(
        f"memory: {LARGE_MIB} MiB layer / Debian", large / usual, 1.2, detail=f"{large:.1f} / {usual:.1f} MiB"
    )


def main():
    report = Report("images")
    for name in ("skopeo", "umoci"):
        peer(name, name)
    try:
        program()
        engine = Engine([])
    except peers.Unavailable as cause:
        print(f"  not measured: {cause}")
        return 0
    with contextlib.closing(engine), contextlib.closing(plain_box()) as box:
        debian = run(PROJECT / "tests/packaging/debian-root.sh", "archive").decode().strip()
        engine.in_network(lambda: measure_pull(box, engine, debian, report))
    return report.status


if __name__ == "__main__":
    sys.exit(main())
