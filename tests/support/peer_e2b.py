"""A stand-in for E2B for each test, as `box.e2b`."""

import shutil

import pytest

import e2b_standin


@pytest.fixture
def e2b_peer():
    if not shutil.which("bwrap"):
        pytest.skip("the stand-in for E2B needs bubblewrap")
    standins = []

    def point_at_peer(box):
        box.e2b = e2b_standin.serve(box)
        standins.append(box.e2b)

    yield point_at_peer
    for standin in standins:
        standin.close()
