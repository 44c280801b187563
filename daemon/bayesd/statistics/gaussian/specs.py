"""What a feature can ask of this statistic."""

from typing import Literal, NamedTuple

from bayesd.statistics.catalog import Table

Curve = Literal["student", "gaussian", "poisson"]


class CurveSpec(NamedTuple):
    table: Table
    curve: Curve | None  # with none, the moments are only kept
    of_logarithm: bool
    initial_weight: float
    family: str = ""

    @property
    def tables(self) -> list[Table]:
        return [self.table]

    @property
    def is_combined(self) -> bool:
        return False
