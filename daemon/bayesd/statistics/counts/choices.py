"""Scores and summarises the choices: tables with one key in each event, and the pairs and cells that they make."""

import math
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Flags, Floats, Floats2, Ints, Ints2, side_by_side
from bayesd.numeric.coded import Coded
from bayesd.numeric.compiled import kernel
from bayesd.numeric.numbering import hash_slot
from bayesd.statistics.buckets import bucket_of
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.counts.bags import LONGEST_NAME, NO_AMOUNTS, PRESENCE, Bag, Segments, count_bag
from bayesd.statistics.counts.combinations import (
    TABLE_ID,
    Cell,
    Pair,
    add_combination_keys,
    members_of,
    pairs_and_cells,
)
from bayesd.statistics.counts.descriptions import VALUES_DESCRIBED, commonest_values
from bayesd.statistics.counts.hash_table import to_spellings
from bayesd.statistics.counts.ratios import RULES, Memo, Ratios, new_memo, work_out
from bayesd.statistics.counts.specs import COARSE, FINE, HOUR, VALUES, ChoiceSpec, Rule, smoothed
from bayesd.statistics.counts.store import CountRecord, CountStore
from bayesd.statistics.protocol import Classes, Evidence, FeatureColumns, Labeled, Scorer
from bayesd.text.keys import NO_KEY, name_keys
from bayesd.text.terms import Term

BUCKET_PRECISIONS = {COARSE: 1, FINE: 6}  # log2 of the buckets in an octave
COMBINATION_PSEUDO_COUNT = 0.25
HOURS = [f"{hour:02}:00" for hour in range(24)]
WEEKDAYS = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"]  # from 1 January 1970
NONE = -1  # as a column or a feature
WORKING_BYTES = 40  # for each choice of an event


class Choices(NamedTuple):
    keys: Ints2  # [event, choice]: the single tables', then the pairs', then the cells'
    names: dict[int, Coded]  # by choice, for those that aren't buckets or combinations


class ChoiceLayout(NamedTuple):
    """By choice."""

    tables: Ints
    columns: Ints
    parents: Ints2  # two columns, or NONE: what they say is expected already, so the choice tells only the rest
    is_named: Flags
    features: Ints  # for a category, whose unknown values are watched; otherwise NONE


class Buckets(NamedTuple):
    """By table of buckets."""

    choices: Ints
    numbers: Ints
    precisions: Ints
    table_ids: Ints


