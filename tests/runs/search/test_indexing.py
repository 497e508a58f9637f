import pytest

from approvals.models import Approval
from approvals.selectors.listing import ApprovalFilter
from console.operations import erasure
from runs import digests
from runs.control.forking import ForkOptions, fork
from runs.journal import locked
from runs.models import Event, Run, SearchTerm
from runs.redaction import patterns
from runs.search import contents, indexing
from runs.search.queries import Search, is_incomplete
from sayso import Agent, tool, workflow
from tests.support.engine import ALLOW_ALL, Script, at, call


@tool(effect="read")
def look_up(order: str) -> dict:
    return {"email": "ana@example.com", "bo@example.com": "cc"}


@tool(secret=["pin"])
def send(note: str = "", pin: str = "") -> None:
    pass


@workflow
def echo(ctx, input):
    return "Done"


@workflow
def sender(ctx, input):
    ctx.call(send, **input)


def found(query):
    return list(Run.objects.filter(Search(query).runs()).order_by("id"))


def approvals(query):
    return list(ApprovalFilter(q=query).narrow(Approval.objects.order_by("id")))


def is_stored(word):
    return SearchTerm.objects.filter(digest__in=Search(word).digests.values()).exists()


@pytest.mark.both_databases
def test_a_run_that_asked_nobody_is_found_by_each_part(engine):
    script = Script(call("look_up", order="ORD-1001"), "It left Rotterdam.")
    agent = Agent("support", model=script.model, tools=[look_up])
    run = engine.run(agent, "Call 415-555-0132", context={"shop": "Zürich"}, labels={"tier": "gold"})
    engine.run(echo, "Zürich")
    assert not SearchTerm.objects.exists()  # No step wrote any.
    engine.digest()
    queries = ["4155550132", "zurich gold", "1001", "ana@example.com", "bo@example.com", "rotterdam", "rae look_up"]
    assert [query for query in [*queries, run.id] if found(query) != [run]] == []
    assert found("rotterdam done") == found("!?") == []


def test_a_waiting_run_is_found_and_gains_the_words_of_an_edit(engine):
    run = engine.run(sender, {"note": "Chloé"})
    engine.digest()
    [approval] = approvals("chloe send rae")
    assert (found("chloe"), approvals(approval.id), approvals(run.id)) == ([run], [approval], [approval])
    engine.decide("abe", "edit", args={"note": "Zoë"})
    engine.work()
    engine.digest()
    assert (found("chloe zoe"), approvals("chloe zoe")) == ([run], [approval])


def test_a_run_is_found_while_it_is_queued_or_running(engine):
    @tool(effect="read")
    def slow(order: str) -> None:
        pass

    @workflow
    def busy(ctx, input):
        ctx.call(slow, order="first")
        ctx.call(slow, order="second")

    engine.load(busy)
    run, seen = engine.start(busy, "Ana"), []
    engine.move_clock(seconds=indexing.BUSY_SECONDS + 1)
    engine.digest()
    assert found("ana") == [run]
    with at("after:call.succeeded", lambda: (engine.digest(), seen.extend(found("first")))):
        engine.work()
    engine.digest()
    assert (seen[0].state, found("ana first second")) == ("running", [run])


def test_a_fork_is_found_by_what_it_copied_and_gains_no_approval(engine):
    @workflow
    def twice(ctx, input):
        ctx.call(send, note="Ana")
        ctx.call(look_up, order="7")

    run = engine.run(twice)
    engine.decide("abe", "approve")
    engine.work()
    copy = engine.work(fork(engine.cast.ada, run.id, ForkOptions(2)))
    engine.digest()
    assert found("ana") == [run, copy]
    assert not SearchTerm.objects.filter(run=copy).exclude(approval="").exists()


def test_an_outside_agents_thread_is_found(engine, api):
    action = {
        "agent": "bot",
        "thread": "t",
        "key": "k",
        "tool": "mail",
        "args": {"to": "ana@example.com", "pin": "xyzzy"},
    }
    answer = api("rae").post("/actions", action | {"secret": ["pin"]})
    assert answer.status_code < 300, answer.json()
    engine.digest()
    assert (len(found("ana@example.com")), len(approvals("ana@example.com")), is_stored("xyzzy")) == (1, 1, False)


# Secrets


@pytest.mark.both_databases
def test_a_secret_that_a_later_turn_declares_stops_matching_at_once_and_is_then_removed(engine):
    first = engine.run(sender, {"note": "Use swordfish for Ana"})
    engine.decide("abe", "approve")
    engine.work()
    engine.digest()
    assert (found("swordfish"), len(approvals("swordfish"))) == ([first], 1)
    engine.work(engine.start(sender, {"pin": "swordfish"}, continues=first.id))
    assert found("swordfish") == approvals("swordfish") == []
    engine.digest()
    assert (is_stored("swordfish"), found("ana"), len(approvals("ana"))) == (False, [first], 1)


