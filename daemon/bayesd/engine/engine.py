from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bayesd.config.schema import Config
from bayesd.engine.decision import decide, rank
from bayesd.engine.drift import DriftMonitor
from bayesd.engine.explain import explain
from bayesd.engine.order import HeldAside, LabelOrder
from bayesd.engine.quality import Tested
from bayesd.engine.trainer import TRUST_SAMPLE, Trainer
from bayesd.events.encode import Predictions
from bayesd.events.events import Events
from bayesd.events.messages import Message, Messages, Reject
from bayesd.model.arrays import Ints
from bayesd.model.classifier import Classifier
from bayesd.model.delta import Delta
from bayesd.model.model import Model
from bayesd.model.trust import Trust

SCORES_AT_ONCE = 500_000  # events times classes
STEP_SHARE = 0.25  # of what the model holds, so that a step's scores come from much the same model
SHORTEST_STEP = 8
BURST_SHARE = 0.1


@dataclass
class Outcome:
    delta: Delta | None = None
    predictions: list[Predictions] = field(default_factory=list)
    tested: list[Tested] = field(default_factory=list)


class Engine:
    """Never changes the model that it is given: what it learned comes back as a delta."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.classifier = Classifier(config.features, config.model)
        self.trainer = Trainer(self.classifier)
        self.drift = DriftMonitor(self.classifier)
        self._order = LabelOrder()
        self._held_aside = HeldAside()

    def largest_step(self, model: Model) -> int:
        return max(SCORES_AT_ONCE // max(len(model.classes), 2), 50)

    def admit(self, model: Model, events: Events, messages: Messages) -> tuple[Events, list[Reject]]:
        """Refuses labels that would pass `model.max_classes`."""
        if all(map(self.class_guard(model), events.labels.counts())):
            return events, []
        has_room = self.class_guard(model)
        kept = np.array([label is None or has_room(label) for label in events.labels.tolist()])
        return events.take(kept.nonzero()[0]), [self.refusal(messages[row]) for row in events.rows[~kept].tolist()]

    def class_guard(self, model: Model) -> Callable[[str], bool]:
        """Says whether a label fits, and keeps its place if so."""
        classes = set(model.classes)

        def has_room(label: str) -> bool:
            if len(classes) < self.config.model.max_classes:
                classes.add(label)
            return label in classes

        return has_room

    def refusal(self, message: Message) -> Reject:
        limit = self.config.model.max_classes
        return Reject(message, "too_many_classes", f"a new label, past the {limit} of model.max_classes")

    def process(self, model: Model, events: Events, joined: bool = False) -> Outcome:
        """Goes through the events in order, in steps: a step's labeled events, then its predictions.

        `joined` events were predicted and measured before, and are only to be learned.
        """
        outcome = Outcome()
        labeled = events.labeled.nonzero()[0]
        # Default labels come in bursts of one class by design. They balance out if none is left out.
        in_bursts = joined and bool(self.config.labels and self.config.labels.default)
        teach_trust = in_bursts or (
            self.config.model.weighted and len(labeled) > 0 and self._order.is_mixed(model, events.labels[labeled])
        )
        stops = _own_label_stops(events)
        draft, start = _Draft(model), 0
        while start < len(events):
            end = min(self._step_end(draft.model(), labeled, start), int(stops[start]))
            to_learn = events.labeled[start:end]
            if to_learn.any():
                step = events.take(to_learn.nonzero()[0] + start)
                view, sample = draft.model(), len(step) if in_bursts else TRUST_SAMPLE
                scores, tested, delta = self.trainer.test_then_train(view, step, teach_trust, sample)
                draft.deltas.append(delta)
                if not joined:
                    outcome.tested.append(tested)
                    self.drift.see_events(step, scores, view.events)
                    self.drift.see_outcomes(tested)
            if not to_learn.all():
                outcome.predictions.append(self._predict(draft.model(), events.take((~to_learn).nonzero()[0] + start)))
            start = end
        if deltas := draft.deltas:
            outcome.delta = deltas[0] if len(deltas) == 1 else Model(deltas).to_delta()
            if teach_trust:
                self._held_aside.clear()
            elif self.config.model.weighted:
                outcome.delta.trust = self._rehearse(draft.model(), events.take(labeled))
        return outcome

    def _rehearse(self, view: Model, labeled: Events) -> Trust | None:
        half_life = self.config.model.half_life
        if half_life and half_life.unit == "events":  # the earlier classes have faded, sample and all
            return None
        sample = self._held_aside.add(labeled, self.trainer.sample_size(view))
        if view.trust.columns and self._held_aside.seen < BURST_SHARE * view.events:
            return None  # a burst of one label, in a stream that has taught trust already
        return self.trainer.rehearse(view, sample, self._held_aside.worth) if sample else None

    def _step_end(self, model: Model, labeled: Ints, start: int) -> int:
        length = max(int(self.trainer.events_held(model) * STEP_SHARE), SHORTEST_STEP)
        next_step = int(labeled.searchsorted(start)) + length
        end = start + self.largest_step(model)
        return min(end, int(labeled[next_step])) if next_step < len(labeled) else end

    def _predict(self, model: Model, events: Events) -> Predictions:
        scores = self.classifier.score(model, self.classifier.observe(events.features), len(events))
        self.drift.see_events(events, scores, model.events)
        chosen, labels, reasons = decide(scores, self.config.decision)
        output = self.config.output
        explanations = explain(scores, chosen, output.explain) if output.explain else None
        ranking, chances = rank(scores.probabilities, output.top)
        return Predictions(events, labels, reasons, scores.classes, ranking, chances, explanations)


class _Draft:
    """The model with a batch's lessons so far. They are merged into a fork, and only when they are asked for."""

    def __init__(self, model: Model) -> None:
        self.deltas: list[Delta] = []
        self._model = model
        self._merged = 0

    def model(self) -> Model:
        for delta in self.deltas[self._merged :]:
            if not self._merged:
                self._model = self._model.fork()
            self._model.merge(delta)
            self._merged += 1
        return self._model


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
