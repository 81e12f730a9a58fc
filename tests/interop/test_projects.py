"""Real projects build and pass their tests offline in the sandbox, with this machine's own toolchains."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from releases import as_ourselves
from sample_projects import PROJECTS

import peers

pytestmark = as_ourselves

SLOW_BUILD = 600
MANAGERS = {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"}


def variables(directory):
    """Downloads stay out of the real home, where the toolchains are."""
    homes = {name: os.environ.get(name, str(Path.home() / default)) for name, default in MANAGERS.items()}
    return homes | {"CARGO_HOME": str(directory / ".cargo"), "GOMODCACHE": str(directory / "modules")}


def lacking(project):
    return [program for program in project.programs if not shutil.which(program)]


# This runs as the tests are collected, before conftest.py leaves the network.
FETCHED = {
    name: peers.project_with(f"project-{name}", project.files, project.fetch, variables)
    for name, project in PROJECTS.items()
    if not lacking(project)
}


def callers_environment(box, directory):
    """The real PATH and toolchains, in the test's own home, which has what was fetched."""
    for cache in (".cargo/registry", ".m2/repository"):
        if (directory / cache).is_dir():
            (box.mkdir((box.home / cache).parent) / Path(cache).name).symlink_to(directory / cache)
    cargo = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    if (cargo / "bin").is_dir():
        (box.mkdir(box.home / ".cargo") / "bin").symlink_to(cargo / "bin")
    path = os.environ["PATH"].replace(str(cargo / "bin"), str(box.home / ".cargo/bin"))
    kept = {name: value for name, value in os.environ.items() if name in ("JAVA_HOME", "GOROOT", "NVM_DIR")}
    return variables(directory) | kept | {"PATH": path, "CARGO_HOME": None}


@pytest.mark.parametrize("name", PROJECTS)
def test_a_project_passes_its_own_tests(box, name):
    project = PROJECTS[name]
    if name not in FETCHED:
        pytest.skip(f"{' and '.join(lacking(project))} is not on $PATH")
    directory = FETCHED[name] / "project"
    flags = ["-w", directory, "--memory", 2048, "--pids", 1024, "--cpus", 2, "--timeout", SLOW_BUILD]
    options = {"env": callers_environment(box, FETCHED[name]), "timeout": SLOW_BUILD}
    outside = subprocess.run(["sh", "-ec", project.version], cwd=directory, capture_output=True, text=True, check=True)
    assert box.sh(f"set -e; {project.version}", *flags, **options) == outside.stdout
    assert project.passed in box.sh(f"set -e; exec 2>&1; {project.test}", *flags, **options)
