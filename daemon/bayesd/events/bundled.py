"""Many events in one message, as a JSON array or as JSON Lines."""

import json
from codecs import BOM_UTF8
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import msgspec

from bayesd.events.messages import Headers, Message, Messages

MOST_EVENTS, MOST_BYTES = 100_000, 64_000_000  # of one message. A larger one is refused whole.
OPENING_BRACE = ord("{")

_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Unbundled(msgspec.Struct):
    """`Messages` with a row for each event. It shares its key, its headers and its place with its message."""

    messages: Messages
    rows: list[int]  # of its message
    positions: list[int | None]  # in that message, if it has several
    events: list[bytes | None]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> Message:
        return self.messages[self.rows[row]]._replace(value=self.events[row], position=self.positions[row])

    def take(self, rows: Sequence[int]) -> "Unbundled":
        columns: Any = ([column[row] for row in rows] for column in (self.rows, self.positions, self.events))
        return Unbundled(self.messages, *columns)

    def part(self, start: int, end: int) -> "Unbundled":
        rows = self.rows[start:end]
        first = min(rows, default=0)
        own = self.messages.part(first, max(rows, default=0) + 1)
        return Unbundled(own, [row - first for row in rows], self.positions[start:end], self.events[start:end])

    def topics(self) -> list[str]:
        return self._for_each(self.messages.topics())

    def partitions(self) -> list[int]:
        return self._for_each(self.messages.partitions())

    def timestamps(self) -> list[int]:
        return self._for_each(self.messages.timestamps())

    def keys(self) -> list[bytes | None]:
        return self._for_each(self.messages.keys())

    def values(self) -> list[bytes | None]:
        return list(self.events)

    def headers(self) -> Sequence[Headers | None]:
        return self._for_each(self.messages.headers())

    def _for_each(self, by_message: Sequence[Any]) -> list[Any]:
        return list(map(by_message.__getitem__, self.rows))


def unbundled(messages: Messages) -> Messages:
    """With a row for each event. An empty array is like a tombstone."""
    values = messages.values()
    bundles = {
        row: events_in(value)
        for row, value in enumerate(values)
        if value and (value[0] != OPENING_BRACE or 10 in value) and len(value) <= MOST_BYTES  # 10 ends a line
    }
    if all(events is None for events in bundles.values()):
        return messages
    found = Unbundled(messages, [], [], [])
    for row, value in enumerate(values):
        events = bundles.get(row)
        if events and len(events) <= MOST_EVENTS:
            found.rows += repeat(row, len(events))
            found.positions += range(len(events))
            found.events += events
        else:
            found.rows.append(row)
            found.positions.append(None)
            found.events.append(None if events == [] else value)
    return found


def events_in(value: bytes) -> list[bytes] | None:
    """None unless it is an array of events, or several lines of them."""
    value = value.removeprefix(BOM_UTF8).strip()
    if not value.startswith(b"["):
        return lines_of(value)
    try:
        elements = elements_of(value)
    except (ValueError, RecursionError):
        return None
    return elements if not elements or any(each.startswith(b"{") for each in elements) else None


def lines_of(value: bytes) -> list[bytes] | None:
    """Most must be whole objects. An object that is only spread over several lines is one event."""
    lines = list(filter(None, map(bytes.strip, value.split(b"\n"))))
    whole = sum(line.startswith(b"{") and line.endswith(b"}") for line in lines)
    return lines if len(lines) > 1 and 2 * whole >= len(lines) and not _is_one_document(value) else None


def elements_of(array: bytes) -> list[bytes]:
    try:
        return list(map(bytes, _split_array(array)))
    except msgspec.DecodeError:  # Python's json writes NaN, which only its own parser reads
        return list(map(_encode_again, json.loads(array.decode(errors="surrogateescape"))))


def _is_one_document(value: bytes) -> bool:
    try:
        msgspec.json.decode(value, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _encode_again(event: object) -> bytes:
    """Bytes that weren't UTF-8 stay as they were, so that only their own event is refused."""
    try:
        return json.dumps(event, ensure_ascii=False).encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half a surrogate pair, which came escaped
        return json.dumps(event).encode()
