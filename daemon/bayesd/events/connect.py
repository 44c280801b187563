"""Kafka Connect writes a decimal as base64 and a date as a count. Only the schema says what they stand for."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Any

import msgspec

from bayesd.errors import Misfit
from bayesd.events.documents import MAX_EVENT_BYTES
from bayesd.features.values import read_decimal

CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
MARKS = b"org.apache.kafka.connect.data.", b"io.debezium.time."
DAY, MILLISECOND, MICROSECOND, NANOSECOND = 86400.0, 1e-3, 1e-6, 1e-9
TIME_UNITS = {  # in seconds. Dates count from 1970, and times from midnight.
    "org.apache.kafka.connect.data.Date": DAY,
    "org.apache.kafka.connect.data.Time": MILLISECOND,
    "org.apache.kafka.connect.data.Timestamp": MILLISECOND,
    "io.debezium.time.Date": DAY,
    "io.debezium.time.Time": MILLISECOND,
    "io.debezium.time.MicroTime": MICROSECOND,
    "io.debezium.time.NanoTime": NANOSECOND,
    "io.debezium.time.Timestamp": MILLISECOND,
    "io.debezium.time.MicroTimestamp": MICROSECOND,
    "io.debezium.time.NanoTimestamp": NANOSECOND,
}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

TimeFields = frozenset[str] | None  # the names of those that are read as times, or None for all. Others stay numbers.
Conversion = dict[str, "Conversion"] | Callable[[Any], Any] | None  # by field; an array has its items'


class Envelope(msgspec.Struct):
    schema: msgspec.Raw
    payload: Any


def with_plain_values(values: list[bytes | None], time_fields: TimeFields) -> list[bytes | None]:
    """Each that is in Connect's JSON envelope gets its decimals as numbers, and its times in ISO's form."""
    return [_plain(each, time_fields) if each and _needs_schema(each) else each for each in values]


def iso_time(count: Any, unit: float) -> Any:
    """A database's infinity is no time, and so is missing."""
    if type(count) is not int:
        return count
    try:
        return (EPOCH + timedelta(seconds=count * unit)).isoformat()
    except OverflowError:
        return None


def _needs_schema(value: bytes) -> bool:
    return len(value) <= MAX_EVENT_BYTES and (MARKS[0] in value or MARKS[1] in value)


def _plain(value: bytes, time_fields: TimeFields) -> bytes:
    """One that can't be read is left for the decoder to refuse, with the cause."""
    try:
        envelope = msgspec.json.decode(value, type=Envelope)
        conversion = _conversion_of(bytes(envelope.schema), time_fields)
        if conversion is None:
            return value
        return msgspec.json.encode({"schema": None, "payload": _converted(envelope.payload, conversion)})
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, msgspec.DecodeError, Misfit):
        return value


@lru_cache(maxsize=32)
def _conversion_of(schema: bytes, time_fields: TimeFields) -> Conversion:
    return _conversion(msgspec.json.decode(schema), "", time_fields)


def _conversion(schema: dict[str, Any], field: str, time_fields: TimeFields) -> Conversion:
    name = schema.get("name")
    if name == CONNECT_DECIMAL:
        return partial(_decimal, scale=int(schema["parameters"]["scale"]))
    if name in TIME_UNITS and (time_fields is None or field in time_fields):
        return partial(iso_time, unit=TIME_UNITS[name])
    if "items" in schema:
        return _conversion(schema["items"], field, time_fields)
    by_field = {each["field"]: _conversion(each, each["field"], time_fields) for each in schema.get("fields", ())}
    return {field: own for field, own in by_field.items() if own} or None


def _decimal(value: Any, scale: int) -> Any:
    return read_decimal(value, scale) if isinstance(value, str) else value


def _converted(value: Any, conversion: Conversion) -> Any:
    if isinstance(value, list):
        return [_converted(item, conversion) for item in value]
    if callable(conversion):
        return conversion(value)
    if isinstance(value, dict) and conversion:
        return value | {field: _converted(value[field], own) for field, own in conversion.items() if field in value}
    return value
