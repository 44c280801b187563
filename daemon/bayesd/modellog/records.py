"""What the model log holds. Changing any of these means a new codec.FORMAT."""

from typing import Any

from msgspec import Struct

from bayesd.model import codec
from bayesd.model.arrays import Ints
from bayesd.model.delta import Delta
from bayesd.model.earlier_formats import EarlierDelta
from bayesd.model.erasure import Erasure
from bayesd.model.stored import StoredModel


class Range(Struct, array_like=True):
    """Input consumed, from `start` up to `end`. `start` is the previous `end`, since offsets have gaps."""

    topic: str
    partition: int
    start: int
    end: int
    time: float = 0.0  # the Kafka timestamp reached, where late labels need it
    # In the join topic, its store's progress.
    closed: int = 0
    settled: int = 0
    deferred: int = 0


class Commit(Struct, tag="commit", array_like=True):
    ranges: list[Range]
    deltas: list[Delta]
    generation: int | None = None  # of the model that they were worked out on


class Seek(Struct, tag="seek", array_like=True):
    topic: str
    topic_id: str
    offsets: list[int | None]  # by partition; None leaves it alone
    first: bool  # where a topic's reading begins: ignored if it has begun
    rewind: bool = False  # without this, a cursor that has passed its offset meanwhile stays


class Claim(Struct, tag="claim", array_like=True):
    """Which service the log belongs to. A changed config must have something in common with it."""

    topics: list[str]  # of events
    features: list[str]  # their names and paths
    label: str
    predictions: str
    forced: bool


class Import(Struct, tag="import", array_like=True):
    model: StoredModel
    seeks: list[Seek] = []  # where to go on, if this replaces a lost log


class Forget(Struct, tag="forget", array_like=True):
    erasure: Erasure
    related: dict[int, Ints]  # by the tenant's digest, the keys of the phrases and letters of its terms


Record = Commit | Seek | Claim | Import | Forget


class EarlierCommit(Struct, tag="commit", array_like=True):
    """Of formats 1 and 2."""

    ranges: list[Range]
    deltas: list[EarlierDelta]
    generation: int | None = None


def decode_record(data: bytes, stored_format: int) -> Record:
    record: Any = codec.decode(data, Record if stored_format > 2 else EarlierCommit | Seek | Claim | Import)
    if isinstance(record, EarlierCommit):
        return Commit(record.ranges, [delta.upgraded() for delta in record.deltas], record.generation)
    return record  # type: ignore[no-any-return]


class Cursor(Struct):
    offset: int = 0
    time: float = 0.0
    closed: int = 0
    settled: int = 0
    deferred: int = 0
    before_seek: int | None = None  # where a commit that raced with a seek starts from


class Input(Struct):
    topic_id: str
    first_size: int  # the join topic's ids are spread over this many partitions, whatever is added
    cursors: dict[int, Cursor]


class SnapshotMark(Struct, frozen=True):
    """A snapshot stands for the records that end before `covers`. Reading goes on from `resume`."""

    offset: int  # of its first chunk
    covers: int
    resume: int  # before `covers` if a record was then half written
    time: float
    size: int


class Snapshot(Struct):
    model: StoredModel
    version: int
    generation: int
    inputs: dict[str, Input]
    earlier: list[SnapshotMark]
    claim: Claim | None = None
    imported_at: int | None = None  # the generation, if erasures have come since
    erasures: list[Erasure] = []
    erased_at: int = -1  # the offset of the last
