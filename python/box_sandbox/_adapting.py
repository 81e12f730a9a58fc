"""What the adapters share.

A framework names any file that a command could, such as one in /etc or /tmp, where the file tools keep to the
workspace. So the adapters move files with commands, which also gives them a command's rights.
"""

import errno
import os
import posixpath

from ._results import Chunk, Result

TRANSFER_TIMEOUT_SEC = 120  # a FIFO would never end
NOTICES = ("hint", "refusal", "network_notice", "disk_notice", "protection_notice")


class Output:
    """The last `limit` bytes of each of a command's streams."""

    def __init__(self, limit: int):
        self._limit = limit
        self._streams = {"stdout": bytearray(), "stderr": bytearray()}

    def add(self, chunk: Chunk) -> None:
        kept = self._streams[chunk.stream]
        kept += chunk.data
        del kept[: -self._limit]

    def data(self, stream: str) -> bytes:
        return bytes(self._streams[stream])

    def text(self, stream: str) -> str:
        return self._streams[stream].decode(errors="replace")


def _file_command(script: str, path: str) -> list[str]:
    """The script has the file as $1 and its directory as $2. Neither can pass for a flag."""
    path = posixpath.join(".", path)
    return ["/bin/sh", "-c", f"export LC_ALL=C; {script}", "sh", path, posixpath.dirname(path)]


def read_command(path: str, limit: int) -> list[str]:
    """Prints one byte more than the limit, if the file has it."""
    return _file_command(f'head -c {limit + 1} "$1"', path)


def write_command(path: str) -> list[str]:
    """Unlike a shell's redirection, tee reports a failure in the C library's words."""
    return _file_command('mkdir -p "$2" && tee "$1" >/dev/null', path)


def check_transfer(path: str, result: Result, stderr: str) -> None:
    """Raises what open() would have raised."""
    if result.ok:
        return
    said = stderr.strip()
    for number in errno.errorcode:
        if said.endswith(f": {os.strerror(number)}"):
            kind = PermissionError if number == errno.EROFS else OSError
            raise kind(number, os.strerror(number), path)
    if result.timed_out:
        raise TimeoutError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT), path)
    raise OSError(errno.EIO, said + explanation(result), path)


def explanation(result: Result) -> str:
    """Lines to put after the output of a command that failed, since a model sees no other part of the result."""
    if result.ok:
        return ""
    notes = [result.details.get(name) for name in NOTICES]
    notes += [result.timed_out and "the command timed out"]
    notes += [result.limit_hit and f"the command reached the sandbox's {result.limit_hit} limit"]
    return "".join(f"\nbox: {note}" for note in notes if note)
