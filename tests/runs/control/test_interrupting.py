"""A later turn interrupts the earlier ones, and a requester cancels their own."""

from dataclasses import replace

import pytest

from approvals.gate import BACKENDS
from approvals.models import Approval
from people.roles import Role
from runs import holds
from runs.control import operating
from runs.driver import drive
from runs.loop import agent_loop
from runs.models import Run
from runs.models.stats import Activity
from runs.redaction import patterns
from sayso import Agent, Budget, Retry, Retryable, ask_person, tool, wait_for_signal, workflow
from sayso.exceptions import Conflict, Forbidden
from tests.support.api import problem
from tests.support.engine import ALLOW_ALL, Crash, Script, at, call, history, in_thread, output, together
from tests.support.providers import KINDS
from tests.support.providers.server import Call, Hold, Reply, dumps
from tests.support.services import wait_for
from tests.support.shop import Before, Shop, then_raise

REFUND = call("refund", order_id="A1", amount=5)


class Chat:
    def __init__(self, engine, *replies, policies=None, shop=None, tools=(), **options):
        self.engine, self.shop, self.script = engine, shop or Shop(), Script(*replies)
        self.agent = Agent("support", model=self.script.model, tools=[*self.shop.tools, *tools], **options)
        engine.load(self.agent, policies=policies)
        self.first = self.last = engine.start(self.agent, "A refund, please.", labels={"ticket": "T-9"})

    def interrupt(self, text="Never mind.", **options):
        self.last = self.engine.start(self.agent, text, continues=self.first.id, if_waiting="interrupt", **options)
        return self.last

    def work(self):
        self.engine.work(self.first, self.last)
        return self

    def body(self, **more):
        return {"agent": "support", "input": "No.", "continues": self.first.id, "if_waiting": "interrupt"} | more

    @property
    def heard(self):
        return [part.content for part in self.script.parts if part.part_kind == "user-prompt"]


@pytest.fixture
def waiting(engine):
    """A conversation whose refund waits for an approver."""
    return Chat(engine, REFUND, "Understood.").work()


@pytest.mark.both_databases
def test_a_waiting_approval_is_withdrawn_and_the_model_is_told(engine, waiting, api):
    new = api("rae").post("/runs", waiting.body()).json()
    engine.work()
    old = api("rae").get(f"/runs/{waiting.first.id}").json()
    assert (old["state"], old["reason"], engine.pending(), waiting.shop.keys) == ("cancelled", "interrupted", [], [])
    assert (output(Run(id=new["id"])), new["labels"]) == ("Understood.", {"ticket": "T-9"})
    assert "withdrawn before any decision" in waiting.script.told[0]["message"]
    assert "wrote again" in waiting.heard[1]


def test_the_command_line_interrupts(waiting, sayso):
    sayso("run", "support", "No.", "--continues", waiting.first.id, "--if-waiting", "interrupt", "--detach")
    assert waiting.work().first.interrupted


def test_an_approver_who_comes_second_is_told_that_nothing_ran(engine, waiting):
    [detail] = engine.pending()
    waiting.interrupt()
    with pytest.raises(Conflict, match=r"wrote again.*Nothing ran"):
        engine.decide("abe", "approve", detail)


def test_an_approved_call_is_stopped_just_before_its_intent(engine, waiting):
    engine.decide("abe", "approve")
    with at("before:call.intended", waiting.interrupt):
        waiting.work()
    assert (waiting.shop.keys, Approval.objects.get().state) == ([], "withdrawn")
    assert "approved, but the run was stopped before it started" in waiting.script.told[0]["message"]


@pytest.mark.both_databases
def test_a_decision_and_an_interruption_at_once_run_nothing(engine, waiting):
    [detail] = engine.pending()
    _, new = together(lambda: engine.decide("abe", "approve", detail), waiting.interrupt)
    assert (output(engine.work(new)), waiting.shop.keys) == ("Understood.", [])


@pytest.mark.both_databases
@pytest.mark.parametrize("look", ["beat", "notice_cancellations"])
def test_a_write_under_way_ends_before_the_new_turn_starts(engine, look):
    chat, seen = Chat(engine, REFUND, "It had gone out.", policies=ALLOW_ALL), []
    chat.shop.faults = [Before(lambda call: seen.append(call.cancelled))]

    def interrupt():
        drive(engine.worker, chat.interrupt().id)
        getattr(engine.worker, look)()
        seen.append(Run.objects.get(id=chat.last.id).reason)

    with at("before:tool", interrupt):
        chat.work()
    assert (seen, chat.shop.amounts, chat.script.told) == (["turn", False], [5], [{"refunded": 5}])


