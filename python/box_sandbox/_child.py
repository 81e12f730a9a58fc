"""One run of `box`. Nothing here waits for output, so that the blocking and the asyncio classes can share it."""

import codecs
import contextlib
import errno
import json
import logging
import os
import subprocess
import tempfile
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import IO, Literal, TypeVar

from ._results import BoxError, Chunk, Json, Result, record

log = logging.getLogger("box_sandbox")

T = TypeVar("T")
StreamName = Literal["stdout", "stderr"]


@dataclass
class Invocation:
    argv: list[str]
    env: Mapping[bytes, bytes]
    cwd: str
    input: bytes | None = None
    script: bytes | None = None
    streams: bool = False


def _checked(answer: Json) -> Json:
    if not answer["ok"]:
        message = answer.get("error") or "; ".join(map(str, answer.get("problems") or answer.get("errors", [])))
        raise BoxError(message, answer.get("code", "failed"), answer.get("hint"), answer)
    return answer


@dataclass
class Outcome:
    status: int
    stdout: bytes
    stderr: bytes

    def answer(self) -> Json:
        """The object that box printed, which may be a failure."""
        try:
            answer: Json = json.loads(self.stdout)
        except ValueError:
            said = self.stderr.decode(errors="replace").strip()
            raise BoxError(said or f"box ended with status {self.status} and no answer") from None
        for line in self.stderr.decode(errors="replace").splitlines():
            log.warning("%s", line)
        return answer

    def success(self) -> Json:
        return _checked(self.answer())

    def result(self) -> Result:
        """A command that fails is a result like any other."""
        answer = self.answer()
        return record(Result, answer if "exit_code" in answer else _checked(answer))

    def raise_trailing_failure(self) -> None:
        """For a command that prints bytes, and after them its failure if it has one."""
        start = self.stdout.rfind(b'{"ok":false')
        if self.status and start >= 0:
            Outcome(self.status, self.stdout[start:], self.stderr).success()


# An operation yields each run that it needs, is sent the outcome, and returns its value.
Steps = Generator[Invocation, Outcome, T]


def _file_of(content: bytes, files: contextlib.ExitStack) -> IO[bytes]:
    """Unlike a pipe, a file is whole even if this process dies, so box never takes half an input for all of it."""
    file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


class Child:
    """Whoever finds one of `pipes` readable calls `read`. Once there are none, box has ended."""

    def __init__(self, invocation: Invocation):
        self.pipes: dict[int, StreamName] = {}
        self._kept: dict[StreamName, list[bytes]] = {"stdout": [], "stderr": []}
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in self._kept}
        self._streams = invocation.streams
        self._files = contextlib.ExitStack()
        try:
            self._process = self._spawn(invocation)
        except BaseException as error:
            self._files.close()
            if isinstance(error, OSError) and error.errno == errno.E2BIG:
                hint = "give the data as input, or write it to a file"
                raise BoxError("the arguments and variables are more than Linux takes", "too_large", hint) from error
            raise

    def _spawn(self, invocation: Invocation) -> "subprocess.Popen[bytes]":
        passed = {}
        if invocation.script is not None:
            passed[_file_of(invocation.script, self._files).fileno()] = "--script=/dev/fd/"
        if invocation.streams:
            self._result = _file_of(b"", self._files)
            passed[self._result.fileno()] = "--result-fd="
        program, verb, *rest = invocation.argv
        process = subprocess.Popen(
            [program, verb, *(f"{flag}{fd}" for fd, flag in passed.items()), *rest],
            stdin=subprocess.DEVNULL if invocation.input is None else _file_of(invocation.input, self._files),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            pass_fds=tuple(passed),
            env=invocation.env,
            cwd=invocation.cwd,
            start_new_session=True,  # Ctrl-C is for the Python program to act on
        )
        assert process.stdout and process.stderr
        self.pipes = {process.stdout.fileno(): "stdout", process.stderr.fileno(): "stderr"}
        return process

    def read(self, pipe: int) -> Chunk | None:
        """Returns a piece of a command that streams, and keeps any other output for the outcome."""
        name, data = self.pipes[pipe], os.read(pipe, 1 << 16)
        if not data:
            del self.pipes[pipe]
        # If box fails before it has read its flags, the failure comes on stdout. It has then written no result.
        if not self._streams or (name == "stdout" and not self._kept[name]):
            self._kept[name].append(data)
        text = self._decoders[name].decode(data, final=not data) if self._streams else ""
        return Chunk(name, data, text) if self._streams and (data or text) else None

    def outcome(self) -> Outcome:
        status, stdout = self._process.wait(), b"".join(self._kept["stdout"])
        if self._streams:
            self._result.seek(0)
            stdout = self._result.read() or (stdout if status == 125 else b"")
        return Outcome(status, stdout, b"".join(self._kept["stderr"]))

    def terminate(self) -> None:
        """box passes TERM on to all of the command's processes, and ends once they have."""
        self._process.terminate()

    def close(self) -> None:
        """If box is still running, its command is killed with it."""
        self.pipes.clear()
        with self._files, self._process:
            self._process.kill()
