"""The transport on kafka-python."""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.errors import CorruptRecordError
from kafka.partitioner import DefaultPartitioner

from bayesd.config.schema import Kafka
from bayesd.errors import Unavailable, UserError
from bayesd.events.messages import Headers, MessageList, Messages
from bayesd.transport import base
from bayesd.transport.base import Assignment, Meanwhile, Offsets, Partition, WriterLimits, within
from bayesd.transport.connection import committable, common_settings, translated

JOIN_POLL_MS = 100
JOIN_SECONDS = 2
FULL_CHECK_SECONDS = 0.5
PAUSE_SECONDS, CATCH_UP_SECONDS, FEW_RECORDS = 0.05, 0.008, 1000
STRIPE = 100


class KafkaPython:
    def __init__(self, kafka: Kafka, group: str) -> None:
        self._group = group
        self._timeout = kafka.session_timeout
        self._poll_interval = kafka.poll_interval
        self._common = common_settings(kafka) | {"metrics_enabled": False, "allow_auto_create_topics": kafka.embedded}
        self._reading = self._common | {
            "client_rack": kafka.rack,
            "auto_offset_reset": "none",
            "enable_auto_commit": False,
            "check_crcs": not kafka.embedded,
            "isolation_level": "read_committed",
            "fetch_max_wait_ms": base.FETCH_WAIT_MS,
            "fetch_max_bytes": base.FETCH_BYTES,
            "max_partition_fetch_bytes": base.PARTITION_FETCH_BYTES,
        }

    def reader(self) -> "Reader":
        return Reader(self._reading)

    def member(self, topics: list[str]) -> "Member":
        settings = {
            "group_id": self._group,
            "session_timeout_ms": int(self._timeout * 1000),
            "heartbeat_interval_ms": min(int(self._timeout * 200), 1000),
            "max_poll_interval_ms": int(self._poll_interval * 1000),
            "partition_assignment_strategy": [RoundRobinPartitionAssignor],
        }
        return Member(self._reading | settings, topics)

    def writer(self, limits: WriterLimits, transactional_id: str | None = None) -> "Writer":
        settings = {
            "transactional_id": transactional_id,
            "transaction_timeout_ms": int(self._timeout * 1000),
            "enable_idempotence": True,
            "partitioner": _Stripes(),
            "batch_size": limits.batch_bytes,
            "max_request_size": limits.message_bytes,
            "linger_ms": 100,  # a flush doesn't wait for it
            "retry_backoff_ms": base.RETRY_BACKOFF_MS,
            "max_block_ms": base.REQUEST_SECONDS * 1000,
        }
        return Writer(self._common | settings, self._timeout + base.REQUEST_SECONDS)


class Reader:
    def __init__(self, settings: dict[str, Any]) -> None:
        with translated("connecting"):
            self._consumer = KafkaConsumer(**settings)
        self._positions: dict[Any, int] = {}
        self._polled: dict[Any, list[Any]] = {}
        self._next_full_check = 0.0

    def read(self, offsets: Offsets) -> None:
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        self._seek(offsets)

    def poll(self, seconds: float, limit: int) -> Messages:
        self._polled = self._fetched(seconds, limit)
        return MessageList(list(chain.from_iterable(self._polled.values())))

    def _fetched(self, seconds: float, limit: int) -> dict[Any, list[Any]]:
        with translated("reading"):
            try:
                return self._consumer.poll(int(seconds * 1000), limit)  # type: ignore[no-any-return]
            except CorruptRecordError:  # its text quotes the record
                raise Unavailable(
                    "kafka-python can't parse a record: it is corrupt, or a header's name isn't UTF-8. Set "
                    "kafka.client: librdkafka, which reads such names, or go past it with `bayesd seek`"
                ) from None

    def positions(self) -> Offsets:
        consumer = self._consumer
        unsure = set(self._polled)
        with translated("reading"):
            held = consumer.assignment()  # the poll may have ended in a rebalance
            # Each question costs time for every partition. A quiet one moves only past transactions' markers.
            if not unsure or time.monotonic() > self._next_full_check:
                self._next_full_check = time.monotonic() + FULL_CHECK_SECONDS
                unsure.update(p for p, at in self._positions.items() if p in held and consumer.highwater(p) != at)
            asked = {partition: consumer.position(partition, 0) for partition in unsure & held}
        self._positions |= {partition: offset for partition, offset in asked.items() if offset is not None}
        return {Partition(*partition): offset for partition, offset in self._positions.items() if partition in held}

    def close(self) -> None:
        with suppress(Unavailable, UserError), translated("closing"):
            within(3, "closing", lambda: self._consumer.close(autocommit=False, timeout_ms=2000))

    def _seek(self, offsets: Offsets) -> None:
        self._positions = {TopicPartition(*each): offset for each, offset in offsets.items()}
        self._polled = {}
        for partition, offset in self._positions.items():
            self._consumer.seek(partition, offset)


