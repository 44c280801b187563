"""The state that the model log adds up to. Every replica applies the same records and gets the same."""

from collections.abc import Callable
from copy import deepcopy
from typing import Self

from bayesd.model.model import Model
from bayesd.modellog.records import Commit, Cursor, Import, Input, Range, Record, Seek, Snapshot, SnapshotMark
from bayesd.transport.base import Partition


class Ledger:
    def __init__(self) -> None:
        self.model = Model()
        self.version = 0  # the offset of the last record that changed the model
        self.generation = 0  # how many imports there have been
        self.inputs: dict[str, Input] = {}
        self.snapshots: list[SnapshotMark] = []
        self.seeks = 0

    @classmethod
    def restore(cls, snapshot: Snapshot) -> Self:
        ledger = cls()
        ledger.model, ledger.version, ledger.generation = (
            Model([snapshot.model]),
            snapshot.version,
            snapshot.generation,
        )
        ledger.inputs, ledger.snapshots = snapshot.inputs, snapshot.earlier
        return ledger

    def freeze(self) -> Callable[[], Snapshot]:
        model = self.model.freeze()
        rest = self.version, self.generation, deepcopy(self.inputs), list(self.snapshots)
        return lambda: Snapshot(model(), *rest)

    def cursor(self, partition: Partition) -> Cursor:
        """A partition that was added to its topic starts at zero."""
        known = self.inputs.get(partition.topic)
        return (known and known.cursors.get(partition.partition)) or Cursor()

    def apply(self, offset: int, record: Record) -> bool:
        """False for a record that is refused: a duplicate, or a former owner's."""
        if isinstance(record, Seek):
            return self._seek(record)
        if isinstance(record, Import):
            self.model, self.version, self.generation = Model([record.model]), offset, self.generation + 1
            return True
        return self._commit(offset, record)

    def _commit(self, offset: int, commit: Commit) -> bool:
        if not all(map(self._follows_on, commit.ranges)):
            return False
        for read in commit.ranges:
            cursor = self.inputs[read.topic].cursors.setdefault(read.partition, Cursor())
            if read.start == cursor.offset:
                cursor.offset, cursor.before_seek = read.end, None
            else:
                # Its outputs are published, so it stands. So does the seek, unless this has overtaken it.
                cursor.offset = max(cursor.offset, read.end) if cursor.offset > read.start else cursor.offset
                cursor.before_seek = read.end if cursor.offset != read.end else None
            cursor.time, cursor.closed = read.time or cursor.time, max(cursor.closed, read.closed)
        for delta in commit.deltas:
            self.model.merge(delta)
            self.version = offset
        return True

    def _follows_on(self, read: Range) -> bool:
        cursor = self.cursor(Partition(read.topic, read.partition))
        return read.topic in self.inputs and read.start in (cursor.offset, cursor.before_seek)

    def _seek(self, seek: Seek) -> bool:
        old = self.inputs.get(seek.topic)
        if old and seek.first:
            return False
        if not old or old.topic_id != seek.topic_id:
            cursors = {
                partition: Cursor(offset or 0, closed=offset or 0) for partition, offset in enumerate(seek.offsets)
            }
            self.inputs[seek.topic] = Input(seek.topic_id, len(cursors), cursors)
        else:
            for partition, offset in enumerate(seek.offsets):
                cursor = old.cursors.setdefault(partition, Cursor())
                if offset is not None:
                    cursor.closed = offset if seek.rewind else max(cursor.closed, offset)
                    if seek.rewind or offset > cursor.offset:
                        cursor.before_seek = cursor.offset if cursor.before_seek is None else cursor.before_seek
                        cursor.offset = offset
        self.seeks += 1
        return True
