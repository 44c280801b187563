"""Message values to one column for each top-level key that the config reads."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from bayesd.events.documents import check_limits, parse_each
from bayesd.model.arrays import Floats
from bayesd.model.values import Misfits

VALUES_AT_ONCE = 16_000  # so that a stretch's Python objects are freed while they are still in the CPU's cache
PACKED_FLOAT = 9  # MessagePack's marker byte, then a big-endian double
USUAL_TYPES: dict[str | None, tuple[Any, Any]] = {
    "number": (float | None, np.nan),
    "category": (str | int | None, None),
}


class ColumnReader:
    def __init__(self, kinds: dict[str, str | None], absent: object) -> None:
        """`kinds` has each key, with the kind of feature that alone reads it, if one does.

        A number's column is an array of floats whenever it held only JSON numbers and nulls.
        """
        self._keys = list(kinds)
        self._numeric = [place for place, kind in enumerate(kinds.values()) if kind == "number"]
        self._repeating = [place for place, kind in enumerate(kinds.values()) if kind == "category"]
        names = {f"field{place}": key for place, key in enumerate(kinds)}
        loose = [(name, Any, absent) for name in names]
        typed = [(name, *USUAL_TYPES.get(kinds[key], (Any, absent))) for name, key in names.items()]
        loose_shape, typed_shape = (msgspec.defstruct("Event", each, rename=names, gc=False) for each in (loose, typed))
        self._parse_loosely = msgspec.json.Decoder(loose_shape).decode
        self._parse_typed: Any = msgspec.json.Decoder(typed_shape).decode
        self._blank = loose_shape()

    def read(self, values: list[bytes | None], misfits: Misfits) -> tuple[dict[str, Any], set[int]]:
        """The columns, and the rows that had no event: tombstones and misfits."""
        check_limits(values, misfits)
        stretches: list[list[Any]] = []
        empty: set[int] = set()
        size = VALUES_AT_ONCE // len(self._keys)
        for start in range(0, len(values), size):
            rows = range(start, min(start + size, len(values)))
            columns = (
                None if misfits and not misfits.keys().isdisjoint(rows) else self._typed(values[start : rows.stop])
            )
            if columns is None:
                documents = parse_each(values, rows, self._parse_loosely, misfits)
                empty.update(row for row, document in zip(rows, documents) if document is None)
                columns = _transposed([self._blank if document is None else document for document in documents])
            stretches.append(columns)
        return {key: _joined([each[place] for each in stretches]) for place, key in enumerate(self._keys)}, empty

    def _typed(self, values: list[bytes | None]) -> list[Any] | None:
        try:
            columns = _transposed(map(self._parse_typed, values))
        except (msgspec.DecodeError, TypeError, UnicodeDecodeError):
            return None
        for place in self._repeating:  # one object for each name, which later passes find in the cache
            shared: dict[object, object] = {}
            columns[place] = list(map(shared.setdefault, columns[place], columns[place]))
        if self._numeric:
            for place, numbers in zip(self._numeric, _as_matrix([columns[place] for place in self._numeric])):
                columns[place] = numbers
        return columns


def _transposed(documents: Any) -> list[Any]:
    return list(zip(*map(msgspec.structs.astuple, documents)))


def _as_matrix(columns: list[Sequence[float | None]]) -> Floats:
    """Packing floats and viewing the bytes takes a third of the time of np.array, which handles nulls."""
    packed, shape = msgspec.msgpack.encode(columns), (len(columns), len(columns[0]))
    outer, inner = (1 if length < 16 else 3 for length in shape)  # the arrays' headers
    stride = inner + shape[1] * PACKED_FLOAT
    if len(packed) != outer + shape[0] * stride:
        return np.array(columns, np.float64)
    return np.ndarray(shape, ">f8", packed, outer + inner + 1, (stride, PACKED_FLOAT)).astype(np.float64)


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if parts and all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return list(chain.from_iterable(part.tolist() if isinstance(part, np.ndarray) else part for part in parts))
