"""`kind: category`, and what it has in common with a boolean."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bayesd.features.base import Feature, Form
from bayesd.features.values import Misfits, read_names
from bayesd.numeric.arrays import Floats, Ints
from bayesd.settings import ModelSettings
from bayesd.statistics.catalog import Spec, Table, TableName
from bayesd.statistics.counts.specs import VALUES, ChoiceSpec
from bayesd.text.keys import NO_KEY

PSEUDO_COUNT = 0.25


def name_numbers(keys: Ints) -> Floats:
    """An arbitrary number for each name's key, and NaN for a missing one."""
    return np.where(keys == NO_KEY, np.nan, keys >> 32)


class Choice(Feature):
    """One name in each event."""

    form = Form.NAME

    @property
    def limit(self) -> int:
        return 2

    def specs(self, name: str, settings: ModelSettings) -> Sequence[Spec]:
        table = Table(TableName(name, self.basis, VALUES), self.limit)
        return [ChoiceSpec(table, PSEUDO_COUNT, initial_weight=1.0, is_combined=settings.weighted)]

    def gauge(self, column: Ints) -> Floats:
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

    def read(self, values: Sequence[Any], misfits: Misfits) -> list[str]:
        return read_names(values, misfits)
