"""The wheel's `box` command. It is outside box_sandbox, since importing that takes longer than a sandbox does."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "box_sandbox", "_programs", "bin", "box")
    # Python has ignored these signals and may have set LC_CTYPE, all of which box's commands would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        with open("/proc/self/environ", "rb") as original:
            pairs = (entry.partition(b"=") for entry in original.read().split(b"\0"))
        os.execve(program, [program, *sys.argv[1:]], {name: value for name, _, value in pairs if name})
    except OSError as error:
        print(f"box: cannot start: {error}", file=sys.stderr)
        sys.exit(125)
