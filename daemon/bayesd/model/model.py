import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from bayesd.model import forgetting
from bayesd.model.arrays import FADED_AWAY, Floats, Ints, resized, take_away
from bayesd.model.calibration import Calibration
from bayesd.model.comoments import ComomentStore
from bayesd.model.counts import CountOverlay, CountStore
from bayesd.model.delays import Delays
from bayesd.model.delta import Delta, Example
from bayesd.model.forgetting import Period
from bayesd.model.layout import Slot
from bayesd.model.moments import MomentStore

T = TypeVar("T")


class Model:
    """Everything that has been learned. It changes only by merging deltas, and depends on no config.

    One thread advances it. Any other holds `lock` while it reads, and so sees one whole version.
    """

    def __init__(self, deltas: Iterable[Delta] = (), version: int = 0, generation: int = 0) -> None:
        self.lock = threading.Lock()
        self.version = version
        self.generation = generation  # how many imports came before it
        self.classes: dict[str, int] = {}
        self.class_totals = np.zeros(0)
        self.counts, self.moments, self.comoments = CountStore(), MomentStore(), ComomentStore()
        self.calibration = Calibration.empty()
        self.delays: Delays | None = None
        self.reserve: dict[str, list[Example]] = {}
        self.events = 0
        self.apart = 0  # the events up to this one taught no combinations or co-moments
        self.sample_weight = 0.0
        self.time = 0.0
        self.periods = [Period(0, 0.0, 0.0, None)]
        self._derived: dict[object, Any] = {}
        for delta in deltas:
            self.merge(delta)

    def advance(self, deltas: Iterable[Delta], version: int) -> None:
        with self.lock:
            for delta in deltas:
                self.merge(delta)
            self.version = version

    def merge(self, delta: Delta) -> None:
        self._derived = {}
        factor = self._fade_up_to(delta)
        if delta.calibration:
            self.calibration = self.calibration.then(delta.calibration)
        if delta.delays:
            self.delays = self.delays.then(delta.delays) if self.delays else delta.delays
        if delta.reserve:
            self._add_to_reserve(delta.reserve.examples, delta.reserve.per_class)
        if factor >= FADED_AWAY:
            self._merge_statistics(delta, factor)

    def derived(self, compute: Callable[["Model"], T]) -> T:
        """Remembers what `compute` makes of the model, until it next changes."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        found: T = self._derived[compute]
        return found

    def slots(self) -> list[Slot]:
        """The features' tables that hold anything."""
        return [slot for slot in (*self.counts.places, *self.moments.learned()) if slot[0]]

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes + self.moments.nbytes + self.comoments.nbytes

    def live_classes(self) -> Ints:
        """Positions of the classes that haven't been withdrawn or forgotten."""
        return (self.class_totals > FADED_AWAY).nonzero()[0]

    def class_weights(self) -> dict[str, float]:
        names = list(self.classes)
        return {names[position]: float(self.class_totals[position]) for position in self.live_classes()}

    def mean_sample_weight(self) -> float:
        return self.sample_weight / self.events if self.sample_weight and self.events else 1.0

    def events_held(self) -> float:
        """How many events the model rests on, after forgetting."""
        return min(float(self.class_totals.sum()) / self.mean_sample_weight(), self.events)

    def remaining(self, learned_at: Ints, times: Floats) -> tuple[Floats, float]:
        """The share that is left of some learned events, and the time at which that holds."""
        time = max(self.time, float(times.max()))
        return forgetting.remaining_since(self.periods, learned_at, times, self.events, time), time

    def fork(self) -> "Fork":
        return Fork(self)

    def freeze(self) -> Callable[[], Delta]:
        """The model as it is now. The slow conversion that it returns is safe to run on another thread."""
        counts = self.counts.freeze()
        delta = Delta(
            list(self.classes),
            self.class_totals.copy(),
            self.events,
            self.time,
            self.periods[-1].half_life,
            [],
            self.moments.export() if self.moments.places else None,
            self.comoments.export(),
            self.calibration if self.calibration.columns else None,
            sample_weight=None if self.sample_weight == self.events else self.sample_weight,
            apart=self.apart,
            delays=self.delays,
            periods=self.periods if len(self.periods) > 1 else [],
        )

        def convert() -> Delta:
            delta.counts = [counts()]
            return delta

        return convert

    def to_delta(self) -> Delta:
        return self.freeze()()

    def _fade_up_to(self, delta: Delta) -> float:
        """Moves the clocks on and fades what is held. Returns how far the delta itself has faded."""
        self.periods = delta.periods or forgetting.continued(self.periods, self.events, self.time, delta.half_life)
        halvings = forgetting.halvings(delta.half_life, delta.events, delta.time - self.time)
        self.time = max(self.time, delta.time)
        apart = delta.events if delta.apart is None else delta.apart
        self.apart = self.events + apart if apart else self.apart
        self.events += delta.events
        self.sample_weight += delta.events if delta.sample_weight is None else delta.sample_weight
        factor: float = 0.5 ** abs(halvings)
        if halvings <= 0:
            return factor
        self.class_totals *= factor
        for store in (self.counts, self.moments, self.comoments):
            store.fade(factor)
        return 1.0

    def _merge_statistics(self, delta: Delta, factor: float) -> None:
        positions = self._positions(delta.classes)
        width = len(self.classes)
        if width > len(self.class_totals):
            self.class_totals = resized(self.class_totals, width)
            self.counts.widen(width)
            self.moments.widen(width)
        change = take_away if delta.undo else np.add
        self.class_totals[positions] = change(self.class_totals[positions], delta.class_totals * factor)
        factor = -factor if delta.undo else factor
        for counts in delta.counts:
            self.counts.merge(counts, positions, factor)
        if delta.moments:
            self.moments.merge(delta.moments, positions, factor)
        self.comoments.merge(delta.comoments, positions, factor)

    def _positions(self, classes: list[str]) -> Ints:
        """A new class takes the place of one that has faded away or been withdrawn, if there is one."""
        if new := [name for name in classes if name not in self.classes]:
            names, wanted = list(self.classes), set(classes)
            free = [at for at in (self.class_totals <= FADED_AWAY).nonzero()[0].tolist() if names[at] not in wanted]
            for at, name in zip(free, new):
                self.reserve.pop(names[at], None)
                names[at] = name
            self.classes = {name: at for at, name in enumerate(names + new[len(free) :])}
        return np.array([self.classes[name] for name in classes], np.int64)

    def _add_to_reserve(self, examples: list[Example], per_class: int) -> None:
        reserve = {label: list(held) for label, held in self.reserve.items()}
        for example in examples:
            reserve.setdefault(example.label, []).append(example)
        self.reserve = {label: held[-per_class:] for label, held in reserve.items()}


class Fork(Model):
    """A model to merge into and score on, at no cost in its base's vocabulary and with no effect on it."""

    def __init__(self, base: Model) -> None:
        super().__init__((), base.version, base.generation)
        self.classes, self.class_totals, self.reserve = base.classes, base.class_totals.copy(), dict(base.reserve)
        self.calibration, self.delays, self.periods = base.calibration, base.delays, base.periods
        self.apart = base.apart
        self.events, self.sample_weight, self.time = base.events, base.sample_weight, base.time
        self.counts, self.moments, self.comoments = (
            CountOverlay(base.counts),
            base.moments.fork(),
            base.comoments.fork(),
        )

    def freeze(self) -> Callable[[], Delta]:
        raise TypeError("a fork holds only its changes, so it can't be exported")
