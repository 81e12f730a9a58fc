"""The sandbox provider "box" for Inspect, which finds it through the package's entry point."""

from __future__ import annotations

import os
import shlex
import tempfile
from typing import Any, ClassVar, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from . import AsyncSandbox, BoxError, Result, find_box
from ._adapting import TRANSFER_TIMEOUT_SEC, Output, check_transfer, explanation, read_command, write_command

CANNOT_RUN = 126
LONGEST_ERROR = 1 << 16
# Half of limits.max_sessions, which leaves room for a second evaluation.
SAMPLES_AT_ONCE = 32
# A command can leave a tree that is unreadable, or too deep for shutil.rmtree.
REMOVE = 'rm -rf "$0" 2>/dev/null || { chmod -R u+rwX "$0" && rm -rf "$0"; }'


class BoxConfig(BaseModel, frozen=True, extra="forbid"):
    """The keywords of `Sandbox` for each sample. The evaluation's own toolchains are hidden unless asked for."""

    config: str | None = None
    backend: str | None = None
    profile: str | None = None
    image: str | None = None
    writable_root: bool = False
    memory: int | None = None
    cpus: float | None = None
    pids: int | None = None
    disk: int | None = None
    network: Literal["off", "public", "on"] | None = None
    allow_host: tuple[str, ...] = ()
    secret: tuple[str, ...] = ()
    mount: tuple[str, ...] = ()
    skill: tuple[str, ...] = ()
    no_toolchains: bool = True


@sandboxenv(name="box")
class BoxSandboxEnvironment(SandboxEnvironment):
    """One sample's sandbox, with an empty workspace of its own."""

    _live: ClassVar[set[BoxSandboxEnvironment]] = set()

    def __init__(self, config: BoxConfig):
        super().__init__()
        self._config = config
        self._user_names: list[str] = []
        find_box()  # before there is a directory to remove
        self._directory = tempfile.mkdtemp(prefix="box-inspect-")
        self.workspace = f"{self._directory}/workspace"
        os.mkdir(self.workspace)
        self.sandbox = AsyncSandbox(workspace=self.workspace, **config.model_dump())
        self._live.add(self)

    @classmethod
    def default_concurrency(cls) -> int:
        return SAMPLES_AT_ONCE

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BoxConfig:
        return BoxConfig(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if isinstance(config, str):
            config = BoxConfig(config=os.path.abspath(config))
        environment = cls(BoxConfig.model_validate(config or {}))
        try:
            await environment.sandbox.open()
        except BaseException:
            await environment._remove()
            raise
        return {"default": environment}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._remove()

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        while cls._live:
            environment = cls._live.pop()
            if cleanup:
                await environment._remove()
            else:
                await environment.sandbox.close()
                print(f"box kept a sample's files in {environment._directory}")

    async def _remove(self) -> None:
        self._live.discard(self)
        with anyio.CancelScope(shield=True):
            try:
                await self.sandbox.close()
            finally:
                await anyio.run_process(["/bin/sh", "-c", REMOVE, self._directory])

    async def _run(self, command: list[str], limit: int, user: str | None, **keywords: Any) -> tuple[Result, Output]:
        await self._require_user(user)
        output = Output(limit)
        try:
            async with self.sandbox.stream(command, **keywords) as stream:
                async for chunk in stream:
                    output.add(chunk)
                return await stream.wait(), output
        except BoxError as error:
            raise SandboxUnavailableError(str(error)) from error

    async def _require_user(self, user: str | None) -> None:
        if user is None:
            return
        if not self._user_names:
            self._user_names = (await self.exec(["/bin/sh", "-c", "id -u; id -un"])).stdout.split()
        if user not in self._user_names:
            raise SandboxUserUnsupportedError(
                f"box cannot act as {user!r}: a sandbox has one user, which is root only with writable_root"
            )

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        result, output = await self._run(cmd, limit, user, input=input, workdir=cwd, env=env, timeout=timeout)
        stdout, stderr = output.text("stdout"), output.text("stderr")
        if result.exit_code is None:
            raise SandboxTimeoutError(f"Command timed out after {timeout} seconds", stdout + stderr, reason="command")
        if result.exit_code == CANNOT_RUN and stderr.startswith(f"box: cannot run {cmd[0]}: Permission denied"):
            raise PermissionError(stderr.strip())
        return ExecResult(result.ok, result.exit_code, stdout, stderr + explanation(result))

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        command = write_command(file)
        result, output = await self._run(command, LONGEST_ERROR, user, input=contents, timeout=TRANSFER_TIMEOUT_SEC)
        check_transfer(file, result, output.text("stderr"))

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        command = read_command(file, limit)
        result, output = await self._run(command, limit + LONGEST_ERROR, user, timeout=TRANSFER_TIMEOUT_SEC)
        check_transfer(file, result, output.text("stderr"))
        if len(content := output.data("stdout")) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        await self._require_user(user)
        config = [f"--config={self._config.config}"] if self._config.config else []
        command = shlex.join([find_box(), "shell", *config, f"--session={self.sandbox.session}"])
        return SandboxConnection(type="box", command=command)

    def default_polling_interval(self) -> float:
        return 0.2
