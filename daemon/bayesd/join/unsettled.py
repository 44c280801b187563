"""With a default label, the events of one join partition whose labels aren't final yet, tenant by tenant."""

from collections import Counter
from collections.abc import Sequence
from itertools import count, takewhile
from typing import NamedTuple

from bayesd.join.database import Database
from bayesd.join.defaults import lane_of
from bayesd.join.records import PLACES, EventBundle, unpack_pending

# An event has a lane until it is given a label or the default.
SCHEMA = """
CREATE TABLE unsettled (place INTEGER PRIMARY KEY, tenant TEXT, lane, arrived);
CREATE INDEX unsettled_by_tenant ON unsettled (tenant);
CREATE INDEX unsettled_by_lane ON unsettled (tenant, lane, arrived) WHERE lane IS NOT NULL;
CREATE TABLE tenants (tenant TEXT PRIMARY KEY, events, has_settled DEFAULT 0) WITHOUT ROWID;
"""
LAST_PLACE = (1 << 63) - 1


class TenantProgress(NamedTuple):
    events: int = 0  # that are unsettled
    has_settled: bool = False  # whether any has


class Unsettled:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._db.create(SCHEMA)
        self._active: dict[str, None] = {}  # tenants that have had events since their last turn
        self._last_in_rotation = ""

    def add(self, bundles: Sequence[tuple[int, EventBundle]]) -> None:
        rows: list[tuple[int, str, int | None, float]] = []
        for offset, bundle in bundles:
            tenants = [unpack_pending(pending).tenant for pending in bundle.pending]
            lanes = [None if label else lane_of(event_id) for event_id, label in zip(bundle.ids, bundle.labels)]
            rows += zip(count(offset * PLACES), tenants, lanes, bundle.arrivals)
        self._db.write("INSERT INTO unsettled", rows)
        counts = Counter(tenant for _, tenant, _, _ in rows)
        upsert = "ON CONFLICT (tenant) DO UPDATE SET events = events + excluded.events"
        self._db.write("INSERT INTO tenants (tenant, events)", counts.items(), ending=upsert)
        self._active |= dict.fromkeys(counts)

    def take_turns(self, quiet_count: int) -> list[str]:
        """The tenants to look at now: those that have had events, and the next few of the others."""
        query = "SELECT tenant FROM tenants WHERE tenant >= ? ORDER BY tenant LIMIT ?"
        in_rotation = [tenant for (tenant,) in self._db.run(query, self._last_in_rotation, quiet_count + 1)]
        self._last_in_rotation = in_rotation[-1] if len(in_rotation) > quiet_count else ""
        turns = list(self._active | dict.fromkeys(in_rotation))
        self._active = {}
        return turns

    def put_off(self, tenants: list[str]) -> None:
        """Their turns come first the next time."""
        self._active = dict.fromkeys(tenants) | self._active

    def due_for_default(self, tenant: str, cutoffs: list[float], limit: int) -> list[int]:
        """The places of the tenant's events that have a lane, and arrived before its cutoff."""
        lanes = ",".join(f"({number}, ?)" for number in range(len(cutoffs)))
        query = f"""SELECT u.place FROM (VALUES {lanes}) v CROSS JOIN unsettled u INDEXED BY unsettled_by_lane
                    ON u.tenant = ? AND u.lane = v.column1 AND u.arrived < v.column2 LIMIT ?"""
        return [place for (place,) in self._db.run(query, *cutoffs, tenant, limit)]

    def leave_lanes(self, places: list[int]) -> None:
        self._db.among("UPDATE unsettled SET lane = NULL WHERE place", places)

    def due_to_settle(self, tenant: str, cutoff: float, limit: int) -> list[int]:
        """The places of the tenant's oldest events, up to the first that arrived after the cutoff."""
        first = self._oldest(tenant, 1)
        if not first or first[0][1] >= cutoff:  # as a rule none is due
            return []
        return [place for place, _ in takewhile(lambda row: row[1] < cutoff, self._oldest(tenant, limit))]

    def places_before(self, end: int) -> list[int]:
        return [place for (place,) in self._db.run("SELECT place FROM unsettled WHERE place < ? ORDER BY place", end)]

    def first_place(self, tenant: str) -> int:
        """All of the tenant's events before it have settled."""
        return min((place for place, _ in self._oldest(tenant, 1)), default=LAST_PLACE)

    def progress(self, tenant: str) -> TenantProgress:
        rows = self._db.run("SELECT events, has_settled FROM tenants WHERE tenant = ?", tenant)
        return TenantProgress(*rows[0]) if rows else TenantProgress()

    def settle(self, tenant: str, end: int) -> None:
        """Those of the tenant's events that are before this place."""
        settled = self._db.change("DELETE FROM unsettled WHERE tenant = ? AND place < ?", tenant, end)
        self._db.run("UPDATE tenants SET events = events - ?, has_settled = 1 WHERE tenant = ?", settled, tenant)
        self._db.run("DELETE FROM tenants WHERE tenant = ? AND events = 0", tenant)

    def settle_all(self, end: int) -> None:
        for (tenant,) in self._db.run("SELECT DISTINCT tenant FROM unsettled NOT INDEXED WHERE place < ?", end):
            self.settle(tenant, end)

    def _oldest(self, tenant: str, limit: int) -> list[tuple[int, float]]:
        return self._db.run(
            "SELECT place, arrived FROM unsettled WHERE tenant = ? ORDER BY place LIMIT ?", tenant, limit
        )
