from collections.abc import Callable, Sequence

import numpy as np

from bayesd.model.arrays import Ints, take_away, widen
from bayesd.model.counts import FADED_AWAY, Counts, CountTable
from bayesd.model.delta import Delta, Slot
from bayesd.model.moments import MomentTable
from bayesd.model.overlay import Overlay
from bayesd.model.settings import Span
from bayesd.model.trust import Trust


class Model:
    """Everything that has been learned. It changes only by `merge`, and depends on no config."""

    def __init__(self, deltas: Sequence[Delta] = ()) -> None:
        self.classes: dict[str, int] = {}
        self.weights = np.zeros(0)
        self.counts: dict[Slot, CountTable] = {}
        self.moments: dict[Slot, MomentTable] = {}
        self.trust = Trust.empty()
        self.events = 0
        self.time = 0.0
        self.half_life: Span | None = None
        for delta in deltas:
            self.merge(delta)

    def merge(self, delta: Delta) -> None:
        factor = self._advance(delta)
        if delta.trust:
            self.trust = self.trust.then(delta.trust)
        if factor < FADED_AWAY:
            return
        positions = np.array([self.classes.setdefault(name, len(self.classes)) for name in delta.classes], int)
        width = len(self.classes)
        if width > len(self.weights):
            self.weights = widen(self.weights, width)
            for table in self.tables().values():
                table.widen(width)
        change = take_away if delta.undo else np.add
        self.weights[positions] = change(self.weights[positions], delta.weights * factor)
        for slot, summary in delta.tables.items():
            if isinstance(summary, Counts):
                counts = self.counts.get(slot) or self.counts.setdefault(slot, CountTable())
                (counts.remove if delta.undo else counts.add)(summary, positions, width, factor)
            else:
                moments = self.moments.get(slot) or self.moments.setdefault(slot, MomentTable())
                (moments.remove if delta.undo else moments.add)(summary, positions, width, factor)

    def _advance(self, delta: Delta) -> float:
        """Moves the clocks on and fades what is held. Returns how far the delta itself has faded."""
        elapsed = delta.time - self.time
        self.time = max(self.time, delta.time)
        self.events += delta.events
        self.half_life = delta.half_life
        if not delta.half_life:
            return 1.0
        half_lives = (elapsed if delta.half_life.unit == "seconds" else delta.events) / delta.half_life.length
        factor: float = 0.5 ** abs(half_lives)
        if half_lives <= 0:
            return factor
        self.weights *= factor
        for table in self.tables().values():
            table.fade(factor)
        return 1.0

    def tables(self) -> dict[Slot, CountTable | MomentTable]:
        return {**self.counts, **self.moments}

    def live_classes(self) -> Ints:
        """Positions of the classes that haven't been withdrawn or forgotten."""
        return (self.weights > FADED_AWAY).nonzero()[0]

    def class_weights(self) -> dict[str, float]:
        names = list(self.classes)
        return {names[position]: float(self.weights[position]) for position in self.live_classes()}

    def fork(self) -> "Model":
        """A model to merge into and score on, at no cost in this one's vocabulary and with no effect on it."""
        view = Model()
        view.classes, view.weights, view.trust = dict(self.classes), self.weights.copy(), self.trust
        view.events, view.time = self.events, self.time
        view.counts = {slot: Overlay(table) for slot, table in self.counts.items()}
        view.moments = {slot: table.fork() for slot, table in self.moments.items()}
        return view

    def freeze(self) -> Callable[[], Delta]:
        """The model as it is now. The slow conversion that it returns is safe to run on another thread."""
        frozen = {slot: table.freeze() for slot, table in self.tables().items()}
        trust = self.trust if self.trust.columns else None
        delta = Delta(list(self.classes), self.weights.copy(), {}, self.events, self.time, self.half_life, trust)

        def convert() -> Delta:
            delta.tables = {slot: table() for slot, table in frozen.items()}
            return delta

        return convert

    def to_delta(self) -> Delta:
        return self.freeze()()
