"""Container images, generated: layers from lists of entries, and the files that hold an image.

image = Image([layer(*programs("sh", "cat")), layer(file("etc/motd", "hello"))], Env=["A=1"])
image.add_to(box, "example:1")
"""

import gzip
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
MTIME = 1_600_000_000
OCI = "application/vnd.oci.image."


def entry(name, kind, mode, content=b"", **fields):
    """A tar's entry and its content. `fields` are those of a TarInfo."""
    info = tarfile.TarInfo(name)
    for key, value in {"type": kind, "mode": mode, "size": len(content), "mtime": MTIME, **fields}.items():
        setattr(info, key, value)
    return info, content


def file(name, content=b"", mode=0o644, **fields):
    return entry(name, tarfile.REGTYPE, mode, content.encode() if isinstance(content, str) else content, **fields)


def directory(name, mode=0o755, **fields):
    return entry(name, tarfile.DIRTYPE, mode, **fields)


def symlink(name, target):
    return entry(name, tarfile.SYMTYPE, 0o777, linkname=str(target))


def hard_link(name, target):
    return entry(name, tarfile.LNKTYPE, 0o644, linkname=str(target))


def whiteout(path):
    parent, name = os.path.split(path)
    return file(os.path.join(parent, f".wh.{name}"))


def opaque(path):
    return file(os.path.join(path, ".wh..wh..opq"))


def programs(*names):
    """Entries for programs of this machine's, in /bin, and for the libraries that they load."""
    paths = {f"bin/{name}": shutil.which(name) for name in names}
    listing = subprocess.run(["ldd", *paths.values()], capture_output=True, text=True, check=False).stdout
    paths |= {path.lstrip("/"): path for path in re.findall(r"(/\S+) \(0x", listing)}
    return [file(name, Path(path).read_bytes(), 0o755) for name, path in sorted(paths.items())]


def layer(*entries):
    """The bytes of a tar."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return output.getvalue()


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def compress(content, method):
    if method == "zstd":
        return subprocess.run(["zstd", "-1"], input=content, capture_output=True, check=True).stdout
    return gzip.compress(content, 1, mtime=0) if method == "gzip" else content


def descriptor(kind, content, **fields):
    return {"mediaType": OCI + kind, "digest": digest(content), "size": len(content), **fields}


def index(*descriptors):
    return json.dumps({"schemaVersion": 2, "mediaType": OCI + "index.v1+json", "manifests": descriptors}).encode()


def layout(blobs, *descriptors):
    """The files of an OCI layout, as {path: bytes}."""
    files = {"blobs/" + digest(blob).replace(":", "/"): blob for blob in blobs}
    return files | {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}', "index.json": index(*descriptors)}


def archive(files):
    return layer(*(file(path, content) for path, content in files.items()))


def write_files(box, files):
    """Puts them in a new directory of the box's user."""
    top = Path(tempfile.mkdtemp(dir=box.root))
    box.own(top)
    for path, content in files.items():
        box.write(top / path, content)
    return top


class Image:
    """`layers` are tars, the lowest first. `settings` go in the config: Env, Entrypoint, Cmd, WorkingDir."""

    def __init__(self, layers, compression="gzip", architecture=ARCHITECTURE, **settings):
        self.layers = layers
        self.compressed = [compress(tar, compression) for tar in layers]
        self.diff_ids = [digest(tar) for tar in layers]
        rootfs = {"type": "layers", "diff_ids": self.diff_ids}
        config = {"architecture": architecture, "os": "linux", "config": settings, "rootfs": rootfs}
        self.config = json.dumps(config).encode()
        kind = "layer.v1.tar" + (f"+{compression}" if compression else "")
        manifest = {
            "schemaVersion": 2,
            "mediaType": OCI + "manifest.v1+json",
            "config": descriptor("config.v1+json", self.config),
            "layers": [descriptor(kind, blob) for blob in self.compressed],
        }
        self.manifest = json.dumps(manifest).encode()
        self.digest = digest(self.manifest)
        self.blobs = [self.manifest, self.config, *self.compressed]

    def descriptor(self, tag=None, **fields):
        notes = {"annotations": {"org.opencontainers.image.ref.name": tag}} if tag else {}
        return descriptor("manifest.v1+json", self.manifest, **notes, **fields)

    def layout(self, tag="latest"):
        return layout(self.blobs, self.descriptor(tag))

    def add_to(self, box, name, status=0):
        """Imports it, and returns the answer."""
        return box.json("image", "import", write_files(box, self.layout()), name, status=status)


def store_of(box):
    return box.data / ".box/images-1"


def tree_of(box, tar):
    """Where the store has a layer's files."""
    return store_of(box) / "layers" / digest(tar).removeprefix("sha256:") / "tree"
