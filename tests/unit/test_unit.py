"""Runs the C unit tests, tests/unit/test-*.c, which `make unit-tests` builds."""

import pytest

from harness import BUILD, PROJECT, Box


@pytest.mark.parametrize("name", sorted(path.stem for path in PROJECT.glob("tests/unit/test-*.c")))
def test_unit(name):
    box = Box(BUILD / "unit")
    try:
        result = box.run(program=name)
    finally:
        box.close()
    assert result.returncode == 0, result.stdout + result.stderr
    assert "\nok " in result.stdout
