import html
import re

import pytest
from django.contrib.messages import get_messages
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.models import Decision
from console.operations.erasure import erase
from runs.models import Blob
from sayso import Agent, File, Preview, tool, workflow
from tests.support.engine import ALLOW_ALL, Script, call
from tests.support.shop import Shop, then_raise

POLICIES = """
policies:
  - {name: large, when: args.amount > 500, tools: [refund], then: ask, approvers: [finance], quorum: 2,
     timeout: 1h, on_timeout: cancel}
  - {name: lonely, when: args.amount == 77, tools: [refund], then: ask, approvers: [managers], quorum: 2}
"""


def words(response):
    """What a reader sees."""
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.content.decode().split("<main")[-1])).split())


def page_of(engine, client):
    return client.get(engine.pending()[0].approval.get_absolute_url())


def previewing(engine, preview, **args):
    @tool
    def act(command: str = "") -> str:
        return "ok"

    act.preview(preview)

    @workflow
    def actor(ctx):
        return ctx.call(act, **args)

    engine.run(actor)
    return engine.pending()[0].approval.get_absolute_url()


def test_the_page_has_the_effect_the_evidence_the_policy_and_the_deadline(engine, signed_in):
    shop = Shop()
    script = Script(call("get_order", order_id="A1"), ["It broke.", call("refund", order_id="A1", amount="600")])
    engine.run(Agent("support", model=script.model, tools=shop.tools), "My kettle leaks.", policies=POLICIES)
    seen = words(page_of(engine, signed_in("fay")))
    for part in ("Refund $600.00 on order A1", "Paid1000 400", "Amount600 ", "NotifyYes",
                 "My kettle leaks.", "Ran get_order",
                 "words, not checkedIt broke.", "Policy large, version 1",
                 "Expires in 1 hour", "the whole run is cancelled",
                 "Asked for approval of refund", "Approve, as one of 2"):  # fmt: skip
        assert part in seen


def test_someone_who_may_not_decide_is_told_why_and_who_may(engine, signed_in):
    engine.run(Shop().goodwill, 77, policies=POLICIES)
    seen = words(page_of(engine, signed_in("ada")))
    assert "Only members of managers may decide this. Who may decide: max." in seen
    assert "Too few people may decide this: it needs 2, and 1 can." in seen
    assert "Reject" not in seen


def test_a_changed_order_is_asked_again_with_what_changed(engine, signed_in):
    shop = Shop()
    engine.run(shop.goodwill)
    engine.decide("abe", "approve")
    shop.paid["A1"] = 3.0
    engine.work()
    assert "ThenNow A1 1000 3 " in words(page_of(engine, signed_in("abe")))


def test_a_failed_preview_is_shown_as_failed(engine, signed_in):
    seen = words(signed_in("abe").get(previewing(engine, lambda: 1 / 0)))
    assert "The preview failed. ZeroDivisionError" in seen


def test_nothing_in_a_command_is_cut_off_hidden_or_run(engine, signed_in):
    command = "echo fine\n" * 199 + "rm -rf / \u202e# efas\u200b <script>alert(1)</script>"
    address = previewing(engine, lambda command: Preview("Run \u202eit", code=("sh", command)), command=command)
    response = signed_in("abe").get(address)
    assert words(response).count("rm -rf / U+202E# efasU+200B <script>alert(1)</script>") == 3
    assert "sh, 200 lines, all shown" in words(response)
    for page in (response, signed_in("abe").get("/approvals/")):
        assert not re.search("\u202e|\u200b|<script>", page.content.decode())


def test_blank_space_cannot_push_part_of_an_argument_out_of_sight(engine, signed_in):
    address = previewing(engine, lambda: Preview("Run"), command="ls" + "\n" * 200 + "rm a" + "\u3000" * 500 + "/")
    assert "201 lines, all shownls 199 blank lines rm a 500 spaces /" in words(signed_in("abe").get(address))


def test_only_a_true_pdf_or_image_is_shown_in_place(engine, signed_in):
    files = [
        File("a.pdf", b"%PDF-1.4 invoice", "application/pdf"),
        File("b.png", b"\x89PNG\r\n\x1a\n", "Image/PNG"),
        File("c.pdf", b"<script>alert(1)</script>", "application/pdf"),
        File('d"\r\nX: y.svg', b"<svg onload='alert(1)'/>", "image/svg+xml"),
    ]
    address, client = previewing(engine, lambda: Preview("Pay", attachments=files)), signed_in("abe")
    served = [client.get(f"{address}files/{number}/") for number in (1, 2, 3, 4)]
    assert [each.content for each in served] == [file.data for file in files]
    assert [each["Content-Type"] for each in served] == [
        "application/pdf",
        "image/png",
        *["application/octet-stream"] * 2,
    ]
    assert [each["Content-Disposition"].split(";")[0] for each in served] == ["inline"] * 2 + ["attachment"] * 2
    assert all("sandbox" in each["Content-Security-Policy"] for each in served[1:])
    assert not any(b"invoice" in bytes(row.sealed) for row in Blob.objects.all())
    assert client.get(f"{address}files/5/").status_code == 404
    Blob.objects.update(sealed=Blob.objects.first().sealed[::-1])
    assert client.get(f"{address}files/1/").status_code == 409


