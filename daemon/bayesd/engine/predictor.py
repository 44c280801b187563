"""Scores events on a model, and turns the scores into predictions or into tests against their labels."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from bayesd.config.schema import Config
from bayesd.engine.decision import Decider, choose, decide
from bayesd.engine.explanations import explain
from bayesd.engine.quality import Tested
from bayesd.engine.scored import Scored, ScoredBlocks
from bayesd.engine.splitter import blocks, split
from bayesd.events.encode import Predictions
from bayesd.events.events import Events
from bayesd.model.layout import Layout
from bayesd.model.model import Model
from bayesd.model.scoring import all_together, score
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Ints, ones
from bayesd.numeric.compiled import unchecked
from bayesd.statistics.catalog import Catalog

_decide = unchecked(decide)


class LaidOut(NamedTuple):
    catalog: Catalog  # the model's
    layout: Layout
    is_recorded: bool  # whether the model's catalog has all that the layout needs


class Predictor:
    """Any thread may call it. A batch gives several parts, which aren't in the batch's order."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._decider = Decider(config.decision)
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
            return list(map(self.answer, self._score(model, events), repeat(model.version)))

    def check(self, model: Model, labeled: Events) -> Iterator[Tested]:
        """Tests events without learning them."""
        return map(self.test, self._score(model, labeled))

    def score_to_answer(self, layout: Layout, tenant: TenantView, events: Ints, into: ScoredBlocks) -> None:
        """Scores some of a part's events, and explains them if the config asks for that."""
        observed = into.part.observed
        grouping = all_together(layout, tenant)
        for block in blocks(events, layout, tenant):
            scores = score(layout, tenant, observed, block, grouping)
            into.add(tenant, scores, stands_for=ones(len(block)))
            if count := self._config.output.explain:
                winners = choose(self._decider.rule(tenant.classes), scores.probabilities)
                into.explanations += explain(layout, tenant, observed, block, winners, count)

    def answer(self, scored: Scored, version: int) -> Predictions:
        classes = scored.classes
        rule = self._decider.rule(classes)
        top = self._config.output.top
        is_padded = len(scored.codes) > 1 or not classes
        decided = _decide(rule, scored.probabilities, scored.codes, scored.is_known, top, len(classes))
        return Predictions(scored.events, [*classes, None], *decided, scored.explanations, version, is_padded)

    def test(self, scored: Scored) -> Tested:
        """What would have been published, beside the labels."""
        return Tested.from_scored(scored, self.answer(scored, 0).labels)

    def _score(self, model: Model, events: Events) -> Iterator[Scored]:
        layout = self.layout(model)
        for part in split(events, layout, model):
            scored_blocks = ScoredBlocks(part, layout)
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
