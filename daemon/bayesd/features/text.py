"""`kind: text`."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bayesd.features.base import Terms
from bayesd.features.values import Misfits, read_texts
from bayesd.numeric.arrays import Array, Floats
from bayesd.settings import ModelSettings
from bayesd.statistics.catalog import Spec, TableName
from bayesd.statistics.counts.specs import FRAGMENTS, PHRASES, WORD_TRIPLES, WORDS, TermSpec
from bayesd.text.characters import TOKENISER


class Text(Terms):
    kind: Literal["text"]
    ngrams: int | None = Field(default=None, ge=1, le=len(PHRASES))
    characters: bool | None = None

    @property
    def basis(self) -> str:
        return "text (presence)" if self.distribution == "bernoulli" else "text"

    def read(self, values: Sequence[Any], misfits: Misfits) -> list[str | None]:
        return read_texts(values, misfits)

    def specs(self, name: str, settings: ModelSettings) -> Sequence[Spec]:
        uses_lifts = self.rule(settings) == "lift"
        longest_phrase = self.ngrams or (2 if uses_lifts else 1)
        parts = list(PHRASES[1:longest_phrase])
        if self.characters or (self.characters is None and uses_lifts):
            parts.append(FRAGMENTS)
        tables = [self.table(TableName(name, self.basis, WORDS), settings, "capped", tokeniser=TOKENISER)]
        for part in parts:
            keys = {"keys": "fingerprints"} if part == WORD_TRIPLES else {}
            tables.append(self.table(TableName(name, self.basis, part), settings, "presence", **keys))
        return [TermSpec(tables, self.rule(settings))]

    def gauge(self, column: Array) -> Floats:
        return np.array([np.nan if text is None else len(text) for text in column], np.float64)
