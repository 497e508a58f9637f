import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.gate import BACKENDS
from approvals.models import Notice
from approvals.notifications.messages import compose
from approvals.sweeper import do_chores
from console.operations import erasure, key_rotation
from people import accounts, keys
from people.roles import COMMAND_LINE
from runs import holds
from runs.engine.workers import LocalWorker
from runs.models import PublishedSchedule, Run, Tick
from runs.schedules import operating, sweeper, ticks
from runs.schedules.sweeper import ScheduleSweeper
from sayso import Agent, Schedule, workflow
from tests.support.engine import Crash, Script, at, history, notices, output, together

DAILY, HOURLY = "0 7 * * *", "0 * * * *"


def test_a_tick_starts_one_run_that_knows_its_time_in_the_schedules_zone(calendar):
    calendar.deploy(Schedule("0 8 * * *", tz="Europe/Berlin", input={"days": 30}))
    for time in ("06:59", "07:00", "07:00:30", "07:30"):
        calendar.at(time)
    assert output(Run.objects.get()) == [{"days": 30}, "2031-03-03T08:00:00+01:00"]
    assert notices() == []


def test_a_model_agent_is_given_the_input(calendar):
    script = Script("Done.")
    calendar.load(Agent("digest", model=script.model, schedule=Schedule(DAILY, input="Sum up the night.")))
    calendar.at("07:00")
    assert (output(Run.objects.get()), script.parts[-1].content) == ("Done.", "Sum up the night.")


@pytest.mark.both_databases
def test_workers_that_race_start_one_run_for_each_tick(calendar, engine):
    calendar.deploy(*(Schedule(DAILY, input=number, overlap="allow") for number in range(5)))
    calendar.set("07:00")
    sweeps = [ScheduleSweeper(LocalWorker(engine.worker.catalog, BACKENDS)).sweep for _ in range(4)]
    assert together(*sweeps) == [None] * 4
    assert sorted(history(run).input for run in Run.objects.all()) == [0, 1, 2, 3, 4]
    assert Tick.objects.count() == 5


@pytest.mark.parametrize("point", ["before:run.created", "before:tick", "after:tick"])
def test_a_worker_that_dies_while_it_fires_neither_loses_nor_doubles_the_tick(calendar, point):
    def die():
        raise Crash

    calendar.deploy(schedule := Schedule(DAILY))
    with at(point, die), pytest.raises(Crash):
        calendar.at("07:00")
    calendar.deploy(schedule)
    calendar.at("07:01")
    assert (calendar.runs, calendar.ticks) == (["03 07:00"], [("started", "03 07:00", 1)])


def test_a_clock_set_back_repeats_no_tick_even_after_erasure_and_key_rotation(calendar, engine, settings_keys):
    calendar.deploy(Schedule(DAILY, input="kept"))
    [schedule] = calendar.schedules
    calendar.at("07:00")
    erasure.erase(engine.cast.ada, Run.objects.get().id)
    settings_keys()
    calendar.set("06:30")
    operating.pause(engine.cast.opal, schedule.id)
    operating.resume(engine.cast.opal, schedule.id)
    calendar.at("07:00")
    assert Run.objects.count() == 1
    calendar.at("07:00", day=4)
    assert output(Run.objects.get(erased_at=None))[0] == "kept"


@pytest.fixture
def settings_keys(monkeypatch):
    """Rotates to a new key, and forgets the old one."""

    def rotate():
        new, old = "A" * 43, keys.configured()
        monkeypatch.setattr(keys, "configured", lambda: (new, *old))
        key_rotation.rotate(COMMAND_LINE)
        monkeypatch.setattr(keys, "configured", lambda: (new,))
        keys.forget()

    yield rotate
    keys.forget()


def test_the_input_is_stored_encrypted(calendar):
    calendar.deploy(Schedule(DAILY, input="the-quiet-word"))
    row = PublishedSchedule.objects.values().get()
    assert "the-quiet-word" not in repr(row | {"sealed_input": bytes(row["sealed_input"])})


@pytest.mark.both_databases
def test_after_an_outage_the_latest_tick_runs_and_the_owner_is_told_once_of_the_rest(calendar):
    calendar.deploy(Schedule(HOURLY))
    calendar.set("07:10")
    do_chores()
    assert notices() == [("schedule.missed", "group:finance")]
    calendar.at("10:20")
    assert calendar.ticks == [("missed", "03 07:00", 3), ("started", "03 10:00", 1)]
    message = compose([Notice.objects.get()], "https://sayso.test", with_summary=True)
    assert message.title == "Schedule missed: report"
    assert message.body.endswith("https://sayso.test/agents/report/")


@pytest.mark.parametrize(
    ("catch_up", "back_at", "outcome"),
    [(3600, "07:59", "started"), (3600, "08:01", "missed"), (0, "07:00:20", "started"), (0, "07:02", "missed")],
)
def test_a_late_tick_runs_only_within_catch_up(calendar, catch_up, back_at, outcome):
    calendar.deploy(Schedule(DAILY, catch_up=catch_up))
    calendar.set(back_at)
    calendar.sweeper.sweep()
    assert calendar.ticks == [(outcome, "03 07:00", 1)]
    assert len(notices("schedule.missed")) == (outcome == "missed")


