"""Keeps start-up and the model log bounded. One replica at a time does this."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing

from bayesd.errors import Unavailable, UserError
from bayesd.modellog.append import Appender
from bayesd.modellog.records import Snapshot
from bayesd.modellog.tail import Tail

log = logging.getLogger(__name__)

WORTH_SAVING = 64 << 20  # replay work, in the tail's units: a second or two
LARGEST_SHARE = 3  # snapshots take at most this many times the room of the records between them
SNAPSHOTS_IN_HISTORY = 4
RETRY_SECONDS = 30


class Snapshotter:
    def __init__(self, tail: Tail, history: float) -> None:
        self._tail = tail
        self._history = history
        self._thread: threading.Thread | None = None
        self._last_attempt = time.time()
        self._attempted_at = 0

    def is_due(self, now: float) -> bool:
        tail = self._tail
        if (self._thread and self._thread.is_alive()) or not tail.bytes_since_snapshot:
            return False
        last = tail.ledger.snapshots[-1] if tail.ledger.snapshots else None
        if self._attempted_at > (last.covers if last else 0) and now - self._last_attempt < RETRY_SECONDS:
            return False  # it is on its way back through the log, or it failed
        overdue = now - (last.time if last else self._last_attempt) > self._history / SNAPSHOTS_IN_HISTORY
        affordable = not last or tail.bytes_since_snapshot * LARGEST_SHARE >= last.size
        return affordable and (overdue or tail.work_since_snapshot >= WORTH_SAVING)

    def start(self, connect: Callable[[], Appender]) -> None:
        """Copying, encoding and sending go on in the background."""
        tail = self._tail
        self._last_attempt, self._attempted_at = time.time(), tail.position
        job = tail.ledger.freeze(), tail.position, tail.resume_offset(), connect
        self._thread = threading.Thread(target=_write, args=job, daemon=True)
        self._thread.start()


def _write(snapshot: Callable[[], Snapshot], covers: int, resume: int, connect: Callable[[], Appender]) -> None:
    try:
        appender = connect()
        with closing(appender.writer):
            appender.append_snapshot(snapshot(), covers, resume)
            appender.writer.flush()
        log.info("wrote a snapshot of the model log up to offset %d", covers)
    except (Unavailable, UserError) as error:
        log.warning("a snapshot failed and will be tried again: %s", error)
