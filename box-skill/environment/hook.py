"""The sitecustomize of a skill's environment, with which any Python in the sandbox imports from the active skills.

PYTHONPATH alone would put their packages before those of a project's own virtual environment.
"""

import os
import site
import sys

VERSION = f"python{sys.version_info[0]}.{sys.version_info[1]}"


def add_packages(venv: str) -> None:
    """They go before the system's own packages, but after a virtual environment's, and last for another Python."""
    for version in os.listdir(f"{venv}/lib"):
        known = len(sys.path)
        site.addsitedir(f"{venv}/lib/{version}/site-packages")
        if version == VERSION and sys.prefix == sys.base_prefix:
            system = [*site.getsitepackages(), *sys.path[known:]]
            first = next((i for i, path in enumerate(sys.path) if path in system), known)
            sys.path[first:] = sys.path[known:] + sys.path[first:known]


def add_skills() -> None:
    paths = os.environ.get("BOX_SKILL_PATHS", "").split(":")
    for venv in paths[::2]:
        if os.path.isdir(f"{venv}/lib"):
            add_packages(venv)
    sys.path.extend(paths[1::2])


def run_hidden_sitecustomize() -> None:
    sys.path.remove(os.path.dirname(__file__))
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


add_skills()
run_hidden_sitecustomize()
