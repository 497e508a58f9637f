"""The types of a policy: the rule, the facts of a call that it is matched against, and the result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import StrEnum
from typing import Any

from sayso.builtin_tools import ASK_PERSON


class Then(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class OnTimeout(StrEnum):
    REJECT = "reject"  # The agent is told, and goes on.
    CANCEL = "cancel"  # The run ends.


PASSKEY = "passkey"
"""The one value of `confirm`."""


class Place(StrEnum):
    """Where an approval may be decided besides the console and the API."""

    SLACK = "slack"


@dataclass(frozen=True)
class Escalation:
    after: int
    """Seconds since the approval opened."""
    to: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Limit:
    """A cap on a running total, or on a count if there is no `sum`. Past it, the rule stops matching."""

    max: Decimal
    window: int
    sum: str | None = None
    per: str | None = None


@dataclass(frozen=True, kw_only=True)
class GrantOffer:
    """The most that an approver may grant with one approval: so many more calls, for so many seconds."""

    calls: int
    time: int = 3600


@dataclass(frozen=True, kw_only=True)
class Rule:
    """One policy. Durations are seconds. An empty tuple of globs or groups means all."""

    name: str
    then: Then
    tools: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    when: str | None = None
    limit: Limit | None = None
    delay: int = 0
    allow_tainted: bool = False
    approvers: tuple[str, ...] = ()
    quorum: int = 1
    self_approval: bool = True
    confirm: str = ""
    editable: tuple[str, ...] | None = None
    """None is every argument."""
    bulk: bool = False
    grants: GrantOffer | None = None
    decide_from: tuple[Place, ...] = ()
    escalate: tuple[Escalation, ...] = ()
    timeout: int = 72 * 3600
    on_timeout: OnTimeout = OnTimeout.REJECT
    id: str = ""
    """What files know it by, whatever it is called. A saved rule has one only if it differs from the name."""
    key: str = field(default="", compare=False, metadata={"internal": True})
    """What its limit's totals are kept under: the id or name that it was first saved with. No file holds it."""

    @property
    def public_id(self) -> str:
        return self.id or self.name

    @property
    def takes_questions(self) -> bool:
        """Whether its `decide_from` covers its agents' questions. No glob does that, so that none leaves unmeant."""
        return bool(self.decide_from) and ASK_PERSON in self.tools

    @property
    def is_only_for_questions(self) -> bool:
        return self.takes_questions and len(self.tools) == 1


# What decides when no policy matches. No stored policy has an empty name.
ALLOW_READS = Rule(name="", then=Then.ALLOW)
ASK_ANYONE = Rule(name="", then=Then.ASK)


ORIGINS = ("default", "context", "person", "request", "result", "nowhere", "untrusted")
"""What `origin.NAME` can be, the most trusted first."""


@dataclass(frozen=True, kw_only=True)
class CallFacts:
    """Everything that a policy can see of a call."""

    agent: str
    tool: str
    effect: str
    reversible: bool = False
    schema: dict[str, Any] = field(default_factory=dict)
    args: dict[str, Any]
    """Validated JSON. A decimal is text here, and only `schema` says that it is a number."""
    context: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    requester: str | None = None
    requester_groups: tuple[str, ...] = ()
    composed_url: bool = False
    """It is a read in a tainted run, with a URL that the run was not given and has not read."""
    run_id: str = ""
    origin_of: Callable[[str], str] = field(default=lambda name: "nowhere", compare=False, repr=False)
    """Gives an argument's origin. That searches the conversation, so it is called only for a condition that asks."""


@dataclass(frozen=True)
class Draw:
    """The amount that one call takes from a rule's limit."""

    rule: str
    """The rule's key."""
    tool: str
    per: Any
    amount: Decimal
    limit: Limit


@dataclass(frozen=True)
class Match:
    """The rule that decides a call."""

    rule: Rule
    notes: tuple[str, ...] = ()
    """Sentences for the approver: a condition that could not be evaluated, a limit reached, an allow lost to taint."""
    draw: Draw | None = None
    other_delay: int = 0
    """The longest delay of any other rule that may match, when a condition could not be evaluated."""
    in_doubt: bool = False
    """A rule could not be evaluated, or the call may leak data or repeat another. No grant then covers it."""
    unevaluated: tuple[str, ...] = field(default=(), compare=False)
    """The names of the rules whose condition or limit could not be evaluated."""

    @property
    def delay(self) -> int:
        """How many seconds the call waits once it is cleared."""
        return max(self.rule.delay, self.other_delay)

    def asking(self, why: str) -> "Match":
        """Return the match with a note for the approver. If its rule allows the call, it asks a person instead."""
        noted = replace(self, notes=(*self.notes, why))
        if self.rule.then is not Then.ALLOW:
            return noted
        return replace(noted, rule=replace(self.rule, then=Then.ASK, limit=None), draw=None)
