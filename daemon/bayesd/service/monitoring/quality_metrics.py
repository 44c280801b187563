"""How good the predictions are. All but the two recent gauges add up across replicas."""

from collections.abc import Iterator

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from bayesd.engine.drift import DriftMonitor
from bayesd.engine.quality import CALIBRATION_BINS, RECENT, Tested, calibration
from bayesd.numeric.arrays import Floats
from bayesd.service.monitoring.instruments import PREFIX, Collected, Instruments


class QualityMetrics:
    def __init__(self, make: Instruments, drift: DriftMonitor) -> None:
        self._make = make
        self._drift = drift
        self._actual = make.counter("scored_total", "Predictions checked against a label, by that label.", "class")
        self._predicted = make.counter("scored_as_total", "The same, by the label that was published.", "class")
        self._correct = make.counter("scored_correct_total", "Those where the two agree.", "class")
        self._abstained = make.counter("scored_abstained_total", "Those that were published with no label.")
        self._loss = make.counter("log_loss_total", "Sum of -ln p(label) over checked predictions.")
        self._calibration = np.zeros((3, CALIBRATION_BINS))
        self._recent: Floats = np.zeros((2, 0))
        make.gauge("recent_accuracy_ratio", f"Accuracy of the last {RECENT} checked.", read=lambda: self._mean(0))
        make.gauge("recent_log_loss", f"Log loss of the last {RECENT} checked.", read=lambda: self._mean(1))
        make.registry.register(Collected(self._collect))

    def count(self, tested: Tested) -> None:
        weights = tested.stands_for
        correct = tested.decided_correctly
        self._make.add_by_class(self._actual, tested.labels.counts(weights))
        self._make.add_by_class(self._predicted, tested.decided.counts(weights))
        self._make.add_by_class(self._correct, tested.labels.counts(weights * correct))
        self._abstained.inc(round(float(weights @ ~tested.decided.present())))
        self._loss.inc(float(weights @ tested.losses))
        self._calibration = self._calibration + calibration(tested.confidence, tested.correct, weights)
        newest = np.array([correct[-RECENT:], tested.losses[-RECENT:]])
        self._recent = np.concatenate([self._recent, newest], axis=1)[:, -RECENT:]

    def _mean(self, row: int) -> float:
        values = self._recent[row]
        return float(values.mean()) if len(values) else np.nan

    def _collect(self) -> Iterator[Metric]:
        parts = {
            "scored": "Checked predictions, by the tenth that their top probability is in.",
            "confidence": "Sum of their top probabilities.",
            "correct": "Those that were right.",
        }
        for (name, help_text), sums in zip(parts.items(), self._calibration):
            family = CounterMetricFamily(f"{PREFIX}calibration_{name}", help_text, labels=["bin"])
            for index, value in enumerate(sums):
                family.add_metric([f"{index / CALIBRATION_BINS:g}"], value)
            yield family
        labels = ["signal", "feature"]
        drifting = GaugeMetricFamily(
            f"{PREFIX}drifting", "1 while recent events differ from earlier ones.", labels=labels
        )
        alarms = CounterMetricFamily(f"{PREFIX}drift_alarms", "Times that a drift began.", labels=labels)
        for signal_name, signal in self._drift.signals.items():
            drifting.add_metric(signal_name, signal.drifting)
            alarms.add_metric(signal_name, signal.alarms)
        yield from (drifting, alarms)
