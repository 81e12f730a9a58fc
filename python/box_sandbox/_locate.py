"""Where the programs are."""

import os
import shutil

from ._results import BoxError


def find_box() -> str:
    """The path of the `box` that the wheel carries, or else of the one on PATH."""
    carried = os.path.join(os.path.dirname(__file__), "_programs", "bin", "box")
    path = carried if os.path.exists(carried) else shutil.which("box")
    if not path:
        raise BoxError("box is not on PATH", "program_not_found", "install box, or the wheel that carries it")
    return os.path.abspath(path)
