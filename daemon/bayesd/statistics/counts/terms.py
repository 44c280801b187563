"""Scores and summarises a feature that has many terms in each event: a text, or counts."""

import math
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from bayesd.numeric.arrays import Flags, Floats, Int32s, Ints, sum_by
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.counts import term_evidence
from bayesd.statistics.counts.bags import COUNTINGS, LONGEST_NAME, Bag, bag_of_terms
from bayesd.statistics.counts.descriptions import blocks_of_counts, telling_terms
from bayesd.statistics.counts.fragments import Texts, credit_words
from bayesd.statistics.counts.hash_table import to_spellings
from bayesd.statistics.counts.ratios import RULES, Ratios, Smoothing
from bayesd.statistics.counts.specs import FRAGMENTS, PHRASES, WORD_TRIPLES, Counting, TermSpec, smoothed
from bayesd.statistics.counts.store import CountRecord, CountStore
from bayesd.statistics.counts.term_evidence import NO_TABLE, TermLayout
from bayesd.statistics.protocol import Classes, Contest, Credits, Evidence, FeatureColumns, Labeled, Scorer
from bayesd.text.keys import name_keys
from bayesd.text.ngrams import CHARACTERS_READ, Ngrams, Wanted, ngram_keys
from bayesd.text.terms import Term
from bayesd.text.words import SplitTexts, split_texts

PSEUDO_COUNT = 1.5  # over the square root of the number of classes
INITIAL_WEIGHT = 1.5  # shared among a feature's tables
# Working memory: for a key, and for a character of a text beside the keys of its fragments.
KEY_BYTES, CHARACTER_BYTES = 24, 24


class TextSource(NamedTuple):
    texts: SplitTexts
    ngrams: Ngrams


class ObservedTerms(NamedTuple):
    bag: Bag  # with a segment for each table
    is_present: Flags  # by event, whether it has the feature
    source: TextSource | list[str]  # where the bag's origins lead: to a text's n-grams, or to counted terms


class Prepared(NamedTuple):
    ratios: Ratios
    all_absent: Floats | None  # Bernoulli's score for an event with no term, by class


