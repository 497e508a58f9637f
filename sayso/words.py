"""Numbers and lists of names, as messages spell them."""

from collections.abc import Sequence
from decimal import Decimal


def counted(count: int | Decimal, noun: str, plural: str = "") -> str:
    """As in "1 call" and "1,200 calls"."""
    return f"{Decimal(count):,f} {noun if count == 1 else plural or f'{noun}s'}"


def first_of(names: Sequence[str], most: int) -> str:
    """As in "a, b and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
