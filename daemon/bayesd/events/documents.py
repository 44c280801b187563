"""Message values to JSON objects, within limits, with the cause for each one that isn't."""

import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any, Protocol, cast

import msgspec
import numpy as np

from bayesd.errors import Misfit
from bayesd.events.messages import Messages
from bayesd.features.values import JSON_TYPES, Misfits
from bayesd.numeric.arrays import Ints, objects

MAX_EVENT_BYTES = 1_000_000
MAX_DEPTH = 200
JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)


class Unframer(Protocol):
    """How a schema registry plugs in."""

    def values(self, messages: Messages, misfits: Misfits) -> list[bytes | None]:
        """As JSON. It notes those that it can't read."""

    def keys(self, messages: Messages) -> list[bytes | None]: ...


parse_object = msgspec.json.Decoder(dict[str, Any]).decode


def encode_object(event: object) -> bytes:
    """Python's, numpy's and pandas' values as JSON."""
    if isinstance(event, dict) and bytes in map(type, event.values()):  # msgspec would write base64
        event = {key: each.decode(errors="replace") if type(each) is bytes else each for key, each in event.items()}
    try:
        encoded = _encoder.encode(event)
        if b"null" not in encoded or not _has_infinity(event):  # msgspec writes infinity as null
            return encoded
    except (ValueError, msgspec.EncodeError):  # half of a surrogate pair, or a Decimal that is NaN
        pass
    return json.dumps(msgspec.to_builtins(event, enc_hook=_plain)).encode()


def _has_infinity(value: object) -> bool:
    if value is None or isinstance(value, str):
        return False
    if isinstance(value, float | np.floating):
        return math.isinf(value)
    if isinstance(value, np.ndarray):
        return _has_infinity(value.tolist())
    if isinstance(value, list | tuple):
        return any(map(_has_infinity, value))
    return isinstance(value, Mapping) and any(map(_has_infinity, value.values()))


def _plain(value: Any) -> object:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, np.float32):
        return float(str(value))  # 0.1, not 0.10000000149
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__module__.startswith("pandas"):  # an interval, a period or a duration
        return str(value)
    raise TypeError(f"it has a value of the type {type(value).__name__}")


_encoder = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")


def parse_objects(values: list[bytes | None], misfits: Misfits) -> list[Any]:
    """Whole objects; None for a tombstone or a misfit."""
    check_limits(values, misfits)
    return parse_each(values, range(len(values)), parse_object, misfits)


def parse_each(values: list[bytes | None], rows: range, parse: Callable[[Any], Any], misfits: Misfits) -> list[Any]:
    documents = []
    for row in rows:
        try:
            value = values[row]
            documents.append(None if value is None or row in misfits else _parse_one(value, parse))
        except Misfit as misfit:
            misfits[row] = misfit
            documents.append(None)
    return documents


def dig(document: Any, path: str, default: object = None) -> Any:
    """The value at a dotted path. A key that has the dots in it, as a CSV column does, comes first.

    In a list, a number takes one item and a name takes that key of every item.
    """
    while isinstance(document, dict | list):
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
    present = [value or b"" for value in values] if None in values else cast(list[bytes], values)
    lengths = np.fromiter(map(len, present), np.int64, len(present))
    # Nesting takes two bytes a level. Short of that, an event has too many openings only if it isn't JSON.
    long = (lengths > 2 * MAX_DEPTH).nonzero()[0]
    if not len(long):
        return
    openings = _openings(objects(present).take(long).tolist(), lengths[long])
    for row in long[(openings > MAX_DEPTH) | (lengths[long] > MAX_EVENT_BYTES)].tolist():
        if lengths[row] > MAX_EVENT_BYTES:
            misfits[row] = Misfit(f"{lengths[row]} bytes, over the limit of {MAX_EVENT_BYTES}", "too_large")
            continue
        outside = np.frombuffer(JSON_STRING.sub(b"", values[row] or b""), np.uint8) | 0x20
        if np.cumsum((outside == ord("{")).astype(int) - (outside == ord("}"))).max(initial=0) > MAX_DEPTH:
            misfits[row] = Misfit(f"nested more than {MAX_DEPTH} levels deep", "too_deep")


def _openings(values: list[bytes], lengths: Ints) -> Ints:
    """How many [ and { each has, or one more."""
    if not any(b"[" in value or value.rfind(b"{") > 0 for value in values):  # searching is faster than counting
        return np.ones_like(lengths)
    data = np.frombuffer(b"".join(values), np.uint8)
    places = (data | 0x20 == ord("{")).nonzero()[0]  # the bit that tells [ from {
    return np.asarray(np.diff(places.searchsorted(lengths.cumsum()), prepend=0))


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
