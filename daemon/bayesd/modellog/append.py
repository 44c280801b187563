from typing import NamedTuple

from bayesd.model import codec
from bayesd.modellog.chunks import RECORD, SNAPSHOT, cut
from bayesd.modellog.records import Record, Snapshot
from bayesd.transport.base import Writer

LARGEST_CHUNK = 500_000


class Appender(NamedTuple):
    writer: Writer
    topic: str
    message_bytes: int

    def append(self, record: Record) -> bytes:
        """Returns the record's id. The caller flushes."""
        return self._send(RECORD, record)

    def append_snapshot(self, snapshot: Snapshot, covers: int, resume: int) -> None:
        self._send(SNAPSHOT, snapshot, covers, resume)

    def _send(self, key: bytes, value: object, covers: int = 0, resume: int = 0) -> bytes:
        record_id, chunks = cut(codec.encode(value), min(self.message_bytes, LARGEST_CHUNK), covers, resume)
        self.writer.send(self.topic, chunks, [key] * len(chunks), partition=0)
        return record_id
