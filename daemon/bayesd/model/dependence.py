"""Which features the `weighted` method looks at together. It follows from the config, so every replica agrees.

Stored models depend on the cells and the scales.
"""

from typing import NamedTuple

import numpy as np

from bayesd.model.arrays import Floats
from bayesd.model.layout import Layout, Slot, salt

COMBINATIONS: Slot = ("", "combinations", "values")
COMBINATION_LIMIT = 2_000_000
COMBINATION_PSEUDO_COUNT = 0.25
MOST_PAIRS = 91  # all those of 14 features
# How many features a cell has, and 2 to what power of buckets to each doubling. The more features, the coarser.
CELL_SHAPES = ((3, 3), (5, 2), (8, 1))
CELLS_OF_A_SHAPE = 8
LARGEST_GROUP = 60
MANTISSA_BITS = 52
# A group's scores under one covariance and under each class's own. As votes, they count only among the best classes.
CURVES = ("shared", "by class", "shared, as a vote", "by class, as a vote")


class Scale(NamedTuple):
    """Straight up to about `bend` and logarithmic beyond, so that no outlier swamps a covariance."""

    name: str
    bend: float

    def apply(self, numbers: Floats) -> Floats:
        return np.copysign(np.log1p(np.abs(numbers) / self.bend), numbers)


SCALES = Scale("values", 30.0), Scale("logarithms", 0.01)  # the second captures ratios


class Member(NamedTuple):
    """In a pair, a feature's own key. In a cell, a number falls on a grid that is shifted for that cell alone."""

    choice: int
    number: int = -1
    shift: int = 0
    dropped_bits: int = 0
    salt: int = 0  # only in a cell


class Combination(NamedTuple):
    """A pair, which tells only what its two parents don't, or a cell of several features."""

    members: list[Member]
    parents: list[int]
    column: int


class Group(NamedTuple):
    numbers: list[str]
    places: list[int]  # among the layout's numbers
    scale: Scale
    columns: list[int]  # for its CURVES


def add_pairs(layout: Layout) -> list[Combination]:
    """All of them, or in a wide table those of the features that stand closest in the config."""
    places = [place for place, spec in enumerate(layout.choices) if spec.paired]
    near = [(i, j) for gap in range(1, len(places)) for i, j in zip(places, places[gap:])]
    pairs = []
    for parents in near[:MOST_PAIRS]:
        slots = [layout.choices[place].slot for place in parents]
        source = " and ".join(slot[2] for slot in slots if slot[1] == "time") or "pair"
        column = layout.column(_group_name([slot[0] for slot in slots]), source, 0.0)
        pairs.append(Combination(list(map(Member, parents)), list(parents), column))
    return pairs


def add_cells(layout: Layout) -> list[Combination]:
    """Random ferns (Özuysal, Fua and Lepetit, 2007), drawn by name so that a change of config keeps most of them."""
    slots = {place: spec.slot for place, spec in enumerate(layout.choices) if spec.paired}
    numbers = {spec.slot[0]: place for place, spec in enumerate(layout.numbers)}
    owner, cells = _group_name([slot[0] for slot in slots.values()]), []
    for size, precision in CELL_SHAPES if len(slots) > 1 else ():
        column, dropped = layout.column(owner, f"cells of {size}", 0.0), MANTISSA_BITS - precision
        for number in range(CELLS_OF_A_SHAPE):
            draws = sorted(
                (salt((name, table, f"{size} {number}")), place) for place, (name, _, table) in slots.items()
            )
            members = [
                Member(place, numbers.get(slots[place][0], -1), draw % (1 << dropped), dropped, draw | 1)
                for draw, place in draws[:size]
            ]
            cells.append(Combination(members, [], column))
    return cells


def add_groups(layout: Layout) -> list[Group]:
    """All the numbers, or in a wide table runs of them."""
    places, groups = [place for place, spec in enumerate(layout.numbers) if spec.joint], []
    curves = CURVES if len(places) <= LARGEST_GROUP else CURVES[:2]  # only a group of all the numbers votes
    for some in np.array_split(np.array(places), -(-len(places) // LARGEST_GROUP)) if len(places) > 1 else ():
        names = [layout.numbers[place].slot[0] for place in some]
        owner = _group_name(names, "numbers")
        for scale in SCALES:
            columns = [layout.column(owner, f"{scale.name}, {curve}", 0.0) for curve in curves]
            groups.append(Group(names, some.tolist(), scale, columns))
    return groups


def _group_name(features: list[str], kind: str = "features") -> str:
    first, *others = list(dict.fromkeys(features)) or [""]
    if not others:
        return first
    return f"{first} with " + (" and ".join(others) if len(others) <= 2 else f"{len(others)} other {kind}")
