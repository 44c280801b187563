"""What kind of feature a column is, from its values."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesd.config.schema import UNUSABLE_IN_PATH
from bayesd.errors import Misfit
from bayesd.features.amounts import AMBIGUOUS, DecimalSign, decimal_signs
from bayesd.features.boolean import read_boolean
from bayesd.features.counts import read_counts
from bayesd.features.times import COMPACT_DATE, NUMERIC_DATE, TIME_OF_DAY, read_time
from bayesd.features.values import MISSING_WORDS, Misfits, read_floats, read_name, read_text, unwrapped

ID_NAME = re.compile(r"(^|[\s_.-])(?i:id|uuid|guid)$|[a-z]I[dD]$")
TIME_NAME = re.compile(r"(^|[\s_.-])(?i:time|timestamp|date|datetime|ts|at|ms|created|updated)$|[a-z](At|Time|Date)$")
DATE_NAME = re.compile(r"(?i:date|(^|[\s_.-])(day|created|updated|at|on)$)")
SERIAL_NAME = re.compile(r"(^|[\s_.-])(?i:no|nr|num|number|key|ref|index|row|serial|seq)\.?$|^#$|^Unnamed: \d+$")
URL = re.compile(r"(?i:[a-z]+://|www\.)\S+")
PADDED = re.compile(r"0\d+(\.\d+)?")
THREE_DIGITS_ON = re.compile(r"\d[.,]\d{3}(?!\d)")
DAYS_OF_THIS_CENTURY = {"spreadsheet": (36526, 54789), "days": (10957, 29220)}  # up to 2050
ENOUGH_TO_JUDGE = 20  # values, before "every one is different" means anything
DATES_TRIED = 2000
MOST = 0.95
MOST_CODES = 12
EXPECTED_REPEATS = 10  # among random numbers of the same range; ids have none


class Guess(NamedTuple):
    kind: str  # a feature's kind, or: id, time (for fields.time), clock, skip, or unread (for the user to settle)
    why: str
    settings: dict[str, str] = {}


def guess_kind(path: str, values: list[Any], from_csv: bool, has_gaps: bool) -> Guess:
    if not path or UNUSABLE_IN_PATH.search(path):
        return Guess("unread", "its name can't be used")
    if not values:
        return Guess("skip", "always empty")
    if all(isinstance(value, dict) and value.keys() == {"$date"} for value in values):
        return Guess("time", "a timestamp")
    values = [unwrapped(value) if isinstance(value, dict) else value for value in values]
    if any(isinstance(value, list | dict) for value in values):
        return _guess_collection(values)
    names = [read_name(value) or "" for value in values]
    distinct = len(set(names))
    if path.lower() == "id" or (ID_NAME.search(path) and distinct == len(names)):
        return Guess("id", "it identifies the event")
    if distinct == 1:
        return Guess(
            "skip", "one value or none. If none means something, fill it in" if has_gaps else "always the same"
        )
    if guess := _guess_date(path, [name for name in names if name.lower() not in MISSING_WORDS]):
        return guess
    if ID_NAME.search(path):
        if distinct > len(names) / 2:
            return Guess("skip", "an id that seldom repeats")
        return Guess("category", f"an id with {distinct} values")
    if distinct <= 6 and share(values, read_boolean) == 1 and {"true", "false"} <= set(map(read_boolean, values)):
        return Guess("boolean", "true or false")
    is_coded = any(map(PADDED.fullmatch, names))  # such as a postal code
    is_quoted = not from_csv and isinstance(values[0], str) and distinct < ENOUGH_TO_JUDGE and "".join(names).isalnum()
    if not is_coded and not is_quoted and (guess := _guess_number(path, values)):
        return guess
    if _is_text(names):
        words = sum(len(name.split()) for name in names) / len(names)
        return Guess("text", f"{words:.0f} words on average" if words >= 2 else "free text, or URLs")
    if len(names) >= ENOUGH_TO_JUDGE and distinct > MOST * len(names):
        return Guess("skip", "its values hardly ever repeat")
    return Guess("category", f"{distinct} values")


def share(values: list[Any], read: Callable[[Any], object]) -> float:
    """Of the values, those that can be read so."""
    fitting = 0
    for value in values:
        try:
            read(value)
        except Misfit:
            continue
        fitting += 1
    return fitting / len(values)


def _guess_collection(values: list[Any]) -> Guess:
    items = [item for value in values if isinstance(value, list) for item in value]
    if not any(values):
        return Guess("skip", "always empty")
    if len(set(map(repr, values))) == 1:
        return Guess("skip", "always the same")
    texts = [item for item in items if isinstance(item, str)]
    if texts and _is_text(texts) and share(values, read_text) > MOST:
        return Guess("text", "lists of texts")
    if share(values, read_counts) <= MOST:
        return Guess("unread", "it holds mixed shapes")
    if len(items) >= ENOUGH_TO_JUDGE and len(set(map(repr, items))) > MOST * len(items):
        return Guess("skip", "its values hardly ever repeat")
    return Guess("counts", "lists of terms, or their counts")


def _is_text(names: list[str]) -> bool:
    words = sum(len(name.split()) for name in names) / len(names)
    is_unspaced = sum(not name.isascii() and len(name) > 5 for name in names) > len(names) / 2
    are_urls = sum(bool(URL.fullmatch(name)) for name in names) > len(names) / 2
    return are_urls or words >= 5 or ((words >= 2 or is_unspaced) and len(set(names)) > 0.3 * len(names))


def _guess_date(path: str, names: list[str]) -> Guess | None:
    """Of those that are written out. An epoch is left to `_guess_number`."""
    if not names:
        return None
    if all(map(COMPACT_DATE.fullmatch, names)) and (TIME_NAME.search(path) or DATE_NAME.search(path)):
        return Guess("time", "a date")
    if all(map(TIME_OF_DAY.fullmatch, names)):
        return Guess("clock", "a time of day")
    tried = list(dict.fromkeys(names))
    if re.fullmatch(r"-?[\d.,]+", tried[0]) and not NUMERIC_DATE.fullmatch(tried[0]):
        return None
    if sum(bool(NUMERIC_DATE.fullmatch(name)) for name in tried) > MOST * len(tried):
        return _guess_order(tried)
    if share(tried[:ENOUGH_TO_JUDGE], read_time) > 0.5 and share(tried[:DATES_TRIED], read_time) > MOST:
        return Guess("time", "a timestamp")
    return None


def _guess_order(dates: list[str]) -> Guess | None:
    """Of dates that are all digits: the column shows which is the day, once any is past the twelfth."""
    parts = [match for date in dates if (match := NUMERIC_DATE.fullmatch(date))]
    first, separator, _, last, _ = parts[0].groups()
    if len(first) > 2 or separator == ".":
        is_version = len(first) != 4 and len(last) != 4  # as 1.2.10 is
        return None if is_version or share(dates[:DATES_TRIED], read_time) <= MOST else Guess("time", "a timestamp")
    year = "%Y" if len(last) == 4 else "%y"
    formats = [separator.join(order) for order in (("%d", "%m", year), ("%m", "%d", year))]
    days = list({match[0][: match.end(4)] for match in parts})
    fitting = [each for each in formats if share(days, partial(read_time, time_format=each)) == 1]
    if len(fitting) == 1:
        return Guess("time", "a timestamp", {"format": fitting[0]})
    doubt = "could be either way round" if fitting else "are in no one order"
    choices = " or ".join(f'"{each}"' for each in formats)
    return Guess("unread", f"its days and months {doubt}. Name it in fields.time, with time_format: {choices}")


def _guess_decimal(texts: list[str]) -> list[DecimalSign]:
    """The signs that could mark the column's decimals."""
    signs = decimal_signs(set(texts))
    marked = [text for text in texts if THREE_DIGITS_ON.search(text)]
    if len(signs) < 2 or not marked:
        return signs
    # A writer that drops a decimal's zeros would leave some with one or two digits. One that doesn't, none with none.
    is_comma = "," in marked[0]
    unmarked = {text for text in texts if re.fullmatch(r"\D*[1-9]\d{0,2}\D*", text)}
    if len(marked) >= ENOUGH_TO_JUDGE and len(unmarked) >= ENOUGH_TO_JUDGE / 4:
        return ["."] if is_comma else [","]
    return signs if is_comma else ["."]


