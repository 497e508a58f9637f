"""A tool that sends letters, for the tests of batches and of changed code."""

from approvals.gate import BACKENDS
from runs.control import operating
from sayso import Rejected, ToolError, tool, workflow


class Post:
    """Sends letters. `sent` is what really happened, and `faults` holds an exception for a name's next attempt."""

    def __init__(self, **options):
        self.sent, self.bodies, self.faults = [], [], {}

        @tool(**options)
        def send(to: str, body: str = "Pay.") -> str:
            """Send a letter."""
            if fault := self.faults.pop(to, None):
                raise fault
            self.sent.append(to)
            self.bodies.append(body)
            return f"sent to {to}"

        self.send = send

    def mailing(self, *names, **options):
        @workflow(**options)
        def mailing(ctx):
            results = ctx.call_all(self.send, ({"to": name} for name in names))
            return [type(each).__name__ if isinstance(each, Rejected | ToolError) else each for each in results]

        return mailing


def decide(engine, decision, *names, who="ada", **answer):
    """Decide the pending letters to these names, or else all of them."""
    for detail in engine.pending():
        if not names or detail.shown["args"].get("to") in names:
            engine.decide(who, decision, detail, **answer)


def resume(engine, run, **how):
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(**how), BACKENDS)
    return engine.work(run)
