"""Arguments and results past their limits, for hosted tools and for outside agents."""

import tracemalloc

import pytest

from runs.models import Event
from sayso import Agent, Preview, ToolError, codec, sizes, tool, workflow
from tests.runs.actions.test_actions import Outside
from tests.support.api import problem
from tests.support.engine import ALLOW_ALL, Script, call, history, output

MB = 2**20


def largest_event():
    return max(len(payload) for payload in Event.objects.values_list("payload", flat=True))


def test_a_write_with_too_large_a_result_is_done_and_a_read_fails(engine):
    ledger = []

    @tool
    def export() -> dict:
        ledger.append("export")
        return {"rows": ["x" * MB] * 1000}

    @tool(effect="read")
    def dump() -> str:
        ledger.append("dump")
        return "x" * 5 * MB

    script = Script([call("export"), call("dump")], "Done.")
    run = engine.run(Agent("clerk", model=script.model, tools=[export, dump]), policies=ALLOW_ALL)

    assert (output(run), ledger, run.flag_list) == ("Done.", ["export", "dump"], ["unverified"])
    assert [step.state for step in history(run).steps[1:3]] == ["done", "failed"]
    assert "do not repeat it. Its result is larger than 4 MB" in script.told[0]["message"]
    assert "Ask for less" in str(script.told[1])
    assert largest_event() < 10_000


def test_too_large_arguments_reach_neither_the_tool_nor_the_journal(engine):
    ledger = []

    @tool
    def store(text: str = "") -> int:
        ledger.append(len(text))
        return len(text)

    @workflow
    def keeper(ctx, input):
        errors = []
        for attempt in (lambda text: ctx.call(store, text=text), lambda text: ctx.delegate("keeper", text)):
            try:
                attempt("é" * (MB + 1))
            except ToolError as error:
                errors.append(str(error))
        ctx.sleep(60)
        return errors, ctx.call(store, text="x" * (2 * MB - 100))

    run = engine.run(keeper, policies=ALLOW_ALL)
    assert largest_event() < 10_000
    errors, stored = output(engine.after(run, seconds=61))

    assert ["larger than 2 MB" in error for error in errors] == [True, True]
    assert ledger == [stored]


def test_too_large_an_output_fails_its_run_and_too_large_a_preview_is_not_shown(engine):
    ledger = []

    @tool
    def publish() -> None:
        ledger.append("publish")

    @publish.preview
    def _():
        return Preview("Publish it", changes={"text": ("", "x" * 5 * MB)})

    @workflow
    def author(ctx, input):
        ctx.call(publish)
        return ["x" * MB] * 5

    run = engine.run(author)
    assert "larger than 4 MB" in history(run).steps[0].asks[-1].data["preview"]["error"]
    engine.decide("abe", "approve")
    run = engine.work(run)

    assert (run.state, ledger, history(run).steps[0].state) == ("failed", ["publish"], "done")
    assert "output is larger than 4 MB" in history(run).stop.data["error"]
    assert largest_event() < 10_000


def test_an_outside_action_meets_the_same_limits(engine, api):
    engine.set_policies(ALLOW_ALL)
    bot = Outside(api("rae"))
    assert "larger than 2 MB" in problem(bot.send(args={"text": "x" * 3 * MB}), 422)

    for effect, state in (("write", "done"), ("read", "failed")):
        action = bot.ask(effect, tool=f"a_{effect}", effect=effect, claim_key="mine")
        reported = bot.report(action, result="x" * (4 * MB + 1)).json()
        assert (reported["state"], reported["result"]) == (state, None)
    assert largest_event() < 10_000


@pytest.mark.parametrize("value", [{"a": ["bcd" * 50, 1234567]}, "é😀" * 50, [[]] * 100, {1, 2, 3}, 10**200])
def test_the_measure_is_near_the_stored_size(value):
    stored = len(codec.encode(value))
    assert (sizes.exceeds(value, stored // 2), sizes.exceeds(value, stored * 2)) == (True, False)


def test_measuring_copies_nothing_large_and_ends_on_any_shape():
    text, itself, doubling = "é" * 50 * MB, [], ["x" * 1000]
    itself.append(itself)
    for _ in range(80):
        doubling = [doubling, doubling]

    tracemalloc.start()
    try:
        assert [sizes.exceeds(each, MB) for each in ({"a": text}, doubling, itself)] == [True, True, False]
        assert tracemalloc.get_traced_memory()[1] < MB
    finally:
        tracemalloc.stop()
