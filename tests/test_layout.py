"""The rules of the source's layout that import-linter cannot hold."""

import ast
from collections import Counter

from jobs import ROOT

MODULES = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for folder in ("dist_engine", "ops", "launch")
    for path in (ROOT / folder).rglob("*.py")
}
TWICE_IN_PADDLE = {"Normal", "Uniform"}  # An initializer and a distribution.


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def defined_names(module):
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and on_self(node):
            yield node.attr


def on_self(attribute):
    return ast.unparse(attribute.value) in ("self", "cls", "super()")


def used_names(module):
    """Those of other objects and modules. A subclass may use its base's through `self`."""
    for node in ast.walk(module):
        if isinstance(node, ast.Attribute) and not on_self(node):
            yield node.attr
        elif isinstance(node, ast.ImportFrom):
            yield from (alias.name for alias in node.names)


def test_no_class_name_is_used_twice():
    nodes = [node for module in MODULES.values() for node in ast.walk(module)]
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert counts["Step"] == 1
    assert [name for name, count in counts.items() if count > 1 and name not in TWICE_IN_PADDLE] == []


def test_no_module_uses_anothers_private_names():
    defined = {path: set(filter(is_private, defined_names(module))) for path, module in MODULES.items()}
    ours = set().union(*defined.values())
    assert "_begin" in ours
    used = {path: set(used_names(module)) & ours - defined[path] for path, module in MODULES.items()}
    assert {path: names for path, names in used.items() if names} == {}
