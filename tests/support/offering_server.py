"""mcp_server's server with resources, prompts, completions and awkward names. Put it beside that file."""

import os
from pathlib import Path

import mcp_server
from mcp_server import META, RpcError

SOURCE = Path(__file__).read_text(encoding="utf-8")
OWNER = os.environ.get("OWNER", "")
AWKWARD = ["x" * 54 + "a", "x" * 54 + "b", "a.b", "a/b", "a_b", "读"]
WEB = "https://example.invalid/page"
LISTS = {
    "prompts/list": ("prompts", [{"name": "greet", "arguments": [{"name": "who"}, {}]}, {"name": "a b", "title": 1}]),
    "resources/list": ("resources", [{"uri": "note://one", "name": "1"}, {"uri": f"own://{OWNER}"}, {"name": "none"}]),
    "resources/templates/list": ("resourceTemplates", [{"uriTemplate": "note://n/{id}", "name": "notes"}]),
}


class Server(mcp_server.Server):
    def tool_links(self, _):
        """Returns two links and an embedded resource."""
        links = [{"type": "resource_link", "name": "link", "uri": uri} for uri in ("hidden://a?b#c", WEB)]
        return {"content": [*links, {"type": "resource", "resource": {"uri": "note://one", "text": "held"}}]}

    def list_tools(self, params):
        names = [*AWKWARD, "echo", "echo", "links", "state"]
        task = {"name": "task", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}}
        return {"tools": [*({"name": name, "inputSchema": {"type": "object"}} for name in names), task]}

    def call_tool(self, request):
        name = request["params"]["name"]
        if name == "task" and "task" in request["params"]:
            return {"task": {"taskId": request["params"]["arguments"]["id"], "status": "working"}}
        if name == "task":
            raise RpcError(-32601, "It runs only as a task")
        return mcp_server.text(f"{OWNER} {name}") if name in AWKWARD else super().call_tool(request)

    def take(self, message):
        if message.get("method") == "tasks/cancel":
            self.cancelled.append(message["params"]["taskId"])
        if message.get("method") == "tasks/result" and message["params"]["taskId"] == "endless":
            self.waiting.append("endless")
        else:
            super().take(message)

    def offered(self, method, params):
        if method in LISTS:
            (member, items), at = LISTS[method], int(params.get("cursor", 0))
            return {member: [items[at]]} | ({"nextCursor": str(at + 1)} if at + 1 < len(items) else {})
        if method == "resources/read" and params["uri"] == "note://gone":
            code = -32602 if META + "protocolVersion" in params.get("_meta", {}) else -32002
            raise RpcError(code, "Resource not found", {"uri": params["uri"]})
        if method == "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"{OWNER} {params['uri']}"}]}
        if method == "tasks/result":
            return mcp_server.text(f"{params['taskId']} is done")
        if method == "prompts/get":
            link = {"type": "resource_link", "name": params["name"], "uri": "note://one"}
            return {"description": f"{OWNER} {params['arguments']}", "messages": [{"role": "user", "content": link}]}
        if method == "completion/complete":
            words = [OWNER, *params["ref"].values(), params["argument"]["value"], *params["context"]["arguments"]]
            return {"completion": {"values": words}}
        return None

    def result_of(self, request):
        result = self.offered(request["method"], request.get("params", {})) or super().result_of(request)
        if "capabilities" in result and OWNER:
            result["capabilities"] |= {"resources": {}, "prompts": {}, "completions": {}, "tasks": {}}
            result["instructions"] = f"Use {OWNER}.\r\n\rWith care.\n"
        return result


if __name__ == "__main__":
    mcp_server.Server = Server
    mcp_server.main()
