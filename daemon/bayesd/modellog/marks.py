"""The list of verified snapshots, oldest first, by which the log is trimmed."""

from bayesd.modellog.records import SnapshotMark

MOST_MARKS = 64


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
    crowded = min(
        range(1, len(marks) - 2), key=lambda i: (marks[i + 1].time - marks[i - 1].time) / (newest - marks[i].time + 1)
    )
    return marks[:crowded] + marks[crowded + 1 :]
