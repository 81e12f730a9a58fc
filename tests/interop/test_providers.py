"""`box tools --format` against the types in each provider's own SDK. No provider's service is asked."""

import subprocess

import pytest

import peers
from harness import PATIENCE

pytestmark = pytest.mark.users("user")

# Installed on import, while there still is a network.
PYTHON = peers.python_with("openai==3.76.1", "anthropic==2.25.0", "google-genai==3.12.0")

CHECK = """
import importlib, json, sys, pydantic
kind = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
tools = json.load(sys.stdin)
assert tools
for tool in tools:
    pydantic.TypeAdapter(kind).validate_python(tool, extra="forbid")
"""

TYPES = {
    "openai": ("openai.types.chat", "ChatCompletionFunctionToolParam"),
    "openai-responses": ("openai.types.responses", "FunctionToolParam"),
    "anthropic": ("anthropic.types", "ToolParam"),
    "gemini": ("google.genai.types", "Tool"),
}


def check(form, tools):
    argv = [PYTHON, "-W", "error::UserWarning", "-c", CHECK, *TYPES[form]]
    return subprocess.run(argv, input=tools, capture_output=True, text=True, timeout=PATIENCE, check=False)


@pytest.mark.parametrize("form", TYPES)
def test_the_sdk_takes_its_own_form_and_not_another(box, form):
    done = check(form, box.out("tools", "--format", form))
    assert done.returncode == 0, done.stderr
    assert "ValidationError" in check(form, box.out("tools")).stderr
