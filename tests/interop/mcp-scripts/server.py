"""A stdio server made with the official Python SDK, 1.x or 2.x. It has the fixtures that conformance asks for."""

import asyncio
import base64
import os

from mcp.types import AudioContent, Completion, EmbeddedResource, ImageContent, TextContent

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("python-sdk")
content_tool = server.tool(structured_output=False)
DATA = base64.b64encode(bytes(range(256))).decode()
IMAGE = ImageContent(type="image", data=DATA, mimeType="image/png")
RESOURCE = EmbeddedResource(
    type="resource", resource={"uri": "test://note", "mimeType": "text/plain", "text": "A note"}
)


@server.tool()
def exists(path: str) -> bool:
    """Tells whether the server can see a path."""
    return os.path.exists(path)


@content_tool
def repeat(text: str, count: int = 1):
    """Returns the text, that many times."""
    return text * count


@content_tool
def test_simple_text():
    """Returns text."""
    return "Some text"


@content_tool
def test_image_content():
    """Returns an image."""
    return IMAGE


@content_tool
def test_audio_content():
    """Returns a sound."""
    return AudioContent(type="audio", data=DATA, mimeType="audio/wav")


@content_tool
def test_embedded_resource():
    """Returns a resource."""
    return RESOURCE


@content_tool
def test_multiple_content_types():
    """Returns text, an image and a resource."""
    return [TextContent(type="text", text="Three things"), IMAGE, RESOURCE]


@content_tool
def test_error_handling():
    """Fails."""
    raise ValueError("this tool always fails")


@content_tool
async def test_tool_with_progress(context: Context):
    """Reports progress three times."""
    for done in (0, 50, 100):
        await context.report_progress(done, 100)
        # The TypeScript SDK drops a notification that it reads together with the result.
        await asyncio.sleep(0.05)
    return "Done"


@content_tool
async def test_tool_with_logging(context: Context):
    """Logs three messages."""
    for step in ("started", "working", "finished"):
        await context.info(step)
        await asyncio.sleep(0.05)
    return "Done"


server.add_tool(test_tool_with_logging, name="test_logging_tool", structured_output=False)


@content_tool
async def test_trigger_tool_change(context: Context):
    """Says that the tools have changed."""
    await context.notify_tools_changed()
    return "Said"


@content_tool
async def test_trigger_prompt_change(context: Context):
    """Says that the prompts have changed."""
    await context.notify_prompts_changed()
    return "Said"


@content_tool
async def touch(context: Context):
    """Says that a resource has changed."""
    await context.info("touching")
    await context.notify_resource_updated("test://watched-resource")
    return "Said"


@content_tool
def json_schema_2020_12_tool():
    """Has a schema with the keywords that a gateway might lose."""


server._tool_manager.get_tool("json_schema_2020_12_tool").parameters = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "string"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": {"type": "string"}},
    "allOf": [{"anyOf": [{"required": ["address"]}, {"required": ["phone"]}]}],
    "if": {"required": ["phone"]},
    "then": {"maxProperties": 1},
    "else": {"required": ["address"]},
    "additionalProperties": False,
}


@server.resource("test://static-text")
@server.resource("test://watched-resource")
def text_resource() -> str:
    """Some text."""
    return "A note"


@server.resource("test://static-binary", mime_type="image/png")
def binary_resource() -> bytes:
    """Some bytes."""
    return bytes(range(256))


@server.resource("test://template/{number}/data")
def numbered_resource(number: str) -> str:
    """A note for each number."""
    return f"Note {number}"


@server.prompt()
def test_simple_prompt():
    """Has no arguments."""
    return "Say something"


@server.prompt()
def test_prompt_with_arguments(arg1: str, arg2: str):
    """Has two."""
    return f"Compare {arg1} with {arg2}"


@server.prompt()
def test_prompt_with_embedded_resource(resourceUri: str):
    """Holds a resource."""
    return {"role": "user", "content": RESOURCE}


@server.prompt()
def test_prompt_with_image():
    """Holds an image."""
    return {"role": "user", "content": IMAGE}


@server.completion()
async def complete(_reference, argument, _context):
    return Completion(values=[argument.value + "ing"])


server.run()
