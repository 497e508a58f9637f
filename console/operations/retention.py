"""How long runs are kept, and the regular clean-up of what has outlived its use.

The periods live in the admin chain, so every process has the same ones.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from django.contrib.sessions.models import Session
from django.core.cache import cache
from django.db.models import Exists, F, OuterRef, Q, QuerySet

from approvals.models import Approval, ApprovalState, Delivery, LimitUse, Notice
from approvals.policies import options, store
from console import resubmission
from console.operations import erasure
from console.operations.erasure import UNLINKED
from people.admin_chain import SCHEDULE, admin_change, latest
from people.roles import Actor, Role
from runs import clock, signals
from runs.chat import tokens as chat_tokens
from runs.journal import Erased, blobs
from runs.journal.walking import pages
from runs.models import BusinessKey, PublishedAgent, Run
from runs.states import State
from sayso.exceptions import Conflict, Invalid, Misconfigured, NotFound, Tampered, suggest
from sayso.text import counted

log = logging.getLogger(__name__)


DEFAULT = "*"
"""In place of an agent's name: every agent that has no period of its own."""
_SAVED = "retention.saved"
_DAY = 86400
_YEAR = 365 * _DAY
_LONGEST = 100 * _YEAR
_DAYS_IN_MONTHS = (0, 31, 62, 92, 123, 153, 184, 215, 245, 276, 306, 337)
"""The most days that so many calendar months can have, so that nothing is erased before they have passed."""
_MONTHS = re.compile(r"(?<![\d.])(\d{1,9})\s*(?:months?|mths?|mons?|mos?)(?![a-z])")
_BARE_M = re.compile(r"(\d[\d.]{0,11})\s*m(?![a-z])")

Periods = dict[str, int | None]
"""Seconds by agent. None is for ever."""


def periods() -> Periods:
    return dict(latest(_SAVED).get("periods", {}))


def read_period(typed: str) -> int | None:
    """Parse a period as someone typed it. Return its seconds, or None for "forever"."""
    text = " ".join(typed.split())[:80]
    lowered = re.sub(r"(?<=\d),(?=\d{3}\s*(?:d|days?)\b)", "", text.lower())
    if lowered.replace(" ", "") == "forever":
        return None
    if bare := _BARE_M.search(lowered):
        raise Invalid(f"“{text}” can mean months or minutes. Write {bare[1]} months, or {bare[1]} minutes.")
    if re.fullmatch(r"[\d.]+", lowered):
        raise Invalid(f"“{text}” has no unit. Write {text} days, {text} months or {text} years.")
    try:
        return options.parse_duration(_MONTHS.sub(lambda months: f"{_days_in(int(months[1]))}d", lowered), _LONGEST)
    except ValueError:
        advice = "Write it like 90 days, 6 months or 7 years, up to 100 years, or write forever."
        raise Invalid(f"“{text}” is not a period that runs can be kept for. {advice}") from None


