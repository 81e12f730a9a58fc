"""LangChain's standard tests of a sandbox backend, and a Deep Agent with a scripted model."""

import asyncio
import os

import pytest
from box_sandbox import BoxError
from box_sandbox.deepagents import BoxBackend
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

# The suite's latest release still asks for these, which Deep Agents 0.7 has reversed in its BackendProtocol.
RELATIVE = "it expects relative paths from glob, and the protocol demands absolute ones"
CANNOT_APPLY = {
    "test_glob": RELATIVE,
    "test_glob_basic_pattern": RELATIVE,
    "test_glob_hidden_files_explicitly": RELATIVE,
    "test_glob_with_character_class": RELATIVE,
    "test_glob_with_question_mark": RELATIVE,
    "test_glob_with_directories": "it expects directories from glob, and the protocol allows only files",
    "test_write_existing_file_fails": "it expects write to refuse a file that exists, and the protocol overwrites it",
}


@pytest.mark.standard
class TestStandard(SandboxIntegrationTests):
    @pytest.fixture(autouse=True)
    def exempt(self, request):
        if reason := CANNOT_APPLY.get(request.node.name):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with BoxBackend(env={"PATH": "/tmp/bin:/usr/bin:/bin"}) as backend:
            # The suite runs `python`, which Debian calls python3.
            backend.execute("mkdir /tmp/bin && ln -s /usr/bin/python3 /tmp/bin/python")
            yield backend


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


@pytest.fixture
def backend(tmp_path):
    with BoxBackend(workspace=tmp_path, memory=64) as started:
        yield started


def test_an_agent_writes_and_runs_a_program(backend, tmp_path):
    calls = [
        ("write_file", {"file_path": "/workspace/sum.py", "content": "print(40 + 2)\n"}),
        ("execute", {"command": f"python3 sum.py; [[ -e {os.getcwd()} ]] || echo hidden"}),
    ]
    script = [AIMessage("", tool_calls=[{"id": name, "name": name, "args": args}]) for name, args in calls]
    agent = create_deep_agent(ScriptedModel(messages=iter([*script, "done"])), backend=backend)
    assert agent.invoke({"messages": "add"})["messages"][-2].text.startswith("42\nhidden\n")
    assert (tmp_path / "sum.py").read_text() == "print(40 + 2)\n"


def test_glob_and_write_follow_the_protocol(backend):
    backend.execute("mkdir b.d; echo old | tee a.1 b.2 c.3 .h")
    for pattern, names in {"[ab].?": ["a.1", "b.2"], ".*": [".h"]}.items():
        found = backend.glob(pattern, "/workspace").matches
        assert sorted(match["path"] for match in found) == [f"/workspace/{name}" for name in names]
    assert backend.write("/workspace/a.1", "new").error is None
    assert backend.sandbox.read("a.1") == "new"


def test_the_streams_keep_their_order_however_long_the_command(backend):
    for padding in ("", " " * 200_000):
        assert backend.execute(f"echo 1; echo 2 >&2; {padding} echo 3").output == "1\n2\n3\n"


def test_the_model_hears_why_a_command_ended(backend):
    late = backend.execute("echo begun; sleep 99", timeout=1)
    assert (late.exit_code, late.output) == (124, "begun\n\nbox: the command timed out")
    assert backend.execute("sleep 0.1", timeout=0).exit_code == 0
    assert backend.execute("head -c 3000000 /dev/zero | tr '\\0' x").truncated
    assert backend.upload_files([("/usr/new", b"")])[0].error == "permission_denied"


async def test_cancelling_ends_the_command(backend, tmp_path):
    task = asyncio.create_task(backend.aexecute("touch begun; sleep 99"))
    while not (tmp_path / "begun").exists() and not task.done():
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert backend.execute("pgrep -x sleep").exit_code == 1


async def test_a_closed_backend_starts_nothing(backend):
    backend.close()
    with pytest.raises(BoxError, match="closed"):
        await backend.aexecute("true")
