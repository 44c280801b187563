"""Times as systems and people write them."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

from dateutil import parser
from pydantic import AfterValidator

from bayesd.errors import Misfit
from bayesd.features.values import MISSING_WORDS, read_name, read_number, unwrapped

DAY = 86400
# The formats that are counts: the seconds in each unit, and the second of 1970's epoch at which it starts.
COUNTS = {
    "seconds": (1.0, 0),
    "milliseconds": (1e-3, 0),
    "microseconds": (1e-6, 0),
    "nanoseconds": (1e-9, 0),
    "days": (DAY, 0),
    "spreadsheet": (DAY, -25569 * DAY),
}
EARLIEST_EPOCH, LATEST_EPOCH = 1e8, 1e11  # March 1973 in seconds, and in milliseconds
LONGEST_TIME = 100
ZONE_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "JST": 9, "KST": 9}
ZONE_HOURS |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}

# As BigQuery, Go, Java and JavaScript end a time.
ZONE_NAME = re.compile(r" ?(?:UTC|GMT)$|(?<=[+-]\d{4}) (?:[A-Z]{3,5}|\([\w ]+\))$|\[UTC\]$|(?:UTC|GMT)(?=[+-]\d)")
MAIL_DATE = re.compile(
    r"(?:[A-Za-z]{3}, *)?\d\d? [A-Za-z]{3} \d{2,4} \d\d?:\d\d(?::\d\d)? (?:[+-]\d{4}|(?:UTC?|GMT|[ECMP][SD]T)\b).*"
)
ACCESS_LOG = re.compile(r"\[?(\d\d?)/([A-Za-z]{3})/(\d{4}):(\d\d:\d\d:\d\d(?: [+-]\d{4})?)\]?")
NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)\.?(?:(?:T|,? +)(\d.*))?")
COMPACT_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[0-2]\d[0-5]\d(?:[0-5]\d(?:\d{3})?)?)?")
CLOCK = re.compile(r"(?:T|,? +)(?=\d\d?[:.]\d\d)")  # where it begins, after a date
DOTTED_CLOCK = re.compile(r"(?<= )(\d\d?)\.(\d\d)(?:\.(\d\d))?(?=$|\.\d+(?: |$)| [AP]M)")
EAST_ASIAN_DATE = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
REGION = re.compile(r"[ \[]([A-Z][a-z]+/[\w/+-]+)\]?$")
DOT_NET = re.compile(r"/Date\((-?\d{1,15})(?:[+-]\d{4})?\)/")
TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[AaPp][Mm]|Z|[+-][\d:]+)?")
MONTH_NAME = re.compile(r"(?i)(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")

SETTING = "Set the feature's `format`, or fields.time_format,"
UNREADABLE = f"expected a time such as 2026-05-01T12:00:00Z, or an epoch. {SETTING} to read another form"
AMBIGUOUS = f'its day and month could be either way round. {SETTING} to "%d/%m/%Y" or "%m/%d/%Y"'
TOO_EARLY = f"as an epoch it is about 1970. {SETTING} to what it counts: {', '.join(COUNTS)}"


def _check_format(time_format: str) -> str:
    if time_format.lower() in COUNTS:
        return time_format.lower()
    try:
        datetime.strptime(datetime(2026, 5, 1, tzinfo=UTC).strftime(time_format), time_format)
    except (ValueError, re.error):
        time_format = ""
    if "%" not in time_format:
        raise ValueError(f'expected a pattern such as "%d/%m/%Y", or one of: {", ".join(COUNTS)}')
    return time_format


TimeFormat = Annotated[str, AfterValidator(_check_format)]


def read_time(value: object, time_format: str | None = None) -> float:
    """Seconds since 1970. NaN stands for missing."""
    if isinstance(value, str) and not time_format and TIME_OF_DAY.fullmatch(value):
        raise Misfit("expected a date, and got only a time of day")
    return _read(value, time_format)[0]


def read_local_time(value: object, time_format: str | None = None) -> float:
    """The same, moved so that it shows the clock that the time was written by."""
    return sum(_read(value, time_format))


def _read(value: object, time_format: str | None) -> tuple[float, float]:
    """The instant and the offset from UTC, which is zero unless the time says otherwise."""
    if isinstance(value, dict) and value.keys() == {"$date"}:  # MongoDB's
        time_format = "milliseconds"
    value = unwrapped(value)
    if not isinstance(value, str):
        number = read_number(value)
        is_written_out = (time_format and time_format not in COUNTS) or COMPACT_DATE.fullmatch(read_name(value) or "")
        if math.isnan(number) or time_format in COUNTS or not is_written_out:
            return _from_number(number, time_format), 0.0
        if time_format and len(digits := read_name(value) or "") % 2:  # a number has lost its leading zero
            value = "0" + digits
    text = (read_name(value) or "").strip()
    if text.lower() in MISSING_WORDS or text.lower() == "nat" or text.startswith("0000-00-00"):
        return math.nan, 0.0
    if dot_net := DOT_NET.fullmatch(text):
        return int(dot_net[1]) / 1000, 0.0
    if len(text) > LONGEST_TIME:
        raise Misfit(UNREADABLE)
    return _from_text(text, time_format)


def _from_number(number: float, time_format: str | None) -> float:
    if time_format in COUNTS:
        unit, start = COUNTS[time_format]
        if abs(number * unit) > LATEST_EPOCH:
            raise Misfit(f"as a count of the format {time_format!r}, it is thousands of years away", "out_of_range")
        return number * unit + start
    if abs(number) < EARLIEST_EPOCH:
        raise Misfit(TOO_EARLY)
    while abs(number) > LATEST_EPOCH:
        number /= 1000
    return number


def _from_text(text: str, time_format: str | None) -> tuple[float, float]:
    moment = _by_pattern(text, time_format)
    is_number = text.lstrip("-").replace(",", ".").replace(".", "", 1).isdigit()
    if not moment and is_number and (time_format in COUNTS or not COMPACT_DATE.fullmatch(text)):
        return _from_number(read_number(text.replace(",", ".")), time_format), 0.0
    try:
        moment = moment or _parse(text, time_format or "")
        offset = moment.utcoffset()
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), offset.total_seconds() if offset else 0.0
    except (ValueError, ArithmeticError):
        raise Misfit(UNREADABLE) from None


def _by_pattern(text: str, time_format: str | None) -> datetime | None:
    if not time_format or time_format in COUNTS:
        return None
    try:
        return datetime.strptime(text, time_format)
    except ValueError:
        date, *clock = CLOCK.split(text, maxsplit=1)
    try:
        return _parse(f"{datetime.strptime(date, time_format):%Y-%m-%d} {clock[0]}", "") if clock else None
    except ValueError:  # a live event may have ISO's form where the history had another
        return None


def _parse(text: str, time_format: str) -> datetime:
    if region := REGION.search(text):
        moment = _parse(text[: region.start()], time_format)
        try:
            return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(region[1]))
        except (KeyError, OSError):
            raise ValueError("no such zone") from None
    if MAIL_DATE.fullmatch(text):
        return parsedate_to_datetime(text)
    if logged := ACCESS_LOG.fullmatch(text):
        return parsedate_to_datetime(" ".join(logged.groups()))
    text = EAST_ASIAN_DATE.sub(r"\1-\2-\3", ZONE_NAME.sub("", text))
    if not text.replace(".", "").replace(" ", "").isdecimal() or text.count(".") > 2:
        text = DOTTED_CLOCK.sub(lambda clock: ":".join(filter(None, clock.groups())), text)
    if TIME_OF_DAY.fullmatch(text):
        text = f"1970-01-01 {text}"
    elif COMPACT_DATE.fullmatch(text):
        text = f"{text[:8]} {text[8:14]}.{text[14:]}".rstrip(" .")
    if numeric := NUMERIC_DATE.fullmatch(text):
        first, separator, second, third, clock = numeric.groups()
        text = f"{_iso_date(first, separator, second, third, time_format)} {clock or ''}".strip()
    try:
        return datetime.fromisoformat(re.sub(r" (?=[+-]\d\d(?::?\d\d)?$)", "", text))
    except ValueError:
        if not numeric and not MONTH_NAME.search(text):
            raise
    return _parse_loosely(text)


def _iso_date(first: str, separator: str, second: str, third: str, time_format: str) -> str:
    if len(first) > 2 or time_format.startswith("%y"):
        year, month, day = first, second, third
    elif _is_day_first(int(first), separator, int(second), time_format):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    if len(year) != 4:
        if "%m" not in time_format and separator != ".":  # any of the three could be the year
            raise Misfit(AMBIGUOUS)
        year = str(datetime.strptime(year, "%y").year)
    return f"{year}-{month:0>2}-{day:0>2}"


def _is_day_first(first: int, separator: str, second: int, time_format: str) -> bool:
    if "%d" in time_format and "%m" in time_format and not time_format.startswith("%Y"):
        return time_format.index("%d") < time_format.index("%m")
    if first > 12 or second > 12 or first == second:
        return first > 12
    if separator == ".":  # only day-first countries write dots
        return True
    raise Misfit(AMBIGUOUS)


@lru_cache(4096)
def _parse_loosely(text: str) -> datetime:
    """dateutil takes what a text lacks from a default, so two defaults that agree show that it lacks nothing."""
    moment = parser.parse(text, default=datetime(2004, 1, 1), tzinfos=_zone)
    if moment != parser.parse(text, default=datetime(2008, 3, 3), tzinfos=_zone):
        raise ValueError("it isn't a whole date")
    return moment


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name and name not in ZONE_HOURS:
        raise ValueError("the zone's name is unknown, or stands for several")
    return timezone(timedelta(hours=ZONE_HOURS[name])) if name else None
