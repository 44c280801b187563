"""One tenant's model: its classes, its clocks, a store for each statistic, and its calibration."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from bayesd.calibration import Calibration, Weighting, Weights
from bayesd.model.delta import MOST_CLASSES, Delta
from bayesd.model.half_life import NEVER_FADED, Period, continued, fading
from bayesd.numeric.arrays import FADED_AWAY, ROUNDING, Flags, Floats, Ints
from bayesd.numeric.coded import Coded
from bayesd.numeric.compiled import kernel
from bayesd.statistics.catalog import Catalog
from bayesd.statistics.kinds import STATISTICS
from bayesd.statistics.protocol import NO_CLASS, Classes, Found, Record, Scorer, Store
from bayesd.text.terms import Term

TENANT_BYTES, STORE_BYTES, CLASS_BYTES = 1000, 1200, 100  # of Python's objects
NEW_STORES = {statistic.record_type: statistic.new_store for statistic in STATISTICS}
EMPTY_STORES = {record_type: new_store() for record_type, new_store in NEW_STORES.items()}
UNCALIBRATED = Calibration()


class TenantView:
    """A tenant as far as scoring and learning need it. It may be an overlay, which holds only its changes."""

    def __init__(self, name: str) -> None:
        self.name = name
        # These three are replaced when they change, so overlays and scores may share them.
        self.classes: list[str] = []
        self.class_indexes: dict[str, int] = {}
        self.class_weights: Floats = np.zeros(0)
        self.events = 0  # that it has ever learned
        self.held_events = 0.0  # that it rests on, after fading and corrections
        self.time = 0.0  # of its newest event
        self.periods: Sequence[Period] = NEVER_FADED
        self.combined_since = 0  # earlier events taught no pairs, cells or groups, so a correction skips those
        self.calibration = UNCALIBRATED
        self._stores: dict[type[Record], Store] = {}
        self._prepared: dict[Scorer[Any, Any], Any] = {}
        self._weights: dict[Weighting, Weights] = {}

    @property
    def mean_event_weight(self) -> float:
        total: float = sum(self.class_weights.tolist())
        return total / self.held_events if total and self.held_events > FADED_AWAY else 1.0

    def weights_by_class(self) -> dict[str, float]:
        return dict(zip(self.classes, self.class_weights.tolist()))

    def indexes_of(self, labels: Coded) -> Ints:
        """Each label's class, or NO_CLASS if it is new."""
        indexes = [self.class_indexes.get(label, NO_CLASS) for label in labels.distinct]
        return np.array(indexes, np.int64).take(labels.codes)

    def store(self, record_type: type[Record]) -> Any:
        return self._stores.get(record_type) or EMPTY_STORES[record_type]

    def prepared(self, scorer: Scorer[Any, Any]) -> Any:
        """What the scorer makes of its store. It lasts until the tenant's sums change."""
        if scorer not in self._prepared:
            classes = Classes(self.class_weights, self.mean_event_weight)
            self._prepared[scorer] = scorer.prepare(self.store(scorer.record_type), classes)
        return self._prepared[scorer]

    def best_weights(self, weighting: Weighting) -> Weights:
        """They last until the calibration's loss changes."""
        if weighting not in self._weights:
            self._weights[weighting] = weighting.best(self.calibration.loss)
        return self._weights[weighting]

    def overlay(self) -> "TenantView":
        """A view to merge deltas into, with no effect on this one and at no cost in its vocabulary."""
        overlay = TenantView(self.name)
        vars(overlay).update({name: vars(self)[name] for name in vars(overlay)})
        overlay._stores = {record_type: store.overlay() for record_type, store in self._stores.items()}
        overlay._prepared = {}
        overlay._weights = copy(self._weights)
        return overlay

    def merge(self, delta: Delta) -> None:
        if delta.classes or delta.events:
            factor = self._move_clocks(delta)
            self._merge_sums(delta, -factor if delta.undo else factor)
            if min(self.class_weights.tolist(), default=1) <= FADED_AWAY:
                self._keep_classes(self.class_weights > FADED_AWAY)
        if delta.calibration:
            self.calibration += delta.calibration
            if delta.calibration.loss:
                self._weights = {}

    def _move_clocks(self, delta: Delta) -> float:
        """Fades what it holds up to the delta's time. Returns what the delta is multiplied by, if that is older."""
        own_factor, delta_factor = fading(delta.half_life, delta.events, delta.time - self.time)
        self.periods = delta.periods or continued(self.periods, self.events, self.time, delta.half_life)
        if delta.combined_since:
            self.combined_since = self.events + delta.combined_since
        self.events += delta.events
        self.time = max(self.time, delta.time)
        if own_factor < 1:
            self.held_events *= own_factor
            self.class_weights = self.class_weights * own_factor
            for store in self._stores.values():
                store.fade(own_factor)
        return delta_factor

    def _merge_sums(self, delta: Delta, factor: float) -> None:
        held_events = delta.held_events
        if held_events is None:
            held_events = float(delta.class_weights.sum()) / self.mean_event_weight
        self.held_events = max(self.held_events + held_events * factor, 0.0)

        classes = self._place_classes(delta, factor)
        self.class_weights = _merged_weights(
            self.class_weights, len(self.classes), delta.class_weights, classes, factor
        )

        for record in delta.records:
            if type(record) not in self._stores:
                self._stores[type(record)] = NEW_STORES[type(record)]()
            self._stores[type(record)].merge(record, classes, factor)
        self._prepared = {}

    def _place_classes(self, delta: Delta, factor: float) -> Ints:
        """The indexes of its classes. A new one is added if it brings any weight, and otherwise gets NO_CLASS."""
        labels = delta.classes
        weights = zip(labels, delta.class_weights.tolist())
        new = [label for label, weight in weights if label not in self.class_indexes and weight * factor > FADED_AWAY]
        if new:
            self._set_classes([*self.classes, *new][:MOST_CLASSES])
        return np.array([self.class_indexes.get(label, NO_CLASS) for label in labels], np.int64)

    def _keep_classes(self, is_kept: Flags) -> None:
        """Drops the others, and closes the gaps that they leave."""
        new_indexes = np.where(is_kept, is_kept.cumsum() - 1, NO_CLASS)
        for store in self._stores.values():
            store.renumber(new_indexes)
        self._set_classes([label for label, kept in zip(self.classes, is_kept.tolist()) if kept])
        self.class_weights = self.class_weights[is_kept]
        reserve = {label: own for label, own in self.calibration.reserve.items() if label in self.class_indexes}
        self.calibration = Calibration(self.calibration.loss, self.calibration.corrected_share, reserve)
        self._prepared = {}

    def _set_classes(self, classes: list[str]) -> None:
        self.classes = classes
        self.class_indexes = {label: index for index, label in enumerate(classes)}


