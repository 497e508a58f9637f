"""What policies are told of a run does not depend on which of a reply's reads ended first."""

import pytest

from approvals.policies.history.backtest import past_calls
from sayso import Agent, Workspace, tool
from tests.support.engine import Script, call, events
from tests.support.reads import Library, no_wait_in_vain  # noqa: F401

either_order = pytest.mark.parametrize("ended", ["ab", "ba"])


def play(engine, tools, ended, **options):
    """One reply reads the pages a and b with these two tools. The next proposes to write what a said."""
    library = Library()
    mail = tool(name="mail", effect="read", untrusted=True)(library.look.function)
    reads = [call(name, page=page) for name, page in zip(tools, "ab", strict=True)]
    look = tool(effect="read")(library.look.function)
    look.redact(lambda result: "account 4711-0815")
    script = Script(reads, call("stamp", page="4711-0815"))
    with library.ending_in_order(*ended):
        run = engine.run(Agent("reader", model=script.model, tools=[look, mail, library.stamp], **options))
    assert [record.step for record in events(run, "call.succeeded")] == [2 + "ab".index(page) for page in ended]
    return run


@either_order
@pytest.mark.parametrize(("tools", "origin"), [(["look", "mail"], "result"), (["mail", "look"], "nowhere")])
def test_a_result_in_a_workspace_vouches_only_if_it_was_asked_for_before_an_outsiders_text(
    engine, tools, origin, ended
):
    [opened] = events(play(engine, tools, ended, workspace=Workspace()), "approval.opened")
    assert [each["source"] for each in opened.data["origins"]] == [origin]


@either_order
def test_of_two_results_that_hold_a_value_the_one_asked_for_last_is_shown(engine, ended):
    run = play(engine, ["look", "look"], ended)
    [origin] = events(run, "approval.opened")[0].data["origins"]
    assert events(run)[origin["seq"] - 1].step == 3


@either_order
@pytest.mark.parametrize(("tools", "tainted"), [(["look", "mail"], False), (["mail", "look"], True)])
def test_a_backtest_takes_the_reads_in_the_order_asked(engine, tools, tainted, ended):
    play(engine, tools, ended)
    flags = {past.call.tool: past.call.flags for past in past_calls()}
    assert ("tainted" in flags["look"], "tainted" in flags["mail"], flags["stamp"]) == (tainted, False, ("tainted",))
