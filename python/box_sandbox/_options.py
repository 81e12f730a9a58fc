"""Keywords, and the flags that they stand for."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

Path = str | os.PathLike[str]
Several = str | Sequence[str]
Environment = Mapping[str, str | None]


class Options(TypedDict, total=False):
    """The flags of box-exec(1) and box-call(1), with `_` for `-`. A list repeats its flag, and None leaves it out."""

    session: str | None
    workspace: Path | None
    backend: str | None
    profile: str | None
    image: str | None
    writable_root: bool
    memory: int | None
    cpus: float | None
    pids: int | None
    disk: int | None
    network: Literal["off", "public", "on"] | None
    allow_host: Several | None
    secret: Several | None
    publish: int | str | Sequence[int | str] | None
    mount: Path | Sequence[Path] | None
    protect: Several | None
    unprotect: Several | None
    no_toolchains: bool
    checkpoint: bool
    skill: Several | None
    timeout: float | None
    workdir: Path | None
    env: Environment | None
    config: Path | None
    tenant: str | None
    no_log: bool
    only: Several | None
    tools: Several | None
    edit_skills: bool
    max_output: int | None


# Not every command takes every flag.
GENERAL = frozenset({"config", "tenant", "no_log"})
FOR_READING = GENERAL | {"session", "workspace", "profile", "protect", "unprotect"}
FOR_WRITING = FOR_READING | {"checkpoint"}
FOR_EXEC = Options.__optional_keys__ - {"only", "tools", "edit_skills", "max_output"}
FOR_CALLS = Options.__optional_keys__ - {"skill"}


def flags(**keywords: object) -> list[str]:
    """Each value is joined to its flag, so that none can pass for another flag."""
    words = []
    for keyword, value in keywords.items():
        flag = "--" + keyword.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [f"{flag}={each}" for each in _values(keyword, value)]
    return words


def with_values(own: Mapping[bytes, bytes], env: Environment | None) -> dict[bytes, bytes]:
    """box's environment, with the values of `env`. Any user could read them on a command line.

    The prefix keeps a command's PATH or LD_PRELOAD from acting on box itself.
    """
    given = {os.fsencode(f"BOX_ENV_{name}"): value for name, value in (env or {}).items()}
    kept = {name: value for name, value in own.items() if name not in given}
    return kept | {name: os.fsencode(str(value)) for name, value in given.items() if value is not None}


def _values(keyword: str, value: object) -> list[str]:
    if isinstance(value, Mapping):
        if keyword != "env":
            raise TypeError(f"{keyword} takes text or a list, not a mapping")
        if any("=" in name for name in value):
            raise ValueError("the name of a variable cannot hold '='")
        return list(value)
    if keyword == "env":
        raise TypeError("env takes a mapping")
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    texts = [os.fsdecode(item) if isinstance(item, bytes | os.PathLike) else str(item) for item in items]
    return [",".join(texts)] if keyword in ("only", "tools") else texts
