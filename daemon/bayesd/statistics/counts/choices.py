"""Scores and summarises the choices: tables with one key in each event, and the pairs and cells that they make."""

from typing import Any

import numpy as np

from bayesd.numeric.arrays import Ints, ones
from bayesd.numeric.compiled import unchecked
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.counts.bags import EACH_ITEM, LONGEST_NAME, to_counts
from bayesd.statistics.counts.choice_evidence import (
    BUCKET,
    CHOICE,
    COMBINATION,
    DAY_OF_WEEK,
    HOUR_OF_DAY,
    NAME,
    TIME_NAMES,
    ChoiceLayout,
    Choices,
    bag_of_choices,
    score_choices,
)
from bayesd.statistics.counts.combinations import TABLE_ID, Cell, Pair, members_of, pairs_and_cells
from bayesd.statistics.counts.descriptions import VALUES_DESCRIBED, commonest_values
from bayesd.statistics.counts.ratios import NO_PARENT, RULES, Ratios, Smoothing
from bayesd.statistics.counts.specs import COARSE, FINE, HOUR, VALUES, WEEKDAY, ChoiceSpec, Rule, smoothed
from bayesd.statistics.counts.spellings import to_spellings
from bayesd.statistics.counts.store import CountRecord, CountStore
from bayesd.statistics.feature_values import FeatureValues
from bayesd.statistics.protocol import Classes, Evidence, Labeled, Scorer
from bayesd.text.terms import Term

SOURCES = {VALUES: NAME, COARSE: BUCKET, FINE: BUCKET, HOUR: HOUR_OF_DAY, WEEKDAY: DAY_OF_WEEK}
BUCKET_PRECISIONS = {COARSE: 1, FINE: 6}  # log2 of the buckets in an octave
COMBINATION_PSEUDO_COUNT = 0.25
COUNTINGS = np.array([EACH_ITEM])
WORKING_BYTES = 12  # for each choice of an event


_score_choices = unchecked(score_choices)


class ChoiceScorer(Scorer[FeatureValues, Ratios]):
    record_type = CountRecord

    def __init__(self, specs: list[ChoiceSpec], builder: LayoutBuilder) -> None:
        names = [spec.table.name for spec in specs]
        pairs, cells = _combinations(specs, builder)
        members = members_of(pairs, cells, names, builder.places.numbers)
        self._layout = ChoiceLayout(_lay_out(specs, pairs, cells, builder), len(specs), members)
        self._named = [name for name in names if SOURCES[name.part] != BUCKET]
        self._is_named = np.array([name in self._named for name in names] + [False])  # by table

        # All combinations share one table, after the single ones.
        self._table_ids = np.array([name.id for name in names] + [TABLE_ID] * bool(pairs or cells))
        self._rule: Rule = "lift" if builder.settings.weighted else "multinomial"
        pseudo_counts = [*(spec.pseudo_count for spec in specs), COMBINATION_PSEUDO_COUNT]
        self._pseudo_counts = np.array([smoothed(each, self._rule, builder.settings) for each in pseudo_counts])
        self.bytes_per_class = 8 * len(self._table_ids)

    def observe(self, features: FeatureValues) -> FeatureValues:
        return features

    def working_bytes(self, features: FeatureValues) -> int:
        return WORKING_BYTES * len(self._layout.choices)

    def prepare(self, store: CountStore, classes: Classes) -> Ratios:
        totals = np.maximum(store.totals(self._table_ids, len(classes.weights)), 0)
        vocabularies = ones(len(self._table_ids))
        if self._rule == "multinomial":
            vocabularies = np.maximum(store.key_counts(self._table_ids), vocabularies)
        return Ratios(store.view(), Smoothing(RULES[self._rule], self._pseudo_counts, totals, vocabularies))

    def score(self, prepared: Ratios, observed: FeatureValues, events: Ints, evidence: Evidence) -> None:
        _score_choices(prepared, self._layout, observed.numbers, observed.name_keys, events, evidence)

    def summarise(self, observed: FeatureValues, labeled: Labeled, store: CountStore) -> CountRecord | None:
        bag = bag_of_choices(self._layout, observed.numbers, observed.name_keys, labeled.events)
        counts, _ = to_counts(bag, COUNTINGS, labeled)
        if not len(counts.keys):
            return None
        readable = self._is_named.take(counts.tables).nonzero()[0]
        if len(unnamed := readable[~store.has_names(counts.keys[readable])]):
            names = self._spell(observed, counts.keys[unnamed] - self._table_ids[counts.tables[unnamed]])
            counts = counts._replace(named=unnamed, spellings=to_spellings(names))
        return CountRecord(self._table_ids, counts)

    def describe(self, store: CountStore, classes: Classes) -> dict[str, list[dict[str, float]]]:
        class_count = len(classes.weights)
        described: dict[str, list[dict[str, float]]] = {}
        for name in self._named:
            count = VALUES_DESCRIBED if name.part == VALUES else VALUES_DESCRIBED // 2  # a time has two tables
            by_class = described.setdefault(name.feature, [{} for _ in range(class_count)])
            for shares, more in zip(by_class, commonest_values(store, name.id, class_count, count)):
                shares.update(more)
        return described

    def scrub(self, events: list[dict[str, Any]], term: Term) -> None:
        for name in self._named:
            if name.basis == "category":
                has_term = term.is_in_names([str(event.get(name.feature) or "") for event in events])
                for place in has_term.nonzero()[0].tolist():
                    events[place][name.feature] = None

    def _spell(self, features: FeatureValues, keys: Ints) -> list[str]:
        """From the keys of categories, hours and weekdays, less their tables' ids."""
        return [TIME_NAMES.get(key) or features.spellings.by_key[key][:LONGEST_NAME] for key in keys.tolist()]


