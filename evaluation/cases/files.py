"""Finds, reads and writes case files.

A malformed case is reported with its line, and does not keep any other case from running.
"""

import hashlib
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from approvals.policies.files import Document, DocumentError, decode, normalize_key
from evaluation.cases.shape import BadKey, Case
from runs.redaction.patterns import MASK
from sayso import codec
from sayso.exceptions import Invalid
from sayso.files import replaced
from sayso.problems import pydantic_problem

MAX_BYTES = 32 * 2**20
_BETWEEN_CASES = re.compile(r"^(?=---(?:\s|$))", re.MULTILINE)
_HAS_CONTENT = re.compile(r"^(?:--- +| *(?!---))[^\s#]", re.MULTILINE)
_MEANINGS = {"true": True, "false": False, "null": None, "~": None, "": None}
_WORDS = {spelling: value for word, value in _MEANINGS.items() for spelling in (word, word.title(), word.upper())}
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,300})(\.\d+(?:e[-+]\d{1,3})?)?", re.ASCII)
_SHAPES = {"model_type": "keys with values", "dict_type": "keys with values", "list_type": "a list"}


@dataclass(frozen=True)
class LoadedCase:
    """A case, and where it was read from."""

    case: Case
    place: str
    """Its file, with the line unless it is the file's first case."""


@dataclass(frozen=True)
class Malformed:
    place: str
    problem: str

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}"


@dataclass
class CaseSet:
    cases: list[LoadedCase] = field(default_factory=list)
    malformed: list[Malformed] = field(default_factory=list)

    @property
    def version(self) -> str:
        """Changes with what the cases say, and not with their layout, comments or order."""
        contents = sorted(codec.fingerprint(each.case.model_dump(exclude_defaults=True)) for each in self.cases)
        return hashlib.sha256(b"\n".join(contents)).hexdigest()[:12]


def read(paths: Sequence[str | Path]) -> CaseSet:
    """Read every case in these files and folders. Raise `Invalid` if one of them holds none."""
    found, places, seen = CaseSet(), dict[str, str](), dict[Path, int]()
    for path in map(Path, paths):
        files = _files(path.expanduser())
        for file in (file for file in files if file.resolve() not in seen):
            seen[file.resolve()] = len(items := list(_read_file(file)))
            for each in items:
                if isinstance(each, Malformed):
                    found.malformed.append(each)
                elif (first := places.setdefault(each.case.name, each.place)) != each.place:
                    problem = f"The case in {first} is named {each.case.name!r} too. Give one another `name`."
                    found.malformed.append(Malformed(each.place, problem))
                else:
                    found.cases.append(each)
        if not any(seen[file.resolve()] for file in files):
            raise Invalid(f"There are no cases in {path}. A case is a .yaml file; `sayso case export RUN` writes one.")
    return found


def parse(text: str, file: Path) -> Iterator[LoadedCase | Malformed]:
    """Yield each case in a file's text, or what is wrong with it.

    Cases are separated by `---`. Each is parsed alone, since YAML cannot go on after an error.
    """
    above = number = 0
    for part in _BETWEEN_CASES.split(text):
        number += _HAS_CONTENT.search(part) is not None  # A malformed one counts, so that the others keep their names.
        try:
            if (document := _CaseDocument(part)).content is not None:
                case = document.case(f"{file.stem}-{number}" if number > 1 else file.stem)
                yield LoadedCase(case, f"{file}, line {above + 1}" if number > 1 else str(file))
        except DocumentError as error:
            line = min(error.line or 1, part.rstrip().count("\n") + 1)  # YAML misses a bracket only past the end.
            yield Malformed(f"{file}, line {above + line}", str(error))
        above += part.count("\n")


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise Invalid(f"There is no file or folder {path}. Check --cases.")
    if not path.is_dir():
        return [path]
    inside = (file for file in path.rglob("*") if file.suffix.lower() in (".yaml", ".yml") and not file.is_dir())
    return sorted(file for file in inside if not any(part[0] == "." for part in file.relative_to(path).parts))


