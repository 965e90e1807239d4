"""Imports point one way: down the way of a request."""

import ast
from pathlib import Path

import yobu

# Each part may import those in later rows, and no other in its own.
LAYERS = [
    {"cli", "langchain", "__init__"},
    {"server", "evaluation", "loading", "testing"},
    {"model"},
    {"options"},
    {"turn", "tools", "decoding"},
    {"formats", "engines"},
    {"generator", "vocabulary", "storage", "bridge"},
    {"request", "events"},
    {"messages", "limits"},
    {"errors"},
]
# The turn reaches an engine only through the Generator, and decoding knows nothing of tools.
APART = {("turn", "engines"), ("tools", "engines"), ("decoding", "formats"), ("server", "engines")}


def imports():
    root = Path(yobu.__file__).parent
    for path in root.rglob("*.py"):
        part = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = [(prefix + alias.name).split(".") for alias in node.names]
                yield from (
                    (path, part, name[1]) for name in names if name[0] == "yobu" and name[1:2] not in ([], [part])
                )


def test_imports_point_down():
    depth = {part: row for row, parts in enumerate(LAYERS) for part in parts}
    found = list(imports())
    assert len(found) > 100
    assert [(path, used) for path, part, used in found if depth[used] <= depth[part] or (part, used) in APART] == []
