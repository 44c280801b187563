"""Scores events on a model, and turns the scores into predictions or into tests against their labels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesd.config.schema import Config
from bayesd.engine.decision import choose, decide
from bayesd.engine.explanations import explain
from bayesd.engine.quality import Tested
from bayesd.engine.scored import Scored, ScoredBlocks
from bayesd.engine.splitter import blocks, split
from bayesd.events.encode import Predictions
from bayesd.events.events import Events
from bayesd.model.layout import Layout
from bayesd.model.model import Model
from bayesd.model.scoring import score
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Ints
from bayesd.numeric.ranking import largest_in_rows
from bayesd.statistics.catalog import Catalog


class LaidOut(NamedTuple):
    catalog: Catalog  # the model's
    layout: Layout
    is_recorded: bool  # whether the model's catalog has all that the layout needs


class Predictor:
    """Any thread may call it. A batch gives several parts, which aren't in the batch's order."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._laid_out: LaidOut | None = None

    def layout(self, model: Model) -> Layout:
        return self._lay_out(model.catalog).layout

    def catalog_to_record(self, model: Model) -> Catalog | None:
        """What a model must be given before it can learn by this config, if it lacks anything."""
        laid_out = self._lay_out(model.catalog)
        return None if laid_out.is_recorded else laid_out.layout.catalog

    def predict(self, model: Model, events: Events) -> list[Predictions]:
        """From one whole version of a model that another thread may be changing."""
        with model.lock:
            return [self.answer(scored, model.version) for scored in self._score(model, events)]

    def check(self, model: Model, labeled: Events) -> Iterator[Tested]:
        """Tests events without learning them."""
        return map(self.test, self._score(model, labeled))

    def score_to_answer(self, layout: Layout, tenant: TenantView, events: Ints, into: ScoredBlocks) -> None:
        """Scores some of a part's events, and explains them while their evidence is at hand."""
        observed = into.part.observed
        for block in blocks(events, layout, tenant):
            scores = score(layout, tenant, observed, block)
            into.add(tenant, scores)
            if not self._config.output.explain:
                continue
            winners = np.zeros(len(block), np.int64)
            if tenant.classes:
                codes = np.arange(len(tenant.classes))[None]
                winners = choose(scores.probabilities, tenant.classes, codes, self._config.decision)
            into.explanations += explain(layout, tenant, observed, scores, winners, self._config.output.explain)

    def answer(self, scored: Scored, version: int) -> Predictions:
        labels, reasons = decide(scored, self._config.decision)
        top = min(self._config.output.top, scored.probabilities.shape[1])
        indexes, probabilities = largest_in_rows(scored.probabilities, top)
        ranking = scored.codes_of(indexes)
        return Predictions(
            scored.events, labels, reasons, scored.classes, ranking, probabilities, scored.explanations, version
        )

    def test(self, scored: Scored) -> Tested:
        """What would have been published, beside the labels."""
        return Tested.from_scored(scored, decide(scored, self._config.decision).labels)

    def _score(self, model: Model, events: Events) -> Iterator[Scored]:
        layout = self.layout(model)
        for part in split(events, layout, model):
            scored_blocks = ScoredBlocks(part)
            for name, own in part.by_tenant:
                self.score_to_answer(layout, model.tenant(name), own, scored_blocks)
            if scored := scored_blocks.gathered():
                yield scored

    def _lay_out(self, catalog: Catalog) -> LaidOut:
        """The last one serves until the model's catalog changes."""
        last = self._laid_out
        if last and last.catalog is catalog:
            return last
        if last and last.layout.catalog == catalog:  # the model has just recorded it
            layout = last.layout
        else:
            layout = Layout(self._config.features, self._config.model, catalog)
        self._laid_out = laid_out = LaidOut(catalog, layout, is_recorded=layout.catalog == catalog)
        return laid_out
