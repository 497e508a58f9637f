"""Schedules: the times at which an agent starts by itself. Each such time is a tick.

cronsim and zoneinfo are imported where they are used, so that `import sayso` stays quick.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from sayso import codec, sizes
from sayso.exceptions import DefinitionError, suggest
from sayso.options import check_number, check_type
from sayso.schemas import fields_not_json

MAX_INPUT_BYTES = 2**20
_OVERLAPS = ("skip", "queue", "allow")
_FIELDS = "A schedule has five: minute, hour, day of the month, month and day of the week, like '0 7 * * MON-FRI'."
_RANGES = {
    "minute": "0-59",
    "hour": "0-23",
    "day-of-month": "1-31 or L, and a day that the month has",
    "month": "1-12 or JAN-DEC",
    "day-of-week": "0-7 or SUN-SAT",
}
_LONGEST_STEPS = (60, 24, 31, 12, 7)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * SUN",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Timetable:
    """The ticks of a valid cron expression in a time zone. Every time that it returns is in UTC."""

    cron: str
    tz: str

    def __str__(self) -> str:
        from cronsim import CronSim

        return f"{CronSim(self.cron, datetime.now(UTC)).explain()}, {self.tz}"

    def after(self, moment: datetime) -> Iterator[datetime]:
        """Yield the ticks after a moment, in order.

        If the hour is `*`, they keep their pace through a clock change. Otherwise a repeated time is one tick, and a
        skipped time is moved to the end of the gap.
        """
        from cronsim import CronSim

        minute, hour, *days = self.cron.split()
        if hour != "*":  # cronsim goes by the wall clock only if neither field starts with a star.
            minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
        for local in CronSim(" ".join([minute, hour, *days]), self.local(moment)):
            # Asked during the second pass of a repeated hour, cronsim gives times from the first.
            if (tick := local.astimezone(UTC)) > moment:
                yield (moment := tick)

    def next(self, moment: datetime) -> datetime | None:
        return next(self.after(moment), None)

    def latest(self, since: datetime, until: datetime) -> datetime:
        """Return the last tick up to `until`, given that `since` is a tick. It does not visit all those between."""
        start, window, found = until, timedelta(minutes=1), since
        while found == since and start > since:
            start, window = max(since, until - window), window * 2
            for tick in self.after(start):
                if tick > until:
                    break
                found = tick
        return found

    def local(self, moment: datetime) -> datetime:
        from zoneinfo import ZoneInfo

        return moment.astimezone(ZoneInfo(self.tz))


@dataclass(frozen=True)
class Schedule:
    """When an agent starts by itself, with what input and for whom.

    `overlap` says what a tick does while the schedule's last run has not ended. After an outage, the latest missed
    tick still runs if it is at most `catch_up` seconds old.
    """

    cron: str
    tz: str = "UTC"
    input: Any = field(default=None, repr=False)
    requester: str | None = None
    overlap: Literal["skip", "queue", "allow"] = "skip"
    catch_up: float = 3600

    def __post_init__(self) -> None:
        _check_cron(self.cron)
        what = f"Schedule({self.cron!r})"
        _check_zone(what, self.tz)
        if self.overlap not in _OVERLAPS:
            raise DefinitionError(f"{what}: overlap must be 'skip', 'queue' or 'allow', not {self.overlap!r}.")
        check_number(f"{what}: catch_up, in seconds,", self.catch_up, zero=True)
        if self.requester is not None:
            if not isinstance(self.requester, str) or not re.fullmatch(r"[\w.@+-]{1,150}", self.requester.strip()):
                raise DefinitionError(f"{what}: requester must be a user's name or None, not {self.requester!r}.")
            object.__setattr__(self, "requester", self.requester.strip().lower())
        for place, problem in fields_not_json({"input": self.input}).items():
            raise DefinitionError(f"{what}: {place} {problem}. Give it as text or JSON, as a caller of the API would.")
        if sizes.exceeds(self.input, MAX_INPUT_BYTES):
            raise DefinitionError(f"{what}: its input is larger than 1 MB. Let a tool fetch the data.")
        object.__setattr__(self, "cron", " ".join(self.cron.upper().split()))

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.cron, self.tz)

    @property
    def fingerprint(self) -> bytes:
        """Equal for two schedules that say the same."""
        return codec.fingerprint(vars(self))


def check_schedules(
    owner: str, given: Schedule | Sequence[Schedule] | None, problems_of: Callable[[Any], dict[str, str]]
) -> tuple[Schedule, ...]:
    """Return an agent's `schedule=` as a tuple. `problems_of` says what is wrong with an input, by place."""
    schedules = () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)
    found: dict[bytes, Schedule] = {}
    for each in schedules:
        if not isinstance(each, Schedule):
            raise DefinitionError(
                f"{owner}: schedule must be like Schedule('0 7 * * *') or a list of them, not {each!r}."
            )
        if each.fingerprint in found:
            raise DefinitionError(f"{owner} has Schedule({each.cron!r}) twice, and would run twice. Remove one.")
        found[each.fingerprint] = each
        for place, problem in problems_of(each.input).items():
            where = f"input.{place}".rstrip(".")
            raise DefinitionError(f"{owner}, Schedule({each.cron!r}): {where}: {problem}. Correct its `input=`.")
    return tuple(found.values())


