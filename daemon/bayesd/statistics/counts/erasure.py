"""Works out what forgetting a term takes from one tenant's counts.

A category or a counted term that has it goes, with its pairs. In a text, a term of one word goes, with its phrases and
its fragments. A term of several words, such as an address, takes back only as much of each word as it taught. So a
word that is particular to it goes, and one that other events taught stays.
"""

from itertools import pairwise
from typing import Protocol

import numpy as np

from bayesd.numeric.arrays import Flags, Floats, Floats2, Ints
from bayesd.statistics.catalog import Catalog, Table, TableName
from bayesd.statistics.counts import specs
from bayesd.statistics.counts.bags import NO_NAMES
from bayesd.statistics.counts.combinations import pair_keys
from bayesd.statistics.counts.hash_table import SparseCounts
from bayesd.statistics.counts.term_bags import ANY_NUMBER, bag_of_texts
from bayesd.statistics.counts.view import View, dense_counts
from bayesd.statistics.protocol import Found
from bayesd.text.keys import FIELD_BITS, FIELD_MASK, extend_phrases, fingerprint
from bayesd.text.ngrams import Wanted
from bayesd.text.terms import Term
from bayesd.text.words import split_texts

TELLING_SHARE = 0.1  # of a fragment's count. If a word gave it less, the fragment says nothing of the word.
MOST_MENTIONS = 3  # of a term in one text. Its words count each time, but its phrases only once.


class Counts(Protocol):
    table_ids: Ints

    def view(self) -> View: ...
    def keys(self, table_id: int) -> Ints: ...
    def names(self, table_id: int) -> dict[int, str]: ...
    def holds(self, keys: Ints) -> Flags: ...


