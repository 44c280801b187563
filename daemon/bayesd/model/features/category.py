import zlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bayesd.model.arrays import Floats
from bayesd.model.coded import Coded
from bayesd.model.features.base import Feature
from bayesd.model.layout import ChoiceSpec, Layout
from bayesd.model.settings import ModelSettings
from bayesd.model.values import Misfits, read_coded, read_names

PSEUDO_COUNT = 0.25


def name_numbers(column: Coded) -> Floats:
    """An arbitrary number for each name."""
    return np.array([zlib.crc32(name.encode()) if name else np.nan for name in column.distinct]).take(column.codes)


class Choice(Feature):
    """One name in each event."""

    @property
    def limit(self) -> int:
        return 2

    def lay_out(self, name: str, settings: ModelSettings, layout: Layout) -> None:
        slot, column = (name, self.basis, "values"), layout.column(name, "values", 1.0)
        rule = settings.rule(PSEUDO_COUNT)
        layout.choices.append(ChoiceSpec(slot, self.limit, *rule, column, "name", paired=settings.weighted))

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
