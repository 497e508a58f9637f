"""Most benchmarks are too slow to run here and mypy does not read them, so a rename could break one unnoticed."""

import ast
import pkgutil
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = {"sayso", "sayso_client", "people", "runs", "approvals", "evaluation", "console", "tests"}


def names_used_by(path):
    """Return the dotted names that a file imports from the project, and those that it reads from a module of it."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] in PACKAGES
        for alias in node.names
    }
    modules = {name: full for name, full in imported.items() if (ROOT / f"{full.replace('.', '/')}.py").exists()}
    attributes = {
        f"{modules[node.value.id]}.{node.attr}"
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules
    }
    return {*imported.values(), *attributes}


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def test_the_benchmarks_use_only_names_that_exist():
    used = {name for path in (ROOT / "benchmarks").rglob("*.py") for name in names_used_by(path)}
    assert "runs.starting.start" in used
    assert [name for name in sorted(used) if not exists(name)] == []
