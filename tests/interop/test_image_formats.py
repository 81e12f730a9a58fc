"""Images that umoci, skopeo and Docker made or read, and the tree that a command then sees."""

import contextlib
import os
import random
import shutil
import subprocess

import pytest

import images
import peers
from engine import IMAGE, Engine
from images import Image, layer, write_files

# One line for each entry, and one for each file's content.
SURVEY = r"""cd "$0" && find . -type d -printf '%p dir %m\n' -o -type l -printf '%p -> %l\n' \
    -o -printf '%p %y %m %T@ inode=%i\n' && find . -type f -exec grep -H '' {} +"""
TOOLS = layer(*images.programs("sh", "find", "grep"))


def tool(*argv, **options):
    return subprocess.run(list(map(str, argv)), stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def lines_of(survey):
    """With the first of an inode's names in place of its number."""
    first = {}
    pairs = (line.partition("inode=") for line in sorted(survey.splitlines()))
    return [facts + (first.setdefault(inode, facts.split()[0]) if inode else "") for facts, _, inode in pairs]


def seen_by_box(box, name):
    return lines_of(box.out("exec", "--backend", "native", "--image", name, "--", "sh", "-c", SURVEY, "/t"))


def seen_by_umoci(box, layout):
    tool("umoci", "unpack", "--rootless", "--image", f"{layout}:latest", box.root / "bundle", umask=0o022)
    return lines_of(tool("sh", "-c", SURVEY, box.root / "bundle/rootfs/t"))


class Generator:
    """Random changes beneath `top`, a layer at a time. `tree` maps a path to "dir", "file" or a symlink's target."""

    def __init__(self, top, seed):
        self.top, self.random, self.tree = top, random.Random(seed), {top: "dir"}

    def within(self, path):
        return [other for other in self.tree if f"{other}/".startswith(f"{path}/")]

    def pick(self, kind):
        return self.random.choice([path for path in self.tree if self.tree[path] == kind] or [None])

    def place(self):
        """A name for an entry, and the path where that ends up. Its parents may be missing, or be a symlink."""
        routes = {path: path for path in self.tree if self.tree[path] == "dir"}
        routes |= {path: target[1:] for path, target in self.tree.items() if target[0] == "/" and target[1:] in routes}
        start = self.random.choice(list(routes))
        rest = "/".join(self.random.choices("abc", k=self.random.choice([1, 1, 1, 2])))
        return f"{start}/{rest}", f"{routes[start]}/{rest}"

    def change(self, name, path):
        """An entry, and what is then at its path."""
        kind = self.random.choice(["file", "file", "dir", "dir", "symlink", "link", "whiteout", "opaque"])
        source = self.pick("file")
        if kind == "link" and source and source not in [*self.within(path), *self.aliased]:
            self.read.add(source)
            return images.hard_link(name, source), "file"
        if kind == "symlink":
            target = "/" + self.pick("dir")
            return images.symlink(name, target), target
        if kind == "whiteout" and path in self.tree and not self.written & set(self.within(path)):
            return images.whiteout(name), None
        if kind == "opaque" and self.tree.get(path) == "dir" and not self.written & set(self.within(path)):
            return images.opaque(name), "empty"
        if kind == "dir":
            return images.directory(name, self.random.choice([0o755, 0o700, 0o555, 0o1777])), "dir"
        number = self.random.randrange(10**9)
        return images.file(name, f"{number}\n", self.random.choice([0o644, 0o755, 0o400]), mtime=number), "file"

    def entries(self):
        self.written, self.read, self.aliased = set(), set(), set()
        for _ in range(12):
            name, path = self.place()
            parent = os.path.dirname(path)
            # One layer reaches no path by two routes, which docs/images.md leaves open.
            others = self.aliased | (self.written | self.read if name != path else set())
            if self.tree.get(parent, "dir") != "dir" or any(
                os.path.commonpath([one, other]) in (one, other) for one in (name, path) for other in others
            ):
                continue
            if name.startswith(f"{path}/"):
                continue
            entry, result = self.change(name, path)
            if not (result == "dir" == self.tree.get(path)):
                for gone in self.within(path):
                    del self.tree[gone]
            self.tree[parent] = "dir"
            if result:
                self.tree[path] = "dir" if result == "empty" else result
            self.written.add(path)
            self.aliased |= {name, path} if name != path else set()
            yield entry


@pytest.mark.parametrize("seed", [0, 1, 7])
def test_generated_layers_give_umocis_tree(box, seed):
    generators = [Generator(f"t/{number}", f"{seed} {number}") for number in range(20)]
    layers = [layer(*(entry for generator in generators for entry in generator.entries())) for _ in range(6)]
    layout = write_files(box, Image([TOOLS, *layers]).layout())
    box.out("image", "import", layout, "app")
    expected = seen_by_umoci(box, layout)
    assert len(expected) > 200
    assert seen_by_box(box, "app") == expected


@pytest.mark.users("user")
def test_a_repeated_layer_an_opaque_root_and_whiteouts_of_nothing(box):
    twice = layer(images.file("t/a", "first"), images.whiteout("t/b"), images.whiteout("t/new/nothing"))
    between = layer(images.directory("t/new"), images.file("t/a", "second"), images.file("t/b"), images.file("t/c"))
    layers = [layer(images.file("t/hidden")), layer(images.opaque("")), TOOLS, twice, between, twice, layer()]
    layout = write_files(box, Image(layers).layout())
    box.out("image", "import", layout, "app")
    assert seen_by_box(box, "app") == seen_by_umoci(box, layout)


@pytest.fixture
def made_by_umoci(box):
    """A layout of two layers, the second of which changes and removes files of the first."""
    layout, bundle = box.root / "made", box.root / "work"
    tool("umoci", "init", "--layout", layout)
    tool("umoci", "new", "--image", f"{layout}:latest")
    first = "tar xf ../../tools.tar; mkdir -p t/d/e; echo 1 >t/d/e/f; echo 2 >t/g; ln t/g t/h; ln -s g t/i"
    box.write(box.root / "tools.tar", TOOLS)
    for script in (first, "rm -r t/d; echo 3 >t/d; rm t/i; mkfifo t/j"):
        tool("umoci", "unpack", "--rootless", "--image", f"{layout}:latest", bundle)
        tool("sh", "-ec", script, cwd=bundle / "rootfs")
        tool("umoci", "repack", "--image", f"{layout}:latest", bundle)
        shutil.rmtree(bundle)
    return layout


@pytest.mark.users("user")
def test_what_umoci_and_skopeo_write(box, made_by_umoci):
    expected = seen_by_umoci(box, made_by_umoci)
    zstd = ["--dest-compress", "--dest-compress-format=zstd"]
    copies = {"oci": zstd, "oci-archive": [], "docker-archive": []}
    for kind, flags in copies.items():
        tool(
            "skopeo",
            "--insecure-policy",
            "copy",
            *flags,
            f"oci:{made_by_umoci}:latest",
            f"{kind}:{box.root / kind}:app",
        )
    for source in (made_by_umoci, *(box.root / kind for kind in copies)):
        tool("chmod", "-R", "a+rX", source)
        box.out("image", "import", source, "app")
        assert seen_by_box(box, "app") == expected
        box.out("image", "remove", "app")


@pytest.mark.users("user")
def test_what_docker_save_writes(box):
    try:
        engine = Engine(programs=[])
    except peers.Unavailable as cause:
        pytest.skip(str(cause))
    with contextlib.closing(engine):
        engine.docker("save", "--output", box.root / "saved.tar", IMAGE)
        image_id = engine.docker("inspect", "--format", "{{.Id}}", IMAGE).strip()
    assert box.json("image", "import", "-", "app", stdin=(box.root / "saved.tar").read_bytes())["id"] == image_id
    assert "BusyBox" in box.sh("busybox", "--backend", "native", "--image", "app")


@pytest.mark.users("user")
def test_too_many_entries_are_refused(box):
    """It is here because it takes seconds."""
    bomb = Image([images.directory(".")[0].tobuf() * 1_000_002], "zstd")
    answer = box.json("image", "import", write_files(box, bomb.layout()), "app", status=1, timeout=300)
    assert answer["code"] == "too_large" and "1,000,000 entries" in answer["error"]
