"""The service's metrics. Work is counted only once it is committed."""

import os
import platform
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version

import numpy as np
from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from bayesd.clock import Clock, Every
from bayesd.config.schema import Config
from bayesd.engine.batch import Batch, Result
from bayesd.engine.drift import DriftMonitor
from bayesd.events.encode import ABSTENTIONS
from bayesd.events.messages import REASONS
from bayesd.join.matcher import EVENT_OUTCOMES, LABEL_OUTCOMES
from bayesd.modellog.ledger import Ledger
from bayesd.service.monitoring.instruments import PREFIX, Collected, Instruments, add
from bayesd.service.monitoring.quality_metrics import QualityMetrics
from bayesd.service.monitoring.status import Status
from bayesd.statistics.catalog import TableName

OUTCOMES = ("learned", "predicted", "dead_letter", "tombstone")
LATENCIES = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
REQUEST_LATENCIES = (0.00025, 0.0005, 0.001, 0.0025, *LATENCIES[:8])
STATUSES = ("200", "400", "401", "413", "422", "503")
LATENCY_SAMPLE = 32  # events of each batch
FEW_TENANTS, COUNT_TABLES_SECONDS = 1000, 60  # with more tenants, their terms aren't counted at every scrape
DELAYS = (1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 90 * 86400)


