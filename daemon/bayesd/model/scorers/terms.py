"""A feature with many terms in each event: text, or counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import get_args

import numpy as np

from bayesd.kernels import bags as kernels
from bayesd.model.arrays import TINY, Flags, Floats, Ids, Ints, runs, sum_by
from bayesd.model.bags import ONES, Bag, Labeled
from bayesd.model.cohort import Cohort, Members
from bayesd.model.counts import LONGEST_NAME, Counts, Table
from bayesd.model.delta import Delta
from bayesd.model.features.base import Values
from bayesd.model.layout import Counting, TermSpec, salt
from bayesd.model.rows import Keys, spelled
from bayesd.model.scorers.base import MOST_COUNTS, RULES, Credits, Evidence, KeyLogs, Tables
from bayesd.model.settings import ModelSettings
from bayesd.model.tokens import TOKENISER, Tokens, hash_names, tokenise, word_sized

PSEUDO_COUNT = 1.5  # over the square root of the number of classes
WAYS = get_args(Counting)


@dataclass
class Terms:
    bag: Bag
    places: Ints  # each key's table
    entries: Ids  # each occurrence's, in the bag
    starts: Ints  # of the segments' occurrences
    present: Flags
    source: Tokens | list[str]

    def spell(self, occurrences: Ints | Ids) -> list[str]:
        if isinstance(self.source, Tokens):
            return self.source.spell(occurrences) if len(occurrences) else []
        return [self.source[at] for at in occurrences.tolist()]


class TermScorer:
    def __init__(self, spec: TermSpec, settings: ModelSettings) -> None:
        self.spec, self._settings = spec, settings
        self.salts, self.columns = np.array(list(map(salt, spec.slots))), np.array(spec.columns)
        scored_as = {"lift": "presence" if spec.longest_phrase else "scaled", "bernoulli": "presence"}
        self.ways = np.full(len(spec.slots), WAYS.index(scored_as.get(spec.rule, "occurrences")))
        self.has_characters = 0 < spec.longest_phrase < len(spec.slots)

    def observe(self, cohort: Cohort, members: Members, columns: Mapping[str, Values], numbers: Floats) -> Terms:
        values, spec = columns[self.spec.feature].tolist(), self.spec
        present = np.array([value is not None for value in values]) if None in values else np.ones(len(values), bool)
        source: Tokens | list[str]
        if spec.longest_phrase:
            texts = values if present.all() else [text or "" for text in values]
            source = tokenise(texts, self.salts, spec.longest_phrase, cohort.derived(self._tables)[0].tokeniser)
            keys, starts, amounts = source.keys, source.starts, ONES
        else:
            events = [counts or {} for counts in values]
            source = list(chain.from_iterable(events))
            keys, starts = hash_names(source) + self.salts[0], np.cumsum([0, *map(len, events)])
            amounts = np.fromiter(chain.from_iterable(map(dict.values, events)), np.float64, len(source))
        size = len(spec.slots)
        bag = Bag.of(keys, starts.take(members.ends * size), starts, amounts)
        places, (bag, entries) = bag.places(size), bag.merged()
        return Terms(bag, places, entries, starts, present, source)

    def score(self, cohort: Cohort, members: Members, observed: Terms) -> Evidence:
        logs = KeyLogs(cohort, observed.bag, observed.places, cohort.derived(self._totals))
        absent = cohort.derived(self._all_absent) if self.spec.rule == "bernoulli" else None
        return TermEvidence(self, members, observed, logs, absent)

    def summarise(self, cohort: Cohort, observed: Terms, events: Labeled, delta: Delta) -> None:
        if not observed.present.any():
            return
        tables, bag = cohort.derived(self._tables), observed.bag
        cells = bag.cells(events, bag.counted(np.array([WAYS.index(table.counting) for table in tables])))
        keys, named = Keys(cohort.numbers, bag.key_ends, bag.keys), (observed.places == 0).nonzero()[0]
        # Names that the model has aren't sent again.
        named = named[~cohort.model.counts.has_name(keys.chosen(named))] if not delta.undo else named[:0]
        names = spelled([name[:LONGEST_NAME] for name in observed.spell(bag.firsts.take(named))])
        having = events.totals(observed.present)[None].repeat(len(tables), axis=0)
        delta.counts.append(Counts(tables, having, keys.ends, keys.values, observed.places, *cells, named, names))

    def _tables(self, cohort: Cohort) -> list[Table]:
        held, spec = list(map(cohort.model.counts.table, self.spec.slots)), self.spec
        tokeniser = held[0].tokeniser if held[0] else TOKENISER
        return [
            Table(slot, spec.limit, (table and table.counting) or counting, tokeniser)
            for slot, table, counting in zip(spec.slots, held, spec.countings)
        ]

    def _totals(self, cohort: Cohort) -> Tables:
        counts, slots, rule = cohort.model.counts, self.spec.slots, self.spec.rule
        totals = (counts.events if rule == "bernoulli" else counts.totals)(cohort.numbers, cohort.rows, slots)
        pseudo_counts, vocabularies = np.empty((2, len(cohort), len(slots)))
        if rule == "lift":
            pseudo_counts[:] = self._settings.rule(PSEUDO_COUNT)[1] / np.sqrt(np.maximum(cohort.widths, 1))[:, None]
        else:
            pseudo_counts[:] = max(self._settings.smoothing, TINY)
        if rule in ("multinomial", "complement"):  # all the tables make one vocabulary
            totals[:] = totals.sum(axis=1, keepdims=True)
        vocabularies[:] = np.maximum(counts.distinct(cohort.numbers, slots).sum(axis=1, keepdims=True), 1)
        return Tables(np.full(len(slots), RULES[rule]), pseudo_counts, totals, totals.sum(axis=2), vocabularies)

    def _all_absent(self, cohort: Cohort) -> Floats:
        """Bernoulli's score for an event with no term, as [member, class]."""
        store, smoothing = cohort.model.counts, max(self._settings.smoothing, TINY)
        totals, at_once = np.zeros(cohort.rows.shape), MOST_COUNTS // 8 // cohort.width
        for slot in self.spec.slots:
            keys = store.vocabulary(cohort.numbers, slot)
            having = store.events(cohort.numbers, cohort.rows, [slot])[:, 0]
            for first in range(0, len(keys.values), at_once):
                some = keys.between(first, first + at_once)
                sizes, counts = np.diff(some.ends, prepend=0), np.zeros((len(some.values), cohort.width))
                store.add_counts(some, counts)
                events = having.repeat(sizes, axis=0)
                logs = np.log((np.maximum(events - counts, 0) + smoothing) / (events + 2 * smoothing))
                totals[sizes > 0] += np.add.reduceat(logs, (some.ends - sizes)[sizes > 0])
        return totals


