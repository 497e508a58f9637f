"""Agents whose runs go the ways that real ones do, two that make very large runs, and one for each special page."""

from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from sayso import (
    Agent,
    Budget,
    File,
    Preview,
    Retry,
    Retryable,
    Schedule,
    ToolCall,
    ToolError,
    Workspace,
    tool,
    workflow,
)

POLICIES = """
policies:
  - {name: small-refunds, tools: [refund], when: args.amount <= 50, then: allow}
  - {name: large-refunds, tools: [refund], then: ask, timeout: 30d}
  - {name: mail, tools: [send_mail], then: allow}
"""
LATER_POLICIES = f"""{POLICIES}
  - {{name: patches, tools: [apply_patch], then: ask, timeout: 30d, grants: {{calls: 20, time: 1h}}}}
  - {{name: letters, tools: [post_letter], then: allow, delay: 1h}}
"""
LEAP_DAYS = Schedule("0 0 29 2 *", overlap="allow")
ASKS = "Please refund the sofa."
# Each way, with its share of the runs.
WAYS = {
    "Where is my order?": 380,
    "Please refund the broken mug.": 300,
    ASKS: 150,
    "Compare my last five orders.": 60,
    "Is my parcel late?": 60,
    "Refund an order that is closed.": 20,
    "Something that goes wrong.": 30,
}


@tool(effect="read", retry=Retry(delay=0))
def get_order(order: str, call: ToolCall) -> dict:
    """Look up an order."""
    if order == "late" and call.attempt == 1:
        raise Retryable("The carrier did not answer.")
    return {"order": order, "customer": "Ana Ruiz", "paid": 480.0, "items": ["mug", "sofa"]}


@tool
def refund(order: str, amount: float) -> dict:
    """Refund part or all of an order."""
    if order == "closed":
        raise ToolError("This order is closed.")
    return {"refunded": amount}


@refund.preview
def _(order: str, amount: float):
    files = [File("orders.txt", b"1004", "text/plain")] * (order == "all")
    return Preview(f"Refund ${amount:.2f} on order {order}", basis=order, attachments=files)


@tool(effect="idempotent")
def send_mail(text: str) -> str:
    """Write to the customer."""
    return "sent"


def calls_for(text):
    order = next((word for word in ("late", "closed") if word in text), "1004")
    calls = [(get_order, {"order": order})]
    calls += [(get_order, {"order": str(number)}) for number in range(4)] * ("five" in text)
    calls += [(refund, {"order": order, "amount": 480 if "sofa" in text else 12})] * ("refund" in text.lower())
    return [*calls, (send_mail, {"text": "Thank you for writing."})]


async def reply(messages, info):
    at, text = max((at, p.content) for at, m in enumerate(messages) for p in m.parts if p.part_kind == "user-prompt")
    if "wrong" in text and len(messages) > at + 1:
        raise ModelHTTPError(400, "scripted", "The request is not valid.")
    calls = calls_for(text)[(len(messages) - at) // 2 :]
    return ModelResponse([ToolCallPart(calls[0][0].name, calls[0][1]) if calls else TextPart("That is done.")])


def model_agent(name):
    model, tools = FunctionModel(reply, model_name="scripted"), [get_order, refund, send_mail]
    return Agent(name, model=model, instructions="Help the customer.", tools=tools, budget=Budget(steps=20))


def workflow_agent(name):
    def follow(ctx, input: str):
        if "wrong" in input:
            raise ValueError("The request is not valid.")
        for each, args in calls_for(input):
            try:
                ctx.call(each, **args)
            except ToolError:
                continue
        return "Done"

    follow.__name__ = name
    return workflow(follow)


@workflow(budget=Budget(steps=1_000_000))
def mailing(ctx, input: int):
    """So many steps, all of them writes with two events each. The last waits for a person."""
    for number in range(input - 1):
        ctx.call(send_mail, text=f"Dear customer {number}, " + "your order is on its way. " * 8)
    ctx.call(refund, order="all", amount=900)


@workflow
def campaign(ctx, input: int):
    """A map over so many children, of which one in ten waits for a person."""
    ctx.map(invoices, ["Where is my order?" if number % 10 else ASKS for number in range(input)], concurrency=input)


@tool(effect="workspace")
def write_files(count: int, call: ToolCall) -> None:
    for number in range(count):
        with (call.workspace / f"module{number}.py").open("a") as file:
            file.write("".join(f"limit_{line} = {number + line}\n" for line in range(40)))


@tool
def apply_patch(name: str, limit: int) -> str:
    """Change a setting."""
    return "applied"


@apply_patch.preview
def _(name: str, limit: int):
    before, after = ("".join(f"limit_{line} = {line % 20 or each}\n" for line in range(200)) for each in (0, limit))
    return Preview(f"Set the limits in {name}", diff={name: (before, after)}, attachments=[NOTES])


@tool
def post_letter(text: str) -> str:
    return "posted"


@post_letter.undo
def _(text: str):
    return "recalled"


@workflow(workspace=Workspace())
def coding(ctx):
    ctx.call(write_files, count=100)
    ctx.call(write_files, count=3)
    ctx.call(apply_patch, name="settings.py", limit=5)


@workflow
def patching(ctx, input: int):
    """A batch of so many calls."""
    ctx.call_all(apply_patch, [{"name": f"module{number}.py", "limit": 5} for number in range(input)])


@workflow
def posting(ctx, input: str):
    """A call that waits out its delay."""
    ctx.call(post_letter, text=input)


@workflow(schedule=LEAP_DAYS)
def listening(ctx):
    ctx.wait_for("paid", timeout=86_400)


NOTES = File("notes.txt", b"The limits were too low.", "text/plain")
SPECIAL = [coding, patching, posting, listening]
support, billing, returns, sales = map(model_agent, ("support", "billing", "returns", "sales"))
invoices, reminders, goodwill, renewals = map(workflow_agent, ("invoices", "reminders", "goodwill", "renewals"))
AGENTS = [support, billing, returns, sales, invoices, reminders, goodwill, renewals]
