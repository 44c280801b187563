"""The transport on librdkafka, through confluent-kafka."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import Any

import confluent_kafka as ck

from bayesd.config.schema import Kafka
from bayesd.errors import Unavailable, UserError
from bayesd.events.messages import Headers, Message, Messages
from bayesd.transport import base
from bayesd.transport.base import Assignment, Meanwhile, Offsets, Partition, WriterLimits, within
from bayesd.transport.connection import security_protocol
from bayesd.transport.tokens import TokenSource

Record: Any = ck.Message


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except ck.KafkaException as failure:
        error = failure.args[0]
        if "AUTHORIZATION" in error.name():
            raise UserError(f"permission denied while {doing}: {error.str()}. {base.ACL_HINT}.") from None
        if error.name() in ("INVALID_SESSION_TIMEOUT", "INVALID_TRANSACTION_TIMEOUT"):
            raise UserError(base.SESSION_HINT) from None
        raise Unavailable(f"{doing} failed: {error.name()}: {error.str()}") from failure


def _token(source: TokenSource, _: object) -> tuple[str, float, str, dict[str, str]]:
    token = source.current()
    return token.value, token.expires, "bayesd", source.extensions()


class Librdkafka:
    def __init__(self, kafka: Kafka, group: str) -> None:
        self._group = group
        self._timeout = kafka.session_timeout
        self._poll_interval = kafka.poll_interval
        common: dict[str, Any] = {
            "bootstrap.servers": ",".join(kafka.bootstrap_servers),
            "client.id": kafka.client_id,
            "security.protocol": security_protocol(kafka),
            "allow.auto.create.topics": kafka.embedded,
            "reconnect.backoff.max.ms": 1000,
            "socket.nagle.disable": True,
            "enable.metrics.push": False,
            "logger": logging.getLogger("kafka"),
        }
        if tls := kafka.tls:
            files = {"ca": tls.ca_file, "certificate": tls.cert_file, "key": tls.key_file}
            common |= {f"ssl.{role}.location": str(path) for role, path in files.items() if path}
            common["ssl.endpoint.identification.algorithm"] = "https" if tls.verify_hostname else "none"
            if tls.key_password:
                common["ssl.key.password"] = tls.key_password.get_secret_value()
        if (sasl := kafka.sasl) and sasl.uses_tokens:
            common |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": partial(_token, TokenSource(sasl))}
        elif sasl:
            common |= {"sasl.mechanism": sasl.mechanism, "sasl.username": sasl.username, "sasl.password": sasl.secret()}
        self._common = common
        self._reading = common | {
            "client.rack": kafka.rack,
            "auto.offset.reset": "error",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "isolation.level": "read_committed",
            "check.crcs": not kafka.embedded,
            "fetch.wait.max.ms": base.FETCH_WAIT_MS,
            "fetch.max.bytes": base.FETCH_BYTES,
            "max.partition.fetch.bytes": base.PARTITION_FETCH_BYTES,
            "queued.max.messages.kbytes": base.QUEUED_BYTES // 1024,
            "fetch.queue.backoff.ms": 5,
        }

    def reader(self) -> "Reader":
        # It needs a group name and never joins. The replicas' own needs no further permission.
        return Reader(self._reading | {"group.id": self._group})

    def member(self, topics: list[str]) -> "Member":
        settings = {
            "group.id": self._group,
            "session.timeout.ms": int(self._timeout * 1000),
            "heartbeat.interval.ms": min(int(self._timeout * 200), 1000),
            "max.poll.interval.ms": int(self._poll_interval * 1000),
            "partition.assignment.strategy": "roundrobin",
        }
        return Member(self._reading | settings, topics)

    def writer(self, limits: WriterLimits, transactional_id: str | None = None) -> "Writer":
        settings: dict[str, Any] = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # as Java and kafka-python place keys
            "batch.size": limits.batch_bytes,
            "message.max.bytes": limits.message_bytes,
            "linger.ms": 100,  # a flush doesn't wait for it
            "retry.backoff.ms": base.RETRY_BACKOFF_MS,
            "queue.buffering.max.messages": 0,  # the size of a batch bounds it
            "delivery.report.only.error": True,
        }
        if transactional_id:
            settings |= {"transactional.id": transactional_id, "transaction.timeout.ms": int(self._timeout * 1000)}
        return Writer(self._common | settings, self._timeout + base.REQUEST_SECONDS)


class Polled:
    def __init__(self, records: list[Any]) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, row: int) -> Message:
        record = self._records[row]
        place = record.topic(), record.partition(), record.offset(), record.timestamp()[1]
        return Message(*place, record.key(), record.value(), _headers([record])[0] or ())

    def take(self, rows: Sequence[int]) -> "Polled":
        return Polled([self._records[row] for row in rows])

    def part(self, start: int, end: int) -> "Polled":
        return Polled(self._records[start:end])

    def topics(self) -> list[str]:
        return list(map(Record.topic, self._records))

    def partitions(self) -> list[int]:
        return list(map(Record.partition, self._records))

    def timestamps(self) -> list[int]:
        return list(map(itemgetter(1), map(Record.timestamp, self._records)))

    def keys(self) -> list[bytes | None]:
        return list(map(Record.key, self._records))

    def values(self) -> list[bytes | None]:
        return list(map(Record.value, self._records))

    def headers(self) -> Sequence[Headers | None]:
        return _headers(self._records)


def _headers(records: list[Any]) -> list[Any]:
    """A record with a header name that isn't UTF-8, against the protocol, is read as having no headers."""
    found: list[Any] = []
    unread = map(Record.headers, records)
    while len(found) < len(records):
        try:
            found.extend(unread)
        except (UnicodeDecodeError, SystemError):
            # The client keeps the half-built list, and reading that would crash the interpreter.
            records[len(found)].set_headers([])
            found.append(None)
    return found


