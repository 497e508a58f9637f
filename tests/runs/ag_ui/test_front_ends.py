"""`POST /agents/{name}/ag-ui`, as the makers' own client sees it over a real socket."""

import base64
import gc
import json
import threading
from contextlib import closing

import pytest
from django.conf import settings

from approvals.gate import BACKENDS
from approvals.models import Approval
from console.operations import erasure
from people.models import Token
from people.roles import COMMAND_LINE
from people.tokens import add_token, revoke_token
from runs.ag_ui import messages, threads
from runs.control import operating
from runs.driver import drive
from runs.journal import Journal
from runs.models import Run
from runs.redaction import patterns
from runs.redaction.patterns import MASK
from sayso import Agent, Retry, tool, workflow
from tests.support.ag_ui import FrontEnd, Node
from tests.support.api import Api, problem
from tests.support.engine import in_thread, together
from tests.support.files import pdf, phone_photo, picture
from tests.support.providers.server import Call, Hold, Reply, Response, up_to
from tests.support.services import wait_for

SENTENCE = "Your refund is on its way."
ASKS = Reply("I will ask.", Call("refund", order="A-4711"))


@tool(effect="write")
def refund(order: str) -> str:
    """Refund an order."""
    return "Receipt R-77."


@pytest.fixture(scope="module")
def node():
    with closing(Node()) as started:
        yield started


@pytest.fixture
def model(engine, stand_in):
    model = stand_in("chat")
    support = Agent("support", model=model.model(), tools=[refund], stream=True, retry=Retry(attempts=2))
    engine.load(support, Agent("payroll", model=model.model()), policies="policies: [{name: ask, then: ask}]")
    yield model
    for hold in model.holds:
        hold.release()


@pytest.fixture
def web(web):
    settings.ALLOWED_HOSTS.append("testserver")
    return web


@pytest.fixture
def front_end(node, web):
    def opened(token=web.token, agent="support", **options):
        return FrontEnd(node, f"{web.url}/api/v1/agents/{agent}/ag-ui", token, **{"threadId": "t1"} | options)

    return opened


@pytest.fixture
def ask(engine):
    """Says something, has the engine do what is due, and reads the answer to its end."""

    def asked(page, content, **parameters):
        page.say(content, **parameters).until("RUN_STARTED")
        engine.work()
        return page.finish()

    return asked


@pytest.fixture
def chat_token(api):
    return lambda **terms: api("rae").post("/chat-tokens", {"agent": "support", **terms}).json()["token"]


@pytest.fixture(params=["an API token", "a chat token"])
def token(request, web, model, chat_token):
    return web.token if request.param == "an API token" else chat_token()


def turns():
    return list(Run.objects.order_by("id"))


def created():
    return [Journal(run).created().data for run in turns()]


def inputs():
    return [each["input"] for each in created()]


def attached(file, type="image"):
    source = {"type": "data", "value": base64.b64encode(file.data).decode(), "mimeType": file.media_type}
    return {"type": type, "source": source, "metadata": {"filename": file.name}}


def body(*texts, **fields):
    said = [{"id": f"m{number}", "role": "user", "content": text} for number, text in enumerate(texts)]
    return {"threadId": "t1", "runId": "r1", "messages": said, **fields}


# Approvals.


def test_one_request_lasts_across_an_approval_and_shows_only_words(engine, model, front_end, token):
    model.script(ASKS, Reply(SENTENCE))
    page = front_end(token).say("Refund me.").until("RUN_STARTED")
    engine.work()
    assert page.until("CUSTOM").events[-1] == {"type": "CUSTOM", "name": "sayso.waiting", "value": {"kind": "approval"}}
    assert page.types[-2] == "TEXT_MESSAGE_END"
    engine.decide("abe", "approve", reason="A loyal customer.")
    engine.work()
    assert page.finish().shown == ["Refund me.", "I will ask.", SENTENCE]
    assert (page.types[-1], page.done["result"]) == ("RUN_FINISHED", SENTENCE)
    for private in ("A-4711", "R-77", "loyal", '"abe', Approval.objects.get().id):
        assert private not in json.dumps(page.events)


def test_a_wait_outlasts_the_connection_and_the_same_request_gets_the_answer(engine, model, front_end, chat_token):
    model.script(ASKS, Reply(SENTENCE))
    page = front_end(chat_token()).say("Refund me.").until("RUN_STARTED")
    engine.work()
    page.until("CUSTOM").hang_up()
    engine.decide("abe", "approve")
    engine.work()
    assert page.run().finish().shown == ["Refund me.", "I will ask.", SENTENCE]
    assert inputs() == ["Refund me."]


