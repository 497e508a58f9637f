"""`ctx.call_all`: calls that are proposed together, and then each go their own way."""

import pytest

from sayso import Rejected, ToolError, tool, workflow
from tests.support.engine import output


class Post:
    """Sends letters. `sent` is what really happened, and `faults` holds an exception for a name's next attempt."""

    def __init__(self, **options):
        self.sent, self.faults = [], {}

        @tool(**options)
        def send(to: str, body: str = "Pay.") -> str:
            """Send a letter."""
            if fault := self.faults.pop(to, None):
                raise fault
            self.sent.append(to)
            return f"sent to {to}"

        self.send = send

    def mailing(self, *names, **options):
        @workflow(**options)
        def mailing(ctx):
            results = ctx.call_all(self.send, ({"to": name} for name in names))
            return [type(each).__name__ if isinstance(each, Rejected | ToolError) else each for each in results]

        return mailing


@pytest.fixture
def post():
    return Post()


def decide(engine, decision, *names, who="ada", **answer):
    for detail in engine.pending():
        if not names or detail.shown["args"].get("to") in names:
            engine.decide(who, decision, detail, **answer)


def test_all_calls_are_asked_at_once_and_their_results_come_in_order(engine, post):
    post.faults["c"] = ToolError("No such address.")
    run = engine.run(post.mailing("a", "b", "c", "d"))
    assert (len(engine.pending()), post.sent, run.reason) == (4, [], "approval")
    decide(engine, "reject", "b", reason="Paid.")
    decide(engine, "approve")
    assert output(engine.work(run)) == ["sent to a", "Rejected", "ToolError", "sent to d"]
    assert post.sent == ["a", "d"]
