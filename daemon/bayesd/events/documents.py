"""Message values to JSON objects, within limits, with the cause for each one that isn't."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, Protocol

import msgspec
import numpy as np

from bayesd.errors import Misfit
from bayesd.events.messages import Messages
from bayesd.features.values import JSON_TYPES, Misfits

MAX_EVENT_BYTES = 1_000_000
MAX_DEPTH = 200
FEW = 10
OPENING_BRACKET = ord("[")
JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)


class Unframer(Protocol):
    """How a schema registry plugs in."""

    def values(self, messages: Messages, misfits: Misfits) -> list[bytes | None]:
        """As JSON. It notes those that it can't read."""

    def keys(self, messages: Messages) -> list[bytes | None]: ...


parse_object = msgspec.json.Decoder(dict[str, Any]).decode


def parse_objects(values: list[bytes | None], misfits: Misfits) -> list[Any]:
    """Whole objects; None for a tombstone or a misfit."""
    check_limits(values, misfits)
    return parse_each(values, parse_object, misfits)


def parse_each(values: list[bytes | None], parse: Callable[[Any], Any], misfits: Misfits) -> list[Any]:
    documents = []
    for row, value in enumerate(values):
        try:
            documents.append(None if value is None or row in misfits else _parse_one(value, parse))
        except Misfit as misfit:
            misfits[row] = misfit
            documents.append(None)
    return documents


def opened(value: Any) -> Any:
    """The object or list that a string of JSON holds. Anything else stays as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    encoded = value.encode(errors="replace")
    try:
        return value if _is_too_deep(encoded) else msgspec.json.decode(encoded)
    except msgspec.DecodeError:
        return value


def dig(document: Any, path: str, default: object = None) -> Any:
    """The value at a dotted path. A key that has the dots in it, as a CSV column does, comes first.

    In a list, a number takes one item and a name takes that key of every item. A string is entered if it holds JSON.
    """
    while isinstance(document := opened(document), dict | list):
        head, dot, rest = path.partition(".")
        if isinstance(document, dict):
            if path in document:
                return document[path]
            document = document.get(head) if dot else None
            path = rest
        elif not (head.isascii() and head.isdecimal()):
            found = (dig(item, path) for item in document)
            return [
                each for value in found if value is not None for each in (value if isinstance(value, list) else [value])
            ]
        elif int(head) >= len(document):
            break
        elif not dot:
            return document[int(head)]
        else:
            document = document[int(head)]
            path = rest
    return default


def check_limits(values: list[bytes | None], misfits: Misfits) -> None:
    # Nesting takes two bytes a level. Short of that, an event has too many openings only if it isn't JSON.
    if len(values) > FEW and max(map(len, filter(None, values)), default=0) <= 2 * MAX_DEPTH:
        return
    for row, value in enumerate(values):
        if not value or len(value) <= 2 * MAX_DEPTH:
            continue
        if len(value) > MAX_EVENT_BYTES:
            misfits[row] = Misfit(f"{len(value)} bytes, over the limit of {MAX_EVENT_BYTES}", "too_large")
        elif _is_too_deep(value):
            misfits[row] = Misfit(f"nested more than {MAX_DEPTH} levels deep", "too_deep")


def _is_too_deep(value: bytes) -> bool:
    is_flat = OPENING_BRACKET not in value and value.rfind(b"{") <= 0  # searching is faster than counting
    if is_flat or value.count(b"[") + value.count(b"{") <= MAX_DEPTH:
        return False
    outside = np.frombuffer(JSON_STRING.sub(b"", value), np.uint8) | 0x20  # the bit that tells [ from {
    depths = np.cumsum((outside == ord("{")).astype(int) - (outside == ord("}")))
    return bool(depths.max(initial=0) > MAX_DEPTH)


def _parse_one(value: bytes, parse: Callable[[Any], Any]) -> Any:
    try:
        return parse(value)
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    if value[:1] == b"\0" and len(value) >= 5:
        raise Misfit("starts like a Schema Registry frame; set schema_registry.url to read those", "schema_registry")
    # Python's json writes NaN and Infinity, which strict parsers refuse. Its own parser reads them.
    try:
        document = json.loads(value.decode("utf-8-sig", "surrogatepass"), parse_constant=_constant, parse_float=_finite)
        if not isinstance(document, dict):
            raise Misfit(f"expected a JSON object, got {JSON_TYPES.get(type(document), 'null')}", "not_object")
        # Text that was cut in the middle of an emoji ends in half a surrogate pair, which becomes U+FFFD.
        text = json.dumps(document, ensure_ascii=False)
        return parse(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode())
    except json.JSONDecodeError as error:
        raise Misfit(f"not JSON: {error.msg} at character {error.pos}", "not_json") from None
    except UnicodeError:
        raise Misfit("not JSON: it isn't valid UTF-8", "not_json") from None
    except ValueError:
        raise Misfit("a number has too many digits", "out_of_range") from None


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name


def _finite(digits: str) -> float | str:
    return number if math.isfinite(number := float(digits)) else "Infinity"
