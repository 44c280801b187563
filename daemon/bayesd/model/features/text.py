from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bayesd.model.arrays import Column, Floats
from bayesd.model.features.base import Terms
from bayesd.model.layout import Layout
from bayesd.model.settings import ModelSettings
from bayesd.model.values import Misfits, read_texts

PHRASES = ["words", "word pairs", "word triples"]


class Text(Terms):
    kind: Literal["text"]
    ngrams: int | None = Field(default=None, ge=1, le=len(PHRASES))
    characters: bool | None = None

    @property
    def basis(self) -> str:
        return "text (presence)" if self.distribution == "bernoulli" else "text"

    def read(self, values: Sequence[Any], misfits: Misfits) -> Column:
        return read_texts(values, misfits)

    def lay_out(self, name: str, settings: ModelSettings, layout: Layout) -> None:
        rich = self.uses_lifts(settings)
        phrases = PHRASES[: self.ngrams or (2 if rich else 1)]
        characters = rich if self.characters is None else self.characters
        self.lay_out_tables(name, settings, layout, phrases + ["characters"] * characters, len(phrases))

    def gauge(self, column: Column) -> Floats:
        return np.array([np.nan if text is None else len(text) for text in column], np.float64)