@kernel
def _merged_weights(held: Floats, class_count: int, added: Floats, classes: Ints, factor: float) -> Floats:
    """A weight that is taken back stops at zero, and lands on it exactly."""
    weights = np.zeros(class_count, np.float64)
    for label, weight in enumerate(held):
        weights[label] = weight
    for own, label in enumerate(classes):
        if label != NO_CLASS:
            after = weights[label] + added[own] * factor
            weights[label] = after if after > ROUNDING * weights[label] else 0.0
    return weights


class Size(NamedTuple):
    """In bytes."""

    total: int = 0
    fixed: int = 0  # that no eviction can free
    evictable: int = 0  # an estimate that is the same on every replica


class Tenant(TenantView):
    """One that the model holds whole, so that it can also be exported, evicted from and erased."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.size = Size()
        self.changed_at = 0  # the model's version

    def export(self) -> Delta:
        half_life = self.periods[-1].half_life
        return Delta(
            self.name,
            self.classes,
            self.class_weights,
            [store.export() for store in self._stores.values()],
            self.events,
            self.time,
            self.held_events,
            half_life,
            calibration=self.calibration.without_reserve(),
            combined_since=self.combined_since,
            periods=self.periods if len(self.periods) > 1 else (),
        )

    def table_sizes(self) -> Counter[int]:
        """How many keys it has, for the id of each table that holds anything."""
        sizes = Counter[int]()
        for store in list(self._stores.values()):
            sizes.update(store.table_sizes())
        return sizes

    def measure(self) -> Size:
        stores = self._stores.values()
        own = TENANT_BYTES + STORE_BYTES * len(stores) + CLASS_BYTES * len(self.classes)
        own += self.calibration.loss.nbytes if self.calibration.loss else 0
        total = fixed = own
        evictable = 0
        for store in stores:
            total += store.nbytes
            fixed += store.fixed_bytes
            evictable += store.evictable_bytes
        return Size(total, fixed, evictable)

    def keep_to_limits(self, catalog: Catalog, evictions: Counter[int]) -> None:
        """Counts the keys that it drops in `evictions`, by their table's id."""
        for store in self._stores.values():
            if dropped := store.keep_to_limits(catalog):
                evictions.update(dropped)
        self._prepared = {}

    def shrink(self, evictions: Counter[int]) -> None:
        for store in self._stores.values():
            evictions.update(store.shrink())
        self._prepared = {}

    def find_term(self, term: Term, catalog: Catalog) -> list[Found]:
        return [found for store in self._stores.values() for found in store.find(term, catalog)]

    def erase_term(self, term: Term, catalog: Catalog) -> None:
        for store in self._stores.values():
            store.erase(term, catalog)
        self.calibration = self.calibration.without_reserve()
        self._prepared = {}

    def erase_class(self, label: str) -> None:
        self.held_events -= float(self.class_weights[self.class_indexes[label]]) / self.mean_event_weight
        self._keep_classes(np.array([each != label for each in self.classes]))
