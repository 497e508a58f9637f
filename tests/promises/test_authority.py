"""No sequence of edits, votes, role changes and policy changes runs an action without the authority it needs then.

The machine keeps its own account of the rules, the people and their votes, and the tool consults it when called.
"""

import json
from contextlib import suppress

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from approvals.gate import BACKENDS
from people.accounts import set_user
from people.models import User
from people.roles import COMMAND_LINE
from runs.control import operating
from sayso import Retry, Retryable, ToolCall, tool, workflow
from sayso.exceptions import Refusal
from tests.support.engine import at
from tests.support.exploring import explore

PEOPLE = ["fay", "fin", "max"]
amounts = st.sampled_from([5, 50, 500])
terms = st.fixed_dictionaries(
    {
        "then": st.just("ask"),
        "quorum": st.sampled_from([1, 2]),
        "self_approval": st.booleans(),
    },
    optional={"approvers": st.sampled_from([["finance"], ["managers"]])},
)
tiers = st.one_of(terms, st.sampled_from([{"then": "allow"}, {"then": "deny"}]))
policies = st.tuples(st.just("rules"), st.tuples(terms, terms, tiers).flatmap(st.permutations))
rights = st.tuples(
    st.sampled_from(PEOPLE),
    st.tuples(
        st.sampled_from([["approver", "requester"], ["approver"], ["requester"]]),
        st.sampled_from([[], ["finance"], ["finance", "managers"]]),
    ),
)


class Authority(RuleBasedStateMachine):
    def __init__(self, engine, executed):
        super().__init__()
        self.engine, self.runs, self.people, self.votes, self.violations = engine, [], {}, {}, []

        @tool(retry=Retry(delay=0), breaker=None)
        def pay(amount: int, call: ToolCall) -> None:
            executed.append(self.rules[amount]["then"])
            if not self.is_authorised(call, amount):
                self.violations.append((amount, self.rules[amount], self.people.copy(), self.votes.get(call.run_id)))
            if call.attempt == 1:
                raise Retryable(after=60)

        self.agent = workflow(name="paying")(lambda ctx, amount: ctx.call(pay, amount=amount))
        engine.load(self.agent)

    def is_authorised(self, call, amount):
        rule, (voted_amount, voters) = self.rules[amount], self.votes.get(call.run_id, (None, ()))
        if "requester" not in self.people[call.requester][0]:
            return False
        if rule["then"] != "ask":
            return rule["then"] == "allow"
        entitled = [
            name
            for name in voters
            if "approver" in self.people[name][0]
            and ("approvers" not in rule or set(rule["approvers"]) & set(self.people[name][1]))
            and (rule["self_approval"] or name != call.requester)
        ]
        return voted_amount == amount and len(entitled) >= rule["quorum"]

    @initialize(rules=policies, amount=amounts)
    def begin(self, rules, amount):
        for name in PEOPLE:
            self.change((name, (["approver", "requester"], ["finance", "managers"])))
        self.change(rules)
        self.start(amount)

    @rule(change=policies | rights)
    def change(self, change):
        name, value = change
        if name == "rules":
            self.rules = dict(zip((5, 50, 500), value, strict=True))
            listed = [{"name": f"p{at}", "when": f"args.amount == {at}", **rule} for at, rule in self.rules.items()]
            self.engine.set_policies(json.dumps({"policies": listed}))
        else:
            self.people[name] = value
            set_user(COMMAND_LINE, name, roles=value[0], groups=value[1])
            setattr(self.engine.cast, name, User.objects.get(username=name).as_actor())

    @rule(amount=amounts)
    def start(self, amount):
        with suppress(Refusal):
            self.runs.append(self.engine.start(self.agent, amount, by="max"))
        self.engine.work()

    @rule(names=st.lists(st.sampled_from(PEOPLE), min_size=1, max_size=3, unique=True))
    def vote(self, names):
        for detail in self.engine.pending():
            for name in names:
                with suppress(Refusal):
                    self.engine.decide(name, "approve", detail)
                    self.count(detail, detail.shown["args"]["amount"], name)

    @rule(name=st.sampled_from(PEOPLE), amount=amounts)
    def edit(self, name, amount):
        for detail in self.engine.pending()[:1]:
            with suppress(Refusal):
                self.engine.decide(name, "edit", detail, args={"amount": amount})
                self.count(detail, amount, name)

    @rule(last_moment=st.none() | policies | rights)
    def work(self, last_moment):
        with at("before:call.intended", lambda: last_moment and self.change(last_moment)):
            self.engine.after(seconds=61)

    def count(self, detail, amount, name):
        """Votes are for one amount. A vote for another drops them."""
        voted_amount, voters = self.votes.get(detail.approval.run_id, (None, set()))
        self.votes[detail.approval.run_id] = (amount, (voters if voted_amount == amount else set()) | {name})

    @invariant()
    def nothing_ran_without_authority(self):
        assert self.violations == []

    def teardown(self):
        self.engine.after(seconds=61)
        for run in self.runs:
            with suppress(Refusal):
                operating.cancel(self.engine.cast.opal, run.id, BACKENDS)
        self.nothing_ran_without_authority()


@pytest.mark.both_databases
def test_no_sequence_of_changes_runs_an_action_without_its_authority(engine, sized):
    executed = []
    explore(lambda: Authority(engine, executed), examples=sized(14, full=25), steps=20)
    assert executed.count("ask") >= sized(5, full=10)