class TermEvidence(Evidence):
    def __init__(
        self, scorer: TermScorer, members: Members, terms: Terms, logs: KeyLogs, absent: Floats | None
    ) -> None:
        self._scorer, self._members, self._terms, self._logs, self._absent = scorer, members, terms, logs, absent
        bag, self._segments = terms.bag, len(scorer.spec.slots)
        self._uses_lifts = scorer.spec.rule == "lift"
        self._amounts = bag.counted(scorer.ways)
        familiar = bag.sum_flagged(logs.seen, self._amounts, np.arange(len(terms.present)), self._segments)
        # Terms repeat each other, so their evidence grows like the root of their number.
        self._factors = 1 / np.sqrt(np.maximum(familiar, 1)) if self._uses_lifts else np.ones(familiar.shape)
        self.known = known = familiar[:, 0] > 0
        if scorer.has_characters and len(doubtful := (~known & (familiar[:, -1] > 0)).nonzero()[0]):
            starts, ends = (bag.starts[(doubtful + 1) * self._segments - back] for back in (1, 0))
            ids = bag.ids.take(runs(starts, ends - starts))
            is_telling = logs.seen.take(ids) & word_sized(bag.keys.take(ids) - scorer.salts[-1])
            known[doubtful.repeat(ends - starts)[is_telling]] = True

    def add_to(self, out: Floats, events: Ints, coefficients: Floats, targets: Ints) -> None:
        bag, columns = self._terms.bag, self._scorer.columns
        for logs, own in self._logs.by_target(columns, self._uses_lifts, coefficients, targets):
            kernels.add_terms(bag.starts, self._logs.rows, self._amounts, self._factors, *logs, own, events, out)
        if self._absent is not None:
            scores = (self._absent * coefficients[:, columns[0], None]).take(self._members.of.take(events), axis=0)
            out[:, targets[columns[0]]] += scores * self._terms.present[events, None]

    def unknown_shares(self, events: Ints) -> dict[str, Floats]:
        bag, first = self._terms.bag, events * self._segments
        sizes = self._terms.starts.take(first + 1) - self._terms.starts.take(first)
        occurrences = bag.amounts if self._scorer.spec.longest_phrase else ONES
        known = bag.sum_flagged(self._logs.seen, occurrences, events, self._segments)[:, 0]
        return {self._scorer.spec.feature: 1 - known / np.where(sizes, sizes, np.nan)}

    def credits(self, coefficients: Floats, winners: Ints, rivals: Ints) -> Credits:
        terms, bag, margins = self._terms, self._terms.bag, np.zeros(len(self._terms.bag.ids))
        together = np.zeros(coefficients.shape[1], np.int64)
        for logs, _ in self._logs.by_target(self._scorer.columns, self._uses_lifts, coefficients, together):
            kernels.entry_margins(
                bag.starts, self._logs.rows, self._amounts, self._factors, *logs, winners, rivals, margins
            )
        firsts = np.diff(np.maximum.accumulate(terms.entries), prepend=-1).nonzero()[0]  # each entry's first occurrence
        if self._scorer.has_characters and isinstance(terms.source, Tokens):
            by_occurrence = np.zeros(len(terms.entries))
            by_occurrence[firsts] = margins
            terms.source.credit_words(by_occurrence)  # character n-grams mean nothing to a reader
            margins = sum_by(terms.entries, by_occurrence, len(margins))
        starts = bag.starts[:: self._segments].copy()
        return Credits(self._scorer.spec.feature, starts, margins, lambda entries: terms.spell(firsts.take(entries)))
