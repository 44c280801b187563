"""The stored form of updates, and of whatever holds them: MessagePack in a checksummed Zstandard frame."""

from functools import cache
from typing import Any

import msgspec
import numpy as np
import zstandard

from bayesd.errors import UserError
from bayesd.numeric.arrays import Array

FORMAT = 4
LARGEST_DECODED = 16 << 30
# An array is stored as [type, shape, bytes]. The type is numpy's name for what the bytes hold, after a letter that
# says what to make of them. With no letter, whole numbers become int64.
STORED_TYPES = {"<f8", "<f4", "<f2", "<i8", "<i2", "<u4", "<u2", "|u1"}
TYPES_BY_LETTER = {"f": np.float64, "h": np.int16, "b": np.uint8}
LETTERS = {np.dtype(dtype): letter for letter, dtype in TYPES_BY_LETTER.items()}
FEW, MANY = 150, 50_000  # numbers: too few to be worth narrowing, and too many to try as shorter floats


class Damaged(Exception):
    """Stored bytes that don't hold what they should."""


def encode(value: object) -> bytes:
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(_encoder.encode(value))


def decode(data: bytes, expected: Any) -> Any:
    try:
        if not 0 <= zstandard.frame_content_size(data) <= LARGEST_DECODED:
            raise Damaged("impossible size")
        return _decoder(expected).decode(zstandard.ZstdDecompressor().decompress(data))
    except (zstandard.ZstdError, msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError) as error:
        raise Damaged(str(error)) from None


def check_format(found: int, what: str) -> None:
    if found > FORMAT:
        raise UserError(f"{what} has format {found}, and this bayesd reads up to {FORMAT}. Upgrade bayesd.")


def _pack_array(array: Array) -> tuple[str, tuple[int, ...], bytes | memoryview]:
    if array.size <= FEW:
        return _type_name(array.dtype, array.dtype), array.shape, array.tobytes()
    stored = np.ascontiguousarray(_narrowed(array) if array.itemsize > 1 else array)
    return _type_name(array.dtype, stored.dtype), array.shape, stored.reshape(-1).view(np.uint8).data


@cache
def _type_name(meant: np.dtype[Any], stored: np.dtype[Any]) -> str:
    return LETTERS.get(meant, "") + stored.str


def _narrowed(array: Array) -> Array:
    """In the fewest bytes that hold every number exactly."""
    if array.min() >= 0 and (largest := array.max()) < 1 << 32:
        whole = array.astype(np.min_scalar_type(int(largest)))
        if array.dtype.kind == "i" or (whole == array).all():
            return whole
    if array.dtype.kind == "f" and array.size < MANY:
        for dtype in np.float16, np.float32:
            with np.errstate(over="ignore", under="ignore"):
                shorter = array.astype(dtype)
            if (shorter == array).all():
                return shorter
    return array


def _unpack_array(_: object, packed: Any) -> Array:
    name, shape, data = packed
    letter = str(name)[:-3]
    stored_type = str(name)[-3:]
    if stored_type not in STORED_TYPES or letter not in ("", *TYPES_BY_LETTER) or not isinstance(shape, list):
        raise ValueError("unknown kind of array")
    stored = np.frombuffer(data, stored_type).reshape(shape or [-1])
    if stored.dtype.kind == "f":
        return stored.astype(np.float64)
    return stored.astype(TYPES_BY_LETTER.get(letter, np.int64))


@cache
def _decoder(expected: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(expected, dec_hook=_unpack_array)


_encoder = msgspec.msgpack.Encoder(enc_hook=_pack_array)
