import json
import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from jsonschema_rs import ValidationErrorKind, validator_for
from pydantic import AfterValidator, BaseModel, EmailStr, Field
from pydantic_core import PydanticCustomError
from pydantic_core._pydantic_core import list_all_errors

from sayso.exceptions import InvalidValue
from sayso.problems import json_problem, pydantic_problem
from sayso.schemas import Annotation, Schema

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
KEYWORDS = [
    (WHOLE, 2.5, "must be a whole number"),
    ({"type": ["null", "string"]}, 1, "must be text or empty"),
    ({"minimum": 1}, 0, "must be 1 or more"),
    ({"maximum": 500.0}, 501, "must be 500 or less"),
    ({"exclusiveMinimum": 0}, 0, "must be more than 0"),
    ({"exclusiveMaximum": 0.5}, 1, "must be less than 0.5"),
    ({"multipleOf": 5}, 7, "must be a multiple of 5"),
    ({"minLength": 1}, "", "cannot be empty"),
    ({"maxLength": 2}, "abc", "may have at most 2 characters"),
    ({"pattern": "^A"}, "B", "is not written in the way that is needed here, which is the pattern ^A"),
    ({"format": "date"}, "soon", "must be a date, like 2030-03-31"),
    ({"enum": ["a", "b", 3]}, "c", "must be 'a', 'b' or 3"),
    ({"const": True}, False, "must be true"),
    ({"minItems": 2}, [], "must have at least 2 items"),
    ({"maxItems": 1}, [1, 2], "may have at most 1 item"),
    ({"uniqueItems": True}, [1, 1], "has the same item more than once"),
    ({"contains": TEXT}, [1], "must have an item of the kind that is asked for"),
    ({"contains": TEXT, "minContains": 2}, ["a"], "must have at least 2 items of the kind that is asked for"),
    ({"contains": TEXT, "maxContains": 1}, ["a", "b"], "may have at most 1 item of that kind"),
    ({"prefixItems": [TEXT], "unevaluatedItems": False}, ["a", 1], "has more items than are expected"),
    (DRAFT_7 | {"items": [TEXT], "additionalItems": False}, ["a", 1], "may have at most 1 item"),
    ({"minProperties": 2}, {}, "must have at least 2 named values"),
    ({"maxProperties": 1}, {"a": 1, "b": 2}, "may have at most 1 named value"),
    ({"required": ["a", "b"]}, {}, "a: is missing; b: is missing"),
    ({"dependentRequired": {"a": ["b"]}}, {"a": 1}, "b: is missing"),
    ({"properties": {"a": {}}, "additionalProperties": False}, {"b": 1}, "b: is not expected here"),
    ({"unevaluatedProperties": False}, {"b": 1}, "b: is not expected here"),
    ({"properties": {"a": False}}, {"a": 1}, "a: is not expected here"),
    ({"propertyNames": {"maxLength": 1}}, {"ab": 1}, "has a name that may have at most 1 character"),
    ({"not": WHOLE}, 1, "has a value that is ruled out here"),
    ({"anyOf": [TEXT, WHOLE]}, [], "must be text or a whole number"),
    ({"oneOf": [{"const": "a"}, {"const": "b"}]}, "c", "must be 'a' or 'b'"),
    ({"oneOf": [WHOLE, {"minimum": 0}]}, 1,
     "fits more than one of the forms that are accepted here, and must fit only one"),
    ({"anyOf": [{"required": ["iban"]}, {"required": ["card"]}]}, {},
     "fits none of the forms that are accepted here: iban is missing, or card is missing"),
    (DRAFT_7 | {"contentEncoding": "base64"}, "?", "is not in a form that is accepted here"),
    (DRAFT_7 | {"contentMediaType": "application/json"}, "{", "is not in a form that is accepted here"),
]  # fmt: skip
# These are faults of a schema or of the validator, and get the sentence for whatever has none of its own.
NOT_KEYWORDS = {"BacktrackLimitExceeded", "Custom", "FromUtf8", "Referencing", "RegexEngineFailure"}


@pytest.mark.parametrize(("schema", "value", "said"), KEYWORDS)
def test_each_schema_keyword_has_a_plain_sentence(schema, value, said):
    assert str(InvalidValue(Schema(schema).problems(value))) == said


def test_no_keyword_that_the_validator_knows_is_left_out():
    met = {
        type(each.kind)
        for schema, value, _ in KEYWORDS
        for each in validator_for(schema, validate_formats=True).iter_errors(value)
    }
    kinds = {name: kind for name, kind in vars(ValidationErrorKind).items() if isinstance(kind, type)}
    assert {name for name, kind in kinds.items() if kind not in met} <= NOT_KEYWORDS
    assert len(kinds) > 25


def test_none_of_pydantic_s_errors_keeps_its_wording():
    for known in list_all_errors():
        error = {"type": known["type"], "msg": known["example_message_python"], "ctx": known["example_context"] or {}}
        said = pydantic_problem(error)
        assert not re.search(r"Input|should|valid |instance|Value error|Assertion", said), known["type"]
        assert said != error["msg"]


def refuse(error):
    def validator(value):
        raise error

    return Annotated[str, AfterValidator(validator)]


class Leg(BaseModel):
    day: date
    seats: int | list[int] = 1


@pytest.mark.parametrize(
    ("annotation", "value", "said"),
    [
        (int, 2.5, "must be a whole number"),
        (Annotated[float, Field(le=500)], 501, "must be 500 or less"),
        (Annotated[Decimal, Field(decimal_places=2)], "1.234", "may have at most 2 digits after the decimal point"),
        (Literal["a", "b"], "c", "must be 'a' or 'b'"),
        (EmailStr, "ann", "must be an email address, like ann@example.com"),
        (list[Leg], [{"seats": "x"}], "0.day: is missing; 0.seats: must be a whole number, or must be a list"),
        (refuse(ValueError("is out of stock")), "a", "is out of stock"),
        (refuse(PydanticCustomError("stock", "is sold out")), "a", "is sold out"),
    ],
)
def test_an_annotation_s_problems_are_in_the_same_words_or_its_author_s(annotation, value, said):
    with pytest.raises(InvalidValue) as refusal:
        Annotation(annotation).validate(value)
    assert str(refusal.value) == said


@pytest.mark.parametrize(
    ("typed", "said"),
    [("{oops", "line 1, character 2: a name in double quotes should come next"),
     ('{"a": 1\n"b": 2}', "line 2, character 1: a comma or a closing bracket is missing"),
     ('["a', "line 1, character 2: this text has no closing quote")],
)  # fmt: skip
def test_a_slip_in_json_is_placed_and_explained(typed, said):
    with pytest.raises(json.JSONDecodeError) as slip:
        json.loads(typed)
    assert json_problem(slip.value) == f"is not valid JSON at {said}"
