"""Learns one batch into a draft of the model: its own labeled events, and then what the join has matched."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np

from bayesd.calibration import Calibration, Calibrator
from bayesd.calibration.sampling import with_newest
from bayesd.engine.scored import ScoredBlocks
from bayesd.engine.splitter import Part, blocks, split, steps
from bayesd.events.events import Events
from bayesd.features.examples import Example
from bayesd.join.recent import RecentEvents
from bayesd.model.delta import Delta
from bayesd.model.draft import Draft
from bayesd.model.layout import Layout
from bayesd.model.learning import LabeledEvents, take_back, teach
from bayesd.model.model import Model
from bayesd.model.scoring import by_weight, score
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Ints
from bayesd.numeric.coded import Coded
from bayesd.statistics.protocol import Evidence


class Trainer:
    def __init__(self, layout: Layout, model: Model, calibrator: Calibrator, always_tested: int = 0) -> None:
        """`always_tested` is how many of a step's newest events are. A sample stands for the rest."""
        self._always_tested = always_tested
        self.layout = layout
        self._model = model
        self._draft = Draft(model)
        self._calibrator = calibrator
        calibrator.begin_batch(layout.weightings, model.generation)

    def tenant(self, name: str) -> TenantView:
        """With all that the batch has learned so far."""
        return self._draft.tenant(name)

    def release(self, name: str) -> None:
        self._draft.release(name)

    def deltas(self) -> list[Delta]:
        return self._draft.deltas()

    def scrub(self, examples: Sequence[Example]) -> None:
        """Takes forgotten terms out of the events that came before they were forgotten."""
        oldest = min((example.generation for example in examples), default=self._model.generation)
        for erasure in self._model.erasures.since(oldest):
            if erasure.term:
                earlier = [each for each in examples if each.generation < erasure.generation]
                features = [example.features for example in earlier if erasure.reaches(example.tenant)]
                for scorer in self.layout.scorers:
                    scorer.scrub(features, erasure.term)

    def learn_in_steps(self, part: Part, name: str, events: Ints, tested: ScoredBlocks | None) -> Iterator[Ints]:
        """Scores and then learns a tenant's labeled events, which are at these places in the part.

        It learns only while it is iterated. After each step it yields the step's unlabeled events, so that the caller
        can predict them on the model as it then stands.
        """
        are_all_labeled = all(part.events.labels.distinct)
        labeled = events if are_all_labeled else events[part.events.labeled[events]]
        if not len(labeled):
            yield events
            return
        is_in_run = self._calibrator.follow_labels(self.tenant(name), part.events.labels[labeled])
        for step in steps(part.events, events, len(labeled), self.tenant(name), self.layout.settings.half_life):
            if are_all_labeled:
                self._learn_step(part, name, step, tested)
                continue
            is_labeled = part.events.labeled
            if len(own := step[is_labeled[step]]):
                self._learn_step(part, name, own, tested)
            if len(own := step[~is_labeled[step]]):
                yield own
        if is_in_run:
            self._learn_from_run(part, name, labeled)

    def learn_late_labels(self, final: Sequence[Example], revisable: Sequence[Example]) -> None:
        """The calibration learns from the final ones too. Corrections and unsettled labels say nothing of it yet."""
        half_life = self.layout.settings.half_life
        if not half_life or half_life.unit != "events":
            self._learn_final(final)
            self._learn_revisable(revisable)
            return
        # An example fades by its number. To be taken back exactly, it must be learned in that order.
        marked = [(example, True) for example in final] + [(example, False) for example in revisable]
        marked.sort(key=lambda pair: (pair[0].tenant, pair[0].learned_at))
        for is_final, run in groupby(marked, key=itemgetter(1)):
            learn = self._learn_final if is_final else self._learn_revisable
            learn([example for example, _ in run])

    def take_back(self, examples: Sequence[Example]) -> None:
        for name, own in _by_tenant(examples).items():
            for delta in list(self._undoing(self.tenant(name), own)):
                self._draft.add(delta)
            self.release(name)

    def revisit(self, examples: Sequence[Example]) -> None:
        """Calibrates on events that were learned earlier, and whose labels are final now."""
        for name, own in _by_tenant(examples).items():
            tenant = self.tenant(name)
            self._calibrate(name, self._calibrator.revisit(tenant, own, partial(self._held_out, tenant)))
            self.release(name)

    def note_corrections(self, name: str, weight: float, recent_events: RecentEvents) -> None:
        """Once many labels have been corrected, the calibration is fitted afresh on the events that the join holds."""
        self._calibrate(name, self._calibrator.note_corrections(self.tenant(name), weight))
        tenant = self.tenant(name)
        if self._calibrator.needs_repair(tenant):
            recent = recent_events.labels(name, tenant.class_indexes)
            chosen = self._calibrator.choose_for_repair(tenant, Coded.of(recent.labels))
            examples = recent_events.examples_of(recent, chosen)
            self.scrub(examples)
            held_out = partial(self._held_out, tenant)
            self._calibrate(name, self._calibrator.repair(tenant, examples, recent.stands_for, held_out))
        self.release(name)

    def _learn_final(self, examples: Sequence[Example]) -> None:
        for part in self._split(examples):
            for name, events in part.by_tenant:
                for _ in self.learn_in_steps(part, name, events, tested=None):
                    pass  # all are labeled, so there is nothing to predict
                self.release(name)

    def _learn_revisable(self, examples: Sequence[Example]) -> None:
        """Nothing is scored, so the tenant needn't have the batch's other deltas laid over it."""
        for part in self._split(examples):
            for name, events in part.by_tenant:
                self._draft.add(teach(self.layout, self._model.tenant(name), part.observed, _labeled(part, events)))

    def _learn_step(self, part: Part, name: str, events: Ints, tested: ScoredBlocks | None) -> None:
        tenant = self.tenant(name)
        labeled = _labeled(part, events)
        delta = teach(self.layout, tenant, part.observed, labeled)
        delta.calibration = self._test_and_calibrate(part, tenant, labeled, tested)
        self._draft.add(delta)

    def _test_and_calibrate(
        self, part: Part, tenant: TenantView, labeled: LabeledEvents, tested: ScoredBlocks | None
    ) -> Calibration | None:
        """Of many events it scores only the calibration's sample, and those that are always tested."""
        sampled = self._calibrator.thin(tenant, labeled.labels)
        stands_for = sampled
        if np.count_nonzero(sampled) < len(sampled):
            stands_for = with_newest(labeled.labels.codes, sampled, self._always_tested if tested else 0)
            chosen = stands_for.nonzero()[0]
            labeled = _labeled(part, labeled.events[chosen])
            sampled = sampled[chosen]
            stands_for = stands_for[chosen]
        sampler = self._calibrator.new_sampler(tenant, sampled, labeled.weights)
        if not sampler and not tested:
            return None

        true_classes = tenant.indexes_of(labeled.labels)
        grouping = by_weight(self.layout, tenant)
        done = 0
        for block in blocks(labeled.events, self.layout, tenant):
            scores = score(self.layout, tenant, part.observed, block, grouping)
            own = slice(done, done + len(block))
            done += len(block)
            if tested:
                tested.add(tenant, scores, stands_for[own])
            if sampler:
                sampler.add(scores.evidence, true_classes[own])
        return self._calibrator.step(tenant, sampler) if sampler else None

    def _learn_from_run(self, part: Part, name: str, labeled: Ints) -> None:
        tenant = self.tenant(name)
        numbers = np.arange(tenant.events - len(labeled), tenant.events) + 1

        def examples_at(places: Ints) -> list[Example]:
            return part.events.reordered(labeled[places]).as_examples(numbers[places])

        held_out = partial(self._held_out, tenant)
        self._calibrate(
            name, self._calibrator.learn_from_run(tenant, part.events.labels[labeled], examples_at, held_out)
        )

    def _held_out(self, tenant: TenantView, examples: list[Example]) -> Iterator[tuple[Evidence, Ints]]:
        """Scores learned examples as if the tenant hadn't learned them. Each block comes with its true classes."""
        without = tenant.overlay()
        for delta in self._undoing(tenant, examples):
            without.merge(delta)
        for part in self._split(examples):
            for block in blocks(np.arange(len(part.events)), self.layout, without):
                evidence = score(self.layout, without, part.observed, block, by_weight(self.layout, without)).evidence
                yield evidence, without.indexes_of(part.events.labels[block])

    def _undoing(self, tenant: TenantView, examples: Sequence[Example]) -> Iterator[Delta]:
        """The deltas that take back a tenant's examples."""
        together = [example for example in examples if example.learned_at > tenant.combined_since]
        apart = [example for example in examples if example.learned_at <= tenant.combined_since]
        for some in filter(None, (together, apart)):
            scorers = self.layout.scorers if some is together else self.layout.scorers_apart
            learned_at = np.array([example.learned_at for example in some])
            for part in split(Events.of_examples(some, self.layout.reader), self.layout, self._model, scorers):
                labeled = _labeled(part, np.arange(len(part.events)))
                yield take_back(self.layout, tenant, part.observed, labeled, learned_at[part.events.rows])

    def _split(self, examples: Sequence[Example]) -> Iterator[Part]:
        if examples:
            yield from split(Events.of_examples(examples, self.layout.reader), self.layout, self._model)

    def _calibrate(self, name: str, change: Calibration | None) -> None:
        if change:
            self._draft.add(Delta.of_calibration(name, change, self.layout.settings.half_life))


def _labeled(part: Part, events: Ints) -> LabeledEvents:
    return LabeledEvents(events, part.events.labels[events], part.events.weights[events], part.events.times[events])


def _by_tenant(examples: Sequence[Example]) -> dict[str, list[Example]]:
    by_tenant: dict[str, list[Example]] = {}
    for example in examples:
        by_tenant.setdefault(example.tenant, []).append(example)
    return by_tenant
