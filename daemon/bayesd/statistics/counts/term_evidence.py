"""The evidence of a text or of counts, which is a sum over the event's terms.

Under `lift`, terms repeat each other, so each table's sum is divided by the square root of its number of known terms.
The table also has a *decisive* column, in which each term counts by its *spread*: the standard deviation of its
evidence over the classes. That lets the calibration rely on a few strong terms more, or less, than on many weak ones.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Flags, Floats, Floats2, Floats3, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.counts.bags import Bag, Items, counted, segment_scale
from bayesd.statistics.counts.ratios import Ratios
from bayesd.statistics.protocol import Contest, Evidence
from bayesd.text.ngrams import is_word_sized

LOGS_AT_ONCE = 1 << 22  # keys times classes
NO_TABLE = -1


class TermLayout(NamedTuple):
    feature: int
    columns: Ints  # by table. With lifts, its decisive column is the next one.
    uses_lifts: bool  # then the next column is the table's decisive one
    counting: int  # of an event's terms, as it is scored
    is_text: bool
    fragment_table: int  # or NO_TABLE
    fragment_table_id: int


class KeyEvidence(NamedTuple):
    """Of a bag's keys from the `first` on."""

    first: int
    logs: Floats2  # [key, class]
    spreads: Floats


def score_terms(ratios: Ratios, bag: Bag, layout: TermLayout, evidence: Evidence) -> None:
    is_seen = np.empty(len(bag.keys), bool)
    for keys in _key_evidence(ratios, bag, is_seen):
        _add_terms(bag.items, keys, layout, evidence.values)
    _finish(bag, is_seen, layout, evidence)


def term_log_odds(ratios: Ratios, bag: Bag, layout: TermLayout, contest: Contest) -> Floats:
    """What each of the bag's items adds to the log odds of its event's winner."""
    is_seen = np.empty(len(bag.keys), bool)
    log_odds = np.zeros(len(bag.items.numbers))
    for keys in _key_evidence(ratios, bag, is_seen):
        _weigh_gaps(bag.items, keys, layout, contest, log_odds)
    if layout.uses_lifts:
        log_odds *= _shrinkages(bag.items, is_seen, layout.counting).repeat(np.diff(bag.items.starts))
    return log_odds


def _key_evidence(ratios: Ratios, bag: Bag, is_seen: Flags) -> Iterator[KeyEvidence]:
    """As a rule all the keys come at once. It fills in which of them the model has seen."""
    at_once = LOGS_AT_ONCE // ratios.class_count
    for first in range(0, len(bag.keys), at_once):
        some = slice(first, first + at_once)
        logs, is_seen[some] = ratios.logs(bag.keys[some], bag.tables[some])
        yield KeyEvidence(first, logs, _spreads(logs))


@kernel
def _spreads(logs: Floats2) -> Floats:
    key_count, class_count = logs.shape
    spreads = np.empty(key_count, np.float64)
    for key in range(key_count):
        total = squares = 0.0
        for label in range(class_count):
            total += logs[key, label]
            squares += logs[key, label] ** 2
        spreads[key] = math.sqrt(max(squares / class_count - (total / class_count) ** 2, 0.0))
    return spreads


@helper
def _add_segment(items: Items, segment: int, keys: KeyEvidence, counting: int, plain: Floats, decisive: Floats) -> None:
    scale = segment_scale(items, segment, counting)
    for at in range(items.starts[segment], items.starts[segment + 1]):
        key = uint64(items.numbers[uint64(at)] - keys.first)
        if key < uint64(len(keys.logs)):
            amount = counted(items, at, counting) * scale
            decisive_amount = amount * keys.spreads[key]
            logs = keys.logs[key]
            for label in range(len(plain)):
                plain[label] += amount * logs[label]
            for label in range(len(decisive)):
                decisive[label] += decisive_amount * logs[label]


@helper
def _add_segment_of_two(
    items: Items, segment: int, keys: KeyEvidence, counting: int, plain: Floats, decisive: Floats
) -> None:
    """With two classes, only the gap between them matters. Its sums stay in registers, which is thrice as fast."""
    scale = segment_scale(items, segment, counting)
    plain_gap = decisive_gap = 0.0
    for at in range(items.starts[segment], items.starts[segment + 1]):
        key = uint64(items.numbers[uint64(at)] - keys.first)
        if key < uint64(len(keys.logs)):
            gap = counted(items, at, counting) * scale * (keys.logs[key, 1] - keys.logs[key, 0])
            plain_gap += gap
            decisive_gap += gap * keys.spreads[key]
    plain[1] += plain_gap
    if len(decisive):
        decisive[1] += decisive_gap


