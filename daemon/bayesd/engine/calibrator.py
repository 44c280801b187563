"""Chooses the events that each tenant's calibration learns from. Each is scored by a model that doesn't hold it.

As a rule those are the labeled events themselves, just before they are learned. But a long run of one label would
teach only that its class always wins. Such a run instead puts a sample of its events in the tenant's reserve, which
all replicas share, and the calibration is fitted afresh on all classes.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from bayesd.engine.learner import Draft, Learner, examples_of, numbered
from bayesd.engine.parts import observe_in_parts
from bayesd.engine.runs import Classes
from bayesd.events.events import Events
from bayesd.model.arrays import Flags, Floats, Ints, rank_in_group, sum_by
from bayesd.model.calibration import Calibration
from bayesd.model.delta import Reserve
from bayesd.model.model import Fork, Model
from bayesd.model.newton import Sample
from bayesd.model.scorer import Scorer, Scores
from bayesd.model.tenants import Example

SAMPLE_EVENTS = 2500  # for one step; more would change a few coefficients very little
SAMPLE_CELLS = 2_000_000  # the same, times columns and classes
FEWEST_SAMPLED = 50
RESERVE_BYTES = 1 << 20
SHORTEST_MEMORY, LONGEST_MEMORY = 2000, 20_000  # in events
RARE_MEMORY = 1000  # events outside the commonest class, for which the memory is made longer
HELD_OUT = 0.2  # of the model at most, so that it is much the same without them
RESERVED = 0.6  # of a class at most
FEWEST_HELD = 15
LEAST_COVERAGE = 0.9  # of the model's weight, by the classes in the reserve
REFIT_GROWTH, REFIT_BATCH = 1.03, 200


class Calibrator:
    def __init__(self, scorer: Scorer, learner: Learner) -> None:
        self._scorer, self._learner = scorer, learner

    def step(self, events: Events, scores: Scores, actual: Ints, wanted: Flags) -> list[Calibration]:
        """From the scores that a model gave before it learned these events. `wanted` is by event."""
        rows = (_is_usable(events, scores, actual) & wanted).nonzero()[0]
        cohort = scores.cohort
        kept, stands_for = self._thinned(cohort.model, cohort.names, scores.members.of[rows], actual[rows])
        return self._online(scores, rows[kept], actual[rows[kept]], events.weights[rows[kept]] * stands_for)

    def revisit(self, draft: Draft, learned: Sequence[Example]) -> None:
        """Steps on events whose labels are final now, and which the model has learned already."""
        events = self._learner.events_of(learned)
        model = draft.model(events.tenants.distinct)
        kept, stands_for = self._thinned(model, events.tenants.distinct, events.tenants.codes, events.labels.codes)
        examples, folds = [learned[at] for at in kept.tolist()], _folds(model, events.take(kept))[0]
        for places, part, scores, actual in self._held_out(draft, examples, folds):
            rows = _is_usable(part, scores, actual).nonzero()[0]
            self._amend(
                draft, scores, self._online(scores, rows, actual[rows], (part.weights * stands_for[places])[rows])
            )

    def refit(self, draft: Draft, before: Model, labeled: Events) -> None:
        """For events of long runs, which the draft has just learned on top of the model `before`."""
        names, reserve = labeled.tenants.distinct, self._reserve(before, labeled)
        if reserve.examples:
            delta = self._learner.amendment(names)
            delta.reserve = reserve
            draft.add(delta)
        added, due = Counter((each.tenant, each.label) for each in reserve.examples), []
        labels = Counter(name for name, label in added if label not in before.tenant(name).reserve)
        for name, size in zip(names, np.bincount(labeled.tenants.codes).tolist()):
            tenant = before.tenant(name)
            has_grown = len({int(math.log(tenant.events + each + 1, REFIT_GROWTH)) for each in (0, size)}) > 1
            if len(tenant.reserve) + labels[name] > 1 and (has_grown or size >= REFIT_BATCH):
                due.append(name)
        if examples := list(chain.from_iterable(_to_fit_on(draft.model([name]), name) for name in due)):
            self._fit(draft, examples)

    def _reserve(self, before: Model, labeled: Events) -> Reserve:
        """As in reservoir sampling, the more events a class has, the fewer are taken."""
        names, classes = labeled.tenants.distinct, Classes.of(before, labeled)
        tenants = list(map(before.tenant, names))
        new_classes = sum_by(classes.tenants, classes.weights == 0, len(names)).astype(np.int64)
        widths = np.maximum(np.array([len(tenant.positions) for tenant in tenants]) + new_classes, 2)
        per_class = np.maximum(self._sample_sizes(widths) // widths, 1)
        rates = np.minimum(per_class[classes.tenants] / (_sizes(before, names, classes) + classes.counts), RESERVED)
        numbers = numbered(labeled, [tenant.events for tenant in tenants])
        rows = (_random(numbers) < rates[classes.of_events]).nonzero()[0]
        examples, owners = examples_of(labeled.take(rows), numbers[rows]), labeled.tenants.codes[rows]
        sizes = np.array([len(str(each.features)) for each in examples], np.float64)
        counts = np.bincount(owners, minlength=len(names))
        fitting = RESERVE_BYTES * counts // np.maximum(sum_by(owners, sizes, len(names)), 1).astype(np.int64)
        per_class = np.maximum(np.minimum(per_class, fitting // widths), 1)
        strides, order = -(-counts // (per_class * np.bincount(classes.tenants))), owners.argsort(kind="stable")
        kept = order[rank_in_group(owners[order]) % strides[owners[order]] == 0]
        return Reserve([examples[at] for at in kept.tolist()], per_class.tolist())

    def _fit(self, draft: Draft, examples: list[Example]) -> None:
        events, fitted = self._learner.events_of(examples), set[str]()
        folds, most_folds = _folds(model := draft.model(events.tenants.distinct), events)
        for places, part, scores, actual in self._held_out(draft, examples, folds):
            cohort, rows = model.cohort(scores.cohort.names), _is_usable(part, scores, actual).nonzero()[0]
            classes = scores.members.of[rows] * cohort.width + actual[rows]
            sampled = sum_by(classes, part.weights[rows], cohort.totals.size)
            is_mixed = np.count_nonzero(sampled.reshape(len(cohort), -1), axis=1) > 1
            rows, classes = (each[is_mixed[scores.members.of[rows]]] for each in (rows, classes))
            # Each class counts for its share of the model, however many examples it has.
            shares, members = (cohort.totals.T / cohort.totals.sum(axis=1)).T.take(classes), scores.members.of[rows]
            weights = part.weights[rows] * shares / sampled[classes]
            weights *= np.minimum(cohort.events[members] * HELD_OUT, LONGEST_MEMORY / most_folds[places[rows]])
            keeps = np.array([name in fitted for name in cohort.names], np.float64)
            self._amend(draft, scores, self._step(scores, rows, actual[rows], weights, keeps))
            fitted.update(name for name, is_fitted in zip(cohort.names, is_mixed) if is_fitted)

    def _held_out(
        self, draft: Draft, learned: list[Example], folds: Ints
    ) -> Iterator[tuple[Ints, Events, Scores, Ints]]:
        """Parts of each fold, scored by the draft without that fold: their places, events, scores and classes."""
        for fold in range(folds.max(initial=-1) + 1):
            places = (folds == fold).nonzero()[0]
            events = self._learner.events_of(examples := [learned[at] for at in places.tolist()])
            without = Fork(model := draft.model(events.tenants.distinct), events.tenants.distinct)
            without.advance(list(self._learner.undo(model, examples)), model.version)
            for part, observed in observe_in_parts(self._scorer, without, events):
                scores = self._scorer.score(observed)
                yield places[part.rows], part, scores, scores.cohort.positions(scores.members.of, part.labels)

    def _amend(self, draft: Draft, scores: Scores, calibrations: list[Calibration]) -> None:
        if calibrations:
            delta = self._learner.amendment(scores.cohort.names)
            delta.calibrations = calibrations
            draft.add(delta)

    def _online(self, scores: Scores, rows: Ints, actual: Ints, weights: Floats) -> list[Calibration]:
        cohort, members = scores.cohort, scores.members.of[rows]
        # Old scores came from a younger model, so they fade as the model grows or forgets.
        longest = np.maximum(RARE_MEMORY / np.maximum(1 - scores.weighing.prior.max(axis=1), 1e-4), LONGEST_MEMORY)
        memories = np.minimum(np.maximum(10 * cohort.events_held, SHORTEST_MEMORY), np.minimum(longest, cohort.events))
        # A large batch counts as no more than its sample does, so that it can't push out all that came before.
        most, totals = np.maximum(memories / 8, SAMPLE_EVENTS), sum_by(members, weights, len(cohort))
        totals /= cohort.mean_sample_weights
        weights = weights * (most / np.maximum(totals, most) / cohort.mean_sample_weights)[members]
        counts = np.maximum(np.minimum(totals, most), np.bincount(members, minlength=len(cohort)))
        return self._step(scores, rows, actual, weights, memories / np.maximum(memories + counts, 1))

    def _step(self, scores: Scores, rows: Ints, actual: Ints, weights: Floats, keeps: Floats) -> list[Calibration]:
        if not len(rows):
            return []
        sample = Sample(scores.members.of[rows], scores.columns(rows), actual, weights)
        return [self._scorer.prior.step(scores.cohort, sample, keeps)]

    def _thinned(self, model: Model, names: list[str], tenants: Ints, classes: Ints) -> tuple[Ints, Floats]:
        """About a sample's worth of each tenant's events, and how many events each stands for."""
        stands_for = np.ones(len(tenants))
        for at in (np.bincount(tenants) > FEWEST_SAMPLED).nonzero()[0].tolist():
            tenant, own = model.tenant(names[at]), (tenants == at).nonzero()[0]
            stands_for[own] = _thin(classes[own], int(self._sample_sizes(len(tenant.positions))), tenant.events)
        return (kept := stands_for.nonzero()[0]), stands_for[kept]

    def _sample_sizes(self, widths: Ints | int) -> Ints:
        cells = len(self._scorer.prior.columns) * np.maximum(widths, 1)
        return np.asarray(np.clip(SAMPLE_CELLS // cells, FEWEST_SAMPLED, SAMPLE_EVENTS))


def _to_fit_on(model: Model, name: str) -> list[Example]:
    """A tenant's reserve, if it stands for enough of the model."""
    held, reserve = model.class_weights(name), model.tenant(name).reserve
    examples = list(chain.from_iterable(reserve.get(label, ()) for label in held))
    covered = [weight for label, weight in held.items() if label in reserve]
    is_enough = (
        len(covered) > 1 and len(examples) >= FEWEST_HELD and sum(covered) >= LEAST_COVERAGE * sum(held.values())
    )
    return examples if is_enough else []


