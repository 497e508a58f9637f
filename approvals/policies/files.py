"""Reads and writes policy files, which are YAML.

Files are taken as people save them, and each value remembers its line for error messages. Scalars stay text, so
`name: no` and `name: 007` mean what they say. Size, depth and aliases are bounded.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import yaml

from approvals.policies.options import OptionError, Path, as_options, read_rules
from approvals.policies.rules import Rule
from sayso.exceptions import Invalid


@dataclass(frozen=True)
class PolicyFile:
    rules: tuple[Rule, ...]
    based_on: str = ""
    """The stamp of the version that it was exported from, if it says."""
    lines: tuple[int | None, ...] = field(default=(), compare=False)
    """The line on which each rule starts."""


class InvalidPolicyFile(Invalid):
    """A file has mistakes. The message is the first of them."""

    def __init__(self, source: str, errors: Sequence["DocumentError"]) -> None:
        self.mistakes = [f"{place(source, error.line)}: {error}" for error in errors]
        super().__init__(self.mistakes[0])


def place(source: str, line: int | None) -> str:
    return f"{source}, line {line}" if line else source


def parse(data: bytes | str, source: str = "The file", groups: Collection[str] | None = None) -> tuple[Rule, ...]:
    """Return a file's rules, or raise `Invalid` naming the line. `groups` are those that exist, or None for any."""
    return parse_file(data, source, groups).rules


def parse_file(data: bytes | str, source: str, groups: Collection[str] | None) -> PolicyFile:
    """Do as `parse`, and also return the version that the file was exported from."""
    try:
        document = Document(decode(data))
        root: Path = ("policies",) if isinstance(document.content, dict) else ()
        rules = read_rules(_items(document, root), groups)
        return PolicyFile(rules, _stamp(document), tuple(document.line((*root, at)) for at in range(len(rules))))
    except DocumentError as error:
        raise InvalidPolicyFile(source, [error]) from None
    except OptionError as first:
        raise InvalidPolicyFile(source, [_located(each, document, root) for each in (first, *first.others)]) from None


def _items(document: "Document", root: Path) -> Any:
    items = document.content
    if root:
        for key in items:
            if key not in ("based_on", "policies"):
                expected = "Expected only `policies:` at the top, or `based_on:` in an export"
                raise DocumentError(document.line((key,)), f"{expected}, not {key[:60]!r}.")
        items = items.get("policies")
    if items is None or (not root and items == []):
        raise DocumentError(None, "It holds no policies. To remove every policy on purpose, write `policies: []`.")
    return items


def _located(mistake: OptionError, document: "Document", root: Path) -> "DocumentError":
    keys = ".".join(part[:60] for part in mistake.path if isinstance(part, str))
    return DocumentError(document.line(root + mistake.path), f"`{keys}`: {mistake}" if keys else str(mistake))


def _stamp(document: "Document") -> str:
    if not (isinstance(document.content, dict) and "based_on" in document.content):
        return ""
    if not re.fullmatch(r"\d{1,9}-[0-9a-f]{8}", stamp := str(document.content["based_on"]).strip().lower()):
        advice = "Put back the line that the export had, or remove it to replace whatever is in force."
        raise DocumentError(document.line(("based_on",)), f"`based_on` names no version. {advice}")
    return stamp


def export(rules: Iterable[Rule], based_on: str) -> str:
    """Write a file to edit and import again. It says what it was made from, and gives each policy its id."""
    return f"based_on: {based_on}\n" + dump(replace(rule, id=rule.public_id) for rule in rules)


def dump(rules: Iterable[Rule]) -> str:
    blocks = ["".join(f"  {line}\n" if line else "\n" for line in dump_rule(rule).split("\n")) for rule in rules]
    return "policies:\n" + "\n".join(blocks) if blocks else "policies: []\n"


def dump_rule(rule: Rule) -> str:
    """Write one item of the list, with a line for each option."""
    options = {
        key: _Inline(value) if isinstance(value, list | dict) else value for key, value in as_options(rule).items()
    }
    return yaml.dump([options], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6).rstrip("\n")


class _Inline:
    def __init__(self, value: Any) -> None:
        self.value = value


class _Dumper(yaml.SafeDumper):
    def inline(self, data: _Inline) -> yaml.Node:
        node = self.represent_data(data.value)
        assert isinstance(node, yaml.CollectionNode)
        node.flow_style = True
        return node

    def decimal(self, number: Decimal) -> yaml.Node:
        text = f"{number:f}"
        return self.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'int'}", text)

    def text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if text.isprintable() else '"')


_Dumper.add_representer(_Inline, _Dumper.inline)
_Dumper.add_representer(Decimal, _Dumper.decimal)
_Dumper.add_representer(str, _Dumper.text)


# The YAML reader, which case files use too.

MAX_BYTES = 1024 * 1024
_NOT_TEXT = "This is not UTF-8 or UTF-16 text. Save the file as UTF-8."
_QUOTE = "Put a value in quotes if it starts with !, *, & or a quote, or holds a colon and a space."


class DocumentError(Exception):
    """A file cannot be read, because of something on `line`."""

    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line


