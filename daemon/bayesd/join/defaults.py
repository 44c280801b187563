"""When an event with no label is learned as the default.

All classes must be learned at the same pace, or the one that comes sooner looks too common. So the events are dealt
into lanes by their ids, and each lane waits as long as one quantile of the labels' delays. Quality and calibration
wait until an event has *settled*: until nearly all labels of its age have come. Each tenant has delays of its own.
"""

import math
import zlib
from typing import NamedTuple

import numpy as np

from bayesd.model.model import Model

LANE_BITS = 4
LANES = 1 << LANE_BITS
LANE_LEVELS = (np.arange(LANES) + 0.5) / LANES
SETTLED_SHARE = 0.98  # of labels
SETTLING_MARGIN = 1.25  # in case they come a little later than they did


class Ages(NamedTuple):
    """In seconds. They are infinite until the stream has shown how long labels take."""

    by_lane: list[float]  # at which its events are learned as the default
    settled: float


def lane_of(event_id: str) -> int:
    mixed = zlib.crc32(event_id.encode()) * 0x9E3779B1
    return (mixed >> (32 - LANE_BITS)) % LANES


def ages(model: Model, tenant: str, default: str) -> Ages:
    delays = model.delays_of(tenant)
    if not delays:
        return Ages([math.inf] * LANES, math.inf)
    # Some of those that are learned will turn out not to be the default, so each lane waits that much longer.
    others = min(_share_of_others(model.class_weights(tenant), default), 0.5)
    levels = LANE_LEVELS / (1 - others * (1 - LANE_LEVELS))
    *by_lane, settled = delays.quantiles(np.append(np.minimum(levels, SETTLED_SHARE), SETTLED_SHARE)).tolist()
    return Ages(by_lane, settled * SETTLING_MARGIN)


def _share_of_others(class_weights: dict[str, float], default: str) -> float:
    """Of a tenant's weight, that of the classes beside the default."""
    return 1 - class_weights[default] / sum(class_weights.values()) if default in class_weights else 0.0
