from decimal import Decimal

import pytest

from approvals.grants.bounds import Bounds, share_of
from sayso import codec

UP_TO_ONE = Bounds("pay", 20, total={"amount": Decimal(1)})
DECIMAL = {"properties": {"amount": {"anyOf": [{"type": "number"}, {"type": "string"}]}}}


@pytest.mark.parametrize("amount", [-0.01, float("nan"), float("inf"), True, "0.5", None, [0.5], {"value": 0.5}, 1.01])
def test_only_a_finite_number_within_the_total_is_covered(amount):
    assert share_of(UP_TO_ONE, "pay", {"amount": amount}, {}, []) is None


@pytest.mark.parametrize("digits", ["-1", "NaN", "sNaN", "Infinity", "1e999999", "lots"])
def test_the_text_of_a_decimal_is_held_to_the_same(digits):
    assert share_of(UP_TO_ONE, "pay", {"amount": digits}, DECIMAL, []) is None


def test_a_call_without_the_amount_or_of_another_tool_is_not_covered():
    assert share_of(UP_TO_ONE, "pay", {}, {}, []) is None
    assert share_of(UP_TO_ONE, "wire", {"amount": 1}, {}, []) is None


def test_amounts_add_up_exactly():
    bounds, used = Bounds("pay", 20, total={"amount": Decimal("0.3")}), [{"amount": Decimal("0.1")}]
    assert share_of(bounds, "pay", {"amount": 0.2}, {}, used) == {"amount": Decimal("0.2")}
    assert share_of(bounds, "pay", codec.loads('{"amount": 0.20000000000000000001}'), {}, used) is None
    assert share_of(UP_TO_ONE, "pay", {"amount": "1e-900"}, DECIMAL, [{"amount": Decimal(1)}]) is None


@pytest.mark.parametrize(
    ("approved", "later", "is_same"),
    [(5, 5.0, True), (1, True, False), (5, "5", False), ("a", "A", False), ([1, 2], [2, 1], False),
     ({"a": [0]}, {"a": [False]}, False), ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True), (None, "", False)],
)  # fmt: skip
def test_an_argument_that_must_stay_the_same_is_compared_strictly(approved, later, is_same):
    assert (share_of(Bounds("pay", 1, same={"to": approved}), "pay", {"to": later}, {}, []) is not None) == is_same


def test_a_missing_argument_is_not_the_same_as_null():
    assert share_of(Bounds("pay", 1, same={"to": None}), "pay", {}, {}, []) is None
