"""Python's, numpy's and data frames' values, as the JSON that a producer would have sent."""

import json
import math
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

import msgspec
import narwhals
import numpy as np

PLAIN_TYPES = {str, int, float, bool, type(None)}


def encode_object(event: object) -> bytes:
    if type(event) is not dict or not PLAIN_TYPES.issuperset(map(type, event.values())):
        event = _with_text_for_bytes(event)
    try:
        encoded = _encoder.encode(event)
        if encoded.find(b"null") < 0 or not _has_infinity(event):  # msgspec writes infinity as null
            return encoded
    except (ValueError, msgspec.EncodeError):  # half of a surrogate pair, or a Decimal that is NaN
        pass
    return json.dumps(msgspec.to_builtins(event, enc_hook=_plain)).encode()


def rows_of(frame: narwhals.DataFrame[Any]) -> Iterator[dict[str, Any]]:
    """A frame would widen its 32-bit floats, and so make 0.10000000149 of a category 0.1."""
    narrow = [name for name, dtype in frame.schema.items() if dtype == narwhals.Float32]
    for row in frame.iter_rows(named=True):
        for name in narrow:
            if isinstance(row[name], float):
                row[name] = np.float32(row[name])
        yield row


def _with_text_for_bytes(value: Any) -> Any:
    """msgspec would write base64."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    if isinstance(value, Mapping):
        return {_with_text_for_bytes(key): _with_text_for_bytes(each) for key, each in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OS":
        return _with_text_for_bytes(value.tolist())
    if isinstance(value, list | tuple | set | frozenset) and not PLAIN_TYPES.issuperset(map(type, value)):
        return list(map(_with_text_for_bytes, value))
    return value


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
    if type(value).__module__.startswith("pandas"):  # an interval, a period or a duration
        return str(value)
    raise TypeError(f"it has a value of the type {type(value).__name__}")


_encoder = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")
