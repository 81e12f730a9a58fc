"""A stdio server of the Python SDK 2.x, which asks as the modern era does. The SDK seals its state."""

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ElicitRequest, InputRequiredResult

server = MCPServer("asker")
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}}


@server.tool(structured_output=False)
def greet(context: Context):
    """Asks for a name."""
    if context.input_responses:
        return f"{context.request_state}, {context.input_responses['who'].content['name']}"
    question = ElicitRequest(params={"message": "Who?", "requestedSchema": SCHEMA})
    return InputRequiredResult(input_requests={"who": question}, request_state="Hello")


server.run()
