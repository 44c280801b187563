"""Notices a long run of one label, as in a sorted export or a topic keyed by label."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayesd.events.events import Events
from bayesd.model.arrays import TINY, Flags, Floats, Ints, sum_by
from bayesd.model.bags import Bag
from bayesd.model.model import Model

RUN_SHARE = 0.1  # of its class
RUN_SURPRISE = 16  # nats: one chance in nine million

Runs = Mapping[str, tuple[str, int]]  # by tenant, the last label that a replica learned and how many times in a row


class Classes(NamedTuple):
    """The pairs of a tenant and a label that some events have."""

    of_events: Ints
    tenants: Ints  # as the events code them
    weights: Floats  # in the model
    counts: Ints  # among the events

    @classmethod
    def of(cls, model: Model, events: Events) -> "Classes":
        names, labels = list(map(model.tenant, events.tenants.distinct)), events.labels.distinct
        pairs = Bag.of(events.tenants.codes * len(labels) + events.labels.codes, np.array([len(events)]))
        tenants, codes = np.divmod(pairs.keys, len(labels))
        rows = [names[at].row(labels[code]) for at, code in zip(tenants.tolist(), codes.tolist())]
        return cls(pairs.ids.astype(np.int64), tenants, model.class_totals.take(rows), np.bincount(pairs.ids))


def follow_runs(model: Model, runs: Runs, labeled: Events) -> tuple[Runs, Flags]:
    """Their last runs; and by tenant, whether any run holds much of its class and is too long to be chance."""
    names, classes = labeled.tenants.distinct, Classes.of(model, labeled)
    order = labeled.tenants.codes.argsort(kind="stable")
    starts = np.diff(classes.of_events[order], prepend=-1).nonzero()[0]
    lengths, of_runs = np.diff(starts, append=len(order)), classes.of_events[order[starts]]
    tenants, codes, labels = classes.tenants[of_runs], labeled.labels.codes[order[starts]], labeled.labels.distinct
    firsts = np.diff(tenants, prepend=-1).nonzero()[0]
    earlier = (runs.get(name, ("", 0)) for name in names)
    lengths[firsts] += [
        length * (label == labels[code]) for (label, length), code in zip(earlier, codes[firsts].tolist())
    ]

    learned, weights = model.sizes(names)
    sizes = classes.weights * (learned / np.maximum(weights, TINY))[classes.tenants] + classes.counts
    shares = (sizes / (learned + np.bincount(labeled.tenants.codes))[classes.tenants])[of_runs]
    surprising = (lengths * -np.log(shares) > RUN_SURPRISE) | (shares > 1 - 1e-9)
    is_sorted = sum_by(tenants, surprising & (lengths >= RUN_SHARE * sizes[of_runs]), len(names)) > 0
    lasts = np.append(firsts[1:], len(starts)) - 1
    return dict(zip(names, zip(map(labels.__getitem__, codes[lasts].tolist()), lengths[lasts].tolist()))), is_sorted
