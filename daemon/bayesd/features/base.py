"""What every kind of feature must provide, and what text and counts have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from bayesd.features.values import Misfits
from bayesd.numeric.arrays import Floats
from bayesd.settings import ModelSettings, Section
from bayesd.statistics.catalog import Spec, Table, TableName
from bayesd.statistics.counts.specs import Counting, Rule

Values = Any  # one feature's column for a batch: an array, or `Coded`, as its kind reads it


class Feature(Section):
    path: str | None = None

    @property
    @abstractmethod
    def basis(self) -> str:
        """What is counted. Statistics of one basis can't be continued under another."""

    @abstractmethod
    def read(self, values: Sequence[Any], misfits: Misfits) -> Values:
        """Decoded JSON values to a column, which holds NaN or None where the feature is missing."""

    @abstractmethod
    def specs(self, name: str, settings: ModelSettings) -> Sequence[Spec]:
        """What it asks the statistics to keep of it."""

    @abstractmethod
    def gauge(self, column: Values) -> Floats:
        """One number for each event whose distribution moves when the feature's does; NaN where missing."""


class Terms(Feature):
    """Many terms in each event."""

    distribution: Literal["multinomial", "bernoulli", "complement"] = "multinomial"
    max_terms: int = Field(default=2_000_000, ge=10)

    def rule(self, settings: ModelSettings) -> Rule:
        return "lift" if settings.weighted and self.distribution == "multinomial" else self.distribution

    def table(self, name: TableName, settings: ModelSettings, for_lifts: Counting, **began_with: str | int) -> Table:
        """One of its tables. `for_lifts` says how a repeated term is counted under the weighted method."""
        countings: dict[Rule, Counting] = {"lift": for_lifts, "bernoulli": "presence"}
        counting = countings.get(self.rule(settings), "occurrences")
        return Table(name, self.max_terms, {"counting": counting, **began_with})
