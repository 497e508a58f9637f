"""Grants in unit tests and in cases."""

from approvals.policies import files
from sayso import workflow
from sayso.testing import approve, sandbox
from tests.support.shop import Shop

POLICIES = "policies: [{name: refunds, tools: [refund], then: ask, approvers: [finance], grants: {calls: 5}}]"


def refunding(shop):
    @workflow
    def refunds(ctx, input):
        for amount in input:
            ctx.call(shop.refund, order_id="A1", amount=amount)

    return refunds


def test_a_unit_test_can_approve_with_a_grant():
    shop = Shop()
    with sandbox() as sayso:
        sayso.policies(POLICIES)
        run = sayso.run(refunding(shop), [9, 6, 5], decisions=[approve(grant={"total": {"amount": 10}})])
        assert (shop.amounts, [each.args["amount"] for each in run.pending]) == ([9, 6], [5])


def test_a_case_can_approve_with_a_grant(play):
    case = """
        agent: refunds
        input: [9, 6.5, 5]
        results: [{tool: refund, result: {}}]
        decisions: [{tool: refund, args: {amount: 9}, decision: approve, grant: {calls: 3, total: {amount: 10.5}}}]
        """
    assert play(case, refunding(Shop()), policies=files.parse(POLICIES)).problems == []
    assert [each.step for each in play.trial.answered] == [1, 3]
