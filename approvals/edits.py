"""An edit is a new proposal: it is validated, and it meets the policies afresh."""

from typing import Any

from approvals.judging import match_call
from approvals.models import Approval, ApprovalState
from approvals.policies.rules import Then
from approvals.terms import Terms
from people import chain
from people.refusals import Invalid
from people.roles import Actor
from runs import clock
from runs.history import History
from runs.journal import Journal, Record
from sayso.schemas import Schema


def validated(opened: Record, args: Any) -> dict[str, Any]:
    """The new arguments with defaults filled in. The worker holds them to the tool's own validators later."""
    schema, before, editable = Schema(opened.data["schema"]), opened.data["args"], opened.data["terms"]["editable"]
    # What the tool accepted stays acceptable, even where its schema is stricter, as about a time with no zone.
    tolerated = schema.problems(before)
    problems = {place: text for place, text in schema.problems(args).items() if tolerated.get(place) != text}
    if not problems:
        args = schema.with_defaults(args)
        named = schema.document.get("properties", {}).keys() | before.keys()
        for name in sorted(args.keys() | before.keys()):
            if named and name not in named and "additionalProperties" not in schema.document:
                problems[name] = "is not an argument of this tool"
            elif editable is not None and name not in editable and args.get(name, ...) != before.get(name, ...):
                problems[name] = f"may not be edited; the policy allows {', '.join(editable) or 'no edits'}"
    if problems:
        listed = "; ".join(f"{place}: {text}" if place else text for place, text in problems.items())
        raise Invalid(f"The edit was not saved. {listed}.", problems)
    return dict(args)


def standing(
    journal: Journal, approval: Approval, opened: Record, editor: Actor, args: dict[str, Any]
) -> ApprovalState:
    """Approved if the editor's word is enough under the policy that the new arguments match; otherwise superseded."""
    history = History(journal.read())
    step = history.steps[approval.step - 1]
    traits = {name: opened.data[name] for name in ("effect", "reversible", "schema")}
    found, version = match_call(
        chain.authority(), journal.run, history, step.key(journal.run.id), tool=step.tool, args=args, **traits
    )
    if found.rule.then is Then.DENY:
        raise Invalid(f"The edit was not saved: the policy {found.rule.name!r} denies a call with these arguments.")
    terms = Terms.of(found, version)
    waited = (clock.now() - approval.created_at).total_seconds() if terms.policy == approval.policy else 0
    suffices = found.rule.then is Then.ALLOW or (terms.quorum == 1 and terms.admits(editor, history.requester, waited))
    return ApprovalState.APPROVED if suffices else ApprovalState.SUPERSEDED
