"""Finds the tools, helper functions and constants that a workflow's code can reach, without running it."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.util import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any

from sayso.tools import Tool

_PLAIN = (str, bytes, int, float, type(None))


@dataclass
class Reach:
    """The tools and helper functions that a workflow's code can reach."""

    tools: list[Tool] = field(default_factory=list)
    helpers: list[FunctionType] = field(default_factory=list)
    """The user's own functions that it calls, directly or through one another."""


def reach_of(function: Callable[..., Any]) -> Reach:
    """Return every tool in the function's module, and all that the names in its code lead to.

    That covers `tools.refund`, `TOOLS["refund"]` and a helper in another file. A tool that is built while the workflow
    runs cannot be found here, and becomes known at its first call.
    """
    module = sys.modules.get(function.__module__)
    found = Reach([each for each in (vars(module).values() if module else []) if isinstance(each, Tool)])
    package = function.__module__.partition(".")[0]
    waiting: list[tuple[Any, frozenset[str]]] = [(function, frozenset())]
    seen: set[tuple[int, frozenset[str]]] = set()
    while waiting:
        value, names = waiting.pop()
        if isinstance(value, FunctionType):
            names = frozenset(_names_in(value.__code__))
        if (id(value), names) in seen:
            continue
        seen.add((id(value), names))
        if isinstance(value, Tool):
            found.tools.append(value)
        elif not isinstance(value, FunctionType):
            waiting += [(each, names) for each in _members(value, names) if type(each) not in _PLAIN]
        elif value is function or _is_users(value.__code__.co_filename, str(value.__module__), package):
            found.helpers += [value] if value is not function else []
            waiting += [(each, names) for each in _used_by(value, names)]
    return found


def constants_of(functions: list[Callable[..., Any]]) -> list[str]:
    """Return the source of each assignment, at the top of one of the user's modules, that these functions depend on.

    The source is the same on every worker, which a value such as the host's name is not.
    """
    package = functions[0].__module__.partition(".")[0]
    statements = cache(partial(_statements_of, package=package))
    own = [each for each in functions if isinstance(each, FunctionType)]
    waiting = [(each.__module__, frozenset(_names_in(each.__code__))) for each in own]
    seen, found = set(waiting), set[str]()
    while waiting:
        module, names = waiting.pop()
        held = getattr(sys.modules.get(module), "__dict__", {})
        leads = {(held[name].__name__, names) for name in names if isinstance(held.get(name), ModuleType)}
        for statement in statements(module):
            if isinstance(statement, ast.ImportFrom):
                source = resolve_name("." * statement.level + (statement.module or ""), held.get("__package__"))
                leads.add((source, frozenset(n.name for n in statement.names if (n.asname or n.name) in names)))
            elif isinstance(statement, ast.Assign | ast.AnnAssign):
                variables = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
                if any(node.id in names and isinstance(node.ctx, ast.Store) for node in variables):
                    found.add(ast.unparse(statement))
                    attributes = [node.attr for node in ast.walk(statement) if isinstance(node, ast.Attribute)]
                    leads.add((module, frozenset([*attributes, *(node.id for node in variables)])))
        waiting += [lead for lead in leads - seen if lead[1]]
        seen |= leads
    return sorted(found)


def _statements_of(name: str, package: str) -> list[ast.stmt]:
    with suppress(KeyError, OSError, TypeError, SyntaxError):  # Its source cannot be found.
        if _is_users(inspect.getfile(module := sys.modules[name]), name, package):
            return ast.parse(inspect.getsource(module)).body
    return []


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _used_by(function: FunctionType, names: frozenset[str]) -> Iterator[Any]:
    yield from (function.__globals__[name] for name in sorted(names) if name in function.__globals__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents


def _members(value: Any, names: frozenset[str]) -> Iterator[Any]:
    """Yield what a container holds, or those attributes of anything else that the code names or that are tools."""
    if isinstance(value, dict | list | tuple):
        yield from list(value.values() if isinstance(value, dict) else value)
    elif attributes := getattr(value, "__dict__", None):
        takes_any = isinstance(value, ModuleType) or inspect.isclass(value)
        for name, member in list(attributes.items()):
            if name in names or (takes_any and issubclass(type(member), Tool)):
                yield member


def _is_users(file: str, module: str, package: str) -> bool:
    own_package = module.partition(".")[0]
    is_library = "site-packages" in file or file.startswith(("<frozen", sysconfig.get_path("stdlib")))
    return own_package == package or not (is_library or own_package == "sayso")
