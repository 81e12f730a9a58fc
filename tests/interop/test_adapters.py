"""box_sandbox's adapters in the real frameworks. The suites are in adapters/, and run in the frameworks' Python."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import peers
from harness import PATIENCE, PROJECT, public_directory, remove_tree

# Installed on import, while there still is a network.
PYTHON = peers.agent_frameworks()
HERE = Path(__file__).parent

NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
}
WRITE_METADATA = """
import box_build, pathlib, sys
directory = pathlib.Path(sys.argv[1], f"{box_build.STEM}.dist-info")
directory.mkdir()
(directory / "METADATA").write_text(box_build.metadata())
(directory / "entry_points.txt").write_text("".join(box_build.entry_points()))
"""


@pytest.fixture(scope="module")
def public():
    """The suites, and in site/ the package with the wheel's metadata, where any user can read them."""
    root = public_directory()
    shutil.copytree(HERE / "adapters", root / "suites")
    shutil.copytree(PROJECT / "python", root / "site")
    shutil.copy(HERE / "scripted_model.py", root / "site")
    backend = os.environ | {"PYTHONPATH": str(PROJECT / "packaging/wheel")}
    subprocess.run([PYTHON, "-Bc", WRITE_METADATA, root / "site"], cwd=PROJECT, env=backend, check=True)
    subprocess.run(["chmod", "-R", "a+rX", root], check=True)
    yield root
    remove_tree(root)


def python_for(box, public):
    """Another user cannot reach the cache, and gets a copy, with the bytecode that root's run has left there."""
    if box.uid == os.getuid():
        return PYTHON
    venv = PYTHON.parents[1]
    links = ["--link"] if venv.stat().st_dev == public.stat().st_dev else []
    subprocess.run(["cp", "--archive", "--update", *links, venv, public], check=True)
    return public / venv.name / "bin/python"


@pytest.mark.parametrize("framework", ["deepagents", "inspect_ai", "openai_agents"])
def test_the_frameworks_suite_passes(box, public, framework):
    env = NO_TELEMETRY | {"PYTHONPATH": public / "site", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    pytest_flags = ["-q", f"--basetemp={box.root}/tmp", public / f"suites/suite_{framework}.py"]
    done = box.run("-m", "pytest", *pytest_flags, program=python_for(box, public), env=env, timeout=20 * PATIENCE)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert "skipped" not in done.stdout.splitlines()[-1]
