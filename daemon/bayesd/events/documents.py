"""Message values to JSON objects, within limits, with the cause for each one that isn't."""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from bayesd.errors import Misfit
from bayesd.events.messages import Messages
from bayesd.model.values import JSON_TYPES, Misfits

MAX_EVENT_BYTES = 1_000_000
MAX_DEPTH = 200
JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)

# Gives a batch's values as JSON, and notes those that it can't: how a schema registry plugs in.
Unframe = Callable[[Messages, Misfits], list[bytes | None]]


def parse_all(values: list[bytes | None], parse: Callable[[Any], Any], misfits: Misfits) -> list[Any]:
    """None for a tombstone or a misfit."""
    lengths = [len(value) if value else 0 for value in values]
    if max(lengths, default=0) > MAX_DEPTH:
        _check_limits(values, lengths, misfits)
    if not misfits:
        try:
            return list(map(parse, values))
        except (msgspec.DecodeError, TypeError, UnicodeDecodeError):
            pass
    documents: list[Any] = [None] * len(values)
    for row, value in enumerate(values):
        if value is not None and row not in misfits:
            try:
                documents[row] = _parse_one(value, parse)
            except Misfit as misfit:
                misfits[row] = misfit
    return documents


def dig(document: Any, path: str, default: object = None) -> Any:
    """The value at a dotted path. A key that has the dots in it, as a CSV column does, comes first."""
    while isinstance(document, dict):
        if path in document:
            return document[path]
        head, dot, path = path.partition(".")
        document = document.get(head) if dot else None
    return default


def _check_limits(values: Sequence[bytes | None], lengths: list[int], misfits: Misfits) -> None:
    data = np.frombuffer(b"".join(filter(None, values)), np.uint8)
    openings = (data | 0x20 == ord("{")).nonzero()[0]  # the bit that tells [ from {
    brackets = np.diff(openings.searchsorted(np.cumsum(lengths)), prepend=0)
    for row in ((brackets > MAX_DEPTH) | (np.array(lengths) > MAX_EVENT_BYTES)).nonzero()[0].tolist():
        if lengths[row] > MAX_EVENT_BYTES:
            misfits[row] = Misfit(f"{lengths[row]} bytes, over the limit of {MAX_EVENT_BYTES}", "too_large")
            continue
        outside = np.frombuffer(JSON_STRING.sub(b"", values[row] or b""), np.uint8) | 0x20
        if np.cumsum((outside == ord("{")).astype(int) - (outside == ord("}"))).max(initial=0) > MAX_DEPTH:
            misfits[row] = Misfit(f"nested more than {MAX_DEPTH} levels deep", "too_deep")


def _parse_one(value: bytes, parse: Callable[[Any], Any]) -> Any:
    try:
        return parse(value)
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    if value[:1] == b"\0" and len(value) >= 5:
        raise Misfit(
            "starts like a Schema Registry frame; set schema_registry.url to read those", "schema_registry"
        )
    # Python's json writes NaN and Infinity, which strict parsers refuse. Its own parser reads them.
    try:
        document = json.loads(value.decode("utf-8-sig"), parse_constant=_constant, parse_float=_finite)
        if not isinstance(document, dict):
            raise Misfit(
                f"expected a JSON object, got {JSON_TYPES.get(type(document), 'null')}", "not_object"
            )
        return parse(msgspec.json.encode(document))
    except json.JSONDecodeError as error:
        raise Misfit(f"not JSON: {error.msg} at character {error.pos}", "not_json") from None
    except UnicodeError:
        raise Misfit("not JSON: it isn't valid UTF-8, or has half of a surrogate pair", "not_json") from None
    except ValueError:
        raise Misfit("a number has too many digits", "out_of_range") from None


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name


def _finite(digits: str) -> float | str:
    return number if math.isfinite(number := float(digits)) else "Infinity"
