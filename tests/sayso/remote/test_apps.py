from __future__ import annotations

import asyncio
import enum
import json
import threading
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import httpx
import pytest
from pydantic import BaseModel, Field
from sayso_client import serving
from sayso_client.serving import Call, Happened, NotHappened, Preview, Tools
from starlette.applications import Starlette
from starlette.routing import Route

from sayso import Breaker, Retry, ToolCall, ToolError, Unverified, codec, tool, workflow
from sayso.exceptions import DefinitionError
from sayso.remote.http import RemoteFailure
from tests.support.applications import KEY, App, Threaded, signed
from tests.support.engine import ALLOW_ALL, events, output


class Tone(enum.Enum):
    KIND = "kind"
    FIRM = "firm"


@dataclass
class Line:
    price: Decimal


class Address(BaseModel):
    city: str


def bill(
    amount: Decimal, due: date, lines: list[Line], to: Address, tone: Tone = Tone.KIND, json: int = Field(1, gt=0)
):
    """Send a bill."""
    return [amount, repr([due, lines, to, tone, json])]


BILL = {"amount": "1", "due": "2027-01-04", "lines": [{"price": 19.99}], "to": {"city": "Oslo"}}


@pytest.fixture
def app():
    app = App()
    yield app
    app.close()


def attempt(listed, **args):
    return asyncio.run(listed.invoke(args, ToolCall(key="k-1")))


def test_schema_and_description_are_those_of_a_hosted_tool(app):
    app.tools.tool(bill)
    [listed], hosted = app.listed(), tool(bill)
    assert (listed.schema, listed.description, listed.effect) == (hosted.schema, "Send a bill.", "write")


def test_arguments_arrive_as_their_types_and_a_decimal_keeps_its_digits(app):
    app.tools.tool(bill)
    amount, others = attempt(app.listed()["bill"], **BILL | {"amount": codec.loads("12345678901234567890.12")})
    assert amount == "12345678901234567890.12"
    assert others == repr([date(2027, 1, 4), [Line(Decimal("19.99"))], Address(city="Oslo"), Tone.KIND, 1])


def test_bad_arguments_are_refused_before_the_function_runs(app):
    app.tools.tool(bill)
    with pytest.raises(ToolError, match=r"do not fit bill: due: .*; cc: Extra"):
        attempt(app.listed()["bill"], **BILL | {"due": "soon", "cc": "x"})


def test_the_call_is_not_in_the_schema_and_the_function_stays_callable(app):
    @app.tools.tool
    async def pay(amount: int, /, call: Call | None = None):
        return [amount, call and call.key]

    listed = app.listed(prefix="shop_")["pay"]
    assert (listed.name, list(listed.schema["properties"])) == ("shop_pay", ["amount"])
    assert (attempt(listed, amount=5), asyncio.run(pay(5))) == ([5, "k-1"], [5, None])


def test_options_travel_in_the_listing(app):
    same = {"effect": "idempotent", "timeout": 5, "reversible": True, "untrusted": True, "dedupe_window": 9}
    same["max_parallel"] = 2
    app.tools.tool(retry=serving.Retry(5), breaker=serving.Breaker(2), secret="to", key="due", **same)(bill)
    [listed] = app.listed()
    assert {name: getattr(listed, name) for name in same} == same
    assert (listed.retry, listed.breaker, listed.secret, listed.key(BILL)) == (
        Retry(5),
        Breaker(2),
        ("to",),
        BILL["due"],
    )


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"efect": "read"}, "Did you mean 'effect'"),
        ({"effect": "Read"}, "Did you mean 'read'"),
        ({"secret": ["amuont"]}, "Did you mean 'amount'"),
        ({"key": lambda args: args["due"]}, "key must name one or more arguments"),
        ({"timeout": "5"}, "timeout must be a number"),
        ({"retry": 3}, "retry must be like Retry"),
        ({"untrusted": "no"}, "True or False"),
        ({"max_parallel": 0}, "from 1 to 64"),
        ({"polls": True}, 'needs effect="read"'),
        ({"name": "a bill"}, "cannot be the name of a tool"),
    ],
)
def test_a_wrong_option_fails_at_import(options, said):
    with pytest.raises(TypeError, match=said):
        Tools(KEY).tool(**options)(bill)


def test_a_function_or_a_hook_that_cannot_be_served_fails_at_import():
    def opaque(lock: threading.Thread): ...

    tools = Tools(KEY)
    with pytest.raises(TypeError, match="'lock' has no JSON schema"):
        tools.tool(opaque)
    with pytest.raises(TypeError, match="as in `call: Call`"):
        tools.tool(name="bare")(lambda call: None)
    with pytest.raises(TypeError, match="Did you mean 'amount'"):
        tools.tool(bill).preview(lambda amuont: None)


def test_preview_reconcile_and_business_key_work_through_a_crash(app, engine):
    paid = {}

    @app.tools.tool(key="order")
    def pay(order: str, amount: Decimal, call: Call) -> Decimal:
        return paid.setdefault(call.key, amount)

    pay.preview(lambda amount: Preview(f"Pay {amount:.2f}", basis=amount, diff={Path("due"): ("0.10", None)}))
    pay.reconcile(lambda call: Happened(paid[call.key]) if call.key in paid else NotHappened())
    shop = app.listed()
    payer = workflow(lambda ctx: ctx.call(shop["pay"], order="A", amount=Decimal("0.10")), name="payer")
    run = engine.run(payer)
    assert events(run, "approval.opened")[0].data["preview"]["summary"] == "Pay 0.10"
    assert events(run, "approval.opened")[0].data["preview"]["diff"] == {"due": ["0.10", None]}
    engine.decide("abe", "approve")
    engine.crash("after:tool")
    assert output(engine.work(run)) == output(engine.run(payer, policies=ALLOW_ALL)) == "0.10"
    assert list(paid.values()) == [Decimal("0.10")]


