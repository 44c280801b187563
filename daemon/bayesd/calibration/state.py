"""What a tenant's calibration has learned. A change to it has the same form, and is added to it."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from bayesd.calibration.loss import Loss
from bayesd.features.examples import Example
from bayesd.numeric.arrays import Floats


class Calibration(Struct, array_like=True, omit_defaults=True):
    """It never changes. Adding to it gives another."""

    loss: Loss | None = None
    corrected_share: float = 0.0  # of the labels behind the loss, those that have since been corrected
    # By class, a few examples from long runs of one label. They are never in a snapshot or an export.
    reserve: dict[str, list[Example]] = {}
    reserve_size: int = 0  # for each class. The newest are kept.

    def __add__(self, later: "Calibration") -> "Calibration":
        loss = self.loss + later.loss if self.loss and later.loss else self.loss or later.loss
        corrected_share = self.corrected_share * (later.loss.keep if later.loss else 1) + later.corrected_share
        reserve = dict(self.reserve)
        for label, examples in later.reserve.items():
            reserve[label] = [*reserve.get(label, ()), *examples][-later.reserve_size :]
        return Calibration(loss, corrected_share, reserve, later.reserve_size or self.reserve_size)

    def without_reserve(self) -> "Calibration":
        return Calibration(self.loss, self.corrected_share)

    def is_sound(self) -> bool:
        """Of one in an export."""
        return not self.reserve and 0 <= self.corrected_share < 1e30 and (not self.loss or self.loss.is_sound())


class Learned(Protocol):
    """What the calibrator needs to know of a tenant's model."""

    name: str
    events: int  # that it has ever learned
    held_events: float  # that it rests on, after fading and corrections
    class_weights: Floats
    calibration: Calibration

    @property
    def class_indexes(self) -> Mapping[str, int]: ...

    @property
    def mean_event_weight(self) -> float: ...


def class_size(tenant: Learned, label: str) -> float:
    """How many events the model holds of a class."""
    index = tenant.class_indexes.get(label)
    return 0.0 if index is None else float(tenant.class_weights[index]) / tenant.mean_event_weight
