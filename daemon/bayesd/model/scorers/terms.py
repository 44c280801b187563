"""A feature with many terms in each event: text, or counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import get_args

import numpy as np

from bayesd.kernels import bags as kernels
from bayesd.model.arrays import TINY, Flags, Floats, Ints
from bayesd.model.bags import ONES, Bag, Labeled
from bayesd.model.counts import LONGEST_NAME, Counts, Table
from bayesd.model.delta import Delta
from bayesd.model.features.base import Values
from bayesd.model.layout import Counting, TermSpec, salt
from bayesd.model.model import Model
from bayesd.model.scorers.base import RULES, Credits, Evidence, KeyLogs, Tables, key_logs
from bayesd.model.settings import ModelSettings
from bayesd.model.tokens import TOKENISER, Tokens, hash_names, tokenise, word_sized

PSEUDO_COUNT = 1.5  # over the square root of the number of classes
WAYS = get_args(Counting)


@dataclass
class Terms:
    bag: Bag
    places: Ints  # each key's table
    present: Flags
    source: Tokens | list[str]

    def spell(self, entries: Ints) -> list[str]:
        if isinstance(self.source, Tokens):
            return self.source.spell(entries) if len(entries) else []
        return [self.source[at] for at in entries.tolist()]


class TermScorer:
    def __init__(self, spec: TermSpec, settings: ModelSettings) -> None:
        self.spec, self._settings = spec, settings
        self.salts, self.columns = np.array(list(map(salt, spec.slots))), np.array(spec.columns)
        scored_as = {"lift": "presence" if spec.longest_phrase else "scaled", "bernoulli": "presence"}
        self.ways = np.full(len(spec.slots), WAYS.index(scored_as.get(spec.rule, "occurrences")))
        self.has_characters = 0 < spec.longest_phrase < len(spec.slots)

    def observe(self, model: Model, columns: Mapping[str, Values], numbers: Floats) -> Terms:
        values, spec = columns[self.spec.feature].tolist(), self.spec
        present = np.array([value is not None for value in values]) if None in values else np.ones(len(values), bool)
        source: Tokens | list[str]
        if spec.longest_phrase:
            texts = values if present.all() else [text or "" for text in values]
            source = tokenise(texts, self.salts, spec.longest_phrase, model.derived(self._tables)[0].tokeniser)
            keys, starts, amounts = source.keys, source.starts, ONES
        else:
            events = [counts or {} for counts in values]
            source = list(chain.from_iterable(events))
            keys, starts = hash_names(source) + self.salts[0], np.cumsum([0, *map(len, events)])
            amounts = np.fromiter(chain.from_iterable(map(dict.values, events)), np.float64, len(source))
        bag, size = Bag.of(keys, starts, amounts), len(spec.slots)
        places = (
            (starts.searchsorted(bag.firsts, "right") - 1) % size if size > 1 else np.zeros(len(bag.keys), np.int64)
        )
        return Terms(bag, places, present, source)

    def score(self, model: Model, observed: Terms) -> Evidence:
        logs = key_logs(model, observed.bag.keys, observed.places, model.derived(self._totals))
        absent = model.derived(self._all_absent) if self.spec.rule == "bernoulli" else None
        return TermEvidence(self, observed, logs, absent)

    def summarise(self, model: Model, observed: Terms, events: Labeled, delta: Delta) -> None:
        if not observed.present.any():
            return
        tables, bag = model.derived(self._tables), observed.bag
        cells = bag.cells(events, bag.counted(np.array([WAYS.index(table.counting) for table in tables])))
        readable = (observed.places == 0).nonzero()[0]  # names that the model has aren't sent again
        named = readable[~model.counts.has_name(bag.keys.take(readable))] if not delta.undo else readable[:0]
        names = [name[:LONGEST_NAME] for name in observed.spell(bag.firsts.take(named))]
        having = events.totals(observed.present[:, None]).repeat(len(tables), axis=0)
        delta.counts.append(Counts(tables, having, bag.keys, observed.places, *cells, named, names))

    def _tables(self, model: Model) -> list[Table]:
        held, spec = list(map(model.counts.table, self.spec.slots)), self.spec
        tokeniser = held[0].tokeniser if held[0] else TOKENISER
        return [
            Table(slot, spec.limit, (table and table.counting) or counting, tokeniser)
            for slot, table, counting in zip(spec.slots, held, spec.countings)
        ]

    def _totals(self, model: Model) -> Tables:
        slots, rule, size = self.spec.slots, self.spec.rule, len(self.spec.slots)
        pseudo_count = self._settings.rule(PSEUDO_COUNT / len(model.classes) ** 0.5)[1]
        totals = model.counts.events(slots) if rule == "bernoulli" else model.counts.totals(slots)
        if rule != "lift":
            pseudo_count = max(self._settings.smoothing, TINY)
        if rule in ("multinomial", "complement"):  # all the tables make one vocabulary
            totals[:] = totals.sum(axis=0)
        vocabulary = float(max(model.counts.distinct(slots).sum(), 1))
        return Tables(np.full(size, RULES[rule]), np.full(size, pseudo_count), totals, np.full(size, vocabulary))

    def _all_absent(self, model: Model) -> Floats:
        """Bernoulli's score for an event with no term."""
        smoothing, total = max(self._settings.smoothing, TINY), np.zeros(len(model.classes))
        for slot, events in zip(self.spec.slots, model.counts.events(self.spec.slots)):
            held, counts_of = model.counts.look_up(model.counts.vocabulary(slot))
            for some in np.array_split(held, len(held) * len(total) // 1_000_000 + 1):
                total += np.log((np.maximum(events - counts_of(some), 0) + smoothing) / (events + 2 * smoothing)).sum(
                    axis=0
                )
        return total


class TermEvidence(Evidence):
    def __init__(self, scorer: TermScorer, terms: Terms, logs: KeyLogs, absent: Floats | None) -> None:
        self._scorer, self._terms, self._logs, self._absent = scorer, terms, logs, absent
        bag, spec = terms.bag, scorer.spec
        self._shape = len(terms.present), len(spec.slots)
        self._uses_lifts = spec.rule == "lift"
        self._amounts = bag.counted(scorer.ways)
        familiar = bag.sum_flagged(logs.seen, self._amounts).reshape(self._shape)
        # Terms repeat each other, so their evidence grows like the root of their number.
        self._factors = np.maximum(familiar, 1) ** -0.5 if self._uses_lifts else np.ones(self._shape)
        self.known = known = familiar[:, 0] > 0
        if scorer.has_characters and familiar[~known, -1].any():
            telling = logs.seen & word_sized(bag.keys - scorer.salts[-1])
            self.known = known | (bag.sum_flagged(telling, ONES).reshape(self._shape)[:, -1] > 0)

    def add_to(self, out: Floats, events: Ints, coefficients: Floats, targets: Ints) -> None:
        bag, logs, columns = self._terms.bag, self._logs, self._scorer.columns
        plain, decisive = self._coefficients(coefficients)
        parts = [(plain, decisive, columns)]
        if self._uses_lifts and targets[columns[0]] != targets[columns[0] + 1]:
            parts = [(plain, 0 * decisive, columns), (0 * plain, decisive, columns + 1)]
        for plain, decisive, own in parts:
            given = bag.starts, bag.ids, self._amounts, self._factors, logs.weighed(plain, decisive), logs.rows
            kernels.add_evidence(*given, targets.take(own).take(logs.tables), events, out)
        if self._absent is not None:
            out[:, targets[columns[0]]] += np.outer(
                self._terms.present[events], self._absent * coefficients[columns[0]]
            )

    def unknown_shares(self, first: int) -> dict[str, Floats]:
        bag, seen, step = self._terms.bag, self._logs.seen, self._shape[1]
        sizes = np.diff(bag.starts[first * step :])[::step]
        known = bag.sum_flagged(seen, ONES, first * step)[::step]
        return {self._scorer.spec.feature: 1 - known / np.where(sizes, sizes, np.nan)}

    def credits(self, coefficients: Floats, winners: Ints, rivals: Ints) -> Credits:
        terms, bag, margins = self._terms, self._terms.bag, np.empty(len(self._terms.bag.ids))
        logs = self._logs.weighed(*self._coefficients(coefficients)), self._logs.rows
        kernels.entry_margins(bag.starts, bag.ids, self._amounts, self._factors, *logs, winners, rivals, margins)
        if self._scorer.has_characters and isinstance(terms.source, Tokens):
            terms.source.credit_words(margins)  # character n-grams mean nothing to a reader
        by_term = np.bincount(bag.leaders, margins, len(margins)).astype(np.float64, copy=False)
        return Credits(self._scorer.spec.feature, bag.starts[:: self._shape[1]].copy(), by_term, terms.spell)

    def _coefficients(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The decisive column lets the model count on a few strong terms more, or less, than on many weak ones."""
        columns = self._scorer.columns
        return coefficients.take(columns), coefficients.take(columns + 1) if self._uses_lifts else np.zeros(
            len(columns)
        )
