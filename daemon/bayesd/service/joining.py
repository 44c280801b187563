"""The join's second stage on this replica: a store for each join partition that it owns."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from bayesd.config.schema import Config
from bayesd.engine.engine import Engine
from bayesd.engine.join.matcher import Matcher
from bayesd.engine.join.records import JoinRecord, bundle_notes, decode_record
from bayesd.engine.join.store import JoinStore
from bayesd.errors import UserError
from bayesd.events.messages import Message, Messages
from bayesd.model.codec import Damaged
from bayesd.modellog.ledger import Ledger
from bayesd.service.pipeline import Work
from bayesd.transport.base import Client, Offsets, Partition
from bayesd.transport.cluster import Cluster
from bayesd.transport.scan import scan

log = logging.getLogger(__name__)

CACHE_BYTES = 256 << 20


class Horizon(NamedTuple):
    """Every label that reached Kafka before `time` is in the join topic before these offsets."""

    time: float
    offsets: Offsets


class Joining:
    """Outlives the clients, so a reconnection rebuilds nothing."""

    def __init__(self, config: Config, keep_going: Callable[[], None]) -> None:
        self._config = config
        self._topic = config.plan().join
        self._keep_going = keep_going
        self._stores: dict[Partition, JoinStore] = {}
        self._watermark = 0.0
        self._horizon: Horizon | None = None
        self._topic_id = ""

    @property
    def pending(self) -> int:
        return sum(store.extent.events for store in list(self._stores.values()))

    def newly_closed(self) -> dict[Partition, int]:
        stores = self._stores.items()
        return {
            partition: store.extent.closed
            for partition, store in stores
            if store.extent.closed > store.committed.closed
        }

    def take_over(self, assigned: list[Partition], ledger: Ledger, cluster: Cluster, client: Client) -> None:
        owned = [partition for partition in assigned if partition.topic == self._topic]
        topic_id = ledger.inputs[self._topic].topic_id if owned else ""
        for partition in list(self._stores):
            if partition not in owned or topic_id != self._topic_id:
                self._stores.pop(partition).close()
        self._topic_id, self._watermark, self._horizon = topic_id, 0.0, None
        if not owned:
            return
        started, ends = time.monotonic(), cluster.offsets(owned, "latest")
        with closing(client.reader()) as reader:
            for partition in owned:
                if partition not in self._stores:
                    self._stores[partition] = JoinStore(CACHE_BYTES // ledger.inputs[self._topic].first_size)
                store, cursor = self._stores[partition], ledger.cursor(partition)
                if store.extent.cursor < cursor.offset:
                    start = max(store.extent.cursor, cursor.closed)
                    for message in scan(reader, partition, start, ends[partition], self._keep_going):
                        store.restore(message.offset, _decoded(message), cursor.offset)
                store.close_before(cursor.closed)
                store.commit(cursor.offset)
        log.info("holding %d events for late labels, after %.1f s", self.pending, time.monotonic() - started)

    def set_horizon(self, ledger: Ledger, input_ends: Offsets, asked_at: float, cluster: Cluster) -> None:
        """Windows close by the slowest input with a backlog, so a label that is only unread is never late."""
        if self._stores and not self._horizon:
            cursors = ((ledger.cursor(partition), end) for partition, end in input_ends.items())
            reached = min([asked_at, *(cursor.time for cursor, end in cursors if cursor.offset < end)])
            self._horizon = Horizon(reached, cluster.offsets(self._stores, "latest"))

    def read(self, work: Work, messages: Messages, reached: Offsets, engine: Engine, ledger: Ledger) -> None:
        assert self._config.labels
        matcher = Matcher(engine, ledger.model, ledger.generation)
        for message in map(messages.__getitem__, range(len(messages))):
            matcher.read(self._stores[Partition(message.topic, message.partition)], message.offset, _decoded(message))
        if self._horizon and all(reached[partition] >= end for partition, end in self._horizon.offsets.items()):
            self._watermark, self._horizon = self._horizon.time, None
        share = -(-self._config.labels.max_pending // ledger.inputs[self._topic].first_size)
        for store in self._stores.values():
            matcher.expire(store, self._watermark, share)
        work.joined = joined = matcher.finish()
        work.deltas += joined.deltas
        work.rejects += joined.rejects
        work.tested += joined.tested
        work.learned += joined.learned
        for partition, store in self._stores.items():
            for notes in bundle_notes(joined.notes.get(store, [])):
                work.forward(self._topic, partition.partition, notes)

    def commit(self, reached: Offsets) -> None:
        for partition, store in self._stores.items():
            store.commit(reached[partition])

    def rollback(self) -> None:
        for store in self._stores.values():
            store.rollback()


def _decoded(message: Message) -> JoinRecord:
    try:
        return decode_record(message.value or b"\0")
    except Damaged as error:
        raise UserError(
            f"{message.origin} is damaged, or bayesd didn't write it ({error}). "
            f"To give up the pending events and go on, run: bayesd seek -c CONFIG {message.topic} latest"
        ) from None
