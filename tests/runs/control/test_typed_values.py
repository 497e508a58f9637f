"""A result that someone types reaches the agent as the type that the tool returns."""

from datetime import date
from decimal import Decimal

import pytest

from runs.control.typed_values import typed_input, typed_result
from sayso import Agent, tool, workflow
from sayso.exceptions import Invalid
from tests.support.engine import ALLOW_ALL, Script, output


def paying(returns):
    def pay():
        raise ConnectionError

    pay.__annotations__ = {} if returns is ... else {"return": returns}
    paid = tool(pay)

    @workflow
    def payer(ctx):
        return repr(ctx.call(paid))

    return payer, Agent("support", model=Script("Hello.").model, tools=[paid])


def test_what_is_typed_under_it_happened_reaches_a_str_tools_workflow_as_text(engine, signed_in):
    run = engine.run(paying(str)[0], policies=ALLOW_ALL)
    address = engine.pending()[0].approval.get_absolute_url()
    signed_in("opal").post(address, {"decision": "happened", "result": " 48213.10 "})
    assert output(engine.work(run)) == "'48213.10'"


READINGS = [
    *[(str, text, text) for text in ("48213", "007", "12e3", "true", "null", "NaN", "[urgent] sent", '{"a": 1}')],
    (str, '"re_1"', "re_1"),
    (str, "Line 1\r\nLine 2", "Line 1\nLine 2"),
    (str | None, "48213.10", "48213.10"),
    (str | None, "null", None),
    (int | str, "007", "007"),
    (int | str, "7", 7),
    (int, "1,000", 1000),
    (float, "45.50", 45.5),
    (float | None, "$1,045.50", 1045.5),
    (Decimal, "48213.10", "48213.10"),
    (Decimal, "45,50 €", "45.50"),
    (bool, "Yes", True),
    (date, "2026-03-01", "2026-03-01"),
    (dict, '{"id": 7}', {"id": 7}),
    (None, "re_1", "re_1"),
    (..., "7", 7),
    (..., "re_1", "re_1"),
]


def test_a_result_is_read_as_the_tools_return_type(engine):
    for returns, text, expected in READINGS:
        engine.load(*paying(returns))
        assert repr(typed_result("payer", "pay", text)) == repr(expected), (returns, text)


@pytest.mark.parametrize(
    ("returns", "text", "words"),
    [(dict, "re_1", "not what pay returns"), (..., "48213.10", "can be a number or text")],
)
def test_a_doubtful_result_is_refused_for_a_workflow_and_is_text_for_a_model(engine, returns, text, words):
    engine.load(*paying(returns))
    with pytest.raises(Invalid, match=words):
        typed_result("payer", "pay", text)
    assert typed_result("support", "pay", text) == text


def test_an_input_is_read_as_the_workflows_input_type(engine):
    @workflow
    def look_up(ctx, input: str | None): ...

    engine.load(look_up)
    assert typed_input("look_up", "48213.10") == "48213.10"
