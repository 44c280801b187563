"""The stored form of deltas, and of whatever holds them: MessagePack in a checksummed Zstandard frame."""

from functools import cache
from typing import Any

import msgspec
import numpy as np
import zstandard

from bayesd.errors import UserError
from bayesd.model.arrays import Column

FORMAT = 3
FEW, MANY = 8, 4096
LARGEST_DECODED = 16 << 30
ARRAY_TYPES = {"<f8", "<f4", "<i8", "<u4", "<u2", "|u1"}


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


def _pack_array(array: Column) -> tuple[str, tuple[int, ...], memoryview]:
    """Numbers take the fewest bytes that hold them. A leading "f" marks whole numbers that are floats."""
    prefix = ""
    if array.size > FEW and array.min() >= 0 and (largest := array.max()) < 1 << 32:
        whole = array.astype(np.min_scalar_type(int(largest)))
        if array.dtype.kind == "i" or (whole == array).all():
            prefix, array = "f" * (array.dtype.kind == "f"), whole
    if array.dtype.kind == "f" and FEW < array.size < MANY and not (array.view(np.int64) << 35).any():
        with np.errstate(over="ignore"):
            array = short if ((short := array.astype(np.float32)) == array).all() else array
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return prefix + array.dtype.str, array.shape, array.reshape(-1).view(np.uint8).data


def _unpack_array(_: object, packed: Any) -> Column:
    dtype, shape, data = packed
    is_float, dtype = "f" in dtype, str(dtype).removeprefix("f")
    if dtype not in ARRAY_TYPES or not isinstance(shape, list) or not shape:
        raise ValueError("unknown kind of array")
    array = np.frombuffer(data, dtype).reshape(shape)
    return np.require(array, np.float64 if is_float else np.int64, "A")


@cache
def _decoder(expected: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(expected, dec_hook=_unpack_array)


_encoder = msgspec.msgpack.Encoder(enc_hook=_pack_array)
