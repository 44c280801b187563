from msgspec import Struct

from bayesd.model.arrays import Floats
from bayesd.model.counts import Counts
from bayesd.model.moments import Moments
from bayesd.model.settings import Span
from bayesd.model.trust import Trust

# A feature's name, what is counted of it (its basis), and one of its tables. Unlike statistics never share one.
Slot = tuple[str, str, str]


class Delta(Struct, omit_defaults=True):
    """The statistics of some events. A whole model is the delta that turns an empty model into it.

    It carries its own clock and half-life, so merging gives the same result on any replica at any time.
    """

    classes: list[str]
    weights: Floats
    tables: dict[Slot, Counts | Moments]
    events: int
    time: float  # of the newest event, in seconds; the statistics are faded up to it
    half_life: Span | None = None
    trust: Trust | None = None
    undo: bool = False
