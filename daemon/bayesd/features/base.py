"""What every kind of feature must provide, and what text and counts have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, ClassVar, Literal

from pydantic import Field

from bayesd.features.values import Misfits
from bayesd.numeric.arrays import Array, Floats
from bayesd.settings import ModelSettings, Section
from bayesd.statistics.catalog import Spec, Table, TableName
from bayesd.statistics.counts.specs import Counting, Rule


class Form(Enum):
    """Which matrix of `FeatureValues` a feature's values go into."""

    NUMBER = auto()
    NAME = auto()
    OTHER = auto()


class Feature(Section):
    form: ClassVar[Form]
    has_plain_type: ClassVar[bool] = False  # whether `read` would leave any PlainNumber as it is

    path: str | None = None

    @property
    @abstractmethod
    def basis(self) -> str:
        """What is counted. Statistics of one basis can't be continued under another."""

    @abstractmethod
    def read(self, values: Sequence[Any], misfits: Misfits) -> list[Any]:
        """Decoded JSON values to plain ones. A missing name is empty, and anything else that is missing is None."""

    @abstractmethod
    def specs(self, name: str, settings: ModelSettings) -> Sequence[Spec]:
        """What it asks the statistics to keep of it."""

    @abstractmethod
    def gauge(self, column: Array) -> Floats:
        """One number for each event whose distribution moves when the feature's does; NaN where missing."""


class Terms(Feature):
    """Many terms in each event."""

    form = Form.OTHER

    distribution: Literal["multinomial", "bernoulli", "complement"] = "multinomial"
    max_terms: int = Field(default=2_000_000, ge=10)

    def rule(self, settings: ModelSettings) -> Rule:
        return "lift" if settings.weighted and self.distribution == "multinomial" else self.distribution

    def table(self, name: TableName, settings: ModelSettings, for_lifts: Counting, **began_with: str | int) -> Table:
        """One of its tables. `for_lifts` says how a repeated term is counted under the weighted method."""
        countings: dict[Rule, Counting] = {"lift": for_lifts, "bernoulli": "presence"}
        counting = countings.get(self.rule(settings), "occurrences")
        return Table(name, self.max_terms, {"counting": counting, **began_with})
