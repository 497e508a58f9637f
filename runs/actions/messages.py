"""Records the conversation that an outside agent sends with each action, as what differs from one that it sent before.

The agent may send all its messages each time, only the latest, or its changes to a conversation that Sayso has named.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from runs.actions.schemas import MAX_MESSAGES, ActionIn, ChangedMessageIn, MessageChangesIn, MessageIn
from runs.ids import new_id
from runs.journal import Change, Entry, Type, events, splices
from runs.journal.values import Piece, TextEdit
from runs.sent_messages import Place, Sent, SentMessages
from sayso import codec
from sayso.exceptions import Conflict, Invalid
from sayso.sizes import MAX_REQUEST_BYTES

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "developer": "system"}
_SHORTEST_EDITED = 200
_MOST_COMPARED = 3
_CHARACTERS_COMPARED = 2_000_000
"""For one action, in all. Its thread is locked meanwhile, and a message that is not compared is only stored whole."""


class UnknownMessages(Conflict):
    def __init__(self) -> None:
        super().__init__("message_changes: This thread no longer knows that `since`. Send all of `messages` instead.")


def messages_in(action: ActionIn, known: SentMessages) -> list[Sent]:
    """Return the whole conversation that came with an action."""
    if action.message_changes:
        return _changed(action.message_changes, known)
    return [_plain(each) for each in action.messages or []]


def _plain(message: MessageIn) -> Sent:
    return Sent(_role(message.role), _text(message.content))


def _role(given: str) -> str:
    return _ROLES.get(role := given.strip().lower(), role)


def _text(content: Any) -> str:
    """Return a message's content as text. Providers also give it as a list of parts."""
    if isinstance(content, list):
        return "\n".join(_text(part.get("text", part) if isinstance(part, dict) else part) for part in content)
    return "" if content is None else codec.as_text(content)


def _changed(changes: MessageChangesIn, known: SentMessages) -> list[Sent]:
    """Apply an agent's changes. A few bytes can name the same text many times, so the result is bounded as it grows."""
    if (base := known.named(changes.since)) is None:
        raise UnknownMessages
    messages, room = list[Sent](), MAX_REQUEST_BYTES
    for item in changes.messages:
        if isinstance(item, ChangedMessageIn):
            [(role, old)] = _part(base, (item.edit, item.edit + 1))
            texts = []
            for part in item.parts:
                texts.append(part if isinstance(part, str) else str(_part(old, part)))
                _require_room(room := room - len(texts[-1]), 0)
            messages.append(Sent(role, "".join(texts)))
        else:
            messages += (more := [_plain(item)] if isinstance(item, MessageIn) else _part(base, item))
            room -= sum(len(each.content) for each in more)
        _require_room(room, len(messages))
    return messages


def _part(whole: Sequence[Any], span: Sequence[int]) -> Sequence[Any]:
    if not 0 <= span[0] < span[1] <= len(whole):
        raise Invalid.at({"message_changes": f"{list(span)} is no part of something that has a length of {len(whole)}"})
    return whole[span[0] : span[1]]


def _require_room(characters_left: int, count: int) -> None:
    if characters_left < 0 or count > MAX_MESSAGES:
        most = f"{MAX_MESSAGES:,} messages or {MAX_REQUEST_BYTES:,} characters"
        raise Invalid.at({"message_changes": f"they come to more than {most}"})


class Recorded(NamedTuple):
    change: Change
    id: str | None
    """The name by which the agent can send its changes to this conversation."""


def record(sent: list[Sent], known: SentMessages) -> Recorded:
    """Return the event for a conversation, unless it is empty or is the same as the last."""
    if not sent:
        return Recorded(Change(), None)
    if (latest := known.latest) and latest.id and latest.messages == sent:
        return Recorded(Change(), latest.id)
    base = known.most_like(sent)
    order = splices.pieces_of(sent, base.messages)
    # A process of 0.1.0 expects each event to have a message.
    is_repeat = all(isinstance(piece, list) for piece in order)
    order = [*splices.pieces_of(sent[:-1], base.messages), 1] if is_repeat else order
    new = list(chain.from_iterable(splices.own_parts(order, sent)))
    data: events.Said = {
        "messages": [{"role": role, "content": content} for role, content in new],
        "heard_person": not is_repeat and _has_new_input(sent, order, len(base.messages), known),
        "id": new_id(),
        "base": base.seq,
        "order": order,
    }
    if isinstance(last := order[-1], list):
        data["last"] = list(base.places[last[1] - 1])
    kept = {at for piece in order if isinstance(piece, list) for at in range(*piece)}
    dropped = ((each.role, base.places[at]) for at, each in enumerate(base.messages) if at not in kept)
    if edits := _edits(data, dropped, known):
        data["edits"] = edits
    return Recorded(Change.of(Entry(Type.SAID, data)), data["id"])


def _has_new_input(sent: list[Sent], order: list[Piece], before: int, known: SentMessages) -> bool:
    """Check whether the user has said something new.

    Words that they have used before count only where the conversation goes on, so that an old message which is sent
    again does not pass for new input from a person. `before` is the length of the conversation that `order` draws on.
    """
    at, goes_on = 0, False
    for piece in order:
        part = sent[at : (at := at + (piece if isinstance(piece, int) else piece[1] - piece[0]))]
        if isinstance(piece, list):
            goes_on = goes_on or piece[1] == before or any(each.role == "assistant" for each in part)
        elif any(each.role == "user" and (goes_on or not known.has_user_said(each.content)) for each in part):
            return True
    return False


def _edits(data: events.Said, dropped: Iterable[tuple[str, Place]], known: SentMessages) -> list[TextEdit]:
    """Cut each long message that is a new form of a dropped one down to what has changed, and return how to undo that.

    An edit is always of a text that is stored whole, so reading it takes one more event at most. Once the edits of a
    text add up to its length, the next form is stored whole, and so a text that keeps growing stays cheap too.
    """
    candidates, edits = defaultdict[str, list[Place]](list), list[TextEdit]()
    for role, place in dropped:
        if len(known.text_at(whole := known.whole_form(place))) >= _SHORTEST_EDITED:
            candidates[role].append(whole)
    room = _CHARACTERS_COMPARED
    for at, message in enumerate(data["messages"]):
        text = message["content"]
        for place in candidates[message["role"]][:_MOST_COMPARED] if len(text) >= _SHORTEST_EDITED else []:
            if (cost := len(text) + len(old := known.text_at(place))) > room:
                continue
            room -= cost
            pieces = splices.text_pieces(text, old)
            own = splices.changed_text(pieces, text)
            if len(own) + len(pieces) * 10 <= len(text) // 2:
                candidates[message["role"]].remove(place)
                if known.spent_on(place) + len(own) <= len(text):
                    message["content"] = own
                    edits.append({"at": at, "of": list(place), "pieces": pieces})
                break
    return edits
