"""Reads the model log into a ledger: from the newest sound snapshot, and then as records arrive."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from bayesd.errors import Unavailable, UserError
from bayesd.events.messages import Message
from bayesd.model import codec
from bayesd.modellog.chunks import ABANDONED_AFTER, RECORD, SNAPSHOT, Assembler, Whole, open_chunk
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.marks import thinned
from bayesd.modellog.records import Commit, Record, Snapshot, SnapshotMark
from bayesd.transport.base import Partition, Reader
from bayesd.transport.cluster import Cluster, Topic
from bayesd.transport.scan import PATIENCE_SECONDS, POLL_LIMIT, POLL_SECONDS, scan

log = logging.getLogger(__name__)

FIRST_SEARCH = 2000  # offsets; the search for a snapshot goes back in stretches that double
# Replaying a record, and each table in it, takes about as long as replaying this many bytes.
RECORD_WORK, TABLE_WORK = 2000, 4000
RECOVERY = "Recover as docs/guarantees.md says, under 'A damaged or lost model log'."


class Tail:
    """Outlives the clients that it reads through, so a reconnection doesn't reload the model."""

    def __init__(self, topic: str, keep_going: Callable[[], None] = lambda: None) -> None:
        self.partition = Partition(topic, 0)
        self.ledger = Ledger()
        self.position = 0
        self.awaited: set[bytes] = set()  # ids of this replica's records that haven't come back
        self.work_since_snapshot = self.bytes_since_snapshot = 0
        self._keep_going = keep_going
        self._topic_id: str | None = None
        self._covered = 0
        self._records, self._snapshots = Assembler(), Assembler(keep_bodies=False)

    def attach(self, cluster: Cluster, reader: Reader, topic: Topic, version: int | None = None) -> None:
        """Reads to the end of the log, or only as far as `version`, after which it can't be followed."""
        self._cluster, self._reader = cluster, reader
        self.awaited.clear()
        self.check_same_topic(topic)
        while True:
            start, end = self._bounds()
            try:
                return self._read(topic, start, end, version)
            except Unavailable:
                if self._bounds()[0] == start:  # otherwise it was trimmed meanwhile, and has newer snapshots
                    raise

    def _read(self, topic: Topic, start: int, end: int, version: int | None) -> None:
        reader = self._reader
        if end < self.position:
            raise UserError(f"{topic.name} has lost its records from offset {end} on. {RECOVERY}")
        if version is not None and not start <= version + 1 <= end:
            raise UserError(f"version {version} isn't in the model log, which holds offsets {start} to {end - 1}")
        if self._topic_id is None or self.position < start:
            self._load(start, end, end if version is None else version + 1)
            self._topic_id = topic.id
        if version is None:
            reader.read({self.partition: self.position})
            self.catch_up()
        else:
            for message in scan(reader, self.partition, self.position, version + 1, self._keep_going):
                self._apply(message)

    def check_same_topic(self, topic: Topic | None) -> None:
        if self._topic_id is not None and (not topic or topic.id != self._topic_id):
            raise UserError(f"{self.partition.topic} was deleted while in use. {RECOVERY}")

    def follow(self, seconds: float = 0) -> None:
        messages = self._reader.poll(seconds, POLL_LIMIT)
        for row in range(len(messages)):
            self._apply(messages[row])
        self.position = max(self.position, self._reader.positions().get(self.partition, 0))

    def catch_up(self) -> None:
        """To the high watermark: a transaction still open below it may yet move a cursor."""
        end = self._cluster.offsets([self.partition], "latest")[self.partition]
        self._follow_until(lambda: self.position >= end)

    def await_own(self) -> None:
        self._follow_until(lambda: not self.awaited)

    def resume_offset(self) -> int:
        return self._records.oldest_begun(self.position)

    def _follow_until(self, done: Callable[[], bool]) -> None:
        reached, since = self.position, time.monotonic()
        while not done():
            self._keep_going()
            self.follow(POLL_SECONDS)
            if self.position > reached:
                reached, since = self.position, time.monotonic()
            elif time.monotonic() - since > PATIENCE_SECONDS:
                raise Unavailable(f"{self.partition.topic} is stuck at offset {reached}")

    def _apply(self, message: Message) -> None:
        if message.offset < self.position:
            return
        accepted, whole = True, None
        if message.key == SNAPSHOT:
            self._note_snapshot(message)
        elif message.key != RECORD:
            log.warning("ignoring a message at offset %d of %s that bayesd didn't write", message.offset, message.topic)
        else:
            try:
                whole = self._records.add(message)
                if whole and message.offset >= self._covered:
                    record: Record = codec.decode(b"".join(whole.parts), Record)
                    accepted = self.ledger.apply(message.offset, record)
                    tables = sum(len(delta.tables) for delta in record.deltas) if isinstance(record, Commit) else 0
                    self.bytes_since_snapshot += whole.size
                    self.work_since_snapshot += whole.size + RECORD_WORK + TABLE_WORK * tables
            except codec.Damaged as error:
                raise UserError(f"{message.topic} is damaged at offset {message.offset}: {error}. {RECOVERY}") from None
        self.position = message.offset + 1
        if whole and whole.header.id in self.awaited:
            self.awaited.remove(whole.header.id)
            if not accepted:
                raise Unavailable("another replica committed the same input first")

    def _note_snapshot(self, message: Message) -> None:
        try:
            whole = self._snapshots.add(message)
        except codec.Damaged:
            return
        if whole and all(mark.offset != whole.offset for mark in self.ledger.snapshots):
            header = whole.header
            mark = SnapshotMark(whole.offset, header.covers, header.resume, message.timestamp / 1000, whole.size)
            self.ledger.snapshots = thinned([*self.ledger.snapshots, mark])
            self.work_since_snapshot = self.bytes_since_snapshot = 0

    def _bounds(self) -> tuple[int, int]:
        start, end = (self._cluster.offsets([self.partition], edge)[self.partition] for edge in ("earliest", "latest"))
        return start, end

    def _load(self, start: int, end: int, covering_at_most: int) -> None:
        ledger, position, covered = Ledger(), 0, 0
        for offset in self._snapshots_newest_first(start, end, covering_at_most):
            try:
                whole = self._read_snapshot(offset, end)
                if whole.header.resume >= start:
                    ledger = Ledger.restore(codec.decode(b"".join(whole.parts), Snapshot))
                    position, covered = whole.header.resume, whole.header.covers
                    break
            except codec.Damaged as error:
                log.warning("the snapshot at offset %d is unusable (%s); trying an earlier one", offset, error)
        if position < start:
            if self._bounds()[0] != start:
                raise Unavailable("the model log was trimmed while it was read")
            topic = self.partition.topic
            raise UserError(
                f"{topic} begins at offset {start}, and no snapshot stands for what came before. {RECOVERY}"
            )
        self.ledger, self.position, self._covered = ledger, position, covered
        self._records, self._snapshots = Assembler(), Assembler(keep_bodies=False)

    def _snapshots_newest_first(self, start: int, end: int, covering_at_most: int) -> Iterator[int]:
        stretch, end = FIRST_SEARCH, min(end, covering_at_most + ABANDONED_AFTER)
        while end > start:
            first, found = max(end - stretch, start), []
            for message in scan(self._reader, self.partition, first, end, self._keep_going):
                try:
                    header = open_chunk(message)[0] if message.key == SNAPSHOT else None
                    if header and header.position == 0 and header.covers <= covering_at_most:
                        found.append(message.offset)
                except codec.Damaged:
                    log.warning("a snapshot is damaged at offset %d", message.offset)
            yield from reversed(found)
            end, stretch = first, stretch * 2

    def _read_snapshot(self, offset: int, end: int) -> Whole:
        chunks = Assembler()
        for message in scan(self._reader, self.partition, offset, end, self._keep_going):
            with suppress(codec.Damaged):  # it may be another snapshot's; if not, this one stays torn
                if message.key == SNAPSHOT and (whole := chunks.add(message)) and whole.offset == offset:
                    return whole
        raise codec.Damaged("it is torn")
