"""Prints the seconds that Inspect takes for samples of one command each. It runs in the frameworks' Python.

inspect_samples.py box|compose COUNT
"""

import os
import sys
import time
import uuid

import box_sandbox.inspect_ai  # noqa: F401
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import SandboxEnvironment, sandbox, sandboxenv, subprocess


@sandboxenv(name="compose")
class Compose(SandboxEnvironment):
    """The least of what Inspect's Docker provider does for a sample, with as many at a time: up, exec and down."""

    def __init__(self):
        super().__init__()
        self.project = f"sample-{uuid.uuid4().hex}"

    async def compose(self, *words):
        return await subprocess(["docker-compose", "--project-name", self.project, *words])

    @classmethod
    def default_concurrency(cls):
        return 2 * os.cpu_count()

    @classmethod
    async def sample_init(cls, task_name, config, metadata):
        environment = cls()
        started = await environment.compose("up", "--detach")
        assert started.success, started.stderr
        return {"default": environment}

    @classmethod
    async def sample_cleanup(cls, task_name, config, environments, interrupted):
        await environments["default"].as_type(cls).compose("down", "--volumes")

    async def exec(self, cmd, *_, **__):
        return await self.compose("exec", "-T", "default", *cmd)

    async def read_file(self, file, text=True, *, user=None):
        raise NotImplementedError("the samples have no files")

    async def write_file(self, file, contents, *, user=None):
        raise NotImplementedError("the samples have no files")


@solver
def echo():
    async def solve(state, _):
        result = await sandbox().exec(["echo", state.input_text])
        assert result.stdout == f"{state.input_text}\n", result
        return state

    return solve


def seconds(provider, count):
    task = Task([Sample(str(number)) for number in range(count)], solver=echo(), sandbox=provider)
    start = time.perf_counter()
    (log,) = eval(task, "mockllm/model", display="none")
    assert log.status == "success", log.error
    return time.perf_counter() - start


if __name__ == "__main__":
    seconds(sys.argv[1], 1)  # Inspect imports much on first use
    print(seconds(sys.argv[1], int(sys.argv[2])))
