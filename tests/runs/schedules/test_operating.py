import pytest

from approvals.audit.search import Search
from console.operations import backups
from people import admin_chain
from runs import holds
from runs.models import Run
from runs.schedules import operating
from sayso import Schedule, tool, workflow
from sayso.exceptions import Forbidden
from tests.console.operations.conftest import use_empty  # noqa: F401
from tests.support.api import problem
from tests.support.engine import together
from tests.support.forms import Page, browser_of

HOURLY = "0 * * * *"


def test_a_paused_schedule_does_not_tick_and_makes_nothing_up_when_resumed(calendar, api):
    calendar.deploy(Schedule(HOURLY))
    opal = api("opal")
    [listed] = opal.items("/schedules", agent="report")
    assert (listed["words"], listed["next_at"]) == ("At the start of every hour, UTC", "2031-03-03T07:00:00Z")
    assert [opal.post(f"/schedules/{listed['id']}/pause").json()["paused"] for _ in range(2)] == [True, True]
    calendar.at("07:00")
    assert opal.post(f"/schedules/{listed['id']}/resume").json()["next_at"] == "2031-03-03T08:00:00Z"
    calendar.at("07:10")
    calendar.at("08:00")
    [tick] = opal.items(f"/schedules/{listed['id']}/ticks")
    assert (tick["outcome"], tick["at"], tick["run"]) == ("started", "2031-03-03T08:00:00Z", Run.objects.get().id)
    found = [(event.type, event.actor) for event in Search(kind="schedules", agent="report").page()[0]]
    assert found == [("schedule.resumed", "opal"), ("schedule.paused", "opal"), ("schedule.added", "a worker")]
    admin_chain.verify()


def test_a_pause_drops_the_queued_ticks(calendar, engine):
    calendar.deploy(Schedule(HOURLY, overlap="queue"), waits=5000)
    calendar.at("07:00")
    calendar.at("08:00")
    operating.pause(engine.cast.opal, calendar.schedules[0].id)
    operating.resume(engine.cast.opal, calendar.schedules[0].id)
    calendar.at("08:50")
    assert calendar.ticks == [("started", "03 07:00", 1), ("skipped", "03 08:00", 1)]


def test_run_now_honours_overlap_and_an_idempotency_key(calendar, api):
    calendar.deploy(Schedule(HOURLY, requester="rae"))
    opal, path = api("opal"), f"/schedules/{calendar.schedules[0].id}/run"
    first, again = (opal.post(path, headers={"Idempotency-Key": "a"}).json() for _ in range(2))
    assert (first["id"], first["requester"]) == (again["id"], "rae")
    assert first["id"] in problem(opal.post(path), 409)


@pytest.mark.both_databases
def test_two_operators_who_press_run_now_together_start_one_run(calendar, cast):
    calendar.deploy(Schedule(HOURLY))
    id = calendar.schedules[0].id
    together(lambda: operating.run_now(cast.opal, id), lambda: operating.run_now(cast.ada, id))
    assert Run.objects.count() == 1


def test_a_token_for_other_agents_finds_no_schedule(calendar, api):
    calendar.deploy(Schedule(HOURLY))
    calendar.load(calendar.agent(Schedule(HOURLY)), workflow(name="other")(lambda ctx: None))
    narrow = api("opal", agents=["other"])
    assert narrow.items("/schedules") == []
    assert "no such schedule" in problem(narrow.post(f"/schedules/{calendar.schedules[0].id}/pause"), 404)


def test_a_restored_backup_does_not_repeat_the_ticks_since_it_was_made(calendar, cast, use_empty, tmp_path):  # noqa: F811
    calendar.deploy(schedule := Schedule(HOURLY))
    backups.back_up(tmp_path / "backup")
    calendar.at("07:00")
    use_empty()
    backups.restore(tmp_path / "backup")
    holds.release(cast.opal, holds.EVERYTHING)
    calendar.deploy(schedule)
    calendar.at("07:10")
    calendar.at("08:00")
    assert calendar.ticks == [("missed", "03 07:00", 1), ("started", "03 08:00", 1)]


@tool
def pay():
    """Pay."""


@workflow(schedule=Schedule(HOURLY))
def payroll(ctx):
    ctx.call(pay)


def test_a_scheduled_write_is_asked_about_and_its_pages_say_what_started_it(calendar, engine, signed_in):
    calendar.load(payroll)
    calendar.at("07:00")
    [detail], run, ada = engine.pending(), Run.objects.get(), signed_in("ada")
    assert "Started by its schedule (At the start of every hour, UTC)" in ada.get(run.get_absolute_url()).text
    engine.decide("abe", "approve")
    engine.work()
    for path in (detail.approval.get_absolute_url(), f"/audit/runs/{run.id}/", "/audit/?kind=executions"):
        assert "for a schedule" in ada.get(path).text, path


def test_whoever_pressed_run_now_is_named_and_counts_as_a_requester(calendar, engine, signed_in):
    calendar.load(payroll)
    engine.set_policies("policies: [{name: four-eyes, then: ask, self_approval: false}]")
    run = engine.work(operating.run_now(engine.cast.ada, calendar.schedules[0].id))
    assert "Started by ada with Run now" in signed_in("val").get(run.get_absolute_url()).text
    with pytest.raises(Forbidden):
        engine.decide("ada", "approve")


def test_the_agents_page_shows_the_schedule_and_a_double_tap_starts_one_run(calendar):
    calendar.deploy(Schedule("0 8-10 * * MON-FRI", tz="Europe/Berlin", input="<b>eu</b>", overlap="allow"))
    calendar.at("09:10")
    response = browser_of("opal").get("/agents/report/")
    for words in ("on Monday through Friday, Europe/Berlin", "Next run: Tue 4 Mar 2031, 08:00 CET", "2 missed"):
        assert words in response.text
    assert "&lt;b&gt;eu" in response.text
    [form] = [form for form in Page(response).forms if form.action.endswith("/run/")]
    form.send("Run now")
    form.send("Run now")
    assert Run.objects.count() == 2


def test_only_those_who_see_every_run_see_a_schedules_input_and_runs(calendar, signed_in):
    calendar.deploy(Schedule(HOURLY, input="the-quiet-word"))
    calendar.at("07:00")
    page = signed_in("abe").get("/agents/report/").text
    assert ("Next run" in page, "the-quiet-word" in page, Run.objects.get().id in page) == (True, False, False)
