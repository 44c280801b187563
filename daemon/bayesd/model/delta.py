from typing import Any

from msgspec import Struct, field

from bayesd.model.arrays import Floats
from bayesd.model.calibration import Calibration
from bayesd.model.comoments import Comoments
from bayesd.model.counts import Counts
from bayesd.model.delays import Delays
from bayesd.model.forgetting import Period
from bayesd.model.format1 import OldCounts, OldMoments, upgraded
from bayesd.model.layout import Slot
from bayesd.model.moments import Moments
from bayesd.model.settings import Span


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
    events: int
    time: float  # of the newest event, in seconds; the statistics are faded up to it
    half_life: Span | None = None
    counts: list[Counts] = []
    moments: Moments | None = None
    comoments: list[Comoments] = []
    calibration: Calibration | None = field(name="trust", default=None)
    undo: bool = False
    sample_weight: float | None = None  # summed over the events, with no fading, where that isn't 1 each
    apart: int | None = None  # how many events came up to the last that taught no combination; all, in format 1
    delays: Delays | None = None
    periods: list[Period] = []  # of a whole model whose half-life was changed
    reserve: Reserve | None = None  # never in a snapshot or an export
    format_1: dict[Slot, OldCounts | OldMoments] | None = field(name="tables", default=None)

    def __post_init__(self) -> None:
        if self.format_1:
            try:
                (self.counts, self.moments), self.format_1 = upgraded(self.format_1), None
            except IndexError as error:
                raise ValueError(str(error)) from None
