"""What the join topic holds. One record bundles a batch's entries for one partition."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard
from msgspec import Struct, structs

from bayesd.config.schema import UNUSABLE_IN_PATH
from bayesd.events.encode import Predictions, in_order
from bayesd.events.events import Events
from bayesd.events.labels import LateLabel
from bayesd.features.examples import SOLE_TENANT
from bayesd.formats import codec
from bayesd.model.lineage import UNKNOWN_VERSION
from bayesd.model.model import Model
from bayesd.numeric.arrays import Ints, objects, rank_in_group

BUNDLE_ENTRIES = 4096
BUNDLE_BYTES = 500_000
# An entry's place is its record's offset and its position in the bundle, so places are in arrival order.
PLACES = 2 * BUNDLE_ENTRIES
TENANTS_IN_NOTES = 500  # each name may take 800 bytes
NEVER_LEARNED = -1  # as a lesson's generation


class KeptEvent(Struct, array_like=True, omit_defaults=True, gc=False):
    """All that is kept of an event, until its window closes. A label doesn't end that, since it may be corrected."""

    time: float
    weight: float
    arrived: float
    features: dict[str, Any]
    published: dict[str, float] | None  # the probabilities, or None if it came with a label
    decided: str | None = None  # the label that was published
    unchanged: Sequence[str] = ()  # features that a change event left out
    tenant: str = SOLE_TENANT


class Lesson(Struct, array_like=True, gc=False):
    """What an event was learned as, and by which model."""

    label: str | None
    generation: int
    learned_at: int  # its tenant's number of events, this one included
    version: int = UNKNOWN_VERSION
    weight: float | None = None  # that a late label gave it, in place of its own


class LabelState(Struct, array_like=True, gc=False):
    """What has become of an id's label."""

    id: str
    place: int  # it expires with this place: its event's, or its own while it waits
    lesson: Lesson
    is_late: bool = False  # from the labels topic, which outranks a label that an event came with
    is_assumed: bool = False  # the default, for want of a label
    waiting: bytes | None = None  # the LateLabel, until its event comes
    pending: bytes | None = None  # in place of the event's own, which an earlier one of its id adds to
    earlier: tuple[Lesson, ...] = ()  # the newest first. A rollback can make one of these the model's again.


class EventBundle(Struct, tag="events"):
    arrived: float  # the newest did
    generation: int  # these two are of the model that read them
    version: int
    ids: list[str]
    labels: list[str | None]  # already learned
    pending: list[bytes]
    arrivals: list[float]
    learned_at: list[int]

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
    settled: dict[str, int] = {}  # by tenant, the place before which its events have settled


JoinRecord = EventBundle | LabelBundle | Notes


class JoinEntry(NamedTuple):
    partition: int
    offset: int
    record: JoinRecord


pack = msgspec.msgpack.Encoder().encode
unpack_pending = msgspec.msgpack.Decoder(KeptEvent).decode
unpack_label = msgspec.msgpack.Decoder(LateLabel).decode
unpack_labels = msgspec.msgpack.Decoder(list[bytes]).decode
unpack_lessons = msgspec.msgpack.Decoder(tuple[Lesson, ...]).decode


def join_id(tenant: str, event_id: str) -> str:
    """Ids need only be unique within a tenant."""
    return f"{len(tenant)}:{tenant}:{event_id}" if tenant else event_id


def own_id(tenant: str, joined: str) -> str:
    return joined.removeprefix(join_id(tenant, ""))


def encode_record(record: JoinRecord) -> bytes:
    return bytes([codec.FORMAT]) + codec.encode(record)


def decoded_size(data: bytes) -> int:
    try:
        return max(zstandard.frame_content_size(data[1:20]), len(data))
    except zstandard.ZstdError:
        return len(data)


