"""What the programs answer, as Python values."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

Json = dict[str, Any]


class BoxError(Exception):
    """box could not do what was asked. `code` is one of those in box(1), and `details` is box's whole answer."""

    def __init__(self, message: str, code: str = "failed", hint: str | None = None, details: Json | None = None):
        super().__init__(message)
        self.message = message
        self.code = code
        self.hint = hint
        self.details = details or {}

    def __str__(self) -> str:
        return f"{self.message} (hint: {self.hint})" if self.hint else self.message


@dataclass(frozen=True)
class Result:
    """How a command ended. `exit_code` is None after a timeout, and `details` has every field of box-exec(1)."""

    exit_code: int | None
    stdout: str = ""
    stderr: str = ""
    limit_hit: Literal["memory", "pids", "disk"] | None = None
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    duration_ms: int = 0
    unenforced: list[str] = field(default_factory=list)
    details: Json = field(default_factory=dict, repr=False)

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def timed_out(self) -> bool:
        return self.details.get("status") == "timed_out"


@dataclass(frozen=True)
class Chunk:
    """A piece of a command's output. `data` is exact, and `text` has the characters that it completes."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    text: str


@dataclass(frozen=True)
class Logs:
    """What a background process has printed on both streams, and whether it still runs."""

    output: str
    running: bool
    exit_code: int | None
    limit_hit: Literal["memory", "pids", "disk"] | None
    next_offset: int
    dropped_bytes: int


@dataclass(frozen=True)
class Port:
    """A port of the sandbox, and where this machine reaches it."""

    port: int
    host_address: str
    host_port: int

    @property
    def url(self) -> str:
        address = f"[{self.host_address}]" if ":" in self.host_address else self.host_address
        return f"http://{address}:{self.host_port}"


Record = TypeVar("Record", Result, Logs, Port)


def record(kind: type[Record], answer: Json) -> Record:
    values: Json = {**answer, "details": answer}
    return kind(**{each.name: values[each.name] for each in fields(kind) if each.name in values})
