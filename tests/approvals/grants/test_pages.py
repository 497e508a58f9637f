"""The pages of grants, as a browser without JavaScript uses them."""

from approvals.models import Grant
from approvals.policies import store
from approvals.policies.rules import GrantOffer
from tests.support.forms import Page, browser_of, copy_of, form_on

REVIEW, CONFIRM = "See what this allows", "Approve, and allow"


def form_for(engine):
    return form_on(browser_of("fay"), f"/approvals/{engine.pending()[0].approval.id}/grant/", REVIEW)


def test_an_approval_offers_a_grant_only_if_its_policy_does(till, engine, signed_in):
    till.start(1)
    address = engine.pending()[0].approval.get_absolute_url()
    assert "allow more like this" in signed_in("fay").get(address).text
    engine.set_policies("policies: [{name: payments, then: ask}]")
    assert "allow more like this" not in signed_in("fay").get(address).text
    assert "offers no grant" in signed_in("fay").get(f"{address}grant/", follow=True).text


def test_the_form_says_what_it_releases_and_releases_exactly_that_once(till, engine):
    till.start({"children": [[1], [700], [900], ["nap", 3]]})
    review = form_for(engine).send(REVIEW, calls=" 5 ", total_0="$1,200.50", same=["1"])
    assert ("Pay 700 to acme" in review.text, "Pay 900" in review.text, "1200.50" in review.text) == (True, False, True)
    assert ("9753" in review.text, Grant.objects.count()) == (False, 0)
    engine.after(seconds=61)
    confirming = Page(review).form(CONFIRM)
    taps = [confirming.send(CONFIRM, client=copy_of(confirming.client)) for _ in range(2)]
    engine.work()
    assert [each.url for each in taps] == [Grant.objects.get().get_absolute_url()] * 2
    assert (till.paid, till.waiting) == ([1, 700], [900, 3])


def test_a_value_that_cannot_be_used_comes_back_with_its_reason_and_approves_nothing(till, engine):
    till.start(1)
    form = form_for(engine)
    for typed, why in [
        ({"calls": "21"}, "from 1 to 20"),
        ({"calls": "ten"}, "cannot be read"),
        ({"total_0": "-5"}, "above 0"),
        ({"total_0": "0"}, "above 0"),
        ({"total_0": "1,200"}, "can mean"),
    ]:
        refused = form.send(REVIEW, **typed)
        assert (refused.status_code, why in refused.text) == (422, True), typed
        assert Page(refused).form(REVIEW).values.items() >= {name: [text] for name, text in typed.items()}.items()
    assert till.waiting == [1]


def test_a_warning_that_came_after_the_review_stops_the_grant_until_it_is_read(till, engine):
    till.start(1)
    confirming = Page(form_for(engine).send(REVIEW)).form(CONFIRM)
    till.start(1)
    stopped = confirming.send(CONFIRM)
    assert (stopped.status_code, "Asked twice" in stopped.text, Grant.objects.count()) == (409, True, 0)
    assert Page(stopped).form(CONFIRM).send(CONFIRM).status_code == 302


def test_a_grant_is_found_from_the_queue_with_what_it_let_through_and_revoked(till, engine):
    till.start([1, 2])
    released = engine.pending()[1].approval
    grant, fin = till.grant(), browser_of("fin")
    assert 'href="/approvals/grants/"' in fin.get("/approvals/").text
    assert "the grant of fay" in fin.get(released.get_absolute_url()).text
    assert "Pay 2 to acme" in fin.get(f"/approvals/grants/{grant}/").text
    assert "fin revoked it." in form_on(fin, "/approvals/grants/", "Revoke").send("Revoke", follow=True).text


def test_the_editor_keeps_and_changes_what_a_policy_offers(till, engine):
    ada = browser_of("ada")
    assert "may also allow up to 20 more calls like it" in ada.get("/policies/").text
    form = form_on(ada, "/policies/edit/?name=payments", "Save policy")
    assert (form.values["grants_calls"], form.values["grants_time"]) == (["20"], ["1h"])
    assert "one person" in form.send("Save policy", quorum="2").text
    form.send("Save policy", grants_calls="5", grants_time="15 minutes")
    assert store.current().rules[0].grants == GrantOffer(calls=5, time=900)
