"""What a turn that was interrupted or cancelled leaves in force for the turns after it.

Stopping a turn must not be a way to make its unknown write again, or to ask again for what a person has just rejected.
"""

from itertools import takewhile

from django.db.models import Q, Subquery

from approvals.models import Approval, ApprovalState, Kind
from runs.conversations import latest_first
from runs.history import History
from runs.journal.records import RefusedRecord
from runs.models import Run
from runs.states import State, StepState
from runs.teams import RunTeams


def unknown_writes(run: Run, tool: str) -> set[str]:
    """Return the `args_hash` of each write by this tool that a stopped turn may have made without this turn knowing.

    One that was confirmed after this turn began still counts, since the model may have been told that it was unknown.
    """
    if run.outside or run.root_id == run.conversation:
        return set()
    began = Subquery(Run.objects.filter(id=run.root_id).values("created_at"))
    questions = Approval.objects.filter(
        Q(state=ApprovalState.PENDING) | Q(closed_at__gte=began),
        kind=Kind.OUTCOME,
        tool=tool,
        run__conversation=run.conversation,
        run__state=State.CANCELLED,
    )
    return {each.args_hash for each in questions.select_related("run") if each.pending or _has_happened(each)}


def _has_happened(question: Approval) -> bool:
    return History.of(question.run).steps[question.step - 1].state is StepState.DONE


def standing_rejection(run: Run, digest: str) -> RefusedRecord | None:
    """Return a person's rejection of this call in the turns that were stopped just before this one, or below them."""
    if run.outside or run.root_id == run.conversation:
        return None
    earlier = latest_first(Run.objects.get(id=run.root_id) if run.parent_id else run)
    if not (stopped := {turn.id for turn in takewhile(lambda turn: turn.state == State.CANCELLED, earlier)}):
        return None
    rejected = Approval.objects.filter(run__conversation=run.conversation, state=ApprovalState.REJECTED)
    refused_in = {each.run for each in rejected.select_related("run") if each.run.root_id in stopped}
    teams = RunTeams()  # The model is told the reason. After another team's rejection, a person is asked instead.
    rejections = (History.of(each).rejections.get(digest) for each in refused_in if teams.may_tell(each, run))
    return next(filter(None, rejections), None)
