"""The stored form of deltas, and of whatever holds them: MessagePack in a checksummed Zstandard frame."""

import math
from functools import cache
from typing import Any

import msgspec
import numpy as np
import zstandard

from bayesd.errors import UserError
from bayesd.model.arrays import Column
from bayesd.model.counts import Counts
from bayesd.model.delta import Delta

FORMAT = 1
FILE_MAGIC = b"bayesd model\n"
LARGEST_DECODED = 16 << 30
LARGEST_STATISTIC = 1e150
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


def encode_file(model: Delta) -> bytes:
    return FILE_MAGIC + bytes([FORMAT]) + encode(model)


def decode_file(data: bytes, name: str) -> Delta:
    if not data.startswith(FILE_MAGIC) or data == FILE_MAGIC:
        raise UserError(f"{name} isn't a model. `bayesd model export` and `bayesd evaluate --save` write them.")
    check_format(data[len(FILE_MAGIC)], name)
    try:
        return checked(decode(data[len(FILE_MAGIC) + 1 :], Delta))
    except Damaged as error:
        raise UserError(f"{name} is damaged: {error}") from None


def checked(delta: Delta) -> Delta:
    """Refuses a delta from outside that would fail, or give NaN, once every replica had to merge it."""
    width = len(delta.classes)
    _require(len(set(delta.classes)) == width and _amounts(delta.weights, (width,)), "class weights")
    _require(delta.events >= 0 and math.isfinite(delta.time) and not delta.undo, "clock")
    _require(not delta.half_life or delta.half_life.length > 0, "half-life")
    for (feature, _, _), table in delta.tables.items():
        if isinstance(table, Counts):
            cells, keys = table.values.size, table.keys.size
            sound = (
                _keys(table.keys)
                and _amounts(table.values, (cells,))
                and _amounts(table.events, (width,))
                and _positions(table.rows, cells, keys)
                and _positions(table.classes, cells, width)
                and _positions(table.named, len(table.names), keys)
                and table.limit > 0
                and 1e-20 < table.scale <= 1
            )
        else:
            sound = (
                _keys(table.bands)
                and _amounts(np.abs(table.values), (3, len(table.bands), width))
                and bool((table.values[::2] >= 0).all() and (np.abs(table.values[1]) < 1e31).all())
            )
        _require(sound, f"statistics of {feature!r}")
    if trust := delta.trust:
        size = len(set(trust.columns))
        sound = size == len(trust.columns) and 0 <= trust.keep <= 1 and _amounts(np.abs(trust.pull), (size,), 1e30)
        _require(sound and _amounts(np.abs(trust.root), (*trust.root.shape[:1], size), 1e15), "learned weights")
    return delta


def _require(sound: bool, what: str) -> None:
    if not sound:
        raise Damaged(f"impossible {what}")


def _amounts(array: Column, shape: tuple[int, ...], largest: float = LARGEST_STATISTIC) -> bool:
    return array.dtype == np.float64 and array.shape == shape and bool(((array >= 0) & (array < largest)).all())


def _positions(array: Column, size: int, bound: int) -> bool:
    return array.dtype == np.int64 and array.shape == (size,) and bool(((array >= 0) & (array < bound)).all())


def _keys(array: Column) -> bool:
    return array.dtype == np.int64 and array.ndim == 1 and bool(np.diff(np.sort(array)).all())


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
