"""Splits text into the terms that the index holds, and a query into the terms that it must find.

Letter case, accents and English endings are ignored, so "refunds" finds "Refund" and "chloé" finds "Chloe". A text
gets a term for each way in which it may be asked for, and a query takes the most exact one. So `bob@example.com` is
found by `bob`, but a search for that address does not find `bob@example.org` beside `ann@example.com`.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import regex

from sayso.text import folded

Spelling = tuple[str, ...]
"""Terms that must all be there."""
Wanted = tuple[Spelling, ...]
"""One word of a query. Any of its spellings will do."""

_LONGEST_STEMMED = 30
# Unicode counts these as letters of their own, and not as a plain letter with a mark.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"} | dict.fromkeys(map(chr, range(0x2010, 0x2016)), "-")
)
# These scripts put no spaces between words, or join particles to them, so they are searched by pairs of characters.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc"
_UNSPACED_RUN = regex.compile(f"[{_UNSPACED}]+")
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_EMAIL = re.compile(r"(?<![\w.+-])[.+-]*+(?P<name>\w[\w.-]*+)(?:\+[\w.+-]*+)?@(?P<host>[\w-]++(?:\.[\w-]++)++)")
_CODE = re.compile(r"(?<![^\W_])([a-z]{1,10})[-_]?([0-9]{3,}+)(?![^\W_])")
_GROUPED = re.compile(
    r"(?<![^\W_])(?:[a-z]{1,10}+[-_/]?[0-9]{1,12}+(?:[-_/][0-9]{1,12}+){1,5}+"
    r"|[a-z]{2}[0-9]{2} [a-z0-9]{4}(?: (?=[a-z]{0,3}[0-9])[a-z0-9]{1,4}+(?![^\W_])){2,7}+)(?![^\W_])"
)
"""A reference whose groups people leave out or put in as they please, such as ORD-2026-00417 or an IBAN."""
_PADDING = re.compile(r"(?<=\d)[,'\u2019](?=\d{3}(?!\d))|(?<=\d)\.0++(?!\d)|(?<=\d\.[1-9])0++(?!\d)")
_PHONE = re.compile(r"(?<![\w+])\+?\(?[0-9]++(?:[ ()./-]{1,3}[0-9]++){0,7}(?!\w)")
_LINK = re.compile(r"\b(?:mailto|tel):(?=\S)")
"""What comes along when an address or a number is copied from a link."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?![\d-])")
_PHONE_DIGITS = range(7, 19)
_PHONE_ENDINGS = (7, 8, 9)
"""A phone number is known by its last digits, which are the same with a country code, a trunk prefix or neither."""


def plain(text: str) -> str:
    """Return the text without letter case or accents, and with every script's digits as 0 to 9."""
    if (text := folded(text)).isascii():
        return text
    letters = (each for each in unicodedata.normalize("NFD", text) if not unicodedata.combining(each))
    text = "".join(str(unicodedata.decimal(each, each)) for each in letters)
    return unicodedata.normalize("NFC", text).translate(_PLAIN)


def terms(text: str) -> Iterator[str]:
    """Yield every term by which a text can be found. Some come more than once."""
    text, unspaced = _apart(plain(text))
    for email in _EMAIL.finditer(text) if "@" in text else ():
        yield from (email[0].lstrip(".+-"), f"{email['name']}@{email['host']}")
    for letters, digits in _CODE.findall(text):
        yield from (letters + digits, _stem(letters), digits)
    yield from map(_joined, _GROUPED.findall(text))
    yield from map(_stem, _WORD.findall(text))
    if (unpadded := _PADDING.sub("", text)) != text:
        yield from map(_stem, _WORD.findall(unpadded))
    for number in _PHONE.findall(text):
        yield from _phone_terms(number)
    for run in unspaced:
        yield from run
        yield from (run[at : at + 2] for at in range(len(run) - 1))


def wanted(query: str) -> list[Wanted]:
    """Return the words of a query, all of which must be found."""
    text, unspaced = _apart(_LINK.sub(" ", plain(query)))
    exact = [email[0].lstrip(".+-") for email in _EMAIL.finditer(text)]
    text = _EMAIL.sub(",", text)
    numbers: list[Wanted] = [(_words(code), (_joined(code),)) for code in _GROUPED.findall(text)]
    text = _GROUPED.sub(",", text)
    exact += [letters + digits for letters, digits in _CODE.findall(text)]
    text = _CODE.sub(",", text)

    def take_number(found: re.Match[str]) -> str:
        if len(digits := re.sub(r"\D", "", found[0]).lstrip("0")) not in _PHONE_DIGITS:
            return found[0]
        # Digits alone may be an order number, which must not find another that ends in the same way.
        marks = ["tel:"] if found[0].isdigit() else ["tel:", "end:"]
        numbers.append((_words(found[0]), *((mark + digits[-_PHONE_ENDINGS[-1] :],) for mark in marks)))
        return " "

    exact += _words(_PHONE.sub(take_number, _PADDING.sub(_unpad_outside_phone, text)))
    for run in unspaced:
        exact += [run[max(0, min(at, len(run) - 2)) :][:2] for at in range(0, len(run), 2)]
    return list(dict.fromkeys([*(((term,),) for term in exact), *numbers]))


def _unpad_outside_phone(found: re.Match[str]) -> str:
    """Drop a thousands separator, and keep zeros, which may be part of a phone number that is written with dots."""
    return found[0] if "0" in found[0] else ""


def _apart(text: str) -> tuple[str, list[str]]:
    """Return the text without the scripts that have no spaces, and each stretch of those."""
    return (text, []) if text.isascii() else (_UNSPACED_RUN.sub(",", text), _UNSPACED_RUN.findall(text))


def _words(text: str) -> Spelling:
    return tuple(dict.fromkeys(map(_stem, _WORD.findall(_PADDING.sub("", text)))))


def _joined(code: str) -> str:
    return "".join(_WORD.findall(code))


def _phone_terms(number: str) -> Iterator[str]:
    if len(number) < _PHONE_DIGITS.start or _DATE.match(number):
        return
    groups, mark = re.findall(r"\d+", number), "end:" if number.isdigit() else "tel:"
    for digits in ("".join(groups), "".join(groups[:-1])):  # Its last group may be the next word of the sentence.
        if len(digits) in _PHONE_DIGITS:
            yield from (mark + digits[-length:] for length in _PHONE_ENDINGS)


def _stem(word: str) -> str:
    """Return a word's stem. Only words of letters have one, so that an id such as "a17s" stays apart from "a17"."""
    return _english_stem(word) if word.isascii() and word.isalpha() and len(word) <= _LONGEST_STEMMED else word


@lru_cache(maxsize=20_000)
def _english_stem(word: str) -> str:
    import snowballstemmer  # It loads every language, which most commands would wait for in vain.

    return str(snowballstemmer.stemmer("english").stemWord(word))
