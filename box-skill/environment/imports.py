"""Prints "import MODULE" for each module that the skill in the working directory needs and this Python lacks.

The scripts are parsed and never run. They are the arguments.
"""

import sys

# With -c the skill's directory comes first, where a file of its own would stand in for one of Python's.
sys.path = [path for path in sys.path if path]

import ast  # noqa: E402
import importlib.util  # noqa: E402
import os  # noqa: E402
from collections.abc import Iterator  # noqa: E402


def is_optional(node: ast.AST) -> bool:
    """Under a condition, or where its failure is caught and the script goes on."""
    if isinstance(node, ast.If):
        return "__name__" not in ast.dump(node.test)
    return isinstance(node, ast.Try) and not all(gives_up(handler) for handler in node.handlers)


def gives_up(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    return isinstance(last, ast.Raise) or (isinstance(last, ast.Expr) and "'exit'" in ast.dump(last))


def imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module
    elif not is_optional(node):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from imports(child)


def main(scripts: list[str]) -> None:
    own = {os.path.splitext(part)[0] for script in scripts for part in script.split("/")}
    wanted: set[str] = set()
    for script in scripts:
        try:
            with open(script, "rb") as file:
                wanted.update(name.partition(".")[0] for name in imports(ast.parse(file.read())))
        except (SyntaxError, ValueError):
            print("syntax", script)
    for name in sorted(wanted - own - set(sys.modules)):
        if not importlib.util.find_spec(name):
            print("import", name)


main(sys.argv[1:])
