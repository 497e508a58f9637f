"""Long conversations, and turns that wait in line."""

from pydantic_ai.messages import ToolCallPart, ToolReturnPart

from runs import starting
from runs.journal import Change, Journal
from runs.llm import transcript
from runs.selectors.snapshots import state_at
from sayso import Agent, tool
from tests.support.engine import ALLOW_ALL, Script, call, history, output
from tests.support.shop import Shop


@tool(effect="read")
def page(n: int) -> str:
    return f"page {n} " + "x" * 400


def test_a_long_conversation_is_trimmed_for_the_model_only(engine):
    shop = Shop()
    opening = [call("refund", order_id="A1", amount=5), call("write_note", name="pin", text="blue")]
    script = Script(opening, *(call("page", n=n) for n in range(30)), "Read.")
    agent = Agent("reader", model=script.model, tools=[page, shop.refund], scratchpad=True, window=1000)
    run = engine.run(agent, "Read it all.", policies=ALLOW_ALL)

    for request in script.requests:
        parts = [part for message in request for part in message.parts]
        assert parts[0].content == "Read it all."
        assert sum(len(str(vars(part).get("content", ""))) for part in parts) < 4400
        assert sum(isinstance(part, ToolCallPart) for part in parts) == sum(
            isinstance(p, ToolReturnPart) for p in parts
        )
    notice = script.parts[1].content
    assert all(word in notice for word in ("left out", '"refund"', "blue"))
    assert script.told[-1].startswith("page 29")

    steps = history(run).steps
    assert len(steps) == 64
    assert 2 < len({step.outcome.get("left_out") for step in steps}) < 15
    seen = state_at(run, 64)
    assert (seen.is_trimmed, seen.messages[1].text) == (True, notice)
    assert [text for message in seen.messages for text in vars(message).get("results", [])] == script.told


def test_a_resumed_run_words_only_the_results_that_its_model_is_shown(engine, monkeypatch):
    script = Script(*(call("page", n=n) for n in range(20)), call("refund", order_id="A1", amount=5), "Read.")
    run = engine.run(Agent("reader", model=script.model, tools=[page, Shop().refund], window=1000))
    shown, worded, told = script.told, [], transcript.result_text
    monkeypatch.setattr(transcript, "result_text", lambda step: worded.append(step.number) or told(step))
    engine.decide("abe", "approve")
    engine.load(*engine.worker.catalog.agents.values())  # A worker that has not kept its window.

    assert output(engine.work(run)) == "Read."
    assert len(worded) == len(shown) + 1 < 10
    assert script.told[-2] == shown[-1]


def test_turns_sent_while_one_waits_line_up(engine, api):
    shop = Shop()
    script = Script(call("refund", order_id="A1", amount=5), "One.", "Two.", "Three.")
    first = engine.run(agent := Agent("support", model=script.model, tools=shop.tools))
    second, third = (
        api("rae").post("/runs", {"agent": agent.name, "input": text, "continues": first.id}).json() for text in "bc"
    )
    assert [(each["waiting_on"]["kind"], each["waiting_on"]["id"]) for each in (second, third)] == [
        ("turn", first.id),
        ("turn", second["id"]),
    ]
    engine.decide("abe", "approve")
    assert output(engine.work(first)) == "One."
    assert [part.content for part in script.parts[-4:]] == ["One.", "b", "Two.", "c"]


def test_the_notice_stays_small_however_large_the_writes_were(engine):
    @tool
    def save(name: int, text: str) -> None:
        """Save a file."""

    script = Script(*(call("save", name=n, text="x" * 20_000) for n in range(8)), "Saved.")
    engine.run(Agent("writer", model=script.model, tools=[save], window=12_000), policies=ALLOW_ALL)
    notice = script.parts[1].content
    assert (notice.count('"save"'), len(notice) < 8000) == (6, True)


def test_the_line_holds_when_a_turn_with_an_earlier_id_arrives_later(engine, monkeypatch):
    agent = Agent("support", model=Script(call("refund", order_id="A1", amount=5)).model, tools=Shop().tools)
    first = engine.run(agent)
    slow, quick, last = sorted(starting.new_id() for _ in range(3))
    monkeypatch.setattr(starting, "new_id", iter([quick, slow, last]).__next__)
    assert [engine.start(agent, continues=first.id).continues_id for _ in range(3)] == [first.id, quick, slow]


def test_a_run_that_the_first_release_trimmed_shows_its_own_notice_and_goes_on(engine, monkeypatch):
    """It recorded no `window`, and its notice told of every write so far, even one that was still in view."""

    def without_window(journal, change, *rest, **options):
        for entry in change.entries if isinstance(change, Change) else [change]:
            entry.data.pop("window", None)
        return append(journal, change, *rest, **options)

    shop, append = Shop(), Journal.append
    refunds = [call("refund", order_id="A1", amount=n) for n in (1, 9)]
    script = Script(*(call("page", n=n) for n in range(12)), refunds[0], call("page", n=12), refunds[1], "Read.")
    with monkeypatch.context() as patched:
        patched.setattr(Journal, "append", without_window)
        run = engine.run(Agent("reader", model=script.model, tools=[page, shop.refund], window=1000))
        engine.decide("abe", "approve")
        engine.work(run)
    assert '"writes_done_in_this_run": 1' in state_at(run, 29).messages[1].text
    engine.decide("abe", "approve")
    assert (output(engine.work(run)), shop.amounts, "left out" in script.parts[1].content) == ("Read.", [1, 9], True)
