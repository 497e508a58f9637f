"""How long each agent's runs are kept. The periods live in the admin chain, so every process has the same ones."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

from django.db.models import F, Q

from approvals.policies import durations
from console.data import erasing
from people.chain import admin_change, latest
from people.keys import Tampered
from people.refusals import Conflict, Invalid, Misconfigured, NotFound
from people.roles import Actor, Role
from runs import clock
from runs.journal import Erased
from runs.journal.walking import pages
from runs.models import PublishedAgent, Run
from sayso.errors import suggest
from sayso.words import counted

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
    text = " ".join(typed.split())[:80]
    lowered = re.sub(r"(?<=\d),(?=\d{3}\s*(?:d|days?)\b)", "", text.lower())
    if lowered.replace(" ", "") == "forever":
        return None
    if bare := _BARE_M.search(lowered):
        raise Invalid(f"“{text}” can mean months or minutes. Write {bare[1]} months, or {bare[1]} minutes.")
    if re.fullmatch(r"[\d.]+", lowered):
        raise Invalid(f"“{text}” has no unit. Write {text} days, {text} months or {text} years.")
    try:
        return durations.seconds(_MONTHS.sub(lambda months: f"{_days_in(int(months[1]))}d", lowered), _LONGEST)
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
        return f"{counted(months, 'month')} ({durations.in_words(period)})"
    return durations.in_words(period)


def _days_in(months: int) -> int:
    return 365 * (months // 12) + _DAYS_IN_MONTHS[months % 12]


def whose(agent: str) -> str:
    return "every other agent" if agent == DEFAULT else agent


def sentence(agent: str, kept: Periods, verb: str = "are") -> str:
    """The period that applies to an agent, which may be the one for every other agent."""
    period = kept.get(agent, kept.get(DEFAULT))
    how_long = "for ever" if period is None else f"for {in_words(period)} after they end, and then erased for good"
    return f"Runs of {whose(agent)} {verb} kept {how_long}."


def known_agent(name: str) -> str:
    """A misspelt name is refused, since its runs would be kept for ever while someone believes otherwise."""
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
    """The conversations whose time is up, oldest first."""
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
    """For each conversation whose time is up, whether it could be erased. The rest are tried again the next time."""
    actor.require(Role.ADMIN, "erase conversations")
    kept = periods()
    for conversation in expired(kept):
        if periods() != kept:  # A period that was lengthened meanwhile must save what is left.
            break
        try:
            yield bool(erasing.destroy(actor, conversation, cause="retention"))
        except (Conflict, Erased):
            yield False
        except (Tampered, Misconfigured) as error:
            log.error("%s It is kept as evidence, past its retention.", error)
            yield False


def period_of(runs: Sequence[Run], kept: Periods) -> int | None:
    """A conversation's is the longest of its runs'. A child's agent has a say only with a period of its own."""
    lengths = [kept.get(run.agent, 0 if run.parent_id else kept.get(DEFAULT)) for run in runs]
    return None if None in lengths else max(length or 0 for length in lengths)


def _is_due(runs: Sequence[Run], kept: Periods) -> bool:
    period = period_of(runs, kept)
    return period is not None and all(run.ended_at and run.ended_at <= clock.after(-period) for run in runs)
