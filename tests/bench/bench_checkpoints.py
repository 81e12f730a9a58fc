"""Checkpoints of 50,000 files and 1 GiB, beside a shadow git repository. BENCH_SCALE=0.1 takes a tenth of each size."""

import itertools
import os
import random
import statistics
import subprocess
import sys
import time

from harness import remove_tree
from measure import Report, command, peer, plain_box

SCALE = float(os.environ.get("BENCH_SCALE", "1"))
FILES = int(50_000 * SCALE)
BYTES = int((1 << 30) * SCALE)
CHECKPOINTS = int(1000 * SCALE)
FIRST_ROUNDS, ROUNDS = 3, 11


class Tree:
    """A project: 50 files to a directory, a few of them large, with a quarter of its bytes incompressible."""

    def __init__(self, box, name, files, size, per_directory=50):
        self.box, self.path = box, box.mkdir(name)
        self.random = random.Random(1)
        self.files = [self.path / f"p{n // per_directory // 30}/d{n // per_directory}/file{n}.c" for n in range(files)]
        words = [self.random.randbytes(self.random.randint(1, 5)).hex() for _ in range(5000)]
        text = "\n".join(" ".join(self.random.choices(words, k=8)) for _ in range(100_000)).encode()
        weights = [min(self.random.lognormvariate(0, 1.2), 100) for _ in self.files]
        unit = size / sum(weights)
        for number, (path, weight) in enumerate(zip(self.files, weights, strict=True)):
            length = int(weight * unit)
            start = self.random.randrange(len(text) - length)
            content = text[start : start + length] if number % 4 else self.random.randbytes(length)
            box.write(path, b"%d\n" % number + content)
        self.edits = itertools.count()
        settle()

    def change(self, count=10):
        for path in self.random.sample(self.files, count):
            with path.open("a") as file:
                print("edit", next(self.edits), file=file)

    def checkpoint(self, *args):
        return command([self.box.bin / "box", "checkpoint", *args, "-w", self.path], self.box.env)

    def saved(self):
        return self.box.json("checkpoint", "save", "-w", self.path, status=0, timeout=None)["id"]


class Shadow:
    """git, with its directory outside the tree. It is spared the packing that it would start in the background."""

    def __init__(self, tree):
        self.directory = tree.box.root / "shadow"
        self.env = tree.box.env | {"GIT_DIR": self.directory, "GIT_WORK_TREE": tree.path, "GIT_CONFIG_NOSYSTEM": 1}

    def git(self, *args):
        settings = ["user.name=bench", "user.email=bench@example.invalid", "gc.auto=0", "maintenance.auto=false"]
        command([peer("git", "git"), *(word for pair in settings for word in ("-c", pair)), *args], self.env)()

    def empty(self):
        remove_tree(self.directory)
        self.git("init", "--quiet")

    def save(self):
        self.git("add", "-A")
        self.git("commit", "--quiet", "--allow-empty", "-m", "checkpoint")


def settle():
    """Neither side is to pay for the other's unwritten data, nor distrust a file as too new."""
    os.sync()
    time.sleep(1.1)


def stores(box):
    return box.data / ".box/checkpoints-1"


def stored_bytes(box):
    return int(subprocess.check_output(["du", "--summarize", "--block-size=1", stores(box)]).split()[0])


def after(*sides, rounds):
    """Each side is a preparation, which is not timed, and a run. They take turns. Returns the median seconds."""
    samples = [[] for _ in sides]
    for number in range(rounds):
        for offset in range(len(sides)):
            index = (number + offset) % len(sides)
            prepare, run = sides[index]
            prepare()
            os.sync()
            start = time.perf_counter()
            run()
            samples[index].append(time.perf_counter() - start)
    return [statistics.median(times) for times in samples]


def ratio(report, name, times, target):
    report.at_most(name, times[0] / times[1], target, detail=f"{times[0] * 1e3:.1f} / {times[1] * 1e3:.1f} ms")


def first_save(tree):
    return lambda: remove_tree(stores(tree.box)), tree.checkpoint("save")


def restoring(tree):
    return tree.change, tree.checkpoint("restore", tree.saved())


