"""Prometheus instruments that take a batch at a time and keep their series bounded."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from bayesd.numeric.arrays import Floats

PREFIX = "bayesd_"
MOST_CLASSES = 100
OTHER_CLASSES = "(other)"


class Collected(Collector):
    """Metrics that are worked out when scraped."""

    def __init__(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self._collect = collect

    def collect(self) -> Iterable[Metric]:
        return self._collect()


class BatchHistogram(Collector):
    def __init__(self, name: str, help_text: str, bounds: Sequence[float]) -> None:
        self._name = PREFIX + name
        self._help = help_text
        self._bounds = np.array(bounds, np.float64)
        self._state = np.zeros(len(bounds) + 1), 0.0

    def observe(self, values: Floats, weight: float = 1.0) -> None:
        counts, total = self._state
        added = np.bincount(self._bounds.searchsorted(values), minlength=len(counts))
        self._state = (counts + added * weight, total + float(values.sum()) * weight)  # a scrape sees both or neither

    def observe_one(self, value: float) -> None:
        counts, total = self._state
        counts = counts.copy()
        counts[self._bounds.searchsorted(value)] += 1
        self._state = (counts, total + value)

    def collect(self) -> Iterator[Metric]:
        counts, total = self._state
        buckets = list(zip(map(floatToGoString, [*self._bounds, np.inf]), counts.cumsum().round().tolist()))
        yield HistogramMetricFamily(self._name, self._help, buckets, total)


class Instruments:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._classes: set[str] = set()
        self._by_class: list[Counter] = []

    def counter(self, name: str, help_text: str, label: str | None = None, values: Iterable[str] = ()) -> Counter:
        counter = Counter(PREFIX + name, help_text, [label] if label else [], registry=self.registry)
        for value in values:
            counter.labels(value)
        if label == "class":
            self._by_class.append(counter)
        return counter

    def gauge(self, name: str, help_text: str, *labels: str, read: Callable[[], float] | None = None) -> Gauge:
        gauge = Gauge(PREFIX + name, help_text, labels, registry=self.registry)
        if read:
            gauge.set_function(read)
        return gauge

    def histogram(self, name: str, help_text: str, bounds: Sequence[float]) -> BatchHistogram:
        self.registry.register(histogram := BatchHistogram(name, help_text, bounds))
        return histogram

    @property
    def classes(self) -> set[str]:
        """Those that have series of their own."""
        return set(self._classes)

    def drop_class(self, name: str) -> None:
        self._classes.remove(name)
        for counter in self._by_class:
            counter.remove(name)

    def add_by_class(self, counter: Counter, counts: Mapping[str, int]) -> None:
        """The first classes met get series of their own, in every counter at once."""
        others = 0
        for name, count in counts.items():
            if name not in self._classes and len(self._classes) < MOST_CLASSES:
                self._classes.add(name)
                for each in self._by_class:
                    each.labels(name)
            if name in self._classes:
                counter.labels(name).inc(count)
            else:
                others += count
        add(counter, {OTHER_CLASSES: others})


def add(counter: Counter, counts: Mapping[str, float]) -> None:
    for value, count in counts.items():
        if count:
            counter.labels(value).inc(count)
