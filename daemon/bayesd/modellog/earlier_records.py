"""The model log's records as formats 1 to 3 stored them. They are upgraded as they are decoded."""

from typing import Any

from msgspec import Struct

from bayesd.formats import codec, format_3
from bayesd.formats.formats_1_and_2 import EarlyDelta
from bayesd.formats.models import StoredModel
from bayesd.model.lineage import Lineage
from bayesd.modellog.records import Claim, Commit, Forget, Import, Input, Range, Record, Seek, Snapshot, SnapshotMark


class EarlyCommit(Struct, tag="commit", array_like=True):
    """Of formats 1 and 2."""

    ranges: list[Range]
    deltas: list[EarlyDelta]
    generation: int | None = None

    def upgraded(self) -> Commit:
        return Commit3(self.ranges, [delta.upgraded() for delta in self.deltas], self.generation).upgraded()


class Commit3(Struct, tag="commit", array_like=True):
    ranges: list[Range]
    deltas: list[format_3.Delta]
    generation: int | None = None

    def upgraded(self) -> Commit:
        return Commit(self.ranges, format_3.upgraded(self.deltas), self.generation)


class Import3(Struct, tag="import", array_like=True):
    model: StoredModel
    seeks: list[Seek] = []

    def upgraded(self) -> Import:
        return Import(self.model, 3, self.seeks)


class Forget3(Struct, tag="forget", array_like=True):
    """It also listed the keys that went with a term. Those are now worked out from the model."""

    erasure: format_3.Erasure

    def upgraded(self) -> Forget:
        return Forget(self.erasure.upgraded())


class Snapshot3(Struct):
    model: StoredModel
    version: int
    generation: int
    inputs: dict[str, Input]
    earlier: list[SnapshotMark]
    claim: Claim | None = None
    imported_at: int | None = None  # the generation, if erasures have come since
    erasures: list[format_3.Erasure] = []
    erased_at: int = -1

    def upgraded(self) -> Snapshot:
        imported_at = self.generation if self.imported_at is None else self.imported_at
        return Snapshot(
            model=self.model,
            model_format=3,
            version=self.version,
            generation=self.generation,
            imported_at=imported_at,
            lineage=Lineage(first_generation=imported_at),
            erasures=[erasure.upgraded() for erasure in self.erasures],
            erased_at=self.erased_at,
            inputs=self.inputs,
            claim=self.claim,
            earlier=self.earlier,
        )


def decode_record(data: bytes, stored_format: int) -> Record:
    """Of any format."""
    record: Any
    if stored_format == codec.FORMAT:
        record = codec.decode(data, Record)
    else:
        commit_type = Commit3 if stored_format == 3 else EarlyCommit
        record = codec.decode(data, commit_type | Import3 | Forget3 | Seek | Claim)
    upgraded: Record = record if isinstance(record, Record) else record.upgraded()
    return upgraded


def decode_snapshot(data: bytes, stored_format: int) -> Snapshot:
    """Of any format."""
    if stored_format == codec.FORMAT:
        snapshot: Snapshot = codec.decode(data, Snapshot)
        return snapshot
    earlier: Snapshot3 = codec.decode(data, Snapshot3)
    return earlier.upgraded()
