"""Numbers as people and their spreadsheets write them: `$1,250.00`, `2.629,70 €`, `(30.00)` or `12%`."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import InvalidOperation
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from bayesd.errors import Misfit

DecimalSign = Literal[".", ","]

LOCALES: dict[DecimalSign, tuple[str, ...]] = {".": ("en_US", "en_IN"), ",": ("de_DE",)}
LONGEST_AMOUNT = 60
AMOUNT = re.compile(
    r"(?P<before>[^\d.,]*(?:(?<=[a-z])\.)?[^\d.,]*)(?P<digits>[.,]?\d(?:[\d.,]*\d)?)(?P<exponent>[eE][-+]?\d+)?(?P<after>\D*)"
)
GROUPING_SPACE = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
NO_CENTS = re.compile(r"(?<=\d)[.,/]-{1,2}")  # as in 12,- € and Rs. 500/-
MINUSES = str.maketrans("−–‒‑－", "-----")
ACCOUNTING_ZERO = re.compile(r" *(?:[$€£¥] *-|- *[$€£¥]) *")
SHAPE = str.maketrans("0123456789", "1" * 10)
SIGNS = {"+": 1.0, "-": -1.0, "CR": 1.0, "DR": -1.0}  # a statement's credit and debit
LOCAL_SYMBOLS = {
    "US$",
    "S$",
    "C$",
    "S/",
    "R",
    "TL",
    "kr",
    "kr.",
    "zł",
    "Kč",
    "Ft",
    "lei",
    "Rs",
    "Rs.",
    "Rp",
    "RM",
    "Fr.",
}
LOCAL_SYMBOLS |= {"руб", "руб.", "грн", "円", "元", "원", "₽", "₺", "₴", "฿"}
COMMA_GROUPERS = set("$£¥₩₹円元원")  # currencies whose users never write a decimal comma before three digits
NOT_A_NUMBER = "expected a number such as 1234.5, got a string that isn't one"
AMBIGUOUS = (
    'a point or comma before three digits may mark decimals or thousands. Set the feature\'s `decimal` to "." or ","'
)


class Amount(NamedTuple):
    digits: str
    exponent: str
    factor: float  # its sign, and a hundredth for a percentage
    currency: str


def read_amount(text: str, decimal: DecimalSign | None) -> float:
    """`decimal` is the sign that marks decimals. With none, the text must show which it is."""
    amount = _split(text)
    signs = _possible_signs(amount)
    if decimal and decimal not in signs:
        raise Misfit(f"expected a number with {decimal!r} before its decimals, as the feature's `decimal` says")
    if not decimal and len(signs) > 1 and not amount.digits.isdecimal():
        raise Misfit(AMBIGUOUS)
    sign = decimal or signs[0]
    plain = amount.digits.replace("," if sign == "." else ".", "").replace(",", ".")
    return float(plain + amount.exponent) * amount.factor


def decimal_signs(texts: Iterable[str]) -> list[DecimalSign]:
    """Those under which every one of these that is an amount can be read."""
    possible = list(LOCALES)
    for text in texts:
        try:
            own = _possible_signs(_split(text))
        except Misfit:
            continue
        possible = [sign for sign in possible if sign in own]
    return possible


def _split(text: str) -> Amount:
    tidy = unicodedata.normalize("NFKC", text[: LONGEST_AMOUNT + 1]).translate(MINUSES)
    tidy = GROUPING_SPACE.sub("", NO_CENTS.sub("", tidy))
    if ACCOUNTING_ZERO.fullmatch(tidy):
        tidy = "0"
    if len(text) > LONGEST_AMOUNT or not (match := AMOUNT.fullmatch(tidy)):
        raise Misfit(NOT_A_NUMBER)
    factor, currency = _read_trimmings(match["before"], match["after"])
    return Amount(match["digits"], match["exponent"] or "", factor, currency)


@lru_cache(1024)
def _read_trimmings(before: str, after: str) -> tuple[float, str]:
    """What they multiply the number by, and its currency."""
    in_brackets = before.count("(") == after.count(")") == 1  # as accountants write a negative amount
    if in_brackets:
        before = before.replace("(", " ")
        after = after.replace(")", " ")
    marks = re.findall(r"[-+]|[^\s+-]+", f"{before} {after}")
    signs = [SIGNS[mark.upper()] for mark in marks if mark.upper() in SIGNS] + [-1.0] * in_brackets
    units = [mark for mark in marks if mark.upper() not in SIGNS]
    if units == ["%"] and len(signs) < 2:
        return math.prod(signs) / 100, ""
    if len(signs) > 1 or len(units) > 2 or not all(unit.upper() in _currencies() for unit in units):
        raise Misfit(NOT_A_NUMBER)
    return math.prod(signs), "".join(units[:1])


def _possible_signs(amount: Amount) -> list[DecimalSign]:
    leading_zero = amount.digits[:2] in ("0.", "0,")
    shape = amount.digits.translate(SHAPE)
    signs = _signs_of_shape("0" + shape[1:] if leading_zero or shape[0] in ".," else shape, shape[0])
    if not signs:
        raise Misfit(NOT_A_NUMBER)
    if len(signs) > 1 and "," in shape and amount.currency in COMMA_GROUPERS:
        return ["."]
    return signs


@lru_cache(1024)
def _signs_of_shape(shape: str, first: str) -> list[DecimalSign]:
    """Babel knows where each locale groups digits. It is slow, so it is asked once for each pattern of them."""
    from babel.numbers import NumberFormatError, parse_decimal

    def is_written_in(locale: str) -> bool:
        try:
            parse_decimal(f"0{first}1" if first in ".," else shape, locale, strict=True)
        except (NumberFormatError, InvalidOperation):
            return False
        return True

    return [sign for sign, locales in LOCALES.items() if any(map(is_written_in, locales))]


@cache
def _currencies() -> set[str]:
    from babel.core import get_global
    from babel.numbers import get_currency_symbol, get_territory_currencies

    codes = {code for territory in get_global("territory_currencies") for code in get_territory_currencies(territory)}
    symbols = {get_currency_symbol(code, "en") for code in codes}
    return {name.upper() for name in codes | symbols | LOCAL_SYMBOLS}
