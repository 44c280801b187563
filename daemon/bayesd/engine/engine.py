"""The one path that every batch takes, whether it came from Kafka, a file or Python."""

import math

import numpy as np

from bayesd.config.schema import Config
from bayesd.engine.admission import Admission
from bayesd.engine.batch import Batch, Result, Scored
from bayesd.engine.calibrator import Calibrator
from bayesd.engine.join.join import Join
from bayesd.engine.join.matcher import Matcher
from bayesd.engine.join.records import bundle_events, bundle_labels
from bayesd.engine.join.scrubbing import scrub
from bayesd.engine.learner import Draft, Learner, numbered
from bayesd.engine.parts import observe_in_parts
from bayesd.engine.predictor import Predictor
from bayesd.engine.runs import Runs, follow_runs
from bayesd.engine.steps import in_steps
from bayesd.events.events import Events
from bayesd.model.model import Fork, Model
from bayesd.model.scorer import Scorer


class Engine:
    """Changes neither itself nor the model: what a batch teaches comes back as deltas, for the driver to commit."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.scorer = Scorer(config.features, config.model)
        self.predictor = Predictor(config, self.scorer)
        self.learner = Learner(self.scorer)
        self._calibrator = Calibrator(self.scorer, self.learner) if config.model.weighted else None

    def check(self, model: Model) -> None:
        self.config.check_tenants(model.tenants)
        self.scorer.check(model)

    def process(
        self, model: Model, batch: Batch, runs: Runs, join: Join | None = None, budget: float = math.inf
    ) -> Result:
        """`runs` has those of the committed results. `budget` bounds the join's work, in bytes."""
        result, admission = Result(rejects=list(batch.rejects)), Admission(self.config, self.scorer, model)
        events, refused = admission.admit(batch.events, batch.messages)
        result.rejects += refused
        draft = Draft(model)
        self._test_then_train(draft, events, runs, result, measured=True)
        if join:
            numbers = numbered(events, [model.tenant(name).events for name in events.tenants.distinct])
            result.join_records += bundle_events(events, result.predictions, model.generation, numbers, join.partitions)
            result.join_records += bundle_labels(batch.labels, join.partitions)
            matcher = Matcher(join.settings, model, events, admission, budget, result)
            matcher.run(join, batch.join_entries)
            for examples in (matcher.to_learn, matcher.to_undo, matcher.settled) if matcher.erasures.of_terms else ():
                scrub(examples, matcher.erasures.of_terms, self.scorer.layout, model)
            self._learn_matches(draft, matcher, runs, result)
        result.deltas, result.new_classes = draft.deltas(), admission.new_classes
        if result.deltas:
            result.deltas[-1].room = admission.room_for_counts()
        return result

    def _test_then_train(self, draft: Draft, events: Events, runs: Runs, result: Result, measured: bool) -> None:
        if not len(events):
            return
        model, labeled, in_runs = draft.model(events.tenants.distinct), events.labeled.nonzero()[0], set[str]()
        if len(labeled) and self._calibrator:
            taught = events.take(labeled)
            earlier = {
                name: run for name in taught.tenants.distinct if (run := result.runs.get(name) or runs.get(name))
            }
            latest, is_sorted = follow_runs(model, earlier, taught)
            result.runs |= latest
            in_runs = {taught.tenants.distinct[at] for at in is_sorted.nonzero()[0].tolist()}
        before = Fork(model, in_runs) if in_runs and isinstance(model, Fork) else model
        for step in in_steps(model, events, self.config.model.half_life):
            if step.labeled.any():
                self._train(draft, step.take(step.labeled.nonzero()[0]), result, measured, in_runs)
            if not step.labeled.all():
                self._predict(draft, step.take((~step.labeled).nonzero()[0]), result)
        if self._calibrator and in_runs:
            self._calibrator.refit(
                draft, before, events.take((events.labeled & events.tenants.among(in_runs)).nonzero()[0])
            )

    def _train(self, draft: Draft, events: Events, result: Result, measured: bool, in_runs: set[str]) -> None:
        parts = (part for each in draft.split(events) for part in observe_in_parts(self.scorer, *each))
        for part, observed in parts:
            scores = self.scorer.score(observed)
            delta = self.scorer.summarise(observed, part.labels, part.weights, part.times)
            actual = observed.cohort.positions(observed.members.of, part.labels)
            if self._calibrator:
                wanted = ~part.tenants.among(in_runs) if in_runs else np.ones(len(part), bool)
                delta.calibrations = self._calibrator.step(part, scores, actual, wanted)
            draft.add(delta)
            if measured:
                result.scored.append(Scored(part, scores))
                result.tested.append(self.predictor.test(part, scores, actual))
        result.learned.update(events.labels.counts())

    def _predict(self, draft: Draft, events: Events, result: Result) -> None:
        for model, some in draft.split(events):
            for part, scores in self.predictor.score(model, some):
                result.scored.append(Scored(part, scores))
                result.predictions.append(self.predictor.answer(part, scores, model.version))

    def _learn_matches(self, draft: Draft, matcher: Matcher, runs: Runs, result: Result) -> None:
        if matcher.to_learn:
            events = self.learner.events_of(matcher.to_learn)
            if self._calibrator and matcher.calibrates_at_once:
                self._test_then_train(draft, events, runs, result, measured=False)
            else:
                draft.add(*(delta for each in draft.split(events) for delta in self.learner.learn(*each)))
                result.learned.update(events.labels.counts())
        if matcher.to_undo:
            draft.add(*self.learner.undo(draft.model({each.tenant for each in matcher.to_undo}), matcher.to_undo))
        if self._calibrator and matcher.settled:
            self._calibrator.revisit(draft, matcher.settled)
        if delays := matcher.delays():
            delta = self.learner.amendment([])
            delta.delays = delays
            draft.add(delta)
