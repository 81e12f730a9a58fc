"""The fixtures that every test file shares.

A test that takes `box` runs twice, as root and as an ordinary user. Marks change that:

    @pytest.mark.users("root")       only as root; or "user"
    @pytest.mark.backends("host")    once on each backend named, through $BOX__BACKEND
    @pytest.mark.every_backend       once on each of harness.BACKENDS
    @pytest.mark.not_on("e2b", reason="...")    but not on those named, which cannot do this
    @pytest.mark.quotas              once on each of harness.VOLUMES, which then holds all of the box's files

$BOX_BACKENDS names other backends, and then only the tests that run on one of them are kept. A backend that needs a
peer has tests/support/peer_NAME.py, with a fixture NAME_peer: a function that points a harness.Box at that peer.
"""

import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402
from world import World  # noqa: E402

pytest_plugins = [path.stem for path in sorted(harness.PROJECT.glob("tests/support/peer_*.py"))]


def pytest_configure():
    """A suite started in the background or under nohup would pass ignored signals on to all that it tests."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def backend_of(item):
    return item.callspec.params.get("backend") if hasattr(item, "callspec") else None


def is_slow_repeat(item):
    """A container takes long to start, so a shared test that runs as an ordinary user is not repeated as root."""
    shared = backend_of(item) in ("docker", "kubernetes") and item.path.name != f"test_{backend_of(item)}.py"
    return shared and item.callspec.params.get("uid") == "root" and not item.get_closest_marker("users")


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not is_slow_repeat(item)]
    if "BOX_BACKENDS" in os.environ:
        own_files = [f"test_{name}.py" for name in harness.BACKENDS]
        items[:] = [item for item in items if backend_of(item) in harness.BACKENDS or item.path.name in own_files]
    for item in items:
        for mark in item.iter_markers("not_on"):
            if backend_of(item) in mark.args:
                item.add_marker(pytest.mark.skip(reason=f"{backend_of(item)}: {mark.kwargs['reason']}"))


def pytest_generate_tests(metafunc):
    mark = metafunc.definition.get_closest_marker
    if "uid" in metafunc.fixturenames:
        metafunc.parametrize("uid", mark("users").args if mark("users") else ["root", "user"], indirect=True)
    if "backend" in metafunc.fixturenames and (mark("backends") or mark("every_backend")):
        metafunc.parametrize("backend", mark("backends").args if mark("backends") else harness.BACKENDS)
    if mark("quotas"):
        none = pytest.param(None, marks=pytest.mark.skip(reason="needs project quotas: tests/vm/run -s quota"))
        metafunc.parametrize("volume", [pytest.param(path, id=path.name) for path in harness.VOLUMES] or [none])


@pytest.fixture(scope="session")
def programs():
    """A copy of the built programs that any user can run."""
    directory = harness.public_directory()
    try:
        yield harness.copy_programs(directory)
    finally:
        harness.remove_tree(directory)


@pytest.fixture
def uid(request):
    if os.getuid() == 0:
        return 0 if request.param == "root" else harness.spare_uid()
    if request.param == "root":
        pytest.skip("the suite is not running as root")
    return os.getuid()


@pytest.fixture
def backend():
    """Unless a mark names one, box chooses."""
    return None


@pytest.fixture
def volume():
    return "/tmp"


@pytest.fixture
def box(request, programs, uid, backend, volume):
    point_at_peer = request.getfixturevalue(f"{backend}_peer") if f"peer_{backend}" in pytest_plugins else None
    instance = harness.Box(programs, uid, backend, volume)
    if point_at_peer:
        point_at_peer(instance)
    yield instance
    instance.close()


@pytest.fixture
def world(box):
    """Puts `box` on a machine in a made-up internet."""
    instance = World(box)
    yield instance
    instance.close()
