"""Compares a call with other calls of its tool: identical ones, and their usual amounts.

It is never compared with another team's calls.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from statistics import median
from typing import Any, Literal, NamedTuple

from django.db.models import Exists, OuterRef, Q

from approvals.models import Approval, ApprovalState, Choice, Decision, Kind
from people.models import HAS_TEAMS
from runs.engine import business_keys
from runs.journal import Type, read_records
from runs.models import Event, Run
from runs.states import State
from runs.teams import RunTeams
from sayso import Tool

# Amounts that lie far outside what the tool was lately called with.

RECENT_CALLS = 50
FEWEST_CALLS = 5
TIMES_THE_LARGEST = 3
_SEARCHED = 2000
"""How many of a shared tool's latest calls are looked through for a team's own."""


def amounts_of(tool: Tool, args: dict[str, Any]) -> dict[str, float]:
    """Return a call's top-level numbers, decimals among them. Each intent records these."""
    return amounts_in(args, tool.schema, tool.secret)


def amounts_in(args: dict[str, Any], schema: dict[str, Any], secret: Sequence[str]) -> dict[str, float]:
    """Return the top-level numbers in these arguments, except ids and secrets."""
    found = {}
    for name, value in args.items():
        options = schema.get("properties", {}).get(name)
        is_decimal = isinstance(value, str) and isinstance(options, dict) and _takes_numbers(options)
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if (is_number or is_decimal) and name not in secret and not name.lower().endswith(("_id", "number")):
            with suppress(ValueError, OverflowError):
                found[name] = float(value)
    return found


def unusual_amounts(run: Run, tool: str, amounts: dict[str, float]) -> list[dict[str, Any]]:
    """Return each amount that is several times the largest of the recent ones, or the first below zero."""
    if not amounts:
        return []
    intents = Event.objects.filter(type=Type.INTENDED, tool=tool).select_related("run").defer("payload")
    intents = intents.annotate(has_teams=HAS_TEAMS).order_by("-at")
    recent = list(intents[:RECENT_CALLS])
    if recent and recent[0].has_teams:
        if since := intents.values_list("at", flat=True)[_SEARCHED:].first():
            intents = intents.filter(at__gt=since)
        recent = list(intents.filter(RunTeams().sources_for(run, "run__"))[:RECENT_CALLS])
    records = read_records((event.run, event.seq) for event in recent if not event.run.erased_at).values()
    found = []
    for name, amount in amounts.items():
        seen = [
            each.data["amounts"][name] for each in records if "amounts" in each.data and name in each.data["amounts"]
        ]
        if len(seen) >= FEWEST_CALLS and (
            abs(amount) > TIMES_THE_LARGEST * max(map(abs, seen)) or amount < 0 <= min(seen)
        ):
            found.append(
                {"name": name, "calls": len(seen), "least": min(seen), "median": median(seen), "most": max(seen)}
            )
    return found


def _takes_numbers(described: dict[str, Any]) -> bool:
    return any(isinstance(option, dict) and option.get("type") == "number" for option in described.get("anyOf", []))


# Identical calls: the same tool with the same arguments, in any run. They are found by `args_hash`.

_MOST = 1000
_ENDINGS = (Type.SUCCEEDED, Type.CALL_FAILED, Type.REFUSED)
_LATER = Event.objects.filter(run=OuterRef("run"), seq__gt=OuterRef("seq"), step=OuterRef("step"))
HAS_IDENTICAL = """(
    EXISTS (SELECT 1 FROM runs_event WHERE type = 'call.intended' AND args_hash = approval.args_hash)
    OR EXISTS (SELECT 1 FROM approvals_approval WHERE args_hash = approval.args_hash AND id <> approval.id)
    OR EXISTS (SELECT 1 FROM approvals_approval WHERE edited_hash = approval.args_hash AND edited_hash > '')
)"""
"""SQL that is false only if `IdenticalCalls` would find nothing for the row `approval`."""


class StartedCall(NamedTuple):
    run: str
    step: int
    at: datetime
    ran: bool
    over: bool


