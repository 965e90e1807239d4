"""Imports point one way, all that is imported is declared, and each class has a name of its own."""

import ast
import collections.abc
import re
import sys
import tomllib
import typing
from collections import Counter
from pathlib import Path

import yobu

ROOT = Path(yobu.__file__).parent
TREES = {path: ast.parse(path.read_text("utf-8")) for path in ROOT.rglob("*.py")}

# Each part may import those in later rows, and no other in its own.
LAYERS = [
    {"cli", "langchain", "__init__"},
    {"server", "evaluation", "extraction", "loading", "testing"},
    {"model"},
    {"options"},
    {"turn", "tools", "decoding", "remote"},
    {"format", "engines"},
    {"prompt", "grammar", "sources", "generator"},
    {"syntax"},
    {"schema"},
    {"request", "events", "clock", "resumable", "workers"},
    {"messages", "limits", "vocabulary", "extras", "texts"},
    {"errors", "bridge", "cache", "storage", "printable", "progress"},
    {"exact"},
]
# The turn reaches an engine only through a TokenGenerator, and decoding knows nothing of tools.
APART = {
    *((part, "engines") for part in ("turn", "tools", "server", "remote")),
    *((part, used) for part in ("decoding", "engines") for used in ("format", "prompt", "grammar", "syntax", "schema")),
}
# Where a module has not its package's name.
PACKAGES = {"llama_cpp": "llama_cpp_python", "jsonc": "json_with_comments", "dotenv": "python_dotenv"}


def imports():
    """Each import, as the file that has it and the parts of the dotted name."""
    for path, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, (prefix + alias.name).split(".")) for alias in node.names)


def test_imports_point_down():
    depth = {part: row for row, parts in enumerate(LAYERS) for part in parts}
    own = [(path, name[1]) for path, name in imports() if name[0] == "yobu" and len(name) > 1]
    found = [(path, path.relative_to(ROOT).parts[0].removesuffix(".py"), used) for path, used in own]
    assert len(found) > 100
    upward = [entry for entry in found if entry[1] != entry[2] and depth[entry[2]] <= depth[entry[1]]]
    assert upward + [entry for entry in found if entry[1:] in APART] == []


def test_all_that_is_imported_is_declared_and_the_reverse():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    declared = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in project["dependencies"] + extras}
    imported = {name[0] for _, name in imports()} - {"yobu", *sys.stdlib_module_names}
    imported.add("accelerate")  # by transformers, which does not declare it
    assert {PACKAGES.get(module, module) for module in imported} == declared


def test_each_class_has_a_name_of_its_own():
    classes = (node for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    names = Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, count in names.items() if count > 1] == []
    assert names.keys() & {*typing.__all__, *collections.abc.__all__} == {"Text"}  # a public event
