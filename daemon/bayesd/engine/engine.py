"""The one path that every batch takes, whether it came from Kafka, a file or Python."""

import math

from bayesd.calibration import Calibrator
from bayesd.config.schema import Config
from bayesd.engine.admission import Admission
from bayesd.engine.batch import Batch, Result
from bayesd.engine.predictor import Predictor
from bayesd.engine.quality import Tested
from bayesd.engine.scored import ScoredBlocks
from bayesd.engine.splitter import Part, split
from bayesd.engine.trainer import Trainer
from bayesd.join.join import Join
from bayesd.join.matcher import Matcher
from bayesd.join.records import bundle_events, bundle_labels
from bayesd.model.delta import Update
from bayesd.model.layout import check_features
from bayesd.model.model import Model

ALL_EVENTS = 1 << 60


class Engine:
    """It doesn't change the model: what a batch teaches comes back as an update, for the driver to commit."""

    def __init__(self, config: Config, always_tested: int = ALL_EVENTS) -> None:
        """It tests so many of each step's newest labeled events, and a sample of the rest. With 0 it tests none."""
        self._always_tested = always_tested
        self.config = config
        self.predictor = Predictor(config)

    def check_compatible(self, model: Model) -> None:
        """Refuses a model that this config can't go on with."""
        self.config.check_tenants(model.tenants)
        check_features(self.config.features, model)

    def process(
        self, model: Model, batch: Batch, calibrator: Calibrator, join: Join | None = None, budget: float = math.inf
    ) -> Result:
        """`budget` bounds the join's work, in bytes.

        The calibrator and the join's stores do change. If the result isn't committed, the driver must drop the first
        and roll back the second.
        """
        layout = self.predictor.layout(model)
        admission = Admission(self.config, layout, model)
        events, refused = admission.admit(batch.events, batch.messages)
        result = Result(rejects=batch.rejects + refused)
        trainer = Trainer(layout, model, calibrator, self._always_tested)

        for part in split(events, layout, model):
            self._process_part(part, trainer, model.version, result)
        result.learned.update(events.labels.counts())

        delays = {}
        if join:
            # These records go through the join topic, and come back as the `join_entries` of a later batch.
            result.join_records += bundle_events(events, result.predictions, model, join.partitions)
            result.join_records += bundle_labels(batch.labels, model.generation, join.partitions)
            matcher = Matcher(join, model, events, admission, budget)
            matcher.run(batch.join_entries)
            self._learn_matches(matcher, trainer, model, result)
            delays = matcher.delays()

        result.update = Update(trainer.deltas(), delays=delays)
        if result.update.deltas:
            result.update.room = admission.room_for_evictable()
            result.update.catalog = self.predictor.catalog_to_record(model)
        result.new_classes = admission.new_classes
        return result

    def _process_part(self, part: Part, trainer: Trainer, version: int, result: Result) -> None:
        """In each step, the labeled events are scored and then learned. The others are predicted after that."""
        tested = ScoredBlocks(part, trainer.layout) if self._always_tested else None
        predicted = ScoredBlocks(part, trainer.layout)
        for name, events in part.by_tenant:
            for unlabeled in trainer.learn_in_steps(part, name, events, tested):
                self.predictor.score_to_answer(trainer.layout, trainer.tenant(name), unlabeled, predicted)
            trainer.release(name)
        if tested and (scored := tested.gathered()):
            result.scored.append(scored)
            result.tested.append(self.predictor.test(scored))
        if scored := predicted.gathered():
            result.scored.append(scored)
            result.predictions.append(self.predictor.answer(scored, version))

    def _learn_matches(self, matcher: Matcher, trainer: Trainer, model: Model, result: Result) -> None:
        matches = matcher.matches
        for examples in (matches.first_labels, matches.revisable, matches.taken_back, matches.settled):
            trainer.scrub(examples)
        # Learning comes first, since a label may be given and corrected within one batch.
        trainer.learn_late_labels(matches.first_labels, matches.revisable)
        trainer.take_back(matches.taken_back)
        trainer.revisit(matches.settled)
        for name, weight in matches.corrected_weights.items():
            trainer.note_corrections(name, weight, matcher.recent)

        result.learned.update(example.label for example in matches.first_labels + matches.revisable)
        result.rejects += matches.rejects
        result.join_records += matches.notes
        result.join_outcomes = matches.outcomes
        result.label_delays = matches.label_delays
        if matches.published:
            result.tested.append(Tested.from_published(matches.published, model))
