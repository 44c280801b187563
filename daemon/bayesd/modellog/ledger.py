"""The state that the model log adds up to. Every replica applies the same records and gets the same."""

from collections.abc import Callable
from copy import deepcopy
from typing import Self

from msgspec import structs

from bayesd.formats import codec, models
from bayesd.model.delta import Update
from bayesd.model.erasure import Erasures
from bayesd.model.lineage import Lineage
from bayesd.model.model import Model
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
from bayesd.statistics.catalog import digest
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
        model = ledger.model = Model(models.unpack(snapshot.model, snapshot.model_format), snapshot.version)
        model.generation = snapshot.generation
        model.imported_at = snapshot.imported_at
        model.lineage = snapshot.lineage
        model.erasures = Erasures(snapshot.erasures)
        ledger.erased_at = snapshot.erased_at
        ledger.inputs = snapshot.inputs
        ledger.claim = snapshot.claim
        ledger.snapshots = snapshot.earlier
        return ledger

    def freeze(self) -> Callable[[], Snapshot]:
        """Copies the ledger as it is now. What it returns encodes the copy, which is slow, and safe on any thread."""
        model = self.model
        updates = [*model.export(), Update(delays=dict(model.delays))]
        snapshot = Snapshot(
            model=[],
            model_format=codec.FORMAT,
            version=model.version,
            generation=model.generation,
            imported_at=model.imported_at,
            lineage=model.lineage,
            erasures=model.erasures.all,
            erased_at=self.erased_at,
            inputs=deepcopy(self.inputs),
            claim=self.claim,
            earlier=list(self.snapshots),
        )

        def encode() -> Snapshot:
            snapshot.model = models.pack(updates.pop(0) for _ in range(len(updates)))  # each is freed in its turn
            return snapshot

        return encode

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
        topics = held.topics if held else list(self.inputs)
        features = held.features if held else list(self.model.learned_features())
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
            _move_on(self.inputs[read.topic].cursors.setdefault(read.partition, Cursor()), read)

        model = self.model
        update = commit.update
        generation = model.generation if commit.generation is None else commit.generation
        if generation < model.imported_at:  # what it takes back was in the model that the import replaced
            update = structs.replace(update, deltas=[delta for delta in update.deltas if not delta.undo])
        if update:
            model.apply(update, offset)
        # A batch that was under way during an erasure mustn't bring anything back to its tenants.
        for erasure in model.erasures.since(generation):
            names = {delta.tenant for delta in update.deltas} & model.tenants.keys()
            if tenants := [model.tenants[name] for name in names if erasure.reaches(name)]:
                model.erase(erasure, tenants, offset)
                self.erased_at = offset
        return True

    def _follows_on(self, read: Range) -> bool:
        cursor = self.cursor(Partition(read.topic, read.partition))
        return read.topic in self.inputs and read.start in (cursor.offset, cursor.before_seek)

    def _forget(self, offset: int, record: Forget) -> bool:
        model = self.model
        erasure = structs.replace(record.erasure, generation=model.generation + 1)
        named = set(record.tenants)
        tenants = [
            each for each in model.tenants.values() if each.changed_at > record.version or digest(each.name) in named
        ]
        model.erase(erasure, tenants, offset)
        model.erasures = Erasures([*model.erasures.all, erasure])
        model.generation = erasure.generation
        self.erased_at = offset
        return True

    def _import(self, offset: int, record: Import) -> bool:
        replaced = self.model
        model = Model(models.unpack(record.model, record.model_format), offset)
        model.generation = model.imported_at = replaced.generation + 1
        model.delays = replaced.delays
        if record.rolled_back_to is None:
            model.lineage = Lineage(first_generation=model.generation)
        else:
            model.lineage = record.lineage.rolled_back(record.rolled_back_to, offset)

        # The file's own erasures came before anything that this service holds.
        brought = Erasures(record.erasures).missing_from(replaced.erasures)
        model.erasures = Erasures([*(structs.replace(each, generation=0) for each in brought), *replaced.erasures.all])
        if record.generation is not None:
            for erasure in replaced.erasures.since(record.generation):  # ordered while the import was under way
                model.erase(erasure, model.tenants.values(), offset)
                self.erased_at = offset
        self.model = model
        for seek in record.seeks:
            self._seek(seek)
        return True

    def _seek(self, seek: Seek) -> bool:
        known = self.inputs.get(seek.topic)
        if known and seek.first:
            return False
        if known and known.topic_id == seek.topic_id:
            for partition, offset in enumerate(seek.offsets):
                cursor = known.cursors.setdefault(partition, Cursor())
                if offset is not None:
                    _seek_cursor(cursor, offset, seek.rewind)
        else:
            offsets = [offset or 0 for offset in seek.offsets]
            cursors = {partition: Cursor(offset, closed=offset) for partition, offset in enumerate(offsets)}
            self.inputs[seek.topic] = Input(seek.topic_id, len(cursors), cursors)
        self.seeks += 1
        return True


def _move_on(cursor: Cursor, read: Range) -> None:
    if read.start == cursor.offset:
        cursor.offset = read.end
        cursor.time = read.time or cursor.time
    elif cursor.offset > read.start:
        # It raced with a seek. Its outputs are published, so it stands. So does the seek, unless this overtook it.
        cursor.offset = max(cursor.offset, read.end)
    cursor.before_seek = None if cursor.offset == read.end else read.end
    cursor.closed = max(cursor.closed, read.closed)
    cursor.settled = read.settled
    cursor.deferred = read.deferred


def _seek_cursor(cursor: Cursor, offset: int, may_rewind: bool) -> None:
    cursor.closed = offset if may_rewind else max(cursor.closed, offset)
    if not may_rewind and offset <= cursor.offset:
        return
    if cursor.before_seek is None:
        cursor.before_seek = cursor.offset
    if offset < cursor.offset:
        cursor.time = 0.0  # the old time would close the windows of all that is read again
    cursor.offset = offset
