"""Columns whose values repeat, such as labels and categories."""

import struct
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count
from operator import itemgetter
from typing import Any

import numpy as np

from bayesd.numeric.arrays import Flags, Ints, objects


@dataclass
class Coded:
    """A column whose values repeat, each held once: event i has `distinct[codes[i]]`."""

    distinct: list[Any]  # each is some event's
    codes: Ints

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Coded":
        coder = Coder()
        codes = coder.code(values)
        return cls(coder.distinct(), codes)

    @classmethod
    def all(cls, value: Any, size: int) -> "Coded":
        return cls([value] * bool(size), np.zeros(size, np.int64))

    @classmethod
    def picked(cls, choices: list[Any], codes: Ints) -> "Coded":
        """From distinct choices, not all of which need be used."""
        if len(choices) == 1 and len(codes):
            return cls(choices, codes)
        if len(codes) == 1:
            return cls([choices[codes[0]]], np.zeros(1, np.int64))
        used = np.bincount(codes, minlength=len(choices)) > 0
        if used.all():
            return cls(choices, codes)
        new_codes = used.cumsum() - 1
        return cls(list(compress(choices, used.tolist())), new_codes.take(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Ints) -> "Coded":
        return Coded.picked(self.distinct, self.codes[rows])

    def value(self, row: int) -> Any:
        return self.distinct[self.codes[row]]

    def tolist(self) -> list[Any]:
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

    def counts(self) -> dict[str, int]:
        """Of the values that are present."""
        return {value: size for value, size in zip(self.distinct, np.bincount(self.codes).tolist()) if value}


class Coder:
    """Numbers values in the order that they are first met."""

    def __init__(self) -> None:
        self._codes: defaultdict[Any, int] = defaultdict(count().__next__)

    def __contains__(self, value: object) -> bool:
        return value in self._codes

    def code(self, values: Sequence[Any]) -> Ints:
        codes = itemgetter(*values)(self._codes) if len(values) > 1 else [self._codes[value] for value in values]
        return np.frombuffer(struct.Struct(f"{len(codes)}q").pack(*codes), np.int64)  # thrice as fast as np.array

    def distinct(self) -> list[Any]:
        return list(self._codes)


def concatenate(columns: Sequence[Any]) -> Any:
    """Of arrays, or of coded columns."""
    if not isinstance(columns[0], Coded):
        return np.concatenate(columns)
    starts = np.cumsum([0, *(len(column.distinct) for column in columns)])
    distinct = list(chain.from_iterable(column.distinct for column in columns))
    codes = np.concatenate([column.codes + start for column, start in zip(columns, starts)])
    return Coded(distinct, codes).renamed(distinct)
