import pytest

from sayso.exceptions import Invalid
from tests.support.shop import Shop

pytestmark = pytest.mark.on_postgresql


def test_what_may_be_edited_is_todays_policy_too(engine):
    engine.run(Shop().goodwill)
    engine.set_policies("policies: [{name: strict, then: ask, tools: [refund], editable: [amount]}]")
    with pytest.raises(Invalid, match="does not allow editing order_id"):
        engine.decide("abe", "edit", args={"order_id": "B2", "amount": 5})
    assert engine.decide("abe", "edit", args={"order_id": "A1", "amount": 4}).state == "approved"


def test_mending_a_policy_frees_an_approval_that_too_few_could_decide(engine):
    shop, policy = Shop(), "policies: [{name: all, then: ask, tools: [refund], approvers: [finance], quorum: %d}]"
    engine.run(shop.goodwill, policies=policy % 5)
    [stranded] = engine.pending()
    engine.set_policies(policy % 5)
    engine.work()
    assert engine.pending()[0].approval == stranded.approval
    engine.set_policies(policy % 1)
    engine.work()
    engine.decide("fay", "approve")
    engine.work()
    assert shop.amounts == [5]
