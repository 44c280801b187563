"""The one door to all that watches a replica: its metrics, its drift alarms and its warnings."""

from collections.abc import Callable, Mapping

from bayesd.clock import Clock
from bayesd.config.schema import Config
from bayesd.engine.batch import Batch, Result
from bayesd.engine.drift import DriftMonitor
from bayesd.modellog.ledger import Ledger
from bayesd.service.monitoring.metrics import Metrics
from bayesd.service.monitoring.notices import Notices
from bayesd.service.monitoring.status import Status
from bayesd.transport.base import Offsets


class Monitors:
    """They see a batch only once it is committed, so an aborted one leaves no trace."""

    def __init__(
        self, config: Config, status: Status, clock: Clock, ledger: Callable[[], Ledger], pending: Callable[[], int]
    ) -> None:
        self._ledger = ledger
        self._drift = DriftMonitor(config.features)
        self._notices = Notices(clock)
        self.metrics = Metrics(config, status, clock, self._drift, ledger, pending)

    def see_commit(self, batch: Batch, result: Result, seconds: float) -> None:
        self._drift.see(result)
        self.metrics.count(batch, result, seconds)
        self._notices.see_rejects(result.rejects)
        self._notices.absences.see(batch.events)
        self._notices.see_classes(result.new_classes, self._ledger().model)

    def see_waiting_labels(self, count: int, is_caught_up: bool) -> None:
        self.metrics.waiting_labels.set(count)
        if is_caught_up:  # in a backlog, their events may only be unread
            self._notices.see_waiting_labels(count)

    def see_held_back(self, offsets: Offsets) -> None:
        self.metrics.held_back.set(len(offsets))
        self._notices.see_held_back(offsets)

    def review(self, config: Config, lags: Mapping[str, int], log_lag: int, partitions: int) -> None:
        self.metrics.report_lag(lags, log_lag, partitions)
        self.metrics.drop_forgotten_classes()
        self._notices.review(config, self._drift, self._ledger().model)
