"""Parses a shell line, and finds its commands, and the words that a shell would pass to each.

tree-sitter recovers from errors, and differs from real shells on escapes, blank space and comments. So only known types
of node are accepted, and the text of every word, and of all that lies between the words, is checked as well.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from approvals.policies.conditions.values import Unevaluable

MAX_LENGTH = 10_000
MAX_HEREDOCS = 10

_BASH = Language(tree_sitter_bash.language())
SEQUENCES = {"program", "list", "pipeline"}
GROUPS = {"subshell", "compound_statement"}
JOINERS = {";", "&", "&&", "||", "|"}
_BRACKETS = {"(", ")", "{", "}"}
_TEXT = {"command_name", "word", "number", "raw_string", "string", "string_content", "concatenation", '"', "$", "=="}

_UNCLEAR = "is not written in a way that every shell reads alike"
_EXPANDS = "has a word that the shell expands or may expand, as with *, ~, $ or braces"
_FEATURES = {
    "runs a command inside another": ("command_substitution", "process_substitution"),
    "reads a variable or does arithmetic": ("simple_expansion", "expansion", "arithmetic_expansion"),
    "redirects input or output": ("file_redirect", "heredoc_redirect", "herestring_redirect", "|&"),
    "sets a variable": ("variable_assignment", "declaration_command", "unset_command"),
    "defines a function": ("function_definition",),
    "has a loop or a test": (
        "for_statement", "c_style_for_statement", "while_statement", "if_statement", "case_statement", "test_command",
        "negated_command",
    ),
}  # fmt: skip
_FEATURE_OF = {node_type: feature for feature, node_types in _FEATURES.items() for node_type in node_types}
# The grammar takes most of these for programs. They are syntax, or run text, or change what later words mean.
_SHELLS_OWN = {
    "!", "alias", "case", "coproc", "declare", "do", "done", "elif", "else", "enable", "esac", "eval", "export", "fi",
    "for", "function", "getopts", "hash", "if", "in", "let", "local", "mapfile", "read", "readarray", "readonly",
    "select", "shopt", "then", "time", "trap", "typeset", "unset", "until", "while",
}  # fmt: skip
# With this option they take a variable's name, and Bash runs what is in `a[$(...)]` even if it is quoted.
_NAMES_A_VARIABLE = {"printf": "-v", "test": "-v", "[": "-v", "wait": "-p"}

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# Where history is on, ! expands unless one of a few characters follows it.
_PIECE = re.compile(
    r"""  ' (?P<single> [^']*+ ) '
        | " (?P<double> (?: [^"\\$`!] | \\[^!] | [$](?=[ "]) | !(?=[ ="]) )*+ ) "
        | \\ (?P<escaped> [^\n] )
        | (?P<bare> (?: [^\s'"\\$`!*?\[{}()<>|&;] | \{\}(?=$) | !(?==|$) )++ )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
_EXPANDING_START = re.compile(r"[~#]|=[^=]|\w+\+?=(?:.*:)?~", re.DOTALL)  # zsh reads =ls as the path of ls.
_ASSIGNMENT = re.compile(r"\w+\+?=|\^")
_BLANK = re.compile(r"(?:(?:\\\n)*[ \t\n](?:[ \t\n]|\\\n)*)?")
# In a line's outline, c is a command. This is what the grammar lets through and a shell reads otherwise.
_MISREAD = re.compile(r"[c)}] *[c({]|(?:^|[\n;({]|[&|] )\s*[;&|]|\(\(|\{\S|[({]\s*[)}]|c *\}|;[;&]|\|&")


def commands(line: str) -> list[list[str]]:
    """Return a line's simple commands, each as the words that a shell passes to it, or raise `Unevaluable`."""
    try:
        root = parse(line)
        if used := features(root):
            raise NotPlain(used[0])
        tokens = list(_tokens(root))
        _check_between(line, tokens)
        if found := [words_of(line, token) for token in tokens if token.type == "command"]:
            return found
        raise NotPlain("has no command")  # Otherwise `all` would hold for it.
    except NotPlain as reason:
        raise Unevaluable(f"the shell line {reason}") from None


class NotPlain(Exception):
    """The line's commands cannot be known from its text. The message completes "the shell line ..."."""


