"""Labeled events to deltas, and back."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, groupby

import numpy as np

from bayesd.engine.parts import observe_in_parts
from bayesd.events.events import Events
from bayesd.model import forgetting
from bayesd.model.arrays import Floats, Ints
from bayesd.model.coded import Coded
from bayesd.model.delta import Delta
from bayesd.model.model import Fork, Model
from bayesd.model.scorer import Scorer
from bayesd.model.tenants import Example, TenantDelta


class Learner:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._scorer_apart = Scorer(scorer.features, scorer.settings, together=False)

    def learn(self, model: Model, events: Events) -> list[Delta]:
        parts = observe_in_parts(self._scorer, model, events)
        return [self._scorer.summarise(observed, part.labels, part.weights, part.times) for part, observed in parts]

    def undo(self, model: Model, examples: Sequence[Example]) -> Iterator[Delta]:
        """Takes back what is left of learned events. The calibration that they taught stays."""
        for scorer, is_apart in ((self._scorer, False), (self._scorer_apart, True)):
            if some := [each for each in examples if (each.learned_at <= model.tenant(each.tenant).apart) == is_apart]:
                events = self.events_of(some)
                shares, events.times = _remaining(model, events, np.array([each.learned_at for each in some]))
                events.weights = events.weights * shares
                for part, observed in observe_in_parts(scorer, model, events):
                    yield scorer.summarise(observed, part.labels, part.weights, part.times, undo=True)

    def amendment(self, tenants: list[str]) -> Delta:
        """A delta with no events, to carry a change to the calibration, the reserve or the label delays."""
        return Delta([TenantDelta(name, []) for name in tenants], np.zeros(0), self._scorer.settings.half_life)

    def events_of(self, examples: Sequence[Example]) -> Events:
        """Their rows are their places among the examples."""
        size = len(examples)
        features = {
            name: feature.read([each.features.get(name) for each in examples], {})
            for name, feature in self._scorer.features.items()
        }
        tenants, labels = Coded.of([each.tenant for each in examples]), Coded.of([each.label for each in examples])
        weights, times = np.array([each.weight for each in examples]), np.array([each.time for each in examples])
        return Events(np.arange(size), np.empty(size, object), tenants, labels, weights, times, times, features)


def examples_of(events: Events, learned_at: Ints) -> list[Example]:
    rows = zip(*(column.tolist() for column in events.features.values()))
    features = (dict(zip(events.features, row)) for row in rows)
    columns = events.weights.tolist(), events.times.tolist(), learned_at.tolist(), events.tenants.tolist()
    return list(map(Example, events.labels.tolist(), features, *columns))


def numbered(events: Events, before: Sequence[int]) -> Ints:
    """Each event's number among its tenant's labeled ones, given how many each tenant had learned before."""
    tenants, numbers = events.tenants.codes, np.empty(len(events), np.int64)
    order = tenants.argsort(kind="stable")
    totals = np.bincount(tenants, events.labeled).astype(np.int64)
    numbers[order] = events.labeled[order].cumsum() + (np.array(before) - totals.cumsum() + totals)[tenants[order]]
    return numbers


def _remaining(model: Model, events: Events, learned_at: Ints) -> tuple[Floats, Floats]:
    """The share that is left of each learned event, and the time at which that holds."""
    tenants, codes = list(map(model.tenant, events.tenants.distinct)), events.tenants.codes
    times = np.array([tenant.time for tenant in tenants])
    np.maximum.at(times, codes, events.times)
    counts, shares = np.array([tenant.events for tenant in tenants]), np.ones(len(events))
    histories = Coded.of([tuple(tenant.periods) for tenant in tenants])
    for code, periods in enumerate(histories.distinct):
        own = (histories.codes[codes] == code).nonzero()[0]
        now = counts[codes[own]], times[codes[own]]
        shares[own] = forgetting.remaining_since(periods, learned_at[own], events.times[own], *now)
    return shares, times[codes]


class Draft:
    """A model with one batch's deltas so far. They are merged into a fork, and only when it is asked for."""

    def __init__(self, base: Model) -> None:
        self._base = base
        self._fork: Fork | None = None
        self._deltas: list[Delta] = []
        self._changed: set[str] = set()  # the tenants that those are of
        self._merged = 0

    def add(self, *deltas: Delta) -> None:
        self._deltas += deltas
        self._changed.update(tenant.name for delta in deltas for tenant in delta.tenants)

    def model(self, tenants: Collection[str]) -> Model:
        """It is right for these tenants, until it is next asked for."""
        if self._changed.isdisjoint(tenants):
            return self._base
        fork = self._fork = self._fork or Fork(self._base)
        fork.adopt(tenants)
        for delta in self._deltas[self._merged :]:
            fork.merge(delta)
        self._merged = len(self._deltas)
        return fork

    def split(self, events: Events) -> list[tuple[Model, Events]]:
        """The events, with a model for them. Those of tenants that haven't changed need no fork."""
        if len(events.tenants.distinct) == 1 or not self._changed:
            return [(self.model(events.tenants.distinct), events)]
        is_changed = events.tenants.among(self._changed)
        parts = filter(len, (events.take(rows.nonzero()[0]) for rows in (is_changed, ~is_changed)))
        return [(self.model(part.tenants.distinct), part) for part in parts]

    def deltas(self) -> list[Delta]:
        """Consecutive steps of the same tenants become one delta, in which each key stands once."""
        deltas = []
        for learns, group in groupby(self._deltas, lambda delta: delta.events > 0):
            steps = list(group)
            names = [tenant.name for tenant in chain.from_iterable(step.tenants for step in steps)]
            deltas += [Model(steps).export()] if learns and len(names) >= 2 * len(set(names)) else steps
        return deltas
