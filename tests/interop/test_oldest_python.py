"""The tests of box_sandbox again, with the oldest Python that the package claims."""

import pytest
from python import test_package

import peers

pytestmark = pytest.mark.users("user")

# Installed on import, while there still is a network.
PYTHON = peers.conda_program("python", peers.OLDEST_PYTHON)


@pytest.fixture(scope="module")
def oldest():
    with peers.for_any_user(PYTHON) as python:
        yield python


@pytest.mark.parametrize("name", [name for name in vars(test_package) if name.startswith("test_")])
def test_the_package(box, oldest, monkeypatch, name):
    monkeypatch.setattr(test_package, "PYTHON", oldest)
    getattr(test_package, name)(box)
