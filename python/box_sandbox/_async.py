"""The classes for asyncio. Cancelling a task ends the command that it waits for."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from ._child import Child, Invocation, Steps
from ._operations import ProcessOperations, SandboxOperations
from ._results import Chunk, Result

P = ParamSpec("P")
T = TypeVar("T")


async def _readable(pipes: list[int]) -> int:
    loop = asyncio.get_running_loop()
    found: asyncio.Future[int] = loop.create_future()

    def on_ready(pipe: int) -> None:
        if not found.done():
            found.set_result(pipe)

    for pipe in pipes:
        loop.add_reader(pipe, on_ready, pipe)
    try:
        return await found
    finally:
        for pipe in pipes:
            loop.remove_reader(pipe)


async def _next_chunk(child: Child) -> Chunk | None:
    """None once box has ended."""
    while child.pipes:
        if chunk := child.read(await _readable(list(child.pipes))):
            return chunk
    return None


async def _end(child: Child) -> None:
    """A second cancellation cuts the wait short, and kills the command."""
    try:
        if child.pipes:
            child.terminate()
        while await _next_chunk(child):
            pass
    finally:
        child.close()


async def _carry_out(steps: Steps[T]) -> T:
    try:
        invocation = next(steps)
        while True:
            child = Child(invocation)
            try:
                await _next_chunk(child)
                outcome = child.outcome()
            finally:
                await _end(child)
            invocation = steps.send(outcome)
    except StopIteration as end:
        value: T = end.value
        return value


def _awaitable(operation: Callable[P, Steps[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(operation)
    async def method(*args: P.args, **keywords: P.kwargs) -> T:
        return await _carry_out(operation(*args, **keywords))

    return method


def _streaming(operation: Callable[P, Steps[Invocation]]) -> Callable[P, AsyncStream]:
    @functools.wraps(operation)
    def method(*args: P.args, **keywords: P.kwargs) -> AsyncStream:
        return AsyncStream(args[0], operation(*args, **keywords))

    return method


def _starting(
    operation: Callable[Concatenate[SandboxOperations, P], Steps[str]],
) -> Callable[Concatenate[SandboxOperations, P], Coroutine[Any, Any, AsyncProcess]]:
    @functools.wraps(operation)
    async def method(sandbox: SandboxOperations, /, *args: P.args, **keywords: P.kwargs) -> AsyncProcess:
        return AsyncProcess(sandbox, await _carry_out(operation(sandbox, *args, **keywords)))

    return method


class AsyncStream:
    """`Stream`, for `async with` and `async for`."""

    def __init__(self, sandbox: object, steps: Steps[Invocation]):
        self._sandbox = sandbox  # it would end if it were collected
        self._steps = steps
        self._child: Child | None = None
        self._result: Result | None = None

    async def __aenter__(self) -> AsyncStream:
        self._child = Child(await _carry_out(self._steps))
        return self

    async def __aexit__(self, *exception: object) -> None:
        if child := self._child:
            self._child = None
            await _end(child)

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        while not self._result:
            if not self._child:
                raise RuntimeError("a stream is read inside its `async with` block")
            if chunk := await _next_chunk(self._child):
                yield chunk
            else:
                self._result = self._child.outcome().result()

    async def wait(self) -> Result:
        """Drops the output that has not been read. The result has none."""
        async for _ in self:
            pass
        assert self._result
        return self._result


class AsyncProcess(ProcessOperations):
    """`Process`, with methods to await."""

    logs = _awaitable(ProcessOperations._logs)
    wait = _awaitable(ProcessOperations._wait)
    write = _awaitable(ProcessOperations._write)
    kill = _awaitable(ProcessOperations._kill)


class AsyncSandbox(SandboxOperations):
    """`Sandbox`, with methods to await."""

    open = _awaitable(SandboxOperations._open)
    stop = _awaitable(SandboxOperations._stop)
    info = _awaitable(SandboxOperations._info)
    publish = _awaitable(SandboxOperations._publish)
    ports = _awaitable(SandboxOperations._ports)
    exec = _awaitable(SandboxOperations._exec)
    read = _awaitable(SandboxOperations._read)
    read_bytes = _awaitable(SandboxOperations._read_bytes)
    write = _awaitable(SandboxOperations._write)
    edit = _awaitable(SandboxOperations._edit)
    glob = _awaitable(SandboxOperations._glob)
    grep = _awaitable(SandboxOperations._grep)
    tools = _awaitable(SandboxOperations._tools)
    call = _awaitable(SandboxOperations._call)
    skills = _awaitable(SandboxOperations._skills)
    skills_prompt = _awaitable(SandboxOperations._skills_prompt)
    install_skill = _awaitable(SandboxOperations._install_skill)
    activate_skill = _awaitable(SandboxOperations._activate_skill)
    checkpoint = _awaitable(SandboxOperations._checkpoint)
    checkpoints = _awaitable(SandboxOperations._checkpoints)
    changes = _awaitable(SandboxOperations._changes)
    restore = _awaitable(SandboxOperations._restore)
    stream = _streaming(SandboxOperations._stream)
    start = _starting(SandboxOperations._start)

    async def close(self) -> None:
        """Ends the sandbox, unless its session was named. That goes on even if the task is cancelled."""
        await asyncio.shield(_carry_out(self._close()))

    async def __aenter__(self) -> AsyncSandbox:
        try:
            await self.open()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
