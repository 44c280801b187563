"""Reads a model through a config: scores events on it and summarises events for it."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from bayesd.errors import UserError
from bayesd.kernels.likelihoods import softmax
from bayesd.model import dependence, forgetting
from bayesd.model.arrays import TINY, Floats, Ints, sum_by
from bayesd.model.bags import Bag, Labeled
from bayesd.model.coded import Coded
from bayesd.model.cohort import Cohort, Members
from bayesd.model.comoments import MOST_CLASSES
from bayesd.model.delta import Delta
from bayesd.model.features.base import Feature, Values
from bayesd.model.layout import Layout
from bayesd.model.model import Model
from bayesd.model.newton import Prior
from bayesd.model.scorers.base import Evidence, FeatureScorer
from bayesd.model.scorers.choices import ChoiceScorer
from bayesd.model.scorers.curves import CurveScorer
from bayesd.model.scorers.joint import JointScorer
from bayesd.model.scorers.terms import TermScorer
from bayesd.model.settings import ModelSettings
from bayesd.model.tenants import TenantDelta


class Observed(NamedTuple):
    """Events as the scorers read them, in order of their members."""

    cohort: Cohort
    members: Members
    by_scorer: list[Any]


class Weighing:
    """What a cohort makes of its columns. Arrays are by member."""

    def __init__(self, cohort: Cohort, coefficients: Floats, owners: list[str]) -> None:
        self.coefficients, self.owners = coefficients, owners
        self.prior = cohort.totals / np.maximum(cohort.totals.sum(axis=1, keepdims=True), TINY)
        self.log_prior = np.log(self.prior + ~cohort.live)
        self.has_choice = cohort.widths > 1
        self.offsets = None if cohort.live.all() else np.where(cohort.live, 0, -1 / TINY)


class Scores:
    """Arrays are [event, class], with the classes of the event's member."""

    def __init__(self, observed: Observed, weighing: Weighing, evidence: list[Evidence]) -> None:
        self.cohort, self.members, self.weighing, self.evidence = observed.cohort, observed.members, weighing, evidence
        size, coefficients = len(self.members.of), weighing.coefficients
        self.known = np.zeros(size, bool)  # by event, whether the model knows anything of it
        for each in evidence:
            self.known |= each.known
        self.known &= self.members.spread(weighing.has_choice)
        self.log_odds = self.summed(np.arange(size), coefficients, np.zeros(len(weighing.owners), np.int64), 1)[:, 0]
        if weighing.offsets is not None:
            self.log_odds += self.members.spread(weighing.offsets)
        self.probabilities = np.empty(self.log_odds.shape)  # the prior where nothing is known
        softmax(self.log_odds, self.probabilities)
        if not self.known.all():
            self.probabilities[~self.known] = weighing.prior.take(self.members.of[~self.known], axis=0)

    def codes(self, positions: Ints) -> Ints:
        """Of one class for each event, or several, as places in the cohort's labels. -1 isn't live."""
        firsts = self.members.of * self.cohort.width
        return self.cohort.codes.take(positions if len(self.cohort) == 1 else (positions.T + firsts).T)

    def columns(self, events: Ints) -> Floats:
        """[event, column, class]."""
        count = len(self.weighing.owners)
        return self.summed(events, np.ones(self.weighing.coefficients.shape), np.arange(count), count)

    def summed(self, events: Ints, coefficients: Floats, targets: Ints, count: int) -> Floats:
        """[event, target, class]: each column times its member's coefficient, added to its target."""
        out = np.zeros((len(events), count, self.cohort.width))
        out[:, targets[0]] = (coefficients[:, :1] * self.weighing.log_prior).take(self.members.of.take(events), axis=0)
        for each in self.evidence:
            each.add_to(out, events, coefficients, targets)
        return out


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
        curves = [column for group in groups for column in group.columns]
        self.prior = Prior.of(layout.columns, [each.column for each in pairs], [each.column for each in cells], curves)
        self._comoments = sum(3 * len(group.numbers) ** 2 for group in groups)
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

    def state_size(self, width: int) -> int:
        """How many floats a member's calibration and co-moments take up while it is scored."""
        return len(self.prior.columns) ** 2 + min(width, MOST_CLASSES) * self._comoments

    def weighing(self, cohort: Cohort) -> Weighing:
        if self.settings.weighted:
            return Weighing(cohort, self.prior.coefficients(cohort), self._owners)
        return Weighing(cohort, self.prior.mean[None].repeat(len(cohort), axis=0), self._owners)

    def observe(self, cohort: Cohort, members: Members, columns: Mapping[str, Values]) -> Observed:
        size = len(members.of)
        numbers = (
            np.array([columns[spec.slot[0]] for spec in self.layout.numbers], np.float64).reshape(-1, size).T.copy()
        )
        for place in self._logarithms:
            numbers[:, place] = np.log(np.where(numbers[:, place] > 0, numbers[:, place], np.nan))
        for place in self._counts:
            numbers[numbers[:, place] < 0, place] = np.nan
        return Observed(
            cohort, members, [scorer.observe(cohort, members, columns, numbers) for scorer in self._scorers]
        )

    def score(self, observed: Observed) -> Scores:
        cohort, members, by_scorer = observed
        weighing = cohort.derived(self.weighing)
        scorers = self._scorers if weighing.has_choice.any() else []
        return Scores(observed, weighing, [each.score(cohort, members, own) for each, own in zip(scorers, by_scorer)])

    def summarise(self, observed: Observed, labels: Coded, weights: Floats, times: Floats, undo: bool = False) -> Delta:
        """The delta that teaches these events to their tenants, in their order."""
        (cohort, members, by_scorer), half_life, sizes = observed, self.settings.half_life, observed.members.sizes
        newest, classes = np.maximum.reduceat(times, members.ends - sizes), Bag.of(labels.codes, members.ends)
        names, ends = [labels.distinct[code] for code in classes.keys.tolist()], classes.key_ends.tolist()
        counts = (sizes * (not undo)).tolist()
        by_tenant = [names[start:end] for start, end in zip([0, *ends], ends)]
        apart = repeat(0) if self._together else counts
        is_plain = undo or (weights == 1).all()
        sample_weights = repeat(None) if is_plain else sum_by(members.of, weights, len(cohort)).tolist()
        tenants = list(map(TenantDelta, cohort.names, by_tenant, counts, newest.tolist(), apart, sample_weights))
        if half_life and not undo:
            ages = members.ends.take(members.of) - 1 - np.arange(len(times)), newest.take(members.of) - times
            weights = weights * forgetting.remaining(half_life, *ages)
        events = Labeled(classes.ids.astype(np.int64), weights, len(names))
        delta = Delta(tenants, events.totals(), half_life, undo=undo)
        for scorer, own in zip(self._scorers, by_scorer):
            scorer.summarise(cohort, own, events, delta)
        return delta
