"""A look at a file before its backtest: in what order to take its lines, and whether a feature is a leak."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesd.config.schema import Config
from bayesd.engine.batch import Batch
from bayesd.engine.decoders import LineDecoder
from bayesd.events.files import take_lines
from bayesd.events.spool import Spool
from bayesd.reports.doubts import gives_away, is_sorted, leak_warning

LINES_SURVEYED = 20_000
TOLERATED_LATENESS = 0.001  # of the file's span, on average
SORTED = "the file is sorted by label, which would flatter the model, so it was shuffled for these figures"
UNORDERED = "the file isn't in the order of fields.time, so it was put in that order for these figures"


class Sample(NamedTuple):
    labels: list[str]
    columns: dict[str, list[object]]
    is_out_of_order: bool
    has_late_labels: bool  # which must stay behind their events


def survey(config: Config, spool: Spool) -> tuple[Sequence[int], list[str]]:
    order: Sequence[int] = range(len(spool))
    sample = _sample(config, spool, order)
    warnings = []
    if sample.is_out_of_order and not sample.has_late_labels and (by_time := _by_time(config, spool)):
        order = by_time
        warnings = [UNORDERED]
        sample = _sample(config, spool, order)
    if is_sorted(sample.labels) and not sample.has_late_labels:
        order = np.random.default_rng(0).permutation(len(spool)).tolist()
        warnings = [SORTED]
    for name, column in sample.columns.items():
        if gives_away(column, sample.labels, config.features[name].kind == "number"):
            warnings.append(leak_warning(config.feature_paths()[name]))
    return order, warnings


def _sample(config: Config, spool: Spool, order: Sequence[int]) -> Sample:
    labels: list[str] = []
    columns: dict[str, list[object]] = {name: [] for name, each in config.features.items() if each.kind != "time"}
    times = np.zeros(0)
    has_late_labels = False
    for batch in _batches(config, spool, order[:: len(order) // LINES_SURVEYED + 1]):
        has_late_labels |= bool(batch.labels)
        times = np.append(times, batch.events.times if config.fields.time else [])
        if len(events := batch.events.take(batch.events.labeled.nonzero()[0])):
            labels += events.labels.tolist()
            values = events.features.lists()
            for name, column in columns.items():
                column += (hash(each) if isinstance(each, str) else each for each in values[name])
    times = times[times > 0]
    late = len(times) and (np.maximum.accumulate(times) - times).mean() > TOLERATED_LATENESS * np.ptp(times)
    return Sample(labels, columns, bool(late), has_late_labels)


def _by_time(config: Config, spool: Spool) -> list[int] | None:
    times = np.zeros(len(spool))
    start = 0
    for batch in _batches(config, spool, range(len(spool))):
        if batch.labels:  # which the sample missed
            return None
        times[start + batch.events.rows] = batch.events.times
        start += len(batch.messages)
    return list(times.argsort(kind="stable").tolist())


def _batches(config: Config, spool: Spool, order: Sequence[int]) -> Iterator[Batch]:
    lines = spool.read(order)
    decoder = LineDecoder(config)
    while some := take_lines(lines, LINES_SURVEYED):
        yield decoder.decode(some, time.time())
