"""What the join topic holds. One record bundles a batch's entries for one partition."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard
from msgspec import Struct

from bayesd.config.schema import UNUSABLE_IN_PATH
from bayesd.errors import UserError
from bayesd.events.encode import Predictions, in_order
from bayesd.events.events import Events
from bayesd.events.labels import LateLabel
from bayesd.events.messages import Message
from bayesd.model import codec
from bayesd.model.arrays import Ints, objects
from bayesd.model.tenants import SOLE_TENANT

BUNDLE_ENTRIES = 4096
BUNDLE_BYTES = 500_000
LANE_BITS = 4
LANES = 1 << LANE_BITS


class Stamp(NamedTuple):
    """Which model learned a label. In format 1, how many events it had by then stands for each event's own number."""

    generation: int
    events: int


class Pending(Struct, array_like=True, omit_defaults=True, gc=False):
    """All that is kept of an event."""

    time: float
    weight: float
    arrived: float
    features: dict[str, Any]
    published: dict[str, float] | None  # None if it came with a label
    label: str | None = ""  # that was published; format 1 doesn't say
    unchanged: Sequence[str] = ()  # features that a change event left out
    tenant: str = SOLE_TENANT

    def decided(self) -> str | None:
        return next(iter(self.published or ()), None) if self.label == "" else self.label


class LabelState(NamedTuple):
    id: str
    place: int  # it expires with this place: its event's, or its own while it waits
    label: str | None
    late: bool  # from the labels topic, which outranks a label that an event came with
    generation: int
    events: int
    waiting: bytes | None  # the LateLabel, until its event comes
    assumed: bool = False  # the default, for want of a label
    pending: bytes | None = None  # in place of the event's own, which an earlier one of its id adds to


class EventBundle(Struct, tag="events"):
    arrived: float
    stamp: Stamp
    ids: list[str]
    labels: list[str | None]  # already learned
    pending: list[bytes]
    arrivals: list[float] = []  # format 1 has only the bundle's
    learned_at: list[int] = []  # the same, in its stamp

    @property
    def packed(self) -> list[bytes]:
        return self.pending


class LabelBundle(Struct, tag="labels"):
    arrived: float
    labels: list[bytes]

    @property
    def packed(self) -> list[bytes]:
        return self.labels


class Notes(Struct, tag="notes"):
    """What became of labels. A rebuilt store reads these, since a label's event may have expired since."""

    states: list[LabelState]


JoinRecord = EventBundle | LabelBundle | Notes


class JoinEntry(NamedTuple):
    partition: int
    offset: int
    record: JoinRecord


pack = msgspec.msgpack.Encoder().encode
unpack_pending = msgspec.msgpack.Decoder(Pending).decode
unpack_label = msgspec.msgpack.Decoder(LateLabel).decode
unpack_labels = msgspec.msgpack.Decoder(list[bytes]).decode


def join_id(tenant: str, event_id: str) -> str:
    """Ids need only be unique within a tenant."""
    return f"{len(tenant)}:{tenant}:{event_id}" if tenant else event_id


def own_id(tenant: str, joined: str) -> str:
    return joined.removeprefix(join_id(tenant, ""))


def lane(event_id: str) -> int:
    """Which quantile of the label delays an event waits for, before it is counted as the default."""
    return zlib.crc32(event_id.encode()) * 0x9E3779B1 >> 32 - LANE_BITS & LANES - 1


def encode_record(record: JoinRecord) -> bytes:
    return bytes([codec.FORMAT]) + codec.encode(record)


def decode_record(data: bytes) -> JoinRecord:
    if data[1:5] == zstandard.FRAME_HEADER:
        codec.check_format(data[0], "The join topic")
    record: JoinRecord = codec.decode(data[1:], JoinRecord)
    return record


def decoded_size(data: bytes) -> int:
    try:
        return max(zstandard.frame_content_size(data[1:20]), len(data))
    except zstandard.ZstdError:
        return len(data)


def read_entry(message: Message) -> JoinEntry:
    try:
        return JoinEntry(message.partition, message.offset, decode_record(message.value or b"\0"))
    except codec.Damaged as error:
        raise UserError(
            f"{message.origin} is damaged, or bayesd didn't write it ({error}). "
            f"To give up the pending events and go on, run: bayesd seek -c CONFIG {message.topic} latest"
        ) from None


def bundle_events(
    events: Events, predictions: list[Predictions], generation: int, learned_at: Ints, partitions: int
) -> Iterator[tuple[int, EventBundle]]:
    if not len(events):
        return
    published, decided = np.empty((2, len(events)), object)
    published[~events.labeled] = objects(in_order(predictions, map(Predictions.listed, predictions))[1])
    decided[~events.labeled] = objects(in_order(predictions, (each.labels.tolist() for each in predictions))[1])
    features = map(_feature_map(tuple(events.features)), *(column.tolist() for column in events.features.values()))
    unchanged = map(events.unchanged.get, events.rows.tolist(), repeat(()))
    numbers = events.times.tolist(), events.weights.tolist(), events.arrived.tolist()
    tenants, stamp = events.tenants.tolist(), Stamp(generation, 0)
    rows = map(Pending, *numbers, features, published.tolist(), decided.tolist(), unchanged, tenants)
    pending = np.fromiter(map(pack, rows), object)
    ids = objects(list(map(join_id, tenants, events.ids))) if tenants[0] else events.ids
    for partition, at in _split(ids.tolist(), map(len, pending), partitions):
        columns = (each[at].tolist() for each in (ids, events.labels, pending, events.arrived, learned_at))
        yield partition, EventBundle(float(events.arrived[at].max()), stamp, *columns)


def bundle_labels(labels: list[LateLabel], partitions: int) -> Iterator[tuple[int, LabelBundle]]:
    if not labels:
        return
    labels = [label._replace(id=join_id(label.tenant, label.id)) if label.tenant else label for label in labels]
    packed = list(map(pack, labels))
    for partition, at in _split([label.id for label in labels], map(len, packed), partitions):
        yield partition, LabelBundle(max(labels[i].arrived for i in at), [packed[i] for i in at])


def bundle_notes(states: list[LabelState]) -> Iterator[Notes]:
    sizes = (len(state.waiting or state.pending or b"") + len(state.label or "") for state in states)
    for _, at in _split([state.id for state in states], sizes, 1) if states else ():
        yield Notes([states[i] for i in at])


@cache
def _feature_map(names: tuple[str, ...]) -> Callable[..., Any]:
    """A struct is packed just as a dict is, and is much faster to make. Its names can't have quotes, though."""
    if any(map(UNUSABLE_IN_PATH.search, names)):
        return lambda *values: dict(zip(names, values))
    fields = {f"field{place}": name for place, name in enumerate(names)}
    return msgspec.defstruct("Features", list(fields), rename=fields, gc=False)


def _split(ids: list[str], sizes: Iterable[int], partitions: int) -> Iterator[tuple[int, Any]]:
    """Positions by partition, in order, cut so that each bundle makes a modest Kafka record."""
    encoded = list(map(str.encode, ids))
    homes = np.fromiter(map(zlib.crc32, encoded), np.int64, len(ids)) % partitions
    weights = np.fromiter(sizes, np.int64) + np.fromiter(map(len, encoded), np.int64)
    weights = np.maximum(weights, BUNDLE_BYTES // BUNDLE_ENTRIES + 1)
    for partition in np.unique(homes).tolist():
        at = (homes == partition).nonzero()[0]
        bundle = weights[at].cumsum() // BUNDLE_BYTES
        for part in np.split(at, np.diff(bundle).nonzero()[0] + 1):
            yield partition, part