class Reader:
    def __init__(self, settings: dict[str, Any]) -> None:
        with translated("connecting"):
            self._consumer = ck.Consumer(settings)
        self._reading: list[ck.TopicPartition] = []

    def read(self, offsets: Offsets) -> None:
        self._reading = _listed(offsets)
        with translated("seeking"):
            # Old positions are forgotten in the background. One that was still reported would skip records.
            self._consumer.unassign()
            deadline = time.monotonic() + base.REQUEST_SECONDS
            while self.positions():
                if time.monotonic() > deadline:
                    raise Unavailable("the consumer didn't stop fetching")
                time.sleep(0.001)
            self._consumer.assign(self._reading)

    def poll(self, seconds: float, limit: int) -> Messages:
        with translated("reading"):
            # consume() waits until it has all that it was asked for, so only the first record is waited for.
            first = self._consumer.poll(seconds)
            records = [] if first is None else [first, *self._consumer.consume(limit - 1, 0)]
            for error in filter(None, map(Record.error, records)):
                raise ck.KafkaException(error)
        return Polled(records)

    def positions(self) -> Offsets:
        with translated("reading"):
            positions = self._consumer.position(self._reading)
        return {Partition(at.topic, at.partition): at.offset for at in positions if at.offset >= 0}

    def close(self) -> None:
        with suppress(Unavailable, UserError), translated("closing"):
            within(3, "closing", self._consumer.close)


class Member(Reader):
    def __init__(self, settings: dict[str, Any], topics: list[str]) -> None:
        super().__init__(settings)
        self.assignment: Assignment | None = None
        self._consumer.subscribe(topics, on_assign=self._assigned, on_revoke=self._revoked)

    def note_offsets(self, offsets: Offsets) -> None:
        with translated("committing offsets"):
            self._consumer.commit(offsets=_listed(offsets), asynchronous=True)

    def _assigned(self, consumer: ck.Consumer, assigned: list[ck.TopicPartition]) -> None:
        consumer.assign([])
        partitions = sorted(Partition(each.topic, each.partition) for each in assigned)
        self.assignment = Assignment(partitions, consumer.consumer_group_metadata())

    def _revoked(self, consumer: ck.Consumer, revoked: list[ck.TopicPartition]) -> None:
        self.assignment = None


class Writer:
    def __init__(self, settings: dict[str, Any], patience: float) -> None:
        self._patience = patience
        self._failures: list[ck.KafkaError] = []
        self._open = False
        self._in_call = threading.Lock()
        failures = self._failures
        with translated("connecting"):
            self._producer: Any = ck.Producer(settings | {"on_delivery": lambda error, _: failures.append(error)})
        if name := settings.get("transactional.id"):
            start = partial(self._producer.init_transactions, base.REQUEST_SECONDS)
            try:
                self._bounded(f"starting transactions as {name}", patience, start)
            except BaseException:
                self.close()
                raise

    def begin(self) -> None:
        with translated("beginning a transaction"):
            self._producer.begin_transaction()
        self._open = True

    def send(
        self,
        topic: str,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None],
        headers: Sequence[Headers | None] | None = None,
        partition: int | None = None,
        timestamp: int | None = None,
    ) -> None:
        produce = self._producer.produce
        partition = -1 if partition is None else partition
        with translated(f"writing to {topic}"):
            if headers or timestamp:
                for value, key, each in zip(values, keys, headers or repeat(None)):
                    produce(topic, value, key, partition, timestamp=timestamp or 0, headers=list(each or ()))
            else:
                deque(map(produce, repeat(topic), values, keys, repeat(partition)), maxlen=0)  # loops in C

    def flush(self) -> None:
        with translated("writing"):
            if self._producer.flush(self._patience):
                raise Unavailable(f"no answer from Kafka within {self._patience:g} s while writing")
            for error in filter(None, self._failures):
                raise ck.KafkaException(error)

    def commit(self, offsets: Offsets, fence: Any, meanwhile: Meanwhile = None) -> None:
        def finish() -> None:
            self._producer.send_offsets_to_transaction(_listed(offsets), fence, self._patience)
            self._producer.commit_transaction(self._patience)

        self._bounded("committing", self._patience, finish, meanwhile)
        self._open = False

    def close(self) -> None:
        """On a thread of its own, however long it takes. Left to the garbage collector, it could block any thread."""

        def destroy() -> None:
            with self._in_call:
                with suppress(ck.KafkaException, RuntimeError, UserError, Unavailable):
                    if self._open:
                        self._producer.abort_transaction(1)
                with suppress(ck.KafkaException, RuntimeError):
                    self._producer.purge(blocking=False)
                self._producer.close()

        # If a call is stuck, the next writer fences this one.
        patience = 0 if self._in_call.locked() else 4
        with suppress(Unavailable, UserError, RuntimeError), translated("closing"):
            within(patience, "closing", destroy)

    def _bounded(self, doing: str, seconds: float, call: Callable[[], object], meanwhile: Meanwhile = None) -> None:
        """A transactional call whose connection is cut can outlast its own timeout, for ever."""

        def alone() -> None:
            with self._in_call:
                call()

        with translated(doing):
            within(seconds, doing, alone, meanwhile)


def _listed(offsets: Offsets) -> list[ck.TopicPartition]:
    return [ck.TopicPartition(topic, partition, offset) for (topic, partition), offset in offsets.items()]
