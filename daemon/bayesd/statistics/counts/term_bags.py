"""Bags of texts and of counts. Each event has a segment for each of the feature's tables.

A bag takes events until it could have more than `most_keys` distinct keys. So one that has more holds a single event.
"""

from typing import NamedTuple

import numpy as np

from bayesd.numeric.arrays import Floats, Int16s, Int32s, Ints
from bayesd.numeric.compiled import kernel
from bayesd.numeric.numbering import FIRST_ROOM, grown, new_numbering, number_keys, write_numbers
from bayesd.statistics.counts.bags import Bag
from bayesd.text.ngrams import CHARACTERS_READ, Wanted, most_ngrams, write_ngrams
from bayesd.text.words import Characters, Words

ANY_NUMBER = 1 << 60  # of keys


class CountedTerms(NamedTuple):
    """Event e has the terms from `starts[e]` up to `starts[e + 1]`."""

    starts: Ints
    keys: Ints
    amounts: Floats


@kernel
def _tables_of(origins: Int32s, starts: Ints, table_count: int) -> Int16s:
    """Each key's table. The origins are in order."""
    tables = np.empty(len(origins), np.int16)
    segment = table = 0
    for key, origin in enumerate(origins):
        while starts[segment + 1] <= origin:
            segment += 1
            table = table + 1 if table + 1 < table_count else 0
        tables[key] = table
    return tables


@kernel
def bag_of_texts(characters: Characters, words: Words, first: int, wanted: Wanted, most_keys: int) -> Bag:
    """Of the texts that these words are from, beginning with the `first` of them."""
    table_count = len(wanted.table_ids)
    total = longest = 0
    for text in range(first, len(words.texts)):
        size = most_ngrams(characters, words, text, wanted)
        total += size
        longest = max(longest, size)
    keys = np.empty(longest, np.int64)  # of one text at a time, so that they stay in the CPU's cache
    letters = np.empty(CHARACTERS_READ, np.int64)
    numbers = np.empty(total, np.int32)
    starts = np.zeros((len(words.texts) - first) * table_count + 1, np.int64)
    numbering = new_numbering(min(total, FIRST_ROOM))
    count = segment = 0
    for text in range(first, len(words.texts)):
        size = write_ngrams(characters, words, text, wanted, letters, keys, starts[segment:])
        if count + size > most_keys and segment:
            break
        if count + size > len(numbering.keys):
            numbering = grown(numbering, count, count + size)
        count = write_numbers(numbering, count, keys[:size], numbers, starts[segment])
        segment += table_count
    origins = numbering.firsts[:count]
    tables = _tables_of(origins, starts, table_count)
    no_amounts = np.empty(0, np.float64)
    items = numbers[: starts[segment]]
    return Bag(table_count, starts[: segment + 1], items, no_amounts, numbering.keys[:count], tables, origins)


def bag_of_counts(terms: CountedTerms, events: Ints, most_keys: int) -> tuple[Bag, Ints]:
    """Also returns each item's place among the terms."""
    sizes = terms.starts[events + 1] - terms.starts[events]
    starts = np.append(0, sizes.cumsum())
    taken = max(int(starts.searchsorted(most_keys, "right")) - 1, 1)
    places = np.arange(starts[taken]) + (terms.starts[events[:taken]] - starts[:taken]).repeat(sizes[:taken])
    keys = terms.keys[places]
    numbers, origins = number_keys(keys)
    tables = np.zeros(len(origins), np.int16)
    return Bag(1, starts[: taken + 1], numbers, terms.amounts[places], keys[origins], tables, origins), places
