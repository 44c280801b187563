"""What kind of feature a column is, from its values."""

import re
from typing import Any

import numpy as np

from bayesd.config.schema import UNUSABLE_IN_PATH
from bayesd.features.amounts import AMBIGUOUS, DecimalSign, decimal_signs
from bayesd.features.boolean import read_boolean
from bayesd.features.counts import read_counts
from bayesd.features.times import read_time
from bayesd.features.values import MISSING_WORDS, Misfits, is_decimal, read_floats, read_name, read_text, unwrapped
from bayesd.reports.guess import ENOUGH_TO_JUDGE, MOST, Guess, share
from bayesd.reports.guess_times import guess_counted_time, guess_written_time

ID_NAME = re.compile(r"(^|[\s_.-])(?i:id|uuid|guid)$|[a-z]I[dD]$")
SERIAL_NAME = re.compile(r"(^|[\s_.-])(?i:no|nr|num|number|key|ref|index|row|serial|seq)\.?$|^#$|^Unnamed: \d+$")
URL = re.compile(r"(?i:[a-z]+://|www\.)\S+")
VERSION_NAME = re.compile(r"(?i)(^|[\s_.-])(version|ver|release)$")
ZERO_PADDED = re.compile(r"0\d+(\.\d+)?")
# An IP address, a phone number, or a part number such as R12 or 12E3.
CODE = re.compile(r"((25[0-5]|2[0-4]\d|1?\d?\d)(\.|$)){4}|\+[\d ]{9,}|[A-Z]+\d+|\d+E\d")
THREE_DIGITS_ON = re.compile(r"\d[.,]\d{3}(?!\d)")
MOST_CODES = 12
EXPECTED_REPEATS = 10  # among random numbers of the same range; ids have none


def guess_kind(path: str, values: list[Any], separator: str, has_gaps: bool) -> Guess:
    """`separator` is that of a CSV file's cells, and empty for JSON."""
    if not path or UNUSABLE_IN_PATH.search(path):
        return Guess("unread", "its name can't be used")
    if not values:
        return Guess("skip", "always empty")
    if all(isinstance(value, dict) and value.keys() == {"$date"} for value in values):
        return Guess("time", "a timestamp")
    if all(map(is_decimal, values)):
        return Guess("number", "a decimal")
    if separator and not any(isinstance(value, list) and len(value) > 1 for value in values):
        values = [unwrapped(value) for value in values]  # repeated columns, of which each row fills one
    values = [unwrapped(value) if isinstance(value, dict) else value for value in values]
    if any(isinstance(value, list | dict) for value in values):
        return _guess_collection(path, values)
    names = [read_name(value) or "" for value in values]
    distinct = len(set(names))
    if path.lower() == "id" or (ID_NAME.search(path) and distinct == len(names)):
        return Guess("id", "it identifies the event")
    if distinct == 1:
        return Guess(
            "skip", "one value or none. If none means something, fill it in" if has_gaps else "always the same"
        )
    if guess := guess_written_time(path, [name for name in names if name.lower() not in MISSING_WORDS]):
        return guess
    if ID_NAME.search(path):
        if distinct > len(names) / 2:
            return Guess("skip", "an id that seldom repeats")
        return Guess("category", f"an id with {distinct} values")
    if distinct <= 6 and share(values, read_boolean) == 1 and {"true", "false"} <= set(map(read_boolean, values)):
        return Guess("boolean", "true or false")
    is_coded = _are_codes(names) or VERSION_NAME.search(path)
    is_quoted = not separator and isinstance(values[0], str) and distinct < ENOUGH_TO_JUDGE and "".join(names).isalnum()
    if not is_coded and not is_quoted and (guess := _guess_number(path, values, separator)):
        return guess
    if _is_text(names):
        words = sum(len(name.split()) for name in names) / len(names)
        return Guess("text", f"{words:.0f} words on average" if words >= 2 else "free text, or URLs")
    if len(names) >= ENOUGH_TO_JUDGE and distinct > MOST * len(names):
        return Guess("skip", "its values hardly ever repeat")
    return Guess("category", f"{distinct} values")


def _guess_collection(path: str, values: list[Any]) -> Guess:
    items = [item for value in values if isinstance(value, list) for item in value]
    if not any(values):
        return Guess("skip", "always empty")
    if len(set(map(repr, values))) == 1:
        return Guess("skip", "always the same")
    texts = [item for item in items if isinstance(item, str)]
    are_decimals = any(isinstance(item, float) and item % 1 for item in items)
    are_dates = texts and all(":" in text or "-" in text for text in texts) and share(texts[:100], read_time) > MOST
    if are_decimals or are_dates:
        return Guess("unread", f"it holds lists of numbers or dates. Add one by its place, as in {path}.0")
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


def _are_codes(names: list[str]) -> bool:
    """They look like numbers, but aren't amounts. One leading zero is enough, as among postal codes."""
    return any(map(ZERO_PADDED.fullmatch, names)) or sum(bool(CODE.fullmatch(name)) for name in names) > len(names) / 2


def _guess_decimal(texts: list[str], separator: str) -> list[DecimalSign]:
    """The sign that marks the column's decimals, or both if nothing shows which."""
    signs = decimal_signs(set(texts))
    marked = [text for text in texts if THREE_DIGITS_ON.search(text)]
    if len(signs) < 2 or not marked:
        return signs[:1]

    # Were the mark a decimal sign, a column of 1.250 and 3.400 would hardly hold many such as 870.
    has_commas = "," in marked[0]
    largest_marked = max(int(re.split(r"[.,]", re.sub(r"[^\d.,]", "", text).strip(".,"))[0]) for text in marked)
    wholes = [int(match[1]) for text in texts if (match := re.fullmatch(r"\D*(\d{1,3})\D*", text))]
    larger = [whole for whole in wholes if whole > largest_marked + 1]
    if len(marked) >= ENOUGH_TO_JUDGE and len(larger) >= max(5, len(wholes) / 2):
        return ["."] if has_commas else [","]
    are_bare = all(re.fullmatch(r"[-+]?[\d.]+", text.strip()) for text in marked)
    return ["."] if are_bare and separator != ";" else signs


def _guess_number(path: str, values: list[Any], separator: str) -> Guess | None:
    texts = [value for value in values if isinstance(value, str)]
    signs = _guess_decimal(texts, separator)
    are_plain = not any("," in text or not text.isascii() or "$" in text for text in texts)
    could_be_thousands = separator == ";" and any(map(THREE_DIGITS_ON.search, texts))
    needs_setting = signs == [","] or not are_plain or could_be_thousands
    decimal = signs[0] if len(signs) == 1 and needs_setting else None
    misfits: Misfits = {}
    numbers = read_floats(values, misfits, signs[0] if len(signs) > 1 else decimal)
    numbers = numbers[~np.isnan(numbers)]
    if misfits and not decimal and all(str(misfit) == AMBIGUOUS for misfit in misfits.values()):
        return Guess("unread", AMBIGUOUS)
    if len(numbers) <= MOST * (len(numbers) + len(misfits)):
        return None
    if len(signs) > 1:
        return Guess("unread", AMBIGUOUS)
    if guess := guess_counted_time(path, numbers):
        return guess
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
