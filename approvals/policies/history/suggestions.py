"""Measures how people have answered each policy, and suggests policies that would spare them approvals."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from itertools import count
from typing import Any

from django.db.models import Count, F, Q

from approvals.models import Approval, ApprovalState, Choice, Decision, Kind
from approvals.policies.catalogue import Argument, KnownTool
from approvals.policies.conditions.values import Unevaluable, facts, read
from approvals.policies.history.backtest import Backtest, PastCall, Replay
from approvals.policies.options import OptionError, as_options, read_rule
from approvals.policies.rules import Limit, Rule, Then
from runs.selectors.listing import lower_id_bound

LEAST_DECISIONS = 10
QUICK_SECONDS = 30
_UNDECIDED = (ApprovalState.PENDING, ApprovalState.EXPIRED, ApprovalState.WITHDRAWN)


class ApprovalEnding(StrEnum):
    APPROVED = "approved"  # Unchanged.
    EDITED = "edited"
    REJECTED = "rejected"
    EXPIRED = "expired"


class Symptom(StrEnum):
    RUBBER_STAMPED = "rubber_stamped"  # Never edited or rejected, and nine in ten were decided within seconds.
    UNANSWERED = "unanswered"  # A quarter or more expired.
    OPPOSED = "opposed"  # Half or more were edited or rejected.


@dataclass
class PolicyHealth:
    """How much one policy asks, how fast people decide, and how often they object."""

    policy: str
    """Empty for the calls that no policy matched."""
    asked: int = 0
    waiting: int = 0
    endings: Counter[ApprovalEnding] = field(default_factory=Counter)
    """A withdrawn approval has none: it says nothing about its approvers."""
    seconds: list[float] = field(default_factory=list)
    """From opening to the last vote, for each that people decided."""

    @property
    def median(self) -> float | None:
        return self._within(0.5)

    @property
    def nine_in_ten(self) -> float | None:
        return self._within(0.9)

    def share(self, ending: ApprovalEnding) -> float | None:
        return self.endings[ending] / self.endings.total() if self.endings.total() else None

    @property
    def symptom(self) -> Symptom | None:
        ended, objected = (
            self.endings.total(),
            self.endings[ApprovalEnding.EDITED] + self.endings[ApprovalEnding.REJECTED],
        )
        if len(self.seconds) >= LEAST_DECISIONS and not objected and (self.nine_in_ten or 0) <= QUICK_SECONDS:
            return Symptom.RUBBER_STAMPED
        if ended < LEAST_DECISIONS:
            return None
        if self.endings[ApprovalEnding.EXPIRED] >= ended / 4:
            return Symptom.UNANSWERED
        return Symptom.OPPOSED if objected >= ended / 2 else None

    def add(self, state: str, edited: bool, count: int) -> None:
        self.asked += count
        if state == ApprovalState.PENDING:
            self.waiting += count
        elif state == ApprovalState.EXPIRED:
            self.endings[ApprovalEnding.EXPIRED] += count
        elif state != ApprovalState.WITHDRAWN:
            # One that is superseded without an edit was approved, and then the facts changed.
            agreed = ApprovalEnding.EDITED if edited else ApprovalEnding.APPROVED
            self.endings[ApprovalEnding.REJECTED if state == ApprovalState.REJECTED else agreed] += count

    def _within(self, share: float) -> float | None:
        self.seconds.sort()
        return self.seconds[math.ceil(share * len(self.seconds)) - 1] if self.seconds else None


def measure_health(since: datetime, asking: Iterable[str]) -> tuple[PolicyHealth, list[PolicyHealth]]:
    """Return the health of all policies together, and of each, the busiest first.

    Those in `asking` are listed even if they never asked.
    """
    approvals = Approval.objects.filter(kind=Kind.ACTION, created_at__gte=since, id__gte=lower_id_bound(since) or "")
    edits = Q(id__in=Decision.objects.filter(choice=Choice.EDIT).values("approval"))
    overall, policies = PolicyHealth(""), {name: PolicyHealth(name) for name in asking}
    counted = approvals.values_list("policy", "state").annotate(all=Count("id"), edited=Count("id", filter=edits))
    for name, state, total, edited in counted:
        for health in (overall, policies.setdefault(name, PolicyHealth(name))):
            health.add(state, False, total - edited)
            health.add(state, True, edited)
    decided = approvals.filter(policy__in=list(policies)).exclude(state__in=_UNDECIDED)
    for name, took in decided.values_list("policy", F("closed_at") - F("created_at")):
        policies[name].seconds.append(took.total_seconds())
    overall.seconds = [seconds for each in policies.values() for seconds in each.seconds]
    return overall, sorted(policies.values(), key=lambda each: -each.asked)


# Suggestions: rules for the calls that people have always approved unchanged.

LEAST_EVIDENCE = 20
MOST_SUGGESTIONS = 10
_DAY = 86400
_TRUSTED = ("request", "context", "person", "default", "result")
_ROUND = [Decimal(digit * 10**power) for power in range(12) for digit in (1, 2, 5)]
_IDENTIFIER = re.compile(r"(?i:(^|_)(id|number|no|code|zip|pin|year))$|[a-z]Id$")


@dataclass(frozen=True)
class Suggestion:
    title: str
    rule: Rule
    rules: tuple[Rule, ...]
    """Today's, with the new one in its place."""
    evidence: int
    since: datetime
    backtest: Backtest
    """Over the calls of this one tool."""


