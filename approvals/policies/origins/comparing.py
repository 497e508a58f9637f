"""Three ways in which a text can have a value in it, from the strictest to the loosest.

Each errs on the safe side. Only a text that holds a value can make it trusted, one that resembles it can make it
untrusted, and one that it may have come from stops a later result from vouching for it.
"""

import re
from array import array
from base64 import b64encode
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import chain
from string import ascii_lowercase, ascii_uppercase
from urllib.parse import unquote
from zlib import crc32

from sayso.text import composed, folded

_ADDRESS = re.compile(r"[\w.+'-]++@[\w-]++(?:\.[\w-]++)++")
_MAX_ADDRESSES = 200
_APART = "\0"
_MAX_COMPARED = 20_000_000
"""How many characters one search may compare. A text made of near misses would otherwise hold up a worker."""
_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_OPENERS = "([{<\"'`“‘«„$€£¥#"
_BEFORE = re.compile(
    r"""[\s\0,;，、。；：（「] (?: \*\* | [(\[{<"']{0,3} [^\W\d]+ ["']? [:=] )? $""",  # As in `to:` and `"id":`.
    re.VERBOSE,
)
_AFTER = re.compile(r"""(?:\*\*|[.:!?)\]}>"'`”’“»€]){0,6} (?: \Z | [\s\0,;，、。；！？）」] ) | ["']:""", re.VERBOSE)
_IN_A_NUMBER = re.compile(r"\d,\d|\d[ \xa0\u2009\u202f]\d{3}(?!\d)")
_WORD = re.compile(r"[^\W\d_]+|[1-9]\d*|(?<!\d)0+(?!\d)")
_TOKEN = re.compile(r"[^\W_]+")
"""A value that is held or resembled has no letter or digit beside it, so its tokens are whole tokens of the text."""
_SHORTEST_RUN = 6
_LONGEST_PATTERN = 200
_SEARCHES_UNSIEVED = 8


class Passage:
    """Some texts to search, or a function that reads them. Each form of them is made when it is first needed."""

    def __init__(self, parts: Iterable[str] | Callable[[], Iterable[str]]) -> None:
        self._given = parts

    @cached_property
    def exact(self) -> str:
        """As written, and again with accents composed. A value is never changed: U+212A must not pass for a K."""
        text = _APART.join(["", *(self._given() if callable(self._given) else self._given), ""])
        return text if text.isascii() or (again := composed(text)) == text else text + again

    @cached_property
    def lower(self) -> str:
        return self.exact.translate(_LOWER)

    @cached_property
    def loose(self) -> str:
        return loosened(self.exact)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(f"{self.loose} {folded(unquote(self.exact))}"))

    @cached_property
    def letters(self) -> str:
        return _letters(unquote(self.loose))


class Wanted:
    """A text or a number to look for. `is_choice` says that the tool's schema lists it, as it may list `one_way`."""

    def __init__(self, value: str | Decimal, *, is_choice: bool = False) -> None:
        if isinstance(value, Decimal):
            self._spellings, self._any_case = _spellings(value), False
        elif is_choice:
            self._spellings, self._any_case = [value.translate(_LOWER).replace("_", gap) for gap in "_- "], True
        else:  # Case can matter in a path, an id or a link.
            self._any_case = bool(_ADDRESS.fullmatch(value))
            self._spellings = [value.translate(_LOWER) if self._any_case else value]
        self._loose = loosened(self._spellings[0])
        self.words, self._letters = frozenset(_WORD.findall(self._loose)), _letters(self._loose)

    def is_held_by(self, passage: Passage) -> bool:
        """Check whether the passage has this very value, and not as a piece of a longer address, path, id or number."""
        text = passage.lower if self._any_case else passage.exact
        if not self._letters:  # A lone / or * in a sentence is punctuation.
            return f"{_APART}{self._spellings[0]}{_APART}" in text
        return any(each in text and _APART not in each and _stands_alone(each, text) for each in self._spellings)

    def is_resembled_by(self, passage: Passage) -> bool:
        """Check whether the passage has the value, apart from case, spacing, Unicode variants and number formats."""
        if not self._letters:
            return False
        piece = self._piece
        offset, text = self._loose.find(piece), passage.loose
        at = text.find(piece, offset)  # A plain search is many times as quick as the pattern's own.
        while at >= 0 and len(self._loose) < _LONGEST_PATTERN and not self._pattern.match(text, at - offset):
            at = text.find(piece, at + 1)
        return at >= 0

    def may_come_from(self, passage: Passage) -> bool:
        """Check whether a tool could have made the value by cutting, joining or respelling what the passage has."""
        return self.words <= passage.words or self.is_run_in(passage.letters)

    def is_run_in(self, letters: str) -> bool:
        return len(self._letters) >= _SHORTEST_RUN and self._letters in letters

    @cached_property
    def spelled_tokens(self) -> list[list[str]]:
        """For each of its spellings, the tokens that a passage must have to hold it."""
        return [_TOKEN.findall(each.translate(_LOWER)) for each in self._spellings]

    @cached_property
    def loose_tokens(self) -> list[str]:
        """The tokens that a passage must have to resemble it. A very long value may begin and end inside one."""
        tokens = _TOKEN.findall(self._loose)
        return tokens if len(self._loose) < _LONGEST_PATTERN else tokens[1:-1]

    @cached_property
    def _piece(self) -> str:
        is_short = len(self._loose) < _LONGEST_PATTERN
        return max(re.split(r"[_\s]", self._loose), key=len) if is_short else self._loose

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        body = r"[_\s-]".join(map(re.escape, re.split(r"[_\s]", self._loose)))
        return re.compile(rf"(?<!\w)(?<!\w[-./@+])(?<!\d:){body}(?!\w)(?![-./@+]\w|:\d)")


