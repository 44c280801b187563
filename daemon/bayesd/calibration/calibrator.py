"""Decides when the weights are fitted, and on which events. An event is always scored by a model that lacks it.

- As a rule, those are the labeled events, just before they are learned: `new_sampler`, and then `step`.
- An event whose label became final only after it was learned is held out of the model, and scored then: `revisit`.
- A long run of one label is of no use as it comes, so the weights are refitted on a reserve: `learn_from_run`.
- Wrong labels mislead the weights too, so after many corrections they are refitted: `note_corrections`, `repair`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from bayesd.calibration import newton, runs
from bayesd.calibration.newton import Sample
from bayesd.calibration.runs import Run
from bayesd.calibration.sampling import HELD_OUT, SAMPLE_EVENTS, Sampler, deal_into_folds, sample_size, thin
from bayesd.calibration.state import Calibration, Learned
from bayesd.calibration.weighting import Weighting, Weightings
from bayesd.features.examples import Example
from bayesd.numeric.arrays import Floats, Ints
from bayesd.numeric.coded import Coded
from bayesd.statistics.protocol import Evidence

# Scores learned examples on the model without them. It yields the evidence and the true classes of each block.
HeldOut = Callable[[list[Example]], Iterator[tuple[Evidence, Ints]]]

SHORTEST_MEMORY, LONGEST_MEMORY = 2000, 20_000  # in events
RARE_MEMORY = 1000  # events outside the commonest class, for which the memory is made longer
HEAVIEST_SHARE = 0.05  # of the memory, that one event may count for, whatever its weight
STEP_SHARE = 0.01  # of the memory. Fewer scored events wait for more.
FEWEST_STEPPED = 4
MOST_WAITING_GAPS = 100_000
FEWEST_REFITTED = 15
LEAST_COVERAGE = 0.9  # of the model's weight, by the classes that a refit has examples of
REPAIR_SHARE = 0.02  # of the labels, that must have been corrected


@dataclass
class Waiting:
    """Scored events that are too few for a step."""

    weighting: Weighting
    samples: list[Sample] = field(default_factory=list)
    events: int = 0
    gaps: int = 0


class Calibrator:
    """Each driver has one. What it remembers between batches isn't stored: a crash loses a little calibration."""

    def __init__(self) -> None:
        self._weightings: Weightings
        self._generation = -1
        self._runs: dict[str, Run] = {}
        self._waiting: dict[str, Waiting] = {}

    def begin_batch(self, weightings: Weightings, generation: int) -> None:
        """After an import or an erasure, the model has a new generation, and earlier scores say nothing of it."""
        if generation != self._generation:
            self._runs.clear()
            self._waiting.clear()
        self._weightings = weightings
        self._generation = generation

    def follow_labels(self, tenant: Learned, labels: Coded) -> bool:
        """Call it with a tenant's labels in order, before they are learned. Says whether they are in a long run."""
        if self._weightings.are_learned:
            self._runs[tenant.name] = runs.follow(self._runs.get(tenant.name, Run()), tenant, labels)
        return self._is_in_run(tenant)

    def thin(self, tenant: Learned, labels: Coded) -> Floats:
        """How many of these events each stands for, in a sample that is large enough. Those left out get zero."""
        return thin(labels.codes, sample_size(self._weighting(tenant), len(tenant.class_weights)), tenant.events)

    def new_sampler(self, tenant: Learned, stands_for: Floats, event_weights: Floats) -> Sampler | None:
        """For labeled events that are about to be scored, if the calibration has any use for them."""
        if not self._is_calibrated(tenant) or self._is_in_run(tenant):
            return None
        return Sampler(self._weighting(tenant), stands_for * _relative_weights(tenant, event_weights))

    def step(self, tenant: Learned, sampler: Sampler) -> Calibration | None:
        """Learns from the sampler's events, together with those that were waiting, once they are enough."""
        if not sampler.samples:
            return None
        waiting = self._waiting.get(tenant.name)
        if not waiting or waiting.weighting is not sampler.weighting:
            waiting = self._waiting[tenant.name] = Waiting(sampler.weighting)
        waiting.samples += sampler.samples
        waiting.events += sum(len(sample.gaps) for sample in sampler.samples)
        waiting.gaps += sum(sample.gaps.size for sample in sampler.samples)
        memory = _memory(tenant)
        enough = max(STEP_SHARE * min(memory, tenant.held_events), FEWEST_STEPPED)
        if waiting.events < enough and waiting.gaps < MOST_WAITING_GAPS:
            return None
        del self._waiting[tenant.name]

        # A large batch counts as no more than its sample does, so that it can't push out all that came before.
        total = _total_weight(waiting.samples)
        counted = min(total, max(memory / 8, SAMPLE_EVENTS))
        keep = memory / (memory + max(counted, waiting.events))
        samples = _scaled(waiting.samples, counted / total)
        return Calibration(newton.fit(samples, waiting.weighting, tenant.calibration.loss, keep))

    def revisit(self, tenant: Learned, examples: list[Example], held_out: HeldOut) -> Calibration | None:
        if not self._is_calibrated(tenant):
            return None
        event_weights = np.array([example.weight for example in examples])
        sample_weights = self.thin(tenant, _labels_of(examples)) * _relative_weights(tenant, event_weights)
        return self.step(tenant, self._score_held_out(tenant, examples, sample_weights, held_out))

    def learn_from_run(
        self, tenant: Learned, labels: Coded, examples_at: Callable[[Ints], list[Example]], held_out: HeldOut
    ) -> Calibration | None:
        """For the labels of a long run, once they are learned."""
        class_count = max(len(tenant.class_weights), 2)
        per_class = max(sample_size(self._weighting(tenant), class_count) // class_count, 1)
        chosen = runs.choose_for_reserve(tenant, labels, per_class)
        change = runs.to_reserve(examples_at(chosen), per_class, class_count)
        if runs.is_refit_due(tenant.events, len(labels)):
            examples = runs.examples_in((tenant.calibration + change).reserve, tenant)
            if self._can_refit(tenant, examples):
                folds = len(deal_into_folds(tenant, _labels_of(examples)))
                stands_for = min(tenant.events * HELD_OUT * folds, LONGEST_MEMORY)
                change += self._refit(tenant, examples, stands_for, 0.0, held_out)
        return change if change.reserve or change.loss else None

    def note_corrections(self, tenant: Learned, weight: float) -> Calibration | None:
        """For labels of this much weight that have just been taken back. They matter most to a rare class."""
        if not tenant.calibration.loss or not self._is_calibrated(tenant):
            return None
        remembered = min(_memory(tenant), tenant.held_events) * _rare_share(tenant)
        return Calibration(corrected_share=min(weight / tenant.mean_event_weight / max(remembered, 1), 1))

    def needs_repair(self, tenant: Learned) -> bool:
        return self._is_calibrated(tenant) and tenant.calibration.corrected_share >= REPAIR_SHARE

    def choose_for_repair(self, tenant: Learned, labels: Coded) -> Ints:
        """Of recent events with their final labels."""
        size = max(self._refit_size(tenant), len(labels.distinct))
        return thin(labels.codes, size, tenant.events).nonzero()[0]

    def repair(self, tenant: Learned, examples: list[Example], stands_for: float, held_out: HeldOut) -> Calibration:
        """The examples take the place of as much of the memory as they stand for."""
        if not self._can_refit(tenant, examples):
            # It is tried again only after as many more corrections.
            return Calibration(corrected_share=-tenant.calibration.corrected_share)
        memory = min(_memory(tenant), tenant.held_events)
        stands_for = min(stands_for, memory)
        return self._refit(tenant, examples, stands_for, 1 - stands_for / memory, held_out)

    def _refit(
        self, tenant: Learned, examples: list[Example], stands_for: float, keep: float, held_out: HeldOut
    ) -> Calibration:
        """Each class counts for its share of the model, however many examples it has."""
        labels = _labels_of(examples)
        event_weights = np.array([example.weight for example in examples])
        class_weights = tenant.class_weights[[tenant.class_indexes[label] for label in labels.distinct]]
        sampled_weights = np.maximum(np.bincount(labels.codes, event_weights), 1e-300)
        shares = event_weights * (class_weights / class_weights.sum() / sampled_weights)[labels.codes]
        shares *= thin(labels.codes, self._refit_size(tenant), tenant.events)
        sampler = self._score_held_out(tenant, examples, shares * stands_for, held_out)
        self._waiting.pop(tenant.name, None)
        if not sampler.samples:
            return Calibration()
        return Calibration(newton.fit(sampler.samples, sampler.weighting, tenant.calibration.loss, keep))

    def _can_refit(self, tenant: Learned, examples: list[Example]) -> bool:
        labels = {example.label for example in examples}
        if len(labels) < 2 or len(examples) < FEWEST_REFITTED or not labels.issubset(tenant.class_indexes):
            return False
        covered = tenant.class_weights[[tenant.class_indexes[label] for label in labels]].sum()
        return self._is_calibrated(tenant) and bool(covered >= LEAST_COVERAGE * tenant.class_weights.sum())

    def _score_held_out(
        self, tenant: Learned, examples: list[Example], sample_weights: Floats, held_out: HeldOut
    ) -> Sampler:
        """Those with a sample weight of zero are left out."""
        chosen = sample_weights.nonzero()[0]
        if not len(chosen):
            return Sampler(self._weighting(tenant), sample_weights)
        folds = [chosen[fold] for fold in deal_into_folds(tenant, _labels_of(examples)[chosen])]
        sampler = Sampler(self._weighting(tenant), sample_weights[np.concatenate(folds)])
        for fold in folds:
            for evidence, true_classes in held_out([examples[place] for place in fold]):
                sampler.add(evidence, true_classes)
        return sampler

    def _refit_size(self, tenant: Learned) -> int:
        return 2 * sample_size(self._weighting(tenant), len(tenant.class_weights))

    def _weighting(self, tenant: Learned) -> Weighting:
        return self._weightings.for_size(tenant.events)

    def _is_calibrated(self, tenant: Learned) -> bool:
        return self._weightings.are_learned and len(tenant.class_weights) > 1

    def _is_in_run(self, tenant: Learned) -> bool:
        return self._runs.get(tenant.name, Run()).is_long


def _relative_weights(tenant: Learned, event_weights: Floats) -> Floats:
    """In events of the usual weight."""
    heaviest = max(HEAVIEST_SHARE * _memory(tenant), 1)
    return np.minimum(event_weights / tenant.mean_event_weight, heaviest)


def _memory(tenant: Learned) -> float:
    """Over how many events the loss fades. Old scores came from a younger model, or from one that has since faded."""
    longest = max(RARE_MEMORY / _rare_share(tenant), LONGEST_MEMORY)
    return min(max(10 * tenant.held_events, SHORTEST_MEMORY), longest, tenant.events)


def _rare_share(tenant: Learned) -> float:
    """Of the weight, outside the commonest class."""
    weights: list[float] = tenant.class_weights.tolist()
    return max(1 - max(weights) / sum(weights), 1e-4)


def _labels_of(examples: list[Example]) -> Coded:
    return Coded.of([example.label for example in examples])


def _total_weight(samples: list[Sample]) -> float:
    return float(sum(sample.sample_weights.sum() for sample in samples))


def _scaled(samples: list[Sample], factor: float) -> list[Sample]:
    return samples if factor == 1 else [Sample(gaps, weights * factor) for gaps, weights in samples]
