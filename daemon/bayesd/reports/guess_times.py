"""Whether a column holds times, and in what format."""

import re
from functools import partial

import numpy as np

from bayesd.features.times import COMPACT_DATE, NUMERIC_DATE, TIME_OF_DAY, read_local_time, read_time
from bayesd.features.values import read_each
from bayesd.numeric.arrays import Floats
from bayesd.reports.guess import ENOUGH_TO_JUDGE, MOST, Guess, share

TIME_NAME = re.compile(
    r"((^|[\s_.-])(?i:time|timestamp|date|datetime|ts|at|ms|created|updated)|[a-z](At|Time|Date))( \(\w+\))?$"
)
DATE_NAME = re.compile(
    r"(?i:(^|[\s_.-])(date|datum|fecha)([\s_.-]|$)|(^|[\s_.-])(day|created|updated|at|on)$)|[a-z]Date"
)
PADDED_DATE = re.compile(r"(\d\d|\d{4})\D\d\d\D(\d\d|\d{4})\b")
LOOKS_LIKE_DATE = re.compile(
    r"\d\d?\.? ?[^\W\d]{3,9}\.? (19|20)\d\d\b.{0,30}|(19|20)\d\d-\d\d-\d\d[T ]\d\d:\d\d.{0,30}"
)
DAYS_OF_THIS_CENTURY = {"spreadsheet": (36526, 54789), "days": (10957, 29220)}  # up to 2050
EARLIEST, LATEST = 6e8, 4e9  # of an epoch in seconds: 1989 and 2096
YEARS = range(1900, 2200)
DATES_TRIED = 2000
FAR_SHORTER = 0.2
TIMESTAMP = Guess("time", "a timestamp")


def guess_written_time(path: str, names: list[str]) -> Guess | None:
    """Of those that are written out."""
    distinct = list(dict.fromkeys(names))
    tried = distinct[:DATES_TRIED]
    is_named = bool(TIME_NAME.search(path) or DATE_NAME.search(path))
    if not tried:
        return None
    if all(map(COMPACT_DATE.fullmatch, distinct)) and (is_named or len(distinct) >= ENOUGH_TO_JUDGE):
        return Guess("time", "a date") if share(tried, read_time) == 1 else None
    if all(TIME_OF_DAY.fullmatch(name) or name.startswith("1970-01-01T") for name in distinct):
        return Guess("clock", "a time of day") if share(tried, read_local_time) == 1 else None
    parts = [match for name in distinct if (match := NUMERIC_DATE.fullmatch(name))]
    if len(parts) > MOST * len(distinct) and len(parts[0][1]) <= 2:
        return _guess_order(parts, is_named)
    if re.fullmatch(r"-?[\d.,]+", tried[0]) and not (parts and (is_named or all(map(PADDED_DATE.match, tried)))):
        return None  # a number, or a version such as 2024.2.1
    if share(tried[:ENOUGH_TO_JUDGE], read_time) > 0.5 and share(tried, read_time) > MOST:
        return TIMESTAMP
    if all(map(LOOKS_LIKE_DATE.fullmatch, tried)):
        return Guess("unread", "its dates have a month's or a zone's name that can't be read. Write them as 2026-05-01")
    return None


def guess_counted_time(path: str, numbers: Floats) -> Guess | None:
    """An epoch, or a count of days."""
    units = [1e3] if path.lower().endswith("ms") else [1, 1e3, 1e6, 1e9]
    if TIME_NAME.search(path) and any(
        unit * EARLIEST < numbers.min() and numbers.max() < unit * LATEST for unit in units
    ):
        return TIMESTAMP
    for time_format, (first, last) in DAYS_OF_THIS_CENTURY.items():
        if DATE_NAME.search(path) and first <= numbers.min() and numbers.max() <= last:
            return Guess("time", "a count of days", {"format": time_format})
    return None


def _guess_order(parts: list[re.Match[str]], is_named: bool) -> Guess | None:
    """Of dates that are all digits: the column shows which is the day, once any is past the twelfth."""
    separator = parts[0][2]
    days = list({match[0][: match.end(4)] for match in parts})
    has_whole_years = all(len(match[4]) == 4 and int(match[4]) in YEARS for match in parts)
    if not has_whole_years and not all(len(match[4]) == 2 for match in parts):
        return None
    if not (has_whole_years or is_named or separator == "/" or all(map(PADDED_DATE.fullmatch, days))):
        return None  # such as a version

    orders = ["%d %m %Y", "%m %d %Y"] if has_whole_years else ["%d %m %y", "%m %d %y", "%y %m %d"]
    formats = [order.replace(" ", separator) for order in orders]
    shares = {each: share(days, partial(read_time, time_format=each)) for each in formats}
    fitting = [each for each in formats if shares[each] == 1]
    if not has_whole_years:
        fitting = _closest_together(days, fitting)
    if separator == "." and formats[0] in fitting:
        return TIMESTAMP
    if len(fitting) == 1:
        return Guess("time", "a timestamp", {"format": fitting[0]})
    if not fitting and not has_whole_years and max(shares.values()) < MOST:
        return None
    doubt = "could be either way round" if fitting else "are in no one order"
    choices = " or ".join(f'"{each}"' for each in fitting or formats)
    return Guess("unread", f"its days and months {doubt}. Name it in fields.time, with time_format: {choices}")


def _closest_together(days: list[str], formats: list[str]) -> list[str]:
    """Days that are taken for years spread a file over decades, so such a format is ruled out."""
    spans = {each: np.ptp(read_each(days, partial(read_time, time_format=each), {})) for each in formats}
    year = 366 * 86400
    shortest = max(min(spans.values(), default=0), year)
    return [each for each in formats if spans[each] * FAR_SHORTER <= shortest]