def parse(line: str) -> Node:
    """Return a line's tree, or raise `NotPlain`. The parser takes quadratic time over some errors, hence the limits."""
    if len(line) > MAX_LENGTH:
        raise NotPlain(f"is longer than {MAX_LENGTH:,} characters")
    if _CONTROL.search(line):
        raise NotPlain("has a carriage return or another control character")
    if line.count("<<") > MAX_HEREDOCS:
        raise NotPlain(f"has << more than {MAX_HEREDOCS} times")
    # No character outside ASCII means anything to a shell. With one byte for each, offsets are those of the text.
    root = Parser(_BASH).parse(re.sub(r"[^\x00-\x7f]", "_", line).encode()).root_node
    if root.has_error:
        raise NotPlain("does not parse")
    return root


def walk(root: Node, into: set[str] | None = None) -> Iterator[Node]:
    """Yield a node and those inside it in order. A long `a && b && ...` is too deep for recursion."""
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        if into is None or node.type in into:
            waiting += reversed(node.children)


def features(root: Node) -> list[str]:
    """Return what a node does besides running commands, each as it completes "the shell line ..."."""
    return list(dict.fromkeys(_FEATURE_OF[node.type] for node in walk(root) if node.type in _FEATURE_OF))


def _tokens(root: Node) -> Iterator[Node]:
    """Yield the commands, and the operators, brackets and comments between them."""
    for node in walk(root, SEQUENCES | GROUPS):
        if node.type in {"command", "comment", *JOINERS, *_BRACKETS}:
            yield node
        elif node.type not in SEQUENCES | GROUPS:
            raise NotPlain(_UNCLEAR)


def _check_between(line: str, tokens: list[Node]) -> None:
    """Check that a shell would end each command, and begin each comment, where the parser did."""
    outline, at = "", 0
    for token in tokens:
        outline += blank(line[at : token.start_byte]) + {"command": "c", "comment": "#"}.get(token.type, token.type)
        at = token.end_byte
    blank(line[at:])
    if re.search(r"[c)}{]#", outline) or _MISREAD.search(outline.replace("#", "")):
        raise NotPlain(_UNCLEAR)


def blank(gap: str) -> str:
    """Return what the text between two tokens amounts to: nothing, a space or a new line."""
    if not _BLANK.fullmatch(gap):
        raise NotPlain(_UNCLEAR)
    return "\n" if "\n" in gap.replace("\\\n", "") else " " if gap else ""


def words_of(line: str, command: Node) -> list[str]:
    """Return the words that a shell passes to one simple command, or raise `NotPlain`."""
    if any(node.type not in _TEXT for child in command.children for node in walk(child)):
        raise NotPlain(_EXPANDS)
    if any(blank(line[one.end_byte : other.start_byte]) != " " for one, other in pairwise(command.children)):
        raise NotPlain(_UNCLEAR)
    written = [line[child.start_byte : child.end_byte] for child in command.children]
    name, *arguments = words = [_unquoted(word) for word in written]
    if _ASSIGNMENT.match(written[0]):
        raise NotPlain(_UNCLEAR)
    option = _NAMES_A_VARIABLE.get(name)
    if name in _SHELLS_OWN or (option and any(re.match(rf"-[a-z]*{option[1]}", each) for each in arguments)):
        raise NotPlain(f"uses the shell's own {name}, which can change what other words do")
    return words


def _unquoted(word: str) -> str:
    """Return what a shell makes of one word, provided that it only removes quotes and backslashes."""
    if _EXPANDING_START.match(word):
        raise NotPlain(_EXPANDS)
    pieces, at = [], 0
    while at < len(word):
        if not (piece := _PIECE.match(word, at)):
            raise NotPlain(_UNCLEAR if word[at].isspace() or word[at] == "\\" else _EXPANDS)
        text, at = piece[piece.lastgroup or 0], piece.end()
        pieces.append(_ESCAPE_IN_QUOTES.sub(r"\1", text) if piece.lastgroup == "double" else text)
    return "".join(pieces)


def names_a_line(argument: str) -> bool:
    """Check whether an argument's name suggests that it holds a shell line, as `command` and `shell_cmd` do."""
    return bool(re.fullmatch(r"(?i)\w*(command|cmd)(_?line)?s?|(shell|bash|sh)_?(line|script|code)?", argument))