class Metrics:
    def __init__(
        self,
        config: Config,
        status: Status,
        clock: Clock,
        drift: DriftMonitor,
        ledger: Callable[[], Ledger],
        pending: Callable[[], int],
    ) -> None:
        self._ledger = ledger
        self._features = config.features
        self._clock = clock
        self._generation = 0
        self._table_sizes: dict[TableName, int] = {}
        self._count_tables = Every(COUNT_TABLES_SECONDS, clock)
        self._make = make = Instruments()
        self.registry = make.registry
        ProcessCollector(registry=make.registry)
        build = {
            "version": version("bayesd"),
            "revision": os.environ.get("BAYESD_REVISION", "unknown"),
            "branch": os.environ.get("BAYESD_BRANCH", "unknown"),
            "python": platform.python_version(),
            "client": config.kafka.client,
        }
        make.gauge("build_info", "Always 1.", *build).labels(**build).set(1)
        make.gauge("ready", "1 while this replica is predicting.", read=lambda: not status.not_ready())
        make.gauge("failed_commits", "Commits that have failed in a row.", read=lambda: status.failed_commits)
        self._partitions = make.gauge("assigned_partitions", "Partitions that this replica reads.")
        self.recoveries = make.counter("recoveries_total", "Failures after which it resumed from the model log.")
        self.reloaded = make.gauge("config_last_reload_successful", "0 if the last SIGHUP found an invalid config.")
        self.reloaded.set(1)

        self._events = make.counter("events_total", "Events by what became of them.", "outcome", OUTCOMES)
        self._dead_letters = make.counter("dead_letters_total", "Dead letters by cause.", "reason", REASONS)
        self._predictions = make.counter("predictions_total", "Predictions by their label.", "class")
        self._abstentions = make.counter("abstentions_total", "Predictions with no label.", "reason", ABSTENTIONS)
        self._labels = make.counter("labels_total", "Labels learned.", "class")
        self._batches = make.histogram("batch_duration_seconds", "From a poll's end to its commit.", LATENCIES)
        self._latency = make.histogram(
            "event_latency_seconds", "From an event's Kafka timestamp to its commit; sampled.", (*LATENCIES, 60, 600)
        )
        self._committed = make.gauge("last_commit_timestamp_seconds", "When this replica last committed, or started.")
        self._committed.set(clock.now())
        self._lag = make.gauge("consumer_lag_records", "Offsets still to read in this replica's partitions.", "topic")
        self.held_back = make.gauge(
            "held_back_partitions", "Inputs that wait behind their producer's open transaction."
        )
        self._log_lag = make.gauge("model_log_lag_records", "Offsets of the model log still to apply.")
        self.report_lag(dict.fromkeys(config.plan().consumed, 0), 0, 0)

        self._late = make.counter("late_labels_total", "Late labels by result.", "result", LABEL_OUTCOMES)
        self._joined = make.counter(
            "join_events_total", "Events that left the join oddly or unlabeled.", "result", EVENT_OUTCOMES
        )
        self._delay = make.histogram("label_delay_seconds", "From an event to its first late label.", DELAYS)
        make.gauge("pending_events", "Events held for a late label or a correction.", read=pending)

        self.waiting_labels = make.gauge("waiting_labels", "Late labels whose event hasn't come.")

        self._requests = make.counter("api_requests_total", "HTTP requests by their status.", "code", STATUSES)
        self.closed_connections = make.counter(
            "api_connections_closed_total", "HTTP connections that were closed to make room for others."
        )
        self._answered = make.counter("api_predictions_total", "Predictions given over HTTP.")
        self._request_seconds = make.histogram(
            "api_request_duration_seconds", "From a request's headers to its answer.", REQUEST_LATENCIES
        )

        self._quality = QualityMetrics(make, drift)
        make.registry.register(Collected(self._collect_model))

    def report_lag(self, by_topic: Mapping[str, int], model_log: int, partitions: int) -> None:
        self._partitions.set(partitions)
        for topic, lag in by_topic.items():
            self._lag.labels(topic).set(lag)
        self._log_lag.set(model_log)

    def drop_forgotten_classes(self) -> None:
        """After an erasure or an import, the series of the classes that no tenant has any more."""
        model = self._ledger().model
        if model.generation != self._generation:
            self._generation = model.generation
            gone = self._make.classes.difference(*(tenant.classes for tenant in model.tenants.values()))
            for name in gone:
                self._make.drop_class(name)

    def count(self, batch: Batch, result: Result, seconds: float) -> None:
        predicted = sum(len(predictions.labels) for predictions in result.predictions)
        add(
            self._events,
            dict(zip(OUTCOMES, (result.learned.total(), predicted, len(result.rejects), batch.tombstones))),
        )
        add(self._dead_letters, Counter(reject.reason for reject in result.rejects))
        for predictions in result.predictions:
            add(self._abstentions, predictions.reasons.counts())
            self._make.add_by_class(self._predictions, predictions.labels.counts())
        self._make.add_by_class(self._labels, result.learned)
        for tested in result.tested:
            self._quality.count(tested)
        if outcomes := result.join_outcomes:
            add(self._late, {outcome: outcomes[outcome] for outcome in LABEL_OUTCOMES})
            add(self._joined, {outcome: outcomes[outcome] for outcome in EVENT_OUTCOMES})
            self._delay.observe(np.array(result.label_delays))
        now = self._clock.now()
        size = len(batch.messages)
        self._committed.set(now)
        self._batches.observe_one(seconds)
        sample = batch.messages.take(range(0, size, size // LATENCY_SAMPLE + 1))
        if stamps := [stamp for stamp in sample.timestamps() if stamp > 0]:
            self._latency.observe(np.maximum(now - np.array(stamps) / 1000, 0), size / len(stamps))

    def count_request(self, status: int, predictions: int, seconds: float) -> None:
        self._requests.labels(status).inc()
        self._answered.inc(predictions)
        self._request_seconds.observe_one(seconds)

    def _collect_model(self) -> Iterator[Metric]:
        ledger = self._ledger()
        model = ledger.model
        snapshots = ledger.snapshots
        gauges = {
            "model_version": ("The model log's offset at the last change.", model.version),
            "model_events": ("Labeled events that the model has learned, from all replicas.", model.events),
            "model_classes": ("Classes in the model, over all tenants.", model.classes),
            "model_tenants": ("Tenants in the model.", len(model.tenants)),
            "model_memory_bytes": ("Estimated size.", model.size.total),
            "last_snapshot_timestamp_seconds": (
                "When the newest snapshot was written.",
                snapshots[-1].time if snapshots else 0,
            ),
        }
        for name, (help_text, value) in gauges.items():
            yield GaugeMetricFamily(PREFIX + name, help_text, value)
        terms = GaugeMetricFamily(f"{PREFIX}model_terms", "Terms, categories or buckets held.", labels=["feature"])
        evictions = CounterMetricFamily(
            f"{PREFIX}model_evictions", "Terms dropped at the memory cap.", labels=["feature"]
        )
        if len(model.tenants) <= FEW_TENANTS or self._count_tables.is_due():
            self._table_sizes = model.table_sizes()
        held = Counter[str]()
        dropped = Counter[str]()
        for table_id, table in model.catalog.by_id.items():
            held[table.name.feature] += self._table_sizes.get(table.name, 0)
            dropped[table.name.feature] += model.evictions[table_id]
        for name in self._features:
            terms.add_metric([name], held[name])
            evictions.add_metric([name], dropped[name])
        yield from (terms, evictions)
