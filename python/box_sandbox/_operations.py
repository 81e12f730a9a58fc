"""Each operation, written once as the runs of `box` that it takes. _sync.py and _async.py carry them out."""

from __future__ import annotations

import json
import math
import os
import subprocess
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._child import Invocation, Steps, log
from ._locate import find_box
from ._options import (
    FOR_CALLS,
    FOR_EXEC,
    FOR_READING,
    FOR_WRITING,
    GENERAL,
    Environment,
    Options,
    Path,
    Several,
    flags,
    with_values,
)
from ._results import BoxError, Json, Logs, Port, Result, record

if TYPE_CHECKING:
    from typing_extensions import Unpack

Command = str | Sequence[Path]

LONGEST_ARGUMENT = 100_000  # Linux takes 128 KiB
YEAR_SEC = 365 * 86400


def _encoded(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _still_there(directory: str) -> str:
    """A sandbox must be able to end after the directory that it was made in has gone."""
    return directory if os.path.isdir(directory) else "/"


def _stop_abandoned(stop: Invocation, owner: int) -> None:
    if os.getpid() == owner:
        subprocess.run(stop.argv, env=stop.env, cwd=_still_there(stop.cwd), capture_output=True, check=False)


class SandboxOperations:
    def __init__(self, **options: Unpack[Options]):
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {min(unknown)!r}")
        named = options.get("session")
        self.session: str = f"python-{os.urandom(8).hex()}" if named is None else named
        self._owner = os.getpid() if named is None else None  # a forked child has only a copy
        self._flags = {key: flags(**{key: value}) for key, value in {**options, "session": self.session}.items()}
        self._box, self._cwd, self._env = find_box(), os.getcwd(), with_values(os.environb, options.get("env"))
        if self._owner:
            self._env[b"BOX_OWNER_PID"] = b"%d" % self._owner
            self._env[b"BOX__SESSION_TTL_SEC"] = b"%d" % YEAR_SEC
        self._opened = self._closed = False
        self._finalizer: weakref.finalize[Any, Any] | None = None

    def _invocation(self, verb: str, keywords: frozenset[str], *words: Path, input: bytes | None = None) -> Invocation:
        shared = [flag for keyword, given in self._flags.items() if keyword in keywords for flag in given]
        argv = [self._box, *verb.split(), *shared, "--json", *map(os.fsdecode, words)]
        return Invocation(argv, self._env, self._cwd, input)

    def _ask(self, verb: str, keywords: frozenset[str], *words: Path, input: bytes | None = None) -> Steps[Json]:
        yield from self._open()
        return (yield self._invocation(verb, keywords, *words, input=input)).success()

    def _stopping(self) -> Invocation:
        invocation = self._invocation("session stop", GENERAL, "--", self.session)
        invocation.cwd = _still_there(invocation.cwd)
        return invocation

    # The session

    def _open(self) -> Steps[None]:
        """Starts the sandbox now, so that a wrong option is reported here. Any other method would start it too."""
        if self._closed:
            raise BoxError("the sandbox has been closed", "session_not_found", "make a new one")
        if self._owner and not self._finalizer:
            self._finalizer = weakref.finalize(self, _stop_abandoned, self._stopping(), self._owner)
        if not self._opened:
            first = (yield self._invocation("exec", FOR_EXEC, "--no-stdin", "--", "true")).result()
            self._opened = True
            if first.details.get("restarted"):
                log.warning("the session %r was restarted: its processes, /tmp and $HOME are gone", self.session)
            if missed := [limit for limit in first.unenforced if self._flags.get(limit)]:
                log.warning("the %s backend does not enforce: %s", first.details["backend"], ", ".join(missed))

    def _close(self) -> Steps[None]:
        """Ends the sandbox, unless its session was named."""
        if self._finalizer and self._finalizer.alive and os.getpid() == self._owner:
            yield from self._stop()
        self._closed = True

    def _stop(self) -> Steps[None]:
        """Ends the sandbox and all that runs in it, even if its session was named. The workspace stays."""
        self._closed = True
        outcome = yield self._stopping()
        if self._finalizer:
            self._finalizer.detach()
        try:
            outcome.success()
        except BoxError as error:
            if error.code != "session_not_found":
                raise

    def _info(self) -> Steps[Json]:
        """The settings, what is enforced, the mounts, the ports and the processes, as `box session show` has them."""
        try:
            return (yield from self._ask("session show", GENERAL, "--", self.session))
        except BoxError as error:
            if error.code != "session_not_found":
                raise
        self._opened = False  # it has idled out
        return (yield from self._ask("session show", GENERAL, "--", self.session))

    def _publish(self, port: int | str) -> Steps[Port]:
        """Opens a port of the sandbox on this machine. It is a number, or "[[ADDRESS:]HOSTPORT:]PORT"."""
        yield from self._info()  # only a running session takes a port
        answer = yield from self._ask("session publish", GENERAL, "--", self.session, str(port))
        inner = int(str(port).rpartition(":")[2])
        return [record(Port, each) for each in answer["ports"] if each["port"] == inner][-1]

    def _ports(self) -> Steps[list[Port]]:
        """The ports that are published."""
        return [record(Port, each) for each in (yield from self._info()).get("ports", [])]

    # Commands

    def _command(self, command: Command, input: str | bytes | None, **keywords: Any) -> Steps[Invocation]:
        yield from self._open()
        invocation = self._invocation("exec", FOR_EXEC, *flags(no_stdin=input is None, **keywords))
        if keywords["env"]:
            invocation.env = with_values(self._env, keywords["env"])
        invocation.input = None if input is None else _encoded(input)
        if not isinstance(command, str):
            invocation.argv += ["--", *map(os.fsdecode, command)]
        elif len(text := os.fsencode(command)) > LONGEST_ARGUMENT:
            invocation.script = text
        else:
            invocation.argv += ["--command", command]
        return invocation

    def _exec(
        self,
        command: Command,
        *,
        input: str | bytes | None = None,
        timeout: float | None = None,
        workdir: Path | None = None,
        env: Environment | None = None,
        tty: bool = False,
    ) -> Steps[Result]:
        """Runs text with /bin/sh, or a list as a program and its arguments. A failure or a timeout is a result."""
        invocation = yield from self._command(command, input, timeout=timeout, workdir=workdir, env=env, tty=tty)
        return (yield invocation).result()

    def _stream(
        self,
        command: Command,
        *,
        input: str | bytes | None = None,
        timeout: float | None = None,
        workdir: Path | None = None,
        env: Environment | None = None,
        tty: bool = False,
    ) -> Steps[Invocation]:
        """Like `exec`, but gives all of the output as it comes. Leaving the `with` block ends the command."""
        invocation = yield from self._command(command, input, timeout=timeout, workdir=workdir, env=env, tty=tty)
        invocation.streams = True
        return invocation

    def _start(
        self,
        command: Command,
        *,
        name: str | None = None,
        timeout: float | None = None,
        workdir: Path | None = None,
        env: Environment | None = None,
        tty: bool = False,
    ) -> Steps[str]:
        """Leaves a command running in the background."""
        name = os.urandom(4).hex() if name is None else name
        keywords = {"detach": name, "timeout": timeout, "workdir": workdir, "env": env, "tty": tty}
        (yield (yield from self._command(command, None, **keywords))).success()
        return name

    # Files

    def _read_bytes(self, path: Path) -> Steps[bytes]:
        """All of a file."""
        yield from self._open()
        outcome = yield self._invocation("fs read", FOR_READING, "--bytes", "--", path)
        outcome.raise_trailing_failure()
        if outcome.status:
            raise BoxError(f"box ended with status {outcome.status} while it read {os.fspath(path)}")
        return outcome.stdout

    def _read(self, path: Path, *, encoding: str = "utf-8") -> Steps[str]:
        """All of a file as text, with its line ends as they are."""
        content = yield from self._read_bytes(path)
        try:
            return content.decode(encoding)
        except UnicodeDecodeError as error:
            message = f"{os.fspath(path)} is not in {encoding}, at byte {error.start}"
            raise BoxError(message, "bad_encoding", "give its encoding, or use read_bytes") from error

    def _write(self, path: Path, content: str | bytes, *, append: bool = False) -> Steps[None]:
        """Replaces a file in one step or adds to it, and makes missing directories. Text is written as UTF-8."""
        yield from self._ask("fs write", FOR_WRITING, *flags(append=append), "--", path, input=_encoded(content))

    def _edit(self, path: Path, old: str, new: str, *, all: bool = False) -> Steps[None]:
        """Replaces a passage, which must occur once unless `all` is set."""
        request = {"path": os.fspath(path), "old_string": old, "new_string": new, "replace_all": all}
        yield from self._ask("call edit", FOR_WRITING, input=json.dumps(request).encode())

    def _glob(self, pattern: str, path: Path = ".", *, no_skip: bool = False) -> Steps[list[str]]:
        """The paths that match, at any depth unless the pattern starts with "./"."""
        answer = yield from self._ask("fs glob", FOR_READING, *flags(no_skip=no_skip), "--", pattern, path)
        return list(answer["matches"])

    def _grep(
        self,
        pattern: str,
        path: Path = ".",
        *,
        include: Several | None = None,
        ignore_case: bool = False,
        fixed_strings: bool = False,
        no_skip: bool = False,
    ) -> Steps[list[Json]]:
        """The lines that match, each with its "file", "line" and "content"."""
        words = flags(include=include, ignore_case=ignore_case, fixed_strings=fixed_strings, no_skip=no_skip)
        return list((yield from self._ask("fs grep", FOR_READING, *words, "--", pattern, path))["matches"])

    # A model's tools

    def _tools(self, format: str = "mcp") -> Steps[list[Json]]:
        """The tools' schemas, for "mcp", "openai", "openai-responses", "anthropic" or "gemini"."""
        return list((yield from self._ask("tools", FOR_CALLS, *flags(format=format)))["tools"])

    def _call(self, tool: str, arguments: str | Mapping[str, Any]) -> Steps[Json]:
        """Carries out a model's call. A failure is returned and not raised, since the model is to read it."""
        yield from self._open()
        text = arguments if isinstance(arguments, str) else json.dumps(dict(arguments))
        request = text.encode(errors="surrogatepass")
        return (yield self._invocation("call", FOR_CALLS, "--", tool, input=request)).answer()

    # Skills

    def _skills(self) -> Steps[list[Json]]:
        """The installed skills, each with its "name" and "description"."""
        return list((yield from self._ask("skill list", GENERAL))["skills"])

    def _skills_prompt(self) -> Steps[str]:
        """The catalogue of skills for a system prompt."""
        return str((yield from self._ask("skill prompt", GENERAL | {"only"}))["prompt"])

    def _install_skill(self, source: Path, *, only: Several | None = None, force: bool = False) -> Steps[list[Json]]:
        """Installs the skills of a directory, an archive, a URL or "owner/repo", for every sandbox of the tenant."""
        answer = yield from self._ask("skill install", GENERAL, *flags(only=only, force=force), "--", source)
        return list(answer["skills"])

    def _activate_skill(self, name: str) -> Steps[Json]:
        """Mounts a skill in the sandbox, and gives its "instructions", "files" and "mount_path"."""
        return (yield from self._ask("skill activate", FOR_READING | {"only"}, "--", name))

    # Checkpoints

    def _ask_checkpoint(self, verb: str, *words: Path) -> Steps[Json]:
        workspace = (yield from self._info())["workspace"]
        answer = yield from self._ask(f"checkpoint {verb}", GENERAL, *flags(workspace=workspace), *words)
        _warn_of_gaps(verb, answer)
        return answer

    def _checkpoint(self, message: str | None = None, *, exclude: Several | None = None) -> Steps[str]:
        """Saves the workspace, and returns the checkpoint's id."""
        return str((yield from self._ask_checkpoint("save", *flags(message=message, exclude=exclude)))["id"])

    def _checkpoints(self) -> Steps[list[Json]]:
        """The workspace's checkpoints, oldest first, each with its "id" and "message"."""
        return list((yield from self._ask_checkpoint("list"))["checkpoints"])

    def _changes(self, since: str | None = None) -> Steps[list[Json]]:
        """Each "path" that differs from a checkpoint, by default the latest, and its "change"."""
        return list((yield from self._ask_checkpoint("diff", *_checkpoint_id(since)))["changes"])

    def _restore(self, checkpoint: str | None = None, *paths: Path) -> Steps[Json]:
        """Puts back the workspace, or these paths. "undo" is the id of a checkpoint that takes the restore back."""
        return (yield from self._ask_checkpoint("restore", *_checkpoint_id(checkpoint), "--", *paths))


def _warn_of_gaps(verb: str, answer: Json) -> None:
    """With --json, box puts these in its answer and not on stderr."""
    for each in answer.get("skipped", []):
        if each["reason"] != "repository":
            log.warning("checkpoint %s left out %r (%s)", verb, each["path"], each["reason"])
    for path in answer.get("changing", []):
        log.warning("%r changed while it was saved, so it may not be consistent", path)
    if "warning" in answer:
        log.warning("%s", answer["warning"])


def _checkpoint_id(text: str | None) -> list[str]:
    """An id comes before the "--", where it could pass for a flag."""
    if text is not None and text.startswith("-"):
        raise BoxError(f"{text!r} is not the id of a checkpoint", "bad_argument")
    return [] if text is None else [text]


class ProcessOperations:
    def __init__(self, sandbox: SandboxOperations, name: str):
        self._sandbox = sandbox
        self.name = name

    def _invocation(self, verb: str, *words: str, input: bytes | None = None) -> Invocation:
        names = ("--", self._sandbox.session, self.name)
        return self._sandbox._invocation(f"session {verb}", GENERAL, *words, *names, input=input)

    def _logs(self, offset: int = 0, *, wait: float = 0) -> Steps[Logs]:
        """The output from `offset` on. If there is none yet, waits for some, up to `wait` rounded up to seconds."""
        return record(Logs, (yield self._invocation("logs", *flags(offset=offset, wait=math.ceil(wait)))).success())

    def _wait(self, timeout: float | None = None) -> Steps[Logs]:
        """Waits for the end, or for `timeout` rounded up to whole seconds. `running` tells which came first."""
        words = flags(follow=True, wait=None if timeout is None else math.ceil(timeout))
        return record(Logs, (yield self._invocation("logs", *words)).success())

    def _write(self, content: str | bytes) -> Steps[None]:
        """Sends this to the process's standard input, which stays open."""
        # To attach to a process that has ended is no failure for box.
        if not (yield from self._logs()).running:
            raise BoxError(f"the process {self.name!r} has ended", "process_conflict", "`logs` has its exit code")
        (yield self._invocation("attach", input=_encoded(content))).raise_trailing_failure()

    def _kill(self) -> Steps[None]:
        """Ends the process and all that it started, and forgets its name and output."""
        (yield self._invocation("kill")).success()
