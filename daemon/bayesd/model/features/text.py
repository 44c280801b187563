from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bayesd.model.arrays import Column, Flags, Floats, Ints, factorize, sum_by
from bayesd.model.features.base import Credits, Observed
from bayesd.model.features.terms import TableScore, Terms
from bayesd.model.observations import Bag, Speller
from bayesd.model.settings import ModelSettings
from bayesd.model.tokens import Texts, Tokens, word_sized
from bayesd.model.values import Misfits, read_texts

PHRASES = ["words", "word pairs", "word triples"]
CHARACTERS = "characters"


@dataclass
class ObservedText(Observed):
    texts: Texts
    tokens: dict[str, Tokens]


class Text(Terms):
    kind: Literal["text"]
    ngrams: int | None = Field(default=None, ge=1, le=len(PHRASES))
    characters: bool | None = None

    @property
    def basis(self) -> str:
        return "text (presence)" if self.distribution == "bernoulli" else "text"

    def tables(self, settings: ModelSettings) -> list[str]:
        rich = not self.is_plain(settings)
        phrases = PHRASES[: self.ngrams or (2 if rich else 1)]
        characters = rich if self.characters is None else self.characters
        return [*phrases, CHARACTERS] if characters else phrases

    def read(self, values: Sequence[Any], misfits: Misfits) -> Column:
        return read_texts(values, misfits)

    def observe(self, column: Column, settings: ModelSettings) -> Observed:
        present = column != None  # noqa: E711
        texts = Texts((column if present.all() else np.where(present, column, "")).tolist())
        observed = ObservedText({}, texts, {})
        for length, table in enumerate(self.tables(settings), 1):
            tokens = observed.tokens[table] = texts.characters() if table == CHARACTERS else texts.phrases(length)
            keys, ids = factorize(tokens.keys)
            counting = self.counting(settings, table)
            bag = observed.tables[table] = Bag(keys, ids, tokens.rows, present, self.max_terms, counting=counting)
            if table == "words":  # the only terms stored as text
                bag.spell = _speller(texts, tokens, bag)
        return observed

    def recognise(self, has_known_term: Flags, parts: dict[str, TableScore]) -> Flags:
        if CHARACTERS not in parts or has_known_term.all():
            return has_known_term
        part = parts[CHARACTERS]
        known: Flags = has_known_term | (part.matrix @ (part.seen & word_sized(part.bag.keys)) > 0)
        return known

    def credit(self, observed: Observed, shares: dict[str, Floats]) -> list[Credits]:
        """Character n-grams mean nothing to a reader, so they count for the word that they lie in."""
        assert isinstance(observed, ObservedText)
        words = observed.texts.words
        if CHARACTERS in shares and len(words.keys):
            positions = observed.tokens[CHARACTERS].starts
            word = np.maximum(words.starts.searchsorted(positions, "right") - 1, 0)
            inside = (words.starts.take(word) <= positions) & (positions < words.ends.take(word))
            shares["words"] += sum_by(word, shares[CHARACTERS] * inside, len(words.keys))
        shares.pop(CHARACTERS, None)
        spelled = Observed({})
        for table in shares:
            bag = observed.bag(table)
            spelled.tables[table] = replace(bag, spell=_speller(observed.texts, observed.tokens[table], bag))
        return super().credit(spelled, shares)

    def gauge(self, column: Column) -> Floats:
        return np.array([np.nan if text is None else len(text) for text in column], np.float64)


def _speller(texts: Texts, tokens: Tokens, bag: Bag) -> Speller:
    ids, size = bag.ids, len(bag.keys)  # not the bag itself, which would make a reference cycle

    def spell(at: Ints) -> list[str]:
        example = np.empty(size, np.int64)
        example[ids] = np.arange(len(ids))
        return texts.spell(tokens, example.take(at))

    return spell
