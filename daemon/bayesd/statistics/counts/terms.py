"""Scores and summarises a feature that has many terms in each event: a text, or counts."""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from bayesd.numeric.arrays import Array, Flags, Floats, Ints, Objects, filled, sum_by
from bayesd.numeric.compiled import unchecked
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.counts.bags import COUNTINGS, LONGEST_NAME, Bag, to_counts
from bayesd.statistics.counts.descriptions import blocks_of_counts, telling_terms
from bayesd.statistics.counts.fragments import credit_words
from bayesd.statistics.counts.ratios import RULES, Ratios, Smoothing
from bayesd.statistics.counts.specs import FRAGMENTS, PHRASES, WORD_TRIPLES, Counting, TermSpec, smoothed
from bayesd.statistics.counts.spellings import to_spellings
from bayesd.statistics.counts.store import CountRecord, CountStore
from bayesd.statistics.counts.term_bags import ANY_NUMBER, CountedTerms, bag_of_counts, bag_of_texts
from bayesd.statistics.counts.term_evidence import (
    NO_TABLE,
    TermLayout,
    keys_at_once,
    score_bag,
    score_texts,
    term_log_odds,
)
from bayesd.statistics.feature_values import FeatureValues
from bayesd.statistics.protocol import Classes, Contest, Credits, Evidence, Labeled, Scorer
from bayesd.text.characters import SECOND_TOKENISER, TOKENISER
from bayesd.text.cleaning import may_have_tricks
from bayesd.text.keys import bounds_of, name_keys
from bayesd.text.ngrams import CHARACTERS_READ, Wanted
from bayesd.text.terms import Term
from bayesd.text.words import SplitTexts, Texts, clean_texts

PSEUDO_COUNT = 1.5  # over the square root of the number of classes
INITIAL_WEIGHT = 1.5  # shared among a feature's tables
# Working memory: for a key, and for a character of a text beside the keys of its fragments.
KEY_BYTES, CHARACTER_BYTES, TERM_BYTES = 8, 12, 100


_score_texts = unchecked(score_texts)


class Counted(NamedTuple):
    terms: CountedTerms
    spellings: list[str]


class ObservedTerms(Struct):
    values: Objects  # by event, None if it lacks the feature
    source: Texts | Counted  # to learn from
    scored_source: Texts | Counted

    def are_present(self, events: Ints) -> Flags:
        return np.array([value is not None for value in self.values.take(events).tolist()], bool)


