"""Which choices the weighted method counts together, and the keys of those combinations.

A *pair* is two choices. It tells only what they don't tell apart. A *cell* is a box around the event in several
features, with edges that are drawn at random, as in random ferns (Özuysal, Fua and Lepetit, 2007). Both follow from the
model's catalog, so every replica agrees, and a new feature leaves the others' as they were.
Stored models depend on every constant here.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesd.numeric.arrays import Floats2, Ints, Ints2
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.floats import MANTISSA_BITS, bits_of
from bayesd.statistics.catalog import Catalog, TableName
from bayesd.statistics.columns import PAIRS, USUAL_VARIANCE, Column, joint_name
from bayesd.statistics.counts.specs import COARSE, COMBINATIONS, PAIRED_PARTS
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


MEMBER = np.dtype(
    [
        ("draw", "i8"),
        ("choice", "i4"),  # its place among an event's single keys
        ("number", "i4"),  # its place among an event's numbers, or NO_NUMBER
        ("precision", "i4"),
        ("is_last", "i4"),  # of its cell
    ]
)


class Members(NamedTuple):
    pairs: Ints2  # each one's two choices
    of_cells: Annotated[NDArray[Any], 1, MEMBER]  # one cell's after another


def members_of(pairs: list[Pair], cells: list[Cell], choices: list[TableName], numbers: dict[str, int]) -> Members:
    """`numbers` has each number's place among an event's."""
    places = {name: place for place, name in enumerate(choices)}
    of_pairs = [[places[name] for name in pair.tables] for pair in pairs]
    of_cells = []
    for cell in cells:
        for count, (name, draw) in enumerate(cell.draws.items(), 1):
            number = numbers[name.feature] if name.part == COARSE else NO_NUMBER
            of_cells.append((draw, places[name], number, cell.precision, count == len(cell.draws)))
    return Members(np.array(of_pairs, np.int64).reshape(-1, 2), np.array(of_cells, MEMBER))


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
def _write_pair(first: Ints, second: Ints, first_terms: Ints, second_terms: Ints, pair: Ints) -> None:
    for event in range(len(pair)):
        is_whole = (first[event] != NO_KEY) & (second[event] != NO_KEY)
        pair[event] = (first_terms[event] + second_terms[event]) * is_whole


@helper
def _add_member(member: Any, keys: Ints, numbers: Floats2, totals: Ints, are_whole: Ints) -> None:
    """To the sums of a cell, from the member's own single keys."""
    draw = member.draw
    precision = member.precision
    for event in range(len(totals)):
        are_whole[event] &= keys[event] != NO_KEY
    if member.number == NO_NUMBER:
        for event in range(len(totals)):
            totals[event] += _term_of(keys[event] + (draw | 1))
        return
    values = numbers[member.number]
    for event in range(len(totals)):
        totals[event] += _term_of(_shifted_bucket(bits_of(values[event]), draw, precision) + (draw | 1))


@helper
def write_combination_keys(members: Members, numbers: Floats2, count: int, terms: Ints2, keys: Ints2) -> None:
    """Fills in `keys`, as [choice, event], after the single ones. `terms` is room to work in, with a row for each.

    `numbers` is [place, event]. The inner loops go over the first `count` events, and so run on the CPU's vector units.
    """
    for choice in range(len(terms)):
        for event in range(count):
            terms[choice, event] = _term_of(keys[choice, event])
    at = len(terms)
    for pair in range(len(members.pairs)):
        first = members.pairs[pair, 0]
        second = members.pairs[pair, 1]
        _write_pair(keys[first], keys[second], terms[first], terms[second], keys[at, :count])
        at += 1

    totals = terms[0, :count]  # the pairs are done with these two rows
    are_whole = terms[min(1, len(terms) - 1), :count]
    is_first = True
    for index in range(len(members.of_cells)):
        member = members.of_cells[index]
        if is_first:
            for event in range(count):
                totals[event] = 0
                are_whole[event] = 1
        _add_member(member, keys[member.choice], numbers, totals, are_whole)
        is_first = member.is_last != 0
        if member.is_last:
            for event in range(count):
                keys[at, event] = ((totals[event] >> 40) % CELL_KEYS + 1) * are_whole[event]
            at += 1


@kernel
def terms_of(keys: Ints) -> Ints:
    """The sum of two of these is the key of their pair."""
    terms = np.empty(len(keys), np.int64)
    for at, key in enumerate(keys):
        terms[at] = _term_of(key)
    return terms


def pair_keys(key: int, others: Ints) -> Ints:
    """The key of each pair that this key could be in."""
    return terms_of(np.array([key])) + terms_of(others)
