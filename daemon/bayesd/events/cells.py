"""Message values to a matrix of cells: a row for each message, and a column for each top-level key that is read."""

from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from bayesd.events.documents import check_limits, parse_each
from bayesd.features.values import Misfits, PlainNumber
from bayesd.numeric.arrays import Objects


class Cells(msgspec.Struct):
    values: Objects
    empty: set[int]  # the rows that had no event: tombstones and misfits
    has_plain_numbers: bool


class CellReader:
    """Well-formed events take one typed step, which checks their numbers too. Only the others are read one by one."""

    def __init__(self, keys: list[str], numbers: Collection[str], absent: object) -> None:
        """Decoding is quickest if `keys` are in the events' own order. `numbers` are those that hold one."""
        self._width = len(keys)
        names = {f"field{place}": key for place, key in enumerate(keys)}
        loose = [(name, Any, absent) for name in names]
        typed = [(name, PlainNumber if key in numbers else Any, absent) for name, key in names.items()]
        loose_shape, typed_shape = (msgspec.defstruct("Event", each, rename=names, gc=False) for each in (loose, typed))
        self._parse_loosely = msgspec.json.Decoder(loose_shape).decode
        self._parse_typed: Any = msgspec.json.Decoder(typed_shape).decode
        self._blank = loose_shape()

    def read(self, values: list[bytes | None], misfits: Misfits) -> Cells:
        check_limits(values, misfits)
        if not misfits:
            try:
                return Cells(self._matrix(map(self._parse_typed, values), len(values)), set(), True)
            except (msgspec.DecodeError, TypeError, UnicodeDecodeError):
                pass
        documents = parse_each(values, self._parse_loosely, misfits)
        empty = {row for row, document in enumerate(documents) if document is None}
        for row in empty:
            documents[row] = self._blank
        return Cells(self._matrix(documents, len(values)), empty, False)

    def _matrix(self, documents: Iterable[Any], count: int) -> Objects:
        cells = chain.from_iterable(map(astuple, documents))
        return np.fromiter(cells, object, count * self._width).reshape(count, self._width)
