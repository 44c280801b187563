"""A feature with many terms in each event: text, or counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import get_args

import numpy as np

from bayesd.kernels import bags as kernels
from bayesd.model.arrays import TINY, Flags, Floats, Ids, Ints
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
    entries: Ids  # of each occurrence
    places: Ints  # each key's table
    present: Flags
    source: Tokens | list[str]

    def spell(self, keys: Ints) -> list[str]:
        firsts = self.bag.firsts.take(keys)
        if isinstance(self.source, Tokens):
            return self.source.spell(firsts, self.places.take(keys) + 1)
        return [self.source[at] for at in firsts.tolist()]


class TermScorer:
    def __init__(self, spec: TermSpec, settings: ModelSettings) -> None:
        self.spec, self._settings = spec, settings
        self.salts, self.columns = np.array(list(map(salt, spec.slots))), np.array(spec.columns)
        self.has_characters = 0 < spec.longest_phrase < len(spec.slots)

    def observe(self, model: Model, columns: Mapping[str, Values], numbers: Floats) -> Terms:
        values, spec = columns[self.spec.feature].tolist(), self.spec
        present = np.array([value is not None for value in values]) if None in values else np.ones(len(values), bool)
        source: Tokens | list[str]
        if spec.longest_phrase:
            texts = values if present.all() else [text or "" for text in values]
            source = tokenise(texts, self.salts, spec.longest_phrase, self._tables(model)[0].tokeniser)
            keys, starts, amounts = source.keys, source.starts, ONES
        else:
            events = [counts or {} for counts in values]
            source = list(chain.from_iterable(events))
            keys, starts = hash_names(source) + self.salts[0], np.cumsum([0, *map(len, events)])
            amounts = np.fromiter(chain.from_iterable(map(dict.values, events)), np.float64, len(source))
        bag, entries = Bag.of(keys, starts).merged(amounts)
        places = (starts.searchsorted(bag.firsts, "right") - 1) % len(spec.slots)
        return Terms(bag, entries, places, present, source)

    def score(self, model: Model, observed: Terms) -> Evidence:
        logs = key_logs(model, observed.bag.keys, observed.places, model.derived(self._totals))
        absent = model.derived(self._all_absent) if self.spec.rule == "bernoulli" else None
        return TermEvidence(self, observed, logs, absent)

    def summarise(self, model: Model, observed: Terms, events: Labeled, delta: Delta) -> None:
        if not observed.present.any():
            return
        tables, bag = self._tables(model), observed.bag
        cells = bag.cells(events, bag.counted(np.array([WAYS.index(table.counting) for table in tables])))
        readable = (observed.places == 0).nonzero()[0]  # names that the model has aren't sent again
        named = readable[~model.counts.has_name(bag.keys.take(readable))] if not delta.undo else readable[:0]
        names = [name[:LONGEST_NAME] for name in observed.spell(named)]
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
        if self._uses_lifts and not spec.longest_phrase:
            self._amounts = bag.counted(np.array([kernels.SCALED]))
        else:
            self._amounts = ONES if self._uses_lifts or spec.rule == "bernoulli" else bag.amounts
        familiar = bag.sum_flagged(logs.seen, self._amounts).reshape(self._shape)
        # Terms repeat each other, so their evidence grows like the root of their number.
        self._factors = np.maximum(familiar, 1) ** -0.5 if self._uses_lifts else np.ones(self._shape)
        self.known = known = familiar[:, 0] > 0
        if scorer.has_characters and not known.all():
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

    def unknown_shares(self) -> dict[str, Floats]:
        bag, seen = self._terms.bag, self._logs.seen
        amounts = bag.amounts if self._scorer.spec.longest_phrase else ONES
        unknown, known = (bag.sum_flagged(flags, amounts)[:: self._shape[1]] for flags in (~seen, seen))
        with np.errstate(invalid="ignore"):
            return {self._scorer.spec.feature: unknown / (unknown + known)}

    def credits(self, coefficients: Floats, winners: Ints, rivals: Ints) -> Credits:
        terms, bag, margins = self._terms, self._terms.bag, np.empty(len(self._terms.bag.ids))
        weighed = self._logs.weighed(*self._coefficients(coefficients))
        kernels.entry_margins(
            bag.starts, bag.ids, self._amounts, self._factors, weighed, self._logs.rows, winners, rivals, margins
        )
        if self._scorer.has_characters and isinstance(terms.source, Tokens):
            # Character n-grams mean nothing to a reader, so they count for the word that they lie in.
            last, words = self._shape[1] - 1, terms.source.first_words
            of_entry = terms.places.take(bag.ids)
            of_occurrence = of_entry.take(terms.entries)
            runs = ((of_occurrence == last) & (words >= 0)).nonzero()[0]
            by_word = np.bincount(
                words.take(runs), (margins / bag.amounts).take(terms.entries.take(runs)), len(terms.source.words)
            )
            margins[of_entry == last] = 0
            margins += np.bincount(terms.entries[of_occurrence == 0], by_word, len(margins))
        starts = bag.starts[:: self._shape[1]].copy()
        return Credits(self._scorer.spec.feature, starts, margins, lambda at: terms.spell(bag.ids.take(at)))

    def _coefficients(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The decisive column lets the model count on a few strong terms more, or less, than on many weak ones."""
        columns = self._scorer.columns
        return coefficients.take(columns), coefficients.take(columns + 1) if self._uses_lifts else np.zeros(
            len(columns)
        )