class Removal:
    def __init__(self, store: Counts, class_count: int, term: Term, catalog: Catalog) -> None:
        self.found: list[Found] = []  # for people to read
        self.dropped: list[Ints] = [np.zeros(0, np.int64)]  # keys
        self.lessened: list[tuple[int, SparseCounts]] = []  # what to take back from a table
        self._store = store
        self._class_count = class_count
        self._term = term
        held = (catalog.by_id.get(table_id) for table_id in store.table_ids.tolist())
        self._tables: dict[TableName, Table] = {table.name: table for table in held if table}
        for name in self._tables:
            if name.basis == "category" or name.part == specs.TERMS:
                self._remove_names(name)
            elif name.part == specs.WORDS:
                self._remove_from_text(name)

    def _remove_names(self, table: TableName) -> None:
        names = self._store.names(table.id)
        keys = np.array(list(names), np.int64)
        exact = np.array(self._term.names, np.int64) + table.id  # a long name is stored only in part
        gone = np.union1d(keys[self._term.is_in_names(list(names.values()))], exact[self._store.holds(exact)])
        self._drop(table, gone, names)
        if len(gone) and table.basis == "category":
            paired = [name for name in self._tables if name.feature and name.part in specs.PAIRED_PARTS]
            others = np.concatenate([self._store.keys(name.id) for name in paired])
            self.dropped += [self._held(pair_keys(key, others)) for key in gone.tolist()]

    def _remove_from_text(self, table: TableName) -> None:
        names = self._store.names(table.id)
        compounds = {key: name for key, name in names.items() if "_" in name}
        gone = set(np.array(list(compounds), np.int64)[self._term.is_in_words(list(compounds.values()))].tolist())
        for phrase in self._term.phrases:
            words = np.array(phrase, np.int64)
            if (taught := self._times_taught(table, words)).any():
                gone.update(self._take_back_phrase(table, words, taught, names))
                if self._term.spelling:  # the other phrases are the same term, split in another way
                    break
            elif (most := self._counts(words + table.id).min(axis=0)).any():  # its pairs may have been evicted
                places = (place for place in range(len(words)) if self._is_particular(table, words, place, most))
                gone.update((words[list(places)] + table.id).tolist())
        keys = np.array(sorted(gone), np.int64)
        self._drop(table, keys, names)
        for key in keys.tolist():
            self._drop_fragments(table, names.get(key, ""), float(self._counts(np.array([key])).sum()))
        self._drop_phrases(table, keys - table.id)

    def _times_taught(self, table: TableName, words: Ints) -> Floats:
        """By class. A phrase came no more often than the rarest of its words, or of its pairs of words."""
        keys = words + table.id
        if (pair_table := table._replace(part=specs.WORD_PAIRS)) in self._tables:
            keys = np.append(keys, _pairs_in(words) + pair_table.id)
        taught: Floats = self._counts(keys).min(axis=0)
        return taught

    def _take_back_phrase(self, table: TableName, words: Ints, taught: Floats, names: dict[int, str]) -> list[int]:
        """Takes back what it taught. Returns the keys of the words that are particular to it."""
        particular = []
        for place, word in enumerate(words.tolist()):
            key = int((words + table.id)[place])
            is_used_up = (self._counts(np.array([key])) <= taught * (1 + 1e-9)).all()
            if is_used_up or self._is_particular(table, words, place, taught):
                particular.append(key)
            elif word not in words[:place]:
                self._lessen(table, np.array([key]), taught)
                self.found.append(Found(table.feature, names.get(key, "?"), float(taught.sum()), goes_whole=False))
        if (pair_table := table._replace(part=specs.WORD_PAIRS)) in self._tables:
            self._lessen(pair_table, np.unique(_pairs_in(words)) + pair_table.id, taught)
        if (triple_table := table._replace(part=specs.WORD_TRIPLES)) in self._tables:
            self._lessen(triple_table, np.unique(self._triples_in(triple_table, words)) + triple_table.id, taught)
        return particular

    def _is_particular(self, table: TableName, words: Ints, place: int, taught: Floats) -> bool:
        """Whether a word of a phrase is about as rare as the phrase, and has never had other neighbours within it."""
        pair_table = table._replace(part=specs.WORD_PAIRS)
        word = words[place : place + 1]
        if pair_table not in self._tables or (self._counts(word + table.id) > MOST_MENTIONS * taught).any():
            return False
        vocabulary = self._store.keys(table.id) - table.id
        candidates = []
        if place > 0:
            candidates.append(extend_phrases(vocabulary, word))
        if place + 1 < len(words):
            candidates.append(extend_phrases(word, vocabulary))
        others = np.setdiff1d(np.concatenate(candidates), _pairs_in(words))
        return not self._store.holds(others + pair_table.id).any()

    def _drop_fragments(self, table: TableName, word: str, weight: float) -> None:
        fragment_table = table._replace(part=specs.FRAGMENTS)
        if fragment_table in self._tables:
            split = split_texts([word])
            wanted = Wanted(np.array([fragment_table.id]), 0, False)
            ngrams = bag_of_texts(split.characters, split.words, 0, wanted, ANY_NUMBER)
            self.dropped.append(ngrams.keys[weight >= TELLING_SHARE * self._counts(ngrams.keys).sum(axis=1)])

    def _drop_phrases(self, table: TableName, words: Ints) -> None:
        """Those that have any of these words."""
        pair_table = table._replace(part=specs.WORD_PAIRS)
        triple_table = table._replace(part=specs.WORD_TRIPLES)
        if not len(words) or pair_table not in self._tables:
            return
        vocabulary = self._store.keys(table.id) - table.id
        pairs = np.append(self._extended(vocabulary, words, pair_table), self._extended(words, vocabulary, pair_table))
        self.dropped.append(pairs)
        if triple_table not in self._tables:
            return
        if self._hashes_triples(triple_table):  # these can only be searched for
            all_pairs = self._store.keys(pair_table.id) - pair_table.id
            self.dropped.append(self._extended(all_pairs, words, triple_table))
            self.dropped.append(self._extended(pairs - pair_table.id, vocabulary, triple_table))
        else:
            triples = self._store.keys(triple_table.id)
            for field in range(3):
                fingerprints = ((triples - triple_table.id) >> (field * FIELD_BITS)) & FIELD_MASK
                self.dropped.append(triples[np.isin(fingerprints, list(map(fingerprint, words.tolist())))])

    def _extended(self, phrases: Ints, words: Ints, table: TableName) -> Ints:
        """The keys that the table holds of any of the phrases followed by any of the words."""
        at_once = max((1 << 20) // max(len(words), 1), 1)
        found = [np.zeros(0, np.int64)]
        for start in range(0, len(phrases), at_once):
            found.append(self._held(extend_phrases(phrases[start : start + at_once], words) + table.id))
        return np.concatenate(found)

    def _triples_in(self, table: TableName, words: Ints) -> Ints:
        if self._hashes_triples(table):
            starts = zip(_pairs_in(words)[:, None], words[2:, None])
            return np.array([extend_phrases(pair, word)[0] for pair, word in starts], np.int64)
        fields = np.array(list(map(fingerprint, words.tolist())), np.int64)
        return fields[:-2] << (2 * FIELD_BITS) | fields[1:-1] << FIELD_BITS | fields[2:]

    def _hashes_triples(self, table: TableName) -> bool:
        return self._tables[table].began_with["keys"] == "hashed"

    def _drop(self, table: TableName, keys: Ints, names: dict[int, str]) -> None:
        self.dropped.append(keys)
        for key, weight in zip(keys.tolist(), self._counts(keys).sum(axis=1).tolist()):
            self.found.append(Found(table.feature, names.get(key, "?"), weight))

    def _lessen(self, table: TableName, keys: Ints, amounts: Floats) -> None:
        """Takes the same amounts, by class, from each key."""
        classes = amounts.nonzero()[0].astype(np.int16)
        tables = np.zeros(len(keys), np.int16)
        sizes = np.full(len(keys), len(classes), np.int16)
        entries = np.tile(classes, len(keys)), np.tile(amounts[classes], len(keys))
        self.lessened.append((table.id, SparseCounts(keys, tables, sizes, *entries, *NO_NAMES)))

    def _counts(self, keys: Ints) -> Floats2:
        return dense_counts(self._store.view(), keys, self._class_count)

    def _held(self, keys: Ints) -> Ints:
        return keys[self._store.holds(keys)]


def _pairs_in(words: Ints) -> Ints:
    """The keys of a phrase's pairs of words, with no table's id."""
    return np.array([extend_phrases(first, second)[0] for first, second in pairwise(words[:, None])], np.int64)
