"""An operator undoes the writes of a run that has ended."""

import pytest

from approvals.gate import BACKENDS
from console.operations import erasure, retention
from evaluation.models import RunScore
from people.accounts import set_user
from people.roles import COMMAND_LINE
from runs import holds
from runs.control import forking, operating, undoing
from runs.journal import Erased
from runs.models import Run
from sayso import Agent, File, ToolError, tool, workflow
from sayso.exceptions import Conflict, Invalid, Refusal
from tests.support.api import problem
from tests.support.bookings import Booking, Desk, undo
from tests.support.engine import ALLOW_ALL, Script, call, history, output, together, work_together

BOOKS = "policies: [{name: books, tools: [book, mail], then: allow}]"


def resume(engine, run, **how):
    return engine.work(operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(**how), BACKENDS))


def test_writes_are_undone_newest_first_and_those_without_an_undo_are_named(engine, desk, api):
    run = engine.run(desk.trip, ["1A", "jo@example.com", "2B"], ALLOW_ALL, context={"shop": 7})
    answer = api("opal").post(f"/runs/{run.id}/undo")
    assert (answer.status_code, answer.json()["undoes"], answer.json()["requester"]) == (201, run.id, "opal")
    engine.work()
    assert desk.cancelled == [("2B", Booking("B2")), ("1A", Booking("B1"))]
    assert [(each.undoes, each.context) for each in desk.calls] == [(f"{run.id}-{n}", {"shop": 7}) for n in (3, 1)]
    assert output(Run.objects.get(undoes=run)) == {
        "undone": [{"step": "3", "tool": "book"}, {"step": "1", "tool": "book"}],
        "kept": [{"step": "2", "tool": "mail"}],
    }


def test_only_the_named_steps_are_undone_and_a_repeated_request_gives_the_same_run(engine, desk, api):
    run, opal = engine.run(desk.trip, ["1A", "2B"], ALLOW_ALL), api("opal")
    first = opal.post(f"/runs/{run.id}/undo", {"steps": [1]}, headers={"Idempotency-Key": "k"})
    engine.work()
    again = opal.post(f"/runs/{run.id}/undo", {"steps": [1]}, headers={"Idempotency-Key": "k"})
    assert (again.status_code, again.json()["id"], desk.freed) == (201, first.json()["id"], ["1A"])


def test_a_choice_that_cannot_be_undone_is_refused_with_its_cause(engine, desk, api):
    run, opal = engine.run(desk.trip, ["1A", "jo@example.com"], ALLOW_ALL), api("opal")
    path = f"/runs/{run.id}/undo"
    assert "Step 2 (mail) has no undo" in problem(opal.post(path, {"steps": [1, 2]}), 422)
    assert "step 9 is not a write" in problem(opal.post(path, {"steps": [9]}), 422)
    assert "from 1 to" in problem(opal.post(path, {"steps": []}), 422)
    first = opal.post(path).json()["id"]
    assert f"is being undone already. See run {first}" in problem(opal.post(path), 409)
    engine.work()
    assert "has been undone already" in problem(opal.post(path, {"steps": [1]}), 409)
    assert "nothing to undo" in problem(opal.post(path), 409)
    assert "itself an undo" in problem(opal.post(f"/runs/{first}/undo"), 409)
    assert "cannot be forked" in problem(opal.post(f"/runs/{first}/fork", {"step": 1}), 409)
    assert desk.freed == ["1A"]


def test_a_run_that_is_still_going_is_refused(engine, desk):
    run = engine.run(desk.trip, ["1A", "jo@example.com"], "policies: [{name: books, tools: [book], then: allow}]")
    with pytest.raises(Conflict, match="Let it end, or cancel it"):
        undo(engine, run)


def test_an_outside_agents_thread_is_refused(engine, api):
    action = {"agent": "crm", "thread": "t", "key": "1", "tool": "send", "args": {}}
    run_id = api("rae").post("/actions", action).json()["run"]
    assert "runs elsewhere" in problem(api("opal").post(f"/runs/{run_id}/undo"), 409)


