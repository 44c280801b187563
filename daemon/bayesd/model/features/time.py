from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from bayesd.model.arrays import Column, Floats
from bayesd.model.features.base import Feature
from bayesd.model.layout import ChoiceSpec, Layout
from bayesd.model.settings import ModelSettings
from bayesd.model.times import read_local_time
from bayesd.model.values import Misfits, read_each

PSEUDO_COUNT = 2.0


class Time(Feature):
    """The hour of the day and the day of the week, by the clock that the time was written by."""

    kind: Literal["time"]

    @property
    def basis(self) -> str:
        return "time"

    def read(self, values: Sequence[Any], misfits: Misfits) -> Column:
        return read_each(values, read_local_time, misfits).astype(np.float64)

    def lay_out(self, name: str, settings: ModelSettings, layout: Layout) -> None:
        for part in ("hour", "weekday"):
            column, rule = layout.column(name, part, 1.0), settings.rule(PSEUDO_COUNT)
            layout.choices.append(ChoiceSpec((name, "time", part), 24, *rule, column, part, paired=settings.weighted))

    def gauge(self, column: Column) -> Floats:
        """Only whether it is missing: the hour is bound to change."""
        return column * 0