class TermScorer(Scorer[ObservedTerms, Prepared]):
    record_type = CountRecord

    def __init__(self, spec: TermSpec, builder: LayoutBuilder) -> None:
        tables = [builder.catalog.by_id[table.name.id] for table in spec.tables]
        parts = [table.name.part for table in tables]
        self.bytes_per_class = 8 * len(tables)
        self._feature = tables[0].name.feature
        self._rule = spec.rule
        self._settings = builder.settings
        self._table_ids = np.array([table.name.id for table in tables])
        self._tokeniser = int(tables[0].began_with.get("tokeniser", 0))

        self._countings = np.array([COUNTINGS[table.began_with["counting"]] for table in tables])
        longest_phrase = sum(part in PHRASES for part in parts)
        hashes_triples = any(each.name.part == WORD_TRIPLES and each.began_with["keys"] == "hashed" for each in tables)
        self._wanted = Wanted(self._table_ids, longest_phrase, hashes_triples)
        self._layout = TermLayout(
            feature=builder.feature_indexes[self._feature],
            columns=np.array(self._add_columns(parts, builder)),
            uses_lifts=spec.rule == "lift",
            counting=COUNTINGS[self._counting_when_scored(is_text=longest_phrase > 0)],
            is_text=longest_phrase > 0,
            fragment_table=parts.index(FRAGMENTS) if FRAGMENTS in parts else NO_TABLE,
            fragment_table_id=int(self._table_ids[-1]),
        )

    def observe(self, columns: FeatureColumns, event_count: int) -> ObservedTerms:
        values = columns[self._feature].tolist()
        is_present = np.array([value is not None for value in values])
        if self._layout.is_text:
            texts = split_texts([text or "" for text in values], self._tokeniser)
            ngrams = ngram_keys(texts.characters, texts.words, self._wanted)
            bag = bag_of_terms(len(self._table_ids), ngrams.starts, ngrams.keys)
            return ObservedTerms(bag, is_present, TextSource(texts, ngrams))
        by_event = [counts or {} for counts in values]
        terms = list(chain.from_iterable(by_event))
        amounts = np.fromiter(chain.from_iterable(map(dict.values, by_event)), np.float64, len(terms))
        starts = np.array([0, *map(len, by_event)]).cumsum()
        return ObservedTerms(bag_of_terms(1, starts, name_keys(terms) + self._table_ids[0], amounts), is_present, terms)

    def working_bytes(self, columns: FeatureColumns) -> Ints:
        lengths = np.array([len(value) if value else 0 for value in columns[self._feature].tolist()], np.int64)
        if not self._layout.is_text:
            return lengths * 4 * KEY_BYTES
        fragments = 3 * np.minimum(lengths, CHARACTERS_READ) * (self._layout.fragment_table != NO_TABLE)
        needed: Ints = lengths * CHARACTER_BYTES + fragments * KEY_BYTES
        return needed

    def prepare(self, store: CountStore, classes: Classes) -> Prepared:
        class_count = len(classes.weights)
        table_count = len(self._table_ids)
        pseudo_count = smoothed(PSEUDO_COUNT / math.sqrt(class_count), self._rule, self._settings)
        read_totals = store.event_weights if self._rule == "bernoulli" else store.totals
        totals = np.maximum(read_totals(self._table_ids, class_count), 0)
        vocabulary = 1.0
        if self._rule in ("multinomial", "complement"):  # all the tables make one vocabulary
            totals[:] = totals.sum(axis=0)
            vocabulary = max(float(store.key_counts(self._table_ids).sum()), 1.0)
        by_table = np.array([[pseudo_count] * table_count, [vocabulary] * table_count])
        ratios = Ratios(store.view(), Smoothing(RULES[self._rule], by_table[0], totals, by_table[1]))
        return Prepared(ratios, self._all_absent(store, ratios) if self._rule == "bernoulli" else None)

    def score(self, prepared: Prepared, observed: ObservedTerms, events: Ints, evidence: Evidence) -> None:
        term_evidence.score_terms(prepared.ratios, observed.bag.of_events(events), self._layout, evidence)
        if prepared.all_absent is not None:
            evidence.values[:, self._layout.columns[0]] += observed.is_present[events, None] * prepared.all_absent

    def summarise(self, observed: ObservedTerms, labeled: Labeled, store: CountStore) -> CountRecord | None:
        is_present = observed.is_present[labeled.events]
        if not is_present.any():
            return None
        counts, origins = observed.bag.of_events(labeled.events).to_counts(self._countings, labeled)
        readable = (counts.tables == 0).nonzero()[0]
        if len(unnamed := readable[~store.has_names(counts.keys[readable])]):
            names = [name[:LONGEST_NAME] for name in _spell(observed, origins[unnamed])]
            counts = counts._replace(named=unnamed, spellings=to_spellings(names))
        if self._rule != "bernoulli":
            return CountRecord(self._table_ids, counts)
        event_weights = sum_by(labeled.classes, labeled.weights * is_present, labeled.class_count)
        return CountRecord(self._table_ids, counts, np.tile(event_weights, (len(self._table_ids), 1)))

    def describe(self, store: CountStore, classes: Classes) -> dict[str, list[dict[str, float]]]:
        return {self._feature: telling_terms(store, int(self._table_ids[0]), len(classes.weights))}

    def credit_terms(self, prepared: Prepared, observed: ObservedTerms, contest: Contest) -> Credits:
        bag = observed.bag.of_events(contest.events)
        log_odds = term_evidence.term_log_odds(prepared.ratios, bag, self._layout, contest)
        if isinstance(observed.source, TextSource) and self._layout.fragment_table != NO_TABLE:
            texts, ngrams = observed.source
            credit_words(Texts(texts.characters, texts.words, ngrams), contest.events, bag, log_odds)

        def spell(items: Ints) -> list[str]:
            return _spell(observed, bag.origins[bag.items.numbers[items]])

        return Credits(self._feature, bag.items.starts[:: len(self._table_ids)].copy(), log_odds, spell)

    def scrub(self, events: list[dict[str, Any]], term: Term) -> None:
        having = [event for event in events if isinstance(event.get(self._feature), str | dict)]
        values = [event[self._feature] for event in having]
        if self._layout.is_text:
            scrubbed: list[Any] = term.removed_from(list(map(str, values)), self._tokeniser)
        else:
            terms = list(set(chain.from_iterable(values)))
            gone = {name for name, is_gone in zip(terms, term.is_in_names(terms)) if is_gone}
            scrubbed = [_without(value, gone) for value in values]
        for event, value in zip(having, scrubbed):
            event[self._feature] = value

    def _add_columns(self, parts: list[str], builder: LayoutBuilder) -> list[int]:
        if self._rule != "lift":  # all its tables add to one column
            return [builder.add_for_feature(self._feature, self._rule, 1.0)] * len(parts)
        columns = []
        for part in parts:
            columns.append(builder.add_for_feature(self._feature, part, INITIAL_WEIGHT / len(parts)))
            builder.add_for_feature(self._feature, f"{part}, decisive", 0.0)
        return columns

    def _counting_when_scored(self, is_text: bool) -> Counting:
        if self._rule == "lift":
            return "presence" if is_text else "scaled"
        return "presence" if self._rule == "bernoulli" else "occurrences"

    def _all_absent(self, store: CountStore, ratios: Ratios) -> Floats:
        """Σ log((N − n + a) / (N + 2a)) over the vocabulary."""
        scores = np.zeros(ratios.class_count)
        _, pseudo_counts, totals_by_table, _ = ratios.smoothing
        for table_id, totals, pseudo_count in zip(self._table_ids.tolist(), totals_by_table, pseudo_counts):
            for _, counts in blocks_of_counts(store, table_id, len(scores)):
                absent = np.maximum(totals - counts, 0) + pseudo_count
                scores += np.log(absent / (totals + 2 * pseudo_count)).sum(axis=0)
        return scores


def _spell(observed: ObservedTerms, origins: Int32s) -> list[str]:
    """The words, phrases or terms that first came at these places. A phrase has one space between its words."""
    if not isinstance(observed.source, TextSource):
        return [observed.source[origin] for origin in origins.tolist()]
    texts, ngrams = observed.source
    segments = ngrams.starts.searchsorted(origins, "right") - 1
    events, extra_words = np.divmod(segments, observed.bag.items.segments_per_event)
    first_words = texts.words.bounds[events] + origins - ngrams.starts[segments]
    spelled = texts.spell(first_words)
    for place in extra_words.nonzero()[0].tolist():
        spelled[place] = " ".join(texts.spell(first_words[place] + np.arange(extra_words[place] + 1)))
    return spelled


def _without(counts: Any, gone: set[str]) -> Any:
    return {name: count for name, count in counts.items() if name not in gone} if isinstance(counts, dict) else counts
