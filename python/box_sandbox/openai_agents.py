"""box's tools for the OpenAI Agents SDK."""

import json
from typing import Any

from agents import FunctionTool, Tool, ToolOutputImage, ToolOutputText
from agents.tool_context import ToolContext

from . import AsyncSandbox
from ._results import Json


async def function_tools(sandbox: AsyncSandbox) -> list[Tool]:
    """The tools that the sandbox's keywords allow, for an `Agent`. A call that fails is an answer to the model."""
    return [_tool(sandbox, schema) for schema in await sandbox.tools("openai-responses")]


def _tool(sandbox: AsyncSandbox, schema: Json) -> FunctionTool:
    async def invoke(_: ToolContext[Any], arguments: str) -> str | list[ToolOutputText | ToolOutputImage]:
        result = await sandbox.call(schema["name"], arguments or "{}")
        image = result.pop("data", None) if "mime_type" in result else None
        text = json.dumps(result, ensure_ascii=False)
        if image is None:
            return text
        return [ToolOutputText(text=text), ToolOutputImage(image_url=f"data:{result['mime_type']};base64,{image}")]

    return FunctionTool(schema["name"], schema["description"], schema["parameters"], invoke, strict_json_schema=False)
