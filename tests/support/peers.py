"""Other projects' packages, each set in a directory of its own that later runs use again."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "box-test"

LANGBOT_PLUGIN = "langbot-plugin==0.5.5"
SKILLS_REF = "skills-ref==0.1.1"
E2B = "e2b==2.68.0"
MCP_1, MCP_2 = "mcp==1.30.0", "mcp==2.4.1"
UV = "uv==0.13.15"
NODE = "nodejs==22.22.3"
OLDEST_NODE = 22
OLDEST_PYTHON = "python==3.10.22"
RIPGREP, FD = "ripgrep==15.2.0", "fd-find==10.4.2"
AGENT_FRAMEWORKS = "inspect-ai==0.3.299", "deepagents==0.7.32", "langchain-tests==1.1.9", "openai-agents==0.30.0"


class Unavailable(Exception):
    """The packages could not be installed. A test skips with this as its reason."""


def python_with(*requirements):
    """The path of a Python that has these pinned packages. Several processes may ask at once."""
    venv = _directory_for(*requirements)
    python = venv / "bin/python"
    with _installing(venv) as needed:
        if needed:
            _run(sys.executable, "-m", "venv", "--clear", venv)
            _run(python, "-m", "pip", "install", "--quiet", *requirements)
    return python


def uv_tool(requirement, *companions):
    """A $UV_TOOL_DIR in which uvx finds this pinned program. uv installs hundreds of packages far sooner than pip."""
    uv = python_with(UV).with_name("uv")
    tools = _directory_for(requirement, *companions)
    with _installing(tools) as needed:
        if needed:
            env = os.environ | {"UV_TOOL_DIR": str(tools), "UV_TOOL_BIN_DIR": str(tools / ".bin")}
            flags = ["--quiet", "--force", "--python", sys.executable, *(f"--with={name}" for name in companions)]
            _run(uv, "tool", "install", *flags, requirement, env=env)
    return tools


def agent_frameworks():
    """The path of a Python that has what box_sandbox's adapters import, for their tests and for mypy."""
    return uv_tool(*AGENT_FRAMEWORKS) / "inspect-ai/bin/python"


@contextlib.contextmanager
def for_any_user(python):
    """The path of this Python where root's tests can run it as another user. A copy would take far longer."""
    if os.geteuid() != 0:
        yield python
        return
    place = tempfile.mkdtemp(prefix="bx", dir="/tmp")
    subprocess.run(["mount", "--bind", "--read-only", python.parents[1], place], check=True)
    try:
        yield Path(place, "bin", python.name)
    finally:
        subprocess.run(["umount", "--lazy", place], check=True)
        os.rmdir(place)


def node():
    """A node that is new enough for the MCP conformance suite: the one on $PATH, or else micromamba's."""
    path = shutil.which("node")
    if path and shutil.which("npm") and int(_run(path, "-p", "parseInt(process.versions.node)")) >= OLDEST_NODE:
        return Path(path).resolve()
    if not shutil.which("micromamba"):
        raise Unavailable(f"node {OLDEST_NODE} or later with npm is not on $PATH, nor is micromamba to install it")
    return conda_program("node", NODE)


def conda_program(name, requirement):
    """The path of a program from this pinned package of conda-forge."""
    directory = _directory_for(requirement)
    with _installing(directory) as needed:
        if needed:
            if not shutil.which("micromamba"):
                raise Unavailable(f"micromamba is not on $PATH, and is needed to install conda-forge's {requirement}")
            shutil.rmtree(directory, ignore_errors=True)
            flags = ["--yes", "--quiet", "--prefix", directory, "--channel", "conda-forge"]
            _run("micromamba", "create", *flags, requirement)
    return directory / "bin" / name


def node_modules(*packages):
    """A node_modules directory that has these pinned packages."""
    env = os.environ | {"PATH": f"{node().parent}:{os.environ['PATH']}"}
    prefix = _directory_for(*packages)
    with _installing(prefix) as needed:
        if needed:
            prefix.mkdir(exist_ok=True)
            _run("npm", "install", "--prefix", prefix, "--ignore-scripts", "--no-audit", *packages, env=env)
    return prefix / "node_modules"


def project_with(name, files, fetch, variables):
    """A directory whose project/ has these files, once the shell text `fetch` has run there.

    `variables` gives, for that directory, the environment that keeps the downloads in it.
    """
    directory = _directory_for(name, files, fetch)
    with _installing(directory) as needed:
        if needed:
            for path, text in files.items():
                (directory / "project" / path).parent.mkdir(parents=True, exist_ok=True)
                (directory / "project" / path).write_text(text)
            _run("sh", "-ec", f'cd "$0"; {fetch}', directory / "project", env=os.environ | variables(directory))
    return directory


def _directory_for(*requirements):
    digest = hashlib.sha256(repr((sys.executable, sys.version, requirements)).encode()).hexdigest()
    return CACHE / f"{Path(requirements[0]).name.replace('==', '-').replace('@', '-')}-{digest[:8]}"


@contextlib.contextmanager
def _installing(directory):
    """Holds the directory's lock, and tells whether it has yet to be filled."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield not (directory / "finished").exists()
        (directory / "finished").touch()


def _run(*argv, env=None):
    result = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if result.returncode:
        raise Unavailable(f"{' '.join(map(str, argv))} failed: {(result.stdout + result.stderr)[-500:]}")
    return result.stdout
