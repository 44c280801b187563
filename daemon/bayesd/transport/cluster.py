"""Topics, their settings and their offsets. This is off the hot path, so both clients use kafka-python's."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec
from kafka.net.compat import KafkaNetClient

from bayesd.config.schema import Kafka, Position
from bayesd.errors import Unavailable, UserError
from bayesd.transport.base import ACL_HINT, REQUEST_SECONDS, Client, Offsets, Partition, Refused, Topic, within
from bayesd.transport.connection import committable, common_settings, first_obstacle, translated

T = TypeVar("T")

LISTENER_HINT = "Check advertised.listeners"
POLICY_ERRORS = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
    errors.InvalidTopicError,
)


class KafkaCluster:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        if problem := first_obstacle(kafka.bootstrap_servers, kafka):
            raise Unavailable(problem)
        settings = common_settings(kafka) | {"request_timeout_ms": REQUEST_SECONDS * 500}
        try:
            with translated("connecting"):
                # It reads uncommitted, so its end offsets are high watermarks.
                self._consumer = KafkaConsumer(
                    **settings, allow_auto_create_topics=kafka.embedded, kafka_client=self._keep_network
                )
        except Unavailable:
            if kafka.sasl:
                raise Unavailable("the broker answers, but refused the login. Check kafka.sasl") from None
            raise Unavailable("the broker answers, and then hangs up. It may want a login: set kafka.sasl") from None
        self._admin: Any = None
        try:
            if problem := first_obstacle(self.brokers(), kafka):
                raise Unavailable(
                    f"the brokers advertise addresses that don't work from here: {problem}. {LISTENER_HINT}"
                )
            with translated("connecting"):
                self._admin = self._connect_admin(settings)
        except BaseException:
            self.close()
            raise

    def _connect_admin(self, settings: dict[str, Any]) -> Any:
        return KafkaAdminClient(**settings)

    def _keep_network(self, **settings: Any) -> Any:
        """Its bootstrap answer lists the brokers, even when none of them can be reached to ask again."""
        self._network = KafkaNetClient(**settings)
        return self._network

    def client(self, group: str) -> Client:
        if self._kafka.client == "librdkafka":
            from bayesd.transport.librdkafka import Librdkafka

            return Librdkafka(self._kafka, group)
        from bayesd.transport.kafka_python import KafkaPython

        return KafkaPython(self._kafka, group)

    def brokers(self) -> list[str]:
        advertised = [f"{broker.host}:{broker.port}" for broker in self._network.cluster.brokers()]
        return advertised or self._kafka.bootstrap_servers

    def usual_replicas(self) -> int:
        """Kafka creates topics on brokers that are down, but not on one that it has never seen or has forgotten."""
        return max(int(self.broker_settings().get("offsets.topic.replication.factor", 1)), len(self.brokers()))

    def broker_settings(self) -> dict[str, str]:
        broker = ConfigResource(ConfigResourceType.BROKER, str(next(iter(self._network.cluster.brokers())).node_id))
        with suppress(UserError, Unavailable, KeyError):  # the least ACLs don't allow it, and managed clusters may not
            described = self._call("describing a broker", lambda: self._admin.describe_configs([broker], False, "all"))
            return _values(described["broker"][broker.name])
        return {}

    def topics(self, names: list[str]) -> dict[str, Topic]:
        found = {}
        admin = self._admin
        for topic in self._call("describing topics", lambda: admin.describe_topics(names)):
            name = topic["name"]
            error = errors.for_code(topic["error_code"])
            if error is errors.TopicAuthorizationFailedError:
                raise UserError(f"permission denied to describe the topic {name}. {ACL_HINT}.")
            if error is errors.NoError:
                allowed = frozenset(topic.get("authorized_operations") or ()) or None
                partitions = topic["partitions"]
                replicas = min((len(partition["replica_nodes"]) for partition in partitions), default=0)
                found[name] = Topic(name, str(topic.get("topic_id") or ""), len(partitions), replicas, allowed)
            elif error is not errors.UnknownTopicOrPartitionError:
                raise Unavailable(f"describing {name} failed: {error.__name__}")
        return found

    def settings(self, name: str) -> dict[str, str]:
        admin = self._admin
        resource = ConfigResource(ConfigResourceType.TOPIC, name)
        described = self._call(
            f"reading the settings of {name}", lambda: admin.describe_configs([resource], False, "all")
        )
        if not (settings := described.get("topic", {}).get(name)):
            raise Unavailable(f"the broker gave no settings for {name}")
        return _values(settings)

    def create(
        self, name: str, partitions: int, replicas: int, settings: dict[str, str], dry_run: bool = False
    ) -> bool:
        def create() -> bool:
            topic = {"num_partitions": partitions, "replication_factor": replicas, "configs": settings}
            try:
                with suppress(errors.TopicAlreadyExistsError):  # another replica was first
                    self._admin.create_topics({name: topic}, validate_only=dry_run)
            except errors.InvalidReplicationFactorError:
                return False
            except POLICY_ERRORS as error:
                said = re.search(r"error_message=(['\"])(.*?)\1", str(error))  # the client quotes the whole exchange
                raise Refused(said[2] if said else type(error).__name__) from None
            if not dry_run:
                self._admin.wait_for_topics([name])
            return True

        return self._call(f"creating the topic {name}", create)

    def alter(self, name: str, settings: dict[str, str]) -> None:
        resource = ConfigResource(ConfigResourceType.TOPIC, name, settings)
        doing = f"changing the settings of {name}"
        results = self._call(doing, lambda: self._admin.alter_configs([resource], raise_on_unknown=False))
        if (result := results["topic"][name]) != "OK":
            raise UserError(f"{doing} failed: {result}")

    def check_may_join(self, group: str) -> None:
        self.group_offsets(group)  # waits for a new cluster's coordinator
        # Committing needs the same permission as joining. For no partition, it disturbs no member.
        nowhere = {TopicPartition(f"{group}.model-log", 2**31 - 1): OffsetAndMetadata(0, "", -1)}
        results = self._call(f"using the group {group}", lambda: self._admin.alter_group_offsets(group, nowhere))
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

    def stable_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): OffsetSpec.LATEST for partition in partitions}
        look_up = partial(self._admin.list_partition_offsets, wanted, "read_committed")
        found = self._call("looking up offsets", look_up) if wanted else {}
        return {Partition(*partition): at.offset for partition, at in found.items()}

    def move_group(self, group: str, offsets: Offsets) -> None:
        self._call(f"moving the group {group}", lambda: self._admin.alter_group_offsets(group, committable(offsets)))

    def group_offsets(self, group: str) -> dict[Partition, int]:
        admin = self._admin

        def look_up() -> Any:
            for _ in range(REQUEST_SECONDS * 5):
                with suppress(errors.RetriableError):  # a new cluster makes a coordinator when first asked
                    return admin.list_group_offsets(group)
                time.sleep(0.1)
            return admin.list_group_offsets(group)

        committed = self._call(f"reading the offsets of the group {group}", look_up)
        return {Partition(*partition): at.offset for partition, at in committed[group].items() if at.offset >= 0}

    def delete_before(self, offsets: Offsets) -> None:
        before = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        self._call(f"trimming {', '.join(map(str, offsets))}", lambda: self._admin.delete_records(before))

    def close(self) -> None:
        for client in filter(None, (self._consumer, self._admin)):
            with suppress(Unavailable):
                self._call("closing", client.close)

    def _call(self, doing: str, call: Callable[[], T]) -> T:
        with translated(doing):
            return within(REQUEST_SECONDS, doing, call)


def _values(described: dict[str, Any]) -> dict[str, str]:
    return {key: setting["value"] for key, setting in described.items() if setting["value"] is not None}
