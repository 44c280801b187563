"""How a group of numbers vary together, by class.

Each pair is summed over the events that have both, so missing values need no stand-in.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from bayesd.kernels import moments as kernels
from bayesd.model.arrays import TINY, Floats, Ints, resized
from bayesd.model.bags import Labeled

MOST_CLASSES = 100  # that have co-moments; each takes a square of the numbers


class Comoments(Struct, array_like=True):
    """Of some classes, either their sums or, where that is smaller, their events."""

    scale: str  # that the numbers are on
    numbers: list[str]
    classes: Ints
    sums: Floats | None = None  # [class, weight | mean | products, i, j]; the mean is that of i
    points: Floats | None = None  # [event, weight and then the numbers], with a class for each event

    @classmethod
    def of(cls, scale: str, numbers: list[str], points: Floats, events: Labeled) -> "Comoments":
        travelling = cls(scale, numbers, events.labels, points=np.column_stack([events.weights, points]))
        if len(points) < 2 * len(numbers) * events.width:
            return travelling
        return cls(scale, numbers, *map(np.array, zip(*travelling.by_class())))

    def by_class(self) -> Iterator[tuple[int, Floats]]:
        if self.points is None:
            yield from zip(self.classes.tolist(), () if self.sums is None else self.sums)
        else:
            for label in sorted(set(self.classes.tolist())):
                points = self.points[self.classes == label]
                yield label, _summed(points[:, 1:], points[:, :1])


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
        self._groups: list[tuple[str, dict[str, int], Floats]] = []

    def sums(self, scale: str, numbers: list[str], width: int) -> Floats:
        """[class, moment, i, j], for the classes that have them."""
        width = min(width, MOST_CLASSES)
        if (at := self._find(scale, numbers)) is None:
            return np.zeros((width, 3, len(numbers), len(numbers)))
        _, places, held = self._groups[at]
        if list(places) != numbers:
            chosen = [places.get(number, -1) for number in numbers]
            held = np.pad(held, ((0, 0), (0, 0), (0, 1), (0, 1)))[:, :, chosen][..., chosen]
        return resized(held, width)

    @property
    def nbytes(self) -> int:
        return sum(held.nbytes for _, _, held in self._groups)

    def merge(self, groups: list[Comoments], positions: Ints, factor: float) -> None:
        # Matched first, so that a snapshot's groups stay apart however much they overlap.
        for given, at in [(each, self._find(each.scale, each.numbers)) for each in groups]:
            self._merge(given, at, positions, factor)

    def _merge(self, given: Comoments, at: int | None, positions: Ints, factor: float) -> None:
        if at is None:
            at = len(self._groups)
            self._groups.append((given.scale, {}, np.zeros((0, 3, 0, 0))))
        scale, places, held = self._groups[at]
        places = dict(places)
        numbers = np.array([places.setdefault(number, len(places)) for number in given.numbers], np.int64)
        width = min(max(len(held), int(positions.max()) + 1), MOST_CLASSES)
        held = resized(held, width, 3, len(places), len(places))
        for label, sums in given.by_class():
            if positions[label] < width:
                kernels.merge_comoments(sums[None], positions[label : label + 1], numbers, factor, held)
        self._groups[at] = scale, places, held

    def fade(self, factor: float) -> None:
        for _, _, held in self._groups:
            held[:, ::2] *= factor

    def export(self) -> list[Comoments]:
        return [
            Comoments(scale, list(places), np.arange(len(held)), held.copy()) for scale, places, held in self._groups
        ]

    def fork(self) -> "ComomentStore":
        forked = ComomentStore()
        forked._groups = [(scale, places, held.copy()) for scale, places, held in self._groups]
        return forked

    def _find(self, scale: str, numbers: list[str]) -> int | None:
        """The group that has most of these numbers, so that a change of config keeps what it can."""
        shared = [(own == scale) * len(places.keys() & numbers) for own, places, _ in self._groups]
        return shared.index(max(shared)) if 2 * max(shared, default=0) > len(numbers) else None
