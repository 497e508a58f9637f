"""Grants and their endings, delays, stops, undos, forks and crashes in any order, held against a bank's ledger."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import inf

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from approvals import delays
from approvals.answering import granting
from approvals.gate import BACKENDS
from people.accounts import set_user
from people.roles import COMMAND_LINE
from runs import clock
from runs.control import forking, operating, undoing
from runs.models import Run
from runs.states import ENDED
from sayso import Retryable, ToolError
from sayso.exceptions import Conflict, Invalid
from tests.promises.bank import Bank
from tests.support.engine import Crash, at, history
from tests.support.exploring import explore
from tests.support.shop import then_raise

POLICIES = """
policies:
  - {name: undos, tools: [pay.undo], when: args.amount < 25, then: allow}
  - {name: tiny, tools: [pay], when: "args.amount in [1, 2]", then: allow}
  - {name: small, tools: [pay], when: args.amount == 5, then: allow, delay: 60s}
  - {name: large, tools: [pay], when: args.amount > 50, then: ask, delay: 60s, grants: {calls: 5}, bulk: %(bulk)s}
  - {name: medium, tools: [pay], then: ask, grants: {calls: 5}, bulk: %(bulk)s}
"""
WINDOW = timedelta(seconds=60)
FAULTS = {"busy": Retryable(), "declined": ToolError(), "broke": OSError(), "answer lost": then_raise, "none": None}
ENDINGS = ["revoke", "lose the right", "change the policy"]
NOTHING = ("nothing", "")
MISHAPS = [
    *(("crash", point) for point in ("before:call.intended", "before:tool", "after:tool", "after:call.succeeded")),
    *(("crash", point) for point in ("before:call.delayed", "after:call.delayed")),
    *((what, "before:call.intended") for what in (*ENDINGS, "stop", "stop")),
    ("stop", "before:tool"),
    ("undo", "before:call.intended"),
    *[NOTHING] * 4,
]
JOBS = [1, 5, 20, 30, -20, 60, [20, 30, 20], [60, 60], {"child": [20, 2]}, "read", "nap", "fail", "undo"]
mishaps = st.sampled_from(MISHAPS)
faults = st.lists(st.sampled_from(list(FAULTS)), max_size=2)
index = st.integers(0, 7)


@dataclass
class Given:
    """A grant as its giver meant it."""

    giver: str
    conversation: str
    covers: tuple[bool, bool]
    calls: int
    total: float
    until: datetime
    endings: dict[str, int] = field(default_factory=dict)
    """For each thing that ended it, the place in the ledger from which on it allows nothing."""


def kind_of(is_undo, amount):
    """Tell apart the calls that different tools or policies account for."""
    return is_undo, amount > 50


class Payments(RuleBasedStateMachine):
    def __init__(self, engine, seen):
        super().__init__()
        self.engine, self.seen, self.bank, self.runs = engine, seen, Bank(), []
        self.approved_at, self.stopped = {}, set()
        """By operation key."""
        self.copies = {}
        """The payments that each fork has a copy of."""
        self.judged, self.grant_of = 0, {}
        """How many of the bank's requests have been judged, and the grant that each granted one rested on."""

    @initialize(first=mishaps)
    def open_bank(self, first):
        """Begin with each promise under strain once, since a short random sequence would seldom get that far."""
        self.engine.load(self.bank.clerk, policies=POLICIES % {"bulk": "false"})
        self.start([[20, 20], -20, 20, 20], [], NOTHING)
        self.grant(-2, 5, 45, 3000, NOTHING)
        self.answer(-1, "reject", [], NOTHING)
        self.start([20, 20, 20], [], NOTHING)
        self.grant(-1, 1, inf, 3000, NOTHING)
        self.start(["read", 20, "read", 20], [], NOTHING)
        self.grant(-1, 5, inf, 3000, NOTHING)
        for ending in ENDINGS:
            self.start([[20, 30]], [], NOTHING)
            self.grant(-2, 5, inf, 3000, (ending, "before:call.intended"))
            self.answer(-1, "approve", [], NOTHING)
        self.start([20, 5, 20], [], NOTHING)
        self.grant(-1, 5, inf, 30, NOTHING)
        self.start([5, 60], [], NOTHING)
        self.stop(-1, NOTHING)
        self.answer(-1, "approve", [], NOTHING)
        self.start([1, 2, 1, "fail", 2], ["declined"], NOTHING)
        self.fork(-1, 4, NOTHING)
        self.ask_for_undo(self.runs[-2])
        self.work(NOTHING, ["answer lost"])
        self.ask_for_undo(self.runs[-1])
        self.operate(-2, "resume", NOTHING)
        self.answer(-1, "approve", [], first)
        self.time_passes(70, NOTHING)
        self.ask_for_undo(self.runs[-1])
        self.work(NOTHING)

    @precondition(lambda self: len(self.runs) < 16)
    @rule(jobs=st.lists(st.sampled_from(JOBS), min_size=2, max_size=4), to_come=faults, then=mishaps)
    def start(self, jobs, to_come, then):
        self.runs.append(self.engine.start(self.bank.clerk, jobs))
        self.work(then, to_come)

    @rule(which=index, jobs=st.lists(st.sampled_from(JOBS), min_size=1, max_size=2), then=mishaps)
    def take_another_turn(self, which, jobs, then):
        with suppress(Conflict):
            self.runs.append(self.engine.start(self.bank.clerk, jobs, continues=pick(self.runs, which).id))
        self.work(then)

    @rule(which=index, decision=st.sampled_from(["approve", "approve", "reject"]), to_come=faults, then=mishaps)
    def answer(self, which, decision, to_come, then):
        if detail := pick(self.engine.pending(), which):
            self.decide(detail, decision)
        self.work(then, to_come)

    @rule(
        which=index,
        calls=st.integers(1, 3),
        total=st.sampled_from([inf, 45, 100]),
        seconds=st.sampled_from([30, 3000]),
        then=mishaps,
    )
    def grant(self, which, calls, total, seconds, then):
        if detail := pick([each for each in self.engine.pending() if each.approval.kind == "action"], which):
            approval, amount = detail.approval, detail.shown["args"]["amount"]
            asked = granting.GrantRequest(calls, seconds, total={} if total == inf else {"amount": total})
            giver, covers = ("fay", "fin")[calls % 2], kind_of(approval.tool == "pay.undo", amount)
            with suppress(Invalid):
                if self.decide(detail, "approve", giver, grant=asked):
                    given = Given(giver, approval.run.conversation, covers, calls, total, clock.after(seconds))
                    self.bank.grants[approval.id] = given
        self.work(then)

    def decide(self, detail, decision, by="abe", **more):
        key, now = key_of(detail.approval), clock.now()
        with suppress(Conflict):
            if detail.approval.kind == "outcome":
                has_landed = any(each.key == key for each in self.bank.effects)
                return self.engine.decide("opal", "happened" if has_landed else "not_happened", detail)
            if self.engine.decide(by, decision, detail, **more).state == "approved":
                self.approved_at[key] = now
                return True
        return False

    @rule(which=index, how=st.sampled_from(ENDINGS), then=mishaps)
    def end_a_grant(self, which, how, then):
        self.end(which, how)
        self.work(then)

    def end(self, which, how):
        """End a grant, and at once restore the right or the policy, which must not bring it back."""
        if not (chosen := pick(list(self.bank.grants), which)):
            return
        ended = list(self.bank.grants.values())
        if how == "revoke":
            granting.revoke(self.engine.cast.opal, chosen)
            ended = [self.bank.grants[chosen]]
        elif how == "lose the right":
            giver = self.bank.grants[chosen].giver
            for roles in (["viewer"], ["approver"]):
                set_user(COMMAND_LINE, giver, roles=roles, groups=["finance"])
            ended = [each for each in ended if each.giver == giver]
        else:
            for bulk in ("true", "false"):
                self.engine.set_policies(POLICIES % {"bulk": bulk})
        for each in ended:
            each.endings.setdefault(how, len(self.bank.requests))

    @rule(which=index, then=mishaps)
    def stop(self, which, then):
        self.press_stop(which)
        self.work(then)

    def press_stop(self, which):
        """Press Stop on a page that may be stale: it shows any call that has been in a window."""
        run_ids = [run.id for run in self.family()]
        calls = delays.DelayedCall.objects.filter(run__in=run_ids).order_by("run", "step")
        if call := pick(list(calls), which):
            with suppress(Conflict):
                delays.stop(self.engine.cast.opal, call.run_id, call.step)
                self.stopped.add(key_of(call))
                self.seen["stopped"] += 1

    @rule(which=index, to_come=faults, then=mishaps)
    def undo(self, which, to_come, then):
        self.ask_for_undo(pick(self.ended(), which))
        self.work(then, to_come)

    def ask_for_undo(self, run):
        try:
            undoing.undo(self.engine.cast.opal, run.id)
        except Conflict:
            self.seen["undo refused"] += 1

    @rule(which=index, step=st.integers(1, 4), then=mishaps)
    def fork(self, which, step, then):
        original = pick(self.runs, which)
        with suppress(Conflict, Invalid):
            fork = forking.fork(self.engine.cast.opal, original.id, forking.ForkOptions(step))
            self.copies[fork.id] = {key: at for key, at in self.payments_of(original.id).items() if at < step}
            self.runs.append(fork)
        self.work(then)

    @rule(which=index, action=st.sampled_from(["resume", "resume", "cancel"]), then=mishaps)
    def operate(self, which, action, then):
        runs = self.runs if which < 0 else [run for run in self.family() if run.state not in ("completed", "cancelled")]
        if run := pick(runs, which):
            options = [operating.ResumeOptions()] * (action == "resume")
            try:
                getattr(operating, action)(self.engine.cast.opal, run.id, *options, BACKENDS)
            except Conflict as refusal:
                self.seen["resumption refused"] += "undoes" in str(refusal)
        self.work(then)

    @rule(seconds=st.sampled_from([11, 45, 70, 3700]), then=mishaps)
    def time_passes(self, seconds, then):
        self.engine.move_clock(seconds=seconds)
        self.work(then)

    def work(self, mishap, to_come=()):
        what, point = mishap
        self.bank.faults = [FAULTS[name] for name in to_come]

        def strike():
            if what == "crash":
                raise Crash
            if what in ENDINGS:
                self.end(-1, what)
            else:
                self.press_stop(-1) if what == "stop" else self.ask_for_undo(pick(self.ended(), -1))

        try:
            with at(point, strike):
                self.engine.work()
        except Crash:
            self.engine.load(self.bank.clerk)
            self.engine.move_clock(seconds=11)

    @invariant()
    def each_request_was_in_order(self):
        for request in self.bank.requests[self.judged :]:
            is_allowed = request.amount < 25 if request.reverses else request.amount in (1, 2, 5)
            if not is_allowed and self.approved_at.get(request.key, request.at) >= request.at:
                self.check_grant(request)
            self.check_undo(request) if request.reverses else self.check_payment(request)
            self.check_delay(request)
        self.judged = len(self.bank.requests)

    def check_grant(self, request):
        """The intent names a grant and its giver, and that grant was in force and is for such calls."""
        run = Run.objects.get(id=request.run)
        [step] = [step for step in history(run).steps if step.key(run) == request.key]
        intent = [each for each in step.intents if each.at <= request.at][-1]
        assert "grant" in intent.data, "Nobody allowed it."
        given = self.grant_of[request.place] = self.bank.grants[intent.data["grant"]]
        assert intent.data["approvers"] == [given.giver]
        assert (given.conversation, given.covers) == (run.conversation, kind_of(bool(request.reverses), request.amount))
        assert all(request.place < since for since in given.endings.values()), "Its grant had been ended."
        assert intent.at < given.until, "Its grant had expired."
        for reader, grants, since in self.bank.readings.values():
            if intent.data["grant"] in grants and request.place >= since:
                assert Run.objects.get(id=reader).conversation != run.conversation, "Outsiders' text was read since."
        self.seen["granted"] += 1

    def check_delay(self, request):
        if request.amount > 50 or (request.amount == 5 and not request.reverses):
            is_first = all(each.key != request.key for each in self.bank.requests[: request.place])
            began = self.approved_at.get(request.key) or self.bank.proposed_at.get(request.key)
            if is_first and began:
                assert request.at >= began + WINDOW, "Its window had not passed."
                self.seen["delayed"] += 1

    def check_payment(self, request):
        """A run does not go on once an operator has had one of its payments undone."""
        own = {each.key for each in self.bank.effects if each.run == request.run}
        for each in self.bank.effects:
            if each.place < request.place and each.reverses in own:
                assert Run.objects.get(id=each.run).parent_id, "Its run went on past an undone write."

    def check_undo(self, request):
        """It reverses a payment that stands, and no newer one of the run that is being undone stands still."""
        before = [each for each in self.bank.effects if each.place < request.place]
        reversed_keys = {each.reverses for each in before}
        standing = [each.key for each in before if not each.reverses and each.key not in reversed_keys]
        assert request.reverses in standing, "Its payment never happened, or was undone already."
        of_its_run = self.payments_of(Run.objects.get(id=request.run).undoes_id)
        assert [key for key in standing if key in of_its_run][-1] == request.reverses, "A newer payment still stands."
        self.seen["undone"] += 1

    @invariant()
    def nothing_ran_twice_after_a_stop_or_beyond_a_grant(self):
        assert len({each.key for each in self.bank.effects}) == len(self.bank.effects)
        assert self.stopped.isdisjoint(each.key for each in self.bank.requests), "It ran although it was stopped."
        for given in self.bank.grants.values():
            amounts = [each.amount for each in self.bank.effects if self.grant_of.get(each.place) is given]
            assert len(amounts) <= given.calls, "A grant let too many calls through."
            if given.total != inf:  # A negative amount makes no room.
                assert sum(each for each in amounts if each > 0) <= given.total, "A grant's total was passed."

    def teardown(self):
        """Given time and answers, every run ends, and its journal has exactly the writes that the bank has."""
        for _ in range(60):
            if not (runs := [run for run in self.family() if run.state not in ENDED]) and not self.engine.pending():
                break
            for detail in self.engine.pending():
                self.decide(detail, "reject")
            self.time_passes(70, NOTHING)
        assert not runs
        self.each_request_was_in_order()
        self.nothing_ran_twice_after_a_stop_or_beyond_a_grant()
        steps = [(run, step) for run in self.family() for step in history(run).steps if step.intent and not step.copied]
        done = [step.key(run) for run, step in steps if step.state == "done"]
        assert sorted(done) == sorted(each.key for each in self.bank.effects)

    def family(self):
        """Return this example's runs, with their children and undos, oldest first."""
        return list(Run.objects.filter(id__gte=self.runs[0].id).order_by("id")) if self.runs else []

    def ended(self):
        return [run for run in self.family() if run.ended and not (run.undoes_id or run.parent_id)] or self.runs

    def payments_of(self, run_id):
        """Return the keys of a run's payments, its children's and its copies, each with the run's step that made it."""
        # A key is its run's key or id, then a hyphen and its step.
        own = {each.key for each in self.bank.effects if each.key.startswith(f"{run_id}-")}
        return {key: int(key.split("-")[1]) for key in own} | self.copies.get(run_id, {})


def key_of(call):
    return f"{call.run.lineage or call.run_id}-{call.step}"


def pick(among, which):
    return among[which % len(among)] if among else None


def test_grants_delays_and_undos_keep_their_promises_in_any_order_of_events(engine, sized):
    seen = Counter()
    explore(lambda: Payments(engine, seen), examples=sized(2, full=20), steps=sized(15, full=30))
    assert {"granted", "delayed", "stopped", "undone", "undo refused", "resumption refused"} <= (+seen).keys()
