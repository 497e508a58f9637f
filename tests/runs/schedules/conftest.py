from datetime import UTC, datetime

import pytest

from runs import clock
from runs.models import PublishedSchedule, Run, Tick
from runs.schedules.sweeper import ScheduleSweeper
from sayso import workflow
from tests.support.engine import history


class Calendar:
    """A worker with one scheduled workflow, and a clock that is set to times in March 2031."""

    def __init__(self, engine):
        self.engine = engine
        self.set("06:00")

    def set(self, time, day=3, year=2031):
        clock.shift += datetime.fromisoformat(f"{year}-03-{day:02}T{time}Z") - clock.now()

    def agent(self, *schedules, waits=0):
        @workflow(schedule=schedules, owner="finance")
        def report(ctx, input):
            if waits:
                ctx.sleep(waits)
            return [input, ctx.context["tick"]]

        return report

    def deploy(self, *schedules, **options):
        self.load(self.agent(*schedules, **options))

    def load(self, *agents):
        self.engine.load(*agents)
        self.sweeper = ScheduleSweeper(self.engine.worker)
        self.sweeper.sweep()

    def at(self, time, **date):
        """Go to a time, fire what is due, and work."""
        self.set(time, **date)
        self.engine.work()
        self.sweeper.sweep()
        self.engine.work()

    @property
    def schedules(self):
        return list(PublishedSchedule.objects.filter(declared=True).order_by("position"))

    @property
    def runs(self):
        """Each run's tick, as a day and a time in UTC."""
        ticks = [datetime.fromisoformat(history(run).context["tick"]) for run in Run.objects.all()]
        return sorted(f"{tick.astimezone(UTC):%d %H:%M}" for tick in ticks)

    @property
    def ticks(self):
        return [(tick.outcome, f"{tick.at:%d %H:%M}", tick.count) for tick in Tick.objects.order_by("id")]


@pytest.fixture
def calendar(engine):
    return Calendar(engine)
