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

from django.db.models import Exists, OuterRef

from approvals.models import Approval, ApprovalState, Choice
from people.sql import Selected, Statement, aware
from runs.engine import business_keys
from runs.journal import Journal, Record, Type, read_records
from runs.journal.journal import SELECTED_EVENT
from runs.models import Event, Run
from runs.teams import RunTeams
from sayso import Tool

# Amounts that lie far outside what the tool was lately called with.

RECENT_CALLS = 50
FEWEST_CALLS = 5
TIMES_THE_LARGEST = 3
_SEARCHED = 2000
"""How many of a shared tool's latest calls are looked through for a team's own."""
_RUN = Selected(Run, "run")
_RECENT = Statement(f"""
    SELECT EXISTS (SELECT 1 FROM people_agentteam), {_RUN}, {SELECTED_EVENT}
    FROM runs_event event JOIN runs_run run ON run.id = event.run_id
    WHERE event.type = 'call.intended' AND event.tool = :tool ORDER BY event.at DESC LIMIT {RECENT_CALLS}
""")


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
    recent = [each.data["amounts"] for each in _recent_intents(run, tool) if "amounts" in each.data]
    found = []
    for name, amount in amounts.items():
        seen = [each[name] for each in recent if name in each]
        if len(seen) >= FEWEST_CALLS and (
            abs(amount) > TIMES_THE_LARGEST * max(map(abs, seen)) or amount < 0 <= min(seen)
        ):
            found.append(
                {"name": name, "calls": len(seen), "least": min(seen), "median": median(seen), "most": max(seen)}
            )
    return found


def _recent_intents(run: Run, tool: str) -> list[Record]:
    """Return the tool's latest intents, of the runs whose data may reach this one."""
    rows = _RECENT.rows(tool=tool)
    if not (rows and rows[0][0]):
        return [Journal(its).decode_row(row) for row in rows if not (its := _RUN.read(row, 1)).erased_at]
    intents = Event.objects.filter(type=Type.INTENDED, tool=tool).select_related("run").defer("payload").order_by("-at")
    if since := intents.values_list("at", flat=True)[_SEARCHED:].first():
        intents = intents.filter(at__gt=since)
    recent = intents.filter(RunTeams().sources_for(run, "run__"))[:RECENT_CALLS]
    return list(read_records((event.run, event.seq) for event in recent if not event.run.erased_at).values())


def _takes_numbers(described: dict[str, Any]) -> bool:
    return any(isinstance(option, dict) and option.get("type") == "number" for option in described.get("anyOf", []))


# Identical calls: the same tool with the same arguments, in any run. They are found by `args_hash`.

_MOST = 1000
_ENDINGS = "'call.succeeded', 'call.failed', 'call.refused'"
_LATER = "runs_event later WHERE later.run_id = own.run_id AND later.seq > own.seq AND later.step = own.step"
# The last column is 1 for a call that ran, 0 for one that ended otherwise, and null for one that has not ended.
_STARTED = Statement(f"""
    SELECT own.args_hash, own.tool, run.lineage, own.run_id, own.step, own.at, (
        SELECT MAX(CASE later.type WHEN 'call.succeeded' THEN 1 ELSE 0 END)
        FROM {_LATER} AND later.type IN ({_ENDINGS}, 'call.not_happened')
    )
    FROM runs_event own JOIN runs_run run ON run.id = own.run_id
    WHERE own.type = 'call.intended' AND own.args_hash IN :hashes AND own.at > :since AND run.erased_at IS NULL
    ORDER BY own.at DESC LIMIT {_MOST}
""")
_CHOSEN = "EXISTS (SELECT 1 FROM approvals_decision WHERE approval_id = own.id AND choice = '{}')"
_IS_DUE = f"""(
    own.state = 'approved' AND NOT EXISTS (SELECT 1 FROM {_LATER} AND later.type IN ({_ENDINGS}, 'call.intended'))
    AND (SELECT state FROM runs_run WHERE id = own.run_id) <> 'cancelled'
)"""
_ASKED = Statement(f"""
    SELECT own.args_hash, own.edited_hash, own.state, {_CHOSEN.format(Choice.EDIT)}, {_IS_DUE},
        own.id, own.run_id, own.closed_at, own.state = 'rejected' AND {_CHOSEN.format(Choice.REVISE)}
    FROM approvals_approval own
    WHERE own.kind = 'action' AND (own.args_hash IN :hashes OR (own.edited_hash IN :hashes AND own.edited_hash > ''))
    AND (own.state = 'pending' OR (
        own.closed_at > :since AND (own.state = 'rejected' OR {_CHOSEN.format(Choice.EDIT)} OR {_IS_DUE})
    ))
    ORDER BY own.id DESC LIMIT {_MOST}
""")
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


