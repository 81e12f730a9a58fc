"""What a backend can do is read from the table of abilities, and never inferred from its name."""

import re

from harness import PROJECT

TABLE = PROJECT / "common/spec/abilities.c"
NAMES = re.findall(r'^\t\{ "(\w+)",', TABLE.read_text(), re.MULTILINE)
COMPARISON = re.compile(
    r"\b(?:g_str_equal|g_strcmp0|strn?cmp|g_strv_contains|g_str_has_prefix)\s*\("
    rf'(?:[^;()]|\([^;()]*\))*?"({"|".join([*NAMES, "local"])})"'
)


def test_no_name_is_compared_outside_the_table_and_its_own_folder():
    sources = [path for top in [*PROJECT.glob("box*/"), PROJECT / "common"] for path in top.rglob("*.[ch]")]
    assert TABLE in sources
    assert not [
        (str(path.relative_to(PROJECT)), name)
        for path in sources
        for name in COMPARISON.findall(path.read_text())
        if path != TABLE and not path.is_relative_to(PROJECT / "box-exec/backends" / name)
    ]


def test_a_comparison_would_be_found():
    code = 'strcmp("host", name); g_str_equal(box_json_string(result, "backend"),\n"e2b"); header(http, "host");'
    assert COMPARISON.findall(code) == ["host", "e2b"]


def test_every_backend_has_a_row():
    assert sorted(NAMES) == sorted(
        path.parent.name for path in PROJECT.glob("box-exec/backends/*/backend.c") if path.parent.name != "provider"
    )
