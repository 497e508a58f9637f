"""Validates an approver's edit, and checks the edited call against the policies as if it were a new proposal."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from approvals.gate import match_call
from approvals.models import Approval, ApprovalState
from approvals.policies.origins.tracing import Tracer
from approvals.policies.rules import Match, Then
from approvals.selectors.details import approval_details
from approvals.terms import Terms, covers_for
from people import admin_chain
from people.roles import Actor
from people.sql import Statement
from runs import clock
from runs.history import History
from runs.journal import Journal
from runs.journal.records import OpenedRecord
from runs.models import Run
from runs.redaction.masking import leaves, mask_of
from runs.redaction.patterns import MASK
from runs.states import StepKind
from runs.steps import Step
from sayso.exceptions import Invalid, InvalidValue
from sayso.schemas import Schema
from sayso.tools import NOT_WRITES

_FIRST_TOOL = Statement("SELECT tool FROM runs_event WHERE run_id = :run AND step = :step ORDER BY seq LIMIT 1")


@dataclass(frozen=True)
class Consequence:
    """What confirming an edit would do."""

    state: ApprovalState
    """Approved if the editor's word is enough under the policy that the new arguments match; otherwise superseded."""
    terms: Terms
    in_bulk: bool
    """False if it would be approved under a policy that wants its calls approved one by one."""


def validated(run: Run, opened: OpenedRecord, args: Any) -> dict[str, Any]:
    """Return the new arguments with secrets and defaults filled in.

    The worker holds them to the tool's validators later.
    """
    schema, before, mask = Schema(opened.data["schema"]), opened.data["args"], mask_of(run)
    if not isinstance(args, dict):
        raise Invalid("The edit was not saved. The arguments must be a JSON object.")
    kept = {name: before[name] for name in opened.data["secret"] if name in before and args.get(name, MASK) == MASK}
    args = _unmasked(args, before, mask.value(before)) | kept
    # What the tool accepted stays acceptable, even where its schema is stricter, as about a time with no zone.
    tolerated = {
        place: text
        for place, text in schema.problems(before).items()
        if _value_at(args, place) == _value_at(before, place)
    }
    problems = {place: text for place, text in schema.problems(args).items() if tolerated.get(place) != text}
    if not problems:
        args = schema.with_defaults(args)
        problems = {
            name: text for name in sorted(args.keys() | before.keys()) if (text := _edit_problem(opened, args, name))
        }
    if problems:
        problems = {place: mask.value(text) for place, text in problems.items()}
        raise Invalid(f"The edit was not saved. {InvalidValue(problems)}.", problems)
    return dict(args)


def consequence(
    journal: Journal, approval: Approval, opened: OpenedRecord, editor: Actor, args: dict[str, Any]
) -> Consequence:
    """Return what confirming this edit would do. Raise `Invalid` if today's policies forbid it."""
    requesters, before = History([journal.created()]).requesters, opened.data["args"]
    editable = match_today(journal, approval, opened, before)[0].rule.editable
    if barred := {
        name: text
        for name in sorted(args.keys() | before.keys())
        if args.get(name, ...) != before.get(name, ...) and (text := _not_editable(editable, name))
    }:
        raise Invalid(f"The edit was not saved: today's policy does not allow editing {', '.join(barred)}.", barred)
    found, version = match_today(journal, approval, opened, args)
    if found.rule.then is Then.DENY:
        raise Invalid(f"The edit was not saved: the policy {found.rule.name!r} denies a call with these arguments.")
    terms = Terms.of(found, version)
    waited = (clock.now() - approval.created_at).total_seconds() if terms.policy == approval.policy else 0
    is_confirmed = not terms.confirm or "confirm" in opened.data["terms"]  # Only then is the edit signed.
    if covers_for(editor, approval) and (cover := approval_details([approval])[0].cover_for(editor)):
        editor = cover.absent
    suffices = found.rule.then is Then.ALLOW or (
        terms.quorum == 1 and is_confirmed and terms.admits(editor, journal.run, requesters, waited)
    )
    in_bulk = not suffices or terms.bulk or found.rule.then is Then.ALLOW
    return Consequence(ApprovalState.APPROVED if suffices else ApprovalState.SUPERSEDED, terms, in_bulk)


