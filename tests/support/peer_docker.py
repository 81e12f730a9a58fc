"""The docker backend's peer: a private engine for each test process.

$BOX_TEST_ENGINE is docker or podman. $BOX_TEST_PROGRAMS names what the image has beyond busybox.
"""

import contextlib
import os

import pytest

import peers
from engine import IMAGE, KIND, PROGRAMS, Engine, Podman


@pytest.fixture(scope="session")
def engine():
    programs = os.environ.get("BOX_TEST_PROGRAMS", " ".join(PROGRAMS)).split()
    try:
        instance = {"docker": Engine, "podman": Podman}[KIND](programs)
    except peers.Unavailable as cause:
        pytest.skip(str(cause))
    with contextlib.closing(instance):
        # LangBot's tests name this one.
        instance.docker("tag", IMAGE, "other:1")
        yield instance


@pytest.fixture
def docker_peer(engine):
    return lambda box: box.env.update(DOCKER_HOST=engine.host)
