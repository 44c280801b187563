"""For explanations. Fragments mean nothing to a reader, so each one's log odds go to the word that it is in."""

import numpy as np

from bayesd.numeric.arrays import Floats, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.counts.bags import Bag
from bayesd.text.characters import SPACE
from bayesd.text.ngrams import CHARACTERS_READ
from bayesd.text.words import Characters, Words


@helper
def _words_of_letters(characters: Characters, words: Words, text: int, found: Ints) -> int:
    """Fills in which of the text's words each letter of its fragments is in, or -1. Returns the number of letters."""
    start = characters.bounds[words.texts[text]]
    end = characters.bounds[words.texts[text] + 1]
    word = words.bounds[text]
    count = 0
    for at in range(start, min(end, start + CHARACTERS_READ)):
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
def credit_words(characters: Characters, words: Words, bag: Bag, log_odds: Floats) -> None:
    """Moves each fragment's log odds to the word that its middle is in, if any. The bag is of these words' texts."""
    words_of_letters = np.empty(CHARACTERS_READ, np.int64)
    for text in range(len(words.texts)):
        letter_count = _words_of_letters(characters, words, text, words_of_letters)
        first_word = bag.starts[text * bag.segments_per_event]
        fragments = (text + 1) * bag.segments_per_event - 1
        for item in range(bag.starts[fragments], bag.starts[fragments + 1]):
            word = words_of_letters[_middle_letter(item - bag.starts[fragments], letter_count)]
            if word >= 0 and log_odds[item]:
                first_like_it = first_word
                while bag.numbers[first_like_it] != bag.numbers[first_word + word]:
                    first_like_it += 1
                log_odds[first_like_it] += log_odds[item]
            log_odds[item] = 0.0
