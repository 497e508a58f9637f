"""The page on which a batch is reviewed, as a browser without JavaScript uses it."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.answering import drafts
from approvals.answering.deciding import Answer, comment, decide
from approvals.models import Decision, Draft
from approvals.selectors import batches
from runs.journal import Journal
from runs.models import Worker
from sayso import Agent
from sayso.exceptions import Forbidden
from tests.support.engine import Script, call, events, output
from tests.support.forms import Page, browser_of, copy_of
from tests.support.mailing import reminder
from tests.support.pages import link, text_of, words


class Reviewer:
    """Someone with the batch's page open. Items are named by their recipient, as in "c1"."""

    def __init__(self, mailing, address, name="abe"):
        self.mailing, self.client = mailing, browser_of(name)
        self._show(self.client.get(address))

    def _show(self, response):
        self.response, self.text = response, text_of(response.text.split("<main")[-1])
        self.form = next((form for form in Page(response).forms if "drawn" in form.controls), None)
        return self

    def pick(self, **picks):
        for name, pick in picks.items():
            control = self.form.controls[f"pick-{self.mailing.ids[name]}"]
            assert pick in control.choices
            control.values = [pick]
        return self

    def field(self, name, argument):
        return self.form.controls[f"arg-{self.mailing.ids[name]}-{argument}"]

    def edit(self, name, **typed):
        self.press("Edit", edit=self.mailing.ids[name])
        for argument, text in typed.items():
            self.field(name, argument).values = [text]
        return self

    def press(self, button, **changes):
        return self._show(self.form.send(button, **changes))

    @property
    def button(self):
        return next(words for words, fields in self.form.buttons if "confirmed" in fields)


def test_a_call_all_a_map_and_a_reply_are_each_one_entry_of_the_queue(engine, mailing, signed_in):
    calls = [call("send_email", **reminder(n)) for n in range(20, 25)]
    clerk = Agent("clerk", model=Script(calls, "Done.").model, tools=[mailing.send_email])
    engine.load(clerk, mailing.remind, mailing.remind_one, mailing.remind_each)
    engine.work(engine.start(clerk))
    mailing.ask(4)
    mailing.ask([reminder(n) for n in range(10, 16)], mailing.remind_each)
    mailing.ask(reminder(30), mailing.remind_one)
    queue = signed_in("abe").get("/approvals/")
    assert (queue.text.count('class="row-link"'), "For me 16 " in words(queue)) == (4, True)
    for size in (5, 4, 6):
        assert f"Review {size} actions" in words(signed_in("abe").get(link(queue, f"Review {size} together")))


def test_a_few_calls_keep_a_row_each_beside_a_large_batch(mailing, signed_in):
    mailing.ask(4)
    mailing.ask([reminder(n) for n in (10, 11, 12)])
    queue = signed_in("abe").get("/approvals/")
    assert (queue.text.count('class="row-link"'), "Email c12@" in words(queue)) == (4, True)


def test_the_queue_shows_the_warnings_of_the_approval_that_stands_for_a_batch(mailing, signed_in):
    mailing.ask([reminder(0), reminder(0), reminder(1), reminder(2)])
    assert "The first: Email c0@example.com: Invoice INV-0 is overdue Asked twice" in words(
        signed_in("abe").get("/approvals/")
    )


def test_a_title_on_a_posted_page_opens_a_new_tab_so_that_the_choices_are_not_lost(mailing):
    page = Reviewer(mailing, mailing.ask(2))
    new_tab = f'{mailing.ids["c1"]}/" target="_blank">Email c1@'
    assert (new_tab in page.response.text, new_tab in page.edit("c0").response.text) == (False, True)


def test_search_finds_one_approval_of_a_batch_and_its_page_leads_to_the_rest(engine, mailing, signed_in):
    address, abe = mailing.ask(3), signed_in("abe")
    engine.digest()
    found = abe.get(link(abe.get("/approvals/?q=c1"), "Email c1@"))
    assert link(found, "Review its whole batch") == address


def test_a_maps_page_leads_to_its_batch_which_is_in_the_maps_order(engine, mailing, signed_in):
    address = mailing.ask([reminder(0, after=60), reminder(1), reminder(2)], mailing.remind_each)
    engine.after(seconds=61)
    assert link(signed_in("ada").get(mailing.run.get_absolute_url()), "Review 3 together") == address
    assert "1 Email c0@" in Reviewer(mailing, address).text


def test_the_queue_strikes_out_a_batch_only_once_nothing_of_it_is_left(engine, mailing, signed_in):
    batch = mailing.ask(2).split("/")[-2]
    for expected in (False, True):
        engine.decide("fay", "reject", engine.pending()[0])
        news = signed_in("abe").get("/approvals/", {"had": 2, "newest": "z", "shown": batch})
        assert ("Nothing left to decide" in news.text) is expected


def test_the_api_lists_a_batch(mailing, api):
    mailing.ask([reminder(8), reminder(9)])
    batch = mailing.ask(3).split("/")[-2]
    assert [each["batch"] for each in api("abe").get(f"/approvals?batch={batch}").json()["items"]] == [batch] * 3
    assert api("abe").get("/approvals?batch=%00").json()["items"] == []


