"""Categories, buckets and times, which have one key in each event, and combinations of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from bayesd.kernels import bags as bag_kernels
from bayesd.kernels import keys as key_kernels
from bayesd.kernels import likelihoods
from bayesd.model.arrays import Floats, Ids, Ints
from bayesd.model.bags import ONES, Bag, Cells, Labeled
from bayesd.model.coded import Coded
from bayesd.model.cohort import Cohort, Members
from bayesd.model.counts import LONGEST_NAME, Counts, Table
from bayesd.model.delta import Delta
from bayesd.model.dependence import COMBINATION_LIMIT, COMBINATION_PSEUDO_COUNT, COMBINATIONS, Combination
from bayesd.model.features.base import Values
from bayesd.model.layout import ChoiceSpec, Layout, salt
from bayesd.model.rows import Keys, spelled
from bayesd.model.scorers.base import RULES, Evidence, KeyLogs, Tables
from bayesd.model.settings import ModelSettings
from bayesd.model.tokens import hash_names

HOURS = [f"{hour:02}:00" for hour in range(24)]
WEEKDAYS = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"]  # from 1 January 1970


@dataclass
class Choices:
    bag: Bag  # of [event, single or combination], with key 0 where a value is missing
    places: Ints  # each key's single or combination
    parents: Ids
    names: list[Coded]


class ChoiceScorer:
    def __init__(self, layout: Layout, combinations: list[Combination], settings: ModelSettings) -> None:
        specs, numbers = layout.choices, [number.slot[0] for number in layout.numbers]
        self.named = {place: spec for place, spec in enumerate(specs) if spec.source != "bucket"}
        self.columns = np.array([spec.column for spec in specs] + [each.column for each in combinations])
        self._salts = np.array([salt(spec.slot) for spec in self.named.values()], np.int64)
        buckets = [
            (place, numbers.index(spec.slot[0]), salt(spec.slot), spec.precision)
            for place, spec in enumerate(specs)
            if spec.source == "bucket"
        ]
        self._buckets = np.array(buckets, np.int64).reshape(-1, 4)
        self._members = np.array([member for each in combinations for member in each.members], np.int64).reshape(-1, 5)
        self._ends = np.cumsum([len(each.members) for each in combinations], dtype=np.int64)
        self._parents = np.array(
            [*([spec.refines, -1] for spec in specs), *(each.parents or [-1, -1] for each in combinations)]
        )
        # All combinations share one table, after the singles'.
        self._tables = [Table(spec.slot, spec.limit) for spec in specs] + [Table(COMBINATIONS, COMBINATION_LIMIT)]
        self._table_of = np.minimum(np.arange(len(self.columns)), len(specs))
        rule, pseudo_count = settings.rule(COMBINATION_PSEUDO_COUNT)
        self._rules = np.array([RULES[spec.rule] for spec in specs] + [RULES[rule]] * len(combinations))
        self._pseudo_counts = np.array([spec.pseudo_count for spec in specs] + [pseudo_count] * len(combinations))
        self._named_places = np.array(list(self.named), np.int64)
        self._is_named = np.isin(np.arange(len(self.columns)), list(self.named))

    def observe(self, cohort: Cohort, members: Members, columns: Mapping[str, Values], numbers: Floats) -> Choices:
        keys = np.empty((len(numbers), len(self.columns)), np.int64)
        names = [_names(spec, columns[spec.slot[0]]) for spec in self.named.values()]
        if names:
            sizes = np.array([len(each.distinct) for each in names])
            hashes = hash_names([name or "" for name in chain.from_iterable(each.distinct for each in names)])
            hashes += self._salts.repeat(sizes) * (hashes != 0)
            keys[:, self._named_places] = hashes.take(
                np.array([each.codes for each in names]).T + (sizes.cumsum() - sizes)
            )
        key_kernels.bucket_keys(numbers, numbers.view(np.int64), self._buckets, keys)
        key_kernels.cell_keys(
            self._members, self._ends, len(self.columns) - len(self._ends), numbers.view(np.int64), keys
        )
        bag = Bag.of(keys.reshape(-1), members.ends * keys.shape[1], np.arange(0, keys.size + 1, keys.shape[1]))
        places, parents = np.empty(len(bag.keys), np.int64), np.empty((len(bag.keys), 2), np.int32)
        likelihoods.find_parents(bag.ids, bag.firsts, self._parents, places, parents)
        return Choices(bag, places, parents, names)

    def score(self, cohort: Cohort, members: Members, observed: Choices) -> Evidence:
        logs = KeyLogs(cohort, observed.bag, observed.places, cohort.derived(self._totals), observed.parents)
        return ChoiceEvidence(self, observed.bag, logs, self._named_places)

    def summarise(self, cohort: Cohort, observed: Choices, events: Labeled, delta: Delta) -> None:
        bag, places, firsts = observed.bag, observed.places, observed.bag.firsts
        keys, cells = Keys(cohort.numbers, bag.key_ends, bag.keys), bag.cells(events, ONES)
        if not bag.keys.all():
            real, of_real = bag.keys.nonzero()[0], (bag.keys != 0).repeat(cells.sizes)
            keys, places, firsts = keys.chosen(real), places.take(real), firsts.take(real)
            cells = Cells(cells.sizes.take(real), cells.classes[of_real], cells.values[of_real])
        named = self._is_named.take(places).nonzero()[0]
        named = named[~cohort.model.counts.has_name(keys.chosen(named))] if not delta.undo else named[:0]
        columns = dict(zip(self.named, observed.names))
        spots = (divmod(first, len(self.columns)) for first in firsts.take(named).tolist())
        names = [columns[place].distinct[columns[place].codes[event]][:LONGEST_NAME] for event, place in spots]
        if len(places):
            used = np.bincount(self._table_of, np.bincount(places, minlength=len(self.columns))) > 0
            tables, of_keys = list(compress(self._tables, used)), (used.cumsum() - 1).take(self._table_of).take(places)
            no_events = np.zeros((len(tables), events.width))
            delta.counts.append(
                Counts(tables, no_events, keys.ends, keys.values, of_keys, *cells, named, spelled(names))
            )

    def _totals(self, cohort: Cohort) -> Tables:
        counts, slots = cohort.model.counts, [table.slot for table in self._tables]
        totals = counts.totals(cohort.numbers, cohort.rows, slots).take(self._table_of, axis=1)
        vocabularies = np.maximum(counts.distinct(cohort.numbers, slots), 1.0).take(self._table_of, axis=1)
        pseudo_counts = self._pseudo_counts[None].repeat(len(cohort), axis=0)
        return Tables(self._rules, pseudo_counts, totals, totals @ np.ones(cohort.width), vocabularies)


class ChoiceEvidence(Evidence):
    def __init__(self, scorer: ChoiceScorer, bag: Bag, logs: KeyLogs, named: Ints) -> None:
        self._scorer, self._keys, self._logs = scorer, bag.keys, logs
        self._ids = bag.ids.reshape(-1, len(scorer.columns))
        self._named_ids = self._ids.take(named, axis=1)
        self.known = logs.seen.take(self._named_ids) @ np.ones(len(named), bool)

    def add_to(self, out: Floats, events: Ints, coefficients: Floats, targets: Ints) -> None:
        for (_, weighed), own in self._logs.by_target(self._scorer.columns, False, coefficients, targets):
            bag_kernels.add_choices(self._ids, weighed, own, events, out)

    def unknown_shares(self, events: Ints) -> dict[str, Floats]:
        ids = self._named_ids.take(events, axis=0).T
        shares = np.where(self._keys.take(ids) == 0, np.nan, 1.0 - self._logs.seen.take(ids))
        return {spec.slot[0]: row for spec, row in zip(self._scorer.named.values(), shares) if spec.source == "name"}


def _names(spec: ChoiceSpec, column: Values) -> Coded:
    if isinstance(column, Coded):
        return column
    names, seconds = (HOURS, 3600) if spec.source == "hour" else (WEEKDAYS, 86400)
    codes = np.nan_to_num(column // seconds % len(names), nan=len(names)).astype(np.int64)
    return Coded([*names, None], codes)
