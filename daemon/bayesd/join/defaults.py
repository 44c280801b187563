"""When an event with no label is learned as the default.

All classes must be learned at the same pace, or the one that comes sooner looks too common. So the events are dealt
into lanes by their ids, and each lane waits as long as one quantile of the labels' delays. Quality and calibration
wait until an event has *settled*: until nearly all labels of its age have come.
"""

import math
import zlib
from itertools import islice
from typing import NamedTuple

import numpy as np

from bayesd.model.model import Model

LANE_BITS = 4
LANES = 1 << LANE_BITS
LANE_LEVELS = (np.arange(LANES) + 0.5) / LANES
SETTLED_SHARE = 0.98  # of labels
SETTLING_MARGIN = 1.25  # in case they come a little later than they did
TENANTS_SAMPLED = 200


class Ages(NamedTuple):
    """In seconds. They are infinite until the stream has shown how long labels take."""

    by_lane: list[float]  # at which its events are learned as the default
    settled: float


def lane_of(event_id: str) -> int:
    mixed = zlib.crc32(event_id.encode()) * 0x9E3779B1
    return (mixed >> (32 - LANE_BITS)) % LANES


def ages(model: Model, default: str | None) -> Ages:
    if not default or not model.delays:
        return Ages([math.inf] * LANES, math.inf)
    # Some of those that are learned will turn out not to be the default, so each lane waits that much longer.
    others = min(_share_of_others(model, default), 0.5)
    levels = LANE_LEVELS / (1 - others * (1 - LANE_LEVELS))
    *by_lane, settled = model.delays.quantiles(np.append(np.minimum(levels, SETTLED_SHARE), SETTLED_SHARE)).tolist()
    return Ages(by_lane, settled * SETTLING_MARGIN)


def _share_of_others(model: Model, default: str) -> float:
    """Of the model's weight, that of the classes beside the default."""
    of_default = total = 0.0
    for tenant in islice(model.tenants.values(), TENANTS_SAMPLED):
        total += float(tenant.class_weights.sum())
        of_default += tenant.weights_by_class().get(default, 0.0)
    return 1 - of_default / total if of_default else 0.0
