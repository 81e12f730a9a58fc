"""Dependencies go one way: between the folders of common/, between a program's folders, and between modules."""

import graphlib
import re
import subprocess
from collections import defaultdict
from pathlib import PurePosixPath

import pytest

from harness import BUILD, PROJECT

# A folder of common/ may use only those before it.
LAYERS = [
    "base",
    "settings",
    "images",
    "spec",
    "toolchains",
    "audit",
    "client",
    "skills",
    "workspace",
    "options",
    "tools",
    "serving",
]

SOURCES = sorted(
    PurePosixPath(path.relative_to(PROJECT))
    for top in [*PROJECT.glob("box*/"), PROJECT / "common"]
    for path in top.rglob("*.[ch]")
)


def includes():
    """Pairs of a file and a header of the project's that it includes."""
    for source in SOURCES:
        for header in re.findall(r'^#include "(.*\.h)"', (PROJECT / source).read_text(), re.MULTILINE):
            yield source, PurePosixPath(header)


def calls():
    """Pairs of a source file and one whose symbols it uses. A header that modules share would hide these."""
    defined, used = defaultdict(set), []
    objects = {
        str(path): source
        for source in SOURCES
        for folder in ("obj", "obj/static", "obj/static-musl")
        if source.suffix == ".c" and (path := BUILD / folder / source.with_suffix(".o")).exists()
    }
    symbols = subprocess.run(["nm", "-APg", *objects], capture_output=True, text=True, check=True).stdout
    for path, name, kind in re.findall(r"^(.*\.o): (\S+) (\S)", symbols, re.MULTILINE):
        if kind == "U":
            used.append((objects[path], name))
        else:
            defined[name].add(objects[path])
    for source, name in used:
        # Programs that are linked apart may use one name, and then the nearest definition is the one meant.
        reachable = [other for other in defined[name] if other.parts[0] in (source.parts[0], "common")]
        if reachable:
            yield source, min(reachable, key=lambda other: len(set(other.parents) ^ set(source.parents)))


def find_cycle(pairs, unit):
    graph = defaultdict(set)
    for user, used in pairs:
        if unit(user) != unit(used):
            graph[unit(user)].add(unit(used))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return " -> ".join(map(str, reversed(error.args[1])))
    return None


def module(path):
    return path.with_suffix("")


def folder(path):
    """A program's main.c stands above all of its folders, whereas the files beside it may serve them."""
    return path if path.name == "main.c" else path.parent


@pytest.fixture(scope="module", params=[includes, calls])
def dependencies(request):
    pairs = set(request.param())
    assert len(pairs) > len(SOURCES)
    return pairs


def test_a_program_uses_only_itself_and_common(dependencies):
    assert not [(user, used) for user, used in dependencies if used.parts[0] not in (user.parts[0], "common")]


def test_a_layer_of_common_uses_only_those_before_it(dependencies):
    assert sorted(path.name for path in (PROJECT / "common").iterdir()) == sorted(LAYERS)
    inside = [(user, used) for user, used in dependencies if user.parts[0] == "common"]
    assert not [(user, used) for user, used in inside if LAYERS.index(used.parts[1]) > LAYERS.index(user.parts[1])]


@pytest.mark.parametrize("unit", [module, folder])
def test_there_is_no_cycle(dependencies, unit):
    assert find_cycle(dependencies, unit) is None


def test_a_cycle_would_be_found():
    ring = [(PurePosixPath(user), PurePosixPath(used)) for user, used in [("a/x.c", "b/y.h"), ("b/z.c", "a/x.h")]]
    assert find_cycle(ring, folder) in ("a -> b -> a", "b -> a -> b")
    assert find_cycle(ring, module) is None
