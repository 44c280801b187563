from msgspec import Struct

from bayesd.model.arrays import Floats
from bayesd.model.calibration import Calibration
from bayesd.model.comoments import Comoments
from bayesd.model.counts import Counts
from bayesd.model.delays import Delays
from bayesd.model.moments import Moments
from bayesd.model.settings import Span
from bayesd.model.tenants import Example, TenantDelta


class Reserve(Struct, array_like=True):
    """A few examples of each class, to calibrate on when labels don't come mixed."""

    examples: list[Example]
    per_class: list[int]  # by the delta's tenants; the newest are kept


class Delta(Struct, array_like=True, omit_defaults=True):
    """The statistics of some events. A whole model is stored as deltas, to be merged into an empty model.

    It carries its own clocks and half-life, so merging gives the same result on any replica at any time.
    """

    tenants: list[TenantDelta]
    class_totals: Floats
    half_life: Span | None = None
    counts: list[Counts] = []
    calibrations: list[Calibration] = []
    room: int | None = None  # in bytes, for all tenants' counts
    moments: Moments | None = None
    comoments: list[Comoments] = []
    undo: bool = False
    delays: Delays | None = None
    reserve: Reserve | None = None  # never in a snapshot or an export

    @property
    def events(self) -> int:
        return sum(tenant.events for tenant in self.tenants)
