"""A config's features, laid out on a model: the scorers that read them, and the columns of evidence that they give."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from bayesd.calibration import Weightings
from bayesd.errors import UserError
from bayesd.features.base import Feature
from bayesd.features.reading import FeatureReader
from bayesd.model.model import Model
from bayesd.model.tenant import CLASS_BYTES, STORE_BYTES, TENANT_BYTES
from bayesd.settings import ModelSettings
from bayesd.statistics.catalog import Addition, Catalog
from bayesd.statistics.columns import PAIRS, LayoutBuilder
from bayesd.statistics.kinds import STATISTICS
from bayesd.statistics.protocol import Scorer

Observed = dict[Scorer[Any, Any], Any]  # what each scorer has read of some events


class Layout:
    """It never changes, so any thread may use it."""

    def __init__(self, features: Mapping[str, Feature], settings: ModelSettings, catalog: Catalog) -> None:
        """`catalog` is the model's."""
        self.settings = settings
        self.shown_order = list(features)  # the config's, which only reports follow
        self.features = {name: features[name] for name in catalog.in_order(list(features))}
        specs = {name: feature.specs(name, settings) for name, feature in self.features.items()}
        self._specs = [spec for own in specs.values() for spec in own]
        self.catalog = catalog.with_features(specs)

        # For examples. It places their features as the config's decoder does an event's.
        self.reader = FeatureReader(features, {name: column for column, name in enumerate(features)})
        builder = LayoutBuilder(list(self.features), self.reader.places, settings, self.catalog)
        self.scorers = self._build_scorers(builder)
        self.columns = builder.columns
        self.weightings = Weightings(self.columns, are_learned=settings.weighted)
        self.combines_features = any(column.family == PAIRS for column in self.columns)

    @cached_property
    def scorers_apart(self) -> list[Scorer[Any, Any]]:
        """Those for events that were learned before the model looked at features together."""
        uncombined = Catalog(self.catalog.tables, [Addition(list(self.features), [])])
        return self._build_scorers(LayoutBuilder(list(self.features), self.reader.places, self.settings, uncombined))

    @cached_property
    def columns_by_title(self) -> dict[str, list[int]]:
        """The columns of each feature, pair and group."""
        found: dict[str, list[int]] = {}
        for index, column in enumerate(self.columns[1:], 1):
            found.setdefault(column.title, []).append(index)
        return found

    @cached_property
    def tenant_bytes(self) -> int:
        """What a new tenant will take beside its classes and its keys."""
        stores = len({scorer.record_type for scorer in self.scorers})
        weights = len(self.weightings.shared.ids) if self.settings.weighted else 0
        return TENANT_BYTES + STORE_BYTES * stores + 4 * weights * (weights + 5)

    @cached_property
    def class_bytes(self) -> int:
        """The same for a new class."""
        return CLASS_BYTES + sum(scorer.bytes_per_class for scorer in self.scorers)

    def _build_scorers(self, builder: LayoutBuilder) -> list[Scorer[Any, Any]]:
        return [scorer for statistic in STATISTICS for scorer in statistic.scorers(self._specs, builder)]


def check_features(features: Mapping[str, Feature], model: Model) -> None:
    """Refuses a feature that the model has learned as something else."""
    bases: dict[str, set[str]] = {}
    for table in model.table_sizes():
        bases.setdefault(table.feature, set()).add(table.basis)
    for name, feature in features.items():
        if name in bases and feature.basis not in bases[name]:
            raise UserError(
                f"features.{name}: the model learned it as {min(bases[name])}, and can't go on as "
                f"{feature.basis}. Undo the change, or give the feature a new name (with "
                f"`path: {feature.path or name}`) to learn it afresh."
            )
