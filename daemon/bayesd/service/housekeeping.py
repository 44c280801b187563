"""What a replica does every few seconds, between batches."""

import logging
import time

from bayesd.errors import UserError
from bayesd.modellog.marks import trim_point
from bayesd.service.session import Session
from bayesd.service.state import State
from bayesd.transport.base import Partition

log = logging.getLogger(__name__)

EVERY_SECONDS = 2


class Housekeeping:
    def __init__(self, state: State, session: Session) -> None:
        self._state, self._session = state, session
        self._trimmed: dict[Partition, int] = {}
        self._may_trim = True
        self._due = 0.0

    def run_if_due(self, assigned: list[Partition]) -> None:
        """Its requests are also how a silent broker is noticed."""
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + EVERY_SECONDS
        state, session, now = self._state, self._session, time.time()
        ledger, plan = state.tail.ledger, session.plan
        ends = session.cluster.offsets([*session.refresh_topics(), state.tail.partition], "latest")
        lags = dict.fromkeys(plan.consumed, 0)
        for partition in assigned:
            lags[partition.topic] += max(ends.get(partition, 0) - ledger.cursor(partition).offset, 0)
        state.metrics.report_lag(lags, max(ends[state.tail.partition] - state.tail.position, 0))
        input_ends = {partition: end for partition, end in ends.items() if partition.topic in plan.inputs}
        state.joining.set_horizon(ledger, input_ends, now, session.cluster)
        state.notices.review(state.pipeline.engine, ledger.model)

        obsolete = {
            partition: ledger.cursor(partition).closed for partition in assigned if partition.topic == plan.join
        }
        if Partition(plan.events[0], 0) in assigned:  # the group's choice of one replica to tend the log
            if state.snapshotter.is_due(now):
                state.snapshotter.start(session.appender_outside_transactions)
            obsolete[state.tail.partition] = trim_point(ledger.snapshots, state.config.model.history, now)
        self._trim({each: offset for each, offset in obsolete.items() if offset > self._trimmed.get(each, 0)})

    def _trim(self, obsolete: dict[Partition, int]) -> None:
        if obsolete and self._may_trim:
            try:
                self._session.cluster.delete_before(obsolete)
            except UserError as error:
                self._may_trim = False
                log.warning("the topics will grow without bound: %s", error)
            self._trimmed |= obsolete
