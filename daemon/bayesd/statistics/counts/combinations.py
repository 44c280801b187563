"""Which choices the weighted method counts together, and the keys of those combinations.

A *pair* is two choices. It tells only what they don't tell apart. A *cell* is a box around the event in several
features, with edges that are drawn at random, as in random ferns (Özuysal, Fua and Lepetit, 2007). Both follow from the
model's catalog, so every replica agrees, and a new feature leaves the others' as they were.
Stored models depend on every constant here.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Ints, Ints2
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.buckets import MANTISSA_BITS
from bayesd.statistics.catalog import Catalog, TableName
from bayesd.statistics.columns import PAIRS, USUAL_VARIANCE, Column, joint_name
from bayesd.statistics.counts.specs import COMBINATIONS, PAIRED_PARTS
from bayesd.text.keys import BASE, NO_KEY, scrambled

MOST_PAIRS = 91  # all those of 14 features
CELL_PRECISIONS = {3: 3, 5: 2, 8: 1}  # by a cell's number of features, log2 of the buckets in an octave
CELLS_OF_A_SIZE = 8
CELL_KEYS = 1 << 20  # cells seldom repeat, so they share this many keys
NO_NUMBER = -1
TABLE_ID = COMBINATIONS.name.id


class Pair(NamedTuple):
    tables: list[TableName]
    column: Column


class Cell(NamedTuple):
    draws: dict[TableName, int]  # a random number for each member, which places its edges
    precision: int
    column: Column  # which the cells of its size share


def pairs_and_cells(catalog: Catalog) -> tuple[list[Pair], list[Cell]]:
    """Each addition to the catalog brings combinations that have at least one of its tables."""
    pairs: list[Pair] = []
    cells: list[Cell] = []
    earlier: list[TableName] = []
    for addition in catalog.additions:
        new = [name for name in addition.combined if name.part in PAIRED_PARTS]
        if new and len(earlier + new) > 1:
            pairs += _pairs(earlier, new)
            cells += _cells(earlier, new)
        earlier += new
    return pairs, cells


def _pairs(earlier: list[TableName], new: list[TableName]) -> list[Pair]:
    """All of them, or in a wide table those that stand closest in the catalog."""
    tables = earlier + new
    most = math.ceil(MOST_PAIRS * min(2 * len(new) / len(tables), 1))
    chosen: list[list[TableName]] = []
    for distance in range(1, len(tables)):
        seconds = range(max(distance, len(earlier)), len(tables))
        chosen += [[tables[second - distance], tables[second]] for second in seconds][: most - len(chosen)]

    # Pairs are taken to be worth much the same until events show otherwise. The more there are, the less each is.
    prior = Column("", "", variance=USUAL_VARIANCE / len(chosen), family=PAIRS, family_variance=len(chosen) ** -2)
    pairs = []
    for members in chosen:
        owner = joint_name([name.feature for name in members])
        source = " and ".join(name.part for name in members if name.basis == "time") or "pair"
        pairs.append(Pair(members, prior._replace(owner=owner, source=source)))
    return pairs


def _cells(earlier: list[TableName], new: list[TableName]) -> list[Cell]:
    tables = earlier + new
    owner = joint_name([name.feature for name in tables])
    count = math.ceil(CELLS_OF_A_SIZE * len(new) / len(tables))
    cells = []
    for size, precision in CELL_PRECISIONS.items():
        column = Column(owner, f"cells of {size}", variance=CELLS_OF_A_SIZE**-2)
        for number in range(count):
            draws = {name: TableName(name.feature, name.part, f"{size} {number}").id for name in tables}
            first = min(new, key=draws.__getitem__)
            others = sorted((name for name in tables if name != first), key=draws.__getitem__)
            members = [first, *others[: size - 1]]
            cells.append(Cell({name: draws[name] for name in members}, precision, column))
    return cells


class Members(NamedTuple):
    """The members of all the combinations, one after another. The pairs come first."""

    ends: Ints  # of each combination's
    pair_count: int
    choices: Ints  # each member's place among an event's single keys
    numbers: Ints  # in a cell, its place among an event's numbers, or NO_NUMBER
    draws: Ints
    precisions: Ints


def members_of(pairs: list[Pair], cells: list[Cell], choices: list[TableName], numbers: list[str]) -> Members:
    choice_places = {name: place for place, name in enumerate(choices)}
    number_places = {name: place for place, name in enumerate(numbers)}
    rows = [(choice_places[name], NO_NUMBER, 0, 0) for pair in pairs for name in pair.tables]
    for cell in cells:
        for name, draw in cell.draws.items():
            rows.append((choice_places[name], number_places.get(name.feature, NO_NUMBER), draw, cell.precision))
    sizes = [2] * len(pairs) + [len(cell.draws) for cell in cells]
    columns = np.array(rows, np.int64).reshape(-1, 4).T.copy()
    return Members(np.cumsum(sizes, dtype=np.int64), len(pairs), *columns)


@helper
def _term_of(key: int) -> int:
    """A combination's key is the sum of these over its members, so their order doesn't matter."""
    return scrambled(key * BASE)


@helper
def _shifted_bucket(bits: int, draw: int, precision: int) -> int:
    """A number's bucket on a grid that is moved by the draw."""
    dropped_bits = MANTISSA_BITS - precision
    shift = draw & ((1 << dropped_bits) - 1)
    return (bits + shift) >> dropped_bits


@helper
def _cell_key(members: Members, start: int, end: int, keys: Ints, number_bits: Ints) -> int:
    """Of the cell that has the members from `start` up to `end`, for an event with these single keys and numbers."""
    total = 0
    is_whole = True
    for member in range(uint64(start), uint64(end)):
        key = keys[uint64(members.choices[member])]
        is_whole &= key != NO_KEY
        if members.numbers[member] != NO_NUMBER:
            bits = number_bits[uint64(members.numbers[member])]
            key = _shifted_bucket(bits, members.draws[member], members.precisions[member])
        total += _term_of(key + (members.draws[member] | 1))
    return (total >> 40) % CELL_KEYS + 1 if is_whole else NO_KEY


@kernel
def add_combination_keys(members: Members, number_bits: Ints2, keys: Ints2) -> None:
    """Fills in the last columns of `keys`, as [event, choice], from the single keys before them."""
    first_pair = keys.shape[1] - len(members.ends)
    for event in range(len(keys)):
        own = keys[event]
        for pair in range(members.pair_count):
            first = own[uint64(members.choices[2 * pair])]
            second = own[uint64(members.choices[2 * pair + 1])]
            is_whole = (first != NO_KEY) & (second != NO_KEY)
            own[first_pair + pair] = _term_of(first) + _term_of(second) if is_whole else NO_KEY
        start = 2 * members.pair_count
        for cell in range(members.pair_count, len(members.ends)):
            own[first_pair + cell] = _cell_key(members, start, members.ends[cell], own, number_bits[event])
            start = members.ends[cell]


@kernel
def pair_keys(key: int, others: Ints) -> Ints:
    """The key of each pair that this key could be in."""
    keys = np.empty(len(others), np.int64)
    for at, other in enumerate(others):
        keys[at] = _term_of(key) + _term_of(other)
    return keys
