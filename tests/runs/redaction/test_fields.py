"""A field of an event is masked unless its type marks it as safe to show."""

from typing import NotRequired

import pytest
from typing_extensions import TypedDict

from runs.journal import Type
from runs.journal.records import DATA_TYPES, RecordOf
from runs.journal.values import Safe
from runs.redaction.masking import Mask
from runs.redaction.patterns import MASK

SECRET = "hunter2-xyzzy"


def shown(type, data):
    return Mask.of([{"names": ["password"], "values": [SECRET]}], ()).record(RecordOf(type, data, seq=2, at=None)).data


def test_a_new_field_is_masked_unless_it_is_marked_safe(monkeypatch):
    class Item(TypedDict):
        code: Safe[str]
        words: str

    class Progress(TypedDict):
        code: NotRequired[Safe[str]]
        words: NotRequired[str]
        items: list[Item]
        item: Item | None

    monkeypatch.setitem(DATA_TYPES, Type.PROGRESS, Progress)
    stored, masked = {"code": SECRET, "words": SECRET}, {"code": SECRET, "words": MASK}
    data = {**stored, "items": [stored], "item": stored}
    assert shown(Type.PROGRESS, data) == {**masked, "items": [masked], "item": masked}


@pytest.mark.parametrize("type", Type)
def test_a_field_that_no_type_declares_is_masked(type):
    data = {"reason": "", "novel": {"said": f"It is {SECRET}.", "password": "other"}}
    assert shown(type, data)["novel"] == {"said": f"It is {MASK}.", "password": MASK}


def test_an_undeclared_field_within_a_value_is_masked():
    part = {"kind": "call", "tool": SECRET, "novel": SECRET}
    assert shown(Type.REPLIED, {"parts": [part]}) == {"parts": [part | {"novel": MASK}]}


def test_what_a_provider_wants_sent_back_is_masked():
    def reply(text):
        return {"provider_details": {"said": text}, "parts": [{"call": {"id": "1", "provider": {"reasoning": text}}}]}

    assert shown(Type.REPLIED, reply(SECRET)) == reply(MASK)
