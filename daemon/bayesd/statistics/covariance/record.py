"""Co-moments as they are logged and exported."""

from typing import Self

import numpy as np
from msgspec import Struct

from bayesd.numeric.arrays import TINY, Floats, Floats2, Floats3, Floats4, Ints
from bayesd.statistics.protocol import NO_CLASS, Addend, Record, are_amounts, are_ids, are_indexes
from bayesd.statistics.welford import MEAN, SQUARES, WEIGHT

FEWEST_SUMMED = 32  # events of a class
LARGEST_MEAN, LARGEST_PRODUCT = 1e31, 1e100


class Summed(Struct, array_like=True, tag="summed"):
    """A group's co-moments in some classes."""

    scale: str  # that the numbers are on
    table_ids: Ints  # of the numbers
    classes: Ints
    sums: Floats4  # [class, weight | mean | products, i, j]


class Points(Struct, array_like=True, tag="points"):
    """A group's numbers in single events. For a class that has few, these are smaller than their sums."""

    scale: str
    table_ids: Ints
    classes: Ints  # by event
    weights: Floats
    points: Floats2  # [event, number]


class CovarianceRecord(Record, tag="covariance", omit_defaults=True):
    parts: list[Summed | Points]
    left_out: list[int] = []  # in an export, the classes that the store had no room for

    @classmethod
    def of(cls, events: Points) -> Self:
        """Sums the events of each class that has enough of them."""
        fewest = max(2 * len(events.table_ids), FEWEST_SUMMED)
        if len(events.classes) < fewest:
            return cls([events])
        is_common = np.bincount(events.classes) >= fewest
        common = is_common.nonzero()[0]
        parts: list[Summed | Points] = []
        if len(common):
            by_class = (events.classes == each for each in common)
            sums = [_sum_up(events.points[is_own], events.weights[is_own]) for is_own in by_class]
            parts.append(Summed(events.scale, events.table_ids, common, np.array(sums)))
        if len(rest := (~is_common[events.classes]).nonzero()[0]):
            own = events.classes[rest], events.weights[rest], events.points[rest]
            parts.append(Points(events.scale, events.table_ids, *own))
        return cls(parts)

    @classmethod
    def sum(cls, addends: list[Addend]) -> Self:
        """Sums are only listed one after another. Points are brought together, since a class may now have enough."""
        parts: list[Summed | Points] = []
        points_by_group: dict[tuple[str, bytes], list[Points]] = {}
        for record, classes, factor in addends:
            for part in record.parts:
                moved = _moved(part, classes, factor)
                if isinstance(moved, Points):
                    points_by_group.setdefault((part.scale, part.table_ids.tobytes()), []).append(moved)
                else:
                    parts.append(moved)
        for some in points_by_group.values():
            columns = zip(*((each.classes, each.weights, each.points) for each in some))
            parts += cls.of(Points(some[0].scale, some[0].table_ids, *map(np.concatenate, columns))).parts
        return cls(parts)

    def is_sound(self, class_count: int) -> bool:
        are_classes = all(0 <= each < class_count for each in self.left_out)
        return are_classes and all(isinstance(part, Summed) and _is_sound(part, class_count) for part in self.parts)


def _moved(part: Summed | Points, classes: Ints, factor: float) -> Summed | Points:
    """With its classes renumbered and its weights multiplied."""
    renumbered = classes[part.classes]
    kept = renumbered != NO_CLASS
    if isinstance(part, Points):
        return Points(part.scale, part.table_ids, renumbered[kept], part.weights[kept] * factor, part.points[kept])
    return Summed(part.scale, part.table_ids, renumbered[kept], faded(part.sums[kept], factor))


def faded(sums: Floats4, factor: float) -> Floats4:
    """With the weights and the products multiplied. The means stay."""
    factors = np.array([factor, 1, factor], np.float64)
    return sums * factors[:, None, None]


def _sum_up(points: Floats2, weights: Floats) -> Floats3:
    """The co-moments of one class's events, in two passes: first their centre, and then their gaps from it."""
    is_present = ~np.isnan(points)
    present_weights = weights[:, None] * is_present
    totals = (present_weights * np.where(is_present, points, 0)).sum(axis=0)
    centre = totals / np.maximum(present_weights.sum(axis=0), TINY)
    gaps = np.where(is_present, points - centre, 0)

    sums = np.empty((3, len(centre), len(centre)))
    sums[WEIGHT] = present_weights.T @ is_present
    # Among the events that have j, the mean of i is this far from its centre.
    shifts = gaps.T @ present_weights / np.maximum(sums[WEIGHT], TINY)
    sums[MEAN] = centre[:, None] + shifts
    sums[SQUARES] = (weights[:, None] * gaps).T @ gaps - sums[WEIGHT] * shifts * shifts.T
    return sums


def _is_sound(part: Summed, class_count: int) -> bool:
    size = part.classes.size
    square = part.table_ids.size, part.table_ids.size
    return (
        are_ids(part.table_ids)
        and are_indexes(part.classes, size, class_count)
        and are_amounts(np.abs(part.sums), (size, 3, *square), LARGEST_PRODUCT)
        and are_amounts(part.sums[:, WEIGHT], (size, *square))
        and are_amounts(np.abs(part.sums[:, MEAN]), (size, *square), LARGEST_MEAN)
    )