class IdenticalCalls:
    """The recent calls and approvals that have one of these argument hashes."""

    def __init__(self, hashes: set[str], since: datetime) -> None:
        self._started = _started(hashes, since) if hashes else {}
        self._approvals = _approvals(hashes, since) if hashes else {}
        rejected = [each.id for (_, fate), found in self._approvals.items() if fate == "rejected" for each in found]
        self.sent_back = _sent_back(rejected) if rejected else set()
        """The ids of the rejected approvals that asked for changes."""
        self._teams = RunTeams()

    def done(self, digest: str, approval: Approval) -> list[StartedCall]:
        """Return the calls that ran, the latest first."""
        return [each for each in self._started.get(digest, ()) if each.ran and self._may_tell(each.run, approval)]

    def in_doubt(self, digest: str, approval: Approval) -> StartedCall | None:
        """Return the latest other call of the same action that has started and not ended."""
        own = (approval.run_id, approval.step)
        others = (each for each in self._started.get(digest, ()) if (each.run, each.step) != own)
        return next((each for each in others if not each.over and self._may_tell(each.run, approval)), None)

    def other(self, digest: str, approval: Approval, fate: Literal["waiting", "edited", "rejected"]) -> Approval | None:
        """Return the latest other approval of the same action. One is waiting until it has started."""
        others = (each for each in self._approvals.get((digest, fate), ()) if each.id != approval.id)
        return next((each for each in others if self._may_tell(each.run_id, approval)), None)

    def _may_tell(self, run_id: str, approval: Approval) -> bool:
        return (
            run_id == approval.run_id or not self._teams.exist or self._teams.may_tell(self._runs[run_id], approval.run)
        )

    @cached_property
    def _runs(self) -> dict[str, Run]:
        ids = {each.run for found in self._started.values() for each in found}
        return Run.objects.in_bulk(ids | {each.run_id for found in self._approvals.values() for each in found})


def done_by_original(originals: list[str], digest: str) -> bool:
    """Return whether one of the conversations that a run was forked from has done this action, however long ago."""
    if not originals:
        return False
    intents = Event.objects.filter(Exists(_LATER.filter(type=Type.SUCCEEDED)), type=Type.INTENDED, args_hash=digest)
    return intents.filter(run__conversation__in=originals).exists()


def _sent_back(rejected: list[str]) -> set[str]:
    return set(Decision.objects.filter(approval__in=rejected, choice=Choice.REVISE).values_list("approval", flat=True))


def _started(hashes: set[str], since: datetime) -> dict[str, list[StartedCall]]:
    """Return the latest attempt of each call that has not been undone, by its hash."""
    intents = Event.objects.filter(type=Type.INTENDED, args_hash__in=hashes, at__gt=since, run__erased_at=None)
    ends = {"ran": _LATER.filter(type=Type.SUCCEEDED), "over": _LATER.filter(type__in=[*_ENDINGS, Type.NOT_HAPPENED])}
    rows = intents.annotate(**{name: Exists(events) for name, events in ends.items()}).order_by("-at")
    latest: dict[tuple[str, str, str], StartedCall] = {}
    for digest, tool, lineage, *columns in rows.values_list("args_hash", "tool", "run__lineage", *StartedCall._fields)[
        :_MOST
    ]:
        call = StartedCall(*columns)
        latest.setdefault((digest, tool, f"{lineage or call.run}-{call.step}"), call)
    undone = business_keys.undone_among((tool, key) for (_, tool, key), call in latest.items() if call.ran)
    found = defaultdict(list)
    for (digest, _, key), call in latest.items():
        if key not in undone:
            found[digest].append(call)
    return found


def _approvals(hashes: set[str], since: datetime) -> dict[tuple[str, str], list[Approval]]:
    """Return the recent approvals of these calls, by hash and by whether they wait, were edited or were rejected.

    An edited approval is an objection to the call as it was proposed, and a request for the edited one.
    """
    unstarted = ~Q(Exists(_LATER.filter(type__in=[*_ENDINGS, Type.INTENDED]))) & ~Q(run__state=State.CANCELLED)
    approved = Q(state=ApprovalState.APPROVED) & unstarted
    closed = Q(state=ApprovalState.REJECTED) | Q(edited=True) | approved
    approvals = (
        Approval.objects.filter(Q(args_hash__in=hashes) | Q(edited_hash__in=hashes, edited_hash__gt=""))
        .annotate(edited=Exists(Decision.objects.filter(approval=OuterRef("id"), choice=Choice.EDIT)), due=approved)
        .filter(Q(state=ApprovalState.PENDING) | (Q(closed_at__gt=since) & closed), kind=Kind.ACTION)
    )
    found: dict[tuple[str, str], list[Approval]] = defaultdict(list)
    for each in approvals.only("run", "args_hash", "edited_hash", "state", "closed_at").order_by("-id")[:_MOST]:
        fate = "rejected" if each.state == ApprovalState.REJECTED else "waiting"
        found[each.args_hash, "edited" if each.edited else fate].append(each)
        if each.edited_hash and (each.due or fate == "rejected"):
            found[each.edited_hash, fate].append(each)
    return found
