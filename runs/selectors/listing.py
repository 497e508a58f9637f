"""Filters the list of runs, for the page and the API alike."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import ClassVar

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast
from django.db.models.lookups import Exact
from ninja import Field, Schema

from people.models import User
from people.roles import COMMAND_LINE, Actor
from runs import clock
from runs.ids import id_at
from runs.journal import Type
from runs.models import AgentVersion, Event, Run
from runs.models.journal import FLAGGED, LABELLED
from runs.models.stats import Activity
from runs.schemas import LABEL_VALUE, MAX_LABELS, typed_label
from runs.search.queries import Search
from runs.selectors.access import visible_runs
from runs.states import INTERRUPTED, Flag, State
from runs.stats.sums import EPOCH, Granularity
from sayso import builtin_tools
from sayso.exceptions import Invalid, suggest

# Behaviours: what a run can be found by having done.

STUCK_AFTER = timedelta(minutes=5)
_STARTED = Event.objects.filter(run=OuterRef("run"), step=OuterRef("step"), type=Type.INTENDED)
# A result that an operator or an earlier call supplied has neither a duration nor an intent.
_EXECUTED = (
    Q(duration_ms__isnull=False)
    | Q(tool__in=(builtin_tools.PLAN, builtin_tools.NOTE, builtin_tools.ASK_PERSON, builtin_tools.WAIT_FOR_SIGNAL))
    | Q(Exists(_STARTED))
)
_RAN = Q(Exists(Event.objects.filter(_EXECUTED, run=OuterRef("run"), tool=OuterRef("tool"), type=Type.SUCCEEDED)))


@dataclass(frozen=True)
class Behaviour:
    words: str
    run: Q | None = None
    """What holds of its row."""
    activity: Q | None = None
    """What holds of some row of its `Activity`."""
    is_of_tool: bool = False
    """Whether a filter by tool says which tool it was."""


def due(now: datetime) -> Q:
    """Return a filter for runs that wait for nothing but a worker."""
    return Q(due_at__lte=now, outside=False)


def stuck(now: datetime) -> Q:
    """Return a filter for runs that have been due, or running with no new event, for longer than `STUCK_AFTER`."""
    since = now - STUCK_AFTER
    return due(since) | Q(state=State.RUNNING, updated_at__lt=since, outside=False)


def behaviours(now: datetime) -> dict[str, Behaviour]:
    return {
        "write_failed_but_completed": Behaviour(
            "A write failed but the run completed", run=Q(state=State.COMPLETED, flags__contains=Flag.WRITE_FAILED)
        ),
        "repeated_tool": Behaviour(
            "Called one tool more than 3 times", activity=Q(calls_so_far__gt=3), is_of_tool=True
        ),
        "tool_ran": Behaviour("A tool ran", activity=_RAN, is_of_tool=True),
        "tool_error": Behaviour("A tool gave an error", activity=Q(errors__gt=0), is_of_tool=True),
        "retried": Behaviour("A tool was retried", activity=Q(retries__gt=0), is_of_tool=True),
        "refused": Behaviour("A call was refused", activity=Q(refused__gt=0), is_of_tool=True),
        "model_call": Behaviour("Called a model", activity=Q(model_calls__gt=0)),
        "model_error": Behaviour("A model call failed", activity=Q(model_errors__gt=0)),
        "served": Behaviour("Went on from a checkpoint", activity=Q(served__gt=0)),
        "recovered": Behaviour("Lost a worker and was taken up again", activity=Q(recoveries__gt=0)),
        "interrupted": Behaviour("Was interrupted by a later turn", run=Q(state=State.CANCELLED, reason=INTERRUPTED)),
        "uninterrupted": Behaviour("Was not interrupted", run=~Q(reason=INTERRUPTED)),
        "due": Behaviour("Is waiting for a worker", run=due(now)),
        "stuck": Behaviour("Is stuck", run=stuck(now)),
    }


# The filter.

KINDS = {"top": Q(parent=None), "child": Q(parent__isnull=False), "fork": Q(forked_from__isnull=False)}
TIMES = ["started", "ended", "active"]
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{8}")
_MOST = 2**31 - 1
_NAMES = {
    "agent": "agent", "version": "version", "parent": "parent_id", "forked_from": "forked_from_id",
    "waiting_on": "awaits",
}  # fmt: skip
_BOUNDS = {
    "min_steps": "steps__gte", "max_steps": "steps__lte", "min_working_ms": "progress__working_ms__gte",
    "min_waiting_ms": "progress__waiting_ms__gte", "min_budgeted_steps": "progress__steps__gte",
    "max_budgeted_steps": "progress__steps__lte",
}  # fmt: skip


class RunFilter(Schema):
    q: str = Field("", description="Whole words, all in its input, context, arguments, results or output. Or its id.")
    agent: str = ""
    state: str = Field("", description=", ".join(State))
    flag: list[str] = Field([], description=f"{', '.join(Flag)}. May be repeated; all must match.")
    label: list[str] = Field([], description="`key:value`. May be repeated; all must match.")
    requester: str = Field("", description="A user's name, or `command line`.")
    tool: str = Field("", description="A tool that it called or asked to call.")
    version: str = Field("", description="Of its agent, when a worker last took it up.")
    parent: str = Field("", description="The run whose children these are.")
    forked_from: str = ""
    kind: str = Field("", description="`top` (not a child), `child` or `fork`.")
    waiting_on: str = Field("", description="The run, the held name or the breaker that it waits for.")
    since: str = Field("", description="An ISO 8601 date or time, UTC unless it says otherwise, or an age like `24h`.")
    until: str = Field("", description="Like `since`, and not included. The same date in both is that whole day.")
    time: str = Field("", description="What `since` and `until` apply to: `started` (default), `ended` or `active`.")
    behaviour: list[str] = Field([], description=f"{', '.join(behaviours(EPOCH))}. May be repeated; all must match.")
    calls_over: int | None = Field(None, ge=0, le=_MOST, description="It called one tool more often than this.")
    min_steps: int | None = Field(None, ge=0, le=_MOST)
    max_steps: int | None = Field(None, ge=0, le=_MOST)
    min_budgeted_steps: int | None = Field(None, ge=0, le=_MOST, description="An ended run counts a `map` as one.")
    max_budgeted_steps: int | None = Field(None, ge=0, le=_MOST)
    min_working_ms: int | None = Field(None, ge=0, le=2**53, description="It has ended, and worked this long.")
    min_waiting_ms: int | None = Field(None, ge=0, le=2**53, description="It has ended, and waited this long.")

    until_includes_its_day: ClassVar[bool] = False

    def runs(self, actor: Actor) -> QuerySet[Run]:
        if len(self.label) > MAX_LABELS:
            raise Invalid(f"`label` may be given at most {MAX_LABELS} times.", {"label": "too many"})
        labels = [_labelled(*typed_label(label)) for label in self.label if label.strip()]
        return visible_runs(actor).filter(*self._of_its_row(), *self._of_its_past(), *labels)

    def _of_its_row(self) -> Iterator[Q]:
        if self.q.strip():
            yield Search(self.q).runs()
        for name, column in _NAMES.items():
            if given := getattr(self, name).strip():
                yield _named(column, given)
        for name, lookup in _BOUNDS.items():
            if (bound := getattr(self, name)) is not None:
                yield Q((lookup, bound))
        if requester := self.requester.strip().lower():
            users = User.objects.filter(_named("username", requester))
            yield Q(requester=None) if requester == COMMAND_LINE.name else Q(requester__in=list(users))
        if version := self.version.strip():  # No index has a run's version, so this narrows it to one that does.
            yield Q(
                agent__in=[*AgentVersion.objects.filter(_named("version", version)).values_list("agent", flat=True)]
            )
        if self.state.strip():
            yield Q(state=one_of("state", self.state, list(State)))
        if self.kind.strip():
            yield KINDS[one_of("kind", self.kind, list(KINDS))]
        for flag in {one_of("flag", each, list(Flag)) for each in self.flag if each.strip()}:
            yield FLAGGED & Q(flags__contains=flag)

    def _of_its_past(self) -> Iterator[Q | Exists]:
        time = one_of("time", self.time.strip() or TIMES[0], TIMES)
        since, until = _parse_time("since", self.since), _parse_time("until", self.until)
        is_date = _DATE.fullmatch(self.until.strip())
        if until and is_date and (self.until_includes_its_day or (since and since >= until)):
            until = until + timedelta(days=1) if until.date() < date.max else None
        if since and until and until <= since:
            raise Invalid("`until` must be later than `since`.", {"until": "too early"})
        within, too_new = Q(), _upper_id_bound(until)
        yield _between("id", lower_id_bound(since) if time == "started" else None, too_new)
        if time == "active":
            within = _between("hour", since and Granularity.HOUR.start(since), until) & _between(
                "run_id", None, too_new
            )
        else:
            yield _between("created_at" if time == "started" else "ended_at", since, until)
        # Saying that it has a tool lets the database use the index that only such rows are in.
        with_tool = _named("tool", self.tool.strip()) & ~Q(tool="") if self.tool.strip() else Q()
        known = behaviours(clock.now())
        wanted = [known[name] for name in {one_of("behaviour", b, list(known)) for b in self.behaviour if b.strip()}]
        yield from (each.run for each in wanted if each.run)
        of_tool = [each.activity for each in wanted if each.activity and each.is_of_tool]
        of_tool += [] if self.calls_over is None else [Q(calls_so_far__gt=self.calls_over)]
        done = [each & with_tool for each in of_tool] or ([with_tool] if with_tool else [])
        done += [each.activity for each in wanted if each.activity and not each.is_of_tool]
        for condition in done or ([Q()] if within else []):
            yield Exists(Activity.objects.filter(condition, within, run=OuterRef("id")))


class TypedRunFilter(RunFilter):
    """The filter as a person fills it in. To them, "until the 31st" includes the 31st, as it does under Audit."""

    until_includes_its_day: ClassVar[bool] = True


def one_of(what: str, given: str, known: list[str]) -> str:
    """Return `given` in lower case if it is among `known`, or raise `Invalid` with a suggestion."""
    if (word := given.strip().lower()) not in known:
        raise Invalid(f"There is no {what} {given[:40]!r}. {suggest(word, map(str, known))}", {what: "unknown"})
    return word


def _named(column: str, name: str) -> Q:
    """Return a filter for an exact name.

    Text that no name can be, and that a database might refuse, matches nothing.
    """
    return Q((column, name)) if LABEL_VALUE.fullmatch(name) else Q(pk__in=[])


def _labelled(key: str, value: str) -> Q:
    if connection.features.supports_json_field_contains:
        return LABELLED & Q(labels__contains={key: value})
    return Q(Exact(Cast(KeyTextTransform(key, "labels"), TextField()), value))


def _upper_id_bound(until: datetime | None) -> str | None:
    """Return an id that no run begun by then can reach, unless its host's clock was a day ahead.

    The list is read newest first, and would otherwise pass over every run since.
    """
    if until is None or not EPOCH < until < clock.now():
        return None
    return id_at(round((until + timedelta(days=1)).timestamp() * 1e6))


def lower_id_bound(since: datetime | None) -> str | None:
    """Return an id below all that were made since then, without which a query would go through every earlier row."""
    if since is None or not EPOCH < since < clock.now():
        return None
    return id_at(round((since - timedelta(days=1)).timestamp() * 1e6))


def _between(column: str, since: datetime | str | None, until: datetime | str | None) -> Q:
    return Q(*((f"{column}__{how}", moment) for how, moment in (("gte", since), ("lt", until)) if moment))


def _parse_time(what: str, given: str) -> datetime | None:
    if not (text := given.strip()):
        return None
    try:
        if age := re.fullmatch(r"(\d{1,5}) ?([mhdw])", text.lower()):
            return clock.now() - timedelta(**{_UNITS[age[2]]: int(age[1])})
        # The plus of an offset that was not escaped in the address arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text.upper()))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        advice = "Write a date like 2026-03-31, a time like 2026-03-31 14:00, or an age like 30m, 24h, 7d or 2w."
        raise Invalid(f"`{what}` cannot be {text[:40]!r}. {advice}", {what: "not a time"}) from None
