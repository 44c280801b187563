"""How a group of numbers vary together, by class.

Each pair is summed over the events that have both, so missing values need no stand-in.
"""

import numpy as np
from msgspec import Struct

from bayesd.kernels import moments as kernels
from bayesd.model.arrays import TINY, Floats, Ints, grown, resized
from bayesd.model.bags import Labeled
from bayesd.model.tenants import Placement

MOST_CLASSES = 100  # of a tenant, that have co-moments; each takes a square of the numbers
FEWEST_SUMMED = 32  # events of a class, on average


class Comoments(Struct, array_like=True):
    """Of some classes, either their sums or, where that is smaller, their events."""

    scale: str  # that the numbers are on
    numbers: list[str]
    classes: Ints
    sums: Floats | None = None  # [class, weight | mean | products, i, j]; the mean is that of i
    points: Floats | None = None  # [event, weight and then the numbers], with a class for each event

    @classmethod
    def of(cls, scale: str, numbers: list[str], points: Floats, events: Labeled) -> "Comoments":
        if len(points) < max(2 * len(numbers), FEWEST_SUMMED) * events.width:
            return cls(scale, numbers, events.labels, points=np.column_stack([events.weights, points]))
        by_class = np.split(events.by_class, np.bincount(events.labels).cumsum()[:-1])
        sums = [_summed(points.take(own, axis=0), events.weights.take(own)[:, None]) for own in by_class]
        return cls(scale, numbers, np.arange(events.width), np.array(sums))


def _summed(points: Floats, weights: Floats) -> Floats:
    present, sums = points == points, np.zeros((3, points.shape[1], points.shape[1]))
    if present.all():
        sums[0] = weights.sum()
        mean = weights.T @ points / max(sums[0, 0, 0], TINY)
        sums[1], sums[2] = mean.T, (weights * (points - mean)).T @ (points - mean)
        return sums
    weighed = weights * present
    centre = (weighed * np.nan_to_num(points)).sum(axis=0) / np.maximum(weighed.sum(axis=0), TINY)
    gaps = np.nan_to_num(points - centre)
    sums[0] = weighed.T @ present
    shifts = gaps.T @ weighed / np.maximum(sums[0], TINY)
    sums[1], sums[2] = centre[:, None] + shifts, (weights * gaps).T @ gaps - sums[0] * shifts * shifts.T
    return sums


class ComomentStore:
    def __init__(self) -> None:
        self._groups: list[tuple[str, dict[str, int], Floats]] = []  # each with its sums by slot
        self._slots, self._last_slot = np.zeros(1, np.int64), 0  # by class row; slot 0 stays empty

    def sums(self, scale: str, numbers: list[str], rows: Ints) -> Floats:
        """For each class row, [moment, i, j]."""
        if (at := self._find(scale, numbers)) is None:
            return np.zeros((*rows.shape, 3, len(numbers), len(numbers)))
        _, places, held = self._groups[at]
        sums = held.take(self._slots.take(rows), axis=0)
        if list(places) != numbers:
            chosen = [places.get(number, -1) for number in numbers]
            padded = resized(sums, *rows.shape, 3, len(places) + 1, len(places) + 1)
            sums = padded.take(chosen, axis=-1).take(chosen, axis=-2)
        return sums

    @property
    def nbytes(self) -> int:
        return sum(held[: self._last_slot].nbytes for _, _, held in self._groups)

    def grow(self, classes: int) -> None:
        self._slots = grown(self._slots, classes)

    def merge(self, groups: list[Comoments], placement: Placement, factors: Floats) -> None:
        new = placement.rows[(self._slots.take(placement.rows) == 0) & (placement.positions < MOST_CLASSES)]
        self._slots[new], self._last_slot = self._last_slot + 1 + np.arange(len(new)), self._last_slot + len(new)
        self._groups = [(scale, places, grown(held, self._last_slot + 1)) for scale, places, held in self._groups]
        # Matched first, so that a snapshot's groups stay apart however much they overlap.
        for given, at in [(each, self._find(each.scale, each.numbers)) for each in groups]:
            self._merge(given, at, self._slots.take(placement.rows.take(given.classes)), factors.take(given.classes))

    def fade(self, rows: Ints, factors: Floats) -> None:
        for _, _, held in self._groups:
            held[self._slots.take(rows), ::2] *= factors[:, None, None, None]

    def drop(self, rows: Ints) -> None:
        for _, _, held in self._groups:
            held[self._slots.take(rows)] = 0

    def export(self, rows: Ints) -> list[Comoments]:
        classes = self._slots.take(rows).nonzero()[0]
        slots = self._slots.take(rows.take(classes))
        return [
            Comoments(scale, list(places), classes, held.take(slots, axis=0)) for scale, places, held in self._groups
        ]

    def _merge(self, given: Comoments, at: int | None, slots: Ints, factors: Floats) -> None:
        if at is None:
            at = len(self._groups)
            self._groups.append((given.scale, {}, np.zeros((self._last_slot + 1, 3, 0, 0))))
        scale, places, held = self._groups[at]
        numbers = np.array([places.setdefault(number, len(places)) for number in given.numbers], np.int64)
        held = resized(held, len(held), 3, len(places), len(places))
        if given.points is not None:
            kernels.merge_points(given.points, slots, numbers, factors, held)
        elif given.sums is not None:
            kernels.merge_comoments(given.sums, slots, numbers, factors, held)
        self._groups[at] = scale, places, held

    def _find(self, scale: str, numbers: list[str]) -> int | None:
        """The group that has most of these numbers, so that a change of config keeps what it can."""
        for at, (own, places, _) in enumerate(self._groups):
            if own == scale and list(places) == numbers:
                return at
        shared = [(own == scale) * len(places.keys() & numbers) for own, places, _ in self._groups]
        return shared.index(max(shared)) if 2 * max(shared, default=0) > len(numbers) else None
