from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from bayesd.model.arrays import Floats
from bayesd.model.layout import Counting, Layout, TermSpec
from bayesd.model.settings import ModelSettings, Section
from bayesd.model.values import Misfits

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
    def lay_out(self, name: str, settings: ModelSettings, layout: Layout) -> None:
        """Adds its tables and columns."""

    @abstractmethod
    def gauge(self, column: Values) -> Floats:
        """One number for each event whose distribution moves when the feature's does; NaN where missing."""


class Terms(Feature):
    """Many terms in each event."""

    distribution: Literal["multinomial", "bernoulli", "complement"] = "multinomial"
    max_terms: int = Field(default=2_000_000, ge=10)

    def uses_lifts(self, settings: ModelSettings) -> bool:
        return settings.weighted and self.distribution == "multinomial"

    def lay_out_tables(
        self, name: str, settings: ModelSettings, layout: Layout, tables: list[str], phrase: int
    ) -> None:
        slots, columns = [(name, self.basis, table) for table in tables], []
        countings: list[Counting]
        if self.uses_lifts(settings):
            for table in tables:
                columns.append(layout.column(name, table, 1.5 / len(tables)))
                layout.column(name, f"{table}, decisive", 0.0)
            countings = ["presence" if place else "capped" if phrase else "scaled" for place in range(len(tables))]
            layout.terms.append(TermSpec(name, slots, countings, self.max_terms, "lift", columns, phrase))
        else:
            columns = [layout.column(name, self.distribution, 1.0)] * len(tables)
            countings = ["presence" if self.distribution == "bernoulli" else "occurrences" for _ in tables]
            layout.terms.append(TermSpec(name, slots, countings, self.max_terms, self.distribution, columns, phrase))
