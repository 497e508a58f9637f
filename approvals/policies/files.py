"""Policy files: YAML in and out."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import yaml

from approvals.policies.documents import BadDocument, Document, decode
from approvals.policies.options import as_options, read_rules
from approvals.policies.read import Mistake
from approvals.policies.rules import Rule
from people.refusals import Invalid


@dataclass(frozen=True)
class PolicyFile:
    rules: tuple[Rule, ...]
    based_on: str = ""
    """The stamp of the version that it was exported from, if it says."""


def parse(data: bytes | str, source: str = "The file", groups: Collection[str] | None = None) -> tuple[Rule, ...]:
    """All of its rules, or `Invalid` naming the line. `groups` are those that exist, or None to accept any."""
    return parse_file(data, source, groups).rules


def parse_file(data: bytes | str, source: str, groups: Collection[str] | None) -> PolicyFile:
    try:
        document = Document(decode(data))
        return PolicyFile(_rules(document, groups), _stamp(document))
    except BadDocument as error:
        raise Invalid(f"{source}{f', line {error.line}' if error.line else ''}: {error}") from None


def _rules(document: Document, groups: Collection[str] | None) -> tuple[Rule, ...]:
    items = document.content
    root = ("policies",) if isinstance(items, dict) else ()
    if root:
        for key in items:
            if key not in ("based_on", "policies"):
                expected = "Expected only `policies:` at the top, or `based_on:` in an export"
                raise BadDocument(document.line((key,)), f"{expected}, not {key[:60]!r}.")
        items = items.get("policies")
    if items is None or (not root and items == []):
        raise BadDocument(None, "It holds no policies. To remove every policy on purpose, write `policies: []`.")
    try:
        return read_rules(items, groups)
    except Mistake as mistake:
        keys = ".".join(part[:60] for part in mistake.path if isinstance(part, str))
        raise BadDocument(
            document.line(root + mistake.path), f"`{keys}`: {mistake}" if keys else str(mistake)
        ) from None


def _stamp(document: Document) -> str:
    if not (isinstance(document.content, dict) and "based_on" in document.content):
        return ""
    if not re.fullmatch(r"\d{1,9}-[0-9a-f]{8}", stamp := str(document.content["based_on"]).strip().lower()):
        advice = "Put back the line that the export had, or remove it to replace whatever is in force."
        raise BadDocument(document.line(("based_on",)), f"`based_on` names no version. {advice}")
    return stamp


def export(rules: Iterable[Rule], based_on: str) -> str:
    """A file to edit and import again. It says what it was made from, and gives each policy its id."""
    return f"based_on: {based_on}\n" + dump(replace(rule, id=rule.public_id) for rule in rules)


def dump(rules: Iterable[Rule]) -> str:
    blocks = ["".join(f"  {line}\n" if line else "\n" for line in dump_rule(rule).split("\n")) for rule in rules]
    return "policies:\n" + "\n".join(blocks) if blocks else "policies: []\n"


def dump_rule(rule: Rule) -> str:
    """One item of the list, with a line for each option."""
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