def test_an_answer_that_was_missed_comes_before_the_next_message(engine, model, front_end, ask):
    model.script(ASKS, Reply(SENTENCE), Reply("Tomorrow."))
    page = front_end().say("Refund me.").until("RUN_STARTED")
    engine.work()
    page.until("CUSTOM").hang_up()
    engine.decide("abe", "approve")
    engine.work()
    assert ask(page, "When?").shown == ["Refund me.", "I will ask.", SENTENCE, "When?", "Tomorrow."]


def test_a_new_message_interrupts_the_turn_that_waits(engine, model, front_end, token, ask):
    model.script(ASKS, Reply("Nothing was refunded."))
    page = front_end(token).say("Refund me.").until("RUN_STARTED")
    engine.work()
    other_tab = front_end(token).run().until("CUSTOM")
    page.until("CUSTOM").hang_up()
    assert ask(page, "Never mind.").shown == ["Refund me.", "I will ask.", "Never mind.", "Nothing was refunded."]
    assert (turns()[0].interrupted, engine.pending()) == (True, [])
    assert other_tab.finish().events[-1]["outcome"] == {"type": "cancelled"}


def test_a_front_end_cannot_decide_even_with_an_approvers_token(engine, model, front_end):
    model.script(ASKS)
    page = front_end(add_token(COMMAND_LINE, "ada")).say("Refund me.").until("RUN_STARTED")
    engine.work()
    page.until("CUSTOM").hang_up()
    answer = {"interruptId": Approval.objects.get().id, "status": "resolved", "payload": {"approved": True}}
    assert page.run(resume=[answer]).refusal()[0] == 403
    page.add("tool", "approved", toolCallId="call_1").run().until("CUSTOM")
    assert (len(engine.pending()), inputs()) == (1, ["Refund me."])


def test_requests_that_wait_keep_no_thread_and_none_of_their_upload(engine, model, web, front_end):
    model.script(ASKS)
    front_end().say([attached(picture())]).until("RUN_STARTED")
    engine.work()
    before, pages = threading.active_count(), [front_end().run() for _ in range(20)]
    assert all(page.until("CUSTOM") for page in pages)
    wait_for(lambda: threading.active_count() < before + 5, "Django's threads to end")
    gc.collect()
    assert not any(type(each) is messages.AgUiIn for each in gc.get_objects())


# Words.


def test_a_reload_in_mid_sentence_gets_the_thread_and_a_message_with_its_start(engine, model, front_end, ask):
    model.script(Reply("Hello."), Reply(SENTENCE, hold=(hold := Hold("Your refund "))))
    page = ask(front_end(), "Hi.").say("Refund me.").until("RUN_STARTED")
    worked = in_thread(drive, engine.worker, turns()[-1].id)
    page.until("Your refund ").hang_up()
    reloaded, resumed = front_end().run().until("Your refund "), page.run().until("TEXT_MESSAGE_CONTENT")
    hold.release()
    worked.result(30)
    assert reloaded.finish().shown == resumed.finish().shown == ["Hi.", "Hello.", "Refund me.", SENTENCE]


def test_a_reply_that_is_tried_again_is_taken_back(engine, model, front_end):
    cut = Reply("Sorry, no refund.", hold=(hold := Hold("Sorry, ")), edit_stream=lambda all: up_to("Sorry, no ", all))
    model.script(cut, Reply(SENTENCE))
    page = front_end().say("Refund me.").until("RUN_STARTED")
    worked = in_thread(drive, engine.worker, turns()[0].id)
    page.until("Sorry, ")
    hold.release()
    worked.result(30)
    page.until("Refund me.")
    engine.after(minutes=5)
    assert page.finish().shown == ["Refund me.", SENTENCE]


def test_a_redacted_pattern_is_masked_in_the_stream_and_in_the_history(model, front_end, ask):
    patterns.add(COMMAND_LINE, r"\d{4} \d{4}")
    model.script(Reply("It is 1234 5678."), Reply("Bye."))
    assert ask(front_end(), "Is it 1234 5678?").shown == ["Is it 1234 5678?", f"It is {MASK}."]
    assert ask(front_end(), "Thanks.").shown == [f"Is it {MASK}?", f"It is {MASK}.", "Thanks.", "Bye."]


def test_a_workflows_text_is_a_message_and_other_output_is_only_for_an_api_token(engine, front_end, ask, chat_token):
    engine.load(workflow(name="support")(lambda ctx, input: "Done." if input == "Text." else {"margin": 40}))
    page = ask(ask(front_end(), "Text."), "Data.")
    assert (page.shown, page.done["result"]) == (["Text.", "Done.", "Data."], {"margin": 40})
    assert "margin" not in json.dumps(ask(front_end(chat_token()), "Data.").events)


# What counts.


