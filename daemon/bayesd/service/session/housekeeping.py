"""What a replica does every few seconds, between batches."""

import logging

from bayesd.clock import Clock, Every
from bayesd.config.schema import Config
from bayesd.errors import Unavailable, UserError
from bayesd.modellog.log import ModelLog
from bayesd.service.joining import Joining
from bayesd.service.monitoring.monitors import Monitors
from bayesd.service.session.session import Session
from bayesd.transport.base import Offsets, Partition

log = logging.getLogger(__name__)

EVERY_SECONDS = 2
HELD_BACK_SECONDS = 5  # before a transaction counts as holding an input back
TRIM_RETRY_SECONDS = 600


class Housekeeping:
    def __init__(
        self, config: Config, session: Session, model_log: ModelLog, joining: Joining, monitors: Monitors, clock: Clock
    ) -> None:
        self.caught_up = False
        self._config = config
        self._plan = config.plan()
        self._session = session
        self._cluster = session.cluster
        self._log = model_log
        self._joining = joining
        self._monitors = monitors
        self._clock = clock
        self._every = Every(EVERY_SECONDS, clock)
        self._trimmed: dict[Partition, int] = {}
        self._trim_from = 0.0
        self._waiting: dict[Partition, tuple[int, float]] = {}  # with a backlog: at which offset, and since when

    def run_if_due(self, assigned: list[Partition]) -> None:
        if self._every.is_due():
            self.run(assigned)

    def run(self, assigned: list[Partition]) -> None:
        """Its requests are also how a silent broker is noticed."""
        now = self._clock.now()
        ledger = self._log.ledger
        plan = self._plan
        ends = self._cluster.offsets([*self._session.refresh_topics(), self._log.partition], "latest")
        lags = dict.fromkeys(plan.consumed, 0)
        for partition in assigned:
            lags[partition.topic] += max(ends.get(partition, 0) - ledger.cursor(partition).offset, 0)
        self.caught_up = not any(lags.values())
        self._monitors.review(self._config, lags, max(ends[self._log.partition] - self._log.position, 0), len(assigned))
        self._monitors.see_held_back(self._held_back([each for each in assigned if each.topic in plan.inputs], ends))
        self._monitors.see_waiting_labels(self._joining.count_waiting_labels(), self.caught_up)
        self._joining.set_horizon(ledger, ends, now, self._cluster)

        obsolete = {each: ledger.cursor(each).closed for each in assigned if each.topic == plan.join}
        if Partition(plan.events[0], 0) in assigned:  # the group's choice of one replica to tend the log
            obsolete[self._log.partition] = self._log.maintain(self._config.model.history)
        self._trim({each: offset for each, offset in obsolete.items() if offset > self._trimmed.get(each, 0)})

    def _held_back(self, inputs: list[Partition], ends: Offsets) -> Offsets:
        """Those that are read up to another producer's open transaction, with where it begins."""
        now = self._clock.monotonic()
        before = self._waiting
        cursors = {each: self._log.ledger.cursor(each).offset for each in inputs}
        self._waiting = {}
        for partition, offset in cursors.items():
            if offset < ends.get(partition, 0):
                has_moved = partition not in before or before[partition][0] != offset
                self._waiting[partition] = (offset, now) if has_moved else before[partition]
        stuck = [each for each, (_, since) in self._waiting.items() if now - since >= HELD_BACK_SECONDS]
        return {each: at for each, at in self._cluster.stable_offsets(stuck).items() if at <= cursors[each]}

    def _trim(self, obsolete: dict[Partition, int]) -> None:
        """Nothing depends on it but disk space, so no failure of it stops the work."""
        if obsolete and self._clock.monotonic() >= self._trim_from:
            try:
                self._cluster.delete_before(obsolete)
                self._trimmed |= obsolete
            except (UserError, Unavailable) as error:
                self._trim_from = self._clock.monotonic() + TRIM_RETRY_SECONDS
                log.warning("the internal topics grow until they can be trimmed: %s", error)
