"""Makes LangBot spawn box as its runtime. `box langbot run` puts this file on PYTHONPATH, so Python runs it first."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
import types

RUNTIME_ARGUMENTS = ["-m", "langbot_plugin.cli.__init__", "box"]
CONNECTOR = "langbot.pkg.box.connector"


def become_box(flags: list[str]) -> None:
    program = os.environ.get("BOX_LANGBOT_PROGRAM", "")
    try:
        os.execv(program, [program, "serve", *flags])
    except (OSError, ValueError) as error:
        # Python goes on after an exception here, and would start the runtime that the operator did not want.
        print(f"box: cannot run {program!r} as LangBot's runtime: {error}", file=sys.stderr, flush=True)
        os._exit(125)


def free_port(preferred: int) -> int:
    """LangBot would send its MCP servers' traffic to whoever holds the port, such as another LangBot's runtime."""
    import socket  # not at the top, which every Python of the command runs

    try:
        probe = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return int(probe.getsockname()[1])


class SpawningConnector(importlib.machinery.SourceFileLoader):
    """Loads LangBot's Box connector, and hides from it alone each reason to connect elsewhere instead of spawning.

    Those are a container, --standalone-box and a configured endpoint. An environment variable could blank the last,
    but LangBot saves such overrides in its config file.
    """

    def exec_module(self, module: types.ModuleType) -> None:
        super().exec_module(module)
        plain_machine = types.SimpleNamespace(**vars(module.platform))
        plain_machine.get_platform = lambda: sys.platform
        plain_machine.use_websocket_to_connect_box_runtime = lambda: False
        vars(module).update(platform=plain_machine, _get_runtime_endpoint=lambda _config: "")
        vars(module)["_DEFAULT_PORT"] = free_port(vars(module)["_DEFAULT_PORT"])


class ConnectorFinder:
    def find_spec(self, name: str, path: list[str] | None, _target: object) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == CONNECTOR else None
        if spec and spec.origin:
            spec.loader = SpawningConnector(name, spec.origin)
        return spec


def run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec and spec.loader:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


# A Python too old for LangBot has no orig_argv.
if getattr(sys, "orig_argv", [])[1:4] == RUNTIME_ARGUMENTS:
    become_box(sys.orig_argv[4:])
sys.meta_path.insert(0, ConnectorFinder())  # type: ignore[arg-type]
run_the_hidden_sitecustomize()