def test_a_childs_write_under_way_is_reported_with_its_result(engine):
    shop = Shop()
    goodwill = shop.goodwill

    @workflow
    def middle(ctx, input: str):
        return ctx.delegate(goodwill, 5)

    chat = Chat(engine, call("middle", input="Go"), "Done.", policies=ALLOW_ALL, shop=shop, tools=[middle, goodwill])
    with at("after:tool", lambda: shop.refunds and chat.last is chat.first and chat.interrupt(), once=False):
        chat.work()
    [told] = chat.script.told
    assert [(each["status"], each["result"]) for each in told["writes"]] == [("done", {"refunded": 5})]
    assert [run.shown_state for run in Run.objects.order_by("id")] == [*["interrupted"] * 3, "completed"]


def test_a_childs_approval_is_withdrawn(engine):
    shop = Shop()
    chat = Chat(engine, call("goodwill", input="Go"), "Done.", shop=shop, tools=[shop.goodwill]).work()
    assert len(engine.pending()) == 1
    chat.interrupt()
    [told] = chat.work().script.told
    assert (told["status"], told["writes"], engine.pending()) == ("interrupted", [], [])


def test_a_rejection_in_a_child_stands_for_the_next_turns_child(engine):
    shop, delegation = Shop(), call("goodwill", input="Go")
    chat = Chat(engine, delegation, delegation, "It was refused.", shop=shop, tools=[shop.goodwill]).work()
    engine.decide("abe", "reject", reason="No.")
    chat.interrupt("Ask again.")
    assert (chat.work().script.told[1]["output"], engine.pending()) == ("Rejected by abe: No.", [])


def test_the_new_turn_waits_to_learn_of_a_write_whose_worker_died(engine):
    chat = Chat(engine, REFUND, "It had gone out.", policies=ALLOW_ALL, shop=Shop().reconciling())
    engine.crash("after:tool")
    chat.interrupt()
    drive(engine.worker, chat.last.id)
    assert (chat.work().script.told[0]["result"], chat.shop.amounts) == ({"refunded": 5}, [5])


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        (call("ask_person", question="Which order?"), "question was withdrawn"),
        (call("wait_for_signal", key="paid"), "before any signal came"),
        (REFUND, "attempted and had no effect"),
    ],
)
def test_whatever_else_it_waited_for_is_given_up(engine, asked, told):
    shop, tools = Shop(retry=Retry(delay=60)), [ask_person(), wait_for_signal(timeout=600)]
    shop.faults = [Retryable()]
    chat = Chat(engine, asked, "Understood.", policies=ALLOW_ALL, shop=shop, tools=tools).work()
    assert chat.first.state == "waiting"
    chat.interrupt()
    assert told in chat.work().script.told[0]["message"]
    assert (engine.after(chat.first, days=9).shown_state, engine.pending(), shop.refunds) == ("interrupted", [], [])


def test_a_model_is_told_what_a_sleeping_workflow_had_done(engine):
    shop, script = Shop(), Script("Understood.")

    @workflow
    def slow(ctx, input):
        ctx.call(shop.refund, order_id="A1", amount=5)
        ctx.sleep(3600)
        ctx.call(shop.refund, order_id="A1", amount=6)

    engine.load(slow, agent := Agent("support", model=script.model), policies=ALLOW_ALL)
    first = engine.work(engine.start(slow))
    engine.after(engine.start(agent, continues=first.id, if_waiting="interrupt"), hours=2)
    assert ('[{"tool": "refund", "status": "done"}]' in script.parts[1].content, shop.amounts) == (True, [5])


@pytest.fixture
def partials(monkeypatch):
    """Each `PartialReply` that a worker has begun."""
    made, real = [], agent_loop.PartialReply
    monkeypatch.setattr(agent_loop, "PartialReply", lambda *given: made.append(real(*given)) or made[-1])
    return made


@pytest.mark.parametrize("kind", KINDS)
def test_every_provider_takes_the_transcript_with_the_words_that_were_seen(engine, stand_in, kind, partials):
    hold, server = Hold(after="Then I will "), stand_in(kind)
    server.script(Call("refund", order_id="A1", amount=5), Reply("Then I will replace it.", hold=hold), "Understood.")
    agent = Agent("support", model=server.model(), tools=Shop().tools, stream=True)
    first = engine.run(agent)

    def interrupt(text):
        return engine.start(agent, text, continues=first.id, if_waiting="interrupt")

    second = interrupt("A new one instead.")
    writing = in_thread(drive, engine.worker, second.id)
    wait_for(lambda: partials[-1].text.startswith("Then I will"), "the first words")
    interrupt("Or no.")
    last = interrupt("Nothing at all.")
    engine.worker.beat()
    writing.result()
    hold.wait_until_closed()
    assert output(engine.work(last)) == "Understood."
    sent = dumps(server.requests[-1])
    assert [words in sent for words in ("Then I will", "broke off", "Or no.", "replace it")] == [True] * 3 + [False]
    engine.digest()
    assert not Activity.objects.filter(model_errors__gt=0)


