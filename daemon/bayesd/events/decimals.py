"""Kafka Connect's JSON writes a decimal as base64, and gives its scale in the envelope's schema."""

from functools import lru_cache
from typing import Any

import msgspec

from bayesd.errors import Misfit
from bayesd.events.documents import MAX_EVENT_BYTES
from bayesd.features.values import read_decimal

CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"

Scales = dict[str, "Scales"] | int | None  # by field; an array has its items'


class Envelope(msgspec.Struct):
    schema: msgspec.Raw
    payload: Any


def with_plain_decimals(values: list[bytes | None]) -> list[bytes | None]:
    mark = CONNECT_DECIMAL.encode()
    return [_plain(each) if each and mark in each and len(each) <= MAX_EVENT_BYTES else each for each in values]


def _plain(value: bytes) -> bytes:
    """One that can't be read is left for the decoder to refuse, with the cause."""
    try:
        envelope = msgspec.json.decode(value, type=Envelope)
        return msgspec.json.encode(
            {"schema": None, "payload": _converted(envelope.payload, _scales_of(bytes(envelope.schema)))}
        )
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, msgspec.DecodeError, Misfit):
        return value


@lru_cache(maxsize=32)
def _scales_of(schema: bytes) -> Scales:
    return _scales(msgspec.json.decode(schema))


def _scales(schema: dict[str, Any]) -> Scales:
    if schema.get("name") == CONNECT_DECIMAL:
        return int(schema["parameters"]["scale"])
    if "items" in schema:
        return _scales(schema["items"])
    return {each["field"]: scales for each in schema.get("fields", ()) if (scales := _scales(each)) is not None} or None


def _converted(value: Any, scales: Scales) -> Any:
    if isinstance(value, list):
        return [_converted(item, scales) for item in value]
    if isinstance(scales, int):
        return read_decimal(value, scales) if isinstance(value, str) else value
    if isinstance(value, dict) and scales:
        return value | {field: _converted(value[field], own) for field, own in scales.items() if field in value}
    return value
