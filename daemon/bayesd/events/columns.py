"""Message values to one column for each top-level key that the config reads."""

import struct
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from bayesd.events.documents import check_limits, parse_each
from bayesd.features.values import Misfits
from bayesd.numeric.arrays import Floats
from bayesd.numeric.coded import Coded, Coder

VALUES_AT_ONCE = 25_000  # so that a stretch's Python objects are freed while they are still in the CPU's cache
EVENTS_AT_ONCE = 800
USUAL_TYPES: dict[str | None, tuple[Any, Any]] = {
    "number": (float | None, np.nan),
    "category": (str | int | bool | None, None),
    "boolean": (str | int | bool | None, None),
}


class ColumnReader:
    def __init__(self, kinds: dict[str, str | None], absent: object) -> None:
        """`kinds` has each key, with the kind of feature that alone reads it, if one does.

        Where such a key held only its kind's usual types, its column is an array of floats or is `Coded`.
        """
        self._kinds = kinds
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
        columns = [COLUMNS.get(kind, _Column)() for kind in self._kinds.values()]
        empty: set[int] = set()
        size = min(VALUES_AT_ONCE // len(columns) + 1, EVENTS_AT_ONCE)
        for start in range(0, len(values), size):
            rows = range(start, min(start + size, len(values)))
            cells = None if misfits and not misfits.keys().isdisjoint(rows) else self._typed(values[start : rows.stop])
            typed = cells is not None
            if cells is None:
                documents = parse_each(values, rows, self._parse_loosely, misfits)
                empty.update(row for row, document in zip(rows, documents) if document is None)
                cells = _cells([self._blank if document is None else document for document in documents])
            for place, column in enumerate(columns):
                column.extend(cells[place :: len(columns)], typed)
        return {key: column.finish() for key, column in zip(self._kinds, columns)}, empty

    def _typed(self, values: list[bytes | None]) -> list[Any] | None:
        try:
            return _cells(map(self._parse_typed, values))
        except (msgspec.DecodeError, TypeError, UnicodeDecodeError):
            return None


class _Column:
    """Takes its values a stretch at a time. If every stretch could be packed, so is the whole."""

    def __init__(self) -> None:
        self._parts: list[Any] = []

    def extend(self, values: list[Any], typed: bool) -> None:
        self._parts.append(self._packed(values) if typed else values)

    def finish(self) -> Any:
        if self._parts and all(isinstance(part, np.ndarray) for part in self._parts):
            return self._column_of(np.concatenate(self._parts))
        parts = (part if isinstance(part, list) else self._column_of(part).tolist() for part in self._parts)
        return list(chain.from_iterable(parts))

    def _packed(self, values: list[Any]) -> Any:
        return values

    def _column_of(self, packed: Any) -> Any:
        return packed


class _Numbers(_Column):
    def _packed(self, values: list[Any]) -> Floats:
        try:
            return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
        except struct.error:  # a null
            return np.array(values, np.float64)


class _Repeating(_Column):
    def __init__(self) -> None:
        super().__init__()
        self._coder = Coder()

    def _packed(self, values: list[Any]) -> Any:
        return self._coder.code(values)

    def _column_of(self, packed: Any) -> Coded:
        return Coded(self._coder.distinct(), packed)


class _Names(_Repeating):
    """Python takes True for 1, but they are two names, so a column that may have both isn't coded."""

    def __init__(self) -> None:
        super().__init__()
        self._types: set[type] = set()

    def _packed(self, values: list[Any]) -> Any:
        codes = self._coder.code(values)
        if 0 in self._coder or 1 in self._coder:
            self._types.update(map(type, values))
        return values if {bool, int} <= self._types else codes


COLUMNS: dict[str | None, type[_Column]] = {"number": _Numbers, "category": _Names, "boolean": _Repeating}


def _cells(documents: Any) -> list[Any]:
    """Every field of every document, row by row."""
    cells: list[Any] = []
    for fields in map(msgspec.structs.astuple, documents):
        cells += fields
    return cells