def _guess_number(path: str, values: list[Any]) -> Guess | None:
    texts = [value for value in values if isinstance(value, str)]
    signs = _guess_decimal(texts)
    is_plain = signs != [","] and not any("," in text or not text.isascii() or "$" in text for text in texts)
    decimal = signs[0] if len(signs) == 1 and not is_plain else None
    misfits: Misfits = {}
    numbers = read_floats(values, misfits, decimal)
    numbers = numbers[~np.isnan(numbers)]
    if misfits and not decimal and all(str(misfit) == AMBIGUOUS for misfit in misfits.values()):
        return Guess("unread", AMBIGUOUS)
    if len(numbers) <= MOST * (len(numbers) + len(misfits)):
        return None
    if TIME_NAME.search(path) and numbers.min() > 6e8:
        return Guess("time", "a timestamp")
    for time_format, (first, last) in DAYS_OF_THIS_CENTURY.items():
        if DATE_NAME.search(path) and first <= numbers.min() and numbers.max() <= last:
            return Guess("time", "a count of days", {"format": time_format})
    are_whole = not (numbers % 1).any()
    if len(numbers) >= ENOUGH_TO_JUDGE and are_whole:
        steps = np.diff(numbers)
        are_unique = len(np.unique(numbers)) == len(numbers)
        if (steps == 1).mean() > MOST or max((steps > 0).mean(), (steps < 0).mean()) > MOST:
            return Guess("skip", "it numbers the rows")
        if are_unique and (SERIAL_NAME.search(path) or len(numbers) ** 2 > 2 * EXPECTED_REPEATS * np.ptp(numbers)):
            return Guess("skip", "it never repeats, so it is an id")
    why = f"from {numbers.min():g} to {numbers.max():g}"
    if misfits:
        why += "; some values aren't numbers, and their events will be rejected"
    elif len(np.unique(numbers)) <= MOST_CODES and are_whole:
        why += "; if these are codes, make it a category"
    return Guess("number", why, {"decimal": decimal} if decimal else {})
