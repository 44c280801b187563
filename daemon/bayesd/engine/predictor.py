from collections.abc import Iterator

from bayesd.config.schema import Config
from bayesd.engine.decision import decide, rank
from bayesd.engine.explain import explain
from bayesd.engine.parts import most_events, observe_in_parts
from bayesd.engine.quality import Tested
from bayesd.events.encode import Predictions
from bayesd.events.events import Events
from bayesd.model.arrays import Ints
from bayesd.model.model import Model
from bayesd.model.scorer import Scorer, Scores


class Predictor:
    """Holds no state, so any thread may call it. Its parts of a batch aren't in the batch's order."""

    def __init__(self, config: Config, scorer: Scorer) -> None:
        self._decision, self._output, self._scorer = config.decision, config.output, scorer

    def predict(self, model: Model, events: Events) -> list[Predictions]:
        """From one whole version of a model that another thread may be advancing."""
        with model.lock:
            return [self.answer(part, scores, model.version) for part, scores in self.score(model, events)]

    def check(self, model: Model, labeled: Events) -> Iterator[Tested]:
        for part, scores in self.score(model, labeled):
            yield self.test(part, scores, scores.cohort.positions(scores.members.of, part.labels))

    def largest_batch(self, model: Model) -> int:
        """How many events' scores may be held at once."""
        return max(most_events(self._scorer, model.classes // max(len(model.tenants), 1)), 50)

    def score(self, model: Model, events: Events) -> Iterator[tuple[Events, Scores]]:
        return ((part, self._scorer.score(each)) for part, each in observe_in_parts(self._scorer, model, events))

    def answer(self, events: Events, scores: Scores, version: int) -> Predictions:
        chosen, labels, reasons = decide(scores, self._decision)
        explanations = explain(scores, chosen, self._output.explain) if self._output.explain else None
        ranking, chances = rank(scores, self._output.top)
        return Predictions(events, labels, reasons, scores.cohort.labels, ranking, chances, explanations, version)

    def test(self, labeled: Events, scores: Scores, actual: Ints) -> Tested:
        """What would have been published, beside the labels."""
        cohort, decided = scores.cohort, decide(scores, self._decision)[1]
        codes = scores.members.spread(cohort.codes)
        about = labeled.tenants, labeled.ids, labeled.rows
        return Tested(cohort.labels, codes, scores.probabilities, 0.0, actual, labeled.labels, decided, *about)
