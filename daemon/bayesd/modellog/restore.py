"""Finds the newest sound snapshot, from which start-up reads on."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from bayesd.events.messages import Message
from bayesd.formats import codec
from bayesd.modellog.chunks import ABANDONED_AFTER, SNAPSHOT, Assembler, Whole, open_chunk
from bayesd.modellog.earlier_records import decode_snapshot
from bayesd.modellog.ledger import Ledger

log = logging.getLogger(__name__)

FIRST_SEARCH = 2000  # offsets; the search goes back in spans that double

Scan = Callable[[int, int], Iterator[Message]]  # the log's messages between two offsets


class Restored(NamedTuple):
    ledger: Ledger
    resume: int  # the offset to read on from
    covers: int  # the ledger has the records that end before this one


def restore(scan: Scan, start: int, end: int, covering_at_most: int) -> Restored:
    """An empty ledger at offset zero, if there is no snapshot."""
    for offset in _snapshots_newest_first(scan, start, min(end, covering_at_most + ABANDONED_AFTER), covering_at_most):
        try:
            whole = _read_snapshot(scan, offset, end)
            if whole.header.resume >= start:
                ledger = Ledger.restore(decode_snapshot(b"".join(whole.parts), whole.header.format))
                return Restored(ledger, whole.header.resume, whole.header.covers)
        except codec.Damaged as error:
            log.warning("the snapshot at offset %d is unusable (%s); trying an earlier one", offset, error)
    return Restored(Ledger(), 0, 0)


def _snapshots_newest_first(scan: Scan, start: int, end: int, covering_at_most: int) -> Iterator[int]:
    span = FIRST_SEARCH
    while end > start:
        first = max(end - span, start)
        found = []
        for message in scan(first, end):
            try:
                header = open_chunk(message)[0] if message.key == SNAPSHOT else None
                if header and header.position == 0 and header.covers <= covering_at_most:
                    found.append(message.offset)
            except codec.Damaged:
                log.warning("a snapshot is damaged at offset %d", message.offset)
        yield from reversed(found)
        end = first
        span = span * 2


def _read_snapshot(scan: Scan, offset: int, end: int) -> Whole:
    chunks = Assembler()
    for message in scan(offset, end):
        with suppress(codec.Damaged):  # it may be another snapshot's; if not, this one stays torn
            if message.key == SNAPSHOT and (whole := chunks.add(message)) and whole.offset == offset:
                return whole
    raise codec.Damaged("it is torn")
