"""What the join topic holds. One record bundles a batch's entries for one partition."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard
from msgspec import Struct

from bayesd.config.schema import UNUSABLE_IN_PATH
from bayesd.events.encode import Predictions
from bayesd.events.events import Events
from bayesd.events.labels import LateLabel
from bayesd.model import codec
from bayesd.model.arrays import Floats

BUNDLE_ENTRIES = 4096
BUNDLE_BYTES = 500_000


class Stamp(NamedTuple):
    """Which model learned a label, and how many events it had by then."""

    generation: int
    events: int


class Pending(Struct, array_like=True, gc=False):
    """All that is kept of an event."""

    time: float
    weight: float
    arrived: float
    features: dict[str, Any]
    published: dict[str, float] | None  # None if it came with a label


class LabelState(NamedTuple):
    id: str
    place: int  # it expires with this place: its event's, or its own while it waits
    label: str | None
    late: bool  # from the labels topic, which outranks a label that an event came with
    generation: int
    events: int
    waiting: bytes | None  # the LateLabel, until its event comes


class EventBundle(Struct, tag="events"):
    arrived: float
    stamp: Stamp
    ids: list[str]
    labels: list[str | None]  # already learned
    pending: list[bytes]


class LabelBundle(Struct, tag="labels"):
    arrived: float
    labels: list[bytes]


class Notes(Struct, tag="notes"):
    """What became of labels. A rebuilt store reads these, since a label's event may have expired since."""

    states: list[LabelState]


JoinRecord = EventBundle | LabelBundle | Notes

pack = msgspec.msgpack.Encoder().encode
unpack_pending = msgspec.msgpack.Decoder(Pending).decode
unpack_label = msgspec.msgpack.Decoder(LateLabel).decode


def encode_record(record: JoinRecord) -> bytes:
    return bytes([codec.FORMAT]) + codec.encode(record)


def decode_record(data: bytes) -> JoinRecord:
    if data[1:5] == zstandard.FRAME_HEADER:
        codec.check_format(data[0], "The join topic")
    record: JoinRecord = codec.decode(data[1:], JoinRecord)
    return record


def bundle_events(
    events: Events, predictions: list[Predictions], arrived: Floats, stamp: Stamp, partitions: int
) -> Iterator[tuple[int, EventBundle]]:
    published = np.empty(len(events), object)
    published[~events.labeled] = np.fromiter(chain.from_iterable(map(Predictions.listed, predictions)), object)
    features = map(_feature_map(tuple(events.features)), *(column.tolist() for column in events.features.values()))
    rows = map(Pending, events.times.tolist(), events.weights.tolist(), arrived.tolist(), features, published.tolist())
    pending = np.fromiter(map(pack, rows), object)
    for partition, at in _split(events.ids.tolist(), map(len, pending), partitions):
        ids, labels = events.ids[at].tolist(), events.labels[at].tolist()
        yield partition, EventBundle(float(arrived[at].max()), stamp, ids, labels, pending[at].tolist())


def bundle_labels(labels: list[LateLabel], partitions: int) -> Iterator[tuple[int, LabelBundle]]:
    packed = list(map(pack, labels))
    for partition, at in _split([label.id for label in labels], map(len, packed), partitions):
        yield partition, LabelBundle(max(labels[i].arrived for i in at), [packed[i] for i in at])


def bundle_notes(states: list[LabelState]) -> Iterator[Notes]:
    for _, at in _split([state.id for state in states], (len(state.waiting or b"") for state in states), 1):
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