def beside_git(tree, report):
    shadow, save = Shadow(tree), tree.checkpoint("save")

    def catch_up():
        save()
        shadow.save()

    def change_ten():
        catch_up()
        tree.change()
        settle()

    times = after(first_save(tree), (shadow.empty, shadow.save), rounds=FIRST_ROUNDS)
    ratio(report, "first save / git", times, 0.4)
    ratio(report, "save, 10 changed / git", after((change_ten, save), (change_ten, shadow.save), rounds=ROUNDS), 0.7)
    catch_up()
    ratio(report, "save, none changed / git", after((os.sync, save), (os.sync, shadow.save), rounds=ROUNDS), 0.7)

    # A restore gives files new times, which the other side would have to read again.
    restore = tree.checkpoint("restore", tree.saved())
    sides = (change_ten, restore), (change_ten, lambda: shadow.git("reset", "--quiet", "--hard"))
    ratio(report, "restore 10 files / git reset --hard", after(*sides, rounds=ROUNDS), 1)
    remove_tree(shadow.directory)


def ten_times_the_files(tree, report):
    trees = tree, Tree(tree.box, "tenth", FILES // 10, BYTES // 10)
    ratio(report, "first save, ten times the files", after(*map(first_save, trees), rounds=FIRST_ROUNDS), 12)
    sides = [restoring(each) for each in trees]
    ratio(report, "restore, ten times the files", after(*sides, rounds=ROUNDS), 12)
    sides = [(each.change, each.checkpoint("save")) for each in trees]
    ratio(report, "save, ten times the files", after(*sides, rounds=ROUNDS), 12)


def ten_times_the_size(box, report):
    def peak_mib(*args):
        """A child of this process would start with Python's own peak, hence time(1)."""
        argv = [peer("time", "time"), "-f%M", box.bin / "box", "checkpoint", *args]
        result = subprocess.run(argv, env=box.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        return int(result.stderr.split()[-1]) / 1024

    def peaks(mib):
        path = box.write(f"size{mib}/big", b"")
        with path.open("wb") as file:
            file.writelines(os.urandom(1 << 20) for _ in range(mib))
        saving = peak_mib("save", "-w", path.parent)
        path.unlink()
        return {"save": saving} | {verb: peak_mib(verb, "-w", path.parent) for verb in ("diff", "restore")}

    mib = max(int(50 * SCALE), 10)  # diff holds a file of up to 8 MiB in memory
    large, small = peaks(10 * mib), peaks(mib)
    for verb in large:
        detail = f"{large[verb]:.1f} / {small[verb]:.1f} MiB"
        report.at_most(f"{verb}: memory, {10 * mib} MiB / {mib} MiB", large[verb] / small[verb], 1.2, detail=detail)


def many_checkpoints(box, report):
    """The files start empty, so the first checkpoint is the file list alone."""
    for name, per_directory in [("nested", 50), ("flat", FILES)]:
        remove_tree(stores(box))
        tree = Tree(box, name, FILES, 0, per_directory)
        for path in tree.files:
            path.write_bytes(b"")
        settle()
        save = tree.checkpoint("save")
        save()
        listed = stored_bytes(box)
        for _ in range(CHECKPOINTS):
            tree.change(1)
            save()
        added = stored_bytes(box) - listed
        detail = f"{added / CHECKPOINTS / 1024:.0f} KiB each, {listed / 1024:.0f} KiB the first"
        share = 100 * added / CHECKPOINTS / listed
        report.at_most(f"{CHECKPOINTS} saves, {name}: each / file list", share, 5, unit="%", detail=detail)
        remove_tree(tree.path)


def main():
    report = Report(f"box checkpoint, {FILES} files and {BYTES >> 20} MiB")
    box = plain_box()
    try:
        tree = Tree(box, "project", FILES, BYTES)
        beside_git(tree, report)
        ten_times_the_files(tree, report)
        remove_tree(tree.path)
        ten_times_the_size(box, report)
        many_checkpoints(box, report)
    finally:
        box.close()
    return report.status


if __name__ == "__main__":
    sys.exit(main())
