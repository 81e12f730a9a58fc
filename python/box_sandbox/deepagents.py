"""A sandbox backend for LangChain's Deep Agents."""

from __future__ import annotations

import errno
import os
from typing import TYPE_CHECKING

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from . import AsyncSandbox, BoxError, Options, Result, Sandbox
from ._adapting import TRANSFER_TIMEOUT_SEC, Output, check_transfer, explanation, read_command, write_command
from ._operations import LONGEST_ARGUMENT, YEAR_SEC, Command

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_TIMEOUT_SEC = 120
LARGEST_DOWNLOAD = 256 << 20
TIMED_OUT = 124
ERRORS = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
}


def _with_one_stream(command: str) -> Command:
    """Models write for bash. Only /bin/sh can be given text that is too long for an argument."""
    if len(os.fsencode(command)) > LONGEST_ARGUMENT:
        return f"exec 2>&1; {command}"
    return ["/bin/sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$1" 2>&1', "sh", command]


def _response(result: Result) -> ExecuteResponse:
    output = result.stdout + result.stderr + explanation(result)
    return ExecuteResponse(output, TIMED_OUT if result.timed_out else result.exit_code, result.stdout_truncated)


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path


class BoxBackend(BaseSandbox):
    """Takes the keywords of `Sandbox`, and starts one, which is `sandbox`."""

    def __init__(self, **options: Unpack[Options]):
        self._default_timeout = options.get("timeout") or DEFAULT_TIMEOUT_SEC
        options["timeout"] = None
        self.sandbox = Sandbox(**options)
        self.sandbox.open()
        # The inherited aexecute uses a thread, whose command would outlive a cancelled task.
        options["session"] = self.sandbox.session
        self._async_sandbox = AsyncSandbox(**options)

    def __enter__(self) -> BoxBackend:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.sandbox.close()

    @property
    def id(self) -> str:
        return self.sandbox.session

    def _timeout(self, asked: int | None) -> float:
        """To Deep Agents, 0 means no limit."""
        return self._default_timeout if asked is None else asked or YEAR_SEC

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return _response(self.sandbox.exec(_with_one_stream(command), timeout=self._timeout(timeout)))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        self.sandbox.open()  # it raises after close, where the other would start the session again
        return _response(await self._async_sandbox.exec(_with_one_stream(command), timeout=self._timeout(timeout)))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not _is_valid(path):
            return FileUploadResponse(path, error="invalid_path")
        try:
            result = self.sandbox.exec(write_command(path), input=content, timeout=TRANSFER_TIMEOUT_SEC)
            check_transfer(path, result, result.stderr)
        except (OSError, BoxError) as error:
            return FileUploadResponse(path, error=_name_of(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, content=self._read_bytes(path))
        except (OSError, BoxError) as error:
            return FileDownloadResponse(path, error=_name_of(error))

    def _read_bytes(self, path: str) -> bytes:
        output = Output(LARGEST_DOWNLOAD + 1)
        with self.sandbox.stream(read_command(path, LARGEST_DOWNLOAD), timeout=TRANSFER_TIMEOUT_SEC) as stream:
            for chunk in stream:
                output.add(chunk)
            check_transfer(path, stream.wait(), output.text("stderr"))
        if len(content := output.data("stdout")) > LARGEST_DOWNLOAD:
            raise OSError(errno.EFBIG, f"larger than {LARGEST_DOWNLOAD >> 20} MiB", path)
        return content


def _name_of(error: Exception) -> str:
    return next((name for kind, name in ERRORS.items() if isinstance(error, kind)), str(error))
