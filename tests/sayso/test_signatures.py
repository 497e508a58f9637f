from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, EmailStr, Field

from sayso import Tool, ToolCall, tool
from sayso.exceptions import InvalidValue

Email = Annotated[str, Field(json_schema_extra={"format": "email"})]
Size = Enum("Size", {"SMALL": "s"})


class Person(BaseModel):
    email: Email | None = None


def taking(kind):
    def function(value: kind) -> None: ...

    return tool(function).signature


@pytest.mark.parametrize(
    ("kind", "given", "shown", "passed"),
    [
        (int, "7", 7, 7),
        (Decimal, 0.1, "0.1", Decimal("0.1")),
        (date, "2030-01-02", "2030-01-02", date(2030, 1, 2)),
        (datetime, "2030-01-02 03:04", "2030-01-02T03:04:00", datetime.fromisoformat("2030-01-02T03:04")),
        (Size, "s", "s", Size.SMALL),
        (set[int], [1, 1], [1], {1}),
        (Person, {"age": 9}, {"email": None}, Person()),
        (dict, {"day": date(2030, 1, 2)}, {"day": "2030-01-02"}, {"day": "2030-01-02"}),
    ],
)
def test_what_is_shown_is_what_is_passed(kind, given, shown, passed):
    signature = taking(kind)
    assert signature.validate({"value": given}) == {"value": shown}
    assert signature.values({"value": shown}) == {"value": passed}


@pytest.mark.parametrize(
    ("kind", "given", "place", "problem"),
    [
        (EmailStr, "ana", "value", "email"),
        (Email, "ana", "value", "email"),
        (Email, "ana" * 200, "value", "email"),
        (Email | None, "ana", "value", "email"),
        (list[Person], [{"email": "ana"}], "value.0.email", "email"),
        (int, 1.5, "value", "a whole number"),
        (float, "inf", "value", "finite"),
        (Decimal, "NaN", "value", "finite"),
        (dict, {"a": float("nan")}, "value.a", "finite"),
        (bytes, b"\xff", "", "JSON"),
        (Literal["a"], "b", "value", "'a'"),
        (Annotated[int, AfterValidator(lambda cents: cents * 100)], 5, "value", "changes it at every validation"),
        (Annotated[int, AfterValidator(lambda number: 1 / number)], 0, "", "ZeroDivisionError"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_value_is_refused_at_its_place(kind, given, place, problem):
    with pytest.raises(InvalidValue) as raised:
        taking(kind).validate({"value": given})
    assert problem in raised.value.problems[place]


def test_a_parameter_may_have_any_name_and_a_field_for_a_default():
    @tool
    def query(schema: str, /, json: int = Field(3, gt=0), *, model_config: bool = True, op: ToolCall) -> list:
        return [schema, json, model_config, op.key]

    values = query.signature.values(query.signature.validate({"schema": "s"}))
    assert query.invoke(values, ToolCall(key="k")) == ["s", 3, True, "k"]


def test_a_schema_checks_formats_and_fills_nested_defaults():
    line = {"type": "object", "properties": {"count": {"default": 1}}}
    properties = {"to": {"format": "email"}, "lines": {"items": {"$ref": "#/$defs/line"}}}
    signature = Tool(
        name="post", schema={"properties": properties, "$defs": {"line": line}}, function=lambda args: None
    ).signature
    assert signature.validate({"lines": [{}]}) == {"lines": [{"count": 1}]}
    with pytest.raises(InvalidValue, match=r"to: .*email"):
        signature.validate({"to": "ana"})
