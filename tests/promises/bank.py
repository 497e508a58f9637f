"""A bank whose payments can be reversed. Its ledger, not Sayso's journal, says what reached it and when."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from runs import clock
from sayso import Rejected, Retry, ToolCall, ToolError, tool, workflow


@dataclass
class Request:
    """A payment or a reversal that reached the bank."""

    place: int
    key: str
    run: str
    amount: int
    reverses: str
    at: datetime
    took_effect: bool = False


class Bank:
    """Its agent `clerk` takes a list of things to do: an amount, amounts to pay at once, a child's list, or a word."""

    def __init__(self):
        self.requests, self.faults = [], []
        self.proposed_at = {}
        """When each payment was first previewed, which no window can precede."""
        self.grants = {}
        """What people have granted, by id."""
        self.readings = {}
        """For each reading of mail: its run, the grants given before it, and the next request's place."""
        self._checked = set()

        @tool(retry=Retry(delay=0), breaker=None)
        def pay(amount: int, call: ToolCall):
            self._receive(call, amount)

        @pay.preview
        def _(call: ToolCall):
            self.proposed_at.setdefault(call.key, clock.reading())
            return "Pay"

        @pay.undo
        def _(amount, call: ToolCall):
            self._receive(call, amount)

        @tool(effect="read", untrusted=True)
        def read_mail(call: ToolCall):
            return [call.key, call.run_id, list(self.grants)]

        @tool(effect="read")
        def check(call: ToolCall):
            """Fails the first time, so that its run fails and can be resumed."""
            if call.key not in self._checked:
                self._checked.add(call.key)
                raise ToolError("Not yet.")

        @workflow
        def clerk(ctx, jobs):
            for job in jobs:
                if job == "fail":
                    ctx.call(check)
                    continue
                with suppress(Rejected, ToolError):
                    if job == "read":
                        key, run, grants = ctx.call(read_mail)
                        self.readings.setdefault(key, (run, grants, len(self.requests)))
                    elif job == "nap":
                        ctx.sleep(40)
                    elif job == "undo":
                        ctx.undo()
                    elif isinstance(job, dict):
                        ctx.delegate("clerk", job["child"])
                    elif isinstance(job, list):
                        ctx.call_all(pay, [{"amount": each} for each in job])
                    else:
                        ctx.call(pay, amount=job)

        self.clerk = clerk

    def _receive(self, call, amount):
        request = Request(len(self.requests), call.key, call.run_id, amount, call.undoes, clock.reading())
        self.requests.append(request)
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, Exception):
            raise fault
        request.took_effect = True
        if fault:
            fault(call)

    @property
    def effects(self):
        return [each for each in self.requests if each.took_effect]
