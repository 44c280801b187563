"""For explanations. Fragments mean nothing to a reader, so each one's log odds go to the word that it is in."""

from typing import NamedTuple

import numpy as np

from bayesd.numeric.arrays import Floats, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.counts.bags import Bag
from bayesd.text.characters import SPACE
from bayesd.text.ngrams import CHARACTERS_READ, Ngrams
from bayesd.text.words import Characters, Words


class Texts(NamedTuple):
    characters: Characters
    words: Words
    ngrams: Ngrams


@helper
def _words_of_letters(texts: Texts, text: int, found: Ints) -> int:
    """Fills in which of the text's words each letter of its fragments is in, or -1. Returns the number of letters."""
    characters, words, _ = texts
    start = characters.bounds[text]
    word = words.bounds[text]
    count = 0
    for at in range(start, min(characters.bounds[text + 1], start + CHARACTERS_READ)):
        if characters.traits[characters.codes[at]] & SPACE:
            continue
        while word < words.bounds[text + 1] and words.ends[word] <= at:
            word += 1
        is_in_word = word < words.bounds[text + 1] and words.starts[word] <= at
        found[count] = word - words.bounds[text] if is_in_word else -1
        count += 1
    return count


@helper
def _middle_letter(place: int, letter_count: int) -> int:
    """Of the fragment at this place in its segment: the single letters come first, then the twos, then the threes."""
    if place < 2 * letter_count - 1:
        return place % letter_count
    return place - (2 * letter_count - 1) + 1


@kernel
def credit_words(texts: Texts, events: Ints, bag: Bag, log_odds: Floats) -> None:
    """Moves each fragment's log odds to the word where its middle first came, if any. The bag has just these events."""
    ngrams = texts.ngrams
    items = bag.items
    per_event = items.segments_per_event
    words_of_letters = np.empty(CHARACTERS_READ, np.int64)
    for place, event in enumerate(events):
        letter_count = _words_of_letters(texts, event, words_of_letters)
        first_word = ngrams.starts[event * per_event]
        first_fragment = fragment = ngrams.starts[(event + 1) * per_event - 1]
        for item in range(items.starts[(place + 1) * per_event - 1], items.starts[(place + 1) * per_event]):
            while ngrams.keys[fragment] != bag.keys[items.numbers[item]]:  # items are in the order that they first came
                fragment += 1
            word = words_of_letters[_middle_letter(fragment - first_fragment, letter_count)]
            if word >= 0:
                word_item = items.starts[place * per_event]
                while bag.keys[items.numbers[word_item]] != ngrams.keys[first_word + word]:
                    word_item += 1
                log_odds[word_item] += log_odds[item]
            log_odds[item] = 0.0