class ChoiceScorer(Scorer[Choices, Ratios]):
    record_type = CountRecord

    def __init__(self, specs: list[ChoiceSpec], builder: LayoutBuilder) -> None:
        names = [spec.table.name for spec in specs]
        pairs, cells = _combinations(specs, builder)
        self._named = {choice: name for choice, name in enumerate(names) if name.part not in BUCKET_PRECISIONS}
        self._numbers = [name.feature for name in names if name.part == COARSE]
        self._members = members_of(pairs, cells, names, self._numbers)
        self._layout = _lay_out(specs, pairs, cells, builder)
        self._segments = Segments(self._layout.tables.astype(np.int16), np.full(len(self._layout.tables), PRESENCE))

        # All combinations share one table, after the single ones.
        self._table_ids = np.array([name.id for name in names] + [TABLE_ID] * bool(pairs or cells))
        self._rule: Rule = "lift" if builder.settings.weighted else "multinomial"
        pseudo_counts = [*(spec.pseudo_count for spec in specs), COMBINATION_PSEUDO_COUNT]
        self._pseudo_counts = np.array([smoothed(each, self._rule, builder.settings) for each in pseudo_counts])
        self.bytes_per_class = 8 * len(self._table_ids)

        buckets = [
            (choice, self._numbers.index(name.feature), BUCKET_PRECISIONS[name.part], name.id)
            for choice, name in enumerate(names)
            if choice not in self._named
        ]
        self._buckets = Buckets(*np.array(buckets, np.int64).reshape(-1, 4).T.copy())

    def observe(self, columns: FeatureColumns, event_count: int) -> Choices:
        keys = np.empty((event_count, len(self._layout.tables)), np.int64)
        names = {choice: _names(name.part, columns[name.feature]) for choice, name in self._named.items()}
        if names:
            distinct = chain.from_iterable(column.distinct for column in names.values())
            codes = np.array([column.codes for column in names.values()])
            sizes = np.array([len(column.distinct) for column in names.values()])
            distinct_keys = name_keys([name or "" for name in distinct])
            _add_named_keys(distinct_keys, sizes, codes, self._layout.is_named, self._table_ids, keys)
        numbers = side_by_side(columns, self._numbers, event_count)
        _add_bucket_keys(self._buckets, numbers, numbers.view(np.int64), keys)
        add_combination_keys(self._members, numbers.view(np.int64), keys)
        return Choices(keys, names)

    def working_bytes(self, columns: FeatureColumns) -> int:
        return WORKING_BYTES * len(self._layout.tables)

    def prepare(self, store: CountStore, classes: Classes) -> Ratios:
        totals = np.maximum(store.totals(self._table_ids, len(classes.weights)), 0)
        vocabularies = np.maximum(store.key_counts(self._table_ids), 1.0)
        return Ratios(store.view(), RULES[self._rule], self._pseudo_counts, totals, vocabularies)

    def score(self, prepared: Ratios, observed: Choices, events: Ints, evidence: Evidence) -> None:
        memo = new_memo(len(events) * observed.keys.shape[1], prepared.totals.shape[1])
        _score_choices(prepared, observed.keys, events, self._layout, memo, evidence)

    def summarise(self, observed: Choices, labeled: Labeled, store: CountStore) -> CountRecord | None:
        keys = observed.keys[labeled.events]
        choice_count = keys.shape[1]
        bag = Bag(choice_count, np.arange(keys.size + 1), keys.reshape(-1), NO_AMOUNTS)
        counts, places = count_bag(bag, self._segments, labeled._replace(events=np.arange(len(keys))))
        if not len(counts.keys):
            return None
        readable = self._layout.is_named[counts.tables].nonzero()[0]
        if len(unnamed := readable[~store.has_names(counts.keys[readable])]):
            owners, choices = np.divmod(places[unnamed], choice_count)
            spots = zip(labeled.events[owners].tolist(), choices.tolist())
            names = [observed.names[choice].value(event)[:LONGEST_NAME] for event, choice in spots]
            counts = counts._replace(named=unnamed, spellings=to_spellings(names))
        return CountRecord(self._table_ids, counts)

    def describe(self, store: CountStore, classes: Classes) -> dict[str, list[dict[str, float]]]:
        class_count = len(classes.weights)
        described: dict[str, list[dict[str, float]]] = {}
        for name in self._named.values():
            count = VALUES_DESCRIBED if name.part == VALUES else VALUES_DESCRIBED // 2  # a time has two tables
            by_class = described.setdefault(name.feature, [{} for _ in range(class_count)])
            for shares, more in zip(by_class, commonest_values(store, name.id, class_count, count)):
                shares.update(more)
        return described

    def scrub(self, events: list[dict[str, Any]], term: Term) -> None:
        for name in self._named.values():
            if name.basis == "category":
                has_term = term.is_in_names([str(event.get(name.feature) or "") for event in events])
                for place in has_term.nonzero()[0].tolist():
                    events[place][name.feature] = None


def _combinations(specs: list[ChoiceSpec], builder: LayoutBuilder) -> tuple[list[Pair], list[Cell]]:
    """Those of the catalog, less the tables that this config doesn't combine."""
    combined = {spec.table.name for spec in specs if spec.is_combined}
    pairs, cells = pairs_and_cells(builder.catalog)
    pairs = [pair for pair in pairs if combined.issuperset(pair.tables)]
    cells = [cell._replace(draws={name: cell.draws[name] for name in combined & set(cell.draws)}) for cell in cells]
    return pairs, [cell for cell in cells if len(cell.draws) > 1]