def test_each_item_gets_its_own_decision_and_the_agent_the_reason_for_a_drop(engine, mailing):
    page = Reviewer(mailing, mailing.ask(3)).pick(c1="reject", c2="later").press("Approve", reason="She has paid.")
    assert "Approved 1, dropped 1 2 of 2 recorded" in page.text
    assert "Left undecided 1 Email c2@example.com: Invoice INV-2 is overdue Still waiting" in page.text
    assert [each.data["bulk"] for each in events(mailing.run, "approval.decided")] == [True, True]
    engine.decide("abe", "approve")
    assert output(engine.work(mailing.run)) == ["sent", "She has paid.", "sent"]


def test_a_child_that_asks_after_the_page_was_drawn_is_not_decided(engine, mailing):
    page = Reviewer(mailing, mailing.ask([reminder(0), reminder(1), reminder(2, after=60)], mailing.remind_each))
    engine.decide("fay", "approve", engine.pending()[0])
    engine.after(seconds=61)
    assert "1 more waits after these" in page.press("Review your choices").text
    assert "is left out. It is already approved, by fay" in page.text
    assert "Review the next" in page.press("Approve 1").text
    assert [each.shown["args"]["to"] for each in engine.pending()] == ["c2@example.com"]


def test_the_second_of_two_people_is_told_what_was_not_recorded(engine, mailing, previewer):
    address = mailing.ask(2)
    second = Reviewer(mailing, address, "fay").edit("c0", body="Mine.").press("Review your edits")
    Reviewer(mailing, address).pick(c0="reject", c1="later").press("Approve")
    assert "1 of 2 recorded" in second.press("Approve 2").text
    assert ("already rejected" in second.text, "Mine." in second.text) == (True, True)
    engine.work()
    assert list(mailing.sent) == ["c1@example.com"]


def test_what_was_being_typed_for_an_item_that_someone_else_decided_is_shown(engine, mailing):
    page = Reviewer(mailing, mailing.ask(2)).edit("c0", body="Half a thought")
    engine.decide("fay", "reject", engine.pending()[0])
    assert ("You wrote: Half a thought" in page.press("Review your edits").text, page.button) == (True, "Approve 1")


def test_a_double_tap_decides_once_and_gets_the_same_page(mailing):
    form = Reviewer(mailing, mailing.ask(2)).form
    first, second = form.send("Approve", client=copy_of(form.client)), form.send("Approve")
    assert (first.text, Decision.objects.count()) == (second.text, 2)


@pytest.mark.parametrize("button", ["Approve", "Review your choices"])
def test_an_item_with_a_new_warning_is_not_approved(engine, mailing, button):
    page = Reviewer(mailing, mailing.ask(2))
    engine.work(engine.start(mailing.remind_one, reminder(0)))
    assert "Asked twice" in page.press(button).text
    if page.form:
        assert "is left out. It has a new warning" in page.text
        page.press("Approve 1")
    assert [each.approval_id for each in Decision.objects.all()] == [mailing.ids["c1"]]


def test_items_that_cannot_simply_be_approved_each_say_what_is_possible(engine, mailing):
    bodies = ["Hello.", "A discount.", "Our final word.", "See you in court."]
    address = mailing.ask([reminder(n, body=body) for n, body in enumerate(bodies)])
    comment(engine.cast.fay, mailing.ids["c0"], "Careful.")
    page = Reviewer(mailing, address)
    for said in ("approved on its own", "It needs 2 people's", "1 of this batch was put to other", "Read 1 comment"):
        assert said in page.text
    assert "court" not in page.text
    assert "Needs another approval" in page.press("Approve 2").text
    assert "You have approved this. It needs someone else" in Reviewer(mailing, address).text
    assert "Only members of finance may decide this" in Reviewer(mailing, address, "ada").text


def test_ones_own_request_offers_no_choice(mailing):
    page = Reviewer(mailing, mailing.ask(2, by="ada"), "ada")
    assert (page.text.count("You started this run"), page.form.visible) == (1, {})


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ({"subject": ""}, "This cannot be left empty"),
        ({"to": "nobody"}, "must be an email address"),
        ({"body": "Pay, idiot."}, "denies a call with these arguments"),
    ],
    ids=["the form", "the tool", "a policy"],
)
def test_a_refused_edit_loses_no_typing_no_other_edit_and_no_drop(mailing, previewer, typed, told):
    page = Reviewer(mailing, mailing.ask(3)).pick(c2="reject").edit("c0", subject="Kindly").edit("c1", **typed)
    assert told in page.press("Review your edits", reason="Paid.").text
    assert {name: page.field("c1", name).values[0] for name in typed} == typed
    page.press("Cancel")
    if "confirmed" not in str(page.form.buttons):  # The tool refused a draft, which is still there to correct or undo.
        page.press("Undo", undo=mailing.ids["c1"])
    assert (page.button, page.form.values["reason"]) == ("Approve 2, drop 1", ["Paid."])
    assert "Email c0@example.com: Kindly" in page.text