def in_words(period: int | None) -> str:
    if period is None:
        return "for ever"
    years, rest = divmod(period, _YEAR)
    if not rest:
        return counted(years, "year")
    if rest % _DAY == 0 and rest // _DAY in _DAYS_IN_MONTHS:
        months = 12 * years + _DAYS_IN_MONTHS.index(rest // _DAY)
        return f"{counted(months, 'month')} ({options.describe_duration(period)})"
    return options.describe_duration(period)


def _days_in(months: int) -> int:
    return 365 * (months // 12) + _DAYS_IN_MONTHS[months % 12]


def whose(agent: str) -> str:
    return "every other agent" if agent == DEFAULT else agent


def sentence(agent: str, kept: Periods, verb: str = "are") -> str:
    """Say which period applies to an agent. It may be the one for every other agent."""
    period = kept.get(agent, kept.get(DEFAULT))
    how_long = "for ever" if period is None else f"for {in_words(period)} after they end, and then erased for good"
    return f"Runs of {whose(agent)} {verb} kept {how_long}."


def known_agent(name: str) -> str:
    """Return an agent's name, or raise `NotFound`.

    A misspelt name is refused, since its runs would be kept for ever while someone believes otherwise.
    """
    known = list(PublishedAgent.objects.values_list("name", flat=True))
    if (name := name.strip()) in (DEFAULT, *known):
        return name
    raise NotFound(f"No agent named {name[:80]!r} has been seen. {suggest(name, known)}")


def set_period(actor: Actor, agent: str, period: int | None) -> None:
    actor.require(Role.ADMIN, "change how long runs are kept")
    agent = known_agent(agent)
    with admin_change(actor) as record:
        record(_SAVED, whose(agent), kept=in_words(period), periods=periods() | {agent: period})


def unset_period(actor: Actor, agent: str) -> None:
    actor.require(Role.ADMIN, "change how long runs are kept")
    with admin_change(actor) as record:
        if (agent := agent.strip()) not in (kept := periods()):
            raise NotFound(f"No period is set for {whose(agent[:80])}.")
        del kept[agent]
        record(_SAVED, whose(agent), kept="no period of its own", periods=kept)


def expired(kept: Periods) -> Iterator[str]:
    """Yield the conversations whose time is up, oldest first."""
    now, may_be_due = clock.now(), Q(id__in=[])
    for agent, period in kept.items():
        if period is not None:
            its = ~Q(agent__in=list(kept)) if agent == DEFAULT else Q(agent=agent)
            may_be_due |= its & Q(ended_at__lte=now - timedelta(seconds=period))
    for page in pages(Run.objects.filter(may_be_due, id=F("conversation"), erased_at=None).only("id")):
        conversations = defaultdict(list)
        runs = Run.objects.filter(conversation__in=[run.id for run in page]).order_by("id")
        for run in runs.only("conversation", "agent", "parent_id", "ended_at"):
            conversations[run.conversation].append(run)
        yield from (conversation for conversation, its_runs in conversations.items() if _is_due(its_runs, kept))


def count_due(kept: Periods) -> int:
    return sum(1 for _ in expired(kept))


def erase_expired(actor: Actor) -> Iterator[bool]:
    """Erase each conversation whose time is up, and yield whether that could be done.

    The rest are tried again the next time.
    """
    actor.require(Role.ADMIN, "erase conversations")
    kept = periods()
    for conversation in expired(kept):
        if periods() != kept:  # A period that was lengthened meanwhile must save what is left.
            break
        try:
            yield bool(erasure.destroy(actor, conversation, cause="retention"))
        except (Conflict, Erased):
            yield False
        except (Tampered, Misconfigured) as error:
            log.error("%s It is kept as evidence, past its retention.", error)
            yield False


def period_of(runs: Sequence[Run], kept: Periods) -> int | None:
    """Return a conversation's period, which is the longest of its runs'.

    A child's agent has a say only with a period of its own.
    """
    lengths = [kept.get(run.agent, 0 if run.parent_id else kept.get(DEFAULT)) for run in runs]
    return None if None in lengths else max(length or 0 for length in lengths)


def _is_due(runs: Sequence[Run], kept: Periods) -> bool:
    period = period_of(runs, kept)
    return period is not None and all(run.ended_at and run.ended_at <= clock.after(-period) for run in runs)


# Clean-up deletes the rows that have outlived their use, a batch at a time, so that no writer is kept waiting.

BATCH = 500
KEEP_NOTICES = timedelta(days=30)


def clean() -> dict[str, int]:
    """Delete the rows that have outlived their use, and return how many of each kind went."""
    resubmission.forget_old()
    _delete(signals.abandoned_listeners())
    _delete(blobs.abandoned())
    return {
        "sign-in sessions": _delete(Session.objects.filter(expire_date__lt=clock.now())),
        "outbox rows": _delete(_old_notices()),
        "business keys": _delete(_expired_keys(), unless_changed="run_id"),
        "uses of limits": _delete(_spent_uses(), unless_changed="at"),
        "signals": _delete(signals.expired()),
        "chat tokens": _delete(chat_tokens.expired()),
    }


def _old_notices() -> QuerySet[Notice]:
    """Return the notices that can be deleted.

    One about something that is still open stays, since it is what keeps anyone from being told twice.
    """
    old = Notice.objects.filter(created_at__lt=clock.now() - KEEP_NOTICES, due_at=None)
    over = old.filter(Q(run=None) | Q(run__ended_at__isnull=False)).exclude(approval__state=ApprovalState.PENDING)
    return over.filter(~Exists(Delivery.objects.filter(notice=OuterRef("id"))))


def _expired_keys() -> QuerySet[BusinessKey]:
    """Return the business keys that can be deleted.

    A failed run can be resumed, and a cancelled one may have a write in doubt. Both keep their keys.
    """
    asking = Approval.objects.filter(run=OuterRef("run"), state=ApprovalState.PENDING)
    over = Q(run__state__in=[State.COMPLETED, State.CANCELLED], run__due_at=None) & ~Exists(asking)
    keys = BusinessKey.objects.alias(expires_at=F("run__updated_at") + F("window"))
    return keys.filter(over | Q(run__erased_at__isnull=False), expires_at__lt=clock.now())


def _spent_uses() -> QuerySet[LimitUse]:
    """Return the uses of limits that can be deleted.

    An erased run's go once no present limit counts them, and the others once no limit could.
    """
    longest = max((rule.limit.window for rule in store.current().rules if rule.limit), default=0)
    erased = Q(operation__startswith=UNLINKED, at__lt=clock.after(-longest))
    return LimitUse.objects.filter(erased | Q(at__lt=clock.after(-options.LONGEST)))


def _delete(rows: QuerySet[Any], unless_changed: str = "pk") -> int:
    """Delete rows in batches, and return how many.

    `unless_changed` is a column by which a row that was put to new use since it was chosen is told and spared.
    """
    count, rest = 0, rows
    while batch := list(rest.order_by("pk").values_list("pk", unless_changed)[:BATCH]):
        keys, marks = zip(*batch, strict=True)
        count += rows.model.objects.filter(pk__in=keys).filter(**{f"{unless_changed}__in": set(marks)}).delete()[0]
        rest = rows.filter(pk__gt=keys[-1])
    return count


UPKEEP_SECONDS = 60
_TURN_SECONDS = 600


def run_maintenance() -> None:
    """Erase what has expired and clean up, once every ten minutes.

    Every process asks, and the first to do so takes the turn. Two at once would only waste some effort.
    """
    if cache.add("upkeep", True, _TURN_SECONDS):
        if sum(erase_expired(SCHEDULE)):
            erasure.empty_write_ahead_log()
        clean()
