from bayesd.config.schema import Config
from bayesd.engine.decision import decide, rank
from bayesd.engine.explain import explain
from bayesd.engine.quality import Tested
from bayesd.events.encode import Predictions
from bayesd.events.events import Events
from bayesd.model.model import Model
from bayesd.model.scorer import Scorer, Scores

SCORES_AT_ONCE = 500_000  # events times classes
EVIDENCE_AT_ONCE = 12_000_000  # the same, times columns


class Predictor:
    """Holds no state, so any thread may call it."""

    def __init__(self, config: Config, scorer: Scorer) -> None:
        self._decision, self._output, self._scorer = config.decision, config.output, scorer

    def predict(self, model: Model, events: Events) -> list[Predictions]:
        """From one whole version of a model that another thread may be advancing."""
        with model.lock:
            parts = events.split(self.largest_step(model))
            return [self.answer(part, self.score(model, part), model.version) for part in parts]

    def largest_step(self, model: Model) -> int:
        """How many events may be scored at once."""
        scores = min(SCORES_AT_ONCE, EVIDENCE_AT_ONCE // len(self._scorer.prior.columns))
        return max(scores // max(len(model.classes), 2), 50)

    def score(self, model: Model, events: Events) -> Scores:
        return self._scorer.score(model, self._scorer.observe(model, events.features, len(events)), len(events))

    def answer(self, events: Events, scores: Scores, version: int) -> Predictions:
        chosen, labels, reasons = decide(scores, self._decision)
        explanations = explain(scores, chosen, self._output.explain) if self._output.explain else None
        ranking, chances = rank(scores.by_event, self._output.top)
        return Predictions(events, labels, reasons, scores.classes, ranking, chances, explanations, version)

    def test(self, labeled: Events, scores: Scores) -> Tested:
        """What would have been published, beside the labels."""
        decided = decide(scores, self._decision)[1]
        return Tested(scores.classes, scores.probabilities, labeled.labels, decided, labeled.ids)
