"""A message as Kafka holds it, a batch of them, and one that was rejected."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from bayesd.features.values import Misfits

Headers = Sequence[tuple[str, bytes | None]]


class Message(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int  # milliseconds; negative where there is none
    key: bytes | None
    value: bytes | None
    headers: Headers
    position: int | None = None  # of the event, in a message that has several

    @property
    def origin(self) -> str:
        place = f"{self.topic}:{self.partition}:{self.offset}"
        return place if self.position is None else f"{place}:{self.position}"


class Messages(Protocol):
    """A batch in its client's own objects. Only the columns that are asked for get built."""

    def __len__(self) -> int: ...
    def __getitem__(self, row: int) -> Message: ...
    def take(self, rows: Sequence[int]) -> "Messages": ...
    def part(self, start: int, end: int) -> "Messages": ...
    def topics(self) -> list[str]: ...
    def partitions(self) -> list[int]: ...
    def timestamps(self) -> list[int]: ...
    def keys(self) -> list[bytes | None]: ...
    def values(self) -> list[bytes | None]: ...
    def headers(self) -> Sequence[Headers | None]: ...


class MessageList(Struct):
    """`Messages` over any objects with the attributes of a `Message`."""

    items: Sequence[Message]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> Message:
        item = self.items[row]
        if type(item) is Message:
            return item
        return Message(item.topic, item.partition, item.offset, item.timestamp, item.key, item.value, item.headers)

    def take(self, rows: Sequence[int]) -> "MessageList":
        return MessageList([self.items[row] for row in rows])

    def part(self, start: int, end: int) -> "MessageList":
        return MessageList(self.items[start:end])

    def topics(self) -> list[str]:
        return [item.topic for item in self.items]

    def partitions(self) -> list[int]:
        return [item.partition for item in self.items]

    def timestamps(self) -> list[int]:
        return [item.timestamp for item in self.items]

    def keys(self) -> list[bytes | None]:
        return [item.key for item in self.items]

    def values(self) -> list[bytes | None]:
        return [item.value for item in self.items]

    def headers(self) -> Sequence[Headers | None]:
        return [item.headers for item in self.items]


REASONS = (
    "not_json",
    "not_object",
    "wrong_type",
    "out_of_range",
    "too_large",
    "too_deep",
    "schema_registry",
    "missing_field",
    "too_many_classes",
    "too_many_tenants",
    "unmatched_label",
)


class Reject(NamedTuple):
    message: Message
    reason: str  # one of REASONS
    cause: str


def rejects(messages: Messages, misfits: Misfits) -> list[Reject]:
    return [Reject(messages[row], misfits[row].reason, str(misfits[row])) for row in sorted(misfits)]
