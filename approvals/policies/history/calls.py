"""Past calls, read back from the journals as the policies saw them, with what people then said."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from itertools import count

from django.db.models import QuerySet, Sum

from approvals.evidence.composed_urls import holds_composed_url
from approvals.models import ApprovalState, Choice
from approvals.policies.catalogue import KnownTool, known_tools
from approvals.policies.rules import Call, Then
from people.models import User
from runs.hiding import redaction
from runs.hiding.masking import Mask
from runs.history import History
from runs.journal import Journal, Record, Type
from runs.journal.walking import walk
from runs.models import Run
from sayso import questions

_ONLY_ABOUT_WORKERS = (Type.CLAIMED, Type.PARKED, Type.RELEASED)


class Verdict(StrEnum):
    APPROVED = "approved"  # Unchanged, by everyone who was needed.
    EDITED = "edited"
    REJECTED = "rejected"


_OBJECTIONS = {Choice.EDIT: Verdict.EDITED, Choice.REJECT: Verdict.REJECTED}


@dataclass(frozen=True)
class PastCall:
    at: datetime
    call: Call
    """With the arguments as first proposed. The tool's description and the requester's groups are today's."""
    then: Then
    summary: str = ""
    verdict: Verdict | None = None
    approval: str = ""
    """The one on which a person objected."""
    went_ahead: bool = False
    secret: frozenset[str] = frozenset()
    """Arguments whose values must not be shown."""

    @property
    def objected(self) -> bool:
        return self.verdict in (Verdict.EDITED, Verdict.REJECTED)


def count_calls() -> int:
    """At most: a call with invalid arguments is counted here, but never met a policy."""
    return Run.objects.filter(erased_at=None).aggregate(calls=Sum("tool_calls"))["calls"] or 0


def past_calls(latest: int | None = None) -> Iterator[PastCall]:
    """Oldest first. With `latest`, only from as many of the newest runs as hold that many calls.

    No call is older than its run, so only calls of runs that overlap in time wait in memory for their turn.
    """
    tools = {tool.name: tool for tool in known_tools()}
    groups = {u.username: tuple(sorted(u.as_actor().groups)) for u in User.objects.prefetch_related("groups")}
    waiting: list[tuple[datetime, int, PastCall]] = []
    order, patterns = count(), redaction.patterns()
    for run, records in _journals(_runs(latest)):
        while waiting and waiting[0][0] <= run.created_at:
            yield heapq.heappop(waiting)[2]
        history = History([next(records)])
        calls = list(_calls_of(run, history, records, tools, groups))
        mask = Mask.of([history.secrets], patterns)
        for past in calls:
            if mask.names or mask.patterns:
                past = replace(past, summary=mask.value(past.summary), secret=mask.names)
            heapq.heappush(waiting, (past.at, next(order), past))
    while waiting:
        yield heapq.heappop(waiting)[2]


def _runs(latest: int | None) -> QuerySet[Run]:
    runs = Run.objects.filter(tool_calls__gt=0, erased_at=None).order_by("id")
    if latest is not None:
        for run_id, calls in runs.reverse().values_list("id", "tool_calls")[:latest]:
            if (latest := latest - calls) <= 0:
                return runs.filter(id__gte=run_id)
    return runs


def _journals(runs: QuerySet[Run]) -> Iterator[tuple[Run, Iterator[Record]]]:
    """Encryption vouches for each event; the chain is not checked."""
    for batch in walk(runs, without=_ONLY_ABOUT_WORKERS):
        for run, rows in batch:
            journal = Journal(run)
            yield run, (journal.decode(row[:-2], bytes(row[-2])) for row in rows)


def _calls_of(
    run: Run,
    history: History,
    records: Iterator[Record],
    tools: dict[str, KnownTool],
    groups: dict[str, tuple[str, ...]],
) -> Iterator[PastCall]:
    flags = set(history.created.data.get("flags", ()))
    found: dict[tuple[int, str], PastCall] = {}
    for record in records:
        history.apply(record)
        if (step := history.step(record.step or 0)) and step.tool != questions.NAME and not record.copied:
            key = (step.number, step.tool)  # A fallback is another call.
            if key in found:
                found[key] = _with(found[key], record)
            elif record.args_hash and isinstance(step.args, dict) and not record.data.get("invalid"):
                tool = tools.get(step.tool)
                call = Call(
                    agent=run.agent,
                    tool=step.tool,
                    effect=tool.effect if tool else step.effect,
                    reversible=bool(tool and tool.reversible),
                    schema=tool.schema if tool else record.data.get("schema", {}),
                    args=step.args,
                    context=history.context,
                    labels=history.created.data["labels"],
                    flags=tuple(sorted(flags)),
                    requester=history.requester,
                    requester_groups=groups.get(history.requester or "", ()),
                )
                if holds_composed_url(run, history, step, call):
                    call = replace(call, composed_url=True)
                then = {Type.OPENED: Then.ASK, Type.REFUSED: Then.DENY}.get(record.type, Then.ALLOW)
                summary = (record.data.get("preview") or {}).get("summary") or step.tool
                found[key] = _with(PastCall(record.at, call, then, summary), record)
        flags.update(record.data.get("flags", ()))
    yield from found.values()


def _with(past: PastCall, record: Record) -> PastCall:
    """The first objection stands: whatever is approved after an edit is no longer the call as proposed."""
    if record.type in (Type.INTENDED, Type.SUCCEEDED) and not past.went_ahead:
        return replace(past, went_ahead=True)
    if record.type is Type.DECIDED and not past.objected and record.data["decision"] in _OBJECTIONS:
        return replace(past, verdict=_OBJECTIONS[record.data["decision"]], approval=record.approval)
    if record.type is Type.CLOSED and not past.objected and "taken_back_by" in record.data:
        return replace(past, verdict=None)
    if record.type is Type.CLOSED and not past.verdict and record.data["state"] == ApprovalState.APPROVED:
        return replace(past, verdict=Verdict.APPROVED)
    return past