def match_today(journal: Journal, approval: Approval, opened: OpenedRecord, args: dict[str, Any]) -> tuple[Match, int]:
    """Return today's rule for the approval's call with these arguments, and the version of the policies.

    Only the rule for a read, or one that asks for an origin, depends on what the run has read. Any other is found
    without replaying the journal, which a page of a large batch would otherwise do for each of its items.
    """
    run, number = journal.run, approval.step
    if opened.data["effect"] in NOT_WRITES:
        history = History(journal.stream())
        step = history.steps[number - 1]
    else:
        history = History([journal.created()])
        [(asked,)] = _FIRST_TOOL.rows(run=run.id, step=number)
        step = Step(number, StepKind.TOOL, number, asked_tool=asked, tool=approval.tool)

    def origin_of(name: str) -> str:
        whole, is_draft = _replayed(journal), args != opened.data["args"]
        tracer = Tracer(run, whole, whole.steps[number - 1], args, opened.data["schema"], is_draft=is_draft)
        return tracer.origin_of(name)

    traits = {name: opened.data[name] for name in ("effect", "reversible", "schema")} | {"origin_of": origin_of}
    return match_call(admin_chain.authority(), run, history, step, tool=step.tool, args=args, **traits)


_REPLAYED: WeakKeyDictionary[Run, tuple[Run, History]] = WeakKeyDictionary()
"""A run's history and the row that it is current with, for as long as a request holds that run."""


def _replayed(journal: Journal) -> History:
    """Return a run's history, reading only what is new since another item of its batch asked."""
    seen, history = _REPLAYED.get(journal.run, (None, None))
    if seen is None or history is None or seen.head_seq > journal.run.head_seq:
        history = History(journal.stream())
    elif seen.head_seq < journal.run.head_seq:
        for record in journal.read(since=seen):
            history.apply(record)
    _REPLAYED[journal.run] = copy(journal.run), history
    return history


def _value_at(value: Any, place: str) -> Any:
    """Return the value at a path such as `legs.0.day`, or at as much of the path as exists."""
    for part in place.split("."):
        inside = {str(n): item for n, item in enumerate(value)} if isinstance(value, list) else value
        if not (isinstance(inside, dict) and part in inside):
            break
        value = inside[part]
    return value


def _edit_problem(opened: OpenedRecord, args: dict[str, Any], name: str) -> str | None:
    """Return why the edit of one argument is refused, or None."""
    schema, before, editable = opened.data["schema"], opened.data["args"], opened.data["terms"]["editable"]
    declared = schema.get("properties", {})
    if (declared or before) and name not in declared and name not in before and "additionalProperties" not in schema:
        return "is not an argument of this tool"
    if args.get(name, ...) == before.get(name, ...):
        return None
    if name in opened.data["secret"]:
        return "is secret, and is kept as it is"
    if refused := _not_editable(editable, name):
        return refused
    if any(MASK in text for text in set(leaves(args.get(name))) - set(leaves(before.get(name)))):
        return f"has a hidden part ({MASK}), so leave it as it is or replace all of it"
    return None


def _not_editable(editable: Sequence[str] | None, name: str) -> str | None:
    if editable is None or name in editable:
        return None
    return f"may not be edited; the policy allows {', '.join(editable) or 'no edits'}"


def _unmasked(edited: Any, original: Any, shown: Any) -> Any:
    """Return `edited` with the real value put back wherever the editor left a masked one as it was shown."""
    if edited == shown and shown != original:
        return original
    if isinstance(edited, dict) and isinstance(original, dict) and isinstance(shown, dict):
        real = dict(zip(shown, original, strict=True))
        return {
            real.get(k, k): _unmasked(v, original[real[k]], shown[k]) if k in real else v for k, v in edited.items()
        }
    if isinstance(edited, list) and isinstance(original, list) and isinstance(shown, list):
        # Position tells which item is which only while all the others stand as they did. Otherwise an item gets its
        # hidden parts back only if it is unmistakably an old one, or one payee could be given another's account.
        changed = [(new, old) for new, old in zip(edited, shown, strict=False) if new != old]
        if len(edited) == len(shown) and [(new in shown, shown.count(old)) for new, old in changed] == [(False, 1)]:
            return [_unmasked(*each) for each in zip(edited, original, shown, strict=True)]
        return [original[shown.index(item)] if shown.count(item) == 1 else item for item in edited]
    return edited
