"""Reads a reply from a provider's stream: passes its words on as they come, and accepts it only once it is whole."""

import re
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from runs.llm import replies, response_bodies
from runs.llm.failures import CannotStream, FailureKind, RanAway, StreamBroke, classify_error
from runs.llm.response_bodies import Captured
from sayso import codec

# Several times what any model writes, so that this stops only a server that ignores `max_tokens` and never ends.
_CHARACTERS_IN_A_TOKEN = 32
_LEAST_CHARACTERS = 100_000


class PartialReply:
    """One attempt's reply while it is being written. The models' event loop writes it, and any thread may read it.

    `on_words` is called on that loop with each delta, so it must not block.
    """

    def __init__(self, on_words: Callable[[str], None] = lambda delta: None) -> None:
        self._on_words = on_words
        self._deltas: list[str] = []
        self._half = ""
        self._lock, self._is_closed = threading.Lock(), False
        self.spent: Callable[[], replies.Reply | None] = lambda: None
        """Returns a reply with no parts and the usage that the provider has reported so far, if it has reported any."""

    @property
    def text(self) -> str:
        """The words so far. Once the reply is whole, they are what `replies.words_in` finds in its parts."""
        return "".join(self._deltas)

    def add(self, delta: str) -> None:
        # A server that counts in UTF-16 can end a chunk in the middle of an emoji, whose first half then waits.
        delta = self._half + delta
        self._half = delta[-1:] if "\ud800" <= delta[-1:] <= "\udbff" else ""
        delta = codec.plain(delta.removesuffix(self._half))
        with self._lock:
            if delta and not self._is_closed:
                self._deltas.append(delta)
                self._on_words(delta)

    def close(self) -> None:
        """Take no more words. A cancelled request ends a moment later, and must not write into the next attempt."""
        with self._lock:
            self._is_closed = True


def can_stream(model: Any) -> bool:
    """Return whether a pydantic-ai model has a way to stream. Its server may still refuse.

    A class of the user's that overrides only `request` has none, since a stream would go round that code.
    """
    from pydantic_ai.models import Model

    classes = [each for each in type(model).__mro__ if not each.__module__.startswith(("pydantic_ai.", "runs."))]
    overridden = {name for each in classes for name in vars(each)}
    if "request" in overridden and "request_stream" not in overridden:
        return False
    return type(model).request_stream is not Model.request_stream and getattr(model, "stream_function", 0) is not None


async def read(
    request: AbstractAsyncContextManager[Any],
    captured: Captured,
    partial: PartialReply,
    max_tokens: int,
    spent: Callable[[Any], replies.Reply | None],
) -> Any:
    """Make a streamed request, write its words to `partial`, and return pydantic-ai's response.

    `spent` prices a usage. Leaving the request, for whatever reason, closes the provider's connection.
    """
    try:
        async with request as stream:
            partial.spent = lambda: spent(stream.usage)
            await _follow(stream, partial, max(_LEAST_CHARACTERS, max_tokens * _CHARACTERS_IN_A_TOKEN))
    except Exception as error:
        if not captured.is_stream and (reason := _why_it_cannot_stream(error, captured)):
            raise CannotStream(reason) from error
        raise
    response = stream.get()
    if not (_has_ended(response, captured) or response_bodies.error_in(captured.body)):
        raise StreamBroke("The stream ended with no finish reason. If it always does, give the agent stream=False")
    return response


async def _follow(stream: Any, partial: PartialReply, most_characters: int) -> None:
    spoken: set[int] = set()  # The indexes of the parts that are words.
    latest, written = None, 0
    async for event in stream:
        if event.event_kind == "part_start":
            content = getattr(event.part, "content", None) or getattr(event.part, "args", None)
            if replies.is_spoken(event.part):
                spoken.add(event.index)
        elif event.event_kind == "part_delta":
            content = getattr(event.delta, "content_delta", None) or getattr(event.delta, "args_delta", None)
        else:
            continue
        if (written := written + len(str(content or ""))) > most_characters:
            raise RanAway(f"The stream passed {most_characters:,} characters, and was stopped")
        if content and event.index in spoken:
            partial.add(content if latest in (None, event.index) else replies.BETWEEN_PARTS + content)
            latest = event.index


def _has_ended(response: Any, captured: Captured) -> bool:
    """Return whether the provider said how the reply ended. A connection that is cut can look like one that is done."""
    if response.state == "incomplete":
        return False
    # For Chat Completions pydantic-ai makes up a "stop", so only the provider's own word counts.
    has_said = (response.provider_details or {}).get("finish_reason") or response.finish_reason == "content_filter"
    return bool(has_said) or not captured.is_stream


def _why_it_cannot_stream(error: Exception, captured: Captured) -> str:
    if response_bodies.has_reply(captured.body):
        return "It sent a whole reply when it was asked for a stream"
    status, said = getattr(error, "status_code", None), str(getattr(error, "body", ""))
    is_refused = status and classify_error(error) is FailureKind.REFUSED
    return str(error) if status == 501 or (is_refused and re.search(r"\bstream", said, re.IGNORECASE)) else ""
