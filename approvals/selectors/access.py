"""Who may see which approvals, and which runs an approver may see with them. Every reader starts from here."""

from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Coalesce, Concat, NullIf

from approvals.models import Approval, ApprovalState, Kind
from approvals.terms import as_stand_in, covers_now, in_groups_of, names_group_of, open_to_stand_in, why_cannot_decide
from people.roles import Actor, Role
from runs import teams
from runs.ids import is_id
from runs.journal import Erased
from runs.journal.events import COPIED
from runs.models import Event, Run
from runs.models.journal import NOT_ROUTINE
from sayso.exceptions import Forbidden, NotFound


def permitted_approvals(actor: Actor) -> QuerySet[Approval]:
    """Return every approval that this person may see.

    Of another team's, that is only what was put to a group that they are still in. A stand-in also sees what is put
    to the absent person, for as long as the absence lasts. Those of erased runs are included. None of them is pending,
    so the queue can count without reading any run.
    """
    approvals = Approval.objects.select_related("run__requester").defer("words")
    approvals = approvals.filter(teams.in_chosen_team(actor, teams.OF_APPROVAL))
    if actor.agents is not None:
        approvals = approvals.filter(run__agent__in=actor.agents)
    if not (seen := _seen_in_own_right(actor)):
        return approvals
    for cover in covers_now(actor):
        theirs = _put_to(cover.absent) & in_groups_of(cover.absent) & _within_teams(cover.absent)
        seen |= theirs & (Q(closed_at=None) | Q(closed_at__gte=cover.since)) & open_to_stand_in(actor)
    return approvals.filter(seen)


def _seen_in_own_right(actor: Actor) -> Q:
    """Return a filter for what their own roles and groups show them, which is empty if that is everything."""
    if actor.sees_every_run:
        return _within_teams(actor)
    own = Q(run__requester_id=actor.user_id) if actor.has(Role.REQUESTER) else Q(id__in=[])
    if actor.has(Role.APPROVER):
        own |= _put_to(actor) | Q(put_to__contains=f"|{as_stand_in(actor.name)}|")
    return _within_teams(actor) & own


def _within_teams(actor: Actor) -> Q:
    if not (closed := actor.closed_agents):
        return Q()
    as_guest = names_group_of(actor) & _put_to(actor) if actor.has(Role.APPROVER) else Q()
    return as_guest | teams.outside_of(actor, closed, teams.OF_APPROVAL)


def visible_approvals(actor: Actor) -> QuerySet[Approval]:
    """Return the approvals that this person may see, without those of erased runs."""
    return permitted_approvals(actor).exclude(Exists(Run.objects.filter(id=OuterRef("run"), erased_at__isnull=False)))


def find_approval(actor: Actor, approval_id: str) -> Approval:
    """Return an approval that this person may see, or raise `NotFound` or `Erased`."""
    if is_id(approval_id) and (approval := permitted_approvals(actor).filter(id=approval_id).first()):
        if approval.run.erased_at:
            raise Erased(approval.run)
        return approval
    raise NotFound("There is no such approval, or it is not yours to see.")


def find_to_decide(actor: Actor, approval_id: str) -> Approval:
    """Return an approval as `find_approval` does, but raise `Forbidden` for one that was put to other people."""
    try:
        return find_approval(actor, approval_id)
    except NotFound:
        hidden = Approval.objects.filter(id=approval_id).first() if is_id(approval_id) else None
        if hidden and teams.reaches(actor, hidden.run):
            raise Forbidden(why_cannot_decide(actor, hidden) or "This was put to other people.") from None
        raise


def runs_shown_to(approver: Actor) -> Q:
    """Return a filter for the runs that asked this approver, and for the rest of their conversations until then.

    A run's pages quote its children, the turns before it and the steps that a fork copied. So they are closed to the
    approver if any of that was put only to other people. The approver's own approval still shows what led to it.
    """
    asked = Approval.objects.exclude(kind=Kind.OUTCOME)
    theirs, others = asked.filter(_put_to(approver)), asked.exclude(_put_to(approver))
    here, alongside = Q(run=OuterRef("id")), Q(run__conversation=OuterRef("conversation"))
    key = Coalesce(NullIf(OuterRef("lineage"), Value("")), OuterRef("id"))
    below = Q(run__lineage__startswith=Concat(key, Value("-")))
    was_open = Q(closed_at=None) | Q(closed_at__gte=OuterRef("created_at"))
    copied = Event.objects.filter(NOT_ROUTINE, run=OuterRef("conversation"), type=COPIED, approval__gt="")

    # The cheap half of each comes first, so that the children of a large map do not each search the conversation.
    has_asked = Q(Exists(theirs.filter(here)), ~Exists(others.filter(here)))
    has_asked &= ~Q(Exists(Run.objects.filter(parent=OuterRef("id")))) | ~Q(Exists(others.filter(alongside, below)))
    has_asked &= Q(continues=None) | ~Q(Exists(others.filter(alongside, run__lt=OuterRef("id"))))
    is_context = Q(Exists(theirs.filter(alongside, was_open)), ~Exists(others.filter(alongside)))
    return (has_asked | is_context) & ~Q(Exists(copied.filter(Exists(others.filter(id=OuterRef("approval"))))))


def hidden_in(run: Run, actor: Actor) -> list[Approval]:
    """Return the approvals in a run's journal that this person may not see. A fork's has some of its original's."""
    if actor.sees_every_run and not actor.closed_agents:
        return []
    named = run.events.filter(NOT_ROUTINE, approval__gt="").values("approval")
    seen = permitted_approvals(actor).filter(id__in=named).values("id")
    return list(Approval.objects.filter(id__in=named).exclude(id__in=seen).only("kind", "step"))


def _put_to(approver: Actor) -> Q:
    """Return a filter for the approvals that were put to this approver.

    What names no group is put to every approver. An unknown outcome is put to operators, who see everything.
    """
    name = f"|{approver.name}|"
    is_asked = Q(groups="") | (Q(state=ApprovalState.PENDING) & in_groups_of(approver))
    return ~Q(kind=Kind.OUTCOME) & ((is_asked & ~Q(barred__contains=name)) | Q(put_to__contains=name))
