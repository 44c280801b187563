"""One join partition's open window: its events, and what has become of their labels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, repeat
from typing import Any, NamedTuple

from msgspec import structs

from bayesd.join.database import PARAMETERS_AT_ONCE, Database
from bayesd.join.records import (
    PLACES,
    EventBundle,
    JoinEntry,
    LabelBundle,
    LabelState,
    Lesson,
    Notes,
    pack,
    unpack_labels,
    unpack_lessons,
)
from bayesd.join.unsettled import Unsettled

IDS_AT_ONCE = PARAMETERS_AT_ONCE
SCHEMA = """
CREATE TABLE events (id TEXT UNIQUE, place INTEGER PRIMARY KEY, label TEXT, generation, version, learned_at, pending);
CREATE TABLE labels (
    id TEXT PRIMARY KEY, place, label TEXT, generation, learned_at, version, weight, late, assumed, waiting, earlier
) WITHOUT ROWID;
CREATE INDEX labels_by_place ON labels (place);
CREATE INDEX waiting_labels ON labels (place) WHERE waiting IS NOT NULL;
CREATE TABLE bundles (offset INTEGER PRIMARY KEY, arrived, size, bytes);
CREATE TABLE deferred (place INTEGER PRIMARY KEY, labels);
"""


class StoredEvent(NamedTuple):
    id: str
    place: int
    label: str | None  # that it came with
    generation: int  # these two are of the model that read it
    version: int
    learned_at: int
    pending: bytes


EVENT_COLUMNS = len(StoredEvent._fields)


class Bundle(NamedTuple):
    offset: int
    arrived: float
    size: int
    bytes: int


class Progress(NamedTuple):
    """What a commit records of a partition, beside its cursor."""

    closed: int = 0  # records before this offset have expired
    settled: int = 0  # all before this one have settled. Notes say how much further each tenant's have.
    deferred: int = 0  # the place of the first label that was read and is still to be matched, if any


class Extent(NamedTuple):
    cursor: int = 0  # records from this one on haven't been read
    entries: int = 0  # events and labels held
    events: int = 0
    largest: int = 1  # the bytes of the largest event
    newest_label: float = -math.inf  # its arrival


class JoinStore:
    """Changes are tentative until `commit`, which follows the Kafka transaction's."""

    def __init__(self, cache_bytes: int, has_default: bool) -> None:
        self._db = Database(cache_bytes)
        self._db.create(SCHEMA)
        self._has_default = has_default
        self.unsettled = Unsettled(self._db)
        self.progress = Progress()
        self.extent = Extent()
        self._committed = self.progress, self.extent

    @property
    def changed(self) -> bool:
        return self._db.has_changes or self.progress != self._committed[0]

    def commit(self, cursor: int) -> None:
        self._db.commit()
        self.extent = self.extent._replace(cursor=cursor)
        self._committed = self.progress, self.extent

    def rollback(self) -> None:
        self._db.rollback()
        self.progress, self.extent = self._committed

    def close(self) -> None:
        self._db.close()

    def restore(self, entries: Sequence[JoinEntry], cursor: int, progress: Progress) -> None:
        """Takes in records with no decisions. Notes are all of records before `cursor`, wherever they lie."""
        bundles = [(at, record) for _, at, record in entries if at < cursor and not isinstance(record, Notes)]
        self.add_bundles(bundles)
        self.replace_events(self.add_events([(at, each) for at, each in bundles if isinstance(each, EventBundle)]))
        for offset, record in bundles:
            if isinstance(record, LabelBundle) and 0 < progress.deferred < (offset + 1) * PLACES:
                self.defer(offset * PLACES, record.labels)
        for notes in (record for _, _, record in entries if isinstance(record, Notes)):
            self.put_labels(notes.states)
            for tenant, end in notes.settled.items():
                self.unsettled.settle(tenant, end)

    def resume(self, progress: Progress) -> None:
        """Ends restoring."""
        self.close_before(progress.closed)
        while (first := self.first_deferred()) and first[0] != progress.deferred:
            place, labels = first
            self.undefer(place)
            if place < progress.deferred < place + len(labels):
                self.defer(progress.deferred, labels[progress.deferred - place :])
            elif 0 < progress.deferred < place:  # a seek went past the first
                progress = progress._replace(deferred=place)
                self.defer(place, labels)
        settled = max(progress.closed, progress.settled)
        self.unsettled.settle_all(settled * PLACES)
        self.progress = progress._replace(settled=settled, deferred=first[0] if first else 0)

    def add_bundles(self, bundles: Sequence[tuple[int, EventBundle | LabelBundle]]) -> None:
        rows = [(offset, each.arrived, len(each.labels), sum(map(len, each.packed))) for offset, each in bundles]
        self._db.write("INSERT INTO bundles", rows)
        labels = [self.extent.newest_label, *(each.arrived for _, each in bundles if isinstance(each, LabelBundle))]
        entries = self.extent.entries + sum(row[2] for row in rows)
        self.extent = self.extent._replace(entries=entries, newest_label=max(labels))

    def add_events(self, bundles: Sequence[tuple[int, EventBundle]]) -> list[StoredEvent]:
        """Returns the events whose id is taken, which are left out."""
        if not bundles:
            return []
        # sqlite3 is slow to bind None and bytes, for which it first looks for adapters.
        rows = chain.from_iterable(
            _event_rows(offset, bundle, [label or "" for label in bundle.labels], map(bytearray, bundle.pending))
            for offset, bundle in bundles
        )
        added = self._db.write("INSERT OR IGNORE INTO events", rows, "(?, ?, nullif(?, ''), ?, ?, ?, ?)")
        largest = max(self.extent.largest, *(max(map(len, each.pending)) for _, each in bundles))
        self.extent = self.extent._replace(events=self.extent.events + added, largest=largest)
        if self._has_default:
            self.unsettled.add(bundles)
        if added == sum(len(each.ids) for _, each in bundles):
            return []
        places = {row[0] for row in self._db.run("SELECT place FROM events WHERE place >= ?", bundles[0][0] * PLACES)}
        events = (StoredEvent(*row) for at, each in bundles for row in _event_rows(at, each, each.labels, each.pending))
        return [event for event in events if event.place not in places]

    def replace_events(self, events: Sequence[StoredEvent]) -> None:
        self._db.write("REPLACE INTO events", events)

    def put_labels(self, states: Sequence[LabelState]) -> None:
        self._db.write("REPLACE INTO labels", map(_label_row, states))
        for state in states:
            if state.pending:
                self._db.run("UPDATE events SET pending = ? WHERE place = ?", state.pending, state.place)
        if self._has_default:
            answered = [state.place for state in states if state.lesson.label or state.lesson.weight == 0]
            self.unsettled.leave_lanes(answered)

    def events(self, ids: list[str]) -> dict[str, StoredEvent]:
        return {row[0]: StoredEvent._make(row) for row in self._db.among("SELECT * FROM events WHERE id", ids)}

    def labels(self, ids: list[str]) -> dict[str, LabelState]:
        return {row[0]: _state(row) for row in self._db.among("SELECT * FROM labels WHERE id", ids)}

    def awaited(self, offset: int) -> list[tuple[StoredEvent, LabelState]]:
        """The events from `offset` on that a label was waiting for."""
        query = "SELECT e.*, l.* FROM events e CROSS JOIN labels l ON l.id = e.id WHERE e.place >= ?"
        rows = self._db.run(query, offset * PLACES)
        return [(StoredEvent._make(row[:EVENT_COLUMNS]), _state(row[EVENT_COLUMNS:])) for row in rows]

    def recent_labels(self, id_prefix: str, before: int, limit: int) -> list[tuple[str, str | None]]:
        """The ids and labels of some events from before this place: the newest, or any whose ids begin so."""
        if id_prefix:
            events = "SELECT id, label FROM events WHERE id >= ? AND id < ? AND +place < ? LIMIT ?"
            bounds = [id_prefix, id_prefix[:-1] + chr(ord(id_prefix[-1]) + 1)]
        else:
            events = "SELECT id, label FROM events WHERE place < ? ORDER BY place DESC LIMIT ?"
            bounds = []
        query = f"SELECT e.id, iif(l.id IS NULL, e.label, l.label) FROM ({events}) e LEFT JOIN labels l ON l.id = e.id"
        return self._db.run(query, *bounds, before, limit)

    def count_waiting_labels(self) -> int:
        return int(
            self._db.run("SELECT count(*) FROM labels INDEXED BY waiting_labels WHERE waiting IS NOT NULL")[0][0]
        )

    def defer(self, place: int, labels: list[bytes]) -> None:
        self._db.run("INSERT INTO deferred VALUES (?, ?)", place, pack(labels))
        self._note_first_deferred()

    def first_deferred(self) -> tuple[int, list[bytes]] | None:
        rows = self._db.run("SELECT * FROM deferred ORDER BY place LIMIT 1")
        return (rows[0][0], unpack_labels(rows[0][1])) if rows else None

    def undefer(self, place: int) -> None:
        self._db.run("DELETE FROM deferred WHERE place = ?", place)
        self._note_first_deferred()

    def bundles_from(self, offset: int, limit: int) -> list[Bundle]:
        query = "SELECT * FROM bundles WHERE offset >= ? ORDER BY offset LIMIT ?"
        return list(map(Bundle._make, self._db.run(query, offset, limit)))

    def events_at(self, places: list[int]) -> list[tuple[StoredEvent, LabelState | None]]:
        """Less those that a later event with the same id has replaced."""
        query = "SELECT e.*, l.* FROM events e LEFT JOIN labels l ON l.id = e.id WHERE e.place"
        found = []
        for row in self._db.among(query, places):
            event = row[:EVENT_COLUMNS]
            label = row[EVENT_COLUMNS:]
            found.append((StoredEvent._make(event), _state(label) if label[0] else None))
        return found

    def count_unlabeled_before(self, offset: int) -> int:
        """Events that no label was given for, whether or not they have the default."""
        query = """SELECT count(*) FROM events e LEFT JOIN labels l ON l.id = e.id
                   WHERE e.place < ? AND iif(l.id IS NULL, e.label, iif(l.assumed, NULL, l.label)) IS NULL
                   AND l.weight IS NOT 0"""
        return int(self._db.run(query, offset * PLACES)[0][0])

    def waiting_before(self, offset: int) -> list[bytes]:
        query = "SELECT waiting FROM labels WHERE place < ? AND waiting IS NOT NULL ORDER BY place"
        return [waiting for (waiting,) in self._db.run(query, offset * PLACES)]

    def close_before(self, offset: int) -> None:
        entries = int(self._db.run("SELECT total(size) FROM bundles WHERE offset < ?", offset)[0][0])
        self._db.run("DELETE FROM bundles WHERE offset < ?", offset)
        self._db.run("DELETE FROM labels WHERE place < ?", offset * PLACES)
        events = self._db.change("DELETE FROM events WHERE place < ?", offset * PLACES)
        self.unsettled.settle_all(offset * PLACES)
        self.progress = self.progress._replace(closed=offset, settled=max(offset, self.progress.settled))
        self.extent = self.extent._replace(entries=self.extent.entries - entries, events=self.extent.events - events)

    def _note_first_deferred(self) -> None:
        self.progress = self.progress._replace(deferred=self._db.run("SELECT min(place) FROM deferred")[0][0] or 0)


def _event_rows(offset: int, bundle: EventBundle, labels: Iterable[Any], pending: Iterable[Any]) -> Iterator[Any]:
    model = repeat(bundle.generation), repeat(bundle.version)
    return zip(bundle.ids, count(offset * PLACES), labels, *model, bundle.learned_at, pending)


def _label_row(state: LabelState) -> tuple[Any, ...]:
    earlier = pack(state.earlier) if state.earlier else 0
    lesson = structs.astuple(state.lesson)
    return state.id, state.place, *lesson, int(state.is_late), int(state.is_assumed), state.waiting, earlier


def _state(row: Any) -> LabelState:
    event_id, place, *lesson, is_late, is_assumed, waiting, earlier = row
    lessons = unpack_lessons(earlier) if earlier else ()
    return LabelState(event_id, place, Lesson(*lesson), bool(is_late), bool(is_assumed), waiting, None, lessons)
