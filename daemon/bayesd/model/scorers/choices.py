"""Categories, buckets and times, which have one key in each event, and combinations of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from bayesd.kernels import bags as bag_kernels
from bayesd.kernels import keys as key_kernels
from bayesd.model.arrays import Floats, Ints
from bayesd.model.bags import ONES, Bag, Labeled
from bayesd.model.coded import Coded
from bayesd.model.counts import LONGEST_NAME, Counts, Table
from bayesd.model.delta import Delta
from bayesd.model.dependence import COMBINATION_LIMIT, COMBINATION_PSEUDO_COUNT, COMBINATIONS, Combination
from bayesd.model.features.base import Values
from bayesd.model.layout import ChoiceSpec, Layout, salt
from bayesd.model.model import Model
from bayesd.model.scorers.base import RULES, Evidence, KeyLogs, Tables, key_logs
from bayesd.model.settings import ModelSettings
from bayesd.model.tokens import hash_names

HOURS = [f"{hour:02}:00" for hour in range(24)]
WEEKDAYS = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"]  # from 1 January 1970


@dataclass
class Choices:
    bag: Bag  # of [event, single or combination], with key 0 where a value is missing
    places: Ints  # each key's single or combination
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
        self._is_named = np.isin(np.arange(len(self.columns)), list(self.named))

    def observe(self, model: Model, columns: Mapping[str, Values], numbers: Floats) -> Choices:
        keys = np.empty((len(numbers), len(self.columns)), np.int64)
        names = [_names(spec, columns[spec.slot[0]]) for spec in self.named.values()]
        if names:
            sizes = np.array([len(each.distinct) for each in names])
            hashes = hash_names([name or "" for name in chain.from_iterable(each.distinct for each in names)])
            hashes += self._salts.repeat(sizes) * (hashes != 0)
            keys[:, list(self.named)] = hashes.take(
                np.array([each.codes for each in names]).T + (sizes.cumsum() - sizes)
            )
        key_kernels.bucket_keys(numbers, numbers.view(np.int64), self._buckets, keys)
        key_kernels.cell_keys(
            self._members, self._ends, len(self.columns) - len(self._ends), numbers.view(np.int64), keys
        )
        bag = Bag.of(keys.reshape(-1), np.arange(0, keys.size + 1, keys.shape[1]))
        return Choices(bag, bag.firsts % keys.shape[1], names)

    def score(self, model: Model, observed: Choices) -> Evidence:
        bag, parents = observed.bag, self._parents[observed.places]
        parents = np.where(parents < 0, -1, bag.ids.take((bag.firsts - observed.places)[:, None] + parents))
        return ChoiceEvidence(
            self, observed, key_logs(model, bag.keys, observed.places, model.derived(self._totals), parents)
        )

    def summarise(self, model: Model, observed: Choices, events: Labeled, delta: Delta) -> None:
        bag, real = observed.bag, observed.bag.keys != 0
        cells = bag.cells(events, ONES)
        keys, places, firsts, of_real = (
            bag.keys[real],
            observed.places[real],
            bag.firsts[real],
            real.repeat(cells.sizes),
        )
        used = np.bincount(self._table_of.take(places), minlength=len(self._tables)) > 0
        named = self._is_named.take(places).nonzero()[0]
        named = named[~model.counts.has_name(keys.take(named))] if not delta.undo else named[:0]
        columns = dict(zip(self.named, observed.names))
        spots = (divmod(first, len(self.columns)) for first in firsts.take(named).tolist())
        names = [columns[place].distinct[columns[place].codes[event]][:LONGEST_NAME] for event, place in spots]
        if len(keys):
            tables, of_keys = list(compress(self._tables, used)), (used.cumsum() - 1).take(self._table_of.take(places))
            kept = cells.sizes[real], cells.classes[of_real], cells.values[of_real]
            delta.counts.append(
                Counts(tables, np.zeros((len(tables), events.width)), keys, of_keys, *kept, named, names)
            )

    def _totals(self, model: Model) -> Tables:
        slots = [table.slot for table in self._tables]
        totals, vocabularies = model.counts.totals(slots), np.maximum(model.counts.distinct(slots), 1.0)
        return Tables(self._rules, self._pseudo_counts, totals[self._table_of], vocabularies[self._table_of])


class ChoiceEvidence(Evidence):
    def __init__(self, scorer: ChoiceScorer, choices: Choices, logs: KeyLogs) -> None:
        self._scorer, self._bag, self._logs = scorer, choices.bag, logs
        self._named_ids = choices.bag.ids.reshape(-1, len(scorer.columns))[:, list(scorer.named)]
        self.known = logs.seen.take(self._named_ids).sum(axis=1) > 0

    def add_to(self, out: Floats, events: Ints, coefficients: Floats, targets: Ints) -> None:
        bag, logs, columns = self._bag, self._logs, self._scorer.columns
        weighed, factors = (
            logs.weighed(coefficients.take(columns), np.zeros(len(columns))),
            np.ones((len(bag.starts) - 1, 1)),
        )
        of_rows = targets.take(columns).take(logs.tables)
        bag_kernels.add_evidence(bag.starts, bag.ids, ONES, factors, weighed, logs.rows, of_rows, events, out)

    def unknown_shares(self, first: int) -> dict[str, Floats]:
        shares = np.where(self._bag.keys == 0, np.nan, 1.0 - self._logs.seen).take(self._named_ids[first:].T)
        return {spec.slot[0]: row for spec, row in zip(self._scorer.named.values(), shares) if spec.source == "name"}


def _names(spec: ChoiceSpec, column: Values) -> Coded:
    if isinstance(column, Coded):
        return column
    names, seconds = (HOURS, 3600) if spec.source == "hour" else (WEEKDAYS, 86400)
    codes = np.nan_to_num(column // seconds % len(names), nan=len(names)).astype(np.int64)
    return Coded([*names, None], codes)
