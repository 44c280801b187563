import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bayesd.model.arrays import Column, Floats
from bayesd.model.features.base import Feature
from bayesd.model.layout import ChoiceSpec, Layout, NumberSpec
from bayesd.model.settings import ModelSettings
from bayesd.model.values import MISSING_WORDS, Misfits, read_numbers

COARSE, FINE = 1, 6  # 2 and 64 buckets to each doubling
ALL_BUCKETS = 1 << 15
PSEUDO_COUNT = 2.0
BASE64 = re.compile("[A-Za-z0-9+/]+=*")


def _is_base64(value: object) -> bool:
    return isinstance(value, str) and bool(BASE64.fullmatch(value)) and value.lower() not in MISSING_WORDS


class Number(Feature):
    kind: Literal["number"]
    distribution: Literal["auto", "gaussian", "lognormal", "poisson", "histogram"] = "auto"
    scale: int | None = Field(default=None, ge=-100, le=100)

    @property
    def basis(self) -> str:
        return {"lognormal": "number (logarithm)", "poisson": "number (count)"}.get(self.distribution, "number")

    def read(self, values: Sequence[Any], misfits: Misfits) -> Column:
        if self.scale is not None and not isinstance(values, np.ndarray):
            values = [{"value": each, "scale": self.scale} if _is_base64(each) else each for each in values]
        return read_numbers(values, misfits)

    def lay_out(self, name: str, settings: ModelSettings, layout: Layout) -> None:
        automatic, histogram = self.distribution == "auto" and settings.weighted, self.distribution == "histogram"
        curve: Any = "poisson" if self.distribution == "poisson" else "student" if settings.weighted else "gaussian"
        column = 0 if histogram else layout.column(name, "curve", 0.5 if automatic else 1.0)
        slot, logarithm = (name, self.basis, "moments"), self.distribution == "lognormal"
        layout.numbers.append(NumberSpec(slot, None if histogram else curve, column, logarithm, joint=automatic))
        if automatic or histogram:
            coarse = self._add_buckets(
                name, "coarse", COARSE, 0.5 if automatic else 1.0, settings, layout, -1, automatic
            )
            if settings.weighted:
                self._add_buckets(name, "fine", FINE, 0.5, settings, layout, coarse, False)

    def gauge(self, column: Column) -> Floats:
        return column

    def _add_buckets(
        self,
        name: str,
        table: str,
        precision: int,
        coefficient: float,
        settings: ModelSettings,
        layout: Layout,
        refines: int,
        paired: bool,
    ) -> int:
        slot = (name, self.basis, table)
        column = layout.column(name, table, coefficient)
        rule = settings.rule(PSEUDO_COUNT)
        layout.choices.append(ChoiceSpec(slot, ALL_BUCKETS, *rule, column, "bucket", precision, refines, paired))
        return len(layout.choices) - 1