class Gathered(NamedTuple):
    """The terms of some events."""

    bag: Bag
    spell: Callable[[Array], list[str]]  # the words, phrases or terms at some items
    texts: SplitTexts | None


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
        self._place = builder.places.others[self._feature]
        self._is_text = longest_phrase > 0
        self._layout = TermLayout(
            feature=builder.feature_indexes[self._feature],
            first_column=self._add_columns(parts, builder),
            uses_lifts=spec.rule == "lift",
            counting=COUNTINGS[self._counting_when_scored()],
            fragment_table=parts.index(FRAGMENTS) if FRAGMENTS in parts else NO_TABLE,
            fragment_table_id=int(self._table_ids[-1]),
        )

    def observe(self, features: FeatureValues) -> ObservedTerms:
        values = features.others[:, self._place]
        if self._is_text:
            written = [text or "" for text in values.tolist()]
            texts = clean_texts(written, self._tokeniser)
            # An older table learns as it always has, so that corrections are exact. But no trick may sway a score.
            is_older = self._tokeniser == SECOND_TOKENISER and may_have_tricks("".join(written))
            return ObservedTerms(values, texts, clean_texts(written, TOKENISER) if is_older else texts)
        by_event = [counts or {} for counts in values.tolist()]
        terms = list(chain.from_iterable(by_event))
        amounts = np.fromiter(chain.from_iterable(map(dict.values, by_event)), np.float64, len(terms))
        counted = CountedTerms(bounds_of(by_event), name_keys(terms) + self._table_ids[0], amounts)
        source = Counted(counted, terms)
        return ObservedTerms(values, source, source)

    def working_bytes(self, features: FeatureValues) -> Ints:
        lengths = np.array([len(value) if value else 0 for value in features.others[:, self._place].tolist()], np.int64)
        if not self._is_text:
            return lengths * TERM_BYTES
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
        smoothing = Smoothing(
            RULES[self._rule], filled(table_count, pseudo_count), totals, filled(table_count, vocabulary)
        )
        ratios = Ratios(store.view(), smoothing)
        return Prepared(ratios, self._all_absent(store, ratios) if self._rule == "bernoulli" else None)

    def score(self, prepared: Prepared, observed: ObservedTerms, events: Ints, evidence: Evidence) -> None:
        ratios, all_absent = prepared
        most_keys = keys_at_once(ratios)
        source = observed.scored_source
        if isinstance(source, Texts):
            _score_texts(ratios, source.characters, events, self._wanted, self._layout, most_keys, evidence)
        else:
            done = 0
            while done < len(events):
                bag, _ = bag_of_counts(source.terms, events[done:], most_keys)
                done = score_bag(ratios, bag, self._layout, most_keys, evidence, done)
        if all_absent is not None:
            column = self._layout.first_column
            factors = observed.are_present(events) * evidence.factors[column]
            evidence.sums[:, evidence.groups[column]] += factors[:, None] * all_absent

    def summarise(self, observed: ObservedTerms, labeled: Labeled, store: CountStore) -> CountRecord | None:
        bag, spell, _ = self._gather(observed.source, labeled.events)
        if not len(bag.keys) and not observed.are_present(labeled.events).any():
            return None
        counts, origins = to_counts(bag, self._countings, labeled)
        readable = (counts.tables == 0).nonzero()[0]
        if len(unnamed := readable[~store.has_names(counts.keys[readable])]):
            names = [name[:LONGEST_NAME] for name in spell(origins[unnamed])]
            counts = counts._replace(named=unnamed, spellings=to_spellings(names))
        if self._rule != "bernoulli":
            return CountRecord(self._table_ids, counts)
        present_weights = labeled.weights * observed.are_present(labeled.events)
        event_weights = sum_by(labeled.classes, present_weights, labeled.class_count)
        return CountRecord(self._table_ids, counts, np.tile(event_weights, (len(self._table_ids), 1)))

    def describe(self, store: CountStore, classes: Classes) -> dict[str, list[dict[str, float]]]:
        return {self._feature: telling_terms(store, int(self._table_ids[0]), len(classes.weights))}

    def credit_terms(self, prepared: Prepared, observed: ObservedTerms, contest: Contest) -> Credits:
        bag, spell, texts = self._gather(observed.scored_source, contest.events)
        log_odds = term_log_odds(prepared.ratios, bag, self._layout, contest)
        if texts and self._layout.fragment_table != NO_TABLE:
            credit_words(texts.characters, texts.words, bag, log_odds)
        return Credits(self._feature, bag.starts[:: len(self._table_ids)].copy(), log_odds, spell)

    def scrub(self, events: list[dict[str, Any]], term: Term) -> None:
        having = [event for event in events if isinstance(event.get(self._feature), str | dict)]
        values = [event[self._feature] for event in having]
        if self._is_text:
            scrubbed: list[Any] = term.removed_from(list(map(str, values)), self._tokeniser)
        else:
            terms = list(set(chain.from_iterable(values)))
            gone = {name for name, is_gone in zip(terms, term.is_in_names(terms)) if is_gone}
            scrubbed = [_without(value, gone) for value in values]
        for event, value in zip(having, scrubbed):
            event[self._feature] = value

    def _gather(self, source: Texts | Counted, events: Ints) -> Gathered:
        if isinstance(source, Texts):
            texts = source.split(events)
            bag = bag_of_texts(texts.characters, texts.words, 0, self._wanted, ANY_NUMBER)
            return Gathered(bag, partial(_spell_phrases, texts, bag), texts)
        bag, places = bag_of_counts(source.terms, events, ANY_NUMBER)
        return Gathered(bag, lambda items: [source.spellings[place] for place in places[items].tolist()], None)

    def _add_columns(self, parts: list[str], builder: LayoutBuilder) -> int:
        """Returns the first."""
        if self._rule != "lift":  # all its tables add to one column
            return builder.add_for_feature(self._feature, self._rule, 1.0)
        first = len(builder.columns)
        for part in parts:
            builder.add_for_feature(self._feature, part, INITIAL_WEIGHT / len(parts))
            builder.add_for_feature(self._feature, f"{part}, decisive", 0.0)
        return first

    def _counting_when_scored(self) -> Counting:
        if self._rule == "lift":
            return "presence" if self._is_text else "scaled"
        return "presence" if self._rule == "bernoulli" else "occurrences"

    def _all_absent(self, store: CountStore, ratios: Ratios) -> Floats:
        """Σ log((N − n + a) / (N + 2a)) over the vocabulary."""
        _, pseudo_counts, totals_by_table, _ = ratios.smoothing
        scores = np.zeros(totals_by_table.shape[1])
        for table_id, totals, pseudo_count in zip(self._table_ids.tolist(), totals_by_table, pseudo_counts):
            for _, counts in blocks_of_counts(store, table_id, len(scores)):
                absent = np.maximum(totals - counts, 0) + pseudo_count
                scores += np.log(absent / (totals + 2 * pseudo_count)).sum(axis=0)
        return scores


def _spell_phrases(texts: SplitTexts, bag: Bag, items: Array) -> list[str]:
    """The words or phrases at these items. A phrase has one space between its words."""
    segments = bag.starts.searchsorted(items, "right") - 1
    events, extra_words = np.divmod(segments, bag.segments_per_event)
    first_words = texts.words.bounds[events] + items - bag.starts[segments]
    spelled = texts.spell(first_words)
    for place in extra_words.nonzero()[0].tolist():
        spelled[place] = " ".join(texts.spell(first_words[place] + np.arange(extra_words[place] + 1)))
    return spelled


def _without(counts: Any, gone: set[str]) -> Any:
    return {name: count for name, count in counts.items() if name not in gone} if isinstance(counts, dict) else counts
