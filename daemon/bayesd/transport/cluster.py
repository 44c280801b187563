"""Topics, their settings and their offsets. This is off the hot path, so both clients use kafka-python's."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType

from bayesd.config.schema import Kafka, Position
from bayesd.errors import Unavailable, UserError
from bayesd.transport import embedded
from bayesd.transport.base import ACL_HINT, REQUEST_SECONDS, Client, Offsets, Partition, within
from bayesd.transport.connection import common_settings, obstacle, translated

T = TypeVar("T")


class Topic(NamedTuple):
    name: str
    id: str  # changes when the topic is recreated; empty before Kafka 2.8
    size: int
    allowed: frozenset[str] | None  # operations, where the broker says

    @property
    def partitions(self) -> list[Partition]:
        return [Partition(self.name, number) for number in range(self.size)]


class Cluster:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        obstacles = (obstacle(address, kafka) for address in kafka.bootstrap_servers)
        if (first := next(obstacles)) and all(obstacles):
            raise Unavailable(first)
        settings = common_settings(kafka) | {"request_timeout_ms": REQUEST_SECONDS * 500}
        try:
            with translated("connecting"):
                # It reads uncommitted, so its end offsets are high watermarks.
                self._consumer = KafkaConsumer(**settings, allow_auto_create_topics=kafka.embedded)
                self._admin = None if kafka.embedded else KafkaAdminClient(**settings)
        except Unavailable as error:
            hint = "Check kafka.sasl" if kafka.sasl else "It may want a login: set kafka.sasl"
            raise Unavailable(f"the broker answers, but {error}. {hint}") from None

    def client(self, group: str) -> Client:
        if self._kafka.client == "librdkafka":
            from bayesd.transport.librdkafka import Librdkafka

            return Librdkafka(self._kafka, group)
        from bayesd.transport.kafka_python import KafkaPython

        return KafkaPython(self._kafka, group)

    def brokers(self) -> list[str]:
        """Their advertised addresses."""
        if not (admin := self._admin):
            return self._kafka.bootstrap_servers
        brokers = self._call("describing the cluster", admin.describe_cluster)["brokers"]
        return [f"{broker['host']}:{broker['port']}" for broker in brokers if not broker.get("is_fenced")]

    def topics(self, names: list[str]) -> dict[str, Topic]:
        """Those that exist."""
        if not (admin := self._admin):
            return {name: Topic(name, "", embedded.PARTITIONS, None) for name in names}
        found = {}
        for topic in self._call("describing topics", lambda: admin.describe_topics(names)):
            name, error = topic["name"], errors.for_code(topic["error_code"])
            if error is errors.TopicAuthorizationFailedError:
                raise UserError(f"permission denied to describe the topic {name}. {ACL_HINT}.")
            if error is errors.NoError:
                allowed = topic.get("authorized_operations")
                found[name] = Topic(
                    name,
                    str(topic.get("topic_id") or ""),
                    len(topic["partitions"]),
                    frozenset(allowed or ()) or None,
                )
            elif error is not errors.UnknownTopicOrPartitionError:
                raise Unavailable(f"describing {name} failed: {error.__name__}")
        return found

    def settings(self, name: str) -> dict[str, str]:
        if not (admin := self._admin):
            return {}
        resource = ConfigResource(ConfigResourceType.TOPIC, name)
        described = self._call(
            f"reading the settings of {name}", lambda: admin.describe_configs([resource], False, "all")
        )
        if not (settings := described.get("topic", {}).get(name)):
            raise Unavailable(f"the broker gave no settings for {name}")
        return {key: setting["value"] for key, setting in settings.items()}

    def create(self, name: str, partitions: int, replicas: int, settings: dict[str, str]) -> None:
        def create(admin: Any = self._admin) -> None:
            topic = {"num_partitions": partitions, "replication_factor": replicas, "configs": settings}
            try:
                with suppress(errors.TopicAlreadyExistsError):  # another replica was first
                    admin.create_topics({name: topic})
            except (
                errors.PolicyViolationError,
                errors.InvalidConfigurationError,
                errors.InvalidTopicError,
            ) as error:
                raise UserError(
                    f"the broker won't create {name} ({error}). Create it with {settings}."
                ) from None
            admin.wait_for_topics([name])

        self._call(f"creating the topic {name}", create)

    def check_may_create(self, names: list[str]) -> None:
        if admin := self._admin:
            shapes = {
                name: {"num_partitions": 1, "replication_factor": len(self.brokers()[:3])} for name in names
            }
            self._call(
                f"creating {', '.join(names)}", lambda: admin.create_topics(shapes, validate_only=True)
            )

    def check_may_join(self, group: str) -> None:
        if admin := self._admin:
            # Committing needs the same permission as joining. For no partition, it disturbs no member.
            nowhere = {TopicPartition(f"{group}.model-log", 2**31 - 1): OffsetAndMetadata(0, "", -1)}
            results = self._call(
                f"using the group {group}", lambda: admin.alter_group_offsets(group, nowhere)
            )
            if errors.GroupAuthorizationFailedError in results.values():
                raise UserError(f"permission denied: READ on the group {group}. {ACL_HINT}.")

    def offsets(self, partitions: Iterable[Partition], position: Position) -> dict[Partition, int]:
        wanted = [TopicPartition(*partition) for partition in partitions]

        def look_up() -> dict[Partition, int]:
            consumer = self._consumer
            found = (consumer.beginning_offsets if position == "earliest" else consumer.end_offsets)(wanted)
            if not isinstance(position, str):
                timed = consumer.offsets_for_times(dict.fromkeys(wanted, int(position * 1000)))
                found |= {partition: first.offset for partition, first in timed.items() if first}
            return {Partition(*partition): found[partition] for partition in wanted}

        return self._call("looking up offsets", look_up) if wanted else {}

    def group_offsets(self, group: str) -> dict[Partition, int]:
        if not (admin := self._admin):
            return {}
        committed = self._call(
            f"reading the offsets of the group {group}", lambda: admin.list_group_offsets(group)
        )
        return {
            Partition(*partition): at.offset for partition, at in committed[group].items() if at.offset >= 0
        }

    def delete_before(self, offsets: Offsets) -> None:
        if admin := self._admin:
            before = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
            self._call(f"trimming {', '.join(map(str, offsets))}", lambda: admin.delete_records(before))

    def close(self) -> None:
        for client in filter(None, (self._consumer, self._admin)):
            with suppress(Unavailable):
                self._call("closing", client.close)

    def _call(self, doing: str, call: Callable[[], T]) -> T:
        with translated(doing):
            return within(REQUEST_SECONDS, doing, call)