@pytest.mark.parametrize(("has_secret", "kept"), [(False, "Your card is "), (True, "")])
def test_a_stopped_reply_keeps_no_words_that_its_stream_held_back(engine, stand_in, partials, has_secret, kept):
    @tool(effect="read", secret=["card"] if has_secret else [])
    def check(card: str):
        """Check a card."""

    patterns.add(engine.cast.ada, r"\d{4} \d{4} \d{4} \d{4}")
    server = stand_in(next(iter(KINDS))).script(Reply("Your card is 4111 2222 3333 4444.", hold=Hold(after="3333 ")))
    engine.load(agent := Agent("support", model=server.model(), tools=[check], stream=True))
    first = engine.start(agent, "Which card?")
    writing = in_thread(drive, engine.worker, first.id)
    wait_for(lambda: partials and "3333" in partials[-1].text, "most of the number")
    engine.start(agent, "Never mind.", continues=first.id, if_waiting="interrupt")
    engine.worker.notice_cancellations()
    writing.result()
    assert history(first).steps[0].failures[-1].data["words"] == kept


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_continuing_a_turn_in_line_interrupts_the_one_that_it_waits_for(engine, waiting, api, is_cancelled):
    queued = engine.start(waiting.agent, "Hello?", continues=waiting.first.id)
    if is_cancelled:
        api("rae").post(f"/runs/{queued.id}/cancel")
    last = engine.work(engine.start(waiting.agent, "Never mind.", continues=queued.id, if_waiting="interrupt"))
    assert (engine.pending(), last.state) == ([], "completed")


def test_no_message_is_lost_however_quickly_they_come(engine, waiting):
    engine.start(waiting.agent, "Queued.", continues=waiting.first.id)
    waiting.interrupt("Two."), waiting.interrupt("Three.")
    waiting.work().interrupt("Four.")
    said = [text for text in waiting.work().heard if not text.startswith("A note from Sayso")]
    assert said == ["A refund, please.", "Queued.", "Two.", "Three.", "Four."]


@pytest.mark.both_databases
def test_interruptions_at_the_same_moment_form_one_line(engine, waiting):
    runs = together(*(lambda text=text: waiting.interrupt(text) for text in ("One.", "Two.", "Three.")))
    engine.work(*runs)
    assert sorted(run.shown_state for run in runs) == ["completed", "interrupted", "interrupted"]
    assert {"One.", "Two.", "Three."} <= set(waiting.heard)


@pytest.mark.parametrize(("point", "state"), [("before", "interrupted"), ("after", "completed")])
def test_a_turn_either_ends_by_itself_or_is_interrupted(engine, point, state):
    chat = Chat(engine, "Hello.", "Understood.")
    with at(f"{point}:run.completed", chat.interrupt):
        chat.work()
    assert (chat.first.shown_state, output(chat.last)) == (state, "Understood.")


def test_a_crash_before_the_new_turn_is_stored_interrupts_nothing(engine, waiting):
    def die():
        raise Crash

    with at("before:run.created", die), pytest.raises(Crash):
        waiting.interrupt()
    assert (Run.objects.get().state, len(engine.pending())) == ("waiting", 1)


@pytest.mark.parametrize(
    "fault",
    [{"input": " "}, {"if_waiting": "stop"}, {"continues": None}, {"labels": {f"k{n}": "v" for n in range(32)}}],
)
def test_a_refused_request_interrupts_nothing(engine, waiting, api, fault):
    problem(api("rae").post("/runs", waiting.body(**fault)), 422)
    assert (Run.objects.get().state, len(engine.pending())) == ("waiting", 1)


@pytest.mark.both_databases
def test_a_repeat_does_not_interrupt_the_turn_that_it_started(waiting, api):
    rae = api("rae")
    ids = {rae.post("/runs", waiting.body(), headers={"Idempotency-Key": "k"}).json()["id"] for _ in range(2)}
    assert [Run.objects.get(id=each).state for each in ids] == ["queued"]


@pytest.fixture
def unknown(engine):
    """Return a conversation that was interrupted while nobody knew whether its refund had gone out."""

    def make(*again):
        chat = Chat(engine, REFUND, *again, "Someone is checking.", policies=ALLOW_ALL)
        chat.shop.faults = [then_raise]
        chat.work().interrupt("Try again!")
        return chat

    return make


