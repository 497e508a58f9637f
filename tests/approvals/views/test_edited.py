"""What the pages say of an approval that an edit closed."""

import pytest
from django.urls import reverse

from console.operations import erasure
from runs.journal import Type
from runs.redaction.patterns import MASK
from sayso import Agent, Preview, tool
from tests.approvals.views.test_approval import POLICIES, words
from tests.support.engine import Script, call

PIN = "xyzzy-plugh"


@pytest.fixture
def edited(engine):
    """Fay approves 600, which needs two. Fin lowers it to 45, which needs one. Returns the approval."""

    @tool(secret=["pin"])
    def refund(amount: int, pin: str, note: str = "") -> str:
        return "ok"

    @refund.preview
    def _(amount: int, pin: str):
        return Preview(f"Repay ${amount} with {pin}", changes={"Left": (1000, 1000 - amount), "Code": ("", pin)})

    script = Script(call("refund", amount=600, pin=PIN), "Done.")
    engine.run(Agent("support", model=script.model, tools=[refund]), policies=POLICIES)
    approval = engine.pending()[0].approval
    engine.decide("fay", "approve")
    preview = {"summary": f"Lowered to $45 with {PIN}", "changes": {"Left": [1000, 955], "Code": ["", PIN]}}
    engine.decide("fin", "edit", args={"amount": 45, "pin": MASK, "note": f"dented {PIN}"}, preview=preview)
    engine.work()
    return approval


def execution_of(approval):
    return reverse("audit_execution", args=[approval.run_id, approval.run.events.get(type=Type.INTENDED).seq])


def test_a_vote_that_the_edit_dropped_is_not_counted(edited, signed_in, cast):
    client, execution = signed_in("ada"), execution_of(edited)
    assert "Approved with an edit by fin " in words(client.get(edited.get_absolute_url()))
    assert "edited by fin " in words(client.get("/approvals/?show=closed"))
    page = client.get(execution)
    before, after = words(page).split("This vote was for the original, and was dropped by the edit.")
    assert ("fay approved" in before, "fin edited" in after) == (True, True)
    assert page.content.decode().count('<li class="good">') == 1
    erasure.erase(cast.ada, edited.run_id)
    assert "Approved byfin" in words(client.get(execution)).replace("by ", "by")


def test_the_preview_that_the_editor_confirmed_is_shown_masked_before_the_first(edited, signed_in):
    client = signed_in("ada")
    for address in (edited.get_absolute_url(), execution_of(edited)):
        page = client.get(address)
        confirmed, first = words(page).split("As first proposed")
        assert (f"Lowered to $45 with {MASK}" in confirmed, "955" in confirmed, "400" in first) == (True, True, True)
        assert PIN not in page.content.decode()


def test_it_is_titled_and_found_by_the_edit_but_not_by_a_secret(engine, edited, signed_in):
    engine.digest()
    client, found = signed_in("ada"), {}
    for query in ("45", "lowered", "dented", "600", "xyzzy"):
        seen = words(client.get("/approvals/", {"show": "closed", "q": query}))
        found[query] = f"Lowered to $45 with {MASK}" in seen
        assert "$600" not in seen
    assert found == {"45": True, "lowered": True, "dented": True, "600": True, "xyzzy": False}
