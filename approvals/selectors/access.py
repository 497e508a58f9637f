"""Who may see which approvals, and which runs an approver may see with them. Every reader starts from here."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.models import Approval
from approvals.terms import as_stand_in, covers_now, in_groups_of, names_group_of, open_to_stand_in, why_cannot_decide
from people.roles import Actor, Role
from people.sql import Condition
from runs import teams
from runs.ids import is_id
from runs.journal import Erased, Type
from runs.journal.events import COPIED
from runs.models import Run
from runs.models.journal import NOT_ROUTINE
from sayso.exceptions import Forbidden, NotFound

NO_SUCH_APPROVAL = "There is no such approval, or it is not yours to see."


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
    raise NotFound(NO_SUCH_APPROVAL)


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
    theirs, values = _put_to_sql(approver, 'asked."{}"')
    sql = _RUNS_SHOWN.replace("THEIRS", theirs).replace("OTHERS", f"(asked.kind <> 'outcome' AND NOT {theirs})")
    return Q(Condition(sql, recent=RECENT_RUNS, **values))


RECENT_RUNS = 5000
_HERE = "FROM approvals_approval asked WHERE asked.run_id = {id}"
_IN_FIRST_RUN = "FROM approvals_approval asked WHERE asked.run_id = {conversation}"
_ALONGSIDE = """FROM approvals_approval asked JOIN runs_run asker ON asker.id = asked.run_id
    WHERE asker.conversation = {conversation}"""
_IS_RECENT = "{id} >= COALESCE((SELECT id FROM runs_run ORDER BY id DESC LIMIT 1 OFFSET :recent), '')"
# For a list, PostgreSQL answers an EXISTS from a set that it makes, when it first needs it, in one pass over the
# approvals. It answers `(SELECT 1 ...) IS NULL` from an index, for each run. So most lists fill their page from recent
# runs and make no such pass, and one that has to look through all the older runs makes just one.
_RUNS_SHOWN = f"""CASE
    WHEN CASE WHEN {_IS_RECENT} THEN (SELECT 1 {_IN_FIRST_RUN} AND THEIRS LIMIT 1) IS NULL
        ELSE NOT EXISTS (SELECT 1 {_IN_FIRST_RUN} AND THEIRS) END
        AND NOT EXISTS (SELECT 1 {_ALONGSIDE} AND NOT asked.standalone AND THEIRS) THEN FALSE
    WHEN (
        SELECT 1 FROM runs_event copied JOIN approvals_approval asked ON asked.id = copied.approval
        WHERE copied.run_id = {{conversation}} AND copied.type = '{COPIED}' AND copied.approval > '' AND OTHERS
        AND NOT copied.type = '{Type.INTENDED}' AND NOT copied.type = '{Type.SUCCEEDED}' LIMIT 1
    ) IS NOT NULL THEN FALSE
    WHEN (SELECT 1 {_IN_FIRST_RUN} AND OTHERS LIMIT 1) IS NULL
        AND NOT EXISTS (SELECT 1 {_ALONGSIDE} AND NOT asked.standalone AND OTHERS)
    THEN (SELECT 1 {_HERE} AND THEIRS LIMIT 1) IS NOT NULL OR (
        SELECT 1 {_ALONGSIDE} AND THEIRS AND (asked.closed_at IS NULL OR asked.closed_at >= {{created_at}}) LIMIT 1
    ) IS NOT NULL
    WHEN (SELECT MIN(CASE WHEN THEIRS THEN 1 ELSE 0 END) {_HERE} AND asked.kind <> 'outcome') = 1
    THEN ({{continues_id}} IS NULL AND (SELECT 1 FROM runs_run c WHERE c.parent_id = {{id}} LIMIT 1) IS NULL) OR (
        SELECT 1 {_ALONGSIDE} AND OTHERS AND (
            STRPOS(asker.lineage, COALESCE(NULLIF({{lineage}}, ''), {{id}}) || '-') = 1
            OR ({{continues_id}} IS NOT NULL AND asker.id < {{id}})
        ) LIMIT 1
    ) IS NULL
    ELSE FALSE
END"""
"""Its four cases, in order:

1. The conversation asked them nothing.
2. It is a fork that copied what was put to others.
3. It asked only them. Then they see each run that asked, or that began before they had answered.
4. It also asked others. Then they see a run that asked only them, if the runs below and before it asked no others.
"""


def hidden_in(run: Run, actor: Actor) -> list[Approval]:
    """Return the approvals in a run's journal that this person may not see. A fork's has some of its original's."""
    if actor.sees_every_run and not actor.closed_agents:
        return []
    named = run.events.filter(NOT_ROUTINE, approval__gt="").values("approval")
    seen = permitted_approvals(actor).filter(id__in=named).values("id")
    return list(Approval.objects.filter(id__in=named).exclude(id__in=seen).only("kind", "step"))


def _put_to(approver: Actor) -> Q:
    """Return a filter for the approvals that were put to this approver."""
    sql, values = _put_to_sql(approver, "{{{}}}")
    return Q(Condition(sql, **values))


def _put_to_sql(approver: Actor, column: str) -> tuple[str, dict[str, str]]:
    """Return `_put_to` as SQL with its parameters. `column` is the format in which it names a column.

    What names no group is put to every approver. An unknown outcome is put to operators, who see everything.
    """
    kind, state, groups, barred, put_to = map(column.format, ("kind", "state", "groups", "barred", "put_to"))
    theirs = {f"group{number}": f"|{name}|" for number, name in enumerate(sorted(approver.groups))}
    is_named = " OR ".join(f"STRPOS({groups}, :{each}) > 0" for each in theirs) or "FALSE"
    is_asked = f"({groups} = '' OR ({state} = 'pending' AND ({is_named}))) AND STRPOS({barred}, :name) = 0"
    sql = f"({kind} <> 'outcome' AND (({is_asked}) OR STRPOS({put_to}, :name) > 0))"
    return sql, {"name": f"|{approver.name}|", **theirs}
