"""A batch's outputs as Kafka messages, each within its topic's size limit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesd.config.schema import Config
from bayesd.engine.batch import Batch, Result
from bayesd.events.bundled import Unbundled
from bayesd.events.encode import Predictions, encode_predictions, in_order
from bayesd.events.messages import Headers, Messages, Reject
from bayesd.join.records import encode_record
from bayesd.service.session.topics import Topics

TRACE_HEADERS = ("traceparent", "tracestate", "baggage", "b3", "x-b3-", "uber-trace-id", "x-datadog-")
# Of Spring Kafka, NestJS, SmallRye, and the usual hand-written ones.
CORRELATION_HEADERS = ("kafka_correlationid", "reply_correlation_id", "correlation", "x-correlation-id", "x-request-id")
KEY_SCHEMA_HEADER = "__key_schema_id"  # without it, the key can't be read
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
        self._copied_headers = {*config.output.headers, KEY_SCHEMA_HEADER}

    def sends(self, batch: Batch, result: Result, now: float) -> list[Send]:
        """A prediction that is too large to publish becomes one of the result's rejects."""
        sends = [self._predictions(result.predictions, batch, result.rejects)] if result.predictions else []
        for partition, record in result.join_records:
            sends.append(Send(self._plan.join, [encode_record(record)], [None], partition=partition))
        return sends + [self._dead_letter(reject, now) for reject in result.rejects]

    def _predictions(self, parts: list[Predictions], batch: Batch, rejects: list[Reject]) -> Send:
        topic = self._plan.predictions
        (rows, values) = in_order(parts, map(encode_predictions, parts))
        events = batch.messages if len(rows) == len(batch.messages) else batch.messages.take(rows.tolist())
        keys = events.keys()
        headers = self._headers(events)
        room = self._topics.room(topic)
        if self._topics.is_compacted(topic):  # it refuses a message with no key
            ids = batch.events.ids.take(batch.events.rows.searchsorted(rows))
            if isinstance(events, Unbundled):  # and of those that share a key, it would keep only the last
                keys = [key if position is None else None for key, position in zip(keys, events.positions)]
            keys = [event_id.encode() if key is None else key for key, event_id in zip(keys, ids)]
        largest = max(map(len, values)) + max(map(len, filter(None, keys)), default=0)
        if largest + max(map(_size, headers or [()])) > room:
            kept = []
            for row, value in enumerate(values):
                if (size := len(value) + len(keys[row] or b"") + _size(headers[row] if headers else ())) > room:
                    cause = f"its prediction has {size} bytes, over the max.message.bytes of {topic}"
                    rejects.append(Reject(events[row], "too_large", cause))
                else:
                    kept.append(row)
            for part in parts:
                sent = np.isin(part.events.rows, rows[kept]).nonzero()[0]
                part.chosen = part.chosen[sent]
                part.outcomes = part.outcomes[sent]
            values = [values[row] for row in kept]
            keys = [keys[row] for row in kept]
            headers = headers and [headers[row] for row in kept]
        return Send(topic, values, keys, headers)

    def _headers(self, events: Messages) -> list[Headers] | None:
        headers = events.headers()
        named = self._copied_headers
        prefixes = TRACE_HEADERS + CORRELATION_HEADERS
        if not any(headers):
            return None
        return [[h for h in each or () if h[0] in named or h[0].lower().startswith(prefixes)] for each in headers]

    def _dead_letter(self, reject: Reject, now: float) -> Send:
        topic = self._plan.dead_letters
        message = reject.message
        facts = {
            "topic": message.topic,
            "partition": message.partition,
            "offset": message.offset,
            "connector.name": self._name,
            "exception.class.name": reject.reason,
            "exception.message": reject.cause[:LONGEST_CAUSE],
        }
        added = [(ERROR_HEADER + name, str(fact).encode()) for name, fact in facts.items()]
        if message.position is not None:
            added.append(("bayesd.position", str(message.position).encode()))
        key = message.key
        value = message.value or b""
        headers = [*message.headers, *added]
        room = self._topics.room(topic)
        if len(key or b"") + len(value) + _size(headers) > room:
            # The whole of it is still in the input topic, where the headers point.
            headers = [*added, ("bayesd.truncated_from", str(len(value)).encode())]
            key = key and key[: room // 10]
            value = value[: max(room - _size(headers) - room // 10, 0)]
        if (key is None or message.position is not None) and self._topics.is_compacted(topic):
            key = message.origin.encode()
        acceptable = message.timestamp > 0 and 0 <= now * 1000 - message.timestamp < self._topics.oldest_ms(topic)
        return Send(topic, [value], [key], [headers], timestamp=message.timestamp if acceptable else None)


def _size(headers: Headers) -> int:
    return sum(len(name.encode()) + len(value or b"") + HEADER_OVERHEAD for name, value in headers)
