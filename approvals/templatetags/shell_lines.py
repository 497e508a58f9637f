"""Shows a compound shell line part by part, so that an approver does not overlook a command at its end."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from django import template
from tree_sitter import Node

from approvals.policies.conditions import shell

register = template.Library()

MAX_LINES = 3
MAX_PARTS = 100
MAX_DEPTH = 6

_SHELLS = {"sh", "bash", "shell", "zsh", "dash", "ksh"}
_LEADS = {
    ";": "Then",
    "&&": "On success",
    "||": "On failure",
    "|": "Its output goes to",
    "|&": "Its output and errors go to",
    "&": "At the same time",
}
_STATEMENTS = {"command", "redirected_statement", "declaration_command", "unset_command", "list", "pipeline"}


@dataclass
class Part:
    """One statement of a line, as it is written."""

    lead: str
    """How it follows from the part before."""
    text: str
    notes: list[str] = field(default_factory=list)
    inside: list["Part"] = field(default_factory=list)
    """The commands in its brackets, its loop or its substitutions."""


@register.inclusion_tag("approvals/shell_line.html")
def code_by_parts(preview: Mapping[str, Any] | None) -> dict[str, Any]:
    """Show a preview's code, if it is for a shell."""
    return _shown(_shell_code(preview))


@register.inclusion_tag("approvals/shell_line.html")
def arguments_by_parts(args: Mapping[str, Any] | None, preview: Mapping[str, Any] | None) -> dict[str, Any]:
    """Show the arguments that are named like a command, unless the preview has shown the same line."""
    lines = [text for name, text in (args or {}).items() if isinstance(text, str) and shell.names_a_line(name)]
    return _shown([line for line in lines if line not in _shell_code(preview)][:MAX_LINES])


def _shell_code(preview: Mapping[str, Any] | None) -> list[str]:
    language, code = (preview or {}).get("code") or ("", "")
    return [code] if language.lower() in _SHELLS else []


def _shown(lines: list[str]) -> dict[str, Any]:
    shown: list[dict[str, Any]] = []
    for line in lines:
        try:
            parts = split(line)
        except shell.NotPlain as reason:
            shown.append({"problem": str(reason)})
            continue
        if len(parts) > 1 or any(part.inside or part.notes for part in parts):
            shown.append({"parts": parts})
    return {"lines": shown}


def split(line: str) -> list[Part]:
    """Return a line's parts, which leave out nothing but blank space and operators, or raise `NotPlain`."""
    root = shell.parse(line)
    if sum(node.type == "command" for node in shell.walk(root)) > MAX_PARTS:
        raise shell.NotPlain(f"has more than {MAX_PARTS} commands")
    shell.blank(line[: root.start_byte] + line[root.end_byte :])
    return _parts(line, root, 0)


def _parts(line: str, sequence: Node, depth: int) -> list[Part]:
    if depth > MAX_DEPTH:
        raise shell.NotPlain("is too deeply nested")
    parts: list[Part] = []
    lead, at = "", sequence.start_byte
    for nodes in _statements(sequence):
        shell.blank(line[at : nodes[0].start_byte])
        text, at = line[nodes[0].start_byte : nodes[-1].end_byte], nodes[-1].end_byte
        if nodes[0].type in _LEADS:
            lead = _LEADS[nodes[0].type]
            if nodes[0].type == "&" and parts:
                parts[-1].notes.append("is left running in the background")
        elif nodes[0].type == "comment":
            parts.append(Part("Comment", text))
        else:
            inside = [part for node in nodes for each in _nested(node) for part in _parts(line, each, depth + 1)]
            parts.append(Part(lead, text, _notes(line, nodes), inside))
            lead = _LEADS[";"]
    return parts


def _statements(sequence: Node) -> list[list[Node]]:
    """Return each operator and each statement, the latter with its redirections.

    The grammar hangs the redirection in `a && b > file` on the whole list, though it belongs to `b`.
    """
    found: list[list[Node]] = []
    for node in shell.walk(sequence, shell.SEQUENCES | {"redirected_statement"}):
        if node.type.endswith("_redirect") and found and found[-1][0].type not in _LEADS:
            found[-1].append(node)
        elif node.type not in shell.SEQUENCES | {"redirected_statement"}:
            found.append([node])
    return found


def _nested(statement: Node) -> Iterator[Node]:
    """Yield the outermost statements inside another."""
    waiting = statement.children[::-1]
    while waiting:
        if (node := waiting.pop()).type in _STATEMENTS:
            yield node
        else:
            waiting += node.children[::-1]


def _notes(line: str, nodes: list[Node]) -> list[str]:
    notes = list(dict.fromkeys(feature for node in nodes for feature in shell.features(node)))
    if not notes and nodes[0].type == "command":
        try:
            shell.words_of(line, nodes[0])
        except shell.NotPlain as reason:
            return [str(reason)]
    return notes
