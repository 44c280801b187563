from typing import Any

from msgspec import Struct, field

from bayesd.model.arrays import Floats
from bayesd.model.calibration import Calibration
from bayesd.model.counts import Counts
from bayesd.model.delays import Delays
from bayesd.model.forgetting import Period
from bayesd.model.moments import Moments
from bayesd.model.settings import Span

# A feature's name, what is counted of it (its basis), and one of its tables. Unlike statistics never share one.
Slot = tuple[str, str, str]


class Example(Struct, array_like=True, gc=False):
    """A labeled event as it was learned, so that it can be taken back."""

    label: str
    features: dict[str, Any]
    weight: float
    time: float
    learned_at: int  # the model's number of events, this one included


class Reserve(Struct, array_like=True):
    """A few examples of each class, to calibrate on when labels don't come mixed."""

    examples: list[Example]
    per_class: int  # the newest are kept


class Delta(Struct, omit_defaults=True):
    """The statistics of some events. A whole model is stored as one delta, to be merged into an empty model.

    It carries its own clock and half-life, so merging gives the same result on any replica at any time.
    """

    classes: list[str]
    class_totals: Floats = field(name="weights")
    tables: dict[Slot, Counts | Moments]
    events: int
    time: float  # of the newest event, in seconds; the statistics are faded up to it
    half_life: Span | None = None
    calibration: Calibration | None = field(name="trust", default=None)
    undo: bool = False
    sample_weight: float | None = None  # summed over the events, with no fading, where that isn't 1 each
    delays: Delays | None = None
    periods: list[Period] = []  # of a whole model whose half-life was changed
    reserve: Reserve | None = None  # never in a snapshot or an export
