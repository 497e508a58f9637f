"""Rebuilds the conversations that an outside agent has sent, from the `thread.said` events that hold their changes."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from runs.journal import Journal, Type, splices
from runs.journal.records import SaidRecord
from runs.journal.swap import EVENT_COLUMNS
from runs.journal.values import Message
from runs.models import Run

KEPT = 16
"""An event draws on one of so many conversations before it. Stored events rely on that, so it may never be lowered."""
_MOST_APPENDED = 10_000
_BYTES_AN_EVENT, _BYTES_A_MESSAGE = 400, 16

Place = tuple[int, int]
"""Where a message is stored: its event's number, and its index there."""


class Sent(NamedTuple):
    role: str
    content: str


class Version(NamedTuple):
    """The conversation as one action had it."""

    seq: int
    id: str
    messages: list[Sent]
    places: list[Place]
    size: int


_NONE = Version(0, "", [], [], 0)


class SentMessages:
    """The latest conversations of a thread's run. `catch_up` brings it up to date."""

    def __init__(self) -> None:
        self._count = 0
        self._versions: dict[int, Version] = {}
        self._stored: dict[int, list[Message]] = {}
        self._edited_from: dict[Place, Place] = {}
        self._spent: Counter[Place] = Counter()
        self._users_words: set[int] = set()

    def catch_up(self, said: Sequence[SaidRecord]) -> "SentMessages":
        """Take in those of a run's events that it has not yet seen. They must be as `History.said` has them."""
        for record in said[self._count :]:
            self._apply(record)
            self._count += 1
        return self

    def _apply(self, record: SaidRecord) -> None:
        data, seq = record.data, record.seq
        self._stored[seq], own = data["messages"], [Sent(each["role"], each["content"]) for each in data["messages"]]
        for edit in data.get("edits", []):
            (role, text), whole = own[edit["at"]], (edit["of"][0], edit["of"][1])
            own[edit["at"]] = Sent(role, splices.joined(edit["pieces"], self.text_at(whole), text))
            self._edited_from[seq, edit["at"]] = whole
            self._spent[whole] += len(text)
        self._users_words.update(hash(each.content) for each in own if each.role == "user")
        if "order" in data:
            base, order = self._versions[data["base"]] if data["base"] else _NONE, data["order"]
        else:  # Sayso 0.1.0 stored only the messages that did not follow on from the last.
            base = self.latest or _NONE
            order = [[max(0, len(base.messages) - _MOST_APPENDED), len(base.messages)], len(own)]
        messages = [*chain.from_iterable(splices.spliced(order, base.messages, own))]
        places = [*chain.from_iterable(splices.spliced(order, base.places, [(seq, at) for at in range(len(own))]))]
        size = len(messages) * _BYTES_A_MESSAGE + sum(len(own[edit["at"]].content) for edit in data.get("edits", []))
        self._versions[seq] = Version(seq, data.get("id", ""), messages, places, size)
        if len(self._versions) > KEPT:
            del self._versions[next(iter(self._versions))]

    @property
    def latest(self) -> Version | None:
        return next(reversed(self._versions.values()), None)

    @property
    def size(self) -> int:
        """About how many bytes it takes, beside the events."""
        return sum(each.size for each in self._versions.values()) + len(self._stored) * _BYTES_AN_EVENT

    def named(self, id: str) -> list[Sent] | None:
        """Return the conversation with this id, if it is among the latest."""
        return next((each.messages for each in self._versions.values() if each.id == id), None)

    def most_like(self, messages: list[Sent]) -> Version:
        """Return the last conversation, unless an earlier one fits much better, as when two agents share a thread."""
        wanted, best, most = set(messages), self.latest or _NONE, 0
        for version in reversed(self._versions.values()):
            if (shared := len(wanted.intersection(version.messages))) > most:
                best, most = version, shared
            if most * 2 > len(wanted):
                break
        return best

    def has_user_said(self, text: str) -> bool:
        return hash(text) in self._users_words

    def whole_form(self, place: Place) -> Place:
        """Return where the text is that a message is stored as an edit of, or else the message's own place."""
        return self._edited_from.get(place, place)

    def text_at(self, place: Place) -> str:
        return self._stored[place[0]][place[1]]["content"]

    def spent_on(self, place: Place) -> int:
        """Return how many characters the edits of a text have stored."""
        return self._spent[place]


def conversation_at(run: Run, seq: int) -> list[Sent]:
    """Return the conversation that was sent with a `thread.said`, unmasked. It reads every earlier one of those."""
    journal, rows = Journal(run), run.events_where(type=Type.SAID, seq__lte=seq).values_list(*EVENT_COLUMNS)
    # One at a time, since each may be a few bytes that stand for a long message.
    records = (journal.decode(columns, bytes(payload)) for *columns, payload, _ in rows)
    latest = SentMessages().catch_up([splices.as_stored(each) for each in records if each.type is Type.SAID]).latest
    return latest.messages if latest else []
