from bayesd.config.schema import Config
from bayesd.engine.decision import decide, rank
from bayesd.engine.explain import explain
from bayesd.engine.quality import Tested
from bayesd.events.encode import Predictions
from bayesd.events.events import Events
from bayesd.model.model import Model
from bayesd.model.scorer import Scorer, Scores

SCORES_AT_ONCE = 500_000  # events times classes


def largest_step(model: Model) -> int:
    """How many events may be scored at once."""
    return max(SCORES_AT_ONCE // max(len(model.classes), 2), 50)


class Predictor:
    """Holds no state, so any thread may call it."""

    def __init__(self, config: Config, scorer: Scorer) -> None:
        self._decision, self._output, self._scorer = config.decision, config.output, scorer

    def predict(self, model: Model, events: Events) -> list[Predictions]:
        """From one whole version of a model that another thread may be advancing."""
        with model.lock:
            parts = events.split(largest_step(model))
            return [self.answer(part, self.score(model, part), model.version) for part in parts]

    def score(self, model: Model, events: Events) -> Scores:
        return self._scorer.score(model, self._scorer.observe(events.features), len(events))

    def answer(self, events: Events, scores: Scores, version: int) -> Predictions:
        chosen, labels, reasons = decide(scores, self._decision)
        explanations = explain(scores, chosen, self._output.explain) if self._output.explain else None
        ranking, chances = rank(scores.probabilities, self._output.top)
        return Predictions(events, labels, reasons, scores.classes, ranking, chances, explanations, version)

    def test(self, labeled: Events, scores: Scores) -> Tested:
        """What would have been published, beside the labels."""
        decided = decide(scores, self._decision)[1]
        return Tested(scores.classes, scores.probabilities, labeled.labels, decided, labeled.ids)
