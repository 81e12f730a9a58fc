"""A minimal root of this machine's own release, which debian-root.sh makes once."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import public_directory, remove_tree

DEBIAN_ROOT = Path(__file__).with_name("debian-root.sh")


class Root:
    def __init__(self, path):
        self.path = path

    def sh(self, script):
        result = subprocess.run(
            [DEBIAN_ROOT, "enter", self.path, "sh", "-ec", script], capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


@contextlib.contextmanager
def fresh_root(package, files):
    """A root with `files` at its top, the user visitor, and a package, by its name or by its path in the root."""
    if os.getuid() != 0:
        pytest.skip("only root can make a Debian root")
    archive = subprocess.check_output([DEBIAN_ROOT, "archive"], text=True).strip()
    fresh = Root(public_directory())
    try:
        subprocess.run(["tar", "-xf", archive, "-C", fresh.path], check=True)
        for file in files:
            Path(shutil.copy(file, fresh.path)).chmod(0o755)
        subprocess.run([DEBIAN_ROOT, "install", fresh.path, package], check=True)
        fresh.sh("apt-get clean; rm -r /var/lib/apt/lists/*; useradd --create-home visitor")
        yield fresh
    finally:
        remove_tree(fresh.path)
