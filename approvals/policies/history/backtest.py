"""What a list of rules would have done with past calls. Pure, and fed one call at a time, oldest first."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from approvals.policies.history.calls import PastCall, Verdict
from approvals.policies.limits import micros
from approvals.policies.matching import applies, match
from approvals.policies.rules import Draw, Rule, Then
from sayso.words import counted

EXAMPLES = 50


@dataclass(frozen=True)
class Miss:
    """A call that a person rejected or edited, and that nobody would see now."""

    past: PastCall
    rule: str


class Replay:
    """One list of rules with a ledger of its own, which holds only what is still inside a limit's window."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._applicable: dict[tuple[str, str], list[Rule]] = {}
        self._uses: dict[str, deque[tuple[datetime, Any, int]]] = defaultdict(deque)
        self._totals: Counter[tuple[str, Any]] = Counter()

    def decide(self, past: PastCall) -> Rule:
        names = (past.call.tool, past.call.agent)
        if names not in self._applicable:
            self._applicable[names] = [rule for rule in self._rules if applies(rule, *names)]
        found = match(self._applicable[names], past.call, lambda draw: self._fits(draw, past.at))
        if (draw := found.draw) and draw.amount and (found.rule.then is Then.ALLOW or past.went_ahead):
            self._uses[draw.rule].append((past.at, draw.per, micros(draw.amount)))
            self._totals[draw.rule, draw.per] += micros(draw.amount)
        return found.rule

    def _fits(self, draw: Draw, now: datetime) -> bool:
        uses, start = self._uses[draw.rule], now - timedelta(seconds=draw.limit.window)
        while uses and uses[0][0] <= start:
            _, per, amount = uses.popleft()
            self._totals[draw.rule, per] -= amount
            if not self._totals[draw.rule, per]:
                del self._totals[draw.rule, per]
        return self._totals[draw.rule, draw.per] + micros(draw.amount) <= micros(draw.limit.max)


class Backtest:
    """Compares the `proposed` rules with `today`'s, and with what happened at the time."""

    def __init__(self, proposed: Sequence[Rule], today: Sequence[Rule]) -> None:
        self._proposed = Replay(proposed)
        self._today = Replay(today) if tuple(today) != tuple(proposed) else None
        self._counts: Counter[tuple[str, Then]] = Counter()
        self.by_rule = dict.fromkeys([*(rule.name for rule in proposed), ""], 0)
        self.calls = 0
        self.since: datetime | None = None
        self.objections = 0
        self.missed = 0
        self.misses: deque[Miss] = deque(maxlen=EXAMPLES)
        """The latest, newest first."""
        self.approved_but_denied = 0
        self.denied_but_allowed = 0

    def add(self, past: PastCall) -> None:
        rule = self._proposed.decide(past)
        today = self._today.decide(past) if self._today else rule
        self._counts.update([("then", past.then), ("today", today.then), ("proposed", rule.then)])
        self.by_rule[rule.name] += 1
        self.calls += 1
        self.since = self.since or past.at
        self.objections += past.objected
        if past.objected and rule.then is Then.ALLOW:
            self.missed += 1
            self.misses.appendleft(Miss(past, rule.name))
        self.approved_but_denied += past.verdict is Verdict.APPROVED and rule.then is Then.DENY
        self.denied_but_allowed += past.then is Then.DENY and rule.then is Then.ALLOW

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
            "Approved by people, and now denied": self.approved_but_denied,
        }
        return [f"{what}: {count:,}." for what, count in counts.items() if count]


def backtest(proposed: Sequence[Rule], today: Sequence[Rule], calls: Iterable[PastCall]) -> Backtest:
    result = Backtest(proposed, today)
    for past in calls:
        result.add(past)
    return result
