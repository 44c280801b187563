"""When to write a snapshot, and how much of the log the verified ones make needless. Marks are oldest first."""

from bayesd.modellog.records import Commit, Record, SnapshotMark

# Replaying a record, and each delta in it, takes about as long as replaying this many bytes.
RECORD_WORK, DELTA_WORK = 2000, 5000
WORTH_SAVING = 64 << 20  # a second or two
LARGEST_SHARE = 3  # snapshots take at most this many times the room of the records between them
SNAPSHOTS_IN_HISTORY = 4
RETRY_SECONDS = 30
MOST_MARKS = 64


class SnapshotSchedule:
    def __init__(self, now: float) -> None:
        self._work = self._bytes = 0  # since the last snapshot
        self._attempted_at = now
        self._attempted_offset = 0

    def note_record(self, record: Record, size: int) -> None:
        deltas = len(record.update.deltas) if isinstance(record, Commit) else 0
        self._bytes += size
        self._work += size + RECORD_WORK + DELTA_WORK * deltas

    def note_attempt(self, offset: int, now: float) -> None:
        self._attempted_at = now
        self._attempted_offset = offset

    def note_snapshot(self) -> None:
        self._work = self._bytes = 0

    def is_due(self, marks: list[SnapshotMark], erased_at: int, history: float, now: float) -> bool:
        last = marks[-1] if marks else None
        if self._attempted_offset > (last.covers if last else 0) and now - self._attempted_at < RETRY_SECONDS:
            return False  # it is on its way back through the log, or it failed
        overdue = now - (last.time if last else self._attempted_at) > history / SNAPSHOTS_IN_HISTORY
        affordable = self._bytes * LARGEST_SHARE >= (last.size if last else 1)
        # The log can be trimmed past an erasure only once two snapshots follow it, however little has been learned.
        holds_erased = erased_at >= 0 and sum(mark.resume > erased_at for mark in marks) < 2
        return (overdue and holds_erased) or (affordable and (overdue or self._work >= WORTH_SAVING))


def trim_point(marks: list[SnapshotMark], history: float, now: float) -> int:
    """The log before this is needed neither for `history` nor by the two newest snapshots."""
    old_enough = [mark for mark in marks[:-1] if mark.time <= now - history]
    return min(mark.resume for mark in marks[marks.index(old_enough[-1]) :]) if old_enough else 0


def thinned(marks: list[SnapshotMark]) -> list[SnapshotMark]:
    """Bounds the list. The mark that goes is in the tightest cluster, so trimming only gets a little coarser."""
    if len(marks) <= MOST_MARKS:
        return marks
    newest = marks[-1].time
    # Gaps are weighed against their age, or marks from before the trimmed past would stay for ever.

    def gap_left_by(place: int) -> float:
        """If this mark went, as a share of its age."""
        gap = marks[place + 1].time - marks[place - 1].time
        return gap / (newest - marks[place].time + 1)

    crowded = min(range(1, len(marks) - 2), key=gap_left_by)
    return marks[:crowded] + marks[crowded + 1 :]
