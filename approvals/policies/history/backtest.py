"""Reads past calls from the journals, and says what a list of policies would have done with them."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from itertools import count, groupby
from typing import Any

from django.db.models import QuerySet, Sum
from django.urls import reverse

from approvals.models import ApprovalState, Choice
from approvals.policies.catalogue import KnownTool, known_tools
from approvals.policies.composed_urls import holds_composed_url
from approvals.policies.limits import to_micros
from approvals.policies.matching import applies, match
from approvals.policies.origins.sources import Turns
from approvals.policies.origins.tracing import Tracer
from approvals.policies.rules import CallFacts, Draw, Match, Rule, Then
from people.models import User
from runs.history import History
from runs.journal import Journal, Record, Type
from runs.journal.walking import walk
from runs.models import Run
from runs.redaction import patterns as redaction_patterns
from runs.redaction.masking import Mask
from sayso import builtin_tools
from sayso.text import counted

_ONLY_ABOUT_WORKERS = (Type.CLAIMED, Type.PARKED, Type.RELEASED)
_OF_READS = (Type.PROPOSED, Type.PROGRESS, Type.SUCCEEDED, Type.RETRYING, Type.CALL_FAILED)
_CONVERSATIONS_KEPT = 100


class PastDecision(StrEnum):
    APPROVED = "approved"  # Unchanged, by everyone who was needed.
    EDITED = "edited"
    REJECTED = "rejected"  # Or sent back for changes, or stopped: a person did not want it as it was.


_OBJECTIONS: dict[str, PastDecision] = {
    Choice.EDIT: PastDecision.EDITED,
    Choice.REVISE: PastDecision.REJECTED,
    Choice.REJECT: PastDecision.REJECTED,
}


@dataclass(frozen=True)
class PastCall:
    """A call as the policies saw it, with what people then said."""

    at: datetime
    call: CallFacts
    """With the arguments as first proposed. The tool's description and the requester's groups are today's."""
    then: Then
    summary: str = ""
    verdict: PastDecision | None = None
    approval: str = ""
    """The one on which a person objected."""
    went_ahead: bool = False
    secret: frozenset[str] = frozenset()
    """Arguments whose values must not be shown."""
    denied: bool = False
    """A policy denied it, at once or at the re-check."""
    stopped_in: int = 0
    """The length of the delay during which a person stopped it, if one did."""
    delay: int = 0

    @property
    def page(self) -> str:
        """Where to see the objection: on its approval, or in its run if the call was stopped."""
        return reverse("approval", args=[self.approval]) if self.approval else reverse("run", args=[self.call.run_id])

    @property
    def objected(self) -> bool:
        return self.verdict in (PastDecision.EDITED, PastDecision.REJECTED)


def count_calls() -> int:
    """Return an upper bound on the past calls. One with invalid arguments is counted, but never met a policy."""
    return Run.objects.filter(erased_at=None).aggregate(calls=Sum("tool_calls"))["calls"] or 0


def count_erased(since: datetime | None = None) -> int:
    """Return how many runs made calls that cannot be replayed, since their content is gone."""
    runs = Run.objects.filter(tool_calls__gt=0).exclude(erased_at=None)
    return (runs.filter(updated_at__gte=since) if since else runs).count()


def past_calls(latest: int | None = None) -> Iterator[PastCall]:
    """Yield past calls, oldest first. With `latest`, read only as many of the newest runs as hold that many calls."""
    return calls_in(_runs(latest))


