"""The Agents SDK's runner, with box's tools and a scripted model behind OpenAI's client."""

import asyncio
import base64
import json

import pytest
from agents import Agent, OpenAIChatCompletionsModel, Runner
from box_sandbox import AsyncSandbox
from box_sandbox.openai_agents import function_tools
from openai import AsyncOpenAI
from scripted_model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server
        server.shutdown()


async def run(model, sandbox, *script):
    model.script = list(script)
    async with AsyncOpenAI(base_url=model.url, api_key="none") as client:
        agent = Agent(
            "coder", model=OpenAIChatCompletionsModel("scripted", client), tools=await function_tools(sandbox)
        )
        return await Runner.run(agent, "go")


async def test_an_agent_mends_a_program(model, tmp_path):
    async with AsyncSandbox(workspace=tmp_path) as sandbox:
        await run(
            model,
            sandbox,
            ("write", {"path": "sum.py", "content": "print(40 - 2)\n"}),
            ("edit", {"path": "sum.py", "old_string": "-", "new_string": "+"}),
            ("exec", {"command": "python3 sum.py"}),
            ("read", {"path": "../outside"}),
        )
        schemas = await sandbox.tools("openai-responses")
    request = model.last_requests.get_nowait()
    results = [json.loads(message["content"]) for message in request["messages"] if message["role"] == "tool"]
    assert results[2]["stdout"] == "42"
    assert results[3]["code"] == "outside_workspace"
    assert [tool["function"]["parameters"] for tool in request["tools"]] == [each["parameters"] for each in schemas]


async def test_an_image_comes_as_an_image_from_the_only_tool(model, tmp_path):
    image = b"GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\0;"
    (tmp_path / "a.gif").write_bytes(image)
    async with AsyncSandbox(workspace=tmp_path, tools="read") as sandbox:
        result = await run(model, sandbox, ("read", {"path": "a.gif"}))
    assert [tool.name for tool in result.last_agent.tools] == ["read"]
    _, picture = result.to_input_list()[-2]["output"]
    assert picture["image_url"] == "data:image/gif;base64," + base64.b64encode(image).decode()


async def test_cancelling_the_run_ends_the_command(model, tmp_path):
    async with AsyncSandbox(workspace=tmp_path) as sandbox:
        task = asyncio.create_task(run(model, sandbox, ("exec", {"command": "touch begun; sleep 99"})))
        while not (tmp_path / "begun").exists() and not task.done():
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (await sandbox.exec("while pgrep -x sleep; do :; done", timeout=10)).ok
