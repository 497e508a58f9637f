"""Numbers and lists of names as messages spell them, and text as it is compared."""

import unicodedata
from collections.abc import Sequence
from decimal import Decimal


def counted(count: int | Decimal, noun: str, plural: str = "") -> str:
    """As in "1 call" and "1,200 calls"."""
    return f"{Decimal(count):,f} {noun if count == 1 else plural or f'{noun}s'}"


def first_of(names: Sequence[str], most: int) -> str:
    """As in "a, b and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def composed(text: str) -> str:
    """The text in Unicode's form NFC, in which "ë" is one code point however it was typed."""
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """The text without its letter case, spacing, invisible characters and Unicode variants, for a loose comparison."""
    if not text.isascii():
        visible = "".join(each for each in text if unicodedata.category(each) != "Cf")
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", visible).casefold())
    return " ".join(text.casefold().split())
