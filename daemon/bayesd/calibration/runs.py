"""Long runs of one label, as in a sorted export or a topic that is keyed by label.

Such a run would teach only that its class always wins. So a sample of its events goes into the tenant's *reserve*
instead, which all replicas share, and the weights are fitted afresh on the reserve's classes together.
"""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from bayesd.calibration.state import Calibration, Learned, class_size
from bayesd.features.examples import Example
from bayesd.numeric.arrays import TINY, Floats, Ints
from bayesd.numeric.coded import Coded
from bayesd.numeric.compiled import kernel

RUN_SHARE = 0.1  # of its class, that a run must hold
RUN_SURPRISE = 16  # nats: one chance in nine million
RESERVED_SHARE = 0.6  # of a class at most
RESERVE_BYTES = 1 << 20
GOLDEN_FRACTION = 0.6180339887498949  # its multiples are spread evenly between 0 and 1
REFIT_GROWTH, REFIT_BATCH = 1.03, 200  # the weights are fitted again after either


class Run(NamedTuple):
    label: str = ""
    length: int = 0
    is_long: bool = False  # this run, or another among the last labels


def follow(run: Run, tenant: Learned, labels: Coded) -> Run:
    """The run that these labels end in. A long one holds much of its class, and is too long to be chance."""
    # Sizes are as if nothing had faded. Otherwise, under a short half-life, any spell of one label would count.
    unfaded = tenant.events / max(tenant.held_events, TINY)
    sizes = np.array([class_size(tenant, label) * unfaded for label in labels.distinct])
    so_far = run.length if labels.value(0) == run.label else 0
    length, is_long = _measure_runs(labels.codes, so_far, sizes, tenant.events + len(labels))
    return Run(labels.value(-1), length, is_long)


@kernel
def _measure_runs(classes: Ints, so_far: int, sizes: Floats, total: int) -> tuple[int, bool]:
    """The last run's length, and whether any is long. It adds these events to the classes' `sizes`."""
    for label in classes:
        sizes[label] += 1
    length = so_far
    is_long = False
    for at, label in enumerate(classes):
        length = 1 if at and label != classes[at - 1] else length + 1
        if length >= RUN_SHARE * sizes[label]:
            share = sizes[label] / total
            is_long |= length * -math.log(share) > RUN_SURPRISE or share > 1 - 1e-9
    return length, is_long


def choose_for_reserve(tenant: Learned, labels: Coded, per_class: int) -> Ints:
    """Of the events that the tenant has just learned. As in reservoir sampling, a larger class gives fewer."""
    sizes = np.array([max(class_size(tenant, label), 1) for label in labels.distinct])
    rates = np.minimum(per_class / sizes, RESERVED_SHARE)
    numbers = np.arange(tenant.events - len(labels), tenant.events) + 1
    chosen: Ints = (numbers * GOLDEN_FRACTION % 1 < rates[labels.codes]).nonzero()[0]
    return chosen


def to_reserve(examples: list[Example], per_class: int, class_count: int) -> Calibration:
    """Fewer are kept if they are large."""
    if not examples:
        return Calibration()
    mean_bytes = sum(len(str(example.features)) for example in examples) / len(examples)
    per_class = max(min(per_class, int(RESERVE_BYTES / mean_bytes / class_count)), 1)
    by_class: dict[str, list[Example]] = {}
    for example in examples:
        by_class.setdefault(example.label, []).append(example)
    spread = {label: own[:: math.ceil(len(own) / per_class)] for label, own in by_class.items()}
    return Calibration(reserve=spread, reserve_size=per_class)


def is_refit_due(events: int, just_learned: int) -> bool:
    return just_learned >= REFIT_BATCH or _growth_step(events) > _growth_step(events - just_learned)


def examples_in(reserve: dict[str, list[Example]], tenant: Learned) -> list[Example]:
    return list(chain.from_iterable(reserve.get(label, ()) for label in tenant.class_indexes))


def _growth_step(events: int) -> int:
    return int(math.log(events + 1, REFIT_GROWTH))