def test_a_secret_that_a_later_step_or_a_child_declares_is_removed(engine):
    @workflow
    def boss(ctx, input):
        ctx.sleep(60)
        ctx.call(send, pin=input.split()[0])
        ctx.sleep(60)
        ctx.delegate(sender, {"pin": input.split()[1]})

    engine.load(boss, sender, policies=ALLOW_ALL)
    engine.work(engine.start(boss, "swordfish xyzzy Ana"))
    stored = []
    for _ in range(3):
        engine.digest()
        stored.append([word for word in ("swordfish", "xyzzy", "ana") if is_stored(word)])
        engine.after(seconds=61)
    assert stored == [["swordfish", "xyzzy", "ana"], ["xyzzy", "ana"], ["ana"]]


def test_a_word_of_a_secret_is_still_found_where_it_is_shown(engine):
    run = engine.run(sender, {"note": "a horse", "pin": "correct horse"})
    engine.digest()
    assert (found("horse"), found("correct")) == ([run], [])


def test_a_secret_declared_while_a_run_is_being_read_is_not_stored(engine):
    first = engine.run(sender, {"note": "swordfish Ana"}, policies=ALLOW_ALL)

    def declare():
        engine.work(engine.start(sender, {"pin": "swordfish"}, continues=first.id))
        engine.digest()

    with at("index:read", declare):
        engine.digest()
    assert (is_stored("swordfish"), found("ana")) == (False, [first])


@pytest.mark.both_databases
def test_a_new_pattern_hides_at_once_and_the_rest_is_found_again(engine):
    run = engine.run(echo, "Ana's code: xyzzy")
    engine.digest()
    before = SearchTerm.objects.count()
    patterns.add(engine.cast.ada, r"code: \w+")
    assert (found("xyzzy"), is_incomplete()) == ([], True)
    engine.digest()
    assert (found("xyzzy"), found("ana"), is_incomplete()) == ([], [run], False)
    assert SearchTerm.objects.count() == before - 2
    patterns.remove(engine.cast.ada, r"code: \w+")
    engine.digest()
    assert found("xyzzy") == [run]


# Erasure, older releases and damage


def test_erasure_and_retention_remove_every_row(engine):
    runs = [engine.run(sender, {"note": "Ana"}) for _ in range(2)]
    for each in engine.pending():
        engine.decide("abe", "reject", each)
    engine.work()
    engine.digest()
    erasure.erase(engine.cast.ada, runs[0].id)
    assert set(SearchTerm.objects.values_list("run", flat=True)) == {runs[1].id}
    erasure.destroy(engine.cast.ada, runs[1].id, cause="retention")
    engine.digest()
    assert not SearchTerm.objects.exists()


@pytest.mark.both_databases
def test_a_run_that_is_erased_while_it_is_being_read_gains_no_rows(engine):
    run = engine.run(echo, "Ana")
    with at("index:read", lambda: erasure.erase(engine.cast.ada, run.id)):
        engine.digest()
    assert not SearchTerm.objects.exists()


def test_what_an_older_release_erased_is_removed(engine):
    run = engine.run(echo, "Ana")
    engine.digest()
    with locked(run.id) as journal:
        journal.erase()
    engine.digest()
    assert not SearchTerm.objects.exists()


def test_runs_that_an_older_release_digested_are_indexed_newest_first_in_batches(engine, monkeypatch):
    runs = [engine.run(echo, "Ana") for _ in range(3)]
    digests.digest_due([])
    engine.move_clock(minutes=1)
    monkeypatch.setattr(indexing, "RUNS_AT_ONCE", 2)
    indexing.index_due()
    assert (found("ana"), is_incomplete()) == (runs[1:], True)
    indexing.index_due()
    assert (found("ana"), is_incomplete()) == (runs, False)


def test_an_altered_run_does_not_hold_up_the_others(engine):
    altered, whole = (engine.run(sender, {"note": "Ana", "pin": "xyzzy"}, policies=ALLOW_ALL) for _ in range(2))
    Event.objects.filter(run=altered, type="call.masked").update(payload=b"x" * 40)
    engine.digest()
    assert (found("ana"), is_stored("xyzzy")) == ([whole], False)


# Limits


def test_a_huge_run_has_a_bounded_number_of_rows_and_results_give_way_first(engine, monkeypatch):
    @tool(effect="read")
    def page(name: str) -> str:
        return " ".join(f"{name}x{number}x" for number in range(40))

    @workflow
    def reader(ctx, input):
        for number in range(40):
            ctx.call(page, name=f"p{number}x")
        return "Finished"

    for name, value in {"MAX_TERMS": 80, "MAX_TERMS_WITH_RESULTS": 60, "EVENTS_AT_ONCE": 7}.items():
        monkeypatch.setattr(indexing, name, value)
    run = engine.run(reader)
    engine.digest()
    assert SearchTerm.objects.count() <= 81  # The output always has room.
    assert [found(word) == [run] for word in ("p0xx39x", "p9xx0x", "p9x", "finished")] == [True, False, True, True]


def test_a_long_text_is_masked_before_it_is_cut(engine, monkeypatch):
    monkeypatch.setattr(contents, "MAX_CHARACTERS", 15)
    run = engine.run(sender, {"note": "Ana correct horse battery", "pin": "correct horse battery"})
    engine.digest()
    assert (found("ana"), is_stored("correct")) == ([run], False)