@pytest.mark.parametrize(
    ("policies", "fate"),
    [
        ("{name: p, tools: [book, 'book*', '*k'], then: allow}", "asks"),
        ("{name: p, tools: [book.undo], when: \"args.seat == '1A'\", then: allow}", "completed"),
        pytest.param("{name: p, tools: ['*.undo'], then: allow}", "completed", marks=pytest.mark.full),
        ("{name: p, tools: ['book.*'], then: allow}", "completed"),
        ("{name: p, tools: ['*undo*'], then: deny}, {name: all, then: allow}", "failed"),
        pytest.param(
            "{name: p, tools: [book.undo], then: deny}, {name: all, then: allow}", "failed", marks=pytest.mark.full
        ),
        ("{name: p, tools: [book], then: deny}, {name: all, then: allow}", "failed"),
        ("{name: p, tools: [book.undo], then: allow}, {name: q, tools: [book], then: deny}", "completed"),
    ],
)
def test_an_undo_has_its_tools_restrictions_and_none_of_its_leave(engine, desk, policies, fate):
    run = engine.run(desk.trip, ["1A"], ALLOW_ALL)
    engine.set_policies(f"policies: [{policies}]")
    state = undo(engine, run).state
    assert ("asks" if engine.pending() else state, desk.freed) == (fate, ["1A"] * (fate == "completed"))


def test_it_is_put_to_the_tools_approvers_with_the_arguments_that_ran_and_cannot_be_edited(engine, desk):
    full = "limit: {max: 1, window: 1h}"  # The write uses it up, and the policy must still hold for the undo.
    run = engine.run(
        desk.trip, ["1A"], f"policies: [{{name: p, tools: [book], then: ask, approvers: [finance], {full}}}]"
    )
    engine.decide("fay", "edit", args={"seat": "9F", "card": "4111-2222"})
    undo(engine, engine.work(run))
    [asked] = engine.pending()
    assert (asked.approval.tool, asked.approval.group_list) == ("book.undo", ["finance"])
    assert asked.title == "Undo: Book seat 9F"
    with pytest.raises(Refusal):
        engine.decide("fay", "edit", args={"seat": "1A", "card": "4111-2222"})
    engine.decide("fay", "approve")
    engine.work()
    assert desk.freed == ["9F"]


@pytest.mark.parametrize("name", ["book", pytest.param("book.undo", marks=pytest.mark.full)])
def test_a_hold_keeps_it_waiting(engine, desk, name):
    run = engine.run(desk.trip, ["1A"], ALLOW_ALL)
    holds.hold(engine.cast.opal, name)
    assert (undo(engine, run).reason, desk.freed) == ("hold", [])
    holds.release(engine.cast.opal, name)
    engine.work()
    assert desk.freed == ["1A"]


def test_it_rests_on_the_operators_right_and_not_on_the_first_requesters(engine, desk):
    run = engine.run(desk.trip, ["1A", "2B"], ALLOW_ALL)
    set_user(COMMAND_LINE, "rae", roles=["viewer"], groups=[])
    assert undo(engine, run, [2]).state == "completed"
    second = undoing.undo(engine.cast.opal, run.id)
    set_user(COMMAND_LINE, "opal", roles=["requester"], groups=[])
    assert "may no longer undo" in history(engine.work(second)).stop.data["error"]
    assert desk.freed == ["2B"]


def test_a_rejection_leaves_the_older_writes_alone_and_they_can_be_asked_for_again(engine, desk):
    run = engine.run(desk.trip, ["1A", "2B"], BOOKS)
    first = undo(engine, run)
    engine.decide("abe", "reject", reason="She has boarded")
    assert history(engine.work(first)).stop.data["error"] == (
        "Step 2 (book) was not undone. abe rejected its undo. She has boarded. 1 older write was left alone."
    )
    engine.set_policies(ALLOW_ALL)
    undo(engine, run)
    assert desk.freed == ["2B", "1A"]


def test_an_undo_that_failed_goes_on_from_there_when_it_is_resumed(engine, desk):
    desk.fails["2B"] = ToolError("Try later.")
    failed = undo(engine, engine.run(desk.trip, ["1A", "2B", "3C"], ALLOW_ALL))
    assert (failed.state, desk.freed) == ("failed", ["3C"])
    assert (resume(engine, failed).state, desk.freed) == ("completed", ["3C", "2B", "1A"])


