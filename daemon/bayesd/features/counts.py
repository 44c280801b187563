"""`kind: counts`: a list of terms, or a map of term to count."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from bayesd.errors import Misfit
from bayesd.features.base import Terms
from bayesd.features.values import Misfits, read_each, read_name, read_number, wrong_type
from bayesd.numeric.arrays import Array, Floats
from bayesd.settings import ModelSettings
from bayesd.statistics.catalog import Spec, TableName
from bayesd.statistics.counts.specs import TERMS, TermSpec

LARGEST_COUNT = 1e9


def read_counts(value: object) -> dict[str, float] | None:
    counts: dict[str, float] = {}
    if isinstance(value, list) and value and all(isinstance(item, list) and len(item) == 2 for item in value):
        value = {read_name(term) or "": count for term, count in value}  # a map, as Arrow gives one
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

    def read(self, values: Sequence[Any], misfits: Misfits) -> list[Any]:
        return read_each(values, read_counts, misfits)

    def specs(self, name: str, settings: ModelSettings) -> Sequence[Spec]:
        table = self.table(TableName(name, self.basis, TERMS), settings, "scaled")
        return [TermSpec([table], self.rule(settings))]

    def gauge(self, column: Array) -> Floats:
        return np.array([np.nan if counts is None else sum(counts.values()) for counts in column])
