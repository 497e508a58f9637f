import os
import subprocess
import sys
from datetime import datetime
from itertools import islice

import pytest
from pydantic import BaseModel, field_validator

from sayso import Agent, Schedule, workflow
from sayso.exceptions import DefinitionError

SPRING, AUTUMN = "2031-03-09T00:10-05:00", "2031-11-02T00:10-04:00"


@pytest.mark.parametrize(
    ("cron", "since", "expected"),
    [
        ("30 1 * * *", AUTUMN, "02 01:30 EDT, 03 01:30 EST"),
        ("30 1 * * *", "2031-11-02T01:10-05:00", "03 01:30 EST"),
        ("*/30 1 * * *", AUTUMN, "02 01:00 EDT, 02 01:30 EDT, 03 01:00 EST"),
        ("0 */1 * * *", AUTUMN, "02 01:00 EDT, 02 02:00 EST"),
        ("30 2 * * *", SPRING, "09 03:00 EDT, 10 02:30 EDT"),
        ("0 */2 * * *", SPRING, "09 03:00 EDT, 09 04:00 EDT"),
        ("*/30 2,3 * * *", SPRING, "09 03:00 EDT, 09 03:30 EDT, 10 02:00 EDT"),
        ("30 * * * *", AUTUMN, "02 00:30 EDT, 02 01:30 EDT, 02 01:30 EST, 02 02:30 EST"),
        ("30 * * * *", SPRING, "09 00:30 EST, 09 01:30 EST, 09 03:30 EDT"),
    ],
)
def test_at_a_clock_change_a_time_of_day_comes_once_and_an_hourly_pace_is_kept(cron, since, expected):
    times = Schedule(cron, tz="America/New_York").timetable
    found = list(islice(times.after(datetime.fromisoformat(since)), expected.count(",") + 1))
    assert ", ".join(f"{times.local(tick):%d %H:%M %Z}" for tick in found) == expected
    assert [times.next(tick) for tick in found[:-1]] == found[1:]
    assert [times.latest(found[0], tick) for tick in found] == found


def test_it_is_said_in_words():
    words = str(Schedule(" 0  7 * * mon-fri", tz="Europe/London").timetable)
    assert words == "At 07:00 on Monday through Friday, Europe/London"


def test_zones_work_with_no_time_zone_data_on_the_machine():
    code = "import sayso; sayso.Schedule('0 7 * * *', tz='Asia/Tokyo')"
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONTZPATH": ""}).returncode == 0


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"cron": "0 0 7 * * *"}, "Leave out the seconds"),
        ({"cron": "7am"}, "A schedule has five"),
        ({"cron": "@daily"}, "write '0 0 * * *'"),
        ({"cron": "0 24 * * *"}, "hour field is not valid. Use 0-23"),
        ({"cron": "0 7 30 2 *"}, "a day that the month has"),
        ({"cron": "0 7 * * 1#2/2"}, "day-of-week field"),
        ({"cron": "0 7 * * 5L/2"}, "day-of-week field"),
        ({"cron": "0 7 */31 * MON#2"}, "never comes"),
        ({"cron": "*/90 * * * *"}, "a step of 90 is more than the 60 values of its minute field"),
        ({"cron": "0 6,0-23/36 * * *"}, "a step of 36 is more than the 24 values of its hour field"),
        ({"cron": "0 7 */45 * *"}, "its day-of-month field"),
        ({"cron": "0 7 1 */18 *"}, "its month field"),
        ({"cron": "0 7 * * MON/14"}, "its day-of-week field"),
        ({"cron": "0 7 * * SAT-SUN"}, "A range cannot wrap around"),
        ({"cron": "0 22-2 * * *"}, "A range cannot wrap around"),
        ({"cron": 7}, "text like"),
        ({"tz": "new york"}, "Did you mean 'America/New_York'?"),
        ({"tz": "Europe/Londn"}, "Did you mean 'Europe/London'?"),
        ({"tz": "Europe"}, "Name one like"),
        ({"tz": "../UTC"}, "Name one like"),
        ({"tz": ""}, "Name one like"),
        ({"overlap": "wait"}, "'skip', 'queue' or 'allow'"),
        ({"catch_up": -1}, "from 0"),
        ({"catch_up": "1h"}, "in seconds"),
        ({"requester": ""}, "a user's name or None"),
        ({"input": {"when": object()}}, "input.when"),
        ({"input": "x" * 2**21}, "larger than 1 MB"),
    ],
)
def test_a_bad_option_is_refused_with_the_fix(options, fix):
    with pytest.raises(DefinitionError) as refusal:
        Schedule(**{"cron": "0 7 * * *"} | options)
    assert fix in str(refusal.value)


class Window(BaseModel):
    days: int

    @field_validator("days")
    @classmethod
    def short(cls, days):
        assert days < 100, "too long"
        return days


def report(ctx, input: Window): ...


@pytest.mark.parametrize(
    ("function", "schedule", "fault"),
    [
        (report, Schedule("0 7 * * *", input={"days": "many"}), "input.days"),
        (report, Schedule("0 7 * * *", input={"days": 100}), "too long"),
        (report, Schedule("0 7 * * *"), "Correct its `input=`"),
        (lambda ctx: None, Schedule("0 7 * * *", input=1), "takes none"),
        (report, "0 7 * * *", "like Schedule"),
        (report, [Schedule("0 7 * * *", input={"days": 1})] * 2, "twice"),
    ],
)
def test_a_workflow_refuses_a_schedule_that_could_not_start_it(function, schedule, fault):
    with pytest.raises(DefinitionError, match=fault):
        workflow(name="report", schedule=schedule)(function)


def test_a_model_agents_schedule_needs_an_input():
    with pytest.raises(DefinitionError, match="nothing to answer"):
        Agent("digest", model="test", schedule=Schedule("0 7 * * *"))
