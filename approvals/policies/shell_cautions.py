"""Warns of an `allow` that looks at only part of a shell line, and so lets through whatever is added to the line."""

import re
from collections.abc import Iterator

from approvals.policies.conditions.evaluation import evaluate
from approvals.policies.conditions.shell import names_a_line
from approvals.policies.conditions.syntax import Node
from approvals.policies.conditions.values import Unevaluable

_PARTIAL = ("startsWith", "endsWith", "contains", "matches", "split", "substring", "indexOf")
_ATOM = re.compile(r"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\\[pP](?:\{\w+\}|\w)|\\.|.", re.DOTALL)
_SHELL_SYNTAX = ";&|\n`$<>"


def shell_cautions(condition: Node) -> Iterator[str]:
    """Yield the warnings about the condition of an `allow`."""
    judged = {_line_of(part.parts[0]) for part in _required(condition) if _loop_step(part) == "_&&_"}
    parsed = {_line_of(node) for node in condition.walk()}
    for node in condition.walk():
        if node.kind in ("call", "method") and node.value in _PARTIAL and not _is_tight(node):
            path = _subject(node.parts[0])
            line = ".".join(path)
            is_line = line in parsed or (path[:1] == ("args",) and names_a_line(path[-1]))
            how = f"It matches {line} as text, with {node.value}()"
        elif node.value == "_[_]" or _loop_step(node) == "_||_":
            line = _line_of(node.parts[0]) if node.parts else ""
            is_line, how = True, f"It looks at only one of the commands in {line}"
        else:
            continue
        if line and is_line and line not in judged:
            yield (
                f"{how}, so it can also allow a line that goes on with “; rm -rf x”. Judge every command, as in "
                f'commands({line}).all(c, c[0] in ["ls", "cat"]).'
            )


def _required(node: Node) -> list[Node]:
    """Return the parts of a condition that must all hold."""
    is_conjunction = node.kind == "call" and node.value == "_&&_"
    return [each for part in node.parts for each in _required(part)] if is_conjunction else [node]


def _loop_step(node: Node) -> str:
    """Return the operator that joins a loop's results, which is && for `all` and || for `exists`."""
    return str(node.parts[3].value) if node.kind == "loop" else ""


def _line_of(node: Node) -> str:
    """Return `args.command` for `commands(args.command)`, and "" for any other node."""
    is_call = node.kind == "call" and node.value == "commands" and node.parts
    return ".".join(_subject(node.parts[0])) if is_call else ""


def _subject(node: Node) -> tuple[str, ...]:
    """Return the path of the text that a chain such as `args.command.trim().lowerAscii()` begins with."""
    return _subject(node.parts[0]) if node.kind == "method" else node.path


def _is_tight(node: Node) -> bool:
    """Check for a pattern that spans the whole text, and has no wildcard that could stand for a shell's syntax."""
    pattern = node.parts[-1].value
    if node.value != "matches" or node.parts[-1].kind != "literal" or not isinstance(pattern, str):
        return False
    atoms, depth = _ATOM.findall(re.sub(r"^\(\?i\)", "", pattern)), 0
    if not atoms or atoms[0] not in ("^", r"\A") or atoms[-1] not in ("$", r"\z") or re.search(r"\(\?\w*m", pattern):
        return False
    for atom in atoms:
        depth += {"(": 1, ")": -1}.get(atom, 0)
        is_wildcard = atom == "." or atom[0] == "[" or re.match(r"\\[a-zA-Z]", atom)
        if (atom == "|" and not depth) or (is_wildcard and atom not in (r"\A", r"\z", r"\b") and _fits_syntax(atom)):
            return False
    return True


def _fits_syntax(atom: str) -> bool:
    try:
        return bool(evaluate("args.text.matches(args.atom)", {"args": {"text": _SHELL_SYNTAX, "atom": atom}}))
    except Unevaluable:
        return True
