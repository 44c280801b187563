"""Keeps the join's stores in step with the partitions that this replica owns, and with how far the inputs are read."""

import logging
from typing import NamedTuple

from bayesd.clock import Clock
from bayesd.config.schema import Config
from bayesd.errors import Unavailable
from bayesd.join.join import Join, Watermarks
from bayesd.join.reading import read_entry
from bayesd.join.records import JoinEntry
from bayesd.join.store import JoinStore, Progress
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Cursor
from bayesd.transport.base import Client, Cluster, Offsets, Partition, Reader
from bayesd.transport.scan import PATIENCE_SECONDS

log = logging.getLogger(__name__)

REBUILD_SECONDS = 0.1  # at a time, between batches
REBUILD_RECORDS = 2000


class Horizon(NamedTuple):
    """The watermarks hold once the join topic is read up to these offsets."""

    watermarks: Watermarks
    offsets: Offsets


class Rebuild(NamedTuple):
    store: JoinStore
    cursor: Cursor
    end: int


class Joining:
    """Outlives the clients, so a reconnection rebuilds nothing. Without `labels` it holds nothing."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self.join: Join | None = None
        self._settings = config.labels
        self._plan = config.plan()
        self._clock = clock
        self._stores: dict[Partition, JoinStore] = {}
        self._topic_id = ""
        self._horizon: Horizon | None = None
        self._rebuilding: dict[Partition, Rebuild] = {}
        self._unread: dict[Partition, int] = {}  # where the rebuild goes on
        self._reader: Reader | None = None
        self._began = self._advanced = 0.0

    @property
    def is_busy(self) -> bool:
        return bool(self._rebuilding or (self.join and self.join.has_more))

    @property
    def is_rebuilding(self) -> bool:
        return bool(self._rebuilding)

    @property
    def knows_the_time(self) -> bool:
        """Until then it closes no window, and so seems to have no work."""
        return not self._stores or bool(self.join and self.join.watermarks != Watermarks())

    def pending(self) -> int:
        return sum(store.extent.events for store in list(self._stores.values()))

    def count_waiting_labels(self) -> int:
        """Those whose event hasn't come. Only the main thread may ask."""
        return sum(store.count_waiting_labels() for store in self._stores.values())

    def take_over(self, assigned: list[Partition], ledger: Ledger, cluster: Cluster, client: Client) -> None:
        """Until `rebuild` has finished, events and labels are only forwarded."""
        if not self._settings:
            return
        self.release()
        known = ledger.inputs[self._plan.join]
        owned = [partition for partition in assigned if partition.topic == self._plan.join]
        for partition in list(self._stores):
            if partition not in owned or known.topic_id != self._topic_id:
                self._stores.pop(partition).close()
        self.join = Join(self._settings, known.first_size)
        self._topic_id = known.topic_id
        self._horizon = None
        starts = {}
        for partition, end in cluster.offsets(owned, "latest").items():
            store = self._stores[partition] = self._stores.get(partition) or self.join.new_store()
            cursor = ledger.cursor(partition)
            self._rebuilding[partition] = Rebuild(store, cursor, end)
            # Past the cursor too, since an earlier owner's notes lie there.
            if (start := max(store.extent.cursor, cursor.closed)) < end:
                starts[partition] = start
        self._unread = starts
        self._began = self._clock.monotonic()
        self._advanced = self._began
        if starts:
            self._reader = client.reader()
            self._reader.read(starts)
        self.rebuild()

    def rebuild(self) -> bool:
        """Goes on for a moment. True when that has just finished it."""
        deadline = self._clock.monotonic() + REBUILD_SECONDS
        while self._rebuilding and self._reader and self._unread:
            self._restore(self._reader)
            if self._unread and self._clock.monotonic() > deadline:
                return False
        if not self._rebuilding or not self.join:
            return False
        for partition, (store, cursor, _) in self._rebuilding.items():
            store.resume(_progress(cursor))
            store.commit(cursor.offset)
            self.join.stores[partition.partition] = store
        self.release()
        seconds = self._clock.monotonic() - self._began
        log.info("holding %d events for late labels, after %.1f s", self.pending(), seconds)
        return True

    def set_horizon(self, ledger: Ledger, ends: Offsets, asked_at: float, cluster: Cluster) -> None:
        """Time goes by the slowest input with a backlog, so a label that is only unread is never late."""

        def reached(topics: list[str]) -> float:
            cursors = ((ledger.cursor(each), end) for each, end in ends.items() if each.topic in topics)
            return min([asked_at, *(cursor.time for cursor, end in cursors if cursor.offset < end)])

        if self._stores and not self._horizon:
            watermarks = Watermarks(reached(self._plan.labels), reached(self._plan.inputs))
            self._horizon = Horizon(watermarks, cluster.offsets(self._stores, "latest"))

    def advance(self, reached: Offsets) -> None:
        horizon = self._horizon
        if self.join and horizon and all(reached.get(each, -1) >= end for each, end in horizon.offsets.items()):
            self.join.watermarks = horizon.watermarks
            self._horizon = None

    def progress(self) -> dict[Partition, tuple[Progress, bool]]:
        """With whether the batch changed the store."""
        stores = self.join.stores if self.join else {}
        return {Partition(self._plan.join, number): (store.progress, store.changed) for number, store in stores.items()}

    def commit(self, reached: Offsets) -> None:
        if self.join:
            self.join.commit({each.partition: at for each, at in reached.items() if each.topic == self._plan.join})

    def release(self) -> None:
        """Drops what isn't committed."""
        for store in self._stores.values():
            store.rollback()
        if self._reader:
            self._reader.close()
        self._reader = None
        self._rebuilding = {}

    def _restore(self, reader: Reader) -> None:
        messages = reader.poll(REBUILD_SECONDS / 2, REBUILD_RECORDS)
        now = self._clock.monotonic()
        entries: dict[int, list[JoinEntry]] = {}
        for row in range(len(messages)):
            entry = read_entry(messages[row])
            entries.setdefault(entry.partition, []).append(entry)
        for partition, position in reader.positions().items():
            if position > self._unread.get(partition, position):
                store, cursor, end = self._rebuilding[partition]
                store.restore(entries.get(partition.partition, []), cursor.offset, _progress(cursor))
                store.commit(min(position, cursor.offset))
                self._unread[partition] = position
                self._advanced = now
                if position >= end:
                    del self._unread[partition]
        if now - self._advanced > PATIENCE_SECONDS:
            raise Unavailable(f"{self._plan.join} is stuck at offset {min(self._unread.values())}")


def _progress(cursor: Cursor) -> Progress:
    return Progress(cursor.closed, cursor.settled, cursor.deferred)
