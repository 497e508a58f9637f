"""An outside service for the engine's tests. Its ledger, not Sayso's journal, says what really happened."""

from sayso import Happened, NotHappened, Preview, Rejected, Retry, ToolCall, ToolError, tool, workflow

AT_ONCE = Retry(delay=0)


class Before:
    """A fault that calls `action` before the effect."""

    def __init__(self, action):
        self.action = action


class Shop:
    def __init__(self, **options):
        self.paid = {"A1": 1000.0, "B2": 50.0}
        self.refunds = []
        self.keys = []
        self.reads = 0
        self.faults = []
        """For each attempt in turn: an exception to raise before the effect, or a function to call after it."""

        @tool(effect="read")
        def get_order(order_id: str) -> dict:
            """Look up an order."""
            self.reads += 1
            return {"id": order_id, "paid": self.paid[order_id]}

        @tool(**options)
        def refund(order_id: str, amount: float, call: ToolCall, notify: bool = True) -> dict:
            """Refund part or all of an order."""
            fault = self.faults.pop(0) if self.faults else None
            self.keys.append(call.key)
            if isinstance(fault, Before):
                fault, _ = None, fault.action(call)
            if isinstance(fault, BaseException):
                raise fault
            if refund.effect == "write" or call.key not in [key for key, *_ in self.refunds]:
                self.refunds.append((call.key, order_id, amount))
                self.paid[order_id] -= amount
            if fault:
                fault(call)
            return {"refunded": amount}

        @refund.preview
        def _(order_id: str, amount: float) -> Preview:
            paid = self.paid[order_id]
            changes = {"Paid": (paid, paid - amount)}
            return Preview(f"Refund ${amount:.2f} on order {order_id}", changes=changes, basis={order_id: paid})

        @workflow
        def goodwill(ctx, input):
            amount = input if isinstance(input, int | float) else 5
            order = ctx.call(get_order, order_id="A1")
            try:
                return ctx.call(refund, order_id=order["id"], amount=amount)
            except Rejected as no:
                return f"Rejected by {no.by}: {no.reason}"
            except ToolError as error:
                return f"{type(error).__name__}: {error}"

        self.get_order, self.refund, self.tools = get_order, refund, [get_order, refund]
        self.goodwill = goodwill

    @property
    def amounts(self):
        return [amount for *_, amount in self.refunds]

    def reconciling(self):
        @self.refund.reconcile
        def _(call: ToolCall):
            found = [amount for key, _, amount in self.refunds if key == call.key]
            return Happened({"refunded": found[0]}) if found else NotHappened()

        return self


def then_raise(call):
    raise ConnectionResetError("the answer was lost")
