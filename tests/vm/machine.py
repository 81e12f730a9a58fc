"""An emulated machine with Debian's kernel, a disk made of a directory, and this machine's /usr beneath its own."""

import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "box-test"
TOOLS = {
    "qemu-system-x86_64": "qemu-system-x86",
    "busybox": "busybox-static",
    "mke2fs": "e2fsprogs",
    "mkfs.xfs": "xfsprogs",
    "apt-get": "apt",
}
MODULES = ["virtio_pci", "virtio_blk", "9pnet_virtio", "9p", "crc32c_generic", "ext4", "overlay"]
FROM_HOST_ETC = ["alternatives", "ld.so.cache", "os-release", "ssl/certs"]
# To read any other clock is a system call to an emulated device. The boot's check of the timer panics if no tick comes
# in time, as on a busy host.
CLOCK = "clocksource=tsc tsc=reliable no_timer_check"
# The emulator translates a program's code anew for each address that it is loaded at.
SPEED = "mitigations=off norandmaps init_on_alloc=0 hardened_usercopy=off randomize_kstack_offset=off"

FIRST_PROCESS = """#!/busybox sh
set -e
for module in /*.ko; do /busybox insmod "$module"; done
/busybox mkdir -p /dev /new /host
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /new
/busybox chown -hR 0:0 /new
/busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 usr /host
/busybox mount -t overlay -o ro,lowerdir=/new/usr:/host usr /new/usr
exec /busybox switch_root /new {init}
"""


def prepare() -> None:
    os.environ["PATH"] += ":/usr/sbin"
    os.umask(0o022)
    if missing := [package for tool, package in TOOLS.items() if not shutil.which(tool)]:
        sys.exit(f"install these packages first: {' '.join(missing)}")
    CACHE.mkdir(parents=True, exist_ok=True)


def output(*command: str | Path, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    result = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, check=False)
    if result.returncode:
        sys.exit(f"{command[0]} failed: {result.stderr.decode(errors='replace')}")
    return result.stdout


def unpacked(name: str, packages: list[str]) -> Path:
    """A cached tree of the packages' files, with a merged /usr."""
    tree = CACHE / name
    if not tree.exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            fresh = Path(scratch, "tree")
            for directory in ("bin", "sbin", "lib", "lib64"):
                (fresh / "usr" / directory).mkdir(parents=True)
                (fresh / directory).symlink_to(f"usr/{directory}")
            output("apt-get", "download", *packages, cwd=Path(scratch))
            for package in Path(scratch).glob("*.deb"):
                archive = output("dpkg-deb", "--fsys-tarfile", package)
                output("tar", "-x", "--keep-directory-symlink", "-C", fresh, stdin=archive)
            fresh.rename(tree)
    return tree


def kernel_tree() -> Path:
    names = re.findall(r"Depends: (linux-image-\S+)", output("apt-cache", "depends", "linux-image-amd64").decode())
    if not names:
        sys.exit("apt knows no linux-image-amd64: run apt-get update, on Debian")
    return unpacked(names[0], names[:1])


def make_initramfs(kernel: Path, scratch: Path, init: str, modules: list[str]) -> Path:
    files = {path.name.split(".")[0].replace("-", "_"): path for path in (kernel / "usr").rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in ordered or name not in files:  # a module without a file is built in
            return
        code = files[name].read_bytes()
        code = lzma.decompress(code) if files[name].suffix == ".xz" else code
        for needed in re.findall(rb"\0depends=([^\0]*)", code)[0].decode().split(","):
            add(needed.replace("-", "_"))
        ordered[name] = code

    for name in modules:
        add(name)
    tree = scratch / "initramfs"
    tree.mkdir()
    for position, (name, code) in enumerate(ordered.items()):
        (tree / f"{position:02}-{name}.ko").write_bytes(code)
    shutil.copy(shutil.which("busybox") or "busybox", tree)
    (tree / "init").write_text(FIRST_PROCESS.format(init=init))
    (tree / "init").chmod(0o755)
    image = scratch / "initramfs.cpio"
    image.write_bytes(
        output("busybox", "cpio", "-o", "-H", "newc", cwd=tree, stdin="\n".join(os.listdir(tree)).encode())
    )
    return image


def make_root(tree: Path, root: Path) -> None:
    """Copies an unpacked tree, and adds what any guest needs."""
    shutil.copytree(tree, root, symlinks=True)
    for directory in ("dev", "proc", "sys", "run", "tmp", "root", "home", "srv", "var/tmp", "etc/ssl"):
        (root / directory).mkdir(parents=True, exist_ok=True)
    for directory in ("tmp", "var/tmp"):
        (root / directory).chmod(0o1777)
    for name in FROM_HOST_ETC:
        if Path("/etc", name).exists():
            output("cp", "-RP", Path("/etc", name), root / "etc" / name)


def share(tag: str, directory: Path) -> list[str]:
    return ["-virtfs", f"local,path={directory},mount_tag={tag},security_model=none,readonly=on,multidevs=remap"]


def command(root: Path, init: str, *, parameters: str = "", modules: Sequence[str] = (), size: str = "4G") -> list[str]:
    """QEMU's command, less processors, memory and network, with the console on stdio. Its files go beside `root`."""
    kernel, disk = kernel_tree(), root.with_name("disk")
    initramfs = make_initramfs(kernel, root.parent, init, [*MODULES, *modules])
    output("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, disk, size)
    return [
        *("qemu-system-x86_64", "-accel", "tcg", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", str(next(kernel.glob("boot/vmlinuz-*"))), "-initrd", str(initramfs)),
        *("-append", f"console=ttyS0 quiet loglevel=1 panic=-1 {SPEED} {CLOCK} {parameters}"),
        *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
        *share("usr", Path("/usr")),
    ]
