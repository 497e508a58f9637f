"""Decisions, signals, crashes, expiry, interruptions, cancellation and repeats in any order, held against a ledger."""

from collections import Counter
from contextlib import suppress
from typing import Annotated

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from pydantic import AfterValidator

from approvals.gate import BACKENDS
from approvals.models import Approval
from runs.control import operating, signalling
from runs.driver import drive
from runs.journal.summary import summarise
from runs.models import Run
from sayso import Rejected, Retry, Retryable, TimedOut, ToolError, workflow
from sayso.exceptions import Conflict
from tests.support.engine import Crash, at, events, history
from tests.support.exploring import explore
from tests.support.shop import Shop, then_raise

POLICIES = """
policies:
  - {name: small, tools: [refund], when: args.amount < 10, then: allow}
  - {name: large, tools: [refund], when: args.amount > 50, then: ask, timeout: 2h, on_timeout: cancel}
  - {name: medium, tools: [refund], then: ask, timeout: 1h}
"""
FAULTS = {"busy": Retryable(), "declined": ToolError(), "broke": OSError(), "answer lost": then_raise, "none": None}
# No cancellation strikes between an intent and its call: a write whose intent is on record goes ahead.
MISHAPS = [
    *(("crash", point) for point in ("after:tool", "before:tool", "before:call.succeeded", "after:call.unknown")),
    *(("crash", point) for point in ("after:approval.opened", "before:call.intended", "after:run.claimed")),
    *(("crash", point) for point in ("after:call.batched", "before:call.batched")),
    ("cancel", "before:call.intended"),
    ("cancel", "after:tool"),
    *(("interrupt", point) for point in ("before:call.intended", "after:tool", "before:run.completed")),
    ("approve", "before:run.parked"),
    *((what, point) for what in ("crash", "signal") for point in ("after:signal.awaited", "signal:looked")),
    ("nothing", ""),
]
WAIT = 0
"""In place of an amount: the run waits for a signal."""
ASK = -1
"""In place of an amount: the run asks for an even number. A list of amounts is a batch."""
mishaps = st.sampled_from(MISHAPS)
Even = Annotated[int, AfterValidator(lambda number: number if number % 2 == 0 else int("odd"))]
shop_faults = st.lists(st.sampled_from(list(FAULTS)), max_size=3)
index = st.integers(0, 5)


