"""Learns how far to trust each column of evidence, so that the probabilities are right.

`Weighting` says what weights there are. A `Calibrator` learns them from events that were scored before they were
learned. What it has learned is a `Calibration`, which travels in deltas and is part of each tenant's model.
"""

from bayesd.calibration.calibrator import Calibrator, HeldOut
from bayesd.calibration.state import Calibration
from bayesd.calibration.weighting import Weighting, Weightings, Weights

__all__ = ["Calibration", "Calibrator", "HeldOut", "Weighting", "Weightings", "Weights"]
