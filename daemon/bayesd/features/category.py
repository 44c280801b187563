"""`kind: category`, and what it has in common with a boolean."""

import zlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bayesd.features.base import Feature
from bayesd.features.values import Misfits, read_coded, read_names
from bayesd.numeric.arrays import Floats
from bayesd.numeric.coded import Coded
from bayesd.settings import ModelSettings
from bayesd.statistics.catalog import Spec, Table, TableName
from bayesd.statistics.counts.specs import VALUES, ChoiceSpec

PSEUDO_COUNT = 0.25


def name_numbers(column: Coded) -> Floats:
    """An arbitrary number for each name."""
    return np.array([zlib.crc32(name.encode()) if name else np.nan for name in column.distinct]).take(column.codes)


class Choice(Feature):
    """One name in each event."""

    @property
    def limit(self) -> int:
        return 2

    def specs(self, name: str, settings: ModelSettings) -> Sequence[Spec]:
        table = Table(TableName(name, self.basis, VALUES), self.limit)
        return [ChoiceSpec(table, PSEUDO_COUNT, initial_weight=1.0, is_combined=settings.weighted)]

    def gauge(self, column: Coded) -> Floats:
        return name_numbers(column)


class Category(Choice):
    kind: Literal["category"]
    max_terms: int = Field(default=100_000, ge=2)

    @property
    def basis(self) -> str:
        return "category"

    @property
    def limit(self) -> int:
        return self.max_terms

    def read(self, values: Sequence[Any], misfits: Misfits) -> Coded:
        return read_coded(values, read_names, misfits)
