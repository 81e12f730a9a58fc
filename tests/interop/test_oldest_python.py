"""The tests of box_sandbox again, with the oldest Python that the package claims."""

import subprocess

import pytest
from python import test_package

import peers
from harness import public_directory, remove_tree

pytestmark = pytest.mark.users("user")

# Installed on import, while there still is a network.
PYTHON = peers.conda_program("python", peers.OLDEST_PYTHON)


@pytest.fixture(scope="module")
def oldest():
    """A copy, since another user cannot reach the cache."""
    root = public_directory()
    subprocess.run(["cp", "--archive", PYTHON.parents[1], root / "prefix"], check=True)
    yield root / "prefix/bin/python"
    remove_tree(root)


@pytest.mark.parametrize("name", [name for name in vars(test_package) if name.startswith("test_")])
def test_the_package(box, oldest, monkeypatch, name):
    monkeypatch.setattr(test_package, "PYTHON", oldest)
    getattr(test_package, name)(box)
