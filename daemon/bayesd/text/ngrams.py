"""The keys of a text's n-grams: its words, its phrases, and its fragments of one to three characters."""

from typing import NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.text.characters import GAP_CHARACTER, SPACE
from bayesd.text.keys import FIELD_BITS, FIELD_MASK, NO_KEY, extended_phrase, fingerprint
from bayesd.text.words import Characters, Words

CHARACTERS_READ = 1000  # of each text, for fragments: longer texts have enough words
LONGEST_FRAGMENT = 3
GAP_LETTER = ord(GAP_CHARACTER) + 1
FIRST_WIDE_LETTER = 0x3000  # Hangul and CJK begin here


class Wanted(NamedTuple):
    """Which n-grams to make. Each kind goes to a table of its own, whose id is added to its keys."""

    table_ids: Ints  # for words, then for each longer phrase, then for fragments if they are wanted
    longest_phrase: int
    hashes_triples: bool  # as formats 1 to 3 did, where a key now holds its three words' fingerprints


class Ngrams(NamedTuple):
    """Each text has a segment of keys for each table. Segment s is `keys[starts[s] : starts[s + 1]]`.

    A phrase stands in its segment at the place of its first word. Fragments are in order of length, and then of place.
    """

    keys: Ints
    starts: Ints


@helper
def is_word_sized(fragment: int) -> bool:
    """Whether a fragment can show that a text is familiar: three letters, or two Hangul or CJK ones."""
    is_wide = fragment & FIELD_MASK > FIRST_WIDE_LETTER
    return fragment >> (2 * FIELD_BITS) > 0 or (is_wide and fragment >> FIELD_BITS > 0)


@helper
def _phrase_key(words: Words, first: int, length: int, table_id: int, hashes_triples: bool) -> int:
    has_fields = length == 3 and not hashes_triples
    key = fingerprint(words.keys[first]) if has_fields else words.keys[first]
    has_gap = False
    for word in range(first + 1, first + length):
        has_gap |= words.follows_gap[word]
        if has_fields:
            key = key << FIELD_BITS | fingerprint(words.keys[word])
        else:
            key = extended_phrase(key, words.keys[word])
    return NO_KEY if has_gap else key + table_id


@helper
def _fragment_keys(letters: Ints, table_id: int, keys: Ints) -> int:
    """Writes the keys of all their fragments, and returns how many those are."""
    count = len(letters)
    singles = keys[:count]
    twos = keys[count : count + max(count - 1, 0)]
    threes = keys[count + len(twos) : count + len(twos) + max(count - 2, 0)]
    for at in range(len(singles)):
        singles[at] = _fragment_key(0, 0, letters[at], table_id)
    for at in range(len(twos)):
        twos[at] = _fragment_key(0, letters[at], letters[at + 1], table_id)
    for at in range(len(threes)):
        threes[at] = _fragment_key(letters[at], letters[at + 1], letters[at + 2], table_id)
    return len(singles) + len(twos) + len(threes)


@helper
def _fragment_key(first: int, second: int, third: int, table_id: int) -> int:
    has_gap = (first == GAP_LETTER) | (second == GAP_LETTER) | (third == GAP_LETTER)
    key = (first << FIELD_BITS | second) << FIELD_BITS | third
    return NO_KEY if has_gap else key + table_id


@kernel
def ngram_keys(characters: Characters, words: Words, wanted: Wanted) -> Ngrams:
    codes, bounds, traits = characters
    text_count = len(bounds) - 1
    has_fragments = len(wanted.table_ids) > wanted.longest_phrase
    most_letters = min(len(codes), CHARACTERS_READ * text_count) if has_fragments else 0
    keys = np.empty(len(words.keys) * wanted.longest_phrase + LONGEST_FRAGMENT * most_letters, np.int64)
    starts = np.zeros(text_count * len(wanted.table_ids) + 1, np.int64)
    letters = np.empty(CHARACTERS_READ, np.int64)
    count = segment = 0
    for text in range(text_count):
        for length in range(1, wanted.longest_phrase + 1):
            table_id = wanted.table_ids[length - 1]
            for first in range(words.bounds[text], words.bounds[text + 1] - length + 1):
                keys[count] = _phrase_key(words, first, length, table_id, wanted.hashes_triples)
                count += 1
            segment += 1
            starts[segment] = count
        if not has_fragments:
            continue
        letter_count = 0
        for at in range(bounds[text], min(bounds[text + 1], bounds[text] + CHARACTERS_READ)):
            code = codes[uint64(at)]
            letters[uint64(letter_count)] = code + 1  # never zero, so that lengths can't be confused
            letter_count += not traits[code] & SPACE  # writers vary in their spaces
        count += _fragment_keys(letters[:letter_count], wanted.table_ids[wanted.longest_phrase], keys[count:])
        segment += 1
        starts[segment] = count
    return Ngrams(keys[:count], starts)
