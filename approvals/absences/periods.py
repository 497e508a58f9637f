"""Reads the time of an absence from days as people type them. A last day counts in full, in the given time zone."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from runs import clock
from sayso.exceptions import Invalid

LONGEST = timedelta(days=366)
"""How far ahead an absence may end, so that no stand-in is for ever."""
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAY_NUMBERS = {name[:size]: number for number, name in enumerate(_WEEKDAYS) for size in (3, 4, 5, None)}
_WITH_MONTH = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


@dataclass(frozen=True)
class Period:
    since: datetime | None
    """None for at once."""
    until: datetime
    time_zone: str

    @classmethod
    def read(cls, until: str, since: str = "", time_zone: str = "UTC") -> "Period":
        """Return the period from the start of `since` to the end of `until`. Either may be an exact time instead."""
        zone, now = zone_named(time_zone), clock.now()
        start = _moment("since", since, zone, days_later=0) if since.strip() else now
        end = _moment("until", until, zone, days_later=1)
        if end <= now:
            raise _refused("until", "The last day is already over. Give today or a later day.")
        if end > now + LONGEST:
            raise _refused("until", "An absence must end within a year. For longer, an admin can change the groups.")
        if end <= start:
            raise _refused("since", "The first day comes after the last.")
        return cls(start if start > now else None, end, zone.key)


@cache
def zone_names() -> dict[str, str]:
    """Return the name of every time zone, by its lower-case form. `localtime` is another zone on each machine."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def zone_named(text: str) -> ZoneInfo:
    if name := zone_names().get(text.strip().lower().replace(" ", "_")):
        return ZoneInfo(name)
    raise _refused("time_zone", f"There is no time zone {text[:60]!r}. Name one like Europe/London.")


def _moment(field: str, text: str, zone: ZoneInfo, *, days_later: int) -> datetime:
    with suppress(ValueError, OverflowError):
        if re.match(r"\s*\d{4}-\d\d-\d\d[ Tt]\d", text):
            moment = datetime.fromisoformat(text.strip().upper())
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
        day = _day(field, text[:100], clock.now().astimezone(zone).date())
        return datetime.combine(day + timedelta(days=days_later), time(), zone).astimezone(UTC)
    raise _refused(field, f"{text.strip()[:60]!r} is not a day. Write it like 15 March or 2031-03-15.")


def _day(field: str, text: str, today: date) -> date:
    """Return the day that the text means, which without a year is the next such day. Raise `ValueError` for none."""
    words = [each for each in re.findall(r"\d+|[^\W\d]+", text.lower()) if each not in ("st", "nd", "rd", "th", "of")]
    ahead = {"today": 0, "tomorrow": 1} | {name: (n - today.weekday()) % 7 for name, n in _WEEKDAY_NUMBERS.items()}
    if len(words) == 1 and words[0] in ahead:
        return today + timedelta(days=ahead[words[0]])
    words = ["sep" if each == "sept" else each for each in words if each not in _WEEKDAY_NUMBERS]
    if not all(map(str.isdecimal, words)):
        layouts: tuple[str, ...] = _WITH_MONTH
    elif words and len(words[0]) == 4:
        layouts = ("%Y %m %d",)
    else:  # Dots are written only with the day first. Slashes go either way, by country.
        layouts = ("%d %m %Y",) if "." in text else ("%d %m %Y", "%m %d %Y")
    if len(words) == 3 and len(words[0]) < 4 and len(words[2]) == 2:
        words[2] = f"20{words[2]}"
    readings = sorted({day for layout in layouts if (day := _read_as(layout, words, today))})
    if len(readings) > 1:
        either = " or ".join(f"{day.day} {day:%B %Y}" for day in readings)
        raise _refused(field, f"{text.strip()!r} could be {either}. Write the month in words.")
    [day] = readings
    return day


def _read_as(layout: str, words: list[str], today: date) -> date | None:
    for year in ([], [str(today.year)], [str(today.year + 1)]):
        with suppress(ValueError):
            day = datetime.strptime(" ".join(words + year), layout).replace(tzinfo=UTC).date()
            # A day that has only just passed is meant as it is, and not as that of next year.
            if not year or day > today - timedelta(days=31):
                return day
    return None


def _refused(field: str, why: str) -> Invalid:
    return Invalid(why, {field: why})
