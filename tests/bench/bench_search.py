"""grep and glob over a copy of the system's headers, beside ripgrep and fd."""

import os
import resource
import shutil
import statistics
import subprocess
import sys

import peers
from measure import Report, command, medians, peer, plain_box

ROUNDS = 21
SEARCHES = {
    "literal": ["pthread_mutex_lock"],
    "alternation": ["EINVAL|ENOMEM|EAGAIN|EPERM"],
    "class, literal": ["[A-Z]+_MAX"],
    "any case": ["-i", "socket"],
    "anchored": ["^typedef struct"],
}


# As many rules, and of the same kinds, as a project gathers from templates. The last ones match.
RULES = [
    *(form.format(number) for number in range(25) for form in ["*.ext{}", "cache{}/", "/made{}", "tmp{}-*"]),
    *["*.py[cod]", "docs/**/_build/", "netfilter*/", "*.tcc", "!/c++/**/vector.tcc", "/x86_64-linux-gnu/gnu"],
]


def fs(box, verb, *args, skip=False):
    return [box.bin / "box", "fs", verb, *([] if skip else ["--no-skip"]), *args]


def hits(box, argv):
    """Sorted, and without what only the peers print: a line's CR and a directory's slash."""
    output = subprocess.run(argv, env=box.env, capture_output=True, check=True).stdout
    return sorted(line.rstrip(b"\r/") for line in output.split(b"\n")[:-1])


def timed(box, *commands, rounds=ROUNDS):
    """Each command's median seconds, on the clock and on the processors."""
    samples = [[] for _ in commands]

    def side(run, used):
        def counted():
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            run()
            used.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)

        return counted

    sides = (side(command(argv, box.env), used) for argv, used in zip(commands, samples, strict=True))
    return medians(*sides, rounds=rounds), [statistics.median(used) for used in samples]


def compare(box, report, name, ours, theirs, target):
    found = hits(box, ours)
    if found != hits(box, theirs):
        sys.exit(f"{name}: the hits differ")
    clock, cpu = timed(box, ours, theirs)
    detail = f"{clock[0] * 1e3:.1f} / {clock[1] * 1e3:.1f} ms, CPU {cpu[0] / cpu[1]:.2f} x, {len(found)} hits"
    report.at_most(name, clock[0] / clock[1], target, detail=detail)
    return clock[0] / clock[1]


def current(name, requirement):
    """A distribution's ripgrep and fd are years older, and slower."""
    try:
        return peers.conda_program(name, requirement)
    except peers.Unavailable as cause:
        sys.exit(f"cannot compare with {name}: {cause}")


def beside_peers(box, report, skip=False):
    note = ", ignore rules" if skip else ""
    scope = ["--hidden"] if skip else ["-uu"]
    rg = [current("rg", peers.RIPGREP), "--no-config", "-n", *scope, *(["--glob=!.git"] if skip else [])]
    ratios = [
        compare(
            box, report, f"grep, {name}{note} / rg", fs(box, "grep", *args, "one", skip=skip), [*rg, *args, "one"], 1
        )
        for name, args in SEARCHES.items()
    ]
    report.at_most(f"grep, geometric mean{note} / rg", statistics.geometric_mean(ratios), 0.6)
    fd = [current("fd", peers.FD), *scope, *(["--exclude=.git"] if skip else [])]
    fd += ["--case-sensitive", "--type=f", "--type=d", "--glob", "*.h", "one"]
    compare(box, report, f"glob{note} / fd", fs(box, "glob", "**/*.h", "one", skip=skip), fd, 0.8)


def with_ignore_rules(box, report):
    """All that is not ignored is in the index, which box reads and the peers do not."""
    box.write("one/.gitignore", "\n".join(RULES) + "\n")
    for args in (["init", "--quiet"], ["add", "."]):
        subprocess.run([peer("git", "git"), "-C", "one", *args], env=box.env, check=True)
    beside_peers(box, report, skip=True)


def ten_times_the_files(box, report):
    for number in range(10):
        shutil.copytree("one", f"{box.mkdir('ten')}/{number}", symlinks=True, copy_function=os.link)
    for verb, pattern in [("grep", "pthread_mutex_lock"), ("glob", "**/*.h")]:
        (ten, one), _ = timed(box, fs(box, verb, pattern, "ten"), fs(box, verb, pattern, "one"), rounds=7)
        report.at_most(f"{verb}, ten times the files", ten / one, 12, detail=f"{ten * 1e3:.0f} / {one * 1e3:.1f} ms")


def ten_times_the_size(box, report):
    def peak_mib(mib):
        """Every line is a hit. A child of this process would start with Python's own peak, hence time(1)."""
        box.write("big", (b"x" * 63 + b"\n") * (mib << 14))
        argv = [peer("time", "time"), "-f%M", *fs(box, "grep", "x", "big")]
        result = subprocess.run(argv, env=box.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        return int(result.stderr) / 1024

    large, small = peak_mib(200), peak_mib(20)
    report.at_most("grep: memory, 200 MiB / 20 MiB", large / small, 1.2, detail=f"{large:.1f} / {small:.1f} MiB")


def main():
    report = Report("box fs grep and glob")
    box = plain_box()
    try:
        os.chdir(box.workspace)
        shutil.copytree("/usr/include", "one", symlinks=True)
        for part in (beside_peers, ten_times_the_files, ten_times_the_size, with_ignore_rules):
            part(box, report)
    finally:
        os.chdir("/")
        box.close()
    return report.status


if __name__ == "__main__":
    sys.exit(main())
