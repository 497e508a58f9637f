"""Words for messages, and text made fit to compare or to show."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal


def counted(count: int | Decimal, noun: str, plural: str = "") -> str:
    """Return a count with its noun, as in "1 call" and "1,200 calls"."""
    return f"{Decimal(count):,f} {noun if count == 1 else plural or f'{noun}s'}"


def first_of(names: Sequence[str], most: int) -> str:
    """List the first few names, as in "a, b and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def composed(text: str) -> str:
    """Return the text in Unicode's form NFC, in which "ë" is one code point however it was typed."""
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """Return the text without letter case, spacing, invisible characters or Unicode variants, to compare loosely."""
    if not text.isascii():
        visible = "".join(each for each in text if unicodedata.category(each) != "Cf")
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", visible).casefold())
    return " ".join(text.casefold().split())


# Making users' and models' text safe to show: characters that hide, reorder or command are spelled out.

# Controls other than tab and line breaks, zero-width and direction marks, fillers, selectors, tags and lone surrogates.
# U+FE0F, which only asks for an emoji's colour, is left alone.
HIDDEN = re.compile(
    "\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u2028-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0e\ufeff\uffa0\ufff9-\ufffb\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff]"
)


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def for_terminal(text: str) -> str:
    """Return the text with each hidden character replaced by its code point."""
    return HIDDEN.sub(lambda found: f"<{code_point(found[0])}>", text)


_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|[_.\s]+")


def label(name: object) -> str:
    """Return a name as a label, so that `order_id` reads "Order id"."""
    words = _WORD_BREAK.sub(" ", str(name)).strip() or repr(name)
    return words[0].upper() + words[1:]