@dataclass(frozen=True)
class _Answer:
    at: datetime
    objected: bool
    values: dict[str, Any]
    origins: dict[str, str]
    """Of the arguments that may say whom or what the call is for."""
    tainted: bool


@dataclass(frozen=True)
class _Pattern:
    title: str
    answers: list[_Answer]
    when: str | None = None
    total: Argument | None = None
    allow_tainted: bool = False


def suggestions(
    today: Sequence[Rule], tools: Iterable[KnownTool], history: Callable[[], Iterable[PastCall]]
) -> list[Suggestion]:
    """Return the best rules to add. This reads the history twice: to find patterns, and to backtest them."""
    known = {tool.name: tool for tool in tools}
    answers: dict[tuple[str, Rule], list[_Answer]] = defaultdict(list)
    replay = Replay(today)
    for past in history():
        rule, tool = replay.decide(past).rule, known.get(past.call.tool)
        # Whoever asks for two people, or for someone else, or counts what is approved, wants more than a second look.
        routine = rule.then is Then.ASK and rule.quorum == 1 and rule.self_approval and not (rule.limit or rule.confirm)
        if tool and routine and past.verdict:
            tainted = "tainted" in past.call.flags
            answer = _Answer(past.at, past.objected, _values(past, tool), _origins(past, tool), tainted)
            answers[tool.name, rule].append(answer)
    found: list[Suggestion] = []
    for (name, asking), given in answers.items():
        untainted = [answer for answer in given if answer.objected or not answer.tainted]
        patterns = [*_patterns(known[name], untainted), *_by_origin(known[name], given)]
        best = max(patterns, key=lambda pattern: len(pattern.answers), default=None)
        if best and len(best.answers) >= LEAST_EVIDENCE:
            found += _suggestion(best, name, asking, today)
    found = sorted(found, key=lambda each: -each.evidence)[:MOST_SUGGESTIONS]
    for past in history() if found else ():
        for each in found:
            if past.call.tool in each.rule.tools:
                each.backtest.add(past)
    return found


def _values(past: PastCall, tool: KnownTool) -> dict[str, Any]:
    values = {}
    for name, value in facts(past.call)["args"].items():
        argument = tool.arguments.get(name)
        if argument and name not in past.secret and (argument.choices or argument.kind in ("number", "true or false")):
            try:
                values[name] = read(value)
            except Unevaluable:
                continue
    return values


def _origins(past: PastCall, tool: KnownTool) -> dict[str, str]:
    named = (each for each in tool.arguments.values() if each.name in past.call.args and not each.choices)
    return {
        each.name: past.call.origin_of(each.name)
        for each in named
        if each.kind != "true or false" and (each.kind != "number" or _IDENTIFIER.search(each.name))
    }