class Sieve:
    """Rules out many passages at once, so that a search costs little however much a run has read.

    It keeps the hashes of their words, which costs as much as several searches. So until it has been asked that often,
    it rules out nothing.
    """

    def __init__(self, passages: Sequence[Passage]) -> None:
        self._passages = passages
        self._asked: Counter[str] = Counter()

    def may_hold(self, wanted: Wanted) -> bool:
        """Return False only if `wanted.is_held_by` none of the passages."""
        return not self._is_ready("held") or any(_has_all(self._lower, each) for each in wanted.spelled_tokens)

    def may_resemble(self, wanted: Wanted) -> bool:
        """Return False only if `wanted.is_resembled_by` none of the passages."""
        return not self._is_ready("resembled") or _has_all(self._loose, wanted.loose_tokens)

    def may_have_given(self, wanted: Wanted) -> bool:
        """Return False only if `wanted.may_come_from` none of the passages."""
        return not self._is_ready("given") or _has_all(self._words, wanted.words) or wanted.is_run_in(self._letters)

    def _is_ready(self, question: str) -> bool:
        self._asked[question] += 1
        return self._asked[question] > _SEARCHES_UNSIEVED

    @cached_property
    def _lower(self) -> Sequence[int]:
        return _hashes(_TOKEN.findall(each.lower) for each in self._passages)

    @cached_property
    def _loose(self) -> Sequence[int]:
        return _hashes(_TOKEN.findall(each.loose) for each in self._passages)

    @cached_property
    def _words(self) -> Sequence[int]:
        return _hashes(each.words for each in self._passages)

    @cached_property
    def _letters(self) -> str:
        return _APART.join(each.letters for each in self._passages)


class StoredSieve:
    """Answers as a `Sieve` does, from two texts that any process can read.

    One that was made `of_read` passages knows what they may hold or resemble, and one `of_handed` what they may give.
    """

    def __init__(self, hashes: str, letters: str) -> None:
        self._packed, self._letters = hashes, letters

    @staticmethod
    def of_read(passages: Sequence[Passage]) -> list[str]:
        return [_packed(_TOKEN.findall(text) for each in passages for text in {each.lower, each.loose}), ""]

    @staticmethod
    def of_handed(passages: Sequence[Passage]) -> list[str]:
        return [_packed(each.words for each in passages), _APART.join({each.letters: None for each in passages})]

    def may_hold(self, wanted: Wanted) -> bool:
        return any(map(self._has_all, wanted.spelled_tokens))

    def may_resemble(self, wanted: Wanted) -> bool:
        return self._has_all(wanted.loose_tokens)

    def may_have_given(self, wanted: Wanted) -> bool:
        return self._has_all(wanted.words) or wanted.is_run_in(self._letters)

    def _has_all(self, words: Iterable[str]) -> bool:
        """A match that straddles two hashes, like a collision, only has the passages searched in vain."""
        return all(_checksum(word) in self._packed for word in words)


def _packed(texts: Iterable[Iterable[str]]) -> str:
    return "".join(map(_checksum, set(chain.from_iterable(texts))))


def _checksum(word: str) -> str:
    """Return six characters for a word. Unlike `hash`, they are the same in every process."""
    return b64encode(crc32(word.encode(errors="surrogatepass")).to_bytes(4)).decode()[:6]


def _hashes(texts: Iterable[Iterable[str]]) -> Sequence[int]:
    return array("q", sorted(set(map(hash, chain.from_iterable(texts)))))


def _has_all(hashes: Sequence[int], words: Iterable[str]) -> bool:
    for digest in map(hash, words):
        if (at := bisect_left(hashes, digest)) == len(hashes) or hashes[at] != digest:
            return False
    return True


def addresses_in(text: str) -> list[str]:
    """Return each address of a text that only lists mail addresses, or else the text itself."""
    parts = [each.strip() for each in re.split("[,;]", text)]
    return parts if 1 < len(parts) <= _MAX_ADDRESSES and all(map(_ADDRESS.fullmatch, parts)) else [text]


def _stands_alone(value: str, text: str) -> bool:
    at, tries = text.find(value), _MAX_COMPARED // max(len(value), 1000)
    while at >= 0 and (tries := tries - 1) >= 0:
        end = at + len(value)
        if _AFTER.match(text, end) and not _IN_A_NUMBER.match(text, end - 1) and _begins_at(at, text):
            return True
        at = text.find(value, at + 1)
    return False


def _begins_at(at: int, text: str) -> bool:
    before = text[max(at - 60, 0) : at].rstrip(_OPENERS)
    return bool(_BEFORE.search(before)) and not (at > 1 and _IN_A_NUMBER.match(text, at - 2))


def _spellings(number: Decimal) -> list[str]:
    """Return 1480 as 1480, 1,480.00 and so on. Three decimals are left out, since 1.000 is a thousand to many."""
    if not number.is_finite() or abs(number.adjusted()) > 400:
        return [str(number)]
    whole, _, fraction = f"{number:f}".partition(".")
    fractions = [fraction.rstrip("0").ljust(places, "0") for places in (0, 1, 2, 4)]
    wholes = [whole, f"{Decimal(whole):,f}"]
    return list(dict.fromkeys(f"{each}.{part}".rstrip(".") for each in wholes for part in fractions))


def loosened(text: str) -> str:
    """Normalise case, spacing and numbers, so that 1480, 1480.0 and "$1,480.00" all have "1480"."""
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", folded(text))
    return re.sub(r"(?<![\d.])\d++\.\d++(?!\.\d)", lambda number: number[0].rstrip("0").rstrip("."), text)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)
