"""Schemas as servers really publish them, and arguments as models really write them."""

import jsonschema_rs
import pytest

from sayso import Tool
from sayso.exceptions import InvalidValue
from sayso.schema_dialects import standardized

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))


def signature(part, **more):
    return Tool(name="t", schema={"properties": {"x": part}, **more}, function=lambda args: None).signature


@pytest.mark.parametrize("draft", [{}, {"$schema": DRAFT_4}, {"$schema": DRAFT_7}, {"$schema": "urn:own"}])
@pytest.mark.parametrize(
    ("part", "good", "bad"),
    [
        ({"minimum": 0, "exclusiveMinimum": True}, [0.1], [0]),
        ({"maximum": 5, "exclusiveMaximum": False}, [5], [6]),
        ({"exclusiveMaximum": 5}, [4], [5]),
        (
            {"required": True, "properties": {"a": TEXT | {"required": True}, "b": {"required": False}}},
            [{"a": ""}],
            [{}],
        ),
        ({"required": ["a", "a"]}, [{"a": 1}], [{}]),
        ({"pattern": r"^[\w-.]+$"}, ["a-b.c"], ["a/b", "a,b"]),
        ({"pattern": r"\A[.-\d][a-c]{,2}{x}[^]\Z"}, ["-ab{x}\n"], ["/ab{x}!", "-abc{x}!"]),
        ({"patternProperties": {r"^[\w-.]+$": TEXT}}, [{"a.b": ""}], [{"a.b": 1}]),
        (
            {"items": [TEXT, {"$ref": "#/properties/x/items/0"}], "additionalItems": False},
            [["a", "b"]],
            [["a", 1], [""] * 3],
        ),
        (TEXT | {"nullable": True, "enum": ["a"]}, [None, "a"], ["b"]),
        ({"allOf": [TEXT], "nullable": True}, [None, "a"], [1]),
        ({"type": "STRING", "description": None, "examples": "a", "$id": "#/properties/x"}, ["a"], [1]),
        ({"type": "dict", "properties": []}, [{}], [1]),
        (
            {"properties": {"nullable": True, "required": TEXT, "type": {"enum": ["int"]}}},
            [{"type": "int"}],
            [{"required": 1}],
        ),
        ({"format": "uri"}, ["https://de.wikipedia.org/wiki/Köln", "https://a.example/?f[]=1|2"], ["Köln", "a: b"]),
        ({"format": "date-time"}, ["2026-03-01T10:00:00", "2026-03-01 10:00:00+01:00"], ["2026-02-30T10:00:00", "now"]),
        ({"format": "time"}, ["10:00:00"], ["25:00:00"]),
        ({"format": "email"}, ["zoë@example.com"], ["zoë"]),
        ({"format": "hostname"}, ["db_1.example.com", "köln.example"], ["a b"]),
        ({"format": "duration"}, ["PT0.5S"], ["soon"]),
    ],
)
def test_a_schema_is_read_as_its_author_meant(part, good, bad, draft):
    checked = signature(part, **draft)
    jsonschema_rs.meta.validate(checked.schema)  # Providers refuse a request with a schema that is not valid.
    assert standardized(checked.schema) == checked.schema
    for value in good:
        assert checked.validate({"x": value}) == {"x": value}
    for value in bad:
        with pytest.raises(InvalidValue):
            checked.validate({"x": value})


def test_a_standard_schema_reaches_the_model_as_it_was_written():
    part = {"type": ["string", "null"], "default": None, "pattern": "^a{2}$"}
    assert signature(part, **{"$schema": DRAFT_7}).schema == {
        "type": "object",
        "properties": {"x": part},
        "$schema": DRAFT_7,
    }


@pytest.mark.parametrize(
    ("part", "given", "expected"),
    [
        (WHOLE, "1", 1),
        ({"type": "number"}, "1.5", 1.5),
        ({"type": "number"}, "9007199254740993", 9007199254740993),
        ({"type": "boolean"}, "false", False),
        ({"anyOf": [WHOLE, {"type": "null"}]}, "0", 0),
        ({"items": {"additionalProperties": WHOLE}}, [{"7": "1", "007": "2"}], [{"7": 1, "007": 2}]),
        (
            {"properties": {"id": {"type": ["string", "integer"]}, "n": WHOLE}},
            {"id": "1", "n": "1"},
            {"id": "1", "n": 1},
        ),
    ],
)
def test_text_is_coerced_where_the_schema_takes_no_text(part, given, expected):
    assert repr(signature(part).validate({"x": given})) == repr({"x": expected})


@pytest.mark.parametrize(
    ("part", "given"), [(WHOLE, "1.5"), (WHOLE | {"maximum": 5}, "6"), ({"type": "number"}, "nan"), (TEXT, 1)]
)
def test_coercion_lets_no_wrong_value_through(part, given):
    with pytest.raises(InvalidValue):
        signature(part).validate({"x": given})
