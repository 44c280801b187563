"""The evidence of a text or of counts, which is a sum over the event's terms.

Under `lift`, terms repeat each other, so each table's sum is divided by the square root of its number of known terms.
The table also has a *decisive* column, in which each term counts by how well it parts the classes. That lets the
calibration rely on a few strong terms more, or less, than on many weak ones.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Floats, Int32s, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.numbering import hash_slot
from bayesd.statistics.counts.bags import Bag, counted, segment_scale
from bayesd.statistics.counts.ratios import LIFT, Memo, Ratios, work_out
from bayesd.statistics.protocol import Contest, Evidence
from bayesd.text.characters import SPACE
from bayesd.text.ngrams import CHARACTERS_READ, is_word_sized
from bayesd.text.words import Characters, Words

NO_TABLE = -1


class TermLayout(NamedTuple):
    feature: int
    columns: Ints  # by table. Under `lift`, the next column is the decisive one.
    counting: int  # of an event's terms, as it is scored
    is_text: bool
    fragment_table: int  # or NO_TABLE
    fragment_table_id: int


@helper
def _look_up(ratios: Ratios, table: int, key: int, memo: Memo) -> int:
    """The memo's slot that has the key's evidence."""
    slot = hash_slot(key, len(memo.keys))
    if memo.keys[uint64(slot)] != key:
        work_out(ratios, table, key, ratios.totals[table], memo, slot)
    return slot


@helper
def _unknown_share(ratios: Ratios, bag: Bag, segment: int, is_text: bool, memo: Memo) -> float:
    """Of a segment of the first table. A text's words count each time that they come."""
    total = unknown = 0.0
    for at in range(bag.starts[segment], bag.starts[segment + 1]):
        amount = bag.amounts[at] if is_text else 1.0
        total += amount
        unknown += amount * (not memo.is_seen[_look_up(ratios, 0, bag.keys[at], memo)])
    return unknown / total if total else math.nan


@helper
def _has_familiar_fragment(ratios: Ratios, bag: Bag, segment: int, layout: TermLayout, memo: Memo) -> bool:
    for at in range(bag.starts[segment], bag.starts[segment + 1]):
        key = bag.keys[at]
        is_telling = is_word_sized(key - layout.fragment_table_id)
        if is_telling and memo.is_seen[_look_up(ratios, layout.fragment_table, key, memo)]:
            return True
    return False


@helper
def _sum_segment(
    ratios: Ratios, bag: Bag, segment: int, counting: int, memo: Memo, plain: Floats, decisive: Floats
) -> None:
    """Adds the evidence of a segment's terms to the two columns of its table."""
    table = segment % bag.segments_per_event
    scale = segment_scale(bag, segment, counting)
    known = 0.0
    for at in range(bag.starts[segment], bag.starts[segment + 1]):
        slot = uint64(_look_up(ratios, table, bag.keys[uint64(at)], memo))
        if not memo.is_seen[slot]:
            continue
        amount = counted(bag, at, counting) * scale
        known += amount
        decisive_amount = amount * memo.spreads[slot]
        logs = memo.logs[slot]
        for label in range(len(plain)):
            plain[label] += amount * logs[label]
            decisive[label] += decisive_amount * logs[label]
    if ratios.rule == LIFT:
        shrinkage = 1 / math.sqrt(max(known, 1.0))
        for label in range(len(plain)):
            plain[label] *= shrinkage
            decisive[label] *= shrinkage


@kernel
def score_terms(ratios: Ratios, bag: Bag, events: Ints, layout: TermLayout, memo: Memo, evidence: Evidence) -> None:
    unused = np.zeros(evidence.values.shape[2], np.float64)  # only `lift` has decisive columns
    for place, event in enumerate(events):
        first_segment = event * bag.segments_per_event
        for table, column in enumerate(layout.columns):
            plain = evidence.values[place, column]
            decisive = evidence.values[place, column + 1] if ratios.rule == LIFT else unused
            _sum_segment(ratios, bag, first_segment + table, layout.counting, memo, plain, decisive)

        unknown_share = _unknown_share(ratios, bag, first_segment, layout.is_text, memo)
        evidence.unknown_shares[place, layout.feature] = unknown_share
        if unknown_share < 1:
            evidence.is_known[place] = True
        elif layout.fragment_table != NO_TABLE:
            segment = first_segment + layout.fragment_table
            evidence.is_known[place] |= _has_familiar_fragment(ratios, bag, segment, layout, memo)


