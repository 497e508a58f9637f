"""Who may see which grants, and each one as people are shown it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import OuterRef, QuerySet, Subquery

from approvals.grants import ledger
from approvals.grants.bounds import total_of
from approvals.grants.standing import Ending, read_grants
from approvals.models import Grant
from approvals.selectors.access import visible_approvals
from people.roles import Actor
from runs.ids import is_id
from runs.journal import Type, read_records
from runs.journal.values import StoredGrant
from runs.models import Event, Run
from runs.redaction.masking import mask_of, masks
from sayso.exceptions import NotFound

ACTIVE, USED_UP = "active", "used_up"
STATES = (ACTIVE, USED_UP, *Ending)
_IN_WORDS: dict[str, str] = {
    USED_UP: "It is used up.",
    Ending.REVOKED: "{by} revoked it.",
    Ending.UNTRUSTED_TEXT: "It ended because the agent then read text from outsiders.",
    Ending.EXPIRED: "Its time is up.",
    Ending.POLICY_CHANGED: "It ended because its policy was changed.",
    Ending.RIGHT_LOST: "It ended because {giver} lost the right to decide these calls.",
}


@dataclass(frozen=True)
class GrantDetail:
    """A grant with its secrets masked, what has been taken from it, and whether it is in force."""

    row: Grant
    giver: str
    given_at: datetime
    shown: StoredGrant
    calls_used: int
    total_used: dict[str, str]
    state: str

    @property
    def is_in_force(self) -> bool:
        """One that is used up still is, for the calls that it has counted and for any room that is given back."""
        return self.state in (ACTIVE, USED_UP)

    @property
    def why_not_active(self) -> str:
        return _IN_WORDS.get(self.state, "").format(by=self.row.revoked_by, giver=self.giver)


def visible_grants(actor: Actor) -> QuerySet[Grant]:
    """Return the grants that were given with approvals that this person may see."""
    theirs = visible_approvals(actor).filter(grant__isnull=False).values("id")
    return Grant.objects.filter(approval__in=theirs).select_related("approval__run").defer("approval__words")


def find_grant(actor: Actor, grant_id: str) -> Grant:
    """Return a grant that this person may see, or raise `NotFound`."""
    if is_id(grant_id) and (grant := visible_grants(actor).filter(pk=grant_id).first()):
        return grant
    raise NotFound("There is no such grant, or it is not yours to see.")


def grant_details(rows: Iterable[Grant]) -> list[GrantDetail]:
    grants = read_grants(rows)
    found, mask = [], masks(each.run for each in grants)
    for grant in grants:
        used, shown = ledger.used(grant), mask[grant.run.conversation].record(grant.decision).data["grant"]
        totals = dict(zip(shown["total"], (f"{total_of(name, used):f}" for name in grant.bounds.total), strict=False))
        state = grant.ending() or (USED_UP if len(used) >= grant.bounds.calls else ACTIVE)
        found.append(GrantDetail(grant.row, grant.giver, grant.decision.at, shown, len(used), totals, state))
    return found


def grants_behind(run: Run, events: Iterable[Event]) -> dict[int, str]:
    """Say which grant let each of a run's calls through, by `seq`. Nothing is decrypted, so it may be erased."""
    giver = Event.objects.filter(run=OuterRef("approval__run"), seq=OuterRef("seq")).values("actor")
    starts = [each for each in events if each.type in (Type.INTENDED, Type.PROPOSED) and each.approval]
    rows = Grant.objects.filter(pk__in={each.approval for each in starts}).annotate(giver=Subquery(giver))
    given = {id: rest for id, *rest in rows.values_list("pk", "giver", "approval__run", "approval__step")}
    return {
        each.seq: f"under grant {each.approval}, given by {given[each.approval][0]}"
        for each in starts
        if each.approval in given and given[each.approval][1:] != [run.id, each.step]
    }


def started_under(grant: Grant, most: int) -> list[tuple[Event, str]]:
    """Return the latest attempts at writes that a grant let through, each with its preview's summary."""
    approval = grant.approval
    intents = Event.objects.filter(type=Type.INTENDED, approval=approval.id, at__gte=approval.created_at)
    others = intents.exclude(run=approval.run, step=approval.step).select_related("run").defer("payload")
    latest, mask = list(others.order_by("-at")[:most]), mask_of(approval.run)
    records = read_records((each.run, each.seq) for each in latest)
    return [(each, mask.value(records[each.run_id, each.seq].data.get("summary", ""))) for each in latest]
