"""What the quota scenarios add to the machine: a disk of each file system that has project quotas, and the peers."""

import shutil
from pathlib import Path

from machine import CACHE, output, share

MODULES = ["xfs", "quota_v2", "loop"]
BYTES = 4 << 30
# Left to the guest, ext4's tables of inodes would be written while a benchmark runs.
FORMATS = {"xfs": [], "ext4": ["-O", "quota,project", "-E", "lazy_itable_init=0"]}


def copy_nsjail(root: Path) -> None:
    """Debian has none, so the tests that need it run only where it is on PATH."""
    if program := shutil.which("nsjail"):
        shutil.copy(program, root / "usr/bin")


def devices(scratch: Path) -> list[str]:
    """Makes the disks, and returns QEMU's arguments. tests/vm/scenarios mounts them, in this order."""
    arguments = share("cache", CACHE)
    for kind, options in FORMATS.items():
        with (scratch / kind).open("wb") as disk:
            disk.truncate(BYTES)
        output(f"mkfs.{kind}", "-q", *options, scratch / kind)
        arguments += ["-drive", f"file={scratch / kind},format=raw,if=virtio,cache=unsafe"]
    return arguments