def test_a_crash_in_the_middle_asks_a_person_and_repeats_nothing(engine, desk):
    run = engine.run(desk.trip, ["1A", "2B"], ALLOW_ALL)
    undone = undoing.undo(engine.cast.opal, run.id)
    engine.crash("after:tool")
    engine.work()
    assert ([each.approval.kind for each in engine.pending()], desk.freed) == (["outcome"], ["2B"])
    with pytest.raises(Conflict, match="has an undo with an unknown outcome"):
        undo(engine, run, [2])
    engine.decide("opal", "happened")
    assert (engine.work(undone).state, desk.freed) == ("completed", ["2B", "1A"])


@pytest.mark.on_postgresql
def test_two_operators_at_once_start_one_undo(engine, desk):
    run = engine.run(desk.trip, ["1A"], ALLOW_ALL)
    ends = together(*(lambda who=who: undoing.undo(who, run.id) for who in (engine.cast.opal, engine.cast.ada)))
    assert sorted(type(each).__name__ for each in ends) == ["Conflict", "Run"]


@pytest.mark.on_postgresql
def test_a_forks_copy_is_the_same_write_and_is_undone_once(engine, desk):
    run = engine.run(desk.trip, ["1A"], ALLOW_ALL)
    fork = engine.work(forking.fork(engine.cast.opal, run.id, forking.ForkOptions(2)))
    undos = [undoing.undo(engine.cast.opal, each.id) for each in (fork, run)]
    work_together(engine, undos, "before:call.intended")
    engine.work(*undos)
    assert ([each.state for each in undos], desk.freed) == (["completed"] * 2, ["1A"])


def test_a_write_stays_undone_after_years_and_after_its_undo_is_erased(engine, desk):
    run = engine.run(desk.trip, ["1A"], ALLOW_ALL)
    erasure.erase(engine.cast.ada, undo(engine, run).id)
    engine.move_clock(days=3650)
    retention.clean()
    with pytest.raises(Conflict, match="undone already"):
        undo(engine, run, [1])


def test_erasing_a_run_erases_its_undo(engine, desk):
    run = engine.run(desk.trip, ["1A"], ALLOW_ALL)
    undone = undo(engine, run)
    assert erasure.erase(engine.cast.ada, run.id).copies == [undone.id]
    with pytest.raises(Erased):
        undo(engine, run)


@pytest.mark.full
def test_an_undo_outlives_the_retention_of_its_original(engine, desk):
    run = engine.run(desk.trip, ["1A"], BOOKS)
    undone = undo(engine, run)
    engine.digest()
    erasure.destroy(engine.cast.ada, run.id, cause="retention")
    engine.decide("abe", "approve")
    assert (engine.work(undone).state, desk.freed) == ("completed", ["1A"])


def test_secrets_stay_masked_in_the_undo(engine, desk, api):
    undone = undo(engine, engine.run(desk.trip, ["1A"], BOOKS))
    shown = [api("ada").get(path).content for path in (f"/runs/{undone.id}/events", "/approvals")]
    assert all(b"1A" in each and b"4111" not in each for each in shown)


@pytest.mark.parametrize("is_erased", [False, pytest.param(True, marks=pytest.mark.full)])
def test_an_undone_write_frees_its_business_key(engine, is_erased):
    desk = Desk(key=lambda args: args["seat"])
    run = engine.run(desk.trip, ["1A", "2B"], ALLOW_ALL)
    undo(engine, run, [1])
    if is_erased:
        erasure.erase(engine.cast.ada, run.id)
    again = engine.work(engine.start(desk.trip, ["1A", "2B"]))
    assert desk.booked == ["1A", "2B", "1A"]
    undo(engine, again)  # The duplicate wrote nothing, so it has nothing to undo.
    assert desk.freed == ["1A", "1A"]


def test_a_failed_run_cannot_go_on_once_a_write_of_it_is_undone(engine, desk):
    run = engine.run(desk.trip, ["1A", "taken"], ALLOW_ALL)
    undo(engine, engine.work(forking.fork(engine.cast.opal, run.id, forking.ForkOptions(2, result="B9"))))
    with pytest.raises(Conflict, match="as if the writes"):
        resume(engine, run)


@pytest.mark.full
def test_a_failed_undo_cannot_go_on_once_its_original_has(engine, desk):
    desk.fails["1A"] = ToolError("Try later.")
    failed = undo(engine, run := engine.run(desk.trip, ["1A", "taken"], ALLOW_ALL))
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    with pytest.raises(Conflict, match="has been resumed"):
        resume(engine, failed)


