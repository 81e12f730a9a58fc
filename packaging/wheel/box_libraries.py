"""The libraries that a wheel carries, their licence notices, and the machines on which it therefore runs."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

COMMON_LICENCES = Path("/usr/share/common-licenses")
INDEX = """The programs in this wheel contain or load code from these packages of {system}.
Each one's terms are in the file of its name, and the licences that those cite are in common-licenses/.
`apt-get source SOURCE=VERSION` fetches its source. The files in libexec/box/lib are unchanged copies.

PACKAGE SOURCE=VERSION
"""


def output(*command: str | Path) -> str:
    """The status says nothing here: ldd fails on a static program, and dpkg-query on a file of no package."""
    env = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False).stdout


def loaded_by(programs: set[Path]) -> set[Path]:
    return {Path(path) for path in re.findall(r"^\t[^/\s]+ => (/.*) \(0x", output("ldd", *programs), re.MULTILINE)}


def linked_into(linked: Path) -> set[Path]:
    """The system's archives and sources, from the lists that rules.mk has the linker and make write."""
    words = {word for inputs in linked.glob("*.inputs") for word in inputs.read_text().split()}
    return {Path(word) for word in words if word.endswith((".a", ".c")) and not word.endswith("/libcommon.a")}


def packages_of(paths: set[Path]) -> dict[Path, str]:
    # dpkg may know a file of /usr/lib by its place in /lib.
    ends = {path: str(path.resolve()).removeprefix("/usr") for path in paths}
    found = output("dpkg-query", "--search", *(top + end for end in ends.values() for top in ("", "/usr")))
    owners = {end: package for package, end in re.findall(r"^(\S+): (?:/usr)?(/.*)", found, re.MULTILINE)}
    for path, end in ends.items():
        if end not in owners:
            sys.exit(f"box: {path} is from no package, so the wheel would lack its licence")
    return {path: owners[end] for path, end in ends.items()}


def notices_of(packages: set[str]) -> dict[str, Path | str]:
    listing = output("dpkg-query", "--show", "--showformat=${Package} ${source:Package}=${source:Version}\n", *packages)
    index = INDEX.format(system=platform.freedesktop_os_release()["PRETTY_NAME"]) + listing
    notices: dict[str, Path | str] = {"README": index}
    for line in listing.splitlines():
        name = line.split()[0]
        notices[name] = terms = Path("/usr/share/doc", name, "copyright")
        cited = re.findall(r"common-licenses/([\w.-]*\w)", terms.read_text("utf-8", "replace"))
        notices |= {f"common-licenses/{path.name}": path for path in COMMON_LICENCES.iterdir() if path.name in cited}
    return dict(sorted(notices.items()))


def carry(programs: set[Path], linked: Path, directory: Path) -> tuple[str, dict[str, Path | str]]:
    """Copies all that the programs load, but glibc, to the directory. Returns the platform tag, and notices by name."""
    if not shutil.which("dpkg-query"):
        # No notices can be gathered, so nothing is copied, and the tag says that the wheel is for this machine.
        return f"linux_{platform.machine()}", {}
    shared = loaded_by(programs)
    owners = packages_of(shared | linked_into(linked))
    glibc = {path for path in shared if owners[path].partition(":")[0] == "libc6"}
    directory.mkdir()
    for path in shared - glibc:
        shutil.copyfile(path, directory / path.name)
    # A library that has a search path of its own does not inherit the program's.
    for path in loaded_by(programs) - glibc:
        if not path.parent.samefile(directory):
            sys.exit(f"box: the programs would load {path}, and not the wheel's copy")
    # What was linked against this glibc runs on it and on every later one, which is what the tag means (PEP 600).
    major, minor = platform.libc_ver()[1].split(".")[:2]
    packages = {package for path, package in owners.items() if path not in glibc}
    return f"manylinux_{major}_{minor}_{platform.machine()}", notices_of(packages)
