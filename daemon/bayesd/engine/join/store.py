"""One join partition's open window, in a temporary SQLite database that the system deletes at exit."""

import sqlite3
from collections.abc import Iterable
from itertools import chain, count, islice, repeat
from typing import Any, NamedTuple

from bayesd.engine.join.records import BUNDLE_ENTRIES, EventBundle, JoinRecord, LabelBundle, LabelState, Notes

# An entry's place is its record's offset and its position in the bundle, so places are in arrival order.
PLACES = 2 * BUNDLE_ENTRIES
IDS_AT_ONCE, ROWS_AT_ONCE = 900, 128  # older SQLite takes 999 parameters
SCHEMA = """
PRAGMA journal_mode = MEMORY;
PRAGMA synchronous = OFF;
CREATE TABLE events (id TEXT UNIQUE, place INTEGER PRIMARY KEY, label TEXT, generation, events, pending);
CREATE TABLE labels (id TEXT PRIMARY KEY, place, label TEXT, late, generation, events, waiting) WITHOUT ROWID;
CREATE INDEX labels_by_place ON labels (place);
CREATE TABLE bundles (offset INTEGER PRIMARY KEY, arrived, size);
"""


class StoredEvent(NamedTuple):
    id: str
    place: int
    label: str | None
    generation: int
    events: int
    pending: bytes


class Extent(NamedTuple):
    closed: int = 0  # records before this offset have expired
    cursor: int = 0  # records from this one on haven't been read
    entries: int = 0  # events and labels between the two
    events: int = 0


class JoinStore:
    """Changes are tentative until `commit`, which follows the Kafka transaction's."""

    def __init__(self, cache_bytes: int) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(f"PRAGMA cache_size = -{cache_bytes // 1024}; {SCHEMA}")
        self.extent = self.committed = Extent()

    def commit(self, cursor: int) -> None:
        self._db.commit()
        self.extent = self.committed = self.extent._replace(cursor=cursor)

    def rollback(self) -> None:
        self._db.rollback()
        self.extent = self.committed

    def close(self) -> None:
        self._db.close()

    def restore(self, offset: int, record: JoinRecord, cursor: int) -> None:
        """Takes in a record with no decisions. Notes are all of records before `cursor`, wherever they lie."""
        if isinstance(record, Notes):
            self.put_labels(record.states)
        elif offset < cursor:
            self.add_bundle(offset, record)
            if isinstance(record, EventBundle):
                self.replace_events(self.add_events(offset, record))

    def add_bundle(self, offset: int, bundle: EventBundle | LabelBundle) -> None:
        self._db.execute("INSERT INTO bundles VALUES (?, ?, ?)", (offset, bundle.arrived, len(bundle.labels)))
        self.extent = self.extent._replace(entries=self.extent.entries + len(bundle.labels))

    def add_events(self, offset: int, bundle: EventBundle) -> list[StoredEvent]:
        """Returns the events whose id is taken, which are left out."""

        def rows(labels: Iterable[Any], pending: Iterable[Any]) -> Iterable[tuple[Any, ...]]:
            stamp = repeat(bundle.stamp.generation), repeat(bundle.stamp.events)
            return zip(bundle.ids, count(offset * PLACES), labels, *stamp, pending)

        # sqlite3 is slow to bind None and bytes, for which it first looks for adapters.
        bound = rows([label or "" for label in bundle.labels], map(bytearray, bundle.pending))
        added = self._write("INSERT OR IGNORE INTO events", "(?, ?, nullif(?, ''), ?, ?, ?)", bound)
        self.extent = self.extent._replace(events=self.extent.events + added)
        if added == len(bundle.ids):
            return []
        places = {
            place for (place,) in self._db.execute("SELECT place FROM events WHERE place >= ?", (offset * PLACES,))
        }
        return [StoredEvent(*row) for row in rows(bundle.labels, bundle.pending) if row[1] not in places]

    def replace_events(self, events: Iterable[StoredEvent]) -> None:
        self._write("REPLACE INTO events", "(?, ?, ?, ?, ?, ?)", events)

    def put_labels(self, states: Iterable[LabelState]) -> None:
        self._write("REPLACE INTO labels", "(?, ?, ?, ?, ?, ?, ?)", states)

    def events(self, ids: list[str]) -> dict[str, StoredEvent]:
        return {row[0]: StoredEvent._make(row) for row in self._by_id("events", ids)}

    def labels(self, ids: list[str]) -> dict[str, LabelState]:
        return {row[0]: _state(row) for row in self._by_id("labels", ids)}

    def awaited(self, offset: int) -> list[tuple[StoredEvent, LabelState]]:
        """The events from `offset` on that a label was waiting for."""
        query = "SELECT e.*, l.* FROM events e CROSS JOIN labels l ON l.id = e.id WHERE e.place >= ?"
        return [(StoredEvent._make(row[:6]), _state(row[6:])) for row in self._db.execute(query, (offset * PLACES,))]

    def oldest_bundles(self) -> Iterable[tuple[int, float, int]]:
        """Each one's offset, arrival time and size."""
        return self._db.execute("SELECT * FROM bundles ORDER BY offset")

    def unlabeled_before(self, offset: int) -> list[tuple[bytes, bool]]:
        """Each such event, and whether it has never had a label."""
        query = """SELECT pending, NOT ifnull(l.late, 0) FROM events e LEFT JOIN labels l ON l.id = e.id
                   WHERE e.place < ? AND iif(l.id IS NULL, e.label, l.label) IS NULL ORDER BY e.place"""
        return self._db.execute(query, (offset * PLACES,)).fetchall()

    def waiting_before(self, offset: int) -> list[bytes]:
        query = "SELECT waiting FROM labels WHERE place < ? AND waiting IS NOT NULL ORDER BY place"
        return [waiting for (waiting,) in self._db.execute(query, (offset * PLACES,))]

    def close_before(self, offset: int) -> None:
        execute = self._db.execute
        (entries,) = execute("SELECT total(size) FROM bundles WHERE offset < ?", (offset,)).fetchone()
        execute("DELETE FROM bundles WHERE offset < ?", (offset,))
        execute("DELETE FROM labels WHERE place < ?", (offset * PLACES,))
        events = execute("DELETE FROM events WHERE place < ?", (offset * PLACES,)).rowcount
        held = self.extent
        self.extent = Extent(offset, held.cursor, held.entries - int(entries), held.events - events)

    def _write(self, command: str, row: str, rows: Iterable[tuple[Any, ...]]) -> int:
        """Many rows in each statement, which is twice as fast as executemany. Returns how many went in."""
        left, written = iter(rows), 0
        while some := list(islice(left, ROWS_AT_ONCE)):
            statement = f"{command} VALUES {','.join([row] * len(some))}"
            written += self._db.execute(statement, list(chain.from_iterable(some))).rowcount
        return written

    def _by_id(self, table: str, ids: list[str]) -> Iterable[Any]:
        for start in range(0, len(ids), IDS_AT_ONCE):
            some = ids[start : start + IDS_AT_ONCE]
            yield from self._db.execute(f"SELECT * FROM {table} WHERE id IN ({','.join('?' * len(some))})", some)


def _state(row: Any) -> LabelState:
    return LabelState(row[0], row[1], row[2], bool(row[3]), row[4], row[5], row[6])
