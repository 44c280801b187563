"""The keys of a text's n-grams: its words, its phrases, and its fragments of one to three characters."""

from typing import NamedTuple

from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Ints
from bayesd.numeric.compiled import helper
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


@helper
def most_ngrams(characters: Characters, words: Words, text: int, wanted: Wanted) -> int:
    """How many keys one of the words' texts can have."""
    phrases: int = (words.bounds[text + 1] - words.bounds[text]) * wanted.longest_phrase
    length: int = characters.bounds[words.texts[text] + 1] - characters.bounds[words.texts[text]]
    has_fragments = len(wanted.table_ids) > wanted.longest_phrase
    return phrases + has_fragments * LONGEST_FRAGMENT * min(length, CHARACTERS_READ)


@helper
def write_ngrams(
    characters: Characters, words: Words, text: int, wanted: Wanted, letters: Ints, keys: Ints, starts: Ints
) -> int:
    """Writes the keys of one of the words' texts, table by table, and returns their number. `letters` is room to work.

    A phrase stands at the place of its first word. Fragments are in order of length, and then of place. It also
    writes where each table's keys end, from `starts[1]` on and counting from `starts[0]`.
    """
    count = 0
    for length in range(1, wanted.longest_phrase + 1):
        table_id = wanted.table_ids[length - 1]
        for first in range(words.bounds[text], words.bounds[text + 1] - length + 1):
            keys[count] = _phrase_key(words, first, length, table_id, wanted.hashes_triples)
            count += 1
        starts[length] = starts[0] + count
    if len(wanted.table_ids) == wanted.longest_phrase:
        return count

    codes, bounds, traits = characters
    start = bounds[words.texts[text]]
    letter_count = 0
    for at in range(start, min(bounds[words.texts[text] + 1], start + CHARACTERS_READ)):
        code = codes[uint64(at)]
        letters[uint64(letter_count)] = code + 1  # never zero, so that lengths can't be confused
        letter_count += not traits[code] & SPACE  # writers vary in their spaces
    count += _fragment_keys(letters[:letter_count], wanted.table_ids[wanted.longest_phrase], keys[count:])
    starts[wanted.longest_phrase + 1] = starts[0] + count
    return count
