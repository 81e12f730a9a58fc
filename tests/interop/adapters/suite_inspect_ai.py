"""Inspect's self-check of a sandbox provider, and evaluations with a scripted model.

Nothing here imports the provider before an evaluation has found it by its entry point.
"""

import subprocess
import tempfile
from pathlib import Path

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, bash_session, text_editor
from inspect_ai.util import SandboxEnvironmentSpec, SandboxUserUnsupportedError, sandbox
from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.limits import override_max_exec_output_size

ONE_USER = "it adds an account and switches to it, and a sandbox has one user"
CANNOT_APPLY = dict.fromkeys(["test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"], ONE_USER)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where the samples' directories go."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda: list(tmp_path.glob("box-inspect-*"))


def evaluate(samples, steps, box="box", calls=(), **options):
    outputs = [ModelOutput.for_tool_call("mockllm", *call) for call in calls]
    outputs.append(ModelOutput.from_content("mockllm", "done"))
    for output in outputs:
        output.usage = ModelUsage()  # or the model fetches a tokenizer to count with
    model = get_model("mockllm/model", custom_outputs=outputs)
    return eval(Task(samples, solver=steps, sandbox=box), model, display="none", **options)[0]


@solver
def run(script):
    async def solve(state, _):
        state.output.completion = (await sandbox().exec(["sh", "-c", script])).stdout
        return state

    return solve


def test_an_agent_uses_inspects_own_tools(scratch):
    calls = [
        ("text_editor", {"command": "create", "path": "/workspace/b.txt", "file_text": "edited\n"}),
        ("bash_session", {"action": "type_submit", "input": "echo typed >c.txt"}),
        # That tool returns after its wait, whether or not the shell has run the line.
        ("bash", {"command": "timeout 30 sh -c 'until [ -s c.txt ]; do sleep 0.01; done'"}),
        ("bash", {"command": f"cat a.txt b.txt c.txt d.txt; [ -e {Path.cwd()} ] || echo hidden"}),
    ]
    sample = Sample("go", files={"a.txt": "given\n"}, setup="#!/bin/sh\necho set up >d.txt")
    tools = use_tools(text_editor(), bash_session(wait_for_output=1), bash())
    log = evaluate([sample], [tools, generate()], calls=calls)
    assert log.status == "success", log.error
    assert log.samples[0].messages[-2].text == "given\nedited\ntyped\nset up\nhidden\n", log.samples[0].messages
    assert not scratch()


def test_samples_share_nothing_and_leave_nothing(scratch):
    script = "echo x | tee -a a /tmp/a /var/tmp/a >/dev/null; cat a /tmp/a /var/tmp/a; mkdir -p d/e; chmod 0 d"
    log = evaluate([Sample("go") for _ in range(4)], run(script))
    assert [sample.output.completion for sample in log.samples] == ["x\nx\nx\n"] * 4
    assert not scratch()
    assert "python-" not in subprocess.check_output(["box", "session", "list", "--all"], text=True)


def test_a_sample_that_is_cut_short_leaves_nothing(scratch):
    log = evaluate([Sample("go")], run("sleep 99"), time_limit=1)
    assert log.samples[0].limit.type == "time"
    assert not scratch()
    assert "python-" not in subprocess.check_output(["box", "session", "list", "--all"], text=True)


def test_files_are_kept_on_request(scratch):
    evaluate([Sample("go")], run("echo kept >a"), sandbox_cleanup=False)
    assert [(path / "workspace/a").read_text() for path in scratch()] == ["kept\n"]


def test_a_config_applies_and_comes_back_from_the_log(tmp_path):
    from box_sandbox.inspect_ai import BoxConfig

    (tmp_path / "data").write_text("shared")
    config = BoxConfig(mount=[f"{tmp_path}/data:/data"])
    log = evaluate([Sample("go")], run("cat /data"), SandboxEnvironmentSpec("box", config))
    assert log.samples[0].output.completion == "shared"
    assert read_eval_log(log.location).eval.sandbox.config == config


def test_a_bad_config_file_fails_the_evaluation(scratch, tmp_path):
    (tmp_path / "box.yaml").write_text("box: {session_ttl_sec: [}\n")
    log = evaluate([Sample("go")], run("true"), ("box", str(tmp_path / "box.yaml")))
    assert log.status == "error" and "box.yaml" in log.error.message
    assert not scratch()


@pytest.fixture
async def sandbox_env(request):
    from box_sandbox.inspect_ai import BoxSandboxEnvironment

    if reason := CANNOT_APPLY.get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=SandboxUserUnsupportedError))
    environments = await BoxSandboxEnvironment.sample_init("check", None, {})
    yield environments["default"]
    await BoxSandboxEnvironment.sample_cleanup("check", None, environments, False)


async def test_output_is_whole_up_to_the_limit_and_then_its_end(sandbox_env):
    assert (await sandbox_env.exec(["seq", "500000"])).stdout.split() == [str(n + 1) for n in range(500000)]
    with override_max_exec_output_size(7):
        assert (await sandbox_env.exec(["seq", "500000"])).stdout == "500000\n"


async def test_the_one_user_can_be_named_and_its_shell_entered(sandbox_env):
    await sandbox_env.write_file("-", "dash", user="box")
    command = (await sandbox_env.connection()).command
    assert subprocess.check_output(command, shell=True, input=b"cat ./-") == b"dash"


globals().update({name: pytest.mark.standard(getattr(self_check, name)) for name in self_check.__all__})