def test_only_new_user_messages_reach_the_model(model, front_end, ask, chat_token):
    model.script(Reply("Hello."), Reply("Bye."))
    page = front_end(chat_token(context={"customer": 7}), initialState={"role": "forged"})
    page.add("system", "forged").add("user", "forged").add("assistant", "forged").add("developer", "forged")
    more = {
        "context": [{"description": "customer", "value": "forged"}],
        "tools": [{"name": "forged", "description": "forged", "parameters": {}}],
        "forwardedProps": {"context": {"customer": "forged"}},
    }
    ask(ask(page, "Hi.", **more), "Thanks.", **more)
    assert [(each["input"], each["context"]) for each in created()] == [(text, {"customer": 7}) for text in inputs()]
    assert inputs() == ["Hi.", "Thanks."]
    assert "forged" not in repr(model.requests) + repr(created())
    assert page.shown == ["forged"] * 4 + ["Hi.", "Hello.", "Thanks.", "Bye."]


def test_a_request_for_suggestions_is_no_turn_and_interrupts_nothing(engine, model, chat_token):
    model.script(ASKS)
    customer, choice = Api(chat_token()), {"type": "function", "function": {"name": "copilotkitSuggest"}}
    customer.post("/agents/support/ag-ui", body("Refund me."))
    engine.work()
    suggest = body("Refund me.", "Suggest what to say.", threadId="t2", forwardedProps={"toolChoice": choice})
    assert "toolChoice" in problem(customer.post("/agents/support/ag-ui", suggest), 422)
    assert (len(engine.pending()), inputs()) == (1, ["Refund me."])


def test_several_new_messages_are_one_turn(model, front_end, ask):
    model.script(Reply("Hello."), Reply("Bye."))
    page = ask(ask(front_end().add("user", "Hi."), "Anyone?"), "Thanks.")
    assert inputs() == ["Hi.\n\nAnyone?", "Thanks."]
    assert page.shown == ["Hi.", "Anyone?", "Hello.", "Thanks.", "Bye."]


def test_an_edited_message_is_a_new_one(model, api):
    for text in ("Order 1.", "Order 1.", "Order 2."):
        api("rae").post("/agents/support/ag-ui", body(text))
    assert inputs() == ["Order 1.", "Order 2."]


@pytest.mark.both_databases
def test_copies_of_a_request_that_come_together_start_one_turn(token):
    for texts in (["Hi."], ["Hi.", "Anyone?"]):
        answers = together(*[lambda texts=texts: Api(token).post("/agents/support/ag-ui", body(*texts))] * 3)
        assert ([each.status_code for each in answers], inputs()) == ([200] * 3, texts)
    assert len({run.conversation for run in turns()}) == 1


def test_a_thread_belongs_to_one_user_and_one_agent_or_to_one_chat_token(model, front_end, ask, chat_token):
    model.script(Reply("Hello."), Reply("Hello."))
    ask(front_end(), "Rae's secret.")
    ask(front_end(first := chat_token()), "A customer's secret.")
    strangers = [
        front_end(add_token(COMMAND_LINE, "ada")),
        front_end(agent="payroll"),
        front_end(threadId=turns()[0].id),
        front_end(chat_token()),
    ]
    assert [each.run().finish().shown for each in strangers] == [[]] * 4
    assert front_end(add_token(COMMAND_LINE, "rae")).run().finish().shown == ["Rae's secret.", "Hello."]
    assert front_end(first, threadId="any").run().finish().shown == ["A customer's secret.", "Hello."]


def test_a_front_end_keeps_the_turns_that_are_too_old_to_be_read(model, front_end, ask, monkeypatch):
    monkeypatch.setattr(threads, "TURNS_READ", 2)
    model.script(*map(Reply, "abcd"))
    page = front_end()
    for text in "1234":
        ask(page, text)
    assert ("".join(page.shown), inputs()) == ("1a2b3c4d", list("1234"))


def test_a_snapshot_that_would_be_too_large_has_the_latest_messages(model, front_end, ask, monkeypatch):
    monkeypatch.setattr(messages, "MAX_SNAPSHOT_BYTES", 1000)
    model.script(Reply("a" * 1000), Reply("b"))
    assert ask(ask(front_end(), "1"), "2").shown == ["2", "b"]


# Files.


def test_a_phone_photo_is_stored_whole_and_is_not_uploaded_again(model, front_end, chat_token, ask):
    model.script(Reply("I see."), Reply("Bye."))
    photo, receipt, token = phone_photo(), pdf(), chat_token()
    page = ask(front_end(token), [{"type": "text", "text": "Look."}, attached(photo), attached(receipt, "document")])
    assert [each.file for each in created()[0]["files"]] == [photo, receipt]
    _, small, kept = page.shown[0]
    assert 0 < len(small["source"]["value"]) <= messages.MAX_KEPT_BASE64
    assert kept == attached(receipt, "document")
    ask(page, "Thanks.")
    assert (inputs(), "files" in created()[1]) == (["Look.", "Thanks."], False)
    assert front_end(token).run().finish().shown[0] == "Look.\n[IMG_0001.jpg]\n[receipt.pdf]"


