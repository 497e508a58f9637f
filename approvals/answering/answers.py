"""Checks a person's answer to a question: free text, one of its choices, or a value that fits its type's schema."""

import time
from typing import Any

from django.db.models import Exists

from approvals.models import Approval
from runs.database import share_connection
from runs.journal import Type, events
from runs.models import Event, Run
from runs.redaction.masking import Mask, leaves
from runs.redaction.patterns import MASK
from runs.states import State
from runs.sweeper import attended_agents
from sayso import sizes
from sayso.exceptions import Invalid, InvalidValue
from sayso.schemas import Schema
from sayso.text import folded

FIELD = "answer"
MAX_TEXT = 4000
MAX_BYTES = 256 * 2**10
CHECK_SECONDS = 2
_CHECKED = (Type.SUCCEEDED, Type.OPENED)


def validated(asked: events.Opened, mask: Mask, given: Any, position: int | None) -> Any:
    """Return the answer to record, or raise `Invalid`. A page gives a choice by its `position`, as it may be masked."""
    if "schema" in asked:
        return _value(asked, mask, given)
    if position is None and not isinstance(given, str):
        raise Invalid("This question takes text as its `answer`.", {FIELD: "must be text"})
    return _text(asked["args"].get("choices") or [], mask, given or "", position)


def asked_again(approval: Approval) -> Approval | None:
    """Wait briefly for a worker to check an answer against its type. Return the new question if it refuses it."""
    checked = Event.objects.filter(run=approval.run_id, seq__gt=approval.seq, step=approval.step, type__in=_CHECKED)
    moving = Run.objects.filter(~Exists(checked), id=approval.run_id, state__in=[State.QUEUED, State.RUNNING])
    deadline = time.monotonic() + CHECK_SECONDS * (approval.run.agent in attended_agents())
    while time.monotonic() < deadline and moving.exists():
        share_connection()
        time.sleep(0.02)
    return Approval.objects.filter(supersedes=approval).first()


def schema_of(asked: events.Opened) -> Schema:
    """Return the schema of an object with the answer as its one field, since a form and its problems need a name."""
    own = dict(asked["schema"])
    shared = {"$defs": own.pop("$defs")} if "$defs" in own else {}
    return Schema({"type": "object", "properties": {FIELD: own}, "required": [FIELD], **shared})


def _value(asked: events.Opened, mask: Mask, given: Any) -> Any:
    """Return a value that fits the schema. The worker then holds it to the type's own validators."""
    if sizes.exceeds(given, MAX_BYTES):
        raise Invalid(f"An answer may be at most {MAX_BYTES >> 10} KB.", {FIELD: "is too long"})
    try:
        if "refused" in asked and any(MASK in text for text in leaves(given)):
            raise InvalidValue({FIELD: f"has a hidden part ({MASK}), so leave it as it is or replace all of it"})
        return schema_of(asked).validate({FIELD: given})[FIELD]
    except InvalidValue as invalid:
        problems = {place: mask.value(text) for place, text in invalid.problems.items()}
        raise Invalid(f"Your answer was not sent. {InvalidValue(problems)}.", problems) from None


def _text(choices: list[str], mask: Mask, given: str, position: int | None) -> str:
    """Return the text of an answer, which must be one of `choices` if there are any."""
    text = given.strip()
    if not choices:
        if 0 < len(text) <= MAX_TEXT:
            return text
        raise Invalid(f"The answer must be from 1 to {MAX_TEXT:,} characters of text.", {FIELD: "empty or too long"})
    if position is not None:
        alike = choices[position : position + 1]
    else:
        loosely = [each for each in choices if folded(mask.value(each)) == folded(text)]
        alike = [each for each in choices if each == given] or loosely
    if len(alike) != 1:
        raise Invalid(f"The answer must be one of: {', '.join(mask.value(choices))}.", {FIELD: "not offered"})
    return alike[0]