def _combinations(specs: list[ChoiceSpec], builder: LayoutBuilder) -> tuple[list[Pair], list[Cell]]:
    """Those of the catalog, less the tables that this config doesn't combine."""
    combined = {spec.table.name for spec in specs if spec.is_combined}
    pairs, cells = pairs_and_cells(builder.catalog)
    pairs = [pair for pair in pairs if combined.issuperset(pair.tables)]
    cells = [cell._replace(draws={name: cell.draws[name] for name in combined & set(cell.draws)}) for cell in cells]
    return pairs, [cell for cell in cells if len(cell.draws) > 1]


def _lay_out(specs: list[ChoiceSpec], pairs: list[Pair], cells: list[Cell], builder: LayoutBuilder) -> Choices:
    indexes = {spec.table.name: index for index, spec in enumerate(specs)}
    choices = np.zeros(len(specs) + len(pairs) + len(cells), CHOICE)
    choices["source"] = COMBINATION
    choices["table"] = np.minimum(np.arange(len(choices)), len(specs))
    choices["first_parent"] = choices["second_parent"] = NO_PARENT
    for choice, spec in zip(choices, specs):
        name = spec.table.name
        places = builder.places.names if name.part == VALUES else builder.places.numbers
        choice["table_id"] = name.id
        choice["source"] = SOURCES[name.part]
        choice["place"] = places[name.feature]
        choice["precision"] = BUCKET_PRECISIONS.get(name.part, 0)
        choice["column"] = builder.add_for_feature(name.feature, name.part, spec.initial_weight, spec.family)
        choice["feature"] = builder.feature_indexes[name.feature]
        if name.part == FINE:
            choice["first_parent"] = indexes[name._replace(part=COARSE)]
    for choice, pair in zip(choices[len(specs) :], pairs):
        choice["column"] = builder.add(pair.column, [name.feature for name in pair.tables])
        choice["first_parent"], choice["second_parent"] = (indexes[name] for name in pair.tables)
    shared_columns = {}
    for choice, cell in zip(choices[len(specs) + len(pairs) :], cells):
        if cell.column not in shared_columns:
            shared_columns[cell.column] = builder.add(cell.column, [name.feature for name in cell.draws])
        choice["column"] = shared_columns[cell.column]
    return choices
