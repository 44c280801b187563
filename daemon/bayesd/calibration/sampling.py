"""Which events the calibration learns from, and how much each counts."""

import math

import numpy as np

from bayesd.calibration.newton import Sample
from bayesd.calibration.state import Learned, class_size
from bayesd.calibration.weighting import Weighting
from bayesd.numeric.arrays import Floats, Floats3, Ints, ones, rank_in_group
from bayesd.numeric.coded import Coded
from bayesd.numeric.compiled import kernel
from bayesd.statistics.protocol import NO_CLASS, Evidence

SAMPLE_EVENTS = 2500  # for one step; more would change the weights very little
SAMPLE_GAPS = 2_000_000  # the same, times classes and weights
FEWEST_SAMPLED = 50  # unless they would have more gaps than
MOST_GAPS = 4_000_000
HELD_OUT = 0.2  # of a class at most, so that the model is much the same without them


class Sampler:
    """Gathers the evidence of chosen events as they are scored, a block at a time."""

    def __init__(self, weighting: Weighting, sample_weights: Floats) -> None:
        """An event with a sample weight of zero is left out."""
        self.weighting = weighting
        self.samples: list[Sample] = []
        self._sample_weights = sample_weights
        self._seen = 0

    def add(self, evidence: Evidence, true_classes: Ints) -> None:
        """For the next events in order, with their evidence summed by weight.

        Those that the model knew nothing of, or whose class is new, are of no use.
        """
        sample_weights = self._sample_weights[self._seen : self._seen + len(true_classes)]
        self._seen += len(true_classes)
        chosen = ((sample_weights > 0) & evidence.is_known & (true_classes != NO_CLASS)).nonzero()[0]
        if len(chosen):
            self.samples.append(Sample(_gaps(evidence.sums, true_classes, chosen), sample_weights[chosen]))


@kernel
def _gaps(sums: Floats3, true_classes: Ints, chosen: Ints) -> Floats3:
    """Each class's evidence less the true one's, from [event, weight, class] to [chosen event, class, weight]."""
    _, weight_count, class_count = sums.shape
    gaps = np.empty((len(chosen), class_count, weight_count), np.float64)
    for place, event in enumerate(chosen):
        for label in range(class_count):
            for weight in range(weight_count):
                gaps[place, label, weight] = sums[event, weight, label] - sums[event, weight, true_classes[event]]
    return gaps


def sample_size(weighting: Weighting, class_count: int) -> int:
    gaps_per_event = len(weighting.ids) * max(class_count, 1)
    fewest = min(FEWEST_SAMPLED, math.ceil(MOST_GAPS / gaps_per_event))
    return min(max(SAMPLE_GAPS // gaps_per_event, fewest), SAMPLE_EVENTS)


def thin(classes: Ints, size: int, seed: int) -> Floats:
    """How many events each stands for, if about `size` are kept. Common classes are thinned first."""
    if len(classes) <= size:
        return ones(len(classes))
    counts = np.bincount(classes)
    quota = _quota(np.sort(counts[counts > 0]).tolist(), size)
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    kept = shuffled[rank_in_group(classes[shuffled]) < quota]
    # With more classes than room, even one of each is too many. The first to come by chance stay.
    chosen = kept[:size]
    stands_for = np.zeros(len(classes))
    stands_for[chosen] = np.maximum(counts / quota, 1)[classes[chosen]]
    if len(chosen) < len(kept):
        stands_for[chosen] = len(classes) / size
    return stands_for


def with_newest(classes: Ints, sampled: Floats, newest: int) -> Floats:
    """How many events each stands for, if the `newest` stand for themselves and the sample for those before them."""
    stands_for = np.ones(len(classes))
    older = classes[: max(len(classes) - newest, 0)]
    is_sampled = sampled[: len(older)] > 0
    by_class = np.bincount(older) / np.maximum(np.bincount(older, is_sampled), 1)
    stands_for[: len(older)] = is_sampled * by_class[older]
    return stands_for


def _quota(counts: list[int], size: int) -> int:
    """The most that any class may keep. `counts` are in rising order, and small classes leave their room to others."""
    for place, count in enumerate(counts):
        quota = size // (len(counts) - place)
        if count > quota:
            break
        size -= count
    return max(quota, 1)


def deal_into_folds(tenant: Learned, labels: Coded) -> list[Ints]:
    """The places of learned events, in as few folds as leave each a small part of every class."""
    shares = [count / max(class_size(tenant, label), count) for label, count in labels.counts().items()]
    fold_count = math.ceil(max(shares) / HELD_OUT)
    by_class = labels.codes.argsort(kind="stable")
    return [np.sort(by_class[fold::fold_count]) for fold in range(min(fold_count, len(by_class)))]
