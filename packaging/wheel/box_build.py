"""The build backend that pyproject.toml names (PEP 517). As a program, it builds the wheel in the directory given."""

import base64
import csv
import hashlib
import io
import os
import stat
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import box_libraries

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PROJECT = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
VERSION = Path("VERSION").read_text().strip()
STEM = f"{PROJECT['name'].replace('-', '_')}-{VERSION}"
PROGRAMS = "box_sandbox/_programs"
SOURCES = "Makefile VERSION *.md bootstrap pyproject.toml box box-* common docs examples man packaging python tests"


def metadata() -> str:
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {PROJECT['name']}",
        f"Version: {VERSION}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        "Description-Content-Type: text/markdown",
        *(f"Classifier: {classifier}" for classifier in PROJECT["classifiers"]),
    ]
    for extra, requirements in PROJECT.get("optional-dependencies", {}).items():
        lines.append(f"Provides-Extra: {extra}")
        for requirement in requirements:
            name, _, marker = requirement.partition(";")
            condition = f"({marker.strip()}) and " if marker else ""
            lines.append(f'Requires-Dist: {name}; {condition}extra == "{extra}"')
    return "\n".join([*lines, "", Path(PROJECT["readme"]).read_text("utf-8")])


def entry_points() -> Iterator[str]:
    for group, entries in {"console_scripts": PROJECT["scripts"], **PROJECT.get("entry-points", {})}.items():
        yield f"[{group}]\n"
        yield from (f"{name} = {target}\n" for name, target in entries.items())


def files_in(top: Path, prefix: str) -> dict[str, Path]:
    paths = (path for path in sorted(top.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {f"{prefix}{path.relative_to(top)}": path for path in paths}


def install(stage: Path) -> Path:
    """Returns the prefix of the programs, beneath the stage. They are linked anew, from the objects that make has."""
    jobs = [] if "-j" in os.environ.get("MAKEFLAGS", "") else [f"-j{len(os.sched_getaffinity(0))}"]
    variables = ["FOR_WHEEL=yes", f"BIN={stage}/linked", f"DESTDIR={stage}", "PREFIX=/prefix"]
    try:
        # A make that runs this program shares its jobs through descriptors.
        subprocess.run(["make", "-s", *jobs, *variables, "install"], check=True, close_fds=False)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(
            f"box: cannot compile the programs: {error}\n"
            "box: this needs make, a C compiler, and the libraries in packaging/debian/control; a built wheel does not"
        )
    return stage / "prefix"


def write_wheel(path: Path, files: dict[str, Path | str], programs: set[Path]) -> None:
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(path, "w") as wheel:

        def add(name: str, content: bytes, mode: int) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | mode) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)

        for name, source in files.items():
            content = source.encode() if isinstance(source, str) else source.read_bytes()
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            add(name, content, 0o755 if source in programs else 0o644)
            rows.writerow([name, f"sha256={digest}", len(content)])
        rows.writerow([f"{STEM}.dist-info/RECORD", "", ""])
        add(f"{STEM}.dist-info/RECORD", record.getvalue().encode(), 0o644)


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    build = Path(os.environ.get("BUILD", "build"))
    build.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=build) as scratch:
        # make cannot take the spaces that an absolute path may have.
        stage = Path(os.path.relpath(scratch))
        prefix = install(stage)
        programs = {*prefix.glob("bin/*"), *prefix.glob("libexec/box/*")}
        platform, notices = box_libraries.carry(programs, stage / "linked", prefix / "libexec/box/lib")
        tag = f"py3-none-{platform}"
        files: dict[str, Path | str] = {
            **files_in(Path("python"), ""),
            **files_in(prefix / "bin", f"{PROGRAMS}/bin/"),
            **files_in(prefix / "libexec", f"{PROGRAMS}/libexec/"),
            # Nobody knows yet where the programs will be, so this keeps its @PREFIX@.
            f"{PROGRAMS}/share/box/apparmor/box.in": Path("packaging/apparmor.in"),
            **files_in(prefix / "share/man", f"{STEM}.data/data/share/man/"),
            **{f"{STEM}.dist-info/licenses/{name}": notice for name, notice in notices.items()},
            f"{STEM}.dist-info/METADATA": metadata(),
            f"{STEM}.dist-info/entry_points.txt": "".join(entry_points()),
            f"{STEM}.dist-info/WHEEL": f"Wheel-Version: 1.0\nGenerator: box\nRoot-Is-Purelib: false\nTag: {tag}\n",
        }
        write_wheel(Path(wheel_directory, f"{STEM}-{tag}.whl"), files, programs)
    return f"{STEM}-{tag}.whl"


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    with tarfile.open(Path(sdist_directory, f"{STEM}.tar.gz"), "w:gz") as archive:
        for path in sorted(path for pattern in SOURCES.split() for path in Path().glob(pattern)):
            archive.add(path, f"{STEM}/{path}", filter=lambda entry: None if "__pycache__" in entry.name else entry)
        content = metadata().encode()
        entry = tarfile.TarInfo(f"{STEM}/PKG-INFO")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return f"{STEM}.tar.gz"


if __name__ == "__main__":
    print(Path(sys.argv[1], build_wheel(sys.argv[1])))