@pytest.mark.parametrize("link", ["javascript:alert(1)", "https://good.example\\@evil.example", "/relative"])
def test_a_link_that_is_no_web_address_fails_the_preview(engine, signed_in, link):
    response = signed_in("abe").get(previewing(engine, lambda: Preview("Pay", links={"Order": link})))
    assert ("must be a web address" in words(response), f'href="{link}'.encode() in response.content) == (True, False)


@pytest.mark.parametrize(("decision", "amounts"), [("happened", [5]), ("not_happened", [5, 5])])
def test_an_unknown_outcome_has_its_own_place_and_says_what_to_check(engine, signed_in, decision, amounts):
    shop, client = Shop(), signed_in("opal")
    shop.faults = [then_raise]
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert "Did this happen? Refund $5.00 on order A1" in words(client.get("/approvals/?show=outcomes"))
    seen, address = words(page_of(engine, client)), engine.pending()[0].approval.get_absolute_url()
    assert all(part in seen for part in (shop.keys[0], "Attempt 1Started", "the answer was lost", "What to check"))
    assert "not valid JSON" in words(client.post(address, {"decision": "happened", "result": "{oops"}))
    client.post(address, {"decision": decision, "result": '{"id": 7}'})
    assert (engine.work(run).state, shop.amounts) == ("completed", amounts)


def test_a_decision_that_comes_too_late_keeps_what_was_typed(engine, signed_in):
    engine.run(Shop().goodwill)
    address = engine.decide("fay", "approve").get_absolute_url()
    response = signed_in("abe").post(address, {"decision": "reject", "reason": "A long thought"})
    assert (response.status_code, Decision.objects.count()) == (409, 1)
    assert all(part in words(response) for part in ("already approved", "You wrote: A long thought", "Approved by fay"))


@pytest.mark.both_databases
def test_the_queue_is_mine_by_default_most_urgent_first_and_searchable(engine, signed_in):
    shop, client = Shop(), signed_in("fay")
    assert "No approvals yet" in words(client.get("/approvals/"))
    engine.load(shop.goodwill, policies=POLICIES)
    engine.work(*[engine.start(shop.goodwill, amount) for amount in (5, 77, 1600)])

    def amounts(query=""):
        return re.findall(r"Refund \$(\d+)", words(client.get(f"/approvals/?{query}")))

    assert (amounts(), amounts("show=waiting"), amounts("show=closed")) == (["1600", "5"], ["1600", "5"], [])
    engine.digest()
    assert amounts("q=REFUND+$1,600.00&agent=goodwill&tool=refund") == ["1600"]
    assert amounts("q=160") == amounts("q=%00") == amounts("agent=%00") == amounts("tool=other") == []
    engine.decide("fay", "approve", engine.pending()[2])
    assert amounts() == ["5"]
    assert b"<title>(1) Approvals" in client.get("/approvals/").content
    assert "1 of 2 approved" in words(client.get("/approvals/?show=waiting"))


@pytest.mark.both_databases
def test_the_queue_and_an_approval_take_a_constant_number_of_queries(engine, signed_in):
    shop, client = Shop(), signed_in("fay")
    agent = Agent("support", model=Script("Hello.").model)
    engine.load(shop.goodwill, agent, policies=POLICIES)

    def queries_after(more):
        earlier = None
        for left in range(more, 0, -1):
            earlier = engine.work(engine.start(agent, continues=earlier and earlier.id))
            run = engine.work(engine.start(shop.goodwill, 600, continues=earlier.id if left == 1 else None))
            approval = engine.decide("fin", "approve", engine.pending(run)[0])
        with CaptureQueriesContext(connection) as queries:
            assert [client.get(each).status_code for each in ("/approvals/", approval.get_absolute_url())] == [200, 200]
        return len([query for query in queries if "people_installation" not in query["sql"]])

    assert queries_after(2) == queries_after(8)


@pytest.mark.parametrize(("is_erased", "said"), [(False, "“Refund $20.00 on order A1”"), (True, "a call")])
def test_a_confirmation_is_stored_without_the_title_that_it_shows(engine, signed_in, is_erased, said):
    run, abe = engine.run(Shop().goodwill, 20), signed_in("abe")
    decided = abe.post(engine.pending()[0].approval.get_absolute_url(), {"decision": "approve"})
    [stored] = get_messages(decided.wsgi_request)
    assert "20.00" not in f"{stored.message} {stored.extra_tags}"
    if is_erased:
        erase(engine.cast.ada, engine.work(run).id)
    assert f"You approved {said}." in words(abe.get("/approvals/"))


@pytest.mark.parametrize(("given", "shown"), [("", "The run was started without any text."), ("Be kind.", "Be kind.")])
def test_the_request_is_never_a_heading_with_nothing_under_it(engine, signed_in, given, shown):
    run = engine.run(Shop().goodwill, given)
    page = words(signed_in("fay").get(run.approvals.get().get_absolute_url()))
    assert f"The request {shown} Other actions" in page
