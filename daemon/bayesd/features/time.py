"""`kind: time`."""

from collections.abc import Sequence
from typing import Any, Literal

from bayesd.features.base import Feature, Form
from bayesd.features.times import TimeFormat, read_local_time
from bayesd.features.values import Misfits, read_each
from bayesd.numeric.arrays import Array, Floats
from bayesd.settings import ModelSettings
from bayesd.statistics.catalog import Spec, Table, TableName
from bayesd.statistics.counts.specs import HOUR, WEEKDAY, ChoiceSpec

PSEUDO_COUNT = 2.0


class Time(Feature):
    """The hour of the day and the day of the week, by the clock that the time was written by."""

    form = Form.NUMBER

    kind: Literal["time"]
    format: TimeFormat | None = None

    @property
    def basis(self) -> str:
        return "time"

    def read(self, values: Sequence[Any], misfits: Misfits) -> list[float | None]:
        return read_each(values, lambda value: read_local_time(value, self.format), misfits)

    def specs(self, name: str, settings: ModelSettings) -> Sequence[Spec]:
        tables = [Table(TableName(name, self.basis, part), limit=24) for part in (HOUR, WEEKDAY)]
        return [ChoiceSpec(table, PSEUDO_COUNT, initial_weight=1.0, is_combined=settings.weighted) for table in tables]

    def gauge(self, column: Array) -> Floats:
        """Only whether it is missing: the hour is bound to change."""
        return column * 0
