"""Times as systems write them."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from bayesd.errors import Misfit
from bayesd.features.values import MISSING_WORDS, read_number

LATEST_EPOCH = 1e11  # the year 5138 in seconds, and 1973 in milliseconds
WEEK = 7 * 86400
LONGEST_TIME = 100
# As BigQuery, Go and Java end an ISO time.
ZONE_NAME = re.compile(r" ?(?:UTC|GMT)$|(?<=[+-]\d{4}) [A-Z]{3,5}$|\[[\w/+-]+\]$")
MAIL_DATE = re.compile(
    r"(?:[A-Za-z]{3}, *)?\d\d? [A-Za-z]{3} \d{2,4} \d\d?:\d\d(?::\d\d)? (?:[+-]\d{4}|[A-Z]{1,3}\b).*"
)


def read_time(value: object) -> float:
    """Seconds since 1970. NaN stands for missing."""
    return _read(value)[0]


def read_local_time(value: object) -> float:
    """The same, moved so that it shows the clock that the time was written by."""
    seconds = sum(_read(value))
    # The join reads the result again, and would take the year 9999 for milliseconds.
    return seconds % WEEK if seconds > LATEST_EPOCH else seconds


def _read(value: object) -> tuple[float, float]:
    """The instant and the offset from UTC, which is zero unless the time says otherwise."""
    text = value.strip() if isinstance(value, str) else ""
    if text.lower() in (*MISSING_WORDS, "nat") or text.replace(".", "", 1).isdigit():
        seconds = read_number(None if text.lower() == "nat" else value)
        while abs(seconds) > LATEST_EPOCH:
            seconds /= 1000
        return seconds, 0.0
    try:
        if len(text) > LONGEST_TIME:
            raise ValueError
        moment = parsedate_to_datetime(text) if MAIL_DATE.fullmatch(text) else _iso(text)
        offset = moment.utcoffset()
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), offset.total_seconds() if offset else 0.0
    except (ValueError, OverflowError):
        raise Misfit("expected a time such as 2026-05-01T12:00:00Z, or an epoch") from None


def _iso(text: str) -> datetime:
    return datetime.fromisoformat(re.sub(r" (?=[+-]\d\d(?::?\d\d)?$)", "", ZONE_NAME.sub("", text)))