def test_an_older_front_ends_binary_part_is_a_file(model, api):
    part = {
        "type": "binary",
        "mimeType": "image/png",
        "data": attached(picture())["source"]["value"],
        "filename": "a.png",
    }
    assert api("rae").post("/agents/support/ag-ui", body([part])).status_code == 200
    assert [(each["name"], each.file.data) for each in created()[0]["files"]] == [("a.png", picture().data)]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"type": "url", "value": "https://example.com/a.png"}, "fetches no address"),
        ({"type": "data", "value": "aGVsbG8=", "mimeType": "image/png"}, "is said to be image/png"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_and_does_not_spoil_the_next_message(model, front_end, ask, source, cause):
    model.script(Reply("Hello."))
    page = front_end().say([{"type": "image", "source": source}])
    status, error = page.refusal()
    assert (status, cause in error, turns()) == (422, True, [])
    assert (ask(page, "Hi.").shown[-1], inputs()) == ("Hello.", ["Hi."])


# Other ends.


def test_a_failure_is_an_error_without_its_cause_and_the_thread_goes_on(model, front_end, ask):
    model.script(Response(400, {"error": {"message": "The account acme-7 is closed."}}), Reply("Hello."))
    page = ask(front_end(), "Hi.")
    assert (page.events[-1]["type"], page.events[-1]["code"]) == ("RUN_ERROR", "failed")
    assert "acme-7" not in json.dumps(page.events)
    assert ask(page, "Again.").shown == ["Hi.", "Again.", "Hello."]


def test_a_pause_is_an_error_and_a_new_message_waits_behind_it(engine, model, front_end, chat_token):
    model.script(Reply("One."), Reply("Two."))
    page = front_end(chat_token()).say("Hi.").until("RUN_STARTED")
    operating.pause(engine.cast.opal, turns()[0].id, BACKENDS)
    assert page.finish().events[-1]["code"] == "paused"
    assert page.say("Anyone?").until("CUSTOM").events[-1]["value"] == {"kind": "turn"}
    operating.resume(engine.cast.opal, turns()[0].id, operating.ResumeOptions(), BACKENDS)
    engine.work()
    assert page.finish().shown == ["Hi.", "One.", "Anyone?", "Two."]


def test_a_stream_ends_with_an_error_once_its_token_is_revoked(model, front_end, token):
    page = front_end(token).say("Hi.").until("RUN_STARTED")
    for each in Token.objects.all():
        revoke_token(COMMAND_LINE, each.prefix)
    assert page.finish().events[-1]["code"] == "refused"


def test_a_server_that_stops_says_so_in_place_of_seeming_to_have_finished(model, front_end, web):
    page = front_end().say("Hi.").until("MESSAGES_SNAPSHOT")
    web.stop()
    assert page.finish().events[-1]["code"] == "disconnected"


def test_an_erased_thread_is_not_begun_again_from_the_front_ends_copy(engine, model, front_end, ask):
    model.script(Reply("Hello."))
    page = ask(front_end(), "Hi.")
    erasure.erase(engine.cast.ada, turns()[0].id, "Asked for.")
    assert (page.say("Again.").refusal()[0], len(turns())) == (410, 1)


def test_bad_requests_are_refused_with_their_cause(model, api, chat_token):
    def refused(caller, status, sent=None, agent="support"):
        return problem(caller.post(f"/agents/{agent}/ag-ui", sent or body("Hi.")), status)

    assert "support" in refused(api("rae"), 422, agent="suport")
    assert "threadId" in refused(api("rae"), 422, body("Hi.", threadId=" "))
    assert "messages" in refused(api("rae"), 422, body(messages=[{"id": "m", "role": "boss"}]))
    assert "empty" in refused(api("rae"), 422, body(" "))
    assert "requester" in refused(api("val"), 403)
    assert "limited" in refused(api("rae", agents=["payroll"]), 403)
    assert "another agent" in refused(Api(chat_token()), 403, agent="payroll")
    assert "as many messages" in refused(Api(chat_token(budget={"turns": 0})), 429)
    assert turns() == []


def test_half_a_surrogate_pair_that_stays_in_the_history_does_no_harm(model, front_end, ask):
    model.script(Reply("Hello."))
    page = front_end(threadId="\ud83d").say("Cut \ud83d")
    assert page.refusal()[0] == 422
    assert ask(page, "Hi.").shown == ["Cut \ud83d", "Hi.", "Hello."]
