"""A batch's outputs as Kafka messages, each within its topic's size limit."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bayesd.config.schema import Config
from bayesd.events.messages import Headers, Messages, Reject
from bayesd.service.topics import Topics

TRACE_HEADERS = ("traceparent", "tracestate", "baggage", "b3", "x-b3-", "uber-trace-id", "x-datadog-")
ERROR_HEADER = "__connect.errors."  # Kafka Connect's names, which dead-letter tools know
LONGEST_CAUSE = 500
HEADER_OVERHEAD = 10


class Send(NamedTuple):
    """The arguments of `Writer.send`."""

    topic: str
    values: Sequence[bytes | None]
    keys: Sequence[bytes | None]
    headers: Sequence[Headers | None] | None = None
    partition: int | None = None
    timestamp: int | None = None


class Outbox:
    def __init__(self, config: Config, topics: Topics) -> None:
        self._name = config.name
        self._plan = config.plan()
        self._topics = topics

    def predictions(self, values: list[bytes], events: Messages, ids: Iterable[str]) -> tuple[Send, dict[int, Reject]]:
        """Those too large to publish are left out, and come back by position."""
        topic = self._plan.predictions
        keys, headers, room = events.keys(), _trace_headers(events), self._topics.room(topic)
        if self._topics.is_compacted(topic):  # it refuses a message with no key
            keys = [event_id.encode() if key is None else key for key, event_id in zip(keys, ids)]
        refused = {}
        largest = max(map(len, values)) + max(map(len, filter(None, keys)), default=0)
        if largest + max(map(_size, headers or [()])) > room:
            for row, value in enumerate(values):
                if (size := len(value) + len(keys[row] or b"") + _size(headers[row] if headers else ())) > room:
                    cause = f"its prediction has {size} bytes, over the max.message.bytes of {topic}"
                    refused[row] = Reject(events[row], "too_large", cause)
            kept = [row for row in range(len(values)) if row not in refused]
            values, keys = [values[row] for row in kept], [keys[row] for row in kept]
            headers = headers and [headers[row] for row in kept]
        return Send(topic, values, keys, headers), refused

    def dead_letter(self, reject: Reject, now: float) -> Send:
        topic, message = self._plan.dead_letters, reject.message
        facts = {
            "topic": message.topic,
            "partition": message.partition,
            "offset": message.offset,
            "connector.name": self._name,
            "exception.class.name": reject.reason,
            "exception.message": reject.cause[:LONGEST_CAUSE],
        }
        added = [(ERROR_HEADER + name, str(fact).encode()) for name, fact in facts.items()]
        key, value, headers = message.key, message.value or b"", [*message.headers, *added]
        room = self._topics.room(topic)
        if len(key or b"") + len(value) + _size(headers) > room:
            # The whole of it is still in the input topic, where the headers point.
            headers = [*added, ("bayesd.truncated_from", str(len(value)).encode())]
            key = key and key[: room // 10]
            value = value[: max(room - _size(headers) - room // 10, 0)]
        if key is None and self._topics.is_compacted(topic):
            key = message.origin.encode()
        acceptable = message.timestamp > 0 and 0 <= now * 1000 - message.timestamp < self._topics.oldest_ms(topic)
        return Send(topic, [value], [key], [headers], timestamp=message.timestamp if acceptable else None)


def _trace_headers(events: Messages) -> list[Headers] | None:
    headers = events.headers()
    if not any(headers):
        return None
    return [[header for header in each or () if header[0].lower().startswith(TRACE_HEADERS)] for each in headers]


def _size(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + HEADER_OVERHEAD for name, value in headers)
