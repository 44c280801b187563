"""Reads a model through a config: scores events on it and summarises events for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesd.errors import UserError
from bayesd.kernels.likelihoods import softmax
from bayesd.model import dependence, forgetting
from bayesd.model.arrays import Floats, Ints
from bayesd.model.bags import Labeled
from bayesd.model.calibration import Prior
from bayesd.model.coded import Coded
from bayesd.model.delta import Delta
from bayesd.model.features.base import Feature, Values
from bayesd.model.layout import Layout
from bayesd.model.model import Model
from bayesd.model.scorers.base import Evidence, FeatureScorer
from bayesd.model.scorers.choices import ChoiceScorer
from bayesd.model.scorers.curves import CurveScorer
from bayesd.model.scorers.joint import JointScorer
from bayesd.model.scorers.terms import TermScorer
from bayesd.model.settings import ModelSettings

Observed = list[Any]  # by scorer


class Weighing:
    """What a model makes of its columns."""

    def __init__(self, model: Model, coefficients: Floats, owners: list[str]) -> None:
        self.coefficients, self.owners, self.width = coefficients, owners, len(model.classes)
        self.positions = model.live_classes()  # evidence is laid out by all the model's classes
        names = list(model.classes)
        self.classes = [names[position] for position in self.positions]
        self.prior = model.class_totals[self.positions] / model.class_totals[self.positions].sum()
        self.log_prior = np.zeros(self.width)
        self.log_prior[self.positions] = np.log(self.prior)


class Scores:
    def __init__(self, weighing: Weighing, evidence: list[Evidence], size: int) -> None:
        self.weighing, self.evidence, self.classes, self.prior = weighing, evidence, weighing.classes, weighing.prior
        self.known = np.zeros(size, bool)  # by event, whether the model knows anything of it
        for each in evidence:
            self.known |= each.known
        coefficients = weighing.coefficients
        # [event, class], up to a constant for each event
        self.log_odds = self.summed(np.arange(size), coefficients, np.zeros(len(coefficients), np.int64), 1)[:, 0]
        self.by_event = np.empty(self.log_odds.shape)  # the prior where nothing is known
        softmax(self.log_odds, self.by_event)
        if not self.known.all():
            self.by_event[~self.known] = self.prior

    @property
    def probabilities(self) -> Floats:
        """[class, event]."""
        return self.by_event.T

    def columns(self, events: Ints) -> Floats:
        """[event, column, class]."""
        count = len(self.weighing.coefficients)
        return self.summed(events, np.ones(count), np.arange(count), count)

    def summed(self, events: Ints, coefficients: Floats, targets: Ints, count: int) -> Floats:
        """[event, target, class]: each column times its coefficient, added to its target."""
        weighing = self.weighing
        out = np.zeros((len(events), count, weighing.width))
        out[:, targets[0]] = coefficients[0] * weighing.log_prior
        for each in self.evidence:
            each.add_to(out, events, coefficients, targets)
        return out if len(self.classes) == weighing.width else out.take(weighing.positions, axis=2)


class Scorer:
    """Any thread may use it."""

    def __init__(self, features: Mapping[str, Feature], settings: ModelSettings, together: bool = True) -> None:
        self.features, self.settings = features, settings
        self.layout = layout = Layout(discount=len(features) ** -0.5 if settings.weighted else 1.0)
        for name, feature in features.items():
            feature.lay_out(name, settings, layout)
        adders = dependence.add_pairs, dependence.add_cells
        pairs, cells = (add(layout) if together else [] for add in adders)
        groups = dependence.add_groups(layout) if together else []
        curves = [group.column + own for group in groups for own in (0, 1)]
        self.prior = Prior.of(layout.columns, [each.column for each in pairs], [each.column for each in cells], curves)
        self._together = bool(pairs)
        self._owners = [owner for owner, _ in layout.columns]
        self._scorers: list[FeatureScorer] = [TermScorer(spec, settings) for spec in layout.terms]
        self._scorers += [ChoiceScorer(layout, pairs + cells, settings)] if layout.choices else []
        self._scorers += [CurveScorer(layout.numbers, settings)] if layout.numbers else []
        self._scorers += map(JointScorer, groups)
        self._logarithms = [place for place, spec in enumerate(layout.numbers) if spec.logarithm]
        self._counts = [place for place, spec in enumerate(layout.numbers) if spec.curve == "poisson"]

    def check(self, model: Model) -> None:
        held: dict[str, set[str]] = {}
        for name, basis, _ in model.slots():
            held.setdefault(name, set()).add(basis)
        for name, feature in self.features.items():
            if name in held and feature.basis not in held[name]:
                raise UserError(
                    f"features.{name}: the model learned it as {min(held[name])}, and can't go on as "
                    f"{feature.basis}. Undo the change, or give the feature a new name (with "
                    f"`path: {feature.path or name}`) to learn it afresh."
                )

    def weighing(self, model: Model) -> Weighing:
        solved = self.prior.solve(model.calibration) if self.settings.weighted else self.prior.mean
        return Weighing(model, solved, self._owners)

    def observe(self, model: Model, columns: Mapping[str, Values], size: int) -> Observed:
        numbers = (
            np.array([columns[spec.slot[0]] for spec in self.layout.numbers], np.float64).reshape(-1, size).T.copy()
        )
        for place in self._logarithms:
            numbers[:, place] = np.log(np.where(numbers[:, place] > 0, numbers[:, place], np.nan))
        for place in self._counts:
            numbers[numbers[:, place] < 0, place] = np.nan
        return [scorer.observe(model, columns, numbers) for scorer in self._scorers]

    def score(self, model: Model, observed: Observed, size: int) -> Scores:
        weighing = model.derived(self.weighing)
        scorers = self._scorers if len(weighing.classes) > 1 else []
        return Scores(weighing, [scorer.score(model, each) for scorer, each in zip(scorers, observed)], size)

    def summarise(
        self, model: Model, observed: Observed, labels: Coded, weights: Floats, times: Floats, undo: bool = False
    ) -> Delta:
        """The delta that teaches these events to `model`, in their order."""
        newest, half_life, size = float(times.max()), self.settings.half_life, len(labels)
        sample_weight = None if undo or (weights == 1).all() else float(weights.sum())
        if half_life and not undo:
            weights = weights * forgetting.remaining(half_life, np.arange(size)[::-1], newest - times)
        events = Labeled(labels.codes, weights, len(labels.distinct))
        totals = np.bincount(labels.codes, weights, events.width).astype(np.float64, copy=False)
        delta = Delta(
            labels.distinct, totals, 0 if undo else size, newest, half_life, undo=undo, sample_weight=sample_weight
        )
        delta.apart = 0 if self._together else delta.events
        for scorer, each in zip(self._scorers, observed):
            scorer.summarise(model, each, events, delta)
        return delta
