"""Gives a model box's tools, in one workspace."""

import json
import subprocess
from typing import Any


def schemas(form: str) -> Any:
    """The list for a request's `tools`. The form is a value of --format, such as "openai" or "anthropic"."""
    return json.loads(subprocess.check_output(["box", "tools", "--format", form]))


def call(workspace: str, tool: str, arguments: str | dict[str, Any]) -> Any:
    """Carries out a model's call. Hand the result back to the model even if "ok" is false."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    # The model chose the tool's name too, and after "--" it cannot pass for an option.
    command = ["box", "call", "--workspace", workspace, "--", tool]
    done = subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=False)
    return json.loads(done.stdout)
