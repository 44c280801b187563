"""Reads the join topic's records. Those of formats 1 to 3 are upgraded as they are decoded."""

from typing import NamedTuple

import zstandard
from msgspec import Struct, structs

from bayesd.errors import UserError
from bayesd.events.messages import Message
from bayesd.formats import codec
from bayesd.join.records import (
    EventBundle,
    JoinEntry,
    JoinRecord,
    LabelBundle,
    LabelState,
    Lesson,
    Notes,
    pack,
    unpack_pending,
)
from bayesd.model.lineage import UNKNOWN_VERSION


class Stamp(NamedTuple):
    generation: int
    events: int  # that the model had. In format 1, it stands for each event's own number.


class EarlierEvents(Struct, tag="events"):
    arrived: float
    stamp: Stamp
    ids: list[str]
    labels: list[str | None]
    pending: list[bytes]
    arrivals: list[float] = []  # format 1 has only the bundle's
    learned_at: list[int] = []

    def upgraded(self, stored_format: int) -> EventBundle:
        return EventBundle(
            arrived=self.arrived,
            generation=self.stamp.generation,
            version=UNKNOWN_VERSION,
            ids=self.ids,
            labels=self.labels,
            pending=list(map(_with_published_label, self.pending)) if stored_format == 1 else self.pending,
            arrivals=self.arrivals or [self.arrived] * len(self.ids),
            learned_at=self.learned_at or [self.stamp.events] * len(self.ids),
        )


class EarlierState(NamedTuple):
    id: str
    place: int
    label: str | None
    is_late: bool
    generation: int
    learned_at: int
    waiting: bytes | None
    is_assumed: bool = False
    pending: bytes | None = None

    def upgraded(self) -> LabelState:
        lesson = Lesson(self.label, self.generation, self.learned_at)
        return LabelState(self.id, self.place, lesson, self.is_late, self.is_assumed, self.waiting, self.pending)


class EarlierNotes(Struct, tag="notes"):
    states: list[EarlierState]


def decode_record(data: bytes) -> JoinRecord:
    stored_format = data[0]
    if data[1:5] == zstandard.FRAME_HEADER:
        codec.check_format(stored_format, "The join topic")
    if stored_format == codec.FORMAT:
        record: JoinRecord = codec.decode(data[1:], JoinRecord)
        return record
    earlier: EarlierEvents | LabelBundle | EarlierNotes = codec.decode(
        data[1:], EarlierEvents | LabelBundle | EarlierNotes
    )
    if isinstance(earlier, EarlierEvents):
        return earlier.upgraded(stored_format)
    if isinstance(earlier, EarlierNotes):
        return Notes([state.upgraded() for state in earlier.states])
    return earlier


def read_entry(message: Message) -> JoinEntry:
    try:
        return JoinEntry(message.partition, message.offset, decode_record(message.value or b"\0"))
    except codec.Damaged as error:
        raise UserError(
            f"{message.origin} is damaged, or bayesd didn't write it ({error}). "
            f"To give up the pending events and go on, run: bayesd seek -c CONFIG {message.topic} latest"
        ) from None


def _with_published_label(packed: bytes) -> bytes:
    """Format 1 doesn't say which label was published, so the most probable stands for it."""
    pending = unpack_pending(packed)
    return pack(structs.replace(pending, decided=next(iter(pending.published or ()), None)))