def test_childrens_writes_are_undone_in_order_under_their_own_agents(engine):
    desk, own = Desk(agent="trip"), []

    @tool
    def charge(amount: int): ...

    charge.undo(lambda amount: own.append((amount, len(desk.freed))))

    @workflow
    def tour(ctx):
        ctx.call(charge, amount=1)
        ctx.delegate(desk.trip, ["1A", "2B", "3C"])
        ctx.call(charge, amount=2)

    engine.load(tour, desk.trip, policies=ALLOW_ALL)
    run = engine.work(engine.start(tour))
    undo(engine, run, ["2.2"])
    assert [each["step"] for each in output(undo(engine, run))["undone"]] == ["3", "2.3", "2.1", "1"]
    assert (desk.freed, own) == (["2B", "3C", "1A"], [(2, 1), (1, 3)])


def test_a_hook_that_is_gone_stops_an_undo_and_is_no_longer_offered(engine, desk):
    run = engine.run(desk.trip, ["1A"], ALLOW_ALL)
    asked = undoing.undo(engine.cast.opal, run.id)
    desk.book.undone_by = None
    engine.load(desk.trip)
    assert "has no undo for it" in history(engine.work(asked)).stop.data["error"]
    with pytest.raises(Invalid, match="has no undo"):
        undo(engine, run, [1])


@pytest.mark.parametrize("needs_result", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_write_whose_result_was_lost_is_undone_only_by_a_hook_that_can_do_without(engine, needs_result):
    undone = []

    @tool
    def pay() -> str:
        raise ConnectionError

    pay.undo((lambda result: undone.append(result)) if needs_result else (lambda result=None: undone.append(result)))
    run = engine.run(workflow(name="payer")(lambda ctx: ctx.call(pay)), policies=ALLOW_ALL)
    operating.cancel(engine.cast.opal, run.id, BACKENDS)
    with pytest.raises(Conflict, match="may or may not have happened"):
        undo(engine, engine.work(run))
    engine.decide("opal", "happened")
    assert (undo(engine, engine.work(run)).state, undone) == (("failed", []) if needs_result else ("completed", [None]))


def test_the_hook_of_a_redacted_tool_gets_what_was_stored_and_its_own_result_is_dropped(engine):
    given = []

    @tool
    def issue() -> dict:
        return {"id": 4, "token": "t0ps3cret"}

    issue.redact(lambda result: {"id": result["id"]})

    @issue.undo
    async def _(result):
        given.append(result)
        return "revoked t0ps3cret"

    undone = undo(engine, engine.run(workflow(name="issuer")(lambda ctx: ctx.call(issue)), policies=ALLOW_ALL))
    assert (given, history(undone).steps[0].outcome["result"]) == ([{"id": 4}], None)


@pytest.mark.full
def test_the_hook_gets_the_files_of_the_call_and_of_its_result(engine):
    given = []

    @tool
    def convert(draft: File) -> File:
        return File("final.txt", b"out", "text/plain")

    convert.undo(lambda draft, result: given.append((draft.data, result.data)))
    clerk = workflow(name="clerk")(lambda ctx: ctx.call(convert, draft=File("draft.txt", b"in", "text/plain")).name)
    undo(engine, engine.run(clerk, policies=ALLOW_ALL))
    assert given == [(b"in", b"out")]


def test_the_next_turn_is_told_and_later_prompts_begin_the_same(engine, desk):
    script = Script(call("book", seat="1A"), "Booked.", "Yes?")
    run = engine.run(agent := Agent("clerk", model=script.model, tools=[desk.book]), policies=ALLOW_ALL)
    undone = undo(engine, run)
    second = engine.work(engine.start(agent, "Hello?", continues=run.id))
    told = [str(getattr(part, "content", "")) for part in script.parts]
    engine.work(engine.start(agent, "Again?", continues=second.id))
    assert [str(getattr(part, "content", "")) for part in script.parts][: len(told)] == told
    assert sum("An operator has undone" in each and "1A" in each for each in told) == 1
    assert [each.name for each in script.info.function_tools] == ["book"]
    engine.digest()
    assert not RunScore.objects.filter(run=undone).exists()
