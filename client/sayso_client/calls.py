"""What is proposed to Sayso: a tool's traits, its preview, and one call of it."""

import inspect
import json
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, get_args

from sayso_client.actions import Action
from sayso_client.plain import digest, plain, text_of
from sayso_client.threads import Message, Thread

Effect = Literal["read", "idempotent", "write"]
_MESSAGES, _MESSAGE_CHARACTERS, _CONVERSATION_CHARACTERS = 500, 50_000, 250_000


@dataclass(frozen=True)
class Preview:
    """The effect of one call, in words that someone who is no programmer can judge."""

    summary: str
    _: KW_ONLY
    changes: Mapping[str, Sequence[Any]] | None = None
    """A `(before, after)` pair for each label."""
    basis: Any = None
    """The facts that the summary rests on. If they differ when the call is about to run, a person is asked again."""
    code: tuple[str, str] | None = None
    """`(language, text)`: a command, a query or a message to show in full."""
    diff: Mapping[Any, Sequence[str | None]] | None = None
    """Each file's text `(before, after)` by its path, or None where it is absent. It is checked again like `basis`."""
    links: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if self.diff is None:
            return
        if not isinstance(self.diff, Mapping) or not all(map(_is_pair_of_texts, self.diff.values())):
            raise TypeError("Preview diff must be {path: (before, after)}, each a text or None for no file.")
        object.__setattr__(self, "diff", {os.fspath(path): list(pair) for path, pair in self.diff.items()})


def _is_pair_of_texts(pair: object) -> bool:
    return isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(each, str | None) for each in pair)


Previewer = Callable[..., Preview | Awaitable[Preview]]


@dataclass(frozen=True)
class Traits:
    """What a tool's author says of it. Each means what it does for a hosted tool."""

    effect: Effect = "write"
    _: KW_ONLY
    preview: Previewer | None = None
    """Takes the tool's arguments by name."""
    timeout: float = 60
    """Seconds that the tool has to report before its outcome is unknown. It is not interrupted."""
    reversible: bool = False
    untrusted: bool = False
    secret: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.effect not in get_args(Effect):
            raise ValueError(f"An effect is 'read', 'idempotent' or 'write', not {self.effect!r}.")
        if isinstance(self.secret, str):
            raise TypeError(f"`secret` takes a list of argument names, as in secret=[{self.secret!r}].")
        if not self.timeout > 0:
            raise ValueError(f"`timeout` must be a number of seconds above 0, not {self.timeout!r}.")


class ToolTraits:
    """Traits by tool name. By default, a tool that is not listed is a write."""

    def __init__(
        self, tools: Mapping[str, Effect | Traits] | None, otherwise: Callable[[str], Traits] = lambda name: Traits()
    ) -> None:
        self._otherwise = otherwise
        self._listed = {
            name: given if isinstance(given, Traits) else replace(otherwise(name), effect=given)
            for name, given in (tools or {}).items()
        }

    def __getitem__(self, name: str) -> Traits:
        return self._listed.get(name) or self._otherwise(name)


@dataclass(frozen=True, kw_only=True)
class Call:
    thread: Thread
    key: str
    tool: str
    args: dict[str, Any]
    traits: Traits = field(default_factory=Traits)
    schema: dict[str, Any] | None = None
    description: str | None = None
    messages: Sequence[Message] = ()

    def proposal(self) -> dict[str, Any]:
        body = {
            "thread": self.thread.id,
            "key": self.key,
            "tool": accepted_name(self.tool),
            "effect": self.traits.effect,
            "schema": self.schema,
            "description": (self.description or "")[:10_000],
            "reversible": self.traits.reversible,
            "untrusted": self.traits.untrusted,
            "secret": list(self.traits.secret),
            "context": self.thread.context,
            "labels": self.thread.labels,
            "messages": _latest(self.messages or self.thread.messages),
        }
        return {name: value for name, value in body.items() if value} | {"args": self.args}

    async def preview(self, args: dict[str, Any]) -> dict[str, Any] | None:
        if self.traits.preview is None:
            return None
        made = self.traits.preview(**args)
        preview = await made if inspect.isawaitable(made) else made
        if not isinstance(preview, Preview):
            raise TypeError(f"The preview of {self.tool} must return a Preview, not {type(preview).__name__}.")
        return {name: plain(value) for name, value in vars(preview).items() if value is not None}

    def edit_note(self, action: Action) -> str:
        """What a model must be told beside the result, or it would take its own arguments for the ones that ran."""
        if not action.edited:
            return ""
        shown = {name: "(secret)" if name in self.traits.secret else value for name, value in action.args.items()}
        return (
            f"A person edited this call before approving it. Its arguments became {json.dumps(shown)}. "
            "Do not make up the difference unasked."
        )


def accepted_name(tool: str) -> str:
    """Sayso's names are up to 64 letters, digits, `_` and `-`. Other programs' may be anything."""
    name = re.sub(r"[^A-Za-z0-9_-]|^-|^$", "_", tool)
    return name if len(name) <= 64 else f"{name[:55]}_{digest(tool)[:8]}"


def _latest(messages: Sequence[Message]) -> list[Message]:
    """As much of the end of a conversation as surely fits in a request."""
    kept: list[Message] = []
    room = _CONVERSATION_CHARACTERS
    for message in reversed(messages[-_MESSAGES:]):
        text = text_of(message["content"])
        if (more := len(text) - _MESSAGE_CHARACTERS) > 0:
            text = f"{text[:_MESSAGE_CHARACTERS]}\n[{more:,} more characters were not sent]"
        if (room := room - len(text)) < 0:
            break
        if text:
            kept.append({"role": message["role"], "content": text})
    return kept[::-1]