def _sizes(model: Model, names: list[str], classes: Classes) -> Floats:
    """How many events the model holds of each class."""
    sizes: Floats = (
        classes.weights / np.array([model.tenant(name).mean_sample_weight for name in names])[classes.tenants]
    )
    return sizes


def _folds(model: Model, learned: Events) -> tuple[Ints, Ints]:
    """Deals learned events into folds, so that none is much of any class. Each one's fold, and its tenant's number."""
    classes, tenants = Classes.of(model, learned), learned.tenants.codes
    shares = np.zeros(len(learned.tenants.distinct))
    np.maximum.at(
        shares, classes.tenants, classes.counts / np.maximum(_sizes(model, learned.tenants.distinct, classes), 1)
    )
    counts = np.ceil(np.minimum(shares, 1) / HELD_OUT).astype(np.int64)[tenants]
    folds = np.empty(len(learned), np.int64)
    order = np.lexsort((classes.of_events, tenants))
    folds[order] = rank_in_group(tenants[order]) % counts[order]
    return folds, counts


def _is_usable(events: Events, scores: Scores, actual: Ints) -> Flags:
    """Whether the model had evidence for an event, and knew its class."""
    return scores.known & (actual >= 0) & (events.weights > 0)


def _random(numbers: Ints) -> Floats:
    """From 0 to 1, and always the same for a number. Multiples of the golden ratio are spread evenly."""
    return np.asarray(numbers * 0.6180339887498949 % 1, np.float64)


def _thin(classes: Ints, size: int, seed: int) -> Floats:
    """How many events each stands for, if about `size` are kept and common classes are thinned first."""
    if len(classes) <= size:
        return np.ones(len(classes))
    counts, stands_for = np.bincount(classes), np.zeros(len(classes))
    ordered = np.sort(counts[counts > 0])
    room = (size - np.append(0, ordered.cumsum()[:-1])) / np.arange(len(ordered), 0, -1)
    quota = max(int(room[(ordered > room).argmax()]), 1)
    order = np.random.default_rng(seed).permutation(len(classes))
    order = order[classes[order].astype(np.min_scalar_type(len(counts))).argsort(kind="stable")]
    kept = order[rank_in_group(classes[order]) < quota]
    stands_for[kept] = np.maximum(counts / quota, 1)[classes[kept]]
    return stands_for