@kernel
def term_log_odds(ratios: Ratios, bag: Bag, contest: Contest, layout: TermLayout, memo: Memo) -> tuple[Ints, Floats]:
    """What each of the events' keys adds to the winner's log odds, and where each event's begin in that list."""
    per_event = bag.segments_per_event
    starts = np.zeros(len(contest.events) + 1, np.int64)
    for place, event in enumerate(contest.events):
        starts[place + 1] = starts[place] + bag.starts[(event + 1) * per_event] - bag.starts[event * per_event]

    log_odds = np.zeros(starts[-1], np.float64)
    for place, event in enumerate(contest.events):
        offset = starts[place] - bag.starts[event * per_event]
        for table, column in enumerate(layout.columns):
            segment = event * per_event + table
            scale = segment_scale(bag, segment, layout.counting)
            known = 0.0
            for at in range(bag.starts[segment], bag.starts[segment + 1]):
                slot = _look_up(ratios, table, bag.keys[at], memo)
                if memo.is_seen[slot]:
                    amount = counted(bag, at, layout.counting) * scale
                    known += amount
                    weight = contest.weights[column]
                    if ratios.rule == LIFT:
                        weight += contest.weights[column + 1] * memo.spreads[slot]
                    gap = memo.logs[slot, contest.winners[place]] - memo.logs[slot, contest.rivals[place]]
                    log_odds[offset + at] = amount * weight * gap
            if ratios.rule == LIFT:
                for at in range(bag.starts[segment], bag.starts[segment + 1]):
                    log_odds[offset + at] /= math.sqrt(max(known, 1.0))
    return starts, log_odds


@helper
def _words_of_letters(characters: Characters, words: Words, text: int, found: Ints) -> int:
    """Fills in the word that each letter of the text's fragments is in, or -1. Returns the number of letters."""
    start = characters.bounds[text]
    word = words.bounds[text]
    count = 0
    for at in range(start, min(characters.bounds[text + 1], start + CHARACTERS_READ)):
        if characters.traits[characters.codes[at]] & SPACE:
            continue
        while word < words.bounds[text + 1] and words.ends[word] <= at:
            word += 1
        is_in_word = word < words.bounds[text + 1] and words.starts[word] <= at
        found[count] = word if is_in_word else -1
        count += 1
    return count


@helper
def _middle_letter(place: int, letter_count: int) -> int:
    """Of the fragment at this place in its segment: the single letters come first, then the twos, then the threes."""
    if place < 2 * letter_count - 1:
        return place % letter_count
    return place - (2 * letter_count - 1) + 1


@kernel
def credit_fragments_to_words(
    characters: Characters, words: Words, bag: Bag, first_places: Int32s, events: Ints, log_odds: Floats
) -> None:
    """Fragments mean nothing to a reader, so the log odds of each go to the word that its middle is in, if any.

    The words' keys have their table's id added, as they do in the bag.
    """
    words_of_letters = np.empty(CHARACTERS_READ, np.int64)
    per_event = bag.segments_per_event
    done = 0
    for event in events:
        first = bag.starts[event * per_event]
        end = bag.starts[(event + 1) * per_event]
        letter_count = _words_of_letters(characters, words, event, words_of_letters)
        for at in range(bag.starts[(event + 1) * per_event - 1], end):
            word = words_of_letters[_middle_letter(first_places[at], letter_count)]
            if word >= 0:
                word_at = first
                while bag.keys[word_at] != words.keys[word]:
                    word_at += 1
                log_odds[done + word_at - first] += log_odds[done + at - first]
            log_odds[done + at - first] = 0.0
        done += end - first
