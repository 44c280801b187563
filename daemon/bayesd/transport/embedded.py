"""librdkafka's in-memory broker, for the demo and quick tests.

It has no admin API, keeps 5 MiB a partition, delivers aborted records, discards transactional offsets
and writes markers with no checksum, so it shows the daemon at work and proves nothing about
exactly-once.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from bayesd.transport.base import Offsets, Partition, Topic
from bayesd.transport.cluster import KafkaCluster

PARTITIONS = 4  # every topic appears with these on first use


class EmbeddedCluster(KafkaCluster):
    def _connect_admin(self, settings: dict[str, Any]) -> None:
        return None

    def topics(self, names: list[str]) -> dict[str, Topic]:
        return {name: Topic(name, "", PARTITIONS, 1, None) for name in names}

    def settings(self, name: str) -> dict[str, str]:
        return {}

    def broker_settings(self) -> dict[str, str]:
        return {}

    def stable_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self.offsets(partitions, "latest")

    def move_group(self, group: str, offsets: Offsets) -> None:
        pass

    def check_may_join(self, group: str) -> None:
        pass

    def group_offsets(self, group: str) -> dict[Partition, int]:
        return {}

    def delete_before(self, offsets: Offsets) -> None:
        pass


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Gives its address. It lives inside a client."""
    from confluent_kafka import Producer

    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    try:
        yield f"{broker.host}:{broker.port}"
    finally:
        host.close()
