"""An erasure on request reaches every copy of a conversation inside Sayso."""

import json
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from approvals.audit.verify import Verification
from approvals.gate import BACKENDS
from console.operations import erasure
from evaluation.models import Evaluation
from evaluation.reports import saving
from evaluation.reports.results import CaseResult, Results, Versions
from evaluation.trials.verdict import TrialResult
from people.keys import keyring
from runs import clock
from runs.control import forking, operating
from runs.journal import Erased
from runs.models import Run, SharedResult
from sayso import tool, workflow
from sayso.exceptions import Conflict
from tests.support.engine import ALLOW_ALL, at, output
from tests.support.shop import Shop


def whole():
    return set(Run.objects.filter(erased_at=None))


def fork_of(engine, run, step=3):
    return engine.work(forking.fork(engine.cast.opal, run.id, forking.ForkOptions(step)))


@pytest.fixture
def keyed(engine):
    shop = Shop(key=lambda args: args["order_id"])
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    shop.pay = lambda amount, **options: engine.work(engine.start(shop.goodwill, amount, **options))
    return shop


@pytest.mark.both_databases
def test_forks_and_their_forks_and_later_turns_go_too(engine, shop, cast, sayso, signed_in):
    original, other = shop.pay(1), shop.pay(2)
    fork = fork_of(engine, original)
    deeper = fork_of(engine, fork)
    turn = engine.work(engine.start(shop.goodwill, 950, continues=deeper.id))
    listed = sayso("erase", original.id, "--dry-run").out
    assert [run.id in listed for run in (fork, deeper, turn, other)] == [True, True, True, False]
    page = signed_in("ada").get(f"/audit/runs/{original.id}/").text
    assert (deeper.id in page, "Erase all 4 runs" in page) == (True, True)

    assert f"held copies: {fork.id}, {deeper.id}" in sayso("erase", original.id, "--reference", "T-17").out
    assert (whole(), list(Verification().problems())) == ({other}, [])
    page = signed_in("ada").get(f"/audit/runs/{deeper.id}/").text
    assert ("T-17" in page, "It held a copy of" in page) == (True, True)


def test_a_fork_is_reached_through_runs_that_are_erased_already(engine, shop, cast, signed_in):
    original = shop.pay(1)
    fork = fork_of(engine, original)
    deeper = fork_of(engine, fork)
    engine.digest()
    for run in (original, fork):
        erasure.destroy(cast.ada, run.id, cause="retention")
    assert "Erase the copy" in signed_in("ada").get(f"/audit/runs/{original.id}/").text
    assert (erasure.erase(cast.ada, original.id), whole()) == (erasure.Erasure(1, [deeper.id]), set())


def test_erasing_a_fork_leaves_its_original(engine, shop, cast):
    original = shop.pay(1)
    erasure.erase(cast.ada, fork_of(engine, original).id)
    assert whole() == {original}


def test_nothing_is_erased_while_a_fork_waits(engine, shop, cast):
    original = shop.pay(1)
    fork = fork_of(engine, original, step=2)
    with pytest.raises(Conflict, match=f"The fork {fork.id} waits"):
        erasure.erase(cast.ada, original.id)
    assert whole() == {original, fork}
    engine.work(operating.cancel(cast.opal, fork.id, BACKENDS))
    assert erasure.erase(cast.ada, original.id).runs == 2


def test_a_fork_that_is_made_during_an_erasure_stops_it(engine, shop, cast):
    original = shop.pay(1)
    with at("erasure:read", lambda: fork_of(engine, original)), pytest.raises(Conflict, match="just been copied"):
        erasure.erase(cast.ada, original.id)
    assert len(whole()) == 2


def test_no_fork_is_made_of_what_was_erased_meanwhile(engine, shop, cast):
    original = shop.pay(1)
    with at("fork:read", lambda: erasure.erase(cast.ada, original.id)), pytest.raises(Erased):
        fork_of(engine, original)
    assert whole() == set()


def test_whoever_was_given_the_result_goes_too_and_whoever_was_not_stays(engine, keyed, cast):
    first, own, same, stranger = keyed.pay(5), keyed.pay(6), keyed.pay(5, by="max"), keyed.pay(7, by="max")
    fork = fork_of(engine, same)
    assert erasure.erase(cast.ada, first.id).copies == [own.id, same.id, fork.id]
    assert whole() == {stranger}


def test_erasing_a_duplicate_leaves_the_first_call(keyed, cast):
    first, second = keyed.pay(5), keyed.pay(5)
    erasure.erase(cast.ada, second.id)
    assert whole() == {first}


def test_a_strangers_run_stays_if_the_result_that_it_was_given_was_empty(engine, cast):
    @tool(key=lambda args: "rates")
    def refresh() -> None: ...

    job = workflow(lambda ctx: ctx.call(refresh), name="job")
    first, second = engine.run(job, policies=ALLOW_ALL), engine.run(job, by="max")
    erasure.erase(cast.ada, first.id)
    assert whole() == {second}


@pytest.mark.both_databases
def test_a_result_that_is_erased_while_it_is_being_shared_is_not_shared(engine, keyed, cast):
    first, reached = keyed.pay(5), []

    def erase_at_the_refund():
        reached.append(True)
        if len(reached) == 2:
            erasure.erase(cast.ada, first.id)

    with at("before:call.succeeded", erase_at_the_refund, once=False):
        assert output(keyed.pay(5)) == "done, result erased"


def test_the_upgrade_finds_results_that_were_shared_before_it(keyed):
    first, second = keyed.pay(5), keyed.pay(6)
    SharedResult.objects.all().delete()
    migration = import_module("runs.migrations.0003_link_shared_results")
    migration.link_shared_results(apps, SimpleNamespace(connection=connection))
    assert list(SharedResult.objects.values_list("source", "recipient")) == [(first.id, second.id)]


def test_saved_evaluations_stop_quoting_it(shop, cast):
    erased, other = shop.pay(1), shop.pay(2)

    def evaluate():
        named = [("ana-ruiz", erased.id), (f"goodwill-{erased.id}", ""), ("bo", other.id)]
        failed = [TrialResult(["It wrote to someone."])]
        cases = [CaseResult(name, f"{name}.yaml", "goodwill", "straightforward", failed, run) for name, run in named]
        saving.save(Results(clock.now(), "set", False, 1, {"goodwill": Versions("v", "p", "")}, cases, []))

    evaluate()
    erasure.erase(cast.ada, erased.id)
    evaluate()
    for row in Evaluation.objects.all():
        stored = json.loads(keyring().admin.open(bytes(row.sealed_cases), f"evaluation {row.id}"))
        assert [case["problems"] for case in stored] == [[], [], ["It wrote to someone."]]
        assert "ana-ruiz" not in str(stored)
    assert Evaluation.objects.count() == 2
