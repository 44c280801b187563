"""The state that the model log adds up to. Every replica applies the same records and gets the same."""

from collections.abc import Callable
from copy import deepcopy
from typing import Self

from msgspec import structs

from bayesd.model import stored
from bayesd.model.erasure import Erasure
from bayesd.model.model import Model
from bayesd.model.terms_to_forget import related_keys
from bayesd.modellog.records import (
    Claim,
    Commit,
    Cursor,
    Forget,
    Import,
    Input,
    Range,
    Record,
    Seek,
    Snapshot,
    SnapshotMark,
)
from bayesd.transport.base import Partition


class Ledger:
    """The model's version is the offset of the last record that changed it."""

    def __init__(self) -> None:
        self.model = Model()
        self.inputs: dict[str, Input] = {}
        self.claim: Claim | None = None
        self.snapshots: list[SnapshotMark] = []
        self.seeks = 0
        self.erased_at = -1  # the offset of the last erasure

    @classmethod
    def restore(cls, snapshot: Snapshot) -> Self:
        ledger = cls()
        model = ledger.model = Model(stored.unpack(snapshot.model), snapshot.version, snapshot.generation)
        model.imported_at = snapshot.generation if snapshot.imported_at is None else snapshot.imported_at
        model.erasures, ledger.erased_at = snapshot.erasures, snapshot.erased_at
        ledger.inputs, ledger.snapshots, ledger.claim = snapshot.inputs, snapshot.earlier, snapshot.claim
        return ledger

    def freeze(self, now: float) -> Callable[[], Snapshot]:
        model, deltas = self.model, self.model.freeze()
        rest = model.version, model.generation, deepcopy(self.inputs), list(self.snapshots), self.claim
        erasures = model.imported_at, [each for each in model.erasures if self._is_needed(each, now)], self.erased_at
        return lambda: Snapshot(stored.pack(deltas()), *rest, *erasures)

    def cursor(self, partition: Partition) -> Cursor:
        """A partition that was added to its topic starts at zero."""
        known = self.inputs.get(partition.topic)
        return (known and known.cursors.get(partition.partition)) or Cursor()

    def apply(self, offset: int, record: Record) -> bool:
        """False for a record that is refused: a duplicate, a former owner's, or another service's."""
        if isinstance(record, Commit):
            return self._commit(offset, record)
        if isinstance(record, Seek):
            return self._seek(record)
        if isinstance(record, Import):
            return self._import(offset, record)
        if isinstance(record, Forget):
            return self._forget(offset, record)
        if accepted := record.forced or not self.conflict(record):
            self.claim = record
        return accepted

    def conflict(self, claim: Claim) -> str | None:
        """Why this can't be a changed config of the service that the log belongs to."""
        held = self.claim
        if not held and not (self.inputs and self.model.events):
            return None
        # Format 1 has no claim, but its inputs and its model say much the same.
        topics, features = (held.topics, held.features) if held else (self.inputs, {s[0] for s in self.model.slots()})
        if set(topics).isdisjoint(claim.topics):
            return f"reads {', '.join(sorted(topics))}, and none of this config's events topics"
        if features and set(features).isdisjoint(claim.features):
            return f"has the features {', '.join(sorted(features)[:10])}, and none of this config's"
        if held and held.label != claim.label and held.predictions != claim.predictions:
            return f"publishes {held.label} to {held.predictions}, not {claim.label} to {claim.predictions}"
        return None

    def _commit(self, offset: int, commit: Commit) -> bool:
        if not all(map(self._follows_on, commit.ranges)):
            return False
        for read in commit.ranges:
            cursor = self.inputs[read.topic].cursors.setdefault(read.partition, Cursor())
            if read.start == cursor.offset:
                cursor.offset, cursor.before_seek, cursor.time = read.end, None, read.time or cursor.time
            else:
                # Its outputs are published, so it stands. So does the seek, unless this has overtaken it.
                cursor.offset = max(cursor.offset, read.end) if cursor.offset > read.start else cursor.offset
                cursor.before_seek = read.end if cursor.offset != read.end else None
            cursor.closed = max(cursor.closed, read.closed)
            cursor.settled, cursor.deferred = read.settled, read.deferred
        # What a batch takes back from the model that an import has just replaced isn't in the new one.
        model = self.model
        generation = model.generation if commit.generation is None else commit.generation
        if deltas := [delta for delta in commit.deltas if not (delta.undo and generation < model.imported_at)]:
            model.advance(deltas, offset)
            if generation < model.generation:
                self._erase_again(offset, generation, {tenant.name for delta in deltas for tenant in delta.tenants})
        return True

    def _erase_again(self, offset: int, since: int, names: set[str]) -> None:
        """A batch that was under way during an erasure mustn't bring anything back to its tenants."""
        model = self.model
        for erasure in [each for each in model.erasures if each.generation > since]:
            if tenants := [each for each in model.tenants_of(erasure) if each.name in names]:
                model.erase(tenants, erasure, related_keys(model, tenants, erasure), offset)
                self.erased_at = offset

    def _is_needed(self, erasure: Erasure, now: float) -> bool:
        """Whether an event from before it may still be waiting for a label."""
        ends = erasure.join_ends
        return erasure.until > now or any(self.cursor(Partition(topic, at)).closed < end for topic, at, end in ends)

    def _forget(self, offset: int, record: Forget) -> bool:
        erasure = structs.replace(record.erasure, generation=self.model.generation + 1)
        self.model.erase(self.model.tenants_of(erasure), erasure, record.related, offset)
        self.model.erasures.append(erasure)
        self.model.generation, self.erased_at = erasure.generation, offset
        return True

    def _follows_on(self, read: Range) -> bool:
        cursor = self.cursor(Partition(read.topic, read.partition))
        return read.topic in self.inputs and read.start in (cursor.offset, cursor.before_seek)

    def _import(self, offset: int, record: Import) -> bool:
        model = Model(stored.unpack(record.model), offset, self.model.generation + 1)
        model.delays, model.erasures = self.model.delays, self.model.erasures
        self.model = model
        for seek in record.seeks:
            self._seek(seek)
        return True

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
                        # After a rewind, the old time would close the windows of all that is read again.
                        cursor.offset, cursor.time = offset, cursor.time if offset >= cursor.offset else 0.0
        self.seeks += 1
        return True
