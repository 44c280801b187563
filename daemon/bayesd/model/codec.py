"""The stored form of deltas, and of whatever holds them: MessagePack in a checksummed Zstandard frame."""

from functools import cache
from typing import Any

import msgspec
import numpy as np
import zstandard

from bayesd.errors import UserError
from bayesd.model.arrays import Column

FORMAT = 2
LARGEST_DECODED = 16 << 30
ARRAY_TYPES = {"<f8", "<i8", "<u4", "<u2", "|u1"}


class Damaged(Exception):
    """Stored bytes that don't hold what they should."""


def encode(value: object) -> bytes:
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(_encoder.encode(value))


def decode(data: bytes, expected: Any) -> Any:
    try:
        if not 0 <= zstandard.frame_content_size(data) <= LARGEST_DECODED:
            raise Damaged("impossible size")
        return _decoder(expected).decode(zstandard.ZstdDecompressor().decompress(data))
    except (zstandard.ZstdError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(str(error)) from None


def check_format(found: int, what: str) -> None:
    if found > FORMAT:
        raise UserError(f"{what} has format {found}, and this bayesd reads up to {FORMAT}. Upgrade bayesd.")


def _pack_array(array: Column) -> tuple[str, tuple[int, ...], memoryview]:
    if array.dtype.kind == "i":
        fits = array.size and array.min() >= 0 and (largest := array.max()) < 1 << 32
        array = array.astype(np.min_scalar_type(largest) if fits else np.int64, copy=False)
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return array.dtype.str, array.shape, array.reshape(-1).view(np.uint8).data


def _unpack_array(_: object, packed: Any) -> Column:
    dtype, shape, data = packed
    if dtype not in ARRAY_TYPES or not isinstance(shape, list) or not shape:
        raise ValueError("unknown kind of array")
    array = np.frombuffer(data, dtype).reshape(shape)
    return array if array.dtype.kind == "f" else array.astype(np.int64, copy=False)


@cache
def _decoder(expected: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(expected, dec_hook=_unpack_array)


_encoder = msgspec.msgpack.Encoder(enc_hook=_pack_array)
