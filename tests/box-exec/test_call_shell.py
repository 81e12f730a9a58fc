"""Which shell runs a model's command."""

import json

import pytest

BASH_ONLY = "set -o pipefail; echo 'word=(a b)' >rc; source rc && [[ -f rc ]] && echo ${word[1]}"


def run(box, command, *flags):
    return json.loads(box.out("call", "exec", *flags, stdin=json.dumps({"command": command})))["stdout"]


@pytest.mark.every_backend
def test_bash_runs_a_models_command_of_any_length(box):
    if box.run("exec", "-c", "command -v bash").returncode:
        pytest.skip("this sandbox has no bash")
    assert run(box, BASH_ONLY) == "b"
    assert run(box, f"# {'x' * 200_000}\n{BASH_ONLY}") == "b"
    assert box.sh("echo $0") == "/bin/sh\n"


def test_sh_runs_it_where_bash_cannot(box):
    stand_in = box.write(box.home / "no-bash", "")
    assert run(box, "echo $0", "--mount", f"{stand_in}:/usr/bin/bash") == "/bin/sh"
