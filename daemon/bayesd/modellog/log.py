"""The model log: `append` to it, `sync` with it, and `maintain` it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing

from msgspec import structs

from bayesd.clock import Clock
from bayesd.errors import Unavailable, UserError
from bayesd.events.messages import Message
from bayesd.formats import codec
from bayesd.modellog.chunks import RECORD, SNAPSHOT, Assembler, cut
from bayesd.modellog.earlier_records import decode_record
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Commit, Record, Snapshot, SnapshotMark
from bayesd.modellog.restore import restore
from bayesd.modellog.snapshots import SnapshotSchedule, thinned, trim_point
from bayesd.transport.base import Client, Cluster, Partition, Reader, Topic, Writer, WriterLimits
from bayesd.transport.scan import PATIENCE_SECONDS, POLL_LIMIT, POLL_SECONDS, scan

log = logging.getLogger(__name__)

LARGEST_CHUNK = 500_000
RECOVERY = "Recover as docs/guarantees.md says, under 'A damaged or lost model log'."


class ModelLog:
    """Outlives the clients that it reads through, so a reconnection doesn't reload the model."""

    def __init__(self, topic: str, clock: Clock, keep_going: Callable[[], None] = lambda: None) -> None:
        self.partition = Partition(topic, 0)
        self.ledger = Ledger()
        self.position = 0
        self._clock = clock
        self._keep_going = keep_going
        self._awaited: dict[bytes, Commit] = {}  # by id, this replica's commits that haven't come back
        self.topic_id: str | None = None
        self._covered = 0
        self._records = Assembler()
        self._snapshots = Assembler(keep_bodies=False)
        self._schedule = SnapshotSchedule(clock.now())
        self._snapshotting: threading.Thread | None = None

    def attach(
        self, cluster: Cluster, client: Client, reader: Reader, topic: Topic, room: int, version: int | None = None
    ) -> None:
        """Reads to the end of the log, or only as far as `version`, after which it can't be followed."""
        self._cluster = cluster
        self._client = client
        self._reader = reader
        self._chunk_bytes = min(room, LARGEST_CHUNK)
        self._awaited.clear()
        self.check_same_topic(topic)
        while True:
            start, end = self._bounds()
            try:
                return self._read(topic, start, end, version)
            except Unavailable:
                if self._bounds()[0] == start:  # otherwise it was trimmed meanwhile, and has newer snapshots
                    raise

    def append(self, writer: Writer, commit: Commit) -> None:
        """In the writer's transaction. The next `sync` waits for it."""
        # Packing sorts the keys, so this replica must merge the packed form too, or it would evict in another order.
        commit = structs.replace(commit, update=commit.update.packed())
        record_id, chunks = cut(codec.encode(commit), self._chunk_bytes)
        writer.send(self.partition.topic, chunks, [RECORD] * len(chunks), partition=0)
        self._awaited[record_id] = commit

    def publish(self, *records: Record) -> None:
        """Outside any transaction. Returns once the ledger has seen them."""
        if records:
            self._send(RECORD, [chunk for each in records for chunk in cut(codec.encode(each), self._chunk_bytes)[1]])
            self.sync(to_end=True)

    def sync(self, to_end: bool = False) -> None:
        """Applies what has arrived, this replica's own commits included.

        `to_end` goes to the high watermark: a transaction still open below it may yet move a cursor.
        """
        end = self._cluster.offsets([self.partition], "latest")[self.partition] if to_end else 0
        reached = self.position
        since = self._clock.monotonic()
        if not self._awaited and not to_end:
            self._follow(0)
        while self._awaited or self.position < end:
            self._keep_going()
            self._follow(POLL_SECONDS)
            if self.position > reached:
                reached = self.position
                since = self._clock.monotonic()
            elif self._clock.monotonic() - since > PATIENCE_SECONDS:
                raise Unavailable(f"{self.partition.topic} is stuck at offset {reached}")

    def maintain(self, history: float) -> int:
        """Starts a snapshot in the background if one is due. Returns the offset before which the log may be trimmed."""
        now = self._clock.now()
        busy = self._snapshotting and self._snapshotting.is_alive()
        if not busy and self._schedule.is_due(self.ledger.snapshots, self.ledger.erased_at, history, now):
            self._schedule.note_attempt(self.position, now)
            job = self.ledger.freeze(), self.position, self._records.oldest_begun(self.position)
            self._snapshotting = threading.Thread(target=self._write_snapshot, args=job, daemon=True)
            self._snapshotting.start()
        return trim_point(self.ledger.snapshots, history, now)

    def check_same_topic(self, topic: Topic | None) -> None:
        if self.topic_id is not None and (not topic or topic.id != self.topic_id):
            raise UserError(f"{self.partition.topic} was deleted while in use. {RECOVERY}")

    def _read(self, topic: Topic, start: int, end: int, version: int | None) -> None:
        if end < self.position:
            raise UserError(f"{topic.name} has lost its records from offset {end} on. {RECOVERY}")
        if version is not None and not start <= version + 1 <= end:
            raise UserError(f"version {version} isn't in the model log, which holds offsets {start} to {end - 1}")
        if self.topic_id is None or self.position < start:
            self._load(start, end, end if version is None else version + 1)
            self.topic_id = topic.id
        if version is None:
            self._reader.read({self.partition: self.position})
            self.sync(to_end=True)
        else:
            for message in self._scan(self.position, version + 1):
                self._apply(message)

    def _load(self, start: int, end: int, covering_at_most: int) -> None:
        restored = restore(self._scan, start, end, covering_at_most)
        if restored.resume < start:
            if self._bounds()[0] != start:
                raise Unavailable("the model log was trimmed while it was read")
            topic = self.partition.topic
            raise UserError(
                f"{topic} begins at offset {start}, and no snapshot stands for what came before. {RECOVERY}"
            )
        self.ledger, self.position, self._covered = restored
        self._records = Assembler()
        self._snapshots = Assembler(keep_bodies=False)

    def _follow(self, seconds: float) -> None:
        messages = self._reader.poll(seconds, POLL_LIMIT)
        for row in range(len(messages)):
            if (message := messages[row]).offset >= self.position:
                self._apply(message)
        self.position = max(self.position, self._reader.positions().get(self.partition, 0))

    def _apply(self, message: Message) -> None:
        accepted = True
        whole = None
        if message.key == SNAPSHOT:
            self._note_snapshot(message)
        elif message.key != RECORD:
            log.warning("ignoring a message at offset %d of %s that bayesd didn't write", message.offset, message.topic)
        else:
            try:
                whole = self._records.add(message)
                if whole and message.offset >= self._covered:
                    own = self._awaited.get(whole.header.id)
                    record = own or decode_record(b"".join(whole.parts), whole.header.format)
                    accepted = self.ledger.apply(message.offset, record)
                    self._schedule.note_record(record, whole.size)
            except codec.Damaged as error:
                raise UserError(f"{message.topic} is damaged at offset {message.offset}: {error}. {RECOVERY}") from None
        self.position = message.offset + 1
        if whole and whole.header.id in self._awaited:
            del self._awaited[whole.header.id]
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
            self._schedule.note_snapshot()

    def _write_snapshot(self, snapshot: Callable[[], Snapshot], covers: int, resume: int) -> None:
        try:
            self._send(SNAPSHOT, cut(codec.encode(snapshot()), self._chunk_bytes, covers, resume)[1])
            log.info("wrote a snapshot of the model log up to offset %d", covers)
        except (Unavailable, UserError) as error:
            log.warning("a snapshot failed and will be tried again: %s", error)

    def _send(self, key: bytes, chunks: list[bytes]) -> None:
        """A few chunks at a time, so that under a quota no one wait is long."""
        at_once = 2 * LARGEST_CHUNK // self._chunk_bytes
        with closing(self._client.writer(WriterLimits(self._chunk_bytes, 2 * LARGEST_CHUNK))) as writer:
            for start in range(0, len(chunks), at_once):
                some = chunks[start : start + at_once]
                writer.send(self.partition.topic, some, [key] * len(some), partition=0)
                writer.flush()

    def _scan(self, start: int, end: int) -> Iterator[Message]:
        return scan(self._reader, self.partition, start, end, self._keep_going)

    def _bounds(self) -> tuple[int, int]:
        start, end = (self._cluster.offsets([self.partition], edge)[self.partition] for edge in ("earliest", "latest"))
        return start, end
