"""Reads a model through a config: scores events on it and summarises events for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesd.errors import UserError
from bayesd.model import forgetting
from bayesd.model.arrays import Flags, Floats, Ints, softmax, sum_by
from bayesd.model.calibration import Calibration, ColumnName
from bayesd.model.coded import Coded
from bayesd.model.counts import Counts
from bayesd.model.delta import Delta, Slot
from bayesd.model.features.base import Evidence, Feature, Learned, Observed, Values
from bayesd.model.model import Model
from bayesd.model.moments import Moments
from bayesd.model.observations import Bag, Labeled
from bayesd.model.settings import ModelSettings

PRIOR: ColumnName = ("", "prior")


@dataclass
class Scores:
    classes: list[str]
    positions: Ints  # of those classes among the model's, which the evidence is laid out by
    prior: Floats
    evidence: dict[str, Evidence]
    coefficients: Floats  # the prior's, then those of the evidence's columns
    known: Flags

    @cached_property
    def log_odds(self) -> Floats:
        """[class, event], up to a constant for each event."""
        columns = [column for evidence in self.evidence.values() for column in evidence.columns]
        total = np.zeros(columns[0].shape)
        for coefficient, column in zip(self.coefficients[1:].tolist(), columns):
            total += column if coefficient == 1 else coefficient * column
        if len(self.positions) < len(total):
            total = total[self.positions]
        total += self.coefficients[0] * np.log(self.prior)[:, None]
        return total

    @cached_property
    def probabilities(self) -> Floats:
        """[class, event]; the prior where no feature is known."""
        if len(self.classes) < 2:
            return np.ones((len(self.classes), len(self.known)))
        probabilities = softmax(self.log_odds)
        if not self.known.all():
            probabilities[:, ~self.known] = self.prior[:, None]
        return probabilities

    def stacked(self, rows: Ints) -> Floats:
        """[column, class, event] for some events."""
        stack = np.empty((len(self.coefficients), len(self.classes), len(rows)))
        stack[0] = np.log(self.prior)[:, None]
        columns = (column for evidence in self.evidence.values() for column in evidence.columns)
        for index, column in enumerate(columns, 1):
            stack[index] = (column if len(column) == len(self.classes) else column[self.positions]).take(rows, axis=1)
        return stack


class Scorer:
    """Any thread may use it."""

    def __init__(self, features: Mapping[str, Feature], settings: ModelSettings) -> None:
        self.features = features
        self.settings = settings
        # Features repeat each other, so the more there are, the less each counts at first.
        discount = len(features) ** -0.5 if settings.weighted else 1.0
        self.initial_coefficients = {PRIOR: 1.0} | {
            (name, source): weight * discount
            for name, feature in features.items()
            for source, weight in feature.sources(settings).items()
        }
        self._solved = Calibration.empty(), np.array(list(self.initial_coefficients.values()))

    def check(self, model: Model) -> None:
        held: dict[str, set[str]] = {}
        for name, basis, _ in model.tables():
            held.setdefault(name, set()).add(basis)
        for name, feature in self.features.items():
            if name in held and feature.basis not in held[name]:
                raise UserError(
                    f"features.{name}: the model learned it as {min(held[name])}, and can't go on as "
                    f"{feature.basis}. Undo the change, or give the feature a new name (with "
                    f"`path: {feature.path or name}`) to learn it afresh."
                )

    def learned(self, model: Model, name: str) -> Learned:
        return Learned(model, name, self.features[name].basis, self.settings)

    def coefficients(self, model: Model) -> Floats:
        solved = self._solved
        if self.settings.weighted and solved[0] is not model.calibration:
            solved = self._solved = model.calibration, model.calibration.coefficients(self.initial_coefficients)
        return solved[1]

    def observe(self, columns: Mapping[str, Values]) -> dict[str, Observed]:
        return {name: feature.observe(columns[name], self.settings) for name, feature in self.features.items()}

    def score(self, model: Model, observed: dict[str, Observed], size: int) -> Scores:
        positions = model.live_classes()
        names = list(model.classes)
        prior = model.class_totals[positions] / model.class_totals[positions].sum()
        classes = [names[i] for i in positions]
        scores = Scores(classes, positions, prior, {}, self.coefficients(model), np.zeros(size, bool))
        if len(positions) > 1:
            for name, feature in self.features.items():
                evidence = scores.evidence[name] = feature.score(observed[name], self.learned(model, name))
                scores.known |= evidence.known
        return scores

    def summarise(
        self,
        model: Model,
        observed: dict[str, Observed],
        labels: Coded,
        weights: Floats,
        times: Floats,
        undo: bool = False,
    ) -> Delta:
        """The delta that teaches these events to `model`, in their order."""
        classes, positions = labels.distinct, labels.codes
        newest, half_life = float(times.max()), self.settings.half_life
        sample_weight = None if undo or (weights == 1).all() else float(weights.sum())
        if not undo:
            weights = weights * forgetting.remaining(half_life, np.arange(len(positions))[::-1], newest - times)
        events = Labeled(positions, weights, len(classes))
        tables: dict[Slot, Counts | Moments] = {}
        for name in self.features:
            learned = self.learned(model, name)
            for table, seen in observed[name].tables.items():
                if seen.present.any():
                    tables[learned.slot(table)] = (
                        seen.summarise(events, learned.counts(table))
                        if isinstance(seen, Bag)
                        else seen.summarise(events)
                    )
        by_class = sum_by(positions, weights, len(classes))
        count = 0 if undo else len(positions)
        return Delta(classes, by_class, tables, count, newest, half_life, undo=undo, sample_weight=sample_weight)