def bundle_events(
    events: Events, predictions: list[Predictions], model: Model, partitions: int
) -> Iterator[tuple[int, EventBundle]]:
    """The model is the one that the batch began with."""
    if not len(events):
        return
    pending = _pending(events, predictions)
    learned_at = _numbers_among_labeled(events, model)
    ids = events.ids
    if events.tenants.distinct != [SOLE_TENANT]:
        ids = objects(list(map(join_id, events.tenants.tolist(), ids)))
    for partition, places in _split(ids.tolist(), map(len, pending), partitions):
        arrivals = events.arrived[places]
        bundle = EventBundle(
            arrived=float(arrivals.max()),
            generation=model.generation,
            version=model.version,
            ids=ids[places].tolist(),
            labels=events.labels[places].tolist(),
            pending=pending[places].tolist(),
            arrivals=arrivals.tolist(),
            learned_at=learned_at[places].tolist(),
        )
        yield partition, bundle


def bundle_labels(labels: list[LateLabel], generation: int, partitions: int) -> Iterator[tuple[int, LabelBundle]]:
    if not labels:
        return
    labels = [structs.replace(label, id=join_id(label.tenant, label.id), generation=generation) for label in labels]
    packed = list(map(pack, labels))
    for partition, places in _split([label.id for label in labels], map(len, packed), partitions):
        yield partition, LabelBundle(max(labels[place].arrived for place in places), [packed[at] for at in places])


def bundle_notes(states: list[LabelState], settled: dict[str, int]) -> Iterator[Notes]:
    tenants = list(settled)
    for start in range(0, len(tenants), TENANTS_IN_NOTES):
        yield Notes([], {tenant: settled[tenant] for tenant in tenants[start : start + TENANTS_IN_NOTES]})
    if not states:
        return
    sizes = (len(state.waiting or state.pending or b"") + 200 * len(state.earlier) for state in states)
    label_sizes = (len(state.lesson.label or "") for state in states)
    for _, places in _split([state.id for state in states], map(sum, zip(sizes, label_sizes)), partitions=1):
        yield Notes([states[place] for place in places])


def _pending(events: Events, predictions: list[Predictions]) -> Any:
    """Each event, packed."""
    published = np.empty(len(events), object)
    decided = np.empty(len(events), object)
    _, listed = in_order(predictions, map(Predictions.listed, predictions))
    _, labels = in_order(predictions, (each.labels.tolist() for each in predictions))
    published[~events.labeled] = objects(listed)
    decided[~events.labeled] = objects(labels)
    by_feature = events.features.lists()
    features = map(_feature_map(tuple(by_feature)), *by_feature.values())
    unchanged = map(events.unchanged.get, events.rows.tolist(), repeat(()))
    numbers = events.times.tolist(), events.weights.tolist(), events.arrived.tolist()
    pending = map(
        KeptEvent, *numbers, features, published.tolist(), decided.tolist(), unchanged, events.tenants.tolist()
    )
    return np.fromiter(map(pack, pending), object)


def _numbers_among_labeled(events: Events, model: Model) -> Ints:
    """For each labeled event, how many its tenant has learned once it has learned that one."""
    before = np.array([model.tenant(name).events for name in events.tenants.distinct])
    tenants = events.tenants.codes[events.labeled]
    numbers = np.zeros(len(events), np.int64)
    numbers[events.labeled] = before[tenants] + rank_in_group(tenants) + 1
    return numbers


@cache
def _feature_map(names: tuple[str, ...]) -> Callable[..., Any]:
    """A struct is packed just as a dict is, and is much faster to make. Its names can't have quotes, though."""
    if any(map(UNUSABLE_IN_PATH.search, names)):
        return lambda *values: dict(zip(names, values))
    fields = {f"field{place}": name for place, name in enumerate(names)}
    return msgspec.defstruct("Features", list(fields), rename=fields, gc=False)


def _split(ids: list[str], sizes: Iterable[int], partitions: int) -> Iterator[tuple[int, Ints]]:
    """Places by partition, in order, cut so that each bundle makes a modest Kafka record."""
    encoded = list(map(str.encode, ids))
    homes = np.fromiter(map(zlib.crc32, encoded), np.int64, len(ids)) % partitions
    weights = np.fromiter(sizes, np.int64) + np.fromiter(map(len, encoded), np.int64)
    weights = np.maximum(weights, BUNDLE_BYTES // BUNDLE_ENTRIES + 1)
    for partition in np.unique(homes).tolist():
        places = (homes == partition).nonzero()[0]
        bundles = weights[places].cumsum() // BUNDLE_BYTES
        for some in np.split(places, np.diff(bundles).nonzero()[0] + 1):
            yield partition, some