def _lay_out(specs: list[ChoiceSpec], pairs: list[Pair], cells: list[Cell], builder: LayoutBuilder) -> ChoiceLayout:
    columns = []
    parents = []
    features = []
    column_of = {}
    for spec in specs:
        name = spec.table.name
        column_of[name] = builder.add_for_feature(name.feature, name.part, spec.initial_weight, spec.family)
        columns.append(column_of[name])
        parents.append([column_of[name._replace(part=COARSE)] if name.part == FINE else NONE, NONE])
        features.append(builder.feature_indexes[name.feature] if name.part == VALUES else NONE)
    for pair in pairs:
        columns.append(builder.add(pair.column, [name.feature for name in pair.tables]))
        parents.append([column_of[name] for name in pair.tables])
    shared_columns = {}
    for cell in cells:
        if cell.column not in shared_columns:
            shared_columns[cell.column] = builder.add(cell.column, [name.feature for name in cell.draws])
        columns.append(shared_columns[cell.column])
        parents.append([NONE, NONE])

    combination_count = len(pairs) + len(cells)
    is_named = [spec.table.name.part not in BUCKET_PRECISIONS for spec in specs]
    return ChoiceLayout(
        tables=np.minimum(np.arange(len(columns)), len(specs)),
        columns=np.array(columns),
        parents=np.array(parents),
        is_named=np.array(is_named + [False] * combination_count),
        features=np.array(features + [NONE] * combination_count),
    )


def _names(part: str, column: Coded | Floats) -> Coded:
    """A category's own, or the hours or the weekdays of some times."""
    if isinstance(column, Coded):
        return column
    names, seconds = (HOURS, 3600) if part == HOUR else (WEEKDAYS, 86400)
    codes = np.nan_to_num(column // seconds % len(names), nan=len(names))
    return Coded([*names, None], codes.astype(np.int64))


@kernel
def _add_named_keys(
    distinct_keys: Ints, sizes: Ints, codes: Ints2, is_named: Flags, table_ids: Ints, keys: Ints2
) -> None:
    """Each named choice in turn has a row of `codes`, and the next `sizes` of the keys of its distinct names."""
    named = first = 0
    for choice in range(len(table_ids)):
        if is_named[choice]:
            for event in range(len(keys)):
                key = distinct_keys[first + codes[named, event]]
                keys[event, choice] = NO_KEY if key == NO_KEY else key + table_ids[choice]
            first += sizes[named]
            named += 1


@kernel
def _add_bucket_keys(buckets: Buckets, numbers: Floats2, bits: Ints2, keys: Ints2) -> None:
    for event in range(len(numbers)):
        for table, number in enumerate(buckets.numbers):
            key = bucket_of(bits[event, number], buckets.precisions[table]) + buckets.table_ids[table]
            keys[event, buckets.choices[table]] = NO_KEY if math.isnan(numbers[event, number]) else key


@kernel
def _score_choices(
    ratios: Ratios, keys: Ints2, events: Ints, layout: ChoiceLayout, memo: Memo, evidence: Evidence
) -> None:
    """A choice with parents is measured against the class totals times its parents' lifts."""
    scores = evidence.values
    totals = np.empty(scores.shape[2], np.float64)
    for place, event in enumerate(events):
        for choice, table in enumerate(layout.tables):
            key = keys[event, choice]
            if key == NO_KEY:
                continue
            slot = hash_slot(key, len(memo.keys))
            if memo.keys[uint64(slot)] != key:
                first_parent = layout.parents[choice, 0]
                second_parent = layout.parents[choice, 1]
                for label in range(len(totals)):
                    totals[label] = ratios.totals[table, label]
                    if first_parent != NONE:
                        second = scores[place, second_parent, label] if second_parent != NONE else 0.0
                        totals[label] *= math.exp(scores[place, first_parent, label] + second)
                work_out(ratios, table, key, totals, memo, slot)

            is_seen = memo.is_seen[uint64(slot)]
            if is_seen:
                for label in range(len(totals)):
                    scores[place, uint64(layout.columns[choice]), label] += memo.logs[uint64(slot), label]
            evidence.is_known[place] |= is_seen and layout.is_named[choice]
            if layout.features[choice] != NONE:
                evidence.unknown_shares[place, layout.features[choice]] = 0.0 if is_seen else 1.0
