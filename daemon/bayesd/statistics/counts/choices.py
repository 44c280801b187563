"""Scores and summarises the choices: tables with one key in each event, and the pairs and cells that they make."""

import math
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Flags, Floats, Floats2, Int16s, Ints, Ints2, side_by_side
from bayesd.numeric.coded import Coded
from bayesd.numeric.compiled import kernel
from bayesd.statistics.buckets import bucket_of
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.counts.bags import LONGEST_NAME, PRESENCE, Bag, bag_of_choices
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
from bayesd.statistics.counts.ratios import NO_PARENT, RULES, Ratios, Smoothing
from bayesd.statistics.counts.specs import COARSE, FINE, HOUR, VALUES, ChoiceSpec, Rule, smoothed
from bayesd.statistics.counts.store import CountRecord, CountStore
from bayesd.statistics.protocol import Classes, Evidence, FeatureColumns, Labeled, Scorer
from bayesd.text.keys import NO_KEY, name_keys
from bayesd.text.terms import Term

BUCKET_PRECISIONS = {COARSE: 1, FINE: 6}  # log2 of the buckets in an octave
COMBINATION_PSEUDO_COUNT = 0.25
HOURS = [f"{hour:02}:00" for hour in range(24)]
WEEKDAYS = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"]  # from 1 January 1970
NO_FEATURE = -1
COUNTINGS = np.array([PRESENCE])
WORKING_BYTES = 32  # for each choice of an event


class Choices(NamedTuple):
    bag: Bag  # each event has an item for each choice: the single tables', then the pairs', then the cells'
    names: dict[int, Coded]  # by choice, for those that aren't buckets or combinations


class ChoiceLayout(NamedTuple):
    """By choice."""

    tables: Int16s
    columns: Ints
    parents: Ints2  # two earlier choices, or NO_PARENT
    is_named: Flags
    features: Ints  # for a category, whose unknown values are watched; otherwise NO_FEATURE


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
        return Choices(bag_of_choices(self._layout.tables, keys.reshape(-1)), names)

    def working_bytes(self, columns: FeatureColumns) -> int:
        return WORKING_BYTES * len(self._layout.tables)

    def prepare(self, store: CountStore, classes: Classes) -> Ratios:
        totals = np.maximum(store.totals(self._table_ids, len(classes.weights)), 0)
        vocabularies = np.ones(len(self._table_ids))
        if self._rule == "multinomial":
            vocabularies = np.maximum(store.key_counts(self._table_ids), vocabularies)
        return Ratios(store.view(), Smoothing(RULES[self._rule], self._pseudo_counts, totals, vocabularies))

    def score(self, prepared: Ratios, observed: Choices, events: Ints, evidence: Evidence) -> None:
        bag = observed.bag.of_events(events)
        logs, is_seen = prepared.logs(bag.keys, bag.tables, _parents_of_keys(bag, self._layout.parents))
        _add_choices(bag, logs, is_seen, self._layout, evidence)

    def summarise(self, observed: Choices, labeled: Labeled, store: CountStore) -> CountRecord | None:
        counts, origins = observed.bag.of_events(labeled.events).to_counts(COUNTINGS, labeled)
        if not len(counts.keys):
            return None
        readable = self._layout.is_named[counts.tables].nonzero()[0]
        if len(unnamed := readable[~store.has_names(counts.keys[readable])]):
            spots = (divmod(origin, len(self._layout.tables)) for origin in origins[unnamed].tolist())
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
    choices = {spec.table.name: choice for choice, spec in enumerate(specs)}
    columns = []
    parents = []
    features = []
    for spec in specs:
        name = spec.table.name
        columns.append(builder.add_for_feature(name.feature, name.part, spec.initial_weight, spec.family))
        parents.append([choices[name._replace(part=COARSE)] if name.part == FINE else NO_PARENT, NO_PARENT])
        features.append(builder.feature_indexes[name.feature] if name.part == VALUES else NO_FEATURE)
    for pair in pairs:
        columns.append(builder.add(pair.column, [name.feature for name in pair.tables]))
        parents.append([choices[name] for name in pair.tables])
    shared_columns = {}
    for cell in cells:
        if cell.column not in shared_columns:
            shared_columns[cell.column] = builder.add(cell.column, [name.feature for name in cell.draws])
        columns.append(shared_columns[cell.column])
        parents.append([NO_PARENT, NO_PARENT])

    combination_count = len(pairs) + len(cells)
    is_named = [spec.table.name.part not in BUCKET_PRECISIONS for spec in specs]
    return ChoiceLayout(
        tables=np.minimum(np.arange(len(columns)), len(specs)).astype(np.int16),
        columns=np.array(columns),
        parents=np.array(parents),
        is_named=np.array(is_named + [False] * combination_count),
        features=np.array(features + [NO_FEATURE] * combination_count),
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
def _parents_of_keys(bag: Bag, parents_of_choices: Ints2) -> Ints2:
    """A key has the same parents wherever it comes. Keys are numbered in the order that they first come."""
    parents = np.empty((len(bag.keys), 2), np.int64)
    numbers = bag.items.numbers
    next_key = 0
    for first in range(0, len(numbers), len(parents_of_choices)):
        for choice in range(len(parents_of_choices)):
            if numbers[uint64(first + choice)] == next_key:
                for side in range(2):
                    parent = parents_of_choices[choice, side]
                    parents[next_key, side] = NO_PARENT if parent == NO_PARENT else numbers[first + parent]
                next_key += 1
    return parents


@kernel
def _add_choices(bag: Bag, logs: Floats2, is_seen: Flags, layout: ChoiceLayout, evidence: Evidence) -> None:
    """A key goes to the column of its choice in this event. Two cells can have the same key."""
    event_count, _, class_count = evidence.values.shape
    choice_count = len(layout.columns)
    for event in range(event_count):
        scores = evidence.values[event]
        numbers = bag.items.numbers[event * choice_count : (event + 1) * choice_count]
        for choice in range(choice_count):
            key = uint64(numbers[choice])
            column = uint64(layout.columns[choice])
            if class_count == 2:  # only the gap between them matters
                scores[column, 1] += logs[key, 1] - logs[key, 0]
            else:
                for label in range(class_count):
                    scores[column, label] += logs[key, label]
            if layout.is_named[choice] and bag.keys[key] != NO_KEY:
                evidence.is_known[event] |= is_seen[key]
                if layout.features[choice] != NO_FEATURE:
                    evidence.unknown_shares[event, layout.features[choice]] = 0.0 if is_seen[key] else 1.0