def _by_origin(tool: KnownTool, answers: list[_Answer]) -> Iterator[_Pattern]:
    """Yield patterns for the calls whose values came from trusted places, if that tells them from those objected to.

    Every argument that is usually traced is in the condition, since a mail to the right address can have a wrong copy.
    """
    approved = [answer for answer in answers if not answer.objected]
    for trusted in (_TRUSTED[:-1], _TRUSTED):
        seen = Counter(name for each in approved for name, origin in each.origins.items() if origin in trusted)
        names = [name for name in tool.arguments if seen[name] > len(approved) / 2]
        covered = [each for each in answers if all(each.origins.get(name) in trusted for name in names)]
        if sum(each.objected for each in covered) == len(answers) - len(approved):
            continue
        found = {name: {each.origins[name] for each in covered if not each.objected} for name in names}
        tests = [
            f"origin{tool.arguments[name].reference.removeprefix('args')} in "
            + json.dumps([origin for origin in trusted if origin in found[name]])
            for name in names
        ]
        for pattern in _patterns(tool, covered):
            allow_tainted = sum(each.tainted for each in pattern.answers) >= LEAST_EVIDENCE
            yield replace(
                pattern,
                answers=[each for each in pattern.answers if allow_tainted or not each.tainted],
                title=f"{pattern.title}, where {' and '.join(names)} came from a trusted place",
                when=" && ".join(filter(None, [*tests, pattern.when])),
                allow_tainted=allow_tainted,
            )


def _patterns(tool: KnownTool, answers: list[_Answer]) -> Iterator[_Pattern]:
    """Yield patterns that cover no call that a person objected to. Where there is an amount, it is always bounded."""
    amounts = [a for a in tool.arguments.values() if a.kind == "number" and not _IDENTIFIER.search(a.name)]
    for argument in amounts:
        yield from _up_to(tool, argument, answers)
    if any(argument.name in answer.values for argument in amounts for answer in answers):
        return
    if not any(answer.objected for answer in answers):
        yield _Pattern(tool.name, answers)
    for argument in tool.arguments.values():
        for choice in (True, False) if argument.kind == "true or false" else argument.choices:
            same = [answer for answer in answers if answer.values.get(argument.name) == choice]
            if isinstance(choice, str | bool) and not any(answer.objected for answer in same):
                when = f"{argument.reference} == {json.dumps(choice, ensure_ascii=False)}"
                yield _Pattern(f"{tool.name} with {argument.name} {str(choice).lower()}", same, when)


def _up_to(tool: KnownTool, argument: Argument, answers: list[_Answer]) -> Iterator[_Pattern]:
    sized = [(v, answer) for answer in answers if isinstance(v := answer.values.get(argument.name), Decimal) and v > 0]
    for bound in reversed(_ROUND):
        covered = [(value, answer) for value, answer in sized if value <= bound]
        # Several approvals must come near the bound, or one large one would vouch for everything below it.
        if sum(value > bound / 2 for value, _ in covered) >= 3 and not any(answer.objected for _, answer in covered):
            when = f"{argument.reference} > 0 && {argument.reference} <= {bound}"
            title = f"{tool.name} with {argument.name} up to {bound:,}"
            yield _Pattern(title, [answer for _, answer in covered], when, argument)
            return


def _suggestion(pattern: _Pattern, tool: str, asking: Rule, today: Sequence[Rule]) -> Iterator[Suggestion]:
    """Yield a rule that narrows the one that asks today, placed just above it so that it overrides no other."""
    days: Counter[Any] = Counter()
    for answer in pattern.answers:
        days[answer.at.date()] += answer.values[pattern.total.name] if pattern.total else 1
    most = next((bound for bound in _ROUND if bound >= max(days.values())), _ROUND[-1])
    taken = {rule.name.casefold() for rule in today}
    names = (f"routine-{tool}" + (f"-{n}" if n > 1 else "") for n in count(1))
    rule = Rule(
        name=next(name for name in names if name.casefold() not in taken),
        then=Then.ALLOW,
        tools=(tool,),
        agents=asking.agents,
        when=pattern.when or asking.when,
        allow_tainted=pattern.allow_tainted,
        limit=Limit(sum=pattern.total.reference if pattern.total else None, max=most, window=_DAY),
    )
    if pattern.when and asking.when:
        rule = replace(rule, when=f"({asking.when}) && {pattern.when}")
    try:
        read_rule(as_options(rule))
    except OptionError:  # The two conditions together are too long, or the first ends in a comment.
        return
    at = today.index(asking) if asking.name else len(today)
    rules = (*today[:at], rule, *today[at:])
    yield Suggestion(pattern.title, rule, rules, len(pattern.answers), pattern.answers[0].at, Backtest(rules, today))
