"""What the model log holds. Changing any of these means a new codec.FORMAT."""

from msgspec import Struct, field

from bayesd.formats.models import StoredModel
from bayesd.model.delta import Update
from bayesd.model.erasure import Erasure
from bayesd.model.lineage import Lineage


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
    update: Update
    generation: int | None = None  # of the model that it was worked out on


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
    model_format: int
    seeks: list[Seek] = []  # where the inputs go on
    erasures: list[Erasure] = []  # that its file had been through
    generation: int | None = None  # of the model that it replaces. It has been through that one's erasures too.
    rolled_back_to: int | None = None  # if it is an earlier version of this same log
    lineage: Lineage = field(default_factory=Lineage)  # which that version had


class Forget(Struct, tag="forget", array_like=True):
    """So that no replica need search every tenant, it says which had anything to erase as of some version."""

    erasure: Erasure
    tenants: list[int] = []  # their digests
    version: int = -1


Record = Commit | Seek | Claim | Import | Forget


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
    model_format: int
    version: int
    generation: int
    imported_at: int
    lineage: Lineage
    erasures: list[Erasure]
    erased_at: int  # the offset of the last
    inputs: dict[str, Input]
    claim: Claim | None
    earlier: list[SnapshotMark]