def calls_in(runs: QuerySet[Run]) -> Iterator[PastCall]:
    """Yield the calls of these runs, oldest first.

    No call is older than its run, so only calls of runs that overlap in time wait in memory for their turn.
    """
    tools = {tool.name: tool for tool in known_tools()}
    groups = {u.username: tuple(sorted(u.as_actor().groups)) for u in User.objects.prefetch_related("groups")}
    waiting: list[tuple[datetime, int, PastCall]] = []
    order, patterns = count(), redaction_patterns.patterns()
    turns_of: Callable[[str], Turns] = lru_cache(_CONVERSATIONS_KEPT)(lambda conversation: {})
    for run, records in _journals(runs.order_by("id")):
        while waiting and waiting[0][0] <= run.created_at:
            yield heapq.heappop(waiting)[2]
        history = History([next(records)])
        calls = list(_calls_of(run, history, records, tools, groups, turns_of(run.conversation)))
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
    """Yield each run with its events. Encryption vouches for each event, and the chain is not checked."""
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
    turns: Turns,
) -> Iterator[PastCall]:
    flags = set(history.created.data.get("flags", ()))
    found: dict[tuple[int, str], PastCall] = {}
    for record in _as_if_in_turn(records):
        history.apply(record)
        if (step := history.step(record.step or 0)) and step.tool != builtin_tools.ASK_PERSON and not record.copied:
            key = (step.number, step.tool)  # A fallback is another call.
            if key in found:
                found[key] = _apply_event(found[key], record)
            elif record.args_hash and isinstance(step.args, dict) and not record.data.get("invalid"):
                tool = tools.get(step.tool)
                schema = tool.schema if tool else record.data.get("schema", {})
                call = CallFacts(
                    run_id=run.id,
                    origin_of=Tracer(run, history, step, step.args, schema, turns=turns).origin_of,
                    agent=run.agent,
                    tool=step.tool,
                    effect=tool.effect if tool else step.effect,
                    reversible=bool(tool and tool.reversible),
                    schema=schema,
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
                then = Then.ASK if "grant" in record.data else then  # The policy asked, and a grant answered.
                summary = (record.data.get("preview") or {}).get("summary") or step.tool
                found[key] = _apply_event(PastCall(record.at, call, then, summary), record)
        flags.update(record.data.get("flags", ()))
    yield from found.values()


def _as_if_in_turn(records: Iterator[Record]) -> Iterator[Record]:
    """Yield events with those of reads that ran side by side in the order asked, which is how policies take them."""
    for _, stretch in groupby(records, lambda record: None if record.type in _OF_READS else record.seq):
        yield from sorted(stretch, key=lambda record: record.step or 0)


def _apply_event(past: PastCall, record: Record) -> PastCall:
    """Update a call with a later event. The first objection stands: what is approved after an edit is another call."""
    if record.type in (Type.INTENDED, Type.SUCCEEDED) and not past.went_ahead:
        return replace(past, went_ahead=True)
    if record.type is Type.DECIDED and not past.objected and record.data["decision"] in _OBJECTIONS:
        return replace(past, verdict=_OBJECTIONS[record.data["decision"]], approval=record.approval)
    if record.type is Type.REFUSED and not past.objected and "stopped" in record.data:
        return replace(past, verdict=PastDecision.REJECTED, stopped_in=past.delay)
    if record.type is Type.REFUSED and record.data["cause"] == "policy" and record.data.get("policy"):
        return replace(past, denied=True)
    if record.type is Type.DELAYED:
        return replace(past, delay=record.data["seconds"])
    if record.type is Type.CLOSED and not past.objected and "taken_back_by" in record.data:
        return replace(past, verdict=None)
    if record.type is Type.CLOSED and "grant" in record.data:  # Nobody judged the call itself.
        return past
    if record.type is Type.CLOSED and not past.verdict and record.data["state"] == ApprovalState.APPROVED:
        return replace(past, verdict=PastDecision.APPROVED)
    return past


# The backtest. It reads no database, and is fed one call at a time, oldest first.

EXAMPLES = 50


@dataclass(frozen=True)
class MissedObjection:
    """A call that a person rejected or edited, or that a policy denied, and that nobody would be asked about now."""

    past: PastCall
    rule: str


class Replay:
    """One list of rules with a ledger of its own, which holds only what is still inside a limit's window."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._applicable: dict[tuple[str, str], list[Rule]] = {}
        self._uses: dict[str, deque[tuple[datetime, Any, int]]] = defaultdict(deque)
        self._totals: Counter[tuple[str, Any]] = Counter()

    def _rules_for(self, past: PastCall) -> list[Rule]:
        names = (past.call.tool, past.call.agent)
        if names not in self._applicable:
            self._applicable[names] = [rule for rule in self._rules if applies(rule, *names)]
        return self._applicable[names]

    def on_a_quiet_day(self, past: PastCall) -> Match:
        """Return what would decide a call if no other call had used any limit."""
        return match(self._rules_for(past), past.call, lambda draw: True)

    def decide(self, past: PastCall) -> Match:
        found = match(self._rules_for(past), past.call, lambda draw: self._fits(draw, past.at))
        if (draw := found.draw) and draw.amount and (found.rule.then is Then.ALLOW or past.went_ahead):
            self._uses[draw.rule].append((past.at, draw.per, to_micros(draw.amount)))
            self._totals[draw.rule, draw.per] += to_micros(draw.amount)
        return found

    def _fits(self, draw: Draw, now: datetime) -> bool:
        uses, start = self._uses[draw.rule], now - timedelta(seconds=draw.limit.window)
        while uses and uses[0][0] <= start:
            _, per, amount = uses.popleft()
            self._totals[draw.rule, per] -= amount
            if not self._totals[draw.rule, per]:
                del self._totals[draw.rule, per]
        return self._totals[draw.rule, draw.per] + to_micros(draw.amount) <= to_micros(draw.limit.max)


class Backtest:
    """Compares the `proposed` rules with `today`'s, and with what happened at the time.

    Calls before `start` are not judged, and only use up the limits.
    """

    def __init__(self, proposed: Sequence[Rule], today: Sequence[Rule], start: datetime | None = None) -> None:
        self._start = start
        self._proposed = Replay(proposed)
        self._today = Replay(today) if tuple(today) != tuple(proposed) else None
        self._counts: Counter[tuple[str, Then]] = Counter()
        self.by_rule = dict.fromkeys([*(rule.name for rule in proposed), ""], 0)
        self.calls = 0
        self.since: datetime | None = None
        self.objections = 0
        self.missed = 0
        self.misses: deque[MissedObjection] = deque(maxlen=EXAMPLES)
        """The latest, newest first."""
        self.approved_but_denied = 0
        self.denied_but_allowed = 0
        self.denied_but_asked = 0
        self.refused = 0
        """The calls that people objected to, or that a policy denied."""
        self.loosened = 0
        """Those of them that would pass now. A stopped call does not, for as long as it keeps its delay."""
        self.loosenings: deque[MissedObjection] = deque(maxlen=EXAMPLES)
        self.loosened_already = 0
        """Those of `loosened` that today's rules let pass too."""
        self.unevaluated: Counter[str] = Counter()
        """For each rule, the calls for which its condition or limit could not be evaluated."""
        self.earlier = 0

    def add(self, past: PastCall) -> None:
        found = self._proposed.decide(past)
        in_force = self._today.decide(past) if self._today else found
        if self._start and past.at < self._start:
            self.earlier += 1
            return
        rule, today = found.rule, in_force.rule
        self._counts.update([("then", past.then), ("today", today.then), ("proposed", rule.then)])
        self.by_rule[rule.name] += 1
        self.calls += 1
        self.since = self.since or past.at
        self.objections += past.objected
        if past.objected and rule.then is Then.ALLOW:
            self.missed += 1
            self.misses.appendleft(MissedObjection(past, rule.name))
        self.approved_but_denied += past.verdict is PastDecision.APPROVED and rule.then is Then.DENY
        self.denied_but_allowed += past.denied and rule.then is Then.ALLOW
        self.denied_but_asked += past.denied and rule.then is Then.ASK
        self.unevaluated.update(found.unevaluated)
        self.refused += past.objected or past.denied
        if (past.objected or past.denied) and self._today and not _is_loosened(past, self._today.on_a_quiet_day(past)):
            # Today's rules never let it pass, so it is no defence that other calls had used up a limit just then.
            found = found if _is_loosened(past, found) else self._proposed.on_a_quiet_day(past)
        if _is_loosened(past, found):
            self.loosened += 1
            self.loosened_already += _is_loosened(past, in_force)
            self.loosenings.appendleft(MissedObjection(past, found.rule.name))

    @property
    def rows(self) -> list[tuple[str, int, int, int]]:
        """For each outcome: at the time, under today's rules, and under the proposed ones."""
        words = {Then.ALLOW: "Allowed", Then.ASK: "Asked", Then.DENY: "Denied"}
        return [
            (words[t], self._counts["then", t], self._counts["today", t], self._counts["proposed", t]) for t in Then
        ]

    @property
    def headline(self) -> str:
        if not self.objections:
            return "People rejected or edited none of these calls."
        calls = f"{counted(self.objections, 'call')} that people rejected or edited"
        return f"Of {calls}, {f'{self.missed:,}' if self.missed else 'none'} would pass unseen."

    @property
    def remarks(self) -> list[str]:
        counts = {
            "Denied at the time, and now allowed": self.denied_but_allowed,
            "Denied at the time, and now put to a person": self.denied_but_asked,
            "Approved by people, and now denied": self.approved_but_denied,
        }
        return [f"{what}: {count:,}." for what, count in counts.items() if count]


def _is_loosened(past: PastCall, now: Match) -> bool:
    can_be_stopped_again = 0 < past.stopped_in <= now.delay
    return (past.objected or past.denied) and now.rule.then is Then.ALLOW and not can_be_stopped_again


def backtest(
    proposed: Sequence[Rule], today: Sequence[Rule], calls: Iterable[PastCall], start: datetime | None = None
) -> Backtest:
    result = Backtest(proposed, today, start)
    for past in calls:
        result.add(past)
    return result