def _check_cron(cron: str) -> None:
    from cronsim import CronSimError

    check_type("A schedule's cron expression", cron, str, "text like '0 7 * * MON-FRI'")
    what, fields = f"Schedule({cron!r})", cron.split()
    if spelled := _NICKNAMES.get(cron.strip().lower()):
        raise DefinitionError(f"{what}: write {spelled!r} in its place.")
    if len(fields) != 5:
        seconds = " Leave out the seconds or the year." * (len(fields) > 5)
        raise DefinitionError(f"{what} has {len(fields)} field{'s' * (len(fields) != 1)}. {_FIELDS}{seconds}")
    try:
        first = Timetable(cron, "UTC").next(datetime.now(UTC))
    except CronSimError as error:
        name = str(error).removeprefix("Bad ")
        has_range = "-" in dict(zip(_RANGES, fields, strict=True)).get(name, "")
        wrapping = " A range cannot wrap around: write `SAT,SUN` for `SAT-SUN`, or `22-23,0-2` for `22-2`." * has_range
        raise DefinitionError(
            f"{what}: its {name} field is not valid. Use {_RANGES.get(name, 'numbers')}, as in `*`, `1,3`, `1-5` "
            f"or `*/2`.{wrapping}"
        ) from None
    for name, given, longest in zip(_RANGES, fields, _LONGEST_STEPS, strict=True):
        if (step := max(map(int, re.findall(r"/(\d+)", given)), default=1)) > longest:  # `*/90` would run hourly.
            raise DefinitionError(
                f"{what}: a step of {step} is more than the {longest} values of its {name} field, so it would run "
                "too often. List the times, in several schedules if need be."
            )
    if first is None:
        raise DefinitionError(f"{what} never comes: no date has that day, month and day of the week. Change one.")


def _check_zone(what: str, tz: str) -> None:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

    check_type(f"{what}: tz", tz, str, "a zone's name, like 'Europe/London'")
    try:
        if tz != "localtime":  # Which is another zone on each machine.
            ZoneInfo(tz)
            return
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    known, city = available_timezones() - {"localtime"}, tz.strip().lower().replace(" ", "_")
    alike = sorted(name for name in known if city in (name.lower(), name.lower().rpartition("/")[2]))
    hint = f"Did you mean {alike[0]!r}?" if alike else suggest(tz, known) if "/" in tz else ""
    raise DefinitionError(f"{what}: there is no time zone {tz!r}. Name one like 'Europe/London'. {hint}".strip())
