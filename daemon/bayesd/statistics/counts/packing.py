"""Counts in fewer bytes. The delta of a few events is nearly all keys, and keys as they are don't compress.

Each key becomes a smaller *code*. That of a pair is the places of its two members among the record's other keys.
Any other's is the key less its table's id. The codes are sorted, and their gaps are stored a byte of all at a time,
so that the zeros stand together.
"""

import numpy as np

from bayesd.numeric.arrays import Bytes, Flags, Ints
from bayesd.numeric.numbering import number_keys
from bayesd.statistics.counts.combinations import CELL_KEYS, TABLE_ID, terms_of
from bayesd.statistics.counts.hash_table import SparseCounts

MOST_MEMBERS = 500  # with more, trying every two of them takes too long
FIRST_PAIR_CODE = CELL_KEYS + 1  # a cell's key is small already, and is its own code


def pack(counts: SparseCounts, table_ids: Ints) -> tuple[Bytes, SparseCounts] | None:
    """The codes, and the rest of the counts in their order, with no keys. None if a key could be taken for a code."""
    is_combination = (table_ids == TABLE_ID)[counts.tables]
    codes = np.where(is_combination, counts.keys, counts.keys - table_ids[counts.tables])
    order = np.lexsort((codes, counts.tables))
    members = counts.keys[order][~is_combination[order]]
    if _are_pair_codes(codes, members)[is_combination].any():
        return None
    if is_combination.any() and len(members) <= MOST_MEMBERS:
        codes[is_combination] = _with_pair_codes(codes[is_combination], members)
        order = np.lexsort((codes, counts.tables))
    gaps = codes[order]
    gaps[1:] -= codes[order[:-1]]
    planes = gaps.astype("<i8").view(np.uint8).reshape(-1, 8).T.ravel()
    return planes, _reordered(counts, order)


def unpack(planes: Bytes, counts: SparseCounts, table_ids: Ints) -> SparseCounts:
    codes = planes.reshape(8, -1).T.copy().view("<i8").ravel().cumsum()
    is_combination = (table_ids == TABLE_ID)[counts.tables]
    keys = np.where(is_combination, codes, codes + table_ids[counts.tables])
    members = keys[~is_combination]
    is_pair = is_combination & _are_pair_codes(codes, members)
    if is_pair.any():
        first, second = np.divmod(codes[is_pair] - FIRST_PAIR_CODE, len(members))
        terms = terms_of(members)
        keys[is_pair] = terms[first] + terms[second]
    return counts._replace(keys=keys)


def _are_pair_codes(codes: Ints, members: Ints) -> Flags:
    return (codes >= FIRST_PAIR_CODE) & (codes < FIRST_PAIR_CODE + len(members) ** 2)


def _with_pair_codes(keys: Ints, members: Ints) -> Ints:
    """The keys are distinct. Those that are no pair of these members stay as they are."""
    terms = terms_of(members)
    numbers, _ = number_keys(np.append(keys, terms[:, None] + terms))
    places = numbers[len(keys) :]
    found = (places < len(keys)).nonzero()[0]
    codes = keys.copy()
    codes[places[found]] = FIRST_PAIR_CODE + found
    return codes


def _reordered(counts: SparseCounts, order: Ints) -> SparseCounts:
    new_places = order.argsort()
    entries = new_places.repeat(counts.sizes).argsort(kind="stable")
    return SparseCounts(
        keys=np.zeros(0, np.int64),
        tables=counts.tables[order],
        sizes=counts.sizes[order],
        classes=counts.classes[entries],
        values=counts.values[entries],
        named=new_places[counts.named],
        spellings=counts.spellings,
    )
