"""The evidence of a text or of counts, which is a sum over the event's terms.

Under `lift`, terms repeat each other, so each table's sum is divided by the square root of its number of known terms.
The table also has a *decisive* column, in which each term counts by its *spread*: the standard deviation of its
evidence over the classes. That lets the calibration rely on a few strong terms more, or less, than on many weak ones.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Flags, Floats, Floats2, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.counts.bags import Bag, Terms, read_terms, room_for_terms
from bayesd.statistics.counts.ratios import Ratios, key_logs
from bayesd.statistics.counts.term_bags import bag_of_texts
from bayesd.statistics.protocol import Contest, Evidence, add_evidence
from bayesd.text.ngrams import Wanted, is_word_sized
from bayesd.text.words import Characters, find_words

LOGS_AT_ONCE = 1 << 22  # keys times classes
NO_TABLE = -1


class TermLayout(NamedTuple):
    feature: int
    first_column: int  # with lifts, each table has two columns in turn. Without, all share this one.
    uses_lifts: bool
    counting: int  # of an event's terms, as it is scored
    fragment_table: int  # or NO_TABLE
    fragment_table_id: int


class KeyEvidence(NamedTuple):
    """Of a bag's keys from the `first` on."""

    first: int
    logs: Floats2  # [key, class]
    spreads: Floats


