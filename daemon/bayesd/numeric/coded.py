"""Columns whose values repeat, such as labels and categories."""

import struct
from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import compress, count
from operator import itemgetter
from typing import Any

import numpy as np
from msgspec import Struct

from bayesd.numeric.arrays import Flags, Floats, Ints, objects, zeros


class Coded(Struct):
    """A column whose values repeat, each held once: event i has `distinct[codes[i]]`."""

    distinct: list[Any]  # each is some event's
    codes: Ints

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Coded":
        if not values or values.count(values[0]) == len(values):
            return cls(list(values[:1]), zeros(len(values)))
        coder = Coder()
        codes = coder.code(values)
        return cls(coder.distinct(), codes)

    @classmethod
    def all(cls, value: Any, size: int) -> "Coded":
        return cls([value] * bool(size), zeros(size))

    @classmethod
    def picked(cls, choices: list[Any], codes: Ints) -> "Coded":
        """From distinct choices, not all of which need be used."""
        if len(choices) == 1 and len(codes):
            return cls(choices, codes)
        if len(codes) == 1:
            return cls([choices[codes[0]]], zeros(1))
        used = np.bincount(codes, minlength=len(choices)) > 0
        if used.all():
            return cls(choices, codes)
        new_codes = used.cumsum() - 1
        return cls(list(compress(choices, used.tolist())), new_codes.take(codes))

    @classmethod
    def concatenate(cls, columns: Sequence["Coded"]) -> "Coded":
        coder = Coder()
        codes = np.concatenate([coder.code(column.distinct).take(column.codes) for column in columns])
        return cls(coder.distinct(), codes)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Ints) -> "Coded":
        return Coded.picked(self.distinct, self.codes[rows])

    def value(self, row: int) -> Any:
        return self.distinct[self.codes[row]]

    def tolist(self) -> list[Any]:
        if len(self.distinct) == 1:
            return self.distinct * len(self.codes)
        values: list[Any] = objects(self.distinct).take(self.codes).tolist()
        return values

    def in_order_met(self) -> "Coded":
        """With its distinct values in the order that they first come."""
        if len(self.distinct) == 1:
            return self
        order = list(dict.fromkeys(self.codes.tolist()))
        return Coded([self.distinct[code] for code in order], np.argsort(order).take(self.codes))

    def renamed(self, values: Sequence[Any]) -> "Coded":
        """With `values` in place of the distinct ones. Equal ones become one."""
        merged = Coded.of(values)
        return Coded(merged.distinct, self.codes if len(merged.distinct) == len(values) else merged.codes[self.codes])

    def present(self) -> Flags:
        """None and the empty string are missing."""
        return np.array(list(map(bool, self.distinct)), bool).take(self.codes)

    def among(self, values: Container[Any]) -> Flags:
        return np.array([value in values for value in self.distinct], bool).take(self.codes)

    def positions(self, choices: Sequence[Any]) -> Ints:
        """Each value's place among `choices`, or -1."""
        place = dict(zip(choices, count()))
        return np.array([place.get(value, -1) for value in self.distinct], np.int64).take(self.codes)

    def counts(self, weights: Floats | None = None) -> dict[str, int]:
        """Of the values that are present. With weights, their sums to the nearest whole number."""
        sizes = np.bincount(self.codes, weights).tolist()
        return {value: round(size) for value, size in zip(self.distinct, sizes) if value}


class Coder:
    """Numbers values in the order that they are first met."""

    def __init__(self) -> None:
        self._codes: defaultdict[Any, int] = defaultdict(count().__next__)

    def code(self, values: Sequence[Any]) -> Ints:
        codes = itemgetter(*values)(self._codes) if len(values) > 1 else [self._codes[value] for value in values]
        packed = bytearray(struct.pack(f"{len(codes)}q", *codes))  # thrice as fast as np.array
        return np.frombuffer(packed, np.int64)

    def distinct(self) -> list[Any]:
        return list(self._codes)
