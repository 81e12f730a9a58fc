"""The nsjail on the suite's PATH, put where both root and the ordinary user find it."""

import os
import shutil
from pathlib import Path

import pytest

import harness


@pytest.fixture(scope="session")
def nsjail_peer():
    program = shutil.which("nsjail") or pytest.skip("there is no nsjail on PATH")
    directory = harness.public_directory()
    shutil.copyfile(program, directory / "nsjail")
    (directory / "nsjail").chmod(0o755)

    def point_at_peer(box):
        box.env["PATH"] += f":{directory}"

    yield point_at_peer
    harness.remove_tree(directory)
    if os.getuid() == 0:
        # nsjail leaves these for each user, and this one was made up.
        for path in Path("/tmp").glob(f"nsjail.{harness.spare_uid()}.*"):
            path.rmdir()
