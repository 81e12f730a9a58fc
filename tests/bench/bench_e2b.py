"""What a command in an unchanged workspace sends to and from E2B, counted by the stand-in."""

import random
import sys

import e2b_standin
from measure import Report, peer, plain_box

FILES = 10000


def traffic(box, standin):
    """The bytes of all bodies that one command takes."""
    standin.requests.clear()
    standin.bytes_from_envd = 0
    box.sh("true", "-s", "bench", timeout=300)
    return standin.bytes_from_envd + sum(len(request.body) for request in standin.requests)


def unchanged(box, standin, report):
    content = random.Random(1)
    for number in range(FILES):
        box.write(f"{number // 100}/{number}", content.randbytes(1000))
    first = traffic(box, standin)
    total = traffic(box, standin)
    detail = f"{len(standin.requests)} requests; the first command, {first}"
    report.at_most(f"a command's traffic, {FILES} unchanged files", total, 4000, "B", detail)


def main():
    peer("bwrap", "bubblewrap")
    report = Report("e2b")
    box = plain_box(backend="e2b")
    standin = e2b_standin.serve(box)
    try:
        unchanged(box, standin, report)
    finally:
        box.close()
        standin.close()
    return report.status


if __name__ == "__main__":
    sys.exit(main())
