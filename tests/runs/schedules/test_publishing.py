import pytest

from approvals.gate import BACKENDS
from people.models import AdminEvent
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.models import Run
from runs.schedules import operating
from runs.schedules.sweeper import ScheduleSweeper
from sayso import Schedule, workflow
from tests.support.engine import history, notices


def daily(hour, input=None, **options):
    return Schedule(f"0 {hour} * * *", input=input, **options)


@pytest.mark.parametrize(
    ("deploys", "paused"),
    [
        ([[daily(8, "us"), daily(7, "eu")]], [False, True]),
        ([[daily(8, "eu"), daily(9, "us")]], [True, False]),
        ([[daily(8, "us"), daily(7, "europe")]], [False, True]),
        ([[daily(6, "europe"), daily(8, "us")]], [True, False]),
        ([[daily(5, "asia"), daily(6, "eu"), daily(8, "us")]], [False, True, False]),
        ([[daily(1, "a"), daily(2, "b")]], [True, True]),
        ([[], [daily(7, "eu"), daily(8, "us")]], [True, False]),
        ([[daily(8, "us")], [daily(8, "us"), daily(9, "asia")]], [False, False]),
    ],
    ids=["reordered", "times", "input", "both", "one added", "unclear", "removed and added", "replaced later"],
)
def test_a_pause_stays_with_its_schedule_through_deploys(calendar, engine, deploys, paused):
    calendar.deploy(daily(7, "eu"), daily(8, "us"))
    operating.pause(engine.cast.opal, calendar.schedules[0].id)
    for schedules in deploys:
        calendar.deploy(*schedules)
    assert [(bool(each.paused_at), each.next_at is None) for each in calendar.schedules] == [(p, p) for p in paused]


@pytest.mark.parametrize("deploys", [[[daily(7, "new")]], [[], [daily(7)]], [[daily("6,7")]], [[daily(9), daily(7)]]])
def test_a_deploy_just_after_a_tick_does_not_run_it_again(calendar, deploys):
    calendar.deploy(daily(7))
    calendar.at("07:00")
    for schedules in deploys:
        calendar.deploy(*schedules)
    calendar.at("07:00:30")
    assert calendar.runs == ["03 07:00"]


@pytest.mark.parametrize("earlier", [[], [[daily(9)]], [[daily(7)], []]], ids=["new", "moved", "added again"])
def test_a_schedule_does_not_fire_for_a_time_before_it_existed(calendar, earlier):
    for schedules in earlier:
        calendar.deploy(*schedules)
    calendar.set("07:05")
    calendar.deploy(daily(7))
    assert (calendar.ticks, notices()) == ([], [])


@pytest.mark.parametrize(
    ("after", "outcome"), [(daily(7, "new"), "started"), (daily("7,19"), "started"), (daily(8), "missed")]
)
def test_a_tick_that_came_during_a_deploy_runs_if_the_new_code_has_it_too(calendar, after, outcome):
    calendar.deploy(daily(7))
    calendar.set("07:02")
    calendar.deploy(after)
    assert calendar.ticks == [(outcome, "03 07:00", 1)]


def test_a_paused_schedule_that_is_edited_to_match_a_removed_one_stays_paused(calendar, engine):
    calendar.deploy(daily(7), daily(8))
    calendar.deploy(daily(7))
    operating.pause(engine.cast.opal, calendar.schedules[0].id)
    calendar.deploy(daily(8))
    assert calendar.schedules[0].paused_by == "opal"


def test_an_edited_schedule_still_waits_for_its_earlier_run(calendar):
    calendar.deploy(daily(7), waits=86400)
    calendar.at("07:00")
    calendar.deploy(daily(8, "new"), waits=86400)
    calendar.at("08:00")
    assert [outcome for outcome, _, _ in calendar.ticks] == ["started", "skipped"]


@pytest.mark.both_databases
def test_an_older_worker_beside_a_newer_one_neither_ticks_nor_puts_its_schedule_back(calendar, engine):
    calendar.deploy(daily(7, "old"))
    old, stale = engine.worker, calendar.sweeper
    calendar.deploy(daily(8, "new"))
    (restarted := LocalWorker(old.catalog, BACKENDS)).publish()
    for time in ("07:00", "08:00"):
        calendar.set(time)
        for sweeper in (stale, ScheduleSweeper(old), ScheduleSweeper(restarted), calendar.sweeper):
            sweeper.sweep()
    assert (calendar.runs, history(Run.objects.get()).input) == (["03 08:00"], "new")


def test_an_agent_that_no_worker_has_does_not_tick(calendar):
    calendar.deploy(Schedule("* * * * *", overlap="allow"))
    calendar.load(workflow(name="other", schedule=Schedule("0 0 1 1 *"))(lambda ctx: None))
    calendar.at("07:00")
    calendar.at("08:00", day=4)
    assert (calendar.runs, notices()) == ([], [("schedule.missed", "group:finance")])


def test_a_worker_without_its_routines_as_in_a_sandbox_stores_and_fires_nothing(calendar, engine):
    engine.worker = LocalWorker(Catalog([calendar.agent(daily(7))]), BACKENDS, is_alone=True)
    engine.worker.publish()
    engine.after(days=2)
    assert (calendar.schedules, calendar.runs) == ([], [])


def test_what_a_deploy_changes_is_on_the_record_and_a_restart_is_not(calendar):
    for schedules in ([daily(7)], [daily(7)], [daily(7, requester="ada")], []):
        calendar.deploy(*schedules)
    recorded = AdminEvent.objects.filter(subject="report").order_by("seq").values_list("type", flat=True)
    assert list(recorded) == ["schedule.added", "schedule.changed", "schedule.removed"]
