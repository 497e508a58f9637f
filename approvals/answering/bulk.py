"""One decision on several approvals: exactly the ones named, each on its own, with a result for each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from approvals.answering.deciding import Answer, decide
from approvals.models import Approval, Choice
from people.refusals import Invalid, Refusal
from people.roles import Actor, Role
from runs.reading.listing import one_of

MAX_APPROVALS = 200


@dataclass(frozen=True)
class Result:
    id: str
    approval: Approval | None = None
    refusal: Refusal | None = None


def checked_ids(actor: Actor, ids: Sequence[str]) -> list[str]:
    actor.require(Role.APPROVER, "decide approvals")
    if not 0 < len(ids) <= MAX_APPROVALS:
        raise Invalid(f"Choose from 1 to {MAX_APPROVALS} approvals.", {"ids": "none, or too many"})
    return list(dict.fromkeys(ids))


def decide_many(
    actor: Actor,
    ids: Sequence[str],
    decision: str,
    reason: str,
    warnings: Mapping[str, list[str] | None] | None = None,
    seen: Mapping[str, Collection[str] | None] | None = None,
) -> list[Result]:
    """Rejecting is always possible. Approving is, only under a policy with `bulk`.

    `warnings` and `seen` are those of `Answer`, by approval id. One that `seen` leaves out was shown with no warning.
    """
    ids, results = checked_ids(actor, ids), []
    choice = one_of("bulk decision", decision, [Choice.APPROVE, Choice.REJECT])
    for approval_id in ids:
        texts, shown = (warnings or {}).get(approval_id), None if seen is None else seen.get(approval_id, ())
        answer = Answer(choice, reason, bulk=True, warnings=texts, seen=shown)
        try:
            results.append(Result(approval_id, decide(actor, approval_id, answer)))
        except Refusal as refusal:
            results.append(Result(approval_id, refusal=refusal))
    return results