class Promises(RuleBasedStateMachine):
    def __init__(self, engine, seen):
        super().__init__()
        self.engine, self.seen, self.runs = engine, seen, []
        self.consent = set()
        """Each (operation key, amount) that a person approved."""
        self.at_cancellation = {}
        self.notify, self.is_careless = {}, False
        """The further arguments that today's code gives each refund, and whether it forgets to guard a large one."""
        self.sent = []
        """The time of each signal that the runs hear. Its data is its place here."""

    @initialize(
        effect=st.sampled_from(["write", "idempotent"]), reconciles=st.booleans(), first=mishaps, to_come=shop_faults
    )
    def open_shop(self, effect, reconciles, first, to_come):
        shop = self.shop = Shop(effect=effect, retry=Retry(delay=0), breaker=None)
        if reconciles:
            shop.reconciling()

        @workflow
        def refunding(ctx, amounts):
            for amount in amounts:
                with suppress(Rejected, ToolError, TimedOut):
                    if amount == WAIT:
                        ctx.wait_for("paid", 3000)
                    elif amount == ASK:
                        assert ctx.ask("How many?", answer=Even, timeout=3000) % 2 == 0
                    elif isinstance(amount, list):
                        ctx.call_all(shop.refund, [{"order_id": "A1", "amount": each} for each in amount])
                    else:
                        is_new = self.notify and (ctx.patched("notify") or (amount > 1 and self.is_careless))
                        ctx.call(shop.refund, order_id="A1", amount=amount, **(self.notify if is_new else {}))

        self.agent = refunding
        self.engine.load(refunding)
        self.start([1, 20], ["answer lost", *to_come], first)
        self.start([20, 1, 60], to_come, first)
        self.start([WAIT, 1, WAIT], to_come, first)
        self.start([[20, 1, 20], ASK], to_come, first)
        self.start([1, 20], ["answer lost"], ("interrupt", "after:tool"))
        self.start([20, WAIT], [], ("approve", "before:run.parked"))
        self.signal("rae", ("nothing", ""))
        if reconciles:
            self.deploy_carelessly(first)

    @precondition(lambda self: sum(not run.ended for run in self.runs) < 6)
    @rule(
        amounts=st.lists(st.sampled_from([1, 20, 60, WAIT, ASK, [1, 60, 1], [20, 20]]), min_size=1, max_size=3),
        to_come=shop_faults,
        then=mishaps,
    )
    def start(self, amounts, to_come, then):
        self.shop.faults = [FAULTS[name] for name in to_come]
        self.runs.append(self.engine.start(self.agent, amounts))
        self.work(then)

    @precondition(lambda self: len(self.runs) < 10)
    @rule(which=index, amounts=st.lists(st.sampled_from([1, 2, 20, ASK]), min_size=1, max_size=2), then=mishaps)
    def interrupt(self, which, amounts, then):
        self.write_again(which, amounts)
        self.work(then)

    def write_again(self, which, amounts):
        earlier = self.pick(self.runs, which)
        line = Run.objects.filter(conversation=earlier.conversation)
        before = {run.id: run.state for run in line.all()}
        try:
            new = self.engine.start(self.agent, amounts, continues=earlier.id, if_waiting="interrupt")
        except Conflict:
            assert "paused" in before.values()
            assert {run.id: run.state for run in line.all()} == before
            return
        assert "paused" not in before.values()
        self.runs.append(new)
        for run in line.exclude(id=new.id):
            assert run.ended
            if run.interrupted:
                self.seen["interrupted"] += 1
                self.at_cancellation.setdefault(run.id, self.attempts_of(run.id))
                assert all(each.approval.kind == "outcome" for each in self.engine.pending(run))

    @invariant()
    def no_later_turn_repeats_an_unknown_write_by_itself(self):
        for question in self.engine.pending():
            if question.approval.kind == "outcome" and (stopped := question.approval.run).interrupted:
                later = [
                    run.id for run in self.runs if run.conversation == stopped.conversation and run.id > stopped.id
                ]
                made = [(key, amount) for key, _, amount in self.shop.refunds if key.startswith(tuple(later))]
                assert set(made) <= self.consent
                self.seen["unknown when interrupted"] += 1

    @rule(which=index)
    def deliver_a_message(self, which):
        drive(self.engine.worker, self.pick(self.runs, which).id)

    @rule(which=index, decision=st.sampled_from(["approve", "approve", "edit", "reject"]), then=mishaps)
    def answer(self, which, decision, then):
        self.decide(which, decision)
        self.work(then)

    @rule(seconds=st.sampled_from([11, 100, 3700]), then=mishaps)
    def time_passes(self, seconds, then):
        self.engine.move_clock(seconds=seconds)
        self.work(then)

    @rule(then=mishaps)
    def deploy_carelessly(self, then):
        """Deploy code that changes waiting calls, resume each run with today's call where it can be, and mend it."""
        self.notify, self.is_careless = {"notify": False}, True
        for run in self.runs:
            self.operate(self.runs.index(run), "pause")
            self.operate(self.runs.index(run), "resume")
        self.work(("nothing", ""))
        self.is_careless = False
        for run in self.runs:
            with suppress(Conflict):
                operating.resume(self.engine.cast.opal, run.id, operating.ResumeOptions(afresh=True), BACKENDS)
                self.seen["afresh"] += 1
        self.work(then)

    @rule(sender=st.sampled_from(["rae", "opal", "fay"]), then=mishaps)
    def signal(self, sender, then):
        self.send(sender)
        self.work(then)

    def send(self, sender):
        signal = signalling.send(getattr(self.engine.cast, sender), "refunding", "paid", len(self.sent))
        if sender != "fay":
            self.sent.append(signal.sent_at)

    def check_signals(self, run):
        """Each wait has heard the next signal that came in its time, and has timed out only if there was none."""
        unheard = [(data, at) for data, at in enumerate(self.sent) if at >= run.created_at]
        for step in (past := history(run)).steps:
            if step.listening and not past.is_replaced(step) and (step.ending or run.reason == "signal"):
                is_due = unheard and unheard[0][1] <= step.listening.data["until"]
                assert step.outcome.get("result") == (unheard.pop(0)[0] if is_due else None)
                self.seen["heard" if is_due else "timed out" if step.ending else "listening"] += 1

    def work(self, mishap):
        what, point = mishap

        def strike():
            if what == "crash":
                raise Crash
            if what == "signal":
                self.send("rae")
            elif what == "interrupt":
                self.write_again(-1, [1])
            else:
                self.operate(-1, "cancel") if what == "cancel" else self.decide(-1, "approve")

        try:
            with at(point, strike):
                self.engine.work(*self.runs)
            for run in self.runs:
                if run.reason == "signal":
                    self.check_signals(run)
        except Crash:
            self.seen["crash"] += 1
            self.engine.load(self.agent)
            self.engine.move_clock(seconds=11)

    def decide(self, which, decision):
        if not (detail := self.pick(self.engine.pending(), which)):
            return
        if detail.approval.kind == "question":
            with suppress(Conflict):
                self.engine.decide("abe", "answer", detail, answer=2 if decision == "approve" else 3)
            return
        key, amount = f"{detail.approval.run_id}-{detail.approval.step}", detail.shown["args"]["amount"]
        with suppress(Conflict):
            if detail.approval.kind == "outcome":
                self.engine.decide("opal", "happened" if key in self.landed else "not_happened", detail)
            elif decision == "edit":
                self.engine.decide("abe", "edit", detail, args={"order_id": "A1", "amount": amount + 1})
                self.consent.add((key, amount + 1))
            elif self.engine.decide("abe", decision, detail).state == "approved":
                self.consent.add((key, amount))
            self.seen[detail.approval.kind] += 1

    @rule(which=index, action=st.sampled_from(["cancel", "pause", "resume"]))
    def operate(self, which, action):
        run = self.pick(self.runs, which)
        with suppress(Conflict):
            getattr(operating, action)(
                self.engine.cast.opal, run.id, *[operating.ResumeOptions()] * (action == "resume"), BACKENDS
            )
            if action == "cancel":
                self.at_cancellation.setdefault(run.id, self.attempts_of(run.id))

    @invariant()
    def nothing_ran_without_authority_or_twice(self):
        assert all(amount < 10 or (key, amount) in self.consent for key, _, amount in self.shop.refunds)
        assert len(self.landed) == len(self.shop.refunds)
        assert all(self.attempts_of(run_id) == count for run_id, count in self.at_cancellation.items())

    def teardown(self):
        """Nothing is lost and nothing waits for ever: given time and answers, every run ends, with a true record."""
        for _ in range(40 if self.runs else 0):
            self.engine.after(*self.runs, hours=3)
            for number in range(len(self.runs)):
                self.operate(number, "resume")
            if all(run.ended and not run.due_at for run in self.runs) and not self.engine.pending():
                break
            for detail in self.engine.pending():
                if detail.approval.kind == "outcome":
                    self.decide(self.engine.pending().index(detail), "")
        for run in self.runs:
            self.check_record(run)
            self.nothing_ran_without_authority_or_twice()

    def check_record(self, run):
        assert (run.state in ("completed", "cancelled"), run.leased, run.due_at) == (True, False, None)
        folded, steps = Run(), history(run).steps
        for record in events(run):
            summarise(folded, record, record.at)
        assert all(getattr(folded, name) == getattr(run, name) for name in ("state", "flags", "steps", "active_ms"))
        assert all(step.settled for step in steps)
        self.check_signals(run)
        refunds = [step for step in steps if step.state == "done" and step.tool == "refund"]
        done = [(step.key(run), "A1", step.args["amount"]) for step in refunds]
        assert sorted(done) == sorted(refund for refund in self.shop.refunds if refund[0].startswith(run.id))
        closed = {record.approval for record in events(run, "approval.closed")}
        assert set(Approval.objects.filter(run=run).values_list("id", flat=True)) == closed
        self.seen.update("batch" for step in refunds if step.batch)
        self.seen.update([run.state, *Approval.objects.filter(run=run).values_list("state", flat=True)])

    @property
    def landed(self):
        return {key for key, *_ in self.shop.refunds}

    def attempts_of(self, run_id):
        return sum(key.startswith(run_id) for key in self.shop.keys)

    @staticmethod
    def pick(among, which):
        return among[which % len(among)] if among else None


@pytest.mark.on_postgresql
def test_the_five_promises_hold_in_any_order_of_events(engine, sized):
    engine.set_policies(POLICIES)
    seen = Counter()
    explore(lambda: Promises(engine, seen), examples=sized(6, full=20), steps=20)
    assert {"crash", "outcome", "approved", "expired", "cancelled", "heard", "timed out"} <= seen.keys()
    assert {"batch", "afresh", "interrupted", "unknown when interrupted"} <= seen.keys()
