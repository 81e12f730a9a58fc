"""The classes that block. Several threads may use one sandbox."""

from __future__ import annotations

import functools
import select
from collections.abc import Callable, Iterator
from typing import Concatenate, ParamSpec, TypeVar

from ._child import Child, Invocation, Steps
from ._operations import ProcessOperations, SandboxOperations
from ._results import Chunk, Result

P = ParamSpec("P")
T = TypeVar("T")


def _next_chunk(child: Child) -> Chunk | None:
    """None once box has ended."""
    while child.pipes:
        poll = select.poll()
        for pipe in child.pipes:
            poll.register(pipe, select.POLLIN)
        if chunk := child.read(poll.poll()[0][0]):
            return chunk
    return None


def _end(child: Child) -> None:
    try:
        if child.pipes:
            child.terminate()
        while _next_chunk(child):
            pass
    finally:
        child.close()


def _carry_out(steps: Steps[T]) -> T:
    try:
        invocation = next(steps)
        while True:
            child = Child(invocation)
            try:
                _next_chunk(child)
                outcome = child.outcome()
            finally:
                _end(child)
            invocation = steps.send(outcome)
    except StopIteration as end:
        value: T = end.value
        return value


def _blocking(operation: Callable[P, Steps[T]]) -> Callable[P, T]:
    @functools.wraps(operation)
    def method(*args: P.args, **keywords: P.kwargs) -> T:
        return _carry_out(operation(*args, **keywords))

    return method


def _streaming(operation: Callable[P, Steps[Invocation]]) -> Callable[P, Stream]:
    @functools.wraps(operation)
    def method(*args: P.args, **keywords: P.kwargs) -> Stream:
        return Stream(args[0], operation(*args, **keywords))

    return method


def _starting(
    operation: Callable[Concatenate[SandboxOperations, P], Steps[str]],
) -> Callable[Concatenate[SandboxOperations, P], Process]:
    @functools.wraps(operation)
    def method(sandbox: SandboxOperations, /, *args: P.args, **keywords: P.kwargs) -> Process:
        return Process(sandbox, _carry_out(operation(sandbox, *args, **keywords)))

    return method


class Stream:
    """A command that runs for the length of a `with` block. Iterating gives its output, and `wait` its result."""

    def __init__(self, sandbox: object, steps: Steps[Invocation]):
        self._sandbox = sandbox  # it would end if it were collected
        self._steps = steps
        self._child: Child | None = None
        self._result: Result | None = None

    def __enter__(self) -> Stream:
        self._child = Child(_carry_out(self._steps))
        return self

    def __exit__(self, *exception: object) -> None:
        if child := self._child:
            self._child = None
            _end(child)

    def __iter__(self) -> Iterator[Chunk]:
        while not self._result:
            if not self._child:
                raise RuntimeError("a stream is read inside its `with` block")
            if chunk := _next_chunk(self._child):
                yield chunk
            else:
                self._result = self._child.outcome().result()

    def wait(self) -> Result:
        """Drops the output that has not been read. The result has none."""
        for _ in self:
            pass
        assert self._result
        return self._result


class Process(ProcessOperations):
    """A command in the background. `Process(sandbox, name)` finds one that was started earlier."""

    logs = _blocking(ProcessOperations._logs)
    wait = _blocking(ProcessOperations._wait)
    write = _blocking(ProcessOperations._write)
    kill = _blocking(ProcessOperations._kill)


class Sandbox(SandboxOperations):
    """A session of box. Unless `session` names it, it ends when it is closed, or else with this process."""

    open = _blocking(SandboxOperations._open)
    stop = _blocking(SandboxOperations._stop)
    info = _blocking(SandboxOperations._info)
    publish = _blocking(SandboxOperations._publish)
    ports = _blocking(SandboxOperations._ports)
    exec = _blocking(SandboxOperations._exec)
    read = _blocking(SandboxOperations._read)
    read_bytes = _blocking(SandboxOperations._read_bytes)
    write = _blocking(SandboxOperations._write)
    edit = _blocking(SandboxOperations._edit)
    glob = _blocking(SandboxOperations._glob)
    grep = _blocking(SandboxOperations._grep)
    tools = _blocking(SandboxOperations._tools)
    call = _blocking(SandboxOperations._call)
    skills = _blocking(SandboxOperations._skills)
    skills_prompt = _blocking(SandboxOperations._skills_prompt)
    install_skill = _blocking(SandboxOperations._install_skill)
    activate_skill = _blocking(SandboxOperations._activate_skill)
    checkpoint = _blocking(SandboxOperations._checkpoint)
    checkpoints = _blocking(SandboxOperations._checkpoints)
    changes = _blocking(SandboxOperations._changes)
    restore = _blocking(SandboxOperations._restore)
    close = _blocking(SandboxOperations._close)
    stream = _streaming(SandboxOperations._stream)
    start = _starting(SandboxOperations._start)

    def __enter__(self) -> Sandbox:
        try:
            self.open()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
