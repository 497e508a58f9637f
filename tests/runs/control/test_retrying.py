"""Resuming a workflow from the step that failed, although it made more calls on its way out."""

import pytest

from approvals.gate import BACKENDS
from runs.control import operating
from runs.control.forking import ForkOptions, fork
from runs.control.operating import ResumeOptions, SuppliedResult
from sayso import ChildFailed, ToolError, tool, workflow
from sayso.exceptions import Invalid
from tests.runs.engine.test_children import team
from tests.support.engine import ALLOW_ALL, output


class Bank:
    def __init__(self, declines=1):
        self.declines, self.done = declines, []

        @tool
        def pay() -> str:
            self.declines -= 1
            if self.declines >= 0:
                raise ToolError("declined")
            self.done.append("pay")
            return "paid"

        @tool
        def tell(text: str) -> None:
            self.done.append(text)

        @tool(effect="read")
        def is_paid() -> bool:
            return "pay" in self.done

        self.pay, self.tell, self.is_paid = pay, tell, is_paid

        @workflow
        def order(ctx):
            try:
                paid = ctx.call(pay)
            except ToolError:
                ctx.call(is_paid)
                ctx.call(tell, text="sorry")
                raise
            finally:
                ctx.call(tell, text="closed")
            ctx.call(tell, text="shipped")
            return [paid, ctx.call(is_paid)]

        self.order = order


def resume(engine, run, **how):
    operating.resume(engine.cast.opal, run.id, ResumeOptions(**how), BACKENDS)
    return engine.work(run)


@pytest.mark.both_databases
def test_the_failed_step_is_tried_again_no_write_is_repeated_and_reads_are_fresh(engine):
    bank = Bank()
    run = engine.run(bank.order, policies=ALLOW_ALL)
    assert output(resume(engine, run)) == ["paid", True]
    assert bank.done == ["sorry", "closed", "pay", "shipped"]


def test_a_step_that_fails_again_repeats_no_write_and_can_be_resumed_again(engine):
    bank = Bank(declines=3)
    run = engine.run(bank.order, policies=ALLOW_ALL)
    assert [resume(engine, run).state for _ in range(3)] == ["failed", "failed", "completed"]
    assert bank.done == ["sorry", "closed", "pay", "shipped"]


def test_the_order_of_steps_survives_each_replay(engine):
    bank = Bank()
    run = engine.run(bank.order, policies=ALLOW_ALL)
    engine.set_policies("policies: [{name: ask, tools: [pay, tell], then: ask}]")
    resume(engine, run)
    for _ in range(2):
        engine.decide("abe", "approve")
        engine.work(run)
    assert (output(run), bank.done) == (["paid", True], ["sorry", "closed", "pay", "shipped"])


def test_the_failed_step_can_be_given_a_result(engine):
    bank = Bank()
    run = engine.run(bank.order, policies=ALLOW_ALL)
    assert output(resume(engine, run, supplied=SuppliedResult("by cheque"))) == ["by cheque", False]
    assert bank.done == ["sorry", "closed", "shipped"]


def test_a_fork_keeps_the_order_of_its_original(engine, cast):
    bank = Bank()
    run = resume(engine, engine.run(bank.order, policies=ALLOW_ALL))
    assert output(engine.work(fork(cast.opal, run.id, ForkOptions(6)))) == ["paid", True]
    with pytest.raises(Invalid, match="while the run was failing"):
        fork(cast.opal, run.id, ForkOptions(3, result=None))


@pytest.mark.parametrize("chained", [True, False], ids=["raise from", "another error"])
def test_the_step_is_tried_again_only_if_it_is_named_as_the_cause(engine, chained):
    """A fault after a payment by another route must not make the first payment as well."""
    bank = Bank()

    @workflow
    def order(ctx):
        try:
            ctx.call(bank.pay)
        except ToolError as error:
            ctx.call(bank.tell, text="another route")
            if chained:
                raise RuntimeError("not paid") from error
            return {}["receipt"]

    resume(engine, engine.run(order, policies=ALLOW_ALL))
    assert bank.done == ["another route"] + ["pay"] * chained


def test_a_child_that_failed_goes_on_although_its_parent_made_another_call(engine):
    bank = Bank()

    @workflow
    def child(ctx, input):
        return ctx.call(bank.pay)

    @workflow
    def boss(ctx, input):
        try:
            return ctx.delegate(child, input)
        except ChildFailed:
            ctx.call(bank.tell, text="sorry")
            raise

    run = resume(engine, team(engine, boss, child, policies=ALLOW_ALL))
    assert (output(run), run.children.count(), bank.done) == ("paid", 1, ["sorry", "pay"])


def test_each_of_several_failed_children_can_be_resumed_in_turn(engine):
    bank = Bank(declines=2)

    @workflow
    def child(ctx, input):
        return ctx.call(bank.pay)

    @workflow
    def boss(ctx, input):
        failures = []
        for each in (1, 2):
            try:
                ctx.delegate(child, each)
            except ChildFailed as failure:
                failures.append(failure)
                continue
            ctx.call(bank.tell, text=f"shipped {each}")
        if failures:
            raise failures[0]

    run = team(engine, boss, child, policies=ALLOW_ALL)
    assert [resume(engine, run).state for _ in range(2)] == ["failed", "completed"]
    assert (run.children.count(), bank.done) == (2, ["pay", "shipped 1", "pay", "shipped 2"])


def test_the_same_write_from_another_place_in_the_code_is_made(engine):
    bank = Bank()

    def announce(ctx, text):
        ctx.call(bank.tell, text=text)

    @workflow
    def order(ctx):
        try:
            ctx.call(bank.pay)
        except ToolError:
            announce(ctx, "idle")
            raise
        announce(ctx, "busy")
        announce(ctx, "idle")

    resume(engine, engine.run(order, policies=ALLOW_ALL))
    assert bank.done == ["idle", "pay", "busy", "idle"]


def test_a_write_is_not_repeated_when_mended_code_has_moved_its_line(engine):
    bank = Bank()
    run = engine.run(bank.order, policies=ALLOW_ALL)

    @workflow(name="order")
    def mended(ctx):
        ctx.call(bank.pay)
        ctx.call(bank.tell, text="closed")

    engine.load(mended)
    assert (resume(engine, run).state, bank.done) == ("completed", ["sorry", "closed", "pay"])
