"""Tenants that are scored together, and the events that belong to each."""

from collections.abc import Callable
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from bayesd.model.arrays import FADED_AWAY, Column, Floats, Ints, runs
from bayesd.model.coded import Coded
from bayesd.model.tenants import NOBODY, Placement

if TYPE_CHECKING:
    from bayesd.model.model import Model

T = TypeVar("T")


class Cohort:
    """Some of a model's tenants, as its members, until the model next changes. Arrays are [member, class].

    A member with fewer classes than the widest is padded with classes that aren't live.
    """

    def __init__(self, model: "Model", names: list[str]) -> None:
        self.model, self.names = model, names
        self.tenants = [model.tenants.get(name, NOBODY) for name in names]
        self.numbers, widths, _, rows = Placement.of(self.tenants)
        self.width = max(int(widths.max()), 2)
        held = np.arange(self.width) < widths[:, None]
        labels = Coded.of(list(chain.from_iterable(tenant.classes for tenant in self.tenants)))
        self.labels: list[str] = labels.distinct
        self.rows, self.codes = np.zeros(held.shape, np.int64), np.zeros(held.shape, np.int64)
        self.rows[held], self.codes[held] = rows, labels.codes
        self.totals: Floats = model.class_totals.take(self.rows)
        self.live = self.totals > FADED_AWAY
        self.totals *= self.live
        self.codes[~self.live] = -1  # otherwise a place in `labels`
        self.widths: Ints = self.live.sum(axis=1)
        self.events = np.array([tenant.events for tenant in self.tenants], np.int64)
        self._derived: dict[object, Any] = {}

    def __len__(self) -> int:
        return len(self.names)

    def derived(self, compute: Callable[[Self], T]) -> T:
        """Remembers what `compute` makes of it."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        found: T = self._derived[compute]
        return found

    def positions(self, members: Ints, labels: Coded) -> Ints:
        """Of each label among its member's live classes, or -1."""
        names, codes = labels.distinct, labels.codes
        pairs, of_events = (members * len(names) + codes, None) if len(self) > 1 else (np.arange(len(names)), codes)
        owners, places = np.divmod(pairs, len(names))
        found = (
            self.tenants[owner].positions.get(names[at], -1) for owner, at in zip(owners.tolist(), places.tolist())
        )
        positions = np.fromiter(found, np.int64, len(pairs))
        positions[~self.live[owners, positions]] = -1
        return positions if of_events is None else positions.take(of_events)

    @cached_property
    def mean_sample_weights(self) -> Floats:
        return np.array([each.mean_sample_weight for each in self.tenants])

    @cached_property
    def events_held(self) -> Floats:
        held: Floats = np.minimum(self.totals.sum(axis=1) / self.mean_sample_weights, self.events)
        return held


class Members(NamedTuple):
    """Each event's member, in order, and where each member's events end."""

    of: Ints
    ends: Ints

    @classmethod
    def sized(cls, sizes: Ints) -> Self:
        return cls(np.arange(len(sizes)).repeat(sizes), sizes.cumsum())

    @property
    def sizes(self) -> Ints:
        sizes = self.ends.copy()
        sizes[1:] -= self.ends[:-1]
        return sizes

    def spread(self, by_member: Column) -> Column:
        """By event. That of a lone member is left to be broadcast."""
        return by_member if len(by_member) == 1 else by_member.take(self.of, axis=0)

    def pad(self, by_event: Column) -> Column:
        """As [member, event], with zeros after a member's last."""
        if len(self.ends) == 1:
            return by_event[None]
        padded = np.zeros((len(self.ends), self.sizes.max(), *by_event.shape[1:]), by_event.dtype)
        padded[self.of, self.ranks()] = by_event
        return padded

    def unpad(self, padded: Column) -> Column:
        by_event: Column = padded[0] if len(self.ends) == 1 else padded[self.of, self.ranks()]
        return by_event

    def ranks(self) -> Ints:
        """How many of its member's events come before each."""
        return runs(np.zeros_like(self.ends), self.sizes)