def decode(data: bytes | str, most: int = MAX_BYTES) -> str:
    """Return a file's text, without the debris that editors and pasting leave, or raise `DocumentError`."""
    if len(data) > most:
        raise DocumentError(None, f"It is larger than {most >> 20} MB. Check that it is the right file.")
    if isinstance(data, bytes):
        try:
            encoding = _Reader(data).encoding
        except yaml.reader.ReaderError as error:
            raise DocumentError(data.count(b"\n", 0, error.position) + 1, _NOT_TEXT) from None
        data = data.decode(str(encoding))
    text = re.sub(r"\r+\n|\r", "\n", data.lstrip("\ufeff").rstrip("\x1a"))
    return "\n".join(map(_tidy_line, text.split("\n")))


class _Reader(yaml.reader.Reader):
    """PyYAML's reader of bytes, which takes UTF-8, or UTF-16 with a byte order mark."""

    def check_printable(self, data: str) -> None:
        """Leave control characters to the parser, which sees the tidied text. A NUL this early is another encoding."""
        if "\0" in data[:2]:
            raise DocumentError(1, _NOT_TEXT)


def _tidy_line(line: str) -> str:
    """Remove the code fences and no-break spaces that pasting brings, and the tabs that editors leave at the end."""
    line = "" if line.startswith("```") else line.rstrip(" \t\xa0")
    return re.sub(r"^[ \xa0-]*(\w+:\xa0)?", lambda start: start[0].replace("\xa0", " "), line)


class Document:
    """A parsed policy file. For another kind of file, override the attributes, `scalar` and `key`."""

    holds = "policy"
    loader: Any = yaml.SafeLoader
    max_depth = 12
    max_values = 100_000

    def __init__(self, text: str) -> None:
        self.content: Any = None
        self._lines: dict[Path, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        try:
            self._events: Iterator[Any] = yaml.parse(text, self.loader)
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    content = self._value(next(self._events), ())
                    if content is not None and self.content is not None:
                        raise DocumentError(
                            _line(event), "A second document starts here. Keep all policies in one list."
                        )
                    self.content = self.content if content is None else content
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, text) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise DocumentError(line, "There is a control character here. Remove it.") from None
        except (ValueError, OverflowError):
            raise DocumentError(None, "An escape such as \\U in it names no character. Use single quotes.") from None

    def line(self, path: Path) -> int | None:
        """Return the line of the value at `path`, or else of the nearest thing that holds it."""
        return next((self._lines[path[:n]] for n in range(len(path), -1, -1) if path[:n] in self._lines), None)

    def scalar(self, event: Any) -> Any:
        return None if not event.style and event.value in ("", "~", "null", "Null", "NULL") else event.value

    def key(self, text: str) -> str:
        return normalize_key(text)

    def _value(self, event: Any, path: Path) -> Any:
        self._lines.setdefault(path, _line(event))
        before = self._values
        self._values += 1
        if len(path) > self.max_depth:
            raise DocumentError(
                _line(event), f"This is nested more deeply than any {self.holds} is. Check the brackets."
            )
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise DocumentError(_line(event), f"*{event.anchor} refers to nothing above it. {_QUOTE}")
            value, size = self._anchors[event.anchor]
            self._values += size
        elif event.tag is not None:  # YAML would drop the ! from `when: ! has(args.x)`, and so turn it round.
            raise DocumentError(_line(event), f"YAML reads the ! here as a tag. {_QUOTE}")
        elif isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event)
            self._values += len(event.value) // 50
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*path, at)) for at, item in enumerate(self._until(yaml.SequenceEndEvent))]
        else:
            value = self._mapping(path)
        if self._values > self.max_values:
            raise DocumentError(_line(event), "With its aliases written out, the file is too large. Use fewer.")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchors[event.anchor] = (value, self._values - before)
        return value

    def _mapping(self, path: Path) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise DocumentError(_line(event), f"Expected a key here. {_QUOTE}")
            key = self.key(event.value)
            if key in found:
                raise DocumentError(_line(event), f"`{key}` is given twice. Remove one, or start a new item with `- `.")
            self._lines[*path, key] = _line(event)
            found[key] = self._value(next(self._events), (*path, key))
        merged = found.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise DocumentError(self.line((*path, "<<")), "`<<` takes an alias of another mapping.")
            found = other | found
        return found

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event


def normalize_key(key: str) -> str:
    """Normalise a key, so that `On Timeout` and `on-timeout` are `on_timeout`."""
    return re.sub(r"[\s-]+", "_", key.strip().lower())


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> DocumentError:
    unclosed = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    mark = (error.context_mark if unclosed else None) or error.problem_mark
    line = mark.line + 1 if mark else 1
    if "\t" in "".join(text.split("\n")[line - 1 : line]):
        return DocumentError(line, "YAML does not allow a tab here. Use spaces.")
    hint = "Look for a missing bracket, quote or colon." if unclosed else "Check the indentation."
    return DocumentError(line, f"This is not valid YAML: {error.problem}. {hint} {_QUOTE}")