@pytest.mark.both_databases
def test_an_unknown_write_is_not_made_again_and_its_question_stays(engine, unknown):
    chat = unknown(REFUND).work()
    assert [told["status"] for told in chat.script.told] == ["unknown", "rejected"]
    assert (chat.shop.amounts, [each.approval.kind for each in engine.pending()]) == ([5], ["outcome"])


def test_an_unknown_write_in_other_words_is_put_to_a_person(engine, unknown):
    chat = unknown(call("refund", order_id="A1", amount=5, notify=False)).work()
    assert chat.shop.amounts == [5]
    engine.decide("abe", "approve", *engine.pending(chat.last))
    assert chat.work().shop.amounts == [5, 5]


def test_a_write_that_may_repeat_an_unknown_one_counts_against_the_limit_of_those_who_approve_it(engine, unknown):
    chat = unknown(call("refund", order_id="A1", amount=6), call("refund", order_id="A1", amount=7))
    engine.set_policies("""policies:
    - {name: small, then: ask, limit: {sum: args.amount, max: 10, window: 24h}}
    - {name: large, then: ask, approvers: [finance]}""")
    engine.decide("abe", "approve", *engine.pending(chat.work().last))
    assert [each.approval.policy for each in engine.pending(chat.work().last)] == ["large"]


@pytest.mark.parametrize(("answer", "attempts"), [("happened", 1), ("not_happened", 2)])
def test_an_answer_that_comes_while_the_model_writes_counts(engine, unknown, answer, attempts):
    chat = unknown(REFUND)
    with at("before:model.replied", lambda: engine.decide("opal", answer)):
        chat.work()
    assert len(chat.shop.keys) == attempts


def test_a_rejection_stands_in_the_turn_that_interrupts(engine):
    chat = Chat(engine, REFUND, REFUND, "It was refused.").work()
    engine.decide("abe", "reject", reason="Too late.")
    chat.interrupt("Ask again.")
    assert ([told["reason"] for told in chat.work().script.told], engine.pending()) == (["Too late."] * 2, [])


def test_a_hold_holds_the_new_turn_too(engine):
    chat = Chat(engine, REFUND, policies=ALLOW_ALL)
    holds.hold(engine.cast.opal, "refund")
    chat.work().interrupt()
    assert (chat.work().last.reason, chat.shop.keys) == ("hold", [])


@pytest.mark.parametrize("paused", ["by an operator", "by its budget", "below"])
def test_only_an_operator_ends_a_paused_turn(engine, api, paused):
    shop, budget = Shop(), Budget(steps=1 if paused == "by its budget" else 9)
    chat = Chat(engine, call("goodwill", input="Go"), shop=shop, tools=[shop.goodwill], budget=budget).work()
    if paused != "by its budget":
        run = chat.first.children.get() if paused == "below" else chat.first
        operating.pause(engine.cast.opal, run.id, BACKENDS)
    before = list(Run.objects.order_by("id").values_list("id", "head_seq"))
    assert api("rae").post("/runs", chat.body()).status_code == 409
    assert api("rae").post(f"/runs/{chat.first.id}/cancel").status_code == 409
    assert list(Run.objects.order_by("id").values_list("id", "head_seq")) == before
    assert chat.interrupt(by="ada").state == "queued"


def test_someone_elses_turn_in_the_line_keeps_all_from_being_interrupted(engine, waiting):
    engine.start(waiting.agent, continues=waiting.first.id, by="ada")
    rae = engine.cast.rae
    engine.cast.reader = replace(rae, roles=rae.roles | {Role.VIEWER})
    with pytest.raises(Forbidden, match="operator role"):
        waiting.interrupt(by="reader")
    assert (Run.objects.count(), len(engine.pending())) == (2, 1)


def test_a_requester_cancels_their_own_turn_and_no_other(engine, api):
    shop = Shop()
    chat = Chat(engine, call("goodwill", input="Go"), shop=shop, tools=[shop.goodwill]).work()
    others, child = engine.start(chat.agent, by="ada"), chat.first.children.get()
    assert [api("rae").post(f"/runs/{run.id}/cancel").status_code for run in (others, child)] == [404, 403]
    answer = api("rae").post(f"/runs/{chat.first.id}/cancel").json()
    assert (answer["state"], answer["reason"], engine.pending()) == ("cancelled", "rae cancelled it.", [])


def test_a_later_turn_keeps_the_labels_that_it_does_not_replace(engine, waiting):
    second = engine.start(waiting.agent, continues=waiting.first.id, labels={"mood": "cross"})
    third = engine.start(waiting.agent, continues=second.id, labels={"ticket": "T-10"})
    assert third.labels == history(third).created.data["labels"] == {"ticket": "T-10", "mood": "cross"}