def test_reads_reach_the_application_side_by_side(engine):
    barrier = threading.Barrier(3)

    def look(page: int) -> int:
        barrier.wait(30)
        return page

    with closing(App(Threaded)) as app:
        app.tools.tool(effect="read", retry=serving.Retry(1))(look)
        [listed] = app.listed()
        reader = workflow(lambda ctx: ctx.call_all(listed, [{"page": page} for page in range(3)]), name="reader")
        assert output(engine.run(reader)) == [0, 1, 2]


def fails_while_read():
    yield 1
    raise serving.ToolError("Too late to say so.")


@pytest.mark.parametrize(
    ("effect", "returned", "raised"),
    [("write", object, Unverified), ("read", object, ToolError), ("write", fails_while_read, RemoteFailure)],
)
def test_a_write_whose_result_cannot_be_sent_never_reads_as_nothing_happened(app, effect, returned, raised):
    app.tools.tool(name="pay", effect=effect)(lambda: {"made": returned()})
    with pytest.raises(raised) as caught:
        attempt(app.listed()["pay"])
    assert caught.type is raised


def test_a_result_that_does_not_fit_its_annotation_is_kept_and_unverified(app):
    @app.tools.tool
    def pay() -> int:
        return "paid"

    with pytest.raises(Unverified, match="does not fit its return type") as caught:
        attempt(app.listed()["pay"])
    assert caught.value.result == "paid"


ENTRY = {"name": "pay", "schema": {"properties": {"to": {}}}}


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        (None, "it must be like"),
        ([], "it has no tools"),
        ([ENTRY, ENTRY], "two tools named 'pay'"),
        ([{"schema": {}}], "None cannot be the name"),
        ([{"name": "pay"}], "schema must be"),
        ([ENTRY | {"schema": {"properties": {"to": {"minimum": []}}}}], "not valid JSON Schema"),
        ([ENTRY | {"description": "\0"}], "NUL"),
        ([ENTRY | {"description": "\ud800"}], "surrogate|not JSON"),
        ([ENTRY | {"effect": "read"}], "no option 'effect'"),
        ([ENTRY | {"hooks": ["preveiw"]}], "Did you mean 'preview'"),
        ([ENTRY | {"options": {"effect": ["read"]}}], "is not an effect"),
        ([ENTRY | {"options": {"retry": {"tries": 2}}}], "no option 'tries'"),
        ([ENTRY | {"options": {"key": ["too"]}}], "key names 'too'"),
        ([ENTRY | {"options": {"fallback": "other"}}], "fallback must be"),
        ([ENTRY] * 1001, "more than 1,000"),
    ],
)
def test_a_listing_that_is_not_valid_is_refused_with_the_cause(app, entries, said):
    app.answer(json.dumps({"tools": entries}).encode())
    with pytest.raises(DefinitionError, match=rf"The listing of \S+ is not valid: .*({said})"):
        app.listed()


def test_a_wrong_key_and_a_sign_in_page_are_explained(app):
    with pytest.raises(DefinitionError, match="the same signing key"):
        app.listed(signing_key="another key, as long")
    app.answer(b"<form>", media_type="text/html")
    with pytest.raises(DefinitionError, match="no sign-in page"):
        app.listed()


def test_a_listing_file_stands_in_for_an_application_that_is_not_running(app, tmp_path):
    app.tools.tool(bill)
    (file := tmp_path / "listing.json").write_text(json.dumps(app.tools.listing()))
    app.close()
    assert [each.name for each in app.listed(listing_file=file, only="bill")] == ["bill"]


def over_asgi(application, *requests):
    async def send_all():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(application), base_url="http://127.0.0.1") as client:
            return await asyncio.gather(*(client.post("/sayso/", **each) for each in requests))

    return asyncio.run(send_all())


def test_a_plain_function_does_not_block_the_loop_of_an_asgi_application():
    tools, released = Tools(KEY), threading.Event()
    tools.tool(name="wait")(lambda: released.wait(20))

    @tools.tool
    async def release():
        released.set()

    answers = over_asgi(Starlette(routes=[Route("/sayso/", tools.asgi)]), signed("wait"), signed("release"))
    assert [each.json() for each in answers] == [True, None]


def test_a_body_past_the_limit_is_refused_without_reading_the_rest():
    async def endless():
        while True:
            yield b" " * 2**20

    assert over_asgi(Tools(KEY).asgi, {"content": endless()})[0].status_code == 413


@pytest.mark.parametrize(("amount", "is_allowed"), [(30, True), ("30.00", True), ("480", False), ("4_80", False)])
def test_a_policy_reads_a_decimal_however_it_is_spelled(app, engine, amount, is_allowed):
    paid = []

    @app.tools.tool
    def pay(amount: Decimal):
        paid.append(amount)

    [listed] = app.listed()
    small = "policies: [{name: small, tools: [pay], when: 'args.amount <= 50', then: allow}]"
    engine.run(workflow(lambda ctx: ctx.call(listed, amount=amount), name="payer"), policies=small)
    assert paid == [30] * is_allowed