def _read_file(file: Path) -> Iterator[LoadedCase | Malformed]:
    try:
        with file.open("rb") as stream:
            text = decode(stream.read(MAX_BYTES + 1), MAX_BYTES)
    except OSError as error:
        yield Malformed(str(file), f"It cannot be read: {error.strerror}.")
    except DocumentError as error:
        yield Malformed(f"{file}, line {error.line or 1}", str(error))
    else:
        yield from parse(text, file)


class _CaseDocument(Document):
    """The YAML of one case.

    Values are JSON's, so `no`, `007`, `12:30` and `2026-05-20` stay text. Users' own keys keep their spelling.
    """

    holds = "case"
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    max_depth = codec.MAX_DEPTH + 10
    max_values = 2_000_000

    def scalar(self, event: Any) -> Any:
        text = event.value
        if not event.style and (number := _NUMBER.fullmatch(text)):
            return float(text) if number[1] else int(text)
        return text if event.style else _WORDS.get(text, text)

    def key(self, text: str) -> str:
        return text

    def case(self, default_name: str) -> Case:
        if not isinstance(self.content, dict):
            raise DocumentError(self.line(()), "A case is keys with values, beginning with `agent:` and `input:`.")
        named = any(normalize_key(key) == "name" and value is not None for key, value in self.content.items())
        try:
            return Case.model_validate(self.content if named else {**self.content, "name": default_name})
        except ValidationError as invalid:
            raise self._located(invalid.errors()[0]) from None

    def _located(self, error: Any) -> DocumentError:
        cause = error.get("ctx", {}).get("error")
        path = (*error["loc"], *([cause.key] if isinstance(cause, BadKey) else []))
        self._lines = {_as_spelled(at): line for at, line in self._lines.items()}
        if error["type"] == "missing":
            problem = "It is missing."
        elif error["type"] in _SHAPES:
            problem = f"It should be {_SHAPES[error['type']]}. Check the indentation and the dashes."
        else:
            problem = str(cause) if isinstance(cause, ValueError) else f"It {pydantic_problem(error)}."
        keys = ".".join(part[:60] for part in path if isinstance(part, str))
        return DocumentError(self.line(_as_spelled(path)), f"`{keys}`: {problem}" if keys else problem)


def _as_spelled(path: Sequence[str | int]) -> tuple[str | int, ...]:
    return tuple(normalize_key(part) if isinstance(part, str) else part for part in path)


# Writing.

_LONG_BASE64 = re.compile(r"[A-Za-z0-9+/=]{200,}")
_MASKED = f"# {MASK} stands for a secret. It fits any value; in `input`, a live model may need a made-up one.\n"


def dump(case: dict[str, Any]) -> str:
    """Write a case as YAML that people can read, and that reads back as the same case."""
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "default_flow_style": None, "width": 120}
    encoded: dict[str, str] = {}

    def set_aside(part: Any) -> Any:  # PyYAML writes a character at a time, which would take a minute for a photo.
        data = part.get("data") if isinstance(part, dict) and "media_type" in part else None
        if not (isinstance(data, str) and _LONG_BASE64.fullmatch(data)):
            return None
        encoded[mark := f"file{secrets.token_hex(16)}"] = data
        return part | {"data": mark}

    text = yaml.dump(replaced(case, set_aside), Dumper=_CaseDumper, explicit_start=True, **options)
    # Only double quotes ever hold these, so an escape means the same, and cannot deceive whoever reads the file.
    text = "".join(each if each.isprintable() or each == "\n" else f"\\U{ord(each):08x}" for each in text)
    text = text.replace("---\n", f"---\n{_MASKED}", 1) if MASK in text else text
    return re.sub(r"file[0-9a-f]{32}", lambda mark: f"'{encoded[mark[0]]}'" if mark[0] in encoded else mark[0], text)


class _CaseDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, text: str) -> yaml.Node:
        style = None if text.isprintable() else "|" if text.replace("\n", "").isprintable() and text.strip() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_CaseDumper.add_representer(str, _CaseDumper.text)
