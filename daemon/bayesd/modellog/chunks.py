"""Cuts a record into checksummed Kafka messages, and puts those of several writers together again."""

import secrets
import struct
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from bayesd.events.messages import Message
from bayesd.formats import codec

RECORD, SNAPSHOT = b"bayesd.record", b"bayesd.snapshot"  # the Kafka keys
CHECKSUM = struct.Struct(">I")
HEADER = struct.Struct(">B8sIIqq")
ABANDONED_AFTER = 100_000  # offsets; a writer died halfway


class Header(NamedTuple):
    format: int
    id: bytes
    position: int
    chunks: int
    covers: int  # these two are a snapshot's
    resume: int


def cut(body: bytes, size: int, covers: int = 0, resume: int = 0) -> tuple[bytes, list[bytes]]:
    """The record's id and its chunks."""
    record_id = secrets.token_bytes(8)
    starts = range(0, len(body), size)
    parts = (
        HEADER.pack(codec.FORMAT, record_id, position, len(starts), covers, resume) + body[start : start + size]
        for position, start in enumerate(starts)
    )
    return record_id, [part + CHECKSUM.pack(zlib.crc32(part)) for part in parts]


def open_chunk(message: Message) -> tuple[Header, memoryview]:
    chunk = memoryview(message.value or b"")
    part = chunk[: -CHECKSUM.size]
    checksum = chunk[-CHECKSUM.size :]
    if len(part) < HEADER.size or CHECKSUM.pack(zlib.crc32(part)) != checksum:
        raise codec.Damaged("wrong checksum")
    header = Header._make(HEADER.unpack_from(part))
    codec.check_format(header.format, f"{message.topic} at offset {message.offset}")
    return header, part[HEADER.size :]


@dataclass
class Whole:
    header: Header
    offset: int  # of its first chunk
    parts: list[memoryview | bytes] = field(default_factory=list)
    size: int = 0


class Assembler:
    def __init__(self, keep_bodies: bool = True) -> None:
        self._keep_bodies = keep_bodies
        self._begun: dict[bytes, Whole] = {}

    def add(self, message: Message) -> Whole | None:
        """The record that this chunk completes, if any."""
        header, body = open_chunk(message)
        self.forget_abandoned(message.offset)
        whole = self._begun.pop(header.id, None) or Whole(header, message.offset)
        if header.position != len(whole.parts):
            return None
        whole.parts.append(body if self._keep_bodies else b"")
        whole.size += len(body)
        if len(whole.parts) == header.chunks:
            return whole
        self._begun[header.id] = whole
        return None

    def forget_abandoned(self, offset: int) -> None:
        self._begun = {key: whole for key, whole in self._begun.items() if whole.offset > offset - ABANDONED_AFTER}

    def oldest_begun(self, default: int) -> int:
        return min((whole.offset for whole in self._begun.values()), default=default)
