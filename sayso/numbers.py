"""Reads a number as people type it, for every numeric field of the console, and writes one as they read it.

What has one reading is understood, such as `$1,200.50`, `45,50 €` or `1 000`. What has two, such as `1,200` where
decimals are allowed, is refused with both readings, and never guessed.
"""

import re
import unicodedata
from decimal import Decimal

from sayso.exceptions import Invalid

_LONGEST = 80
# Each way of writing a number, with its mark between thousands and its mark before decimals.
_SPELLINGS = (
    (r"\d+(\.\d*)?|\.\d+", "", "."),
    (r"\d*,\d+", "", ","),
    (r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", ",", "."),
    (r"[1-9]\d?(,\d{2})+,\d{3}(\.\d+)?", ",", "."),  # Lakhs and crores.
    (r"[1-9]\d{0,2}(\.\d{3})+(,\d+)?", ".", ","),
    (r"[1-9]\d{0,2}( \d{3})+(\.\d+)?", " ", "."),
    (r"[1-9]\d{0,2}( \d{3})+(,\d+)?", " ", ","),
)
# Each sign, with the currencies that it can stand for. Units such as "k" and "¢" change the amount, so are not here.
_SIGNS = {
    "$": ("USD", "AUD", "CAD", "HKD", "MXN", "NZD", "SGD"),
    "US$": ("USD",),
    "A$": ("AUD",),
    "C$": ("CAD",),
    "R$": ("BRL",),
    "€": ("EUR",),
    "£": ("GBP",),
    "¥": ("JPY", "CNY"),
    "₹": ("INR",),
    "₩": ("KRW",),
    "₪": ("ILS",),
    "₺": ("TRY",),
    "FR.": ("CHF",),
    "KR": ("DKK", "NOK", "SEK"),
    "ZŁ": ("PLN",),
    "KČ": ("CZK",),
}
CURRENCIES = frozenset(code for codes in _SIGNS.values() for code in codes)
_MONEY = frozenset(
    {"amount", "amounts", "balance", "cost", "fee", "paid", "price", "refund", "refunded", "subtotal", "total"}
    | {"usd", "eur", "gbp"}
)
_COMMA_THOUSANDS = frozenset({"USD", "GBP", "JPY", "INR", "KRW"})
_CURRENCY = "|".join(map(re.escape, [*sorted(CURRENCIES), *_SIGNS]))
_AMOUNT = re.compile(
    rf"(?P<sign>[+-]?) ?(?:(?P<before>{_CURRENCY}) ?(?P<inner_sign>[+-]?))?"
    rf"(?P<digits>[0-9.,]+(?: [0-9.,]+)*) ?(?P<after>{_CURRENCY})?"
)


def read_number(typed: str, *, whole: bool = False, currency: str | None = None, what: str = "") -> Decimal:
    """Return the number that someone typed, or raise `Invalid` with a sentence for them.

    `whole` allows no fraction. `currency` is the code that the field is in, `""` if it is not money, or `None` if
    that is not known, and then any currency sign is accepted. `what` names the field at the start of a refusal.
    """
    try:
        return _read(typed, whole, currency)
    except Invalid as refusal:
        raise (Invalid(f"{what}: {refusal}") if what else refusal) from None


def read_count(typed: str, *, what: str = "") -> int:
    """Return a whole number of things, such as tokens or days. The caller checks its range."""
    return int(read_number(typed, whole=True, currency="", what=what))


def write_number(number: float, name: object = "") -> str:
    """Return 89.0 as `89`, and 45.5 as `45.50` if `name` is that of an amount of money. No digit is lost."""
    if not 1e-9 < abs(number) < 1e16:
        return repr(number).removesuffix(".0")
    digits = f"{Decimal(repr(number)):f}".removesuffix(".0")
    return f"{digits}0" if digits[-2:-1] == "." and is_money(name) else digits


def is_money(name: object) -> bool:
    """Check whether a field's name says that it holds an amount of money."""
    return not _MONEY.isdisjoint(words_of(name))


def words_of(name: object) -> list[str]:
    """Return the words of `unit_price` or `unitPrice`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name)[:200])]


def _read(typed: str, whole: bool, currency: str | None) -> Decimal:
    text = " ".join(typed.split())
    if len(text) > _LONGEST:
        raise Invalid("That is too long for a number. Write it in digits, like 1200.")
    found = _AMOUNT.fullmatch(_plain(text))
    readings = _readings(found["digits"]) if found and not (found["sign"] and found["inner_sign"]) else {}
    if not found or not readings:
        problem = f"“{text}” cannot be read as a number. " if text else ""
        raise Invalid(f"{problem}Write it in digits, like {'1200' if whole else '1200.50'}.")
    named = _currencies(text, [sign for sign in found.group("before", "after") if sign], currency)
    if len(set(readings.values())) > 1:
        mark = "," if "," in readings else "."
        if not (whole or _separates_thousands(mark, named, found)):
            large, small = f"{readings[mark]:f}", f"{readings[''].normalize():f}"
            clear = f"{small}0" if len(_readings(small)) > 1 else small
            raise Invalid(f"“{text}” can mean {large} or {small}. Write {large}, or {clear}.")
    number = max(readings.values())
    if whole and number != number.to_integral_value():
        raise Invalid(f"“{text}” is not a whole number. Write it with no decimals.")
    return number.copy_negate() if number and "-" in found.group("sign", "inner_sign") else number


def _plain(text: str) -> str:
    """Replace full-width digits, typographic minus signs and Swiss apostrophes, and drop invisible marks."""
    wide = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
    text = "".join(each for each in text.translate(wide) if unicodedata.category(each) != "Cf")
    return re.sub(r"(?<=\d)['’](?=\d)", " ", re.sub("[−–]", "-", text)).strip().upper()


def _readings(digits: str) -> dict[str, Decimal]:
    """Return each number that the digits can mean, by the mark that is taken to stand between thousands."""
    return {
        thousands: Decimal(digits.replace(thousands or "_", "").replace(point, "."))
        for pattern, thousands, point in _SPELLINGS
        if re.fullmatch(pattern, digits, re.ASCII)
    }


def _currencies(text: str, signs: list[str], expected: str | None) -> frozenset[str]:
    """Return the currencies that an amount can be in. Refuse it if the field's own is not among them."""
    if signs and expected == "":
        raise Invalid(f"“{text}” has a currency, and this is not an amount in one. Write the number alone.")
    options = [frozenset(_SIGNS.get(sign, [sign])) for sign in signs]
    if len(options) > 1 and not options[0] & options[1]:
        raise Invalid(f"“{text}” names two currencies. Write the number alone.")
    if expected and any(expected not in each for each in options):
        raise Invalid(f"This amount is in {expected}, and “{text}” is not. Write it in {expected}.")
    return frozenset([expected]) if expected else frozenset.intersection(*options) if options else frozenset()


def _separates_thousands(mark: str, currencies: frozenset[str], amount: re.Match[str]) -> bool:
    """Check whether a currency settles what the mark before three digits means, as in `$1,000` and `1.000 €`."""
    if currencies == {"EUR"}:
        return bool(amount["before" if mark == "," else "after"])
    return mark == "," and bool(currencies & _COMMA_THOUSANDS)