@kernel
def _add_terms(items: Items, keys: KeyEvidence, layout: TermLayout, scores: Floats3) -> None:
    event_count, _, class_count = scores.shape
    no_column = np.empty(0, np.float64)
    for event in range(event_count):
        for table, column in enumerate(layout.columns):
            segment = event * items.segments_per_event + table
            decisive = scores[event, column + 1] if layout.uses_lifts else no_column
            if class_count == 2:
                _add_segment_of_two(items, segment, keys, layout.counting, scores[event, column], decisive)
            else:
                _add_segment(items, segment, keys, layout.counting, scores[event, column], decisive)


@helper
def _shrinkage(items: Items, segment: int, is_seen: Flags, counting: int) -> float:
    """One over the square root of the segment's number of known terms."""
    known = 0.0
    for at in range(items.starts[segment], items.starts[segment + 1]):
        known += counted(items, at, counting) * is_seen[uint64(items.numbers[uint64(at)])]
    return 1 / math.sqrt(max(known * segment_scale(items, segment, counting), 1.0))


@kernel
def _shrinkages(items: Items, is_seen: Flags, counting: int) -> Floats:
    shrinkages = np.empty(len(items.starts) - 1, np.float64)
    for segment in range(len(shrinkages)):
        shrinkages[segment] = _shrinkage(items, segment, is_seen, counting)
    return shrinkages


@helper
def _unknown_share(items: Items, segment: int, is_seen: Flags, is_text: bool) -> float:
    """A text's words count each time that they come."""
    total = unknown = 0.0
    for at in range(items.starts[segment], items.starts[segment + 1]):
        amount = items.amounts[at] if is_text else 1.0
        total += amount
        unknown += amount * (not is_seen[items.numbers[at]])
    return unknown / total if total else math.nan


@helper
def _has_familiar_fragment(bag: Bag, segment: int, is_seen: Flags, table_id: int) -> bool:
    for at in range(bag.items.starts[segment], bag.items.starts[segment + 1]):
        key = bag.items.numbers[at]
        if is_seen[key] and is_word_sized(bag.keys[key] - table_id):
            return True
    return False


@kernel
def _finish(bag: Bag, is_seen: Flags, layout: TermLayout, evidence: Evidence) -> None:
    """Shrinks the sums of lifts, and notes how much the model knew of each event."""
    event_count, _, class_count = evidence.values.shape
    for event in range(event_count):
        first_segment = event * bag.items.segments_per_event
        if layout.uses_lifts:
            for table, column in enumerate(layout.columns):
                shrinkage = _shrinkage(bag.items, first_segment + table, is_seen, layout.counting)
                for label in range(class_count):
                    evidence.values[event, column, label] *= shrinkage
                    evidence.values[event, column + 1, label] *= shrinkage

        unknown_share = _unknown_share(bag.items, first_segment, is_seen, layout.is_text)
        evidence.unknown_shares[event, layout.feature] = unknown_share
        if unknown_share < 1:
            evidence.is_known[event] = True
        elif layout.fragment_table != NO_TABLE:
            segment = first_segment + layout.fragment_table
            evidence.is_known[event] |= _has_familiar_fragment(bag, segment, is_seen, layout.fragment_table_id)


@kernel
def _weigh_gaps(items: Items, keys: KeyEvidence, layout: TermLayout, contest: Contest, log_odds: Floats) -> None:
    for event in range(len(contest.winners)):
        for table, column in enumerate(layout.columns):
            segment = event * items.segments_per_event + table
            scale = segment_scale(items, segment, layout.counting)
            decisive_weight = contest.weights[column + 1] if layout.uses_lifts else 0.0
            for at in range(items.starts[segment], items.starts[segment + 1]):
                key = items.numbers[at] - keys.first
                if 0 <= key < len(keys.logs):
                    gap = keys.logs[key, contest.winners[event]] - keys.logs[key, contest.rivals[event]]
                    weight = contest.weights[column] + decisive_weight * keys.spreads[key]
                    log_odds[at] = counted(items, at, layout.counting) * scale * weight * gap
