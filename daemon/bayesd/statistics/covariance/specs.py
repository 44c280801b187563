"""What a feature can ask of this statistic."""

from typing import NamedTuple

from bayesd.statistics.catalog import Table


class GroupSpec(NamedTuple):
    """A number that joins a group. It is known by the table of its moments."""

    table: Table

    @property
    def tables(self) -> list[Table]:
        return [self.table]

    @property
    def is_combined(self) -> bool:
        return True
