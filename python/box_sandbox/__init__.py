"""Run commands in box's sandbox, and work with its files.

with Sandbox(workspace="job", memory=1024) as box:
    print(box.exec("make test", timeout=60).stdout)
"""

from ._async import AsyncProcess, AsyncSandbox, AsyncStream
from ._locate import find_box
from ._options import Options
from ._results import BoxError, Chunk, Logs, Port, Result
from ._sync import Process, Sandbox, Stream

__all__ = [
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncStream",
    "BoxError",
    "Chunk",
    "Logs",
    "Options",
    "Port",
    "Process",
    "Result",
    "Sandbox",
    "Stream",
    "find_box",
]
