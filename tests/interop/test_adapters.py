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


@pytest.fixture(scope="module")
def shared_python():
    """It has the bytecode that root's run has left in the cache."""
    with peers.for_any_user(PYTHON) as python:
        yield python


@pytest.mark.parametrize("framework", ["deepagents", "inspect_ai", "openai_agents"])
def test_the_frameworks_suite_passes(box, public, shared_python, framework):
    """A framework's own cases look only inside the sandbox, which is the same for root, so they run once."""
    python, cases = (PYTHON, "not standard") if box.is_root else (shared_python, "")
    env = NO_TELEMETRY | {"PYTHONPATH": public / "site", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    pytest_flags = ["-q", "-m", cases, f"--basetemp={box.root}/tmp", public / f"suites/suite_{framework}.py"]
    done = box.run("-m", "pytest", *pytest_flags, program=python, env=env, timeout=20 * PATIENCE)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert "skipped" not in done.stdout.splitlines()[-1]
