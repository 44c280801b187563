from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from bayesd.errors import Misfit
from bayesd.model.arrays import Column, Floats
from bayesd.model.features.base import Terms
from bayesd.model.layout import Layout
from bayesd.model.settings import ModelSettings
from bayesd.model.values import Misfits, read_each, read_name, read_number, wrong_type

LARGEST_COUNT = 1e9


def read_counts(value: object) -> dict[str, float] | None:
    counts: dict[str, float] = {}
    if isinstance(value, list):
        for term in filter(None, map(read_name, value)):
            counts[term] = counts.get(term, 0.0) + 1
    elif isinstance(value, dict):
        for term, count in zip(value, map(read_number, value.values())):
            if count < 0 or count > LARGEST_COUNT:
                raise Misfit(f"expected counts from 0 to {LARGEST_COUNT:g}", "out_of_range")
            if term and count > 0:
                counts[term] = count
    elif value is None:
        return None
    else:
        raise wrong_type("a list of terms or an object of counts", value)
    return counts


class TermCounts(Terms):
    kind: Literal["counts"]

    @property
    def basis(self) -> str:
        return "counts (presence)" if self.distribution == "bernoulli" else "counts"

    def read(self, values: Sequence[Any], misfits: Misfits) -> Column:
        return read_each(values, read_counts, misfits)

    def lay_out(self, name: str, settings: ModelSettings, layout: Layout) -> None:
        self.lay_out_tables(name, settings, layout, ["terms"], 0)

    def gauge(self, column: Column) -> Floats:
        return np.array([np.nan if counts is None else sum(counts.values()) for counts in column])
