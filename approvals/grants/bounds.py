"""What a grant covers, as plain functions of a call's arguments. Nothing here reads a database or a clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Decimal, InvalidOperation, localcontext
from typing import Any

from approvals.policies.conditions.values import alternatives, types

Amounts = Mapping[str, Decimal]
"""What one call adds to each of a grant's totals, by argument."""


@dataclass(frozen=True)
class Bounds:
    """The calls that a grant lets through. The approved call itself is not among them."""

    tool: str
    calls: int
    same: Mapping[str, Any] = field(default_factory=dict)
    """The arguments that must keep the approved values."""
    total: Amounts = field(default_factory=dict)
    """The most that each of these arguments may add up to."""


def share_of(
    bounds: Bounds, tool: str, args: Mapping[str, Any], schema: dict[str, Any], used: Sequence[Amounts]
) -> Amounts | None:
    """Return what a call would take from a grant, or None if the grant does not cover it.

    `used` has the share of each call that it has let through. A share is empty if the grant has no totals.
    """
    if tool != bounds.tool or not all(name in args and _is_same(args[name], v) for name, v in bounds.same.items()):
        return None
    share = {name: amount for name in bounds.total if (amount := amount_in(args, name, schema)) is not None}
    return share if len(share) == len(bounds.total) and has_room(bounds, share, used) else None


def has_room(bounds: Bounds, share: Amounts, used: Sequence[Amounts]) -> bool:
    """Check whether one more call, with this share, keeps a grant within its count and its totals."""
    if len(used) >= bounds.calls or any(share[name] > most for name, most in bounds.total.items()):
        return False
    return all(total_of(name, [*used, share]) <= most for name, most in bounds.total.items())


def total_of(name: str, used: Sequence[Amounts]) -> Decimal:
    """Add up one argument's amounts. Any rounding is upwards, so that no amount is too small to count."""
    with localcontext(prec=400, rounding=ROUND_CEILING):
        return sum((each[name] for each in used), Decimal(0))


def amount_in(args: Mapping[str, Any], name: str, schema: dict[str, Any]) -> Decimal | None:
    """Return an argument as an amount to add up, or None unless it is a finite number that is not negative."""
    value = args.get(name)
    if isinstance(value, str):  # A decimal travels as text, and only the schema says that it is a number.
        described = [each.get("properties", {}).get(name) for each in alternatives([schema], schema)]
        return as_amount(value) if "number" in types(alternatives(described, schema)) else None
    return as_amount(value)


def as_amount(value: Any) -> Decimal | None:
    """Return a number, or its digits, as an exact amount. None if it is anything else, negative or not finite."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    try:
        amount = Decimal(repr(value) if isinstance(value, float) else value)
    except InvalidOperation:
        return None
    return amount.copy_abs() if amount.is_finite() and amount >= 0 else None


def _is_same(one: Any, other: Any) -> bool:
    """Check whether two values are the same JSON. 5 is 5.0, but neither is "5", and true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if type(one) is not bool and type(other) is not bool and all(isinstance(v, int | float) for v in (one, other)):
        return Decimal(repr(one)) == Decimal(repr(other))
    return type(one) is type(other) and bool(one == other)