def test_a_year_of_missed_minutes_is_one_row(calendar):
    calendar.deploy(Schedule("* * * * *"))
    calendar.at("06:00:10", year=2032)
    missed = Tick.objects.get(outcome="missed")
    assert (f"{missed.until:%Y %H:%M}", missed.is_count_exact, calendar.runs) == ("2032 05:59", False, ["03 06:00"])


@pytest.mark.parametrize("name", ["report", holds.EVERYTHING])
def test_nothing_ticks_under_a_hold_and_its_release_is_like_the_end_of_an_outage(calendar, engine, name):
    calendar.deploy(Schedule(HOURLY, overlap="allow"))
    holds.hold(engine.cast.opal, name)
    calendar.at("07:00")
    calendar.at("08:00")
    assert calendar.runs == []
    holds.release(engine.cast.opal, name)
    calendar.at("08:10")
    assert calendar.ticks == [("missed", "03 07:00", 1), ("started", "03 08:00", 1)]


def test_ticks_behind_a_waiting_run_are_skipped_and_the_owner_is_told_each_day(calendar):
    calendar.deploy(Schedule(HOURLY), waits=86400 * 30)
    for time in ("07:00", "08:00", "09:00"):
        calendar.at(time)
    assert calendar.ticks == [("started", "03 07:00", 1), ("skipped", "03 08:00", 2)]
    assert notices() == [("schedule.blocked", "group:finance")]
    calendar.at("07:00", day=4)
    assert len(notices("schedule.blocked")) == 2


@pytest.mark.both_databases
def test_queued_ticks_run_in_order_one_at_a_time_and_the_queue_is_bounded(calendar, monkeypatch):
    monkeypatch.setattr(ticks, "MAX_QUEUED", 2)
    calendar.deploy(Schedule("0 7-10 * * *", overlap="queue"), waits=4 * 3600)
    for time in ("07:00", "08:00", "09:00", "10:00"):
        calendar.at(time)
    assert [outcome for outcome, _, _ in calendar.ticks] == ["started", "queued", "queued", "skipped"]
    assert notices() == [("schedule.blocked", "group:finance")]
    calendar.at("11:01")
    calendar.at("11:02")
    assert calendar.runs == ["03 07:00", "03 08:00"]
    calendar.at("15:05")
    assert calendar.runs == ["03 07:00", "03 08:00", "03 09:00"]


def test_allowed_ticks_overlap(calendar):
    calendar.deploy(Schedule(HOURLY, overlap="allow"), waits=86400)
    calendar.at("07:00")
    calendar.at("08:00")
    assert list(Run.objects.values_list("state", flat=True)) == ["waiting", "waiting"]


def test_a_run_belongs_to_the_named_requester(calendar, engine):
    calendar.deploy(Schedule(DAILY, requester="Rae"))
    calendar.at("07:00")
    run = Run.objects.get()
    assert (run.requester_id, history(run).requesters) == (engine.cast.rae.user_id, ["rae"])


@pytest.mark.parametrize(("name", "why"), [("zed", "not a user"), ("val", "lacks the requester"), ("rae", "disabled")])
def test_a_requester_who_may_start_no_run_is_recorded_and_told(calendar, name, why):
    calendar.deploy(Schedule(HOURLY, requester=name))
    accounts.set_active(COMMAND_LINE, "rae", active=False)
    calendar.at("07:00")
    calendar.at("08:00")
    assert (calendar.ticks, notices()) == ([("refused", "03 07:00", 2)], [("schedule.refused", "group:finance")])
    assert why in Tick.objects.get().detail


def test_the_owner_is_told_once_a_day_that_a_scheduled_run_failed(calendar, engine):
    @workflow(schedule=Schedule(HOURLY), owner="finance")
    def report(ctx):
        raise ValueError("The ledger is gone.")

    calendar.load(report)
    assert (engine.work(engine.start(report)).state, notices()) == ("failed", [])  # It has a caller to tell.
    calendar.at("07:00")
    calendar.at("08:00")
    assert notices() == [("schedule.failed", "group:finance")]
    calendar.at("08:00", day=4)
    assert len(notices("schedule.failed")) == 2


def test_ticks_that_come_together_are_let_in_a_few_at_a_time(calendar):
    calendar.deploy(*(Schedule(DAILY, input=number) for number in range(sweeper.PER_SWEEP + 2)))
    calendar.set("07:00")
    calendar.sweeper.sweep()
    assert Run.objects.count() == sweeper.PER_SWEEP
    calendar.sweeper.sweep()
    assert Run.objects.count() == sweeper.PER_SWEEP + 2
    with CaptureQueriesContext(connection) as idle:
        calendar.sweeper.sweep()
    assert len(idle) == 1


def test_only_the_latest_ticks_are_kept(calendar, monkeypatch):
    monkeypatch.setattr(ticks, "KEPT", 2)
    calendar.deploy(Schedule(HOURLY))
    for time in ("07:00", "08:00", "09:00"):
        calendar.at(time)
    assert ([time for _, time, _ in calendar.ticks], len(calendar.runs)) == (["03 08:00", "03 09:00"], 3)
