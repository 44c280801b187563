"""Each tenant has a model of its own. A service without `fields.tenant` has one tenant, whose name is empty."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct

from bayesd.model import forgetting
from bayesd.model.arrays import Floats, Ints
from bayesd.model.forgetting import Period
from bayesd.model.settings import Span

SOLE_TENANT = ""
NEVER_FADED = (Period(0, 0.0, 0.0, None),)


class Example(Struct, array_like=True, gc=False):
    """A labeled event as it was learned, so that it can be taken back."""

    label: str
    features: dict[str, Any]
    weight: float
    time: float
    learned_at: int  # its tenant's number of events, this one included
    tenant: str = SOLE_TENANT
    generation: int = 0  # of the model when the event came


class TenantDelta(Struct, array_like=True, omit_defaults=True, gc=False):
    """A tenant's part in a delta. The delta's arrays have the first tenant's classes, then the second's, and so on."""

    name: str
    classes: list[str]  # an empty name keeps a free position
    events: int = 0
    time: float = 0.0  # of the newest event, in seconds; the statistics are faded up to it
    apart: int = 0  # how many events came up to the last that taught no combination
    sample_weight: float | None = None  # summed over the events, with no fading, where that isn't 1 each
    scale: float = 1.0  # of its counts
    periods: Sequence[Period] = ()  # of a whole model, unless it always had the delta's half-life


class Tenant(Struct, gc=False):
    """Its statistics are in the model's stores, under its number and its classes' rows. Both count from 1."""

    name: str
    number: int
    classes: list[str] = []  # by position; a free one is empty
    rows: list[int] = []
    positions: dict[str, int] = {}
    free: Sequence[int] = ()
    events: int = 0
    apart: int = 0  # the events up to this one taught no combinations or co-moments
    sample_weight: float = 0.0
    time: float = 0.0
    periods: Sequence[Period] = NEVER_FADED
    reserve: dict[str, list[Example]] = {}

    @property
    def mean_sample_weight(self) -> float:
        return self.sample_weight / self.events if self.sample_weight else 1.0

    def row(self, label: str) -> int:
        """0 if it has no such class."""
        position = self.positions.get(label)
        return 0 if position is None else self.rows[position]

    def move_on(self, part: TenantDelta, half_life: Span | None) -> float:
        """Moves its clocks. Returns how often what it holds is halved or, if negative, how often the delta is."""
        self.periods = part.periods or forgetting.continued(self.periods, self.events, self.time, half_life)
        halvings = forgetting.halvings(half_life, part.events, part.time - self.time)
        self.time = max(self.time, part.time)
        self.apart = self.events + part.apart if part.apart else self.apart
        self.events += part.events
        self.sample_weight += part.events if part.sample_weight is None else part.sample_weight
        return halvings

    def as_delta(self, scale: float, half_life: Span | None) -> TenantDelta:
        sample_weight = None if self.sample_weight == self.events else self.sample_weight
        periods = self.periods if len(self.periods) > 1 or self.periods[0].half_life != half_life else ()
        return TenantDelta(
            self.name, list(self.classes), self.events, self.time, self.apart, sample_weight, scale, periods
        )


NOBODY = Tenant("", 0)  # stands for a tenant that the model doesn't have


class Placement(NamedTuple):
    """Where a delta's tenants and classes are in the model."""

    tenants: Ints  # their numbers
    widths: Ints  # how many of the classes each has
    positions: Ints  # each class's, among its tenant's
    rows: Ints

    @classmethod
    def of(cls, tenants: Sequence[Tenant]) -> Self:
        """With all their classes."""
        rows = [tenant.rows for tenant in tenants]
        numbers, widths = np.array([[tenant.number for tenant in tenants], list(map(len, rows))], np.int64)
        flat = np.fromiter(chain.from_iterable(rows), np.int64)
        return cls(numbers, widths, np.arange(len(flat)) - (widths.cumsum() - widths).repeat(widths), flat)

    def by_class(self, by_tenant: Floats) -> Floats:
        return by_tenant.repeat(self.widths)