def test_an_edit_that_needs_other_people_is_passed_on(engine, mailing, previewer):
    page = Reviewer(mailing, mailing.ask(2)).edit("c0", body="See you in court.").press("Review your edits")
    assert "A different policy applies: legal" in page.text
    assert "Approved 1, passed on 1" in page.press("Approve 1, pass on 1").text
    engine.work()
    assert (list(mailing.sent), engine.pending()[0].approval.policy) == (["c1@example.com"], "legal")


def test_an_edit_into_a_policy_without_bulk_is_kept_for_its_own_page(mailing, previewer):
    page = Reviewer(mailing, mailing.ask(2)).edit("c0", body="A discount!").press("Review your edits")
    assert "must be approved on its own" in page.text
    results = page.press("Approve 1").response
    assert "discount" in words(page.client.get(link(results, "Email c0@")))


@pytest.mark.parametrize(("before", "after"), [("A discount.", "Hello."), ("Hello.", "A discount.")])
def test_an_edit_is_no_way_around_a_policy_without_bulk(engine, mailing, before, after):
    mailing.ask([reminder(0, body=before)])
    with pytest.raises(Forbidden, match="on its own"):
        decide(engine.cast.abe, mailing.ids["c0"], Answer("edit", args=reminder(0, body=after), bulk=True))


def test_with_no_worker_an_edit_waits_for_its_preview(engine, mailing, request):
    address = mailing.ask(3)
    Worker.objects.all().delete()
    page = Reviewer(mailing, address).pick(c2="reject").edit("c0", subject="Kindly").press("Review your edits")
    assert ("No worker has this agent" in page.text, page.button) == (True, "Approve 1, drop 1")
    assert "Kindly" in Reviewer(mailing, address).text
    engine.work()
    request.getfixturevalue("previewer")
    assert page.press("Look again").button == "Approve 2, drop 1"
    assert "Email c0@example.com: Kindly" in page.text


def test_the_original_is_not_approved_in_place_of_an_edit_that_is_gone(engine, mailing, previewer):
    page = Reviewer(mailing, mailing.ask(2)).edit("c0", body="Mine.").press("Review your edits")
    drafts.discard(engine.cast.abe, engine.pending()[0].approval)
    assert "no longer kept" in page.press("Approve 2").text
    assert [each.approval_id for each in Decision.objects.all()] == [mailing.ids["c1"]]


def test_an_edit_that_changes_nothing_is_no_edit(mailing):
    page = Reviewer(mailing, mailing.ask(2)).edit("c0").press("Review your edits")
    assert (page.button, Draft.objects.count()) == ("Approve 2", 0)


def test_a_secret_is_never_shown_and_survives_an_edit(engine, mailing, previewer):
    page = Reviewer(mailing, mailing.ask([reminder(n, token="hunter2-hunter2") for n in (0, 1)]))
    shown = [page.response.text, page.edit("c0", body="Mine. ").response.text]
    shown += [page.press(button).response.text for button in ("Review your edits", "Approve 2")]
    engine.work()
    assert ("hunter2" in "".join(shown), mailing.sent["c0@example.com"]) == (False, "Mine. hunter2-hunter2")


def test_a_long_batch_is_paged_in_the_same_number_of_queries(mailing, monkeypatch):
    address, client, counts = mailing.ask(7), browser_of("abe"), []
    client.get(address)
    for size in (2, 5):
        monkeypatch.setattr(batches, "PAGE_ITEMS", size)
        with CaptureQueriesContext(connection) as queries:
            client.get(address)
        counts.append(len(queries))
    results = Reviewer(mailing, address).pick(c0="later").press("Approve")
    following = Reviewer(mailing, link(results.response, "Review the next"))
    assert (counts[0], following.button, "1 earlier still waits" in following.text) == (counts[1], "Approve 2", True)


def test_a_page_is_decided_without_replaying_its_run_for_each_item(mailing, previewer, monkeypatch):
    page = Reviewer(mailing, mailing.ask(3)).edit("c0", body="Mine.").pick(c1="reject").press("Review your edits")
    monkeypatch.delattr(Journal, "stream")
    assert "3 of 3 recorded" in page.press("Approve 2, drop 1").text


def test_a_large_item_has_a_page_to_itself_and_is_not_cut(mailing):
    body = "word " * 200_000 + "The very end."
    page = Reviewer(mailing, mailing.ask([reminder(n, body=body) for n in (0, 1)]))
    assert (page.button, body in page.text, len(page.response.text) < 1_100_000) == ("Approve 1", True, True)


def test_the_decided_list_says_who_rejected(engine, mailing, signed_in):
    address = mailing.ask(2)
    Reviewer(mailing, address).pick(c0="reject").press("Approve")
    decided = words(signed_in("abe").get(link(signed_in("abe").get(address), "2 of this batch")))
    assert ("rejected by abe" in decided, "approved by abe" in decided) == (True, True)