def keys_at_once(ratios: Ratios) -> int:
    return int(LOGS_AT_ONCE // ratios.smoothing.totals.shape[1])


@kernel
def _key_evidence(ratios: Ratios, bag: Bag, first: int, most_keys: int, is_seen: Flags) -> KeyEvidence:
    """Of as many keys as there is room for. It fills in which of them the model has seen."""
    end = first + most_keys
    no_parents = np.empty((0, 2), np.int64)
    logs = key_logs(ratios, bag.keys[first:end], bag.tables[first:end], no_parents, is_seen[first:end])
    key_count, class_count = logs.shape
    spreads = np.empty(key_count, np.float64)
    for key in range(key_count):
        if class_count == 2:
            spreads[key] = abs(logs[key, 1] - logs[key, 0]) / 2
            continue
        total = squares = 0.0
        for label in range(class_count):
            total += logs[key, label]
            squares += logs[key, label] ** 2
        spreads[key] = math.sqrt(max(squares / class_count - (total / class_count) ** 2, 0.0))
    return KeyEvidence(first, logs, spreads)


@helper
def _add_terms(
    bag: Bag, terms: Terms, count: int, keys: KeyEvidence, is_seen: Flags, plain: Floats, decisive: Floats
) -> float:
    """Adds those of the terms that `keys` has. Returns the amount of them that the model has seen."""
    known = plain_gap = decisive_gap = 0.0
    for at in range(count):
        number = uint64(bag.numbers[uint64(terms.items[at])])
        key = number - uint64(keys.first)
        if key >= uint64(len(keys.logs)):
            continue
        amount = terms.amounts[at]
        decisive_amount = amount * keys.spreads[key]
        known += amount * is_seen[number]
        if len(plain) == 2:  # only the gap between them matters. Its sums stay in registers, which is thrice as fast.
            gap = keys.logs[key, 1] - keys.logs[key, 0]
            plain_gap += amount * gap
            decisive_gap += decisive_amount * gap
        else:
            logs = keys.logs[key]
            for label in range(len(plain)):
                plain[label] += amount * logs[label]
                decisive[label] += decisive_amount * logs[label]
    plain[1] += plain_gap
    decisive[1] += decisive_gap
    return known


@helper
def _shrinkage(known: float, layout: TermLayout) -> float:
    return 1 / math.sqrt(max(known, 1.0)) if layout.uses_lifts else 1.0


@helper
def _column_of(table: int, layout: TermLayout) -> int:
    return layout.first_column + 2 * table * layout.uses_lifts


@helper
def _note_familiarity(bag: Bag, place: int, is_seen: Flags, layout: TermLayout, evidence: Evidence, event: int) -> None:
    """How much the model knew of the bag's event at this place. A text's words count each time that they come."""
    segment = place * bag.segments_per_event
    words = bag.numbers[bag.starts[segment] : bag.starts[segment + 1]]
    unknown = 0
    for key in words:
        unknown += not is_seen[uint64(key)]
    evidence.unknown_shares[event, layout.feature] = unknown / len(words) if len(words) else math.nan
    if unknown < len(words):
        evidence.is_known[event] = True
    elif layout.fragment_table != NO_TABLE:
        segment += layout.fragment_table
        for key in bag.numbers[bag.starts[segment] : bag.starts[segment + 1]]:
            evidence.is_known[event] |= is_seen[key] and is_word_sized(bag.keys[key] - layout.fragment_table_id)


@kernel
def score_bag(
    ratios: Ratios, bag: Bag, layout: TermLayout, most_keys: int, evidence: Evidence, first_event: int
) -> int:
    """Adds its events' evidence from `first_event` on, and returns where they end."""
    table_count = bag.segments_per_event
    event_count = (len(bag.starts) - 1) // table_count
    class_count = evidence.sums.shape[2]
    is_seen = np.empty(len(bag.keys), np.bool_)
    terms = room_for_terms(bag)
    keys = _key_evidence(ratios, bag, 0, most_keys, is_seen)
    plain = np.empty(class_count, np.float64)
    decisive = np.empty(class_count, np.float64)
    for place in range(event_count):
        for table in range(table_count):
            count = read_terms(bag, place * table_count + table, layout.counting, terms)
            plain[:] = 0.0
            decisive[:] = 0.0
            known = 0.0
            for first in range(0, len(bag.keys), most_keys):  # only a very long event goes round again
                if first != keys.first:
                    keys = _key_evidence(ratios, bag, first, most_keys, is_seen)
                known += _add_terms(bag, terms, count, keys, is_seen, plain, decisive)
            column = _column_of(table, layout)
            add_evidence(evidence, first_event + place, column, plain, _shrinkage(known, layout))
            if layout.uses_lifts:
                add_evidence(evidence, first_event + place, column + 1, decisive, _shrinkage(known, layout))
        _note_familiarity(bag, place, is_seen, layout, evidence, first_event + place)
    return first_event + event_count


@kernel
def score_texts(
    ratios: Ratios,
    characters: Characters,
    events: Ints,
    wanted: Wanted,
    layout: TermLayout,
    most_keys: int,
    evidence: Evidence,
) -> None:
    words = find_words(characters, events)
    done = 0
    while done < len(events):
        bag = bag_of_texts(characters, words, done, wanted, most_keys)
        done = score_bag(ratios, bag, layout, most_keys, evidence, done)


def term_log_odds(ratios: Ratios, bag: Bag, layout: TermLayout, contest: Contest) -> Floats:
    """What each of the bag's items adds to the log odds of its event's winner. A repeat's goes to the first."""
    is_seen = np.zeros(len(bag.keys), bool)
    log_odds = np.zeros(len(bag.numbers))
    known = np.zeros(len(bag.starts) - 1)
    for first in range(0, len(bag.keys), keys_at_once(ratios)):
        keys = _key_evidence(ratios, bag, first, keys_at_once(ratios), is_seen)
        _weigh_gaps(bag, room_for_terms(bag), keys, is_seen, layout, contest, log_odds, known)
    return log_odds * _shrinkages(known, layout).repeat(np.diff(bag.starts))


@kernel
def _weigh_gaps(
    bag: Bag,
    terms: Terms,
    keys: KeyEvidence,
    is_seen: Flags,
    layout: TermLayout,
    contest: Contest,
    log_odds: Floats,
    known: Floats,
) -> None:
    for segment in range(len(known)):
        event, table = divmod(segment, bag.segments_per_event)
        column = _column_of(table, layout)
        decisive_weight = contest.weights[column + 1] if layout.uses_lifts else 0.0
        for at in range(read_terms(bag, segment, layout.counting, terms)):
            number = bag.numbers[terms.items[at]]
            key = number - keys.first
            if 0 <= key < len(keys.logs):
                gap = keys.logs[key, contest.winners[event]] - keys.logs[key, contest.rivals[event]]
                weight = contest.weights[column] + decisive_weight * keys.spreads[key]
                log_odds[terms.items[at]] = terms.amounts[at] * weight * gap
                known[segment] += terms.amounts[at] * is_seen[number]


@kernel
def _shrinkages(known: Floats, layout: TermLayout) -> Floats:
    shrinkages = np.empty(len(known), np.float64)
    for segment in range(len(known)):
        shrinkages[segment] = _shrinkage(known[segment], layout)
    return shrinkages
