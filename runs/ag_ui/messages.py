"""Reads a front end's messages, and builds the list that it should have.

A front end sends its whole history with every request. That is never the model's history, which is the journal's. It is
read only to find what the user has said since, and to put right what the front end shows.
"""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ag_ui import core
from pydantic import field_validator

from people.keys import keyring
from runs.chat.turns import Turn
from runs.files import formats, intake
from sayso import File, codec
from sayso.exceptions import Invalid

MAX_KEPT_BASE64 = 256 * 1024
"""A larger file is not handed back, since the front end would upload it again with every later message."""
_THUMBNAIL_PIXELS = 512
MAX_SNAPSHOT_BYTES = 4 * 2**20
"""The makers' client gives up on an event of 10 MB."""


class AgUiIn(core.RunAgentInput):
    """AG-UI's `RunAgentInput`. Only new messages with the role `user` reach the agent."""

    @field_validator("messages", mode="before")
    @classmethod
    def _read_binary_parts(cls, messages: Any) -> Any:
        """Accept the part that front ends attached a file with before version 1.0 of the protocol."""
        for message in messages if isinstance(messages, list) else ():
            if isinstance(message, dict) and isinstance(parts := message.get("content"), list):
                message["content"] = list(map(_upgraded, parts))
        return messages


def _upgraded(part: Any) -> Any:
    if not (isinstance(part, dict) and part.get("type") == "binary"):
        return part
    media_type, data = str(part.get("mimeType", "")), part.get("data")
    return {
        "type": "image" if media_type.startswith("image/") else "document",
        "source": {"type": "data" if data else "url", "value": data or part.get("url", ""), "mimeType": media_type},
        "metadata": {"filename": part.get("filename")},
    }


# What the user has said.


def text_of(message: core.UserMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    return "\n\n".join(part.text for part in message.content if isinstance(part, core.TextPart))


def files_of(messages: Sequence[core.UserMessage]) -> list[File]:
    """Return the files in these messages. Raises `Invalid` for one that is only named by an address or a handle."""
    parts = [part for each in messages if isinstance(each.content, list) for part in each.content]
    given = []
    for part in parts:
        if isinstance(part, core.TextPart):
            continue
        if not _is_inline(part.source):
            raise Invalid.at({"messages": "Sayso fetches no address or file id. Send the file's data in the message"})
        given.append(intake.FileIn(name=_name_of(part), media_type=part.source.mime_type, data=part.source.value))
    return intake.decoded(given)


def _is_inline(source: Any) -> bool:
    return bool(source.type == "data" or source.value.startswith("data:"))


def _name_of(part: Any) -> str:
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    return name if isinstance(name, str) and name else str(part.type)


def fingerprint(message: core.UserMessage) -> str:
    """Return what a turn remembers its message by. A message that is edited has another, and so is a new one."""
    return keyring().keyed_hash("ag-ui message", message.id, text_of(message))


def _places(messages: Sequence[core.Message], turns: Sequence[Turn]) -> dict[int, Turn]:
    """Return the turn that each of these messages began, by the message's index."""
    by_id = {turn.status.run.id: turn for turn in turns}
    by_fingerprint = {turn.status.created.data.get("message"): turn for turn in turns}
    return {
        index: turn
        for index, each in enumerate(messages)
        if isinstance(each, core.UserMessage) and (turn := by_id.get(each.id) or by_fingerprint.get(fingerprint(each)))
    }


def unanswered(messages: Sequence[core.Message], turns: Sequence[Turn]) -> list[core.UserMessage]:
    """Return the user's messages that come after every answer, and after every message that began a turn."""
    answers = [index for index, each in enumerate(messages) if isinstance(each, core.AssistantMessage)]
    rest = messages[max([-1, *answers, *_places(messages, turns)]) + 1 :]
    return [each for each in rest if isinstance(each, core.UserMessage)]


# What the front end should show.


def reply_id(run_id: str, step: int | None) -> str:
    """Return the id of the message that holds a step's reply, or with no step the text that a workflow returned."""
    return f"{run_id}-{step or 'output'}"


def corrected(messages: Sequence[core.Message], turns: Sequence[Turn]) -> list[core.Message]:
    """Return the front end's messages with every turn and reply, except the replies of the last turn, which follow.

    Messages of its own, such as a greeting, stay where they are.
    """
    places, runs = _places(messages, turns), {turn.status.run.id for turn in turns}
    leading_to: dict[str, list[core.Message]] = {}
    rest: list[core.Message] = []
    for index, each in enumerate(messages):
        if each.id.rpartition("-")[0] not in runs:
            rest.append(_without_large_files(each) if isinstance(each, core.UserMessage) else each)
        if index in places:
            leading_to[places[index].status.run.id], rest = rest, []
    whole: list[core.Message] = []
    for turn in turns:
        whole += leading_to.get(turn.status.run.id) or [_request_of(turn)]
        whole += _replies_of(turn) if turn is not turns[-1] else []
    return _latest_that_fit(whole + rest)


def _request_of(turn: Turn) -> core.UserMessage:
    created = turn.status.created.data
    lines = [codec.as_text(created["input"]), *(f"[{each['name']}]" for each in created.get("files", []))]
    return core.UserMessage(id=turn.status.run.id, content="\n".join(filter(None, lines)))


def _replies_of(turn: Turn) -> list[core.AssistantMessage]:
    said = [*turn.replies.items(), (None, None if turn.replies else turn.output)]
    return [core.AssistantMessage(id=reply_id(turn.status.run.id, step), content=text) for step, text in said if text]


def with_thumbnails(message: core.UserMessage) -> core.UserMessage:
    """Return a message that has begun a turn, with a small copy in place of each large picture."""
    for part in message.content if isinstance(message.content, list) else ():
        if isinstance(part, core.ImagePart) and _is_large(part):
            with suppress(formats.Unreadable):
                [file] = files_of([core.UserMessage(id=message.id, content=[part])])
                small = base64.b64encode(formats.scaled(file.data, _THUMBNAIL_PIXELS)).decode()
                part.source = core.DataSource(value=small, mime_type=formats.JPEG)
    return message


def _without_large_files(message: core.UserMessage) -> core.UserMessage:
    if isinstance(message.content, str):
        return message
    emptied = [
        part.model_copy(update={"source": core.DataSource(value="", mime_type=part.source.mime_type or "")})
        if not isinstance(part, core.TextPart) and _is_large(part)
        else part
        for part in message.content
    ]
    return message.model_copy(update={"content": emptied})


def _is_large(part: Any) -> bool:
    return len(part.source.value) > MAX_KEPT_BASE64


def _latest_that_fit(messages: list[core.Message]) -> list[core.Message]:
    room = MAX_SNAPSHOT_BYTES
    for index in reversed(range(len(messages))):
        if (room := room - len(as_json(messages[index]))) < 0:
            return messages[index + 1 :]
    return messages


def as_json(model: core.BaseEvent | core.BaseMessage | core.Message) -> str:
    """Return one line of ASCII. The protocol's own encoder fails on half a surrogate pair in a client's text."""
    return codec.dumps(model.model_dump(by_alias=True))
