"""Binds a Box, then passes the model's tool calls to LangBot until it makes no more."""

import json

from langbot_plugin.api.definition.components.runner.runner import Runner
from langbot_plugin.api.entities.builtin.provider.message import Message
from langbot_plugin.api.entities.builtin.resource.tool import LLMTool
from langbot_plugin.api.entities.builtin.runner import RunnerResult


class Loop(Runner):
    async def run(self, ctx):
        await ctx.bind_box((await ctx.api.acquire_box("chat")).id)
        tools = [LLMTool(human_desc="", func=lambda: None, **tool) for tool in await ctx.get_available_tools()]
        messages = [Message(role="user", content=ctx.input.to_text())]
        while (reply := await ctx.api.invoke_llm(ctx.config["model"], messages, tools)).tool_calls:
            messages.append(reply)
            for call in reply.tool_calls:
                result = await self.perform(ctx, call.function.name, json.loads(call.function.arguments))
                messages.append(Message(role="tool", tool_call_id=call.id, content=json.dumps(result)))
        yield RunnerResult.run_completed(run_id=ctx.run_id, message=reply, finish_reason="stop")

    async def perform(self, ctx, tool, arguments):
        if tool != "export":
            # ctx.call_tool() rejects the list that an MCP tool returns.
            return await self.get_run_api(ctx).call_tool(tool, arguments)
        try:
            return {"sizes": [file.size for file in await ctx.api.export_box_files(arguments["paths"])]}
        except Exception as error:
            return {"error": str(error)}