class AskedCall(NamedTuple):
    id: str
    """Its approval's."""
    run_id: str
    closed_at: datetime | None
    sent_back: bool
    """It was rejected with a request for changes."""


class IdenticalCalls:
    """The recent calls and approvals that have one of these argument hashes."""

    def __init__(self, hashes: set[str], since: datetime) -> None:
        self._started = _started(hashes, since) if hashes else {}
        self._approvals = _approvals(hashes, since) if hashes else {}
        self._teams = RunTeams()

    def done(self, digest: str, approval: Approval) -> list[StartedCall]:
        """Return the calls that ran, the latest first."""
        return [each for each in self._started.get(digest, ()) if each.ran and self._may_tell(each.run, approval)]

    def in_doubt(self, digest: str, approval: Approval) -> StartedCall | None:
        """Return the latest other call of the same action that has started and not ended."""
        own = (approval.run_id, approval.step)
        others = (each for each in self._started.get(digest, ()) if (each.run, each.step) != own)
        return next((each for each in others if not each.over and self._may_tell(each.run, approval)), None)

    def other(
        self, digest: str, approval: Approval, fate: Literal["waiting", "edited", "rejected"]
    ) -> AskedCall | None:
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
    later = Event.objects.filter(run=OuterRef("run"), seq__gt=OuterRef("seq"), step=OuterRef("step"))
    intents = Event.objects.filter(Exists(later.filter(type=Type.SUCCEEDED)), type=Type.INTENDED, args_hash=digest)
    return intents.filter(run__conversation__in=originals).exists()


def _started(hashes: set[str], since: datetime) -> dict[str, list[StartedCall]]:
    """Return the latest attempt of each call that has not been undone, by its hash."""
    latest: dict[tuple[str, str, str], StartedCall] = {}
    for digest, tool, lineage, run, step, at, ran in _STARTED.rows(hashes=list(hashes), since=since):
        call = StartedCall(run, step, aware(at), ran=bool(ran), over=ran is not None)
        latest.setdefault((digest, tool, f"{lineage or run}-{step}"), call)
    undone = business_keys.undone_among((tool, key) for (_, tool, key), call in latest.items() if call.ran)
    found = defaultdict(list)
    for (digest, _, key), call in latest.items():
        if key not in undone:
            found[digest].append(call)
    return found


def _approvals(hashes: set[str], since: datetime) -> dict[tuple[str, str], list[AskedCall]]:
    """Return the recent approvals of these calls, by hash and by whether they wait, were edited or were rejected.

    An edited approval is an objection to the call as it was proposed, and a request for the edited one.
    """
    found: dict[tuple[str, str], list[AskedCall]] = defaultdict(list)
    for digest, edited_hash, state, edited, due, id, run, closed_at, sent_back in _ASKED.rows(
        hashes=list(hashes), since=since
    ):
        call = AskedCall(id, run, closed_at and aware(closed_at), bool(sent_back))
        fate = "rejected" if state == ApprovalState.REJECTED else "waiting"
        found[digest, "edited" if edited else fate].append(call)
        if edited_hash and (due or fate == "rejected"):
            found[edited_hash, fate].append(call)
    return found