class Member(Reader):
    def __init__(self, settings: dict[str, Any], topics: list[str]) -> None:
        super().__init__(settings)
        self._last_poll = time.monotonic()
        self._listener = _Listener(self._consumer)
        self._consumer.subscribe(topics, listener=self._listener)
        # A leader that learns of partitions after assigning joins again, and can stall for good if a poll ends then.
        with translated("looking up the inputs"):
            known = within(base.REQUEST_SECONDS, "looking up the inputs", lambda: self._knows(topics))
        if not known:
            self.close()
            raise Unavailable("the input topics haven't reached every broker yet")

    def _knows(self, topics: list[str]) -> bool:
        # The first answer may be to a request from before the subscription.
        return any(all(map(self._consumer.partitions_for_topic, topics)) for _ in range(3))

    @property
    def assignment(self) -> Assignment | None:
        return self._listener.assignment

    def read(self, offsets: Offsets) -> None:
        with translated("seeking"):
            self._consumer.pause(*self._consumer.assignment())
            self._seek(offsets)
            self._consumer.resume(*self._positions)

    def poll(self, seconds: float, limit: int) -> Messages:
        if self.assignment:
            return self._poll_up_to_date(seconds, limit)
        # A join that completes between two polls is thrown away and begun again, so poll without a gap.
        deadline = time.monotonic() + JOIN_SECONDS
        while not self.assignment and time.monotonic() < deadline:
            super().poll(JOIN_POLL_MS / 1000, 1)
        return MessageList([])

    def _poll_up_to_date(self, seconds: float, limit: int) -> Messages:
        """This client fetches once between polls, and so after a pause it holds only the first record since."""
        is_behind = time.monotonic() - self._last_poll > PAUSE_SECONDS
        polled = self._fetched(seconds, limit)
        while is_behind and 0 < (count := sum(map(len, polled.values()))) < min(limit, FEW_RECORDS):
            # If its next fetch lands while it polls, it leaves those partitions out of the fetch after that.
            time.sleep(CATCH_UP_SECONDS)
            more = self._fetched(0, limit - count)
            for partition, records in more.items():
                polled[partition] = polled.get(partition, []) + records
            is_behind = any(map(self._has_more, more, more.values()))
        self._polled = polled
        self._last_poll = time.monotonic()
        return MessageList(list(chain.from_iterable(polled.values())))

    def _has_more(self, partition: Any, records: list[Any]) -> bool:
        """Some brokers answer a fetch with one batch."""
        is_held = partition in self._consumer.assignment()
        return is_held and (self._consumer.highwater(partition) or 0) > records[-1].offset + 1

    def note_offsets(self, offsets: Offsets) -> None:
        with translated("committing offsets"):
            self._consumer.commit_async(committable(offsets))


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, so it makes no request."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self.assignment: Assignment | None = None

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.assignment = None

    def on_partitions_assigned(self, assigned: Any) -> None:
        for partition in assigned:
            self._consumer.seek(partition, 0)  # any position keeps it from looking up the group's
            self._consumer.pause(partition)
        fence = self._consumer.group_metadata()
        if fence.generation_id >= 0:  # brokers don't fence an evicted member's -1
            self.assignment = Assignment(sorted(Partition(*partition) for partition in assigned), fence)


class _Stripes(DefaultPartitioner):  # type: ignore[misc]
    """Keyless records go to one partition for a while. Choosing for each, as the client's own do, is slow."""

    def __init__(self) -> None:
        self._stripes: dict[str, list[int]] = {}

    def partition(self, topic: str, key: Any, serialized_key: bytes | None, *rest: Any) -> Any:
        if serialized_key is not None:
            return super().partition(topic, key, serialized_key, *rest)
        if not self._stripes.get(topic):
            self._stripes[topic] = [super().partition(topic, None, None, *rest)] * STRIPE
        return self._stripes[topic].pop()


class Writer:
    def __init__(self, settings: dict[str, Any], patience: float) -> None:
        self._patience = patience
        self._sent: list[Any] = []
        self._open = False
        with translated("connecting"):
            self._producer = KafkaProducer(**settings)
        if name := settings["transactional_id"]:
            try:
                with translated(f"starting transactions as {name}"):
                    self._producer.init_transactions()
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
        # This client can't send a header without a value.
        lists = [[(name, value or b"") for name, value in each or ()] for each in headers] if headers else repeat(None)
        with translated(f"writing to {topic}"):
            self._sent += map(
                self._producer.send, repeat(topic), values, keys, lists, repeat(partition), repeat(timestamp)
            )

    def flush(self) -> None:
        sent = self._sent
        self._sent = []
        with translated("writing"):
            self._producer.flush(self._patience)
            # A transaction commits without the batches that failed, so each is checked.
            for future in sent:
                if not future.succeeded():
                    future.get(self._patience)

    def commit(self, offsets: Offsets, fence: Any, meanwhile: Meanwhile = None) -> None:
        def finish() -> None:
            self._producer.send_offsets_to_transaction(committable(offsets), fence)
            self._producer.commit_transaction()

        with translated("committing"):
            within(self._patience, "committing", finish, meanwhile)
        self._open = False

    def close(self) -> None:
        if self._open:
            with suppress(Unavailable, UserError), translated("aborting"):
                within(2, "aborting", self._producer.abort_transaction)
        with suppress(Unavailable, UserError), translated("closing"):
            within(2, "closing", lambda: self._producer.close(0.2))
