"""The one path that every batch takes, whether it came from Kafka, a file or Python."""

import math

import numpy as np

from bayesd.config.schema import Config
from bayesd.engine.batch import Batch, Result, Scored
from bayesd.engine.calibrator import Calibrator, Run, follow_runs
from bayesd.engine.classes import ClassLimit
from bayesd.engine.join.join import Join
from bayesd.engine.join.matcher import Matcher
from bayesd.engine.join.records import Stamp, bundle_events, bundle_labels
from bayesd.engine.learner import Draft, Learner
from bayesd.engine.predictor import Predictor
from bayesd.events.events import Events
from bayesd.model.arrays import Ints
from bayesd.model.model import Model
from bayesd.model.scorer import Scorer

STEP_SHARE = 0.25  # of what the model holds, so that a step's scores come from much the same model
SHORTEST_STEP = 8


class Engine:
    """Changes neither itself nor the model: what a batch teaches comes back as deltas, for the driver to commit."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.scorer = Scorer(config.features, config.model)
        self.predictor = Predictor(config, self.scorer)
        self.learner = Learner(self.scorer)
        self._calibrator = Calibrator(self.scorer, self.learner) if config.model.weighted else None

    def process(
        self, model: Model, batch: Batch, run: Run, join: Join | None = None, budget: float = math.inf
    ) -> Result:
        """`run` is that of the last committed result. `budget` bounds the join's work, in bytes."""
        result, draft, limit = Result(run, rejects=list(batch.rejects)), Draft(model), ClassLimit(self.config, model)
        events, refused = limit.admit(batch.events, batch.messages)
        result.rejects += refused
        self._test_then_train(draft, events, result, measured=True)
        if join:
            stamp = Stamp(model.generation, model.events)
            result.join_records += bundle_events(events, result.predictions, stamp, join.partitions)
            result.join_records += bundle_labels(batch.labels, join.partitions)
            matcher = Matcher(join.settings, model, draft.events, limit, budget, result)
            matcher.run(join, batch.join_entries)
            self._learn_matches(draft, matcher, result)
        result.deltas = draft.deltas()
        return result

    def _test_then_train(self, draft: Draft, events: Events, result: Result, measured: bool) -> None:
        """Goes through the events in order, in steps: a step's labeled events, then its predictions."""
        labeled, is_sorted = events.labeled.nonzero()[0], False
        if len(labeled) and self._calibrator:
            result.run, is_sorted = follow_runs(draft.model(), result.run, events.labels[labeled])
        stops, start = _own_label_stops(events), 0
        while start < len(events):
            model = draft.model()
            end = min(_step_end(model, labeled, start, self.predictor.largest_step(model)), int(stops[start]))
            to_learn = events.labeled[start:end]
            if to_learn.any():
                self._train(draft, events.take(to_learn.nonzero()[0] + start), result, measured, not is_sorted)
            if not to_learn.all():
                self._predict(draft.model(), events.take((~to_learn).nonzero()[0] + start), result)
            start = end
        if self._calibrator and is_sorted:
            self._calibrator.refit(draft, events.take(labeled))

    def _train(self, draft: Draft, events: Events, result: Result, measured: bool, calibrated: bool) -> None:
        model = draft.model()
        observed = self.scorer.observe(model, events.features, len(events))
        scores = self.scorer.score(model, observed, len(events))
        delta = self.learner.learn(model, events, observed)
        if self._calibrator and calibrated:
            delta.calibration = self._calibrator.step(model, events, scores)
        draft.add(delta)
        result.learned.update(events.labels.counts())
        if measured:
            result.scored.append(Scored(events, scores, model.events))
            result.tested.append(self.predictor.test(events, scores))

    def _predict(self, model: Model, events: Events, result: Result) -> None:
        scores = self.predictor.score(model, events)
        result.scored.append(Scored(events, scores, model.events))
        result.predictions.append(self.predictor.answer(events, scores, model.version))

    def _learn_matches(self, draft: Draft, matcher: Matcher, result: Result) -> None:
        if matcher.to_learn:
            events = self.learner.events_of(matcher.to_learn)
            if self._calibrator and matcher.calibrates_at_once:
                self._test_then_train(draft, events, result, measured=False)
            else:
                draft.add(self.learner.learn(draft.model(), events))
                result.learned.update(events.labels.counts())
        if matcher.to_undo:
            draft.add(*self.learner.undo(draft.model(), matcher.to_undo))
        if self._calibrator and matcher.settled:
            self._calibrator.revisit(draft, matcher.settled)
        if delays := matcher.delays():
            delta = self.learner.amendment()
            delta.delays = delays
            draft.add(delta)


def _step_end(model: Model, labeled: Ints, start: int, largest: int) -> int:
    next_step = int(labeled.searchsorted(start)) + max(int(model.events_held() * STEP_SHARE), SHORTEST_STEP)
    end = start + largest
    return min(end, int(labeled[next_step])) if next_step < len(labeled) else end


def _own_label_stops(events: Events) -> Ints:
    """For a step that starts at each event, where it must end so that no prediction sees its own id's label."""
    stops = np.full(len(events), len(events))
    labeled = events.labeled
    if labeled.any() and not labeled.all() and not set(events.ids[labeled]).isdisjoint(events.ids[~labeled]):
        asked: dict[str, int] = {}
        for row, (event_id, has_label) in enumerate(zip(events.ids.tolist(), labeled.tolist())):
            if not has_label:
                asked[event_id] = row
            elif event_id in asked:
                stops[asked.pop(event_id)] = row
        stops = np.minimum.accumulate(stops[::-1])[::-1]
    return stops
