import pytest
from pydantic import BaseModel, model_validator

from sayso import tool
from sayso.exceptions import InvalidValue


class Payment(BaseModel):
    amount: int

    @model_validator(mode="before")
    @classmethod
    def in_cents(cls, given):
        given["amount"] *= 100
        return given


def test_a_validator_that_changes_its_input_in_place_cannot_run_more_than_was_judged():
    @tool
    def pay(payment: Payment) -> None:
        """Pay."""

    asked = {"payment": {"amount": 5}}
    with pytest.raises(InvalidValue, match="changes it at every validation"):
        pay.signature.validate(asked)
    assert asked == {"payment": {"amount": 5}}
